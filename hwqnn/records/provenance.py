"""Where a result came from: when and with what software it ran, and what was decided for it."""

import platform
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata

from pydantic import AwareDatetime

from hwqnn import __version__
from hwqnn.backends import clock
from hwqnn.devices.device import Kind
from hwqnn.execution.journal.journal import Journal
from hwqnn.records.record import Record
from hwqnn.training.spec import MitigationName

_PACKAGES = (
    "qiskit",
    "qiskit-aer",
    "qiskit-ibm-runtime",
    "amazon-braket-sdk",
    "amazon-braket-default-simulator",
    "mitiq",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
)


class _Software(Record):
    """A journal's note that this software took the run up."""

    time: AwareDatetime
    versions: dict[str, str]
    resumed: bool  # whether the run had begun before


class _End(Record):
    time: AwareDatetime


class Provenance(Record):
    """When a run took place, and with which software, as far as its journal says."""

    started: AwareDatetime | None = None
    finished: AwareDatetime | None = None
    first_sent: AwareDatetime | None = None  # to a cloud
    last_sent: AwareDatetime | None = None
    versions: dict[str, list[str]] = {}  # noqa: RUF012 (several, if a package changed before a resume)
    partial: bool = False  # whether it began under a release that recorded no versions

    @classmethod
    def of(cls, journal: Journal) -> "Provenance":
        software = [_Software.checked(note, journal.path) for note in journal.notes("software")]
        ends = [_End.checked(note, journal.path) for note in journal.notes("finished")]
        sent = [_moment(seconds) for seconds in journal.ledger.times_since(0.0)]
        versions: dict[str, list[str]] = {}
        for note in software:
            for package, version in note.versions.items():
                if version not in versions.setdefault(package, []):
                    versions[package].append(version)
        return cls(
            started=software[0].time if software and not software[0].resumed else None,
            finished=ends[0].time if ends else None,
            first_sent=min(sent, default=None),
            last_sent=max(sent, default=None),
            versions=versions,
            partial=software[0].resumed if software else _has_begun(journal),
        )

    @classmethod
    def installed(cls) -> "Provenance":
        """Only the versions, for a result that is the same whenever it is worked out."""
        return cls(versions={package: [version] for package, version in _installed().items()})


def note_software(journal: Journal) -> None:
    """Before training starts or goes on. A resume with the same software adds nothing."""
    noted = journal.notes("software")
    if not noted or noted[-1].get("versions") != _installed():
        note = _Software(time=_moment(clock.now()), versions=_installed(), resumed=_has_begun(journal))
        journal.note("software", note.document())


def note_end(journal: Journal) -> None:
    journal.note("finished", _End(time=_moment(clock.now())).document())


def _has_begun(journal: Journal) -> bool:
    return bool(journal.spent().shots or journal.ledger.open() or journal.steps())


@cache
def _installed() -> dict[str, str]:
    versions = {"hwqnn": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


class Apparatus(Record):
    """Where and how a circuit was measured, in a job or in a PyTorch layer."""

    device: str
    kind: Kind
    simulator: str | None  # None in a cloud
    chip: str  # whose calibration it has
    calibrated: datetime | None
    representative: bool  # whether the calibration was written from median figures
    noise: str  # offline: calibrated, typical or learned
    mismatch: str
    drawn_separately: bool = False  # each output's shots, by an offline device
    qubits: int
    weights: int
    copies: int
    physical_qubits: list[list[int]] = []  # noqa: RUF012 (the vendor's labels, for each copy on a chip)
    two_qubit_gates: int | None = None  # of one copy, as compiled; None where it was not recorded
    rate: float | None = None  # by the calibration
    mitigation: list[MitigationName]
    suppression: list[str]  # the vendor's twirling and decoupling
    corrected: bool = False  # whether learned errors were taken off the angles
    seed: int

    @property
    def simulated(self) -> bool:
        return self.kind != "qpu"


class Design(Apparatus):
    """What a training was, with every `auto` decided: all that a methods paragraph says of it."""

    data: str
    test_data: str | None
    task: str
    classes: int
    columns: int
    components: int | None  # principal ones
    rows: dict[str, int]  # by split
    scored_rows: int  # of the test rows
    test_digest: str  # of their labels, in order
    group: str | None
    time_order: str | None = None  # by what the rows were split in time
    encoding: str | None  # None for a circuit of the user's own, as are the next two
    ansatz: str | None
    layers: int | None
    head: str
    start: str  # random, twin or given
    starts: int
    steps: int
    steps_done: int
    batch: int
    shots: int | None  # None for exact outputs
    final_shots: int | None
    optimizer: str
    gradient: str
    fallback: str = ""  # what happened when the twin failed to predict the device
    loss: str
    class_weighted: bool
    l2: float
    ridge: float | None
    early_stopping: bool


class LayerDesign(Apparatus):
    """All that a methods paragraph says of a PyTorch layer."""

    features: int
    outputs: int
    shots: int
    gradient: str | None  # None if it was never differentiated
