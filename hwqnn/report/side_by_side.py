"""The tables and plots that set runs side by side."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from scipy.stats import binomtest

from hwqnn.arrays import Floats
from hwqnn.records.provenance import Design
from hwqnn.records.result import RunRecord
from hwqnn.records.scores import r2_interval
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

_RUN = Column("run", "Run")
_INTERVAL = ("low_95", "high_95")
_INTERVALS = {"classification": "Wilson", "regression": "delta-method"}
_GAIN = (
    " The gain is the rise in the test score over the device's steps, at equal shots, with a 95% interval "
    "paired by row."
)
_GRADIENTS = {"parameter-shift": "parameter shift", "spsa": "SPSA", "twin": "classical twin", "head": "none"}


class Entry(NamedTuple):
    name: str
    run: RunRecord
    design: Design
    finished: bool
    values: tuple[Floats, Floats] | None = None  # a regression's true and predicted ones, on the test rows


def cautions(entries: Sequence[Entry]) -> list[str]:
    """Why the runs' figures may not be what they seem, or not be comparable."""
    found = []
    for entry in entries:
        if not entry.finished:
            found.append(
                f"{entry.name} has not finished. It is at step {entry.run.steps_done} of "
                f"{entry.design.steps}, and its score is from its last evaluation."
            )
        if entry.run.warning:
            found.append(f"{entry.name}: {entry.run.warning}")
    if len({entry.design.test_digest for entry in entries}) > 1:
        found.append("The runs were scored on different test rows.")
    if len({(entry.design.loss, entry.design.class_weighted) for entry in entries}) > 1:
        found.append("The runs use different losses, whose values cannot be compared.")
    return found


def tables(entries: Sequence[Entry]) -> dict[str, Table]:
    """By the names of their files."""
    said = standing([entry.run.simulated for entry in entries])
    intervals = _intervals(entries, "The score's range")
    ablated = ablations_caption([ablations(entry.run) for entry in entries])
    gained = _GAIN if any(entry.run.comparison.device_gain for entry in entries) else ""
    scores = Table.of(
        "Scores",
        f"Scores on the test rows at the last evaluation. {said}{intervals}{_bands(entries)} The classical "
        "baselines are a linear model, an RBF support vector machine and guessing, on the same rows. They "
        f"are untuned, with scikit-learn's defaults.{ablated}",
        [_score_row(entry, _score_heading(entries)) for entry in entries],
    )
    noise = Table.of(
        "Noise",
        f"The effective depolarizing rate p̃, from the calibration and from a probe before training. {said} "
        "The noise scale is −ln(1 − p̃) fitted to all counts, over the calibration's. Ranges are 95% "
        "intervals of the fit.",
        [_noise_row(entry) for entry in entries],
    )
    cost = Table.of(
        "Training and cost",
        f"What each run used. {said} For a device that was simulated here, time and price are what the real "
        f"one would have billed.{gained}",
        [_cost_row(entry) for entry in entries],
    )
    losses = Table.of(
        "Losses",
        f"Losses at the last evaluation. {said} The gap is test less training loss. An expected gap is an "
        "estimate from before the run, and no bound; its ± is the standard deviation of one run's gap.",
        [_loss_row(entry) for entry in entries],
    )
    return {"scores": scores, "losses": losses, "noise": noise, "cost": cost}


def plots(entries: Sequence[Entry]) -> dict[str, Plot]:
    """By the names of their files."""
    simulated = [entry.run.simulated for entry in entries]
    said = standing(simulated) + first_series(len(entries))
    shown = entries[:MOST_SERIES]
    heading = _score_heading(entries)
    height = 0.24 + 0.085 * len(shown)
    found = {}
    if any(entry.run.observed.test_accuracy for entry in shown):
        bars = _intervals(shown, "Each bar")
        found["scores"] = Plot(
            f"{heading} at the end",
            f"{heading} at the last evaluation (points). {said}{bars}{_bands(shown, 'Shading')}",
            partial(_draw_scores, shown, heading),
            simulated=all(simulated),
            height=height,
        )
    for curve, title in (
        ("test_accuracy", heading),
        ("test_loss", "Test loss"),
        ("train_loss", "Training loss"),
    ):
        if any(len(entry.run.observed.curve(curve)[0]) > 1 for entry in shown):
            found[curve.replace("accuracy", "score")] = Plot(
                title,
                f"{title} during training (points); those before the last may have fewer shots. "
                f"{said}{_bands(shown, 'Shading')}",
                partial(_draw_curves, shown, curve, title),
                [entry.name for entry in shown],
                all(simulated),
            )
    if regressions := {entry.name: entry.values for entry in shown if entry.values}:
        several = any(truth.ndim > 1 for truth, _ in regressions.values())
        found["predictions"] = Plot(
            "Predicted against true",
            f"Each test row's predicted value against its true one, at the last evaluation. {said} The line "
            f"marks equality.{' Each target is in its own standard deviations.' * several}",
            partial(_draw_predictions, list(regressions.values())),
            list(regressions),
            all(simulated),
            height=0.85,
        )
    if any(entry.run.probes for entry in shown):
        found["rates"] = Plot(
            "Calibrated and probed rate",
            "The effective depolarizing rate p̃ from the calibration (shading) and from a probe (points, with "
            f"95% intervals of the fit). {said}",
            partial(_draw_rates, shown),
            simulated=all(simulated),
            height=height,
        )
    return found


def _intervals(entries: Sequence[Entry], subject: str) -> str:
    kinds = sorted({_INTERVALS[entry.design.task] for entry in entries if len(_score(entry) or ()) > 1})
    if not kinds:
        return ""
    return (
        f" {subject} is a 95% {' or '.join(kinds)} interval over the test rows, taken as independent; it "
        "leaves out other seeds."
    )


def _score_heading(entries: Sequence[Entry]) -> str:
    return score_heading({entry.design.task for entry in entries})


def _bands(entries: Sequence[Entry], subject: str = "The forecast's range") -> str:
    forecasts = [entry.run.forecast for entry in entries if entry.run.forecast]
    names = sorted({forecast.band_name for forecast in forecasts if forecast.members > 1})
    if not names:
        return ""
    return f" {subject} is the {' or '.join(names)} of trainings that were simulated before the run."


def _score(entry: Entry) -> tuple[float, ...] | None:
    scores, rows = entry.run.observed.test_accuracy, entry.run.settings.test_rows
    if not scores:
        return None
    if entry.design.task != "classification":
        return scores[-1], *((entry.values and r2_interval(*entry.values)) or ())
    interval = binomtest(round(scores[-1] * rows), rows).proportion_ci(method="wilson")
    return scores[-1], float(interval.low), float(interval.high)


def _forecast(entry: Entry) -> tuple[float, ...] | None:
    """Of the end, which a run that has not finished cannot be held to."""
    forecast = entry.run.forecast
    if not (entry.finished and forecast and (band := forecast.test_accuracy)):
        return None
    return (band.mid[-1], band.low[-1], band.high[-1]) if forecast.members > 1 else (band.mid[-1],)


def _score_row(entry: Entry, heading: str) -> dict[Column, Any]:
    metrics, baselines = entry.run.observed.metrics, entry.run.baselines
    return {
        _RUN: entry.name,
        Column("test_score", heading, "{:.3f}", _INTERVAL): _score(entry),
        Column("forecast", "Forecast", "{:.3f}", ("band_low", "band_high")): _forecast(entry),
        Column("balanced_accuracy", "Balanced", "{:.3f}"): metrics and metrics.balanced_accuracy,
        **{
            Column(name, heading, "{:.3f}"): ablations(entry.run).get(name)
            for name, (heading, _) in ABLATIONS.items()
        },
        Column("linear", "Linear", "{:.3f}"): baselines and baselines.linear,
        Column("svm", "SVM", "{:.3f}"): baselines and baselines.svm,
        Column("guess", "Guessing", "{:.3f}"): baselines and baselines.guess,
        Column("test_rows", "Rows", "{:,}"): entry.run.settings.test_rows,
    }


def final_figures(run: RunRecord) -> dict[str, float]:
    """At the last evaluation, under the names that a sweep's cell uses."""
    figures = {"rate": run.rate.total, "usd": run.spent.usd}
    for name in ("test_accuracy", "test_loss", "train_loss"):
        if values := run.observed.curve(name)[1]:
            figures[name] = values[-1]
    if {"test_loss", "train_loss"} <= figures.keys():
        figures["gap"] = figures["test_loss"] - figures["train_loss"]
    return figures | ablations(run)


def ablations(run: RunRecord) -> dict[str, float]:
    """The scores of the model less a part, where it has them."""
    if run.baselines is None:
        return {}
    fair = ABLATIONS if run.baselines.product_states else ["no_circuit"]
    return {name: score for name, score in run.baselines if name in fair and score is not None}


def _loss_row(entry: Entry) -> dict[Column, Any]:
    run = entry.run
    figures = final_figures(run)
    expected = None if run.expected_gap is None else (run.expected_gap, run.gap_spread)
    return {
        _RUN: entry.name,
        Column("train_loss", "Training loss", "{:.4f}"): figures.get("train_loss"),
        Column("test_loss", "Test loss", "{:.4f}"): figures.get("test_loss"),
        Column("gap", "Gap", "{:.4f}"): figures.get("gap"),
        Column("expected_gap", "Expected gap", "{:.4f}", ("sd",)): expected,
    }


def _probed(run: RunRecord) -> tuple[float, float, float] | None:
    """Over the copies that the probe kept."""
    if not run.probes:
        return None
    rate = run.probes[0].rate
    return rate.value, max(0.0, rate.low), rate.high


def _noise_row(entry: Entry) -> dict[Column, Any]:
    found = entry.run.comparison
    scale = (found.noise_scale, *found.noise_scale_interval) if found.noise_scale_interval else None
    verdict = {True: "yes", False: "no", None: None}[found.as_predicted]
    return {
        _RUN: entry.name,
        Column("calibrated_rate", "Calibrated p̃", "{:.4f}"): entry.run.rate.total,
        Column("probed_rate", "Probed p̃", "{:.4f}", _INTERVAL): _probed(entry.run),
        Column("noise_scale", "Noise scale", "{:.2f}", _INTERVAL): scale,
        Column("as_predicted", "As predicted"): verdict,
    }


def _cost_row(entry: Entry) -> dict[Column, Any]:
    run, design, gain = entry.run, entry.design, entry.run.comparison.device_gain
    gradients = _GRADIENTS[design.gradient] if design.steps else "none"
    if design.fallback:
        gradients += " (see methods)"
    return {
        _RUN: entry.name,
        Column("results", "Results"): "simulated" if run.simulated else "hardware",
        Column("gradients", "Gradients"): gradients,
        Column("steps", "Steps", "{:,}"): run.steps_done,
        Column("batch", "Batch", "{:,}"): design.batch if design.steps else None,
        Column("copies", "Copies", "{:,}"): design.copies,
        Column("submissions", "Submissions", "{:,}"): run.spent.submissions,
        Column("shots", "Shots", "{:,}"): run.spent.shots,
        Column("qpu_seconds", "QPU (s)", "{:,.1f}"): run.spent.qpu_seconds,
        Column("usd", "Price (USD)", "{:,.2f}"): run.spent.usd,
        Column("device_gain", "Gain", "{:+z.3f}", _INTERVAL): gain and (gain.value, gain.low, gain.high),
    }


def _draw_scores(entries: Sequence[Entry], heading: str, axes: "Axes") -> None:
    for index, entry in enumerate(entries):
        if (forecast := _forecast(entry)) and len(forecast) > 1:
            _, low, high = forecast
            axes.barh(index, high - low, 0.6, low, color=style(index)["color"], alpha=0.2, linewidth=0)
        _point(axes, index, _score(entry))
    axes.use_sticky_edges = False
    _name_rows(axes, entries, heading)


def _draw_predictions(series: Sequence[tuple[Floats, Floats]], axes: "Axes") -> None:
    for index, (truth, predicted) in enumerate(series):
        if truth.ndim > 1:
            centre, unit = truth.mean(axis=0), truth.std(axis=0).clip(1e-12)
            truth, predicted = (truth - centre) / unit, (predicted - centre) / unit
        axes.scatter(truth, predicted, s=9, alpha=0.6, linewidths=0, **style(index))
    ends = (*axes.get_xlim(), *axes.get_ylim())
    reach = (min(ends), max(ends))
    axes.plot(reach, reach, color="grey", linewidth=0.8, zorder=0)
    axes.set(xlabel="True", ylabel="Predicted", xlim=reach, ylim=reach, aspect="equal")


def _draw_rates(entries: Sequence[Entry], axes: "Axes") -> None:
    for index, entry in enumerate(entries):
        axes.barh(index, entry.run.rate.total, 0.6, color=style(index)["color"], alpha=0.2, linewidth=0)
        _point(axes, index, _probed(entry.run))
    _name_rows(axes, entries, "Rate p̃")


def _point(axes: "Axes", index: int, estimate: tuple[float, ...] | None) -> None:
    if estimate:
        value, *ends = estimate
        reach = [[abs(end - value)] for end in ends] or None
        axes.errorbar([value], [index], xerr=reach, capsize=2, linewidth=1, **style(index))


def _name_rows(axes: "Axes", entries: Sequence[Entry], heading: str) -> None:
    axes.set_yticks(range(len(entries)), [short(entry.name, 27) for entry in entries])
    axes.set(xlabel=heading, ylim=(len(entries) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=4)
    axes.grid(False, axis="y")
    axes.grid(True, axis="x")


def _draw_curves(entries: Sequence[Entry], curve: str, title: str, axes: "Axes") -> None:
    for index, entry in enumerate(entries):
        if band := entry.run.forecast.bands.get(curve) if entry.run.forecast else None:
            axes.fill_between(band.steps, band.low, band.high, color=style(index)["color"], alpha=0.14, lw=0)
        axes.plot(*entry.run.observed.curve(curve), linewidth=1, **style(index))
    axes.set(xlabel="Step", ylabel=title)
    axes.locator_params(axis="x", integer=True)
