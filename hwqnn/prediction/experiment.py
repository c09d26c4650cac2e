"""A job with its data, model and device, and all that follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.options import check_options, suppressing
from hwqnn.backends.protocol import Cost, Service, Simulator
from hwqnn.backends.registry import is_cloud, linked, load_device, open_backend
from hwqnn.data.dataset import Dataset, Samples, load_samples
from hwqnn.data.inherited import inherited_dataset
from hwqnn.data.preprocessing import Preprocessing
from hwqnn.data.splits import Parts
from hwqnn.devices.device import Device
from hwqnn.devices.noise import CALIBRATED
from hwqnn.errors import InputError, suggestion
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.keys import array_digest, model_document
from hwqnn.execution.wallet import Wallet
from hwqnn.job.identity import cloud_name, device_identity, samples_identity, settings_identity
from hwqnn.job.job import Job
from hwqnn.model.lattice import Graph
from hwqnn.model.model import Model
from hwqnn.model.spec import ModelSpec
from hwqnn.model.storage import from_document
from hwqnn.placement.graph import lattice_graph
from hwqnn.placement.packing import pack
from hwqnn.placement.placement import Placement
from hwqnn.prediction.given import Trained, for_bare_weights, start_weights, trained_model
from hwqnn.prediction.start import check_start, find_start, start_settings
from hwqnn.prediction.waiting import round_wait
from hwqnn.storage import digest, is_file
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import extrapolation_weights, folds_of
from hwqnn.training.methods import method_of, schedule_for, trainer_for
from hwqnn.training.pricing import Pricing
from hwqnn.training.probe import ProbeDesign, design_probe
from hwqnn.training.problem import Problem, Start
from hwqnn.training.rounds import Rounds
from hwqnn.training.schedule import Schedule
from hwqnn.twin.rate import rate_copies

_Part = TypeVar("_Part")
_MOST_SHARED = 256  # parts: more than a plan finds, and few enough that a sweep's do not fill the memory


class Experiment:
    """It never changes. Each part is worked out when it is first needed, and none spends anything.

    `with_` gives a variant. Variants share each slow part whose inputs they share, whichever finds it first.

    Args:
        job: The settings.
        model: A user's circuit, which the job may still give a head or observables.
        device: A device in place of the one that the job names. The job's noise and prices apply to it.
        **given: Parts that stand in for those that the job would lead to, in every variant: `samples`,
            `parts`, `data`, `placement` (with its model and device), `start`, `probe` or `schedule`.
    """

    job: Job
    own_model: Model | None
    own_device: Device | None
    _given: dict[str, Any]

    def __init__(
        self, job: Job, *, model: Model | None = None, device: Device | None = None, **given: Any
    ) -> None:
        job = job.starting_from(model)
        vars(self).update(given, job=job, own_model=model, own_device=device, _given=given)
        if placement := given.get("placement"):
            vars(self).update(model=placement.best.model, device=placement.best.device)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"An Experiment never changes. Use with_({name}=…).")

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name not in ("backend", "_found")}

    def with_(self, changes: Mapping[str, Any] | Job | None = None, **given: Any) -> "Experiment":
        """Under another job, or with some of its dotted fields changed, or with more parts given."""
        job = changes if isinstance(changes, Job) else Job.load(self.job, changes)
        own: dict[str, Any] = {"model": self.own_model, "device": self.own_device}
        variant = Experiment(job, **(own | self._given | given))
        vars(variant)["_found"] = self._found
        return variant

    def pinned(self, **given: Any) -> "Experiment":
        """The same training but for the parts that are `given`: nothing is placed, started or sized anew."""
        names = {"data", "placement", "start", "probe", "schedule"} - given.keys()
        return self.with_(**{name: getattr(self, name) for name in names}, **given)

    @property
    def own_rows(self) -> bool:
        """Whether the rows were given with their split, as an estimator's are."""
        return "parts" in self._given

    @cached_property
    def samples(self) -> Samples:
        """The labelled rows."""
        return self._shared("samples", (), self.job.data, lambda: load_samples(self.job.data))

    @cached_property
    def parts(self) -> Parts:
        """The split of the samples into training, validation and test rows."""
        job, samples = self.job, self.samples
        training = job.training.steps != 0 or job.trains_start
        split = partial(samples.split, job.seed, training=training)
        return self._shared("parts", (samples,), (job.seed, training), split)

    @cached_property
    def data(self) -> Dataset:
        fields = {"encoding", "ansatz", "circuit", "inputs", "weights", "head", "observables"}
        settings = self.job.model.model_dump(include=fields)
        inputs = (self.samples, self.parts, self.own_model)
        return self._shared("data", inputs, settings, lambda: self.dataset(self.parts))

    def dataset(self, parts: Parts, like: Preprocessing | None = None) -> Dataset:
        """The samples as this model takes them, under any split."""
        if self.inherited:
            return inherited_dataset(self.samples, parts, self.inherited.preprocessing, self.inherited.labels)
        data = self._fitted(parts, like)
        return (
            data if self.job.model.weights is None else for_bare_weights(data, self.job.model, self.own_model)
        )

    @cached_property
    def inherited(self) -> Trained | None:
        """The run or saved model that `model.weights` gives."""
        return trained_model(self.job.model)

    @cached_property
    def model(self) -> Model:
        spec = self.job.model_spec(self.own_model)
        build = partial(self._built, spec)
        return self._shared("model", (self.data, self.own_model), (spec, self.graph), build)

    @cached_property
    def graph(self) -> Graph | None:
        """What a built-in lattice stands on. Trained weights bring the graph that they need."""
        spec, execution = self.job.model, self.job.execution
        if spec.ansatz != "lattice" or self.own_model:
            return None
        size = spec.lattice_qubits
        trained = from_document(self.inherited.circuit).graph if self.inherited else None
        if trained and size in ("all", len(trained.qubits)):
            return trained
        if spec.weights is not None and not self.inherited and is_cloud(self.job.device):
            raise InputError(
                f"model.weights is bare numbers, and a lattice on {self.job.device} changes with each "
                "calibration. Give the run's folder or its saved model, which carries its graph."
            )
        if execution.qubits and size not in ("all", len(execution.qubits)):
            raise InputError(f"execution.qubits has {len(execution.qubits)} qubits; model.qubits is {size}.")
        pinned = execution.qubits if self.device.has_chip else None
        return lattice_graph(self.device, pinned or size, execution.exclude)

    @cached_property
    def believed_device(self) -> Device:
        """The device, whether or not the rest of the job suits it."""
        job = self.job
        settings = (job.device, job.noise, job.cloud, job.profile_overrides)
        return self._shared("device", (self.own_device,), settings, partial(device_for, job, self.own_device))

    @cached_property
    def device(self) -> Device:
        if is_cloud(self.job.device):
            self.job.check_suits_cloud()
        check_options(self.job.cloud, self.believed_device.profile, self.believed_device.name)
        return self.believed_device

    @cached_property
    def placement(self) -> Placement:
        job, device = self.job, self.device  # first, since a misspelt name is quick to find
        settings = (job.execution, job.training.shots == "exact", job.forecast.rate_method)
        find = partial(place, job, self.model, device, self.data.train.rows)
        return self._shared("placement", (self.model, device, self.data), settings, find)

    @cached_property
    def calibrated(self) -> Placement:
        """The placement, with the rates that the calibration alone would give it."""
        if self.device.noise == CALIBRATED:
            return self.placement
        return self.placement.rated(replace(self.device, noise=CALIBRATED), self.data.train.rows)

    @cached_property
    def hidden(self) -> Placement:
        """The placement on what an offline device really is, with the rates that it is believed to have."""
        device = hidden_device(self.job, self.device)
        return self.placement.on(replace(device, noise=device.noise.scaled(self.job.mismatch.noise_scale)))

    @cached_property
    def backend(self) -> Simulator | Service:
        job, best = self.job, self.placement.best
        if not best.device.is_cloud:
            best = replace(best, device=hidden_device(job, best.device))
        simulator = "twin" if job.training.shots == "exact" else job.simulator
        return open_backend(best, simulator, job.seed, job.mismatch)

    def executor(
        self, journal: Journal, wallet: Wallet, ceiling: Cost | None = None, detach: bool = False
    ) -> Executor:
        attempts = self.job.cloud.attempts
        return Executor(
            journal, self.device, self.backend, wallet, ceiling=ceiling, detach=detach, attempts=attempts
        )

    @cached_property
    def start(self) -> Start:
        find = partial(find_start, self.job, self.placement, self.data)
        return self._shared("start", (self.placement, self.data), start_settings(self.job, self.model), find)

    @cached_property
    def probe(self) -> ProbeDesign | None:
        if not self.job.execution.probe or self.job.training.shots == "exact" or not self.device.has_chip:
            return None
        design = partial(design_probe, self.placement.best, self.data.train.rows, self.job.seed)
        return self._shared("probe", (self.placement, self.data), self.job.seed, design)

    @cached_property
    def pricing(self) -> Pricing:
        return Pricing(self.placement, folds_of(self.job.execution.mitigation))

    @cached_property
    def problem(self) -> Problem:
        job = self.job
        return Problem(
            job.training,
            self.pricing,
            self.data,
            job.seed,
            job.execution.mitigation,
            trained=job.training.start == "twin" or job.model.weights is not None,
            probe_rows=self.probe.rows if self.probe else 0,
            wait_seconds=round_wait(job.cloud),
        )

    @cached_property
    def rounds(self) -> Rounds:
        """What the run will send. Where that does not depend on the start, none is looked for."""
        schedule = self._given.get("schedule") or schedule_for(self.problem, lambda: self.start)
        return method_of(schedule).rounds_for(self.problem, schedule)

    @cached_property
    def schedule(self) -> Schedule:
        schedule = self.rounds.schedule
        return schedule.with_ridge(self.start.ridge) if self.model.mixed_features else schedule

    @cached_property
    def trainer(self) -> Trainer:
        return trainer_for(self.model, self.data, self.schedule, self.job.seed, self.problem.probe_rows)

    @cached_property
    def price(self) -> Cost:
        return self.pricing.total(self.rounds)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Equal for two experiments that would give the same run."""
        return self.identity_on(simulated=not is_cloud(self.job.device))

    def identity_on(self, *, simulated: bool) -> dict[str, Any]:
        """A simulation also depends on its device's figures, and a run that is paid for only on its name."""
        job, device = self.job, None
        if simulated:
            device = self._shared("figures", (self.device,), (), lambda: device_identity(self.device))
        identity = {
            "settings": settings_identity(job, paid=not simulated),
            "data": self._shared("values", (self.samples,), (), lambda: samples_identity(self.samples)),
            "model": digest(model_document(self.model)) if self.own_model or job.model.circuit else None,
            "device": device or cloud_name(job.device),
        }
        if job.model.weights is not None:
            identity["weights"] = array_digest(start_weights(job, self.model))
        elif self.own_model and self.own_model.start:  # under a new head
            identity["start"] = array_digest(np.array(self.own_model.start))
        if self.inherited and not self._is_scaled_as_if_fitted():
            splits = (self.data.train, self.data.validation, self.data.test)
            scaled = np.vstack([np.hstack([split.rows, split.targets]) for split in splits])
            identity["scaling"] = array_digest(scaled, decimals=7)
        return identity

    def _is_scaled_as_if_fitted(self) -> bool:
        """On a model's own training rows, the model and its bare weights give the same run."""
        try:
            fresh = self._fitted(self.parts).train
        except InputError:
            return False
        pairs = ((fresh.rows, self.data.train.rows), (fresh.targets, self.data.train.targets))
        return all(ours.shape == theirs.shape and np.allclose(ours, theirs) for ours, theirs in pairs)

    def _fitted(self, parts: Parts, like: Preprocessing | None = None) -> Dataset:
        own = self.own_model
        if (own.mixed_features or own.graph) if own else self.job.model.takes_every_column:
            return self.samples.dataset(parts, like, linear=True)
        inputs = self.own_model.features if self.own_model else self.job.model.input_count()
        return self.samples.dataset(parts, like, inputs)

    def _built(self, spec: ModelSpec) -> Model:
        data = self.data
        classes = len(data.labels.classes)
        if self.own_model is None:
            return spec.build(data.features, data.readouts, classes=classes, graph=self.graph)
        own = spec.with_head(self.own_model, data.readouts, classes=classes)
        if own.features != data.features:
            raise InputError(f"model takes {own.features} features, but the data has {data.features}.")
        if not data.labels.suit(own):
            raise InputError(
                f"model has {own.readouts} output(s), but the labels need {data.readouts}. "
                "Give it as many, or let a trained layer combine them with head: linear."
            )
        return own

    @cached_property
    def _found(self) -> dict[tuple[object, ...], tuple[Any, object]]:
        """The parts that any variant has found. Each keeps its inputs alive, and so their ids unique."""
        return {}

    def _shared(
        self, name: str, inputs: tuple[object, ...], settings: object, find: Callable[[], _Part]
    ) -> _Part:
        """What `find` gives, which must depend on nothing but the other parts in `inputs`, and `settings`."""
        key = (name, *map(id, inputs), repr(settings))
        if key not in self._found:
            self._found[key] = (find(), inputs)
            if len(self._found) > _MOST_SHARED:
                del self._found[next(iter(self._found))]
        return self._found[key][0]


def device_for(job: Job, given: Device | None = None) -> Device:
    """The job's device, or the one `given` instead, under the job's noise, prices, limits and options."""
    if given is None:
        given = load_device(job.device, job.cloud)
    elif given.is_cloud and is_cloud(job.device):
        given = linked(given, job.device, job.cloud)
    elif given.is_cloud:  # only its calibration was lent, as for a price
        given = replace(given, link=None)
    device, overrides = suppressing(_as_believed(job, given), job.cloud), job.profile_overrides
    if "row_seconds" in overrides["timing"]:  # each twirl is a row to the device
        overrides["timing"]["row_seconds"] *= device.suppression.twirls
    return device.with_profile(**overrides)


def hidden_device(job: Job, device: Device) -> Device:
    """What an offline device is before any `mismatch`: one draw from the belief, or else its calibration."""
    return replace(device, noise=CALIBRATED) if job.given_mismatch else device.drawn(job.seed)


def _as_believed(job: Job, device: Device) -> Device:
    """With the job's `noise`. A device that brings noise of its own, as a learned file does, keeps it."""
    if job.noise == "calibrated":
        return replace(device, noise=CALIBRATED)
    if job.learned_file is None:
        return device.typical() if device.noise == CALIBRATED else device
    path = Path(job.learned_file).expanduser()
    if not is_file(path):
        hint = suggestion(job.noise, ("typical", "calibrated"))
        raise InputError(f"noise is {job.noise!r}; expected typical, calibrated or a learned file.{hint}")
    believed = device.with_noise_of(load_device(path))
    if device.is_qpu and believed.noise.belief and believed.noise.belief.simulated:
        raise InputError(
            f"noise is {path}, which was learned from a simulation. It says nothing of {device.name}."
        )
    return believed


def place(job: Job, model: Model, device: Device, rows: Floats | None = None) -> Placement:
    """Compile the model for the qubits that the job allows, and rate each copy on the `rows`."""
    execution = job.execution
    folds = folds_of(execution.mitigation)
    if len(folds) > 1 and not device.has_chip:
        raise InputError(
            f"execution.mitigation has zne, but folding adds no noise on {device.name}. Use rescale."
        )
    extrapolation_weights(folds)  # so that a missing Mitiq is found before any work
    count = None if execution.copies == "auto" else execution.copies
    if count is None and job.training.shots == "exact":  # without shots there is nothing to save
        count = 1
    copies = pack(model, device, count, execution.qubits, execution.exclude, max(folds))
    check_start(job, copies[0])
    return Placement(copies, rate_copies(copies, rows, job.forecast.rate_method))
