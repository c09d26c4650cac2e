"""Decides each `auto` of a job that does not depend on prices."""

from typing import NamedTuple

import numpy as np

from hwqnn.data.dataset import Dataset
from hwqnn.errors import InputError
from hwqnn.model.head import LabelStates, LinearHead
from hwqnn.model.model import Model
from hwqnn.theory.premises import safe_learning_rate
from hwqnn.training.groups import shared
from hwqnn.training.problem import Problem
from hwqnn.training.schedule import Schedule, ShotRule
from hwqnn.training.spec import LossName, MethodName, OptimizerName, TrainingSpec, class_text


class Pace(NamedTuple):
    """How far a training has to go. `benchmarks.frugal` scores these on data that had no say in them."""

    steps: int  # of Adam or SGD
    newton_steps: int  # of Gauss–Newton, where its gradients have no noise
    evaluations: int
    adam_rate: float
    linear_adam_rate: float  # under the linear encoding
    mixing_pace: float  # the learning rate of that encoding's W, as a share of the others'
    radius: float  # of Gauss–Newton's first step with one answer, in radians
    haste: float  # the power of the number of steps in what the sizes minimize


FROM_RANDOM = Pace(
    steps=60,
    newton_steps=11,
    evaluations=4,
    adam_rate=0.2,
    linear_adam_rate=0.1,
    mixing_pace=1.0,
    radius=1.25,
    haste=8.0,  # more noisy steps win back only part of the accuracy that fewer quiet ones reach
)
# A device differs from its twin in angles and contraction. The data are the same, so W needs little change.
FROM_TRAINED = Pace(
    steps=15,
    newton_steps=3,
    evaluations=1,
    adam_rate=0.03,
    linear_adam_rate=0.01,
    mixing_pace=0.05,
    radius=0.2,
    haste=2.0,  # once for the price, and once for the time
)
ADAM_BATCH = 16  # the papers' size
USUAL_RIDGE = 3.0  # the one that `start: twin` most often chooses
RARE_CLASS = 0.25  # of an even share of the rows: below it, a plain loss gives the class up
_FEWEST_ROWS = 3  # of a class that is lifted; fewer may be a mistyped label
INTERIM_SHOTS = 32  # enough to draw a curve, and to measure a gradient's noise in a pilot
# Shot noise changes a class only near a boundary, but adds to every squared error of a regression.
FINAL_SHOTS = {"classification": 256, "regression": 512}
MOST_CHECKS = 12  # each costs as much as the last evaluation of as many rows
_STEPS_A_CHECK = 4  # the loss of nearer steps differs by little more than its shot noise
_NEVER = 2**62
MAX_CIRCUITS_A_STEP = 5_000_000


def pace_of(problem: Problem) -> Pace:
    return FROM_TRAINED if problem.trained else FROM_RANDOM


def base_schedule(problem: Problem, gradient: MethodName) -> Schedule:
    """Everything but what depends on the price: `shots: auto`, Gauss–Newton's sizes, and the probes."""
    training, model, data, pace = problem.training, problem.model, problem.data, pace_of(problem)
    steps = pace.steps if training.steps == "auto" else training.steps
    batch = ADAM_BATCH if training.batch == "auto" else training.batch
    if steps and not problem.placement.moving_slots:
        raise InputError(
            "No weight of the model has an effect on its read-out, so there is nothing to train."
        )
    if training.loss not in ("auto", "square") and data.labels.task == "regression":
        raise InputError(f"training.loss is {training.loss}, which needs classes. Use square.")
    shots = INTERIM_SHOTS if training.shots == "auto" else training.shots
    evaluations = _evaluations(problem, steps)
    checks = {}
    count = min(MOST_CHECKS, steps // _STEPS_A_CHECK)
    if len(data.validation) and count > (training.patience or _NEVER):  # or none could stop it before its end
        checks = dict.fromkeys(spaced(steps, count), evaluations[steps])
    schedule = Schedule(
        steps=steps,
        batch=len(data.train) if batch == "full" else min(batch, len(data.train)),
        optimizer=optimizer_of(training, model),
        learning_rates=_learning_rates(problem, steps),
        l2=training.l2,
        gradient=gradient,
        slots=problem.placement.moving_slots,
        groups=shared(model, problem.placement.moving_slots) if steps else None,
        shots=None if shots == "exact" else ShotRule(shots, shots, shots),
        repeats=1,
        evaluations=evaluations,
        evaluation_rows=training.evaluation_rows,
        checks=checks,
        patience=training.patience or _NEVER,
        probes={},
        loss=_loss(training, model),
        class_weights=class_weights(training, data),
        mixing_pace=pace.mixing_pace,
        ridges=(USUAL_RIDGE if training.ridge == "auto" else training.ridge,),
    )
    circuits = schedule.batch * (2 if gradient == "spsa" else 1 + 2 * len(schedule.shifts)) * model.settings
    if circuits > MAX_CIRCUITS_A_STEP:
        raise InputError(
            f"training.batch is {schedule.batch:,}, which makes {circuits:,} circuits a step; "
            f"the limit is {MAX_CIRCUITS_A_STEP:,}. Lower it."
        )
    return schedule


def optimizer_of(training: TrainingSpec, model: Model) -> OptimizerName:
    """Gauss–Newton needs each row's Jacobian and a loss that curves. A learning rate alone is Adam's."""
    if training.optimizer != "auto":
        return training.optimizer
    if (
        training.learning_rate != "auto"
        or training.gradient == "spsa"
        or _loss(training, model) == "fidelity"
    ):
        return "adam"
    return "gauss-newton"


def answer_count(model: Model) -> int:
    """How many independent numbers the model gives for a row."""
    return model.head.scores if isinstance(model.head, LinearHead) else model.readouts


def spaced(steps: int, intervals: int) -> list[int]:
    """The start, the end, and even steps between them."""
    return sorted({round(steps * index / intervals) for index in range(intervals + 1)})


def _evaluations(problem: Problem, steps: int) -> dict[int, int]:
    """Their shots, by step."""
    training, fewest = problem.training, problem.placement.best.device.profile.limits.min_shots
    interim, final = max(INTERIM_SHOTS, fewest), max(FINAL_SHOTS[problem.data.labels.task], fewest)
    if training.evaluation_shots != "auto":
        interim = final = training.evaluation_shots
    elif isinstance(training.shots, int):
        interim = final = training.shots
    count = pace_of(problem).evaluations if training.evaluations == "auto" else training.evaluations
    evaluations = dict.fromkeys(spaced(steps, count), interim) | {steps: final}
    if problem.trained:  # the accuracy before any device step is a result too
        evaluations[0] = final
    return evaluations


def _learning_rates(problem: Problem, steps: int) -> tuple[float, ...]:
    """A cosine from the peak to a tenth of it, but for a given rate or SGD's."""
    training, model, placement, pace = problem.training, problem.model, problem.placement, pace_of(problem)
    if training.learning_rate != "auto":
        return (training.learning_rate,) * steps
    optimizer, turns = optimizer_of(training, model), len(model.weight_parameters)
    if optimizer == "sgd":
        rate = placement.rate.total if placement.best.device.depolarizing else 0.0
        return (safe_learning_rate(turns, rate, training.l2),) * steps
    if optimizer == "gauss-newton":  # each answer has its own way to go
        peak = pace.radius * np.sqrt(answer_count(model))
    else:  # Adam moves every weight about as far as its rate, so more weights need a lower one
        usual = pace.linear_adam_rate if model.mixed_features else pace.adam_rate
        peak = usual * min(1.0, 4 / np.sqrt(max(1, turns)))
    return tuple((peak * (0.55 + 0.45 * np.cos(np.pi * np.arange(steps) / max(1, steps)))).tolist())


def _loss(training: TrainingSpec, model: Model) -> LossName:
    if training.loss != "auto":
        return training.loss
    if isinstance(model.head, LabelStates):
        return "fidelity"
    return "cross-entropy" if model.head.softmax else "square"


def class_weights(training: TrainingSpec, data: Dataset) -> tuple[float, ...]:
    """What a row of each class counts for; nothing where they count alike."""
    asked, labels, train = training.class_weight, data.labels, data.train
    if asked == "none" or (asked == "auto" and labels.task == "regression"):
        return ()
    if labels.task == "regression":
        raise InputError("training.class_weight is for classes, and the label is a regression. Remove it.")
    if isinstance(asked, dict):
        names = [class_text(label) for label in labels.classes]
        if unknown := asked.keys() - names:
            raise InputError(
                f"training.class_weight names {min(unknown)!r:.60}; the classes are {', '.join(names):.200}."
            )
        return tuple(asked.get(name, 1.0) for name in names)
    classes = labels.nearest(train.targets)
    sizes = np.bincount(classes, train.weights, len(labels.classes))
    lifted = sizes > 0
    if asked == "auto":
        lifted &= (sizes < RARE_CLASS * sizes.mean()) & (
            np.bincount(classes, minlength=len(sizes)) >= _FEWEST_ROWS
        )
    if not lifted.any():
        return ()
    level = sizes.mean() if asked == "balanced" else sizes[sizes >= RARE_CLASS * sizes.mean()].mean()
    return tuple(np.divide(level, sizes, out=np.ones(len(sizes)), where=lifted).tolist())
