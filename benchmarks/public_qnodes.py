"""Ten PennyLane models from public repositories, rebuilt for `benchmarks.public_models`.

Each function names its source on GitHub, and keeps that model's gates, arguments and way of writing them.
It returns the QNode or layer, the length of a row, and the arguments beside the row, by name.
"""

import numpy as np
import pennylane as qml


def on(wires):
    return qml.qnode(qml.device("default.qubit", wires=wires))


def layer_of(qnode, features, shapes):
    return qml.qnn.TorchLayer(qnode, shapes).double(), features, None


def every_z(wires):
    return [qml.expval(qml.PauliZ(wire)) for wire in wires]


def reuploading(rng):
    """XanaduAI/qml-benchmarks, models/data_reuploading.py. Loops stand for the retired `qml.broadcast`."""

    @on(3)
    def circuit(params, x):
        for depth in range(5):
            for wire in range(3):
                scaled = x[3 * wire : 3 * wire + 3] * params["omegas"][depth, 3 * wire : 3 * wire + 3]
                turns = params["thetas"][wire, depth, :]
                for angles in (scaled, turns) if depth < 4 else (scaled + turns,):
                    qml.Rot(*angles, wires=wire)
            if depth < 4:
                qml.CZ([depth % 2, depth % 2 + 1])
        return every_z([wire] for wire in range(3))

    params = {"thetas": rng.random((3, 5, 3)), "omegas": rng.random((5, 9)), "alphas": np.ones((2, 1))}
    return circuit, 9, {"params": params}


def measured_pooling(rng):
    """PennyLaneAI/qml, tutorial_learning_few_data.py."""

    @on(6)
    def circuit(weights, last_layer_weights, features):
        alive = list(range(6))
        qml.AmplitudeEmbedding(features=features, wires=alive, pad_with=0.5)
        for level in range(weights.shape[1]):
            qml.Barrier(wires=alive, only_visual=True)
            kernel = weights[:, level]
            for first in (*range(0, len(alive) - 1, 2), *range(1, len(alive) - 1, 2)):
                pair = alive[first : first + 2]
                if level == 0 and first % 2 == 0:
                    qml.U3(*kernel[:3], wires=pair[:1])
                    qml.U3(*kernel[3:6], wires=pair[1:])
                for gate, angle in zip((qml.IsingXX, qml.IsingYY, qml.IsingZZ), kernel[6:9], strict=True):
                    gate(angle, wires=pair)
                qml.U3(*kernel[9:12], wires=pair[:1])
                qml.U3(*kernel[12:15], wires=pair[1:])
            for kept, dropped in zip(alive[::2], alive[1::2], strict=False):
                qml.cond(qml.measure(dropped), qml.U3)(*kernel[15:], wires=kept)
            alive = alive[::2]
        assert last_layer_weights.size == 4 ** len(alive) - 1
        qml.ArbitraryUnitary(last_layer_weights, alive)
        return qml.probs(wires=0)

    arrays = {"weights": rng.normal(size=(18, 2)), "last_layer_weights": rng.normal(size=15)}
    return circuit, 64, {name: qml.numpy.array(array) for name, array in arrays.items()}


def noughts_and_crosses(rng):
    """PennyLaneAI/qml, tutorial_geometric_qml.py."""
    corners, edges = (0, 2, 6, 8), (1, 3, 5, 7)
    rim = [(0, 1), (2, 1), (2, 5), (8, 5), (8, 7), (6, 7), (6, 3), (0, 3)]

    def mean_z(wires):
        first, *others = map(qml.PauliZ, wires)
        return sum(others, first) * 0.25

    read = [qml.PauliZ(4), mean_z(corners), mean_z(edges)]

    @on(9)
    def circuit(x, p):
        for wire in range(9):
            qml.RX(x[wire], wires=wire)
        for group, wires in enumerate(((4,), corners, edges)):
            for wire in wires:
                qml.RX(p[2 * group], wires=wire)
                qml.RY(p[2 * group + 1], wires=wire)
        for index, pairs in enumerate((rim, [(4, c) for c in corners], [(e, 4) for e in edges]), 6):
            for pair in pairs:
                qml.CRY(p[index], wires=pair)
        return [qml.expval(each) for each in read]

    return circuit, 9, {"p": rng.normal(size=9)}


def padded_image(rng):
    """MinqiShao/qnn_qml, models/pure/QCL.py."""

    @on(10)
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, wires=range(10), normalize=True, pad_with=0)
        for depth in range(5):
            for wire in range(10):
                qml.CNOT(wires=[wire, (wire + 1) % 10])
            for wire in range(10):
                for index, gate in enumerate((qml.RX, qml.RZ, qml.RX)):
                    gate(weights[depth, wire, index], wires=wire)
        return every_z(range(10))

    return layer_of(circuit, 784, {"weights": (5, 10, 3)})


def gates_from_text(rng):
    """MinqiShao/qnn_qml, models/pure/multi_encoding.py, which prints each feature into a line of code."""

    @on(4)
    def circuit(inputs, weights):
        share = len(inputs) // 4 + 1
        for wire in range(4):
            qml.Hadamard(wires=wire)
            for turn, feature in enumerate(inputs[wire * share : (wire + 1) * share]):
                exec(f"qml.R{'ZY'[turn % 2]}({feature}, wires={wire})")
        for wire in range(4):
            qml.CRZ(weights[0, wire], wires=[wire, (wire + 1) % 4])
        for wire in range(4):
            qml.RY(weights[0, 4 + wire], wires=wire)
        return every_z(range(4))

    return layer_of(circuit, 16, {"weights": (1, 8)})


def lstm_gate(rng):
    """rdisipio/qlstm, qlstm_pennylane.py. Its device is given the wires' names, as PennyLane now asks."""
    names = [f"forget {index}" for index in range(4)]

    @on(names)
    def circuit(inputs, weights):
        qml.templates.AngleEmbedding(inputs, wires=names)
        qml.templates.BasicEntanglerLayers(weights, wires=names)
        return every_z(names)

    return layer_of(circuit, 4, {"weights": (1, 4)})


def hybrid_embedding(rng):
    """takh04/QCNN, QCNN_circuit.py, with the settings U_SO4, Hybrid32 and cross_entropy."""
    levels = [
        ([(0, 7), (0, 1), (2, 3), (4, 5), (6, 7), (1, 2), (3, 4), (5, 6)], [(1, 0), (3, 2), (5, 4), (7, 6)]),
        ([(0, 6), (0, 2), (4, 6), (2, 4)], [(2, 0), (6, 4)]),
        ([(0, 4)], [(0, 4)]),
    ]

    def rotation_of_pair(angles, pair):
        for index in range(6):
            qml.RY(angles[index], wires=pair[index % 2])
            if index in (1, 3):
                qml.CNOT(wires=pair)

    @on(8)
    def circuit(X, params, U, U_params, embedding_type="Amplitude", cost_fn="cross_entropy"):
        assert embedding_type == "Hybrid32"
        for first, half in enumerate((X[:16], X[16:])):
            qml.MottonenStatePreparation(half / np.linalg.norm(half), wires=range(first, 8, 2))
        for level, (convolved, pooled) in enumerate(levels):
            for pair in convolved:
                {"U_SO4": rotation_of_pair}[U](params[level * U_params : (level + 1) * U_params], pair)
            for pair in pooled:
                qml.CRZ(params[3 * U_params + 2 * level], wires=pair)
                qml.PauliX(wires=pair[0])
                qml.CRX(params[3 * U_params + 2 * level + 1], wires=pair)
        return qml.probs(wires=4) if cost_fn == "cross_entropy" else qml.expval(qml.PauliZ(4))

    return (
        circuit,
        32,
        {"params": rng.normal(size=24), "U": "U_SO4", "U_params": 6, "embedding_type": "Hybrid32"},
    )


def frozen_lake(rng):
    """qdevpsi3/qrl-dqn-gym, frozen_lake/train.py."""

    @on(4)
    def circuit(inputs, y_weights, z_weights):
        for wire in range(4):
            qml.RX(inputs[wire], wires=wire)
        for depth in range(5):
            for gate, angles in ((qml.RY, y_weights[depth]), (qml.RZ, z_weights[depth])):
                for wire, angle in enumerate(angles):
                    gate(angle, wires=wire)
            for wire in range(4):
                qml.CZ(wires=[wire, (wire + 1) % 4])
        return every_z(range(4))

    return layer_of(circuit, 4, {"y_weights": (5, 4), "z_weights": (5, 4)})


def sine(rng):
    """xhendpibero/AI-Driven-Climate-Impact-Prediction-Using-Hybrid-Neural-Networks, sine_circuit.py."""

    @on(2)
    def circuit(params, x):
        for gate, angle, wire in ((qml.RX, x, 0), (qml.RY, params[0], 0), (qml.RX, params[1], 1)):
            gate(angle, wires=wire)
        qml.CNOT(wires=[0, 1])
        qml.RZ(params[2], wires=1)
        return qml.expval(qml.PauliZ(1))

    return circuit, 1, {"params": qml.numpy.array(rng.normal(size=3))}


def spare_wires(rng):
    """Yfyangd/CVPR2022, quantum_circuit.py."""

    @on(10)
    def circuit(inputs, weights_0, weight_1):
        for wire in (0, 1):
            qml.RX(inputs[wire], wires=wire)
        qml.Rot(*weights_0, wires=0)
        qml.RY(weight_1, wires=1)
        qml.CNOT(wires=[0, 1])
        return tuple(every_z((0, 1)))

    return circuit, 2, {"weights_0": rng.normal(size=3), "weight_1": rng.normal()}


MODELS = [
    reuploading,
    measured_pooling,
    noughts_and_crosses,
    padded_image,
    gates_from_text,
    lstm_gate,
    hybrid_embedding,
    frozen_lake,
    sine,
    spare_wires,
]
