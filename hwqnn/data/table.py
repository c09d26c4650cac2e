"""Named columns, as every source gives them, before any is taken for numbers or categories."""

import re
import unicodedata
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints
from hwqnn.errors import InputError, suggestion
from hwqnn.text_tables import MISSING, parse_number

MAX_COLUMNS = 5_000
MAX_ROWS = 20_000_000
MAX_CELLS = 100_000_000

_PLAIN = re.compile(r"[0-9eE+\-.\n]*")


def spelling_key(text: str) -> str:
    """What is left of a name without its letter case, accents, spacing, underscores and full stop."""
    letters = unicodedata.normalize("NFKD", text).casefold().removesuffix(".")
    return "".join(c for c in letters if c.isprintable() and c not in " _" and not "\u0300" <= c <= "\u036f")


def cell_numbers(cells: NDArray[Any], decimal: str) -> Floats:
    if cells.dtype != object:
        return cells.astype(np.float64)
    joined = "\n".join(cells)
    if ("." if decimal == "," else ",") not in joined and _PLAIN.fullmatch(
        joined := joined.replace(",", ".")
    ):
        with suppress(ValueError):  # the usual column, ten times faster than cell by cell
            return np.array(joined.split("\n"), dtype=np.float64).reshape(len(cells))
    known = {cell: parse_number(cell, decimal) for cell in set(cells)}
    return np.array([known[cell] for cell in cells], dtype=np.float64)


def cell_texts(cells: NDArray[Any], decimal: str | None = None) -> NDArray[Any]:
    """Whole numbers lose their ".0", so that a category reads the same from a CSV and a Parquet file."""
    if cells.dtype == object:
        return cells
    texts = (str(cell).removesuffix(".0") if cell == cell else "" for cell in cells.tolist())
    return np.array([text.replace(".", decimal or ".") for text in texts], object)


@dataclass(frozen=True, eq=False)
class Table:
    """A column holds numbers, with NaN for a missing one, or is an object array of text."""

    origin: str
    columns: dict[str, NDArray[Any]]
    row_numbers: Ints  # as the user would count them: a text file's lines, or an array's indices
    decimal: str | None = None  # None where nothing showed it, which reads as a point
    named: bool = True  # false where the names are only positions
    categorical: tuple[str, ...] = ()  # columns to take as categories, exactly as they are written
    words: dict[str, set[str]] = field(default_factory=dict)  # by column: categories, such as NA, not gaps
    notes: tuple[str, ...] = ()  # what the reader had to decide
    test_origin: str | None = None  # of the rows that were appended from a test file
    from_test: NDArray[np.bool_] | None = None  # marks those rows
    index: NDArray[Any] | None = None  # the text of a row index, which may date the rows

    @classmethod
    def of_matrix(cls, origin: str, matrix: NDArray[Any], names: list[str] | None = None) -> "Table":
        header = distinct_names(names or [*map(str, range(matrix.shape[1]))], origin)
        columns = dict(zip(header, matrix.T, strict=True))
        return cls(origin, columns, np.arange(len(matrix)), named=names is not None)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: NDArray[Any]) -> "Table":
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return self._cut(columns, rows)

    def only(self, column: str, rows: NDArray[Any] | slice) -> "Table":
        """Some rows of one column, at a cost that does not grow with the other columns."""
        return self._cut({column: self.columns[column][rows]}, rows)

    def _cut(self, columns: dict[str, NDArray[Any]], rows: NDArray[Any] | slice) -> "Table":
        from_test = None if self.from_test is None else self.from_test[rows]
        index = None if self.index is None else self.index[rows]
        numbers = self.row_numbers[rows]
        return replace(self, columns=columns, row_numbers=numbers, from_test=from_test, index=index)

    def with_test_rows(self, test: "Table", needed: list[str]) -> "Table":
        """Both tables' rows, with the columns matched by name or, if either has none, by position."""
        if not (self.named and test.named):
            if len(test.columns) != len(self.columns):
                raise InputError(
                    f"{test.origin} has {len(test.columns)} columns, {self.origin} {len(self.columns)}. "
                    "Without names on both sides they are matched by position."
                )
            test = replace(test, columns=dict(zip(self.columns, test.columns.values(), strict=True)))
        if absent := next((name for name in needed if test.match(name) is None), None):
            raise InputError(
                f"{test.origin} has no column {absent!r}. Test rows need the label and all inputs."
            )
        decimal = self.decimal or test.decimal
        columns = {}
        for name in self.columns:
            theirs = test.match(name)
            pair = [self.columns[name], test.columns[theirs] if theirs else np.full(len(test), np.nan)]
            if any(cells.dtype == object for cells in pair):
                pair = [cell_texts(cells, decimal) for cells in pair]
            columns[name] = np.concatenate(pair)
        return replace(
            self,
            columns=columns,
            row_numbers=np.concatenate([self.row_numbers, test.row_numbers]),
            decimal=decimal,
            notes=self.notes + test.notes,
            test_origin=test.origin,
            index=None if self.index is None else np.append(self.index, np.full(len(test), "", object)),
            from_test=np.repeat([False, True], [len(self), len(test)]),
        )

    def match(self, name: str) -> str | None:
        """The column called `name`, whatever its letter case and spacing."""
        if name in self.columns:
            return name
        alike = self._by_spelling.get(spelling_key(name), [])
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.columns:
            names[spelling_key(name)].append(name)
        return names

    def find(self, name: str, field: str) -> str:
        if (column := self.match(name)) is None:
            hint = f" It has {', '.join(self.columns):.300}.{suggestion(name, self.columns)}"
            raise InputError(f"{field} is {name!r}, but {self.origin} has no such column.{hint}")
        return column

    def place(self, row: int, column: str) -> str:
        origin = self.test_origin if self.from_test is not None and self.from_test[row] else self.origin
        return f"{origin}, row {self.row_numbers[row]}, column {column!r}"

    def blanks(self, column: str) -> NDArray[np.bool_]:
        cells = self.columns[column]
        if cells.dtype != object:
            return np.isnan(cells)
        if column in self.categorical:  # NA may be North America
            return cells == ""
        missing = MISSING - self.words[column] if column in self.words else MISSING
        return np.fromiter(map(missing.__contains__, cells), bool, len(cells))

    def texts(self, column: str) -> NDArray[Any]:
        return cell_texts(self.columns[column])

    def numbers(self, column: str) -> Floats:
        """NaN where a cell is missing or is no number."""
        return cell_numbers(self.columns[column], self.decimal or ".")


def check_size(origin: str, rows: int, columns: int) -> None:
    for count, what, limit in (
        (columns, "columns", MAX_COLUMNS),
        (rows, "rows", MAX_ROWS),
        (rows * columns, "cells", MAX_CELLS),
    ):
        if count > limit:
            raise InputError(f"{origin} has {count:,} {what}; the limit is {limit:,}. Use a part of it.")


def distinct_names(names: list[str], origin: str) -> list[str]:
    check_size(origin, 0, len(names))
    if "" in names:
        raise InputError(f"Column {names.index('') + 1} of {origin} has no name. Name it in the header.")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{origin} has {count} columns called {name!r}. Give each its own name.")
    return names
