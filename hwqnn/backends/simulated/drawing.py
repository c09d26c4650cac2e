"""Shots of more read-outs than a histogram holds: drawn together, or each by itself."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.linalg import hadamard

from hwqnn.arrays import Floats
from hwqnn.backends.counts import Bytes, Counts
from hwqnn.errors import InputError
from hwqnn.model.readout import Subsets, bits_of

MOST_JOINT_BITS = 4  # of a parity that is drawn by itself; its distribution takes 2^bits means
MOST_BYTES = 900_000_000  # of a measurement's shots; a cell of the journal holds 1 GB
_NUMBERS_AT_ONCE = 1 << 20


def subsets_within(subset: int) -> list[int]:
    """All of them, the empty one first. Bit i of a place in the list says whether it has the i-th bit."""
    found = [0]
    for bit in bits_of(subset):
        found += [smaller | 1 << bit for smaller in found]
    return found


def distribution_of(means: Floats) -> Floats:
    """Each outcome's probability, from the means (…, subsets) of the parities of `subsets_within`."""
    return means @ hadamard(means.shape[-1]) / means.shape[-1]


def drawn_together(
    probabilities: Callable[[Floats], Floats],
    misreads: Floats,
    angles: Floats,
    shots: int,
    rng: np.random.Generator,
) -> Bytes:
    """(rows, shots, bytes), given the `probabilities` of all outcomes before each bit's `misreads`."""
    bits = len(misreads)
    found = _room_for(len(angles), shots, bits)
    for rows in _chunks(len(angles), 2**bits):
        for packed, exact in zip(found[rows], probabilities(angles[rows]).clip(0), strict=True):
            outcomes = rng.choice(len(exact), shots, p=exact / exact.sum())
            true = outcomes[:, None] >> np.arange(bits) & 1
            wrong = rng.random(true.shape) < misreads[np.arange(bits), true]
            packed[:] = np.packbits(true ^ wrong, axis=-1, bitorder="little")
    return found


class SeparateDraws:
    """Draws each of so many `bits` by itself, and each parity in `subsets` from bits of its own.

    Every output has its exact mean, and every parity its exact shot noise. What shared shots would
    correlate is independent. Past `MOST_JOINT_BITS`, the smaller parities within a parity are not exact.

    Attributes:
        apart: The parities that have bits of their own, as in `Counts`.
        needed: The parities whose means it takes. The single bits come first.
    """

    def __init__(self, bits: int, subsets: Subsets) -> None:
        self._bits = bits
        self.apart = tuple(
            sorted({s for s in subsets if s.bit_count() > 1}, key=lambda s: (s.bit_count(), s))
        )
        place = {1 << bit: bit for bit in range(bits)}
        self._joint: dict[int, list[list[int]]] = defaultdict(list)  # by size, the places of their means
        self._long: list[tuple[list[int], int]] = []  # the bits but the last, and the place of the mean
        for subset in self.apart:
            if subset.bit_count() <= MOST_JOINT_BITS:
                within = subsets_within(subset)[1:]
                self._joint[subset.bit_count()].append([place.setdefault(s, len(place)) for s in within])
            else:
                self._long.append((bits_of(subset)[:-1], place.setdefault(subset, len(place))))
        self.needed = tuple(place)

    def drawn(
        self, means: Callable[[Floats, Subsets], Floats], angles: Floats, shots: int, rng: np.random.Generator
    ) -> Bytes:
        """(rows, shots, bytes). `means(angles, subsets)` gives ⟨Π(−1)^bit⟩, misreadings included."""
        width = self._bits + sum(subset.bit_count() for subset in self.apart)
        found = _room_for(len(angles), shots, width)
        for batch in _chunks(len(angles), len(self.needed)):
            exact = means(angles[batch], self.needed)
            for rows in _chunks(len(exact), shots * width):
                for some in _chunks(shots, width):
                    part = found[batch][rows, some]
                    bits = np.concatenate(list(self._draws(exact[rows], part.shape[1], rng)), axis=-1)
                    part[:] = np.packbits(bits, axis=-1, bitorder="little")
        return found

    def _draws(self, means: Floats, shots: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        rows = len(means)
        odd = (1 - means[:, None]) / 2
        singles = rng.random((rows, shots, self._bits)) < odd[..., : self._bits]
        yield singles
        for size, places in self._joint.items():
            within = np.insert(means[:, places], 0, 1.0, axis=-1)
            chance = rng.random((rows, shots, len(places)))
            outcomes = np.zeros(chance.shape, dtype=np.uint8)
            for below in np.moveaxis(distribution_of(within).cumsum(axis=-1), -1, 0)[:-1]:
                outcomes += chance >= below[:, None]
            bits = np.unpackbits(outcomes[..., None], axis=-1, count=size, bitorder="little")
            yield bits.reshape(rows, shots, -1)
        for others, place in self._long:
            parity = rng.random((rows, shots)) < odd[..., place]
            yield singles[..., others]
            yield (parity ^ np.logical_xor.reduce(singles[..., others], axis=-1))[..., None]


def counts_of(copies: Sequence[Bytes], bits: int, apart: Subsets = ()) -> Counts:
    """From each copy's (rows, shots, bytes)."""
    outcomes = np.stack(copies, axis=1)
    return Counts(outcomes, np.ones(outcomes.shape[:-1], dtype=np.uint8), bits, apart)


def _room_for(rows: int, shots: int, bits: int) -> Bytes:
    size = -(-bits // 8)
    if rows * shots * size > MOST_BYTES:
        raise InputError(
            f"{rows:,} rows of {shots:,} shots would take {rows * shots * size / 1e6:,.0f} MB, and an "
            f"offline measurement holds {MOST_BYTES / 1e6:,.0f} MB. Use fewer shots or rows."
        )
    return np.empty((rows, shots, size), dtype=np.uint8)


def _chunks(count: int, numbers_each: int) -> Iterator[slice]:
    size = max(1, _NUMBERS_AT_ONCE // numbers_each)
    return (slice(start, start + size) for start in range(0, count, size))
