"""From a source's readings to a complete calibration, with every change listed.

See docs/reference/devices.md.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hwqnn.devices.calibration import SYMMETRIC_GATES, Calibration, Coupler, Qubit, main_gate, part_name
from hwqnn.devices.profile import Profile, profile_for
from hwqnn.devices.readings import CouplerReading, QubitReading, Readings, check_size, in_utc
from hwqnn.errors import InputError

DEAD_ERROR = 0.5  # a coin toss; vendors write 0.5 or 1 for a part that failed its benchmark
FAILED_FIT = 100  # a T2 this many times T1 is no measurement
_LABELS = {
    "t1_us": "T1",
    "t2_us": "T2",
    "gate_error": "gate error",
    "error": "two-qubit error",
    "readout_error": "readout error",
    "misread_0": "P(1|0)",
    "misread_1": "P(0|1)",
    "gate_ns": "gate duration",
    "readout_ns": "readout duration",
}
_UNITS = {"us": " µs", "ns": " ns"}

Parts = dict[str, Any]  # readings by the part's name


def repair(readings: Readings) -> Calibration:
    """A calibration with every figure present and possible, or an `InputError` that names the part."""
    if not readings.qubits:
        raise InputError("the calibration lists no qubits.")
    check_size(len(readings.qubits), len(readings.couplers))
    profile = profile_for(readings.name, readings.provider, main_gate(readings.couplers))
    log = _Log(readings)
    qubits = _repair_qubits(readings.qubits, profile, log)
    couplers = _repair_couplers(readings.couplers, {q.id: q for q in qubits}, profile, log)
    date = in_utc(readings.date)
    return Calibration(
        readings.name, readings.provider, date, qubits, couplers, tuple(log.repairs), tuple(log.assumed)
    )


class _Log:
    """Fills gaps in readings, and remembers what it did."""

    def __init__(self, readings: Readings) -> None:
        self.repairs = list(readings.repairs)
        self.assumed = list(readings.assumed)

    def assume(self, parts: Parts, figure: str, value: float, kind: str) -> None:
        """Use the profile's value if no part has the figure."""
        if parts and not any(getattr(part, figure) for part in parts.values()):
            self.assumed.append(
                f"No {_LABELS[figure]} is given for any {kind}: assumed {_text(figure, value)}."
            )
            for part in parts.values():
                setattr(part, figure, value)

    def fill(self, parts: Parts, figure: str, dead: set[str]) -> None:
        """Give the device's worst value to each part whose figure is missing or 0."""
        known = {name: value for name, part in parts.items() if (value := getattr(part, figure))}
        pool = [value for name, value in known.items() if name not in dead] or known.values()
        worst = min(pool, default=0.0) if figure.endswith("_us") else max(pool, default=0.0)
        for name, part in parts.items():
            if name not in known:
                if name not in dead:
                    self.repairs.append(
                        f"{name}: no {_LABELS[figure]} was measured; "
                        f"used the device's worst, {_text(figure, worst)}."
                    )
                setattr(part, figure, worst)

    def find_dead(self, parts: Parts, figures: Sequence[str]) -> set[str]:
        """The parts that are switched off, or whose error is missing or no better than a coin toss."""
        dead = set()
        for name, part in parts.items():
            faults = [] if part.operational else ["not operational"]
            for figure in figures:
                value = getattr(part, figure)
                if value is None:
                    faults.append(f"no {_LABELS[figure]}")
                    setattr(part, figure, DEAD_ERROR if figure == "readout_error" else 1.0)
                elif value >= DEAD_ERROR:
                    faults.append(f"{_LABELS[figure]} {value:.3g}")
            if faults:
                dead.add(name)
                self.repairs.append(f"{name}: {', '.join(faults)}; marked dead.")
        return dead


def _repair_qubits(readings: dict[int, QubitReading], profile: Profile, log: _Log) -> tuple[Qubit, ...]:
    ids = sorted(readings)
    parts = {part_name(label): _checked(part_name(label), readings[label]) for label in ids}
    for name, part in parts.items():
        if _has_both_misreads(part) and (part.readout_error or 0) < DEAD_ERROR:
            part.readout_error = (part.misread_0 + part.misread_1) / 2
        if part.t1_us and part.t2_us and part.t2_us > FAILED_FIT * part.t1_us:
            log.repairs.append(f"{name}: T2 of {_text('t2_us', part.t2_us)} is a failed fit; ignored.")
            part.t2_us = None
    for figure in ("t1_us", "t2_us", "gate_error", "readout_error"):
        log.assume(parts, figure, getattr(profile.typical, figure), "qubit")
    for figure in ("gate_ns", "readout_ns"):
        log.assume(parts, figure, getattr(profile.timing, figure), "qubit")
    dead = log.find_dead(parts, ("gate_error", "readout_error"))
    for figure in ("t1_us", "t2_us", "gate_error", "readout_error", "gate_ns", "readout_ns"):
        log.fill(parts, figure, dead)

    qubits = []
    for label, (name, part) in zip(ids, parts.items(), strict=True):
        if part.t2_us > 2 * part.t1_us:
            log.repairs.append(
                f"{name}: T2 of {part.t2_us:.4g} µs is above 2·T1; lowered to {2 * part.t1_us:.4g} µs."
            )
            part.t2_us = 2 * part.t1_us
        if not _has_both_misreads(part):
            part.misread_0 = part.misread_1 = part.readout_error
        figures = (part.t1_us, part.t2_us, part.gate_error, part.gate_ns, part.misread_0, part.misread_1)
        qubits.append(Qubit(label, *figures, part.readout_ns, usable=name not in dead))
    return tuple(qubits)


def _has_both_misreads(reading: QubitReading) -> bool:
    """Two zeros are a placeholder."""
    misreads = (reading.misread_0, reading.misread_1)
    return None not in misreads and any(misreads)


def _repair_couplers(
    readings: list[CouplerReading], qubits: dict[int, Qubit], profile: Profile, log: _Log
) -> tuple[Coupler, ...]:
    listings = defaultdict(list)
    for reading in readings:
        first, second = sorted(reading.qubits) if reading.gate in SYMMETRIC_GATES else reading.qubits
        name = part_name(first, second)
        if first == second or first not in qubits or second not in qubits:
            raise InputError(f"{name} does not join two of the listed qubits. Is the file cut short?")
        listings[first, second].append(_checked(name, replace(reading, qubits=(first, second))))
    parts: Parts = {part_name(*pair): _one_gate(listings[pair], log) for pair in sorted(listings)}
    log.assume(parts, "error", profile.typical.coupler_error, "coupler")
    log.assume(parts, "gate_ns", profile.timing.coupler_ns, "coupler")
    dead = log.find_dead(parts, ("error",))
    for name, part in parts.items():
        if name not in dead and not all(qubits[label].usable for label in part.qubits):
            dead.add(name)
            log.repairs.append(f"{name}: joins a dead qubit; marked dead.")
    log.fill(parts, "error", dead)
    log.fill(parts, "gate_ns", dead)
    return tuple(Coupler(c.qubits, c.gate, c.error, c.gate_ns, name not in dead) for name, c in parts.items())


def _one_gate(listings: list[CouplerReading], log: _Log) -> CouplerReading:
    """The best of a pair's gates; a gate that is listed twice keeps its worse error."""
    gates = []
    for gate in dict.fromkeys(listing.gate for listing in listings):
        same = [listing for listing in listings if listing.gate == gate]
        errors = {listing.error for listing in same if listing.error is not None}
        if len(errors) > 1:
            log.repairs.append(f"{part_name(*same[0].qubits)}: listed with different errors; used the worst.")
        gate_ns = max(listing.gate_ns or 0.0 for listing in same)
        operational = all(listing.operational for listing in same)
        gates.append(CouplerReading(same[0].qubits, gate, max(errors, default=None), gate_ns, operational))
    return min(gates, key=lambda gate: (not gate.operational, gate.error or 1.0))


def _checked(name: str, reading: Any) -> Any:
    """A copy in which NaN is a gap. A figure that no device could have is an error."""
    figures: dict[str, float | None] = {}
    for figure, value in vars(reading).items():
        if figure in _LABELS and value is not None:
            is_time = figure[-2:] in _UNITS
            if value < 0 or value > (1e15 if is_time else 1):
                expected = "a positive time" if is_time else "a fraction from 0 to 1"
                raise InputError(f"{name}: {_LABELS[figure]} is {value:g}; expected {expected}.")
            figures[figure] = None if math.isnan(value) else float(value)
    return replace(reading, **figures)


def _text(figure: str, value: float) -> str:
    return f"{value:.4g}{_UNITS.get(figure[-2:], '')}"
