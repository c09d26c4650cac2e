"""Named columns, as every source gives them, before any is taken for numbers or categories."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints
from hwqnn.data.cells import cell_numbers, cell_texts, is_blank
from hwqnn.errors import InputError, suggestion


@dataclass(frozen=True, eq=False)
class Table:
    """A column holds numbers, with NaN for a missing one, or is an object array of text."""

    origin: str
    columns: dict[str, NDArray[Any]]
    row_numbers: Ints  # as the user would count them: a text file's lines, or an array's indices
    decimal: str = "."
    named: bool = True  # false where the names are only positions

    @classmethod
    def of_matrix(cls, origin: str, matrix: NDArray[Any], names: list[str] | None = None) -> "Table":
        columns = dict(zip(names or map(str, range(matrix.shape[1])), matrix.T, strict=True))
        return cls(origin, columns, np.arange(len(matrix)), named=names is not None)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: NDArray[Any]) -> "Table":
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def match(self, name: str) -> str | None:
        """The column called `name`, whatever its letter case and spacing."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if _plain(column) == _plain(name)]
        return alike[0] if len(alike) == 1 else None

    def find(self, name: str, field: str) -> str:
        if (column := self.match(name)) is None:
            hint = suggestion(name, self.columns) or f" Its columns are {', '.join(self.columns):.300}."
            raise InputError(f"{field} is {name!r}, but {self.origin} has no such column.{hint}")
        return column

    def place(self, row: int, column: str) -> str:
        return f"{self.origin}, row {self.row_numbers[row]}, column {column!r}"

    def blanks(self, column: str) -> NDArray[np.bool_]:
        return is_blank(self.columns[column])

    def texts(self, column: str) -> NDArray[Any]:
        return cell_texts(self.columns[column], self.decimal)

    def numbers(self, column: str) -> Floats:
        """NaN where a cell is missing or is no number."""
        return cell_numbers(self.columns[column], self.decimal)


def _plain(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())
