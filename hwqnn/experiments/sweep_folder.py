"""A sweep's folder: a result for each finished cell, named by its job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hwqnn.errors import InputError
from hwqnn.experiments.cell import CellResult
from hwqnn.records.folder import RunFolder


class SweepFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).resolve()
        self.simulated_runs, self.cloud_runs = self.path / "simulated", self.path / "cloud"
        self._cells = RunFolder(self.path / "cells")

    @contextmanager
    def owned(self) -> Iterator[None]:
        try:
            if self.path.is_dir() and any(self.path.iterdir()) and not self._cells.path.is_dir():
                raise InputError(
                    f"The sweep folder {self.path} holds other files. Choose a new or empty one."
                )
            self._cells.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is running the sweep in {self.path}. Wait for it.") from None
        except OSError as error:
            raise InputError(
                f"Cannot write the sweep folder {self.path}: {error.strerror}. Choose another."
            ) from None
        with lock:
            yield

    def result(self, key: str) -> CellResult | None:
        name = f"{key}.json"
        return CellResult.model_validate(self._cells.read(name)) if self._cells.has(name) else None

    def save(self, key: str, result: CellResult) -> None:
        self._cells.write(f"{key}.json", result.model_dump_json())

    def write(self, name: str, text: str) -> Path:
        RunFolder(self.path).write(name, text)
        return self.path / name
