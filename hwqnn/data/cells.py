"""Cells as numbers, as text, or as missing."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats

MISSING = frozenset({"", "?", "-", "–", "—", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"})

_NUMBER = {
    decimal: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(?:[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|\d*)"
        rf"(?:[{decimal}]\d*)?(?:e[+-]?\d+)?",
        re.IGNORECASE,
    )
    for decimal, group in (".,", ",.")
}
_PLAIN = re.compile(r"[0-9eE+\-.\n]*")
_TYPOGRAPHY = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "’": "'"} | dict.fromkeys("$€£¥"))


def parse_number(text: str, decimal: str) -> float:
    """A number as spreadsheets show it, with grouping, a currency or a percent sign; otherwise NaN."""
    digits = text.translate(_TYPOGRAPHY).removesuffix("%").strip()
    if not _NUMBER[decimal].fullmatch(digits):
        return np.nan
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", digits).replace(",", "."))
    return value / 100 if text.endswith("%") else value


def spelling_key(text: str) -> str:
    """What is left of a name without its letter case, accents, spacing, underscores and full stop."""
    letters = unicodedata.normalize("NFKD", text).casefold().removesuffix(".")
    return "".join(c for c in letters if c.isprintable() and c not in " _" and not "\u0300" <= c <= "\u036f")


def is_blank(cells: NDArray[Any]) -> NDArray[np.bool_]:
    if cells.dtype != object:
        return np.isnan(cells)
    blanks = {cell for cell in set(cells) if len(cell) <= 4 and cell.lower() in MISSING}
    return np.array([cell in blanks for cell in cells], dtype=bool) if blanks else np.zeros(len(cells), bool)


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


def cell_texts(cells: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers lose their ".0", so that a category reads the same from a CSV and a Parquet file."""
    if cells.dtype == object:
        return cells
    return np.array([str(cell).removesuffix(".0") if cell == cell else "" for cell in cells.tolist()], object)
