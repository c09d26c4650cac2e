"""What the device's steps bought: the forecast, the paired difference, and the price without them."""

import json

import numpy as np
import pytest

import hwqnn
from hwqnn.data.labels import Decoder, Labels
from hwqnn.job.job import Job
from hwqnn.model.head import NoHead
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.training.evaluators import Estimate
from hwqnn.training.gain import marks_with_fewer_shots, paired_gain

SMALL = {
    "device": "fake_manila",
    "simulator": "twin",
    "data": {"source": "breast_cancer", "features": 2, "train": 60, "test": 200},
    "model": {"layers": 1},
    "forecast": {"members": 3},
}


@pytest.mark.parametrize(("won", "lost"), [(0.05, 0.02), (0.006, 0.0), (0.4, 0.05)])
def test_the_interval_holds_the_true_gain_even_where_few_answers_change(won, lost, rng):
    held = []
    for _ in range(400):
        rises = rng.choice([1.0, -1.0, 0.0], 150, p=[won, lost, 1 - won - lost])
        value, error = paired_gain(np.zeros(150), rises, classes=True)
        held.append(abs(value - (won - lost)) <= 1.96 * error)
    assert np.mean(held) > 0.92


def test_the_interval_holds_where_only_one_end_is_an_expectation(rng):
    chances = np.where(np.arange(400) < 40, 0.9, 1.0)  # of a right answer, the same at both ends
    gains = np.array(
        [paired_gain(1.0 * (rng.random(400) < chances), chances, classes=True) for _ in range(999)]
    )
    assert np.mean(np.abs(gains[:, 0]) <= 1.96 * gains[:, 1]) > 0.95


def test_added_noise_gives_the_score_of_fewer_shots(rng):
    decoder = Decoder(Labels(task="regression", name="y"), NoHead())
    truth = rng.uniform(0.3, 0.7, (4000, 1))
    many, few = (Estimate.of(rng.binomial(shots, truth[None]), np.array(shots)) for shots in (256, 32))
    marks = marks_with_fewer_shots(decoder, np.empty((1, 0)), many, truth, 8, rng)
    assert marks.mean() == pytest.approx(decoder.score(np.empty((1, 0)), few.mean, truth)[0], abs=0.04)
    assert decoder.score(np.empty((1, 0)), many.mean, truth)[0] > marks.mean() + 0.3


def test_steps_that_move_nothing_get_no_credit_for_the_last_scores_shots():
    training = {"start": "twin", "starts": 1, "learning_rate": 1e-9, "optimizer": "gauss-newton"}
    job = SMALL | {"data": {"source": "diabetes", "features": 2}, "training": training}
    history = simulate(Experiment(Job.load(job, {"execution.probe": False})), 30)
    first, last = history.curve("test_accuracy").mean(axis=0)
    assert last - first > 0.05 and abs(history.final("gain").mean()) < 0.02


def test_at_equal_shots_the_gain_is_the_difference_of_the_two_scores_and_survives_a_resume(tmp_path):
    run = hwqnn.run(SMALL | {"training": {"steps": 4, "shots": 64}}, tmp_path)
    result, scores = run.result, run.history.test_accuracy
    gain = result.comparison.device_gain
    assert gain.value == pytest.approx(scores[-1] - scores[0]) and 0 < gain.low < gain.value < gain.high
    assert gain.low < result.device_gain < gain.high and "The device's steps helped: +" in str(run)
    assert result.cost_of_scoring is None and result.twin_training is None
    (tmp_path / "result.json").unlink()
    assert hwqnn.open_run(tmp_path).result.comparison.device_gain == gain


def test_after_the_twin_the_price_of_only_scoring_is_given_and_its_training_is_drawn(tmp_path, cli):
    fields = SMALL | {"training": {"start": "twin", "starts": 2}}
    (tmp_path / "job.yaml").write_text(json.dumps(fields))
    printed = json.loads(cli("run", tmp_path / "job.yaml", "--out", tmp_path / "run", "--json")[1])
    gain = printed["comparison"]["device_gain"]
    assert gain["low"] < 0 and printed["device_gain"] < 0.03
    scoring = Experiment(Job.load(fields, {"training.steps": 0})).price.usd
    assert printed["cost_of_scoring"]["usd"] == scoring < printed["cost"]["usd"]

    run = hwqnn.open_run(tmp_path / "run")
    assert ("did harm" if gain["high"] < 0 else "made no clear difference") in str(run)
    assert f"costs ${scoring:.2f} in place of" in str(run)
    assert "Only scoring" in str(run.prediction) and "Device's gain" in str(run.prediction)
    lines = {line.get_label(): line for line in run.plot().axes[0].lines}
    places, scores = lines["on the twin, for free"].get_data()
    assert max(places) == 0 and scores[0] < scores[-1]
    assert scores[-1] == pytest.approx(run.history.test_accuracy[0], abs=0.05)
