"""The offline device against Aer's own simulator, and its limits."""

import tracemalloc

import numpy as np
import pytest

import hwqnn
from hwqnn.backends.protocol import Cost, Work
from hwqnn.backends.simulated import aer
from hwqnn.backends.simulated.batched import BatchedCircuit
from hwqnn.backends.simulated.channels import noisy_steps
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.compiler.native import fold
from tests.backends.braket_cases import device_named
from tests.circuits import device, native_distribution, random_model


def chain(qubits, layers, name="fake_torino"):
    return hwqnn.compile_model(hwqnn.Model.reuploading(qubits, layers, qubits), device(name))


@pytest.mark.parametrize("name", ["fake_manila", "fake_brisbane", "rigetti_ankaa", "fake_forte", "ideal"])
def test_batched_rows_equal_aers_simulator_step_by_step(name, rng):
    for seed in range(3):
        model = random_model(seed, layers=2, readouts=1 + seed)
        native = fold(hwqnn.compile_model(model, device_named(name)).native, 3 if seed == 1 else 1)
        steps = noisy_steps(native, device_named(name).calibration)
        angles = rng.uniform(-7, 7, (300, native.slots))  # more rows than are simulated at once
        found = BatchedCircuit(steps, native.readout).probabilities(angles)
        expected = aer.run_on_aer(steps, native.readout, angles[[0, -1]])
        np.testing.assert_allclose(found[[0, -1]], expected, atol=1e-12, rtol=0)


def test_a_long_chain_stays_narrow(rng):
    compiled = chain(30, 3)
    angles = rng.uniform(-3, 3, (5, 1, compiled.native.slots))
    found = aer.AerDevice(compiled.device, 0).probabilities(Work((compiled.native,), angles, 1))
    np.testing.assert_allclose(found[:, 0, 1:], hwqnn.Twin(compiled).at(angles[:, 0]), atol=1e-12, rtol=0)
    steps = noisy_steps(compiled.native, compiled.device.calibration)
    assert BatchedCircuit(steps, compiled.native.readout).size <= 4**5


def test_a_wide_circuit_without_noise_runs_as_a_state_vector_in_batches(rng, monkeypatch):
    native = chain(13, 13, "ideal").native
    monkeypatch.setattr(aer, "_STEPS_A_CALL", 2 * len(native.gates) + 2)
    angles = rng.uniform(-3, 3, (3, 1, native.slots))
    found = aer.AerDevice(device("ideal"), 0).probabilities(Work((native,), angles, 1))
    np.testing.assert_allclose(found[2, 0], native_distribution(native, angles[2, 0]), atol=1e-12)


def test_memory_does_not_grow_with_the_rows_of_a_deep_circuit(rng):
    compiled = chain(4, 60)
    work = Work((compiled.native,), rng.uniform(-3, 3, (3000, 1, compiled.native.slots)), 100)
    offline = OfflineDevice(compiled)
    tracemalloc.start()
    counts = offline.sample("step", work)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts.shots == 100).all()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("simulator", "name", "size", "message"),
    [
        ("aer", "fake_torino", 13, "has 13, and is too deep .* set simulator: twin"),
        ("aer", "ideal", 23, "22 without noise"),
        ("braket", "fake_forte", 13, "holds 12 qubits"),
        ("twin", "ideal", 23, "would need 23 qubits at once"),
    ],
)
def test_a_circuit_that_is_too_wide_is_refused_before_any_work(simulator, name, size, message):
    with pytest.raises(hwqnn.InputError, match=message):
        OfflineDevice(chain(size, size, name), simulator)


@pytest.mark.parametrize("simulator", ["aer", "braket", "twin"])
def test_the_estimate_grows_with_rows_copies_and_width(simulator):
    narrow, wide = (OfflineDevice(chain(size, size, "fake_forte"), simulator) for size in (3, 6))
    one = narrow.seconds(Cost(circuits=1))
    assert narrow.seconds(Cost(circuits=100), copies=3) == pytest.approx(300 * one)
    assert wide.seconds(Cost(circuits=1)) > 5 * one > 0
