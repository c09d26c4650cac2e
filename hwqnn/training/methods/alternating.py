"""Training at width: each step fits the head classically, and then turns the circuit under that head.

See docs/reference/training.md.
"""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import ceil

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.data.dataset import Dataset, Split
from hwqnn.errors import InputError
from hwqnn.model.head import LinearHead
from hwqnn.model.model import Model
from hwqnn.training.automatic import base_schedule
from hwqnn.training.evaluators import Estimate, Request, table_rows
from hwqnn.training.head_fit import fit_head, fit_seconds
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Descent, Position
from hwqnn.training.methods.shift import ParameterShift
from hwqnn.training.problem import Problem, Start
from hwqnn.training.rounds import Rounds
from hwqnn.training.schedule import Closing, Schedule, ShotRule
from hwqnn.training.sizes import FEWEST_SHOTS, with_probes
from hwqnn.training.spec import TrainingSpec

# `benchmarks.whole_chip defaults` varies the chief of these, on other data than the results are reported on.
STEPS_FROM_RANDOM = 14  # the closing fit included
STEPS_FROM_TRAINED = 4  # where the job asks for the device's gradients; otherwise the closing fit is all
BATCH = 400  # a head needs more rows than it has outputs
_LEAST_SHARE = 0.75  # of that batch, down to which rows are given up to save a submission at every step
TURN_FROM_RANDOM = 0.25  # of the first step, as an RMS in radians; it falls to a tenth
TURN_FROM_TRAINED = 0.05
RIDGE = 0.2  # a wide circuit has many angles to spread the work over, and so needs little
MOMENTUM = 0.5
BATCH_PENALTY = 10.0  # times the objective's, since a batch has few rows for so many outputs
_WHITENING_FLOOR = 0.5  # of the features' mean variance: fainter directions are mostly noise
_HEAD_MEMORY = 0.6  # the head that is kept between steps is a running mean of the batches' own
_REPEATS = 2  # of the unshifted circuit; a gradient sums many outputs, so more shots gain nothing
# For the closing fit and the scores. A head averages its outputs' shot noise, so few are enough.
SCORED_SHOTS = {"classification": 32, "regression": 128}
MOST_CLOSING_ROWS = 5000
_MOST_WHITENING_ROWS = 1000


class Alternating(ParameterShift):
    """The circuit moves along its whitened gradient, with momentum, by a set RMS turn of its weights.

    The last step shifts nothing. It measures the training rows once, and fits the head to them.
    """

    @staticmethod
    def suits(training: TrainingSpec, model: Model) -> bool:
        """Whether the model has a linear head under the loss that `fit_head` minimizes, and may shift."""
        fitted = training.loss in ("auto", "cross-entropy" if model.head.softmax else "square")
        return (
            isinstance(model.head, LinearHead) and fitted and training.gradient in ("auto", "parameter-shift")
        )

    @classmethod
    def schedule_for(cls, problem: Problem, start: Callable[[], Start]) -> Schedule:
        training, rows = problem.training, len(problem.data.train)
        if not cls.suits(training, problem.model):
            raise InputError(
                "training.optimizer is alternating, which needs model.head: linear, that head's usual loss, "
                "and gradients by parameter shift."
            )
        fewest = problem.placement.best.device.profile.limits.min_shots
        scored = max(SCORED_SHOTS[problem.data.labels.task], fewest)
        usual = {"steps": _usual_steps(problem), "batch": BATCH, "evaluations": 1, "ridge": RIDGE}
        if training.shots in ("auto", "exact"):
            usual |= {"shots": max(FEWEST_SHOTS, fewest), "evaluation_shots": scored}
        decided = {name: value for name, value in usual.items() if getattr(training, name) == "auto"}
        schedule = base_schedule(problem.decided(optimizer="alternating", **decided), cls.name)
        if training.learning_rate == "auto":
            peak = TURN_FROM_TRAINED if problem.trained else TURN_FROM_RANDOM
            turns = np.linspace(peak, peak / 10, schedule.steps)
            schedule = replace(schedule, learning_rates=tuple(turns.tolist()))
        if schedule.steps:
            given = schedule.steps == 1 and training.batch != "auto"  # which has no other step to size
            closing = Closing(
                rows=schedule.batch if given else min(rows, MOST_CLOSING_ROWS),
                shots=training.shots if isinstance(training.shots, int) else scored,
            )
            schedule = replace(schedule, repeats=_REPEATS, closing=closing)
        if schedule.steps == 1 and schedule.shots:
            schedule = replace(schedule, batch=closing.rows, shots=ShotRule(*[closing.shots] * 3))
        elif schedule.steps and schedule.shots:
            if training.batch == "auto":
                schedule = replace(schedule, batch=cls._filling_batch(problem, schedule))
            if not problem.trained and training.evaluation_shots == "auto":  # a random head only guesses
                schedule = replace(schedule, evaluations={**schedule.evaluations, 0: schedule.step_shots(0)})
        return with_probes(problem, cls, schedule)

    @classmethod
    def _filling_batch(cls, problem: Problem, schedule: Schedule) -> int:
        """The schedule's batch, less any rows that would spill into one more submission."""
        pricing = problem.pricing

        def submissions(batch: int) -> int:
            rows = cls.step_rows(replace(schedule, batch=batch), problem.copies)
            return pricing.measurement(rows, schedule.step_shots(0)).submissions

        batches = range(ceil(_LEAST_SHARE * schedule.batch), schedule.batch + 1)
        fewest = submissions(batches[0])
        if submissions(batches[-1]) > fewest + len(pricing.folds):  # the device splits any step many times
            return schedule.batch
        return batches[bisect_right(batches, fewest, key=submissions) - 1]

    @classmethod
    def rounds(cls, model: Model, data: Dataset, schedule: Schedule, copies: int, probe_rows: int) -> Rounds:
        rounds = super().rounds(model, data, schedule, copies, probe_rows)
        rows = schedule.closing.rows if schedule.closing else 0
        return replace(rounds, closing_rows=model.settings * table_rows(rows, copies))

    def twin_passes(self, gradient: int) -> int:
        return max(0, self.schedule.steps - 1) * self.schedule.batch * gradient + len(self._closing_rows)

    @property
    def fitting_seconds(self) -> float:
        return fit_seconds(self._head, self.twin_passes(1))

    def request(self, meter: Meter, at: Position, shots: Ints | None) -> Request:
        if at.step < self.schedule.steps:
            return super().request(meter, at, shots)
        rows = self._closing_rows.rows
        return meter.unshifted(self.model.angles(at.weights, rows), meter.deal(len(rows)), shots, 1.0)

    def descend(self, meter: Meter, at: Position, exchange: Exchange) -> Descent:
        """A batch's loss is that before the head has seen it."""
        if at.step == self.schedule.steps:
            rows, output = self._closing_rows, exchange.mitigated.output
            loss = self.objective.mean_loss(at.weights, output, rows)
            weights = self._refitted(at.weights, output, rows, self.objective.row_weights(rows), 1.0)
            return Descent(weights, at.moments, {"batch_loss": loss}, exchange)
        output, batch, head = self.outputs(at, exchange), at.batch, self.model.head_weights
        losses = self.objective.row_losses(at.weights, output, batch.targets)
        weights = self._refitted(at.weights, output, batch, batch.weights, BATCH_PENALTY)
        gradient = self.gradient(at._replace(weights=weights), exchange)
        figures = self.figures(at, gradient, exchange)
        figures["batch_loss"] = np.average(losses, axis=1, weights=batch.weights)

        circuit = slice(head.start)
        moments, slope = at.moments.copy(), gradient.total[:, circuit]
        length = np.linalg.norm(slope, axis=1, keepdims=True)
        moments[0, :, circuit] = MOMENTUM * moments[0, :, circuit] + slope / np.maximum(length, 1e-300)
        weights[:, circuit] -= self.schedule.learning_rates[at.step - 1] * self._direction(moments[0], batch)
        if at.step > 1:
            weights[:, head] += _HEAD_MEMORY * (at.weights[:, head] - weights[:, head])
        return Descent(weights, moments, figures, exchange)

    def _refitted(
        self, weights: Floats, output: Estimate, rows: Split, shares: Floats | None, times_penalty: float
    ) -> Floats:
        """`weights` with the head that suits each member's outputs on the rows."""
        targets, head = self.objective.decoder.targets(rows.targets), self.model.head_weights
        penalty = times_penalty * self.objective.penalties[0, -1]
        fitted = weights.copy()
        for member, outputs in zip(fitted, output.mean, strict=True):
            member[head] = fit_head(self._head, Split(outputs, targets, shares), penalty, member[head])
        return fitted

    def _direction(self, momentum: Floats, batch: Split) -> Floats:
        """Whitened, and scaled to turn the circuit's weights by an RMS of 1 over the batch."""
        angle_map = self.model.angle_map
        matrix = angle_map.matrix(momentum)
        axes, shrinkage = self._whitening
        matrix = matrix - axes.T @ (shrinkage[:, None] * (axes @ matrix))
        turn = np.sqrt(((angle_map.terms(batch.rows) @ matrix) ** 2).mean(axis=(1, 2)))
        return matrix.reshape(len(matrix), -1) / np.maximum(turn, 1e-300)[:, None]

    @cached_property
    def _whitening(self) -> tuple[Floats, Floats]:
        """The principal axes of the linear encoding's terms, and what (1 + variance/floor)^−½ takes off each.

        Correlated features would otherwise spend every step on their few strongest directions.
        """
        train = self.data.train
        sample = generator(self.seed, "whitening").permutation(len(train))[:_MOST_WHITENING_ROWS]
        terms = self.model.angle_map.terms(self.model.inputs(train.rows[sample]))
        _, lengths, axes = np.linalg.svd(terms / np.sqrt(len(terms)), full_matrices=False)
        variance = (terms[:, 1:] ** 2).mean() if terms[:, 1:].any() else 1.0
        return axes, 1 - 1 / np.sqrt(1 + lengths**2 / (_WHITENING_FLOOR * variance))

    @cached_property
    def _closing_rows(self) -> Split:
        train, count = self.data.train, self.schedule.closing.rows if self.schedule.closing else 0
        return train.take(np.sort(generator(self.seed, "head").permutation(len(train))[:count]))

    @property
    def _head(self) -> LinearHead:
        assert isinstance(self.model.head, LinearHead)
        return self.model.head


def _usual_steps(problem: Problem) -> int:
    if not problem.trained:
        return STEPS_FROM_RANDOM
    return 1 if problem.training.gradient == "auto" else STEPS_FROM_TRAINED
