"""The exact mean of any parity of a wide, shallow circuit, from the tensor network of its light cone.

The tensors are Qiskit's Pauli transfer matrices of the gates and of Aer's channels. Going back from the
measurement, each wire keeps the subspace of operators that can occur on it, and a step on wires that hold
only the identity is left out. So gates that commute, such as a layer of CZs, widen a cone by one qubit.
Nothing is truncated. The twin sums Pauli strings instead, and shares none of this.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.simulated.batched import rotation_terms, transfer_matrix
from hwqnn.backends.simulated.contraction import Network, Tensor, waves_of
from hwqnn.backends.simulated.steps import Step
from hwqnn.model.gates import Gate
from hwqnn.model.readout import Subsets, bits_of

MOST_PRODUCTS = 1e9  # for one parity at one row, which then takes a tenth of a second
_SECONDS_A_PRODUCT = 2e-10  # from benchmarks/offline_limits.py
_ROUNDING = 1e-13  # a smaller singular value is taken for 0
_ANGLES_AT_ONCE = 1 << 20
# Subspaces of one wire's operators are known by number. The identity's comes first.
_IDENTITY = 0


@dataclass(eq=False)
class _Block:
    """An entangler with its noise, or all that a wire does between two, split at each free angle."""

    wires: tuple[int, ...]
    matrix: Floats  # (out, in); with a slot, the three terms of (1, cos θ, sin θ)
    slot: int | None = None
    is_first: bool = False  # it takes its wire's |0⟩, so `in` has one entry


class _Narrowed(NamedTuple):
    """A block between subspaces. Each wire has a tensor of (out, in, the bond or the angle's wave)."""

    before: tuple[int, ...]  # each wire's subspace
    tensors: tuple[Floats, ...]


class Cones:
    """`steps` from |0…0⟩, and then a measurement of the wires `readout` with each one's `misreads`."""

    def __init__(self, steps: Sequence[Step], readout: Sequence[int], misreads: Floats) -> None:
        self._steps = steps
        self._readout = readout
        self._misreads = misreads
        self._bases = [np.eye(4)[:, :1], np.eye(4)]
        self._subspaces = {_projector(basis): number for number, basis in enumerate(self._bases)}
        self._narrowed: dict[tuple[int, tuple[int, ...]], _Narrowed] = {}
        self._networks: dict[tuple[object, ...], Network] = {}
        self._pieces: dict[int, list[Network]] = {}

    def row_seconds(self, subsets: Subsets, most: float) -> float:
        """About how long a row takes; infinite once that passes `most`, or a cone passes `MOST_PRODUCTS`."""
        used = set()
        seconds = 0.0
        for subset in sorted(subsets, key=int.bit_count, reverse=True):
            for network in self._pieces_of(subset):
                seconds += 0.0 if network in used else _SECONDS_A_PRODUCT * network.products
                used.add(network)
                if seconds > most or network.products > MOST_PRODUCTS:
                    return np.inf
        return seconds

    def means(self, angles: Floats, subsets: Subsets) -> Floats:
        """⟨Π(−1)^bit⟩ over the read bits of each subset: (rows, subsets) at angles (rows, slots)."""
        found = np.ones((len(subsets), len(angles)))
        size = max(64, _ANGLES_AT_ONCE // max(angles.shape[1], len(subsets)))
        for start in range(0, len(angles), size):
            waves = waves_of(angles[start : start + size])
            values: dict[Network, Floats] = {}
            for mean, subset in zip(found[:, start : start + size], subsets, strict=True):
                for network in self._pieces_of(subset):
                    if network not in values:
                        values[network] = network.values(waves)[: len(mean)]
                    mean *= values[network]
        return found.T

    @cached_property
    def _blocks(self) -> list[_Block]:
        blocks = [_Block((wire,), np.array([[1.0], [0], [0], [1]]), None, True) for wire in self._wires]
        last = {block.wires[0]: block for block in blocks}
        for step in self._steps:
            block = last[step.wires[0]]
            if len(step.wires) == 2:
                if block is not last[step.wires[1]]:
                    block = last[step.wires[0]] = last[step.wires[1]] = _Block(step.wires, np.eye(16))
                    blocks.append(block)
            elif isinstance(step, Gate) and _opens_a_block(step, block):
                block = last[step.wires[0]] = _Block(step.wires, np.eye(4))
                blocks.append(block)
            inside = step._replace(wires=tuple(map(block.wires.index, step.wires)))
            if isinstance(inside, Gate) and inside.slot is not None:
                block.slot = inside.slot
                block.matrix = rotation_terms(inside._replace(slot=None), 1) @ block.matrix
            else:
                block.matrix = transfer_matrix(inside, len(block.wires)) @ block.matrix
        return blocks

    @property
    def _wires(self) -> list[int]:
        return sorted({*self._readout, *(wire for step in self._steps for wire in step.wires)})

    def _pieces_of(self, subset: int) -> list[Network]:
        """The networks whose product is the mean. Far-apart qubits have their own, which others share."""
        if subset not in self._pieces:
            tensors, names = self._cone(subset)
            self._pieces[subset] = []
            for piece in _pieces(tensors):
                key = tuple(names[at] for at in piece)
                if key not in self._networks:
                    self._networks[key] = Network([tensors[at] for at in piece])
                self._pieces[subset].append(self._networks[key])
        return self._pieces[subset]

    def _cone(self, subset: int) -> tuple[list[Tensor], list[object]]:
        """The tensors of a parity, and a name for each that is the same wherever it occurs."""
        tensors = []
        names: list[object] = []
        new_leg = count()
        held = {}  # the open leg and the subspace of each wire that has more than the identity
        for bit in bits_of(subset):
            zero, one = self._misreads[bit]
            observable = np.array([one - zero, 0, 0, 1 - zero - one])
            leg, subspace = next(new_leg), self._subspace(np.eye(4)[:, [0, 3]])
            held[self._readout[bit]] = leg, subspace
            tensors.append(_tensor((leg,), observable @ self._bases[subspace]))
            names.append(bit)
        for at in reversed(range(len(self._blocks))):
            block = self._blocks[at]
            if block.wires[0] not in held and block.wires[-1] not in held:
                continue
            legs, after = zip(*(held.pop(wire, (-1, _IDENTITY)) for wire in block.wires), strict=True)
            if (at, after) not in self._narrowed:
                self._narrowed[at, after] = self._narrow(block, after)
            third = next(new_leg)
            for wire, out, before, values in zip(block.wires, legs, *self._narrowed[at, after], strict=True):
                leg = next(new_leg)
                if before != _IDENTITY:
                    held[wire] = leg, before
                tensors.append(_tensor((out, leg, third), values))
                names.append((at, after, wire))
            if block.slot is not None:
                tensors.append(Tensor((third,), None, block.slot))
                names.append(None)
        return tensors, names

    def _narrow(self, block: _Block, after: tuple[int, ...]) -> _Narrowed:
        bases = [self._bases[subspace] for subspace in after]
        if len(after) == 1:
            terms = np.einsum("io,tij->ojt", bases[0], block.matrix.reshape(-1, *block.matrix.shape[-2:]))
            if block.is_first:
                return _Narrowed((_IDENTITY,), (terms,))
            before = self._span(terms, 1)
            return _Narrowed((before,), (self._bases[before].T @ terms,))
        # In Qiskit's order, the first wire is the lower index.
        whole = np.einsum("Bd,Ac,BAba->cadb", *bases[::-1], block.matrix.reshape(4, 4, 4, 4))
        first, second = self._span(whole, 1), self._span(whole, 3)
        whole = np.einsum("cadb,ai,bj->cidj", whole, self._bases[first], self._bases[second])
        left, weights, right = np.linalg.svd(whole.reshape(whole.shape[0] * whole.shape[1], -1))
        bond = max(1, np.count_nonzero(weights > _ROUNDING))
        halves = left[:, :bond] * weights[:bond], right[:bond].T
        return _Narrowed(
            (first, second),
            (halves[0].reshape(*whole.shape[:2], bond), halves[1].reshape(*whole.shape[2:], bond)),
        )

    def _span(self, tensor: Floats, axis: int) -> int:
        """The subspace that a tensor's vectors along `axis` lie in."""
        vectors, weights, _ = np.linalg.svd(np.moveaxis(tensor, axis, 0).reshape(4, -1), full_matrices=False)
        return self._subspace(vectors[:, : max(1, np.count_nonzero(weights > _ROUNDING))])

    def _subspace(self, basis: Floats) -> int:
        number = self._subspaces.setdefault(_projector(basis), len(self._bases))
        if number == len(self._bases):
            self._bases.append(basis)
        return number


def _opens_a_block(gate: Gate, last: _Block) -> bool:
    """Noise joins the block before it. A pulse after an entangler would hide that the entanglers commute."""
    return len(last.wires) == 2 or (gate.slot is not None and last.slot is not None)


def _projector(basis: Floats) -> bytes:
    return ((basis @ basis.T).round(12) + 0.0).tobytes()  # + 0.0 clears the sign of −0.0


def _tensor(legs: tuple[int, ...], values: Floats) -> Tensor:
    """Without the legs that have one entry, which join nothing."""
    kept = tuple(leg for leg, size in zip(legs, values.shape, strict=True) if size > 1)
    return Tensor(kept, values.squeeze())


def _pieces(tensors: list[Tensor]) -> list[list[int]]:
    """Each connected part, in the order of a walk along the legs, so that like cones are listed alike."""
    ends = defaultdict(list)
    for at, tensor in enumerate(tensors):
        for leg in tensor.legs:
            ends[leg].append(at)
    seen = set()
    pieces = []
    for first in range(len(tensors)):
        if first not in seen:
            seen.add(first)
            pieces.append([first])
            for at in pieces[-1]:
                for other in (end for leg in tensors[at].legs for end in ends[leg] if end not in seen):
                    seen.add(other)
                    pieces[-1].append(other)
    return pieces
