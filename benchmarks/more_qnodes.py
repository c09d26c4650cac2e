"""A second ten of PennyLane models for `benchmarks.public_models`, in the form of `public_qnodes`.

Most were found by a search of public code that does not give a file's repository. A fourth value, where
there is one, turns a row into what the model's author passes.
"""

import pennylane as qml
import torch

from benchmarks.public_qnodes import every_z, layer_of, on


def ring(gate, qubits, reach=1):
    for wire in range(qubits):
        gate(wires=[wire, (wire + reach) % qubits])


def patch_generator(rng):
    """niccolot/QML_ComputerVision, image_generation/quantum_ops.py."""

    @qml.qnode(qml.device("lightning.qubit", wires=5), interface="torch", diff_method="parameter-shift")
    def circuit(noise, weights):
        for wire in range(5):
            qml.RY(noise[wire], wires=wire)
        for turns in weights.reshape(6, 5):
            for wire in range(5):
                qml.RY(turns[wire], wires=wire)
            for wire in range(4):
                qml.CZ(wires=[wire, wire + 1])
        return qml.probs(wires=[*range(5)])

    return circuit, 5, {"weights": torch.tensor(rng.random(30))}, torch.tensor


def built_from_text(rng):
    """mahabubul-alam/qnn_builder_pennylane, with its fifth encoder and one layer of rotations."""

    class Builder:
        def circuit(self, inputs, weights0, weights1=0):
            assert len(inputs) <= 5
            assert weights0.shape == (1, 5)
            for wire in range(5):
                exec(f"qml.RY({inputs[wire]}, wires={wire})")
                qml.RX(weights0[0, wire], wires=wire)
            return every_z(range(5))

    return on(10)(Builder().circuit), 5, {"weights0": rng.random((1, 5))}


def last_of_a_window(rng):
    """J. Cybulski's `gqnn`, with its ZZ map and uploads about X. It drops the features that do not fit."""
    device = qml.device("default.qubit", wires=3)

    @qml.qnode(device, interface="autograd", diff_method="adjoint")
    def circuit(inputs, weights):
        wires = device.wires
        if qml.math.shape(inputs)[-1] > 3:
            inputs = inputs[-3:]
        for place in range(qml.math.shape(inputs)[-1]):
            qml.Hadamard(wires=wires[place])
            qml.RZ(-2.0 * inputs[place], wires=wires[place])
        for pair in ([0, 1], [0, 2], [1, 2]):
            qml.CNOT(wires=pair)
            qml.RZ(-2 * (qml.numpy.pi - inputs[pair[0]]) * (qml.numpy.pi - inputs[pair[1]]), wires=pair[1])
            qml.CNOT(wires=pair)
        for depth in range(2):
            qml.Barrier()
            for place in range(3):
                for index, gate in enumerate((qml.RZ, qml.RY, qml.RZ)):
                    gate(weights[depth][place][index], wires=wires[place])
            ring(qml.CNOT, 3, 1 + depth)
            for place in range(3):
                qml.RX(inputs[place], wires=wires[place])
        return every_z([0])

    return circuit, 5, {"weights": qml.numpy.array(rng.normal(size=(2, 3, 3)))}


def controlled_pooling(rng):
    """A catalogue of variational classifiers, its `qcnn_pca8_8q`."""

    @qml.qnode(qml.device("default.qubit", wires=8), interface="torch", diff_method="backprop")
    def circuit(inputs, weights):
        alive = list(range(8))
        for wire in alive:
            qml.RY(inputs[..., wire], wires=wire)
        for first in (0, 18, 36):
            kernel = weights[first : first + 18]
            pooled = list(zip(alive[::2], alive[1::2], strict=True))
            between = list(zip(alive[1::2], alive[2::2] + alive[:1], strict=True))
            for left, right in pooled + between * (len(alive) > 2):
                qml.U3(*kernel[:3], wires=left)
                qml.U3(*kernel[3:6], wires=right)
                for index, gate in enumerate((qml.IsingXX, qml.IsingYY, qml.IsingZZ), 6):
                    gate(kernel[index], wires=[left, right])
                qml.U3(*kernel[9:12], wires=left)
                qml.U3(*kernel[12:15], wires=right)
            for kept, dropped in pooled:
                qml.ctrl(qml.U3, control=dropped)(*kernel[15:], wires=kept)
            alive = alive[::2]
        qml.Rot(*weights[54:], wires=0)
        return every_z([0])

    return circuit, 8, {"weights": torch.nn.Parameter(torch.tensor(rng.uniform(0, 6, 57)))}, torch.tensor


def label_in_the_row(rng):
    """A classifier of 6 × 6 images, whose row ends with the label that chooses its observable."""
    projectors = torch.diag(torch.tensor([0.0, 1])), torch.diag(torch.tensor([1.0, 0]))

    @qml.qnode(qml.device("lightning.qubit", wires=12), interface="torch")
    def circuit(inputs, quantum_params):
        read = projectors[1] if inputs[-1:] else projectors[0]
        for outer, inner, order in ((qml.RX, qml.RY, range(11)), (qml.RY, qml.RX, range(10, -1, -1))):
            for wire, pixels in enumerate(inputs[:-1].reshape(12, 3)):
                for gate, pixel in zip((outer, inner, outer), pixels, strict=True):
                    gate(pixel, wires=wire)
            for wire in order:
                qml.ISWAP(wires=[wire + 1, wire])
        for index, gate in enumerate((qml.RX, qml.RY, qml.RX)):
            gate(quantum_params[index], wires=0)
        return qml.expval(qml.Hermitian(read, wires=0))

    return layer_of(circuit, 37, {"quantum_params": (3,)})


def scaled_actor(rng):
    """A reinforcement learner's `angular_arctan` encoding, with trained scales, before a plain layer."""

    @qml.qnode(qml.device("default.qubit", wires=4), interface="torch")
    def circuit(config, theta, weights, kind):
        for depth in range(config["layers"]):
            scales = weights[f"scales of {kind}"][depth]
            for wire in range(theta.shape[1]):
                for index, gate in enumerate((qml.RY, qml.RZ), 2 * wire):
                    gate(torch.arctan(theta[:, wire] * scales[index]), wires=wire)
                    if config["noise"]["depolarizing"][0]:
                        qml.DepolarizingChannel(config["noise"]["depolarizing"][1], wires=wire)
                qml.RY(weights[kind][depth, wire], wires=wire)
            ring(qml.CZ, 4)
        return every_z(range(2))

    shapes = {"scales of actor": (2, 8), "actor": (2, 4)}
    weights = {name: torch.nn.Parameter(torch.tensor(rng.normal(size=size))) for name, size in shapes.items()}
    config = {"layers": 2, "noise": {"depolarizing": [False, 0.001]}}
    return (
        circuit,
        4,
        {"config": config, "weights": weights, "kind": "actor"},
        lambda row: torch.tensor(row)[None],
    )


def random_layers(rng):
    """A configurable PyTorch classifier, with its settings `amplitude` and `random`."""

    @qml.qnode(qml.device("default.qubit", wires=4), interface="torch", diff_method="backprop")
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(features=inputs, wires=range(4), pad_with=0.0, normalize=True)
        qml.RandomLayers(weights, wires=range(weights.shape[1]))
        return qml.expval(qml.PauliZ(0))

    return layer_of(circuit, 13, {"weights": qml.RandomLayers.shape(n_layers=3, n_rotations=4)})


def overlap(rng):
    """A search for embeddings: twenty drawn gates on one half of the row, undone on the other half."""
    drawn = [(rng.integers(8), rng.permutation(4)[:2].tolist(), rng.integers(4)) for _ in range(20)]

    def embed(half):
        for kind, pair, feature in drawn:
            if kind < 6:
                angle = half[feature] if kind < 3 else torch.arctan(half[feature])
                (qml.RX, qml.RY, qml.RZ)[kind % 3](angle, wires=pair[0])
            elif kind == 6:
                qml.CNOT(wires=pair)
            else:
                qml.Hadamard(wires=pair[0])

    @qml.qnode(qml.device("default.qubit", wires=4), interface="torch")
    def circuit(inputs):
        embed(inputs[:4])
        qml.adjoint(embed)(inputs[4:])
        return qml.probs(wires=range(4))

    return layer_of(circuit, 8, {})


def label_state(rng):
    """A one-qubit `ReuploadClassifier`, which is given the density matrix of a label."""

    @on(1)
    def circuit(params, x, y):
        for turns in params:
            for first in range(0, len(x), 3):
                qml.Rot(*x[first : first + 3], wires=0)
            qml.Rot(*turns, wires=0)
        return qml.expval(qml.Hermitian(y, wires=[0]))

    state = qml.numpy.array([[1], [0]], requires_grad=False)
    return circuit, 6, {"params": qml.numpy.array(rng.random((3, 3))), "y": state * qml.numpy.conj(state).T}


def iqp_method(rng):
    """A PyTorch module whose own method is the circuit: an IQP embedding, then layers of set ranges."""

    class Block(torch.nn.Module):
        def circuit(self, inputs: torch.Tensor, weights: torch.Tensor):
            qml.IQPEmbedding(inputs, wires=range(4), n_repeats=2)
            qml.StronglyEntanglingLayers(weights, wires=range(4), ranges=[1, 2])
            return every_z(range(4))

    return layer_of(on(4)(Block().circuit), 4, {"weights": (2, 4, 3)})


MODELS = [
    patch_generator,
    built_from_text,
    last_of_a_window,
    controlled_pooling,
    label_in_the_row,
    scaled_actor,
    random_layers,
    overlap,
    label_state,
    iqp_method,
]
