from dataclasses import replace

import numpy as np
import pytest

import hwqnn
from hwqnn.errors import InputError
from hwqnn.prediction import start
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.training.evaluators import DeviceEvaluator
from hwqnn.training.meter import Meter

WIDE = {
    "device": "ideal",
    "data": {"source": "annulus", "train": 500, "test": 300},
    "model": {"ansatz": "lattice", "qubits": 10, "layers": 1, "encoding": "linear"},
}


def wide(changes=None):
    return Experiment(hwqnn.Job.load(WIDE, changes))


def test_the_circuits_steps_learn_what_its_head_alone_cannot():
    closing_alone = simulate(wide({"training.steps": 1})).final("test_accuracy")
    assert simulate(wide()).final("test_accuracy") > closing_alone + 0.15


def test_the_closing_step_leaves_the_circuit_and_no_gradient_in_the_head():
    experiment = wide({"training.steps": 1, "training.shots": "exact", "training.class_weight": {0: 3}})
    weights, head = simulate(experiment).weights[0], experiment.model.head_weights
    assert (weights[: head.start] == experiment.start.weights[: head.start]).all()
    gradient = experiment.trainer.exact_objective(experiment.placement.ideal, weights)[1]
    assert np.abs(gradient[head]).max() < 1e-4 < np.abs(gradient[: head.start]).max()


@pytest.mark.parametrize(
    "changes",
    [
        {"training.steps": 1},
        {"training.steps": 3, "data.validation": 40},
        {"training.shots": 7, "training.steps": 2},
    ],
)
def test_what_is_sent_is_what_was_quoted(changes):
    experiment = wide({"data.train": 60, "data.test": 30, "training.patience": 9} | changes)
    sent = {}

    def measure(key, work):
        sent[key] = len(work.angles) * work.shots
        return experiment.backend.sample(key, work)

    meter = Meter.on_twin(experiment.placement, 0)
    meter = replace(meter, evaluator=DeviceEvaluator(experiment.placement.circuit, measure))
    experiment.trainer.train(meter, experiment.start.weights[None])
    assert sum(sent.values()) == experiment.price.shots
    assert len(sent) == experiment.pricing.waits(experiment.rounds)


@pytest.mark.parametrize(
    ("changes", "optimizer"),
    [
        ({}, "alternating"),
        ({"model.qubits": 8}, "gauss-newton"),
        ({"training.loss": "square"}, "gauss-newton"),
        ({"training.learning_rate": 0.1}, "adam"),
        ({"training.gradient": "spsa"}, "adam"),
        ({"model.qubits": 3, "training.optimizer": "alternating"}, "alternating"),
    ],
)
def test_it_is_chosen_for_wide_models_with_a_head_to_fit(changes, optimizer):
    assert wide(changes | {"training.shots": 8}).schedule.optimizer == optimizer


@pytest.mark.parametrize("changes", [{"training.loss": "square"}, {"training.gradient": "spsa"}])
def test_it_is_refused_where_it_could_not_take_effect(changes):
    with pytest.raises(InputError, match="alternating, which needs"):
        _ = wide(changes | {"training.optimizer": "alternating"}).schedule


def test_a_batch_gives_up_the_few_rows_that_would_need_another_submission():
    usual = wide()
    batch, circuits = usual.schedule.batch, usual.trainer.method.circuits_per_row

    def limited(rows, **training):
        return wide({"limits.max_rows": rows * circuits + 1, "training": training}).schedule.batch

    assert limited(batch - 30) == batch - 30
    assert limited(batch - 30, batch=batch) == batch
    assert limited(batch // 2 + 10) == limited(7) == batch


def test_a_random_start_is_scored_with_a_steps_few_shots():
    schedule = wide().schedule
    assert schedule.evaluations[0] == schedule.shots.mean < schedule.evaluations[schedule.steps]
    assert set(wide({"training.evaluation_shots": 50}).schedule.evaluations.values()) == {50}


def test_a_start_from_the_twin_has_learned_to_bear_few_shots(monkeypatch):
    def loss_at_four_shots(shots):
        monkeypatch.setattr(start, "WIDE", start.WIDE._replace(steps=20, refit_steps=200, shots=shots))
        training = {"start": "twin", "starts": 1, "steps": 0, "evaluation_shots": 4}
        return simulate(wide({"training": training})).final("test_loss")

    assert loss_at_four_shots(4) < 0.8 * loss_at_four_shots(None)
