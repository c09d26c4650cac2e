"""Shared shifts: gate angles that reach no common output are shifted in the same circuit.

Each output then feels one shifted angle at most, so its difference y₊ − y₋ is that angle's alone.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Ints, generator
from hwqnn.model.model import Model

Grouping = tuple[tuple[int, ...], ...]

_TRIES = 40  # more seldom save another group
_MOST_PAIRS = 10**7  # of slots, over all the tries, which then take under a second


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of a model's slots, each of which is shifted as one.

    Attributes:
        members: (groups, slots): whether the slot is in the group.
        felt: (outputs, groups): the slot of the group that can reach the output, or −1.
    """

    members: NDArray[np.bool_]
    felt: Ints

    @classmethod
    def of(cls, model: Model, grouping: Sequence[Sequence[int]]) -> "Groups":
        members = np.zeros((len(grouping), model.angle_map.slots), bool)
        group_of = np.full(model.angle_map.slots + 1, -1)  # the last serves the cones' padding
        for index, slots in enumerate(grouping):
            members[index, list(slots)] = True
            group_of[list(slots)] = index
        felt = np.full((model.readouts, len(grouping)), -1)
        outputs, places = np.nonzero(group_of[model.cones] >= 0)
        slots_felt = model.cones[outputs, places]
        felt[outputs, group_of[slots_felt]] = slots_felt
        return cls(members, felt)

    def __len__(self) -> int:
        return len(self.members)


def is_grouping(model: Model, grouping: Grouping, slots: Sequence[int]) -> bool:
    """Whether it holds each of the model's `slots` once, and no output feels two of one group."""
    if sorted(slot for group in grouping for slot in group) != sorted(slots):
        return False
    return bool((Groups.of(model, grouping).felt >= 0).sum() == np.isin(model.cones, slots).sum())


def alone(slots: Iterable[int]) -> Grouping:
    return tuple((slot,) for slot in slots)


@lru_cache(maxsize=16)  # sizing a job asks many times
def shared(model: Model, slots: tuple[int, ...]) -> Grouping:
    """The `slots` in few groups, in order. No grouping has fewer than the largest cone has slots."""
    padded = np.zeros((model.readouts, model.angle_map.slots + 1), bool)  # the last takes the padding
    np.put_along_axis(padded, model.cones, True, axis=1)
    reaches = padded[:, list(slots)]
    fewest = reaches.sum(axis=1).max()
    best: Ints = np.arange(len(slots))
    rng = generator(0, "shared shifts")
    for _ in range(max(1, min(_TRIES, _MOST_PAIRS // (1 + len(slots)) ** 2))):
        if best.max(initial=-1) < fewest:
            break
        best = min(best, _coloured(reaches, rng), key=np.max)
    return tuple(sorted(tuple(np.compress(best == group, slots).tolist()) for group in set(best.tolist())))


def _coloured(reaches: NDArray[np.bool_], rng: np.random.Generator) -> Ints:
    """A group for each column of (outputs, slots), by Brélaz's (1979) rule.

    The slot that is barred from most groups goes next, into the first that is open to it. Among equals,
    one that reaches more outputs comes first, and chance decides the rest.
    """
    slots = reaches.shape[1]
    urgency = (reaches.sum(axis=0) + rng.random(slots)) / (1 + len(reaches))
    barred = np.zeros((slots, slots), bool)  # by group, then slot
    groups = np.zeros(slots, np.int64)
    opened = 0
    for _ in range(slots):
        slot = urgency.argmax()
        groups[slot] = group = barred[: opened + 1, slot].argmin()
        opened = max(opened, int(group) + 1)
        rivals = reaches[reaches[:, slot]].any(axis=0)
        urgency += rivals & ~barred[group]
        urgency[slot] = -np.inf
        barred[group] |= rivals
    return groups
