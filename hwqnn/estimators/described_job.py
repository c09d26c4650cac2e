"""The job that a classifier's or regressor's parameters describe. Each takes effect or is refused."""

from collections.abc import Mapping, Set
from numbers import Integral
from typing import Any

from sklearn.utils import check_random_state

from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.estimators.parameters import changed_parameters, check_given_once
from hwqnn.job.job import Job, job_on

_PARAMETERS = {
    "data": ("features", "validation", "test", "missing"),
    "model": ("encoding", "qubits", "layers", "input_scaling", "head"),
    "training": (
        "steps",
        "batch",
        "shots",
        "optimizer",
        "learning_rate",
        "l2",
        "ridge",
        "loss",
        "class_weight",
        "gradient",
        "start",
    ),
    "execution": ("copies", "mitigation"),
}
# The field of a job file that each parameter sets.
_FIELDS = {name: f"{section}.{name}" for section, names in _PARAMETERS.items() for name in names}
_FIELDS |= {"simulator": "simulator", "budget": "budget", "random_state": "seed"}
_BUILT_IN = ("encoding", "qubits", "layers", "input_scaling")  # the parameters that describe a circuit
_BESIDE_OWN_MODEL = ("model.head", "model.observables", "model.weights")
# These say how to read a file, and what to take from it.
_FOR_FILES = ("source", "label", "task", "classes", "decimal", "header", "folder")


def described_job(kind: type, attributes: Mapping[str, Any]) -> tuple[Job, Device | None]:
    """From the attributes of an estimator, whose defaults are those of the class `kind`."""
    parameters = {name: attributes[name] for name in _FIELDS}
    settings = dict(attributes["settings"] or {})
    model, seed = attributes["model"], parameters["random_state"]
    check_given_once(kind, parameters, _FIELDS, settings)
    fields = {field: parameters[name] for name, field in _FIELDS.items()}
    fields["training.class_weight"] = parameters["class_weight"] or "none"
    if not isinstance(seed, Integral):
        fields["seed"] = check_random_state(seed).randint(2**31)
    changed = changed_parameters(kind, parameters)
    only_head = settings.get("training.trains") == "head" or (
        model is not None and not model.weight_parameters
    )
    if only_head and "start" not in changed:  # the twin would train the circuit first
        fields["training.start"] = "random"
    if model is not None or "model.circuit" in settings:
        _refuse(set(_BUILT_IN) & set(changed), "beside a model of your own")
        for name in _BUILT_IN:
            del fields[_FIELDS[name]]
    elif settings.get("model.encoding", parameters["encoding"]) == "linear":
        _refuse({"input_scaling"} & set(changed), "under the linear encoding, which always scales")
        del fields["model.input_scaling"]
    if model is not None:
        described = {field for field in settings if field.startswith("model.")}
        _refuse(described - set(_BESIDE_OWN_MODEL), "beside a model of your own")
    _refuse(settings.keys() & {f"data.{name}" for name in _FOR_FILES}, "where fit is given X and y")
    _refuse(settings.keys() & {"device"}, "in settings, since it is a parameter")
    job, device = job_on(attributes["device"], fields | settings)
    job = job.starting_from(model)  # before the split, since scoring sets no rows apart
    if job.data.missing == "drop":
        raise InputError("missing is 'drop', which only a job does. Drop those rows, or use 'impute'.")
    return job, device


def _refuse(names: Set[str], where: str) -> None:
    if names:
        raise InputError(f"{min(names)} has no effect {where}. Remove it.")
