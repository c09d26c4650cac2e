"""Finding calibrations by name or folder, and saving a device's history as files. Nothing here spends.

See docs/reference/devices.md.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hwqnn.backends.protocol import CloudSpec
from hwqnn.backends.registry import fetch_calibration, is_cloud, load_device
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device
from hwqnn.devices.snapshot import to_document
from hwqnn.errors import Argument, InputError
from hwqnn.storage import check_writable, write_file

MAX_CALIBRATIONS = 400  # in one report or one fetch
_AT, _SINCE, _EVERY, _OUT = (Argument(name, f"--{name}") for name in ("at", "since", "every", "out"))

log = logging.getLogger("hwqnn")


def load_chip(source: str, cloud: CloudSpec | None = None) -> Device:
    """`load_device`, for callers that need calibrated qubits."""
    device = load_device(source, cloud)
    if not device.has_chip:
        raise InputError(
            f"{source} is a noise model with no chip, so it has no calibration. Try fake_torino."
        )
    return device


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


def save_calibrations(
    device: str,
    out: Path,
    *,
    at: str | None = None,
    since: str | None = None,
    every: int = 24,
    cloud: CloudSpec | None = None,
    advance: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Save a device's calibration, or its history, as files that work as offline devices.

    Args:
        device: An offline name, a calibration file, a cloud name or an ARN.
        out: A folder, or for one calibration a .json file.
        at: An ISO date or time, in UTC unless it says otherwise. By default now.
        since: Where a history that ends at `at` starts.
        every: The hours between the history's entries.
        cloud: The account to ask.
        advance: Called with the number of requests done, and their total.

    Returns:
        The files, newest first. A calibration that was in force at several of the times is saved once.
    """
    moments = _moments(since, at, every)
    one_file = out.suffix.lower() == ".json"
    if (at or since) and not is_cloud(device):
        raise InputError(f"{device} is offline and has one calibration. Leave out {_AT} and {_SINCE}.")
    if one_file and since:
        raise InputError(f"{_OUT} is {out}, but {_SINCE} saves several files. Give a folder.")
    check_writable(out if one_file else out / "calibration.json", [device])
    saved: list[Path] = []
    for done, moment in enumerate(moments, 1):
        try:
            if moment is None:
                calibration = load_chip(device, cloud).calibration
            else:
                calibration = fetch_calibration(device, cloud or CloudSpec(), moment)
        except InputError as error:
            if not saved:
                raise
            log.warning("The history ends here. %s", error)
            break
        path = out if one_file else out / _file_name(calibration)
        if path not in saved:
            check_writable(path, [device])
            write_file(path, to_document(calibration))
            saved.append(path)
        if advance:
            advance(done, len(moments))
    return saved


def _file_name(calibration: Calibration) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", calibration.name)[:80]
    return f"{name}_{calibration.date:%Y-%m-%dT%H_%M_%SZ}.json" if calibration.date else f"{name}.json"


def _moments(since: str | None, at: str | None, every: int) -> list[datetime | None]:
    """Newest first, so that a history which runs out has saved all that there is. None is now."""
    last = _moment(_AT, at) if at else None
    if not since:
        return [last]
    if every < 1:
        raise InputError(f"{_EVERY} is {every}; expected at least 1 hour.")
    end = last or datetime.now(UTC)
    step = timedelta(hours=every)
    count = (end - _moment(_SINCE, since)) // step + 1
    if count < 1:
        raise InputError(f"{_SINCE} is {since}, which is after {_AT}. Swap them.")
    if count > MAX_CALIBRATIONS:
        raise InputError(
            f"{_SINCE} {since} makes {count:,} requests; the limit is {MAX_CALIBRATIONS}. Raise {_EVERY}."
        )
    return [end - index * step for index in range(count)]


def _moment(argument: Argument, text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"{argument} is {text!r}; expected a date such as 2026-05-01 or 2026-05-01T12:00."
        ) from None
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    if moment > datetime.now(UTC):
        raise InputError(f"{argument} is {text}, which is in the future.")
    return moment
