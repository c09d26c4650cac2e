"""How far the twin can be trusted at a job's own angles, beside the shot noise of the job's scores."""

from math import sqrt

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.prediction import TwinTrust

_ROWS = 64  # the twin checks no more


def twin_trust(experiment: Experiment, weights: Floats) -> TwinTrust:
    """Of the twin that the job trains and forecasts on, at these weights and some of the training rows."""
    placement, schedule = experiment.placement, experiment.schedule
    shot_noise = 0.5 / sqrt(schedule.evaluations[schedule.steps]) if schedule.shots else 0.0
    if not placement.simulable:
        return TwinTrust(method="none", error=None, worst_error=None, shot_noise=shot_noise)
    twin, rows = placement.twin(), experiment.data.train.rows
    chosen = generator(experiment.job.seed, "trust").permutation(len(rows))[:_ROWS]
    errors = twin.truncation_error(experiment.model.angles(weights, rows[chosen]))
    return TwinTrust(
        method=twin.method,
        error=float(np.sqrt(np.mean(errors**2))),
        worst_error=float(errors.max()),
        shot_noise=shot_noise,
        rate_alone=twin.rate_stands_in,
    )
