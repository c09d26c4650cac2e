import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

from hwqnn.errors import HwqnnError, InputError, RunStopped
from hwqnn.experiments.learners import Junta, junta_example, learn_junta, learn_parity, parity_example
from hwqnn.experiments.queries import Queries
from hwqnn.theory.queries import tightened_shots

MAJORITY = Junta((0, 2, 5), (0, 0, 0, 1, 0, 1, 1, 1))


def tilted():
    circuit = QuantumCircuit(3)
    circuit.ry(2 * np.arcsin(np.sqrt(0.8)), 2)
    circuit.cx(2, 0)
    circuit.x(0)
    return circuit


@pytest.mark.parametrize(
    ("device", "simulator"), [("depolarizing:0.1", "aer"), ("fake_manila", "twin"), ("fake_garnet", "braket")]
)
def test_answers_are_within_the_tolerance(device, simulator):
    with Queries(device, simulator=simulator) as queries:
        answers = queries.ask(tilted(), [{2: 1}, {0: 1, 2: 0}, {0: 1, 2: 1}], 0.05, 0.01)
    assert answers == pytest.approx([0.8, 0.2, 0.0], abs=0.05)


def test_under_depolarizing_noise_the_shots_are_the_tightened_formula_and_suffice():
    errors = []
    for seed in range(100):
        with Queries("depolarizing:0.2", simulator="twin", seed=seed) as queries:
            plan = queries.plan(tilted(), [{2: 1}], 0.1, 0.1)
            errors.append(queries.answer(plan)[0] - 0.8)
    assert plan.shots == tightened_shots(0.1, 0.1, 1 - 0.8**3)
    assert np.mean(np.abs(errors) > 0.1) <= 0.1 and abs(np.mean(errors)) < 0.015


def test_an_example_holds_its_function():
    junta = Junta((2, 0), (0, 1, 0, 0))
    expected = np.zeros(16)
    for x in range(8):
        expected[x + 8 * (x & 0b101 == 0b100)] = 8**-0.5
    assert Statevector(junta_example(3, junta)).data == pytest.approx(expected, abs=1e-12)


def test_a_parity_and_a_junta_are_learned_on_a_calibrated_device():
    with Queries("fake_fez", simulator="twin") as queries:
        assert learn_parity(queries, parity_example(6, [0, 1, 3, 5])) == (0, 1, 3, 5)
        learned = learn_junta(queries, junta_example(6, MAJORITY), 3)
    assert learned == MAJORITY
    assert learned.fourier == {(0,): 0.5, (2,): 0.5, (5,): 0.5, (0, 2, 5): -0.5}


def test_random_juntas_and_wide_parities_are_learned(rng):
    with Queries("depolarizing:0.01", simulator="twin") as queries:
        assert learn_parity(queries, parity_example(9, [1, 8]), 0.001) == (1, 8)
        for _ in range(10):
            example = junta_example(
                4, Junta(tuple(rng.permutation(4)[:3].tolist()), tuple(rng.integers(2, size=8).tolist()))
            )
            learned = learn_junta(queries, example, 3, 0.001)
            assert Statevector(junta_example(4, learned)).equiv(Statevector(example))
        with pytest.raises(HwqnnError, match="no 2-junta"):
            learn_junta(queries, parity_example(4, [0, 1, 2]), 2)


def test_queries_stop_at_the_budget():
    with Queries("ideal", {"shots": 300}, simulator="twin") as queries:
        queries.ask(tilted(), [{2: 1}], 0.1, 0.05)
        with pytest.raises(RunStopped):
            queries.ask(tilted(), [{0: 1}], 0.1, 0.05)
        assert queries.spent.shots == 185


@pytest.mark.parametrize(
    ("events", "tolerance", "message"),
    [
        ([{2: 1}], 0, "between 0 and 1"),
        ([], 0.1, "Each event"),
        ([{2: 2}], 0.1, "Each event"),
        ([{7: 1}], 0.1, "readout is"),
        ([{2: 1}], 1e-4, "out of reach"),
    ],
)
def test_bad_queries_are_refused(events, tolerance, message):
    with Queries("fake_manila") as queries, pytest.raises(InputError, match=message):
        queries.plan(tilted(), events, tolerance, 0.05)
