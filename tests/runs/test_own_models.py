"""Whole runs of models and weights from elsewhere, and of the packaged ones that need observables."""

import json
import re
from dataclasses import astuple

import numpy as np
import pytest
from qiskit import qasm3
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector

import hwqnn
from hwqnn.errors import InputError
from hwqnn.model.spec import ModelSpec
from hwqnn.model.storage import to_document
from hwqnn.model.weights import given_weights
from hwqnn.prediction.experiment import Experiment
from hwqnn.training.automatic import FROM_TRAINED
from tests.jobs import price_parts
from tests.model.reference import observed

CIRCUIT = """OPENQASM 3.0;
input array[float, 2] x;
input float w2;
input float w10;
qubit[2] q;
ry(x[0] + w2) q[0];
ry(x[1] * w10) q[1];
"""
QUICK = {"simulator": "twin", "forecast.members": 5, "execution.copies": 2}


@pytest.fixture
def job(tmp_path, rng):
    """The label is the sign of ⟨ZX⟩ at the weights in named.json, but for the first six rows."""
    rows = rng.uniform(-3, 3, (400, 2))
    values = np.cos(rows[:, 0] + 0.4) * np.sin(0.9 * rows[:, 1])
    rows, values = rows[abs(values) > 0.3][:60], values[abs(values) > 0.3][:60]
    labels = (values < 0) ^ (np.arange(60) < 6)
    np.savetxt(tmp_path / "rows.csv", np.column_stack([rows, labels]), "%g", ",", header="a,b,y", comments="")
    (tmp_path / "named.json").write_text(json.dumps({"w10": 0.9, "w2": 0.4}))
    (tmp_path / "mine.qasm").write_text(CIRCUIT)
    (tmp_path / "job.yaml").write_text(
        "device: fake_manila\ndata: {source: rows.csv, label: y}\ntraining: {steps: 0, start: twin}\n"
        "model: {circuit: mine.qasm, observables: [{XZ: 2}], weights: named.json}\n"
    )
    return hwqnn.Job.load(tmp_path / "job.yaml").with_(QUICK)


def test_given_weights_are_scored_on_every_row_and_left_as_they_are(job, tmp_path):
    run = hwqnn.run(job, tmp_path / "run")
    assert run.weights.tolist() == [0.4, 0.9]
    assert run.prediction.settings.test_rows == 60
    for kind in ("without noise", "forecast", "measured"):
        assert re.search(rf"This model, {kind} +90.0%", str(run))
    assert astuple(run.spent) == pytest.approx(astuple(run.prediction.cost))

    (tmp_path / "named.json").write_text(json.dumps({"w10": -0.9, "w2": 0.4}))
    with pytest.raises(InputError, match="another job"):
        hwqnn.run(job, tmp_path / "run")
    assert "negate the observable" in str(hwqnn.predict(job))


def test_a_model_from_python_runs_and_is_told_from_another(job, tmp_path):
    model = job.model.build(2)
    plain = job.with_(
        {"model.circuit": None, "model.observables": None, "model.weights": np.array([[0.4, 0.9]])}
    )
    hwqnn.run(plain, tmp_path / "run", model=model)
    assert hwqnn.open_run(tmp_path / "run").history.test_accuracy == [0.9]
    with pytest.raises(InputError, match="another job"):
        hwqnn.run(plain, tmp_path / "run", model=model.observing("-XZ"))


def test_a_circuit_without_weights_can_be_scored(job, tmp_path):
    (tmp_path / "mine.qasm").write_text(CIRCUIT.replace("w2)", "0.4)").replace("w10)", "0.9)"))
    bound = job.with_({"model.weights": None, "training.start": "random"})
    assert hwqnn.run(bound, tmp_path / "run").history.test_accuracy == [0.9]


def test_training_goes_on_from_given_weights_and_every_setting_is_priced(job, tmp_path):
    changes = {"training.steps": 2, "training.shots": 50, "execution.mitigation": "readout"}
    one = job.with_(changes)
    two = one.with_({"model.observables": [{"XZ": 2, "ZI": 0.1}]})
    assert Experiment(two).start.weights.tolist() == [0.4, 0.9]
    run = hwqnn.run(two, tmp_path / "run")
    assert 0 < np.linalg.norm(run.weights - [0.4, 0.9]) < FROM_TRAINED.radius
    assert astuple(run.spent) == pytest.approx(astuple(run.prediction.cost))
    assert run.prediction.cost_parts["training"].shots == 2 * price_parts(Experiment(one))["training"].shots

    # The saved model and the export, read as its comments say, still mean the same observable.
    run.model.save(tmp_path / "model.json")
    loaded = hwqnn.load_model(tmp_path / "model.json")
    assert loaded.model.observables == run.model.model.observables
    run.model.export(tmp_path / "out.qasm")
    text = (tmp_path / "out.qasm").read_text()
    assert "// Output 0 is (1 - (+2 Z0 X1 +0.1 Z1)/2.1)/2." in text
    circuit = qasm3.loads(text)
    wires = [circuit.find_bit(step.qubits[0]).index for step in circuit.data if step.name == "measure"]
    bare = circuit.remove_final_measurements(inplace=False)
    turns = dict(re.findall(r"// Setting \d reads Z0 (.)1, measurement_ry1 = (.*)\.", text))
    zx, z = (Statevector(bare.assign_parameters([0.3, 1.2, float(turns[axis])])) for axis in "XZ")
    total = 2 * zx.probabilities(wires) @ [1, -1, -1, 1] + 0.1 * z.probabilities(wires[1:]) @ [1, -1]
    angles = 0.3 + run.weights[0], 1.2 * run.weights[1]
    assert total == pytest.approx(
        2 * np.cos(angles[0]) * np.sin(angles[1]) + 0.1 * np.cos(angles[1]), abs=1e-7
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("w.npy", np.array([[0.4], [0.9]]), None),
        ("w.json", "[[0.4], [0.9]]", None),
        ("w.json", json.dumps({"w10": 0.9, "w2": 0.4}), None),
        ("w.json", json.dumps({"version": 2, "weights": [0.4, 0.9]}), None),
        ("w.txt", "0.4\n0.9\n", None),
        ("w.csv", "0.4, 0.9", None),
        ("w.json", "[0.4, 0.9, 1]", r"holds 3 numbers, but the model has 2 weights \(w2, w10\)"),
        ("w.json", json.dumps({"w2": 0.4}), "no value for w10"),
        ("w.json", "[0.4, NaN]", "expected finite"),
        ("w.json", '[0.4, "a"]', "not one array of real numbers"),
        ("w.json", "[[0.4], [0.9, 1]]", "not one array of real numbers"),
        ("w.npy", "0.4 0.9", "cannot read"),
        ("w.pt", "", "expected a .npy"),
    ],
)
def test_files_of_weights(job, tmp_path, name, content, cause):
    if isinstance(content, str):
        (tmp_path / name).write_text(content)
    else:
        np.save(tmp_path / name, content)
    model = job.model.build(2)
    if cause is None:
        assert given_weights(str(tmp_path / name), model).tolist() == [0.4, 0.9]
        return
    with pytest.raises(InputError, match=cause):
        given_weights(str(tmp_path / name), model)


def test_the_packaged_parity_model_is_qiskits(rng):
    model = Experiment(hwqnn.Job.load("parity")).model
    row, weights = rng.normal(size=2), rng.normal(size=8)
    theirs = zz_feature_map(2, reps=1).assign_parameters(row)
    theirs.compose(real_amplitudes(2, reps=3).assign_parameters(weights), inplace=True)
    values = zip([*model.input_parameters, *model.weight_parameters], [*row, *weights], strict=True)
    assert Operator(model.circuit.assign_parameters(dict(values))).equiv(Operator(theirs))
    ideal = hwqnn.Twin(hwqnn.compile_model(model, "ideal"))
    assert ideal.outputs(weights, [row])[0] == pytest.approx(observed(theirs, [SparsePauliOp("ZZ")]))


@pytest.mark.parametrize(("name", "qubits"), [("circle", 1), ("annulus", 1), ("parity", 2)])
def test_the_packaged_jobs_learn(name, qubits, tmp_path):
    job = hwqnn.Job.load(name).with_(QUICK | {"training.steps": 2, "training.start": "twin"})
    run = hwqnn.run(job, tmp_path)
    assert run.prediction.settings.qubits == qubits
    assert run.history.test_accuracy[-1] > run.prediction.baselines.guess + 0.15
    assert astuple(run.spent) == pytest.approx(astuple(run.prediction.cost))


def test_a_head_on_a_circuit_that_needs_its_entanglers_has_both_ablations():
    job = hwqnn.Job.load("parity").with_(QUICK | {"training.steps": 1, "model.head": "linear"})
    baselines = hwqnn.predict(job.with_({"model.circuit": None, "model.observables": ["IZ"]})).baselines
    assert min(baselines.no_entanglers, baselines.no_circuit) > baselines.guess


def test_a_saved_models_weights_find_their_places_in_its_exported_circuit(tmp_path, rng):
    model = hwqnn.Model.reuploading(2, 2, 2, input_scaling=True)
    weights, rows = rng.normal(size=model.weights), rng.normal(size=(3, 2))
    (tmp_path / "saved.json").write_text(
        json.dumps({"weights": weights.tolist(), "circuit": to_document(model)})
    )
    (tmp_path / "out.qasm").write_text(qasm3.dumps(model.circuit), encoding="utf-8")
    loaded = ModelSpec(circuit=str(tmp_path / "out.qasm")).build(2)
    found = given_weights(str(tmp_path / "saved.json"), loaded)
    assert found.tolist() != weights.tolist()
    assert loaded.angles(found, rows) == pytest.approx(model.angles(weights, rows))
