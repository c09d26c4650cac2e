"""How observables are read: a circuit runs once for each setting, and its bits' parities are summed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
from scipy.sparse import csr_array

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.counts import Counts
from hwqnn.model.model import Model
from hwqnn.model.readout import WEAKEST_SIGNAL, Parities, Readout, bits_of

_NUMBERS_AT_ONCE = 1 << 20  # bounds the working memory, whatever the rows and shots
MOST_SMALLER_PARITIES = 256  # of one parity on the twin; that is all of them for up to 8 qubits


@dataclass(frozen=True, eq=False)
class Tally:
    """A model's observables, from counts or from the twin's parities.

    A misread Z has the mean a·Z + b, with a = 1 − e₀ − e₁ and b = e₁ − e₀. Given `misreads`, a second set
    of outputs follows the raw ones, in which each Z of a parity is replaced by (Z − b)/a.

    Attributes:
        turns: (settings, slots), added to the angles.
        misreads: (copies, bits, 2): each measured qubit's e₀ = P(1 | 0) and e₁ = P(0 | 1).
    """

    readout: Readout
    turns: Floats
    misreads: Floats | None = None

    @classmethod
    def of(cls, model: Model) -> "Tally | None":
        """None if the outputs are the measured qubits' P(1)."""
        return Tally(model.observables, model.turns) if model.observables else None

    @property
    def outputs(self) -> int:
        return self.readout.outputs * (1 if self.misreads is None else 2)

    def counted(self, counts: Counts, rows: Ints, column: Ints, copy: Ints, repeats: int) -> Floats:
        """The means and their variances: (2, tasks, circuits, outputs), the first `repeats` circuits as one.

        `rows`, of shape (tasks, circuits·settings), and `column` say where each task lies in `counts`.
        Each shot has a value, −Σ c·(±1)/2 over its parities, so terms that share shots keep their covariance.
        """
        tasks, circuits = len(rows), rows.shape[1] // len(self.turns)
        ways = [np.broadcast_to([1.0, -1.0], (tasks, counts.bits, 2))]
        if self.misreads is not None:
            slope, intercept = self._lines
            ways.append(slope[copy, :, None] * ways[0] + intercept[copy, :, None])
        task = np.arange(tasks).repeat(circuits)
        firsts = [0, *range(repeats, circuits)]
        found = np.zeros((2, tasks, len(firsts), len(ways), self.readout.outputs))
        found[0] = self.readout.mixed
        for setting, parities in enumerate(self.readout.parities):
            mine = rows[:, setting :: len(self.turns)]
            shots = np.add.reduceat(counts.shots[mine], firsts, axis=1)[..., None]
            for way, values in enumerate(ways):
                sums = _sums(counts, mine.ravel(), column[task], values, task, parities)
                mean, square = np.add.reduceat(sums.reshape(2, tasks, circuits, -1), firsts, axis=2) / shots
                found[0, :, :, way] += mean
                found[1, :, :, way] += (square - mean**2).clip(0) / np.where(shots > 1, shots - 1, np.nan)
        return found.reshape(2, tasks, len(firsts), -1)

    def at_even_parity(self, copy: int) -> Floats:
        """The constant in y = constant + Σ c·P(the subset's parity is odd), over `parities`."""
        sums = (setting.coefficients.sum(axis=0) for setting in self.parities(copy))
        identity = 1 - 2 * self.readout.mixed
        if self.misreads is not None:
            identity = np.concatenate([identity, identity + self._expanded[1][copy]])
        return (1 - sum(sums, identity)) / 2

    def parities(self, copy: int) -> tuple[Parities, ...]:
        """Of each setting. Every copy has the same subsets."""
        return self.readout.parities if self.misreads is None else self._expanded[0][copy]

    @property
    def _lines(self) -> tuple[Floats, Floats]:
        """1/a and −b/a, each of shape (copies, bits)."""
        assert self.misreads is not None
        zero, one = np.moveaxis(self.misreads, -1, 0)
        kept = np.maximum(1 - zero - one, WEAKEST_SIGNAL)
        return 1 / kept, (zero - one) / kept

    @cached_property
    def _expanded(self) -> tuple[list[tuple[Parities, ...]], Floats]:
        """Each copy's parities with the products of (Z − b)/a multiplied out, and the constants left over."""
        slope, intercept = self._lines
        lopsided = np.count_nonzero(intercept, axis=0)
        count = self.readout.outputs
        constants = np.zeros((len(slope), count))
        settings = []
        for setting in self.readout.parities:
            places = []  # a subset and an output
            values = []  # for each copy
            terms = setting.coefficients.tocoo()
            for row, output, coefficient in zip(terms.row, terms.col, terms.data, strict=True):
                subset = setting.subsets[row]
                bits = bits_of(subset)
                places.append((subset, output))
                values.append(np.full(len(slope), coefficient))
                whole = coefficient * slope[:, bits].prod(axis=1)
                for dropped in _few_of([bit for bit in bits if lopsided[bit]]):
                    value = whole * (intercept[:, dropped] / slope[:, dropped]).prod(axis=1)
                    if smaller := subset - sum(1 << bit for bit in dropped):
                        places.append((smaller, count + output))
                        values.append(value)
                    else:
                        constants[:, output] += value
            settings.append([Parities.of(places, each, 2 * count) for each in np.transpose(values)])
        return list(zip(*settings, strict=True)), constants


def _few_of(bits: list[int]) -> Iterator[list[int]]:
    """The subsets of `bits`, the smallest first. Each bit more costs a factor of b, which is near 0.01."""
    given = 0
    for size in range(len(bits) + 1):
        given += comb(len(bits), size)
        if size > 1 and given > MOST_SMALLER_PARITIES:
            return
        yield from map(list, combinations(bits, size))


def _sums(
    counts: Counts, rows: Ints, columns: Ints, values: Floats, task: Ints, parities: Parities
) -> Floats:
    """Of each shot's value and of its square, for each (row, column): (2, rows, outputs).

    `values[task, bit]` holds what a 0 and a 1 count for.
    """
    listed = [bits_of(subset) for subset in parities.subsets]
    letters = np.concatenate(listed)
    places = np.concatenate([counts.places(subset) for subset in parities.subsets])
    starts = np.cumsum([0, *map(len, listed[:-1])])
    used = np.unique(parities.coefficients.indices)
    weights = csr_array(-0.5 * parities.coefficients[:, used].T)
    entries = counts.times.shape[-1]
    entries_at_once = max(1, _NUMBERS_AT_ONCE // max(len(letters), len(used), 8 * counts.outcomes.shape[-1]))
    rows_at_once = max(1, entries_at_once // entries)
    sums = np.zeros((2, len(rows), parities.coefficients.shape[1]))
    for first_row in range(0, len(rows), rows_at_once):
        chunk = slice(first_row, first_row + rows_at_once)
        zero, one = values[task[chunk]].T[:, letters, :, None]
        for first in range(0, entries, entries_at_once):
            cells = rows[chunk], columns[chunk], slice(first, first + entries_at_once)
            bits = np.unpackbits(counts.outcomes[cells], axis=-1, bitorder="little")
            signs = np.where(np.moveaxis(bits, -1, 0)[places], one, zero).reshape(len(places), -1)
            shot = (weights @ np.multiply.reduceat(signs, starts)).reshape(-1, *bits.shape[:2])
            for power in (1, 2):
                sums[power - 1][chunk, used] += np.einsum("ore,re->ro", shot**power, counts.times[cells])
    return sums
