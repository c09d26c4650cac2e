"""Text for people: numbers, money, aligned tables, and objects that print as a short summary.

`hwqnn --help` loads this module, so it imports nothing slow.
"""

from collections.abc import Sequence
from datetime import datetime
from html import escape
from itertools import groupby
from unicodedata import combining, east_asian_width

ABSENT = "–"
_MOST_LISTED = 12  # labels, past which a reader no longer follows their order
# The least seconds that a unit is used for, its size, and its name.
_TIME_UNITS = ((172_800, 86_400, "days"), (7_200, 3_600, "hours"), (600, 60, "minutes"))


class Summarized:
    """Shows an object as its `summary()`, in a terminal and in a notebook.

    List it first among the bases, and give a dataclass `repr=False`.
    """

    def summary(self) -> str:
        """A few lines of plain text that say what this is."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary()

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        # MathJax would take the text between two prices for a formula.
        return f'<pre class="tex2jax_ignore" style="white-space: pre-wrap">{escape(self.summary())}</pre>'


def printable(value: object) -> str:
    """`value` as text that cannot steer a terminal, as a name from a file might. None is a dash."""
    if value is None:
        return ABSENT
    return "".join(character if character.isprintable() else "?" for character in str(value))


def aligned(table: Sequence[Sequence[object]], *, left: int | None = None, indent: int = 0) -> str:
    """A table as lines of text. Every cell is made `printable`, and none is cut short.

    Args:
        table: Rows of equal length. A header is simply the first of them.
        left: How many columns, from the first, are set left. The rest are set right. By default all are left.
        indent: Spaces before each line.
    """
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = []
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - _width(cell))
            cells.append(cell + padding if left is None or column < left else padding + cell)
        lines.append((" " * indent + "  ".join(cells)).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    """The tilde of p̃ takes no room, and a Chinese character takes two places."""
    return sum(2 if east_asian_width(each) in ("W", "F") else 1 for each in text if not combining(each))


def dollars(amount: float, *, cents: bool = True) -> str:
    """US dollars, as $1,234.50. Without `cents` it has the digits that it needs, as $96 or $0.00145."""
    return f"${amount:,.2f}" if cents else f"${amount:,.9g}"


def significant(value: float | None, digits: int = 3) -> str:
    """`value` to that many significant digits, written out in full from 0.0001 to a billion."""
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:.{digits}g}"


def percent(share: float | None, digits: int = 3) -> str:
    """A share of 1 as a percentage, to that many significant digits."""
    return ABSENT if share is None else f"{significant(100 * share, digits)}%"


def microseconds(value: float | None) -> str:
    """A coherence time in a unit that suits it: transmons last microseconds, and ions seconds."""
    if value is None:
        return ABSENT
    if value >= 1e6:
        return f"{significant(value / 1e6)} s"
    if value >= 1e4:
        return f"{significant(value / 1e3)} ms"
    return f"{significant(value)} µs"


def duration(seconds: float) -> str:
    """A wait, roughly, as "4.5 s" or "36 hours"."""
    size, unit = next(((size, unit) for least, size, unit in _TIME_UNITS if seconds >= least), (1, "s"))
    value = seconds / size
    return f"{value:.0f} {unit}" if value >= 10 else f"{value:.1f} {unit}"


def moment(value: datetime | None) -> str:
    """A UTC time. Midnight stands for a source that gave the day alone."""
    return "undated" if value is None else f"{value:%Y-%m-%d %H:%M} UTC".removesuffix(" 00:00 UTC")


def labels(qubits: Sequence[int]) -> str:
    """A few qubits in their order, or many as ranges: "0–31, 33–155"."""
    if len(qubits) <= _MOST_LISTED:
        return ", ".join(map(str, qubits))
    ranges = []
    for _, consecutive in groupby(enumerate(sorted(qubits)), lambda entry: entry[1] - entry[0]):
        first, *rest = (qubit for _, qubit in consecutive)
        ranges.append(f"{first}–{rest[-1]}" if rest else str(first))
    return ", ".join(ranges)


def plural(count: int, one: str, many: str | None = None) -> str:
    """A count with its noun, as "1 row" or "1,200 rows". `many` is an irregular plural."""
    if count == 1:
        return f"1 {one}"
    return f"{count:,} {many or one + 's'}"
