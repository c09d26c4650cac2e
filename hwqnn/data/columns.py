"""How each column of a table becomes numbers."""

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.data.table import Table
from hwqnn.spec import Spec


class Column(Spec):
    """A column of numbers, or of categories that are encoded one-hot."""

    name: str
    categories: tuple[str, ...] = ()
    fill: float | str | None = None
    """What stands in for a missing cell; without it, one is an error."""

    @property
    def width(self) -> int:
        return len(self.categories) or 1


def encode(columns: tuple[Column, ...], table: Table) -> Floats:
    return np.column_stack([table.numbers(column.name) for column in columns])
