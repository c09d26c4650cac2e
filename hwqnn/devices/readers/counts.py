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
from hwqnn.devices.readers.download import Download, MeasuredCircuits
from hwqnn.devices.readers.ibm.counts import INFO, RESULT, read_job
from hwqnn.errors import InputError

# What a file of another shape than the vendor's raises on the way.
_DAMAGE = (
    ArithmeticError, AttributeError, BadZipFile, EOFError, LookupError, OSError, QiskitError, RuntimeError,
    SyntaxError, TypeError, ValueError, zlib.error,
)  # fmt: skip


def read_counts(path: str | PathLike[str]) -> MeasuredCircuits:
    """Read the circuits and counts in a vendor's files. Nothing in them is executed.

    Args:
        path: An IBM job's `-info.json`, with its `-result.json` beside it; a Braket task's `results.json`;
            or a folder or zip of either, all from one device.

    Returns:
        The circuits that noise can be learned from, with their counts, and why any others were left out.
    """
    place = Path(path).expanduser()
    try:
        with _opened(place) as (download, names):
            for name in names:
                if name.endswith(INFO):
                    read_job(download, name)
                elif not name.endswith(RESULT):
                    read_task(download, name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is damaged, or is no download of IBM's or Braket's results ({cause:.200})."
        ) from None
    if len(download.devices) > 1:
        devices = ", ".join(sorted(download.devices))
        raise InputError(f"{path} holds results of several devices: {devices:.300}. Give those of one.")
    if download.skipped and not download.circuits:
        raise InputError(f"{path} has no circuit to learn from: {'; '.join(download.skipped):.500}.")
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


@contextmanager
def _opened(place: Path) -> Iterator[tuple[Download, list[str]]]:
    """The download, and the names in it to read."""
    if not place.exists():
        raise InputError("there is no such file or folder.")
    files: dict[str, Callable[[], IO[bytes]]]
    if is_zipfile(place):
        with ZipFile(place) as archive:
            files = {name: partial(archive.open, name) for name in archive.namelist()}
            yield Download(files), _documents(files)
        return
    # A Braket program set keeps the results of its programs in a folder beside its own.
    folder = place if place.is_dir() else place.parent
    found = place.rglob("*.json") if place.is_dir() else [place, *folder.glob("*.json")]
    files = {
        file.relative_to(folder).as_posix(): partial(_binary, file)
        for file in (*found, *folder.glob("programs/**/*.json"))
        if file.is_file()
    }
    yield Download(files), _documents(files) if place.is_dir() else [place.name.replace(RESULT, INFO)]


def _documents(files: dict[str, Callable[[], IO[bytes]]]) -> list[str]:
    """macOS adds a hidden file of the same suffix beside each one that it zips."""
    return sorted(name for name in files if name.endswith(".json") and not Path(name).name.startswith("."))


def _binary(file: Path) -> IO[bytes]:
    return file.open("rb")
