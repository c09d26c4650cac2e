"""Tables as text: reading them as people and spreadsheets save them, and writing CSV that is safe to open.

See docs/reference/data.md.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import isnan, nan
from typing import Any

from hwqnn.errors import InputError

SEPARATORS = "\t;|,"  # the comma is last, since it loses a tie: it may be a decimal mark
_MISSING = ("", "?", "-", "–", "—", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null")
# In every letter case, so that a long column needs no `lower` for each cell.
MISSING = frozenset("".join(way) for word in _MISSING for way in product(*((c, c.upper()) for c in word)))

_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(?:[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|\d*)"
        rf"(?:[{decimal}]\d*)?(?:e[+-]?\d+)?",
        re.IGNORECASE,
    )
    for decimal, group in (".,", ",.")
}
# Nobody groups thousands before an exponent, so a lone mark there is a decimal one in any table.
_SCIENTIFIC = re.compile(r"[+-]?(?=[.,]?\d)\d*([.,])\d*e[+-]?\d+", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "’": "'"} | dict.fromkeys("$€£¥"))
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")

Row = tuple[int, list[str]]  # the line that it starts on, and its cells


def decode(content: bytes) -> str:
    """A file's text, from UTF-8 or from Excel's UTF-16 and Windows-1252."""
    from charset_normalizer import from_bytes

    # A table is no prose. With one byte to judge and any mess allowed, the first encoding that fits wins.
    best = from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if best is None or re.search("[\0-\4]", str(best)[:100_000]):
        raise InputError("the file is not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV in UTF-8.")
    return str(best)


def read_rows(text: str, separator: str, *, strict: bool = False) -> Iterator[Row]:
    """The rows that hold anything, with their cells stripped.

    Args:
        text: The whole table.
        separator: One of `SEPARATORS`, or a space for any run of spaces and tabs.
        strict: Whether to refuse a stray quote, or an end inside a quoted cell.
    """
    lines: Iterable[str] = io.TextIOWrapper(
        io.BytesIO(text.encode()), "utf-8"
    )  # a quarter of StringIO's size
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for row in reader:
            if reader.line_num > start and _swallows_rows(row, separator):
                raise csv.Error("a quoted cell takes in the rows below it")
            if any(cells := [*map(str.strip, row)]):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"row {start}: {error}. Look for an unclosed quote, or a file that was cut short."
        ) from None


def _swallows_rows(row: list[str], separator: str) -> bool:
    later_lines = (line for cell in row for line in cell.splitlines()[1:])
    return any(line.count(separator) >= max(1, len(row) - 1) for line in later_lines)


def parse_number(text: str, decimal: str) -> float:
    """A number as spreadsheets show it, with grouping, a currency or a percent sign; otherwise NaN."""
    digits = text.translate(_TYPOGRAPHY).removesuffix("%").strip()
    if scientific := _SCIENTIFIC.fullmatch(digits):
        decimal = scientific[1]
    if not _NUMBER[decimal].fullmatch(digits):
        return nan
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", digits).replace(",", "."))
    return value / 100 if text.endswith("%") else value


def readings(text: str) -> dict[str, float]:
    """The number under each decimal mark that can read it: 1,5 has one reading, and 1,234 has two."""
    return {mark: value for mark in ".," if not isnan(value := parse_number(text, mark))}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that can be read in only one way."""
    for cell in cells:
        if ("." in cell or "," in cell) and len(marks := readings(cell)) == 1:
            return next(iter(marks))
    return None


def exponent_mark(cells: Iterable[str]) -> str | None:
    """The mark of numbers such as 1.5e-3, unless a cell holds the other.

    It is weaker evidence than `decimal_mark`, since a spreadsheet leaves such cells in a foreign spelling.
    """
    numbers = [cell for cell in cells if ("." in cell or "," in cell) and readings(cell)]
    marks = set(".,").intersection("".join(numbers))
    shown = any(_SCIENTIFIC.fullmatch(cell.translate(_TYPOGRAPHY)) for cell in numbers)
    return marks.pop() if shown and len(marks) == 1 else None


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Numbers stay numbers; text that would open as a formula gets a leading apostrophe."""
    text = io.StringIO()
    # Quoting all text keeps it in one cell even where a spreadsheet splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_inert(cell) for cell in row] for row in (header, *rows))
    return text.getvalue()


def _inert(cell: Any) -> Any:
    if cell is None or hasattr(cell, "__float__"):
        return cell
    text = str(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")) else text
