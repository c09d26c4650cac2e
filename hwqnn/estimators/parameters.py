"""Joins the parameters of an estimator or a layer with its `settings`, so that neither is lost."""

import logging
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.errors import InputError
from hwqnn.job.job import Job
from hwqnn.model.model import Model
from hwqnn.prediction.given import start_weights, trained_model

log = logging.getLogger("hwqnn")


def changed_parameters(kind: type, parameters: Mapping[str, Any]) -> list[str]:
    """The names of those that differ from the defaults of the class `kind`."""
    defaults = signature(kind).parameters
    return [name for name, value in parameters.items() if _differ(value, defaults[name].default)]


def check_given_once(
    kind: type, parameters: Mapping[str, Any], fields: Mapping[str, str], settings: Mapping[str, Any]
) -> None:
    """Refuse `settings` that would override a parameter. `fields` has the job's field for each of those."""
    changed = changed_parameters(kind, {name: parameters[name] for name in fields})
    for name, field in fields.items():
        section, _, key = field.partition(".")
        if key and section in settings:
            raise InputError(
                f"settings has the whole section {section!r}, which would replace {name} and its like. "
                f"Give each field by its dotted name, as in {field!r}."
            )
        if name in changed and field in settings and _differ(parameters[name], settings[field]):
            raise InputError(
                f"{name} is {parameters[name]!r:.80}, but settings gives {field} as "
                f"{settings[field]!r:.80}. Remove one."
            )


def checked_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"model is a {type(model).__name__}; expected a Model, as from Model.from_circuit or "
            "Model.lattice."
        )
    return model


def weights_for_raw_rows(job: Job, model: Model) -> Floats:
    """Those of `model.weights`, where rows enter the circuit as they are."""
    weights, trained = start_weights(job, model), trained_model(job.model)
    if trained and trained.preprocessing.fitted_on_training_rows:
        log.warning(
            "The weights are a trained model's, but its scaling is not applied here. Give rows that are "
            "scaled as in training, such as hwqnn.load_model(…).checked(rows).features."
        )
    return weights


def _differ(first: Any, second: Any) -> bool:
    return not np.array_equal(np.asarray(first, dtype=object), np.asarray(second, dtype=object))
