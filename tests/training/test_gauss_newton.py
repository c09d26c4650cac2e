import numpy as np
import pytest
from scipy.optimize import brentq

from hwqnn.data.dataset import Split
from hwqnn.training.meter import Meter
from hwqnn.training.optimizers import damped_step
from tests.jobs import estimated_gradient, small_setup

LINEAR = "model={encoding: linear, qubits: 2, layers: 1}"
CASES = {
    "square": (),
    "cross-entropy without a head": ("training.loss=cross-entropy", "training.l2=0.01"),
    "softmax": ("data={source: iris, features: 2}", "model={encoding: linear, qubits: 3, layers: 1}"),
    "weighted classes": (LINEAR, "training.class_weight={0: 5}"),
    "regression": ("data={source: diabetes, features: 2}", LINEAR),
}


def exact_setup(*overrides):
    return small_setup(
        *overrides, "training.optimizer=gauss-newton", "training.shots=exact", "execution.copies=1"
    )


def plain_matrix(experiment, weights, batch):
    """The Gauss–Newton matrix, from finite differences of the model's answers."""
    model, twin = experiment.model, experiment.placement.twin()

    def answers(at):
        return model.head(at, twin.outputs(at, batch.rows))

    moves = 1e-6 * np.eye(len(weights))
    slopes = np.stack([answers(weights + move) - answers(weights - move) for move in moves], axis=-1) / 2e-6
    centre = answers(weights)
    curvature = np.full_like(centre, 2 / centre.shape[1])
    if experiment.schedule.loss == "cross-entropy":
        curvature = 1 / centre if model.head.softmax else 1 / centre.clip(0.05) + 1 / (1 - centre).clip(0.05)
    shares = np.ones(len(batch)) if batch.weights is None else batch.weights
    data = np.einsum("i,iav,ia,iaw->vw", shares / len(batch), slopes, curvature, slopes)
    return data + np.diag(experiment.trainer.objective.penalties[0])


@pytest.mark.parametrize("case", CASES)
def test_a_damped_step_solves_the_plain_equations(case, rng):
    experiment = exact_setup(*CASES[case])
    trainer, train = experiment.trainer, experiment.data.train.take(np.arange(12))
    batch = Split(train.rows, train.targets, trainer.objective.row_weights(train))
    weights = experiment.model.random_weights(rng, 2)
    radii = rng.uniform(0.1, 0.3, weights.shape)
    gradient = estimated_gradient(trainer.method, Meter.on_twin(experiment.placement, 0), weights, batch)
    for member, found in enumerate(damped_step(gradient, radii)):
        matrix, radius = plain_matrix(experiment, weights[member], batch), radii[member]

        def solved(damping, matrix=matrix, radius=radius, slope=gradient.total[member]):
            return np.linalg.solve(matrix + np.diag(damping / radius**2), slope)

        damping = brentq(lambda value, radius=radius: np.linalg.norm(solved(value) / radius) - 1, 1e-12, 10)
        np.testing.assert_allclose(found, solved(damping), atol=1e-5)


def test_a_radius_that_is_too_long_shrinks_until_training_converges(rng):
    experiment = exact_setup("training.steps=40", "training.batch=full", "training.learning_rate=2")
    starts = experiment.model.random_weights(rng, 6)
    history = experiment.trainer.train(Meter.on_twin(experiment.placement, 0), starts)
    norms = history.curve("gradient_norm")
    assert np.median(norms[:, -1] / norms[:, 0]) < 1e-3


def test_members_of_an_ensemble_train_as_they_would_alone(rng):
    experiment = exact_setup(LINEAR)
    meter, starts = Meter.on_twin(experiment.placement, 0), experiment.model.random_weights(rng, 3)
    alone = [experiment.trainer.train(meter, start[None]).weights[0] for start in starts]
    np.testing.assert_allclose(experiment.trainer.train(meter, starts).weights, alone, atol=1e-6)
