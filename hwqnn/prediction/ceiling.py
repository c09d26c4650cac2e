"""The most that a run may cost: its price, and room for what can go wrong. The wallet holds it to that."""

import math
from collections.abc import Mapping
from dataclasses import replace

from hwqnn.backends.cost import billed
from hwqnn.backends.protocol import Cost
from hwqnn.execution.wallet import larger
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.price import most_billed, quote, waits
from hwqnn.prediction.twin_steps import fallback_schedule
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import folds_of
from hwqnn.training.schedule import Schedule

_RETRIES = 0.1  # of the submissions, for those that fail after they are billed


def cost_at_most(experiment: Experiment) -> Cost:
    """Room for a fallback or for dropped copies, whichever is dearer. With both, the fallback is shorter."""
    job, placement, schedule = experiment.job, experiment.placement, experiment.schedule
    work = experiment.price
    if schedule.shots is None:
        return work
    folds = folds_of(job.execution.mitigation)
    queued = waits(schedule, folds)
    if schedule.gradient == "twin" and schedule.steps:
        fallback = fallback_schedule(
            job, placement, experiment.data, schedule, schedule.steps, experiment.start, lambda _: True
        )
        if fallback:
            work += _price(experiment, placement, replace(fallback, evaluations={}))
            queued += waits(fallback, folds)
    if schedule.probes:
        copies = len(placement.copies)
        kept = math.ceil(copies / 2)  # a probe keeps the median copy, and those that are better
        work = larger(work, _price(experiment, placement.only(range(kept)), thinned(schedule, copies, kept)))
    # A probe that finds no signal is taken again.
    work += larger(_retries(experiment, work), experiment.price_parts.get("probe", Cost()))
    return most_billed(experiment.device, job.cloud, work, queued)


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
    queued = waits(rest, folds_of(experiment.job.execution.mitigation))
    return most_billed(experiment.device, experiment.job.cloud, _price(experiment, placement, rest), queued)


def _price(experiment: Experiment, placement: Placement, schedule: Schedule) -> Cost:
    job = experiment.job
    trainer = Trainer(experiment.model, experiment.data, schedule, job.seed)
    probe_rows = experiment.probe.rows if experiment.probe else 0
    return sum(quote(placement, trainer, folds_of(job.execution.mitigation), probe_rows).values(), Cost())


def _retries(experiment: Experiment, work: Cost) -> Cost:
    """Whole submissions, of the mean size."""
    submissions = math.ceil(_RETRIES * work.submissions)
    share = submissions / max(work.submissions, 1)
    usage = Cost(
        math.ceil(share * work.shots), math.ceil(share * work.circuits), submissions, share * work.qpu_seconds
    )
    return billed(usage, experiment.device.profile.prices)
