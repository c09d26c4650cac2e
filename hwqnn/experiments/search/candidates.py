"""Candidate settings, their prices, and their scores on validation rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from hwqnn.backends.options import without_idle_options
from hwqnn.data.dataset import Dataset
from hwqnn.execution.wallet import Wallet
from hwqnn.job.identity import same_device
from hwqnn.job.job import Job, for_other_devices
from hwqnn.model.model import Model
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.prediction.start import start_settings
from hwqnn.training.automatic import class_weights
from hwqnn.training.problem import Start


@dataclass(eq=False)
class Candidate:
    changes: dict[str, Any]  # to the user's job, by dotted field
    experiment: Experiment
    shortfall: str | None  # why `hwqnn run` would refuse it under the job's budget
    rate: float = 0.0
    names: list[str] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)  # one for each fold so far
    allowance: float = 0.0  # for how much harder those folds are than all of them

    @property
    def score(self) -> float:
        return min(1.0, fmean(self.scores or [0]) + self.allowance)

    @property
    def order(self) -> tuple[float, ...]:
        """The cheaper first and, at one price, the better."""
        cost = self.experiment.price
        return round(cost.usd, 6), cost.qpu_seconds, 0 if cost.usd else cost.shots, -self.score

    @property
    def preference(self) -> tuple[float, ...]:
        """Among scores that are as good as equal: the cheaper first and, at one price, the less noisy."""
        usd = self.order[0]
        return (usd, self.rate, *self.order) if usd else (*self.order[:-1], self.rate, -self.score)


class Candidates:
    """Prices and scores a job's candidates. Test rows are counted for the price, and never scored."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.base = Experiment(job)
        self.balanced = bool(class_weights(job.training, self.base.data))
        self._folds: dict[tuple[Dataset, int], Dataset] = {}
        self._starts: dict[tuple[Dataset, Model, str], Start] = {}

    def variant(self, changes: Mapping[str, Any]) -> Experiment:
        return self.base.with_({**changes, **self._on(changes["device"])})

    def priced(self, changes: Mapping[str, Any]) -> Candidate:
        """The job with `changes`, at the price that `hwqnn run` will quote."""
        changes = {**changes, **self._on(changes["device"])}
        if isinstance(changes.get("training.shots"), int):
            least = self.variant({"device": changes["device"]}).device.profile.limits.min_shots
            changes["training.shots"] = max(changes["training.shots"], least)
        if changes.get("model.encoding") == "linear" and self.job.model.input_scaling is True:
            changes["model.input_scaling"] = "auto"  # it scales its inputs anyway
        experiment = self.base.with_(changes)
        shortfall = Wallet(experiment.job.budget).shortfall(experiment.device, experiment.price)
        return Candidate(changes, experiment, shortfall, experiment.placement.rate.total)

    def score(self, candidate: Candidate, fold: int) -> float:
        """Train on one fold and one plausible device, and score the held-out rows as a run would."""
        whole = candidate.experiment
        seed = (self.job.seed + 1 + fold) % 2**32
        data = self.fold(whole, fold)
        experiment = whole.with_({"seed": seed}, data=data, placement=whole.placement, probe=whole.probe)
        # Devices share the first one's start. That saves most of the time, and a lucky start favours none.
        alike = (data, whole.model, repr(start_settings(experiment.job, whole.model)))
        if alike not in self._starts:
            self._starts[alike] = experiment.start
        experiment = experiment.with_(start=self._starts[alike])
        last = dict([max(experiment.schedule.evaluations.items())])
        experiment = experiment.pinned(schedule=replace(experiment.schedule, evaluations=last))
        draws = whole.device.draws(1, seed) if whole.device.noise.belief else None
        history = simulate(experiment, draws=draws, copies=(len(whole.placement.copies) // 2,))
        return float(history.final("test_balanced_accuracy" if self.balanced else "test_accuracy")[0])

    def fold(self, experiment: Experiment, index: int) -> Dataset:
        """Its preprocessing is fitted anew, and its `test` split is the held-out validation rows."""
        if (experiment.data, index) not in self._folds:
            parts = self.base.samples.fold(self.base.parts, self.job.seed, index)
            self._folds[experiment.data, index] = experiment.dataset(
                parts, like=experiment.data.preprocessing
            )
        return self._folds[experiment.data, index]

    def _on(self, device: str) -> dict[str, Any]:
        """The job's move to `device`, without what it says only of its own."""
        changes: dict[str, Any] = {"device": device}
        if same_device(device, self.job.device):
            return changes
        changes |= for_other_devices(self.job)
        if self.job.learned_file:
            changes["noise"] = "typical"
        return changes | without_idle_options(
            self.job.cloud, self.base.with_(changes).believed_device.profile
        )
