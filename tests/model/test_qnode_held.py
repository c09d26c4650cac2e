"""A QNode that takes only a row, and reads its weights from the object that it belongs to."""

import numpy as np
import pytest

import hwqnn
from hwqnn.errors import InputError
from tests.model.test_qnode_forms import TURNS, body, node, values

qml = pytest.importorskip("pennylane")

ROWS = np.array([[0.3, -1.1], [0.8, 0.5]])


class Holder:
    def __init__(self):
        self.unread = qml.numpy.ones(5, requires_grad=True)
        self.scales = qml.numpy.array([2.0, 3.0], requires_grad=False)
        self.turns = qml.numpy.array(TURNS, requires_grad=True)

    def circuit(self, x):
        qml.AngleEmbedding(self.scales * x, [0, 1])
        return self.ansatz()

    def ansatz(self):
        return body([self.turns[wire] for wire in (0, 1)])


def assert_follows(model, qnode, weights, convert=np.array):
    theirs = [qnode(convert(row)).item() for row in ROWS]
    assert values(model, ROWS, weights).ravel() == pytest.approx(theirs, abs=1e-9)


def test_the_trainable_arrays_that_a_method_reads_are_its_weights():
    holder = Holder()
    qnode, before = node(holder.circuit), dict(vars(holder))
    model = hwqnn.Model.from_qnode(qnode, 2)
    assert model.start == tuple(TURNS)
    assert all(vars(holder)[name] is array for name, array in before.items())
    holder.turns = holder.turns + 0.5
    assert_follows(model, qnode, holder.turns.tolist())


def test_a_list_of_arrays_is_held_and_one_array_under_two_names_stays_one():
    class Tied(Holder):
        def ansatz(self):
            return body([self.turns[0] + self.layers[1][0], self.again[1] * self.layers[0][1]])

    holder = Tied()
    holder.again, holder.layers = holder.turns, [qml.numpy.array([0.1, 0.2]), qml.numpy.array([0.3])]
    model = hwqnn.Model.from_qnode(node(holder.circuit), 2)
    assert model.start == (*TURNS, 0.1, 0.2, 0.3)
    assert_follows(model, node(holder.circuit), model.start)


def test_an_object_is_left_as_it_was_by_a_refusal():
    class Branching(Holder):
        def ansatz(self):
            return body(self.turns if self.turns[0] > 0 else TURNS)

    holder = Branching()
    turns = holder.turns
    with pytest.raises(InputError, match="branches on"):
        hwqnn.Model.from_qnode(node(holder.circuit), 2)
    assert holder.turns is turns


def test_held_arrays_stay_fixed_beside_weights_that_are_given():
    class Mixed(Holder):
        def circuit(self, x, w):
            qml.AngleEmbedding(w * x, [0, 1])
            return self.ansatz()

    assert hwqnn.Model.from_qnode(node(Mixed().circuit), 2, [1.0, 2.0]).start == (1.0, 2.0)


def test_a_torch_module_gives_its_parameters_to_a_qnode_made_inside_it():
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone, self.mix = torch.nn.Linear(9, 2), torch.nn.Linear(2, 2).double()
            self.mix.bias.requires_grad = False
            self.turns = torch.nn.Parameter(torch.tensor(TURNS))

            def circuit(inputs):
                qml.AngleEmbedding(self.mix(inputs), [0, 1])
                return body(self.turns)

            self.qnode = node(circuit)

    net = Net()
    trained = [net.turns, net.mix.weight]
    model = hwqnn.Model.from_qnode(net.qnode, 2)
    assert model.start == tuple(torch.nn.utils.parameters_to_vector(trained).tolist())
    moved = torch.tensor(model.start, dtype=torch.float64) + 0.5
    torch.nn.utils.vector_to_parameters(moved, trained)
    assert_follows(model, net.qnode, moved.tolist(), torch.tensor)


def test_a_closure_may_name_what_was_never_assigned():
    def made(scaled):
        if scaled:
            scale = 2.0

        def circuit(x):
            qml.AngleEmbedding(scale * x if scaled else x, [0, 1])
            return body(TURNS)

        return node(circuit)

    assert hwqnn.Model.from_qnode(made(scaled=False), 2).start is None
