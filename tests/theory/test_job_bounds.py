"""The bounds as a prediction and a run state them."""

import numpy as np
import pytest

import hwqnn
from hwqnn.job.job import Job
from hwqnn.prediction.bounds import job_bounds, measure_stability
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate


def job(**changes):
    fields = {
        "device": "depolarizing:0.01",
        "simulator": "twin",
        "data": {"source": "breast_cancer", "features": 2, "train": 20, "test": 40},
        "model": {"layers": 1},
        "training": {"steps": 10, "batch": "full", "shots": 20, "optimizer": "sgd", "evaluations": 1},
        "execution": {"copies": 1},
        "forecast": {"members": 3},
    }
    return Job.load(fields, {name.replace("__", "."): value for name, value in changes.items()})


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ({}, None),
        ({"device": "fake_manila"}, None),
        ({"training__shots": "auto", "training__batch": 4}, None),
        ({"training__optimizer": "adam"}, "Adam"),
        ({"training__gradient": "spsa"}, "SPSA"),
        ({"model__input_scaling": True}, "scaled"),
        ({"device": "fake_manila", "execution__copies": 2}, "2 copies"),
        ({"execution__mitigation": ["rescale"]}, "rescale"),
        ({"mismatch__drift": 1}, "drifts"),
        ({"mismatch__noise_scale": 0.1}, "above 1/S̃"),
        ({"data__validation": 10, "training__steps": 16}, "Early stopping"),
    ],
)
def test_a_jobs_unmet_assumption_is_found(changes, word):
    unmet = job_bounds(Experiment(job(**changes)))["utility_r1"].tightened.unmet
    assert len(unmet) == bool(word) and (word or "") in "".join(unmet)


@pytest.mark.parametrize("device", ["depolarizing:0.05", "fake_manila"])
@pytest.mark.parametrize("batch", [3, "full"])
def test_the_tightened_r1_holds(device, batch):
    experiment = Experiment(job(device=device, training__batch=batch, training__steps=40, training__l2=0.01))
    bound = job_bounds(experiment)["utility_r1"].tightened
    assert bound.applies and not bound.vacuous
    assert 0 < simulate(experiment, 20).curve("gradient_norm").mean() < bound.value


def test_measured_stability_is_within_its_bound_and_falls_with_the_rows():
    few, many = (
        Experiment(job(training__shots="exact", training__steps=2, data__train=rows)) for rows in (20, 400)
    )
    measured = measure_stability(few, 8)
    assert 0 < measured.mean <= measured.largest < job_bounds(few)["stability"].tightened.value < 1
    assert measure_stability(many, 8).mean < measured.mean / 4
    assert measure_stability(Experiment(job(training__steps=0))).largest == 0


def test_a_run_stores_the_certificate_and_the_stability(tmp_path):
    run = hwqnn.run(job(), tmp_path).result
    assert run.bounds["held_out_loss"].tightened.value == pytest.approx(
        run.observed.test_loss[-1] + np.sqrt(np.log(20) / 80)
    )
    assert run.bounds["held_out_error"].tightened.value > run.comparison.observed_bounds["held_out_error"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(pair.title in page for pair in run.bounds.values())
    assert f"{run.measured_stability.mean:.3g}" in page
