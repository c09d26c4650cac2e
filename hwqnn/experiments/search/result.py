"""What a plan found, and the classical baselines beside it."""

from math import sqrt
from statistics import fmean, stdev
from typing import Any

from hwqnn.backends.cost import Budget
from hwqnn.backends.protocol import Cost
from hwqnn.data.dataset import Dataset
from hwqnn.data.splits import FOLDS
from hwqnn.experiments.search.candidates import Candidate
from hwqnn.prediction.baselines import classical_scores
from hwqnn.prediction.waiting import wall_clock
from hwqnn.records.record import Record

_LEAST_GAIN = 0.01


class Option(Record):
    names: list[str]  # where it is the job as it stands, or the defaults
    device: str
    encoding: str | None
    layers: int | None
    method: str
    steps: int
    batch: int
    shots: int
    learning_rate: float | str
    suppression: list[str]  # twirling and decoupling
    cost: Cost
    rate: float
    score: float  # accuracy, or R²: the mean over the folds
    deviation: float  # of one fold's score
    folds: int

    @classmethod
    def of(cls, candidate: Candidate) -> "Option":
        job, schedule = candidate.experiment.job, candidate.experiment.rounds.schedule
        method = {"twin": "twin gradients", "head": "head alone"}.get(schedule.gradient, schedule.optimizer)
        return cls(
            names=candidate.names,
            device=job.device,
            encoding=None if job.model.circuit else job.model.encoding,
            layers=None if job.model.circuit else job.model.layers,
            method=f"twin start, {method}" if job.trains_start else method,
            steps=schedule.steps,
            batch=schedule.batch,
            shots=schedule.shots.mean if schedule.shots else 0,
            learning_rate=job.training.learning_rate,
            suppression=job.cloud.suppression.names,
            cost=candidate.experiment.price,
            rate=candidate.rate,
            score=candidate.score,
            deviation=stdev(candidate.scores),
            folds=len(candidate.scores),
        )


class DeviceResult(Record):
    """A device's best setting and how long that would take, or else why it has none."""

    device: str
    best: Option | None = None
    wall_clock_seconds: float | None = None  # with the queue
    note: str = ""  # the reason, or what the time assumes

    @classmethod
    def of(cls, candidate: Candidate) -> "DeviceResult":
        experiment = candidate.experiment
        waits = experiment.pricing.waits(experiment.rounds)
        seconds, note = wall_clock(experiment.device, experiment.job.cloud, experiment.price, waits)
        best = Option.of(candidate)
        return cls(device=best.device, best=best, wall_clock_seconds=seconds, note=note)


class Baseline(Record):
    name: str
    score: float


class PlanResult(Record):
    simulated: bool = True  # every score comes from the twin
    task: str
    balanced: bool  # whether the scores are balanced accuracy, as they are under class weights
    budget: Budget
    choice: Option
    changes: dict[str, Any]  # to the job, by dotted field
    frontier: list[Option]
    options: list[Option]
    devices: list[DeviceResult]  # the highest score first
    baselines: list[Baseline]
    guessing: Baseline
    validation_rows: int
    notes: list[str]

    @property
    def error(self) -> float:
        """The forecast's standard error. More folds of the same rows average out shots, but not the rows."""
        among_folds = self.choice.deviation / sqrt(FOLDS)
        if self.task == "regression":
            return among_folds
        # The best of many settings may have no wrong row, and so folds that agree. Agresti and Coull's error
        # adds two right rows and two wrong.
        rows = self.validation_rows + 4
        share = (self.choice.score * self.validation_rows + 2) / rows
        return max(among_folds, sqrt(share * (1 - share) / rows))

    @property
    def beats_guessing(self) -> bool:
        """By more than chance, allowing for the best of many settings having been picked."""
        return self.choice.score - self.guessing.score > max(2.5 * self.error, _LEAST_GAIN)


def baselines(folds: list[Dataset], balanced: bool) -> list[Baseline]:
    """Guessing, a linear model and a kernel machine, untuned, on the same folds as the QNN."""
    linear = "logistic regression" if folds[0].labels.classes else "ridge regression"
    names = {"guess": "guessing", "linear": linear, "svm": "RBF support vector machine"}
    scores = [classical_scores(data) for data in folds]
    return [
        Baseline(
            name=name,
            score=fmean((fold[key].balanced or 0) if balanced else fold[key].plain for fold in scores),
        )
        for key, name in names.items()
    ]
