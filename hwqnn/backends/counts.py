"""What a device answers: the bits that its shots read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.model.readout import Subsets, bits_of

Bytes = NDArray[np.uint8]

# Up to so many bits, equal shots are counted together. Journals rely on it, so it cannot change.
HISTOGRAM_BITS = 8


@dataclass(frozen=True, eq=False)
class Counts:
    """For each row and copy, a list of outcomes and how often each was read. A failed row has no shots.

    Up to `HISTOGRAM_BITS` read-outs, the list holds every outcome once. Past that it holds each shot, so
    its size grows in line with the read-outs and the shots.

    Attributes:
        outcomes: (rows, copies, entries, bytes). Read-out r is bit r % 8 of byte r // 8.
        times: (rows, copies, entries). Entries with 0 fill up a row that has fewer shots than another.
        bits: The read-outs of each copy.
        apart: The parities that an offline device drew separately. After a shot's read-outs, each in turn
            has bits of its own, one for each read-out in it.
    """

    outcomes: Bytes
    times: NDArray[np.integer]
    bits: int
    apart: Subsets = ()

    @classmethod
    def from_histogram(cls, histogram: Ints) -> "Counts":
        """From `histogram[row, copy, outcome]`, where bit r of the outcome is read-out r."""
        size = histogram.shape[-1]
        bits = size.bit_length() - 1
        listed = np.packbits(np.arange(size)[:, None] >> np.arange(bits) & 1, axis=-1, bitorder="little")
        if bits <= HISTOGRAM_BITS:
            return cls(np.broadcast_to(listed, (*histogram.shape, 1)), histogram, bits)
        rows = [np.stack([listed.repeat(times, axis=0) for times in row]) for row in histogram]
        return cls.from_shots(rows, bits)

    @classmethod
    def from_bits(cls, rows: Sequence[np.ndarray], copies: int, readouts: int) -> "Counts":
        """From one (shots, copies·readouts) array of bits a row, ordered as in `side_by_side`."""
        shaped = (np.reshape(bits, (-1, copies, readouts)).astype(bool).swapaxes(0, 1) for bits in rows)
        return cls.from_shots([np.packbits(bits, axis=-1, bitorder="little") for bits in shaped], readouts)

    @classmethod
    def from_shots(cls, rows: Sequence[Bytes], bits: int) -> "Counts":
        """From one (copies, shots, bytes) array of packed bits a row."""
        if bits <= HISTOGRAM_BITS:
            counted = [[np.bincount(shots[:, 0], minlength=1 << bits) for shots in row] for row in rows]
            return cls.from_histogram(np.array(counted))
        copies, _, size = rows[0].shape
        entries = max(row.shape[1] for row in rows)
        outcomes = np.zeros((len(rows), copies, entries, size), dtype=np.uint8)
        times = np.zeros(outcomes.shape[:-1], dtype=np.uint8)
        for at, row in enumerate(rows):
            outcomes[at, :, : row.shape[1]] = row
            times[at, :, : row.shape[1]] = 1
        return cls(outcomes, times, bits)

    @classmethod
    def gathered(cls, parts: Sequence[tuple[Ints, "Counts"]], rows: int) -> "Counts":
        """The shots of all the `parts` in one table. Each comes with the different rows that it measured."""
        first = parts[0][1]
        if first.bits <= HISTOGRAM_BITS:
            histogram = np.zeros((rows, *first.times.shape[1:]), dtype=np.int64)
            for measured, part in parts:
                histogram[measured] += part.times
            return cls.from_histogram(histogram)
        _, copies, _, size = first.outcomes.shape
        found = [[np.empty((copies, 0, size), dtype=np.uint8)] for _ in range(rows)]
        for measured, part in parts:
            for row, outcomes, shots in zip(measured, part.outcomes, part.shots, strict=True):
                found[row].append(outcomes[:, :shots])
        whole = cls.from_shots([np.concatenate(row, axis=1) for row in found], first.bits)
        return replace(whole, apart=first.apart)

    @property
    def shots(self) -> Ints:
        """Shots that came back for each row, which twirling or rounding can move off the request."""
        return self.times[:, 0].sum(axis=-1, dtype=np.int64)

    @property
    def ones(self) -> Ints:
        """How often each read-out gave 1: (rows, copies, readouts)."""
        ones = np.empty((*self.times.shape[:2], self.bits), dtype=np.int64)
        for place in range(min(8, self.bits)):
            holding = self.outcomes[..., : -(-(self.bits - place) // 8)]
            ones[..., place::8] = np.einsum("rce,rceb->rcb", self.times, holding >> place & 1, dtype=np.int64)
        return ones

    def places(self, subset: int) -> Sequence[int]:
        """Where in an outcome the bits of a parity lie. Bit r of the subset is read-out r."""
        return self._own_places.get(subset) or bits_of(subset)

    @cached_property
    def _own_places(self) -> dict[int, range]:
        ends = accumulate((subset.bit_count() for subset in self.apart), initial=self.bits)
        return {subset: range(*span) for subset, span in zip(self.apart, pairwise(ends), strict=True)}

    def odd(self, subsets: Subsets) -> Ints:
        """How often each subset had odd parity: (rows, copies, subsets)."""
        odd = np.empty((*self.times.shape[:2], len(subsets)), dtype=np.int64)
        for at, subset in enumerate(subsets):
            parity = sum(self.outcomes[..., place // 8] >> place % 8 & 1 for place in self.places(subset))
            odd[..., at] = (self.times * (parity & 1)).sum(axis=-1)
        return odd

    @property
    def histogram(self) -> Ints:
        """(rows, copies, outcomes), where bit r of the outcome is read-out r."""
        if self.bits > HISTOGRAM_BITS:
            raise ValueError(f"counts of {self.bits} read-outs have no histogram")
        return np.asarray(self.times, dtype=np.int64)

    @property
    def arrays(self) -> list[np.ndarray]:
        """As journals hold them: the histogram alone, or the outcomes, the times and each parity apart."""
        if self.bits <= HISTOGRAM_BITS:
            return [self.histogram]
        return [self.outcomes, self.times, np.array([f"{subset:x}" for subset in self.apart], dtype=bytes)]

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray], bits: int) -> "Counts":
        """The inverse of `arrays`."""
        if bits <= HISTOGRAM_BITS and arrays[0].shape[2:] == (1 << bits,):
            return cls.from_histogram(arrays[0])
        if bits > HISTOGRAM_BITS and len(arrays) == 3:
            outcomes, times, digits = arrays
            apart = tuple(int(subset, 16) for subset in digits)
            width = bits + sum(subset.bit_count() for subset in apart)
            if outcomes.shape == (*times.shape, -(-width // 8)):
                return cls(outcomes, times, bits, apart)
        raise ValueError(f"an array of shape {arrays[0].shape} holds no counts of {bits} read-outs")

    def take(self, rows: slice | np.ndarray) -> "Counts":
        return replace(self, outcomes=self.outcomes[rows], times=self.times[rows])

    def pooled(self, repeats: int) -> "Counts":
        """Of a table that was sent so many times over, one after another."""
        rows = np.arange(len(self.times) // repeats)
        return Counts.gathered([(rows, self.take(rows + at * len(rows))) for at in range(repeats)], len(rows))


def draw_counts(probabilities: Floats, shots: int, seed: int, key: str) -> Counts:
    """From (rows, copies, outcomes). The same seed and key give the same counts."""
    cleaned = probabilities.clip(0)
    cleaned /= cleaned.sum(axis=-1, keepdims=True)
    return Counts.from_histogram(generator(seed, f"shots {key}").multinomial(shots, cleaned))
