"""How work is split at a device's limits, what it costs, and the most that may be spent."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pydantic import NonNegativeFloat, NonNegativeInt

from hwqnn.backends.braket_program import rows_in_a_task
from hwqnn.backends.protocol import Cost
from hwqnn.compiler.native import NativeCircuit
from hwqnn.compiler.suppressed import as_run
from hwqnn.devices.device import Device
from hwqnn.devices.profile import Prices
from hwqnn.errors import InputError
from hwqnn.spec import Spec

# Where nothing stops a submission, the budget must have room for this many times its expected time.
UNBOUNDED_HEADROOM = 10


class Tariff:
    """Sizes and prices the submissions of one set of copies on one device."""

    def __init__(self, device: Device, copies: Sequence[NativeCircuit]) -> None:
        self.device = device
        self.profile = device.profile
        self._copies = tuple(copies)
        self.gates = sum(_counted_gates(copy, device) for copy in copies)
        most = self.profile.limits.max_gates
        if most is not None and self.gates > most:
            raise InputError(
                f"The circuit has {self.gates:,} gates, and {device.name} takes at most {most:,}. "
                "Lower model.layers, model.qubits or execution.copies."
            )
        self.angles = sum(copy.slots for copy in copies)
        timing = self.profile.timing
        self._pause_seconds = (timing.rep_delay_us + timing.reset_us) * 1e-6
        self.shot_seconds = self._pause_seconds + _duration_ns(device, copies) * 1e-9

    def rounds(self, shots: int) -> list[int]:
        """The shots of each pass over the rows: one pass, unless a row may not have so many at once."""
        limits = self.profile.limits
        if shots < limits.min_shots:
            raise InputError(
                f"shots is {shots}, and {self.device.name} takes at least {limits.min_shots}. "
                "Raise it or, in a job, set training.shots and training.evaluation_shots to auto."
            )
        most = min(limits.max_shots, self._most_executions)
        if limits.longest_submission_seconds and self._pause_seconds:
            # Without the circuit's own time, so that a new calibration never changes the rounds.
            most = min(most, int(limits.longest_submission_seconds / self._pause_seconds))
        return shared_out(shots, -(-shots // max(most, 1)))

    def rows_per_submission(self, shots: int) -> int:
        limits = self.profile.limits
        rows = min(limits.max_rows, self._most_executions // shots)
        if limits.max_angles and self.angles:
            rows = min(rows, limits.max_angles // self.angles)
        if self.profile.service == "braket" and rows > 1:
            rows = min(rows, rows_in_a_task(self._copies, tuple(self.profile.native_gates)))
        if limits.longest_submission_seconds and (row_seconds := self.seconds(Cost(shots, 1))):
            rows = min(rows, int(limits.longest_submission_seconds / row_seconds))
        return max(rows, 1)

    def cost(self, rows: int, shots: int, *, rounded: bool = True) -> Cost:
        """The price of `shots` at each of `rows` rows, over as many submissions as that takes."""
        total = Cost()
        for each, passes in Counter(self.rounds(shots)).items():
            size = self.rows_per_submission(each)
            full, rest = divmod(rows, size)
            total += self.submissions(passes * full, size, each)
            if rest:
                total += self.submissions(passes, rest, each)
        if not rounded:  # a straight line, for weighing shots against rows
            total = replace(total, qpu_seconds=self.seconds(total))
        return billed(total, self.profile.prices)

    def submissions(self, count: int, rows: int, shots: int) -> Cost:
        """What `count` submissions of `rows` rows each should use, rounded as the vendor rounds."""
        seconds = self.seconds(Cost(rows * shots, rows, 1))
        if self.profile.timing.whole_seconds:
            seconds = rounded_up(seconds)
        return Cost(count * rows * shots, count * rows, count, count * seconds)

    def seconds(self, usage: Cost) -> float:
        """The device time that so many submissions, rows and shots should take, before any rounding."""
        timing = self.profile.timing
        overhead = usage.submissions * timing.submission_seconds + usage.circuits * timing.row_seconds
        return overhead + usage.shots * self.shot_seconds

    @property
    def _most_executions(self) -> int:
        limits = self.profile.limits
        if limits.max_gate_shots and self.gates:
            return min(limits.max_executions, limits.max_gate_shots // self.gates)
        return limits.max_executions


def price(device: Device, copies: Sequence[NativeCircuit], rows: int, shots: int) -> Cost:
    """The cost of `shots` at each of `rows` rows of angles, split at the device's limits."""
    return Tariff(device, copies).cost(rows, shots)


def margin(device: Device, quote: Cost) -> Cost:
    """What a budget must hold beyond `quote` for the work to be sure to run. It should not be spent.

    A time limit needs a share of the time, and a second for its rounding. A submission that nothing
    stops needs room to run long. Where shots are billed the price is exact, and the margin is nothing.
    """
    if not device.is_cloud or not quote.submissions:
        return Cost()
    profile = device.profile
    seconds = 0.0
    if profile.limits.time_limit:
        seconds = profile.timing.margin * quote.qpu_seconds + 1
    elif profile.timing.unbounded:
        seconds = (UNBOUNDED_HEADROOM - 1) * quote.qpu_seconds / quote.submissions
    return billed(Cost(qpu_seconds=seconds), profile.prices)


def rounded_up(seconds: float) -> float:
    """To a whole second, but not for a rounding error."""
    return float(math.ceil(seconds - 1e-6))


def shared_out(shots: int, rounds: int) -> list[int]:
    """The shots of each round, as equal as can be."""
    return [shots // rounds + (index < shots % rounds) for index in range(rounds)]


def billed(usage: Cost, prices: Prices) -> Cost:
    """`usage`, with its dollars worked out from its seconds, submissions and shots."""
    usd = (
        usage.qpu_seconds * prices.usd_per_second
        + usage.submissions * prices.usd_per_submission
        + usage.shots * prices.usd_per_shot
    )
    return replace(usage, usd=usd)


def _duration_ns(device: Device, copies: Sequence[NativeCircuit]) -> float:
    """Of one shot of all the copies, readout included."""
    calibration = device.calibration
    if not (device.profile.timing.serial_gates and device.has_chip):
        running = (as_run(copy.under(device.suppression), calibration) for copy in copies)
        return max(copy.duration_ns(calibration) for copy in running)
    gates = sum(copy.gate_ns(gate, calibration) for copy in copies for gate in copy.gates)
    return gates + max(calibration.qubit[q].readout_ns for copy in copies for q in copy.measured_qubits)


def _counted_gates(circuit: NativeCircuit, device: Device) -> int:
    """Where rz is not native, it is folded into the phases of other gates."""
    return sum(gate.name != "rz" or "rz" in device.profile.native_gates for gate in circuit.gates)


# A budget equal to the quoted price must hold, in whatever order the prices were added up.
ROUNDING = 1e-9
FORMATS = {"usd": "${:,.2f}", "qpu_seconds": "{:,.1f} QPU seconds", "shots": "{:,} shots"}


class Budget(Spec):
    """Limits on the whole run, retries and evaluations included. A cloud device needs at least one."""

    usd: NonNegativeFloat | None = None
    """US dollars, at the prices in the device's profile."""
    qpu_seconds: NonNegativeFloat | None = None
    """Seconds of device time."""
    shots: NonNegativeInt | None = None
    """Executions of the whole chip: rows of angles × shots."""

    @property
    def is_set(self) -> bool:
        """Whether there is any limit."""
        return any(limit is not None for _, limit in self)

    def exceeded_by(self, cost: Cost) -> str | None:
        """Which limit `cost` passes, in words, or None if it passes none."""
        used = vars(cost)
        for name, limit in self:
            if limit is not None and used[name] > limit * (1 + ROUNDING):
                amount = FORMATS[name]
                return f"{amount.format(used[name])} is over budget.{name} of {amount.format(limit)}"
        return None

    def seconds_left(self, committed: Cost, prices: Prices) -> float | None:
        """The device time that can still be bought, or None if the budget does not bound time."""
        bounds = []
        if self.qpu_seconds is not None:
            bounds.append(self.qpu_seconds - committed.qpu_seconds)
        if self.usd is not None and prices.usd_per_second:
            bounds.append((self.usd - committed.usd) / prices.usd_per_second)
        return min(bounds, default=None)
