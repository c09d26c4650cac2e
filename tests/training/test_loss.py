from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

import hwqnn
from hwqnn.errors import InputError
from hwqnn.prediction.bounds import job_bounds
from hwqnn.training.automatic import class_weights
from hwqnn.training.evaluators import Estimate
from hwqnn.training.meter import Meter
from hwqnn.training.methods import trainer_for
from hwqnn.training.spec import TrainingSpec
from tests.jobs import estimated_gradient, small_job, small_setup
from tests.model.reference import circuit_outputs, differences

LINEAR = "model={encoding: linear, qubits: 3, layers: 1}"
IRIS = "data={source: iris, features: 2, train: 9, test: 9}"
DIABETES = "data={source: diabetes, features: 2, train: 9, test: 9}"
CANCER = "data={source: breast_cancer, features: 2, train: 9, test: 9}"
EXACT = ("device=ideal", "execution.copies=1", "training={shots: exact, batch: full, l2: 0.01}")


def plain_answers(experiment, weights):
    """The docs' formulas, on Qiskit's state vector."""
    model, labels = experiment.model, experiment.data.labels
    turns = len(model.weight_parameters)
    circuit_alone = hwqnn.Model(model.circuit, model.input_parameters, model.weight_parameters, model.readout)
    outputs = []
    for row in experiment.data.train.rows:
        if model.mixed_features:
            mixing = weights[model.mixing_weights].reshape(len(row), turns)
            outputs.append(
                circuit_outputs(circuit_alone, weights[:turns] + row @ mixing / len(row) ** 0.5, [])
            )
        else:
            outputs.append(circuit_outputs(circuit_alone, weights[:turns], row))
    if not model.head.weights:
        return np.array(outputs)
    head = weights[model.head_weights].reshape(1 + model.readouts, -1)
    scores = head[0] + 8 * (np.array(outputs) - 0.5) @ head[1:]
    if labels.task == "regression":
        return 0.5 + 0.15 * scores
    return softmax(np.pad(scores, ((0, 0), (len(labels.classes) - scores.shape[1], 0))), axis=1)


def plain_loss(experiment, weights, shares):
    train, labels, loss = experiment.data.train, experiment.data.labels, experiment.schedule.loss
    answers = plain_answers(experiment, weights)
    targets = train.targets
    if labels.task == "classification" and (experiment.model.head.weights or loss != "square"):
        answers = answers if answers.shape[1] > 1 else np.hstack([1 - answers, answers])
        targets = np.eye(len(labels.classes))[labels.nearest(targets)]
    if loss == "cross-entropy" and not experiment.model.head.weights:
        chances = (answers * targets).sum(axis=1)
        tangent = 1 - chances / 0.05 - np.log(0.05)
        return np.average(np.where(chances > 0.05, -np.log(chances), tangent), weights=shares)
    if loss == "cross-entropy":
        return log_loss(targets.argmax(axis=1), answers, sample_weight=shares)
    rows = (
        1 - (answers * targets).sum(axis=1) if loss == "fidelity" else ((answers - targets) ** 2).mean(axis=1)
    )
    return np.average(rows, weights=shares)


def estimate(trainer, experiment, weights, shots=None, step=1):
    batch = replace(experiment.data.train, weights=trainer.objective.row_weights(experiment.data.train))
    shots = None if shots is None else np.full(len(weights), shots)
    return estimated_gradient(
        trainer.method, Meter.on_twin(experiment.placement, 0), weights, batch, shots, step
    )


@pytest.mark.parametrize(
    "settings",
    [
        (LINEAR, CANCER),
        (LINEAR, IRIS),
        (LINEAR, IRIS, "training.loss=square"),
        (LINEAR, DIABETES),
        (LINEAR, CANCER, "model.head=none", "training.loss=fidelity"),
        (CANCER, "model.head=linear"),
        (CANCER, "training.loss=cross-entropy"),
    ],
)
def test_each_objective_and_its_gradient_match_a_plain_reference(settings, rng):
    experiment = small_setup(*EXACT, "model.layers=1", *settings)
    shares = rng.uniform(0.2, 3, 9)
    weighted = replace(experiment.data, train=replace(experiment.data.train, weights=shares))
    experiment = experiment.with_(data=weighted)
    start, trainer = experiment.start.weights, experiment.trainer
    found = estimate(trainer, experiment, start[None])
    assert found.loss[0] == pytest.approx(plain_loss(experiment, start, shares), abs=1e-9)
    for direction in rng.normal(size=(2, len(start))):
        step = 1e-5 * direction
        change = plain_loss(experiment, start + step, shares) - plain_loss(experiment, start - step, shares)
        assert found.mean[0] @ direction == pytest.approx(change / 2e-5, abs=1e-6)
    assert found.total[0] - found.mean[0] == pytest.approx(trainer.objective.penalties[0] * start)


def test_gauss_newton_is_the_hessian_where_the_scores_are_linear():
    """Which they are in the head's own weights."""
    experiment = small_setup(*EXACT, LINEAR, IRIS)
    start, head = experiment.start.weights, experiment.model.head_weights

    def gradient(tail):
        weights = np.concatenate([start[: head.start], tail])
        return estimate(experiment.trainer, experiment, weights[None]).mean[0, head]

    factors, curvature = estimate(experiment.trainer, experiment, start[None]).linearized()
    jacobian = np.stack([factors.times(unit[None]) for unit in np.eye(len(start))], axis=-1)
    matrix = np.einsum("ika,ik,ikb->ab", jacobian[0], curvature[0], jacobian[0])
    assert matrix[head, head] == pytest.approx(differences(gradient, start[head]), abs=1e-6)
    direction = np.cos(np.arange(len(start)))
    moved = [plain_answers(experiment, start + side * direction) for side in (1e-5, -1e-5)]
    assert jacobian[0] @ direction == pytest.approx((moved[0] - moved[1]) / 2e-5, abs=1e-6)


def test_few_shots_leave_little_bias_in_the_cross_entropy_and_its_slopes(rng):
    experiment = small_setup(*EXACT, LINEAR, CANCER)
    objective, weights = experiment.trainer.objective, experiment.start.weights.copy()
    weights[experiment.model.head_weights] = 0.3, 1.0
    truth, targets = np.linspace(0.2, 0.8, 9)[:, None], experiment.data.train.targets
    measured = Estimate.of(rng.binomial(24, truth, (10_000, 9, 1)), np.array(24))
    wanted = objective.slopes(weights, Estimate.exact(truth), targets)[0]
    naive = objective.slopes(weights, Estimate.exact(measured.mean), targets)[0]
    corrected = objective.slopes(weights, measured, targets)[0]
    for exact, before, after in zip(wanted, naive, corrected, strict=True):
        assert np.abs(after.mean(axis=0) - exact).max() < np.abs(before.mean(axis=0) - exact).max() / 3
    assert objective.row_losses(weights, measured, targets) == pytest.approx(corrected.loss)


def test_a_gradient_through_a_head_knows_its_own_noise():
    experiment = small_setup(*EXACT, LINEAR, IRIS)
    found = estimate(experiment.trainer, experiment, np.tile(experiment.start.weights, (1500, 1)), shots=200)
    noise = (found.centre_noise + found.shift_noise).mean()
    assert noise == pytest.approx(9 * found.mean.var(axis=0).sum(), rel=0.06)
    exact = estimate(experiment.trainer, experiment, experiment.start.weights[None]).total[0]
    assert found.squared_norm(9).mean() == pytest.approx(exact @ exact, rel=0.02)


def test_spsa_points_along_the_gradient_of_every_layer():
    exact = small_setup(*EXACT, LINEAR, CANCER)
    noisy = trainer_for(exact.model, exact.data, replace(exact.schedule, gradient="spsa"), 0)
    found = np.mean(
        [estimate(noisy, exact, exact.start.weights[None], step=step).mean[0] for step in range(200)], 0
    )
    wanted = estimate(exact.trainer, exact, exact.start.weights[None]).mean[0]
    for part in (
        slice(exact.model.mixing_weights.start),
        exact.model.mixing_weights,
        exact.model.head_weights,
    ):
        assert found[part] @ wanted[part] > 0.9 * np.linalg.norm(found[part]) * np.linalg.norm(wanted[part])


def test_batches_drawn_by_weight_give_the_weighted_loss():
    still = "batch: 4, steps: 400, learning_rate: 1.0e-12, initial_range: [0, 0]"
    experiment = small_setup(*EXACT, CANCER, f"training={{{still}}}")
    experiment = experiment.pinned(schedule=replace(experiment.schedule.exact(), class_weights=(20.0, 1.0)))
    history = experiment.trainer.train(Meter.on_twin(experiment.placement, 0), experiment.start.weights[None])
    shares = np.where(experiment.data.train.targets[:, 0], 1, 20)
    wanted = plain_loss(experiment, experiment.start.weights, shares)
    assert abs(wanted - plain_loss(experiment, experiment.start.weights, None)) > 0.05
    assert history.final("train_loss")[0] == pytest.approx(wanted)
    assert history.curve("batch_loss").mean() == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize(
    ("sizes", "asked", "wanted"),
    [
        ((30, 10, 10), "auto", ()),
        ((40, 20, 3), "auto", (1, 1, 10)),
        ((40, 20, 3), "none", ()),
        ((30, 20, 10), "balanced", (2 / 3, 1, 2)),
        ((30, 20, 10), {"2": 5}, (1, 1, 5)),
    ],
)
def test_class_weights(sizes, asked, wanted):
    data = small_setup(IRIS).data
    targets = data.labels.targets(np.repeat(range(3), sizes))
    data = replace(data, train=replace(data.train, rows=targets, targets=targets))
    assert class_weights(TrainingSpec(class_weight=asked), data) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("classes", "key"), [((0, 1), np.int64(1)), ((0.0, 1.0), 1), ((False, True), True), (("a", "b"), "b")]
)
def test_a_class_keeps_its_weight_in_a_stored_job(classes, key):
    data = small_setup(CANCER).data
    data = replace(data, labels=data.labels.model_copy(update={"classes": classes}))
    stored = TrainingSpec.model_validate_json(TrainingSpec(class_weight={key: 3}).model_dump_json())
    assert class_weights(stored, data) == (1, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ((DIABETES, "training.loss=cross-entropy"), "needs classes"),
        ((DIABETES, "training.class_weight=balanced"), "the label is a regression"),
        ((LINEAR, IRIS, "training.class_weight={rose: 2}"), "names 'rose'; the classes are 0, 1, 2"),
        ((CANCER, "training.class_weight={1: -1}"), "class_weight"),
    ],
)
def test_an_objective_that_does_not_suit_the_labels_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        small_setup(*EXACT, *settings).price  # noqa: B018


@pytest.mark.parametrize(
    ("setting", "unmet"),
    [
        ("training.loss=fidelity", "The loss is fidelity"),
        ("model.head=linear", "A classical head"),
        ("model.encoding=linear", "The linear encoding's weights"),
        ("training.class_weight={1: 3}", "Rows or classes are weighted"),
    ],
)
def test_no_bound_on_the_papers_objective_is_claimed_for_another(setting, unmet):
    papers = ("device=depolarizing:0.01", "execution.copies=1", "training={optimizer: sgd, shots: 20}")
    assert job_bounds(small_setup(*papers))["utility_r1"].tightened.applies
    for name, pair in job_bounds(small_setup(*papers, setting)).items():
        for bound in filter(None, (pair.published, pair.tightened)):
            if name not in ("privacy_circuit", "query_shots"):
                assert not bound.applies
                assert any(sentence.startswith(unmet) for sentence in bound.unmet)


def test_a_run_under_a_head_audits_the_devices_slopes_and_certifies_no_loss(tmp_path):
    job = small_job(LINEAR, "device=depolarizing:0.04", "execution.copies=1", "training.shots=200")
    result = hwqnn.run(job, folder=tmp_path).result
    check = result.comparison.gradient
    assert check.of_slopes
    assert check.predicted_shrinkage == pytest.approx(1 - result.rate.total)
    assert check.shrinkage.value == pytest.approx(check.predicted_shrinkage, abs=0.02)
    assert check.variance == pytest.approx(check.predicted_variance, rel=0.25)
    assert {"held_out_loss", "held_out_error"} & result.bounds.keys() == {"held_out_error"}
