"""Stores an experiment whole, so that a run resumes without its data file and without compiling again."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Ints
from hwqnn.backends.options import can_suppress
from hwqnn.backends.registry import linked
from hwqnn.data.dataset import SPLITS, Dataset, Split
from hwqnn.devices import snapshot
from hwqnn.devices.device import Device
from hwqnn.model import storage as model_storage
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.folder import RunFolder
from hwqnn.records.saved import StoredDevice, StoredPlacement, StoredSetup
from hwqnn.storage import CALIBRATION, DATA, SETUP, damaged
from hwqnn.training.groups import is_grouping
from hwqnn.training.probe import ProbeDesign
from hwqnn.training.problem import Start


def save_experiment(folder: RunFolder, experiment: Experiment) -> None:
    data = experiment.data
    probe = experiment.probe
    arrays: dict[str, Any] = {"weights": experiment.start.weights}
    for name, split in (("train", data.train), ("validation", data.validation), ("test", data.test)):
        arrays |= {f"{name}_rows": split.rows, f"{name}_targets": split.targets}
        if split.weights is not None:
            arrays[f"{name}_weights"] = split.weights
        if split.times is not None:
            arrays[f"{name}_times"] = split.times.astype(np.int64)
        if data.source_rows is not None:
            arrays[f"{name}_source"] = data.source_rows[name].astype(np.int64)
    if probe:
        arrays |= {"probe_angles": probe.angles}
    packed = BytesIO()
    np.savez(packed, **arrays)
    folder.write(DATA, packed.getvalue())
    if experiment.device.has_chip:
        folder.write(CALIBRATION, snapshot.to_document(experiment.device.calibration))
    stored = StoredSetup(
        device=StoredDevice.of(experiment.device),
        model=model_storage.to_document(experiment.model),
        placement=StoredPlacement.of(experiment.placement),
        schedule=experiment.schedule,
        probe_method=probe.method if probe else None,
        preprocessing=data.preprocessing,
        labels=data.labels,
        data_notes=data.notes,
        time_order=data.time_order,
    )
    folder.write(SETUP, stored.model_dump_json())


def load_experiment(folder: RunFolder) -> Experiment:
    stored = folder.setup()
    model = model_storage.from_document(stored.model)
    device = stored_device(folder)
    placement = stored.placement.placement(model, device)
    suited = stored.preprocessing.features == model.features and stored.labels.suit(model)
    if not (suited and stored.placement.fits(model) and placement.works_on(device)):
        raise damaged(folder.path / SETUP, "its circuits do not fit its model, its data or its calibration")
    if not all(0 <= slot < model.angle_map.slots for slot in stored.schedule.slots):
        raise damaged(folder.path / SETUP, "its schedule shifts angles that the model lacks")
    if not is_grouping(model, stored.schedule.shifts, stored.schedule.slots):
        raise damaged(folder.path / SETUP, "its groups of shifted angles do not fit the model")
    arrays = _Arrays(folder.path / DATA)
    train, validation, test = (arrays.split(name, model.features, stored.labels.readouts) for name in SPLITS)
    numbers = arrays.source_rows()
    data = Dataset(
        train,
        validation,
        test,
        stored.preprocessing,
        stored.labels,
        stored.data_notes,
        source_rows=numbers,
        time_order=stored.time_order,
    )
    probe = None
    if stored.probe_method:
        angles = arrays.get("probe_angles", model.angle_map.slots)
        probe = ProbeDesign(angles.reshape(-1, angles.shape[-1]), stored.probe_method)
    start = Start(arrays.get("weights", model.weights))
    return Experiment(
        folder.job(), data=data, placement=placement, start=start, probe=probe, schedule=stored.schedule
    )


def stored_device(folder: RunFolder) -> Device:
    """The device as the run was compiled for it, whatever has become of it or its file since."""
    stored = folder.setup().device
    device = stored.device(None if stored.depolarizing else folder.calibration())
    if not device.is_cloud:
        return device
    job = folder.job()
    if can_suppress(device.profile):  # the job's options are what is sent, and the profile has their price
        device = replace(device, suppression=job.cloud.suppression)
    return linked(device, job.device, job.cloud)


class _Arrays:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with np.load(path) as file:
                self._arrays = dict(file)
        except (OSError, ValueError, EOFError, BadZipFile, TypeError) as error:
            raise damaged(path, error) from None

    def split(self, name: str, features: int, readouts: int) -> Split:
        rows = self.get(f"{name}_rows", features)
        weights = self.get(f"{name}_weights", len(rows)) if f"{name}_weights" in self._arrays else None
        times = self.get(f"{name}_times", len(rows), np.int64) if f"{name}_times" in self._arrays else None
        return Split(rows, self.get(f"{name}_targets", readouts), weights, times=times)

    def source_rows(self) -> dict[str, Ints] | None:
        """None where the run did not record them."""
        if "train_source" not in self._arrays:
            return None
        return {
            name: self.get(f"{name}_source", len(self._arrays[f"{name}_rows"]), np.int64) for name in SPLITS
        }

    def get(self, name: str, width: int, kind: type = np.float64) -> NDArray[Any]:
        array = self._arrays.get(name)
        if array is None or array.dtype != kind or array.shape[-1:] != (width,):
            raise damaged(self._path, f"{name} is absent or has another shape")
        return array
