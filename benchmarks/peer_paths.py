"""Outputs and gradients of a whole chip's read-outs, against three packages for Pauli propagation.

Each peer gets every read-out's own light cone, prepares once, and is then timed on one core without noise, as
hwqnn is. All must give hwqnn's outputs, and its gradients if they have any. pauli-propagator needs
Python 3.12 and pins an old PennyLane, so these three have an environment of their own.
"""

import os

os.environ |= dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), "1")

from collections.abc import Callable, Iterable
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
WARM_SECONDS = 0.01  # a peer takes one row at a time, and repeats a cone for this long
FAR_BEHIND = 1000  # a peer whose first cones take so many times hwqnn's whole row is spared the rest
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


def pprop_propagator(gates: list[LatticeGate], read: Iterable[int]) -> pprop.Propagator:
    def circuit(angles: Floats) -> list[object]:
        turns = iter(angles)
        for name, qubit, other in gates:
            if name == "cz":
                qml.CZ([qubit, other])
            else:
                qml.RY(next(turns), qubit)
        return [qml.expval(qml.PauliZ(qubit)) for qubit in read]

    propagator = pprop.Propagator(circuit)
    propagator.propagate(use_dead_qubit_pruner=True, use_xy_weight_pruner=True, n_threads=1)
    return propagator


def by_pauli_propagator(width: int, gates: list[LatticeGate]) -> Replay:
    propagator = pprop_propagator(gates, [0])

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


def warm_seconds(call: Callable[[Floats], object], angles: Floats) -> float:
    """Of processor time a call: the best of three spells."""
    spells = []
    for _ in range(3):
        start, calls = process_time(), 0
        while (spent := process_time() - start) < WARM_SECONDS:
            call(angles)
            calls += 1
        spells.append(spent / calls)
    return min(spells)


def compare(layers: int) -> None:
    model = lattice("fake_fez", layers)
    turns = np.random.default_rng(layers).uniform(-np.pi, np.pi, (ROWS, len(model.weight_parameters)))
    angles, twin = angles_at(model, turns), hwqnn.Twin(hwqnn.compile_model(model, "ideal"))
    (outputs,), (jacobian,) = twin.outputs_and_jacobian(np.concatenate([turns[0], 0 * turns[0]]), [[0.0]])
    own, alone = warm_seconds(twin.local_slopes, angles) / ROWS, warm_seconds(twin.local_slopes, angles[:1])
    print(f"{layers} layers, {twin.method}: {own * 1e3:.3f} ms a row, or {alone * 1e3:.3f} ms for one alone")

    def report(name: str, seconds: float) -> None:
        print(f"  {name}: {seconds * 1e3:.2f} ms a row, {seconds / own:,.0f}×", flush=True)

    for name, prepare in PEERS.items():
        seconds = 0.0
        for qubit in range(model.qubits):
            width, gates = light_cone(model.graph, layers, qubit)
            used = [index for kind, _, index in gates if kind == "ry"]
            replay = prepare(width, gates)
            value, gradient = replay(turns[0, used])
            # pauli-prop truncates the largest cones a little.
            np.testing.assert_allclose((1 - value) / 2, outputs[qubit], atol=1e-6)
            if gradient is not None:
                np.testing.assert_allclose(-gradient / 2, jacobian[qubit, used], atol=1e-9)
            seconds += warm_seconds(replay, turns[0, used])
            if seconds > FAR_BEHIND * own:
                break
        report(f"{name}, {qubit + 1} of {model.qubits} cones", seconds)

    turning = [("ry", qubit, 0) for qubit in range(model.qubits)]
    layer = [*turning, *(("cz", *edge) for edge in model.graph.edges)]
    whole = pprop_propagator(layer * layers + turning, range(model.qubits))
    np.testing.assert_allclose((1 - whole(turns[0])) / 2, outputs, atol=1e-9)
    report("pauli-propagator, finding the cones itself", warm_seconds(whole.eval_and_grad, turns[0]))


if __name__ == "__main__":
    for depth in (3, 4):
        compare(depth)
