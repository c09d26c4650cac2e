"""Outputs and gradients of a whole chip's read-outs, against three packages for Pauli propagation.

Each peer gets every read-out's own light cone, prepares once, and is then timed on one core without noise, as
hwqnn is. All must give hwqnn's outputs, and its gradients if they have any. It needs Python 3.12.
"""

import os

os.environ |= dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), "1")

from collections.abc import Callable
from time import process_time

import monoprop
import numpy as np
import pauli_prop
import pennylane as qml
import pprop
from qiskit import QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp

import hwqnn
from benchmarks.wide_circuits import LatticeGate, angles_at, lattice, light_cone
from hwqnn.arrays import Floats

ROWS = 64
PEER_ROWS = 2  # each peer takes one row at a time, so more would change nothing
# From the angles of a cone's RYs, in time order, to ⟨Z⟩ on its qubit 0 and the gradient, if there is one.
Replay = Callable[[Floats], tuple[float, Floats | None]]


def rotations(gates: list[LatticeGate]) -> list[tuple[str, list[int]]]:
    """Each RY's Pauli string, once all the CZs have been moved to the start, where they do nothing."""
    later: set[frozenset[int]] = set()
    strings = []
    for name, qubit, other in reversed(gates):
        if name == "cz":
            later ^= {frozenset((qubit, other))}
        else:
            partners = [end for edge in later if qubit in edge for end in edge - {qubit}]
            strings.append(("Y" + "Z" * len(partners), [qubit, *partners]))
    return strings[::-1]


def by_monoprop(width: int, gates: list[LatticeGate]) -> Replay:
    def operator(letters: str, qubits: list[int], coefficient: float) -> monoprop.PauliOperator:
        return monoprop.PauliOperator({monoprop.Pauli(letters, qubits): coefficient}, num_qubits=width)

    turns = [monoprop.ExpGate(operator(*string, -0.5)) for string in rotations(gates)]
    propagator = monoprop.PauliPropagator(operator("Z", [0], 1.0), [], cutoff=width)
    propagator.build_graph(monoprop.Circuit(turns, system_size=width))
    return propagator.expectation_value_and_gradient_functional(pare_threshold=1e-14)


def by_pauli_propagator(width: int, gates: list[LatticeGate]) -> Replay:
    def circuit(angles: Floats) -> list[object]:
        turns = iter(angles)
        for name, qubit, other in gates:
            if name == "cz":
                qml.CZ([qubit, other])
            else:
                qml.RY(next(turns), qubit)
        return [qml.expval(qml.PauliZ(0))]

    propagator = pprop.Propagator(circuit)
    propagator.propagate(use_dead_qubit_pruner=True, use_xy_weight_pruner=True, n_threads=1)

    def replay(angles: Floats) -> tuple[float, Floats]:
        values, gradients = propagator.eval_and_grad(angles)
        return values[0], gradients[0]

    return replay


def by_pauli_prop(width: int, gates: list[LatticeGate]) -> Replay:
    """It has no gradients, so this is the time of its outputs alone."""
    circuit = QuantumCircuit(width)
    for letters, qubits in rotations(gates):
        circuit.append(PauliEvolutionGate(SparsePauliOp(letters[::-1]), 1.0), qubits)
    prepared = pauli_prop.circuit_to_rotation_gates(circuit)
    observable = SparsePauliOp("I" * (width - 1) + "Z")

    def replay(angles: Floats) -> tuple[float, None]:
        turned = prepared._replace(thetas=angles.tolist())
        evolved, _ = pauli_prop.propagate_through_rotation_gates(observable, turned, 1 << 18, 1e-14, "h")
        return evolved.coeffs[~evolved.paulis.x.any(axis=1)].sum().real, None

    return replay


PEERS = {"monoprop": by_monoprop, "pauli-propagator": by_pauli_propagator, "pauli-prop": by_pauli_prop}


def least_seconds(call: Callable[[], object]) -> float:
    """Of processor time, in three calls."""
    times = []
    for _ in range(3):
        start = process_time()
        call()
        times.append(process_time() - start)
    return min(times)


def compare(layers: int) -> None:
    model = lattice("fake_fez", layers)
    turns = np.random.default_rng(layers).uniform(-np.pi, np.pi, (ROWS, len(model.weight_parameters)))
    angles, twin = angles_at(model, turns), hwqnn.Twin(hwqnn.compile_model(model, "ideal"))
    start = process_time()
    outputs, jacobian = twin.outputs_and_jacobian(np.concatenate([turns[0], 0 * turns[0]]), [[0.0]])
    print(f"{layers} layers, {twin.method}: {process_time() - start:.1f} s to prepare")
    own = least_seconds(lambda: twin.local_slopes(angles)) / ROWS
    alone = least_seconds(lambda: twin.local_slopes(angles[:1]))
    print(f"  hwqnn: {own * 1e3:.3f} ms a row, or {alone * 1e3:.3f} ms for a row by itself", flush=True)
    cones = [light_cone(model.graph, layers, qubit) for qubit in range(model.qubits)]
    used = [[index for name, _, index in gates if name == "ry"] for _, gates in cones]
    for name, prepare in PEERS.items():
        preparing = seconds = 0.0
        for qubit, (cone, indices) in enumerate(zip(cones, used, strict=True)):
            start = process_time()
            replay, rows = prepare(*cone), turns[:PEER_ROWS, indices]
            value, gradient = replay(rows[0])
            ready = process_time()
            for row in rows:
                replay(row)
            preparing, seconds = preparing + ready - start, seconds + (process_time() - ready) / PEER_ROWS
            np.testing.assert_allclose((1 - value) / 2, outputs[0, qubit], atol=1e-9)
            if gradient is not None:
                np.testing.assert_allclose(-gradient / 2, jacobian[0, qubit, indices], atol=1e-9)
        print(
            f"  {name}: {seconds * 1e3:.1f} ms a row, {seconds / own:,.0f}×; {preparing:.1f} s to prepare",
            flush=True,
        )


if __name__ == "__main__":
    for depth in (3, 4):
        compare(depth)
