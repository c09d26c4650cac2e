"""The files that the calibration commands read and write."""

import os
from collections.abc import Iterable
from pathlib import Path

from hwqnn.errors import InputError

MAX_CALIBRATIONS = 400  # in one report or one fetch


def expand_folders(sources: Iterable[str]) -> list[str]:
    """A folder stands for its CSV and JSON files. A source that is given twice counts once."""
    found = []
    for source in sources:
        if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
            found.append(source)
            continue
        files = [path for path in Path(source).glob("[!.]*") if path.suffix.lower() in (".csv", ".json")]
        if not files:
            raise InputError(f"The folder {source} holds no .csv or .json file.")
        found += sorted(map(str, files))
    if len(found) > MAX_CALIBRATIONS:
        raise InputError(f"{len(found):,} calibrations were given; a report takes {MAX_CALIBRATIONS}.")
    return list(dict.fromkeys(found))


def check_output(path: Path, sources: Iterable[str]) -> None:
    """Before any work: the file can be written, and is none of the inputs."""
    try:
        existing = next(place for place in (path, *path.absolute().parents) if place.exists())
        if existing == path and any(os.path.isfile(source) and path.samefile(source) for source in sources):  # noqa: PTH113
            raise InputError(f"{path} is an input, and would be overwritten. Choose another place.")
        if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
            raise InputError(
                f"Cannot write {path}: {existing} is in the way, or read-only. Choose another place."
            )
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def write_output(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
