"""The engine for wide circuits: each parity by Pauli propagation, done once and replayed for every row."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.errors import InputError
from hwqnn.model.readout import Subsets, bits_of
from hwqnn.twin.engines import replay_kernel as kernel
from hwqnn.twin.engines.engine import Engine, scratch, share_rows
from hwqnn.twin.engines.factors import Factors, FactorTable
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.graph import Graph, Limits, contraction, parity_graph
from hwqnn.twin.engines.graph_kernel import FACTOR, SIGN
from hwqnn.twin.engines.steps import Steps

_CHECKED_ROWS = 64  # their RMS error is within about a fifth of that of all rows
# The propagation that a truncated one is checked against has this many times its effort, up to 400 MB.
_FINER = 4
_MOST_EFFORT = 2_000_000
_WORK_AN_EDGE = 1
_WORK_A_SLOT = 30


class _Tape(NamedTuple):
    """Several graphs, as `replay` takes them."""

    graphs: Ints
    edges: Ints
    signs: Floats
    runs: Ints


class PropagationEngine(Engine):
    """A parity's light cone is all that it touches, so time and memory grow in line with the width.

    Args:
        fused: The circuit and its devices.
        subsets: The parities that `work` and `exact` speak of. Others are propagated when first asked for.
        limits: Of each parity.
        rows: The angles and members at which the terms are weighed; by default, uniform angles.
    """

    terms_per_slot = 2

    def __init__(
        self, fused: Fused, subsets: Subsets, limits: Limits, rows: tuple[Floats, Ints] | None = None
    ) -> None:
        self._fused, self._subsets, self._limits = fused, subsets, limits
        self._table, self._steps = FactorTable(fused), Steps.of(fused)
        self._factors = Factors.of(self._table.at(*(rows or self._table.uniform_rows())))
        self._graphs: dict[int, Graph] = {}
        self._tapes: dict[Subsets, _Tape] = {}

    @cached_property
    def work(self) -> int:  # type: ignore[override]
        edges = sum(len(graph.edges) for graph in self.graphs(self._subsets))
        return _WORK_AN_EDGE * edges + _WORK_A_SLOT * self._fused.circuit.slots

    @property
    def width(self) -> int:  # type: ignore[override]
        return max(graph.wires for graph in self.graphs(self._subsets))

    def passes(self, outputs: int) -> int:
        return 3

    @cached_property
    def exact(self) -> bool:
        return all(graph.exact for graph in self.graphs(self._subsets))

    def graphs(self, subsets: Subsets) -> Iterable[Graph]:
        """One at a time, so that a caller who has seen enough pays for no more."""
        for subset in subsets:
            if subset not in self._graphs:
                wires = _wires(self._fused, subset)
                self._graphs[subset] = parity_graph(self._steps, self._factors, wires, self._limits)
            yield self._graphs[subset]

    def outputs(self, angles: Floats, members: Ints | None = None, subsets: Subsets | None = None) -> Floats:
        return self._replay(angles, members, self._chosen(subsets), None)[0]

    def terms(
        self,
        angles: Floats,
        members: Ints | None = None,
        subsets: Subsets | None = None,
        slots: Ints | None = None,
    ) -> tuple[Floats, Floats]:
        subsets = self._chosen(subsets)
        if slots is None:
            slots = np.tile(np.arange(angles.shape[1]), (len(subsets), 1))
        outputs, terms = self._replay(angles, members, subsets, slots)
        return outputs, terms.reshape(*outputs.shape, slots.shape[1], 2)

    def squared_error(self, angles: Floats, members: Ints | None, subsets: Subsets | None) -> Floats:
        """By a finer propagation whose terms are weighed at these angles, and by what even that one drops."""
        subsets = self._chosen(subsets)
        truncated = np.array([not graph.exact for graph in self.graphs(subsets)])
        errors = np.zeros(len(subsets))
        if not truncated.any() or not len(angles):
            return errors
        rows = generator(0, "truncation").permutation(len(angles))[:_CHECKED_ROWS]
        angles, members = angles[rows], np.zeros(len(rows), np.int64) if members is None else members[rows]
        limits = Limits(min(_FINER * self._limits.effort, _MOST_EFFORT))
        finer = PropagationEngine(self._fused, (), limits, (angles, members))
        own = self.outputs(angles, members, subsets)
        for index in np.flatnonzero(truncated):
            subset = subsets[index : index + 1]
            difference = own[:, index] - finer.outputs(angles, members, subset)[:, 0]
            errors[index] = np.mean(difference**2) + finer._graphs.pop(*subset).lost / 4
            finer._tapes.clear()  # only one of these large graphs is held at a time
        return errors

    def _chosen(self, subsets: Subsets | None) -> Subsets:
        if subsets is None:
            return tuple(1 << bit for bit in range(len(self._fused.circuit.readout)))
        return subsets

    def _tape(self, subsets: Subsets) -> _Tape:
        if subsets not in self._tapes:
            edges = [graph.edges for graph in self.graphs(subsets)]
            turning = np.flatnonzero(np.diff(self._table.starts) > 1)
            runs = [turning[np.isin(turning, own[:, FACTOR] // 12, kind="table")] for own in edges]
            edge_ends, run_ends = (np.cumsum([0, *map(len, parts)]) for parts in (edges, runs))
            graphs = np.column_stack([edge_ends[:-1], edge_ends[1:], run_ends[:-1], run_ends[1:]])
            joined = np.concatenate(edges)
            self._tapes[subsets] = _Tape(
                graphs, joined[:, :SIGN].copy(), joined[:, SIGN].astype(np.float64), np.concatenate(runs)
            )
        return self._tapes[subsets]

    def _replay(
        self, angles: Floats, members: Ints | None, subsets: Subsets, slots: Ints | None
    ) -> tuple[Floats, Floats]:
        angles = np.array(angles, np.float64, order="C")  # one type, so that the kernel is compiled once
        owners = np.zeros(len(angles), np.int64) if members is None else np.array(members, np.int64)
        wanted = np.array(np.empty((0, 0)) if slots is None else slots, np.int64, order="C")
        if angles.shape[1] != self._fused.circuit.slots or (slots is not None and len(slots) != len(subsets)):
            raise InputError(
                f"Expected {self._fused.circuit.slots} angles in a row, and slots for {len(subsets)} outputs."
            )
        outputs = np.empty((len(angles), len(subsets), 1))
        terms = np.empty((len(angles), len(wanted), 2 * wanted.shape[1]))
        if subsets:
            tape = self._tape(subsets)
            registers = self._table.registers(max(graph.nodes for graph in self.graphs(subsets)))
            circuit = self._table.slots, self._table.starts, self._table.constants

            def run(rows: slice) -> None:
                parts = owners[rows], angles[rows], outputs[rows], terms[rows]
                kernel.replay(*tape, wanted, *circuit, *parts, scratch(registers))

            share_rows(run, len(angles), _WORK_AN_EDGE * len(tape.edges), registers)
        return outputs[..., 0], terms


def contractions(fused: Fused, subsets: Subsets, effort: int) -> Floats:
    """What each parity keeps of its signal, given a perfect device and then a noisy one."""
    table, steps = FactorTable(fused), Steps.of(fused)
    angles, members = table.uniform_rows()
    ideal, noisy = (table.at(angles, np.full_like(members, device)) for device in (0, 1))
    factors, overlap = Factors.of(ideal), np.mean(ideal * noisy, axis=0)
    return np.array(
        [contraction(steps, factors, overlap, _wires(fused, subset), effort) for subset in subsets]
    )


def _wires(fused: Fused, subset: int) -> list[int]:
    return [fused.circuit.readout[bit] for bit in bits_of(subset)]
