"""A run's folder: its files, and the lock that gives it one owner.

See docs/reference/runs.md.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hwqnn.devices import snapshot
from hwqnn.devices.calibration import Calibration
from hwqnn.errors import InputError, RunStopped
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import MEASUREMENTS, Wallet
from hwqnn.job.job import Job
from hwqnn.records.prediction import Forecast, PredictionRecord, ProbeForecast
from hwqnn.records.result import RunRecord
from hwqnn.records.saved import StoredJob, StoredSetup
from hwqnn.storage import (
    CALIBRATION,
    CANCELLED,
    JOB,
    JOURNAL,
    LOCK,
    PARTIAL,
    PREDICTION,
    PROBE_FORECAST,
    REPORT,
    RESULT,
    SETUP,
    Busy,
    CannotWrite,
    damaged,
    is_file,
    locked,
    read_document,
    write_file,
)

_STARTING = ".starting"  # marks the files beside it as ours, until there is a job


class RunFolder:
    """The stored records of one run. `hwqnn.open_run` is the easier way to them."""

    OURS = (JOB, _STARTING, MEASUREMENTS)

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        """The folder at `path`, which must hold a run."""
        folder = cls(path)
        if not folder.has(JOB):
            raise InputError(
                f"{path} is not a run folder: it has no {JOB}. Give the folder that the run named."
            )
        return folder

    def has(self, name: str) -> bool:
        return is_file(self.path / name)

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Make the folder if need be, and hold it."""
        with claimed(self.path, ours=self.OURS, scratch=(_STARTING,)):
            if not self.has(JOB):
                self.write(_STARTING, "")
            yield

    def is_owned(self) -> bool:
        """Whether another process holds the run."""
        try:
            with locked(self.path, wait=0):
                return False
        except Busy:
            return True
        except CannotWrite:
            return False

    def write(self, name: str, content: str | bytes | dict[str, Any]) -> None:
        try:
            write_file(self.path / name, content)
        except CannotWrite as error:
            if self.has(JOB):
                raise RunStopped("paused", str(error)) from None
            raise

    def save_job(self, stored: StoredJob) -> None:
        self.write(JOB, stored.document())
        (self.path / _STARTING).unlink(missing_ok=True)

    def stored_job(self) -> StoredJob:
        return StoredJob.read("job", self.path / JOB)

    def job(self) -> Job:
        fields = self.stored_job().job
        try:
            return Job.parse(fields)
        except InputError as error:
            raise damaged(self.path / JOB, error) from None

    def wallet(self) -> Wallet:
        """The run's budget, which covers the estimator's or sweep's folder if the run is still in that."""
        path = self.path.resolve()
        root = path.joinpath(*[".."] * self.stored_job().wallet_depth).resolve()
        shared = Wallet(self.job().budget, root)
        return shared if path / JOURNAL in shared.journals() else replace(shared, folder=path)

    def setup(self) -> StoredSetup:
        return StoredSetup.read("setup", self.path / SETUP)

    def calibration(self) -> Calibration:
        """The one that the run was compiled for."""
        document = read_document(self.path / CALIBRATION)
        try:
            return snapshot.from_document(document)
        except InputError as error:
            raise damaged(self.path / CALIBRATION, error) from None

    def prediction(self) -> PredictionRecord:
        return PredictionRecord.read("record", self.path / PREDICTION)

    def probe_forecast(self) -> Forecast | None:
        if not self.has(PROBE_FORECAST):
            return None
        return ProbeForecast.read("record", self.path / PROBE_FORECAST).forecast

    def result(self) -> RunRecord:
        if not self.has(RESULT):
            raise InputError(f"The run in {self.path} has not finished, so it has no {RESULT} yet.")
        return RunRecord.read("record", self.path / RESULT).changed(
            report=str((self.path / REPORT).resolve())
        )

    def journal(self, *, writable: bool = False) -> Journal:
        """It is made before the job is saved. A new, empty one would have the run pay for it all again."""
        if self.has(JOB) and not self.has(JOURNAL):
            raise damaged(self.path / JOURNAL, "without it, what was already paid for is unknown")
        return Journal(self.path / JOURNAL, writable=writable)


@contextmanager
def claimed(
    path: Path, ours: tuple[str, ...], scratch: tuple[str, ...] = (), wait: float | None = 0.2
) -> Iterator[None]:
    """Hold a folder that is new, or has one of `ours`. One left with only `scratch` files is removed."""
    harmless = {LOCK, CANCELLED, *scratch}
    try:
        made = not path.is_dir()
        names = set() if made else {entry.name for entry in path.iterdir() if entry.suffix != PARTIAL}
    except OSError as error:
        raise CannotWrite(f"Cannot write the run folder {path}: {error.strerror}. Choose another.") from None
    if names - harmless and not names & set(ours):
        raise InputError(f"The folder {path} holds other files. Choose a new or empty one.")
    with locked(path, wait):
        try:
            yield
        finally:
            with suppress(OSError):
                if {entry.name for entry in path.iterdir()} <= {LOCK, *scratch}:
                    for name in (*scratch, LOCK):
                        (path / name).unlink(missing_ok=True)
                    if made:
                        path.rmdir()
