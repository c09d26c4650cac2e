"""The model of product states behind "Without entanglers"."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

import hwqnn
from hwqnn.data.dataset import Split
from hwqnn.data.labels import Decoder, Labels
from hwqnn.job.job import Job
from hwqnn.prediction import baselines
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.product_states import ProductStates

SEES = np.array([[True, True], [True, False], [True, False]])
TASKS = {
    "two classes": Labels(task="classification", name="y", classes=(0, 1)),
    "three classes": Labels(task="classification", name="y", classes=(0, 1, 2)),
    "two targets": Labels.for_regression(np.eye(2), "y", ("a", "b")),
}


def test_the_outputs_are_those_of_qiskits_state_vector(rng):
    states = ProductStates(SEES, 5, 2.0, TASKS["two classes"])
    (angles,), row = states.random_angles(0), rng.normal(size=3)
    circuit = QuantumCircuit(2)
    for index, (turn, *slopes) in enumerate(angles.T.tolist()):
        rotation, qubit = divmod(index, 2)
        seen = SEES[:, qubit]
        angle = turn + (row / 2 * slopes)[seen].sum() / np.sqrt(seen.sum())
        (circuit.rz if rotation % 2 else circuit.ry)(angle, qubit)
    expected = [Statevector(circuit).probabilities([qubit])[1] for qubit in range(2)]
    assert states.outputs(angles, row[None])[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("labels", TASKS.values(), ids=TASKS)
def test_the_slopes_are_those_of_the_loss(labels, rng):
    states = ProductStates(SEES, 5, 1.0, labels)
    weights = (states.random_angles(0).astype(float), rng.normal(0, 0.3, (1, 3, states.head.scores)))
    rows, targets = rng.normal(size=(9, 3)), np.eye(states.head.answers)[np.arange(9) % states.head.answers]
    for index, slopes in enumerate(states.slopes(weights, rows, targets)):
        nudge = [1e-5 * rng.normal(size=part.shape) * (at == index) for at, part in enumerate(weights)]
        above, below = (
            states.loss([part + sign * by for part, by in zip(weights, nudge, strict=True)], rows, targets)
            for sign in (1, -1)
        )
        assert (slopes * nudge[index]).sum() == pytest.approx((above - below)[0] / 2, rel=1e-3)


def test_it_learns_a_parity_that_the_circuits_own_qubits_could_not_learn_apart(rng):
    rows = rng.uniform(-1, 1, (600, 2))
    targets, labels = (rows.prod(axis=1, keepdims=True) > 0).astype(float), TASKS["two classes"]
    train = Split(rows[:300], targets[:300])
    states = ProductStates.beside(hwqnn.Model.reuploading(2, 2, 2), train, labels, trained=True)
    angles, head = states.trained(train, 1.0, 0)
    assert Decoder(labels, states.head).score(head, states.outputs(angles, rows[300:]), targets[300:]) > 0.93


def test_a_wide_model_keeps_each_qubits_features_and_needs_no_other_placement(monkeypatch):
    model = {"ansatz": "lattice", "qubits": 12, "layers": 1}
    fields = {"device": "ideal", "data": "wine", "model": model}
    whole = Experiment(Job.load(fields, {"training.steps": 1, "training.shots": 8}))
    states = ProductStates.beside(whole.model, whole.data.train, whole.data.labels, trained=True)
    assert states.sees.sum(axis=0).tolist() == [2, *[1] * 11] and states.sees.any(axis=1).all()

    head_alone = whole.with_({"training.trains": "head"})
    _ = whole.trainer, head_alone.trainer
    monkeypatch.setattr("hwqnn.prediction.experiment.place", None)
    assert baselines.baselines(whole).no_entanglers > 0.9
    monkeypatch.setattr(ProductStates, "trained", None)  # a reservoir is set beside a reservoir
    assert baselines.baselines(head_alone).no_entanglers > 0.8


@pytest.mark.parametrize("encoding", ["linear", "reuploading"])
def test_a_reservoirs_entanglers_get_no_credit_for_a_line(encoding, tmp_path, rng):
    rows = rng.normal(size=(240, 10))
    np.savez(tmp_path / "line.npz", X=rows, y=rows[:, :4].sum(axis=1))
    model = {"ansatz": "lattice", "qubits": 20, "layers": 1, "encoding": encoding}
    fields = {"device": "ideal", "data": {"source": str(tmp_path / "line.npz"), "label": "y"}, "model": model}
    assert baselines.baselines(Experiment(Job.load(fields, {"training.trains": "head"}))).no_entanglers > 0.9
