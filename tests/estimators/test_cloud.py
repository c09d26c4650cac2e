"""Estimators and `hwqnn apply` spend within one budget, and never twice. The service is a loopback server."""

import json
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hwqnn import InputError, QNNClassifier, load_model
from hwqnn.devices.profile import profile_for
from hwqnn.runs.training import DeviceTraining
from tests.backends.braket_cases import serving
from tests.servers.braket import BraketServer
from tests.servers.ibm import IbmServer

X, Y = (part[42:58] for part in load_iris(return_X_y=True))
SMALL = {"features": 2, "layers": 1, "steps": 2, "batch": 1, "shots": 50, "start": "random", "copies": 1}
SETTINGS = {"forecast.members": 0, "execution.probe": False, "training.evaluations": 1}


@pytest.fixture
def server():
    with serving(IbmServer()) as server:
        yield server


def classifier(**parameters):
    return QNNClassifier("ibm_manila", **SMALL, settings=SETTINGS, **parameters)


def test_nothing_is_sent_without_a_budget_and_a_folder(server, tmp_path):
    with pytest.raises(InputError, match="folder is missing"):
        classifier(budget=1000).fit(X, Y)
    with pytest.raises(InputError, match="budget is missing"):
        classifier(folder=tmp_path / "run").fit(X, Y)
    assert not server.jobs


def test_an_interrupted_fit_resumes_and_predictions_share_its_budget(server, tmp_path, monkeypatch):
    price = classifier().forecast(X, Y).cost.shots
    estimator = classifier(budget={"shots": price + 1700}, folder=tmp_path / "run", predict_shots=100)
    advance = DeviceTraining._record

    def interrupted(self, *arguments):
        if self.state.scored:
            raise KeyboardInterrupt
        return advance(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DeviceTraining, "_record", interrupted)
        estimator.fit(X, Y)
    assert 0 < server.bill.shots < price
    estimator.fit(X, Y).predict(X)
    QNNClassifier(**estimator.get_params()).fit(X, Y).predict_proba(X)
    assert server.bill.shots == price + 1600
    with pytest.raises(InputError, match="None of it was submitted"):
        estimator.predict(X[:5])
    estimator.set_params(budget={"shots": price + 2100}).predict(X[:5])
    assert server.bill.shots == price + 2100


def test_clones_share_one_budget(server, tmp_path):
    budget = int(1.5 * classifier().forecast(X[::2], Y[::2]).cost.shots)
    estimator = classifier(budget={"shots": budget}, folder=tmp_path / "search", clones_may_spend=True)
    clone(estimator).fit(X[::2], Y[::2])
    with pytest.raises(InputError, match="covers every fit and prediction") as refusal:
        clone(estimator).fit(X[1::2], Y[1::2])
    assert "Nothing was submitted" not in str(refusal.value)
    assert 0 < server.bill.shots <= budget


CLONING = {
    "search": lambda qnn: GridSearchCV(qnn, {"learning_rate": [0.1, 0.2]}, cv=2).fit(X, Y),
    "threshold": lambda qnn: TunedThresholdClassifierCV(qnn, cv=2).fit(X, Y),
    "calibration": lambda qnn: CalibratedClassifierCV(qnn, cv=2).fit(X, Y),
    "ensemble": lambda qnn: BaggingClassifier(qnn, 2, random_state=0).fit(X, Y),
    "device in the grid": lambda qnn: GridSearchCV(
        qnn.set_params(device="fake_manila"), {"device": ["ibm_manila"]}, cv=2
    ).fit(X, Y),
    "pipeline": lambda qnn: cross_val_predict(make_pipeline(StandardScaler(), qnn), X, Y, cv=2),
    "pickle": lambda qnn: pickle.loads(pickle.dumps(clone(qnn))).fit(X, Y),
    "its own folds": lambda qnn: clone(qnn).cross_val_score(X, Y, cv=2),
}


@pytest.mark.parametrize("kind", CLONING)
def test_a_clone_may_not_spend_and_names_the_ways_out(kind, server, tmp_path):
    with pytest.raises(ValueError, match=r"Search on the twin.*qnn\.cross_val_score.*clones_may_spend=True"):
        CLONING[kind](classifier(budget=1000, folder=tmp_path))
    assert not server.jobs and not any(tmp_path.iterdir())


def test_the_winner_on_the_twin_is_paid_for_once_even_in_a_pipeline(server, cli, tmp_path):
    assert cli("calibration", "fetch", "ibm_manila", "--out", tmp_path / "today.json")[0] == 0
    twin = classifier().set_params(device=tmp_path / "today.json")
    best = GridSearchCV(twin, {"learning_rate": [0.1, 0.2]}, cv=2, error_score="raise").fit(X, Y).best_params_
    assert not server.jobs
    winner = classifier(budget=1000, folder=tmp_path / "run", **best)
    make_pipeline(StandardScaler(), winner).fit(X, Y)
    assert server.bill.shots == winner.forecast(X, Y).cost.shots


def test_clones_that_may_spend_train_every_fold_on_the_device(server, tmp_path):
    qnn = classifier(budget=1000, folder=tmp_path, predict_shots=10, clones_may_spend=True)
    cross_val_predict(qnn, X, Y, cv=2)
    assert server.bill.shots == 2 * (qnn.forecast(X[::2], Y[::2]).cost.shots + 8 * 10)


def test_a_fit_without_a_seed_is_found_again_in_its_folder(server, tmp_path):
    def weights(rows):
        return classifier(budget=1000, folder=tmp_path, random_state=None).fit(X[rows], Y[rows]).weights_

    halves = (slice(0, None, 2), slice(1, None, 2))
    first, shots = [weights(half) for half in halves], server.bill.shots
    np.testing.assert_array_equal([weights(half) for half in halves], first)
    assert server.bill.shots == shots


def test_a_bad_number_of_prediction_shots_is_found_before_the_bill(server, tmp_path):
    with pytest.raises(InputError, match="predict_shots"):
        classifier(budget=1000, folder=tmp_path, predict_shots=0).fit(X, Y)
    assert not server.jobs


def test_cross_validation_on_the_device_is_priced_whole(server, tmp_path):
    even, odd = np.arange(0, 16, 2), np.arange(1, 16, 2)
    cv = [(even, odd), (odd, even)]
    whole = 2 * (classifier().forecast(X[even], Y[even]).cost.shots + 8 * 100)
    qnn = classifier(budget={"shots": whole - 1}, folder=tmp_path, predict_shots=100)
    with pytest.raises(InputError, match="The 2 new folds would cost"):
        qnn.cross_val_score(X, Y, cv=cv)
    assert not server.jobs
    qnn.set_params(budget={"shots": whole})
    first, again = (qnn.cross_val_score(X, Y, cv=cv).tolist() for _ in range(2))
    assert server.bill.shots == whole
    qnn.set_params(clones_may_spend=True)
    assert first == again == [clone(qnn).fit(X[a], Y[a]).score(X[b], Y[b]) for a, b in cv]


def test_a_sweep_whose_last_cell_is_too_dear_sends_nothing(server, cli, tmp_path):
    training = {"batch": 1, "shots": 50, "evaluations": 1}
    job = {"device": "ibm_manila", "data": "iris", "model": {"layers": 1}, "training": training}
    (tmp_path / "job.yaml").write_text(json.dumps(job | {"budget": {"usd": 200}}))
    command = ("sweep", tmp_path / "job.yaml", "--out", tmp_path / "out", "--grid")
    code, _, error = cli(*command, "training.steps=1,200")
    assert code == 2 and "2 new cloud runs would cost" in error and not server.jobs


def test_apply_prices_asks_for_a_budget_and_pays_once(server, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    QNNClassifier("fake_manila", **SMALL).fit(X, Y).save("model.json")
    np.save("rows.npy", X)
    command = ("apply", "model.json", "rows.npy", "--device", "ibm_manila", "--json")
    quoted = json.loads(cli(*command, "--price")[1])
    assert cli(*command)[0] == cli(*command, "--budget", quoted["cost"]["usd"] / 2)[0] == 2
    assert not server.jobs and not quoted["simulated"]
    first, again = (json.loads(cli(*command, "--budget", 100)[1]) for _ in range(2))
    assert first == again and len(first["predictions"]) == len(X)
    assert server.bill.shots == quoted["cost"]["shots"]


@pytest.mark.parametrize("home", ["fake_manila", "iqm_garnet"])
def test_apply_knows_a_name_and_an_arn_for_one_device(home, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", X[:2])
    with serving(BraketServer()) as server:
        classifier(budget=1000, folder="fit").set_params(device=home, steps=0).fit(X, Y).save("model.json")
        trained = server.bill.shots
        spellings = (profile_for("iqm_garnet").arn, "iqm_garnet")
        command = ("apply", "model.json", "rows.npy", "--budget", 2, "--shots", 100, "--device")
        by_arn, shots = cli(*command, spellings[0])[:2], server.bill.shots
        assert cli(*command, spellings[1])[:2] == by_arn and by_arn[0] == 0
        assert server.bill.shots == shots > trained
    assert load_model("model.json").on(spellings[0]).moved == (home == "fake_manila")
