"""The order in time of a table's rows.

See docs/reference/data.md.
"""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints
from hwqnn.data.spec import DataSpec
from hwqnn.data.table import Table
from hwqnn.errors import InputError
from hwqnn.text_tables import readings

_FEWEST_DATES = 10  # fewer are batches or cohorts, and too few to cut into folds
_ONE_WAY = 0.9  # of the changes; the rest are late entries, or where another series begins
_READABLE = 0.9  # of the cells; the rest take the date of the row above
_SAMPLED = 20  # cells by which a column is passed over quickly
_LEAST_STAMP = 20_000  # 1954 as a spreadsheet counts days; below it, a `time` or a `day` is a measurement
_YEARS = (1_000, 2_200)

_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?(?P<day>[\w\-/., ]{5,24}?)"
    r"(?:[ t,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?[^/]{0,12})?"
)
# With every separator as a space. Of two that put the rows in order equally well, the first is taken.
_DAYS = (
    "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%Y%m%d", "%Y %m", "%m %Y",
    "%d %b %Y", "%d %b %y", "%b %d %Y", "%Y %b %d", "%b %Y", "%b %y", "%Y %b", "%Y q%m", "%Yq%m", "q%m %Y",
    "%Y m%m", "%Ym%m",
)  # fmt: skip
_DATE_NAME = re.compile(r"(.*[ _.-])?(date|datum|fecha|datetime|timestamp)([ _.-].*)?", re.IGNORECASE)
_STAMP_NAME = re.compile(r"(.*[ _.-])?(time|ts|day|month|period)", re.IGNORECASE)
_YEAR_NAME = re.compile(r"year|yr|jahr|año|année", re.IGNORECASE)
_WITHIN_A_YEAR = ("quarter", "month", "week", "day", "hour", "minute")


class TimeOrder(NamedTuple):
    by: str  # for the user to read, as in "column 'day'"
    ranks: Ints  # of each row's date, from 0; rows of one date share theirs


def time_order(table: Table, spec: DataSpec, labels: Collection[str]) -> TimeOrder | None:
    """The order by which to split the rows, or None to split them at random. Given test rows come last."""
    if spec.split == "random" or spec.group is not None:
        return None
    count = len(table) if table.from_test is None else int((~table.from_test).sum())
    dated = list(_dated(table, count, labels))
    in_order = [(by, times) for by, ways in dated for times in ways if _is_in_order(times)]
    if in_order:
        by, times = max(in_order, key=lambda found: _one_way(found[1]))
        known = np.flatnonzero(~np.isnan(times))
        times = times[known[(np.searchsorted(known, np.arange(count), "right") - 1).clip(0)]]
    elif spec.split == "auto":
        return None
    elif dated:
        by, times = _only_order(dated, table.origin)
    else:
        by, times = "the order of the rows", np.arange(count, dtype=np.float64)
    ranks = _ranks(times)
    return TimeOrder(by, np.append(ranks, ranks.max() + 1 + np.arange(len(table) - count)))


def _only_order(dated: list[tuple[str, list[Floats]]], origin: str) -> tuple[str, Floats]:
    """Of rows that are out of order, and so cannot show how their dates are to be read."""
    by, (times, *_) = dated[0]
    ways = [other for _, others in dated for other in others]
    if np.isnan(times).any():
        cause = "some have no date that can be read"
    elif any(not np.array_equal(_ranks(other), _ranks(times)) for other in ways):
        cause = "their dates can be read in more than one way"
    else:
        return by, times
    raise InputError(
        f"data.split is time, but the rows of {origin} are not in order of {by}, and {cause}. Sort them."
    )


def _ranks(times: Floats) -> Ints:
    return np.unique(times, return_inverse=True)[1]


def _one_way(times: Floats) -> float:
    changes = np.diff(times[~np.isnan(times)])
    return max((changes > 0).sum(), (changes < 0).sum()) / max(1, np.count_nonzero(changes))


def _is_in_order(times: Floats) -> bool:
    return _one_way(times) >= _ONE_WAY and len(np.unique(times[~np.isnan(times)])) >= _FEWEST_DATES


def _dated(table: Table, count: int, labels: Collection[str]) -> Iterator[tuple[str, list[Floats]]]:
    """Each column of dates, with its first `count` rows' times under every way to read them."""
    if table.index is not None and (ways := _text_times(table.index[:count])):
        yield "the index", ways
    for name, cells in table.columns.items():
        if name in labels:
            continue
        ways = _text_times(cells[:count]) if cells.dtype == object else []
        if ways := ways or _number_times(table, name, count):
            yield f"column {name!r}", ways


def _number_times(table: Table, name: str, count: int) -> list[Floats]:
    is_date, is_year = _DATE_NAME.fullmatch(name), _YEAR_NAME.fullmatch(name)
    if not (is_date or is_year or _STAMP_NAME.fullmatch(name)):
        return []
    times = table.numbers(name)[:count]
    low, high = _YEARS if is_year else (-np.inf if is_date else _LEAST_STAMP, np.inf)
    if ((low < times) & (times < high)).mean() < _READABLE:
        return []
    for part in filter(None, map(table.match, _WITHIN_A_YEAR if is_year else ())):
        if np.isfinite(within := table.numbers(part)[:count]).all():
            times = times * (np.ptp(within) + 1) + within
    return [times]


def _text_times(cells: NDArray[Any]) -> list[Floats]:
    sample = cells[:: 1 + len(cells) // _SAMPLED]
    if 2 * sum(bool(readings(cell)) for cell in sample[:3]) > len(sample[:3]):
        return []
    sampled = [day for day, _ in map(_day_and_seconds, sample)]
    forms = [form for form in _DAYS if 2 * sum(_ordinal(day, form) > 0 for day in sampled) > len(sampled)]
    if not forms:
        return []
    stamps = {cell: _day_and_seconds(cell) for cell in set(cells)}
    days, seconds = zip(*map(stamps.__getitem__, cells), strict=True)
    ways = []
    for form in forms:
        ordinals = {day: _ordinal(day, form) for day in set(days)}
        ways.append(np.array([ordinals[day] for day in days]) * 86_400 + seconds)
    shares = [np.isfinite(times).mean() for times in ways]
    return [times for times, share in zip(ways, shares, strict=True) if share == max(shares) >= _READABLE]


def _day_and_seconds(cell: str) -> tuple[str, float]:
    """The day, with spaces as its separators and three letters of a month's name, and the time of day."""
    if not (found := _STAMP.fullmatch(cell.lower())):
        return "", 0.0
    day = re.sub(r"([a-z]{3})[a-z]+", r"\1", re.sub(r"[-/., ]+", " ", found["day"])).strip()
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    return day, 3_600 * hour + 60 * int(found["minute"] or 0) + float(found["second"] or 0)


def _ordinal(day: str, form: str) -> float:
    if not any(map(str.isdigit, day)):
        return np.nan
    try:
        return datetime.strptime(day, form).toordinal()
    except ValueError:
        return np.nan
