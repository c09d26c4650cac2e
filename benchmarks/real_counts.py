"""Public counts from real devices, which lie beside the checkout and are credited in docs/results.md."""

import gzip
import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from qiskit import QuantumCircuit

import hwqnn
from hwqnn.devices.device import Device
from hwqnn.devices.readers.counts import read_counts

FOLDER = Path(__file__).parents[2] / "shared" / "data"
_FEZ_CALIBRATION = "ibm_csv/ibm_fez_calibrations_2026-01-30T12_25_55Z.csv"
# The sets that have a folder each: their author, and the day of their counts.
_FOLDERS = {
    "kernel_fez": ("Ali-Badami", "2026-01-28"),
    "phase_marrakesh": ("IllI", None),
    "swaptest_ourense": ("carstenblank", None),
}


@dataclass(frozen=True)
class CountSet:
    """Circuits that ran at about one time, with their counts, and the nearest calibration."""

    name: str
    author: str
    date: datetime
    device: Device
    circuits: list[QuantumCircuit]
    counts: list[dict[str, int]]
    kinds: list[str]  # `main`, or `readout` for a circuit that only prepares a bit string

    @property
    def vendor(self):
        return self.device.calibration.provider

    @property
    def chip(self):
        return self.device.calibration.name.rpartition("_")[2].lower()

    @property
    def days_old(self):
        """How far the calibration lies from the counts, either way."""
        return abs((self.date - self.device.calibration.date).total_seconds()) / 86400

    def take(self, indices):
        lists = {key: [getattr(self, key)[i] for i in indices] for key in ("circuits", "counts", "kinds")}
        return replace(self, **lists)

    def only(self, kind):
        return self.take([index for index, own in enumerate(self.kinds) if own == kind])


def set_names(folder=FOLDER):
    packed = sorted((folder / "hardware" / "sets").glob("*.json.gz"))
    return [*_FOLDERS, *(path.name.removesuffix(".json.gz") for path in packed)]


def read_set(name, folder=FOLDER):
    if name in _FOLDERS:
        return _read_folder(name, folder)
    stored = json.loads(gzip.decompress((folder / "hardware" / "sets" / f"{name}.json.gz").read_bytes()))
    with TemporaryDirectory() as scratch:  # a CSV's name is all that says its device and its date
        path = Path(scratch) / stored["calibration"]
        path.write_text(stored["calibration_text"], encoding="utf-8")
        device = hwqnn.load_device(path)
    author = stored["source"].removeprefix("github:").partition("/")[0]
    return CountSet(name, author, _moment(stored["date"]), device, *_listed(stored["circuits"]))


def _read_folder(name, folder):
    place, (author, day) = folder / "hardware" / name, _FOLDERS[name]
    if name == "kernel_fez":
        job, device = read_counts(place), hwqnn.load_device(folder / _FEZ_CALIBRATION)
        lists = list(job.circuits), list(job.counts), ["main"] * len(job.counts)
    else:
        device = hwqnn.load_device(place / "calibration.json")
        lists = _listed(json.loads((place / "circuits.json").read_bytes())["circuits"])
    return CountSet(name, author, _moment(day) if day else device.calibration.date, device, *lists)


def _listed(entries):
    circuits = [QuantumCircuit.from_qasm_str(entry["qasm"]) for entry in entries]
    return circuits, [entry["counts"] for entry in entries], [entry.get("kind", "main") for entry in entries]


def _moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def frequencies(counts):
    """P(1) as measured, of shape (circuits, bits), and the shots (circuits, 1). All have as many bits."""
    ones = [sum(n * np.array([bit == "1" for bit in key[::-1]]) for key, n in own.items()) for own in counts]
    shots = np.array([[sum(own.values())] for own in counts])
    return ones / shots, shots
