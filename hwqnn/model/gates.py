"""The flat gate list that models and compiled circuits share."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from qiskit import QuantumCircuit

from hwqnn.errors import InputError

ROTATIONS = ("rx", "ry", "rz")
_FIXED = ("id", "x", "y", "z", "h", "s", "sdg", "sx", "sxdg")
_TWO_QUBIT = ("cx", "cz", "ecr", "swap", "iswap", "rxx", "rzz")
# A gate's name may come from a stored file, so only these methods of a circuit can be called.
_APPENDABLE = frozenset((*ROTATIONS, *_FIXED, *_TWO_QUBIT, "barrier", "delay"))


class Gate(NamedTuple):
    """A gate by its Qiskit name. One that takes an angle turns by `offset + angles[slot]`."""

    name: str
    wires: tuple[int, ...]
    offset: float | None = None  # None for a gate without an angle
    slot: int | None = None  # None for a fixed angle


def append_gates(
    circuit: QuantumCircuit, gates: Iterable[Gate], angles: Any, qubits: Sequence[int] | None = None
) -> None:
    """Append `gates` with `angles` (numbers or parameters), wire i going to `qubits[i]`."""
    for name, wires, offset, slot in gates:
        if name not in _APPENDABLE:
            raise InputError(f"{name!r:.40} is not a gate that hwqnn uses. The stored circuit is damaged.")
        turn = [] if offset is None else [offset]
        if slot is not None:
            turn = [angles[slot] + offset if offset else angles[slot]]
        getattr(circuit, name)(*turn, *(wires if qubits is None else [qubits[wire] for wire in wires]))
