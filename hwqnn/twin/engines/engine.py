"""What the simulation engines share, and the sharing of their rows among the cores."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property

import numpy as np
from numba import config

from hwqnn.arrays import Floats, Ints
from hwqnn.model.readout import Subsets
from hwqnn.twin.engines.lanes import LANES, padded

# Work is counted in updates of one number, each about half a nanosecond.
_WORTH_A_THREAD = 200_000
_SCRATCH_BYTES = 1_400_000_000
_KEPT_BYTES = 128_000_000
_kept = threading.local()


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS)


def scratch(registers: int) -> Floats:
    """This thread's working memory. It is kept, since touching new pages can cost more than a whole pass."""
    memory = getattr(_kept, "memory", None)
    if memory is None or len(memory) < padded(registers):
        memory = np.empty(padded(registers))
        if memory.nbytes <= _KEPT_BYTES:
            _kept.memory = memory
    return memory


def share_rows(run: Callable[[slice], None], rows: int, work_per_row: int, registers: int) -> None:
    """Call `run` on slices that cover the rows, on as many threads as cores and memory allow."""
    blocks = -(-rows // LANES)
    fitting = _SCRATCH_BYTES // (registers * LANES * 8)
    threads = min(config.NUMBA_NUM_THREADS, blocks, fitting, rows * work_per_row // _WORTH_A_THREAD)
    if threads <= 1:
        run(slice(None))
        return
    size = -(-blocks // threads) * LANES
    others = [_pool(os.getpid()).submit(run, slice(start, start + size)) for start in range(size, rows, size)]
    run(slice(size))
    for other in others:
        other.result()


class Engine(ABC):
    """Computes, for rows of angles, the probability that a subset of the read-outs has odd parity.

    An engine may hold several devices. `members` then gives the index of each row's own.
    """

    width: int  # qubits in the state at once
    work: int  # for the outputs of one row, in updates of one number
    terms_per_slot: int

    @abstractmethod
    def outputs(self, angles: Floats, members: Ints | None = None, subsets: Subsets | None = None) -> Floats:
        """For each of `subsets`, whose bit r is read-out r; by default for each read-out alone."""

    @abstractmethod
    def terms(
        self,
        angles: Floats,
        members: Ints | None = None,
        subsets: Subsets | None = None,
        slots: Ints | None = None,
    ) -> tuple[Floats, Floats]:
        """The outputs, and b (then c, if known) of y(θ + s) = a + b·sin s + c·cos s on a last axis.

        Those are for every slot, or for each subset's own row of `slots`, in which −1 gives 0.
        """

    @abstractmethod
    def squared_error(self, angles: Floats, members: Ints | None, subsets: Subsets | None) -> Floats:
        """The mean square, over the rows, of what truncation does to each output."""

    @abstractmethod
    def passes(self, outputs: int) -> int:
        """How many times `work` it takes to find the `terms` of so many outputs."""


class StateEngine(Engine):
    """Holds the joint state of all the read-outs."""

    # For each read-out, a number that selects it. Their XOR selects a subset.
    picks: Ints

    @abstractmethod
    def _registers(self, differentiate: bool) -> int: ...

    @abstractmethod
    def _simulate(
        self, members: Ints, picks: Ints, angles: Floats, outputs: Floats, terms: Floats, memory: Floats
    ) -> None: ...

    def outputs(self, angles: Floats, members: Ints | None = None, subsets: Subsets | None = None) -> Floats:
        return self._run(angles, members, self._picked(subsets), None)[0]

    def terms(
        self,
        angles: Floats,
        members: Ints | None = None,
        subsets: Subsets | None = None,
        slots: Ints | None = None,
    ) -> tuple[Floats, Floats]:
        if slots is not None:
            picks, index = np.unique(self._picked(subsets), return_inverse=True)
            outputs, terms = self._every_term(angles, members, picks)
            return outputs[:, index], terms[:, index[:, None], slots] * (slots >= 0)[..., None]
        return self._every_term(angles, members, self._picked(subsets))

    def squared_error(self, angles: Floats, members: Ints | None, subsets: Subsets | None) -> Floats:
        return np.zeros(len(self._picked(subsets)))

    def passes(self, outputs: int) -> int:
        return 1 + 2 * outputs

    def _every_term(self, angles: Floats, members: Ints | None, picks: Ints) -> tuple[Floats, Floats]:
        outputs, terms = self._run(angles, members, picks, angles.shape[1] * self.terms_per_slot)
        return outputs, terms.reshape(*outputs.shape, angles.shape[1], self.terms_per_slot)

    def distribution(self, angles: Floats, members: Ints | None = None) -> Floats:
        """The probability of each joint outcome, whose bit r is read-out r."""
        values = 1 - 2 * self._run(angles, members, self._every_pick, None)[0]
        for bit in range(len(self.picks)):  # a Walsh transform, from parities to outcomes
            even, odd = np.moveaxis(values.reshape(len(angles), -1, 2, 1 << bit), 2, 0)
            values = np.stack([even + odd, even - odd], axis=2) / 2
        return values.reshape(len(angles), -1).clip(0)

    @cached_property
    def _every_pick(self) -> Ints:
        picks = np.zeros(1, dtype=np.int64)
        for pick in self.picks:
            picks = np.concatenate([picks, picks ^ pick])
        return picks

    @cached_property
    def _known_picks(self) -> dict[Subsets, Ints]:
        return {}

    def _picked(self, subsets: Subsets | None) -> Ints:
        if subsets is None:
            return self.picks
        if subsets not in self._known_picks:
            chosen = [[subset >> bit & 1 for bit in range(len(self.picks))] for subset in subsets]
            table = np.array(chosen, np.int64).reshape(len(subsets), len(self.picks))
            self._known_picks[subsets] = np.bitwise_xor.reduce(table * self.picks, axis=1)
        return self._known_picks[subsets]

    def _run(
        self, angles: Floats, members: Ints | None, picks: Ints, derivatives: int | None
    ) -> tuple[Floats, Floats]:
        angles = np.array(angles, np.float64, order="C")  # one type, so that the kernel is compiled once
        owners = np.zeros(len(angles), np.int64) if members is None else np.array(members, np.int64)
        differentiate = derivatives is not None
        outputs = np.empty((len(angles), len(picks), 1))
        terms = np.empty((len(angles), len(picks) * differentiate, derivatives or 0))
        registers = self._registers(differentiate)

        def run(rows: slice) -> None:
            self._simulate(owners[rows], picks, angles[rows], outputs[rows], terms[rows], scratch(registers))

        share_rows(run, len(angles), self.work * (1 + 2 * terms.shape[1]), registers)
        return outputs[..., 0], terms
