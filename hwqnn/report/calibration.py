"""The calibration report: one chip in detail, its drift over several dates, or a ranking of several chips."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hwqnn.devices.belief import Prior
from hwqnn.devices.summary import FIGURES, by_part, drift, is_time, overview, shown, spreads
from hwqnn.display import dollars, microseconds, percent, significant
from hwqnn.figures import COLOURS, INK, MUTED, RULE, chart
from hwqnn.records.survey import Dated, DeviceSurvey, Survey
from hwqnn.report.learned import LEADING, TITLES, Z90, Finding, findings, headline
from hwqnn.report.page import chip_map, render

_LARGEST_CHANGES = 8


def calibration_page(survey: Survey) -> str:
    """The report's HTML."""
    curves = [device for device in survey.devices if device.rate_by_layers][: len(COLOURS)]
    prices = [(each.offer.cost.usd, each) for each in survey.devices if each.offer and each.offer.priced]
    return render(
        "calibration.html",
        survey=survey,
        sections=[_section(device, rank) for rank, device in enumerate(survey.devices)],
        cheapest=min(prices, key=itemgetter(0))[1] if prices else None,
        depth_chart=_depth_chart(curves, survey.layers) if survey.layers and curves else "",
        price_chart=_price_chart(survey.devices),
        titles=FIGURES,
        shown=shown,
        overview=overview,
    )


def _section(device: DeviceSurvey, rank: int) -> dict[str, Any]:
    latest = device.latest
    history = device.history
    calibration = latest.calibration
    section = {
        "device": device,
        "counts": overview(calibration),
        "spreads": spreads(calibration),
        "map": chip_map(calibration, [latest.best.qubits] if latest.best else [], label="best layout"),
        # Charts take most of the time, so a long ranking draws them for its leaders only.
        "distributions": _distributions(latest) if rank < len(COLOURS) else {},
        "drift": None,
        "learned": _learned(latest) if latest.noise.is_learned else None,
    }
    if len(history) > 1:
        changed = drift(history[0].calibration, calibration)
        section["drift"] = {
            "changes": changed.changes[:_LARGEST_CHANGES],
            "died": changed.died,
            "revived": changed.revived,
            "layouts": len({frozenset(dated.best.qubits) for dated in history if dated.best}),
            "rate_chart": _rate_drift_chart(history) if any(dated.best for dated in history) else "",
            "median_chart": _median_drift_chart(history),
        }
    return section


def _learned(dated: Dated) -> dict[str, Any]:
    found = findings(dated.calibration, dated.noise)
    errors = [each for each in found if each.calibrated and each.kind not in ("relaxation", "dephasing")]
    coherent = [each for each in found if each.calibrated is None]
    belief = dated.noise.belief
    return {
        "headline": headline(dated.noise),
        "findings": found,
        "leading": found[:LEADING],
        "errors": _errors_chart(errors) if errors else "",
        "coherent": _coherent_chart(coherent, Prior(dated.calibration, belief.prior))
        if belief and coherent
        else "",
    }


def _errors_chart(found: list[Finding]) -> Markup:
    def draw(axes: Axes) -> None:
        for kind in sorted({each.kind for each in found}):
            points = [(e.calibrated, e.learned, e.low, e.high) for e in found if e.kind == kind]
            given, learned, low, high = np.transpose(np.array(points))
            (dots,) = axes.plot(given, learned, "o", label=TITLES[kind])
            axes.vlines(given, low, high, color=dots.get_color(), linewidth=1, alpha=0.5)
        values = [value for each in found for value in (each.calibrated, each.learned) if value]
        ends = [min(values) / 2, max(values) * 2]
        axes.plot(ends, ends, "--", color=MUTED, linewidth=1)
        axes.set(xscale="log", yscale="log", xlabel="calibrated", ylabel="learned", xlim=ends, ylim=ends)
        _log_ticks(axes.xaxis, ends, percent)
        _log_ticks(axes.yaxis, ends, percent)
        axes.figure.legend(loc="outside lower center", ncols=4, columnspacing=0.5, handletextpad=0)

    return chart(draw, "Learned errors against calibrated ones")


def _coherent_chart(found: list[Finding], prior: Prior) -> Markup:
    def draw(axes: Axes) -> None:
        kinds = sorted({each.kind for each in found})
        sizes = [(each.learned - prior.means[each.kind]) / prior.spreads[each.kind] for each in found]
        axes.axvspan(-Z90, Z90, color=RULE)
        axes.plot(sizes, [kinds.index(each.kind) for each in found], "o", alpha=0.6)
        axes.set_yticks(range(len(kinds)), [TITLES[kind] for kind in kinds])
        axes.set(xlabel="standard deviations from a typical device", ylim=(-0.6, len(kinds) - 0.4))

    return chart(draw, "Coherent errors against a typical device's")


def _distributions(dated: Dated) -> dict[str, Markup]:
    """A histogram of each figure that differs between parts, with ticks for the best layout's."""
    pictures = {}
    for name, title in FIGURES.items():
        values = by_part(dated.calibration, name)
        if len(set(values.values())) > 1 and min(values.values()) > 0:
            chosen = [v for part, v in values.items() if dated.best and set(part) <= set(dated.best.qubits)]
            pictures[title] = _histogram(name, list(values.values()), chosen)
    return pictures


def _histogram(name: str, values: list[float], chosen: list[float]) -> Markup:
    def draw(axes: Axes) -> None:
        bins = int(np.clip(2 * np.sqrt(len(values)), 6, 24))
        spacing = np.linspace if is_time(name) else np.geomspace
        axes.stairs(
            *np.histogram(values, spacing(min(values), max(values), bins + 1)), fill=True, color="#b4c3d4"
        )
        axes.axvline(float(np.median(values)), color=INK, linewidth=1, linestyle="--")
        axes.plot(chosen, [0] * len(chosen), "^", color=COLOURS[0], markersize=8, clip_on=False, zorder=5)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.set_ylabel("couplers" if name == "coupler_error" else "qubits")
        if is_time(name):
            _format(axes.xaxis, microseconds)
            axes.xaxis.set_major_locator(MaxNLocator(4))
        else:
            axes.set_xscale("log")
            _log_ticks(axes.xaxis, values, percent)

    return chart(draw, f"Distribution of {FIGURES[name]}", (3.6, 2.1))


def _depth_chart(devices: Sequence[DeviceSurvey], layers: int) -> Markup:
    def draw(axes: Axes) -> None:
        lines = [axes.plot(*zip(*device.rate_by_layers.items(), strict=True), "o-")[0] for device in devices]
        axes.axvline(layers, color=MUTED, linewidth=1, linestyle="--")
        axes.set(xlabel="layers", ylabel="rate p̃", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(devices) > 1:
            axes.figure.legend(lines, [_short(d.name) for d in devices], loc="outside lower center", ncols=2)

    return chart(draw, "The rate against the number of layers", (4.6, 2.9 + 0.1 * len(devices)))


def _price_chart(devices: Sequence[DeviceSurvey]) -> Markup:
    """Points carry their rank, since names would overlap."""
    points = {
        rank: (device.offer.cost.usd, device.latest.best.rate)
        for rank, device in enumerate(devices, 1)
        if device.offer and device.offer.cost.usd and device.latest.best and device.latest.best.rate
    }

    def draw(axes: Axes) -> None:
        for rank, point in points.items():
            axes.plot(*point, "o", markersize=16, color=COLOURS[(rank - 1) % len(COLOURS)])
            axes.text(*point, str(rank), color="white", ha="center", va="center_baseline", fontweight="bold")
        axes.set(xscale="log", yscale="log", xlabel="price of the job", ylabel="rate p̃")
        axes.margins(0.12)
        _log_ticks(axes.yaxis, [rate for _, rate in points.values()], significant)
        _log_ticks(axes.xaxis, [usd for usd, _ in points.values()], partial(dollars, cents=False))

    return chart(draw, "The rate against the price") if len(points) > 1 else Markup()


def _rate_drift_chart(history: Sequence[Dated]) -> Markup:
    def draw(axes: Axes) -> None:
        times = _time_axis(axes, history)
        kept = np.array([dated.kept_rate for dated in history], dtype=float)  # None becomes a gap
        axes.plot(times, kept, "s--", color=COLOURS[1], label="earliest layout, kept")
        best = [dated.best.rate if dated.best else np.nan for dated in history]
        axes.plot(times, best, "o-", color=COLOURS[0], label="best layout of each date")
        axes.set(ylabel="rate p̃", ylim=(0, 1.15 * np.nanmax([*kept, *best, 1e-3])))
        axes.figure.legend(loc="outside lower center", ncols=2)

    return chart(draw, "The rate over time")


def _median_drift_chart(history: Sequence[Dated]) -> Markup:
    def draw(axes: Axes) -> None:
        times = _time_axis(axes, history)
        found = [spreads(dated.calibration) for dated in history]
        for name, title in FIGURES.items():
            medians = np.array([each[name].median if name in each else np.nan for each in found])
            if medians[0] > 0:
                axes.plot(times, medians / medians[0] - 1, "o:" if is_time(name) else "o-", label=title)
        _format(axes.yaxis, lambda value: f"{100 * value:+.3g}%" if round(value, 9) else "0")
        axes.set_ylabel("change since the first date")
        if axes.lines:
            axes.figure.legend(loc="outside lower center", ncols=3, columnspacing=1)

    return chart(draw, "Median figures over time")


def _time_axis(axes: Axes, history: Sequence[Dated]) -> list[Any]:
    dates = [dated.calibration.date for dated in history]
    if None in dates or len(set(dates)) < len(dates):
        axes.set_xlabel("calibration, in the table's order")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return list(range(1, len(history) + 1))
    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    return dates


def _log_ticks(axis: Axis, values: Sequence[float], text: Callable[[float], str]) -> None:
    decades = np.log10(max(values) / min(values))
    subs = (1,) if decades > 2.2 else (1, 3) if decades > 1.3 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=subs) if decades > 0.7 else MaxNLocator(4))
    axis.set_minor_locator(NullLocator())
    _format(axis, text)


def _format(axis: Axis, text: Callable[[float], str]) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))


def _short(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:23]}…"
