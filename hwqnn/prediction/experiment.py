"""A job with its data, model and device, and all that follows from them."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.protocol import Cost, Service, Simulator
from hwqnn.backends.registry import is_cloud, linked, load_device, open_backend
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.data.dataset import Dataset, Samples, load_samples
from hwqnn.data.inherited import inherited_dataset
from hwqnn.data.preprocessing import Preprocessing
from hwqnn.data.splits import Parts
from hwqnn.devices.device import Device
from hwqnn.devices.noise import CALIBRATED
from hwqnn.display import duration
from hwqnn.errors import Argument, InputError, suggestion
from hwqnn.execution.journal.keys import array_digest, model_document
from hwqnn.execution.wallet import Wallet
from hwqnn.job.identity import ADJUSTABLE, cloud_name, device_identity, samples_identity, settings_identity
from hwqnn.job.job import Job
from hwqnn.migrations import version_1_fingerprint
from hwqnn.model.model import Model
from hwqnn.placement.packing import pack
from hwqnn.placement.placement import Placement
from hwqnn.prediction import automatic
from hwqnn.prediction.given import Trained, start_weights, trained_model, with_scaling_caution
from hwqnn.prediction.price import quote, with_shared_rounds
from hwqnn.prediction.sizes import sized
from hwqnn.prediction.start import Start, find_start
from hwqnn.prediction.twin_steps import twin_schedule, uses_twin
from hwqnn.storage import digest, is_file
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import extrapolation_weights, folds_of
from hwqnn.training.probe import ProbeDesign, design_probe
from hwqnn.training.schedule import Schedule
from hwqnn.twin.rate import estimate_rate

log = logging.getLogger("hwqnn")

_QUIET_SECONDS, _LONGEST_SIMULATION_SECONDS = 30, 24 * 3600


class Experiment:
    """Each part is worked out when it is first needed, and none spends anything.

    A part that is given, or assigned before its first use, replaces the one that the job would lead to.
    `samples` are the labelled rows, and `parts` their split into training, validation and test rows.
    """

    def __init__(
        self,
        job: Job,
        *,
        samples: Samples | None = None,
        parts: Parts | None = None,
        data: Dataset | None = None,
        model: Model | None = None,
        device: Device | None = None,
        placement: Placement | None = None,
    ) -> None:
        self.job = job.starting_from(model)
        self.own_model = model
        self.own_device = device
        self.own_rows = parts is not None
        if samples is not None:
            self.samples = samples
        if parts is not None:
            self.parts = parts
        if data is not None:
            self.data = data
        if placement is not None:
            self.placement = placement
            self.model = placement.best.model
            self.device = placement.best.device

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "backend"}

    @cached_property
    def samples(self) -> Samples:
        return load_samples(self.job.data)

    @cached_property
    def parts(self) -> Parts:
        job = self.job
        return self.samples.split(job.seed, training=job.training.steps != 0 or job.trains_start)

    @cached_property
    def data(self) -> Dataset:
        return self.dataset(self.parts)

    def dataset(self, parts: Parts, like: Preprocessing | None = None) -> Dataset:
        """The samples as this model takes them, under any split."""
        if self.trained:
            return inherited_dataset(self.samples, parts, self.trained.preprocessing, self.trained.labels)
        data = self._fitted(parts, like)
        return data if self.job.model.weights is None else with_scaling_caution(data)

    @cached_property
    def trained(self) -> Trained | None:
        """The run or saved model that `model.weights` gives."""
        return trained_model(self.job.model)

    def _fitted(self, parts: Parts, like: Preprocessing | None = None) -> Dataset:
        linear = self.own_model.mixed_features > 0 if self.own_model else self.job.model.encoding == "linear"
        if linear:
            return self.samples.dataset(parts, like, linear=True)
        inputs = self.own_model.features if self.own_model else self.job.model.input_count()
        return self.samples.dataset(parts, like, inputs)

    @cached_property
    def model(self) -> Model:
        data = self.data
        classes = len(data.labels.classes)
        if self.own_model is None:
            return self.job.model.build(data.features, data.readouts, classes=classes)
        own = self.job.model.with_head(self.own_model, data.readouts, classes=classes)
        if own.features != data.features:
            raise InputError(f"model takes {own.features} features, but the data has {data.features}.")
        if not data.labels.suit(own):
            raise InputError(
                f"model has {own.readouts} output(s), but the labels need {data.readouts}. "
                "Give it as many, or let a trained layer combine them with head: linear."
            )
        return own

    @cached_property
    def device(self) -> Device:
        if is_cloud(self.job.device):
            self.job.check_suits_cloud()
        return device_for(self.job, self.own_device)

    @cached_property
    def placement(self) -> Placement:
        device = self.device  # first, since a misspelt name is quick to find
        return place(self.job, self.model, device, self.data.train.rows)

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
        job = self.job
        simulator = "twin" if job.training.shots == "exact" else job.simulator
        return backend_for(job.with_(simulator=simulator), self.placement)

    @cached_property
    def found_start(self) -> Start:
        start = find_start(self.job, self.placement, self.data)
        if not self.model.angle_map.circuit.is_affine:  # refuse rows outside a domain before any shot
            for split in (self.data.train, self.data.validation, self.data.test):
                self.model.angles(start.weights, split.rows)
        return start

    @cached_property
    def start(self) -> Floats:
        """The weights before the first step on the device."""
        return self.found_start.weights

    @cached_property
    def probe(self) -> ProbeDesign | None:
        if not self.job.execution.probe or self.job.training.shots == "exact" or not self.device.has_chip:
            return None
        return design_probe(self.placement.best, self.data.train.rows, self.job.seed)

    @cached_property
    def schedule(self) -> Schedule:
        job, placement, data = self.job, self.placement, self.data
        training = job.training
        if job.model.weights is not None:  # they are trained already, and want as gentle a schedule
            training = training.model_copy(update={"start": "twin"})
        probe_rows = self.probe.rows if self.probe else 0
        on_twin = uses_twin(training, placement)
        if on_twin:
            schedule = twin_schedule(job, training, placement, data, probe_rows)
        else:
            schedule = automatic.base_schedule(training, placement, data)
        if self.model.mixed_features and self.found_start.ridge is not None:
            schedule = replace(schedule, ridges=(self.found_start.ridge,))
        if not on_twin:
            schedule = sized(job, training, placement, data, schedule, lambda: self.start)
        if probe_rows and not on_twin:
            trainer = Trainer(self.model, data, schedule, job.seed)
            schedule = automatic.with_probes(job, placement, trainer, probe_rows)
        trainer = Trainer(self.model, data, schedule, job.seed)
        return with_shared_rounds(placement, trainer, folds_of(job.execution.mitigation), probe_rows)

    @cached_property
    def trainer(self) -> Trainer:
        return Trainer(self.model, self.data, self.schedule, self.job.seed)

    @cached_property
    def price_parts(self) -> dict[str, Cost]:
        probe_rows = self.probe.rows if self.probe else 0
        return quote(self.placement, self.trainer, folds_of(self.job.execution.mitigation), probe_rows)

    @property
    def price(self) -> Cost:
        return sum(self.price_parts.values(), Cost())

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Equal for two experiments that would give the same run."""
        return self.identity_on(None if is_cloud(self.job.device) else device_identity(self.device))

    def identity_on(self, device: str | None) -> dict[str, Any]:
        """Given the identity of the device that is simulated, or None for a run that is paid for."""
        job = self.job
        identity = {
            "settings": settings_identity(job, paid=device is None),
            "data": self.samples_identity,
            "model": digest(model_document(self.model)) if self.own_model or job.model.circuit else None,
            "device": device or cloud_name(job.device),
        }
        if job.model.weights is not None:
            identity["weights"] = array_digest(start_weights(job.model, self.model))
        elif self.own_model and self.own_model.start:  # under a new head
            identity["start"] = array_digest(np.array(self.own_model.start))
        if self.trained and not self._is_scaled_as_if_fitted():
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

    @cached_property
    def samples_identity(self) -> str:
        return samples_identity(self.samples)

    def version_1_fingerprint(self) -> str:
        """What format version 1 stored in place of an identity."""
        job = self.job
        given = job.model_dump(
            mode="json", exclude={*ADJUSTABLE, *job.profile_overrides}, exclude_defaults=True
        )
        splits = (self.data.train, self.data.validation, self.data.test) if self.own_rows else ()
        rows = [np.hstack([split.rows, split.targets]) for split in splits]
        model = model_document(self.own_model) if self.own_model else None
        return version_1_fingerprint(given, job.profile_overrides, rows, model)

    def check_backend(self) -> None:
        """Before any work: that the backend can serve, and that a simulation will end in good time."""
        backend = self.backend
        if not isinstance(backend, OfflineDevice):
            return
        seconds = backend.seconds(self.price, copies=len(self.placement.copies))
        ways_out = "Lower model.qubits, model.layers, training.steps or training.batch"
        if self.job.simulator != "twin":
            ways_out += ", or set simulator: twin"
        if seconds > _LONGEST_SIMULATION_SECONDS:
            raise InputError(f"Simulating this run would take roughly {duration(seconds)}. {ways_out}.")
        if seconds > _QUIET_SECONDS:
            log.warning("Simulating this run will take roughly %s. %s.", duration(seconds), ways_out)

    def approve(self, wallet: Wallet) -> None:
        """Refuse a run that the wallet cannot pay for, and name settings that it could."""
        wallet.approve(self.device, self.price, "The run", advice=self._advice)

    def _advice(self, fits: Callable[[Cost], bool]) -> str:
        advice = "Raise the budget."
        changes: dict[str, Any] = {}
        for field, value in self._savings():
            changes[field] = value
            cheaper = Experiment(
                self.job.with_(changes), data=self.data, model=self.model, device=self.device
            )
            options = Argument(repr(changes), " ".join(f"--set {name}={to}" for name, to in changes.items()))
            if fits(cheaper.price):
                return f"Raise the budget, or add {options}, which costs {cheaper.price}."
            advice = f"Raise the budget: even {options} costs {cheaper.price}."
        return advice

    def _savings(self) -> Iterator[tuple[str, Any]]:
        """Those that cost the least accuracy first. Each adds to the ones before it."""
        job = self.job
        if job.execution.copies != "auto" and job.execution.qubits is None:
            yield "execution.copies", "auto"
        if job.training.shots != "auto":
            yield "training.shots", "auto"
        if job.training.start != "twin" and job.model.weights is None and self.placement.light:
            yield "training.start", "twin"
        steps = self.schedule.steps
        while steps > 1:
            steps = min(steps // 3, 20) or 1
            yield "training.steps", steps


def device_for(job: Job, given: Device | None = None) -> Device:
    """The job's device, or the one `given` instead, under the job's noise, prices, limits and account."""
    if given is None:
        given = load_device(job.device, job.cloud)
    elif given.is_cloud and is_cloud(job.device):
        given = linked(given, job.device, job.cloud)
    elif given.is_cloud:  # only its calibration was lent, as for a price
        given = replace(given, link=None)
    return _as_believed(job, given).with_profile(**job.profile_overrides)


def hidden_device(job: Job, device: Device) -> Device:
    """What an offline device is before any `mismatch`: one draw from the belief, or else its calibration."""
    return replace(device, noise=CALIBRATED) if job.given_mismatch else device.drawn(job.seed)


def backend_for(job: Job, placement: Placement) -> Simulator | Service:
    best = placement.best
    if not best.device.is_cloud:
        best = replace(best, device=hidden_device(job, best.device))
    return open_backend(best, job.simulator, job.seed, job.mismatch)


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
    return Placement(copies, tuple(estimate_rate(copy, rows, job.forecast.rate_method) for copy in copies))
