"""What a device answers: the bits that its shots read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints, generator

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
    """

    outcomes: Bytes
    times: NDArray[np.integer]
    bits: int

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
    def from_shots(cls, rows: Sequence[Bytes] | Bytes, bits: int) -> "Counts":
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
        return cls.from_shots([np.concatenate(row, axis=1) for row in found], first.bits)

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

    def odd(self, subsets: Sequence[int]) -> Ints:
        """How often each subset had odd parity: (rows, copies, subsets). Bit r of a subset is read-out r."""
        odd = np.empty((*self.times.shape[:2], len(subsets)), dtype=np.int64)
        for at, subset in enumerate(subsets):
            mask = np.frombuffer(subset.to_bytes(self.outcomes.shape[-1], "little"), dtype=np.uint8)
            used = np.flatnonzero(mask)
            folded = np.bitwise_xor.reduce(self.outcomes[..., used] & mask[used], axis=-1)
            odd[..., at] = (self.times * (np.bitwise_count(folded) & 1)).sum(axis=-1)
        return odd

    @property
    def histogram(self) -> Ints:
        """(rows, copies, outcomes), where bit r of the outcome is read-out r."""
        if self.bits > HISTOGRAM_BITS:
            raise ValueError(f"counts of {self.bits} read-outs have no histogram")
        return np.asarray(self.times, dtype=np.int64)

    @property
    def array(self) -> np.ndarray:
        """As journals hold them: the histogram, or each shot's bytes with its `times` as one byte more."""
        if self.bits <= HISTOGRAM_BITS:
            return self.histogram
        return np.concatenate([self.outcomes, self.times[..., None]], axis=-1)

    @classmethod
    def from_array(cls, array: np.ndarray, bits: int) -> "Counts":
        """The inverse of `array`."""
        if bits <= HISTOGRAM_BITS and array.shape[2:] == (1 << bits,):
            return cls.from_histogram(array)
        if bits > HISTOGRAM_BITS and array.shape[3:] == (1 + -(-bits // 8),):
            return cls(array[..., :-1], array[..., -1], bits)
        raise ValueError(f"an array of shape {array.shape} holds no counts of {bits} read-outs")

    def take(self, rows: slice | np.ndarray) -> "Counts":
        return Counts(self.outcomes[rows], self.times[rows], self.bits)

    def pooled(self, repeats: int) -> "Counts":
        """Of a table that was sent so many times over, one after another."""
        rows = np.arange(len(self.times) // repeats)
        return Counts.gathered([(rows, self.take(rows + at * len(rows))) for at in range(repeats)], len(rows))


def draw_counts(probabilities: Floats, shots: int, seed: int, key: str) -> Counts:
    """From (rows, copies, outcomes). The same seed and key give the same counts."""
    cleaned = probabilities.clip(0)
    cleaned /= cleaned.sum(axis=-1, keepdims=True)
    return Counts.from_histogram(generator(seed, f"shots {key}").multinomial(shots, cleaned))
