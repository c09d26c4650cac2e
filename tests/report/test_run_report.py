from html import unescape
from pathlib import Path

import pytest

from hwqnn.devices.catalog import offline_device
from hwqnn.errors import InputError
from hwqnn.records.result import Comparison, Observed, RunRecord
from hwqnn.report.page import run_page
from hwqnn.report.run_charts import PROBE, curve_charts, curves_figure
from hwqnn.report.summary import run_summary
from hwqnn.report.theory import applying_bounds
from hwqnn.storage import read_document
from tests.jobs import load_job


@pytest.fixture(scope="module")
def run():
    return RunRecord.model_validate(
        read_document(Path(__file__).parents[1] / "records/version_1/result.json")
    )


def stopped(run, points):
    """The run as it stood when each curve had that many points."""
    comparison = Comparison(
        **dict.fromkeys(("coverage", "in_band", "noise_scale", "noise_scale_interval", "as_predicted")),
        verdict="The run stopped.",
        findings=[],
        observed_bounds={},
    )
    observed = Observed(**{name: values[:points] for name, values in run.observed if name != "metrics"})
    return run.changed(
        observed=observed, comparison=comparison, probes=run.probes[:points], probe_forecast=None
    )


def drawn(axes, label):
    return [line.get_xydata().T.tolist() for line in axes.lines if line.get_label() == label]


def test_the_figure_draws_the_records_own_numbers(run):
    figure = curves_figure(run, run.observed)
    score, test_loss, _ = figure.axes
    assert drawn(score, "observed") == [[run.observed.steps, run.observed.test_accuracy]]
    band = run.forecast.test_loss
    assert drawn(test_loss, "errors doubled") == [[band.steps, band.pessimistic]]
    outline = test_loss.collections[0].get_paths()[0].vertices[:, 1]
    assert set(outline) == {*band.low, *band.high}
    assert len(figure.legends[0].get_texts()) == 5


def test_the_probes_band_is_drawn_for_a_run_that_was_not_as_predicted(run):
    surprise = run.changed(comparison=run.comparison.changed(as_predicted=False), probe_forecast=run.forecast)
    assert PROBE in curve_charts(surprise)["Test loss"]
    assert PROBE not in curve_charts(surprise.changed(probe_forecast=None))["Test loss"]


def test_a_figure_needs_either_a_forecast_or_a_point(run):
    assert [drawn(axes, "observed") for axes in curves_figure(run).axes] == [[], [], []]
    blind = run.changed(forecast=None)
    first_point = [[[0], run.observed.test_accuracy[:1]]]
    assert drawn(curves_figure(blind, stopped(run, 1).observed).axes[0], "observed") == first_point
    with pytest.raises(InputError, match="nothing to plot"):
        curves_figure(blind, stopped(run, 0).observed)


@pytest.mark.parametrize("points", [0, 1])
def test_a_stopped_run_has_a_report_so_far(run, points):
    record = stopped(run, points)
    page = run_page(record, load_job("quickstart"), offline_device(run.device).calibration)
    assert "The run stopped." in page
    assert run_summary(record).startswith("The run stopped.")
    assert ("No step has been measured yet." in page) == (points == 0)
    # The score is set beside the forecast for its own step, and not the last.
    assert (f"forecast {run.forecast.test_accuracy.mid[0]:.1%} at step 0" in page) == (points == 1)


def test_a_bound_that_says_nothing_gets_one_line(run):
    page = run_page(run, load_job("quickstart"), offline_device(run.device).calibration)
    folded = page.split("Bounds that say nothing of this run")[1].split("</details>")[0]
    lines = unescape(folded).split("<tr>")[2:]
    applying = {name for name, _, _ in applying_bounds(run)}
    others = [pair for name, pair in run.bounds.items() if name not in applying]
    assert any(pair.published and len(pair.published.unmet) > 1 for pair in others)
    for pair, line in zip(others, lines, strict=True):
        bounds = [bound for bound in (pair.published, pair.tightened) if bound]
        assert pair.title in line and all(bound.text in line for bound in bounds)
        unmet = {reason for bound in bounds for reason in bound.unmet}
        has_reason = bool(bounds[-1].unmet) and "rule of thumb" not in line
        assert sum(reason in line for reason in unmet) == has_reason
