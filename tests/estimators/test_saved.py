"""Saved models, `hwqnn apply` and `hwqnn export`."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import qasm3, qpy
from qiskit.quantum_info import Statevector
from sklearn.datasets import load_iris

import hwqnn
from hwqnn import QNNClassifier, QNNRegressor
from hwqnn.job.job import Job

NAMES = ["=HYPERLINK(1)", "@b", "c"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A finished three-class run, and its data file."""
    folder = tmp_path_factory.mktemp("trained")
    frame = load_iris(as_frame=True).frame
    frame.assign(target=np.array(NAMES)[frame.target]).to_csv(folder / "iris.csv", index=False)
    job = {
        "device": "fake_manila",
        "simulator": "twin",
        "data": {"source": str(folder / "iris.csv"), "label": "target", "features": 3},
        "model": {"input_scaling": True},
        "training": {"start": "twin", "steps": 1, "starts": 3},
        "forecast": {"members": 0},
    }
    hwqnn.run(Job.parse(job), folder / "run")
    return folder / "run", folder / "iris.csv"


@pytest.fixture
def apply(cli):
    def run(*arguments):
        code, out, err = cli("apply", *arguments)
        assert code == 0, err
        return pd.read_csv(io.StringIO(out))

    return run


def test_apply_predicts_the_labels_and_keeps_formulas_text(trained, apply):
    table, truth = apply(*trained, "--shots", "exact"), pd.read_csv(trained[1]).target
    assert set(table.prediction) == {"'=HYPERLINK(1)", "'@b", "c"}
    assert (table.prediction.str.removeprefix("'") == truth).mean() > 0.85
    assert table.row.tolist() == list(range(2, 152))


def test_the_stated_errors_match_the_scatter_on_aer(trained, apply):
    exact = apply(*trained, "--shots", "exact")
    measured = apply(*trained, "--shots", 200, "--set", "simulator=aer")
    scores = [
        (measured[f"output_{r}"] - exact[f"output_{r}"]) / measured[f"output_{r}_error"] for r in range(3)
    ]
    assert np.std(scores) == pytest.approx(1, abs=0.15)
    few = apply(*trained, "--shots", 12)
    assert few.certainty.mean() == pytest.approx((few.prediction == exact.prediction).mean(), abs=0.06)


def test_rescaling_brings_another_device_near_the_ideal(trained, apply):
    """On a device whose noise is known. How far a hidden one lies from the belief is the seed's luck."""
    known = ["--set", "execution.copies=1", "--set", "noise=calibrated"]
    ideal, raw, mitigated = (
        apply(*trained, "--shots", "exact", *known, *options).output_0
        for options in (
            ["--device", "ideal"],
            ["--device", "fake_garnet"],
            ["--device", "fake_garnet", "--set", "execution.mitigation=[rescale]"],
        )
    )
    assert (mitigated - ideal).abs().mean() < 0.5 * (raw - ideal).abs().mean()


def test_a_saved_model_stands_alone_and_finds_its_columns(trained, apply, cli, tmp_path):
    assert cli("export", trained[0], "--out", tmp_path / "model.json")[0] == 0
    frame, expected = pd.read_csv(trained[1]), apply(*trained, "--shots", "exact").output_1
    frame.iloc[:, 3::-1].rename(columns=str.upper).to_csv(tmp_path / "new.tsv", sep="\t", index=False)
    np.save(tmp_path / "new.npy", frame.iloc[:, :4].to_numpy())
    for name in ("new.tsv", "new.npy"):
        np.testing.assert_allclose(
            apply(tmp_path / "model.json", tmp_path / name, "--shots", "exact").output_1, expected
        )
    frame.iloc[:, 1:].to_csv(tmp_path / "short.csv", index=False)
    code, _, err = cli("apply", tmp_path / "model.json", tmp_path / "short.csv")
    assert code == 2 and "sepal length" in err


@pytest.mark.parametrize("kind", [QNNClassifier, QNNRegressor])
def test_an_estimators_file_gives_its_predictions(kind, apply, tmp_path):
    rows, labels = load_iris(return_X_y=True)
    estimator = kind("fake_manila", start="random", steps=5, layers=1).fit(rows, labels)
    estimator.save(tmp_path / "model.json")
    np.save(tmp_path / "rows.npy", rows)
    table = apply(tmp_path / "model.json", tmp_path / "rows.npy", "--shots", "exact")
    np.testing.assert_allclose(table.prediction, estimator.predict(rows))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format version 99"),
        ({"weights": [1.0]}, "damaged"),
        ({"labels": 3}, "damaged (labels"),
        ({"format": 1}, "not a saved model"),
    ],
)
def test_newer_and_damaged_models_are_refused(trained, cli, tmp_path, change, message):
    (tmp_path / "model.json").write_text(json.dumps(hwqnn.load_model(trained[0]).saved.document() | change))
    code, _, err = cli("apply", tmp_path / "model.json", trained[1])
    assert code == 2 and message in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--budget", "0.01"], "Nothing was submitted"),
        (["--shots", "many"], "--shots is 'many'"),
        (["--set", "training.steps=3"], "training.steps cannot be set"),
        (["--out", "DATA"], "is an input"),
    ],
)
def test_apply_refuses_before_it_measures(trained, cli, options, message):
    code, out, err = cli("apply", *trained, *(trained[1] if word == "DATA" else word for word in options))
    assert (code, out) == (2, "") and message in err


@pytest.mark.parametrize("options", [["c.qasm"], ["c.qpy"], ["c.qasm", "--logical"]])
def test_exported_circuits_compute_the_ideal_outputs(trained, apply, cli, tmp_path, options):
    path = tmp_path / options[0]
    assert cli("export", trained[0], "--out", path, *options[1:])[0] == 0
    circuit = (
        qasm3.loads(path.read_text())
        if path.suffix == ".qasm"
        else qpy.load(io.BytesIO(path.read_bytes()))[0]
    )
    saved = hwqnn.load_model(trained[0])
    measured = [circuit.find_bit(step.qubits[0]).index for step in circuit.data if step.name == "measure"]
    assert measured == ([0, 1, 2] if options[1:] else list(saved.saved.placement.circuits[0].measured_qubits))
    row = saved.checked(trained[1]).features[70]
    state = Statevector(circuit.remove_final_measurements(inplace=False).assign_parameters(row))
    ideal = apply(*trained, "--shots", "exact", "--device", "ideal").iloc[70]
    np.testing.assert_allclose(
        [state.probabilities([q])[1] for q in measured], [ideal[f"output_{r}"] for r in range(3)]
    )
    assert cli("export", trained[0], "--out", path)[0] == 2


def test_an_export_with_free_weights_is_a_circuit_for_a_job(trained, cli, tmp_path):
    path = Path(tmp_path / "own.qasm")
    cli("export", trained[0], "--out", path, "--logical", "--free-weights")
    model = Job.parse({"device": "ideal", "data": "iris", "model": {"circuit": str(path)}}).model.build(3, 3)
    assert model.weights == hwqnn.load_model(trained[0]).model.weights
