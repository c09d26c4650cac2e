import doctest
from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit

import hwqnn
from hwqnn.compiler.native import NativeCircuit
from hwqnn.model.gates import Gate
from hwqnn.twin.affordable import affordable_twin
from hwqnn.twin.engines import schedule as tape
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.paths import follow_paths, sample_paths
from hwqnn.twin.rate import error_sources
from tests.circuits import central_difference, device, ideal_distribution, native_distribution, random_model


def chain(qubits, layers, name="fake_kingston"):
    return hwqnn.compile_model(hwqnn.Model.reuploading(qubits, layers, qubits), device(name))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["fake_ibex", "ideal", "depolarizing:0.01"])
def test_jacobian_and_shifted_outputs(name, seed, rng):
    model = random_model(seed, qubits=2 + seed % 4, readouts=1 + seed % 2 + (seed == 3))
    twin = hwqnn.Twin(hwqnn.compile_model(model, device(name), qubits=range(model.qubits)))
    weights, rows = rng.uniform(-3, 3, 5), rng.uniform(-3, 3, (1 + 2 * seed, 2))
    expected = central_difference(lambda moved: twin.outputs(moved, rows), weights)
    np.testing.assert_allclose(twin.jacobian(weights, rows), expected, atol=1e-7)
    angles = model.angles(weights, rows)
    _, plus, minus = twin.shifted(angles)
    for found, turn in ((plus, np.pi / 2), (minus, -np.pi / 2)):
        explicit = twin.at(angles[:, None] + turn * np.eye(angles.shape[1]))
        np.testing.assert_allclose(found, explicit.swapaxes(1, 2), atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_both_engines_give_the_joint_distribution(seed, rng):
    model = random_model(seed, qubits=5, readouts=3)
    compiled = hwqnn.compile_model(model, device("fake_forte"), qubits=range(5))
    weights, row = rng.uniform(-3, 3, 5), rng.uniform(-3, 3, 2) * 10.0 ** (2 * seed)
    for scale in (0, 1e-13):
        found = hwqnn.Twin(compiled, noise_scale=scale).distribution(model.angles(weights, [row]))[0]
        np.testing.assert_allclose(found, ideal_distribution(model, weights, row), atol=1e-7)


def test_global_depolarizing_has_its_closed_form(rng):
    compiled = chain(3, 2, "depolarizing:0.01")
    weights, rows = rng.uniform(-3, 3, 9), rng.uniform(-3, 3, (5, 3))
    rate = 1 - 0.99**compiled.model.depth
    ideal = [[ideal_distribution(compiled.model, weights, row)[1]] for row in rows]
    np.testing.assert_allclose(
        hwqnn.Twin(compiled).outputs(weights, rows), (1 - rate) * np.array(ideal) + rate / 2
    )
    assert hwqnn.estimate_rate(compiled).per_layer == pytest.approx(0.01)


def test_checkpoints_change_memory_and_nothing_else(monkeypatch, rng):
    model = random_model(1, qubits=5, layers=12, readouts=2)
    compiled = hwqnn.compile_model(model, device("fake_forte"), qubits=range(5))
    weights, rows = rng.uniform(-3, 3, 5), rng.uniform(-3, 3, (6, 2))
    expected, sizes = hwqnn.Twin(compiled).jacobian(weights, rows), [1024] * 100
    monkeypatch.setattr(tape, "KEEP_ALL", 1)
    np.testing.assert_array_equal(hwqnn.Twin(compiled).jacobian(weights, rows), expected)
    assert tape.gradient_tape(sizes).registers < sum(sizes) / 4


def test_many_rows_match_few_and_none(rng):
    twin = hwqnn.Twin(chain(3, 1))
    weights, rows = rng.uniform(-3, 3, 6), rng.uniform(-3, 3, (50_001, 3))
    np.testing.assert_allclose(
        twin.jacobian(weights, rows)[::10_000], twin.jacobian(weights, rows[::10_000]), atol=1e-14
    )
    assert twin.jacobian(weights, rows[:0]).shape == (0, 1, 6)


def test_a_long_chain_stays_narrow_and_exact(rng):
    compiled = chain(12, 2)
    twin = hwqnn.Twin(compiled, noise_scale=1e-13)
    weights, row = rng.uniform(-0.4, 0.4, 36), rng.uniform(-0.4, 0.4, 12)
    assert twin.width == 4
    assert twin.outputs(weights, [row])[0, 0] == pytest.approx(
        ideal_distribution(compiled.model, weights, row)[1]
    )


def test_a_deep_wide_model_gets_a_state_vector_and_says_so():
    compiled = hwqnn.compile_model(
        hwqnn.Model.reuploading(13, 13, 13), device("fake_forte"), qubits=range(13)
    )
    assert affordable_twin(compiled).method == "state vector and the rate"
    with pytest.raises(hwqnn.InputError, match="13 qubits at once"):
        hwqnn.Twin(compiled).outputs(np.zeros(13 * 14), np.zeros((1, 13)))


@pytest.mark.parametrize(
    ("qubits", "layers", "name"), [(3, 5, "fake_brisbane"), (6, 3, "fake_emerald"), (9, 2, "fake_fez")]
)
def test_paths_give_the_twins_rate(qubits, layers, name):
    compiled = chain(qubits, layers, name)
    twin, paths, product = (
        hwqnn.estimate_rate(compiled, method=method) for method in ("twin", "paths", "product")
    )
    assert paths.total == pytest.approx(twin.total, rel=0.03)
    assert product.total == pytest.approx(twin.total, rel=0.3)  # it counts every error in full, and no idling


def test_clifford_angles_have_the_stated_outputs_at_fifty_qubits(rng):
    compiled = hwqnn.compile_model(hwqnn.Model.reuploading(50, 2, 4), device("fake_kingston"))
    native, calibration = compiled.native, compiled.device.calibration
    paths = sample_paths(native, calibration, native.readout[0], 2000, rng)
    angles, outputs = paths.angles[:12], paths.outputs[:12]
    np.testing.assert_allclose(hwqnn.Twin(compiled, noise_scale=0).at(angles)[:, 0], outputs, atol=1e-9)
    contraction = follow_paths(native, calibration, angles).contraction[:, 0]
    np.testing.assert_allclose(
        hwqnn.Twin(compiled).at(angles)[:, 0], 0.5 + contraction * (outputs - 0.5), atol=0.01
    )


def test_readouts_share_of_the_error_has_its_closed_form():
    compiled = chain(4, 3)
    readout = compiled.device.calibration.qubit[compiled.native.measured_qubits[0]].readout_error
    share = np.log(1 - 2 * readout) / np.log(1 - hwqnn.estimate_rate(compiled).total)
    assert error_sources(compiled)["readout"] == pytest.approx(share, rel=0.01)


@pytest.mark.parametrize("name", ["rzz", "rxx"])
@pytest.mark.parametrize("slot", [None, 0])
def test_an_entangler_of_any_angle_is_exact(name, slot, rng):
    def turns():
        return [Gate(axis, (wire,), rng.uniform(-3, 3)) for wire in (0, 1) for axis in ("rx", "rz", "rx")]

    circuit = NativeCircuit((*turns(), Gate(name, (1, 0), 0.3, slot), *turns()), (0, 1), (0, 1), 1)
    found = DensityEngine(Fused(circuit, None)).distribution(np.array([[0.4]]))[0]
    np.testing.assert_allclose(found, native_distribution(circuit, [0.4]), atol=1e-12)


def test_a_partial_entangler_has_its_closed_form_and_its_noise_once():
    def circuit(angle):
        gates = [Gate("sx", (0,)), Gate("rzz", (0, 1), angle), Gate("rz", (0,), np.pi / 2), Gate("sx", (0,))]
        return NativeCircuit(tuple(gates), (0, 1), (0,), 0)

    def output(angle, calibration):
        return DensityEngine(Fused(circuit(angle), calibration)).outputs(np.empty((1, 0)))[0, 0]

    assert output(0.3, None) == pytest.approx((1 - np.sin(0.3)) / 2)
    calibration = device("fake_forte").calibration
    assert output(np.pi / 2 + 1e-9, calibration) == pytest.approx(output(np.pi / 2, calibration), abs=1e-8)


def test_an_entangler_that_the_engine_cannot_hold_is_refused():
    circuit = NativeCircuit((Gate("crx", (0, 1), 0.3),), (0, 1), (1,), 0)
    with pytest.raises(hwqnn.InputError, match="cannot simulate 'crx'"):
        DensityEngine(Fused(circuit, None))


@pytest.mark.parametrize("scale", [0.5, 3.0])
def test_the_noise_scale_speeds_up_decay_by_its_closed_form(scale):
    manila = device("fake_manila")
    clean = replace(manila.calibration.qubit[0], gate_error=0.0, gate_ns=0.0, misread_0=0.0, misread_1=0.0)
    chip = replace(manila, calibration=replace(manila.calibration, qubits=(clean,), couplers=()))
    excited, ramsey = QuantumCircuit(1), QuantumCircuit(1)
    excited.x(0)
    excited.delay(20, 0, unit="us")
    ramsey.sx(0)
    ramsey.delay(20, 0, unit="us")
    ramsey.sx(0)
    found = [hwqnn.noisy_probabilities(circuit, chip, noise_scale=scale)[1] for circuit in (excited, ramsey)]
    assert found[0] == pytest.approx(np.exp(-20 * scale / clean.t1_us))
    assert found[1] == pytest.approx((1 + np.exp(-20 * scale / clean.t2_us)) / 2)


@pytest.mark.parametrize(
    "name",
    ["Twin", "compile_model", "estimate_rate", "noisy_probabilities", "noisy_marginals", "learn_noise"],
)
def test_the_docstrings_examples(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(getattr(hwqnn, name), globs={})
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed
