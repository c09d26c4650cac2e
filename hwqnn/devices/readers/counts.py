"""Counts that a device has already measured, from its vendor's files."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, is_zipfile

from qiskit.exceptions import QiskitError

from hwqnn.devices.readers.braket.counts import read_task
from hwqnn.devices.readers.download import Download, MeasuredCircuits, TooLarge, Unusable
from hwqnn.devices.readers.ibm.counts import INFO, RESULT, read_job
from hwqnn.errors import InputError

_Files = dict[str, Callable[[], IO[bytes]]]
# What a file of another shape than the vendor's raises on the way.
_DAMAGE = (
    ArithmeticError, AttributeError, BadZipFile, EOFError, LookupError, OSError, QiskitError, RuntimeError,
    SyntaxError, TypeError, ValueError, zlib.error,
)  # fmt: skip


def read_counts(path: str | PathLike[str], chip: str | None = None) -> MeasuredCircuits:
    """Read the circuits and counts in a vendor's files. Nothing in them is executed.

    Args:
        path: An IBM job's `-info.json`, with its `-result.json` beside it; a Braket task's `results.json`;
            or a folder or zip of either.
        chip: A name such as `ibm_fez`. The jobs of other devices are then left out.

    Returns:
        The circuits that noise can be learned from, with their counts, and why any others were left out.
    """
    place = Path(path).expanduser()
    try:
        with _opened(place) as (files, names):
            download = Download(files, chip)
            for name in names:
                _read(download, name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} {_damaged(error)}.") from None
    if len(download.devices) > 1:
        devices = ", ".join(sorted(download.devices))
        raise InputError(
            f"{path} holds results of several devices: {devices:.300}. Give those of one, or name its chip."
        )
    if download.skipped and not download.circuits:
        raise Unusable(f"{path} has no circuit to learn from: {'; '.join(download.skipped):.500}.")
    if not download.circuits:
        raise InputError(
            f"{path} holds no counts. Expected an IBM job's {INFO} with its {RESULT}, or Braket's results."
        )
    date = max(download.dates, default=None)
    return MeasuredCircuits(
        download.circuits,
        download.counts,
        download.devices.pop(),
        date,
        dict(download.skipped),
        download.jobs,
    )


def _read(download: Download, name: str) -> None:
    """One job. If it is damaged, the others are still worth reading."""
    try:
        if name.endswith(INFO):
            read_job(download, name)
        elif not name.endswith(RESULT):
            read_task(download, name)
    except TooLarge:
        raise
    except InputError as error:
        download.skipped[f"in {name!r:.200}, {str(error).rstrip('.')}"] += 1
    except _DAMAGE as error:
        download.skipped[f"{name!r:.200} {_damaged(error)}"] += 1


def _damaged(error: Exception) -> str:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return f"is damaged, or is no download of IBM's or Braket's results ({cause:.200})"


@contextmanager
def _opened(place: Path) -> Iterator[tuple[_Files, list[str]]]:
    """The download's files, and the names among them to read."""
    if not place.exists():
        raise InputError("there is no such file or folder.")
    files: _Files
    if is_zipfile(place):
        with ZipFile(place) as archive:
            files = {name: partial(archive.open, name) for name in archive.namelist()}
            yield files, _documents(files)
        return
    # A Braket program set keeps the results of its programs in a folder beside its own.
    folder = place if place.is_dir() else place.parent
    found = place.rglob("*.json") if place.is_dir() else [place, *folder.glob("*.json")]
    files = {
        file.relative_to(folder).as_posix(): partial(_binary, file)
        for file in (*found, *folder.glob("programs/**/*.json"))
        if file.is_file()
    }
    yield files, _documents(files) if place.is_dir() else [place.name.replace(RESULT, INFO)]


def _documents(files: _Files) -> list[str]:
    """macOS adds a hidden file of the same suffix beside each one that it zips."""
    return sorted(name for name in files if name.endswith(".json") and not Path(name).name.startswith("."))


def _binary(file: Path) -> IO[bytes]:
    return file.open("rb")
