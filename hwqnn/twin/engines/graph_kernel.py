"""The inner loops that propagate a Pauli string backwards, once, and record how its terms arise.

A string has two bits for each wire of its light cone. Equal strings are merged after every step, so the
record is a graph, which is far smaller than the list of its paths. An edge is a row (target, source, factor,
sign), and node 0 is the observable. A factor's *power* is its mean square, and a node's is the sum over the
paths that reach it of the product of their factors' powers.
"""

from typing import Any

import numpy as np

from hwqnn.twin.engines.lanes import allocating, bit_count, inline
from hwqnn.twin.engines.steps import NO_WIRE

TARGET, SOURCE, FACTOR, SIGN = range(4)
WIRES_A_WORD = 31
# A string's powers: of its recorded paths, of its dropped ones, and of all with `overlap` for `power`.
_RECORDED, _DROPPED, _OVERLAP = range(3)
_LOW_BITS = int("01" * WIRES_A_WORD, 2)
_MIXER = 0x1E3779B97F4A7C15  # odd, with well-mixed bits
_GOLDEN = 0.6180339887498949  # its multiples spread evenly over a unit interval
# Each wire on which a string is not I makes it about this much likelier to end on an X or a Y, and vanish.
_SURVIVAL = 0.5
_STRINGS_A_SCOUT = 4
_FEWEST_STRINGS = 128  # fewer would leave too few scouts to reach the start
_MOST_STRINGS = 1 << 16  # more would not fit the processor's cache


@allocating
def acting_steps(wires: Any, before: Any, factor: Any, sign: Any, power: Any, unit: Any, held: Any) -> Any:
    """Rows (step, first wire, second wire), last step first, for the steps that can change a string.

    `held` has a bit for each Pauli that a wire may hold. A wire that stays I is left out of its step.
    """
    found = np.empty((len(wires), 3), np.int64)
    count = 0
    for step in range(len(wires) - 1, -1, -1):
        a, b = wires[step, 0], wires[step, 1]
        if held[a] == 1 and held[b] == 1:
            continue
        first = second = 0
        acts = False
        for pair in range(16):
            if held[a] >> (pair >> 2) & held[b] >> (pair & 3) & 1:
                branches = 0
                for branch in range(4):
                    own, paulis = factor[step, pair, branch], before[step, pair, branch]
                    if power[own] > 0:
                        branches += 1
                        first |= 1 << (paulis >> 2)
                        second |= 1 << (paulis & 3)
                        acts |= paulis != pair or unit[own] * sign[step, pair, branch] != 1
                acts |= branches != 1
        if acts:
            found[count, 0] = step
            found[count, 1] = a if held[a] | first != 1 else NO_WIRE
            found[count, 2] = b if held[b] | second != 1 else NO_WIRE
            count += 1
            held[a], held[b] = first | (first == 0), second | (second == 0)
    return found[:count]


@allocating
def propagate(
    order: Any, before: Any, factor: Any, sign: Any, power: Any, overlap: Any, start: Any, effort: int
) -> Any:
    """The edges, the final node or −1, whether any string was dropped, and the final string's powers.

    `order` is as from `acting_steps`, with each wire's place in the string `start`. Once there are `effort`
    nodes, only the weightiest strings go on from each step. A sample of the others, the scouts, go on
    unrecorded and carry the power of them all.
    """
    most = min(max(effort, _FEWEST_STRINGS), _MOST_STRINGS)
    words, room = len(start), 4 * (most + most // _STRINGS_A_SCOUT + 2)
    strings, fresh = np.empty((room, words), np.int64), np.empty((room + 1, words), np.int64)
    powers, fresh_powers = np.empty((room, 3)), np.empty((room, 3))
    nodes, fresh_nodes = np.empty(room, np.int64), np.empty(room, np.int64)
    table = np.empty(4 * room, np.int32)
    edges: Any = np.empty((1024, 4), np.int32)
    for word in range(words):
        strings[0, word] = start[word]
    powers[0, _RECORDED], powers[0, _DROPPED], powers[0, _OVERLAP], nodes[0] = 1.0, 0.0, 1.0, 0
    count, node_count, edge_count, dropped = 1, 1, 0, False
    for at in range(len(order)):
        step, a, b = order[at, 0], order[at, 1], order[at, 2]
        if edge_count + 4 * count > len(edges):
            edges = np.concatenate((edges, np.empty((len(edges) + 4 * count, 4), np.int32)))
        size = 8
        while size < 8 * count:
            size *= 2
        for slot in range(size):
            table[slot] = -1
        found, first_edge = 0, edge_count
        for index in range(count):
            pair = 4 * _pauli(strings, index, a) + _pauli(strings, index, b)
            for branch in range(4):
                own = factor[step, pair, branch]
                if power[own] == 0:
                    continue
                for word in range(words):
                    fresh[found, word] = strings[index, word]
                change = pair ^ before[step, pair, branch]
                _flip(fresh, found, a, change >> 2)
                _flip(fresh, found, b, change & 3)
                target = _find(table, size, fresh, found)
                if target == found:
                    fresh_powers[found, _RECORDED] = fresh_powers[found, _DROPPED] = fresh_powers[
                        found, _OVERLAP
                    ] = 0.0
                    found += 1
                fresh_powers[target, _RECORDED] += powers[index, _RECORDED] * power[own]
                fresh_powers[target, _DROPPED] += powers[index, _DROPPED] * power[own]
                fresh_powers[target, _OVERLAP] += powers[index, _OVERLAP] * overlap[own]
                if nodes[index] >= 0:
                    edges[edge_count, TARGET], edges[edge_count, SOURCE] = target, nodes[index]
                    edges[edge_count, FACTOR], edges[edge_count, SIGN] = own, sign[step, pair, branch]
                    edge_count += 1
        if node_count > effort:
            most = min(max(effort // len(order), _FEWEST_STRINGS), _MOST_STRINGS)
        if found > most:
            dropped |= _drop_lightest(fresh, fresh_powers, found, most)
            _thin_scouts(fresh_powers, found, most // _STRINGS_A_SCOUT, at * _GOLDEN % 1)
        count = 0
        for index in range(found):
            recorded = fresh_powers[index, _RECORDED] > 0
            fresh_nodes[index] = node_count if recorded else -1
            node_count += recorded
            if recorded or fresh_powers[index, _DROPPED] > 0:
                for word in range(words):
                    strings[count, word] = fresh[index, word]
                for kind in range(3):
                    powers[count, kind] = fresh_powers[index, kind]
                nodes[count] = fresh_nodes[index]
                count += 1
        last_edge, edge_count = edge_count, first_edge
        for edge in range(first_edge, last_edge):
            target = fresh_nodes[edges[edge, TARGET]]
            if target >= 0:
                edges[edge_count, TARGET] = target
                for column in range(SOURCE, 4):
                    edges[edge_count, column] = edges[edge, column]
                edge_count += 1
    if not count:
        return edges[:0], -1, dropped, (0.0, 0.0, 0.0)
    return (
        edges[:edge_count],
        nodes[0],
        dropped,
        (powers[0, _RECORDED], powers[0, _DROPPED], powers[0, _OVERLAP]),
    )


@inline
def _pauli(strings: Any, index: int, place: int) -> int:
    if place == NO_WIRE:
        return 0
    return strings[index, place // WIRES_A_WORD] >> 2 * (place % WIRES_A_WORD) & 3


@inline
def _flip(strings: Any, index: int, place: int, bits: int) -> None:
    if place != NO_WIRE:
        strings[index, place // WIRES_A_WORD] ^= bits << 2 * (place % WIRES_A_WORD)


@inline
def _find(table: Any, size: int, strings: Any, new: int) -> int:
    """The first of `strings` that equals string `new`, by a hash table of `size` slots."""
    code = 0
    for word in range(strings.shape[1]):
        code = (code ^ strings[new, word] ^ strings[new, word] >> 29) * _MIXER
    slot = code >> 36 & size - 1
    while table[slot] >= 0:
        same = True
        for word in range(strings.shape[1]):
            same &= strings[table[slot], word] == strings[new, word]
        if same:
            return table[slot]
        slot = slot + 1 & size - 1
    table[slot] = new
    return new


@allocating
def _drop_lightest(strings: Any, powers: Any, count: int, most: int) -> bool:
    """Leave `most` recorded strings, and make scouts of the others. False if there were no others."""
    scores = np.empty(count)
    for index in range(count):
        busy = 0
        for word in range(strings.shape[1]):
            busy += bit_count((strings[index, word] | strings[index, word] >> 1) & _LOW_BITS)
        scores[index] = powers[index, _RECORDED] * _SURVIVAL**busy
    least = np.partition(scores, count - most)[count - most]
    ties = most
    for index in range(count):
        ties -= scores[index] > least
    dropped = False
    for index in range(count):
        ties -= scores[index] == least
        if powers[index, _RECORDED] > 0 and (scores[index] < least or (scores[index] == least and ties < 0)):
            powers[index, _DROPPED] += powers[index, _RECORDED]
            powers[index, _RECORDED] = 0.0
            dropped = True
    return dropped


@inline
def _thin_scouts(powers: Any, count: int, most: int, offset: float) -> None:
    """Systematic resampling, which keeps the expected power of every scout."""
    share = 0.0
    for index in range(count):
        if powers[index, _RECORDED] == 0:
            share += powers[index, _DROPPED] / most
    for index in range(count):
        if powers[index, _RECORDED] == 0 and 0 < powers[index, _DROPPED] < share:
            offset += powers[index, _DROPPED] / share
            powers[index, _OVERLAP] *= share / powers[index, _DROPPED]
            powers[index, _DROPPED] = share if offset >= 1 else 0.0
            offset %= 1


@allocating
def node_powers(edges: Any, powers: Any, first: int, count: int, backwards: bool) -> Any:
    """The power that flows to each of `count` nodes from node `first`, given each edge's."""
    flow = np.zeros(count)
    flow[first] = 1.0
    for index in range(len(edges)):
        if backwards:
            edge = len(edges) - 1 - index
            flow[edges[edge, SOURCE]] += powers[edge] * flow[edges[edge, TARGET]]
        else:
            flow[edges[index, TARGET]] += powers[index] * flow[edges[index, SOURCE]]
    return flow


@allocating
def shortened(edges: Any, unit: Any, count: int) -> Any:
    """Without the nodes that only copy another, and numbered afresh. The last edge's target comes last."""
    arrivals, names, signs = np.zeros(count, np.int64), np.zeros(count, np.int64), np.ones(count, np.int64)
    for edge in range(len(edges)):
        arrivals[edges[edge, TARGET]] += 1
    kept = np.empty_like(edges)
    kept_count, named = 0, 0
    for edge in range(len(edges)):
        target, source, own = edges[edge, TARGET], edges[edge, SOURCE], edges[edge, FACTOR]
        sign = edges[edge, SIGN] * signs[source]
        if arrivals[target] == 1 and unit[own] and edge < len(edges) - 1:
            names[target], signs[target] = names[source], sign * unit[own]
            continue
        if not names[target]:
            named += 1
            names[target] = named
        kept[kept_count, TARGET], kept[kept_count, SOURCE] = names[target], names[source]
        kept[kept_count, FACTOR], kept[kept_count, SIGN] = own, sign
        kept_count += 1
    return kept[:kept_count].copy()
