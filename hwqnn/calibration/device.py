"""A device: its profile and one calibration."""

from dataclasses import dataclass
from typing import Literal

from hwqnn.calibration.profile import Profile
from hwqnn.calibration.record import Calibration


@dataclass(frozen=True)
class Depolarizing:
    """The papers' noise: global depolarizing at `rate`, after each layer or each rotation."""

    rate: float
    per: Literal["layer", "gate"] = "layer"


@dataclass(frozen=True)
class Device:
    name: str
    profile: Profile
    calibration: Calibration
    simulated: bool = True  # false only for a device reached through its cloud service
    # Set for `ideal` (rate 0), `depolarizing:…` and cloud simulators. These have no
    # qubits or couplers in their calibration, and take a model of any shape as it is.
    depolarizing: Depolarizing | None = None
