"""Offline devices: IBM's snapshots, representative Braket devices, the papers' noise, and users' files.

See docs/reference/devices.md.
"""

import json
import os
import re
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from hwqnn.devices import snapshot
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Depolarizing, Device, device_of
from hwqnn.devices.profile import Profile, device_profiles
from hwqnn.devices.readers.braket.capabilities import capabilities_device
from hwqnn.devices.readers.ibm.csv import read_csv
from hwqnn.devices.readers.ibm.properties import properties_device
from hwqnn.devices.readings import parse_json
from hwqnn.errors import InputError, suggestion
from hwqnn.storage import is_file, packaged
from hwqnn.text_tables import decode

MAX_BYTES = 20_000_000  # the largest real files are under 2 MB


def offline_names() -> list[str]:
    """The names that need neither a file nor an account."""
    return ["ideal", *sorted(_representative() | _ibm_snapshots())]


def in_service() -> dict[str, str | None]:
    """Each cloud QPU that is not retired, with its offline stand-in, or None. The quietest come first."""
    errors: dict[str, float] = {}
    stand_ins: dict[str, str | None] = {}
    for name, profile in device_profiles().items():
        if profile.retired or profile.provider == "simulator":
            continue
        stand_in = f"fake_{name.partition('_')[2]}"
        stand_ins[name] = stand_in if stand_in in offline_names() else None
        if stand_ins[name]:
            errors[name] = median(coupler.error for coupler in offline_device(stand_in).calibration.couplers)
    return {name: stand_ins[name] for name in sorted(stand_ins, key=lambda name: errors.get(name, 1.0))}


def offline_device(name_or_path: str | Path) -> Device:
    """A device that runs on a simulator, from its name or from a calibration file."""
    name = str(name_or_path)
    if name == "ideal":
        return noise_model_device(name, Depolarizing(0.0))
    if name.partition(":")[0] == "depolarizing":
        return noise_model_device(name, _parse_depolarizing(name))
    if name in _representative():
        return replace(read_device(_representative()[name]), name=name)
    if name in _ibm_snapshots():
        return _ibm_snapshot(name)
    path = os.path.expanduser(name)  # noqa: PTH111 - unlike pathlib, this never raises
    if is_file(path):
        return read_device(Path(path))
    if re.search(r"[/\\]|\.[a-zA-Z]+$", name):
        raise InputError(f"device {name!r} is not a file. Give the path of one calibration file.")
    hint = suggestion(name, [*offline_names(), *device_profiles()]) or " `hwqnn devices` lists the names."
    raise InputError(f"device {name!r} is neither a known device nor a calibration file.{hint}")


def noise_model_device(name: str, noise: Depolarizing) -> Device:
    """A device with no chip, which takes a model of any shape."""
    profile = Profile(name=name, provider="simulator")
    return Device(name, profile, Calibration(name, "simulator", None, (), ()), "noise model", noise)


def _parse_depolarizing(name: str) -> Depolarizing:
    match = re.fullmatch(r"depolarizing:\s*((?:\d+\.?\d*|\.\d+)(?:[eE]-?\d+)?)(?:/(layer|gate))?", name)
    if not match or float(match[1]) >= 1:
        raise InputError(
            f"device {name!r} needs a rate from 0 to below 1, "
            "as in depolarizing:0.0025 (each layer) or depolarizing:0.001/gate."
        )
    return Depolarizing(float(match[1]), "gate" if match[2] == "gate" else "layer")


@cache
def _representative() -> dict[str, Path]:
    return {path.stem: path for path in packaged("calibrations").glob("*.json")}


@cache
def _ibm_snapshots() -> dict[str, Path]:
    """Found without importing qiskit-ibm-runtime, which takes over a second."""
    package = find_spec("qiskit_ibm_runtime")
    if package is None or package.origin is None:
        return {}
    folders = (Path(package.origin).parent / "fake_provider" / "backends").glob("*")
    files = {f"fake_{folder.name}": folder / f"props_{folder.name}.json" for folder in folders}
    return {name: path for name, path in files.items() if path.is_file()}


@cache
def _ibm_snapshot(name: str) -> Device:
    path = _ibm_snapshots()[name]
    configuration = json.loads(path.with_name(path.name.replace("props_", "conf_")).read_bytes())
    document = {"properties": json.loads(path.read_bytes()), "configuration": configuration}
    return replace(properties_device(document), name=name)


def read_device(path: Path) -> Device:
    """The device takes the file's name; its calibration keeps the vendor's."""
    try:
        return replace(_parse(_text(path), path), name=path.name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _text(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(
                f"{size / 1e6:,.0f} MB is too large for a calibration; the limit is {MAX_BYTES / 1e6:.0f} MB."
            )
        return decode(path.read_bytes())
    except OSError as error:
        raise InputError(f"the file cannot be read: {error.strerror}.") from None


def _parse(text: str, path: Path) -> Device:
    if not text.strip():
        raise InputError("the file is empty. Save or download it again.")
    if path.suffix.lower() != ".json" and not re.match(r'\s*(\[|"?\{)', text):
        return device_of(read_csv(text, path.stem))
    document = parse_json(text)
    if "format" in document:
        return snapshot.read_snapshot(document)
    if document.keys() & {"braketSchemaHeader", "deviceCapabilities"}:
        return capabilities_device(document, file_name=path.stem)
    if "properties" in document or {"qubits", "gates"} <= document.keys():
        return properties_device(document)
    if "basis_gates" in document:
        raise InputError("this is a backend's configuration, which has no errors. Save backend.properties().")
    raise InputError(
        f"JSON with the keys {', '.join(list(document)[:5]) or 'none'!r:.100} is not a calibration. "
        "Expected IBM's properties, Braket's capabilities or an hwqnn snapshot."
    )
