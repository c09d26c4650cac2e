"""A bound's value and whether it can be trusted, as strict JSON and as a table of text.

See docs/reference/theory.md.
"""

import math
import sys
from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ConfigDict

from hwqnn.display import ABSENT, aligned

LARGEST_LOG = math.log(sys.float_info.max)


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Bound(_Record):
    """The value of one formula, and whether the job meets its assumptions."""

    value: float | None  # None where no float holds it; `reason` says why
    log10: float | None  # None for 0 too
    applies: bool
    vacuous: bool  # no better than the trivial bound
    unmet: tuple[str, ...] = ()  # the assumptions that the job breaks, in words
    reason: str = ""

    @classmethod
    def of(cls, value: float, trivial: float | None, unmet: Iterable[str], reason: str = "") -> Self:
        """`reason` is kept only if the value is infinite."""
        bound = cls.of_log(log_of(value), trivial, unmet, reason)
        if bound.value is None:
            return bound
        return bound.model_copy(update={"value": value, "vacuous": trivial is not None and value >= trivial})

    @classmethod
    def of_log(cls, log: float, trivial: float | None, unmet: Iterable[str], reason: str = "") -> Self:
        """From the natural logarithm, which may be infinite."""
        unmet = tuple(dict.fromkeys(unmet))
        value = math.exp(log) if log < LARGEST_LOG else None
        if log < math.inf:
            reason = "too large for a floating-point number; see log10" if value is None else ""
        return cls(
            value=value,
            log10=log / math.log(10) if math.isfinite(log) else None,
            applies=not unmet,
            vacuous=value is None or (trivial is not None and value >= trivial),
            unmet=unmet,
            reason=reason,
        )

    @property
    def text(self) -> str:
        """The value in a few characters, as a power of ten where no float holds it."""
        if self.value is not None:
            return f"{self.value:,.0f}" if 1e3 <= self.value < 1e7 else f"{self.value:.3g}"
        if self.log10 is None:
            return "unbounded"
        return f"10^{self.log10:,.0f}" if self.log10 < 1e7 else f"10^({self.log10:.3g})"


class BoundPair(_Record):
    """One quantity, bounded as its paper prints it and as tightened here."""

    title: str
    meaning: str  # one sentence on what is bounded
    published: Bound | None
    tightened: Bound | None
    estimate: Bound | None = None  # the tightened formula with a fitted rate, which proves nothing
    trivial: float | None = None  # what holds with no theory at all


def log_of(value: float) -> float:
    """ln(value), which is −∞ at 0."""
    return math.log(value) if value else -math.inf


def log_sum(first: float, second: float) -> float:
    """ln(e^first + e^second)."""
    low, high = sorted((first, second))
    return high + math.log1p(math.exp(low - high)) if math.isfinite(high) else high


def bounds_table(pairs: dict[str, BoundPair]) -> str:
    """A row for each bound. Unmet assumptions and missing values are numbered notes below."""
    notes: dict[str, int] = {}
    rows = [["", "published", "tightened", "estimate"]]
    for pair in pairs.values():
        bounds = (pair.published, pair.tightened, pair.estimate)
        rows.append([pair.title, *(_cell(bound, notes) if bound else ABSENT for bound in bounds)])
    if not any(pair.estimate for pair in pairs.values()):
        rows = [row[:-1] for row in rows]
    lines = [aligned(rows)]
    if notes:
        lines += ["", "A number in brackets marks a bound that does not apply or has no value:"]
        lines += [f"[{number}] {text}" for text, number in notes.items()]
    return "\n".join(lines)


def _cell(bound: Bound, notes: dict[str, int]) -> str:
    """Adds the bound's own notes to `notes`."""
    texts = list(bound.unmet)
    if bound.log10 is None and bound.reason:
        texts.append(f"{bound.reason[0].upper()}{bound.reason[1:]}.")
    cell = bound.text
    if bound.vacuous and bound.log10 is not None:
        cell += " vacuous"
    if marks := sorted(notes.setdefault(text, len(notes) + 1) for text in texts):
        cell += f" [{','.join(map(str, marks))}]"
    return cell
