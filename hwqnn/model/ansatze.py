"""The trainable blocks (Du, Appendix B). Each leads information towards qubit 0, the first read-out."""

from collections.abc import Callable
from itertools import combinations

from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from hwqnn.arrays import generator

NewWeight = Callable[[], Parameter]
Ansatz = Callable[[QuantumCircuit, NewWeight], None]
TROTTER_STEPS = 2


def entangle(circuit: QuantumCircuit) -> None:
    """CX from the last qubit down to qubit 0. The other direction would hide features from the read-out."""
    for target in reversed(range(circuit.num_qubits - 1)):
        circuit.cx(target + 1, target)


def hardware_efficient(circuit: QuantumCircuit, weight: NewWeight) -> None:
    for qubit in range(circuit.num_qubits):
        circuit.ry(weight(), qubit)
    entangle(circuit)


def matrix_product(circuit: QuantumCircuit, weight: NewWeight) -> None:
    for target in reversed(range(circuit.num_qubits - 1)):
        _tensor(circuit, weight, target + 1, target)
    circuit.ry(weight(), 0)


def tree(circuit: QuantumCircuit, weight: NewWeight, disentangle: bool = False) -> None:
    """Pairs merge into their lower qubit, level by level."""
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
    qubits, rng = range(circuit.num_qubits), generator(0, "hamiltonian")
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
