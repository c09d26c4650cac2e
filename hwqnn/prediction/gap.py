"""The gap between test and training loss, estimated from how far each training row moves the weights.

See docs/reference/theory.md.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.data.dataset import Split
from hwqnn.prediction.experiment import Experiment
from hwqnn.training.evaluators import Estimate
from hwqnn.training.history import History
from hwqnn.training.loss import Objective
from hwqnn.twin.choice import twin_seconds
from hwqnn.twin.twin import Twin

# These three were measured by retraining, on other jobs and seeds than the benchmark's.
_DIAGONAL_SHARE = (
    0.6  # of a diagonal that stands for the circuit's curvature, since the terms off it cancel some
)
_VALLEYS = 1.25  # without the linear encoding's ridge, rows also choose among minima, which no one step sees
_NEWTON_REACH = 3.0  # Gauss–Newton has momentum, and spends little of its radius on the steep directions
_NUDGE = 1e-4  # of the differences that give the circuit's whole curvature
_MOST_SECONDS = 1.0  # for those differences; past it, the diagonal stands in
_FLOOR = 1e-3  # of a row's RMS gradient: keeps a direction that nothing holds finite
_FEWEST_ROWS = 64  # their mean is good to about a quarter
_MOST_ROWS = 1000  # the estimate's own bias is then the larger error
_MOST_NUMBERS = 1e7  # in one matrix, which is 80 MB
_MOST_WORK = 1e10  # multiplications, which is about a second


class Gap(NamedTuple):
    expected: float
    spread: float  # the standard deviation of one run's, from which rows fall in each split


@dataclass(frozen=True, eq=False)
class Influence:
    """Trained weights, and where they would be without each training row.

    Zhu's stability follows one row's pull on the weights through the steps, and bounds each step by its
    worst case. Here the steps are the job's own. Without row i, of m, the weights end at

        θ + (H₋ᵢ + I/τ)⁻¹·gᵢ/m,

    where gᵢ is its gradient less its class's, H₋ᵢ the others' curvature and penalties, and τ the `mobility`.
    H is the Gauss–Newton matrix plus the positive part of the circuit's own curvature, or in a large model
    its diagonal. Without the linear encoding the move is then stretched by a quarter, as retraining shows.
    """

    objective: Objective
    twin: Twin
    weights: Floats
    rows: Split  # the training rows or a sample of them, as the circuit's inputs and with their weights
    moves: Floats  # (rows, weights)

    @classmethod
    def of(cls, experiment: Experiment, history: History, member: int = 0) -> "Influence":
        """From a training on the twin. It reads no test row."""
        model, objective, train = experiment.model, experiment.trainer.objective, experiment.data.train
        undone = {"rescale", "zne"} & set(experiment.job.execution.mitigation)
        twin = experiment.placement.ideal if undone else experiment.placement.twin()
        sample = train.take(
            generator(experiment.job.seed, "gap").permutation(len(train))[: _rows(experiment)]
        )
        shares = objective.row_weights(sample)
        rows = Split(model.inputs(sample.rows), sample.targets, shares)
        weights = history.weights[member]
        gradients, roots, curvatures = _derivatives(objective, twin, weights, rows)
        floor = _FLOOR * np.sqrt(np.mean(gradients**2)) + 1e-12
        held = objective.penalties[0] + 1 / mobility(experiment, history) + floor
        gradients = _centred(gradients, _strata(experiment, sample)) / len(train)
        if model.mixed_features or twin_seconds(twin, 3 * model.weights * len(rows)) > _MOST_SECONDS:
            moves = newton_moves(gradients, roots, held + _DIAGONAL_SHARE * np.abs(curvatures))
        else:
            curvatures, axes = _principal_curvatures(objective, twin, weights, rows)
            moves = newton_moves(gradients @ axes, roots @ axes, held + curvatures.clip(0)) @ axes.T
        return cls(objective, twin, weights, rows, moves if model.mixed_features else _VALLEYS * moves)

    def outputs(self, share: float) -> tuple[Floats, Floats]:
        """Each row's weights, moved that `share` of the way, and its outputs (rows, 1, readouts) there."""
        weights = self.weights + share * self.moves
        return weights, self.twin.at(self.objective.model.angle_map(weights, self.rows.rows[:, None]))

    def losses(self, share: float) -> Floats:
        """Each row's weighted loss: at 0 as trained, and at 1 as if the row were new."""
        weights, outputs = self.outputs(share)
        losses = self.objective.row_losses(weights, Estimate.exact(outputs), self.rows.targets[:, None])[:, 0]
        return losses if self.rows.weights is None else losses * self.rows.weights


def expected_gap(experiment: Experiment, history: History) -> Gap | None:
    """The mean rise in a training row's loss when it is left out. It is an estimate, and bounds nothing."""
    if experiment.model.is_wide or experiment.schedule.gradient == "head":
        return _twins_own_gap(experiment, history) if len(experiment.data.test) else None
    influence = Influence.of(experiment, history)
    trained, new = influence.losses(0.0), influence.losses(1.0)
    train, test = (max(1, len(experiment.trainer.evaluated[name])) for name in ("train", "test"))
    expected = (new - trained).mean()
    if experiment.data.time_order and len(experiment.data.test):
        expected = (history.final("test_loss") - history.final("train_loss")).mean()
    return Gap(float(expected), float(np.sqrt(trained.var() / train + new.var() / test)))


def _twins_own_gap(experiment: Experiment, history: History) -> Gap:
    """On the test rows. A row's pull on tens of thousands of weights is too large to follow."""
    trainer, weights = experiment.trainer, history.weights[0]
    variance = 0.0
    for split in trainer.evaluated.values():
        if len(split):
            outputs = experiment.placement.twin().at(experiment.model.angle_map(weights, split.rows))
            losses = trainer.objective.row_losses(weights, Estimate.exact(outputs), split.targets)
            shares = trainer.objective.row_weights(split)
            variance += (losses if shares is None else losses * shares).var() / len(split)
    return Gap(
        float((history.final("test_loss") - history.final("train_loss")).mean()), float(np.sqrt(variance))
    )


def mobility(experiment: Experiment, history: History) -> float:
    """τ: how far a steady gradient of 1 would move a weight over all the steps that were taken.

    It is Σ η for SGD. Adam divides each η by the RMS entry of its gradients so far, and Gauss–Newton, whose
    η is a radius, by a third of their length. Training on the twin is free, and goes on until it settles.
    """
    schedule = experiment.schedule
    if experiment.job.trains_start:
        return np.inf
    rates = np.array(schedule.learning_rates[: len(history.steps("batch_loss"))])
    if schedule.optimizer == "sgd":
        return float(rates.sum())
    if "row_power" not in history.figures:
        return np.inf

    def curve(name: str) -> Floats:
        known = name in history.figures
        return np.nan_to_num(history.curve(name)).mean(axis=0) if known else np.zeros(len(rates))

    shot_noise = (curve("centre_noise") + curve("shift_noise")) / curve("shots").clip(1)
    squares = (curve("gradient_norm").clip(0) + (curve("row_power") + shot_noise) / schedule.batch).clip(
        1e-24
    )
    if schedule.optimizer == "adam":
        squares = squares.cumsum() / np.arange(1, len(rates) + 1) / experiment.model.weights
    else:
        rates = _NEWTON_REACH * rates
    return float((rates / np.sqrt(squares)).sum())


def newton_moves(gradients: Floats, roots: Floats, diagonal: Floats) -> Floats:
    """(Σⱼ AⱼᵀAⱼ − AᵢᵀAᵢ + D)⁻¹·gᵢ for each row i, from one solve and Woodbury's identity.

    Args:
        gradients: g, of shape (rows, weights).
        roots: A, of shape (rows, answers, weights).
        diagonal: D, which is positive.
    """
    scale = 1 / np.sqrt(diagonal)
    roots = roots * scale
    flat = roots.reshape(-1, len(diagonal))
    wanted = np.vstack([gradients * scale, flat])
    if len(diagonal) <= len(flat):
        solved = wanted @ np.linalg.inv(flat.T @ flat + np.eye(len(diagonal)))
    else:
        solved = wanted - np.linalg.solve(flat @ flat.T + np.eye(len(flat)), flat @ wanted.T).T @ flat
    with_row, spread = solved[: len(gradients)], solved[len(gradients) :].reshape(roots.shape)
    others = np.eye(roots.shape[1]) - spread @ roots.swapaxes(1, 2)
    extra = np.linalg.solve(others, roots @ with_row[..., None]).swapaxes(1, 2) @ spread
    return (with_row + extra[:, 0]) * scale


def _strata(experiment: Experiment, rows: Split) -> Ints:
    """A split that gives each class its share of both parts leaves no gap from the classes' sizes."""
    spec, labels = experiment.job.data, experiment.data.labels
    if labels.classes and not (spec.group or isinstance(spec.test, str) or experiment.data.time_order):
        return labels.nearest(rows.targets)
    return np.zeros(len(rows), dtype=np.int64)


def _centred(gradients: Floats, strata: Ints) -> Floats:
    """Each row's gradient less the mean of the others in its stratum, one of which would take its place."""
    centred = gradients.copy()
    for stratum in np.unique(strata):
        own = gradients[strata == stratum]
        if len(own) > 1:
            centred[strata == stratum] -= (own.sum(axis=0) - own) / (len(own) - 1)
    return centred


def _derivatives(
    objective: Objective, twin: Twin, weights: Floats, rows: Split
) -> tuple[Floats, Floats, Floats]:
    """Each row's gradient, its root of the mean Gauss–Newton matrix, and the mean of ∂ℓ/∂y·∂²y/∂θⱼ²."""
    angle_map, inputs = objective.model.angle_map, rows.rows
    shares = np.ones((len(rows), 1)) if rows.weights is None else rows.weights[:, None]
    outputs, plus, minus = twin.shifted(angle_map(weights, inputs))
    slopes = angle_map.to_circuit((plus - minus) / 2, weights, inputs)
    seconds = angle_map.to_circuit((plus + minus) / 2 - outputs[..., None], weights, inputs, power=2)

    by_row = objective.slopes(weights, Estimate.exact(outputs), rows.targets)[0]
    by_output = by_row.by_output[:, None]
    gradients = shares * angle_map.expanded(by_output @ slopes, inputs, by_row.by_head[:, None])[:, 0]
    jacobian, curvature = objective.linearized(weights, inputs, outputs, lambda by_output: by_output @ slopes)
    roots = angle_map.expanded(jacobian.by_circuit, inputs, jacobian.by_head)
    roots *= np.sqrt(curvature * shares / len(rows))[..., None]
    curvatures = (shares * jacobian.terms**2).T @ (by_output @ seconds)[:, 0] / len(rows)
    return gradients, roots, np.append(curvatures, np.zeros(objective.model.head.weights))


def _principal_curvatures(
    objective: Objective, twin: Twin, weights: Floats, rows: Split
) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of the mean of ∂ℓ/∂y·∂²y/∂θ∂θ. The head's weights keep their own axes."""
    angle_map, count = objective.model.angle_map, len(objective.model.weight_parameters)
    outputs = Estimate.exact(twin.at(angle_map(weights, rows.rows)))
    by_output = objective.slopes(weights, outputs, rows.targets)[0].by_output

    def pull(at: Floats) -> Floats:
        slopes = angle_map.to_circuit(twin.slopes(angle_map(at, rows.rows))[1], at, rows.rows)
        return np.average((by_output[:, None] @ slopes)[:, 0], axis=0, weights=rows.weights)

    values, axes = np.zeros(len(weights)), np.eye(len(weights))
    matrix = (np.array([pull(weights + _NUDGE * unit) for unit in axes[:count]]) - pull(weights)) / _NUDGE
    values[:count], axes[:count, :count] = np.linalg.eigh((matrix + matrix.T) / 2)
    return values, axes


def _rows(experiment: Experiment) -> int:
    """As many as a second or so of algebra allows."""
    weights = experiment.model.weights
    answers = max(len(experiment.data.labels.classes), 2 * experiment.model.readouts)
    roots = min(_MOST_NUMBERS / weights, max(_MOST_WORK / weights**2, np.sqrt(_MOST_WORK / weights)))
    return int(np.clip(roots / answers, _FEWEST_ROWS, _MOST_ROWS))
