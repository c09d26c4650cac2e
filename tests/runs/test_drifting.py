"""A device drifts while a run waits in its queue, and the band holds that."""

import numpy as np

import hwqnn
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import forecast, simulate
from tests.circuits import device
from tests.jobs import small_job, small_setup

SETTINGS = ("training.steps=3", "training.evaluation_shots=20000", "execution.copies=1")


def width(expected):
    return expected.test_loss.high[-1] - expected.test_loss.low[-1]


def test_each_stage_of_a_run_is_measured_on_its_own_device():
    experiment = small_setup("training.steps=6", "training.learning_rate=1e-9", "training.optimizer=sgd")
    still = experiment.device.drawn(0).noise
    worse = still.scaled(10)
    first, last, drifted = (
        simulate(experiment, draws=[noise], later=later).curve("batch_loss")[0]
        for noise, later in [(still, []), (worse, []), (still, [[still], [worse]])]
    )
    assert np.abs(first - last).min() > 1e-4
    np.testing.assert_allclose(drifted, [*first[:2], *last[2:]])


def test_a_long_queue_widens_the_band_after_the_probe(tmp_path):
    """By the twin's gradients, since the shot noise of the device's own would hide the drift."""
    job = small_job(*SETTINGS, "training.gradient=twin", "execution.probe=true")
    quick, slow = (
        hwqnn.run(job.with_({"cloud.queue_minutes": minutes}), tmp_path / str(minutes)).result.probe_forecast
        for minutes in (0, 20_000)
    )
    assert width(slow) > 1.5 * width(quick)


def test_a_qpu_drifts_and_an_offline_device_holds_still():
    job = small_job(*SETTINGS, "forecast.members=5")
    offline = Experiment(job, device=device(job.device))
    assert forecast(offline, 5, seconds=1e6) == forecast(offline, 5)
    placement = offline.placement
    real = offline.pinned(placement=placement.on(placement.best.device.in_cloud()))
    assert forecast(real, 5, seconds=1e6) != forecast(real, 5) == forecast(real, 5, seconds=60)


def test_a_prediction_drifts_for_as_long_as_its_run_takes():
    experiment = small_setup(*SETTINGS, "forecast.members=5", "cloud.queue_minutes=600")
    prediction = hwqnn.Prediction.of(experiment)
    assert prediction.forecast == forecast(experiment, 5, seconds=prediction.wall_clock_seconds)
    assert prediction.forecast != forecast(experiment, 5)
