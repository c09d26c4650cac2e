"""A job's training settings with every `auto` decided, and the rule that spreads its shots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.training.groups import Grouping, alone
from hwqnn.training.spec import LossName, MethodName, OptimizerName

_MEMORY = 0.8  # of the recent noise, which so spans about five steps


@dataclass(frozen=True)
class ShotRule:
    """`mean` shots a circuit; a step may take from `fewest` to `most`."""

    mean: int
    fewest: int
    most: int

    def choose(self, left: Ints, steps_left: int, need: Floats) -> Ints:
        """More than an even share of what is `left` when recent steps were noisier than usual."""
        recent, usual = need
        noisier = np.sqrt(np.divide(recent, usual, out=np.ones_like(recent), where=usual > 0))
        wanted = np.rint(noisier * left / steps_left).astype(np.int64).clip(self.fewest, self.most)
        later = steps_left - 1
        return wanted.clip(left - later * self.most, left - later * self.fewest)


def updated_need(need: Floats, step: int, shot_noise: Floats, row_power: Floats) -> Floats:
    """The recent and the mean ratio of one shot's noise to the rows' own, as (2, members)."""
    ratio = np.nan_to_num(shot_noise / np.maximum(row_power, 1e-9)).clip(0, 100)
    recent = ratio if step == 1 else _MEMORY * need[0] + (1 - _MEMORY) * ratio
    return np.stack([recent, need[1] + (ratio - need[1]) / step])


@dataclass(frozen=True)
class Closing:
    """A last step of its own size, which measures so many training rows unshifted."""

    rows: int
    shots: int


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    optimizer: OptimizerName
    learning_rates: tuple[float, ...]  # one for each step
    l2: float
    gradient: MethodName
    slots: tuple[int, ...]  # the gate angles worth shifting
    shots: ShotRule | None  # None for exact outputs
    repeats: int
    evaluations: Mapping[int, int]  # shots, by the step after which train and test rows are measured
    evaluation_rows: int
    checks: Mapping[int, int]  # the same for the validation rows
    patience: int
    probes: Mapping[int, int]  # shots, by the steps done before the probe
    loss: LossName = "square"
    class_weights: tuple[float, ...] = ()  # one for each class, unless they count alike
    ridges: tuple[float, ...] = (0.0,)  # the linear encoding's penalty: one for all members, or one for each
    mixing_pace: float = 1.0  # the linear encoding's learning rate, as a share of the other weights'
    skipped: int = 0  # steps that another schedule took, before this one took over
    first_shots: int | None = None  # that a row had in that schedule's first evaluation
    shared: tuple[int, ...] = ()  # the steps after which all that is due goes into one submission
    groups: Grouping | None = None  # the slots that shift together; None where each shifts alone
    closing: Closing | None = None
    retakes: int = 0  # how often the last step's measurement was thrown away

    @property
    def shifts(self) -> Grouping:
        """The slots of each pair of shifted circuits."""
        return self.groups or alone(self.slots)

    def closes(self, done: int) -> bool:
        """Whether the step after `done` is the closing one."""
        return self.closing is not None and done + 1 == self.steps

    def fits_head(self, done: int) -> bool:
        """Whether the step after `done` gives the head its last weights, and so cannot be left out."""
        return self.gradient == "head" or self.closes(done)

    def step_shots(self, done: int) -> int:
        """What the step after `done` is priced at; 0 for exact outputs."""
        if self.shots is None:
            return 0
        return self.closing.shots if self.closing and self.closes(done) else self.shots.mean

    def with_ridge(self, ridge: float | None) -> "Schedule":
        return self if ridge is None else replace(self, ridges=(ridge,))

    def exact(self) -> "Schedule":
        """The same steps on the twin, without shots."""
        return replace(self, shots=None, shared=())

    def free_steps(self, done: int) -> int:
        """How many of the steps after `done` have a submission to themselves, and so may vary their shots."""
        return self.steps - done - sum(done <= step < self.steps for step in self.shared)
