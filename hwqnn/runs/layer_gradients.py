"""A layer's gradients by its gate angles, from the circuits that a job's methods run for theirs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.model.model import Model
from hwqnn.training.evaluators import Request
from hwqnn.training.groups import Groups, alone, shared
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.methods import shift, spsa

# From a loss's derivatives by the outputs, (rows, outputs), to those by the gate angles, (rows, slots).
Pullback = Callable[[Floats], Floats]
Slots = tuple[int, ...]


class Differences(Protocol):
    """The circuits that give a batch's derivatives by some slots."""

    @property
    def table_rows(self) -> int:
        """In one measurement setting."""

    def request(self, meter: Meter, key: str, angles: Floats, shots: Ints | None) -> Request:
        """Around the batch's (rows, slots) angles."""

    def pullback(self, exchange: Exchange) -> Pullback:
        """From what the request measured."""


@dataclass(frozen=True, eq=False)
class Shifts:
    groups: Groups
    sharing: shift.Sharing
    rows: int
    copies: int

    @classmethod
    def measured(cls, model: Model, slots: Slots, rows: int, copies: int) -> Self:
        """With no unshifted circuit, which the forward pass has paid for."""
        groups = Groups.of(model, shared(model, slots))
        return cls(groups, shift.shared_out(rows, len(groups), copies, repeats=0), rows, copies)

    @classmethod
    def exact(cls, model: Model, slots: Slots, rows: int, copies: int) -> Self:
        """For the twin, with each row on the copy that measured it."""
        groups = Groups.of(model, shared(model, slots))
        return cls(groups, shift.Sharing(1, 1, len(groups)), rows, copies)

    @classmethod
    def as_released(cls, model: Model, slots: Slots, rows: int, copies: int) -> Self:
        """As earlier releases measured them, whose counts can be read in no other order."""
        return cls(Groups.of(model, alone(slots)), shift.Sharing(1, 1, len(slots)), rows, copies)

    @property
    def table_rows(self) -> int:
        return self.sharing.table_rows(self.rows, self.copies)

    def request(self, meter: Meter, key: str, angles: Floats, shots: Ints | None) -> Request:
        return self.sharing.request(meter, angles[None], self.groups, shots)

    def pullback(self, exchange: Exchange) -> Pullback:
        (slopes,) = shift.by_group(exchange.mitigated.difference.mean, self.rows, len(self.groups)) / 2

        def pulled(by_output: Floats) -> Floats:
            felt, slots = self.groups.felt, self.groups.members.shape[1]
            by_slot = np.zeros((slots + 1, self.rows))  # the last takes what no output feels
            np.add.at(by_slot, felt, np.moveaxis(by_output[..., None] * slopes, 0, -1))
            return by_slot[:-1].T

        return pulled


@dataclass(frozen=True, eq=False)
class Perturbations:
    """SPSA turns the gate angles here, and not the weights, so the same two circuits serve the inputs."""

    model: Model
    slots: Slots
    rows: int
    copies: int

    @property
    def table_rows(self) -> int:
        return spsa.opposed_rows(self.rows, self.copies)

    def request(self, meter: Meter, key: str, angles: Floats, shots: Ints | None) -> Request:
        signs, size = self._perturbation(key)
        return spsa.opposed(meter, [angles[None] + size * side for side in (signs, -signs)], shots)

    def pullback(self, exchange: Exchange) -> Pullback:
        plus, minus = spsa.sides(exchange)
        chain = spsa.along(plus.minus(minus), *self._perturbation(exchange.key))
        return lambda by_output: chain(by_output[None, :, None])[0, :, 0]

    def _perturbation(self, key: str) -> tuple[Floats, float]:
        """The key alone decides it, so that a replay finds the same angles."""
        moving = np.isin(np.arange(self.model.angle_map.slots), self.slots)
        return spsa.perturbation(generator(0, key), self.rows, moving)


MEASURED: dict[str, Callable[[Model, Slots, int, int], Differences]] = {
    "parameter-shift": Shifts.measured,
    "spsa": Perturbations,
}
