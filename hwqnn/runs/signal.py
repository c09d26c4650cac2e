"""Notices a loss of signal in the counts that a run's steps take anyway.

A step's signal is the slope of its raw readings against the ideal ones, so 1 on a perfect device.
"""

from collections.abc import Sequence
from functools import cached_property
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.execution.journal.journal import Journal, Step
from hwqnn.records.changes import LostSignal
from hwqnn.training.evaluators import Estimate

LOST = 0.5  # of the earlier signal; a device's usual drift, and the weights' moves, change it far less
STILL_LOST = 0.25  # above this, whoever resumed the run has a weak device and not a dead one
_SURE = 4.0  # standard errors, since a run is judged hundreds of times
_POOLED = (1, 2, 4, 8, 16)  # steps of few shots show a loss only together
_ONE_SHOT = 0.5  # the most variance that a difference of two single shots can have
_COHERENT_ERROR = 0.07  # how far a healthy device's reading may lie from the line, however many its shots


class _Signal(NamedTuple):
    value: float
    error: float

    def is_lost_since(self, before: "_Signal") -> bool:
        return LOST * before.value - self.value > _SURE * hypot(self.error, LOST * before.error)


def signal_sums(parts: Sequence[tuple[Floats, Estimate]]) -> dict[str, float]:
    """For a step's audit, from ideal values and their readings, all without any offset."""
    ideal, read, variance = (
        np.concatenate([array.ravel() for array in arrays])
        for arrays in zip(*((exact, *reading) for exact, reading in parts), strict=True)
    )
    power, product = float(ideal @ ideal), float(ideal @ read)
    shot_noise = np.nan_to_num(variance, nan=_ONE_SHOT).mean()  # of few shots, each one's own is often 0
    scatter = np.maximum((read - ideal * product / (power or 1.0)) ** 2, shot_noise) + _COHERENT_ERROR**2
    return {"signal_ideal": power, "signal_read": product, "signal_variance": float(ideal**2 @ scatter)}


class SignalWatch:
    """Judges each new step by those since the run's start, or since its last loss of signal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.losses = [LostSignal.checked(note, journal.path) for note in journal.notes("lost signal")]

    @cached_property
    def _steps(self) -> list[Step]:
        since = self.losses[-1].step if self.losses else 0
        return [step for step in self._journal.steps() if step.number > since and _has_signal(step)]

    def loss_at(self, step: Step, probed: float | None) -> LostSignal | None:
        """Takes in a step that is not yet saved. The first is judged by the signal that a probe found."""
        if not _has_signal(step):
            return None
        steps = self._steps
        steps.append(step)
        pairs = [(_pooled(steps[:-size]), _pooled(steps[-size:])) for size in _POOLED if size < len(steps)]
        if not pairs:
            now = _pooled(steps)
            if self.losses and now.value < STILL_LOST * self.losses[-1].before:
                pairs = [(_Signal(self.losses[-1].before, 0.0), now)]
            elif not self.losses and probed is not None:
                pairs = [(_Signal(probed, 0.0), now)]
        for before, now in pairs:
            if before.value > 0 and now.is_lost_since(before):
                return LostSignal(step=step.number, before=before.value, after=max(0.0, now.value))
        return None


def _has_signal(step: Step) -> bool:
    return bool(step.audit and step.audit.get("signal_ideal", 0.0) > 1e-12)


def _pooled(steps: Sequence[Step]) -> _Signal:
    ideal, read, variance = (
        sum(step.audit[name] for step in steps if step.audit)
        for name in ("signal_ideal", "signal_read", "signal_variance")
    )
    return _Signal(read / ideal, sqrt(variance) / ideal)
