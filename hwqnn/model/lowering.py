"""Reduces any Qiskit circuit to the rotations and CXs that can affect its read-out."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose, pi, remainder
from typing import Any, NamedTuple

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterExpression
from qiskit.transpiler.exceptions import TranspilerError

from hwqnn.errors import InputError
from hwqnn.model.gates import ROTATIONS, Gate

MAX_GATES = 100_000

# A Pauli as two bits: I = 0, X = 1, Z = 2, Y = 3. Products are then XORs.
_X, _Z = 1, 2
_AXIS = {"rx": 1, "rz": 2, "ry": 3}


class Lowered(NamedTuple):
    gates: tuple[Gate, ...]
    expressions: tuple[ParameterExpression, ...]  # the angle of each slot
    merged: tuple[int, ...]  # how many of the model's rotations each slot stands for


@dataclass
class _Step:
    name: str
    wires: tuple[int, ...]
    angle: Any = None
    merged: int = 0

    @property
    def free(self) -> bool:
        return isinstance(self.angle, ParameterExpression) and bool(self.angle.parameters)


def lower(circuit: QuantumCircuit, readout: Sequence[int]) -> Lowered:
    """Every parameterized rotation gets a slot of its own, so the two-term shift rule is exact for it."""
    steps = _merge(_reaching(_acting(_unroll(circuit)), readout))
    free = [step for step in steps if step.free]
    slots = iter(range(len(free)))
    gates = tuple(
        Gate(step.name, step.wires, 0.0, next(slots))
        if step.free
        else Gate(step.name, step.wires, None if step.angle is None else float(step.angle))
        for step in steps
    )
    return Lowered(gates, tuple(step.angle for step in free), tuple(step.merged for step in free))


def _unroll(circuit: QuantumCircuit) -> list[_Step]:
    if "measure" in circuit.count_ops():  # copying a circuit costs more than all the rest
        circuit = circuit.remove_final_measurements(inplace=False)
    basis = [*ROTATIONS, "cx"]
    if not set(circuit.count_ops()) <= set(basis):
        try:
            circuit = transpile(circuit, basis_gates=basis, optimization_level=1, seed_transpiler=0)
        except TranspilerError as error:
            raise InputError(f"The circuit cannot be written in rotations and CX gates: {error}") from None
    if len(circuit.data) > MAX_GATES:
        raise InputError(f"The circuit has {len(circuit.data):,} gates; the limit is {MAX_GATES:,}.")
    steps: list[_Step] = []
    touched: set[int] = set()
    for instruction in circuit.data:
        wires = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
        if instruction.name in basis:
            steps.append(_Step(instruction.name, wires, *instruction.params))
            touched.update(wires)
        elif instruction.name != "barrier" and (instruction.name != "reset" or wires[0] in touched):
            raise InputError(f"The circuit has a mid-circuit {instruction.name!r}. A model must be unitary.")
    return steps


def _acting(steps: list[_Step]) -> list[_Step]:
    """Drop the RZs and controls that meet a qubit still in |0⟩."""
    moved: set[int] = set()
    kept = []
    for step in steps:
        if step.wires[0] in moved or step.name in ("rx", "ry"):
            moved.update(step.wires)
            kept.append(step)
    return kept


def _reaching(steps: list[_Step], readout: Sequence[int]) -> list[_Step]:
    """Walk the read-out backwards, keeping for each wire the Paulis that it may hold.

    A gate that commutes with all of them cannot change the result.
    """
    paulis = {wire: {0, _Z} for wire in readout}
    kept = []
    for step in reversed(steps):
        held = [paulis.get(wire, {0}) for wire in step.wires]
        if step.name == "cx":
            if not any(p & _X for p in held[0]) and not any(p & _Z for p in held[1]):
                continue
            paulis[step.wires[0]] = {c ^ (t & _Z) for c in held[0] for t in held[1]}
            paulis[step.wires[1]] = {t ^ (c & _X) for c in held[0] for t in held[1]}
        else:
            axis = _AXIS[step.name]
            turning = held[0] - {0, axis}
            if not turning:
                continue
            stays, turns = _branches(step)
            paulis[step.wires[0]] = (
                (held[0] - turning) | (turning if stays else set()) | {p ^ axis for p in turning if turns}
            )
        kept.append(step)
    return kept[::-1]


def _branches(rotation: _Step) -> tuple[bool, bool]:
    """Whether the cosine, and the sine, of the angle can differ from 0."""
    if rotation.free:
        return True, True
    angle = abs(remainder(float(rotation.angle), pi))
    return not isclose(angle, pi / 2, abs_tol=1e-13), angle > 1e-13


def _merge(steps: list[_Step]) -> list[_Step]:
    """Join neighbouring rotations about one axis: an input and a weight then share their pulses."""
    last: dict[int, _Step] = {}
    kept = []
    for step in steps:
        step.merged = int(step.free)
        previous = last.get(step.wires[0])
        if step.name != "cx" and previous is not None and previous.name == step.name:
            previous.angle += step.angle
            previous.merged += step.merged
        else:
            last.update(dict.fromkeys(step.wires, step))
            kept.append(step)
    return kept
