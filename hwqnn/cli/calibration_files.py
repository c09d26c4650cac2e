"""The files that the calibration commands read."""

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
