"""The trainable blocks, and the ways of putting a row on the qubits (Du, Appendix B).

See docs/reference/models.md.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import pi, prod
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from hwqnn.arrays import generator

NewWeight = Callable[[], Parameter]
Ansatz = Callable[[QuantumCircuit, NewWeight], None]
TROTTER_STEPS = 2
KERNEL_REPEATS = 3


def entangle(circuit: QuantumCircuit) -> None:
    """CX from the last qubit down to qubit 0. The other direction would hide features from the read-out."""
    for target in reversed(range(circuit.num_qubits - 1)):
        circuit.cx(target + 1, target)


def hardware_efficient(circuit: QuantumCircuit, weight: NewWeight) -> None:
    _stand_in_for_entanglers(circuit, weight)
    for qubit in range(circuit.num_qubits):
        circuit.ry(weight(), qubit)
    entangle(circuit)


def matrix_product(circuit: QuantumCircuit, weight: NewWeight) -> None:
    _stand_in_for_entanglers(circuit, weight)
    for target in reversed(range(circuit.num_qubits - 1)):
        _tensor(circuit, weight, target + 1, target)
    circuit.ry(weight(), 0)


def tree(circuit: QuantumCircuit, weight: NewWeight, disentangle: bool = False) -> None:
    """Pairs merge into their lower qubit, level by level."""
    _stand_in_for_entanglers(circuit, weight)
    alive = range(circuit.num_qubits)
    while len(alive) > 1:
        for first in (1, 0) if disentangle else (0,):
            for target, control in zip(alive[first::2], alive[first + 1 :: 2], strict=False):
                _tensor(circuit, weight, control, target)
        alive = alive[::2]
    circuit.ry(weight(), 0)


def mera(circuit: QuantumCircuit, weight: NewWeight) -> None:
    """A tree with a disentangler across each boundary between pairs."""
    tree(circuit, weight, disentangle=True)


def hamiltonian(circuit: QuantumCircuit, weight: NewWeight) -> None:
    """RZ and RY on each qubit, then e^(−iH) in Trotter steps, with H = Σ aⱼXⱼ + Σ JⱼₖZⱼZₖ.

    The coefficients are uniform in ±1, and the same for every model of one width.
    """
    qubits = range(circuit.num_qubits)
    rng = generator(0, "hamiltonian")
    fields = rng.uniform(-1, 1, len(qubits))
    couplings = {pair: rng.uniform(-1, 1) for pair in combinations(qubits, 2)}
    for qubit in qubits:
        circuit.rz(weight(), qubit)
        circuit.ry(weight(), qubit)
    for _ in range(TROTTER_STEPS):
        for pair, coupling in couplings.items():
            circuit.rzz(2 * coupling / TROTTER_STEPS, *pair)
        for qubit in qubits:
            circuit.rx(2 * fields[qubit] / TROTTER_STEPS, qubit)


def _stand_in_for_entanglers(circuit: QuantumCircuit, weight: NewWeight) -> None:
    """A lone qubit has no CX, so without an RZ all its layers would merge into one RY."""
    if circuit.num_qubits == 1:
        circuit.rz(weight(), 0)


def _tensor(circuit: QuantumCircuit, weight: NewWeight, control: int, target: int) -> None:
    circuit.ry(weight(), target)
    circuit.ry(weight(), control)
    circuit.cx(control, target)


ANSATZE: dict[str, Ansatz] = {
    "hardware-efficient": hardware_efficient,
    "mps": matrix_product,
    "tree": tree,
    "mera": mera,
    "hamiltonian": hamiltonian,
}


def angle(circuit: QuantumCircuit, inputs: Sequence[Any]) -> None:
    """One RY a feature. Features beyond the qubit count go in further rounds."""
    qubits = circuit.num_qubits
    for index, feature in enumerate(inputs):
        if index and index % qubits == 0:
            # Without a gate between them, two features on one qubit would only ever enter as their sum.
            if qubits > 1:
                entangle(circuit)
            else:
                circuit.s(0)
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
    turns = iter(inputs)
    qubits = len(inputs).bit_length()
    for controls in range(qubits):
        target = qubits - 1 - controls
        for index in range(1, 2**controls + 1):
            circuit.ry(next(turns), target)
            if controls:
                flipped = min((index & -index).bit_length(), controls)  # the Gray code's next bit, from 1
                circuit.cx(target + flipped, target)
