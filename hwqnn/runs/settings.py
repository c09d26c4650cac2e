"""Which of a job's fields decide a measurement outside a training, so that any other can be refused."""

from collections.abc import Collection, Mapping
from typing import Any

from hwqnn.backends.registry import is_cloud
from hwqnn.errors import InputError
from hwqnn.job.job import Job
from hwqnn.spec import Spec

_SECTIONS = ("simulator", "noise", "seed", "budget", "cloud", "prices", "timing", "limits")
_FIELDS = (
    "execution.copies",
    "execution.qubits",
    "execution.exclude",
    "execution.mitigation",
    "mismatch.noise_scale",
    "mismatch.angle_error",
)
# Steps of a training. Each may be given the value that turns it off, since that is what happens.
_TURNED_OFF = {"execution.probe": False, "forecast.members": 0, "mismatch.drift": 0}


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the fields of a section that is given whole under their own names."""
    fields: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Spec):
            value = value.model_dump(exclude_unset=True)
        if isinstance(value, Mapping) and "." not in name:
            fields |= {f"{name}.{key}": part for key, part in value.items()}
        else:
            fields[name] = value
    return fields


def check_measuring(settings: Mapping[str, Any], also: Collection[str] = ()) -> None:
    """Refuse a setting that would change nothing. The caller itself acts on those in `also`."""
    for field, value in _dotted(settings).items():
        if field == "cloud.queue_minutes":
            raise InputError("cloud.queue_minutes cannot be set here, where no wait is forecast. Remove it.")
        if field == "cloud.mode" and value == "session":
            raise InputError(
                "cloud.mode is 'session', but here each measurement would queue for a session of its own, "
                "and be billed above its price. Remove it."
            )
        if field in (*_FIELDS, *also) or field.partition(".")[0] in _SECTIONS:
            continue
        if field not in _TURNED_OFF or value != _TURNED_OFF[field]:
            raise InputError(
                f"{field} cannot be set here, where it would have no effect. Expected "
                f"{', '.join((*also, *_FIELDS))}, or a field within {', '.join(_SECTIONS)}."
            )


def check_exact(job: Job, shots: str) -> None:
    """Refuse what exact outputs cannot follow. `shots` says how they were asked for."""
    if is_cloud(job.device) or job.simulator != "twin":
        raise InputError(f"shots is {shots}, and only the twin gives exact outputs. Give a number.")
    if job.execution.copies not in (1, "auto"):
        raise InputError(f"copies is {job.execution.copies}, and exact outputs use one. Give shots a number.")


def without_session(job: Job) -> Job:
    """A session saves the queue between a training's steps. Around one measurement, it only costs more."""
    return job.with_({"cloud.mode": "job"}) if job.cloud.mode == "session" else job
