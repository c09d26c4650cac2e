"""The scikit-learn estimators, offline."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hwqnn import InputError, Model, QNNClassifier, QNNRegressor, load_device
from hwqnn.devices.device import Device
from hwqnn.job.job import job_on

X, Y = load_iris(return_X_y=True)
QUICK = {"device": "fake_manila", "start": "random", "steps": 4, "shots": 32, "layers": 1, "features": 2}
EXACT = {"device": "ideal", "start": "random", "shots": "exact"}


@parametrize_with_checks([QNNClassifier(**EXACT, steps=25), QNNRegressor(**EXACT, steps=5)])
def test_scikit_learns_checks(estimator, check):
    if "_train" in repr(check):  # these judge accuracy, so they get the default training
        estimator = type(estimator)("ideal")
    check(estimator)


def test_defaults_learn_three_classes_and_a_regression():
    names = np.array(["setosa", "versicolor", "virginica"])[Y]
    fitted = QNNClassifier("fake_manila").fit(X[::2], names[::2])
    assert fitted.score(X[1::2], names[1::2]) > 0.85
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X), fitted.predict_proba(X)
    )
    rows, values = load_diabetes(return_X_y=True)
    assert QNNRegressor("fake_manila").fit(rows[::2], values[::2]).score(rows[1::2], values[1::2]) > 0.3


def test_a_grid_search_over_a_pipeline_finds_that_training_helps():
    pipeline = make_pipeline(StandardScaler(), QNNClassifier(**EXACT))
    search = GridSearchCV(pipeline, {"qnnclassifier__steps": np.array([0, 30])}, cv=2, error_score="raise")
    assert search.fit(X[:100], Y[:100]).best_params_ == {"qnnclassifier__steps": 30}
    assert search.best_score_ > 0.95


def test_data_frames_with_categories_and_gaps(rng):
    frame = pd.DataFrame({"colour": rng.choice(["red", "green", "blue"], 60), "size": rng.normal(size=60)})
    labels = frame.colour == "red"
    frame.loc[4, "size"] = np.nan
    with pytest.raises(InputError, match="row 4, column 'size' has no value"):
        QNNClassifier(**EXACT).fit(frame, labels)
    fitted = QNNClassifier(**EXACT, missing="impute").fit(frame, labels)
    assert fitted.score(frame, labels) > 0.9 and fitted.predict(frame).dtype == bool
    strict = QNNClassifier(**EXACT, steps=1).fit(frame[5:], labels[5:])
    with pytest.raises(InputError, match=r"'gren', which the model never saw\. Did you mean 'green'"):
        strict.predict(frame[5:].replace("green", "gren"))


def test_the_forecast_comes_before_the_fit_and_the_report_is_of_that_fit():
    estimator = QNNClassifier(**QUICK, test=0.2, settings={"forecast.members": 5})
    prediction = estimator.forecast(X, Y)
    assert not hasattr(estimator, "classes_") and "Would cost" in repr(prediction)
    report = estimator.fit(X, Y).report()
    assert report.record.weights == estimator.weights_.tolist()
    assert (
        report.record.forecast == prediction.forecast and report.record.spent.shots == prediction.cost.shots
    )
    assert report._repr_html_().startswith("<iframe sandbox srcdoc=") and "simulated" in repr(report)


def test_a_report_needs_no_test_rows(tmp_path):
    estimator = QNNRegressor(**QUICK, folder=tmp_path / "run", settings={"forecast.members": 5}).fit(
        X, X[:, 0]
    )
    assert estimator.run_folder_ == tmp_path / "run"
    assert estimator.report().record.observed.train_loss and "<svg" in estimator.report().html


def test_a_model_of_ones_own_must_fit_the_data():
    estimator = QNNClassifier(**EXACT, model=Model.reuploading(2, 2, 2))
    assert estimator.fit(X[:100], Y[:100]).score(X[:100], Y[:100]) > 0.9
    with pytest.raises(InputError, match=r"has 1 output\(s\), but the labels need 3"):
        estimator.fit(X, Y)
    assert not estimator.__sklearn_is_fitted__()


def test_a_snapshot_with_a_real_devices_name_stays_offline():
    snapshot = load_device("fake_manila")
    job, _ = job_on(Device("ibm_manila", snapshot.profile, snapshot.calibration), {"budget": 5})
    assert (job.device, job.simulator) == ("ibm_manila (offline)", "twin")
