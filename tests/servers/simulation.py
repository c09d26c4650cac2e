"""Runs the circuits that the servers receive. It shares no code with the twin or the offline devices."""

import hashlib
from collections import Counter
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

WIDEST_STATE_VECTOR = 12
MOST_BITS_TOGETHER = 8  # of a wider circuit that is no chain
DIAGONAL = ("rz", "cz", "rzz")
STANDARD = get_standard_gate_name_mapping()
X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
GENERATORS = {"rx": X, "ry": Y, "rz": Z, "rxx": np.kron(X, X), "rzz": np.kron(Z, Z)}


class Operation(NamedTuple):
    """A gate by its Qiskit name (`r` is prx). Each angle is a number, or an array with one for each row."""

    name: str
    qubits: tuple[int, ...]
    angles: tuple = ()


def row_digests(operations, measured, rows, shots):
    """What identifies each row, whichever job it comes in."""
    shape = repr(([(op.name, tuple(op.qubits)) for op in operations], list(measured), shots)).encode()
    angles = [np.broadcast_to(np.asarray(angle, float), rows) for op in operations for angle in op.angles]
    table = np.column_stack(angles or [np.zeros(rows)]).round(9) + 0.0
    prefix = hashlib.sha256(shape).digest()
    return [hashlib.sha256(prefix + row.tobytes()).digest()[:16] for row in table]


def sample(operations, measured, rows, shots, calibration=None):
    """Bits of shape (rows, shots, measured). Each row is seeded from its own content.

    Gates are perfect. With a calibration, read-outs err as it says. Where many qubits of a wide lattice are
    read, each is drawn by itself, so their parities are wrong.
    """
    seeds = [int.from_bytes(digest) for digest in row_digests(operations, measured, rows, shots)]
    generators = [np.random.default_rng(seed) for seed in seeds]
    bits = np.zeros((rows, shots, len(measured)), dtype=bool)
    for qubits, gates in _components(operations, measured):
        columns = [column for column, qubit in enumerate(measured) if qubit in qubits]
        wires = [qubits.index(measured[column]) for column in columns]
        if len(qubits) > WIDEST_STATE_VECTOR:
            together = len(wires) <= MOST_BITS_TOGETHER or _is_chain(gates)
            draw = _sample_wide if together else _sample_separately
            bits[:, :, columns] = draw(gates, len(qubits), wires, generators, shots)
            continue
        cumulative = probabilities(gates, len(qubits), wires, rows).cumsum(axis=1)[:, :-1]
        outcomes = [np.searchsorted(c, g.random(shots)) for c, g in zip(cumulative, generators, strict=True)]
        bits[:, :, columns] = np.array(outcomes)[..., None] >> np.arange(len(wires))[::-1] & 1
    if calibration is not None and calibration.qubits:
        misread = np.array(
            [(calibration.qubit[q].misread_0, calibration.qubit[q].misread_1) for q in measured]
        )
        for row, generator in zip(bits, generators, strict=True):
            row ^= generator.random(row.shape) < np.where(row, misread[:, 1], misread[:, 0])
    return bits


def probabilities(gates, width, wires, rows):
    """Shape (rows, outcomes), with `wires[0]` as the highest bit."""
    state = np.zeros((rows, *[2] * width), dtype=complex)
    state[(slice(None), *[0] * width)] = 1
    for gate in gates:
        axes = [1 + wire for wire in reversed(gate.qubits)]  # Qiskit's first qubit is the lowest bit
        front = range(1, 1 + len(axes))
        moved = np.moveaxis(state, axes, front)
        turned = _matrix(gate) @ moved.reshape(rows, 2 ** len(axes), -1)
        state = np.moveaxis(turned.reshape(moved.shape), front, axes)
    weights = np.moveaxis(abs(state) ** 2, [1 + wire for wire in wires], range(1, 1 + len(wires)))
    return weights.reshape(rows, 2 ** len(wires), -1).sum(axis=-1)


def _matrix(gate):
    if not gate.angles:
        return STANDARD[gate.name].to_matrix()
    angle, *phase = (np.asarray(angle, float)[..., None, None] for angle in gate.angles)
    generator = np.cos(phase[0]) * X + np.sin(phase[0]) * Y if gate.name == "r" else GENERATORS[gate.name]
    return np.cos(angle / 2) * np.eye(generator.shape[-1]) - 1j * np.sin(angle / 2) * generator


def _components(operations, measured):
    """The qubits and the gates, on wires 0…n−1, of each connected part that is measured."""
    size = 1 + max([*measured, *(qubit for op in operations for qubit in op.qubits)])
    links = np.array([(op.qubits[0], op.qubits[-1]) for op in operations] or [(0, 0)])
    _, labels = connected_components(coo_array((np.ones(len(links)), links.T), shape=(size, size)))
    for label in dict.fromkeys(labels[list(measured)]):
        qubits = np.flatnonzero(labels == label).tolist()
        inside = (op for op in operations if labels[op.qubits[0]] == label)
        yield qubits, [op._replace(qubits=tuple(map(qubits.index, op.qubits))) for op in inside]


def _is_chain(gates):
    pairs = {frozenset(gate.qubits) for gate in gates if len(gate.qubits) == 2}
    return max(Counter(wire for pair in pairs for wire in pair).values()) <= 2


def _sample_separately(gates, _width, wires, generators, shots):
    ones = []
    for wire in wires:
        cone, width = _light_cone(gates, wire)
        assert width <= 20, "the circuit is too deep for the server"
        ones.append(probabilities(cone, width, [0], len(generators))[:, 1])
    rows = zip(generators, np.transpose(ones), strict=True)
    return np.array([generator.random((shots, len(wires))) < chances for generator, chances in rows])


def _light_cone(gates, wire):
    """The gates that Z on `wire` can feel, with that wire as 0, and how many wires they are on."""
    reached = {wire: 0}
    turned = set()  # on the other wires the observable is still diagonal, as these gates are
    cone = []
    for gate in reversed(gates):
        is_diagonal = gate.name in DIAGONAL
        if any(qubit in (turned if is_diagonal else reached) for qubit in gate.qubits):
            turned.update(() if is_diagonal else gate.qubits)
            cone.append(gate._replace(qubits=tuple(reached.setdefault(q, len(reached)) for q in gate.qubits)))
    return cone[::-1], len(reached)


def _sample_wide(gates, width, wires, generators, shots):
    from qiskit_aer import AerSimulator

    # Wires in the order of their first two-qubit gate keep a chain's neighbours together.
    order = list(dict.fromkeys(wire for gate in gates if len(gate.qubits) == 2 for wire in gate.qubits))
    simulator, rows = AerSimulator(method="matrix_product_state"), []
    for row, generator in enumerate(generators):
        circuit = QuantumCircuit(width, len(wires))
        for name, on, angles in gates:
            numbers = [float(angle[row] if np.ndim(angle) else angle) for angle in angles]
            getattr(circuit, name)(*numbers, *map(order.index, on))
        circuit.measure([order.index(wire) for wire in wires], range(len(wires)))
        seed = int(generator.integers(2**31))
        memory = simulator.run(circuit, shots=shots, memory=True, seed_simulator=seed).result().get_memory()
        rows.append([[bit == "1" for bit in reversed(shot)] for shot in memory])
    return np.array(rows)
