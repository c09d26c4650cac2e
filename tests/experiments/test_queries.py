from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

from hwqnn.errors import HwqnnError, InputError, RunStopped
from hwqnn.experiments.learners import (
    Dnf,
    Junta,
    dnf_example,
    junta_example,
    learn_dnf,
    learn_junta,
    learn_parity,
    parity_example,
)
from hwqnn.experiments.queries import Queries
from hwqnn.theory.queries import hoeffding_shots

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
    assert plan.shots == hoeffding_shots(0.1 * 0.8**3, 0.1)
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


def satisfied(terms, bits):
    """The inputs on which some term holds, as numbers whose bit i is variable i."""
    return [x for x in range(2**bits) if any(all(x >> v & 1 == b for v, b in t.items()) for t in terms)]


def test_a_formulas_example_holds_its_labels():
    terms = ({3: 1, 0: 0}, {1: 1, 3: 0})
    expected = np.zeros(32)
    expected[[x + 16 * (x in satisfied(terms, 4)) for x in range(16)]] = 1 / 4
    assert Statevector(dnf_example(4, Dnf(terms))).data == pytest.approx(expected, abs=1e-12)


def test_random_formulas_are_learned_exactly_under_dus_noise(rng):
    with Queries("depolarizing:0.0025", simulator="twin") as queries:
        for _ in range(6):
            subsets = (rng.permutation(6)[: rng.integers(1, 5)].tolist() for _ in range(3))
            terms = tuple({variable: int(rng.integers(2)) for variable in subset} for subset in subsets)
            learned = learn_dnf(queries, dnf_example(6, Dnf(terms)), terms=3, width=4, failure=0.001)
            assert satisfied(learned.terms, 6) == satisfied(terms, 6)


@pytest.mark.parametrize(
    ("terms", "text"),
    [
        ((), "0"),
        (({1: 0}, {1: 1}), "(1)"),
        (({0: 1, 1: 1}, {0: 1, 1: 0}), "(x0)"),
        (({0: 1, 1: 1}, {0: 0, 2: 1}), "(x0 & x1) | (~x0 & x2)"),  # without x1 & x2, which also implies it
    ],
)
def test_a_learned_formula_has_nothing_to_spare(terms, text):
    with Queries("depolarizing:0.0025", simulator="twin") as queries:
        assert str(learn_dnf(queries, dnf_example(3, Dnf(terms)), terms=2, width=2, failure=0.001)) == text


def test_a_formula_may_span_more_variables_than_a_circuit_reads():
    terms = ({0: 1, 8: 0}, {1: 1, 2: 1}, {3: 0, 7: 0}, {5: 1, 6: 0})
    with Queries("ideal", simulator="twin") as queries:
        learned = learn_dnf(queries, dnf_example(9, Dnf(terms)), terms=4, width=2, failure=0.001)
    assert sorted(learned.terms, key=min) == list(terms)


def test_the_least_influence_and_the_rarest_mistake_are_as_the_learner_assumes(rng):
    inputs = np.array(list(product((0, 1), repeat=9)))
    for _ in range(200):
        *terms, candidate = (
            {variable: int(rng.integers(2)) for variable in rng.permutation(9)[:3].tolist()} for _ in range(4)
        )
        formula = Dnf(tuple(terms))
        influences = [np.mean(formula(inputs) != formula(inputs ^ flip)) for flip in np.eye(9, dtype=int)]
        assert all(influence == 0 or influence >= 2**-4 for influence in influences)
        assert not 0 < np.mean(Dnf((candidate,))(inputs) & ~formula(inputs)) < 2**-6


@pytest.mark.parametrize(
    ("bits", "terms", "width", "error", "message"),
    [
        (3, 2, 2, HwqnnError, "label on .*no formula of 2 terms"),
        (3, 1, 2, HwqnnError, "3 variables showed influence"),
        (3, 0, 2, InputError, "expected 1 or more"),
        (3, 1, 8, InputError, "1 to 7"),
        (13, 5, 3, InputError, "the limit is 12"),
    ],
)
def test_what_is_no_small_formula_is_refused(bits, terms, width, error, message):
    with Queries("ideal", simulator="twin") as queries, pytest.raises(error, match=message):
        learn_dnf(queries, parity_example(bits, [0, 1, 2]), terms=terms, width=width)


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
