"""The ways of putting a row on the qubits (Du, Appendix B). Each appends its gates to a circuit."""

from collections.abc import Sequence
from math import pi, prod
from typing import Any

from qiskit import QuantumCircuit

from hwqnn.model.ansatze import entangle

KERNEL_REPEATS = 3


def angle(circuit: QuantumCircuit, inputs: Sequence[Any]) -> None:
    """One RY a feature. Features beyond the qubit count go in further rounds."""
    qubits = circuit.num_qubits
    for index, feature in enumerate(inputs):
        if index and index % qubits == 0:
            # Without a gate between them, two features on one qubit would only ever enter as their sum.
            entangle(circuit) if qubits > 1 else circuit.s(0)
        circuit.ry(feature, index % qubits)


def kernel(circuit: QuantumCircuit, inputs: Sequence[Any]) -> None:
    """Du's Figure 2: H, RY(xᵢ), then controlled RYs by (π − x₁)(π − x₂)(π − x₃), three times over.

    Past three features, each controlled RY takes the product over the three nearest.
    """
    for _ in range(KERNEL_REPEATS):
        for qubit, feature in enumerate(inputs):
            circuit.h(qubit)
            circuit.ry(feature, qubit)
        for control in range(len(inputs) - 1):
            first = max(0, min(control, len(inputs) - 3))
            circuit.cry(prod(pi - feature for feature in inputs[first : first + 3]), control, control + 1)


def amplitude(circuit: QuantumCircuit, inputs: Sequence[Any]) -> None:
    """Uniformly controlled RYs, whose 2ⁿ − 1 angles `transforms.Amplitudes` computes."""
    turns, qubits = iter(inputs), len(inputs).bit_length()
    for controls in range(qubits):
        target = qubits - 1 - controls
        for index in range(1, 2**controls + 1):
            circuit.ry(next(turns), target)
            if controls:
                flipped = min((index & -index).bit_length(), controls)  # the Gray code's next bit, from 1
                circuit.cx(target + flipped, target)
