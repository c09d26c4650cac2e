"""A setting of an estimator or of a trained model takes effect, or is refused."""

import pytest
from sklearn.datasets import load_iris

from hwqnn import InputError, Model, QNNClassifier

X, Y = (part[42:58] for part in load_iris(return_X_y=True))
QUICK = {"device": "ideal", "start": "random", "shots": "exact", "steps": 1}
OWN = Model.reuploading(2, 1, 2)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": OWN, "layers": 5}, "layers has no effect beside a model"),
        ({"model": OWN, "encoding": "angle"}, "encoding has no effect beside a model"),
        ({"model": OWN, "settings": {"model.ansatz": "mps"}}, "model.ansatz has no effect"),
        ({"input_scaling": False}, "input_scaling has no effect under the linear"),
        ({"settings": {"training.steps": 2}}, "steps is 1, but settings gives training.steps as 2"),
        ({"random_state": 4, "settings": {"seed": 5}}, "random_state is 4"),
        ({"settings": {"training": {"starts": 2}}}, "whole section 'training'"),
        ({"settings": {"data.classes": [0, 1]}}, "data.classes has no effect"),
        ({"settings": {"data.task": "regression"}}, "data.task has no effect"),
        ({"settings": {"device": "fake_manila"}}, "device has no effect in settings"),
        ({"missing": "drop"}, "Drop those rows"),
        ({"clones_may_spend": "no"}, "expected True or False"),
    ],
)
def test_an_estimator_refuses(parameters, message):
    with pytest.raises(InputError, match=message):
        QNNClassifier(**QUICK, **parameters).fit(X, Y)


@pytest.fixture(scope="module")
def model():
    return QNNClassifier(**QUICK).fit(X, Y).model_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"execution.probe": True}}, "execution.probe cannot be set"),
        ({"settings": {"execution": {"trim": False}}}, "execution.trim cannot be set"),
        ({"settings": {"mismatch.drift": 1}}, "mismatch.drift cannot be set"),
        ({"settings": {"cloud.queue_minutes": 1}}, "no wait is forecast"),
        ({"settings": {"execution.mitigation": "zne"}}, "folding adds no noise"),
        ({"settings": {"budget.shots": 10}, "budget": 5}, "Remove one"),
        ({"settings": {"seed": 1}, "device": "ibm_fez"}, "seed is for offline devices"),
    ],
)
def test_a_trained_model_refuses(model, options, message):
    with pytest.raises(InputError, match=message):
        model.on(**options)
