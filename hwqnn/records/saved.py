"""The stored forms of a job, of an experiment's setup and of a trained model.

See docs/reference/runs.md.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, PlainSerializer, PlainValidator, model_validator

from hwqnn.compiler.native import NativeCircuit
from hwqnn.data.labels import Labels
from hwqnn.data.preprocessing import Preprocessing
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Depolarizing, Device
from hwqnn.devices.noise import CALIBRATED
from hwqnn.devices.profile import Profile
from hwqnn.devices.snapshot import noise_document, read_noise
from hwqnn.devices.suppression import UNSUPPRESSED, Suppression
from hwqnn.execution.journal.keys import circuit_document, circuit_from
from hwqnn.migrations import VERSIONS
from hwqnn.model.model import Model
from hwqnn.placement.placement import Placement
from hwqnn.records.record import Record
from hwqnn.training.schedule import Schedule
from hwqnn.twin.rate import Rate

StoredCircuit = Annotated[NativeCircuit, PlainValidator(circuit_from), PlainSerializer(circuit_document)]


class StoredJob(Record):
    version: int = VERSIONS["job"]
    job: dict[str, Any]
    identity: dict[str, Any] | None
    fingerprint: str | None = None  # what an earlier release had in place of an identity
    wallet_depth: Annotated[int, Field(ge=0, le=2)]  # how many folders up the budget's own folder is
    before_time_splits: bool = False  # whether it began under a release that split dated rows at random


class StoredDevice(Record):
    name: str
    cloud: bool
    profile: Profile
    depolarizing: Depolarizing | None
    noise: dict[str, Any] | None = None  # as it was believed to be; None for the calibration alone
    counted: tuple[str, ...] = ()  # the marks of the counts that the noise was learned from
    drawn_by_seed_alone: bool = False
    suppression: Suppression = UNSUPPRESSED

    @classmethod
    def of(cls, device: Device) -> Self:
        return cls(
            name=device.name,
            cloud=device.is_cloud,
            profile=device.profile,
            depolarizing=device.depolarizing,
            noise=None if device.noise == CALIBRATED else noise_document(device.noise),
            counted=device.noise.counted,
            drawn_by_seed_alone=device.drawn_by_seed_alone,
            suppression=device.suppression,
        )

    def device(self, calibration: Calibration | None) -> Device:
        """With no way to its service. A device without a chip needs no `calibration`."""
        if calibration is None:
            empty = Calibration(self.name, "simulator", None, (), ())
            device = Device(
                self.name, self.profile, empty, "noise model", self.depolarizing or Depolarizing(0.0)
            )
        else:
            device = Device(self.name, self.profile, calibration)
        if self.noise is not None:
            device = replace(device, noise=read_noise(self.noise, device.calibration, self.counted))
        device = replace(device, drawn_by_seed_alone=self.drawn_by_seed_alone, suppression=self.suppression)
        return device.in_cloud() if self.cloud else device


class StoredPlacement(Record):
    """An entry for each copy, the best first."""

    circuits: Annotated[tuple[StoredCircuit, ...], Field(min_length=1)]
    rates: tuple[Rate, ...]
    trims: tuple[tuple[FiniteFloat, ...], ...] = ()  # to subtract from the gate angles

    @model_validator(mode="after")
    def _entries_match(self) -> Self:
        first = self.circuits[0]
        sizes = {circuit.slots for circuit in self.circuits} | {len(trims) for trims in self.trims}
        readouts = {len(each.readout) for each in self.circuits} | {
            len(rate.by_readout) for rate in self.rates
        }
        counted = len(self.rates) == len(self.circuits) and len(self.trims) in (0, len(self.circuits))
        if not counted or sizes != {first.slots} or readouts != {len(first.readout)}:
            raise ValueError("its circuits, rates and trims do not fit together")
        return self

    @classmethod
    def of(cls, placement: Placement) -> Self:
        trims = [] if placement.corrections is None else placement.corrections.tolist()
        circuits = [circuit_document(circuit) for circuit in placement.circuits]
        return cls.model_validate({"circuits": circuits, "rates": placement.rates, "trims": trims})

    def fits(self, model: Model) -> bool:
        first = self.circuits[0]
        return (first.slots, len(first.readout)) == (model.angle_map.slots, len(model.readout))

    def placement(self, model: Model, device: Device) -> Placement:
        return Placement.of(
            model, device, self.circuits, self.rates, np.array(self.trims) if self.trims else None
        )


class StoredSetup(Record):
    """With the arrays and the calibration beside it, all that a run needs to resume without its files."""

    version: int = VERSIONS["setup"]
    device: StoredDevice
    model: dict[str, Any]
    placement: StoredPlacement
    schedule: Schedule
    probe_method: str | None
    preprocessing: Preprocessing
    labels: Labels
    data_notes: tuple[str, ...]
    time_order: str | None = None  # by what the rows were split in time

    @model_validator(mode="after")
    def _schedule_can_run(self) -> Self:
        schedule = self.schedule
        counts = [schedule.batch, schedule.repeats, schedule.evaluation_rows]
        descents = 0 if schedule.gradient == "head" else schedule.steps
        if descents:
            counts.append(len(schedule.slots))
        shots = schedule.shots
        if shots:
            counts += [*schedule.evaluations.values(), *schedule.checks.values(), *schedule.probes.values()]
        in_order = shots is None or 0 < shots.fewest <= shots.mean <= shots.most
        if min(counts) < 1 or not in_order or len(schedule.learning_rates) != descents:
            raise ValueError("its schedule's sizes do not fit together")
        return self


class Home(Record):
    """The offline device that a model trained on, so that the model needs no other file."""

    device: StoredDevice
    calibration: dict[str, Any] | None


class SavedModel(Record):
    """It holds no training rows, no path, no account and no budget, so it can be passed on."""

    format: Literal["hwqnn model"] = "hwqnn model"
    version: int = VERSIONS["model"]
    device: str  # where it was trained
    simulated: bool
    settings: dict[str, Any]  # the fields of its job that decide how that device measures
    weights: tuple[FiniteFloat, ...]
    labels: Labels
    preprocessing: Preprocessing
    circuit: dict[str, Any]
    placement: StoredPlacement
    home: Home | None

    def fits(self, model: Model) -> bool:
        """Whether the model suits the weights, the columns, the labels and the compiled circuits."""
        sized = (len(self.weights), self.preprocessing.features) == (model.weights, model.features)
        return sized and self.labels.suit(model) and self.placement.fits(model)
