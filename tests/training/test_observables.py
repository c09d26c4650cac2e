"""Observables under noise: from counts and on the twin, mitigated, and priced."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import hwqnn
from hwqnn.backends.simulated.aer import AerDevice
from hwqnn.placement.placement import Placement
from hwqnn.training.evaluators import DeviceEvaluator, Request
from hwqnn.training.groups import Groups, alone
from hwqnn.training.meter import Meter
from hwqnn.twin import output_rate as rates
from hwqnn.twin.rate import kept_shares
from tests.backends.braket_cases import lopsided_readout, only_gate_errors, recalibrated

OBSERVABLES = ["ZZZ", "X0 Y2", {"Z0": 1, "Z1": 1, "X1 X2": -0.5, "III": 0.5}]


def placed(device, observables=OBSERVABLES):
    x, w = ParameterVector("x", 1), ParameterVector("w", 5)
    circuit = QuantumCircuit(3)
    circuit.ry(x[0] + w[0], 0)
    circuit.cx(0, 1)
    circuit.rx(w[1], 2)
    circuit.cx(1, 2)
    for qubit in range(3):
        circuit.ry(w[2 + qubit], qubit)
    compiled = hwqnn.compile_model(hwqnn.Model.from_circuit(circuit, x, w, observables=observables), device)
    return Placement((compiled,), (hwqnn.estimate_rate(compiled),))


def request(placement, angles, shots):
    model = placement.best.model
    groups = Groups.of(model, alone(model.angle_map.trainable_slots))
    shifts = np.tile(np.arange(len(groups)), (len(angles), 1))
    return Request(angles[None], np.zeros(len(angles), int), shifts, shots, (0,), repeats=2, groups=groups)


@pytest.mark.parametrize("source", ["counts", "twin"])
def test_readings_have_the_twins_mean_and_their_stated_variance(source):
    placement = placed("fake_manila")
    model = placement.best.model
    angles = model.angles([0.6, 0.3, 0.1, -0.2, 0.4], [[0.9]])
    meter = Meter.on_twin(placement, 0, methods=["readout"])
    exact = meter.read("", request(placement, angles, None))
    if source == "counts":
        meter = replace(
            meter, evaluator=DeviceEvaluator(placement.circuit, AerDevice(placement.best.device, 0).sample)
        )
    drawn = meter.read("", request(placement, angles.repeat(1000, axis=0), np.array([20])))
    outputs, plus, minus = placement.twin().shifted(angles)
    assert exact.raw.output.mean[0] == pytest.approx(outputs)
    assert exact.raw.difference.mean[0] == pytest.approx((plus - minus)[..., model.angle_map.trainable_slots])
    for found, expected in zip([*drawn.mitigated, *drawn.raw], [*exact.mitigated, *exact.raw], strict=True):
        stated = found.variance.mean(axis=1)
        assert (np.abs(found.mean.mean(axis=1) - expected.mean[:, 0]) < 4 * np.sqrt(stated / 1000)).all()
        assert found.mean.var(axis=1) == pytest.approx(stated, rel=0.2)


def errors_after(methods, placement, rng):
    model = placement.best.model
    angles = model.angles(model.random_weights(rng, 100), [[0.0]])[:, 0]
    found = Meter.on_twin(placement, 0, methods=methods).outputs("", angles[None], None).mean[0]
    return np.sqrt(np.mean((found - placement.ideal.at(angles)) ** 2, axis=0))


def test_readout_mitigation_undoes_lopsided_misreadings_of_a_parity_exactly(rng):
    placement = placed(recalibrated(only_gate_errors(hwqnn.load_device("fake_manila")), lopsided_readout))
    assert errors_after([], placement, rng).min() > 0.01
    assert errors_after(["readout"], placement, rng).max() < 1e-9


def test_rescaling_uses_each_outputs_own_rate(rng):
    assert errors_after(["rescale"], placed("depolarizing:0.05"), rng).max() < 1e-9
    placement = placed("fake_fez")
    assert (errors_after(["rescale"], placement, rng) < 0.5 * errors_after([], placement, rng)).all()
    lines = rates.output_rate(placement.best, placement.rate).by_readout
    assert lines[0][0] > 1.5 * placement.rate.total


def test_paths_give_a_parity_the_rate_that_the_twin_fits():
    placement = placed("fake_manila", ["ZZZ"])
    fitted = rates.output_rate(placement.best, placement.rate).total
    (kept,) = kept_shares(placement.best, placement.best.device.noise, (0b111,), 4096)
    assert 1 - kept == pytest.approx(fitted, rel=0.1)
    assert rates.for_outputs(placement.best, placement.rate.total) == pytest.approx(fitted, rel=0.02)
