"""Chooses the qubits and couplers of a lattice: a device's own, less those that are dead or bad.

See docs/reference/models.md.
"""

from collections.abc import Collection, Iterable, Sequence
from heapq import heappop, heappush
from itertools import pairwise
from numbers import Integral
from statistics import median
from typing import Literal

import numpy as np
import rustworkx

from hwqnn.devices.calibration import Calibration
from hwqnn.devices.catalog import offline_device
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.model.lattice import Graph
from hwqnn.model.layers import check_size
from hwqnn.placement.candidates import neighbours
from hwqnn.placement.layout import check_pinned, free_qubits

BAD_READOUT = 0.3  # real devices err more than they are calibrated to, which makes such a reading a coin toss
BAD_GATE = 0.03  # a layer of such gates costs more signal than a whole lattice of usual ones
BAD_TIMES_MEDIAN = 3  # on a chip where all gates are poor, only the outliers go
MOST_NEIGHBOURS = 4  # a square lattice's; with more, light cones and the price of a gradient grow too fast

_Errors = dict[int, dict[int, float]]  # of the coupler to each neighbour of each qubit


def lattice_graph(
    device: Device | str,
    qubits: int | Literal["all"] | Sequence[int] = "all",
    exclude: Collection[int] = (),
) -> Graph:
    """The graph for `Model.lattice`, on which the model needs no routing.

    Where each qubit has many neighbours, as in an ion trap, it is a chain of the best couplers. A device
    without a chip gets a chain too.

    Args:
        device: From `load_device`, or the name of an offline device.
        qubits: Every good qubit, the best patch of so many, or the vendor's labels of those to use.
        exclude: Qubits to keep off.

    Returns:
        The qubits' labels, and the couplers between them.

    Example:
        >>> import hwqnn
        >>> graph = hwqnn.lattice_graph("fake_garnet")
        >>> len(graph.qubits), len(graph.edges)
        (20, 30)
    """
    device = offline_device(device) if isinstance(device, str) else device
    if isinstance(qubits, np.generic | np.ndarray):
        qubits = qubits.tolist()
    if not _names_qubits(qubits):
        raise InputError(f"qubits is {qubits!r:.40}; expected 'all', a number from 1, or a list of labels.")
    calibration = device.calibration
    if not device.has_chip:
        if not isinstance(qubits, int):
            raise InputError(f"{device.name} has no chip, so a lattice needs a number for model.qubits.")
        check_size(qubits=qubits)
        return _graph(calibration, range(qubits), pairwise(range(qubits)))
    free = free_qubits(device, exclude)
    if isinstance(qubits, int | str):
        errors = _good_couplers(calibration, _good_qubits(calibration, free))
        count = qubits if isinstance(qubits, int) else max(1, len(errors))
        if count > len(errors):
            raise InputError(
                f"model.qubits is {qubits}, but {device.name} has {len(errors)} good qubits. "
                "Lower it, or choose a larger device."
            )
        chosen = sorted(errors if count == len(errors) else _best_patch(calibration, errors, count))
    else:
        chosen = [int(qubit) for qubit in qubits]
        check_pinned(len(chosen), device, chosen, free)
    errors = _good_couplers(calibration, chosen)
    if any(len(beside) > MOST_NEIGHBOURS for beside in errors.values()):
        return _graph(calibration, chosen, _chain(errors))
    return _graph(calibration, chosen, _pairs(errors))


def _names_qubits(qubits: object) -> bool:
    if isinstance(qubits, str):
        return qubits == "all"
    if isinstance(qubits, Collection):
        return all(isinstance(qubit, Integral) for qubit in qubits)
    return isinstance(qubits, int) and qubits >= 1


def _worst_gate(errors: Sequence[float]) -> float:
    """The largest error that is not bad among these."""
    return max(BAD_GATE, BAD_TIMES_MEDIAN * median(errors or [0.0]))


def _good_qubits(calibration: Calibration, free: Sequence[int]) -> list[int]:
    parts = [calibration.qubit[qubit] for qubit in free]
    worst = _worst_gate([part.gate_error for part in parts])
    return [part.id for part in parts if part.readout_error <= BAD_READOUT and part.gate_error <= worst]


def _good_couplers(calibration: Calibration, qubits: Collection[int]) -> _Errors:
    worst = _worst_gate([coupler.error for coupler in calibration.couplers if coupler.usable])
    return {
        qubit: {other: error for other, error in beside.items() if error <= worst}
        for qubit, beside in neighbours(calibration, qubits).items()
    }


def _pairs(errors: _Errors) -> list[tuple[int, int]]:
    return sorted((a, b) for a, beside in errors.items() for b in beside if a < b)


def _best_patch(calibration: Calibration, errors: _Errors, count: int) -> list[int]:
    """Grown from each qubit in turn, by the neighbour whose readout and coupler err least."""
    misread = {qubit: calibration.qubit[qubit].readout_error for qubit in errors}

    def grown(seed: int) -> tuple[float, list[int]]:
        # A qubit that no coupler joins costs a whole unit, and so is taken only when no other is left.
        offers = sorted((misread[qubit] + (qubit != seed), qubit) for qubit in errors)
        costs: dict[int, float] = {}
        while len(costs) < count:
            cost, qubit = heappop(offers)
            if qubit not in costs:
                costs[qubit] = cost
                for other, error in errors[qubit].items():
                    heappush(offers, (misread[other] + error, other))
        return round(sum(costs.values()), 12), sorted(costs)

    return min(map(grown, errors))[1]


def _chain(errors: _Errors) -> list[tuple[int, int]]:
    """The best couplers that join the ends of two chains. Among equals, those of the nearest labels."""
    far_end = {qubit: qubit for qubit in errors}  # of the chain that ends at each qubit
    kept = []
    for a, b in sorted(_pairs(errors), key=lambda pair: (errors[pair[0]][pair[1]], pair[1] - pair[0])):
        if a in far_end and b in far_end and far_end[a] != b:
            first, last = far_end.pop(a), far_end.pop(b)
            far_end[first], far_end[last] = last, first
            kept.append((a, b))
    return kept


def _graph(calibration: Calibration, qubits: Sequence[int], pairs: Iterable[tuple[int, int]]) -> Graph:
    """With the edges in as few rounds as is easy, each of which runs at once."""
    own = {qubit: index for index, qubit in enumerate(qubits)}
    edges = [(own[a], own[b]) for a, b in pairs]
    graph: rustworkx.PyGraph = rustworkx.PyGraph()
    graph.extend_from_edge_list(edges)
    if rustworkx.is_bipartite(graph):
        rounds = rustworkx.graph_bipartite_edge_color(graph)
    else:
        rounds = rustworkx.graph_misra_gries_edge_color(graph)
    order = sorted(range(len(edges)), key=rounds.__getitem__)
    return Graph(calibration.name, tuple(qubits), tuple(edges[index] for index in order))
