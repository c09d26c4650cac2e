"""Shots from exact probabilities."""

from hwqnn.arrays import Floats, generator
from hwqnn.backends.protocol import Counts


def draw_counts(probabilities: Floats, shots: int, seed: int, key: str) -> Counts:
    """From (rows, copies, outcomes). The same seed and key give the same counts."""
    cleaned = probabilities.clip(0)
    cleaned /= cleaned.sum(axis=-1, keepdims=True)
    return Counts(generator(seed, f"shots {key}").multinomial(shots, cleaned))
