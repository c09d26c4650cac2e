import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from hwqnn.data.dataset import Split
from hwqnn.model.head import REGRESSION_SPREAD, LinearHead
from hwqnn.training.head_fit import chosen_head, fit_head


def classified(rng, rows, readouts, classes, spread=0.1):
    labels = rng.integers(classes, size=rows)
    centres = np.random.default_rng(0).normal(0, 0.5, (classes, readouts))
    outputs = 0.3 + spread * (centres[labels] + rng.normal(size=(rows, readouts)))
    return Split(outputs, np.eye(classes)[labels], rng.uniform(0.5, 2, rows))


@pytest.mark.parametrize("classes", [2, 5])
def test_classes_are_fitted_as_by_scikit_learn(classes):
    rows, head = classified(np.random.default_rng(classes), 300, 12, classes), LinearHead(12, classes, True)
    terms = head.terms(rows.rows)[:, 1:]
    reference = LogisticRegression(C=1 / (0.01 * rows.weights.sum()), tol=1e-9, max_iter=1000)
    expected = reference.fit(terms, rows.targets.argmax(axis=1), rows.weights).predict_proba(terms)
    weights = fit_head(head, rows, 0.01)
    assert head(weights, rows.rows) == pytest.approx(expected, abs=1e-3)
    assert head(fit_head(head, rows, 0.01, 2 * weights), rows.rows) == pytest.approx(expected, abs=1e-3)


def test_a_regression_is_fitted_as_by_scikit_learn():
    rng, head = np.random.default_rng(1), LinearHead(30, 2, False)
    rows = Split(rng.uniform(size=(20, 30)), rng.uniform(size=(20, 2)), rng.uniform(0.5, 2, 20))
    terms = REGRESSION_SPREAD * head.terms(rows.rows)[:, 1:]
    expected = Ridge(0.01 * rows.weights.sum()).fit(terms, rows.targets, rows.weights).predict(terms)
    assert head(fit_head(head, rows, 0.01), rows.rows) == pytest.approx(expected)


def test_the_chosen_penalty_follows_the_outputs_scale_and_beats_the_extremes():
    head = LinearHead(40, 3, True)
    fits = []
    for spread in (0.1, 0.001):
        rng = np.random.default_rng(2)
        train, judged, test = (classified(rng, rows, 40, 3, spread) for rows in (60, 60, 1000))
        fits.append(chosen_head(head, train, judged))
    assert fits[1].penalty == pytest.approx(1e-4 * fits[0].penalty)

    def loss(weights):
        return -(test.targets * np.log(head(weights, test.rows))).sum(axis=1).mean()

    assert loss(fits[1].weights) < min(loss(fit_head(head, train, k * fits[1].penalty)) for k in (1e-3, 1e3))
