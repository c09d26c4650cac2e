"""An engine for one fixed circuit with many read-outs, which is what a fit of past jobs needs.

`DensityEngine` is quick over many rows, and here there is one. So neighbouring blocks on a pair become one
16 × 16 matrix, which BLAS applies in single precision. A qubit leaves the state after its last gate, even if
it is measured, and parities share the forward pass until they differ on a qubit that has left.
"""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.model.readout import Subsets
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.schedule import BLOCK, GROW, TRACE, schedule, work
from hwqnn.twin.engines.tangents import tangents
from hwqnn.twin.engines.transfer import gate_matrix

_MOST_JOINED = 8  # blocks in one matrix; each place in the longest costs a round of NumPy calls
_KEPT_MISS = 0.1  # of the outputs' change; the derivatives are then right to about a fifth
_HARMLESS_MISS = 0.002  # over all of a circuit's outputs, and so far under their shot noise
_GROUND = np.array([1, 0, 0, 1], np.float32)
_UNREAD = np.array([1, 0, 0, 0], np.float32)
_SWAPPED = np.arange(16).reshape(4, 4).T.ravel()
# RZZ(φ) = _STILL + cos φ·(1 − _STILL) + sin φ·_QUARTER
_STILL = (np.eye(16) + gate_matrix("rzz", np.pi)) / 2
_QUARTER = gate_matrix("rzz", np.pi / 2) - _STILL


class _Step(NamedTuple):
    kind: int
    subject: int  # a wire, or the index of a joined matrix
    order: tuple[int, ...]  # of the state's axes, which brings the subject's to the front
    back: tuple[int, ...]  # undoes that


class _Matrices(NamedTuple):
    runs: Floats  # (runs, 4, 4)
    entanglers: Floats  # (blocks, 16, 16): the Clifford and its noise
    blocks: Floats  # with the two runs before it
    before: Floats  # the product of the blocks that come earlier in the same joined matrix
    joined: np.ndarray


class ParityEngine:
    """For a circuit without slots in which every wire meets an entangler."""

    def __init__(self, fused: Fused) -> None:
        self.fused = fused
        readout = fused.circuit.readout
        count = len(fused.blocks) - (len(readout) + 1) // 2  # the rest only hold the read-outs' last runs
        self._last_runs = {wire: 2 * count + index for index, wire in enumerate(readout)}
        pairs: list[tuple[int, ...]] = []
        chains: list[list[int]] = []
        latest: dict[int, int] = {}
        self._runs = np.arange(2 * count).reshape(count, 2)
        self._cliffords = np.array([block.clifford for block in fused.blocks[:count]])
        for index, block in enumerate(fused.blocks[:count]):
            a, b = block.wires
            if latest.get(a, -1) != latest.get(b, -2) or len(chains[latest[a]]) == _MOST_JOINED:
                latest[a] = latest[b] = len(pairs)
                pairs.append(block.wires)
                chains.append([])
            chains[latest[a]].append(index)
            if pairs[latest[a]] != block.wires:
                self._runs[index] = 2 * index + 1, 2 * index
                self._cliffords[index] = block.clifford[np.ix_(_SWAPPED, _SWAPPED)]
        self._pairs = pairs
        # For each place in a chain: the chains that are that long, and their blocks there.
        self._places = [
            np.array([(index, chain[place]) for index, chain in enumerate(chains) if len(chain) > place]).T
            for place in range(max(map(len, chains)))
        ]
        self._operations = schedule(pairs, ())
        self.width = max(len(operation.live) for operation in self._operations)
        self.work = work(self._operations)
        self._known: tuple[Floats, Floats, Floats] | None = None  # values, outputs and their derivatives

    def under(self, constants: Floats) -> "ParityEngine":
        """The same circuit on other devices, each a row of `Fused.constants`."""
        _ = self._steps  # built first, so that they are shared
        engine = copy(self)
        engine._constants = constants
        return engine

    def outputs(self, angles: Floats, members: Ints, subsets: Subsets) -> Floats:
        """The chances of odd parity (rows, subsets), with each row on its member of the devices."""
        rows = []
        for member in members:
            passes = self._forward(self._matrices(self._constants[member]), subsets)
            rows.append([(1 - states[-1].flat[0]) / 2 for states in passes])
        return np.array(rows, dtype=np.float64)

    def noise_slopes(self, angles: Floats, values: Floats, subsets: Subsets) -> tuple[Floats, Floats, Floats]:
        """As `DensityEngine.noise_slopes`, for the one row that there is, and always for the same subsets.

        The derivatives cost five times as much as the outputs, and a fit's later steps are short. So the last
        ones are kept while they foretell how the outputs have changed since.
        """
        if self._known is not None:
            known_values, known_outputs, by_noise = self._known
            outputs = self.under(self.fused.constants(values[None])).outputs(
                angles, np.zeros(1, int), subsets
            )[0]
            change = outputs - known_outputs
            miss = change - by_noise @ (values - known_values)
            if np.linalg.norm(miss) < _KEPT_MISS * np.linalg.norm(change) + _HARMLESS_MISS:
                return outputs[None], np.empty((1, len(subsets), 0)), by_noise[None]
        outputs, by_noise = self._differentiated(values, subsets)
        self._known = values, outputs, by_noise
        return outputs[None], np.empty((1, len(subsets), 0)), by_noise[None]

    def _differentiated(self, values: Floats, subsets: Subsets) -> tuple[Floats, Floats]:
        constants, slopes = tangents(self.fused, values)
        matrices = self._matrices(constants)
        outputs = np.empty(len(subsets))
        by_joined = np.zeros((len(subsets), len(self._pairs), 16, 16))
        by_runs = np.zeros((len(subsets), *matrices.runs.shape))
        for index, states in enumerate(self._forward(matrices, subsets)):
            outputs[index] = (1 - states[-1].flat[0]) / 2
            self._backward(matrices, subsets[index], states, by_joined[index], by_runs[index])
        return outputs, self._by_constants(matrices, by_joined, by_runs) @ slopes.T

    @cached_property
    def _constants(self) -> Floats:
        return self.fused.constants(self.fused.values)

    @cached_property
    def _steps(self) -> list[_Step]:
        steps = []
        axes: list[int] = []
        for kind, subject, _ in self._operations:
            front = {GROW: [], TRACE: [subject]}[kind] if kind != BLOCK else list(self._pairs[subject])
            moved = front + [wire for wire in axes if wire not in front]
            order, back = tuple(map(axes.index, moved)), tuple(map(moved.index, axes))
            steps.append(_Step(kind, subject, order, back))
            axes = {GROW: [subject, *moved], BLOCK: moved, TRACE: moved[1:]}[kind]
        return steps

    def _matrices(self, constants: Floats) -> _Matrices:
        count = len(self.fused.runs)
        runs = np.zeros((count, 4, 4))
        runs[:, 0, 0] = 1
        runs[:, 1:] = constants[: 12 * count].reshape(count, 3, 4)
        spared, angle = constants[12 * count :].reshape(-1, 2)[: len(self._runs)].T[..., None, None]
        turns = _STILL + np.cos(angle) * (np.eye(16) - _STILL) + np.sin(angle) * _QUARTER
        entanglers = spared * turns @ self._cliffords
        entanglers[:, 0, 0] = 1
        first, second = runs[self._runs.T]
        blocks = entanglers @ (first[:, :, None, :, None] * second[:, None, :, None, :]).reshape(-1, 16, 16)
        before = np.empty_like(blocks)
        joined = np.tile(np.eye(16), (len(self._pairs), 1, 1))
        for chains, own in self._places:
            before[own] = joined[chains]
            joined[chains] = blocks[own] @ joined[chains]
        return _Matrices(runs, entanglers, blocks, before, joined.astype(np.float32))

    def _read_wires(self, subset: int) -> set[int]:
        return {wire for bit, wire in enumerate(self.fused.circuit.readout) if subset >> bit & 1}

    def _reading(self, matrices: _Matrices, wire: int, read: set[int]) -> np.ndarray:
        return matrices.runs[self._last_runs[wire], 3].astype(np.float32) if wire in read else _UNREAD

    def _forward(self, matrices: _Matrices, subsets: Subsets) -> Iterator[list[np.ndarray]]:
        """For each subset: what each step acted on, up to its last wire's, and then the final state."""
        known: dict[tuple[int, tuple[int, ...]], tuple[np.ndarray, np.ndarray]] = {}
        for subset in subsets:
            read = self._read_wires(subset)
            gone: tuple[int, ...] = ()
            state: np.ndarray = np.ones(1, np.float32)
            states = []
            for index, (kind, subject, order, _) in enumerate(self._steps):
                if kind == TRACE and subject in read:
                    gone = (*gone, subject)
                if (index, gone) in known:
                    moved, state = known[index, gone]
                else:
                    moved = state.reshape((4,) * len(order)).transpose(order)
                    if kind == GROW:
                        state = np.outer(_GROUND, moved)
                    elif kind == BLOCK:
                        moved = moved.reshape(16, -1)
                        state = matrices.joined[subject] @ moved
                    else:
                        moved = moved.reshape(4, -1)
                        state = self._reading(matrices, subject, read) @ moved
                    if not gone:  # those of one subset alone would only fill the memory
                        known[index, gone] = moved, state
                states.append(moved)
                if len(gone) == len(read):
                    break
            yield [*states, state]

    def _backward(
        self, matrices: _Matrices, subset: int, states: list[np.ndarray], by_joined: Floats, by_runs: Floats
    ) -> None:
        """Fill in the output's derivatives by the joined matrices and by the read-outs' last runs."""
        read = self._read_wires(subset)
        pull: np.ndarray = np.zeros(states[-1].size, np.float32)
        pull[0] = -0.5
        for index in reversed(range(len(states) - 1)):
            kind, subject, _, back = self._steps[index]
            if kind == GROW:
                pull = _GROUND @ pull.reshape(4, -1)
            elif kind == BLOCK:
                pull = pull.reshape(16, -1)
                by_joined[subject] = pull @ states[index].T
                pull = matrices.joined[subject].T @ pull
            else:
                pull = pull.ravel()
                if subject in read:
                    by_runs[self._last_runs[subject], 3] = states[index] @ pull
                pull = np.outer(self._reading(matrices, subject, read), pull)
            pull = pull.reshape((4,) * len(back)).transpose(back)

    def _by_constants(self, matrices: _Matrices, by_joined: Floats, by_runs: Floats) -> Floats:
        """The chain rule, from the joined matrices back to the numbers that `tangents` differentiates."""
        subsets, count = len(by_joined), len(self._runs)
        by_blocks = np.empty((subsets, count, 16, 16))
        for chains, own in reversed(self._places):
            pull = by_joined[:, chains]
            by_blocks[:, own] = pull @ matrices.before[own].swapaxes(1, 2)
            by_joined[:, chains] = matrices.blocks[own].swapaxes(1, 2) @ pull
        noisy = matrices.blocks.copy()
        noisy[:, 0] = 0  # depolarizing spares the identity
        by_couplings = np.zeros((subsets, len(self.fused.blocks), 2))
        by_couplings[:, :count, 0] = np.einsum("sbij,bij->sb", by_blocks, noisy)
        by_couplings[:, :count, 1] = np.einsum("sbij,bij->sb", by_blocks, _QUARTER @ matrices.blocks)
        by_products = (matrices.entanglers.swapaxes(1, 2) @ by_blocks).reshape(subsets, count, 4, 4, 4, 4)
        # Rows are then the entries of the first run, and columns those of the second.
        by_products = by_products.swapaxes(3, 4).reshape(subsets, count, 16, 16)
        first, second = matrices.runs[self._runs.T].reshape(2, count, 16)
        by_runs[:, self._runs[:, 0]] = (by_products @ second[..., None]).reshape(subsets, count, 4, 4)
        by_runs[:, self._runs[:, 1]] = (first[:, None] @ by_products).reshape(subsets, count, 4, 4)
        return np.hstack([by_runs[:, :, 1:].reshape(subsets, -1), by_couplings.reshape(subsets, -1)])
