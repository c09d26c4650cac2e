"""The version of each stored format, and all that is needed to open an earlier one.

Everything here works on plain data, so that it does not change when a working class does.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Literal

import numpy as np

from hwqnn.errors import InputError
from hwqnn.storage import damaged

Document = dict[str, Any]
Format = Literal["job", "setup", "record", "model", "circuit", "calibration", "journal"]

VERSIONS: dict[Format, int] = {
    "job": 3,
    "setup": 3,
    "record": 1,  # a prediction, a result or a sweep's cell
    "model": 3,
    "circuit": 1,
    "calibration": 3,
    "journal": 1,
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


# It was in the code, the same for every vendor, and was read off six of IBM's chips.
_FIRST_PRIOR = {
    "scale": 1.7,
    "scale_spread": 0.334,
    "readout": 1.0,
    "readout_spread": 0.0,
    "size_spread": 0.0,
    "tails": 0.0,
    "ageing": 0.0,
    "relaxation": 0.3,
    "dephasing": 0.4,
    "pulse": 0.4,
    "entangler": 0.4,
    "misread_0": 0.8,
    "misread_1": 0.8,
    "over_rotation": 0.01,
    "z": 0.03,
    "zz": 0.02,
    "detuning": 14.0,
    "static_zz": 3.0,
    "fast_drift": 0.0,
    "half_life_days": 2.0,
    "lasting_spreads": 1000.0,
}


def first_prior(provider: str) -> Document:
    return _FIRST_PRIOR | {"chips": 6 if provider == "ibm" else 0}


def _add_prior(owner: Document, provider: str) -> None:
    """To the belief in its noise, whose learned terms are in that prior's units."""
    noise = owner.get("noise")
    if noise and noise["belief"]:
        noise["belief"]["prior"] = first_prior(provider)


def _device_from_2(device: Document) -> None:
    provider = device["profile"]["provider"]
    device["drawn_by_seed_alone"] = True
    device["profile"]["prior"] = first_prior(provider)
    _add_prior(device, provider)


def _calibration_from_2(stored: Document) -> Document:
    _add_prior(stored, stored.get("provider", ""))
    return stored


def _setup_from_2(stored: Document) -> Document:
    """A run keeps its prior, and so an offline one goes on with the hidden device that it began on."""
    _device_from_2(stored["device"])
    return stored


def _model_from_2(stored: Document) -> Document:
    """Its weights have learnt to cancel the errors of that hidden device."""
    if stored["home"]:
        _device_from_2(stored["home"]["device"])
    return stored


# By the format and the version that each step reads.
_STEPS: dict[tuple[Format, int], Callable[[Document], Document]] = {
    ("calibration", 1): lambda stored: stored,  # version 2 only adds learned noise
    ("calibration", 2): _calibration_from_2,
    ("job", 1): _job_from_1,
    ("job", 2): _job_from_2,
    ("setup", 1): _setup_from_1,
    ("setup", 2): _setup_from_2,
    ("model", 1): _model_from_1,
    ("model", 2): _model_from_2,
}


def upgraded_state(saved: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A journal's last step. Version 1 saved one only with its scores."""
    return {"scored": np.array(True)} | saved


def notes_in_state(kind: str, last_state: Callable[[], dict[str, np.ndarray] | None]) -> list[Document]:
    """Version 1 kept a run's corrections with each step, and not among its notes."""
    angles = (last_state() or {}).get("trim_correction", 0) if kind == "corrections" else 0
    return [{"angles": angles}] if np.any(angles) else []
