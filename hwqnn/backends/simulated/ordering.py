"""The order in which to contract a tensor network: a greedy one, improved by simulated annealing.

Every leg joins two tensors. So the legs of a product are those that just one of its factors has.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from math import log2, prod

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.twin.engines.lanes import allocating, bit_count, inline

# What a contraction costs beyond its products, in products: for starting it, and for each number stored.
_START = 30.0
_STORE = 2.0
_ONCE = 0.01  # a product of two fixed tensors is worked out once for many rows
_MOVES_A_PRODUCT = 10  # a move takes as long as 500 products, so annealing costs about 5,000 rows
_MOST_SWEEPS = 4000  # a lattice of four layers gains nothing from more
_MOST_MOVES = 2_000_000  # a third of a second
# The chance of taking a move that doubles its own cost is e^−β. β rises between these.
_FIRST_BETA = 2.0
_LAST_BETA = 15.0


def contraction_order(
    legs: Sequence[Sequence[int]], sizes: Sequence[int], varies: Sequence[bool]
) -> tuple[Ints, float]:
    """The two factors of each product, and what a row then costs in multiplications.

    Tensor t has `legs[t]`, and `varies` from row to row or not. Leg l has `sizes[l]` entries. With n tensors,
    product p is known as tensor n + p, and the last is the whole network's value.
    """
    count = len(legs)
    factors = _greedy(legs, sizes)
    masks = np.zeros((2 * count - 1, 1 + len(sizes) // 64), dtype=np.int64)
    for tensor, own in enumerate(legs):
        for leg in own:
            masks.view(np.uint64)[tensor, leg // 64] |= np.uint64(1 << leg % 64)
    varying = np.zeros(len(masks), dtype=np.bool_)
    varying[:count] = varies
    for product, (first, second) in enumerate(factors, count):
        masks[product] = masks[first] ^ masks[second]
        varying[product] = varying[first] or varying[second]
    leg_bits = np.array([log2(size) for size in sizes], dtype=np.float64)
    return factors, _anneal(factors, masks, varying, leg_bits)


def _greedy(legs: Sequence[Sequence[int]], sizes: Sequence[int]) -> Ints:
    """Always the product that frees the most memory, of a network that is in one piece."""
    held = dict(enumerate(map(frozenset, legs)))
    ends = defaultdict(set)
    for tensor, own in held.items():
        for leg in own:
            ends[leg].add(tensor)

    def scored(first: int, second: int) -> tuple[int, int, int]:
        parts = (held[first] ^ held[second], held[first], held[second])
        whole, one, other = (prod(sizes[leg] for leg in part) for part in parts)
        return whole - one - other, first, second

    waiting = sorted(scored(*sorted(pair)) for pair in ends.values())
    factors: list[tuple[int, int]] = []
    while waiting:
        _, first, second = heapq.heappop(waiting)
        if first in held and second in held:
            product = len(legs) + len(factors)
            factors.append((first, second))
            held[product] = held.pop(first) ^ held.pop(second)
            for leg in held[product]:
                ends[leg] = ends[leg] - {first, second} | {product}
            for other in {end for leg in held[product] for end in ends[leg]} - {product}:
                heapq.heappush(waiting, scored(other, product))
    return np.array(factors, dtype=np.int64).reshape(-1, 2)


@inline
def _bits(masks: Ints, first: int, second: int, leg_bits: Floats) -> float:
    """log₂ of the size of a product."""
    total = 0.0
    for word in range(masks.shape[1]):
        rest = masks[first, word] ^ masks[second, word]
        while rest:
            total += leg_bits[64 * word + bit_count((rest & -rest) - 1)]
            rest &= rest - 1
    return total


@inline
def _cost(first: float, second: float, product: float, varies: bool) -> float:
    """From log₂ of the three sizes. The cap keeps a hopeless network's cost finite."""
    cost = (
        _START + np.exp2(min((first + second + product) / 2, 900.0)) + _STORE * np.exp2(min(product, 900.0))
    )
    return float(cost if varies else _ONCE * cost)


@allocating
def _anneal(factors: Ints, masks: Ints, varies: np.ndarray, leg_bits: Floats) -> float:
    """Improves `factors` in place by moves from (A·B)·C to (A·C)·B, and returns their cost."""
    count = len(factors) + 1
    bits = np.zeros(len(masks))
    for tensor in range(len(masks)):
        bits[tensor] = _bits(masks, tensor, len(masks) - 1, leg_bits)  # the last has no legs
    costs = np.zeros(len(masks))
    for at in range(count - 1):
        first, second = factors[at]
        costs[count + at] = _cost(bits[first], bits[second], bits[count + at], varies[count + at])
    least = costs.sum()
    sweeps = int(min(_MOST_SWEEPS, min(_MOST_MOVES, _MOVES_A_PRODUCT * least) / count))
    tree = factors.copy()
    np.random.seed(0)
    for sweep in range(sweeps):
        beta = _FIRST_BETA + (_LAST_BETA - _FIRST_BETA) * sweep / sweeps
        for at in range(count - 1):
            choice = int(4 * np.random.random())
            side, inner_side = choice // 2, choice % 2
            if tree[at, side] < count:
                side = 1 - side
            inner, outer, c = tree[at, side], count + at, tree[at, 1 - side]
            if inner < count:
                continue
            a, b = tree[inner - count, inner_side], tree[inner - count, 1 - inner_side]
            size = _bits(masks, a, c, leg_bits)
            inner_cost = _cost(bits[a], bits[c], size, varies[a] or varies[c])
            outer_cost = _cost(size, bits[b], bits[outer], varies[outer])
            rise = (inner_cost + outer_cost) / (costs[inner] + costs[outer])
            if rise <= 1 or np.random.random() < np.exp(-beta * np.log2(rise)):
                tree[inner - count, 1 - inner_side] = c
                tree[at, 1 - side] = b
                for word in range(masks.shape[1]):
                    masks[inner, word] = masks[a, word] ^ masks[c, word]
                bits[inner] = size
                varies[inner] = varies[a] or varies[c]
                costs[inner] = inner_cost
                costs[outer] = outer_cost
        if costs.sum() < least:
            least = costs.sum()
            for at in range(count - 1):
                factors[at, 0], factors[at, 1] = tree[at, 0], tree[at, 1]
    return float(least)
