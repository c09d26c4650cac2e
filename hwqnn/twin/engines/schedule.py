"""Orders blocks so that few qubits are in the state at once.

A qubit joins the state at its first gate and is traced out after its last. Run as a diagonal
wave, a chain of any length with L entangling layers never holds more than L + 1 qubits.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Ints

GROW, BLOCK, TRACE = range(3)
_SHAPES_KEPT = 32  # the copies of a circuit, under any noise, share a few shapes


class Operation(NamedTuple):
    kind: int
    subject: int  # a wire, or the index of a block
    live: tuple[int, ...]  # the wires in the state beforehand, least significant first


def schedule(pairs: Sequence[tuple[int, ...]], readout: Collection[int]) -> Sequence[Operation]:
    """The cheaper of the written order and the wave order. Only the read-outs stay to the end."""
    return _cheaper_order(tuple(pairs), frozenset(readout))


@lru_cache(maxsize=_SHAPES_KEPT)
def _cheaper_order(pairs: tuple[tuple[int, ...], ...], readout: frozenset[int]) -> tuple[Operation, ...]:
    orders = [list(range(len(pairs))), wave_order(pairs)]
    return min((tuple(_operations(pairs, order, readout)) for order in orders), key=work)


def work(operations: Sequence[Operation]) -> int:
    return sum(4 ** len(operation.live) for operation in operations)


def _operations(
    pairs: Sequence[tuple[int, ...]], order: list[int], readout: Collection[int]
) -> Iterator[Operation]:
    last = {wire: index for index in order for wire in pairs[index]}
    live: tuple[int, ...] = ()
    for index in order:
        for wire in pairs[index]:
            if wire not in live:
                yield Operation(GROW, wire, live)
                live = (*live, wire)
        yield Operation(BLOCK, index, live)
        for wire in pairs[index]:
            if last[wire] == index and wire not in readout:
                yield Operation(TRACE, wire, live)
                live = tuple(other for other in live if other != wire)


def wave_order(pairs: Sequence[tuple[int, ...]]) -> list[int]:
    """Again and again, finish the wire whose past brings in the fewest new wires."""
    past_wires: dict[int, int] = {}  # both as bit sets
    past_blocks: dict[int, int] = {}
    for index, (a, b) in enumerate(pairs):
        past_wires[a] = past_wires[b] = past_wires.get(a, 0) | past_wires.get(b, 0) | 2 << a + 1 | 2 << b + 1
        past_blocks[a] = past_blocks[b] = past_blocks.get(a, 0) | past_blocks.get(b, 0) | 1 << index
    order: list[int] = []
    started = done = 0
    while past_wires:
        wire = min(
            past_wires, key=lambda w: ((past_wires[w] & ~started).bit_count(), past_blocks[w].bit_count())
        )
        due = past_blocks[wire] & ~done
        order += [index for index, bit in enumerate(reversed(f"{due:b}")) if bit == "1"]
        started |= past_wires.pop(wire)
        done |= due
    return order


# Up to this many registers (64 MB), keeping every state beats computing some twice.
KEEP_ALL = 1 << 21


class Tape(NamedTuple):
    steps: Ints  # rows of (operation, source, target, stored state or −1)
    forward_steps: int
    registers: int


def forward_tape(sizes: list[int]) -> Tape:
    """`sizes[i]` is the size of the state before operation i; the last is the final state's."""
    widest = max(sizes)
    steps = [(at, at % 2 * widest, (at + 1) % 2 * widest, -1) for at in range(len(sizes) - 1)]
    return Tape(np.array(steps), len(steps), 2 * widest)


def gradient_tape(sizes: list[int]) -> Tape:
    """Forwards, then backwards. Memory grows as the square root of the depth.

    The observable starts at address 0 and alternates between two buffers. Each segment's first
    state is kept; its others share their room with the other segments.
    """
    widest, count = max(sizes), len(sizes) - 1
    room = KEEP_ALL if sum(sizes) <= KEEP_ALL else isqrt(sum(sizes) * widest)
    segments: list[list[int]] = []
    filled = 0
    for at in range(count):
        filled += sizes[at]
        if not segments or filled > room:
            segments.append([])
            filled = 0
        segments[-1].append(at)
    address, end = {}, 2 * widest
    for at in [*(segment[0] for segment in segments), count]:
        address[at], end = end, end + sizes[at] + sizes[at] % 2
    for segment in segments:
        starts = np.cumsum([end, *(sizes[at] for at in segment[1:])])
        address.update(zip(segment[1:], starts.tolist(), strict=False))
    forward = [(at, address[at], address[at + 1], -1) for at in range(count)]
    backward = []
    for segment in reversed(segments):
        if len(segments) > 1:
            backward += [forward[at] for at in segment[:-1]]
        for at in reversed(segment):
            side = (count - 1 - at) % 2
            backward.append((at, side * widest, (1 - side) * widest, address[at]))
    return Tape(np.array(forward + backward), count, max(address[at] + sizes[at] for at in address))
