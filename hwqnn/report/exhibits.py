"""Tables and plots, each defined once for a page, a terminal, a spreadsheet and a paper."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

from hwqnn.display import ABSENT, Summarized, aligned, printable
from hwqnn.text_tables import csv_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = "os^DvP<X"
_LONGEST_LABEL = 44
# Each one's heading, and what it is.
ABLATIONS = {
    "no_entanglers": (
        "No entanglers",
        "as many qubits, each on its own and all read by a linear head, simulated without noise",
    ),
    "no_circuit": ("No circuit", "the model with a linear map in place of its circuit"),
}


class Column(NamedTuple):
    """`form` formats a number; without one the column holds text.

    A cell is None, a value, or a tuple of a value and its `spread`: a deviation, or a range's two ends.
    """

    key: str
    heading: str
    form: str | None = None
    spread: tuple[str, ...] = ()  # what follows the key in the names of the spread's own columns

    def parts(self, cell: Any) -> tuple[str, str]:
        """The value as text, and its spread."""
        if cell is None:
            return ABSENT, ""
        if self.form is None:
            return printable(cell), ""
        value, *spread = (self.form.format(n).replace("-", "−") for n in _numbers(cell) if n is not None)
        if len(spread) == 2:
            return value, f"({spread[0]} to {spread[1]})"
        return value, f"± {spread[0]}" if spread else ""


def _numbers(cell: Any) -> tuple[Any, ...]:
    return cell if isinstance(cell, tuple) else (cell,)


@dataclass(frozen=True, repr=False)
class Table(Summarized):
    """A table whose caption says what each ± and each range is."""

    title: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, title: str, caption: str, rows: Sequence[Mapping[Column, Any]]) -> "Table":
        """From rows that each have every column, without the columns that are empty throughout."""
        columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
        return cls(title, caption, columns, [[row[column] for column in columns] for row in rows])

    def cells(self) -> Iterator[list[tuple[str, str]]]:
        """Each row's values and spreads, as text."""
        for row in self.rows:
            yield [column.parts(cell) for column, cell in zip(self.columns, row, strict=True)]

    def records(self) -> list[dict[str, Any]]:
        """A mapping for each row, with unrounded numbers and each spread apart, as for a data frame."""
        records = []
        for row in self.rows:
            record: dict[str, Any] = {}
            for column, cell in zip(self.columns, row, strict=True):
                keys = [column.key, *(f"{column.key}_{suffix}" for suffix in column.spread)]
                record |= dict.fromkeys(keys) | dict(zip(keys, _numbers(cell), strict=False))
            records.append(record)
        return records

    def csv(self) -> str:
        """The `records`, for a spreadsheet."""
        records = self.records()
        return csv_text(list(records[0]), (list(record.values()) for record in records))

    def summary(self) -> str:
        lines = [[" ".join(parts).strip() for parts in row] for row in self.cells()]
        body = aligned([[column.heading for column in self.columns], *lines])
        return f"{body}\n\n{fill(self.caption, 100)}"


@dataclass(frozen=True)
class Plot:
    """`draw(axes)` draws one series for each of `series`, in the `style` of its place there."""

    title: str
    caption: str
    draw: Callable[["Axes"], None]
    series: Sequence[str] = ()
    simulated: bool = False  # all of it, which the figure then says wherever it is pasted
    height: float = 0.62  # as a share of the width, without the legend

    def figure(self, *, for_print: bool = False) -> "Figure":
        """As wide as a journal's column, or as a panel on a page."""
        from matplotlib.lines import Line2D

        from hwqnn.figures import COLUMN_WIDTH, MUTED, PANEL_SIZE, new_figure

        width = COLUMN_WIDTH if for_print else PANEL_SIZE[0]
        labels = [short(label) for label in self.series] if len(self.series) > 1 else []
        across = max(1, min(4, 58 // (7 + max(map(len, labels), default=0))))
        lines = -(-len(labels) // across)
        with new_figure((width, width * (self.height + 0.045 * lines)), for_print=for_print) as figure:
            axes = figure.subplots()
            self.draw(axes)
            if self.simulated:
                axes.set_title("simulated", loc="right", color=MUTED, size="small", style="italic", pad=3)
            if labels:
                keys = [Line2D([], [], **style(index)) for index in range(len(labels))]
                legend = figure.legend(
                    keys, ["-" * len(label) for label in labels], loc="outside lower center", ncols=across
                )
                # Set afterwards, since Matplotlib drops a label that starts with an underscore.
                for text, label in zip(legend.get_texts(), labels, strict=True):
                    text.set_text(label)
        return figure


MOST_SERIES = len(_MARKERS)


def style(index: int) -> dict[str, Any]:
    """A series' colour, and a marker that tells it apart in grey."""
    from hwqnn.figures import COLOURS

    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def short(label: str, most: int = _LONGEST_LABEL) -> str:
    """For a figure. The middle goes, since names tend to differ at an end."""
    half = (most - 1) // 2
    return printable(label if len(label) <= most else f"{label[:half]}…{label[-half:]}")


def first_series(count: int) -> str:
    """For the caption of a plot that cannot hold all of its series."""
    return f" Only the first {MOST_SERIES} of {count:,} are drawn." if count > MOST_SERIES else ""


def standing(simulated: Sequence[bool]) -> str:
    """A sentence on which of some results are simulated."""
    if all(simulated):
        return "All results are simulated."
    if any(simulated):
        return "Results marked so are simulated, and the others are from quantum hardware."
    return "All results are from quantum hardware."


def ablations_caption(figures: Sequence[Mapping[str, float]]) -> str:
    """A sentence on each ablation that is among the figures."""
    present = (words for name, words in ABLATIONS.items() if any(name in each for each in figures))
    return "".join(f" “{heading}” is {meaning}." for heading, meaning in present)


def score_heading(tasks: set[str | None]) -> str:
    """What a job's score is called. None is a task that was not recorded."""
    if tasks == {"classification"}:
        return "Test accuracy"
    return "Test R²" if tasks == {"regression"} else "Test accuracy or R²"
