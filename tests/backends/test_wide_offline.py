"""The offline device on many read-outs: its light cones against Aer, and its shots against closed forms."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import hwqnn
from hwqnn.backends.cost import Budget
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated import aer, cones
from hwqnn.backends.simulated.batched import BatchedCircuit
from hwqnn.backends.simulated.channels import confusion, noisy_steps
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.compiler.native import fold
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import Wallet
from hwqnn.training.evaluators import DeviceEvaluator
from hwqnn.training.meter import Meter, Mitigation
from hwqnn.training.tally import Tally
from tests.backends.braket_cases import device_named, lopsided_readout, only_gate_errors, recalibrated
from tests.backends.test_offline_noise import with_every_term
from tests.circuits import device, random_model


def cones_of(native, chip):
    steps = noisy_steps(native, chip.calibration, chip.noise)
    misreads = np.array(native.misreads(chip.noise.figures(chip.calibration, native.qubits)))
    return steps, cones.Cones(steps, native.readout, misreads)


def signs(bits):
    outcomes = np.arange(2**bits)
    return (-1.0) ** np.bitwise_count(outcomes[:, None] & outcomes[1:])


@pytest.mark.parametrize(
    ("seed", "name"), list(enumerate(["fake_torino", "fake_brisbane", "rigetti_ankaa", "fake_forte"]))
)
def test_every_parity_equals_aers_simulator_with_every_term_on(seed, name, rng):
    chip = with_every_term(device_named(name))
    native = hwqnn.compile_model(random_model(seed, qubits=4, layers=2, readouts=3), chip).native
    native = fold(native, 3 if seed == 0 else 1)
    steps, found = cones_of(native, chip)
    angles = rng.uniform(-7, 7, (5, native.slots))  # more than one register holds
    exact = aer.run_on_aer(steps, native.readout, angles) @ confusion(native, chip.calibration, chip.noise)
    np.testing.assert_allclose(found.means(angles, tuple(range(1, 8))), exact @ signs(3), atol=1e-11, rtol=0)


def test_commuting_entanglers_are_left_out_of_a_lattices_cones_exactly(rng):
    chip = with_every_term(device("fake_fez"))
    model = hwqnn.Model.lattice(hwqnn.lattice_graph(chip, 10), layers=2, features=2, encoding="linear")
    native = hwqnn.compile_model(model, chip).native
    steps, found = cones_of(native, chip)
    angles = rng.uniform(-3, 3, (2, native.slots))
    exact = BatchedCircuit(steps, native.readout).probabilities(angles)
    expected = exact @ confusion(native, chip.calibration, chip.noise) @ signs(10)
    subsets = (*(1 << bit for bit in range(10)), 0b11, 0b1000000001, 0b1010100, 2**10 - 1)
    np.testing.assert_allclose(found.means(angles, subsets), expected[:, np.array(subsets) - 1], atol=1e-11)


def bell_pairs(qubits, observables, readout=None):
    """Pair p is cos(θₚ/2)|01⟩ + sin(θₚ/2)|10⟩: its bits always differ, which their own means do not show."""
    turns = ParameterVector("w", qubits // 2)
    circuit = QuantumCircuit(qubits)
    for pair, turn in enumerate(turns):
        circuit.ry(turn, 2 * pair)
        circuit.x(2 * pair + 1)
        circuit.cx(2 * pair, 2 * pair + 1)
        if pair:  # cancels, but keeps the pairs in one circuit with their neighbours
            circuit.cz(2 * pair - 1, 2 * pair)
    return hwqnn.Model.from_circuit(circuit, [], turns, readout, observables=observables)


@cache
def misreading_chip():
    return recalibrated(only_gate_errors(device("fake_guadalupe")), lopsided_readout)


@pytest.mark.parametrize(
    ("qubits", "name", "simulator", "method"),
    [
        (10, "misreads", "aer", "aer"),
        (10, "misreads", "cones", "light cones"),
        (10, "ideal", "twin", "twin"),
        (40, "ideal", "aer", "light cones"),
    ],
)
def test_parities_come_right_through_the_journal_and_readout_mitigation(
    qubits, name, simulator, method, rng, monkeypatch
):
    if simulator == "cones":
        monkeypatch.setattr(aer, "MAX_QUBITS", 1)
    singles = [f"Z{qubit}" for qubit in range(qubits)]
    observables = [*singles, "Z0 Z1", "Z1 Z8", "Z2 Z3 Z4", "Z0 Z1 Z6 Z7"]
    if name == "ideal":
        observables.append(" ".join(singles[1:]))
    model = bell_pairs(qubits, observables)
    compiled = hwqnn.compile_model(model, misreading_chip() if name == "misreads" else device(name))
    turns = rng.uniform(0.5, 2.5, qubits // 2)
    z = np.cos(turns).repeat(2) * np.resize([1, -1], qubits)
    expected = [*z, -1, z[1] * z[8], -z[4], 1, z[1] * (-1) ** (qubits // 2 - 1)][: len(observables)]

    offline = OfflineDevice(compiled, "twin" if simulator == "twin" else "aer")
    assert (offline.method, offline.draws_separately) == (method, method != "aer")
    executor = Executor(Journal(), compiled.device, offline, Wallet(Budget()))
    evaluator = DeviceEvaluator(lambda *_: compiled.native, executor.measure)
    meter = Meter(evaluator, (0,), Tally.of(model), Mitigation.of(["readout"], [compiled], ()))
    angles = model.angles(turns, np.empty((1, 0)))[None]
    first, again = (meter.outputs("rows", angles, np.array([40_000])) for _ in range(2))
    assert (first.mean == again.mean).all()
    np.testing.assert_array_less(
        abs(first.mean - (1 - np.array(expected)) / 2), 4.5 * first.variance**0.5 + 1e-9
    )
    assert first.variance.max() < 0.01**2


def test_a_few_read_outs_of_a_wide_circuit_keep_their_joint_distribution(rng, monkeypatch):
    chip = with_every_term(device("fake_torino"))
    native = hwqnn.compile_model(random_model(1, qubits=4, layers=2, readouts=3), chip).native
    work = Work((native,), rng.uniform(-3, 3, (3, 1, native.slots)), 1)
    expected = aer.AerDevice(chip, 0).probabilities(work)
    monkeypatch.setattr(aer, "MAX_QUBITS", 1)
    by_cones = aer.AerDevice(chip, 0)
    assert by_cones.method(native) == "light cones"
    np.testing.assert_allclose(by_cones.probabilities(work), expected, atol=1e-11)


def test_the_twin_draws_a_few_read_outs_whose_joint_state_it_cannot_hold(rng, monkeypatch):
    monkeypatch.setattr("hwqnn.twin.engines.density.MAX_WIDTH", 1)
    compiled = hwqnn.compile_model(bell_pairs(4, None, [2, 0, 1]), misreading_chip())
    work = Work((compiled.native,), rng.uniform(-3, 3, (3, 1, compiled.native.slots)), 10**6)
    drawn = OfflineDevice(compiled, "twin").sample("rows", work).histogram / work.shots
    np.testing.assert_allclose(drawn, aer.AerDevice(compiled.device, 0).probabilities(work), atol=0.003)


def test_the_whole_chip_gives_twenty_bytes_a_shot_at_each_qubits_own_probability(rng):
    chip = replace(device("fake_fez"), noise=device("fake_fez").typical(seed=1).noise)
    model = hwqnn.Model.lattice(hwqnn.lattice_graph(chip), layers=1, features=2, encoding="linear")
    compiled = hwqnn.compile_model(model, chip)
    angles = rng.uniform(-3, 3, (2, 1, compiled.native.slots))
    counts = OfflineDevice(compiled).sample("rows", Work((compiled.native,), angles, 20_000))
    assert counts.outcomes.nbytes == 2 * 20_000 * 20
    steps, _ = cones_of(compiled.native, chip)
    for bit in (0, 77, 155):
        alone = replace(compiled.native, readout=compiled.native.readout[bit : bit + 1])
        exact = BatchedCircuit(steps, alone.readout).probabilities(angles[:, 0])
        expected = (exact @ confusion(alone, chip.calibration, chip.noise))[:, 1]
        assert counts.ones[:, 0, bit] / 20_000 == pytest.approx(expected, abs=0.015)
