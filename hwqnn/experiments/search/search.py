"""Searches for the best device, method and settings within a budget, one choice at a time, on the twin.

See docs/reference/experiments.md.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter
from statistics import fmean, stdev
from typing import Any, get_args

from hwqnn.backends.options import SUPPRESSING, can_suppress
from hwqnn.backends.protocol import CloudSpec
from hwqnn.backends.registry import is_cloud
from hwqnn.data.splits import FOLDS
from hwqnn.devices.catalog import in_service
from hwqnn.devices.suppression import Decoupling
from hwqnn.errors import Argument, HwqnnError, InputError
from hwqnn.experiments.search.candidates import Candidate, Candidates
from hwqnn.experiments.search.result import DeviceResult, Option, PlanResult, baselines
from hwqnn.job.job import Job
from hwqnn.report.progress import progress
from hwqnn.training.spec import TrainingSpec

DEFAULTS = "the defaults"
EVERY_DEVICE = "all"
TOLERANCE = 0.005  # of the score: within it, the cheaper setting wins
_FIRST_FOLDS = 2
_FIRST_DEVICES = 2  # among which the settings are searched; each costs as much as a tenth of the search
_DOUBT = 0.02  # how far the first folds may understate a score
_SIZES = ("steps", "batch", "shots", "learning_rate")
_METHOD = ("start", "optimizer", "gradient")
_DEVICES = Argument("devices", "--devices")
_SUPPRESSION = Argument("suppression", "--suppression")
_ORDER = attrgetter("order")
_PREFERENCE = attrgetter("preference")
_USUAL_SUPPRESSIONS = ("none", "twirling", "XY4")
_SUPPRESSIONS: dict[str, dict[str, Any]] = {
    "none": {},
    "twirling": {"twirl_gates": True, "twirl_readout": True},
    "gate-twirling": {"twirl_gates": True},
    "readout-twirling": {"twirl_readout": True},
    **{sequence: {"dynamical_decoupling": sequence} for sequence in get_args(Decoupling)},
}

log = logging.getLogger("hwqnn")


@dataclass(frozen=True)
class SearchSpace:
    devices: Sequence[str]  # or just EVERY_DEVICE
    encoding: Sequence[str] = ()  # by default the job's, and linear
    start: Sequence[str] = ("random", "twin")
    layers: Sequence[int] = (1, 2, 3, 4)
    steps: Sequence[int | str] = ()  # by default auto, then half and twice that
    batch: Sequence[int | str] = ("auto",)
    shots: Sequence[int | str] = ("auto",)
    learning_rate: Sequence[float | str] = ("auto",)
    suppression: Sequence[str] = ()  # by default the usual ones, where a device can apply them


def plan_job(job: Job, space: SearchSpace) -> PlanResult:
    """Spends nothing, and never looks at a test row."""
    with progress("Planning"):
        search = _Search(job)
        if EVERY_DEVICE in space.devices:
            space = replace(space, devices=search.every_device(space.devices))
        chosen = search.through(space)
    candidates = search.candidates
    folds = [candidates.fold(candidates.base, index) for index in range(FOLDS)]
    guessing, *classical = baselines(folds, candidates.balanced)
    options = [Option.of(candidate) for candidate in sorted(search.affordable, key=_ORDER)]
    in_time = ["Each fold trained on rows before those that it scored."] if folds[0].time_order else []
    return PlanResult(
        task=candidates.base.data.labels.task,
        balanced=candidates.balanced,
        budget=job.budget,
        choice=Option.of(chosen),
        changes=chosen.changes,
        options=options,
        devices=search.by_device(chosen),
        frontier=[one for at, one in enumerate(options) if all(one.score > o.score for o in options[:at])],
        baselines=classical,
        guessing=guessing,
        validation_rows=sum(len(fold.test) for fold in folds),
        notes=[*candidates.base.data.notes, *in_time, *search.left_out(), *dict.fromkeys(search.notes)],
    )


def _suppression(name: str, own: CloudSpec) -> dict[str, Any]:
    """The changes to a job with the options `own` that give it just the techniques in `name`."""
    wanted: dict[str, Any] = {}
    for word in name.split("+"):
        if word not in _SUPPRESSIONS or wanted.keys() & _SUPPRESSIONS[word].keys():
            raise InputError(
                f"{_SUPPRESSION} holds {name!r}; expected one of {', '.join(_SUPPRESSIONS)}, or a twirling "
                "and a sequence joined by +."
            )
        wanted |= _SUPPRESSIONS[word]
    if wanted.keys() & _SUPPRESSIONS["twirling"].keys():
        wanted["twirls"] = own.twirls
    cloud = CloudSpec(**wanted)
    differing = [field for field in SUPPRESSING if getattr(cloud, field) != getattr(own, field)]
    return {f"cloud.{field}": getattr(cloud, field) for field in differing}


class _Search:
    def __init__(self, job: Job) -> None:
        self.candidates = Candidates(job)
        self.tried: dict[Job, Candidate] = {}
        self.notes: list[str] = []
        self.winners: dict[str, Candidate] = {}  # by device
        self.obstacles: dict[tuple[str, str], None] = {}  # a device, and why it could not run some setting

    @property
    def affordable(self) -> list[Candidate]:
        return [candidate for candidate in self.tried.values() if not candidate.shortfall]

    def every_device(self, asked: Sequence[str]) -> list[str]:
        """Those in service that can be loaded: from the cloud if the job's is, and else their stand-ins."""
        if len(asked) > 1:
            raise InputError(f"{_DEVICES} holds {EVERY_DEVICE} beside other names. Give one or the other.")
        in_cloud, found = is_cloud(self.candidates.job.device), []
        for name, stand_in in in_service().items():
            device = name if in_cloud else stand_in
            if device is None:
                self.obstacles[name, "No offline stand-in. A job on a cloud device would try it."] = None
                continue
            try:
                _ = self.candidates.variant({"device": device}).believed_device
                found.append(device)
            except HwqnnError as error:
                self.obstacles[device, str(error)] = None
        if not found:
            reasons = dict.fromkeys(reason for _, reason in self.obstacles)
            raise HwqnnError(f"No device answered. {' '.join(reasons)}")
        return found

    def through(self, space: SearchSpace) -> Candidate:
        """Vary one thing at a time about the best so far."""
        job = self.candidates.job
        home = {"device": job.device if job.device in space.devices else space.devices[0]}
        defaults = home | {f"training.{name}": getattr(TrainingSpec(), name) for name in _METHOD + _SIZES}
        axes: dict[str, Sequence[Any]] = {"device": space.devices, "training.start": space.start}
        if job.model.circuit is None and job.model.weights is None:
            axes["model.encoding"] = space.encoding or (job.model.encoding, "linear")
            axes["model.layers"] = sorted(space.layers, key=lambda layers: layers != job.model.layers)
        axes |= {f"training.{name}": getattr(space, name) or ("auto",) for name in _SIZES}
        for name, values in axes.items():  # a misspelt value or device ends the plan before any work
            for value in values:
                device = Job.load(home | {"data": "X"}, {name: value}).device
                _ = self.candidates.variant({"device": device}).believed_device
        suppressions = [_suppression(name, job.cloud) for name in space.suppression or _USUAL_SUPPRESSIONS]
        able = [name for name in space.devices if self.suppresses(name)]
        if space.suppression and not able:
            raise InputError(f"{_SUPPRESSION} needs an IBM device or its stand-in, and the plan has none.")
        if job.training.shots != "exact":  # which no device can run
            self.add(home, "the job as it stands")
        self.add(defaults, DEFAULTS)

        leader = defaults | {name: values[0] for name, values in axes.items()}
        searched: list[Candidate] = []
        for device in dict.fromkeys([home["device"], *space.devices]):
            searched += self.within_budget(leader | {"device": device}, space)
            if sum(not candidate.shortfall for candidate in searched) == _FIRST_DEVICES:
                break
        # A method and an encoding suit each other or not.
        rounds = [("training.start", "model.encoding"), ("model.layers",), ("training.start",)]
        for varied in [*rounds, *((f"training.{name}",) for name in _SIZES), ()]:
            if searched:  # steps that were halved to fit the budget do not carry over
                best = self.best(searched).experiment.job
                leader |= {name: attrgetter(name)(best) for name, values in axes.items() if len(values) > 1}
            if varied == ("training.start",) and leader["training.start"] == "twin":
                continue  # only the twin's start, which is far cheaper, gets a second chance
            names = [name for name in varied if name in axes]
            if names == ["training.steps"] and searched and not space.steps:
                schedule = self.best(searched).experiment.rounds.schedule
                if schedule.gradient != "head":  # which always takes one step
                    axes["training.steps"] = (max(1, schedule.steps // 2), 2 * schedule.steps)
            for values in product(*(axes[name] for name in names)):
                searched += self.within_budget(leader | dict(zip(names, values, strict=True)), space)
        # The best device depends on all the rest. Where shots are dear, only the twin's start may pay.
        finalists = [leader]
        if trained := [candidate for candidate in searched if candidate.experiment.job.trains_start]:
            best = self.best(trained).experiment.job
            finalists.append(leader | {name: attrgetter(name)(best) for name in axes})
        for device, changes in product(space.devices, finalists):
            searched += self.within_budget(changes | {"device": device}, space)
        if on_ibm := [candidate for candidate in searched if candidate.changes["device"] in able]:
            plain = self.best(on_ibm).changes
            for suppression in suppressions:
                self.add(plain | suppression)
        for device in space.devices:
            if own := [
                candidate for candidate in self.tried.values() if candidate.changes["device"] == device
            ]:
                self.winners[device] = self.best(own)
        return self.choice()

    def within_budget(self, changes: dict[str, Any], space: SearchSpace) -> list[Candidate]:
        """The setting, with its steps halved until it is affordable if they are free; or none."""
        candidate = self.add(changes)
        while candidate and candidate.shortfall and not space.steps:
            if (steps := candidate.experiment.rounds.schedule.steps) <= 1:
                break
            candidate = self.add(changes | {"training.steps": steps // 2})
        return [candidate] if candidate else []

    def by_device(self, chosen: Candidate) -> list[DeviceResult]:
        """Every device that was asked for, with its best setting or with the reason that it has none."""
        winners = self.winners | {chosen.changes["device"]: chosen}
        reasons = {device: reason for device, reason in self.obstacles if device not in winners}
        for device, winner in winners.items():
            if winner.shortfall:
                reasons[device] = f"Even its cheapest setting is too dear: {winner.shortfall}."
        able = [winner for winner in winners.values() if not winner.shortfall]
        able.sort(key=lambda winner: (-round(winner.score, 3), winner.preference))
        left_out = (DeviceResult(device=device, note=reason) for device, reason in sorted(reasons.items()))
        return [*map(DeviceResult.of, able), *left_out]

    def left_out(self) -> list[str]:
        """The settings that could not run, on the devices that ran others; or all, if none did."""
        return [
            f"Left out {device} with some settings: {reason}"
            for device, reason in self.obstacles
            if device in self.winners or not self.winners
        ]

    def suppresses(self, device: str) -> bool:
        return can_suppress(self.candidates.variant({"device": device}).believed_device.profile)

    def add(self, changes: dict[str, Any], name: str | None = None) -> Candidate | None:
        """Price a setting and, if it is affordable, give it a first score. None if it cannot run."""
        try:
            candidate = self.candidates.priced(changes)
            candidate = self.tried.get(candidate.experiment.job, candidate)
            if not candidate.shortfall:
                self.score(candidate, FOLDS if name else _FIRST_FOLDS)
        except InputError as error:
            self.obstacles[changes["device"], str(error)] = None
            return None
        self.tried[candidate.experiment.job] = candidate
        if name and candidate.shortfall:
            self.notes.append(f"Left out {name}: {candidate.shortfall}.")
        elif name:
            candidate.names.append(name)
        return candidate

    def score(self, candidate: Candidate, folds: int) -> None:
        if len(candidate.scores) < folds:
            device, price = candidate.changes["device"], candidate.experiment.price
            log.info("Training a setting for %s on %d folds, at %s.", device, folds, price)
            candidate.scores += [
                self.candidates.score(candidate, fold) for fold in range(len(candidate.scores), folds)
            ]

    def best(self, among: list[Candidate]) -> Candidate:
        """The cheapest near the highest score, once every rival has had all folds. Or else the cheapest."""
        affordable = [candidate for candidate in among if not candidate.shortfall]
        if not affordable:
            return min(among, key=_ORDER)
        rivals = affordable[:1]
        while rivals:
            self.score(max(rivals, key=lambda candidate: candidate.score), FOLDS)
            whole = [candidate for candidate in affordable if len(candidate.scores) == FOLDS]
            top = max(whole, key=lambda candidate: fmean(candidate.scores))
            for candidate in affordable:
                candidate.allowance = fmean(top.scores) - fmean(top.scores[: len(candidate.scores)])
            best = min(
                (candidate for candidate in whole if candidate.score >= top.score - TOLERANCE),
                key=_PREFERENCE,
            )
            near = [t for t in affordable if t not in whole and t.score > top.score - _DOUBT]
            rivals = [
                candidate
                for candidate in near
                if candidate.score > top.score or candidate.preference < best.preference
            ]
        return best

    def choice(self) -> Candidate:
        """Only a gain of two standard errors is worth paying more than for the defaults."""
        if not self.tried:
            raise InputError(f"No device can run this job. {' '.join(self.left_out())}")
        chosen = self.best(list(self.tried.values()))
        if chosen.shortfall:
            raise InputError(
                f"No setting is affordable. The cheapest, on {chosen.changes['device']}, would cost "
                f"{chosen.experiment.price}, and {chosen.shortfall}. Raise the budget, or "
                "lower data.train, data.test or the steps."
            )
        usual = next((candidate for candidate in self.affordable if DEFAULTS in candidate.names), chosen)
        gains = [ours - theirs for ours, theirs in zip(chosen.scores, usual.scores, strict=True)]
        if chosen.order > usual.order and fmean(gains) < 2 * stdev(gains) / FOLDS**0.5:
            self.notes.append("A dearer setting scored above the defaults, but by no more than chance.")
            return self.best([candidate for candidate in self.affordable if candidate.order <= usual.order])
        return chosen
