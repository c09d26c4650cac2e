"""The bounds for a job, and the measured quantities that they bound."""

from typing import Any

import numpy as np

from hwqnn.runs.setup import Setup
from hwqnn.theory.bounds import BoundPair, Setting, evaluate


def job_bounds(setup: Setup) -> dict[str, BoundPair]:
    return evaluate(job_setting(setup))


def job_setting(setup: Setup) -> Setting:
    job, plan, model, train = setup.job, setup.plan, setup.model, setup.data.train
    initial_loss = None
    if setup.chip.light:
        errors = setup.chip.twin(0, 1, 1.0).outputs(setup.weights, train.rows) - train.targets
        initial_loss = float(np.mean(errors**2) + plan.l2 * setup.weights @ setup.weights / 2)
    return Setting(
        weights=model.weights,
        shots=plan.shots.fewest if plan.shots else None,
        batches=plan.batch,
        steps=plan.steps,
        samples=len(train.rows),
        rate=setup.chip.rate.total,
        l2=plan.l2,
        learning_rate=max(plan.learning_rates, default=None),
        uploads=model.uploads,
        features=model.features,
        initial_loss=initial_loss,
        depolarizing=setup.device.depolarizing is not None,
        drift=job.mismatch.drift > 0,
        optimizer=plan.optimizer,
        gradient=job.training.gradient,
        copies=len(setup.chip.copies),
        mitigation=job.execution.mitigation,
        readouts=len(model.readout),
        plain_weights=model.angle_map.plain_weights,
        binary_labels=bool(np.isin(train.targets, (0, 1)).all()),
        fitted_start=job.training.start == "twin",
        fitted_preprocessing=setup.data.preprocessing.fitted_on_training_rows,
        early_stopping=bool(plan.checks),
    )


def observed_bounds(setup: Setup, steps: list[dict[str, Any]]) -> dict[str, float]:
    """From the journal's step records, under the names of the bounds."""
    observed = {}
    if norms := [step["gradient_norm"] for step in steps if "gradient_norm" in step]:
        observed["utility_r1"] = float(np.mean(norms))
    if "test_loss" in steps[-1]:
        observed["generalization"] = steps[-1]["test_loss"] - steps[-1]["train_loss"]
    return observed
