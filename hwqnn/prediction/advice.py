"""How deep a model should be on a device, and the rows and shots that a target needs. It spends nothing.

See docs/reference/theory.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.display import Summarized
from hwqnn.errors import Argument, InputError
from hwqnn.job.job import Job, JobSource
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate_depolarized
from hwqnn.prediction.gap import Influence
from hwqnn.prediction.start import find_start
from hwqnn.records.advice import AdviceRecord, Depth, Needs
from hwqnn.report.progress import progress
from hwqnn.report.theory import advice_figure, advice_summary
from hwqnn.training.evaluators import Estimate
from hwqnn.training.meter import Meter
from hwqnn.twin.choice import too_wide

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_STARTS = 6
_PATIENCE = 2  # depths past the best
# The contraction raises the loss but flips no class, so accuracy peaks later than the loss turns.
_HARMLESS = 0.1
_MOST_DEPTHS = 32
_LONGEST_SECONDS = 120  # of the trainings at one depth
_SHOT_DRAWS = 32
_SHOTS = [2**power for power in range(15)]
_MORE_ROWS = (1, 1.5, 2, 3, 4, 6, 8)  # further than this, the gap's fall as 1/m is a guess
_NEAR = 0.01  # the default target's distance from the ceiling


class Advice(Summarized, AdviceRecord):
    """A depth, rows and shots for a job. Its fields are the keys of `hwqnn advise --json`."""

    def summary(self) -> str:
        return advice_summary(self)

    def plot(self) -> "Figure":
        """The expected loss and score against depth, as a Matplotlib figure."""
        return advice_figure(self)


class _TrainedDepth(NamedTuple):
    depth: Depth
    influences: list[Influence]  # one for each start


def advise(job: JobSource, *, target: float | None = None, layers: Sequence[int] | None = None) -> Advice:
    """The depth past which noise and the gap outweigh what layers add, and what a target needs there.

    Each depth is compiled for the device and trained on its twin. Its expected test loss is the training
    loss plus the expected gap, so no test row has a say. The advised depth has the least or, for classes
    without a trained head, is the deepest within 10% of the least. Every figure is an estimate.

    Args:
        job: A packaged job's name, a job file, a mapping or a `Job`.
        target: The test accuracy or R² to reach. By default, 0.01 under what unlimited rows and shots give.
        layers: The depths to try. By default from 1 up, until two in a row are worse than the best.

    Returns:
        The advice, which prints as a table and can plot itself.

    Example:
        >>> import hwqnn
        >>> job = {"device": "depolarizing:0.2", "data": "iris", "training": {"steps": 5, "shots": 100}}
        >>> hwqnn.advise(job, layers=[1, 6]).layers
        1
    """
    if target is not None and not 0 < target < 1:
        raise InputError(f"{Argument('target', '--target')} is {target}; give a share, such as 0.95.")
    if layers is not None and not 0 < len(layers) <= _MOST_DEPTHS:
        raise InputError(f"{Argument('layers', '--layers')} needs from 1 to {_MOST_DEPTHS} depths.")
    with progress("Trying depths"):
        return advice_for(Experiment(Job.load(job)), target=target, layers=layers)


def advice_for(
    experiment: Experiment, *, target: float | None = None, layers: Sequence[int] | None = None
) -> Advice:
    """`advise`, for an experiment."""
    job = experiment.job
    if job.training.steps == 0 and not job.trains_start:
        raise InputError("training.steps is 0, so nothing is trained and there is nothing to advise on.")
    notes: list[str] = []
    if experiment.data.time_order:
        notes.append(
            "The rows are dated, and these scores are for new rows among the training dates. Later rows may "
            "score far lower: `hwqnn plan` chooses a depth on those."
        )
    depths = list(_trained_depths(experiment, layers, notes))
    limit = min(trained.depth.test_loss for trained in depths)
    if experiment.data.labels.classes and not experiment.model.head.softmax:
        limit *= 1 + _HARMLESS
    best = [trained for trained in depths if trained.depth.test_loss <= limit][-1]
    if len(depths) > 1 and best is depths[-1]:
        notes.append("The deepest that was tried is advised, so a deeper one may be better still.")
    return Advice(
        device=experiment.device.name,
        task=experiment.data.labels.task,
        layers=best.depth.layers,
        depths=[trained.depth for trained in depths],
        needs=_needs(best, len(experiment.data.train), target),
        notes=notes,
    )


def _trained_depths(
    experiment: Experiment, layers: Sequence[int] | None, notes: list[str]
) -> Iterator[_TrainedDepth]:
    job = experiment.job
    if job.model.circuit or job.model.weights is not None:
        if layers:
            raise InputError("The job's own circuit or weights fix its depth. Leave out the layers.")
        notes.append("The job's own circuit or weights fix its depth.")
        if obstacle := _obstacle(experiment):
            raise InputError(f"There is no advice: {obstacle}.")
        yield _trained(experiment, None)
        return
    losses: list[float] = []
    for count in sorted(set(layers or (*DEPTHS, job.model.layers))):
        if not layers and count > job.model.layers and len(losses) - 1 - np.argmin(losses) >= _PATIENCE:
            return
        deeper = experiment.with_({"model.layers": count})
        try:
            obstacle = _obstacle(deeper)
        except InputError as error:  # such as too few layers to bring each feature to the read-out
            if losses or layers or count >= job.model.layers:
                raise
            notes.append(f"Depth {count} is left out: {error}")
            continue
        if obstacle and not losses:
            raise InputError(f"There is no advice: {obstacle}.")
        if obstacle:
            notes.append(f"Depths from {count} are left out: {obstacle}.")
            return
        trained = _trained(deeper, count)
        losses.append(trained.depth.test_loss)
        yield trained


def _obstacle(experiment: Experiment) -> str | None:
    placement = experiment.placement
    if not placement.simulable:
        return too_wide(placement.best)
    if experiment.model.is_wide:
        return "it follows each row's pull on every weight, and a wide model has too many. Use plan or sweep"
    slow = 2 * _STARTS * experiment.trainer.seconds_on(placement.twin()) > _LONGEST_SECONDS
    return "training on the twin would take minutes for each depth" if slow else None


def _trained(experiment: Experiment, layers: int | None) -> _TrainedDepth:
    """Trainings from several starts on the middle copy, and the same without noise or shots."""
    job, data, schedule = experiment.job, experiment.data, experiment.schedule
    placement = experiment.placement.only([len(experiment.placement.copies) // 2])
    typical = experiment.pinned(placement=placement, schedule=replace(schedule, evaluations={}))
    starts = [experiment.start.weights]
    if not experiment.problem.trained:
        starts += [find_start(job.with_(seed=seed), placement, data).weights for seed in _seeds(job)]
    meter = Meter.on_twin(placement, job.seed, "advice", methods=job.execution.mitigation)
    history = typical.trainer.train(meter, np.array(starts))
    influences = [Influence.of(typical, history, member) for member in range(len(starts))]
    train_loss, test_loss = (
        float(np.mean([each.losses(share) for each in influences])) for share in (0.0, 1.0)
    )

    weights = simulate_depolarized(typical, 0.0, np.array(starts)).weights
    rows = influences[0].rows
    outputs = Estimate.exact(placement.ideal.at(experiment.model.angle_map(weights, rows.rows)))
    losses = typical.trainer.objective.row_losses(weights, outputs, rows.targets)
    shots = schedule.evaluations.get(schedule.steps) if schedule.shots else None
    depth = Depth(
        layers=layers,
        weights=experiment.model.weights,
        rate=experiment.placement.rate.total,
        noiseless_loss=np.average(losses, axis=1, weights=rows.weights).mean(),
        train_loss=train_loss,
        test_loss=test_loss,
        score=float(np.mean([_score(each, each.outputs(1.0), shots) for each in influences])),
        shots=shots,
        usd=experiment.price.usd,
    )
    return _TrainedDepth(depth, influences)


def _seeds(job: Job) -> list[int]:
    return generator(job.seed, "advice").integers(2**31, size=_STARTS - 1).tolist()


def _needs(trained: _TrainedDepth, rows: int, target: float | None) -> Needs:
    """Half of the gap flatters the training rows, and half is lost on new ones. Both fall as 1/m."""

    @cache
    def moved(more: float) -> list[tuple[Floats, Floats]]:
        return [each.outputs((1 + 1 / more) / 2) for each in trained.influences]

    def score(more: float, shots: int | None) -> float:
        pairs = zip(trained.influences, moved(more), strict=True)
        return float(np.mean([_score(each, outputs, shots) for each, outputs in pairs]))

    ceiling = score(np.inf, None)
    target = ceiling - _NEAR if target is None else target
    for more in _MORE_ROWS:
        if score(more, _SHOTS[-1]) >= target:
            shots = next(shots for shots in _SHOTS if score(more, shots) >= target)
            return Needs(
                target=target, ceiling=ceiling, present_rows=rows, rows=round(more * rows), shots=shots
            )
    return Needs(target=target, ceiling=ceiling, present_rows=rows, rows=None, shots=None)


def _score(influence: Influence, moved: tuple[Floats, Floats], shots: int | None) -> float:
    """The mean accuracy or R² of rows that each have weights of their own, measured with so many shots."""
    weights, outputs = moved
    decoder, targets = influence.objective.decoder, influence.rows.targets
    if shots:
        drawn = generator(0, "advice").binomial(shots, outputs.clip(0, 1), (_SHOT_DRAWS, *outputs.shape))
        outputs = drawn / shots
    if decoder.labels.classes:
        return float((decoder.classes(weights, outputs)[..., 0] == decoder.labels.nearest(targets)).mean())
    return float(decoder.labels.score(decoder.head(weights, outputs)[..., 0, :], targets).mean())
