"""The version of each stored format, and all that is needed to open an earlier one.

Everything here works on plain data, so that it does not change when a working class does.
"""

import hashlib
import json
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hwqnn.errors import InputError
from hwqnn.storage import damaged, digest, is_file

Document = dict[str, Any]
Format = Literal["job", "setup", "record", "model", "circuit", "calibration", "journal"]

VERSIONS: dict[Format, int] = {
    "job": 3,
    "setup": 3,
    "record": 1,  # a prediction, a result or a sweep's cell
    "model": 3,
    "circuit": 1,
    "calibration": 2,
    "journal": 1,
}
# By section and field: the defaults of version 1 that have changed since.
_EARLIER_DEFAULTS = {
    ("data", "scaling"): "centred",
    ("training", "batch"): 16,
    ("training", "gradient"): "parameter-shift",
    ("training", "optimizer"): "adam",
}


def check_version(kind: Format, found: object, source: object) -> int:
    """The version `found` in `source`, if this release can read it."""
    if not isinstance(found, int) or not 1 <= found <= VERSIONS[kind]:
        advice = "Upgrade hwqnn." if isinstance(found, int) and found > 0 else "Restore it from a copy."
        raise InputError(
            f"{source} has format version {found!r:.40}; this hwqnn reads up to {VERSIONS[kind]}. {advice}"
        )
    return found


def upgraded(kind: Format, document: Document, source: object) -> Document:
    """`document` in today's format. `source` names it in errors."""
    for version in range(check_version(kind, document.get("version"), source), VERSIONS[kind]):
        try:
            document = _STEPS[kind, version](deepcopy(document)) | {"version": version + 1}
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(str(source), f"it lacks or garbles {error}") from None
    return document


def _job_from_1(stored: Document) -> Document:
    """Its budget was its own share, and its fingerprint still finds it."""
    return {
        "job": stored["job"] | {"noise": "calibrated"},
        "identity": None,
        "fingerprint": stored["fingerprint"],
        "wallet_depth": 0,
    }


def _job_from_2(stored: Document) -> Document:
    """Even dated rows were split at random. The run keeps that split, and its job still finds it."""
    stored["job"]["data"]["split"] = "random"
    return stored | {"before_time_splits": True}


def _setup_from_1(stored: Document) -> Document:
    schedule = stored.pop("plan")
    schedule["gradient"] = "spsa" if schedule.pop("spsa") else "parameter-shift"
    _add_vendor_rules(stored["profile"])
    device = {
        "name": stored.pop("device"),
        "cloud": not stored.pop("simulated"),
        "profile": stored.pop("profile"),
        "depolarizing": stored.pop("depolarizing"),
    }
    placement = {"circuits": stored.pop("circuits"), "rates": stored.pop("rates")}
    return stored | {"device": device, "placement": placement, "schedule": schedule}


def _add_vendor_rules(profile: Document) -> None:
    """These were in the code. The stored times stay, so that the run keeps its price and its settings."""
    if profile["service"] == "ibm":
        profile["limits"] |= {"time_limit": True, "max_angles": 5_000_000, "longest_submission_seconds": 7200}
        profile["timing"] |= {"margin": 0.2}
    elif profile["service"] == "braket":
        profile["limits"] |= {"cancellations_per_second": 2, "searches_per_second": 5}
        if profile["provider"] == "simulator":
            profile["limits"] |= {"max_open": 50, "longest_submission_seconds": 21_600}
            profile["timing"] |= {"unbounded": True}


def _model_from_1(stored: Document) -> Document:
    """It knew its device by name alone."""
    settings = {"noise": "calibrated", "execution": {"mitigation": stored.pop("mitigation")}}
    return stored | {"settings": settings, "home": None}


def _setup_from_2(stored: Document) -> Document:
    """An offline run goes on with the hidden device that it began on."""
    stored["device"]["drawn_by_seed_alone"] = True
    return stored


def _model_from_2(stored: Document) -> Document:
    """Its weights have learnt to cancel the errors of that hidden device."""
    if stored["home"]:
        stored["home"]["device"]["drawn_by_seed_alone"] = True
    return stored


# By the format and the version that each step reads.
_STEPS: dict[tuple[Format, int], Callable[[Document], Document]] = {
    ("calibration", 1): lambda stored: stored,  # version 2 only adds learned noise
    ("job", 1): _job_from_1,
    ("job", 2): _job_from_2,
    ("setup", 1): _setup_from_1,
    ("setup", 2): _setup_from_2,
    ("model", 1): _model_from_1,
    ("model", 2): _model_from_2,
}

# Version 1 named what it paid for by hashing the printed form of these. Such names cannot be turned into
# today's, so they are worked out again and looked for first.
_Gate = namedtuple("Gate", "name wires offset slot")  # type: ignore[name-match]
_Circuit = namedtuple("NativeCircuit", "gates qubits readout slots")  # type: ignore[name-match]
_EXECUTION = ("copies", "probe", "trim", "mitigation", "qubits", "exclude")


def version_1_fingerprint(
    given: Document, overrides: Document, splits: Iterable[np.ndarray], model: Any
) -> str:
    """From a job's settings that are not defaults and, for an estimator, its rows and its own model."""
    fields = deepcopy(given)
    if fields.get("noise") == "calibrated":
        del fields["noise"]
    if fields["data"].get("split") == "random":
        del fields["data"]["split"]
    for (name, field), default in _EARLIER_DEFAULTS.items():
        if fields.get(name, {}).get(field) == default:
            del fields[name][field]
    fields = {name: section for name, section in fields.items() if section != {}}
    for section, key in (
        (fields, "device"),
        (fields["data"], "source"),
        (fields.get("model", {}), "circuit"),
    ):
        if is_file(section.get(key, "")):
            with Path(section[key]).open("rb") as file:
                section[key] = hashlib.file_digest(file, "sha256").hexdigest()
    hashed = hashlib.sha256(json.dumps([fields, overrides], sort_keys=True, default=str).encode())
    for split in splits:
        hashed.update((split.round(6) + 0.0).tobytes())
    if model:
        hashed.update(_description(model).encode())
    return hashed.hexdigest()


def earlier_measurements(
    spellings: Iterable[str],
    source: Document,
    circuits: list[Document],
    angles: np.ndarray,
    shifts: list[int],
    shots: int,
    turns: range,
) -> Iterator[tuple[int, str]]:
    """Each of `turns`, with each key that versions 1 and 2 could have given a measurement at that turn.

    A prediction had turn 0, and a PyTorch layer numbered all its calls from 1. Version 1 knew the device as
    it was spelt. The turn was hashed last, so the rest is hashed only once here.
    """
    copies = tuple(
        _Circuit(_gates(circuit), tuple(circuit["qubits"]), tuple(circuit["readout"]), circuit["slots"])
        for circuit in circuits
    )
    first = [
        _hashed(repr(device), "()", repr(copies), angles, repr(shifts), repr(shots)) for device in spellings
    ]
    table = _hashed(angles).hexdigest()
    fields = {"source": source, "circuits": circuits, "angles": table, "shifts": shifts, "shots": shots}
    second = _hashed(json.dumps(fields, sort_keys=True, default=str).removesuffix("}"))
    for turn in turns:
        for start in first:
            yield turn, _ended(start, str(turn))[:16]
        yield turn, "measurement-" + _ended(second, f', "turn": {turn}}}')[:24]


def earlier_placements(device: str, execution: Document, model: Document) -> tuple[str, str]:
    """The names under which versions 1 and 2 noted, among measurements, where a model was placed."""
    settings = ", ".join(f"{name}={execution[name]!r}" for name in _EXECUTION)
    layout = {name: execution[name] for name in ("copies", "qubits", "exclude", "mitigation")}
    return (
        _digest(repr(device), f"ExecutionSpec({settings})", repr(_description(model))),
        digest({"device": device, "execution": layout, "model": model}),
    )


def version_1_apply_folder(device: str, model: Document, weights: np.ndarray, rows: np.ndarray) -> Path:
    return Path("runs") / f"apply-{_digest(repr(device), repr(_description(model)), weights, rows)[:8]}"


def version_1_query(device: str, seed: int, model: Document, *question: object) -> str:
    asked = (device, seed, _gates(model), model["readout"], *question)
    return f"query-{hashlib.sha256(repr(asked).encode()).hexdigest()[:24]}"


def _gates(document: Document) -> tuple[Any, ...]:
    return tuple(_Gate(name, tuple(wires), offset, slot) for name, wires, offset, slot in document["gates"])


def _description(model: Document) -> str:
    return repr((_gates(model), model["angles"], tuple(model["readout"])))


def _digest(*parts: str | np.ndarray) -> str:
    return _hashed(*parts).hexdigest()[:16]


def _ended(start: "hashlib._Hash", end: str) -> str:
    hashed = start.copy()
    hashed.update(end.encode())
    return hashed.hexdigest()


def _hashed(*parts: str | np.ndarray) -> "hashlib._Hash":
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else (part.round(7) + 0.0).tobytes())
    return hashed
