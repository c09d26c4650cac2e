"""How each column of a table becomes numbers.

See docs/reference/data.md.
"""

import re
from collections import Counter
from typing import Self

import numpy as np
from pydantic import model_validator

from hwqnn.arrays import Floats
from hwqnn.data.table import Table, spelling_key
from hwqnn.errors import InputError, suggestion
from hwqnn.spec import Spec

MAX_CATEGORIES = 100
MOST_WILD_NOTES = 5
MAX_MAGNITUDE = 1e150  # its square must not overflow
MIN_SPREAD = 1e-290  # nor its inverse

_STARTS_LIKE_A_NUMBER = re.compile(r"""[(<>~'="]*[+\-−–]?[$€£¥]? ?[.,]?\d""")


class Column(Spec):
    """A column of numbers, or of categories that are encoded one-hot."""

    name: str
    categories: tuple[str, ...] = ()
    fill: float | str | None = None
    """What stands in for a missing cell or an unknown category; without it, either is an error."""
    wild: tuple[float, float, float, float] | None = None
    """Where the training table held wild cells: its lowest value, the two limits, and its highest value.
    A value between one of those ends and its limit is read as the limit."""

    @model_validator(mode="after")
    def _check_fill(self) -> Self:
        if self.fill is not None and (self.fill not in self.categories) != isinstance(self.fill, float):
            raise ValueError(f"column {self.name!r} cannot be filled with {self.fill!r}.")
        return self

    @property
    def width(self) -> int:
        return len(self.categories) if len(self.categories) > 2 else 1


def holds_numbers(table: Table, name: str) -> bool:
    """Whether half the cells start like numbers, so that a typo or a unit cannot make them categories."""
    if name in table.categorical or table.columns[name].dtype != object:
        return name not in table.categorical
    sample = table.only(name, slice(None, None, 1 + len(table) // 200))
    if sample.blanks(name).mean() > 0.5:  # too few cells to judge by
        filled = np.flatnonzero(~table.blanks(name))
        sample = table.only(name, filled[:: 1 + len(filled) // 200])
    cells = sample.texts(name)[~sample.blanks(name)]
    return 2 * sum(map(bool, map(_STARTS_LIKE_A_NUMBER.match, cells))) >= len(cells)


def checked_numbers(table: Table, name: str) -> Floats:
    """The column's numbers, with NaN for its missing cells. Any other cell is an error."""
    values = table.numbers(name)
    doubtful = np.flatnonzero(~(np.abs(values) < MAX_MAGNITUDE))
    if len(doubtful) and not (blank := table.only(name, doubtful).blanks(name)).all():
        row = doubtful[blank.argmin()]
        raise InputError(
            f"{table.place(row, name)} holds {table.texts(name)[row]!r:.60}, which is not a usable number. "
            "Correct it, or list the column under data.categorical or data.ignore."
        )
    return values


def categories_of(table: Table, name: str) -> tuple[str, ...]:
    categories = sorted(set(table.texts(name)[~table.blanks(name)]), key=lambda text: (text.casefold(), text))
    spellings: dict[str, str] = {}
    for category in () if name in table.categorical else categories:
        other = spellings.setdefault(spelling_key(category), category)
        if other != category:
            row = int(np.argmax(table.texts(name) == category))
            raise InputError(
                f"{table.place(row, name)} holds {category!r:.60}, and other rows {other!r:.60}. Spell them "
                "alike, or list the column under data.categorical to keep them apart."
            )
    return tuple(categories)


def is_identifier(table: Table, name: str) -> bool:
    """Text with too many different values to learn from."""
    count = len(set(table.texts(name)))
    return count > MAX_CATEGORIES or (count > max(10, len(table) // 2) and name not in table.categorical)


def fit_column(name: str, table: Table, train: Table, impute: bool) -> Column | None:
    """The column's encoding, or None where the training rows hold one value or none."""
    if holds_numbers(table, name):
        values = checked_numbers(train, name)
        values = values[~np.isnan(values)]
        if not len(values) or np.ptp(values) < MIN_SPREAD:
            return None
        return Column(name=name, fill=float(np.median(values)) if impute else None)
    if is_identifier(table, name):
        raise InputError(
            f"Column {name!r} of {table.origin} holds {len(set(table.texts(name))):,} different texts, too "
            "many for categories. If it is an identifier or free text, list it under data.ignore."
        )
    categories = categories_of(table, name)
    counts = Counter(train.texts(name)[~train.blanks(name)])
    if len(counts) < 2:
        return None
    return Column(name=name, categories=categories, fill=counts.most_common(1)[0][0] if impute else None)


def encode(columns: tuple[Column, ...], table: Table, *, new: bool = False) -> tuple[Floats, list[str]]:
    """The table as a matrix of numbers, and notes on the cells that were not read as they stand.

    In `new` rows, an unknown category is an error even where missing cells are filled in.
    """
    matrix = np.empty((sum(column.width for column in columns), len(table)))
    start, filled, notes = 0, {}, []
    for column in columns:
        if (name := table.match(column.name)) is None:
            needed = ", ".join(column.name for column in columns)
            raise InputError(f"{table.origin} has no column {column.name!r}. The model needs {needed:.300}.")
        if column.categories:
            values = _category_indices(column, table, name, new or column.fill is None)
        else:
            values = checked_numbers(table, name)
        if column.wild:
            notes += _tame(values, column.wild, table, name)
        if (missing := np.isnan(values)).any():
            if column.fill is None:
                raise missing_cell(table, int(missing.argmax()), name)
            values[missing] = column.categories.index(str(column.fill)) if column.categories else column.fill
            filled[name] = int(missing.sum())
        one_hot = column.width > 1
        matrix[start : start + column.width] = (
            np.arange(column.width)[:, None] == values if one_hot else values
        )
        start += column.width
    if len(notes) > MOST_WILD_NOTES:
        notes[MOST_WILD_NOTES:] = [f"{len(notes) - MOST_WILD_NOTES:,} more column(s) hold such cells."]
    return np.ascontiguousarray(matrix.T), notes + (filled_note(filled) if new else [])


def _tame(values: Floats, wild: tuple[float, float, float, float], table: Table, name: str) -> list[str]:
    """Bring wild values in to the limits, in place. Those wilder than any seen before stay, to be refused."""
    lowest, low, high, highest = wild
    excess = np.where((lowest <= values) & (values <= highest), np.abs(values - values.clip(low, high)), 0)
    if not excess.any():
        return []
    values[excess > 0] = values[excess > 0].clip(low, high)
    row, others = int(excess.argmax()), np.count_nonzero(excess) - 1
    more = f", and likewise {others:,} more in that column" if others else ""
    text = table.only(name, slice(row, row + 1)).texts(name)[0]
    return [
        f"{table.place(row, name)} holds {text:.60}, far from the other rows. It was read as "
        f"{values[row]:.4g}{more}. Correct it, or list the column under data.keep."
    ]


def _category_indices(column: Column, table: Table, name: str, refuse_unknown: bool) -> Floats:
    known = {category: float(index) for index, category in enumerate(column.categories)}
    texts = table.texts(name)
    if others := set(texts) - known.keys():
        alike = {spelling_key(category): index for category, index in known.items()}
        if len(alike) < len(known):  # spelling tells these categories apart
            alike = {}
        known |= {text: alike.get(spelling_key(text), np.nan) for text in others}
    indices = np.fromiter(map(known.__getitem__, texts), np.float64, len(texts))
    if others and refuse_unknown and (unknown := np.isnan(indices) & ~table.blanks(name)).any():
        row = int(unknown.argmax())
        hint = suggestion(texts[row], column.categories) or f" It knows {', '.join(column.categories):.200}."
        raise InputError(
            f"{table.place(row, name)} holds {texts[row]!r:.60}, which the model never saw.{hint}"
        )
    return indices


def missing_cell(
    table: Table, row: int, name: str, fix: str = "Fill it in, or remove the row."
) -> InputError:
    text = table.texts(name)[row] if table.columns[name].dtype == object else "NaN"
    return InputError(f"{table.place(row, name)} has no value ({text or 'empty'}). {fix}")


def filled_note(blanks: dict[str, int]) -> list[str]:
    """From the number of missing cells in each column."""
    where = ", ".join(f"{count:,} in {name!r}" for name, count in blanks.items() if count)
    if not where:
        return []
    filled = f"Filled {sum(blanks.values()):,} missing cell(s)"
    return [f"{filled} with the training rows' median or commonest value: {where:.400}."]
