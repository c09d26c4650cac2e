"""The forecast: a band over simulated runs, with the pessimistic and the papers' cases beside it.

See docs/reference/noise.md.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.backends.clock import DAY
from hwqnn.devices.noise import Noise
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.prediction import CURVES, Band, Forecast
from hwqnn.training.evaluators import Evaluator, Misturned, Reading, Request
from hwqnn.training.history import History
from hwqnn.training.meter import LearnedTwins, Meter, Mitigation
from hwqnn.twin.choice import too_wide
from hwqnn.twin.fit import Fit
from hwqnn.twin.output_rate import for_outputs
from hwqnn.twin.rate import Rate
from hwqnn.twin.twin import Twin

log = logging.getLogger("hwqnn")

PESSIMISTIC_SCALE = 2.0
# With n members, the k-th lowest and highest hold a new run with probability 1 − 2k/(n + 1).
_SIZES = (59, 39, 19)
_FEWEST = 5  # their range holds two runs in three
_USUAL_SECONDS = 10  # about what the rest of a prediction takes
_MOST_SECONDS = 15 * 60  # longer than a wait in a queue, so that the forecast would no longer save time
_AMPLE_COVERAGE = 0.6  # one run's points leave the band together, so a share under 90% is usual
_ANGLES_AT_ONCE = 2_000_000  # bounds the memory of one training's members
_USUAL_REACH = 0.3  # the RMS distance of an output from 1/2
_DRIFT_STAGES = 3  # each needs twins of its own
_STEADY = 0.995  # a device that keeps this much of its errors over a run is taken not to drift


@dataclass(frozen=True, eq=False)
class _Unmodelled:
    """An evaluator with errors that its twin has no term for. Each array's first axis is the members'."""

    twin: Evaluator
    offsets: Floats  # of the outputs
    tilts: Floats  # of their slope about 1/2

    def read(self, key: str, request: Request) -> Reading:
        output, difference = self.twin.read(key, request)
        tilts = self.tilts[:, None, None]
        moved = output.mean + self.offsets[:, None, None] + tilts * (output.mean - 0.5)
        return Reading(
            output._replace(mean=moved), difference._replace(mean=difference.mean * (1 + tilts[..., None]))
        )


@dataclass(frozen=True, eq=False)
class _Drifting:
    """An evaluator for each equal stage of a run."""

    stages: Sequence[Evaluator]

    def read(self, key: str, request: Request) -> Reading:
        count = len(self.stages)
        return self.stages[min(int(request.progress * count), count - 1)].read(key, request)


def simulate(
    experiment: Experiment,
    members: int = 1,
    *,
    placement: Placement | None = None,
    draws: Sequence[Noise] | None = None,
    later: Sequence[Sequence[Noise]] = (),
    fit: Fit | None = None,
    purpose: str = "twin",
    copies: tuple[int, ...] | None = None,
) -> History:
    """Train on the twin, from the run's own start and on its batches.

    Args:
        experiment: What to train.
        members: How many trainings, each with shot noise of its own.
        placement: The copies and their noise. By default as they are believed to be.
        draws: A device for each member, in place of that noise.
        later: For each equal stage of the run, what those devices have drifted to.
        fit: What a probe found of errors in the angles.
        purpose: Names the stream of random numbers.
        copies: Those in use. By default all.
    """
    placement = placement or experiment.placement
    schedule = experiment.schedule
    rows = max(4 * schedule.batch, 2 * min(schedule.evaluation_rows, len(experiment.data.train)))
    size = max(1, _ANGLES_AT_ONCE // (rows * max(1, experiment.model.angle_map.slots)))
    parts = []
    for start in range(0, members, size):
        count = min(size, members - start)
        own = draws[start : start + count] if draws else None
        stream = f"{purpose} {start}"
        meter = _meter(experiment, placement, own, stream, copies)
        if own:
            drifted = [
                Meter.on_twin(placement, experiment.job.seed, stream, draws=each[start : start + count])
                for each in later
            ]
            meter = _drifting(
                *(_with_unmodelled(m, experiment, placement, fit, count, stream) for m in (meter, *drifted))
            )
        parts.append(experiment.trainer.train(meter, np.tile(experiment.start.weights, (count, 1))))
    return History.joined(parts)


def _meter(
    experiment: Experiment,
    placement: Placement,
    draws: Sequence[Noise] | None,
    purpose: str,
    copies: tuple[int, ...] | None,
) -> Meter:
    methods = experiment.job.execution.mitigation
    meter = Meter.on_twin(
        placement, experiment.job.seed, purpose, methods=methods, draws=draws, copies=copies
    )
    if "rescale" not in methods or experiment.probe is None:
        return meter
    # After a probe, mitigation would know each member's true rates.
    rows = experiment.data.train.rows
    believed = placement.rated(placement.best.device, rows)
    each = [believed.rates]
    if draws:
        lines = believed.drawn_lines(draws, rows)
        each = [tuple(Rate.of(experiment.model, copy, None, "probe") for copy in member) for member in lines]
    mitigations = [Mitigation.of(methods, placement.copies, rates) for rates in each]
    return replace(meter, mitigation=Mitigation.for_members(mitigations))


def _drifting(meter: Meter, *stages: Meter) -> Meter:
    """It measures on the `stages`, while its mitigation and its twins stay as they were at the start."""
    if not stages:
        return meter
    twins = LearnedTwins(None, meter.evaluator, meter.evaluator)
    return replace(meter, evaluator=_Drifting([stage.evaluator for stage in stages]), learned=lambda _: twins)


def _stage_days(experiment: Experiment, seconds: float) -> list[float]:
    """When each stage of a run ends. An offline device holds still, unless the job says how long it waits."""
    device = experiment.device
    waits = device.is_qpu or experiment.job.cloud.queue_minutes is not None
    if not waits or device.noise.belief is None or device.prior.figures.kept(seconds / DAY) > _STEADY:
        return []
    count = min(_DRIFT_STAGES, experiment.schedule.steps + 1)
    return [seconds / DAY * (stage + 1) / count for stage in range(count)]


def _with_unmodelled(
    meter: Meter, experiment: Experiment, placement: Placement, fit: Fit | None, members: int, purpose: str
) -> Meter:
    """What a fit left unexplained is taken at its most harmful: as a shift and a tilt of all outputs."""
    belief = placement.best.device.noise.belief
    unexplained = belief.unexplained if belief else 0.0
    if not unexplained and not (fit and fit.offsets):
        return meter
    rng = generator(experiment.job.seed, f"unmodelled {purpose}")
    angles = np.zeros((members, len(placement.copies), placement.best.native.slots))
    for index, copy in enumerate(placement.copies):
        if fit and copy.qubits in fit.offsets:
            angles[:, index] = fit.offset_errors[copy.qubits] * rng.standard_normal(angles[:, index].shape)
            if not experiment.job.execution.trim:
                angles[:, index] += fit.offsets[copy.qubits]
    offsets, tilts = unexplained / np.sqrt(2) * rng.standard_normal((2, members))
    return replace(
        meter, evaluator=_Unmodelled(Misturned(meter.evaluator, angles), offsets, tilts / _USUAL_REACH)
    )


def simulate_depolarized(experiment: Experiment, rate: float, starts: Floats | None = None) -> History:
    """Under global depolarizing noise alone, with no shots and no mitigation. `starts` replace the job's."""
    trainer = experiment.pinned(schedule=experiment.schedule.exact()).trainer
    meter = Meter.unmitigated(Twin(experiment.placement.best, rate=rate))
    return trainer.train(meter, experiment.start.weights[None] if starts is None else starts)


def ensemble_size(experiment: Experiment) -> tuple[int, str | None]:
    """How many members to simulate, and a note if that is not the usual number."""
    placement, asked = experiment.placement, experiment.job.forecast.members
    if asked == 0:
        return 0, "There is no forecast, because forecast.members is 0."
    if not placement.simulable:
        return 0, f"There is no forecast: {too_wide(placement.best)}. The rate and the price do not need one."
    if experiment.schedule.shots is None and experiment.device.noise.belief is None:
        return 1, None
    each = experiment.trainer.seconds_on(placement.twin(), len(experiment.pricing.folds))
    if asked == "auto" and _FEWEST * each > _MOST_SECONDS:
        return 0, "There is no forecast, which would take over 15 minutes. Set forecast.members to make one."
    members = _automatic_size(each) if asked == "auto" else asked
    if (minutes := members * each / 60) >= 1:
        log.warning("The forecast will take roughly %.0f min. forecast.members: 0 skips it.", minutes)
    if members < _SIZES[-1]:
        held = (members - 1) / (members + 1)
        return (
            members,
            f"The band spans only {members} simulated runs, so it holds {held:.0%} of runs, not 90%.",
        )
    return members, None


def forecast(
    experiment: Experiment,
    members: int,
    placement: Placement | None = None,
    copies: tuple[int, ...] | None = None,
    fit: Fit | None = None,
    seconds: float = 0.0,
) -> Forecast:
    """Each member trains on a device of its own, drawn from what is believed of the `placement`'s.

    That device drifts for the `seconds` that the run takes on the clock.
    """
    placement = placement or experiment.placement
    device = placement.best.device
    draws = device.draws(members, experiment.job.seed) if device.noise.belief else None
    days = _stage_days(experiment, seconds)
    later = [device.draws(members, experiment.job.seed, days[: stage + 1]) for stage in range(len(days))]
    runs = simulate(
        experiment,
        members,
        placement=placement,
        draws=draws,
        later=later,
        fit=fit,
        purpose="forecast",
        copies=copies,
    )
    doubled = placement.on(replace(device, noise=device.noise.scaled(PESSIMISTIC_SCALE)))
    beside = {
        "pessimistic": simulate(
            experiment, -(-members // 7), placement=doubled, purpose="pessimistic", copies=copies
        ),
        "ideal": simulate_depolarized(experiment, 0.0),
        "depolarizing": simulate_depolarized(experiment, for_outputs(placement.best, placement.rate.total)),
    }
    curves = {name: runs.curve(name) for name in CURVES if name in runs.figures}
    bands = {}
    for name, values in curves.items():
        low, mid, high = np.quantile(values, [0.05, 0.5, 0.95], axis=0, method="weibull").tolist()
        steps = runs.steps(name)
        others = {
            case: np.median(history.curve(name, steps), axis=0).tolist() for case, history in beside.items()
        }
        bands[name] = Band(steps=steps, low=low, mid=mid, high=high, **others)
    method = experiment.placement.twin().method
    least = _least_coverage(np.hstack(list(curves.values())))
    balanced = None
    if "test_balanced_accuracy" in runs.figures:
        balanced = float(np.median(runs.final("test_balanced_accuracy")))
    gain = float(runs.final("gain").mean()) if "gain" in runs.figures else None
    return Forecast(
        method=method, members=members, least_coverage=least, balanced_accuracy=balanced, gain=gain, **bands
    )


def _automatic_size(seconds_each: float) -> int:
    for size in _SIZES:
        if size * seconds_each <= _USUAL_SECONDS:
            return size
    return _SIZES[-1] if _SIZES[-1] * seconds_each <= 10 * _USUAL_SECONDS else _FEWEST


def _least_coverage(points: Floats) -> float:
    """Each member against the band of the others, over its (members, points)."""
    if len(points) < 3:
        return _AMPLE_COVERAGE if len(points) == 1 else 0.0
    shares = []
    for member, mine in enumerate(points):
        low, high = np.quantile(np.delete(points, member, axis=0), [0.05, 0.95], axis=0, method="weibull")
        shares.append(np.mean((low <= mine) & (mine <= high)))
    return float(min(_AMPLE_COVERAGE, *shares))
