import numpy as np
import pytest

import hwqnn
from hwqnn.errors import InputError

qml = pytest.importorskip("pennylane")


def ideal(model, weights, rows):
    return hwqnn.Twin(hwqnn.compile_model(model, "ideal")).outputs(weights, rows)


def node(function, wires=3):
    return qml.QNode(function, qml.device("default.qubit", wires=wires))


def test_templates_modifiers_and_observables_keep_their_values(rng):
    def function(angles, row, scale, unused=2):
        qml.IQPEmbedding(row * scale, wires=["c", "a", "b"])
        qml.StronglyEntanglingLayers(angles, wires=["a", "b", "c"], imprimitive=qml.CZ)
        qml.ctrl(qml.U3(np.arccos(row[0]), 0.3, scale, wires="a"), ["b", "c"], control_values=[0, 1])
        qml.adjoint(qml.IsingXY(row[1] ** 2, wires=["c", "a"]))
        qml.QubitUnitary(qml.CRX.compute_matrix(0.7), wires=["b", "a"])
        qml.Barrier()
        qml.S("b")
        qml.Toffoli(["c", "a", "b"])
        mixed = 2 * qml.X("a") @ qml.Y("c") - qml.Z("b") + 1.0 * qml.I("a")
        return qml.expval(qml.Z("c")), qml.expval(mixed), qml.expval(qml.Hermitian(np.diag([1, 0]), "b"))

    qnode, angles, rows = node(function, ["a", "b", "c"]), rng.normal(size=(2, 3, 3)), rng.random((3, 3))
    model = hwqnn.Model.from_qnode(qnode, 3, {"scale": 0.8, "angles": angles}, inputs="row")
    theirs = np.array([qnode(angles, row, 0.8) for row in rows])
    assert ideal(model, [0.8, *angles.ravel()], rows) == pytest.approx((1 - theirs / [1, 4, 1]) / 2, abs=1e-9)


def test_templates_give_pennylanes_outputs(rng):
    def function(inputs, weights):
        qml.AngleEmbedding(inputs, range(4))
        qml.StronglyEntanglingLayers(weights, range(4))
        return qml.expval(qml.Z(0))

    qnode, weights, rows = node(function, 4), rng.normal(size=(2, 4, 3)), rng.random((5, 4))
    model = hwqnn.Model.from_qnode(qnode, features=4, weights=weights)
    assert ideal(model, weights.ravel(), rows)[:, 0] == pytest.approx(
        (1 - qnode(rows, weights)) / 2, abs=1e-9
    )


def branching(x, w):
    qml.RY(x[0] + w, 0)
    if isinstance(w, float):
        qml.X(0)
    return qml.expval(qml.Z(0))


def noisy(x, w):
    qml.RY(x[0] + w, 0)
    qml.BitFlip(0.1, 0)
    return qml.expval(qml.Z(0))


def sampled(x, w):
    qml.RY(x[0] + w, 0)
    return qml.var(qml.Z(0))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (branching, "another circuit for other values"),
        (noisy, "BitFlip, which is no gate"),
        (sampled, "expected `qml.expval`"),
        (lambda a, b: None, "takes a row: a, b"),
        (lambda x, a, b: None, "as a mapping"),
    ],
)
def test_what_is_no_fixed_unitary_model_is_refused(function, cause):
    with pytest.raises(InputError, match=cause):
        hwqnn.Model.from_qnode(node(function), 2, 0.0)


@pytest.mark.parametrize(
    "condition",
    [
        lambda x, w: x[0] == 1,
        lambda x, w: 2 * x[0] - 1 != -999,
        lambda x, w: x[0] > 0.95,
        lambda x, w: x[0],
        lambda x, w: w in (0, 1),
        lambda x, w: {1: True}.get(x[0]),
        lambda x, w: (x == 1).any(),
    ],
)
def test_a_branch_on_a_value_is_refused_by_name(condition):
    def function(x, w):
        if condition(x, w):
            qml.X(0)
        qml.RY(x[0] + w, 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(InputError, match=r"branches on `.*(x|θ)\[0\]"):
        hwqnn.Model.from_qnode(node(function), 1, 0.3)


def turned(x, w):
    qml.AngleEmbedding(x + w, range(2), rotation="Y")
    return qml.expval(qml.Z(0) @ qml.Z(1))


def test_a_transform_is_taken_only_where_it_is_known_to_change_nothing():
    weights, row = np.array([0.9, -0.7]), np.array([0.2, 0.5])
    model = hwqnn.Model.from_qnode(qml.compile(node(turned)), 2, weights)
    assert ideal(model, weights, [row]) == pytest.approx((1 - np.cos(row + weights).prod()) / 2)
    insert = getattr(qml, "insert", None) or qml.transforms.insert  # where PennyLane 0.42 has it
    for qnode, cause in [
        (insert(node(turned), qml.RY, 0.8, position="end"), "changes its outputs"),
        (insert(node(turned), qml.BitFlip, 0.1), "cannot be checked"),
        (qml.compile(node(turned, 15)), "cannot be checked"),
        (qml.QNode(turned, insert(qml.device("default.qubit"), qml.RY, 0.8)), "device has"),
    ]:
        with pytest.raises(InputError, match=cause):
            hwqnn.Model.from_qnode(qnode, 2, weights)


def test_an_angle_with_a_narrow_domain_is_read():
    def function(x, w):
        qml.RY(np.arccos(4 * x[0]) + w, 0)
        return qml.expval(qml.Z(0))

    model = hwqnn.Model.from_qnode(node(function), 1, 0.0)
    assert ideal(model, [0.0], [[0.1]]) == pytest.approx(0.3)


def test_the_model_starts_from_the_weights_that_it_was_given(rng):
    rows, weights = rng.uniform(0, np.pi, (60, 2)), np.array([0.9, -0.7])
    labels = np.cos(rows).prod(axis=1) < 0
    model = hwqnn.Model.from_qnode(node(turned), 2, qml.numpy.array(weights))
    quick = {"forecast.members": 0}
    scored = hwqnn.QNNClassifier("ideal", model=model, steps=0, settings=quick).fit(rows, labels)
    assert scored.weights_.tolist() == weights.tolist()
    assert scored.run_.prediction.settings.test_rows == 60
    assert scored.score(rows, labels) == np.mean((np.cos(rows + weights).prod(axis=1) < 0) == labels)
    scored.set_params(settings=quick | {"model.weights": [0, 0]})
    assert scored.fit(rows, labels).score(rows, labels) == 1

    headed = hwqnn.QNNClassifier("ideal", model=model, head="linear", steps=0, start="random", settings=quick)
    with pytest.raises(InputError, match="none for head: linear"):
        headed.fit(rows, labels)
    headed.set_params(steps=1, learning_rate=1e-9, optimizer="adam")
    assert headed.fit(rows, labels).weights_[:2] == pytest.approx(weights)


def test_two_outputs_for_two_classes_are_pointed_to_a_head(rng):
    def function(x, w):
        qml.AngleEmbedding(x + w, range(2))
        return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))

    model = hwqnn.Model.from_qnode(node(function), 2, np.zeros(2))
    with pytest.raises(InputError, match="head: linear"):
        hwqnn.QNNClassifier("ideal", model=model).forecast(rng.random((10, 2)), np.arange(10) % 2)


@pytest.mark.parametrize("weights", ["X", {"turns": [0.1, 0.2]}])
def test_weights_that_are_no_numbers_are_refused(weights):
    with pytest.raises(InputError, match="cannot be followed"):
        hwqnn.Model.from_qnode(node(turned), 2, {"w": weights})
