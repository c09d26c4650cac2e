import numpy as np
import pytest

from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import forecast, simulate
from hwqnn.prediction.prediction import Prediction
from tests.jobs import load_job, price_parts, small_setup


def test_the_band_holds_ninety_percent_of_fresh_runs():
    experiment = small_setup("training.steps=20")
    bands, fresh = forecast(experiment, 59).bands, simulate(experiment, 200, purpose="fresh")
    band, points = bands["batch_loss"], fresh.curve("batch_loss")
    assert np.mean((band.low <= points) & (points <= band.high)) == pytest.approx(0.9, abs=0.04)


def test_more_noise_is_forecast_to_leave_a_higher_loss():
    """Under Adam, whose small steps keep every case on nearly one path."""
    loss = forecast(small_setup("training.steps=20", "training.optimizer=adam"), 59).test_loss
    assert loss.ideal[-1] < loss.depolarizing[-1] < loss.pessimistic[-1]


def test_the_tightened_r1_applies_to_the_packaged_sgd_job_and_holds():
    experiment = Experiment(load_job("sgd", ["forecast.members=0"]))
    bound = Prediction.of(experiment).bounds["utility_r1"].tightened
    assert bound.applies
    assert not bound.vacuous
    assert 0 < simulate(experiment, 4).curve("gradient_norm").mean() < bound.value


@pytest.mark.parametrize(("optimizer", "probed"), [("auto", [0]), ("adam", [0, 30, 60])])
def test_a_long_run_probes_again_within_a_tenth_of_its_price(optimizer, probed):
    experiment = Experiment(load_job("quickstart", [f"training.optimizer={optimizer}"]))
    assert list(experiment.schedule.probes) == probed
    assert price_parts(experiment)["probe"].usd < 0.1 * sum(
        part.usd for part in price_parts(experiment).values()
    )


def test_the_textbook_price_is_ibms_formula():
    textbook = ["training={steps: 100, batch: 16, shots: 1024}", "execution.copies=1"]
    experiment = Experiment(load_job("quickstart", textbook))
    cost, circuits = price_parts(experiment)["training"], 100 * 16 * 33
    shot_seconds = 259e-6 + experiment.placement.best.native.duration_ns(experiment.device.calibration) * 1e-9
    assert (cost.circuits, cost.shots, cost.submissions) == (circuits, 1024 * circuits, 100)
    assert cost.usd == pytest.approx(96 / 60 * 100 * np.ceil(2.65 + 16 * 33 * (0.0002 + 1024 * shot_seconds)))


def test_automatic_shots_fill_the_seconds_that_ibm_bills_and_a_small_run_keeps_a_small_probe():
    experiment = small_setup("training.batch=24", "execution.copies=1")
    rule = experiment.schedule.shots
    rows = experiment.rounds.rows["training"]
    paid, more = (experiment.pricing.measurement(rows, shots).usd for shots in (rule.mean, rule.mean + 1))
    assert rule.fewest == rule.most < 1024 and paid < more
    assert price_parts(small_setup("training.shots=32"))["probe"].qpu_seconds == 3
