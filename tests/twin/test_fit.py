"""The fitter on devices whose noise is known, and the marginals of wide circuits."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit

import hwqnn
from hwqnn.devices.belief import Term
from hwqnn.devices.noise import Noise
from hwqnn.placement.packing import pack
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.paths import sample_paths
from hwqnn.twin.engines.timeline import timed
from hwqnn.twin.fit import Measured, fit_noise
from hwqnn.twin.marginals import marginals_under
from hwqnn.twin.rate import estimate_rates, random_angles
from hwqnn.twin.windows import window
from tests.circuits import device

MODEL = hwqnn.Model.reuploading(qubits=4, layers=3, features=4)


@cache
def copies():
    return pack(MODEL, device("fake_fez"), 6)


def measure(copy, noise, rng, rows=64, shots=256, offsets=0.0, progress=0.0):
    angles = random_angles(copy.model, None, rows, rng)
    outputs = hwqnn.Twin(copy, draws=[noise]).at(angles[None] + offsets)[0]
    return Measured(copy.native, angles, rng.binomial(shots, outputs), shots, progress)


def test_the_posterior_is_as_uncertain_as_it_says(rng):
    typical, scales, outputs = device("fake_fez").typical(), [], []
    for hidden in typical.draws(24, seed=0):
        fit = fit_noise(typical, [measure(copy, hidden, rng) for copy in copies()[:2]], model=MODEL)
        assert not fit.offsets and fit.angle_error is None and fit.unexplained < 0.02
        scales.append((fit.scale - hidden.scale) / fit.scale_error)
        unseen = np.tile(random_angles(MODEL, None, 16, rng), (31, 1, 1))
        truth, *members = hwqnn.Twin(copies()[0], draws=[hidden, *fit.device.draws(30, seed=1)]).at(unseen)
        outputs.append((truth - np.mean(members, axis=0)) / np.std(members, axis=0))
    assert 0.6 < np.sqrt(np.mean(np.square(scales))) < 1.5
    assert 0.8 < np.sqrt(np.mean(np.square(outputs))) < 1.3


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_settles_on_a_readout_at_its_cap(seed):
    typical, copy, rounds = device("fake_fez").typical(), copies()[0], []
    qubit = copy.qubits[copy.native.readout[0]]
    hidden = replace(typical.noise, terms={**typical.noise.terms, Term("misread_1", (qubit,)): 8.0})
    counts = measure(copy, hidden, np.random.default_rng(seed), shots=1024)
    fit = fit_noise(typical, [counts], model=MODEL, advance=lambda done, *_: rounds.append(done))
    found, true = (
        hwqnn.Twin(copy, draws=[noise]).at(counts.angles[None]) for noise in (fit.device.noise, hidden)
    )
    assert np.abs(found - true).mean() < 0.01
    assert max(rounds) < 15


def test_two_fits_in_turn_equal_one(rng):
    fez = device("fake_fez")
    first, second = (
        [measure(c, fez.typical(5).noise, rng) for c in part] for part in (copies()[:2], copies()[1:3])
    )
    chained, whole = fit_noise(fit_noise(fez, first).device, second), fit_noise(fez, first + second)
    assert chained.scale == pytest.approx(whole.scale, abs=0.3 * whole.scale_error)
    assert chained.scale_error == pytest.approx(whole.scale_error, rel=0.1)
    assert chained.device.noise.belief.outputs == 4 * 64
    for copy in copies()[:3]:
        rates = estimate_rates(copy, [chained.device.noise, whole.device.noise])
        assert rates[0] == pytest.approx(rates[1], abs=0.004)


@pytest.mark.parametrize(("error", "rows"), [(0.1, 64), (0.3, 256)])
def test_angle_errors_are_told_from_contraction(error, rows, rng):
    hidden = device("fake_fez").typical(2).noise
    offsets = error * np.sqrt(MODEL.lowered.merged) * rng.standard_normal((6, MODEL.angle_map.slots))
    counts = [measure(c, hidden, rng, rows, 1024, own) for c, own in zip(copies(), offsets, strict=True)]
    fit = fit_noise(device("fake_fez"), counts, model=MODEL)
    true, found = np.mean([estimate_rates(copy, [hidden, fit.device.noise]) for copy in copies()], axis=0)
    assert found == pytest.approx(true, rel=0.1)
    assert fit.angle_error == pytest.approx(error, rel=0.2)
    assert np.std([fit.offsets[copy.qubits] for copy in copies()] - offsets) < 0.45 * offsets.std()
    assert fit_noise(device("fake_fez"), counts, angles=False).unexplained > error / 5


@pytest.mark.parametrize("name", ["fake_fez", "depolarizing:0.004"])
def test_the_scale_alone_and_its_drift(name, rng, monkeypatch):
    compiled = hwqnn.compile_model(MODEL, device(name))
    counts = [
        measure(compiled, Noise(2 + 2 * time), rng, 400, progress=time) for time in np.linspace(0, 1, 9)
    ]
    fit = fit_noise(device(name), counts, model=MODEL, drift=True, scale_only=True)
    assert fit.scale == pytest.approx(3, abs=3 * fit.scale_error) and fit.scale_error < 0.06
    assert fit.drift == pytest.approx(2, abs=3 * fit.drift_error) and fit.drift_error < 0.2
    monkeypatch.setattr("hwqnn.twin.responses._MOST_ROWS", 900)
    thinned = fit_noise(device(name), counts, model=MODEL, scale_only=True)
    assert thinned.scale_error == pytest.approx(2 * fit.scale_error, rel=0.15)


def test_the_worst_part_is_named(rng):
    qubit = copies()[3].native.measured_qubits[0]
    hidden = Noise(1.0, {Term("misread_1", (qubit,)): 2.5})
    fit = fit_noise(device("fake_fez"), [measure(copy, hidden, rng, 256) for copy in copies()])
    assert fit.outlier.startswith(f"Qubit {qubit} differed most: it misread a 1")


@pytest.mark.parametrize("shots", [30, 1000])
def test_chance_names_no_part_of_a_device_that_is_as_calibrated(shots, rng):
    """Some readout of so many looks several times worse, in few shots."""
    fez = device("fake_fez")
    fits = [fit_noise(fez, [measure(copy, Noise(), rng, 32, shots) for copy in copies()]) for _ in range(10)]
    assert sum(fit.outlier is not None for fit in fits) <= 1


def test_a_coherent_error_is_named_too(rng):
    qubit = copies()[3].native.measured_qubits[0]
    hidden = Noise(1.0, {Term("over_rotation", (qubit,)): 0.08})
    fit = fit_noise(device("fake_fez"), [measure(copy, hidden, rng, 256) for copy in copies()])
    assert fit.outlier.startswith(f"Qubit {qubit} differed most: its pulses turned +0.0")


def test_a_circuit_too_wide_for_any_state_gives_its_scale_at_clifford_angles(rng):
    compiled = hwqnn.compile_model(hwqnn.Model.reuploading(24, 12, 4), device("fake_kingston"))
    native = compiled.native
    paths = sample_paths(native, compiled.device.calibration, native.readout[0], 64, rng, noise=Noise(0.5))
    ones = rng.binomial(4000, 0.5 + paths.contraction * (paths.outputs - 0.5))[:, None]
    counts = [Measured(native, paths.angles, ones, 4000)]
    assert fit_noise(compiled.device, counts, model=compiled.model).scale == pytest.approx(0.5, rel=0.1)


def staircase(qubits, angles):
    """A feature map and another's inverse, as in a kernel: each qubit waits for all those after it."""
    circuit = QuantumCircuit(16, qubits)
    for order, turns in ((range(qubits - 1), angles[0]), (reversed(range(qubits - 1)), angles[1])):
        circuit.sx(range(qubits))
        for qubit in order:
            circuit.cz(qubit, qubit + 1)
            circuit.rz(turns[qubit], qubit + 1)
        if turns is angles[0]:
            circuit.sx(range(qubits))
    circuit.sx(range(qubits))
    circuit.measure(range(qubits), range(qubits)[::-1])
    return circuit


def exact_marginals(circuit, chip):
    joint = hwqnn.noisy_probabilities(circuit, chip)
    return joint @ (np.arange(len(joint))[:, None] >> np.arange(circuit.num_clbits) & 1)


@pytest.mark.parametrize("whole_qubits", [0, 12], ids=["windows", "whole"])
def test_marginals_are_the_joint_distributions(whole_qubits, rng, monkeypatch):
    monkeypatch.setattr("hwqnn.twin.pieces._MOST_WHOLE_QUBITS", whole_qubits)
    circuit, chip = staircase(8, list(rng.uniform(-3, 3, (2, 8)))), device("fake_fez").typical(0)
    np.testing.assert_allclose(
        hwqnn.noisy_marginals(circuit, chip), exact_marginals(circuit, chip), atol=1e-3
    )


def test_a_window_on_a_square_lattice_is_exact_or_close(rng):
    garnet = device("fake_garnet").typical(1)
    native = hwqnn.compile_model(hwqnn.Model.lattice(hwqnn.lattice_graph(garnet, 9), 2, 4), garnet).native
    whole = timed(native, garnet.calibration, garnet.noise.terms.__contains__)
    angles = rng.uniform(-3, 3, (4, native.slots))
    expected = DensityEngine(Fused(native, garnet.calibration, [garnet.noise])).outputs(angles)
    for gather, tolerance in ((False, 1e-9), (True, 0.01)):
        for column, wire in enumerate(native.readout):
            engine, slots = window(whole, [wire], garnet.calibration, garnet.noise, 1e7, gather=gather)
            padded = np.pad(angles[:, slots], [(0, 0), (0, engine.fused.circuit.slots - len(slots))])
            np.testing.assert_allclose(engine.outputs(padded)[:, 0], expected[:, column], atol=tolerance)


def ghz(qubits, undone):
    def cx(control):
        hadamard(control + 1)
        circuit.cz(control, control + 1)
        hadamard(control + 1)

    def hadamard(qubit):
        circuit.rz(np.pi / 2, qubit)
        circuit.sx(qubit)
        circuit.rz(np.pi / 2, qubit)

    circuit = QuantumCircuit(qubits, 1)
    hadamard(0)
    for qubit in range(qubits - 1):
        cx(qubit)
    if undone:
        circuit.rz(2.0, qubits - 1)
        for qubit in reversed(range(qubits - 1)):
            cx(qubit)
        hadamard(0)
    circuit.measure(0 if undone else qubits - 1, 0)
    return circuit


def test_a_bit_that_depends_on_far_qubits_is_exact_or_refused():
    quiet = replace(device("fake_fez"), noise=Noise(0.0))
    assert hwqnn.noisy_marginals(ghz(15, undone=False), quiet) == pytest.approx([0.5])
    assert hwqnn.noisy_marginals(ghz(8, undone=True), quiet) == pytest.approx([np.sin(1) ** 2])
    with pytest.raises(hwqnn.InputError, match="more qubits at once"):
        hwqnn.noisy_marginals(ghz(15, undone=True), quiet)


def test_learning_from_counts_predicts_other_circuits(rng):
    fez, hidden = device("fake_fez"), device("fake_fez").typical(7)
    circuits = [staircase(6, list(rng.uniform(-3, 3, (2, 6)))) for _ in range(22)]
    outcomes = [rng.multinomial(4000, hwqnn.noisy_probabilities(c, hidden)) for c in circuits[:18]]
    counts = [{f"{bits:06b}": count for bits, count in enumerate(row)} for row in outcomes]
    learned = hwqnn.learn_noise(fez, circuits[:18], counts)
    truth, before, after = (
        np.array([exact_marginals(c, d) for c in circuits[18:]]) for d in (hidden, fez, learned)
    )
    assert np.std(after - truth) < 0.4 * np.std(before - truth)


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ([], "0 counts"),
        ([{"01": 3}], "string of 1 bits"),
        ([{"1": 0.5}], "number of shots"),
        ([{}], "no shots"),
    ],
)
def test_bad_counts_are_refused(counts, cause):
    with pytest.raises(hwqnn.InputError, match=cause):
        hwqnn.learn_noise(device("fake_fez"), [ghz(2, undone=False)], counts)


@pytest.mark.parametrize("scale", [30.0, 300.0])
def test_a_device_far_outside_the_prior_is_believed(scale, rng):
    copy = copies()[0]
    fit = fit_noise(device("fake_fez"), [measure(copy, Noise(scale), rng, shots=4096)], model=MODEL)
    true, found = estimate_rates(copy, [Noise(scale), fit.device.noise])
    assert found == pytest.approx(true, abs=0.03)
    assert fit.scale > 20


def test_a_wide_circuit_is_fitted_patch_by_patch_from_windows(rng, monkeypatch):
    """The counts come from the whole circuit, one read-out at a time."""
    monkeypatch.setattr("hwqnn.twin.patches.MOST_TIED_TERMS", 100)
    monkeypatch.setattr("hwqnn.twin.patches.PATCH_QUBITS", 6)
    fez = device("fake_fez")
    compiled = hwqnn.compile_model(hwqnn.Model.lattice(hwqnn.lattice_graph(fez, 14), 2, 4), fez)
    native, angles = compiled.native, rng.uniform(-3, 3, (160, compiled.native.slots))

    def outputs(noise):
        alone = (Fused(replace(native, readout=(wire,)), fez.calibration, [noise]) for wire in native.readout)
        return np.hstack([DensityEngine(fused).outputs(angles) for fused in alone])

    truth = outputs(fez.typical(4).noise)
    counts = Measured(native, angles[:128], rng.binomial(4000, truth[:128]), 4000)
    noise = fit_noise(fez, [counts], model=compiled.model).device.noise
    assert max(len(group.terms) for group in noise.belief.learned) <= 100
    before, after = (np.std((outputs(each) - truth)[128:]) for each in (fez.typical().noise, noise))
    assert after < 0.35 * before


def test_few_deep_circuits_on_a_device_with_unknown_errors_leave_an_honest_range(rng):
    """Each circuit meets slightly other phases, for which the twin has no term."""
    fez, held = device("fake_fez"), []

    def measured(circuit, hidden):
        moved = {
            term: x + 0.01 * rng.standard_normal() * (term.kind == "z") for term, x in hidden.terms.items()
        }
        return hwqnn.noisy_probabilities(circuit, replace(fez, noise=Noise(hidden.scale, moved)))

    for hidden in fez.typical().draws(6, seed=0):
        circuits = [repeated_layer(steps, rng.uniform(-3, 3, 3)) for steps in (6, 8, 10, 7, 9, 11)]
        chances = [measured(circuit, hidden) for circuit in circuits]
        outcomes = [rng.multinomial(20_000, row) for row in chances[:3]]
        counts = [{f"{bits:03b}": count for bits, count in enumerate(row)} for row in outcomes]
        draws = hwqnn.learn_noise(fez, circuits[:3], counts).draws(39, seed=1)
        for circuit, row in zip(circuits[3:], chances[3:], strict=True):
            drawn = np.sort(marginals_under(circuit, fez, draws), axis=0)
            truth = row @ (np.arange(8)[:, None] >> np.arange(3) & 1)
            held.append((drawn[1] <= truth) & (truth <= drawn[-2]))
    assert np.mean(held) > 0.8


def repeated_layer(steps, turns):
    circuit = QuantumCircuit(3, 3)
    for _ in range(steps):
        for qubit, turn in enumerate(turns):
            circuit.rz(turn, qubit)
            circuit.sx(qubit)
        circuit.cz(0, 1)
        circuit.cz(1, 2)
    circuit.measure(range(3), range(3))
    return circuit


def test_error_that_few_counts_could_hide_widens_the_belief_but_is_not_reported_as_found(rng):
    fit = fit_noise(device("fake_fez"), [measure(copies()[0], Noise(1.0), rng, rows=8)], model=MODEL)
    assert fit.unexplained == 0 and fit.device.noise.belief.unexplained > 0.001


def test_a_fit_says_how_far_it_is_and_how_long_the_rest_may_take(rng):
    told = []
    counts = [measure(copies()[0], Noise(2.0), rng)]
    fit_noise(device("fake_fez"), counts, model=MODEL, advance=lambda *said: told.append(said))
    assert [done for done, _, _ in told] == list(range(len(told)))
    assert all(done < total for done, total, _ in told)
    assert re.fullmatch(r"fitting, about [\d.]+ s more", told[-1][2])
