"""The base of the JSON documents that a run stores."""

import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

VERSION = 1


class Record(BaseModel):
    """A number that is not finite is stored as null."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def document(self) -> dict[str, Any]:
        return json.loads(self.model_dump_json())

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Interval(Record):
    """An estimate and its 95% confidence interval."""

    low: float
    value: float
    high: float

    @classmethod
    def around(cls, value: float, error: float) -> "Interval":
        """From a standard error."""
        return cls(low=value - 1.96 * error, value=value, high=value + 1.96 * error)
