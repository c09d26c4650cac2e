"""Options that were never tried together. `benchmarks/drawn_jobs.py` tries 300 jobs."""

import numpy as np
import pandas
import pytest

import hwqnn
from tests import drawn_jobs
from tests.drawn_jobs import draw, schema_fields, try_job

QUICK_SEEDS = (1, 2, 4, 5, 9, 11)  # a second or two each


@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_a_drawn_job_finishes_once_its_refused_fields_are_gone(seed, tmp_path):
    outcome = try_job(seed, tmp_path)
    assert outcome.state == "finished", outcome.refusals


def test_every_field_of_a_job_is_drawn():
    """A new field needs values in `drawn_jobs.VALUES`, unless its type lists them."""
    drawn = {name for seed in range(300) for name in draw(seed)}
    assert drawn == schema_fields().keys() - drawn_jobs.NOT_DRAWN


def test_several_regression_targets_are_scored_beside_their_baselines(tmp_path, no_page):
    a, b = np.random.default_rng(0).normal(size=(2, 60))
    table = pandas.DataFrame({"a": a, "b": b, "sum": a + b, "difference": a - b})
    table.to_csv(tmp_path / "table.csv", index=False)
    data = {"source": str(tmp_path / "table.csv"), "label": ["sum", "difference"]}
    job = {"device": "ideal", "data": data, "training": {"steps": 1}, "forecast": {"members": 0}}
    result = hwqnn.run(job, tmp_path / "run").result
    assert result.baselines.linear > 0.99 and not result.baselines.reweighted
    assert result.observed.metrics.r2 == pytest.approx(result.observed.test_accuracy[-1])
