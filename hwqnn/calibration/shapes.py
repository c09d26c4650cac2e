"""Vendors' JSON is checked against the few fields that hwqnn reads; the rest is ignored."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hwqnn.errors import InputError


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def read(cls, document: Any) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the content"
        if problem["type"] == "missing":
            raise InputError(f"{where} is missing. Save the whole document again.")
        expected = "Input should be an object" if problem["type"] == "model_type" else problem["msg"]
        raise InputError(f"{where} is {problem['input']!r:.60}. {expected}.")
