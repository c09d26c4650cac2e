"""Joins the parameters of an estimator or a layer with its `settings`, so that neither is lost."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from hwqnn.errors import InputError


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


def _differ(first: Any, second: Any) -> bool:
    return not np.array_equal(np.asarray(first, dtype=object), np.asarray(second, dtype=object))
