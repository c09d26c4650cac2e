"""An experiment never changes, and its variants share only what they may."""

import numpy as np
import pytest

from hwqnn.experiments.search.candidates import Candidates
from hwqnn.prediction.experiment import Experiment
from tests.jobs import small_job, small_setup

CHOICES = {
    "seed": [1, 2],
    "noise": ["typical", "calibrated"],
    "prices.usd_per_second": [1.6, 2.0],
    "data.train": [40, 50],
    "model.layers": [1, 2],
    "model.encoding": ["reuploading", "angle"],
    "execution.copies": [1, 2],
    "execution.mitigation": [[], ["rescale"]],
    "training.start": ["random", "twin"],
    "training.starts": [1, 2],
    "training.optimizer": ["auto", "adam"],
    "training.learning_rate": ["auto", 0.1],
    "training.l2": [0.0, 0.1],
    "training.initial_range": ["auto", [0, 1]],
    "training.shots": ["auto", 50, "exact"],
    "training.steps": [0, 3],
}


def test_an_experiment_refuses_assignment():
    with pytest.raises(AttributeError, match="with_"):
        small_setup().schedule = None


def test_a_variant_equals_a_fresh_experiment_whatever_was_asked_before(rng):
    variant = Experiment(small_job("device=fake_manila", "execution.copies=1"))
    for name in rng.permutation(2 * list(CHOICES)):
        variant = variant.with_({name: CHOICES[name][rng.integers(len(CHOICES[name]))]})
        fresh = Experiment(variant.job)
        assert (variant.schedule, variant.price) == (fresh.schedule, fresh.price)
        assert (variant.identity, variant.placement.rates) == (fresh.identity, fresh.placement.rates)
        np.testing.assert_array_equal(variant.start.weights, fresh.start.weights)


def test_variants_share_what_neither_changed():
    first = small_setup()
    slower, deeper = first.with_({"training.steps": 9}), first.with_({"model.layers": 3})
    assert slower.placement is first.placement and slower.start is first.start
    assert deeper.data is first.data and deeper.placement is not first.placement


def test_a_price_by_the_twins_gradients_looks_for_no_start(monkeypatch):
    monkeypatch.setattr("hwqnn.prediction.experiment.find_start", None)
    assert small_setup("training.start=twin", "model.encoding=linear").price.usd > 0


@pytest.mark.parametrize("order", [1, -1])
def test_a_plan_prices_each_setting_as_predict_does_in_any_order(order):
    job = small_job("device=fake_garnet", "training={steps: auto, batch: auto}")
    candidates = Candidates(job)
    settings = [
        {"training.optimizer": "adam"},
        {},
        {"training.learning_rate": 0.1},
        {"training.start": "twin"},
    ]
    for changes in settings[::order]:
        priced = candidates.priced({"device": job.device} | changes)
        assert priced.experiment.price == Experiment(job.with_(changes)).price
