"""Array types, and random numbers that depend only on (seed, purpose, step)."""

from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def generator(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    """A stream of its own for each use, so that a resumed run equals an unbroken one."""
    return np.random.default_rng([seed, crc32(purpose.encode()), step])
