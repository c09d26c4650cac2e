"""The table and plots of a grid of trainings, with each figure's spread over the seeds."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean, stdev
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from hwqnn.records.provenance import Design, Provenance
from hwqnn.report.exhibits import (
    ABLATIONS,
    MOST_SERIES,
    Column,
    Plot,
    Table,
    ablations_caption,
    first_series,
    score_heading,
    short,
    standing,
    style,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEVIATION = "one sample standard deviation over the seeds, not a standard error"
_DIFFERENCE = Column("difference", "Difference", "{:+z.4f}", ("low_95", "high_95"))
_PRICE = Column("usd", "Price (USD)", "{:,.2f}")
_CAPTIONS = {
    _DIFFERENCE: " The difference is a line's test score less the first line's, paired by seed, with a 95% t "
    "interval that does not allow for many comparisons.",
    _PRICE: " The price is one training's mean; for a simulated one, what the real device would bill.",
}


class Trial(NamedTuple):
    settings: dict[str, Any]  # its place in the grid, and its seed
    simulated: bool
    figures: dict[str, float]  # at the end
    steps: Sequence[int] = ()  # after which its curves were measured
    curves: Mapping[str, list[float]] = MappingProxyType({})
    design: Design | None = None
    provenance: Provenance | None = None


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def brief(settings: Mapping[str, Any]) -> str:
    """For a legend: a device by its name alone, and a field without its section where that is clear."""
    ends = [name.rpartition(".")[2] for name in settings]
    parts = []
    for (name, value), end in zip(settings.items(), ends, strict=True):
        field = end if ends.count(end) == 1 and name != "data.seed" else name
        parts.append(setting_text(value) if name == "device" else f"{field}={setting_text(value)}")
    return ", ".join(parts)


def combinations(trials: Sequence[Trial], without: str = "seed") -> dict[str, list[Trial]]:
    """The trials that differ only in their seed and in the field `without`, by their name."""
    mixed = len({trial.simulated for trial in trials}) > 1
    groups = defaultdict(list)
    for trial in trials:
        name = brief({name: value for name, value in trial.settings.items() if name not in ("seed", without)})
        groups[(name or "all") + (" (simulated)" if mixed and trial.simulated else "")].append(trial)
    return dict(groups)


def table(trials: Sequence[Trial]) -> Table:
    """A line for each combination."""
    headings = _headings(trials)
    fields = _fields(trials)
    rows = []
    groups = list(combinations(trials).values())
    for group in groups:
        settings = group[0].settings
        row: dict[Column, Any] = {}
        for name in fields:
            row[Column(name, name)] = setting_text(settings[name]) if name in settings else None
        for figure, heading in headings.items():
            row[Column(figure, heading, "{:.4f}", ("sd",))] = _mean_and_deviation(group, figure)
            if figure == "test_accuracy":
                row[_DIFFERENCE] = None if group is groups[0] else _paired_difference(group, groups[0])
                for name, (title, _) in ABLATIONS.items():
                    row[Column(name, title, "{:.4f}", ("sd",))] = _mean_and_deviation(group, name)
        prices = [trial.figures["usd"] for trial in group if "usd" in trial.figures]
        row[_PRICE] = fmean(prices) if any(prices) else None
        row[Column("seeds", "Seeds", "{:,}")] = len(group)
        row[Column("results", "Results")] = "simulated" if group[0].simulated else "hardware"
        rows.append(row)
    captions = "".join(said for column, said in _CAPTIONS.items() if any(row[column] for row in rows))
    return Table.of(
        "Over the seeds",
        f"The figures at the end of training. {standing([trial.simulated for trial in trials])} Each is the "
        f"mean ± {_DEVIATION}; a single seed has no ±. The gap is test less training loss, and p̃ is the "
        f"effective depolarizing rate from the calibration.{captions}"
        + ablations_caption([trial.figures for trial in trials]),
        rows,
    )


def plots(trials: Sequence[Trial]) -> dict[str, Plot]:
    """Each final figure against one field of the grid, and the curves. By the names of their files."""
    simulated = [trial.simulated for trial in trials]
    said = standing(simulated)
    headings = _headings(trials)
    found = {}
    if field := _axis(trials):
        series = combinations([trial for trial in trials if field in trial.settings], field)
        for figure, heading in headings.items():
            if any(figure in trial.figures for trial in trials):
                found[f"final_{figure}"] = Plot(
                    f"{heading} against {field}",
                    f"{heading} at the end, against {field}. {said} Points are means, and bars reach ± "
                    f"{_DEVIATION}.{first_series(len(series))}",
                    partial(_draw_final, list(series.values())[:MOST_SERIES], field, figure, heading),
                    list(series)[:MOST_SERIES],
                    all(simulated),
                )
    groups = combinations(trials)
    for curve in ("test_accuracy", "train_loss"):
        if any(len(trial.curves.get(curve, ())) > 1 for trial in trials):
            found[f"mean_{curve}"] = Plot(
                f"{headings[curve]} during training",
                f"{headings[curve]} during training. {said} Points are means over the seeds, of the step "
                f"too where their schedules differ. Shading reaches ± {_DEVIATION}."
                + first_series(len(groups)),
                partial(_draw_curves, list(groups.values())[:MOST_SERIES], curve, headings[curve]),
                list(groups)[:MOST_SERIES],
                all(simulated),
            )
    return found


def _headings(trials: Sequence[Trial]) -> dict[str, str]:
    return {
        "test_accuracy": score_heading({trial.design.task if trial.design else None for trial in trials}),
        "test_loss": "Test loss",
        "train_loss": "Training loss",
        "gap": "Gap",
        "rate": "Rate p̃",
    }


def _fields(trials: Sequence[Trial]) -> list[str]:
    return list(dict.fromkeys(name for trial in trials for name in trial.settings if name != "seed"))


def _values(trials: Sequence[Trial], field: str) -> dict[str, Any]:
    """Those that a field takes, by their text."""
    return {setting_text(t.settings[field]): t.settings[field] for t in trials if field in t.settings}


def _is_numeric(values: dict[str, Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values.values())


def _axis(trials: Sequence[Trial]) -> str | None:
    """Of the fields that vary, a numeric one if there is any, and then the one with the most values."""
    varied = {field: values for field in _fields(trials) if len(values := _values(trials, field)) > 1}
    return max(varied, key=lambda field: (_is_numeric(varied[field]), len(varied[field])), default=None)


def _spread(values: Sequence[float]) -> tuple[float, float | None]:
    return fmean(values), stdev(values) if len(values) > 1 else None


def _mean_and_deviation(group: Sequence[Trial], figure: str) -> tuple[float, float | None] | None:
    values = [trial.figures[figure] for trial in group if figure in trial.figures]
    return _spread(values) if values else None


def _paired_difference(group: Sequence[Trial], first: Sequence[Trial]) -> tuple[float, ...] | None:
    """Over the seeds that both have. A seed decides the split, so its luck cancels."""
    ours, theirs = (
        {
            (trial.settings.get("seed"), trial.design and trial.design.task): trial.figures["test_accuracy"]
            for trial in trials
            if "test_accuracy" in trial.figures
        }
        for trials in (group, first)
    )
    differences = [score - theirs[key] for key, score in ours.items() if key in theirs]
    if len(differences) < 2:
        return tuple(differences) or None
    mean, count = fmean(differences), len(differences)
    reach = float(stdtrit(count - 1, 0.975)) * stdev(differences) / count**0.5
    return mean, mean - reach, mean + reach


def _line(points: Mapping[Any, list[float]]) -> np.ndarray:
    """The places in order, the means and the deviations, which are NaN for one seed."""
    return np.array([(at, *_spread(points[at])) for at in sorted(points)], dtype=float).reshape(-1, 3).T


def _draw_final(series: Sequence[list[Trial]], field: str, figure: str, heading: str, axes: "Axes") -> None:
    values = _values([trial for group in series for trial in group], field)
    numeric = _is_numeric(values)
    places = values if numeric else {text: index for index, text in enumerate(values)}
    for index, group in enumerate(series):
        points = defaultdict(list)
        for trial in group:
            if figure in trial.figures:
                points[places[setting_text(trial.settings[field])]].append(trial.figures[figure])
        x, means, deviations = _line(points)
        if not numeric:
            x += 0.5 * (index - (len(series) - 1) / 2) / len(series)
        line = "-" if numeric else "none"
        axes.errorbar(x, means, deviations, linestyle=line, linewidth=1, capsize=2, **style(index))
    if not numeric:
        labels = [short(text, 19) for text in places]
        tilt: dict[str, Any] = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 36 else {}
        axes.set_xticks(list(places.values()), labels, **tilt)
        axes.set_xlim(-0.5, len(places) - 0.5)
    else:
        if 0 < 15 * min(places.values()) < max(places.values()):
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.xaxis.set_major_formatter("{x:g}")  # the usual one writes TeX
        if len(places) <= 8:
            axes.set_xticks(list(places.values()), [f"{value:g}" for value in places.values()])
    axes.set(xlabel=short(field), ylabel=heading)


def _draw_curves(groups: Sequence[list[Trial]], curve: str, heading: str, axes: "Axes") -> None:
    for index, group in enumerate(groups):
        measured = [trial for trial in group if trial.curves.get(curve)]
        if not measured:
            continue
        # Seeds may have schedules of their own, or stop early. Every point still counts them all.
        turns = [*range(min(len(trial.curves[curve]) for trial in measured) - 1), -1]
        points = {
            fmean(t.steps[turn] for t in measured): [t.curves[curve][turn] for t in measured]
            for turn in turns
        }
        steps, means, deviations = _line(points)
        axes.plot(steps, means, linewidth=1, markevery=max(1, len(steps) // 12), **style(index))
        colour = style(index)["color"]
        axes.fill_between(steps, means - deviations, means + deviations, color=colour, alpha=0.14, lw=0)
    axes.set(xlabel="Step", ylabel=heading)
    axes.locator_params(axis="x", integer=True)
