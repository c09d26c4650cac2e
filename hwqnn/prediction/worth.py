"""What to set beside the device's steps: the twin's training before them, and the price without them."""

import numpy as np

from hwqnn.backends.protocol import Cost
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.prediction import CURVES, TwinTraining
from hwqnn.training.meter import Meter


def twin_training(experiment: Experiment) -> TwinTraining | None:
    """The scores of the start that won, along its way. They are found afterwards, so they steer nothing."""
    path, job = experiment.start.path, experiment.job
    if not path or not len(experiment.data.test):
        return None
    meter = Meter.on_twin(experiment.placement, job.seed, methods=job.execution.mitigation, copies=(0,))
    scores = experiment.trainer.exact_scores(meter, np.array([*path.values()]))
    curves = {name: scores[name].tolist() for name in CURVES if name in scores}
    return TwinTraining(steps=list(path), curves=curves)


def cost_of_scoring(experiment: Experiment) -> Cost | None:
    """The price with `training.steps: 0`, on the same rows. None unless steps follow trained weights."""
    schedule = experiment.schedule
    if not (experiment.problem.trained and schedule.steps and schedule.shots) or schedule.gradient == "head":
        return None
    kept = {name: getattr(experiment, name) for name in ("data", "placement", "start", "probe")}
    return experiment.with_({"training.steps": 0}, **kept).price
