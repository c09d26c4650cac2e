"""The head alone: each row is measured once, and the head is fitted to the outputs classically.

See docs/reference/training.md.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.data.dataset import Dataset, Split
from hwqnn.errors import InputError
from hwqnn.model.head import LinearHead
from hwqnn.model.model import Model
from hwqnn.training.automatic import MAX_CIRCUITS_A_STEP, base_schedule
from hwqnn.training.evaluators import Estimate, Request, table_rows
from hwqnn.training.head_fit import PENALTIES, chosen_head, fit_head, fit_seconds
from hwqnn.training.held_out import held_out
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Descent, Method, Position
from hwqnn.training.problem import Problem, Start
from hwqnn.training.rounds import Rounds
from hwqnn.training.schedule import Schedule, ShotRule
from hwqnn.training.sizes import MOST_SHOTS, filled_shots, with_probes
from hwqnn.training.spec import TrainingSpec

# A class survives some shot noise, which the head averages over its outputs. A regression keeps it as error.
SHOTS = {"classification": 64, "regression": 256}
_OF_GRADIENTS = ("optimizer", "learning_rate", "gradient", "evaluations", "patience")
_OF_THE_CIRCUIT = ("l2", "ridge")  # which `start: twin` still trains


class HeadAlone(Method):
    """One step. It measures the training and validation rows, and moves no weight of the circuit."""

    name = "head"
    step_name = "features"
    circuits_per_row = 1

    @classmethod
    def schedule_for(cls, problem: Problem, start: Callable[[], Start]) -> Schedule:
        """The test rows get as many shots as the others, since the head is fitted to that much noise."""
        _check(problem)
        training, data = problem.training, problem.data
        batch = min(training.batch, len(data.train)) if isinstance(training.batch, int) else len(data.train)
        unmoved = base_schedule(problem.decided(steps=0, batch=1), cls.name)
        schedule = replace(unmoved, steps=1, batch=batch, slots=(), checks={})
        circuits = (schedule.batch + len(data.validation)) * problem.model.settings
        if circuits > MAX_CIRCUITS_A_STEP:
            raise InputError(
                f"Measuring each row once takes {circuits:,} circuits; the limit is {MAX_CIRCUITS_A_STEP:,}. "
                "Lower data.train."
            )
        shots = schedule.shots.mean if schedule.shots else 1
        if training.shots == "auto":
            fewest = max(SHOTS[data.labels.task], problem.placement.best.device.profile.limits.min_shots)
            rows = table_rows(schedule.batch + len(data.validation), problem.copies)
            shots = filled_shots(problem, rows, fewest, MOST_SHOTS)
            schedule = replace(schedule, shots=ShotRule(shots, shots, shots))
        final = shots if training.evaluation_shots == "auto" else training.evaluation_shots
        return with_probes(problem, cls, replace(schedule, evaluations={1: final}))

    @classmethod
    def step_rows(cls, schedule: Schedule, copies: int) -> int:
        return table_rows(schedule.batch, copies)

    @classmethod
    def scored_rows(cls, data: Dataset, schedule: Schedule) -> dict[str, int]:
        """The step itself scores the training rows."""
        return super().scored_rows(data, schedule) | {"train": 0}

    @classmethod
    def rounds(cls, model: Model, data: Dataset, schedule: Schedule, copies: int, probe_rows: int) -> Rounds:
        """The validation rows go with the step's."""
        usual = super().rounds(model, data, schedule, copies, probe_rows)
        measured = model.settings * table_rows(schedule.batch + len(data.validation), copies)
        return replace(usual, rows={**usual.rows, "training": measured})

    def twin_passes(self, gradient: int) -> int:
        return self.schedule.batch + len(self.data.validation)

    @property
    def fitting_seconds(self) -> float:
        assert isinstance(self.model.head, LinearHead)
        return len(PENALTIES) * fit_seconds(self.model.head, self.schedule.batch)

    def request(self, meter: Meter, at: Position, shots: Ints | None) -> Request:
        rows = np.concatenate([self._train.rows, self.data.validation.rows])
        return meter.unshifted(self.model.angles(at.weights, rows), meter.deal(len(rows)), shots, 0.0)

    def descend(self, meter: Meter, at: Position, exchange: Exchange) -> Descent:
        output, train, validation = exchange.mitigated.output, self._train, self.data.validation
        weights = at.weights.copy()
        weights[:, self.model.head_weights] = [self._fitted(outputs) for outputs in output.mean]
        fitted = Estimate(*(part[:, : len(train)] for part in output))
        loss = self.objective.mean_loss(weights, fitted, train)
        score = self.objective.decoder.score(weights, fitted.mean, train.targets)
        figures = {"batch_loss": loss, "train_loss": loss, "train_accuracy": score}
        if len(validation):
            judged = Estimate(*(part[:, len(train) :] for part in output))
            figures["validation_loss"] = self.objective.mean_loss(weights, judged, validation)
        return Descent(weights, at.moments, figures, exchange)

    @cached_property
    def _train(self) -> Split:
        """Every training row, unless the batch is smaller. Each counts by its weight, so none is repeated."""
        train = self.data.train
        return train.take(
            np.sort(generator(self.seed, "head").permutation(len(train))[: self.schedule.batch])
        )

    def _fitted(self, outputs: Floats) -> Floats:
        """The head's weights, under the penalty that suits the validation rows or some training rows."""
        head = self.model.head
        assert isinstance(head, LinearHead)

        def measured(rows: Split, outputs: Floats) -> Split:
            return Split(
                outputs, self.objective.decoder.targets(rows.targets), self.objective.row_weights(rows)
            )

        train = measured(self._train, outputs[: len(self._train)])
        if len(self.data.validation):
            return chosen_head(head, train, measured(self.data.validation, outputs[len(train) :])).weights
        kept, judged = held_out(self._train, self.seed)
        chosen = chosen_head(head, train.take(kept), train.take(judged))
        return fit_head(head, train, chosen.penalty, chosen.weights)


def _check(problem: Problem) -> None:
    """Refuse a model without a head to train, and any setting that would have no effect."""
    training, head, usual = problem.training, problem.model.head, TrainingSpec()
    if not isinstance(head, LinearHead):
        raise InputError(
            "training.trains is head, and the model has none to train. Set model.head to linear."
        )
    allowed = {"steps": ("auto", 1), "loss": ("auto", "cross-entropy" if head.softmax else "square")}
    unused = _OF_GRADIENTS if training.start == "twin" else (*_OF_GRADIENTS, *_OF_THE_CIRCUIT)
    for name, values in (allowed | {name: (getattr(usual, name),) for name in unused}).items():
        if (value := getattr(training, name)) not in values:
            raise InputError(
                f"training.{name} is {value!r}, which has no effect on a fit of the head alone. Remove it."
            )
