"""What would mislead a model: totals, wild cells, row counters, copies of the label, and NA as a name.

See docs/reference/data.md.
"""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.data.columns import holds_numbers
from hwqnn.data.delimited import SUMMARY_WORD
from hwqnn.data.label_column import LabelColumn
from hwqnn.data.table import Table

FEWEST_ROWS = 20  # in fewer, such patterns arise by chance
SHEET_ROWS = 1_048_576  # a longer table came from no spreadsheet, and has no totals

_WILD_GAP = 3  # times the span of the other values; a long tail leaves smaller gaps
_WILD_GAP_OF_COUNTS = 20  # few different values have a short span, which a true count can far exceed
_WILD_MARGIN = 0.25  # of the others' range, so that a wild cell still ranks beyond them
_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?id|index|idx|no\.?|nr\.?|#|unnamed: \d+|"
    r"(row|sample|case|record|serial|patient|subject|customer)[ _.-]?(id|index|number|num|no\.?|nr\.?))|"
    r".*[a-z]I[dD]"
)
_MEASURE = re.compile(
    r"(.*[ _.-])?([txn]|time|age|dose|size|(year|month|week|day|hour|minute|second)s?)", re.I
)


def summary_rows(table: Table) -> list[int]:
    """Rows at the foot or the head that are called a total or a mean, or that hold their columns' sums."""
    if not 5 <= len(table) <= SHEET_ROWS:
        return []
    end = len(table)
    while end > len(table) - 4 and _is_called_summary(table, end - 1):
        end -= 1
    numeric = islice((name for name in table.columns if holds_numbers(table, name)), 8)
    columns = [table.numbers(name)[:end] for name in numeric]
    sums = [row for row in (0, end - 1) if _holds_sums(columns, row)]
    return [*sums, *range(end, len(table))]


def _is_called_summary(table: Table, row: int) -> bool:
    """By a word that is not one of its column's categories, as Average is among Good and Poor."""
    for cells in table.columns.values():
        if cells.dtype == object and SUMMARY_WORD.fullmatch(cells[row]) and (cells == cells[row]).sum() == 1:
            return True
    return False


def _holds_sums(columns: list[Floats], row: int) -> bool:
    matches = []
    for values in columns:
        others = np.delete(values, row)
        others = others[np.isfinite(others) & (others != 0)]
        if len(others) > 3 and np.isfinite(values[row]):
            matches.append(abs(values[row] - others.sum()) < 1e-3 * abs(values[row]))
    return sum(matches) > max(1, len(matches) / 2)


def tame_range(values: Floats) -> tuple[float, float]:
    """The lowest and highest value, leaving out the few that a wide gap parts from all the rest."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < FEWEST_ROWS // 2:
        return -np.inf, np.inf
    return -_highest_tame(-ordered[::-1]), _highest_tame(ordered)


def _highest_tame(ordered: Floats) -> float:
    """A gap is wide at 3 times the span of the values below it, or 20 times if they are as coarse as counts.

    Beyond it may lie a hundredth of the rows, or a tenth if they hold one code such as 9999. More than that
    is a real group. A long tail has no such gap.
    """
    tenth = len(ordered) // 10
    ratio = _WILD_GAP if np.count_nonzero(np.diff(ordered)) > 10 else _WILD_GAP_OF_COUNTS
    tail = ordered[-tenth - 1 :]
    spans = tail[:-1] - ordered[tenth]
    for index in np.flatnonzero((np.diff(tail) > ratio * spans) & (spans > 0)):
        beyond = tail[index + 1 :]
        if len(beyond) <= max(2, len(ordered) // 100) or beyond[0] == beyond[-1]:
            return float(tail[index])
    return float(ordered[-1])


def wild_limits(training: Floats, used: Floats) -> tuple[float, float, float, float] | None:
    """A column's `wild`, from its values on the training rows and on all the rows in use."""
    low, high = tame_range(training)
    if not 0 < high - low < np.inf:
        return None
    lowest, highest = float(np.nanmin(used)), float(np.nanmax(used))
    if tame_range(used) == (lowest, highest) and (low, high) == (np.nanmin(training), np.nanmax(training)):
        return None
    margin = (high - low) * _WILD_MARGIN
    return lowest, low - margin, high + margin, highest


def misleading_columns(table: Table, names: list[str], labels: LabelColumn) -> dict[str, str]:
    """The columns from which a model would learn the file and not the problem, each with the reason."""
    if len(table) < FEWEST_ROWS:
        return {}
    rows = slice(None, None, 1 + len(table) // 2_000)
    targets = replace(labels, values=labels.values[rows]).each
    found = {}
    for name in names:
        if any(_copies_label(table.only(name, rows), name, target) for target in targets):
            found[name] = "a copy of the label"
        # An unnamed 0, 1, 2 in a regression is usually the variable of a curve.
        elif (labels.classes or table.named) and counts_rows(table, name):
            found[name] = "a row counter or an identifier"
    return found if len(found) < len(names) else {}


def counts_rows(table: Table, name: str) -> bool:
    """Whole numbers that never repeat and fill most of their range, or that are called an ID and vary."""
    if name in table.categorical or _MEASURE.fullmatch(name):
        return False
    top = table.only(name, slice(2_000))
    distinct = len(set(top.columns[name].tolist()))
    called_so = bool(_IDENTIFIER.fullmatch(name)) and distinct > max(10, len(top) // 4)
    if not (called_so or distinct == len(top)) or not (top.numbers(name).round() == top.numbers(name)).all():
        return False
    values = table.numbers(name)
    return called_so or bool(0.6 * np.ptp(values) < len(values) == len(np.unique(values)))


def _copies_label(table: Table, name: str, labels: LabelColumn) -> bool:
    """One value for each class, or a regression's values again, in any unit if the column has a name."""
    filled = ~table.blanks(name)
    if filled.mean() < 0.5:
        return False
    truth = labels.values[filled]
    if labels.classes:
        cells = table.columns[name][filled].tolist()
        count = len(set(truth.tolist()))
        return 1 < count == len(set(cells)) and count == len(set(zip(cells, truth.tolist(), strict=True)))
    values = table.numbers(name)[filled]
    with np.errstate(all="ignore"):  # a constant, or text, has no correlation
        return bool(
            abs(np.corrcoef(values, truth)[0, 1]) > 1 - 1e-7 if table.named else (values == truth).all()
        )


def with_words(table: Table, names: list[str], *, label: bool = False) -> Table:
    """The table with NA or - as a category, in the columns where it stands among its like: EU and SA, or +.

    In a `label`, NA or null is also a class where it has half a class's share of the rows.
    """
    words: dict[str, set[str]] = {}
    for name in names:
        if table.columns[name].dtype != object or holds_numbers(table, name):
            continue
        blank = table.blanks(name)
        if not blank.any():
            continue
        others = set(table.columns[name][~blank])
        codes = {
            text for text in others if len(text) == 2 and text.isalpha() and text.lower() not in ("no", "ok")
        }
        for text, count in Counter(table.columns[name][blank]).items():
            is_code = text in ("NA", "Na") and any(code.isupper() == text.isupper() for code in codes)
            is_common = (
                label and text.lower() in ("na", "null") and 2 * count * (len(others) + 1) >= len(table)
            )
            if is_code or is_common or (text == "-" and "+" in others):
                words[name] = words.get(name, set()) | {text}
    notes = [
        f"In column {name!r}, {' and '.join(sorted(found))} is a category, not a missing value."
        for name, found in words.items()
    ]
    return replace(table, words=table.words | words, notes=(*table.notes, *notes))
