"""Random models, and slow references for what they compute."""

from functools import cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector

import hwqnn

device = cache(hwqnn.load_device)


def random_model(seed, qubits=4, layers=3, readouts=1):
    """Rotations about every axis, shared and controlled weights, fixed gates, and CXs between any pair."""
    rng = np.random.default_rng(seed)
    inputs, weights = ParameterVector("x", 2), ParameterVector("w", 5)
    circuit = QuantumCircuit(qubits)
    readout = rng.permutation(qubits)[:readouts].tolist()
    for _ in range(layers):
        for qubit in range(qubits):
            getattr(circuit, rng.choice(["rx", "ry", "rz"]))(weights[rng.integers(5)], qubit)
            circuit.u(*rng.uniform(-3, 3, 3), qubit)
        circuit.cx(*rng.permutation(qubits)[:2].tolist())
        circuit.cry(weights[rng.integers(5)], *rng.permutation(qubits)[:2].tolist())
        circuit.rx(inputs[0], readout[0])
        circuit.ry(inputs[1] * weights[0], readout[0])
    return hwqnn.Model.from_circuit(circuit, inputs, weights, readout)


def ideal_distribution(model, weights, row):
    values = zip([*model.weight_parameters, *model.input_parameters], [*weights, *row], strict=True)
    bound = model.circuit.assign_parameters(dict(values), strict=False)
    return Statevector(bound).probabilities(list(model.readout))


def native_distribution(native, angles):
    circuit = QuantumCircuit(len(native.qubits))
    hwqnn.model.gates.append_gates(circuit, native.gates, angles)
    return Statevector(circuit).probabilities(list(native.readout))


def central_difference(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.stack([function(point + move) - function(point - move) for move in moves], axis=-1) / (2 * step)
