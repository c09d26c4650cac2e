"""From the rows of a text file or a sheet to a table: separator, titles, header and decimal mark.

See docs/reference/data.md.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Ints
from hwqnn.data.table import Table, check_size, distinct_names, spelling_key
from hwqnn.errors import Argument, InputError
from hwqnn.text_tables import (
    MISSING,
    SEPARATORS,
    Row,
    decimal_mark,
    decode,
    exponent_mark,
    read_rows,
    readings,
)

SUMMARY_WORD = re.compile(
    r"((grand|sub|column)[ -]?)?(totals?|sum|summe|gesamt|totale|totaal|mean|average|avg|median)[:.]?", re.I
)
_BLOCK_CELLS = 200_000  # rows are read in blocks, since a list for each of millions takes gigabytes


class Header(NamedTuple):
    """What is known of a file's first row before it is read."""

    present: bool | None = None
    names: frozenset[str] = frozenset()  # of the training table's columns, as spelling keys
    categories: frozenset[str] = frozenset()  # that it held, likewise


def read_delimited(path: Path, decimal: str | None, header: Header) -> Table:
    try:
        text = unicodedata.normalize("NFC", decode(path.read_bytes()))
        separator = _separator(text[:500_000])
        lines = max(text.count("\n"), text.count("\r"))
        table = table_of_rows(str(path), read_rows(text, separator), header, lines)
    except InputError as error:
        raise error if str(path) in str(error) else InputError(f"{path}, {error}") from None
    return replace(table, decimal=decimal or _decimal_mark(table, separator))


def table_of_rows(origin: str, rows: Iterator[Row], known: Header, lines: int = 0) -> Table:
    """A table of text. `lines` is about how many rows there are, to refuse too many before they are read."""
    top = _without_title(list(islice(rows, 50)))
    if not top:
        raise InputError(f"{origin} is empty.")
    first = top[0][1]
    check_size(origin, lines - top[0][0], len(first))
    top += islice(rows, _BLOCK_CELLS // 10 // len(first))
    named = _has_header([cells for _, cells in top], known) if known.present is None else known.present
    if named and len(top) == 1:
        raise InputError(f"{origin} has a header but no rows.")
    header = first if named else [*map(str, range(len(first)))]
    if named and all(
        len(c) == len(first) + 1 and c[-1] and c[0] == str(n) for n, (_, c) in enumerate(top[1:], 1)
    ):
        header = ["", *first]  # R numbers its rows under no heading
    numbers, cells = _rectangle(chain(top[named:], rows), header, origin)
    # A first column without a name is a row index, and an empty one is left by a trailing separator.
    kept = [i for i, name in enumerate(header) if (name and named) or ((name or i > 0) and any(cells[i]))]
    names = distinct_names([header[i] for i in kept], origin)
    notes = []
    if not named and known.present is None and not any(map(readings, first)):
        notes.append(f"Row {top[0][0]} was read as data, not as a header. data.header can say otherwise.")
    columns = {name: cells[i] for name, i in zip(names, kept, strict=True)}
    index = None if header[0] else cells[0]
    return Table(origin, columns, numbers, named=named, notes=tuple(notes), index=index)


def _separator(sample: str) -> str:
    cuts: dict[str, list[list[str]]] = {separator: [] for separator in SEPARATORS + " "}
    for separator, rows in cuts.items():
        with suppress(InputError):
            rows.extend(cells for _, cells in islice(read_rows(sample, separator), 200))
    regular = {separator: _regularity(rows) for separator, rows in cuts.items()}
    best = max(SEPARATORS, key=regular.__getitem__)
    if regular[" "] > 2 * regular[best]:
        return " "
    if regular[" "] < regular[best]:
        return best
    # Spaces win against a tab before the last column, or against decimal commas, by giving more numbers.
    spaced, other = ([*islice(chain(*cuts[separator]), 1_000)] for separator in (" ", best))
    if any(re.search("[,;|]", cell) and not readings(cell) for cell in spaced):
        return best
    return " " if sum(map(_is_number, spaced)) > sum(map(_is_number, other)) else best


def _regularity(rows: list[list[str]]) -> int:
    """How many rows have the commonest number of cells, if that is more than one."""
    widths = Counter(map(len, rows))
    most = max(widths.values(), default=0)
    return most if any(width > 1 and count == most for width, count in widths.items()) else 0


def _without_title(rows: list[Row]) -> list[Row]:
    """Drop the titles and comments above the header: they fill far fewer cells than the rows do."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    usual = int(np.median(filled)) if filled else 0
    for start, (_, cells) in enumerate(rows[:20]):
        is_comment = cells[0].startswith("#") and (filled[start] < usual or len(cells) > len(rows[-1][1]))
        if 2 * filled[start] > usual and not is_comment:
            return rows[start:]
    return rows


def _has_header(rows: list[list[str]], known: Header) -> bool:
    """Each cell of the first row votes: a name is unlike the cells below it, and a value is like them."""
    first = rows[0]
    filled = {index: cell for index, cell in enumerate(first) if cell not in MISSING}
    if 2 * sum(spelling_key(cell) in known.names for cell in filled.values()) > len(filled):
        return True
    body = [cells for cells in rows[1:] if cells != first]  # joined files repeat their header
    below = {index: [cells[index] for cells in body if index < len(cells)] for index in filled}
    if [*filled.values()] == [*map(str, range(len(filled)))]:  # pandas' names for unnamed columns
        return bool(body) and not all(cell in below[index] for index, cell in filled.items())
    numbers = [max(values.values()) for cell in filled.values() if (values := readings(cell))]
    if len(numbers) == len(filled):
        return False
    votes = 0
    for index, cell in filled.items():
        if _is_number(cell):
            continue
        column = below[index]
        if cell in column or spelling_key(cell) in known.categories:
            votes -= 1
        elif 2 * len(set(column)) <= len(column) or any(map(_is_number, column[:5])):
            votes += 1
    # Rising numbers, such as years and wavelengths, head columns too.
    if len(numbers) > 1 and all(1_000 <= a < b < 1.01 * a for a, b in pairwise(numbers)):
        return votes >= 0
    if len(numbers) > 2 and all(a < b for a, b in pairwise(numbers)):
        return votes > 0
    return votes >= len(numbers)


def _rectangle(rows: Iterator[Row], header: list[str], origin: str) -> tuple[Ints, list[NDArray[Any]]]:
    """The rows' numbers, and the columns."""
    width = len(header)
    needed = max(index + 1 for index, name in enumerate(header) if name)
    numbers: list[Ints] = []
    blocks: list[NDArray[Any]] = []
    count = 0
    while True:
        lines: list[int] = []
        block: list[str] = []
        for line, cells in islice(rows, _BLOCK_CELLS // width):
            if len(cells) != width:
                if any(cells[width:]) or (len(cells) < needed and not SUMMARY_WORD.fullmatch(cells[0])):
                    raise InputError(
                        f"{origin}, row {line} has {len(cells)} cells, but the table has {needed} columns, "
                        f"headed {', '.join(header):.80}. Remove notes, and quote cells with a separator."
                    )
                cells = (cells + [""] * width)[:width]
            lines.append(line)
            block += cells
        if not lines:
            return np.concatenate(numbers), list(np.concatenate(blocks).T)
        count += len(lines)
        check_size(origin, count, width)
        shared: dict[str, str] = {}  # one string for equal cells
        blocks.append(np.fromiter(map(shared.setdefault, block, block), object).reshape(-1, width))
        numbers.append(np.array(lines))


def _is_number(cell: str) -> bool:
    return bool(readings(cell))


def _decimal_mark(table: Table, separator: str) -> str | None:
    """The mark that most columns show; 1,234 alone settles nothing."""
    top = Counter(decimal_mark(cells[:1_000]) for cells in table.columns.values())
    if top["."] != top[","]:
        return max(".,", key=top.__getitem__)
    marked = {name: cells for name, cells in table.columns.items() if re.search("[.,]", "".join(cells))}
    for evidence in (decimal_mark, exponent_mark):
        if mark := evidence(chain.from_iterable(map(dict.fromkeys, marked.values()))):
            return mark
    mark = None
    for name, cells in marked.items():
        for cell in dict.fromkeys(cells):
            if ("," in cell or "." in cell) and len(set(readings(cell).values())) > 1:
                if "," in cell or separator == ";":
                    place = table.place(int((cells == cell).argmax()), name)
                    raise InputError(
                        f"{place} holds {cell}, where the mark could be a decimal one or group thousands. "
                        f"Set data.decimal (for new rows, {Argument('decimal', '--decimal')}) to '.' or ','."
                    )
                mark = "."
    return mark
