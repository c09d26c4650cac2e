"""A native circuit in a Braket device's own gates, one pulse for each of ours.

A device without `rz` tracks each qubit's frame f, the sum of its rz angles so far. Since
Rx(θ)·Rz(f) = Rz(f)·PRx(θ, −f), a pulse runs at phase −f and the frame moves on. It passes through
`cz` and `zz` unchanged, and a measurement cannot see it.
"""

from collections.abc import Collection, Iterator
from math import pi
from typing import NamedTuple

from hwqnn.compiler.native import NativeCircuit
from hwqnn.model.gates import Gate

_RENAMED = {"cx": "cnot", "sx": "v", "rzz": "zz", "rxx": "xx"}
_FIXED_TURNS = {"sx": pi / 2, "x": pi}


class Angle(NamedTuple):
    """A turn is `offset` plus the angles in `slots`. A phase is minus that: its frame, undone."""

    offset: float = 0.0
    slots: tuple[int, ...] = ()
    is_phase: bool = False


class Instruction(NamedTuple):
    """A gate by its Braket name."""

    name: str
    qubits: tuple[int, ...]
    angles: tuple[Angle, ...] = ()


def folds_frames(native_gates: Collection[str]) -> bool:
    """A simulator lists no native gates, and takes any."""
    return bool(native_gates) and "rz" not in native_gates


def instructions(
    circuit: NativeCircuit, labels: tuple[int, ...], native_gates: Collection[str], first_slot: int = 0
) -> Iterator[Instruction]:
    """With wire i on `labels[i]`. A gate that has no native form keeps its name, for the checks to refuse."""
    frames = [Angle(is_phase=True)] * len(labels)
    for gate in circuit.gates:
        turn = Angle(gate.offset or 0.0, () if gate.slot is None else (first_slot + gate.slot,))
        if gate.name == "rz" and folds_frames(native_gates):
            frame = frames[gate.wires[0]]
            frames[gate.wires[0]] = Angle(frame.offset + turn.offset, frame.slots + turn.slots, is_phase=True)
            continue
        name, angles = _native_form(gate, turn, [frames[wire] for wire in gate.wires], native_gates)
        yield Instruction(name, tuple(labels[wire] for wire in gate.wires), angles)


def _native_form(
    gate: Gate, turn: Angle, phases: list[Angle], native_gates: Collection[str]
) -> tuple[str, tuple[Angle, ...]]:
    if gate.name in _FIXED_TURNS:
        turn = Angle(_FIXED_TURNS[gate.name])
    if gate.name in ("rx", *_FIXED_TURNS) and "prx" in native_gates:
        return "prx", (turn, *phases)
    if gate.name in _FIXED_TURNS and "gpi2" in native_gates:
        return "gpi" if gate.name == "x" else "gpi2", (*phases,)
    if gate.name in _FIXED_TURNS and "rx" in native_gates:
        return "rx", (turn,)
    if gate.name == "rxx" and "ms" in native_gates:
        return "ms", (*phases, turn)
    return _RENAMED.get(gate.name, gate.name), () if gate.offset is None else (turn,)
