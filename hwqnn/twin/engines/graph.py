"""The graph of one parity: how its expectation is summed from a row's factors, exactly or nearly."""

from math import inf, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints
from hwqnn.twin.engines import graph_kernel as kernel
from hwqnn.twin.engines.factors import Factors
from hwqnn.twin.engines.graph_kernel import FACTOR, SOURCE, TARGET, WIRES_A_WORD
from hwqnn.twin.engines.schedule import wave_order
from hwqnn.twin.engines.steps import NO_WIRE, Steps, Z

_HALVINGS = 8  # of the search for the lightest edge to keep, which then ends within a factor of 1.2
_FAINTEST_EDGE = 1e-18  # of the whole power: where that search starts


class Limits(NamedTuple):
    """How much of a parity's propagation is kept."""

    effort: int  # strings, summed over the steps: up to so many go on unchecked, and as many more thinned
    edges: float = inf
    loss: float = 0.0  # the share of the power that may go, to save edges


class Graph(NamedTuple):
    """Node 0 is 1, and each edge adds sign × factor × its source to its target. The last is the answer."""

    edges: Ints  # rows of (target, source, factor, sign)
    power: float  # the mean square of the answer, if its paths are uncorrelated
    lost: float  # likewise, of what was left out
    exact: bool
    wires: int  # in its light cone

    @property
    def loss(self) -> float:
        """The share of the power that was left out."""
        if self.exact:
            return 0.0
        return self.lost / (self.lost + self.power) if self.power else 1.0

    @property
    def nodes(self) -> int:
        return int(self.edges[-1, TARGET]) + 1


def parity_graph(steps: Steps, factors: Factors, wires: list[int], limits: Limits) -> Graph:
    """Of ⟨Z on each of the `wires`⟩."""
    order, start = _ordered_steps(steps, factors, wires)
    cone = int(order[:, 1:].max()) + 1
    edges, final, dropped, (_, lost, _) = kernel.propagate(
        order, *steps[1:], factors.power, factors.power, start, limits.effort
    )
    one, zero = len(factors.power) - 2, len(factors.power) - 1
    nothing: NDArray = np.array([[1, 0, zero, 1]], np.int32)
    if final < 0:
        return Graph(nothing, 0.0, lost, not dropped, cone)
    edges = np.vstack([edges, np.array([final + 1, final, one, 1], np.int32)])
    edges = edges[_importance(edges, factors.power[edges[:, FACTOR]]) > 0]
    edges = kernel.shortened(edges, factors.unit, final + 2)
    power = _power(edges, factors.power[edges[:, FACTOR]])
    kept = _pruned(edges, factors, limits) if limits.loss or len(edges) > limits.edges else edges
    if len(kept) == len(edges):
        return Graph(edges, power, lost, not dropped, cone)
    if not len(kept):
        return Graph(nothing, 0.0, lost + power, False, cone)
    left = _power(kept, factors.power[kept[:, FACTOR]])
    return Graph(kernel.shortened(kept, factors.unit, final + 2), left, lost + power - left, False, cone)


def contraction(steps: Steps, ideal: Factors, overlap: Floats, wires: list[int], effort: int) -> float:
    """The slope of noisy against ideal ⟨Z on each of the `wires`⟩; NaN if no path reaches the start.

    Over uniform angles paths are uncorrelated, so it is Σ E[ideal × noisy] / Σ E[ideal²] over the paths.
    `overlap` is each factor's own E[ideal × noisy].
    """
    # A step that changes nothing without noise still counts if it does with noise.
    noisy = ideal._replace(unit=np.where(overlap == 1, ideal.unit, 0))
    order, start = _ordered_steps(steps, noisy, wires)
    *_, (kept, lost, shared) = kernel.propagate(order, *steps[1:], ideal.power, overlap, start, effort)
    return shared / (kept + lost) if kept + lost else nan


def _ordered_steps(steps: Steps, factors: Factors, wires: list[int]) -> tuple[Ints, Ints]:
    """The steps in the light cone, in an order that finishes each wire early, and the observable's string."""
    held = np.ones(steps.wires.max() + 2, np.int64)  # the last is NO_WIRE's
    held[wires] = 1 << Z
    order = kernel.acting_steps(*steps, *factors, held)
    pairs = np.where(order[:, 1:] == NO_WIRE, order[:, :0:-1], order[:, 1:])
    cone, places = np.unique(pairs, return_inverse=True)
    order[:, 1:] = np.where(order[:, 1:] == NO_WIRE, NO_WIRE, places)
    start = np.zeros(1 + len(cone) // WIRES_A_WORD, np.int64)
    for place in np.searchsorted(cone, wires).tolist():
        start[place // WIRES_A_WORD] |= Z << 2 * (place % WIRES_A_WORD)
    return order[wave_order(places.tolist())], start


def _power(edges: Ints, powers: Floats) -> float:
    last = int(edges[-1, TARGET])
    return float(kernel.node_powers(edges, powers, 0, last + 1, False)[last])


def _importance(edges: Ints, powers: Floats) -> Floats:
    """The power of all the paths through each edge."""
    last = int(edges[-1, TARGET])
    arriving = kernel.node_powers(edges, powers, 0, last + 1, False)
    leaving = kernel.node_powers(edges, powers, last, last + 1, True)
    return arriving[edges[:, SOURCE]] * powers * leaving[edges[:, TARGET]]


def _pruned(edges: Ints, factors: Factors, limits: Limits) -> Ints:
    """Without the least important edges: as many as the loss allows, or more if too many would remain."""
    powers = factors.power[edges[:, FACTOR]]
    importance = _importance(edges, powers)
    whole = importance[-1]
    low, high = _FAINTEST_EDGE * whole, limits.loss * whole
    for _ in range(_HALVINGS if limits.loss else 0):
        middle = np.sqrt(low) * np.sqrt(high)
        if _power(edges, powers * (importance > middle)) >= (1 - limits.loss) * whole:
            low = middle
        else:
            high = middle
    if len(edges) > limits.edges:
        low = max(low, -np.partition(-importance, int(limits.edges))[int(limits.edges)])
    return edges[_importance(edges, powers * (importance > low)) > 0]
