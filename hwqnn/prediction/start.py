"""The weights that a run starts from: given or random ones, or the best of several trainings on the twin.

`start: twin` makes 8 starts of 150 exact steps on the best copy's twin. The one with the lowest validation
loss, or else training loss, goes to the device.

With `encoding: linear`, the starts take the ridges 1, 3, 10 and 30 in turn, for 600 steps of 64 rows. They
are judged on the validation rows, or else on a quarter of the training rows that they did not see. The most
penalized within a standard error of the best takes 200 more steps on all the rows. A wide model's search uses
a state vector and the rate.
"""

import logging
from dataclasses import replace

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.data.dataset import Dataset, Split
from hwqnn.errors import InputError
from hwqnn.job.job import Job
from hwqnn.model.model import Model
from hwqnn.placement.placement import Placement
from hwqnn.prediction.given import start_weights
from hwqnn.training.automatic import base_schedule, optimizer_of
from hwqnn.training.evaluators import Estimate
from hwqnn.training.held_out import held_out
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import Meter, folds_of
from hwqnn.training.methods import trainer_for
from hwqnn.training.pricing import Pricing
from hwqnn.training.problem import Problem, Start
from hwqnn.training.schedule import Schedule
from hwqnn.training.spec import TrainingSpec
from hwqnn.twin.affordable import quick_twin
from hwqnn.twin.choice import twin_seconds

log = logging.getLogger("hwqnn")

_OBJECTIVE = {"l2", "ridge", "loss", "class_weight"}
PRETRAINING_STEPS = 150  # of Adam, after which the starts' order no longer changes
_PRETRAINING_BATCH = 32
# A dozen steps stay in the basin where they start. With one output, basins near 0 were more often good.
_NEWTON_RANGE = 1.0
_MOST_QUBITS_OFF_PLATEAU = 6  # wider, uniform angles start on a barren plateau, and those near 0 do not
_QUIET_SECONDS = 20  # a user who waits longer should be told why
LONGEST_SECONDS = 30 * 60

# The linear encoding's starts take these ridges in turn, with W widened by these factors. A wide W finds
# fine detail, and a narrow one under a strong ridge stays near a linear model.
RIDGES = (1.0, 3.0, 10.0, 30.0)
_WIDTHS = (5.0, 3.3, 1.7, 0.3, 1.0, 1.0, 0.7, 1.0)
# `benchmarks.estimators` scores the next five on data that had no say in them.
SEARCH_STEPS = 600
REFIT_STEPS = 200
BATCH = 64
_SEARCH_RATE = 0.1
_REFIT_RATE = 0.04


def start_settings(job: Job, model: Model) -> object:
    """All of a job that decides its start, beside its placement and its rows."""
    training = job.training.model_dump(include={"trains", "start", "starts", "initial_range", *_OBJECTIVE})
    optimizer = optimizer_of(job.training, model) if job.training.start == "random" else None
    return job.seed, job.model, job.execution.mitigation, training, optimizer


def find_start(job: Job, placement: Placement, data: Dataset) -> Start:
    """Where training on the device begins. Test rows have no say."""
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
    if model.mixed_features:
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
    history = trainer.train(_twin_meter(job, placement), weights)
    return Start(history.weights[history.final(judged).argmin()])


def _searched(job: Job, placement: Placement, data: Dataset, weights: Floats) -> Start:
    """Each start has a ridge of its own. Held-out rows choose one, which then trains on every row."""
    model = placement.best.model
    ridges = np.resize(RIDGES if job.training.ridge == "auto" else job.training.ridge, len(weights))
    weights[:, model.mixing_weights] *= np.resize(_WIDTHS, len(weights))[:, None]
    if len(weights) == 1 and job.training.ridge == "auto":  # nothing to choose among, so no extreme
        ridges[0] = RIDGES[1]
        weights[:, model.mixing_weights] /= _WIDTHS[0]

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
    search = trainer(train, SEARCH_STEPS, _SEARCH_RATE, ridges)
    twin = quick_twin(placement.twin(), placement.rates[0].total)
    # The work of the linear map is shared among a row's passes.
    passes = search.method.twin_passes
    seconds = twin_seconds(twin, len(weights) * SEARCH_STEPS * BATCH * passes, model.weights / passes)
    _check_time(seconds + twin_seconds(placement.twin(), REFIT_STEPS * BATCH * passes))
    weights = search.train(Meter.unmitigated(twin), weights).weights

    output = Estimate.exact(twin.outputs(weights, judged.rows))
    losses = search.objective.row_losses(weights, output, judged.targets)
    shares = search.objective.row_weights(judged)
    best = _plainest(losses if shares is None else losses * shares, ridges)
    refit = trainer(data.train, REFIT_STEPS, _REFIT_RATE, ridges[[best]])
    return Start(refit.train(_twin_meter(job, placement), weights[[best]]).weights[0], float(ridges[best]))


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
