"""Metrics and baselines, against scikit-learn used directly on the same rows."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_wine, make_circles
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import hwqnn
from hwqnn.data.dataset import load_samples
from hwqnn.data.labels import Labels, balanced_accuracy
from hwqnn.data.spec import DataSpec
from hwqnn.prediction.baselines import classical_scores
from hwqnn.records.scores import Metrics

QUICK = {"device": "fake_manila", "simulator": "twin", "forecast": {"members": 3}}


def job(folder, frame, data=(), **sections):
    frame.to_csv(folder / "rows.csv", index=False)
    return QUICK | {"data": {"source": str(folder / "rows.csv"), "label": "y", **dict(data)}} | sections


@pytest.mark.parametrize("count", [2, 4])
def test_metrics_equal_scikit_learns(rng, count):
    truth, chances = rng.integers(0, count, 90), rng.dirichlet(np.ones(count), 90)
    found = Metrics.of(Labels(task="classification", classes=tuple(range(count))), truth, chances)
    predicted = chances.argmax(axis=1)
    assert found.balanced_accuracy == pytest.approx(balanced_accuracy(predicted, truth))
    assert found.f1 == metrics.f1_score(truth, predicted, average="binary" if count == 2 else "macro")
    expected = metrics.roc_auc_score(truth, chances[:, 1] if count == 2 else chances, multi_class="ovr")
    assert found.auc == pytest.approx(expected)
    assert found.confusion[0][1] == ((truth == 0) & (predicted == 1)).sum()


def test_f1_is_the_rare_class_s_and_one_class_has_no_auc():
    labels, well = Labels(task="classification", classes=("ill", "well")), np.tile([0.1, 0.9], (20, 1))
    missed = Metrics.of(labels, np.array([0] + [1] * 19), well)
    assert (missed.positive, missed.f1, missed.accuracy, missed.balanced_accuracy) == ("ill", 0, 0.95, 0.5)
    assert Metrics.of(labels, np.ones(20, int), well).auc is None


def test_classical_models_see_every_column_whatever_pca_keeps():
    samples = load_samples(DataSpec(source="wine", features=1))
    train, _, test = parts = samples.split(1)
    scores, (X, y) = classical_scores(samples.dataset(parts)), load_wine(return_X_y=True)
    for name, model in (("linear", LogisticRegression()), ("svm", SVC())):
        fitted = make_pipeline(StandardScaler(), model).fit(X[train], y[train])
        assert scores[name].plain == fitted.score(X[test], y[test])
    samples = load_samples(DataSpec(source="diabetes"))
    data = samples.dataset(parts := samples.split(0))
    y = samples.labels.values
    ridge = make_pipeline(StandardScaler(), Ridge()).fit(data.train.columns, y[parts[0]])
    assert classical_scores(data)["linear"].plain == pytest.approx(
        ridge.score(data.test.columns, y[parts[2]])
    )


def test_a_model_that_misses_a_rare_class_is_called_out_first(tmp_path, rng, cli):
    X = rng.normal(size=(300, 2))
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X[:, 0] ** 2 + X[:, 1] ** 2 < 0.15})
    fields = job(tmp_path, frame, model={"layers": 1}, training={"steps": 15, "class_weight": "none"})
    (tmp_path / "job.yaml").write_text(json.dumps(fields))
    first = cli("predict", tmp_path / "job.yaml")[1].splitlines()[0]
    assert first.startswith("The forecast does not beat guessing") and "model.encoding: linear" in first
    run = hwqnn.run(fields, tmp_path / "run")
    assert run.result.observed.test_accuracy[-1] > 0.85 and str(run).startswith("The model does not beat")
    page = (tmp_path / "run" / "report.html").read_text()
    assert page.index("does not beat guessing") < page.index(run.result.comparison.verdict[:20])


def test_a_run_shows_what_the_circuit_adds_and_apply_scores_new_rows(tmp_path, cli):
    X, y = make_circles(160, noise=0.08, factor=0.4, random_state=0)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.array(["out", "in"])[y]})
    frame[120:].to_csv(tmp_path / "test.csv", index=False)
    model, training = {"encoding": "linear", "qubits": 2}, {"start": "twin", "steps": 2, "shots": "exact"}
    fields = job(tmp_path, frame[:120], {"test": str(tmp_path / "test.csv")}, model=model, training=training)
    run = hwqnn.run(fields, tmp_path / "run")
    result = hwqnn.open_run(tmp_path / "run").result
    found, baselines = result.observed.metrics, result.baselines
    assert result.warning is None and found.accuracy == result.observed.test_accuracy[-1] > 0.9
    assert max(baselines.linear, baselines.no_circuit) < 0.85 < baselines.svm
    assert baselines.no_entanglers >= found.accuracy - 0.03  # one qubit can enclose a disc
    predicted = run.model.predict(frame[120:], shots="exact")
    assert found.confusion == metrics.confusion_matrix(frame.y[120:], predicted).tolist()

    out = cli("apply", tmp_path / "run", tmp_path / "test.csv", "--shots", "exact", "--json")[1]
    assert json.loads(out)["metrics"] == found.document()
    assert run.model.score(frame.assign(y=["?"] * 150 + [*frame.y[150:].str.upper()]), shots=64).rows == 10
    with pytest.raises(hwqnn.InputError, match="No row holds a label"):
        run.model.score(frame[["a", "b"]])


def test_a_linear_map_for_the_circuit_solves_a_linear_problem():
    fields = QUICK | {"model": {"encoding": "linear"}, "training": {"steps": 1}, "forecast": {"members": 0}}
    for source, margin in (("wine", 0.05), ("diabetes", 0.02)):
        baselines = hwqnn.predict(fields | {"data": source}).baselines
        assert baselines.no_circuit == pytest.approx(baselines.linear, abs=margin)


def test_features_that_only_entanglers_carry_still_reach_the_product_states():
    fields = {"data": "breast_cancer", "model": {"head": "linear"}, "training": {"steps": 1}}
    baselines = hwqnn.predict(QUICK | fields | {"forecast": {"members": 0}}).baselines
    assert baselines.no_entanglers > 0.9 and baselines.no_circuit > 0.9


def test_without_training_every_row_is_scored_once(tmp_path):
    training = {"steps": 0, "shots": 64, "evaluation_rows": 20}
    run = hwqnn.run(QUICK | {"data": "iris", "training": training, "execution": {"probe": False}}, tmp_path)
    result = run.result
    assert np.sum(result.observed.metrics.confusion) == 150
    assert 0.9 < result.baselines.linear < 1 and "150 test rows" in str(run)
    assert result.spent.shots == result.cost.shots < 2 * 150 * 64
