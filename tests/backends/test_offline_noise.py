"""Every term of a device's noise on the offline devices: against closed forms, and the twin against Aer."""

from dataclasses import replace
from math import cos, pi, sin, tau

import numpy as np
import pytest
from qiskit import QuantumCircuit

import hwqnn
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.aer import AerDevice, run_on_aer
from hwqnn.backends.simulated.braket import BraketSimulator
from hwqnn.backends.simulated.channels import confusion, noisy_steps
from hwqnn.backends.simulated.mismatch import Mismatch
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.belief import Term
from hwqnn.devices.noise import Noise
from hwqnn.model.gates import Gate
from hwqnn.twin.probabilities import read_native
from tests.backends.braket_cases import DIALECTS, assert_within_shot_noise, device_named
from tests.circuits import device, random_model

SX, X = Gate("sx", (0,)), Gate("x", (1,))
QUARTER = Gate("rz", (0,), pi / 2)
WAIT = [
    Gate("barrier", (0, 1)),
    Gate("delay", (0,), 2000.0),
    Gate("delay", (1,), 2000.0),
    Gate("barrier", (0, 1)),
]
WITH_PARTNER = [SX, X, Gate("cz", (0, 1)), QUARTER, SX]
PHASE = tau * 30e3 * 2e-6


def first_qubit(gates, terms, others=()):
    """P(1) of qubit 0 of a Heron that has these coherent terms and no other noise."""
    noise = Noise(0.0, {Term(kind, tuple(qubits)): value for (kind, *qubits), value in terms.items()})
    width = 1 + max(wire for gate in gates for wire in gate.wires)
    copies = (NativeCircuit(tuple(gates), tuple(range(width)), (0,), 0), *others)
    work = Work(copies, np.zeros((1, len(copies), 0)), 1)
    return AerDevice(replace(device("fake_fez"), noise=noise), 0).probabilities(work)[0, 0, 1]


@pytest.mark.parametrize(
    ("gates", "terms", "expected"),
    [
        ([SX], {("over_rotation", 0): 0.2}, (1 + sin(0.2)) / 2),
        ([SX, Gate("x", (0,))], {("over_rotation", 0): 0.2}, (1 - sin(0.6)) / 2),
        (WITH_PARTNER, {("z", 0, 1): 0.3, ("z", 1, 0): 1.0}, (1 + sin(0.3)) / 2),
        (WITH_PARTNER, {("zz", 0, 1): 0.3}, (1 - sin(0.3)) / 2),
        ([SX, *WAIT, QUARTER, SX], {("detuning", 0): 30}, (1 - sin(PHASE)) / 2),
        ([SX, X, *WAIT, QUARTER, SX, X], {("static_zz", 0, 1): 30}, (1 - sin(PHASE)) / 2),
        ([SX, *WAIT, QUARTER, SX, X], {("static_zz", 0, 1): 30}, 1 / 2),
    ],
)
def test_each_coherent_term_against_its_closed_form(gates, terms, expected):
    assert first_qubit(gates, terms) == pytest.approx(expected, abs=1e-12)


def test_a_copy_is_dephased_by_another_that_touches_it_and_by_no_other():
    gates, terms = [SX, Gate("delay", (0,), 2000.0), SX], {("static_zz", 0, 1): 30}
    touching, apart = (NativeCircuit((SX,), (qubit,), (0,), 0) for qubit in (1, 2))
    assert first_qubit(gates, terms, [apart]) == pytest.approx(1)
    assert first_qubit(gates, terms, [touching]) == pytest.approx((3 + cos(PHASE)) / 4, abs=1e-3)


def with_every_term(chip):
    """A typical device, with static ZZ and detuning strong enough to show in a short circuit."""
    drawn = chip.typical(seed=1).noise
    terms = {
        term: drawn.terms[term] * (20 if term.kind in ("static_zz", "detuning") else 1)
        for term in drawn.terms
    }
    assert all(terms[term] for term in chip.prior.terms)
    return replace(chip, noise=Noise(drawn.scale, terms))


def neighbours(compiled):
    couplers = compiled.device.calibration.couplers
    touching = {q for c in couplers if set(c.qubits) & set(compiled.qubits) for q in c.qubits}
    return tuple(sorted(touching - set(compiled.qubits)))


def on_aer(compiled, noise, angles):
    native, calibration = compiled.native, compiled.device.calibration
    steps = noisy_steps(native, calibration, noise, beside=neighbours(compiled))
    return run_on_aer(steps, native.readout, angles) @ confusion(native, calibration, noise)


@pytest.mark.parametrize("name", ["fake_guadalupe", "fake_brisbane", "fake_torino"], ids=["cx", "ecr", "cz"])
def test_the_twin_agrees_with_aers_simulator_with_every_term_on(name, rng):
    chip = with_every_term(device(name))
    compiled = hwqnn.compile_model(random_model(3, qubits=5, layers=3, readouts=2), chip)
    angles = rng.uniform(-3, 3, (2, compiled.native.slots))
    expected = on_aer(compiled, chip.noise, angles)
    twin = hwqnn.Twin(replace(compiled, beside=neighbours(compiled)))
    np.testing.assert_allclose(twin.distribution(angles), expected, atol=1e-9, rtol=0)
    # The agreement means something only if each kind of term shows.
    for kind in {term.kind for term in chip.noise.terms}:
        without = Noise(chip.noise.scale, {t: size for t, size in chip.noise.terms.items() if t.kind != kind})
        other = AerDevice(replace(chip, noise=without), 0), AerDevice(chip, 0)
        work = Work((compiled.native,), angles[:, None], 1)
        assert abs(other[0].probabilities(work) - other[1].probabilities(work)).max() > 1e-6, kind


@pytest.mark.parametrize("name", DIALECTS)
def test_brakets_simulator_has_the_same_terms(name, rng):
    chip = with_every_term(device_named(name))
    compiled = hwqnn.compile_model(random_model(3, qubits=4, layers=2, readouts=2), chip)
    work = Work((compiled.native,), rng.uniform(-3, 3, (2, 1, compiled.native.slots)), 1)
    expected = AerDevice(chip, 0).probabilities(work)
    np.testing.assert_allclose(BraketSimulator(chip, 0).probabilities(work), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", ["fake_garnet", "depolarizing:0.01"])
def test_every_simulator_has_the_noise_of_its_device_times_the_mismatch(name, rng):
    model = hwqnn.Model.reuploading(2, 2, 2)
    chip = replace(device(name), noise=device(name).typical(seed=2).noise.scaled(2))
    tripled = replace(chip, noise=chip.noise.scaled(3))
    compiled = hwqnn.compile_model(model, chip)
    work = Work((compiled.native,), rng.uniform(-3, 3, (4, 1, compiled.native.slots)), 1_000_000)
    expected = hwqnn.Twin(replace(compiled, device=tripled)).distribution(work.angles[:, 0])
    for simulator in ("aer", "twin", "braket") if chip.has_chip else ("aer", "twin"):
        counts = OfflineDevice(compiled, simulator, 0, Mismatch(noise_scale=3)).sample("step", work)
        assert_within_shot_noise(counts.histogram[:, 0], expected)


def test_the_twin_agrees_with_aer_on_delays_and_barriers(rng):
    chip = with_every_term(device("fake_fez"))
    circuit = QuantumCircuit(3, 3)
    for layer in range(4):
        for qubit in range(3):
            circuit.rz(rng.uniform(-3, 3), qubit)
            circuit.sx(qubit)
            circuit.delay(rng.uniform(0, 400), qubit, "ns")
        circuit.cz(1, 2 * (layer % 2))
        circuit.delay(80, [0, 1], "ns")  # too short for static ZZ alone, but not with the next wait
        circuit.barrier()
        circuit.delay(80, [0, 1], "ns")
    circuit.measure(range(3), range(3))
    native = read_native(circuit, chip)[0]
    exact = run_on_aer(noisy_steps(native, chip.calibration, chip.noise), native.readout, np.empty((1, 0)))
    expected = exact[0] @ confusion(native, chip.calibration, chip.noise)
    np.testing.assert_allclose(hwqnn.noisy_probabilities(circuit, chip), expected, atol=1e-9, rtol=0)
