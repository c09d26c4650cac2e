"""The figures of a prediction and of a run, from their records alone."""

from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hwqnn.errors import InputError
from hwqnn.figures import COLOURS, INK, MUTED, chart, new_figure
from hwqnn.records.prediction import Forecast, PredictionRecord, TwinTraining
from hwqnn.records.result import Observed, RunRecord
from hwqnn.report import summary

FORECAST, PESSIMISTIC, IDEAL, PROBE, DEPOLARIZING = COLOURS[:5]


def curves_figure(prediction: PredictionRecord, observed: Observed | None = None) -> Figure:
    """The forecast's bands for the test score and the losses, a panel each.

    Args:
        prediction: What was expected. It need not hold a forecast if `observed` is given.
        observed: What a run has measured so far, drawn as points.
    """
    titles = _curve_titles(prediction, observed)
    if not titles:
        raise InputError(
            "There is nothing to plot: no step has been measured, and there is no forecast. "
            f"{' '.join(prediction.notes)}".strip()
        )
    if "train_loss" in titles:  # it shows the same with less scatter
        titles.pop("batch_loss", None)
    with new_figure((max(7.0, 3.6 * len(titles)), 3.7)) as figure:
        keys: dict[str, Artist] = {}
        for index, (name, title) in enumerate(titles.items(), 1):
            axes = figure.add_subplot(1, len(titles), index, title=title)
            _draw_curve(axes, name, prediction, observed, probed=None)
            handles, labels = axes.get_legend_handles_labels()
            keys.update(zip(labels, handles, strict=True))
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=3 if len(titles) < 3 else 6)
        figure.suptitle(summary.device_line(prediction))
    return figure


def curve_charts(run: RunRecord) -> dict[str, Markup]:
    """The same panels for a page, by their titles."""
    probe_forecast = None if run.comparison.as_predicted else run.probe_forecast
    return {
        title: chart(
            partial(_draw_curve, name=name, prediction=run, observed=run.observed, probed=probe_forecast),
            f"{title}: what was observed, over the forecast's band",
        )
        for name, title in _curve_titles(run, run.observed).items()
    }


def _curve_titles(prediction: PredictionRecord, observed: Observed | None) -> dict[str, str]:
    """The curves that have a band or a point."""
    titles = {
        "test_accuracy": f"Test {summary.score_name(prediction)}",
        "test_loss": "Test loss",
        "train_loss": "Training loss",
        "batch_loss": "Loss of each step's batch",
    }
    bands = prediction.forecast.bands if prediction.forecast else {}
    return {
        name: title
        for name, title in titles.items()
        if name in bands or (observed and observed.curve(name)[0])
    }


def _draw_curve(
    axes: Axes, name: str, prediction: PredictionRecord, observed: Observed | None, probed: Forecast | None
) -> None:
    forecast = prediction.forecast
    if forecast and (band := forecast.bands.get(name)):
        label = f"forecast, {forecast.band_name}"
        axes.fill_between(band.steps, band.low, band.high, color=FORECAST, alpha=0.22, lw=0, label=label)
        axes.plot(band.steps, band.mid, color=FORECAST, lw=1.3)
        axes.plot(band.steps, band.pessimistic, "--", color=PESSIMISTIC, lw=1.1, label="errors doubled")
        axes.plot(band.steps, band.depolarizing, "-.", color=DEPOLARIZING, lw=1.1, label="pure depolarizing")
        axes.plot(band.steps, band.ideal, ":", color=IDEAL, lw=1.1, label="ideal")
        if len(band.steps) == 1:  # an area of no width would not show
            axes.vlines(band.steps, band.low, band.high, color=FORECAST, alpha=0.22, lw=12)
    if probed and (band := probed.bands.get(name)):
        axes.plot(band.steps, band.low, color=PROBE, lw=0.8, label="band from the probe")
        axes.plot(band.steps, band.high, color=PROBE, lw=0.8)
    steps, values = observed.curve(name) if observed else ([], [])
    if steps:
        axes.plot(steps, values, "o", color=INK, markersize=5 if len(steps) < 20 else 2.8, label="observed")
    axes.set_xlabel("step")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if prediction.twin_training and name in prediction.twin_training.curves:
        _draw_twin_training(axes, name, prediction.twin_training, prediction.settings.steps)
    if name != "test_accuracy":
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or None)
    elif prediction.settings.task != "regression":
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")


def _draw_twin_training(axes: Axes, name: str, training: TwinTraining, device_steps: int) -> None:
    """To the left of the device's first step, on a scale of its own."""
    span = max(1, device_steps)
    places = span * (np.array(training.steps) / max(1, training.steps[-1]) - 1)
    axes.axvspan(-span, 0, color=MUTED, alpha=0.08, lw=0)
    axes.plot(places, training.curves[name], color=MUTED, lw=1.3, label="on the twin, for free", zorder=1)
    ticks = [tick for tick in MaxNLocator(4, integer=True).tick_values(0, span) if 0 <= tick <= device_steps]
    labels = [f"{training.steps[-1]:,} on the twin", *(f"{tick:g}" for tick in ticks)]
    axes.set_xticks([-0.55 * span, *ticks], labels)
    axes.xaxis.get_major_ticks()[0].tick1line.set_visible(False)


def sources_chart(run: RunRecord) -> Markup:
    def draw(axes: Axes) -> None:
        bars = axes.barh(list(run.error_sources)[::-1], list(run.error_sources.values())[::-1], height=0.6)
        axes.bar_label(bars, fmt="{:.0%}", padding=4)
        axes.margins(x=0.12)
        axes.set_xticks([])
        axes.grid(False)
        axes.spines["bottom"].set_visible(False)

    return chart(draw, "Each source's share of the error", (4.6, 2.2))


def copies_chart(run: RunRecord) -> Markup:
    """Calibrated against measured rate, for each copy."""
    probed = run.probes[0].copies

    def draw(axes: Axes) -> None:
        numbers = np.arange(1, len(run.patches) + 1)
        axes.bar(
            numbers,
            [patch.rate.total for patch in run.patches],
            color=FORECAST,
            alpha=0.3,
            label="calibrated",
        )
        rates = [part.rate for part in probed]
        reach = [rate.high - rate.value for rate in rates]
        axes.errorbar(
            numbers, [rate.value for rate in rates], reach, fmt="o", color=INK, linewidth=1, label="probed"
        )
        axes.set(
            xlabel="copy", ylabel="p̃", xticks=numbers[:: 1 + len(numbers) // 17], xlim=(0, len(numbers) + 1)
        )
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)

    return chart(draw, "Calibrated and probed rate of each copy")


def drift_chart(run: RunRecord) -> Markup:
    def draw(axes: Axes) -> None:
        rates = [probe.rate for probe in run.probes]
        calibrated = float(np.mean([run.patches[copy].rate.total for copy in run.probes[0].kept]))
        axes.axhline(calibrated, color=MUTED, linestyle="--", linewidth=1, label="calibrated")
        axes.errorbar(
            [probe.step for probe in run.probes],
            [rate.value for rate in rates],
            [rate.high - rate.value for rate in rates],
            fmt="o-",
            color=INK,
            linewidth=1,
            label="probed",
        )
        axes.set(
            xlabel="step", ylabel="mean p̃", ylim=(0, 1.25 * max(calibrated, *(rate.high for rate in rates)))
        )
        axes.locator_params(axis="x", integer=True)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)

    return chart(draw, "The probed rate over the run")
