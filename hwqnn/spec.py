"""The base of every section of a job file or profile."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hwqnn.errors import InputError, suggestion


class Spec(BaseModel):
    """Frozen settings in which a misspelt key is an error with a suggestion."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_slips(cls, fields: Any) -> Any:
        for key, value in fields.items() if isinstance(fields, dict) else ():
            if key not in cls.model_fields:
                inside = [
                    f" Did you mean '{name}.{key}'?"
                    for name, field in cls.model_fields.items()
                    if key in getattr(field.annotation, "model_fields", ())
                ]
                hint = (
                    "".join(inside[:1])
                    or suggestion(str(key), cls.model_fields)
                    or f" Use: {', '.join(cls.model_fields)}."
                )
                raise ValueError(f"unknown key {key!r}.{hint}")
            # YAML reads yes and no as booleans, which pydantic would take for 1 and 0.
            if isinstance(value, bool) and "bool" not in str(cls.model_fields[key].annotation):
                raise ValueError(
                    f"{key} is {value}, but it is no yes-or-no setting. Give a number, or quote a name."
                )
        return fields

    @classmethod
    def parse(cls, fields: Any) -> Self:
        """Validate `fields`, raising an `InputError` that names the first bad one."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(_describe(error, fields)) from None


def _describe(error: ValidationError, fields: Any) -> str:
    problems = error.errors()
    first = problems[0]
    path = _path(first["loc"], fields)
    if first["type"] == "missing":
        return f"{'.'.join(map(str, first['loc']))} is missing. Add it."
    if first["type"] == "value_error":
        return f"{path}: {first['ctx']['error']}" if path else str(first["ctx"]["error"])
    # A union reports once for each of its alternatives.
    expected = [
        p["msg"].removeprefix("Input should be ") for p in problems if _path(p["loc"], fields) == path
    ]
    if first["type"] == "model_type":
        expected = [
            f"a mapping of keys to values, as in {path}.KEY=VALUE" if path else "a mapping of keys to values"
        ]
    return f"{path or 'The content'} is {first['input']!r:.80}; expected {', or '.join(expected)}."


def _path(location: tuple[int | str, ...], fields: Any) -> str:
    """The part of a pydantic location that names the user's keys, without union tags."""
    keys = []
    for key in location:
        if not (isinstance(fields, dict) and key in fields):
            break
        keys.append(str(key))
        fields = fields[key]
    return ".".join(keys)
