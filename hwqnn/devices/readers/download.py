"""A vendor's download of results, read as data and within bounds, and the measured circuits in it."""

import base64
import json
import posixpath
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

from qiskit import QuantumCircuit

from hwqnn.devices.belief import count_mark
from hwqnn.devices.profile import device_profiles
from hwqnn.devices.readings import in_utc
from hwqnn.display import Summarized, moment, plural
from hwqnn.errors import InputError
from hwqnn.storage import digest

MAX_BYTES = 500_000_000  # of all its files and arrays, unpacked
MAX_INSTRUCTIONS = 10_000_000
COUNTED = "that job is counted already"


@dataclass(frozen=True, repr=False)
class MeasuredCircuits(Summarized):
    """Circuits that a device ran, and what it read: the arguments of `hwqnn.learn_noise`.

    Attributes:
        circuits: In native gates on the vendor's qubit labels, with all parameters bound and delays in
            seconds. Each measures at its end only.
        counts: For each circuit, Qiskit's count dict, with classical bit 0 on the right.
        device: The vendor's name for the device, or its ARN.
        date: When the last of them ran, if the files say.
        skipped: How many circuits were left out, for each cause.
        jobs: For each circuit, a mark of the job that ran it.
    """

    circuits: list[QuantumCircuit]
    counts: list[dict[str, int]]
    device: str
    date: datetime | None
    skipped: dict[str, int]
    jobs: list[str]

    def summary(self) -> str:
        shots = sum(sum(counts.values()) for counts in self.counts)
        head = f"{plural(len(self.circuits), 'circuit')}, {shots:,} shots, {self.device}, {moment(self.date)}"
        left_out = [f"Left out {plural(count, 'circuit')}: {why}." for why, count in self.skipped.items()]
        return "\n".join([head, *left_out])


class Unusable(InputError):
    """A sound result from which noise cannot be learned. The message is the cause."""


class TooLarge(InputError):
    """The download as a whole passes a limit, so leaving out one job would not help."""


def check_chip(measured_on: str, chip: str) -> None:
    """A calibration that is named after its file may be of any chip, and is taken on trust."""
    names = {profile.arn: name for name, profile in device_profiles().items()}
    theirs = names.get(measured_on, measured_on)
    both_known = all(name in names.values() or name.startswith(("ibm", "fake_")) for name in (theirs, chip))
    if both_known and theirs.rpartition("_")[2] != chip.rpartition("_")[2]:
        raise Unusable(f"it was measured on {theirs:.80}, and says nothing of {chip}")


class Download:
    """Files by their paths within a folder or a zip, and what the readers have found in them."""

    def __init__(self, files: Mapping[str, Callable[[], IO[bytes]]], chip: str | None) -> None:
        self.files = files
        self._chip = chip
        self.circuits: list[QuantumCircuit] = []
        self.counts: list[dict[str, int]] = []
        self.devices: set[str] = set()  # of the jobs that gave a circuit, as the dates are
        self.dates: set[datetime] = set()
        self.skipped: Counter[str] = Counter()
        self.jobs: list[str] = []
        self._job = ""  # the mark of the job that is being read
        self._device = ""
        self._date: datetime | None = None
        self._earlier: set[str] = set()  # those of the jobs before it that gave a circuit
        self._bytes_left = MAX_BYTES
        self._instructions = 0

    def document(self, name: str) -> Any:
        name = posixpath.normpath(name)
        if name not in self.files:
            raise InputError(f"{name!r:.200} is missing. Keep all the files of a job together.")
        with self.files[name]() as file:
            return json.loads(self._counted(file.read(self._bytes_left + 1)))

    def decoded(self, text: str, *, compressed: bool = True) -> bytes:
        """The bytes that base64 `text` stands for."""
        content = base64.b64decode(text)
        if not compressed:
            return content
        return self._counted(zlib.decompressobj().decompress(content, self._bytes_left + 1))

    def check_device(self, device: str) -> None:
        if self._chip:
            check_chip(str(device), self._chip)

    def begin(self, job_id: str | None, documents: object, device: str, date: str | None) -> None:
        """The circuits that follow are one job's. Without an id, it is known by its `documents`."""
        self._earlier.update(self.jobs[-1:])
        self._job = count_mark(str(job_id or digest(documents)))
        self._device = str(device)
        self._date = in_utc(datetime.fromisoformat(date)) if date else None

    def add(self, circuit: QuantumCircuit, counts: dict[str, int]) -> None:
        if self._job in self._earlier:
            self.skipped[COUNTED] += 1
            return
        self._instructions += 100 + len(circuit)  # an empty circuit takes room too
        if self._instructions > MAX_INSTRUCTIONS:
            raise TooLarge(f"the circuits pass the limit of {MAX_INSTRUCTIONS:,} gates. Give fewer jobs.")
        self.circuits.append(circuit)
        self.counts.append(counts)
        self.jobs.append(self._job)
        self.devices.add(self._device)
        if self._date:
            self.dates.add(self._date)

    def _counted(self, content: bytes) -> bytes:
        if len(content) > self._bytes_left:
            raise TooLarge(f"unpacked, it passes the limit of {MAX_BYTES / 1e6:.0f} MB. Give fewer jobs.")
        self._bytes_left -= len(content)
        return content
