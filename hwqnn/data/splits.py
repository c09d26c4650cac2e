"""Seeded, stratified choice of training, validation and test rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Ints, generator
from hwqnn.data.spec import DataSpec
from hwqnn.errors import InputError

# A device is paid for each row that it evaluates, so a large file is used in full only on request.
DEFAULT_MOST_TRAIN = 2_000
DEFAULT_MOST_TEST = 500


def split_sizes(spec: DataSpec, rows: int) -> tuple[int, int, int]:
    """The numbers of training, validation and test rows."""
    train, validation, test = (_count(size, rows) for size in (spec.train, spec.validation, spec.test))
    if spec.test is None:
        test = max(1, min(DEFAULT_MOST_TEST, rows - train - validation if train else rows // 4))
    if spec.train is None:
        train = min(DEFAULT_MOST_TRAIN, rows - test - validation)
    train = max(train, 2)
    if train + validation + test > rows:
        raise InputError(
            f"data.train, data.validation and data.test come to {train:,} + {validation:,} + {test:,} rows, "
            f"but {spec.source} has {rows:,}. Lower them, or add rows."
        )
    return train, validation, test


def _count(size: float | None, rows: int) -> int:
    return max(1, int(size * rows + 1e-9)) if isinstance(size, float) else size or 0


def split_rows(strata: NDArray[Any], sizes: tuple[int, int, int], seed: int) -> tuple[Ints, Ints, Ints]:
    """Indices of the training, validation and test rows, each with the strata in proportion.

    The test rows do not depend on the other two sizes, and a smaller training set lies inside a larger.
    """
    train, validation, test = sizes
    rng = generator(seed, "split")
    place = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == stratum))
        place[members] = (np.arange(len(members)) + 0.5) / len(members)
    order = np.lexsort((rng.random(len(strata)), place))  # every stretch of this order is stratified
    return (
        generator(seed, "training order").permutation(order[len(order) - train :]),
        order[test : test + validation],
        order[:test],
    )


def value_strata(values: NDArray[Any]) -> Ints:
    """Up to ten bands of a regression's values, to stratify by."""
    bands = max(1, min(10, len(values) // 10))
    return np.argsort(np.argsort(values, kind="stable")) * bands // len(values)
