"""The most that a run may cost: its price, and room for what can go wrong. The wallet holds it to that."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from hwqnn.arrays import Floats
from hwqnn.backends.cost import UNBOUNDED_HEADROOM, billed, rounded_up
from hwqnn.backends.protocol import SESSION_IDLE_SECONDS, Cost
from hwqnn.execution.wallet import larger
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.waiting import TURNAROUND_SECONDS
from hwqnn.training.methods import method_of
from hwqnn.training.problem import Problem
from hwqnn.training.schedule import Schedule

_RETRIES = 0.1  # of the submissions, for those that fail after they are billed
_THINKING_SECONDS = 10.0  # allowed to this machine between a result and the next submission


def cost_at_most(experiment: Experiment) -> Cost:
    """Room for a fallback or for dropped copies, whichever is dearer. With both, the fallback is shorter."""
    placement, schedule, work = experiment.placement, experiment.schedule, experiment.price
    if schedule.shots is None:
        return work
    waits = experiment.pricing.waits(experiment.rounds)
    if fallback := fallback_schedule(experiment, placement, schedule.steps, experiment.start.weights):
        work += _quote(experiment.problem, replace(fallback, evaluations={}))[0]
        waits += _quote(experiment.problem, fallback)[1]
    if schedule.probes:
        copies = len(placement.copies)
        kept = math.ceil(copies / 2)  # a probe keeps the median copy, and those that are better
        fewer = experiment.problem.on(placement.only(range(kept)))
        work = larger(work, _quote(fewer, thinned(schedule, copies, kept))[0])
    # A probe that finds no signal is taken again.
    work += larger(
        _retries(experiment, work), experiment.pricing.parts(experiment.rounds).get("probe", Cost())
    )
    return _most_billed(experiment, work, waits)


def fallback_schedule(
    experiment: Experiment,
    placement: Placement,
    done: int,
    weights: Floats,
    affords: Callable[[Cost], bool] = lambda _: True,
) -> Schedule | None:
    """What takes over after `done` steps, for as many of its usual steps as the run `affords`."""
    replaced, method = experiment.schedule, experiment.trainer.method.fallback
    if method is None or not replaced.steps:
        return None
    problem = replace(experiment.problem.on(placement), probe_rows=0).decided(steps="auto")
    start = experiment.start._replace(weights=weights, ridge=replaced.ridges[0])
    usual = method.schedule_for(problem, lambda: start).with_ridge(start.ridge)
    for steps in range(usual.steps, 0, -1):
        schedule = replace(
            usual,
            skipped=done,
            first_shots=experiment.rounds.evaluation_shots(0),
            steps=done + steps,
            learning_rates=(0.0,) * done + usual.learning_rates[-steps:],
            evaluations={done + steps: replaced.evaluations[replaced.steps]},
            checks={},
        )
        if affords(_most_billed(experiment, *_quote(problem, schedule))):
            return schedule
    return None


def thinned(schedule: Schedule, copies: int, kept: int) -> Schedule:
    """With a batch that gives each of the `kept` copies no more rows than each of all the `copies` had."""
    return replace(schedule, batch=min(schedule.batch, kept * math.ceil(schedule.batch / copies)))


def rest_at_most(experiment: Experiment, placement: Placement, schedule: Schedule, done: int) -> Cost:
    """What the steps after `done` may be billed, with all that is measured from then on."""

    def since(first: int, shots: Mapping[int, int]) -> dict[int, int]:
        return {step: count for step, count in shots.items() if step >= first}

    rest = replace(
        schedule,
        skipped=done,
        evaluations=since(done, schedule.evaluations),
        checks=since(done, schedule.checks),
        probes=since(max(done, 1), schedule.probes),
    )
    return _most_billed(experiment, *_quote(experiment.problem.on(placement), rest))


def _quote(problem: Problem, schedule: Schedule) -> tuple[Cost, int]:
    """The price, and how often it waits for results."""
    rounds = method_of(schedule).rounds_for(problem, schedule)
    return problem.pricing.total(rounds), problem.pricing.waits(rounds)


def _most_billed(experiment: Experiment, price: Cost, waits: int) -> Cost:
    """What work at `price` may be billed where time is uncertain."""
    profile = experiment.device.profile
    if not experiment.device.is_cloud or not price.submissions:
        return price
    seconds = price.qpu_seconds
    if profile.timing.unbounded:
        seconds *= UNBOUNDED_HEADROOM
    if profile.limits.time_limit:  # a short job may run into one more whole second
        seconds += max(profile.timing.margin * seconds, price.submissions) + 1
        if experiment.job.cloud.mode == "session":  # which is billed by the clock
            rate = profile.limits.submissions_per_minute
            throttled = 60 * price.submissions / rate if rate else 0.0
            seconds += max(waits * (TURNAROUND_SECONDS + _THINKING_SECONDS), throttled)
            seconds += SESSION_IDLE_SECONDS  # after a crash, or during one long fit
        seconds = rounded_up(seconds)
    return billed(replace(price, qpu_seconds=seconds), profile.prices)


def _retries(experiment: Experiment, work: Cost) -> Cost:
    """Whole submissions, of the mean size."""
    submissions = math.ceil(_RETRIES * work.submissions)
    share = submissions / max(work.submissions, 1)
    usage = Cost(
        math.ceil(share * work.shots), math.ceil(share * work.circuits), submissions, share * work.qpu_seconds
    )
    return billed(usage, experiment.device.profile.prices)
