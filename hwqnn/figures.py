"""Matplotlib figures in one style, for notebooks and for pages.

None goes through pyplot, so they need no display, change no global state and are freed like any object.
Matplotlib is slow to import: import this module inside the function that plots.
"""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

INK = "#1c2530"  # text, and what was measured
MUTED = "#5b6775"  # axes and lines of reference
RULE = "#dfe4ea"  # the grid
COLOURS = ("#1f5fbf", "#d9730d", "#1b8a6b", "#b0306a", "#6f52b5", "#7a6a1f", "#3b9ec7", "#5b6775")
PANEL_SIZE = (4.6, 2.9)  # inches; it reads well both in half a page and on a phone
COLUMN_WIDTH = 3.375  # inches, in a journal of two columns
TEXT_WIDTH = 7.0  # inches, across both

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text: small, searchable, and in the page's font
    "svg.hashsalt": "hwqnn",  # the same chart gives the same bytes
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 10,
    "text.color": INK,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.titlesize": 11,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 2,
    "lines.markersize": 4.5,
}
_PRINT_STYLE: dict[Any, Any] = _STYLE | {
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.titlesize": 8,
    "text.color": "black",
    "axes.labelcolor": "black",
    "xtick.labelcolor": "black",
    "ytick.labelcolor": "black",
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
}


class _StyledFigure(Figure):
    style = _STYLE

    def draw(self, renderer: RendererBase) -> None:
        with matplotlib.rc_context(self.style):  # ticks are made only now
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        """A notebook shows a plain `Figure` only once pyplot has been used."""
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


@contextmanager
def new_figure(size: tuple[float, float] = PANEL_SIZE, *, for_print: bool = False) -> Iterator[Figure]:
    """An empty figure of `size` inches. What is drawn on it inside the `with` block takes the style.

    Example:
        >>> with new_figure() as figure:
        ...     lines = figure.subplots().plot([1, 2, 4])
    """
    style = _PRINT_STYLE if for_print else _STYLE
    with matplotlib.rc_context(style):
        figure = _StyledFigure(figsize=size, layout="constrained")
        figure.style = style
        yield figure


def chart(draw: Callable[[Axes], object], label: str, size: tuple[float, float] = PANEL_SIZE) -> Markup:
    """What `draw(axes)` draws, as inline SVG for a page. `label` describes it to screen readers."""
    with new_figure(size) as figure:
        draw(figure.subplots())
    return inline(figure, label)


def inline(figure: Figure, label: str) -> Markup:
    """A figure as SVG for a page."""
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    drawing = text.getvalue().partition("<svg")[2].partition(">")[2]
    opening = Markup('<svg class="chart" role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    return opening.format(label, *(72 * figure.get_size_inches())) + Markup(drawing)


def vector_file(figure: Figure, kind: Literal["pdf", "svg"]) -> bytes:
    """At the figure's own size, and with no date, so that the same figure gives the same bytes."""
    content = io.BytesIO()
    undated = {"CreationDate" if kind == "pdf" else "Date": None}
    with matplotlib.rc_context(_STYLE):
        figure.savefig(content, format=kind, metadata=undated)
    return content.getvalue()
