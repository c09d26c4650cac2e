"""The sizes that depend on prices: a step's rows and shots, the number of steps, and the probes."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from hwqnn.backends.protocol import Cost
from hwqnn.training.automatic import MAX_CIRCUITS_A_STEP, answer_count, base_schedule, pace_of, spaced
from hwqnn.training.evaluators import table_rows
from hwqnn.training.method import Method
from hwqnn.training.pricing import effort
from hwqnn.training.problem import Problem
from hwqnn.training.rounds import scored_rows
from hwqnn.training.schedule import Schedule, ShotRule

FEWEST_SHOTS = 4  # fewer say too little of their own variance
MOST_SHOTS = 1024  # the textbook's, past which more rows always serve better
_MOST_REPEATS = 8  # of the unshifted circuit, which then adds no more noise than a few shifts do
_CRITICAL_BATCH = 2.0  # times √(weights × answers); chosen on the twin, with models of 16 to 1,360 weights
_MOST_STEPS = 100  # the textbook's, each with a wait in the queue
_LARGEST_BATCH = 1024  # far above the critical batch of any model that was tried
_FREE_BATCH = 16  # in critical batches, where nothing is billed: noise then adds a sixteenth to the steps
_FREE_SHOTS = 64  # where nothing is billed: shot noise is then a small share of a row's own
_LEAST_STEP = 1.5  # in prices of a submission of one row
_WORTH_SAVING = 0.2  # of the steps' price
PROBE_SHARE = 0.09  # of the rest of the price, which keeps the probes under a tenth of the whole
FEWEST_PROBE_SHOTS = 1024  # over all of a probe's rows: they give its rate to about a tenth
_MOST_PROBE_SHOTS = 65_536  # past these, what the twin leaves out is larger than the shot noise


class GradientNoise(NamedTuple):
    """The parts of one row's mean ‖gradient‖²: its own, and the shot noise at one shot."""

    row: float = 1.0  # the defaults are typical, for a model too wide to try on the twin
    centre: float = 2.0
    shifts: float = 2.0


class _Size(NamedTuple):
    batch: int
    shots: int  # 0 for exact outputs
    repeats: int = 1  # of the unshifted circuit


def sized(problem: Problem, method: type[Method], base: Schedule, noise: GradientNoise | None) -> Schedule:
    """The `base` schedule, with whichever of the steps, the batch and the shots are auto."""
    sizer = _Sizer(problem, method, base, noise or GradientNoise())
    if base.optimizer == "gauss-newton" and base.steps:
        return sizer.for_gauss_newton()
    if problem.training.shots != "auto":
        return base
    size = sizer.for_fixed_steps()
    return replace(base, shots=sizer.shot_rule(size), repeats=size.repeats)


@dataclass(frozen=True)
class _Sizer:
    problem: Problem
    method: type[Method]
    base: Schedule
    noise: GradientNoise

    def for_fixed_steps(self) -> _Size:
        def step_cost(shots: int, repeats: int) -> Cost:
            return self._step_cost(_Size(self.base.batch, shots, repeats), rounded=False)

        return _Size(self.base.batch, *frugal_shots(self.noise, step_cost, *_shot_range(self.problem)))

    def for_gauss_newton(self) -> Schedule:
        """The sizes that minimize the price of the steps that they need, times their time on the clock."""
        problem, training = self.problem, self.problem.training
        size, rule = self._best_for_gauss_newton(), self.base.shots
        if training.shots == "auto":
            rule = self.shot_rule(size)
            size = size._replace(shots=rule.mean)
        needed = min(_MOST_STEPS, math.ceil(self._steps_needed(size)))
        steps = needed if training.steps == "auto" else training.steps
        schedule = base_schedule(problem.decided(steps=steps, batch=size.batch), self.method.name)
        schedule = replace(schedule, shots=rule, repeats=size.repeats)
        if problem.trained or not training.shots == training.evaluation_shots == "auto":
            return schedule
        return _with_affordable_evaluations(problem, schedule, steps * self._step_cost(size).usd)

    def shot_rule(self, size: _Size) -> ShotRule:
        fewest, most = _shot_range(self.problem)
        if not self.problem.placement.best.device.profile.timing.whole_seconds:
            return ShotRule(size.shots, max(fewest, size.shots // 2), min(most, 2 * size.shots))
        # Shots that varied would round to another price.
        filled = filled_shots(self.problem, self._step_rows(size), size.shots, most)
        return ShotRule(filled, filled, filled)

    def _best_for_gauss_newton(self) -> _Size:
        sizes = self._candidates()
        smallest, largest = sizes[0], sizes[-1]
        least = self._step_cost(smallest) if self.base.shots else Cost()
        if not least.usd and not least.qpu_seconds:
            batch = min(max(math.ceil(_FREE_BATCH * self._critical_batch), smallest.batch), largest.batch)
            return _Size(batch, min(max(_FREE_SHOTS, smallest.shots), largest.shots))
        timely = [size for size in sizes if self._steps_needed(size) <= _MOST_STEPS]
        costs = {size: self._step_cost(size) for size in timely or sizes}
        # More steps make up for noise only in part, so a step that is nearly all fixed cost is no saving.
        fixed = effort(self.problem.pricing.measurement(1, smallest.shots, rounded=False))
        ample = [size for size in timely if effort(costs[size]) >= _LEAST_STEP * fixed]
        return min(ample or costs, key=lambda size: self._price_by_time(size, costs[size]))

    def _candidates(self) -> list[_Size]:
        """From the smallest to the largest. A batch fills every copy, or is all the rows."""
        problem, base, noise = self.problem, self.base, self.noise
        batches = [base.batch]
        if problem.training.batch == "auto":
            circuits = (1 + 2 * len(base.shifts)) * problem.model.settings
            most = min(len(problem.data.train), _LARGEST_BATCH, max(1, MAX_CIRCUITS_A_STEP // circuits))
            counts = _ladder(1, -(-most // problem.copies))
            batches = sorted({min(most, problem.copies * count) for count in counts})
        if problem.training.shots != "auto":
            return [_Size(batch, base.shots.mean if base.shots else 0) for batch in batches]
        # This many minimize (centre/repeats + shifts) × (repeats + shifted circuits). Fewer may save a task.
        best = round(math.sqrt(2 * len(base.shifts) * noise.centre / noise.shifts))
        repeats = sorted({1, min(max(best, 1), _MOST_REPEATS)})
        return [_Size(*size) for size in product(batches, _ladder(*_shot_range(problem)), repeats)]

    @property
    def _critical_batch(self) -> float:
        return _CRITICAL_BATCH * math.sqrt(self.problem.model.weights * answer_count(self.problem.model))

    def _steps_needed(self, size: _Size) -> float:
        """T = T₀·(1 + C·ν), after McCandlish et al. (2018).

        T₀ is the number of steps without noise, and C the batch at which noise doubles it. The gradient's
        variance, in units of one row's own, is ν = 1/batch − 1/rows + shot variance/(batch·shots).
        """
        noise = self.noise
        variance = 1 / size.batch - 1 / len(self.problem.data.train)
        if size.shots:
            variance += (noise.centre / size.repeats + noise.shifts) / (noise.row * size.batch * size.shots)
        return pace_of(self.problem).newton_steps * (1 + self._critical_batch * variance)

    def _price_by_time(self, size: _Size, cost: Cost) -> float:
        steps = self._steps_needed(size) ** pace_of(self.problem).haste
        return steps * effort(cost) * (self.problem.wait_seconds + cost.qpu_seconds)

    def _step_rows(self, size: _Size) -> int:
        schedule = replace(self.base, batch=size.batch, repeats=size.repeats)
        return self.method.step_rows(schedule, self.problem.copies)

    def _step_cost(self, size: _Size, *, rounded: bool = True) -> Cost:
        return self.problem.pricing.measurement(self._step_rows(size), size.shots, rounded=rounded)


def frugal_shots(
    noise: GradientNoise, step_cost: Callable[[int, int], Cost], fewest: int, most: int
) -> tuple[int, int]:
    """The shots, and repeats of the unshifted circuit, that minimize variance × `step_cost(shots, repeats)`.

    Shot noise is never left above the batch's own, since the number of steps is fixed.
    """
    shots = np.arange(fewest, most + 1)
    options = []
    for repeats in range(1, _MOST_REPEATS + 1 if noise.centre > 0 else 2):
        low, high = (effort(step_cost(count, repeats)) for count in (fewest, 2 * fewest))
        shot_noise = (noise.centre / repeats + noise.shifts) / shots
        score = (noise.row + shot_noise) * (low + (high - low) * (shots - fewest) / fewest)
        score[:-1][shot_noise[:-1] > noise.row] = np.inf
        options.append((score.min(), int(shots[score.argmin()]), repeats))
    return min(options)[1:]


def filled_shots(problem: Problem, rows: int, wanted: int, most: int) -> int:
    """As many shots as cost no more than those `wanted`: where the last second is paid for, it is filled."""
    cost = partial(problem.pricing.measurement, rows)
    return _shots_within(effort(cost(wanted)), cost, wanted, most)


def with_probes(problem: Problem, method: type[Method], schedule: Schedule) -> Schedule:
    """A small share of the price: one probe first and, if that leaves enough, up to two more for drift."""
    if not problem.probe_rows:
        return schedule
    allowance = PROBE_SHARE * effort(problem.pricing.total(method.rounds_for(problem, schedule)))
    fewest = probe_shots(problem, 0.0)
    smallest = effort(problem.pricing.probe(problem.probe_rows, fewest))
    # The first probe takes two shares and each later one a share, which must pay for a whole probe.
    first = 2 * effort(problem.pricing.probe(problem.probe_rows, fewest, rounded=False))
    again = next((n for n in (2, 1) if schedule.steps > 1 and allowance >= first + n * smallest), 0)
    share = max(allowance / (2 + again), smallest)
    later = dict.fromkeys(spaced(schedule.steps, 2)[1 : 1 + again], probe_shots(problem, share))
    return replace(schedule, probes={0: probe_shots(problem, allowance - again * share)} | later)


def probe_shots(problem: Problem, amount: float) -> int:
    """The most shots a row that `amount` of effort buys for a probe, or that its least price does."""
    rows, least = problem.probe_rows, problem.placement.best.device.profile.limits.min_shots
    fewest, most = max(least, FEWEST_PROBE_SHOTS // rows), max(least, _MOST_PROBE_SHOTS // rows)
    cost = partial(problem.pricing.probe, rows)
    return _shots_within(max(amount, effort(cost(fewest))), cost, fewest, most)


def _shots_within(amount: float, cost: Callable[[int], Cost], fewest: int, most: int) -> int:
    """The most shots whose cost is no more than `amount`, and at least `fewest`."""
    return fewest + bisect_right(range(fewest + 1, most + 1), amount, key=lambda shots: effort(cost(shots)))


def _shot_range(problem: Problem) -> tuple[int, int]:
    """The fewest and the most shots that `shots: auto` gives a circuit."""
    limits = problem.placement.best.device.profile.limits
    fewest = max(FEWEST_SHOTS, limits.min_shots)
    return fewest, max(fewest, min(MOST_SHOTS, limits.max_shots))


def _ladder(low: int, high: int) -> list[int]:
    """Whole numbers from `low` to `high`, each about a quarter more than the last."""
    count = 2 + int(math.log(high / low, 1.25))
    return sorted({round(value) for value in np.geomspace(low, high, count).tolist()})


def _with_affordable_evaluations(problem: Problem, schedule: Schedule, steps_usd: float) -> Schedule:
    """Where shots are billed, scoring can cost as much as training. Then it gets half its usual shots.

    The evaluations along the way only draw a curve, and get a quarter.
    """
    scored = scored_rows(problem.data, schedule)
    rows = table_rows(scored["train"] + scored["test"], problem.copies)
    fewest = problem.placement.best.device.profile.limits.min_shots
    cheaper = {
        step: max(fewest, shots // (2 if step == schedule.steps else 4))
        for step, shots in schedule.evaluations.items()
    }

    def price(evaluations: Mapping[int, int]) -> float:
        return sum(problem.pricing.measurement(rows, shots).usd for shots in evaluations.values())

    if price(schedule.evaluations) - price(cheaper) > _WORTH_SAVING * steps_usd:
        return replace(schedule, evaluations=cheaper)
    return schedule
