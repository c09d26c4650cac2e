"""One way to a device, whatever names it, and to each vendor's adapter.

See docs/reference/devices.md.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, NamedTuple, cast

from hwqnn.backends import clock
from hwqnn.backends.protocol import CloudSpec, FreeTime, LiveDevice, Service, Simulator
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device, Link
from hwqnn.devices.profile import device_profiles
from hwqnn.errors import HwqnnError, InputError

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

    from hwqnn.backends.simulated.mismatch import Mismatch
    from hwqnn.backends.simulated.offline import SimulatorName
    from hwqnn.compiler.compiled import CompiledModel


class Adapter(NamedTuple):
    """The ways into one vendor's cloud."""

    connect: Callable[[str, CloudSpec], tuple[Device, Service]]
    devices: Callable[[CloudSpec], list[LiveDevice]]
    past_calibration: Callable[[str, CloudSpec, datetime], Calibration] | None = None


def _ibm() -> Adapter:
    from hwqnn.backends.ibm.account import ibm_calibration, list_ibm
    from hwqnn.backends.ibm.service import connect_ibm

    return Adapter(connect_ibm, list_ibm, ibm_calibration)


def _braket() -> Adapter:
    from hwqnn.backends.braket.service import connect_braket, list_braket

    return Adapter(connect_braket, list_braket)


class Vendor(NamedTuple):
    names: str  # a pattern for its devices, beyond those that have a profile
    adapter: Callable[[], Adapter]  # imports its SDK, which takes over a second


VENDORS = {"ibm": Vendor(r"(?i)ibm_[\w-]*", _ibm), "braket": Vendor(r"arn:.*", _braket)}


def vendor(name: str) -> str | None:
    """Whose cloud a device is in, or None for an offline name or a calibration file."""
    for service, entry in VENDORS.items():
        if re.fullmatch(entry.names, name):
            return service
    if name.startswith("fake_"):  # spares the commonest case the reading of every profile
        return None
    profile = device_profiles().get(name)
    return profile.service if profile else None


def is_cloud(name: str) -> bool:
    """Whether `name` is a cloud device's. It asks no service."""
    return vendor(name) is not None


def load_device(source: "str | PathLike[str] | Device | BackendV2", cloud: CloudSpec | None = None) -> Device:
    """Load a device. It spends nothing.

    Args:
        source: An offline name, a calibration or learned file, a cloud name or ARN, or a Qiskit backend.
        cloud: The account by which to reach a cloud device. By default, the vendor's own default.

    Returns:
        The device. One in the cloud needs credentials, and comes with its current calibration.

    Example:
        >>> import hwqnn
        >>> len(hwqnn.load_device("fake_fez").calibration.qubits)
        156
    """
    if isinstance(source, Device):
        return source
    if isinstance(source, str) and is_cloud(source):
        return connect(source, cloud or CloudSpec())[0]
    if isinstance(source, str | PathLike):
        from hwqnn.devices.catalog import offline_device

        return offline_device(fspath(source))
    if hasattr(source, "target"):
        from hwqnn.devices.readers.qiskit_backend import backend_device

        return backend_device(source)
    raise InputError(
        f"device is {source!r:.80}; expected a device's name, a calibration file or a Qiskit backend."
    )


def linked(device: Device, name: str, cloud: CloudSpec) -> Device:
    """A cloud device that was stored or loaded earlier, to be reached by `name` under these options."""
    return replace(device, link=Link(partial(_open_service, name, cloud)))


def open_backend(
    compiled: "CompiledModel", simulator: "SimulatorName", seed: int, mismatch: "Mismatch | None" = None
) -> Simulator | Service:
    """What runs a compiled model: its device's service, or else the simulator that stands in for it."""
    if compiled.device.is_cloud:
        return cast(Service, compiled.device.connect())
    from hwqnn.backends.simulated.offline import OfflineDevice

    return OfflineDevice(compiled, simulator, seed, mismatch)


def connect(name: str, cloud: CloudSpec) -> tuple[Device, Service]:
    """A cloud device with today's calibration, and the service that runs work on it. Spends nothing."""
    device, service = clock.patiently(partial(_adapter(name).connect, name, cloud))
    return replace(device, link=Link(partial(_open_service, name, cloud), service)), service


def free_time(device: Device) -> FreeTime | None:
    """What is left of the account's allowance on `device`, to set beside a quote, if that can be told."""
    try:
        return cast(Service, device.connect()).free_time() if device.is_cloud else None
    except HwqnnError:
        return None


def live_devices(service: str, cloud: CloudSpec) -> list[LiveDevice]:
    """The devices of one vendor that the user's account can reach, with their status and queue."""
    return clock.patiently(partial(VENDORS[service].adapter().devices, cloud))


def fetch_calibration(name: str, cloud: CloudSpec, at: datetime) -> Calibration:
    """The calibration of a cloud device that was in force `at` a past time."""
    past = _adapter(name).past_calibration
    if past is None:
        raise InputError(
            f"{str(vendor(name)).title()} keeps no past calibrations of {name}. Leave out the date."
        )
    return clock.patiently(partial(past, name, cloud, at))


def _adapter(name: str) -> Adapter:
    service = vendor(name)
    if service is None:
        raise InputError(f"device is {name!r}, which is no cloud device. `hwqnn devices` lists them.")
    return VENDORS[service].adapter()


def _open_service(name: str, cloud: CloudSpec) -> Service:
    return connect(name, cloud)[1]
