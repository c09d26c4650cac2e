"""The weights that a run starts from: given or random ones, or the best of several trainings on the twin.

See docs/reference/training.md.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.data.dataset import Dataset, Split
from hwqnn.errors import InputError
from hwqnn.job.job import Job
from hwqnn.model.model import Model
from hwqnn.placement.placement import Placement
from hwqnn.prediction.given import start_weights
from hwqnn.training.automatic import base_schedule, optimizer_of, spaced
from hwqnn.training.evaluators import Estimate, NoisyOutputs
from hwqnn.training.held_out import held_out
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import Meter, folds_of
from hwqnn.training.methods import trainer_for
from hwqnn.training.pricing import Pricing
from hwqnn.training.problem import Problem, Start
from hwqnn.training.schedule import Schedule
from hwqnn.training.spec import TrainingSpec
from hwqnn.twin.affordable import quick_twin
from hwqnn.twin.choice import is_simulable, too_wide, twin_seconds
from hwqnn.twin.twin import Twin

log = logging.getLogger("hwqnn")

_OBJECTIVE = {"l2", "ridge", "loss", "class_weight"}
PRETRAINING_STEPS = 150  # of Adam, after which the starts' order no longer changes
_PRETRAINING_BATCH = 32
# A dozen steps stay in the basin where they start. With one output, basins near 0 were more often good.
_NEWTON_RANGE = 1.0
_MOST_QUBITS_OFF_PLATEAU = 6  # wider, uniform angles start on a barren plateau, and those near 0 do not
_QUIET_SECONDS = 20  # a user who waits longer should be told why
LONGEST_SECONDS = 30 * 60
_PATH_POINTS = 4  # of each stage: enough to draw its curve, and each costs an evaluation

BATCH = 64
_LOCAL_RANGE = 4.0  # over the root of a light cone's angles: about ±1 at two layers, and less if deeper


class Search(NamedTuple):
    """Several starts train on most of the rows, and the best goes on with them all."""

    ridges: tuple[float, ...]  # the linear encoding's, which the starts take in turn
    widths: tuple[float, ...]  # likewise, what multiplies the first W
    lone_ridge: float  # where there is one start, and so nothing to choose among
    steps: int
    rate: float
    refit_steps: int
    refit_rate: float
    shots: int | None  # whose noise the outputs get


# A large W finds fine detail, and a small one under a strong ridge stays near a linear model.
# `benchmarks.estimators` scores these on data that had no say in them.
NARROW = Search(
    ridges=(1.0, 3.0, 10.0, 30.0),
    widths=(5.0, 3.3, 1.7, 0.3, 1.0, 1.0, 0.7, 1.0),
    lone_ridge=3.0,
    steps=600,
    rate=0.1,
    refit_steps=200,
    refit_rate=0.04,
    shots=None,
)
# Wide starts differ little but for their ridge, so the search is short. Without shot noise, a head would
# lean on differences between outputs that a device cannot resolve. See `benchmarks.whole_chip defaults`.
WIDE = Search(
    ridges=(0.3, 0.1, 1.0, 0.03, 3.0, 10.0, 30.0, 0.01),
    widths=(1.0,),
    lone_ridge=0.3,
    steps=200,
    rate=0.05,
    refit_steps=1000,
    refit_rate=0.04,
    shots=16,
)


def start_settings(job: Job, model: Model) -> object:
    """All of a job that decides its start, beside its placement and its rows."""
    training = job.training.model_dump(include={"trains", "start", "starts", "initial_range", *_OBJECTIVE})
    optimizer = optimizer_of(job.training, model) if job.training.start == "random" else None
    return job.seed, job.model, job.execution.mitigation, training, optimizer


def check_start(job: Job, compiled: CompiledModel) -> None:
    """Refuse a start that needs a twin where there is none, which is quicker than rating the circuit."""
    if job.trains_start and not is_simulable(compiled):
        raise InputError(
            f"training.start is twin, but no twin can simulate this circuit: {too_wide(compiled)}. Use fewer "
            "layers or qubits, or train on a cloud device with training.start: random."
        )


def find_start(job: Job, placement: Placement, data: Dataset) -> Start:
    """Where training on the device begins. Test rows have no say."""
    check_start(job, placement.best)
    start = _found(job, placement, data)
    model = placement.best.model
    if not model.angle_map.circuit.is_affine:  # refuse rows outside a domain before any shot
        for split in (data.train, data.validation, data.test):
            model.angles(start.weights, split.rows)
    return start


def _found(job: Job, placement: Placement, data: Dataset) -> Start:
    training, model = job.training, placement.best.model
    if job.model.weights is not None:
        return Start(start_weights(job, model))
    low, high = _initial_range(training, placement)
    count = training.starts if training.start == "twin" else 1
    weights = model.random_weights(generator(job.seed, "weights"), count, (high - low) / 2)
    turns = np.setdiff1d(np.arange(len(model.weight_parameters)), model.scale_weights)
    weights[:, turns] += (high + low) / 2
    if model.start is not None:  # the job gave it a head, which alone starts at random
        weights[:, : len(model.start)] = model.start
    if training.start == "random":
        return Start(weights[0])
    if model.mixed_features or model.is_wide:
        return _searched(job, placement, data, weights)
    return _best_trained(job, placement, data, weights)


def _best_trained(job: Job, placement: Placement, data: Dataset, weights: Floats) -> Start:
    """The lowest loss on the validation rows, or else on the training rows."""
    schedule = _exact_schedule(job, placement, data, PRETRAINING_STEPS, _PRETRAINING_BATCH)
    judged = "validation_loss" if len(data.validation) else "train_loss"
    if judged == "validation_loss":
        schedule = replace(schedule, checks={schedule.steps: 0})
    trainer = trainer_for(placement.best.model, data, schedule, job.seed)
    _check_time(len(weights) * trainer.seconds_on(placement.twin(), len(folds_of(job.execution.mitigation))))
    history = trainer.train(_twin_meter(job, placement), weights, spaced(schedule.steps, 2 * _PATH_POINTS))
    best = history.final(judged).argmin()
    return Start(history.weights[best], path={step: each[best] for step, each in history.path.items()})


def _searched(job: Job, placement: Placement, data: Dataset, weights: Floats) -> Start:
    """Each start has a ridge of its own. Held-out rows choose one, which then trains on every row."""
    model = placement.best.model
    plan = WIDE if model.is_wide else NARROW
    ridges = np.resize(plan.ridges if job.training.ridge == "auto" else job.training.ridge, len(weights))
    if len(weights) == 1 and job.training.ridge == "auto":
        ridges[0] = plan.lone_ridge
    else:
        weights[:, model.mixing_weights] *= np.resize(plan.widths, len(weights))[:, None]

    def noisy(meter: Meter) -> Meter:
        if plan.shots is None:
            return meter
        return replace(meter, evaluator=NoisyOutputs(meter.evaluator, plan.shots, job.seed))

    def trainer(train: Split, steps: int, peak: float, ridges: Floats) -> Trainer:
        schedule = _exact_schedule(job, placement, data, steps, BATCH)
        rates = peak * (1 + np.cos(np.pi * np.arange(steps) / steps)) / 2
        schedule = replace(
            schedule,
            batch=min(BATCH, len(train)),
            learning_rates=tuple(rates.tolist()),
            ridges=tuple(ridges.tolist()),
            evaluations={},
        )
        return trainer_for(model, replace(data, train=train), schedule, job.seed)

    train, judged = _held_out(data, job.seed)
    search = trainer(train, plan.steps, plan.rate, ridges)
    twin = quick_twin(placement.twin(), placement.rates[0].total)
    seconds = _seconds(twin, len(weights) * plan.steps) + _seconds(placement.twin(), plan.refit_steps)
    _check_time(seconds)
    searched = search.train(noisy(Meter.unmitigated(twin)), weights, spaced(plan.steps, _PATH_POINTS))
    weights = searched.weights

    output = Estimate.exact(twin.outputs(weights, judged.rows))
    losses = search.objective.row_losses(weights, output, judged.targets)
    shares = search.objective.row_weights(judged)
    best = _plainest(losses if shares is None else losses * shares, ridges)
    refit = trainer(data.train, plan.refit_steps, plan.refit_rate, ridges[[best]])
    refitted = refit.train(
        noisy(_twin_meter(job, placement)), weights[[best]], spaced(plan.refit_steps, _PATH_POINTS)
    )
    path = {step: each[best].copy() for step, each in searched.path.items()}
    path |= {plan.steps + step: each[0] for step, each in refitted.path.items()}
    return Start(refitted.weights[0], float(ridges[best]) if model.mixed_features else None, path)


def _seconds(twin: Twin, steps: int) -> float:
    """Of so many steps of one start. The work of the linear map is shared among a row's passes."""
    passes = twin.gradient_work // twin.work
    return twin_seconds(twin, steps * BATCH * passes, twin.model.weights / passes)


def _held_out(data: Dataset, seed: int) -> tuple[Split, Split]:
    """Rows to train on, and others to judge by."""
    if len(data.validation):
        return data.train, data.validation
    kept, judged = held_out(data.train, seed)
    return data.train.take(kept), data.train.take(judged)


def _plainest(losses: Floats, ridges: Floats) -> int:
    """Of the members within a standard error of the best over the (members, rows), the most penalized."""
    behind = losses - losses[losses.mean(axis=1).argmin()]
    close = behind.mean(axis=1) <= behind.std(axis=1) / np.sqrt(losses.shape[1])
    return int(np.lexsort((behind.mean(axis=1), -ridges, ~close))[0])


def _exact_schedule(job: Job, placement: Placement, data: Dataset, steps: int, batch: int) -> Schedule:
    """Adam without shots, on the job's own objective."""
    objective = job.training.model_dump(include=_OBJECTIVE)
    training = TrainingSpec(
        steps=steps, batch=batch, shots="exact", optimizer="adam", evaluations=1, patience=None, **objective
    )
    return base_schedule(Problem(training, Pricing(placement, (1,)), data, job.seed), "parameter-shift")


def _twin_meter(job: Job, placement: Placement) -> Meter:
    return Meter.on_twin(placement, job.seed, methods=job.execution.mitigation, copies=(0,))


def _initial_range(training: TrainingSpec, placement: Placement) -> tuple[float, float]:
    if training.initial_range != "auto":
        return training.initial_range
    model = placement.best.model
    if model.is_wide:  # each output feels few angles, so only depth makes a plateau
        half = min(np.pi, _LOCAL_RANGE / np.sqrt(max(1, model.cones.shape[1])))
        return -half, half
    turns = max(1, len(model.weight_parameters))
    half = np.pi if len(placement.best.qubits) <= _MOST_QUBITS_OFF_PLATEAU else 2 / np.sqrt(turns)
    if training.start == "random" and optimizer_of(training, model) == "gauss-newton" and model.readouts == 1:
        half = min(half, _NEWTON_RANGE)
    return -half, half


def _check_time(seconds: float) -> None:
    ways_out = "Lower training.starts, model.qubits or model.layers, or set training.start to random."
    if seconds > LONGEST_SECONDS:
        raise InputError(f"Training on the twin first would take roughly {seconds / 60:,.0f} min. {ways_out}")
    if seconds > _QUIET_SECONDS:
        log.warning("Training on the twin first will take roughly %.0f s. %s", seconds, ways_out)
