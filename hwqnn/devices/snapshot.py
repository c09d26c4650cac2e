"""hwqnn's own calibration file: the record as JSON, with a version and any learned noise.

See docs/reference/devices.md.
"""

from dataclasses import replace
from datetime import datetime
from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from hwqnn.devices.belief import Belief, Learned, Prior, Term
from hwqnn.devices.calibration import SYMMETRIC_GATES, Calibration, Coupler, Qubit, part_name
from hwqnn.devices.device import Device, device_of
from hwqnn.devices.noise import CALIBRATED, Noise
from hwqnn.devices.prior import PriorFigures
from hwqnn.devices.readings import Shape, check_size, in_utc
from hwqnn.errors import InputError
from hwqnn.migrations import VERSIONS, upgraded

FORMAT = "hwqnn-calibration"
_PLAIN_VERSION = 1  # earlier releases can read a file without noise, and must refuse one with it

_Fraction = Annotated[float, Field(ge=0, le=1)]


class _Exact(Shape):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Qubit(_Exact):
    id: NonNegativeInt
    t1_us: PositiveFloat
    t2_us: PositiveFloat
    gate_error: _Fraction
    gate_ns: NonNegativeFloat
    misread_0: _Fraction
    misread_1: _Fraction
    readout_ns: NonNegativeFloat
    usable: bool = True


class _Coupler(_Exact):
    qubits: tuple[int, int]
    gate: Literal["cx", "ecr", "cz", "iswap", "rzz", "rxx"]
    error: _Fraction
    gate_ns: NonNegativeFloat
    usable: bool = True


class _Parts(_Exact):
    qubits: list[_Qubit]
    couplers: list[_Coupler]


class _Snapshot(Shape):
    name: str
    provider: str
    date: datetime | None = None
    representative: bool = False
    every_qubit: dict[str, Any] = Field(default_factory=dict)
    every_coupler: dict[str, Any] = Field(default_factory=dict)
    qubits: list[Any]
    couplers: list[Any] | Literal["all"]
    repairs: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()


def to_document(calibration: Calibration) -> dict[str, Any]:
    """Plain JSON data, which `from_document` reads back exactly."""
    return {
        "format": FORMAT,
        "version": _PLAIN_VERSION,
        "name": calibration.name,
        "provider": calibration.provider,
        "date": calibration.date and calibration.date.isoformat(),
        "representative": calibration.representative,
        "qubits": [_stored(qubit, _Qubit) for qubit in calibration.qubits],
        "couplers": [_stored(c, _Coupler) | {"qubits": list(c.qubits)} for c in calibration.couplers],
        "repairs": list(calibration.repairs),
        "assumed": list(calibration.assumed),
    }


def _stored(part: Qubit | Coupler, schema: type[_Exact]) -> dict[str, Any]:
    """The file's schema decides what is written, so a new field of a working class does not change it."""
    return {name: vars(part)[name] for name in schema.model_fields}


def from_document(document: dict[str, Any]) -> Calibration:
    """A part may be a bare id or pair, with its figures in `every_qubit` or `every_coupler`."""
    if document.get("format") != FORMAT:
        raise InputError(f"format is {document.get('format')!r:.40}; expected {FORMAT!r}.")
    snapshot = _Snapshot.read(upgraded("calibration", document, "the calibration"))
    parts = _expand(snapshot)
    repairs = list(snapshot.repairs)
    qubits: dict[int, Qubit] = {}
    for entry in parts.qubits:
        if entry.id in qubits:
            raise InputError(f"{part_name(entry.id)} is listed twice. Keep one entry.")
        if entry.t2_us > 2 * entry.t1_us:
            repairs.append(f"{part_name(entry.id)}: T2 is above 2·T1; lowered to {2 * entry.t1_us:.4g} µs.")
        qubits[entry.id] = replace(Qubit(**dict(entry)), t2_us=min(entry.t2_us, 2 * entry.t1_us))
    couplers: dict[tuple[int, ...], Coupler] = {}
    for listed in parts.couplers:
        name = part_name(*listed.qubits)
        pair = tuple(sorted(listed.qubits)) if listed.gate in SYMMETRIC_GATES else listed.qubits
        if len(set(pair) & qubits.keys()) != 2:
            raise InputError(f"{name} does not join two of the listed qubits.")
        if pair in couplers:
            raise InputError(f"{name} is listed twice. Keep one entry.")
        usable = listed.usable and all(qubits[label].usable for label in pair)
        couplers[pair] = replace(Coupler(**dict(listed)), usable=usable)
    return Calibration(
        snapshot.name,
        snapshot.provider,
        in_utc(snapshot.date),
        tuple(qubits.values()),
        tuple(couplers.values()),
        tuple(repairs),
        snapshot.assumed,
        snapshot.representative,
    )


def _expand(snapshot: _Snapshot) -> _Parts:
    count = len(snapshot.qubits)
    check_size(count, count * (count - 1) // 2 if snapshot.couplers == "all" else len(snapshot.couplers))
    qubits = [snapshot.every_qubit | (q if isinstance(q, dict) else {"id": q}) for q in snapshot.qubits]
    pairs = (
        combinations([q.get("id") for q in qubits], 2) if snapshot.couplers == "all" else snapshot.couplers
    )
    couplers = [snapshot.every_coupler | (c if isinstance(c, dict) else {"qubits": c}) for c in pairs]
    return _Parts.read({"qubits": qubits, "couplers": couplers})


class _Learned(_Exact):
    terms: list[str]
    lean: list[float]
    triangle: list[str]  # each row's numbers with spaces between, or a file would have a million lines


class _Belief(_Exact):
    scale_spread: Annotated[float, Field(gt=0, le=10)]
    unexplained: _Fraction
    hidden: _Fraction
    outputs: NonNegativeInt
    date: AwareDatetime | None
    learned: list[_Learned]
    simulated: bool = False
    prior: PriorFigures


class _Noise(_Exact):
    scale: Annotated[float, Field(ge=0, le=1e6)]
    terms: dict[str, float]
    belief: _Belief | None


class _Counted(Shape):
    counted: tuple[str, ...] = ()


def device_document(device: Device) -> dict[str, Any]:
    """The calibration with the device's noise: a learned file, which `load_device` reads."""
    document = to_document(device.calibration)
    if device.noise == CALIBRATED:
        return document
    # Beside the noise and not in it, since the noise is part of a job's identity.
    counted = {"counted": list(device.noise.counted)} if device.noise.counted else {}
    return document | {"version": VERSIONS["calibration"], "noise": noise_document(device.noise)} | counted


def read_snapshot(document: dict[str, Any]) -> Device:
    """The offline device of a snapshot or a learned file."""
    device = device_of(from_document(document))
    if "noise" not in document:
        return device
    counted = _Counted.read(document).counted
    noise = upgraded("calibration", document, "the calibration")["noise"]
    return replace(device, noise=read_noise(noise, device.calibration, counted))


def noise_document(noise: Noise) -> dict[str, Any]:
    belief = noise.belief and {
        "scale_spread": noise.belief.scale_spread,
        "unexplained": noise.belief.unexplained,
        "hidden": noise.belief.hidden,
        "simulated": noise.belief.simulated,
        "outputs": noise.belief.outputs,
        "date": noise.belief.date and noise.belief.date.isoformat(),
        "prior": noise.belief.prior.model_dump(),
        "learned": [
            {
                "terms": [str(term) for term in group.terms],
                "lean": list(group.lean),
                "triangle": [
                    " ".join(map(str, row[: at + 1])) for at, row in enumerate(group.factor.tolist())
                ],
            }
            for group in noise.belief.learned
        ],
    }
    return {
        "scale": noise.scale,
        "terms": {str(t): value for t, value in noise.terms.items()},
        "belief": belief,
    }


def read_noise(document: Any, calibration: Calibration, counted: tuple[str, ...] = ()) -> Noise:
    """The noise that `noise_document` wrote for this calibration."""
    stored = _Noise.read(document)
    prior = Prior(calibration, stored.belief.prior if stored.belief else PriorFigures())
    known = {str(term): term for term in prior.terms}
    grouped = [name for group in stored.belief.learned for name in group.terms] if stored.belief else []
    for name in (*stored.terms, *grouped):
        if name not in known:
            raise InputError(f"the noise has a term {name!r:.40}, which this chip lacks. Learn it again.")
        if abs(stored.terms.get(name, 0.0)) > 500 * prior.spreads[known[name].kind]:
            raise InputError(f"the noise term {name!r} is impossibly large. Learn it again.")
    terms = {known[name]: value for name, value in stored.terms.items()}
    if stored.belief is None:
        return Noise(stored.scale, terms)
    if len(set(grouped)) < len(grouped):
        raise InputError("the learned noise lists a term twice. Learn it again.")
    groups = tuple(_read_group(group, known) for group in stored.belief.learned)
    fields: dict[str, Any] = dict(stored.belief, learned=groups, counted=counted)
    return Noise(stored.scale, terms, Belief(**fields))


def _read_group(group: _Learned, known: dict[str, Term]) -> Learned:
    damaged = InputError("the learned noise has a damaged covariance. Learn it again.")
    size = len(group.terms)
    try:
        triangle = tuple(map(float, " ".join(group.triangle).split()))
    except ValueError:
        raise damaged from None
    if len(group.lean) != size or len(triangle) != size * (size + 1) // 2:
        raise damaged
    if not all(abs(number) < 100 for number in (*triangle, *group.lean)):
        raise damaged
    return Learned(tuple(known[name] for name in group.terms), tuple(group.lean), triangle)
