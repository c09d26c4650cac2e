"""A way of training: its schedule, the rows that a step measures, and what it makes of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.data.dataset import Dataset, Split
from hwqnn.model.model import Model
from hwqnn.training.evaluators import Request, table_rows
from hwqnn.training.loss import Objective
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.optimizers import OPTIMIZERS, Optimizer
from hwqnn.training.problem import Problem, Start
from hwqnn.training.rounds import Purpose, Rounds, scored_rows
from hwqnn.training.schedule import Schedule
from hwqnn.training.spec import MethodName


class Position(NamedTuple):
    """Where a step begins. The arrays have the members on their first axis, or `moments` on its second."""

    step: int  # the one that is to be taken, counted from 1
    weights: Floats
    moments: Floats
    batch: Split
    population: float  # how many rows the batch was drawn from: infinitely many, if with replacement


class Descent(NamedTuple):
    """Where a step ends, with a value of each figure for each member."""

    weights: Floats
    moments: Floats
    figures: dict[str, Floats]
    exchange: Exchange


class Method(ABC):
    """The class sizes and prices a training, and an instance takes the steps of one schedule.

    A new method is a subclass, which `methods.method_for` and `methods.method_of` must find.
    """

    name: ClassVar[MethodName]
    step_name: ClassVar[str] = "step"  # what the keys of its steps begin with
    learns_each_step: ClassVar[bool] = False  # whether the twin must be fitted again after every step
    fallback: ClassVar["type[Method] | None"] = None  # what takes over once a step reports that it failed

    def __init__(self, model: Model, data: Dataset, schedule: Schedule, seed: int) -> None:
        self.model = model
        self.data = data
        self.schedule = schedule
        self.seed = seed
        self.objective = Objective(model, data, schedule)
        self.slots = np.array(schedule.slots, dtype=np.int64)

    @classmethod
    @abstractmethod
    def schedule_for(cls, problem: Problem, start: Callable[[], Start]) -> Schedule:
        """With every `auto` decided, and no round shared yet. `start` is slow, so ask only if need be."""

    @classmethod
    @abstractmethod
    def step_rows(cls, schedule: Schedule, copies: int) -> int:
        """The rows of the table that one step takes, in one measurement setting."""

    @classmethod
    def scored_rows(cls, data: Dataset, schedule: Schedule) -> dict[str, int]:
        """How many rows of each split an evaluation or a check measures."""
        return scored_rows(data, schedule)

    @classmethod
    def rounds(cls, model: Model, data: Dataset, schedule: Schedule, copies: int, probe_rows: int) -> Rounds:
        scored = cls.scored_rows(data, schedule)
        rows: dict[Purpose, int] = {
            "validation": model.settings * table_rows(scored["validation"], copies),
            "evaluation": model.settings * table_rows(scored["train"] + scored["test"], copies),
            "training": model.settings * cls.step_rows(schedule, copies),
            "probe": probe_rows,
        }
        return Rounds(schedule, rows, cls.step_name)

    @classmethod
    def rounds_for(cls, problem: Problem, schedule: Schedule) -> Rounds:
        return cls.rounds(problem.model, problem.data, schedule, problem.copies, problem.probe_rows)

    @property
    def optimizer(self) -> Optimizer:
        return OPTIMIZERS[self.schedule.optimizer]

    @property
    def rows_drawn(self) -> int:
        """How many training rows a step is given."""
        return self.schedule.batch

    @property
    @abstractmethod
    def circuits_per_row(self) -> int:
        """How many circuits the device runs for each row of a batch."""

    @abstractmethod
    def twin_passes(self, gradient: int) -> int:
        """What all the steps cost on the twin, in passes through the circuit; `gradient` is a row's."""

    @property
    def fitting_seconds(self) -> float:
        """Roughly how long all its classical fits take."""
        return 0.0

    @abstractmethod
    def request(self, meter: Meter, at: Position, shots: Ints | None) -> Request:
        """What the step measures."""

    @abstractmethod
    def descend(self, meter: Meter, at: Position, exchange: Exchange) -> Descent:
        """The step, from what its request measured."""

    def learning_rates(self, step: int) -> Floats:
        """One for each weight."""
        rates = np.full(self.model.weights, self.schedule.learning_rates[step - 1])
        rates[self.model.mixing_weights] *= self.schedule.mixing_pace
        return rates
