"""Zhu's data re-uploading circuit."""

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector

from hwqnn.errors import InputError

Parameters = tuple[Parameter, ...]


def entangle(circuit: QuantumCircuit) -> None:
    """CX from the last qubit down to qubit 0. The other direction would hide features from the read-out."""
    for target in reversed(range(circuit.num_qubits - 1)):
        circuit.cx(target + 1, target)


def reuploading_circuit(
    qubits: int, layers: int, features: int, input_scaling: bool
) -> tuple[QuantumCircuit, Parameters, Parameters, Parameters]:
    """The circuit, its inputs, its rotation weights and its input scales."""
    if min(qubits, layers, features) < 1:
        raise InputError(f"qubits, layers and features are {qubits}, {layers}, {features}; each must be ≥ 1.")
    inputs = ParameterVector("x", features)
    turns = ParameterVector("θ", qubits * (layers + 1))
    scales = ParameterVector("s", features * layers if input_scaling else 0)
    circuit = QuantumCircuit(qubits)
    for layer in range(layers + 1):
        for qubit in range(qubits):
            circuit.ry(turns[layer * qubits + qubit], qubit)
        entangle(circuit)
        for feature in range(features if layer < layers else 0):
            if feature and feature % qubits == 0:
                # Without a gate between them, two features on one qubit would only ever enter as their sum.
                entangle(circuit) if qubits > 1 else circuit.s(0)
            scale = scales[layer * features + feature] if input_scaling else 1
            circuit.ry(scale * inputs[feature], feature % qubits)
    return circuit, tuple(inputs), tuple(turns), tuple(scales)
