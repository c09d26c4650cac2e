"""What every simulator and cloud service is asked, and what it answers."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from operator import add
from typing import Annotated, Literal, Protocol

from pydantic import Field, NonNegativeFloat

from hwqnn.arrays import Floats
from hwqnn.backends.counts import Counts
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device
from hwqnn.devices.suppression import Decoupling, Suppression
from hwqnn.display import dollars, duration
from hwqnn.errors import HwqnnError
from hwqnn.spec import Spec


@dataclass(frozen=True)
class Cost:
    """What work uses of a device, and what that is billed at."""

    shots: int = 0  # executions of the whole chip: rows × shots
    circuits: int = 0  # rows of angles
    submissions: int = 0
    qpu_seconds: float = 0.0
    usd: float = 0.0

    def __str__(self) -> str:
        return f"{dollars(self.usd)} ({self.qpu_seconds:,.0f} QPU seconds, {self.shots:,} shots)"

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*map(add, vars(self).values(), vars(other).values()))

    def __sub__(self, other: "Cost") -> "Cost":
        return self + other.times(-1)

    def times(self, count: int) -> "Cost":
        return Cost(*(count * part for part in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Work:
    """Copies of a circuit side by side on one chip, run for `shots` at each row of angles."""

    copies: tuple[NativeCircuit, ...]
    angles: Floats  # (rows, copies, slots)
    shots: int
    progress: float = 0.0  # the share of the run that is done; simulated drift reads it


class Simulator(Protocol):
    """An offline device. The same key and work always give the same counts."""

    def sample(self, key: str, work: Work) -> Counts: ...


SESSION_IDLE_SECONDS = 60.0  # until IBM ends a session that has no job


class CloudSpec(Spec):
    """Options for cloud devices. Credentials never go here: they come from each vendor's usual places.

    One that would have no effect is refused. An offline device takes those of the one that it stands in for.
    """

    account: str | None = None
    """IBM: the name of a saved account. Braket: the name of an AWS profile."""
    instance: str | None = None
    """IBM: the name or CRN of the instance that is billed. Without one, only a free instance is used."""
    mode: Literal["job", "batch", "session"] = "job"
    """IBM: the execution mode. A session skips the queue between steps, and bills wall-clock time."""
    twirl_gates: bool = False
    """IBM: Pauli-twirl the two-qubit gates, which turns coherent errors into milder random ones, and adds
    pulses. The forecast, the price and offline devices follow this and the next three.
    """
    twirl_readout: bool = False
    """IBM: twirl the measurements, which makes readout errors symmetric."""
    twirls: Annotated[int, Field(ge=1, le=1000)] = 4
    """IBM: the most randomizations among which twirling shares a row's shots. Each is priced as a row. The
    largest number that divides the shots is used, so none are added.
    """
    dynamical_decoupling: Decoupling | None = None
    """IBM: the pulse sequence for idle qubits."""
    region: str | None = None
    """Braket: the AWS region, where the device's ARN does not give one. For SV1 and DM1 it is by default your
    own region if that has them, and else us-east-1.
    """
    bucket: str | None = None
    """Braket: the S3 bucket for results. By default `amazon-braket-<region>-<account>`, which is created at
    the first submission. Braket's service role can write only to names that begin `amazon-braket-`.
    """
    prefix: str = "hwqnn"
    """Braket: the folder in the bucket."""
    queue_minutes: NonNegativeFloat | None = None
    """Each wait, for the forecast of time. By default from the device's queue and windows; offline, 10."""
    attempts: Annotated[int, Field(ge=1, le=10)] = 3
    """How often a row is run before its failures pause the run."""

    @property
    def suppression(self) -> Suppression:
        """The twirling and decoupling that these ask for."""
        twirls = self.twirls if self.twirl_gates or self.twirl_readout else 1
        return Suppression(self.twirl_gates, self.twirl_readout, twirls, self.dynamical_decoupling)

    @property
    def queue_seconds(self) -> float:
        """The wait to assume without asking a device."""
        return 600.0 if self.queue_minutes is None else 60 * self.queue_minutes


JobState = Literal["queued", "running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class Outcome:
    """How a submission ended."""

    counts: Counts | None  # None when it left no result at all
    usage: Cost  # what the vendor says that it used
    failure: str = ""  # the vendor's reason, if it or some of its rows failed
    retryable: bool = True
    deleted: bool = False  # it ran and was billed, but the vendor no longer has all of its result
    killed: bool = False  # it was stopped at its time limit
    final: bool = True  # if not, `Service.final_seconds` will correct the usage
    prepaid: bool = False  # it ran in reserved time, which is paid for apart


@dataclass(frozen=True)
class DeviceStatus:
    online: bool  # accepts submissions
    queue: int
    note: str = ""  # for example, when the next execution window opens
    windows: tuple[tuple[float, float], ...] = ()  # as `clock.after_open_time` takes them
    resumes: float = 0.0  # when an announced pause should end, in seconds since the epoch


@dataclass(frozen=True)
class LiveDevice:
    name: str
    provider: str
    qubits: int
    status: DeviceStatus


@dataclass(frozen=True)
class FreeTime:
    """What is left of an account's allowance of device time. Past it, submissions are held and not run."""

    seconds: float  # infinite where only `units` are known, which have no fixed rate to seconds
    renews: str = ""  # when there will be more, if the vendor says
    units: float | None = None

    def __str__(self) -> str:
        more = f" (more from {self.renews})" if self.renews else ""
        if self.units is not None:
            return f"{self.units:,.2f} resource units left{more}"
        return f"{self.seconds / 60:,.1f} minutes left{more}"

    def beside(self, seconds: float) -> str:
        """Whether a run of so many `seconds` fits, as a sentence."""
        if self.units is not None:
            return f"The account has {self}. They have no fixed rate to the run's {duration(seconds)}."
        verdict = "fits" if seconds <= self.seconds else "does not fit"
        return f"The run's {duration(seconds)} {verdict} the account's {self}."


class Refused(HwqnnError):
    """The service certainly did not store the submission, and will refuse it again."""


class Unavailable(HwqnnError):
    """A passing fault, such as a 5xx or a lost reply. A submission's fate is unknown."""


class Busy(Unavailable):
    """Throttling, or a full quota: the service certainly did not store the submission, and will later."""


class Service(Protocol):
    """A cloud device. Methods raise only `HwqnnError`s, whose text holds no credential.

    An adapter inherits from this, and so may leave out the last four methods.
    """

    device: Device
    idempotent: bool  # whether sending a token again returns the first job instead of making a second
    idle_seconds: float = 0.0  # how long it goes on billing after a job, if this process dies

    @property
    def account(self) -> str:
        """Who is billed. Another account would not see the same jobs."""

    def submit(self, token: str, work: Work, max_seconds: float | None) -> str:
        """Send work that fits one submission, under a unique token of at most 64 characters."""

    def find(self, tokens: Collection[str], since: datetime) -> dict[str, list[str]]:
        """For each token, the ids of the jobs that were sent under it, oldest first."""

    def state(self, job_id: str) -> JobState: ...

    def collect(self, job_id: str, work: Work) -> Outcome:
        """The counts and the usage of a job that has ended, in whatever state."""

    def cancel(self, job_id: str) -> None: ...

    def status(self) -> DeviceStatus: ...

    def calibration(self) -> Calibration:
        """The current calibration, never a cached one."""

    def final_seconds(self, job_id: str) -> float | None:
        """The billed time of a job whose outcome was not final, or None while it still is not."""
        return None

    def free_time(self) -> FreeTime | None:
        """What is left of the account's allowance, or None if it has no limit."""
        return None

    def session_seconds(self, known: list[str], close: bool) -> dict[str, float]:
        """The billed time of the `known` sessions and of any new one. With `close`, all are closed."""
        return {}

    def limit_sessions(self, seconds: float | None) -> None:
        """Set the most that a session may bill if it is opened now."""
        return
