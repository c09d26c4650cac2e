"""Applies a circuit's gates and channels to many rows of angles at once, on few qubits at a time.

Aer's simulator copies the circuit for each row, which takes far longer than the arithmetic, and it
holds every qubit throughout. Here the same operations are Qiskit's Pauli transfer matrices. A qubit
joins the state at its first gate and leaves after its last, so a long chain stays narrow.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache, reduce
from math import ceil, pi, prod
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import PTM

from hwqnn.arrays import Floats
from hwqnn.backends.simulated.steps import Channel, Step
from hwqnn.model.gates import Gate, append_gates

_MOST_SLOTS = 3  # in one block, which has 3^slots terms
_NUMBERS_AT_ONCE = 1 << 16  # the rows in hand stay in the processor's cache

# In the basis I, X, Y, Z: the identity, the state |0⟩, the trace, and the probabilities of 0 and 1.
_KEEP = np.eye(4)
_ZERO = np.array([[1.0], [0.0], [0.0], [1.0]])
_TRACE = np.array([[1.0, 0.0, 0.0, 0.0]])
_MEASURE = np.array([[0.5, 0.0, 0.0, 0.5], [0.5, 0.0, 0.0, -0.5]])


class _Group(NamedTuple):
    """Steps that follow each other on one pair of wires, or on a wire that meets no other."""

    wires: tuple[int, ...]
    steps: list[Step]


class _Block(NamedTuple):
    """The transfer matrix Σ w_t · terms[t], where w = ⊗ (1, cos θ, sin θ) over the angles θ in `slots`."""

    wires: tuple[int, ...]  # in Qiskit's order: the last is the highest index
    slots: tuple[int, ...]
    terms: Floats
    sizes: tuple[int, ...]  # of each wire afterwards: 4, or 2 once measured, or 1 once traced out


class BatchedCircuit:
    """`steps` from |0…0⟩, and then a perfect measurement of the wires `readout`.

    Attributes:
        size: The most numbers that a row's state holds. A qubit multiplies it by 4, or by 2 once measured.
        row_seconds: About how long a row takes. Like `size`, it is known before any matrix is built.
    """

    def __init__(self, steps: Sequence[Step], readout: tuple[int, ...]) -> None:
        self._readout = readout
        self._groups = _narrow_order(_grouped(steps, readout))
        self._last = {wire: at for at, group in enumerate(self._groups) for wire in group.wires}
        self.size = 1
        self.row_seconds = 0.0
        held: dict[int, int] = {}
        for at, group in enumerate(self._groups):
            held.update(dict.fromkeys(group.wires, 4))
            size = prod(held.values())
            slots = sum(isinstance(step, Gate) and step.slot is not None for step in group.steps)
            self.size = max(self.size, size)
            self.row_seconds += max(1, ceil(slots / _MOST_SLOTS)) * (4e-7 + 1.5e-9 * min(size, 4**32))
            held.update({wire: len(self._end(wire, at)) for wire in group.wires})

    def probabilities(self, angles: Floats) -> Floats:
        """(rows, outcomes) at angles (rows, slots). Bit r of an outcome is read-out r."""
        rows = max(1, _NUMBERS_AT_ONCE // max(256, self.size))
        return np.concatenate([self._run(angles[at : at + rows]) for at in range(0, len(angles), rows)])

    def _end(self, wire: int, group: int) -> np.ndarray:
        if self._last[wire] > group:
            return _KEEP
        return _MEASURE if wire in self._readout else _TRACE

    @cached_property
    def _blocks(self) -> list[_Block]:
        blocks: list[_Block] = []
        started: set[int] = set()
        for at, (wires, steps) in enumerate(self._groups):
            slots: tuple[int, ...] = ()
            terms = reduce(np.kron, [_KEEP if wire in started else _ZERO for wire in wires[::-1]])[None]
            started.update(wires)
            for step in steps:
                step = step._replace(wires=tuple(map(wires.index, step.wires)))
                if isinstance(step, Channel) or step.slot is None:
                    terms = transfer_matrix(step, len(wires)) @ terms
                    continue
                if len(slots) == _MOST_SLOTS:
                    blocks.append(_Block(wires, slots, terms, (4,) * len(wires)))
                    slots = ()
                    terms = np.eye(4 ** len(wires))[None]
                slots += (step.slot,)
                turned = rotation_terms(step._replace(slot=None), len(wires)) @ terms[:, None]
                terms = turned.reshape(-1, *terms.shape[1:])
            ends = [self._end(wire, at) for wire in wires]
            blocks.append(_Block(wires, slots, reduce(np.kron, ends[::-1]) @ terms, tuple(map(len, ends))))
        return blocks

    def _run(self, angles: Floats) -> Floats:
        rows = len(angles)
        waves = np.stack([np.ones_like(angles.T), np.cos(angles.T), np.sin(angles.T)], axis=-1)
        state: np.ndarray = np.ones(rows)
        held: list[int] = []  # the wire of each axis after the first
        for wires, slots, terms, sizes in self._blocks:
            weights = np.ones((rows if slots else 1, 1))
            for slot in slots:
                weights = (weights[:, :, None] * waves[slot][:, None]).reshape(rows, -1)
            matrix = (weights @ terms.reshape(len(terms), -1)).reshape(-1, *terms.shape[1:])
            front = [1 + held.index(wire) for wire in wires[::-1] if wire in held]
            back = [axis for axis in range(1, state.ndim) if axis not in front]
            kept = {wire: size for wire, size in zip(wires[::-1], sizes[::-1], strict=True) if size > 1}
            shape = (rows, *kept.values(), *(state.shape[axis] for axis in back))
            state = state.transpose(0, *front, *back).reshape(rows, terms.shape[-1], -1)
            state = (matrix @ state).reshape(shape)
            held = [*kept, *(held[axis - 1] for axis in back)]
        return state.transpose(0, *(1 + held.index(wire) for wire in self._readout[::-1])).reshape(rows, -1)


def _grouped(steps: Sequence[Step], readout: tuple[int, ...]) -> list[_Group]:
    """The steps that a read-out depends on. One on a single wire goes with a pair's next, or last, step."""
    needed = set(readout)
    kept = []
    for step in reversed(steps):
        if needed.intersection(step.wires):
            needed.update(step.wires)
            kept.append(step)
    groups: list[_Group] = []
    last: dict[int, _Group] = {}
    waiting: dict[int, list[Step]] = {wire: [] for wire in sorted(needed)}
    for step in reversed(kept):
        if len(step.wires) == 1:
            waiting[step.wires[0]].append(step)
            continue
        first, second = step.wires
        if first not in last or last[first] is not last.get(second):
            groups.append(_Group(step.wires, []))
            last[first] = last[second] = groups[-1]
        last[first].steps.extend([*waiting[first], *waiting[second], step])
        waiting.update({first: [], second: []})
    for wire, rest in waiting.items():
        if wire in last:
            last[wire].steps.extend(rest)
        else:
            groups.append(_Group((wire,), rest))
    return groups


def _narrow_order(groups: list[_Group]) -> list[_Group]:
    """An order that keeps the state small: it always finishes the wire that needs the fewest new wires."""
    last: dict[int, int] = {}
    before: dict[int, list[int]] = {}
    past: dict[int, frozenset[int]] = {}  # the wires that each wire depends on
    for at, (wires, _) in enumerate(groups):
        before[at] = [last[wire] for wire in wires if wire in last]
        past.update(dict.fromkeys(wires, frozenset(wires).union(*(past.get(wire, ()) for wire in wires))))
        last.update(dict.fromkeys(wires, at))
    order: list[int] = []
    started: set[int] = set()
    while past:
        wire = min(past, key=lambda wire: len(past[wire] - started))
        started |= past.pop(wire)
        stack = [last[wire]]
        found = []
        while stack:
            if (at := stack.pop()) in before:
                found.append(at)
                stack += before.pop(at)
        order += sorted(found)
    return [groups[at] for at in order]


@lru_cache(maxsize=1024)
def rotation_terms(gate: Gate, width: int) -> Floats:
    """A, B and C in A + B cos θ + C sin θ, the transfer matrix of `gate` turned further by θ."""
    none, quarter, half = (
        transfer_matrix(gate._replace(offset=(gate.offset or 0.0) + turn), width) for turn in (0, pi / 2, pi)
    )
    mean = (none + half) / 2
    return np.array([mean, none - mean, quarter - mean])


@lru_cache(maxsize=8192)
def transfer_matrix(step: Step, width: int) -> np.ndarray:
    """The transfer matrix of a fixed step, among `width` wires."""
    if len(step.wires) < width:
        alone = transfer_matrix(step._replace(wires=(0,)), 1)
        return np.kron(alone, _KEEP) if step.wires[0] else np.kron(_KEEP, alone)
    if step.wires == (1, 0):
        turned = transfer_matrix(step._replace(wires=(0, 1)), 2)
        return turned.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
    if isinstance(step, Channel):
        return np.array(PTM(step.superop).data.real)
    circuit = QuantumCircuit(width)
    append_gates(circuit, [step], ())
    return np.array(PTM(circuit).data.real)
