"""Weights keep their meaning: their preprocessing, their labels and their order."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, qasm3, qpy
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import Statevector
from sklearn.base import clone
from sklearn.datasets import make_moons

import hwqnn
from hwqnn.errors import InputError
from hwqnn.prediction.experiment import Experiment
from tests.data.test_dates import as_format_2

X, Y = make_moons(80, noise=0.15, random_state=0)
NEW = X[:, 0] > 0.6
SIZE = {"device": "ideal", "qubits": 2, "layers": 1}
QUICK = {"training.starts": 1, "forecast.members": 0}


def scored(kind, weights, **changes):
    return kind(**SIZE | changes, steps=0, settings=QUICK | {"model.weights": weights})


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given") / "first"
    fitted = hwqnn.QNNClassifier(**SIZE, steps=1, folder=folder, settings=QUICK).fit(X, Y)
    fitted.save(folder.parent / "model.json")
    return fitted


@pytest.mark.parametrize("form", ["model", "run", "folder", "file"])
def test_a_trained_model_answers_new_rows_as_it_did(first, form):
    folder = first.run_folder_
    forms = {"model": first.model_, "run": first.run_, "folder": folder, "file": folder.parent / "model.json"}
    again = clone(scored(hwqnn.QNNClassifier, forms[form])).fit(X[NEW], Y[NEW])
    assert again.predict_proba(X) == pytest.approx(first.predict_proba(X))
    assert not any("afresh" in note for note in again.notes_)


def test_bare_weights_under_a_fresh_scaling_are_warned_of(first, caplog):
    scored(hwqnn.QNNClassifier, first.weights_).fit(X[NEW], Y[NEW])
    assert "scaling of the columns was fitted afresh" in caplog.text


def test_a_regression_keeps_the_units_of_its_label(tmp_path):
    values = 100 + 20 * X[:, 0]
    fitted = hwqnn.QNNRegressor(**SIZE, steps=1, settings=QUICK).fit(X, values)
    again = scored(hwqnn.QNNRegressor, fitted.run_, folder=tmp_path).fit(X[NEW], values[NEW])
    assert again.predict(X) == pytest.approx(fitted.predict(X))
    assert hwqnn.load_model(tmp_path).predict(X, shots="exact") == pytest.approx(fitted.predict(X))


def test_another_circuit_or_other_labels_are_refused(first):
    with pytest.raises(InputError, match="trained for another circuit"):
        scored(hwqnn.QNNClassifier, first.model_, layers=2).fit(X, Y)
    with pytest.raises(InputError, match="predicts the classes 0, 1, but the data has the classes 1, 2"):
        scored(hwqnn.QNNClassifier, first.model_).fit(X, Y + 1)
    with pytest.raises(InputError, match="but the data has the values"):
        scored(hwqnn.QNNRegressor, first.model_).fit(X, X[:, 0])


def test_a_job_finds_a_run_beside_it_and_its_scaling_is_in_the_identity(first):
    place = first.run_folder_.parent
    pd.DataFrame({"kind": Y, "a": X[:, 0], "b": X[:, 1]})[NEW].to_csv(place / "new.csv", index=False)
    (place / "job.yaml").write_text(
        "device: ideal\ndata: {source: new.csv, label: kind}\ntraining: {steps: 0}\n"
        "model: {encoding: linear, qubits: 2, layers: 1, weights: first}\n"
    )
    job = hwqnn.Job.load(place / "job.yaml")
    experiment = Experiment(job)
    assert experiment.data.test.rows == pytest.approx(first.model_.checked(X[NEW]).features)
    assert experiment.start.weights.tolist() == first.weights_.tolist()
    assert experiment.identity != Experiment(job.with_({"model.weights": first.weights_})).identity


def test_on_its_own_rows_a_model_and_its_bare_weights_are_one_run(first, tmp_path):
    folders = [
        scored(hwqnn.QNNClassifier, weights, folder=tmp_path).fit(X, Y).run_folder_
        for weights in (first.weights_, first.model_)
    ]
    assert folders[0] == folders[1]


def circuit_job(tmp_path, circuit, rows, labels, suffix="qasm"):
    path = tmp_path / f"mine.{suffix}"
    if suffix == "qpy":
        with path.open("wb") as file:
            qpy.dump(circuit, file)
    else:
        path.write_text(qasm3.dumps(circuit), encoding="utf-8")
    pd.DataFrame(rows).add_prefix("f").assign(label=labels).to_csv(tmp_path / "rows.csv", index=False)
    fields = {"device": "ideal", "data": {"source": tmp_path / "rows.csv", "label": "label"}}
    return hwqnn.Job.load(fields, {"model.circuit": path, "training.steps": 0, "forecast.members": 3})


@pytest.mark.parametrize("suffix", ["qasm", "qpy"])
@pytest.mark.parametrize("separate", [True, False])
def test_a_bare_list_is_taken_only_where_qiskit_has_the_same_order(tmp_path, rng, suffix, separate):
    x = ParameterVector("x", 1)
    circuit = QuantumCircuit(1)
    for turn in [Parameter(f"W{index}") for index in range(12)] if separate else ParameterVector("W", 12):
        circuit.ry(turn, 0)
        circuit.rx(x[0] / 3, 0)
    rows, weights = rng.uniform(0, 6, (20, 1)), rng.uniform(-2, 2, 12)
    right = [Statevector(circuit.assign_parameters([*weights, *row])).probabilities()[1] for row in rows]
    job = circuit_job(tmp_path, circuit, rows, np.arange(20) % 2, suffix).with_({"model.weights": weights})
    if separate:
        with pytest.raises(InputError, match=r"hwqnn has W2 where Qiskit's circuit\.parameters has W10"):
            hwqnn.predict(job)
        named = {each.name: value for each, value in zip(circuit.parameters, weights.tolist(), strict=False)}
        (tmp_path / "job.yaml").write_text(json.dumps(job.with_({"model.weights": named}).document()))
        job = hwqnn.Job.load(tmp_path / "job.yaml")
    experiment = Experiment(job)
    assert experiment.placement.ideal.outputs(experiment.start.weights, rows)[:, 0] == pytest.approx(right)
    assert not experiment.data.cautions


def test_weights_for_classes_taken_modulo_three_get_that_convention_named(tmp_path, rng):
    x, w = ParameterVector("x", 3), ParameterVector("w", 3)
    circuit = QuantumCircuit(3)
    for qubit in range(3):
        circuit.ry(x[qubit] + w[qubit], qubit)
    rows = rng.uniform(0, np.pi, (60, 3))
    outcomes = np.array([Statevector(circuit.assign_parameters([0, 0, 0, *r])).probabilities() for r in rows])
    labels = np.argmax([outcomes[:, rest::3].sum(axis=1) for rest in range(3)], axis=0)
    job = circuit_job(tmp_path, circuit, rows, labels).with_({"model.weights": [0, 0, 0]})
    assert "bit string modulo" in hwqnn.predict(job).warning


@pytest.mark.parametrize(
    ("angle", "low", "high"),
    [(lambda x, w: x.arccos() + w, -0.9, 0.9), (lambda x, w: (x - 50).log() + w.arcsin(), 51, 70)],
)
def test_an_angle_with_a_narrow_domain_gets_a_forecast_and_a_run(tmp_path, rng, angle, low, high):
    x, w = Parameter("x"), Parameter("w")
    circuit = QuantumCircuit(2)
    circuit.ry(angle(x, w), 0)
    circuit.cx(0, 1)
    rows = np.linspace(low, high, 20)[:, None]
    labels = [np.cos(float(angle(x, w).bind({x: row, w: 0.2}))) < 0 for row in rows[:, 0]]
    changes = {
        "device": "fake_manila",
        "simulator": "twin",
        "model.observables": "ZI",
        "model.weights": [0.2],
    }
    job = circuit_job(tmp_path, circuit, rows, labels).with_(changes)
    run = hwqnn.run(job, tmp_path / "run")
    assert 0 < run.prediction.rate.total < 0.2
    assert "100.0%" in next(line for line in str(run).splitlines() if "without noise" in line)


def test_the_users_own_rows_outside_the_domain_are_refused_before_any_shot(tmp_path):
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x").arccos(), 0)
    circuit.ry(Parameter("w"), 0)
    job = circuit_job(tmp_path, circuit, np.linspace(0, 2, 20)[:, None], np.arange(20) % 2)
    with pytest.raises(InputError, match="Scale the features"):
        Experiment(job.with_(device="fake_manila")).start  # noqa: B018


def test_a_run_from_a_trained_model_is_reported_and_compared_without_its_document(first, tmp_path):
    again = scored(hwqnn.QNNClassifier, first.model_, folder=tmp_path).fit(X[NEW], Y[NEW])
    assert "weights: a trained model" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "qpy" not in str(hwqnn.compare(first.run_, again.run_))


@pytest.mark.parametrize(("steps", "found"), [(1, True), (0, False)])
def test_a_training_from_before_models_kept_their_start_is_not_paid_for_again(
    steps, found, tmp_path, no_page
):
    model = hwqnn.Model.reuploading(qubits=2, layers=1, features=2)

    def folder_of(model):
        options = {"steps": steps, "start": "random", "test": 0.25, "settings": {"forecast.members": 0}}
        return hwqnn.QNNClassifier("ideal", model=model, folder=tmp_path, **options).fit(X, Y).run_folder_

    as_format_2(earlier := folder_of(model))
    assert (folder_of(replace(model, start=(0.1, 0.2, 0.3, 0.4))) == earlier) == found
