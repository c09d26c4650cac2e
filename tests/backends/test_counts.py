"""Counts of few and of many read-outs, against sums over the plain bits."""

import numpy as np
import pytest

from hwqnn.backends.counts import Counts

SHOTS = [7, 0, 5, 7]  # a row failed, and one was rounded


def drawn(bits, rng, copies=2):
    rows = [rng.random((shots, copies, bits)) < np.linspace(0.1, 0.9, bits) for shots in SHOTS]
    return rows, Counts.from_bits([row.reshape(-1, copies * bits) for row in rows], copies, bits)


@pytest.mark.parametrize("bits", [1, 8, 9, 16, 156])
def test_counts_give_the_sums_of_their_bits(bits, rng):
    rows, counts = drawn(bits, rng)
    chosen = rng.random((5, bits)) < 0.5
    subsets = [sum(1 << int(bit) for bit in np.flatnonzero(each)) for each in chosen]
    for same in (counts, Counts.from_arrays(counts.arrays, bits)):
        assert same.shots.tolist() == SHOTS
        assert (same.ones == [row.sum(axis=0) for row in rows]).all()
        assert (same.odd(subsets) == [(row.astype(int) @ chosen.T % 2).sum(axis=0) for row in rows]).all()
    pooled = counts.pooled(2)
    assert pooled.shots.tolist() == [12, 7]
    assert (pooled.odd(subsets) == counts.odd(subsets)[:2] + counts.odd(subsets)[2:]).all()
    assert (counts.take(slice(2, 4)).ones == counts.ones[2:]).all()


def test_a_histogram_of_many_bits_becomes_shots(rng):
    histogram = rng.multinomial(300, np.full(1024, 1 / 1024), (3, 2))
    expected = histogram @ (np.arange(1024)[:, None] >> np.arange(10) & 1)
    assert (Counts.from_histogram(histogram).ones == expected).all()


def test_an_array_of_another_width_is_refused(rng):
    for stored, read in [(3, 4), (8, 9), (9, 8), (16, 17)]:
        with pytest.raises(ValueError, match="holds no counts"):
            Counts.from_arrays(drawn(stored, rng)[1].arrays, read)
