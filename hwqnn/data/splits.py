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
FOLDS = 5

Parts = tuple[Ints, Ints, Ints]  # indices of the training, validation and test rows


def split_sizes(spec: DataSpec, rows: int) -> tuple[int, int, int]:
    """The numbers of training, validation and test rows."""
    train, validation, test = (row_count(size, rows) for size in (spec.train, spec.validation, spec.test))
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


def row_count(size: float | None, rows: int) -> int:
    return max(1, int(size * rows + 1e-9)) if isinstance(size, float) else size or 0


def split_rows(strata: NDArray[Any], sizes: tuple[int, int, int], seed: int) -> Parts:
    """Each part has the strata in proportion.

    The test rows do not depend on the other two sizes, and a smaller training set lies inside a larger.
    """
    train, validation, test = sizes
    order = _stratified_order(strata, generator(seed, "split"))
    return (
        generator(seed, "training order").permutation(order[len(order) - train :]),
        order[test : test + validation],
        order[:test],
    )


def validation_fold(strata: NDArray[Any], parts: Parts, seed: int, index: int) -> Parts:
    """Fold `index` of a repeated five-fold split of all but the test rows, with its held-out rows last."""
    pool = np.setdiff1d(np.arange(len(strata)), parts[2])
    repeat, fold = divmod(index, FOLDS)
    order = pool[_stratified_order(strata[pool], generator(seed, "folds", repeat))]
    blocks = np.array_split(order, FOLDS)
    rest = np.concatenate(blocks[:fold] + blocks[fold + 1 :])
    checked = min(len(parts[1]), len(rest) // 2)
    return rest[checked:][: len(parts[0])], rest[:checked], blocks[fold][:DEFAULT_MOST_TEST]


def _stratified_order(strata: NDArray[Any], rng: np.random.Generator) -> Ints:
    """A shuffle in which every stretch holds the strata in proportion."""
    place = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == stratum))
        place[members] = (np.arange(len(members)) + 0.5) / len(members)
    return np.lexsort((rng.random(len(strata)), place))


def value_strata(values: NDArray[Any]) -> Ints:
    """Up to ten bands of a regression's values, to stratify by."""
    bands = max(1, min(10, len(values) // 10))
    return np.argsort(np.argsort(values, kind="stable")) * bands // len(values)
