from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import hwqnn
from hwqnn.backends.protocol import Cost
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.data.dataset import Split
from hwqnn.prediction.experiment import Experiment
from hwqnn.training.evaluators import DeviceEvaluator
from hwqnn.training.meter import Meter
from hwqnn.training.optimizers import Adam
from hwqnn.training.schedule import ShotRule
from hwqnn.training.sizes import GradientNoise, frugal_shots
from tests.circuits import central_difference, device, random_model
from tests.jobs import estimated_gradient, small_job, small_setup


def batch_of(experiment, rows):
    return Split(experiment.data.train.rows[:rows], experiment.data.train.targets[:rows])


def true_gradient(experiment, batch):
    twin = hwqnn.Twin(experiment.placement.best)
    return central_difference(
        lambda w: np.mean((twin.outputs(w, batch.rows) - batch.targets) ** 2), experiment.start.weights
    )


def estimates(experiment, batch, members, shots, meter=None, step=1):
    weights = np.tile(experiment.start.weights, (members, 1))
    shots = None if shots is None else np.full(members, shots)
    meter = meter or Meter.on_twin(experiment.placement, 0)
    return estimated_gradient(experiment.trainer.method, meter, weights, batch, shots, step)


def test_exact_gradient_with_shared_and_controlled_weights():
    job = small_job("execution.copies=1", "training.shots=exact")
    experiment = Experiment(job, device=device(job.device), model=random_model(3, qubits=3))
    batch = batch_of(experiment, 5)
    np.testing.assert_allclose(
        estimates(experiment, batch, 1, None).mean[0],
        true_gradient(experiment, batch),
        atol=1e-8,
    )


def test_sampled_gradient_is_unbiased_and_knows_its_own_noise():
    experiment = small_setup("execution.copies=1")
    batch, members = batch_of(experiment, 6), 20_000
    found, expected = estimates(experiment, batch, members, 8), true_gradient(experiment, batch)
    gradients = found.mean
    assert np.abs(gradients.mean(axis=0) - expected).max() < 4.5 * gradients.std(axis=0).max() / members**0.5
    noise = (found.centre_noise + found.shift_noise).mean()
    assert noise == pytest.approx(6 * gradients.var(axis=0).sum(), rel=0.02)
    norms = found.squared_norm(6)
    assert norms.mean() == pytest.approx(expected @ expected, abs=4 * norms.std() / members**0.5)


def test_spsa_points_along_the_gradient():
    experiment = small_setup("execution.copies=1", "training.gradient=spsa")
    batch = batch_of(experiment, 30)
    found = np.mean([estimates(experiment, batch, 1, None, step=step).mean[0] for step in range(300)], axis=0)
    expected = true_gradient(experiment, batch)
    assert found @ expected > 0.97 * np.linalg.norm(found) * np.linalg.norm(expected)


@pytest.mark.parametrize("rows", [1, 2, 3, 7])
def test_a_packed_table_measures_what_the_twin_says(rows):
    """With few rows, each row's shifts are split among the copies."""
    experiment, works = small_setup(), []
    backend, on_twin = OfflineDevice(experiment.placement.best, "aer"), Meter.on_twin(experiment.placement, 0)

    def measure(key, work):
        works.append(work)
        return backend.sample(key, work)

    on_device = replace(on_twin, evaluator=DeviceEvaluator(experiment.placement.circuit, measure))
    batch = batch_of(experiment, rows)
    measured, exact = estimates(experiment, batch, 1, 10**7, on_device), estimates(experiment, batch, 1, None)
    np.testing.assert_allclose(
        measured.linearized()[0].by_circuit, exact.linearized()[0].by_circuit, atol=1e-3
    )
    np.testing.assert_allclose(measured.mean, exact.mean, atol=1e-3)
    priced = experiment.trainer.method.step_rows(replace(experiment.schedule, batch=rows), 3)
    assert [work.angles.shape[:2] for work in works] == [(priced, 3)]


def test_a_weight_without_effect_is_never_shifted():
    inputs, weights = ParameterVector("x", 2), ParameterVector("w", 3)
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.rx(weights[0], 0)  # |+⟩ does not feel it, which only the numbers show
    circuit.ry(inputs[0] + weights[1], 0)
    circuit.ry(inputs[1], 1)
    circuit.cx(1, 0)
    circuit.rz(weights[2], 0)
    experiment = Experiment(
        small_job("device=ideal", "execution.copies=1"),
        model=hwqnn.Model.from_circuit(circuit, inputs, weights),
    )
    assert experiment.model.angle_map.uses_weight[list(experiment.schedule.slots)].tolist() == [
        [False, True, False]
    ]


def test_adam_matches_scikit_learns(rng):
    from sklearn.neural_network._stochastic_optimizers import AdamOptimizer

    ours, theirs, moments = np.zeros(3), [np.zeros(3)], np.zeros((2, 3))
    reference = AdamOptimizer(theirs, 0.1, epsilon=0)
    for step, gradient in enumerate(rng.normal(size=(20, 3)), 1):
        move, moments = Adam().move(SimpleNamespace(total=gradient), moments, step, np.full(3, 0.1))
        ours -= move
        reference.update_params(theirs, [gradient])
    np.testing.assert_allclose(ours, theirs[0], atol=1e-6)


def test_frugal_shots_follow_the_square_root_rule():
    shots, repeats = frugal_shots(GradientNoise(1, 0, 4), lambda shots, _: Cost(usd=400 + shots), 1, 1000)
    assert (shots, repeats) == (40, 1)


def test_spread_shots_add_up_to_the_total(rng):
    rule, left, taken = ShotRule(20, 10, 40), np.full(200, 20 * 30), []
    for step in range(30):
        taken.append(rule.choose(left, 30 - step, rng.lognormal(size=(2, 200))))
        left = left - taken[-1]
    assert not left.any()
    assert (np.min(taken), np.max(taken)) == (10, 40)
