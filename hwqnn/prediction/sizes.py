"""Gauss–Newton's steps, batch and shots: those that train well for the least money and waiting.

A step's gradient has a variance ν, in units of one row's own. Training then takes about

    T = T₀·(1 + C·ν) steps,    ν = 1/batch − 1/rows + shot variance/(batch·shots),

where T₀ is the number without noise, and C the batch at which noise doubles it (McCandlish et al., 2018).
The sizes minimize the price of T steps, under the device's own tariff, times their time on the clock.

`shots: auto` measures the gradient's variance in a short trial on the twin. Gauss–Newton is taken to need 11
steps without noise (3 after `start: twin`), and more as a small batch or few shots add to that variance.
Whichever of `batch` and `shots` are `auto` then minimize those steps' price times their time on the clock,
under the device's tariff and `cloud.queue_minutes`. A run that has begun keeps its sizes.

Evaluations take 32 shots along the way and 256 at the end (512 for a regression), or a quarter and a half of
those where that saves a fifth of the steps' price.

Adam and SGD take 60 steps of 16 rows (15 steps after `start: twin`). Their shots minimize variance × price,
with shot noise no larger than the batch's own.

The total of shots is fixed, so varying them leaves the price as quoted. A step gets between half and twice
the mean, by the variance measured on the device. IBM bills whole seconds, so there every step gets the same
shots: as many as fill its last second.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.protocol import Cost
from hwqnn.data.dataset import Dataset
from hwqnn.job.job import Job
from hwqnn.placement.placement import Placement
from hwqnn.prediction import automatic
from hwqnn.prediction.price import measurement_cost
from hwqnn.prediction.waiting import TURNAROUND_SECONDS
from hwqnn.training.evaluators import table_rows
from hwqnn.training.gradients import ParameterShift
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import folds_of
from hwqnn.training.schedule import GradientNoise, Schedule, effort
from hwqnn.training.spec import TrainingSpec

_NOISELESS_STEPS = {"random": 11, "twin": 3}
_CRITICAL_BATCH = 2.0  # times √(weights × answers); chosen on the twin, with models of 16 to 1,360 weights
_MOST_STEPS, _LARGEST_BATCH, _MOST_REPEATS = 100, 1024, 8
_FREE_BATCH, _FREE_SHOTS = 16, 64  # where nothing is billed; the batch in units of C
_LEAST_STEP = 1.5  # in prices of a submission of one row
_WORTH_SAVING = 0.2  # of the steps' price


class _Size(NamedTuple):
    batch: int
    shots: int  # 0 for exact outputs
    repeats: int = 1  # of the unshifted circuit


def sized(
    job: Job,
    training: TrainingSpec,
    placement: Placement,
    data: Dataset,
    schedule: Schedule,
    start: Callable[[], Floats],
) -> Schedule:
    """The base `schedule` with what depends on the price. Only `shots: auto` needs the `start`'s weights."""
    noise = GradientNoise()
    if training.shots == "auto":
        noise = automatic.pilot_noise(job, placement, data, schedule, start())
    if schedule.optimizer == "gauss-newton" and schedule.steps:
        return _for_gauss_newton(job, training, placement, data, schedule, noise)
    if training.shots == "auto":
        return automatic.with_auto_shots(job, placement, data, schedule, noise)
    return schedule


def _for_gauss_newton(
    job: Job,
    training: TrainingSpec,
    placement: Placement,
    data: Dataset,
    schedule: Schedule,
    noise: GradientNoise,
) -> Schedule:
    """Decide whichever of `training`'s steps, batch and shots are auto, for a gradient with this `noise`."""
    model = placement.best.model
    folds = folds_of(job.execution.mitigation)
    critical = _CRITICAL_BATCH * math.sqrt(model.weights * automatic.answer_count(model))
    gradient = Trainer(model, data, schedule, job.seed).gradient
    wait = TURNAROUND_SECONDS + (0 if job.cloud.mode == "session" else job.cloud.queue_seconds)

    def step_cost(size: _Size) -> Cost:
        estimator = (
            replace(gradient, repeats=size.repeats) if isinstance(gradient, ParameterShift) else gradient
        )
        rows = estimator.table_rows(size.batch, len(placement.copies))
        return measurement_cost(placement, folds, rows, size.shots)

    def steps_needed(size: _Size) -> float:
        variance = 1 / size.batch - 1 / len(data.train)
        if size.shots:
            variance += (noise.centre / size.repeats + noise.shifts) / (noise.row * size.batch * size.shots)
        return _NOISELESS_STEPS[training.start] * (1 + critical * variance)

    def price_by_time(size: _Size) -> float:
        cost = step_cost(size)
        return steps_needed(size) ** 2 * effort(cost) * (wait + cost.qpu_seconds)

    sizes = _candidates(training, placement, schedule, len(data.train), noise)
    least = step_cost(sizes[0]) if schedule.shots else Cost()
    if least.usd or least.qpu_seconds:
        timely = [size for size in sizes if steps_needed(size) <= _MOST_STEPS]
        # More steps make up for noise only in part, so a step that is nearly all fixed cost is no saving.
        fixed = effort(measurement_cost(placement, folds, 1, sizes[0].shots, rounded=False))
        ample = [size for size in timely if effort(step_cost(size)) >= _LEAST_STEP * fixed]
        size = min(ample or timely or sizes, key=price_by_time)
    else:
        batch = min(max(math.ceil(_FREE_BATCH * critical), sizes[0].batch), sizes[-1].batch)
        size = _Size(batch, min(max(_FREE_SHOTS, sizes[0].shots), sizes[-1].shots))

    rule = schedule.shots
    if training.shots == "auto":
        rule = automatic.shot_rule(placement, size.shots, lambda shots: step_cost(size._replace(shots=shots)))
        size = size._replace(shots=rule.mean)
    steps = min(_MOST_STEPS, math.ceil(steps_needed(size))) if training.steps == "auto" else training.steps
    decided = training.model_copy(update={"steps": steps, "batch": size.batch})
    schedule = replace(
        automatic.base_schedule(decided, placement, data),
        shots=rule,
        repeats=size.repeats,
        ridges=schedule.ridges,
    )
    if training.start == "random" and training.shots == training.evaluation_shots == "auto":
        return _with_affordable_evaluations(placement, folds, data, schedule, steps * step_cost(size).usd)
    return schedule


def _candidates(
    training: TrainingSpec, placement: Placement, schedule: Schedule, rows: int, noise: GradientNoise
) -> list[_Size]:
    """From the smallest to the largest. A batch fills every copy, or is all the `rows`."""
    batches = [schedule.batch]
    if training.batch == "auto":
        copies = len(placement.copies)
        circuits = (1 + 2 * len(schedule.slots)) * placement.best.model.settings
        most = min(rows, _LARGEST_BATCH, max(1, automatic.MAX_CIRCUITS_A_STEP // circuits))
        batches = sorted({min(most, copies * count) for count in _ladder(1, -(-most // copies))})
    if training.shots != "auto":
        return [_Size(batch, schedule.shots.mean if schedule.shots else 0) for batch in batches]
    # This many minimize (centre/repeats + shifts) × (repeats + shifted circuits). Fewer may save a task.
    best = round(math.sqrt(2 * len(schedule.slots) * noise.centre / noise.shifts))
    repeats = sorted({1, min(max(best, 1), _MOST_REPEATS)})
    return [_Size(*size) for size in product(batches, _ladder(*automatic.shot_range(placement)), repeats)]


def _ladder(low: int, high: int) -> list[int]:
    """Whole numbers from `low` to `high`, each about a quarter more than the last."""
    count = 2 + int(math.log(high / low, 1.25))
    return sorted({round(value) for value in np.geomspace(low, high, count).tolist()})


def _with_affordable_evaluations(
    placement: Placement, folds: tuple[int, ...], data: Dataset, schedule: Schedule, steps_usd: float
) -> Schedule:
    """Where shots are billed, scoring can cost as much as training. Then it gets half its usual shots.

    The evaluations along the way only draw a curve, and get a quarter.
    """
    scored = sum(min(len(split), schedule.evaluation_rows) for split in (data.train, data.test))
    rows = table_rows(scored, len(placement.copies))
    fewest = placement.best.device.profile.limits.min_shots
    lean = {
        step: max(fewest, shots // (2 if step == schedule.steps else 4))
        for step, shots in schedule.evaluations.items()
    }

    def price(evaluations: Mapping[int, int]) -> float:
        return sum(measurement_cost(placement, folds, rows, shots).usd for shots in evaluations.values())

    if price(schedule.evaluations) - price(lean) > _WORTH_SAVING * steps_usd:
        return replace(schedule, evaluations=lean)
    return schedule
