"""Reduces any Qiskit circuit to the rotations and CXs that can affect its read-out.

See docs/reference/models.md.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import isclose, pi, remainder
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterExpression
from qiskit.exceptions import QiskitError

from hwqnn.arrays import Ints
from hwqnn.errors import InputError
from hwqnn.model.gates import ROTATIONS, Gate

MAX_GATES = 100_000
ON_PHYSICAL_QUBITS = "hwqnn: on physical qubits"  # a key of a circuit's metadata
_NO_EFFECT = ("barrier", "delay")

# A Pauli as two bits: I = 0, X = 1, Z = 2, Y = 3. Products are then XORs.
_X, _Z, _Y = 1, 2, 3
_AXIS = {"rx": _X, "rz": _Z, "ry": _Y}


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


def final_wires(circuit: QuantumCircuit) -> list[int]:
    """Where each qubit of the circuit as it was written ends up, after a transpiler's layout and routing."""
    if circuit.layout is None:
        return list(range(circuit.num_qubits))
    return circuit.layout.final_index_layout(filter_ancillas=True)


def busy_wires(circuit: QuantumCircuit) -> set[int]:
    """The wires that some gate acts on."""
    return {
        circuit.find_bit(qubit).index
        for step in circuit.data
        if step.name not in (*_NO_EFFECT, "measure")
        for qubit in step.qubits
    }


def as_written(circuit: QuantumCircuit, read: Sequence[int]) -> tuple[QuantumCircuit, tuple[int, ...]]:
    """A copy of `circuit` without a layout, and the new numbers of the wires `read`."""
    return (circuit.copy(), tuple(read)) if circuit.layout is None else without_idle_wires(circuit, read)


def wires_of(circuit: QuantumCircuit, readout: Sequence[int]) -> tuple[int, ...]:
    """The wires on which the qubits `readout` end."""
    ends = final_wires(circuit)
    if not set(readout) <= set(range(len(ends))):
        raise InputError(
            f"readout is {list(readout)}; expected qubits from 0 to {len(ends) - 1}, "
            "numbered as they were before any transpiling."
        )
    return tuple(ends[qubit] for qubit in readout)


def without_idle_wires(
    circuit: QuantumCircuit, read: Sequence[int]
) -> tuple[QuantumCircuit, tuple[int, ...]]:
    """A device-sized circuit on just the wires that it uses, and the new numbers of the wires `read`.

    Every wire starts in |0⟩, so numbering them by the qubits that end on them changes no result.
    """
    used = busy_wires(circuit) | set(read)
    order = dict.fromkeys([*final_wires(circuit), *range(circuit.num_qubits)])
    place = {wire: index for index, wire in enumerate(wire for wire in order if wire in used)}
    narrow = QuantumCircuit(len(place))
    narrow.add_bits(circuit.clbits)
    for step in circuit.data:
        wires = [circuit.find_bit(qubit).index for qubit in step.qubits]
        if step.name not in _NO_EFFECT and used.issuperset(wires):
            narrow.append(step.operation, [place[wire] for wire in wires], step.clbits)
    return narrow, tuple(place[wire] for wire in read)


def _unroll(circuit: QuantumCircuit) -> list[_Step]:
    if "measure" in circuit.count_ops():  # copying a circuit costs more than all the rest
        circuit = circuit.remove_final_measurements(inplace=False)
    basis = [*ROTATIONS, "cx"]
    if not set(circuit.count_ops()) <= set(basis):
        try:
            # A higher level would take swaps out, and leave the read-out on another wire.
            circuit = transpile(circuit, basis_gates=basis, optimization_level=1, seed_transpiler=0)
        except QiskitError as error:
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
        elif instruction.name not in _NO_EFFECT and (instruction.name != "reset" or wires[0] in touched):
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


def light_cones(lowered: Lowered, supports: Sequence[Iterable[int]]) -> Ints:
    """(outputs, K): the slots that can reach each output, in order and padded with −1.

    An output is any function of the bits that are read on the wires of its support.
    """
    steps = [
        _Step(name, wires, offset if slot is None else lowered.expressions[slot])
        for name, wires, offset, slot in lowered.gates
    ]
    cones: list[list[int]] = [[] for _ in supports]
    for gate, outputs in zip(lowered.gates, _reached(steps, supports), strict=True):
        while gate.slot is not None and outputs:
            last = outputs.bit_length() - 1
            cones[last].append(gate.slot)
            outputs ^= 1 << last
    table = np.full((len(cones), max(map(len, cones))), -1)
    for row, cone in zip(table, cones, strict=True):
        row[: len(cone)] = cone
    return table


def _reaching(steps: list[_Step], readout: Sequence[int]) -> list[_Step]:
    return [step for step, outputs in zip(steps, _reached(steps, [readout]), strict=True) if outputs]


def _reached(steps: list[_Step], supports: Sequence[Iterable[int]]) -> list[int]:
    """For each step, the outputs that it can change, as a bit mask.

    Each output is walked backwards, keeping for each wire the Paulis that it may hold. A gate that commutes
    with all of them cannot change that output.
    """
    # For each wire and Pauli, the outputs that may hold it. Any of them may hold the identity.
    holders: dict[int, list[int]] = defaultdict(lambda: [-1, 0, 0, 0])
    for output, wires in enumerate(supports):
        for wire in wires:
            holders[wire][_Z] |= 1 << output
    reached = []
    for step in reversed(steps):
        held = [holders[wire] for wire in step.wires]
        changed, after = _through_cx(*held) if step.name == "cx" else _through_rotation(step, *held)
        holders.update(zip(step.wires, after, strict=True))
        reached.append(changed)
    return reached[::-1]


def _through_cx(control: list[int], target: list[int]) -> tuple[int, list[list[int]]]:
    new_control, new_target = [0] * 4, [0] * 4
    for c, t in product(range(4), repeat=2):
        new_control[c ^ (t & _Z)] |= control[c] & target[t]
        new_target[t ^ (c & _X)] |= control[c] & target[t]
    return control[_X] | control[_Y] | target[_Z] | target[_Y], [new_control, new_target]


def _through_rotation(rotation: _Step, held: list[int]) -> tuple[int, list[list[int]]]:
    axis = _AXIS[rotation.name]
    first, second = {_X, _Y, _Z} - {axis}
    stays, turns = _branches(rotation)
    after = held.copy()
    for pauli, other in ((first, second), (second, first)):
        after[pauli] = (held[pauli] if stays else 0) | (held[other] if turns else 0)
    return held[first] | held[second], [after]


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
