"""What a device is like apart from today's calibration, and the packaged profile for each name.

See docs/reference/devices.md.
"""

import datetime
import re
from functools import cache
from typing import Any

import yaml
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from hwqnn.devices.prior import PriorFigures
from hwqnn.errors import InputError, suggestion
from hwqnn.spec import Spec
from hwqnn.storage import packaged


class Limits(Spec):
    min_shots: PositiveInt = 1
    """The fewest shots for one row of angles."""
    max_shots: PositiveInt = 10_000_000
    """For one row of angles."""
    max_rows: PositiveInt = 100_000
    """In one submission: the size of a Braket program set, or 1 where there are none."""
    max_executions: PositiveInt = 10_000_000
    """Rows × shots in one submission."""
    max_gates: PositiveInt | None = None
    """In one circuit."""
    max_gate_shots: PositiveInt | None = None
    """Gates × shots in one submission."""
    max_angles: PositiveInt | None = None
    """In one submission's table."""
    longest_submission_seconds: PositiveFloat | None = None
    """Longer work is split."""
    time_limit: bool = False
    """Whether a submission takes a limit in whole seconds, at which it is stopped and yields nothing."""
    max_open: PositiveInt | None = None
    """Submissions that are queued or running at once."""
    submissions_per_minute: PositiveInt | None = None
    """The fastest that submissions may be sent."""
    cancellations_per_second: PositiveFloat | None = None
    """The fastest that they may be cancelled."""
    searches_per_second: PositiveFloat | None = None
    """The fastest that they may be searched for."""


class Prices(Spec):
    date: datetime.date | None = None
    """When the prices were last checked."""
    usd_per_second: NonNegativeFloat = 0.0
    """For each second of device time."""
    usd_per_submission: NonNegativeFloat = 0.0
    """For each job or task."""
    usd_per_shot: NonNegativeFloat = 0.0
    """For each shot of each row."""


class Timing(Spec):
    """Device time = submission_seconds + rows × (row_seconds + shots × (rep_delay + reset + circuit))."""

    submission_seconds: NonNegativeFloat = 0.0
    """The fixed time of each submission."""
    row_seconds: NonNegativeFloat = 0.0
    """The fixed time of each row of angles."""
    rep_delay_us: NonNegativeFloat = 0.0
    """The delay between shots, in microseconds."""
    reset_us: NonNegativeFloat = 0.0
    """The reset before each shot, in microseconds."""
    whole_seconds: bool = False
    """Whether each submission's time is rounded up to a second."""
    serial_gates: bool = False
    """Whether gates run one after another, as in an ion trap, so that copies take turns."""
    margin: NonNegativeFloat = 0.0
    """The share by which a time limit must exceed the estimate."""
    unbounded: bool = False
    """Whether the bill is for run time that no limit bounds, as on a cloud simulator."""
    queued_seconds: NonNegativeFloat = 20.0
    """The wait assumed for each submission ahead in the queue, since vendors give only its length."""
    gate_ns: NonNegativeFloat = 0.0
    """A one-qubit gate's duration in nanoseconds, where a calibration has none."""
    coupler_ns: NonNegativeFloat = 0.0
    """Likewise, a two-qubit gate's."""
    readout_ns: NonNegativeFloat = 0.0
    """Likewise, a measurement's."""


class Typical(Spec):
    """Median figures, assumed for a calibration that lacks one of them on every qubit."""

    t1_us: PositiveFloat = 50.0
    t2_us: PositiveFloat = 30.0
    gate_error: PositiveFloat = 0.002
    coupler_error: PositiveFloat = 0.02
    readout_error: PositiveFloat = 0.04


class Profile(Spec):
    name: str
    provider: str
    service: str | None = None
    """The vendor whose cloud it is in, as `backends.registry` names it."""
    arn: str | None = None
    description: str = ""
    qubits: PositiveInt | None = None
    retired: bool = False
    """Kept so that the device's old calibration files still read."""
    native_gates: tuple[str, ...] = ()
    """The vendor's names."""
    limits: Limits = Limits()
    prices: Prices = Prices()
    timing: Timing = Timing()
    typical: Typical = Typical()
    prior: PriorFigures = PriorFigures()

    @property
    def free_rotation(self) -> bool:
        """Whether one pulse can turn by any angle, and not just by π/2 or π."""
        return "prx" in self.native_gates or self.provider == "simulator"


# The profile that stands in for a device that has none: by provider and two-qubit gate, then by provider.
_STAND_INS = {
    ("ibm", "cx"): "ibm-cx",
    ("ibm", "ecr"): "ibm-ecr",
    ("ibm", None): "ibm",
    ("iqm", None): "iqm_garnet",
    ("rigetti", "iswap"): "rigetti_ankaa",
    ("rigetti", None): "rigetti_cepheus",
    ("ionq", "rxx"): "ionq_aria",
    ("ionq", None): "ionq_forte",
    ("aqt", None): "aqt_ibex",
    ("oqc", None): "oqc_lucy",
    ("simulator", None): "sv1",
}
_ARN = re.compile(r"arn:aws[\w-]*:braket:[\w-]*:\d*:device/(qpu|quantum-simulator)/([\w-]+)/[\w.-]+")


@cache
def device_profiles() -> dict[str, Profile]:
    """The profiles of single cloud devices, retired ones included."""
    names = sorted(path.stem for path in packaged("backends").glob("*.yaml"))
    return {name: _load(name) for name in names if not re.fullmatch(r"ibm(-\w+)?", name)}


def profile_for(name_or_arn: str, provider: str | None = None, gate: str | None = None) -> Profile:
    """The device's own profile, or else that of a like device under this name.

    `provider` and `gate` (the couplers') say what a calibration knows of a device with any other name.
    """
    known = device_profiles()
    for profile in known.values():
        if name_or_arn in (profile.name, profile.arn) and provider in (None, profile.provider):
            return profile
    arn = _ARN.fullmatch(name_or_arn)
    if arn:
        provider = provider or (arn[2] if arn[1] == "qpu" else "simulator")
    elif provider is None and name_or_arn.startswith(("ibm_", "ibmq_")):
        provider = "ibm"
    if provider is None:
        hint = suggestion(name_or_arn, known) or " `hwqnn devices` lists them."
        raise InputError(f"device {name_or_arn!r} is not a known cloud device.{hint}")
    stand_in = _STAND_INS.get((provider, gate)) or _STAND_INS.get((provider, None))
    if stand_in is None:
        # Another vendor's Qiskit backend: no price is known, and durations are a transmon's.
        return Profile(name=name_or_arn, provider=provider, timing=_load("ibm-cx").timing)
    own = {"name": name_or_arn, "arn": arn[0] if arn else None, "description": "", "qubits": None}
    # IBM has retired every chip that runs cx or ecr; elsewhere a like device's retirement says nothing.
    return _load(stand_in).model_copy(update=own | ({} if provider == "ibm" else {"retired": False}))


@cache
def _load(name: str) -> Profile:
    return Profile.parse(_fields(name) | {"name": name})


def _fields(name: str) -> dict[str, Any]:
    """A file's fields, laid over those of the profile that it `extends`, key by key in each section."""
    fields = yaml.safe_load((packaged("backends") / f"{name}.yaml").read_text(encoding="utf-8"))
    base = _fields(fields.pop("extends")) if "extends" in fields else {}
    return base | {
        key: base.get(key, {}) | value if isinstance(value, dict) else value for key, value in fields.items()
    }
