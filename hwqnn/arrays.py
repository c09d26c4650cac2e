"""Array types, threads for their products, and random numbers fixed by (seed, purpose, step)."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def generator(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    """A stream of its own for each use, so that a resumed run equals an unbroken one."""
    return np.random.default_rng([seed, crc32(purpose.encode()), step])


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For loops of small products. Between two, BLAS's workers spin on the cores that the engines need.

    NumPy and SciPy each have such workers, so a loop that uses both can take ten times as long.
    """
    pools = _blas_pools()
    # A pool that another thread has limited is that thread's to restore.
    wide = [pool["filepath"] for pool in pools.info() if pool["num_threads"] > 1]
    with pools.select(filepath=wide).limit(limits=1):
        yield


@cache
def _blas_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - only a library that is loaded can be found

    return ThreadpoolController().select(user_api="blas")
