"""A third ten of PennyLane models for `benchmarks.public_models`, in the form of `more_qnodes`."""

from itertools import permutations

import numpy as np
import pennylane as qml
import torch

from benchmarks.more_qnodes import ring
from benchmarks.public_qnodes import every_z, layer_of, on


def all_pairs(rng):
    """optimisticztx/DRFQNet, BasenetResNet18_BestQuantumModel16.py. Most of its weights turn nothing."""

    @qml.qnode(device=qml.device("default.qubit", wires=8), interface="torch", diff_method="best")
    def circuit(inputs, weights):
        for wire in range(8):
            qml.Hadamard(wires=wire)
            for feature, gate in enumerate((qml.RZ, qml.RY), 2 * wire):
                if feature < len(inputs):
                    gate(inputs[feature], wires=wire)
        for wire in range(8):
            qml.CRZ(weights[0, wire], wires=[wire, (wire + 1) % 8])
        for control, target in permutations(range(8), 2):
            qml.CRX(weights[1 + control, target], wires=[control, target])
        return every_z(range(8))

    return layer_of(circuit, 16, {"weights": (9, 72)})


def fourier_head(rng):
    """redx94/QuantumAI, quantum_attention.py. Its weights turn nothing that is measured."""

    @qml.qnode(qml.device("default.qubit", wires=5), interface="torch", diff_method="best")
    def circuit(inputs, params):
        for wire in range(5):
            qml.RY(inputs[wire], wires=wire)
        qml.QFT(wires=range(5))
        for wire in range(5):
            qml.RZ(params[wire], wires=wire)
        return every_z(range(5))

    return circuit, 5, {"params": torch.nn.Parameter(torch.zeros(5))}, torch.tensor


def wrapped_row(rng):
    """icy-chidam/ERNET_ML, README.md, whose QNode hands its arguments on to a plain function."""

    def gates(row, turns):
        for wire in range(6):
            qml.RX(row[wire % row.shape[0]], wires=wire)
            qml.RY(turns[wire][0], wires=wire)
            qml.RZ(turns[wire][1], wires=wire)
        ring(qml.CNOT, 6)
        return every_z(range(6))

    @qml.qnode(qml.device("default.qubit", wires=6), interface="torch")
    def circuit(inputs, weights):
        return gates(inputs, weights)

    return layer_of(circuit, 6, {"weights": (6, 2)})


def one_class(rng):
    """qDNA-yonsei/QSVDD, QCNN_circuit.py, with the settings U_SU4_no_pooling, Amplitude, svdd and 9."""
    wide = [(first, (first + 1) % 8) for first in (0, 2, 4, 6, 1, 3, 5, 7)]
    narrow = [(2, 4), (6, 0), (0, 2), (4, 6)]

    def su4(turns, wires):
        left, right = wires
        qml.U3(*turns[:3], wires=left)
        qml.U3(*turns[3:6], wires=right)
        qml.CNOT(wires=[left, right])
        qml.RY(turns[6], wires=left)
        qml.RZ(turns[7], wires=right)
        qml.CNOT(wires=[right, left])
        qml.RY(turns[8], wires=left)
        qml.CNOT(wires=[left, right])
        qml.U3(*turns[9:12], wires=left)
        qml.U3(*turns[12:], wires=right)

    @on(8)
    def circuit(X, params, U, U_params, embedding_type, latent_dim):
        if embedding_type == "Amplitude":
            qml.AmplitudeEmbedding(X, wires=range(8), normalize=True)
        if U != "U_SU4_no_pooling":
            return False
        for depth, pairs in enumerate((wide, wide, narrow, narrow, [(2, 6)])):
            for pair in pairs:
                su4(params[depth * U_params : (depth + 1) * U_params], wires=pair)
        axes = qml.PauliX, qml.PauliY, qml.PauliZ
        read = [qml.expval(axis(wire)) for wire in (2, 6) for axis in axes]
        if latent_dim == 9:
            read += [qml.expval(axis(3) @ axis(4)) for axis in axes]
        return read

    settings = {"U": "U_SU4_no_pooling", "U_params": 15, "embedding_type": "Amplitude", "latent_dim": 9}
    return circuit, 256, {"params": qml.numpy.array(rng.normal(size=75)), **settings}


def one_score(rng):
    """vsinha1124/QuantumTimeSeriesTransformer, SelfAttention_Family.py. Its row is a bare number."""

    class Attention(torch.nn.Module):
        def circuit(self, params, data_input):
            phase = torch.tanh(data_input) * np.pi
            for wire in range(4):
                qml.RY(params[0, wire], wires=wire)
                qml.RZ(phase, wires=wire)
            for wire in range(3):
                qml.CNOT(wires=[wire, wire + 1])
            for wire in range(4):
                qml.RY(params[1, wire], wires=wire)
            return qml.expval(qml.PauliZ(0))

    device = qml.device("default.qubit", wires=4)
    qnode = qml.QNode(Attention().circuit, device, interface="torch", diff_method="backprop")
    params = torch.nn.Parameter(torch.tensor(rng.random((2, 4))))
    return qnode, 1, {"params": params}, lambda row: torch.tensor(row).mean()


def star_graph(rng):
    """vuhoangviet0808/SQUID-GNN, model.py, on a star of three nodes. Two of its arguments are never used."""

    def circuit(inputs, spreadlayer, strong, twodesign, inits):
        inputs = inputs.reshape(-1, 3)
        edges, centre = inputs.shape[0] // 2, spreadlayer.shape[1] // 2
        for kind, (part, first) in enumerate(((inputs[:edges, :], 0), (inputs[edges:, :], centre))):
            for place in range(part.shape[0]):
                wire = first + place
                for index, gate in enumerate((qml.RY, qml.RZ, qml.RX)):
                    gate(part[place][index], wires=wire)
                for gate in (qml.RY, qml.RZ):
                    gate(spreadlayer[kind, wire], wires=[wire])
        leaves = list(range(centre + 1, centre + 1 + edges))
        for edge, leaf in enumerate(leaves):
            qml.StronglyEntanglingLayers(weights=strong[0], wires=[edge, centre, leaf])
        return qml.probs(wires=leaves)

    qnode = qml.QNode(circuit, qml.device("default.qubit", wires=5), interface="torch")
    shapes = {"spreadlayer": (2, 5), "strong": (1, 2, 3, 3), "twodesign": (1, 2, 1, 2), "inits": (1, 2)}
    return layer_of(qnode, 15, shapes)


def cart_policy(rng):
    """SnehalMishra02/quantum-reinforcement-learning, qrl_prototype.py."""

    @qml.qnode(qml.device("default.qubit", wires=4), interface="torch", diff_method="parameter-shift")
    def circuit(state, weights):
        qml.AngleEmbedding(state, wires=range(4))
        qml.BasicEntanglerLayers(weights, wires=range(4))
        return qml.expval(qml.PauliZ(0))

    turns = rng.uniform(0, 6, qml.BasicEntanglerLayers.shape(n_layers=2, n_wires=4))
    return circuit, 4, {"weights": torch.tensor(turns, requires_grad=True)}, torch.tensor


def default_row(rng):
    """ishana23g/qmlvcml, vqml.py. Its device has no wires, and its row has a default."""
    blank = qml.numpy.array([0, 0, 0, 0])

    @qml.qnode(qml.device("default.qubit"))
    def circuit(weights, x=blank):
        qml.RY(x[0], wires=0)
        for first in (1, 3):
            for feature in (first, first + 1):
                qml.CNOT(wires=[0, 1])
                qml.RY(x[feature], wires=1)
            qml.PauliX(wires=0)
        for turns in weights:
            for wire in range(2):
                qml.Rot(*turns[wire], wires=wire)
            qml.CNOT(wires=[0, 1])
        return qml.expval(qml.PauliZ(0))

    return circuit, 5, {"weights": qml.numpy.array(rng.normal(size=(5, 2, 3)), requires_grad=True)}


def with_shots(rng):
    """Ilmosal/QMLPerm, vqc.py, whose device draws 1,000 shots."""

    @qml.qnode(qml.device("default.qubit", wires=10, shots=1000), interface="autograd")
    def circuit(weights, x, circular, f_iter):
        for wire in f_iter * list(range(10)):
            qml.Hadamard(wires=wire)
            qml.U1(2.0 * x[wire], wires=wire)
        for turns in weights:
            for wire in range(10):
                qml.RY(turns[wire, 0], wires=wire)
                qml.RZ(turns[wire, 1], wires=wire)
            for wire in range(10 if circular else 9):
                qml.CNOT(wires=[wire, (wire + 1) % 10])
        return qml.expval(qml.PauliZ(0))

    weights = qml.numpy.array(rng.normal(size=(3, 10, 2)))
    return circuit, 10, {"weights": weights, "circular": True, "f_iter": 3}


def weights_on_self(rng):
    """toshi-koike-akino/vqar, vqc.py. Its QNode takes only the row, and its object holds the weights."""

    class Autoregressor:
        def __init__(self, ansatz, measurement):
            self.wires = range(3)
            self.ansatz, self.measurement = getattr(qml, ansatz), getattr(qml, measurement)
            self.qnode = qml.QNode(self.circuit, device=qml.device("default.qubit", wires=3))
            shape = 1, *self.ansatz.shape(3, 3)[1]
            self.weights = qml.numpy.array(rng.normal(size=shape), requires_grad=True)

        def circuit(self, inputs):
            for upload in range(1):
                self.ansatz(inputs, self.weights[upload], wires=self.wires)
            return tuple(self.measurement(qml.PauliZ(wire)) for wire in self.wires)

    return Autoregressor("SimplifiedTwoDesign", "expval").qnode, 3, {}


MODELS = [
    all_pairs,
    fourier_head,
    wrapped_row,
    one_class,
    one_score,
    star_graph,
    cart_policy,
    default_row,
    with_shots,
    weights_on_self,
]
