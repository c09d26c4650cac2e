"""The price of a schedule: the same submissions that the run will make, added up."""

from collections import defaultdict
from dataclasses import astuple, replace
from functools import lru_cache

from hwqnn.backends.cost import UNBOUNDED_HEADROOM, Tariff, billed, rounded_up
from hwqnn.backends.protocol import SESSION_IDLE_SECONDS, CloudSpec, Cost
from hwqnn.devices.device import Device
from hwqnn.placement.placement import Placement
from hwqnn.prediction.waiting import TURNAROUND_SECONDS
from hwqnn.training.evaluators import table_rows
from hwqnn.training.loop import Trainer
from hwqnn.training.schedule import Schedule, effort

_WAIT_WORTH = 0.25  # of a round's price
_THINKING_SECONDS = 10.0  # allowed to this machine between a result and the next submission


def measurement_cost(
    placement: Placement, folds: tuple[int, ...], rows: int, shots: int, *, rounded: bool = True
) -> Cost:
    """The price of reading the outputs at `rows` rows of angles, in each measurement setting and fold."""
    circuits = rows * placement.best.model.settings
    return sum((_tariff(placement, fold).cost(circuits, shots, rounded=rounded) for fold in folds), Cost())


def probe_cost(placement: Placement, rows: int, shots: int, *, rounded: bool = True) -> Cost:
    """A probe reads the measured qubits themselves, so each of its rows runs once."""
    return _tariff(placement, 1).cost(rows, shots, rounded=rounded)


def quote(placement: Placement, trainer: Trainer, folds: tuple[int, ...], probe_rows: int) -> dict[str, Cost]:
    """The price by purpose. A shared submission is the step's, and each rider pays what it adds.

    Early stopping can only lower the price.
    """
    schedule = trainer.schedule
    if schedule.shots is None:
        return {}
    rounds = _Rounds(placement, trainer, folds, probe_rows)
    parts: dict[str, Cost] = defaultdict(Cost)
    if free := schedule.free_steps(schedule.skipped):
        parts["training"] = sum([rounds.cost({"training": 1}, schedule.shots.mean)] * free, Cost())
    if 0 in schedule.probes:
        parts["probe"] = rounds.cost({"probe": 1}, schedule.probes[0])
    for step in _measured_after(schedule):
        for purpose, cost in (
            rounds.together(step) if step in schedule.shared else rounds.apart(step)
        ).items():
            parts[purpose] += cost
    return {purpose: parts[purpose] for purpose in rounds.rows if purpose in parts}


def most_billed(device: Device, cloud: CloudSpec, price: Cost, queued: int) -> Cost:
    """What work at `price` may be billed where time is uncertain, if it waits for results `queued` times."""
    profile = device.profile
    if not device.is_cloud or not price.submissions:
        return price
    seconds = price.qpu_seconds
    if profile.timing.unbounded:
        seconds *= UNBOUNDED_HEADROOM
    if profile.limits.time_limit:  # a short job may run into one more whole second
        seconds += max(profile.timing.margin * seconds, price.submissions) + 1
        if cloud.mode == "session":  # which is billed by the clock
            rate = profile.limits.submissions_per_minute
            throttled = 60 * price.submissions / rate if rate else 0.0
            seconds += max(queued * (TURNAROUND_SECONDS + _THINKING_SECONDS), throttled)
            seconds += SESSION_IDLE_SECONDS  # after a crash, or during one long fit
        seconds = rounded_up(seconds)
    return billed(replace(price, qpu_seconds=seconds), profile.prices)


def with_shared_rounds(
    placement: Placement, trainer: Trainer, folds: tuple[int, ...], probe_rows: int
) -> Schedule:
    """What is due after a step shares a submission with the next, unless that costs more than the wait.

    A submission has one number of shots, so a rider that wants fewer than the step would pay for more.
    """
    schedule = trainer.schedule
    if schedule.shots is None:
        return schedule
    rounds = _Rounds(placement, trainer, folds, probe_rows)
    step_cost = rounds.cost({"training": 1}, schedule.shots.mean)
    shared = []
    for step in _measured_after(schedule):
        apart = list(rounds.apart(step).values())
        if step < schedule.steps:
            apart.append(step_cost)
        together = sum(rounds.together(step).values(), Cost())
        if len(apart) > 1 and effort(together) <= (1 + _WAIT_WORTH) * effort(sum(apart, Cost())):
            shared.append(step)
    return replace(schedule, shared=tuple(shared))


def waits(schedule: Schedule, folds: tuple[int, ...]) -> int:
    """How often a run waits in the queue: once for each measurement, however many submissions it fills."""
    folded = schedule.free_steps(0) + len(schedule.shared)
    probes = int(0 in schedule.probes)
    for step in set(_measured_after(schedule)).difference(schedule.shared):
        due = schedule.due(step)
        folded += len(due.keys() - {"probe"})
        probes += "probe" in due
    return folded * len(folds) + probes


def _measured_after(schedule: Schedule) -> list[int]:
    steps = {*schedule.evaluations, *schedule.checks, *schedule.probes}
    return sorted(step for step in steps if schedule.due(step))


class _Rounds:
    """Prices what a schedule measures after a step."""

    def __init__(
        self, placement: Placement, trainer: Trainer, folds: tuple[int, ...], probe_rows: int
    ) -> None:
        self._placement = placement
        self._schedule = trainer.schedule
        self._folds = folds
        copies, settings = len(placement.copies), placement.best.model.settings
        self.rows = {
            "training": settings * trainer.gradient.table_rows(trainer.schedule.batch, copies),
            "evaluation": settings * table_rows(sum(map(len, trainer.evaluated.values())), copies),
            "validation": settings * table_rows(len(trainer.checked), copies),
            "probe": probe_rows,
        }

    def cost(self, repeats: dict[str, int], shots: int) -> Cost:
        """Of one measurement, in which each purpose's rows are repeated so often. A probe is never folded."""
        total = Cost()
        for fold in self._folds:
            purposes = [purpose for purpose in repeats if fold == 1 or purpose != "probe"]
            if rows := sum(self.rows[purpose] * repeats[purpose] for purpose in purposes):
                total += _tariff(self._placement, fold).cost(rows, shots)
        return total

    def apart(self, step: int) -> dict[str, Cost]:
        """Without the next step."""
        return {purpose: self.cost({purpose: 1}, n) for purpose, n in self._schedule.due(step).items()}

    def together(self, step: int) -> dict[str, Cost]:
        """With the next step."""
        shots, repeats = self._schedule.sharing(step)
        if step < self._schedule.steps:
            repeats = {"training": 1} | repeats
        aboard: dict[str, int] = {}
        parts = {}
        so_far = Cost()
        for purpose, count in repeats.items():
            aboard[purpose] = count
            cost = self.cost(aboard, shots)
            parts[purpose] = Cost(
                *(now - then for now, then in zip(astuple(cost), astuple(so_far), strict=True))
            )
            so_far = cost
        return parts


@lru_cache(maxsize=16)
def _tariff(placement: Placement, factor: int) -> Tariff:
    return Tariff(placement.best.device, [placement.circuit(copy, factor) for copy in placement.everywhere])
