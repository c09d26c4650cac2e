"""What the training loop asks of a device or of the twin."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hwqnn.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Request:
    """Tasks to measure, for each member of an ensemble. A device serves one member.

    A task is one setting of the angles on one copy: `repeats` circuits at the angles themselves,
    and a pair at ±π/2 for each slot in its row of `shifts`.
    """

    angles: Floats  # (members, tasks, slots)
    copy: Ints  # (tasks,)
    shifts: Ints  # (tasks, pairs)
    shots: Ints | None  # (members,); None asks for exact outputs
    on_chip: tuple[int, ...]  # the copies in the circuit, busy or not
    repeats: int = 1
    fold: int = 1
    progress: float = 0.0


class Estimate(NamedTuple):
    mean: Floats
    variance: Floats  # an unbiased estimate of the mean's variance

    @classmethod
    def of(cls, ones: Ints, shots: Ints) -> "Estimate":
        """A single shot says nothing of its variance, which is then NaN."""
        mean = ones / shots
        return cls(mean, mean * (1 - mean) / np.where(shots > 1, shots - 1, np.nan))

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.mean - other.mean, self.variance + other.variance)


class Reading(NamedTuple):
    output: Estimate  # (members, tasks, readouts)
    difference: Estimate  # y₊ − y₋: (members, tasks, readouts, pairs)


class Evaluator(Protocol):
    def read(self, key: str, request: Request) -> Reading:
        """`key` names the request within its run."""
