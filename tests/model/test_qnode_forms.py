"""PennyLane as people write it. Each model is compared with PennyLane's own values, also once it is saved."""

import json
import math
import sys
from functools import partial
from math import sqrt

import numpy as np
import pytest

import hwqnn
from hwqnn.errors import InputError
from hwqnn.execution.journal.keys import model_document
from hwqnn.model.storage import from_document, to_document

qml = pytest.importorskip("pennylane")

TURNS = np.array([0.4, -0.7])
BITS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
QUICK = {"forecast.members": 0}


def node(function, wires=None):
    return qml.QNode(function, qml.device("default.qubit", wires=wires))


def values(model, rows, weights=None):
    """In PennyLane's units, from a copy that has been through JSON."""
    stored = from_document(json.loads(json.dumps(to_document(model), allow_nan=False)))
    outputs = hwqnn.Twin(hwqnn.compile_model(stored, "ideal")).outputs(weights or model.start, rows)
    read = stored.observables
    return np.where(np.isin(range(read.outputs), read.probabilities), outputs, (1 - 2 * outputs) * read.norms)


def assert_matches(qnode, rows, weights=TURNS):
    model = hwqnn.Model.from_qnode(qnode, rows.shape[1], weights)
    theirs = [np.hstack([qnode(row.copy(), weights)]).ravel() for row in rows]
    assert values(model, rows) == pytest.approx(np.array(theirs), abs=1e-9)
    return model


def body(w):
    qml.RY(w[0], 0)
    qml.RY(w[1], 1)
    qml.CNOT([0, 1])
    return qml.expval(qml.Z(1))


def embedding(function):
    def circuit(x, w):
        qml.AngleEmbedding(function(x), [0, 1])
        return body(w)

    return node(circuit)


def test_probabilities_keep_pennylanes_order(rng):
    def function(x, w, read):
        qml.AngleEmbedding(x, ["b", "a", "c"], rotation="Y")
        qml.CRX(w[0], ["a", "c"])
        qml.CRY(w[1], ["c", "b"])
        return read()

    rows = rng.normal(size=(3, 3))
    for read in (qml.probs, lambda: qml.probs(["c", "b"]), lambda: (qml.probs("a"), qml.probs("c"))):
        assert_matches(node(partial(function, read=read), ["a", "b", "c"]), rows)
    qnode = node(partial(function, read=lambda: (qml.expval(3 * qml.X("b")), qml.probs("c"))))
    model = hwqnn.Model.from_qnode(qnode, 3, TURNS)
    assert values(model, rows[:1])[0] == pytest.approx(np.hstack(qnode(rows[0], TURNS)))


def test_a_probability_for_each_class_is_scored_as_it_stands(rng):
    def function(x, w):
        qml.AngleEmbedding(x + w, [0, 1])
        qml.CNOT([0, 1])
        return qml.probs(1)

    rows = rng.uniform(0, np.pi, (30, 2))
    chances = node(function)(rows, TURNS)
    model = hwqnn.Model.from_qnode(node(function), 2, TURNS)
    scored = hwqnn.QNNClassifier("ideal", model=model, steps=0, shots="exact", settings=QUICK)
    assert scored.fit(rows, chances.argmax(axis=1)).predict_proba(rows) == pytest.approx(chances)


def test_weights_in_a_dict_and_fixed_settings():
    def function(x, params, axis, layers=1, gate=None, stretch=1.0):
        qml.AngleEmbedding(stretch * x, [0, 1], rotation=axis)
        for _ in range(layers):
            gate(params["more"][1][0], 0)
        return body(params["turns"])

    qnode, right = node(function), np.array([[0.7045], [0.3806], [0.3806], [0.2057]])
    params = {"turns": TURNS, "more": [np.zeros((1, 2)), np.zeros(1)]}
    model = hwqnn.Model.from_qnode(qnode, 2, {"params": params, "axis": "X", "layers": 2, "gate": qml.RX})
    assert model.start == (0.4, -0.7, 0, 0, 0)
    assert values(model, BITS) == pytest.approx(right, abs=1e-4)
    halved = hwqnn.Model.from_qnode(partial(qnode, axis="X", gate=qml.RX, stretch=0.5), 2, params)
    assert values(halved, 2 * BITS) == pytest.approx(right, abs=1e-4)


def in_place(x):
    x /= np.linalg.norm(x)
    x[0] *= 2
    return x


FUNCTIONS = [
    lambda x: np.sqrt(abs(x)),
    lambda x: np.pi * np.tanh(x) + np.sinh(x) * np.log1p(x**2),
    lambda x: np.where(x > 0, np.log(x), x**2),
    lambda x: [np.arctan2(x[1], x[0]), np.hypot(*x)],
    lambda x: np.clip(x, -0.3, 0.6) + np.clip(x[0], 0, None),
    lambda x: (x - x.min()) / (x.max() - x.min() + 1) + x.std(),
    lambda x: np.round(x, 1) + x % 0.3 + x // 0.4 + np.sign(x) + (3 * x).astype(int),
    lambda x: np.pi * (x >= 0.2) + np.maximum(x, 0) @ np.array([[1, 2], [3, 4.0]]),
    lambda x: qml.numpy.array([2.0, 3.0]) * qml.numpy.sqrt(x**2 + 1) + qml.math.sin(x[0]),
    lambda x: qml.math.stack([qml.numpy.array(2.0) * x[1], qml.numpy.tanh(x[0])]),
    lambda x: [math.sin(x[0]) * math.pi, math.atan2(x[1], x[0]) + math.log(1 + x[0] ** 2, 2)],
    lambda x: [sqrt(abs(x[0])) + sqrt(2), float(x[1]) * float("0.5")],
    lambda x: np.tanh(np.array([x[1], x[0]], dtype=float)) + np.ones(2, dtype=float),
    in_place,
]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_classical_function_of_the_row(function, rng):
    rows = rng.normal(size=(6, 2))
    model = assert_matches(embedding(function), rows)
    slopes, step = rng.normal(size=model.inputs(rows).shape), 1e-6 * np.eye(2)
    moved = [((model.inputs(rows + h) - model.inputs(rows - h)) * slopes).sum(axis=1) / 2e-6 for h in step]
    assert model.transform.backward(rows, slopes) == pytest.approx(np.transpose(moved), abs=1e-5)


def test_angles_keep_the_spelling_by_which_a_paid_run_is_found():
    model = hwqnn.Model.from_qnode(embedding(lambda x: np.square(x) / 3 + np.arccos(2 * x)), 2, TURNS)
    assert model.transform is None
    assert "acos(2*x[0]) + x[0]*x[0]/3" in model_document(model)["angles"]


def test_functions_that_differ_are_different_models():
    first, second = (hwqnn.Model.from_qnode(embedding(function), 2, TURNS) for function in (np.sqrt, np.tanh))
    assert model_document(first) != model_document(second)
    assert values(first, BITS)[:, 0] == pytest.approx([0.7045, 0.3806, 0.3806, 0.2057], abs=1e-4)
    with pytest.raises(InputError, match=r"row \[-1.0, 1.0\] is not finite"):
        first.angles(TURNS, [[-1, 1]])


@pytest.mark.parametrize("step", [["eval", [0]], ["sqrt", [99]], ["sqrt", [0, 1]]])
def test_a_saved_formula_names_only_known_steps(step):
    document = json.loads(json.dumps(to_document(hwqnn.Model.from_qnode(embedding(np.sqrt), 2, TURNS))))
    document["transform"]["steps"][0] = step
    with pytest.raises(InputError, match="no known operation"):
        from_document(document)


def test_the_argument_that_is_given_no_value_takes_the_row():
    def function(theta, params, noise=(False, 0.01)):
        qml.AngleEmbedding(theta, [0, 1])
        if noise[0]:
            qml.BitFlip(noise[1], 0)
        return body(params)

    model = hwqnn.Model.from_qnode(node(function), 2, {"params": TURNS, "noise": [False, 0.01]})
    assert values(model, BITS)[:, 0] == pytest.approx([node(function)(row, TURNS) for row in BITS])
    with pytest.raises(InputError, match="expected an array of numbers"):
        model.angles({"params": TURNS}, BITS)


def test_smooth_functions_of_weights(rng):
    def function(x, w):
        qml.AngleEmbedding(np.tanh(w * x) + np.where(x > 0, w, np.sqrt(w**2 + 1)), [0, 1])
        return body(np.maximum(w, 0.1))

    assert_matches(node(function), rng.normal(size=(4, 2)))


def test_amplitudes(rng):
    def function(x, w, embed):
        embed(x)
        return body(w)

    plain = node(partial(function, embed=lambda x: qml.AmplitudeEmbedding(x, [0, 1], normalize=True)))
    assert values(hwqnn.Model.from_qnode(plain, 4, TURNS), [[1, 2, 3, 4]]) == pytest.approx(-0.3696, abs=1e-4)
    rows = rng.normal(size=(4, 4))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    for embed in (
        lambda x: qml.AmplitudeEmbedding(features=x**3, wires=[1, 2, 0], pad_with=0.3),
        lambda x: qml.StatePrep(x, wires=[1, 0]),
        lambda x: qml.MottonenStatePreparation(x, [0, 1]),
        lambda x: [qml.AmplitudeEmbedding(x[at::2], at, normalize=True) for at in (0, 1)],
    ):
        assert_matches(node(partial(function, embed=embed)), rows)


def test_each_angle_of_an_embedding_is_one_input(rng):
    """Sums over all the amplitudes, left in the circuit, take Qiskit minutes to bind."""

    def function(x, w):
        qml.AmplitudeEmbedding(x, range(4), normalize=True)
        return body(w)

    model = assert_matches(node(function), rng.normal(size=(2, 16)))
    assert max(len(angle.parameters) for angle in model.lowered.expressions) <= 2


def test_bits():
    def function(x, w):
        qml.BasisEmbedding(x, [1, 0])
        return body(w)

    def digits(x, w):
        qml.BasisEmbedding(x[0], [2, 0, 1])
        qml.CRY(0.5, [2, 1])
        return body(w)

    model = assert_matches(node(function), BITS)
    with pytest.raises(InputError, match="only 0 and 1"):
        model.angles(TURNS, [[0.5, 1]])
    assert_matches(node(digits), np.arange(8)[:, None])
    rows = np.tile(BITS, (5, 1))
    labels = [node(function)(row, TURNS) < 0 for row in rows]
    scored = hwqnn.QNNClassifier("fake_manila", model=model, steps=0, settings=QUICK).fit(rows, labels)
    assert scored.score(rows, labels) == 1


def test_a_torch_layer_brings_its_weights(rng):
    torch = pytest.importorskip("torch")

    def function(inputs, turns, scale):
        squashed = torch.atan(inputs.view(-1, 2)) * torch.tensor([1.0, 2.0]) + torch.sigmoid(scale)
        for wire in (0, 1):
            qml.RX(torch.clamp(squashed[:, wire], min=0.1) + torch.norm(inputs, dim=1), wire)
        return body(turns)

    layer = qml.qnn.TorchLayer(node(function), {"turns": 2, "scale": ()}).double()
    rows = rng.normal(size=(4, 2))
    theirs = layer(torch.tensor(rows)).detach().numpy()
    assert values(hwqnn.Model.from_qnode(layer, 2), rows)[:, 0] == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, torch: x[:2].repeat(2)[1:3],
        lambda x, torch: x.view(2, 2).transpose(0, 1)[0],
        lambda x, torch: x[:2] / x.std() + torch.var(x),
        lambda x, torch: x.view(2, 2).sum(dim=0).clamp(min=-0.5) / x.norm() * x.size(0) + x.numel(),
        lambda x, torch: torch.softmax(x, -1)[:2] + torch.nn.functional.softplus(x[2:]),
        lambda x, torch: torch.nn.functional.normalize(x, dim=-1)[:2],
    ],
)
def test_a_tensors_methods_mean_what_they_do_in_pytorch(function, rng):
    torch = pytest.importorskip("torch")

    def circuit(inputs, w):
        qml.AngleEmbedding(function(inputs, torch), [0, 1])
        return body(w)

    rows, turns = rng.normal(size=(3, 4)), torch.tensor(TURNS)
    theirs = [node(circuit)(torch.tensor(row), turns).item() for row in rows]
    for given, weights in [
        (qml.qnn.TorchLayer(node(circuit), {"w": 2}, {"w": turns}).double(), None),
        (qml.QNode(circuit, qml.device("default.qubit"), interface="torch"), TURNS),
        (node(circuit), turns),
    ]:
        assert values(hwqnn.Model.from_qnode(given, 4, weights), rows)[:, 0] == pytest.approx(
            theirs, abs=1e-7
        )


def test_an_arrays_methods_mean_what_they_do_in_numpy(rng):
    assert_matches(embedding(lambda x: x.repeat(2)[1:3] / x.std()), rng.normal(size=(3, 3)))


def test_gradients_pass_through_an_embedding_to_the_torch_layers_before_it():
    torch = pytest.importorskip("torch")
    from hwqnn.estimators.torch_layer import QNNLayer

    def function(x, w):
        qml.AmplitudeEmbedding(torch.tanh(x), [0, 1], pad_with=0)
        return body(w)

    layer = QNNLayer(hwqnn.Model.from_qnode(node(function), 3, TURNS), "ideal").double()
    row = torch.tensor([0.3, -0.8, 0.5], dtype=torch.float64, requires_grad=True)
    (ours,) = torch.autograd.grad(1 - 2 * layer(row).sum(), row)
    (theirs,) = torch.autograd.grad(node(function)(row, TURNS), row)
    assert ours.numpy() == pytest.approx(theirs.numpy(), abs=1e-6)


def test_pooling_is_deferred(rng):
    def pooled(x, w):
        qml.AngleEmbedding(x, [0, 1])
        qml.RY(w[0], 0)
        qml.cond(qml.measure(0), qml.RY)(w[1], 1)
        return qml.expval(qml.Z(1))

    def reused(x, w):
        qml.AngleEmbedding(x, [0, 1])
        first = qml.measure(0, reset=True)
        qml.CRX(w[0], [1, 0])
        qml.cond(first & ~qml.measure(1), qml.U3, qml.Rot)(w[0], w[1], x[0], wires=0)
        return qml.probs([0, 1])

    for qnode in (node(pooled), qml.defer_measurements(node(pooled, 2))):
        model = hwqnn.Model.from_qnode(qnode, 2, TURNS)
        assert values(model, BITS)[:, 0] == pytest.approx([0.9907, 0.5353, 0.9409, 0.5084], abs=1e-4)
    branches = qml.QNode(reused, qml.device("default.qubit"), mcm_method="tree-traversal")
    assert_matches(branches, rng.normal(size=(3, 2)))


def test_a_feature_that_reaches_no_read_out_gets_a_note():
    def function(x, w):
        qml.AngleEmbedding(x, [0, 1])
        qml.RY(w[0], 0)
        qml.CNOT([0, 1])
        return qml.expval(qml.Z(0))

    model = hwqnn.Model.from_qnode(node(function), 2, TURNS)
    assert values(model, BITS)[:, 0] == pytest.approx([0.9211, 0.9211, 0.4977, 0.4977], abs=1e-4)
    rows = np.tile(BITS, (5, 1))
    predicted = hwqnn.QNNClassifier("ideal", model=model, steps=0, settings=QUICK).forecast(rows, rows[:, 0])
    assert "ignores the features at [1]" in str(predicted)
    behind_formulas = hwqnn.Model.from_qnode(embedding(lambda x: np.sqrt(x[::2])), 3, TURNS)
    assert behind_formulas.ignored_features == [1]


def test_a_wide_circuit_is_checked_gate_by_gate():
    def function(x, w, stray=lambda w: 0):
        qml.AmplitudeEmbedding(x, 0, normalize=True)
        qml.RY(np.tanh(x[0]) + stray(w), 19)
        return body(w)

    assert hwqnn.Model.from_qnode(node(function), 2, TURNS).qubits == 20
    with pytest.raises(InputError, match="another circuit"):
        hwqnn.Model.from_qnode(node(partial(function, stray=lambda w: w.dtype == float)), 2, TURNS)


@pytest.mark.parametrize(
    ("gates", "cause"),
    [
        (lambda x, w: qml.RX(math.gamma(x[0]), 0), "made a plain number"),
        (lambda x, w: exec(f"qml.RX({w[0]}, 0)"), "into text"),
        (lambda x, w: qml.RX(np.floor(w[0]), 0), r"floor of `θ\[0\]`"),
        (lambda x, w: qml.RX(x[0] * (w[0] > 0), 0), "compares a weight"),
        (lambda x, w: qml.measure(0, postselect=1), "postselects"),
        (lambda x, w: (qml.H(0), qml.AmplitudeEmbedding(x, 0, normalize=True)), "after other gates"),
        (lambda x, w: qml.AmplitudeEmbedding(x, [0, 1]), "2 amplitudes on 2 wires"),
        (lambda x, w: qml.RX(x[:, 0] - x[:, 0].mean(), 0), "one row at a time"),
    ],
)
def test_what_cannot_be_held_is_refused_with_its_cause(gates, cause):
    def function(x, w):
        gates(x, w)
        return body(w)

    with pytest.raises(InputError, match=cause):
        hwqnn.Model.from_qnode(node(function), 2, TURNS)
    assert qml.BasisState.__init__.__module__.startswith("pennylane")
    assert "float" not in globals() and math is sys.modules["math"] and sqrt is math.sqrt
