"""Choices that a run makes unseen, each against a value that is known another way."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import hwqnn
from hwqnn import InputError
from hwqnn.backends.cost import Budget
from hwqnn.data.dataset import Split
from hwqnn.execution.wallet import Wallet
from hwqnn.prediction.approval import approve
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.training.loop import Trainer
from tests.jobs import small_job, small_setup

pytestmark = pytest.mark.usefixtures("no_page")


def test_the_start_does_not_depend_on_the_test_labels():
    experiment = small_setup("training.start=twin", "training.starts=4")
    data = experiment.data
    flipped = replace(data, test=Split(data.test.rows, 1 - data.test.targets))
    other = Experiment(experiment.job, data=flipped, placement=experiment.placement)
    np.testing.assert_array_equal(other.start.weights, experiment.start.weights)


def test_the_l2_penalty_pulls_the_weights_towards_zero():
    """One step of plain descent moves w by a further −ηλw."""
    step = "training={steps: 1, batch: 6, shots: exact, optimizer: sgd, learning_rate: 0.1}"
    plain, penalized = (small_setup(step, "execution.copies=1", f"training.l2={l2}") for l2 in (0, 2))
    difference = simulate(penalized).weights[0] - simulate(plain).weights[0]
    np.testing.assert_allclose(difference, -0.1 * 2 * plain.start.weights, atol=1e-12)


def test_a_run_on_a_far_noisier_device_leaves_its_band(tmp_path):
    job = small_job("mismatch.noise_scale=12", "training.shots=4000", "execution.copies=1")
    comparison = hwqnn.run(job, tmp_path).result.comparison
    assert (comparison.in_band, comparison.as_predicted) == (False, False)


def test_a_start_on_the_twin_that_would_take_hours_is_refused(tmp_path, monkeypatch):
    monkeypatch.delattr(Trainer, "train")  # so that a broken guard fails at once
    job = small_job(
        "training={start: twin, starts: 64}", "model={qubits: 16, layers: 40}", "execution.copies=1"
    )
    with pytest.raises(InputError, match="Training on the twin first would take"):
        hwqnn.run(job, tmp_path)


def test_a_long_simulation_is_announced_and_an_endless_one_is_refused(caplog):
    def check(qubits, steps, layers=3):
        training = f"training={{steps: {steps}, batch: full, shots: 100}}"
        model = f"model={{qubits: {qubits}, layers: {layers}}}"
        approve(
            small_setup("simulator=aer", training, model, "execution={copies: 1, probe: false}"),
            Wallet(Budget()),
        )

    with caplog.at_level(logging.WARNING, "hwqnn"):
        check(2, 10)
        assert not caplog.text
        check(8, 1000)
        assert "Simulating this run will take" in caplog.text
    with pytest.raises(InputError, match="Simulating this run would take"):
        check(12, 10_000, layers=12)
