"""Contracts a tensor network to one number for each row of angles, several rows in each instruction."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.simulated.ordering import contraction_order
from hwqnn.twin.engines.lanes import LANES, advance, aligned, floats, inline, kernel, padded, spread, step

Legs = tuple[int, ...]


class Tensor(NamedTuple):
    """Fixed `values` with an axis for each leg, or else the wave (1, cos θ, sin θ) of the angle in `slot`."""

    legs: Legs
    values: Floats | None
    slot: int = -1


class Network:
    """Tensors in one piece, in which every leg joins two.

    Attributes:
        products: The multiplications that a row takes, overheads included.
    """

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        number: dict[int, int] = {}
        sizes = []
        for tensor in tensors:
            shape = (3,) if tensor.values is None else tensor.values.shape
            for leg, size in zip(tensor.legs, shape, strict=False):
                if leg not in number:
                    number[leg] = len(number)
                    sizes.append(size)
        legs = tuple(tuple(number[leg] for leg in tensor.legs) for tensor in tensors)
        self._plan = _plan(legs, tuple(sizes), tuple(tensor.values is None for tensor in tensors))
        self._fixed = np.concatenate([t.values.ravel() for t in tensors if t.values is not None])
        self._slots = np.array([t.slot for t in tensors if t.values is None], dtype=np.int64)
        self.products = self._plan.products

    def values(self, waves: Floats) -> Floats:
        """One for each row of `waves_of(angles)`, the rows that fill up its last block included."""
        program = self._plan.program
        found = np.empty((waves.shape[1], LANES))
        memory = np.empty(padded(program.size))
        _contract(*program[:-1], self._fixed, self._slots, waves, memory, found)
        return found.ravel()


def waves_of(angles: Floats) -> Floats:
    """The cosines and sines of (rows, slots), as (slots, blocks of rows, 2, rows of a block)."""
    rows, slots = angles.shape
    blocks = -(-rows // LANES)
    filled = np.pad(angles.T, ((0, 0), (0, blocks * LANES - rows))).reshape(slots, blocks, LANES)
    return np.ascontiguousarray(np.stack([np.cos(filled), np.sin(filled)], axis=2))


class _Program(NamedTuple):
    """Memory holds the fixed tensors, then the waves, and then products.

    A product is C[m, n] = Σ A[m, k]·B[n, k]. Its line gives where A, B and C lie, the counts of m, n and k,
    and where its four lists start in `offsets`: those of each m and each k in A, and of each n and k in B.
    """

    once: Ints
    each_row: Ints
    offsets: np.ndarray
    result: int
    size: int


class _Plan:
    """How to contract every network of one shape."""

    def __init__(self, legs: tuple[Legs, ...], sizes: tuple[int, ...], varies: tuple[bool, ...]) -> None:
        self._legs = legs
        self._sizes = sizes
        self._varies = varies
        self._factors, self.products = contraction_order(legs, sizes, varies)

    @cached_property
    def program(self) -> _Program:
        legs = dict(enumerate(self._legs))
        varies = dict(enumerate(self._varies))
        place = {}
        end = 0
        for tensor in sorted(legs, key=varies.__getitem__):
            place[tensor] = end
            end += self._size(legs[tensor])
        free: dict[int, list[int]] = defaultdict(list)  # by size
        lines: dict[bool, list[list[int]]] = {False: [], True: []}
        offsets: list[Ints] = []
        listed = 0
        for product in self._depth_first():
            a, b = sorted(self._factors[product - len(self._legs)], key=lambda t: -self._size(legs[t]))
            shared = tuple(leg for leg in legs[a] if leg in legs[b])
            own = [tuple(leg for leg in legs[factor] if leg not in shared) for factor in (a, b)]
            legs[product] = own[0] + own[1]
            varies[product] = varies[a] or varies[b]
            size = self._size(legs[product])
            if varies[product] and free[size]:
                place[product] = free[size].pop()
            else:
                place[product] = end
                end += size
            for factor in (a, b):
                if varies[factor] and factor >= len(self._legs):
                    free[self._size(legs[factor])].append(place[factor])
            counts = [self._size(part) for part in (*own, shared)]
            lines[varies[product]].append([place[a], place[b], place[product], *counts, listed])
            for factor, part in ((a, own[0]), (a, shared), (b, own[1]), (b, shared)):
                offsets.append(self._offsets(legs[factor], part))
                listed += len(offsets[-1])
        once, each_row = (np.array(lines[kind], dtype=np.int64).reshape(-1, 7) for kind in (False, True))
        joined = np.concatenate([np.empty(0), *offsets]).astype(np.uint32)
        return _Program(once, each_row, joined, place[len(legs) - 1], end)

    def _depth_first(self) -> list[int]:
        """The products, each soon after its factors, while those are in the processor's cache."""
        count = len(self._legs)
        order = []
        stack = [2 * count - 2]
        while stack:
            if (tensor := stack.pop()) >= count:
                order.append(tensor)
                stack += self._factors[tensor - count].tolist()
        return order[::-1]

    def _size(self, legs: Legs) -> int:
        return prod(self._sizes[leg] for leg in legs)

    def _offsets(self, legs: Legs, part: Legs) -> Ints:
        """Where each entry over the legs `part` lies in a tensor that has `legs`."""
        found = np.zeros(1, dtype=np.int64)
        for leg in part:
            stride = self._size(legs[legs.index(leg) + 1 :])
            found = (found[:, None] + stride * np.arange(self._sizes[leg])).ravel()
        return found


# The outputs of a lattice have few shapes, and a device that drifts keeps them all.
_plan = lru_cache(maxsize=4096)(_Plan)


@step
def _multiply(lines: Ints, offsets: Any, memory: Any) -> None:
    """Four m and two n at a time, so that eight sums stay in registers. A ragged end repeats the last."""
    for line in range(len(lines)):
        a, b, c = advance(memory, lines[line, 0]), advance(memory, lines[line, 1]), lines[line, 2]
        ms, ns, ks = lines[line, 3], lines[line, 4], lines[line, 5]
        a_rows = np.uint64(lines[line, 6])
        a_inner = a_rows + np.uint64(ms)
        b_rows = a_inner + np.uint64(ks)
        b_inner = b_rows + np.uint64(ns)
        for m0 in range(0, ms, 4):
            m1, m2, m3 = min(m0 + 1, ms - 1), min(m0 + 2, ms - 1), min(m0 + 3, ms - 1)
            a0, a1 = _row(a, offsets, a_rows, m0), _row(a, offsets, a_rows, m1)
            a2, a3 = _row(a, offsets, a_rows, m2), _row(a, offsets, a_rows, m3)
            for n in range(0, ns, 2):
                b0 = _row(b, offsets, b_rows, n)
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = spread(0.0)
                if n + 1 < ns:
                    b1 = _row(b, offsets, b_rows, n + 1)
                    for k in range(ks):
                        i, j = offsets[a_inner + np.uint64(k)], offsets[b_inner + np.uint64(k)]
                        x, y = b0[j], b1[j]
                        s0, s1, s2, s3 = s0 + a0[i] * x, s1 + a1[i] * x, s2 + a2[i] * x, s3 + a3[i] * x
                        t0, t1, t2, t3 = t0 + a0[i] * y, t1 + a1[i] * y, t2 + a2[i] * y, t3 + a3[i] * y
                    out = advance(memory, c + n + 1)
                    out[m0 * ns], out[m1 * ns], out[m2 * ns], out[m3 * ns] = t0, t1, t2, t3
                else:
                    for k in range(ks):
                        i, x = offsets[a_inner + np.uint64(k)], b0[offsets[b_inner + np.uint64(k)]]
                        s0, s1, s2, s3 = s0 + a0[i] * x, s1 + a1[i] * x, s2 + a2[i] * x, s3 + a3[i] * x
                out = advance(memory, c + n)
                out[m0 * ns], out[m1 * ns], out[m2 * ns], out[m3 * ns] = s0, s1, s2, s3


@inline
def _row(tensor: Any, offsets: Any, first: int, index: int) -> Any:
    return advance(tensor, np.int64(offsets[first + np.uint64(index)]))


@kernel
def _contract(
    once: Ints,
    each_row: Ints,
    offsets: np.ndarray,
    result: int,
    fixed: Floats,
    slots: Ints,
    waves: Floats,
    space: Floats,
    found: Floats,
) -> None:
    memory = aligned(space)
    numbers = floats(memory)
    for at in range(len(fixed)):
        memory[at] = spread(fixed[at])
    for at in range(len(slots)):
        memory[len(fixed) + 3 * at] = spread(1.0)
    _multiply(once, offsets, memory)
    for block in range(len(found)):
        for at in range(len(slots)):
            cosine = (len(fixed) + 3 * at + 1) * LANES
            for lane in range(LANES):
                numbers[cosine + lane] = waves[slots[at], block, 0, lane]
                numbers[cosine + LANES + lane] = waves[slots[at], block, 1, lane]
        _multiply(each_row, offsets, memory)
        for lane in range(LANES):
            found[block, lane] = numbers[result * LANES + lane]
