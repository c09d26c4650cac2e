"""Wide circuits, and slow references for them that share nothing with the twin."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import hwqnn
from hwqnn.arrays import Floats
from hwqnn.model.lattice import Graph

# A gate of a lattice: ("ry", qubit, index of its turn) or ("cz", qubit, qubit).
LatticeGate = tuple[str, int, int]


def lattice(device: str, layers: int, qubits: int | None = None) -> hwqnn.Model:
    """With one feature. A row of 0 leaves each turn at its weight."""
    graph = hwqnn.lattice_graph(device) if qubits is None else hwqnn.lattice_graph(device, qubits)
    return hwqnn.Model.lattice(graph, layers, 1)


def angles_at(model: hwqnn.Model, turns: Floats) -> Floats:
    """A lattice's gate angles (rows, slots), for rows of its circuit's own turns."""
    return model.angles(np.hstack([turns, np.zeros_like(turns)]), [[0.0]])[:, 0]


def light_cone(graph: Graph, layers: int, qubit: int) -> tuple[int, list[LatticeGate]]:
    """How many qubits Z on `qubit` depends on, and their gates in time order. That qubit becomes 0."""
    place, count = {qubit: 0}, len(graph.qubits)
    gates = [("ry", 0, layers * count + qubit)]
    for layer in reversed(range(layers)):
        for edge in [edge for edge in graph.edges if edge[0] in place or edge[1] in place]:
            first, second = (place.setdefault(end, len(place)) for end in edge)
            gates.append(("cz", first, second))
        gates += [("ry", own, layer * count + old) for old, own in place.items()]
    return len(place), gates[::-1]


def by_state_vector(width: int, gates: list[LatticeGate], turns: Floats) -> float:
    """P(1) of qubit 0 after the gates of a light cone."""
    state = np.zeros(1 << width)
    state[0] = 1
    for name, qubit, other in gates:
        if name == "cz":
            low, high = sorted((qubit, other))
            state.reshape(-1, 2, 1 << high - low - 1, 2, 1 << low)[:, 1, :, 1] *= -1
        else:
            cos, sin = np.cos(turns[other] / 2), np.sin(turns[other] / 2)
            zero, one = state.reshape(-1, 2, 1 << qubit).swapaxes(0, 1)
            zero[:], one[:] = cos * zero - sin * one, sin * zero + cos * one
    return float(np.sum(state[1::2] ** 2))


def tree(qubits: int) -> hwqnn.Model:
    """A QCNN that halves its qubits again and again, and reads the one that is left."""
    row, weights = ParameterVector("x", qubits), ParameterVector("w", 2 * qubits - 1)
    circuit, turns = QuantumCircuit(qubits), iter(weights)
    for qubit in range(qubits):
        circuit.ry(row[qubit], qubit)
    alive = list(range(qubits))
    while len(alive) > 1:
        for kept, pooled in zip(alive[::2], alive[1::2], strict=False):
            circuit.ry(next(turns), kept)
            circuit.ry(next(turns), pooled)
            circuit.cx(pooled, kept)
        alive = alive[::2]
    circuit.ry(next(turns), 0)
    return hwqnn.Model.from_circuit(circuit, row, weights)
