"""Ten Qiskit models from public repositories, rebuilt for `benchmarks.public_models`.

Each function names its source on GitHub. Retired arguments, such as `quantum_instance`, are left out, and
`SamplerQNN` stands for `CircuitQNN`. Each returns what its author would hold, fitted if it is an estimator.
"""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliFeatureMap, RealAmplitudes, TwoLocal, ZZFeatureMap
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import VQC, VQR
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import L_BFGS_B, SPSA


def brief():
    return SPSA(maxiter=1, learning_rate=0.1, perturbation=0.1)


def one_hot_vqc(rng):
    """MicrosoftDocs/quantum-docs, qiskit-qml-sample.py."""
    encoding = ZZFeatureMap(2, reps=2, entanglement="linear")
    vqc = VQC(feature_map=encoding, ansatz=TwoLocal(2, ["ry", "rz"], "cz", reps=3), optimizer=brief())
    return vqc.fit(rng.random((4, 2)), np.eye(2)[[0, 1, 0, 1]])


def iris_vqc(rng):
    """PietroSpalluto/quantum-machine-learning, vqc_classifier.py, with its Pauli feature map."""
    encoding = PauliFeatureMap(4, reps=1, paulis=["ZZ", "ZX", "ZY"])
    vqc = VQC(feature_map=encoding, ansatz=RealAmplitudes(4, reps=3), optimizer=brief())
    return vqc.fit(rng.random((3, 4)), np.arange(3))


def sine_vqr(rng):
    """mercicle/entropiq, nn_regression_explore.py."""
    encoding, ansatz = QuantumCircuit(1), QuantumCircuit(1)
    encoding.ry(Parameter("x"), 0)
    ansatz.ry(Parameter("y"), 0)
    rows = rng.uniform(-np.pi, np.pi, (5, 1))
    return VQR(feature_map=encoding, ansatz=ansatz, optimizer=L_BFGS_B(maxiter=2)).fit(
        rows, np.sin(rows[:, 0])
    )


def parity_in_torch(rng):
    """spital/quantum-computing-experiments, 05_torch_connector.md."""
    encoding, ansatz = ZZFeatureMap(2), RealAmplitudes(2, entanglement="linear", reps=1)
    circuit = QuantumCircuit(2)
    for block in (encoding, ansatz):
        circuit.append(block, range(2))
    network = SamplerQNN(
        circuit=circuit,
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
        interpret=lambda bits: f"{bits:b}".count("1") % 2,
        output_shape=2,
    )
    return TorchConnector(network, rng.uniform(-0.1, 0.1, 4))


def two_axes(rng):
    """MarkCodering/2023-SQAI-Demo, quantum_neural_network.py."""
    feature, weight = Parameter("input1"), Parameter("weight1")
    circuit = QuantumCircuit(1)
    circuit.h(0)
    circuit.ry(feature, 0)
    circuit.rx(weight, 0)
    read = [SparsePauliOp(axis) for axis in "YZ"]
    return EstimatorQNN(circuit=circuit, observables=read, input_params=[feature], weight_params=[weight])


def z_on_each(rng):
    """kalyan-2005/HQNN, quantum_model.py, which takes any feature map."""
    encoding, ansatz = ZZFeatureMap(4), RealAmplitudes(4, reps=1, entanglement="full")
    network = EstimatorQNN(
        circuit=encoding.compose(ansatz),
        observables=[SparsePauliOp("I" * place + "Z" + "I" * (3 - place)) for place in range(4)],
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
    )
    return TorchConnector(network, rng.normal(size=8))


def idle_weights(rng):
    """erenaykrcn/HAE, learn_qnn.py with pqc2.py. Its weights turn nothing that is measured."""
    row, turns = ParameterVector("x", 4), ParameterVector("θ", 4)
    circuit = QuantumCircuit(4)
    for qubit in range(4):
        circuit.rx(row[qubit], qubit)
        circuit.rz(turns[qubit], qubit)
    return SamplerQNN(circuit=circuit, input_params=row, weight_params=turns, interpret=int, output_shape=16)


def subclass(rng):
    """runtsang/Q-Bridge, QML/5429.py."""

    class Own(EstimatorQNN):
        def __init__(self, qubits):
            row, ansatz = (
                [Parameter(f"input_{qubit}") for qubit in range(qubits)],
                RealAmplitudes(qubits, reps=2),
            )
            circuit = QuantumCircuit(qubits)
            for qubit, feature in enumerate(row):
                circuit.ry(feature, qubit)
            super().__init__(
                circuit=circuit.compose(ansatz),
                observables=SparsePauliOp("Z" * qubits),
                input_params=row,
                weight_params=ansatz.parameters,
            )

    return Own(3)


def twelve_weights(rng):
    """runtsang/Q-Bridge, QML/421.py."""
    row, turns = ParameterVector("input", 2), ParameterVector("weight", 12)
    circuit = QuantumCircuit(2)
    for index, angle in enumerate([*row, *turns]):
        if index and index % 2 == 0:
            circuit.cx(0, 1)
        circuit.ry(angle, index % 2)
    return SamplerQNN(circuit=circuit, input_params=row, weight_params=turns)


def recurrent(rng):
    """peiyong-addwater/HamEmbedding, Models/draft2.py, with smaller blocks between its resets."""
    row, turns = ParameterVector("x", 12), ParameterVector("θ", 9)
    memory = QuantumCircuit(5)
    for patch in range(4):
        for qubit in range(3):
            memory.ry(row[3 * patch + qubit] + turns[qubit], 2 + qubit)
        for control in (4, 3, 2, 1):
            memory.cry(turns[3 + control % 2], control, control - 1)
        memory.reset([2, 3, 4])
    circuit = QuantumCircuit(5, 4)
    circuit.append(memory.to_instruction(), range(5))
    for qubit in range(4):
        circuit.ry(turns[5 + qubit], qubit)
    circuit.measure(range(4), range(4))
    return SamplerQNN(
        circuit=circuit,
        input_params=row,
        weight_params=turns,
        interpret=lambda bits: min(bits, 9),
        output_shape=10,
    )


MODELS = [
    one_hot_vqc,
    iris_vqc,
    sine_vqr,
    parity_in_torch,
    two_axes,
    z_on_each,
    idle_weights,
    subclass,
    twelve_weights,
    recurrent,
]
