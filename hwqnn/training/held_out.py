"""Training rows that are set aside to choose a setting by, where a job has no validation rows."""

import numpy as np

from hwqnn.arrays import Ints, generator
from hwqnn.data.dataset import Split

HELD_OUT = 4  # one row in so many
_MOST_JUDGED = 2000  # more rows change no choice among a few settings


def held_out(train: Split, seed: int) -> tuple[Ints, Ints]:
    """The indices of the rows to train on, and of others to judge by. Of very few rows, both are all.

    Of dated rows, the latest judge. Otherwise equal rows stay together, and every class has its share.
    """
    if train.times is not None:
        share = min(1 / HELD_OUT, _MOST_JUDGED / len(train))
        later = train.times > np.quantile(train.times, 1 - share)
        if later.sum() >= 2:
            return np.flatnonzero(~later), np.flatnonzero(later)
    _, first, group = np.unique(train.rows, axis=0, return_index=True, return_inverse=True)
    if len(first) < 2 * HELD_OUT:
        return np.arange(len(train)), np.arange(len(train))
    shuffled = generator(seed, "held out").permutation(len(first))
    by_target = np.lexsort((shuffled, *train.targets[first].T))
    every = max(HELD_OUT, len(first) // _MOST_JUDGED)
    held = np.isin(group, by_target[every // 2 :: every])
    return np.flatnonzero(~held), np.flatnonzero(held)
