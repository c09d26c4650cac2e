"""The choice of training, validation and test rows: seeded and stratified, or by time.

See docs/reference/data.md.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Ints, generator
from hwqnn.data.spec import DataSpec
from hwqnn.errors import InputError

# A device is paid for each row that it evaluates, so a large file is used in full only on request.
DEFAULT_MOST_TRAIN = 2_000
DEFAULT_MOST_TEST = 500
_TEST_SHARE = 0.25  # scikit-learn's default
FOLDS = 5

Parts = tuple[Ints, Ints, Ints]  # indices of the training, validation and test rows


def split_sizes(
    spec: DataSpec, rows: int, *, every_row: bool = False, tests: bool = True
) -> tuple[int, int, int]:
    """The numbers of training, validation and test rows among `rows`, which may give no `tests`."""
    train = row_count(spec.train, rows)
    validation = row_count(spec.validation, rows)
    test = row_count(spec.test, rows) if tests else 0
    if every_row:
        train = min(train or rows, rows - validation - test)
        if train < 2:
            raise InputError(
                f"X has {rows:,} sample(s), which leaves {max(train, 0)} to train on; expected 2 or more."
            )
        return train, validation, test
    if spec.test is None and tests:
        test = max(1, min(DEFAULT_MOST_TEST, rows - train - validation if train else int(rows * _TEST_SHARE)))
    if spec.train is None:
        train = min(DEFAULT_MOST_TRAIN, rows - test - validation)
    train = max(train, 2)
    if train + validation + test > rows:
        raise InputError(
            f"data.train, data.validation and data.test come to {train:,} + {validation:,} + {test:,} rows, "
            f"but {spec.source} has {rows:,}. Lower them, or add rows."
        )
    return train, validation, test


def row_count(size: float | str | None, rows: int) -> int:
    """From a count or a share. A file brings its own rows."""
    if isinstance(size, float):
        return max(1, int(size * rows + 1e-9))
    return size if isinstance(size, int) else 0


def split_rows(
    strata: NDArray[Any], sizes: tuple[int, int, int], seed: int, groups: Ints | None = None
) -> Parts:
    """Each part has the strata in proportion. With `groups`, sizes are met as nearly as whole groups allow.

    The test rows do not depend on the other two sizes, and a smaller training set lies inside a larger.
    """
    train, validation, test = sizes
    order, ends = _ordered(strata, groups, generator(seed, "split"))
    tested = _nearest(ends[: -1 - (validation > 0)], test)
    held = tested + _nearest(ends[ends > tested][:-1] - tested, validation)
    rest = order[held:]
    if groups is None or sum(sizes) < len(order):
        rest = rest[-train:]
    return generator(seed, "training order").permutation(rest), order[tested:held], order[:tested]


def validation_fold(
    strata: NDArray[Any], parts: Parts, seed: int, index: int, groups: Ints | None = None
) -> Parts:
    """Fold `index` of a repeated five-fold split of all but the test rows, with its held-out rows last."""
    pool = np.setdiff1d(np.arange(len(strata)), parts[2])
    repeat, fold = divmod(index, FOLDS)
    order, ends = _ordered(
        strata[pool], None if groups is None else groups[pool], generator(seed, "folds", repeat)
    )
    if groups is not None and len(ends) < FOLDS:
        raise InputError(f"data.group leaves {len(ends)} groups besides the test rows; folds need {FOLDS}.")
    blocks = np.split(pool[order], [block[-1] for block in np.array_split(ends, FOLDS)[:-1] if len(block)])
    rest = np.concatenate(blocks[:fold] + blocks[fold + 1 :])
    checked = min(len(parts[1]), len(rest) // 2)
    if groups is not None:
        checked = _nearest(1 + np.flatnonzero(np.diff(groups[rest])), checked)
    return rest[checked:][: len(parts[0])], rest[:checked], blocks[fold][:DEFAULT_MOST_TEST]


def split_by_time(times: Ints, sizes: tuple[int, int, int], seed: int) -> Parts:
    """The latest rows test, and those before them validate. Sizes are met as nearly as whole dates allow."""
    train, validation, test = sizes
    order, ends = _latest_first(times)
    if len(ends) <= (test > 0) + (validation > 0):
        raise InputError(f"The rows have {len(ends)} date(s), too few to split by. Set data.split: random.")
    tested = _nearest(ends[: -1 - (validation > 0)], test)
    held = tested + _nearest(ends[ends > tested][:-1] - tested, validation)
    rest = order[held:] if sum(sizes) >= len(order) else order[held:][:train]
    return generator(seed, "training order").permutation(rest), order[tested:held][::-1], order[:tested][::-1]


def time_fold(times: Ints, parts: Parts, seed: int, index: int) -> Parts:
    """One of five stretches in the later half of all but the test rows, with rows before it to train on."""
    pool = np.setdiff1d(np.arange(len(times)), parts[2])
    order, ends = _latest_first(times[pool])
    spare = 1 + (len(parts[1]) > 0)  # dates that the earliest fold trains and validates on
    if len(ends) < FOLDS + spare:
        raise InputError(f"There are {len(ends)} dates besides the test rows; folds need {FOLDS + spare}.")
    size = max(1, min(DEFAULT_MOST_TEST, len(pool) // (2 * FOLDS)))
    start = stop = 0
    for fold in range(1 + index % FOLDS):
        allowed = ends[: len(ends) - spare - (FOLDS - 1 - fold)]
        start, stop = stop, _nearest(allowed[allowed > stop], stop + size)
    earlier = pool[order[stop:]]
    checked = min(len(parts[1]), len(earlier) // 2)
    train, validation, _ = split_by_time(times[earlier], (len(parts[0]), checked, 0), seed)
    return earlier[train], earlier[validation], pool[order[start:stop]][::-1]


def _latest_first(times: Ints) -> tuple[Ints, Ints]:
    """The rows in that order, and the places at which it may be cut."""
    order = np.argsort(times, kind="stable")[::-1]
    return order, np.append(1 + np.flatnonzero(np.diff(times[order])), len(order))


def _nearest(ends: Ints, size: int) -> int:
    if not size:
        return 0
    if not len(ends):
        raise InputError("data.group has too few groups to give each part of the split its own.")
    return int(ends[np.abs(ends - size).argmin()])


def _ordered(strata: NDArray[Any], groups: Ints | None, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The rows shuffled with each group's together, and the places at which that order may be cut."""
    if groups is None:
        return _stratified_order(strata, rng), np.arange(1, len(strata) + 1)
    _, members = np.unique(groups, return_inverse=True)
    counts = np.zeros((members.max() + 1, strata.max() + 1))
    np.add.at(counts, (members, strata), 1)
    # A group stands for the stratum of which it holds the largest share, so that a rare class is spread too.
    order = _stratified_order((counts / counts.sum(axis=0).clip(1)).argmax(axis=1), rng)
    rows = np.lexsort((rng.random(len(members)), np.argsort(order)[members]))
    return rows, np.cumsum(np.bincount(members)[order])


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
