"""Matplotlib charts in the pages' style, as inline SVG."""

import io
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

INK, MUTED, RULE = "#1c2530", "#5b6775", "#dfe4ea"
COLOURS = ("#1f5fbf", "#d9730d", "#1b8a6b", "#b0306a", "#6f52b5", "#7a6a1f", "#3b9ec7", "#5b6775")

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text: small, searchable, and in the page's font
    "svg.hashsalt": "hwqnn",  # the same chart gives the same bytes
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 10,
    "text.color": INK,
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


def chart(draw: Callable[[Any], object], label: str, size: tuple[float, float] = (4.6, 2.9)) -> Markup:
    """Call `draw(axes)` and return the picture. `label` describes it to screen readers.

    The default size, in inches, reads well both in half a page and on a phone.
    """
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        picture = Figure(figsize=size, layout="constrained")
        axes = picture.subplots()
        axes.set_prop_cycle(color=COLOURS)
        draw(axes)
        text = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        picture.savefig(text, format="svg", transparent=True, metadata=no_metadata)
    drawing = text.getvalue().partition("<svg")[2].partition(">")[2]
    opening = Markup('<svg class="chart" role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    return opening.format(label, 72 * size[0], 72 * size[1]) + Markup(drawing)
