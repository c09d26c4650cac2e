"""The bounds for a job, the measured quantities that they bound, and its stability on the twin."""

from dataclasses import replace

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.data.dataset import Split
from hwqnn.execution.journal.journal import Step
from hwqnn.job.job import Job, JobSource
from hwqnn.model.head import NoHead
from hwqnn.model.model import Model
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.records.prediction import Stability
from hwqnn.theory.bounds import BoundPair, evaluate
from hwqnn.theory.generalization import certificate
from hwqnn.theory.premises import Premises
from hwqnn.training.evaluators import Estimate
from hwqnn.twin.choice import twin_seconds
from hwqnn.twin.output_rate import for_outputs


def job_bounds(experiment: Experiment) -> dict[str, BoundPair]:
    return evaluate(job_premises(experiment))


def job_premises(experiment: Experiment) -> Premises:
    job, schedule, model, train = experiment.job, experiment.schedule, experiment.model, experiment.data.train
    copies, mismatch = len(experiment.placement.copies), job.mismatch
    return Premises(
        weights=model.weights,
        shots=schedule.shots.fewest if schedule.shots else None,
        most_shots=schedule.shots.most if schedule.shots else None,
        batches=schedule.batch,
        steps=schedule.steps,
        samples=len(train.rows),
        rate=for_outputs(experiment.placement.best, experiment.calibrated.rate.total),
        l2=schedule.l2,
        learning_rate=max(schedule.learning_rates, default=None),
        uploads=model.uploads,
        features=model.mixed_features or len(model.input_parameters) or 1,
        initial_loss=_initial_loss(experiment),
        circuits_per_row=experiment.trainer.method.circuits_per_row,
        # A depolarizing device whose noise is scaled behind the prediction's back has another rate.
        depolarizing=not experiment.device.has_chip and mismatch.noise_scale == 1,
        drift=mismatch.drift > 0,
        optimizer=schedule.optimizer,
        gradient=schedule.gradient,
        copies=copies,
        mitigation=job.execution.mitigation,
        readouts=model.observables.terms if model.observables else model.readouts,
        plain_weights=model.angle_map.plain_weights,
        plain_inputs=_plain_inputs(model),
        loss=schedule.loss,
        head=not isinstance(model.head, NoHead),
        linear_encoding=model.mixed_features > 0,
        weighted_rows=experiment.trainer.objective.row_weights(train) is not None,
        binary_labels=bool(np.isin(train.targets, (0, 1)).all()),
        fitted_start=experiment.problem.trained,
        fitted_preprocessing=experiment.data.preprocessing.fitted_on_training_rows,
        early_stopping=bool(schedule.checks),
    )


def certified_bounds(experiment: Experiment, steps: list[Step]) -> dict[str, BoundPair]:
    """What the last evaluation of the test rows certifies; nothing if there are none."""
    last = steps[-1].figures if steps else {}
    if "test_loss" not in last:
        return {}
    accuracy = last["test_accuracy"] if experiment.data.labels.task == "classification" else None
    return certificate(
        job_premises(experiment), len(experiment.trainer.evaluated["test"]), last["test_loss"], accuracy
    )


def observed_bounds(experiment: Experiment, steps: list[Step]) -> dict[str, float]:
    """From the journal's step records, under the names of the bounds."""
    observed = {}
    last = steps[-1].figures if steps else {}
    if norms := [step.figures["gradient_norm"] for step in steps if "gradient_norm" in step.figures]:
        observed["utility_r1"] = observed["general_channel_r1"] = float(np.mean(norms))
    if experiment.schedule.learning_rates:
        observed["learning_rate"] = max(experiment.schedule.learning_rates)
    if "train_loss" in last:
        observed["loss_floor"] = last["train_loss"]
    if "test_loss" in last:
        observed["generalization"] = last["test_loss"] - last["train_loss"]
        observed["held_out_loss"] = last["test_loss"]
        if experiment.data.labels.task == "classification":
            observed["held_out_error"] = 1 - last["test_accuracy"]
    return {name: value for name, value in observed.items() if np.isfinite(value)}


def _initial_loss(experiment: Experiment) -> float:
    """On the twin where that is cheap, and otherwise the largest possible."""
    objective, start, train = experiment.trainer.objective, experiment.start.weights, experiment.data.train
    loss = 1.0
    if experiment.placement.light:
        output = Estimate.exact(experiment.placement.twin().outputs(start, train.rows))
        loss = float(objective.mean_loss(start, output, train))
    return max(0.0, loss + float(objective.penalties[0] @ start**2) / 2)


def _plain_inputs(model: Model) -> bool:
    return model.transform is None and model.angle_map.plain_inputs(model.uploads)


_REPLACEMENTS = 4
_JUDGED_ROWS = 500
_STEP_SECONDS = 6e-4  # a step's overhead in the loop
_MOST_SECONDS = 6.0  # of all the trainings: it is only one line of a prediction


def affordable_stability(experiment: Experiment) -> Stability | None:
    """None for a job with no forecast, or one too large for a few more trainings to be quick."""
    if experiment.job.forecast.members == 0 or not experiment.placement.light:
        return None
    schedule = experiment.schedule
    step = _STEP_SECONDS + twin_seconds(experiment.placement.twin(), 3 * schedule.batch)
    quick = (1 + _REPLACEMENTS) * schedule.steps * step <= _MOST_SECONDS
    return measure_stability(experiment) if quick else None


def measure_stability(job: JobSource | Experiment, replacements: int = _REPLACEMENTS) -> Stability:
    """With exact outputs on the best copy, from the run's own start and with its preprocessing kept."""
    experiment = job if isinstance(job, Experiment) else Experiment(Job.load(job))
    data, rng = experiment.data, generator(experiment.job.seed, "stability")
    others = data.test if len(data.test) else data.train
    judged = others.take(np.arange(min(len(others), _JUDGED_ROWS)))
    before = _losses(experiment, data.train, judged)
    shifts = []
    for old in rng.permutation(len(data.train))[:replacements]:
        new = rng.integers(len(others))
        changed = data.train.take(np.arange(len(data.train)))
        changed.rows[old], changed.targets[old] = others.rows[new], others.targets[new]
        shifts.append(np.abs(_losses(experiment, changed, judged) - before).max())
    return Stability(mean=np.mean(shifts), largest=max(shifts), replacements=len(shifts))


def _losses(experiment: Experiment, training: Split, judged: Split) -> Floats:
    schedule = replace(experiment.schedule.exact(), evaluations={})
    changed = experiment.pinned(data=replace(experiment.data, train=training), schedule=schedule)
    weights = simulate(changed, copies=(0,)).weights[0]
    output = Estimate.exact(experiment.placement.twin().outputs(weights, judged.rows))
    return changed.trainer.objective.row_losses(weights, output, judged.targets)
