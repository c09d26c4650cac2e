"""Gradients by parameter shift."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.training.evaluators import Estimate, Request, table_rows
from hwqnn.training.gradients import Gradient
from hwqnn.training.groups import Groups
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Descent, Position
from hwqnn.training.methods.measured import MeasuredGradient
from hwqnn.training.schedule import Schedule
from hwqnn.training.slopes import chain_of, spread_of

_USUAL_SHARES = 4  # more shares of a row only repeat its unshifted circuit, unless copies would stand idle
_NEARLY_LEAST = 1.05  # of the smallest table: a few more rows are worth the fewer shares


class Sharing(NamedTuple):
    """How a row's circuits are shared out: in so many `shares`, each on one copy."""

    shares: int
    repeats: int  # of the unshifted circuit, in each share
    pairs: int  # of shifted circuits, in each share

    def table_rows(self, rows: int, copies: int) -> int:
        return table_rows(rows * self.shares, copies, self.repeats, self.pairs)

    def request(
        self,
        meter: Meter,
        angles: Floats,
        groups: Groups,
        shots: Ints | None,
        turn: int = 0,
        progress: float = 0.0,
    ) -> Request:
        """Each of the `groups` shifted, at angles of shape (members, rows, slots)."""
        rows = angles.shape[1]
        shifts = np.tile(np.resize(np.arange(len(groups)), (self.shares, self.pairs)), (rows, 1))
        copy = meter.deal(rows * self.shares, turn)
        tasks = np.repeat(angles, self.shares, axis=1)
        return Request(tasks, copy, shifts, shots, meter.copies, self.repeats, 1, progress, groups=groups)


@cache
def shared_out(rows: int, shifts: int, copies: int, repeats: int) -> Sharing:
    """So that a small batch fills the chip."""
    most = max(1, min(shifts, copies, max(_USUAL_SHARES, copies // rows)))
    options = [Sharing(count, -(-repeats // count), -(-shifts // count)) for count in range(1, most + 1)]
    least = min(option.table_rows(rows, copies) for option in options)
    return next(option for option in options if option.table_rows(rows, copies) <= _NEARLY_LEAST * least)


def by_group(differences: Floats, rows: int, groups: int) -> Floats:
    """From (members, tasks, readouts, pairs) to (members, rows, readouts, groups)."""
    members, tasks, readouts, pairs = differences.shape
    in_order = differences.reshape(members, rows, tasks // rows, readouts, pairs).swapaxes(2, 3)
    return in_order.reshape(members, rows, readouts, -1)[..., :groups]


class ParameterShift(MeasuredGradient):
    """(y₊ − y₋)/2 for each group of gate angles worth shifting, carried to the weights by the chain rule."""

    name = "parameter-shift"

    @classmethod
    def step_rows(cls, schedule: Schedule, copies: int) -> int:
        sharing = shared_out(schedule.batch, len(schedule.shifts), copies, schedule.repeats)
        return sharing.table_rows(schedule.batch, copies)

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.model, self.schedule.shifts)

    @property
    def circuits_per_row(self) -> int:
        return self.schedule.repeats + 2 * len(self.groups)

    def twin_passes(self, gradient: int) -> int:
        return self.schedule.steps * self.schedule.batch * gradient

    def request(self, meter: Meter, at: Position, shots: Ints | None) -> Request:
        sharing = shared_out(len(at.batch), len(self.groups), len(meter.copies), self.schedule.repeats)
        angles = self.model.angle_map(at.weights, at.batch.rows)
        return sharing.request(meter, angles, self.groups, shots, at.step, at.step / self.schedule.steps)

    def outputs(self, at: Position, exchange: Exchange) -> Estimate:
        """Of each row, from all its shares."""
        shares = len(exchange.request.copy) // len(at.batch)
        shape = (len(at.weights), len(at.batch), shares, self.model.readouts)
        mean, variance = (part.reshape(shape).mean(axis=2) for part in exchange.mitigated.output)
        return Estimate(mean, variance / shares)

    def gradient(self, at: Position, exchange: Exchange, correction: Floats | float = 0.0) -> Gradient:
        """`correction` is added to the outputs."""
        weights, batch, angle_map = at.weights, at.batch, self.model.angle_map
        mean, variance = self.outputs(at, exchange)
        output = Estimate(mean + correction, variance)
        difference, felt = exchange.mitigated.difference, self.groups.felt
        shape = len(batch), len(self.groups)
        chain = chain_of(angle_map, by_group(difference.mean, *shape) / 2, felt, weights, batch.rows)
        spread: Floats | float = 0.0
        if exchange.request.shots is not None:
            spread = (
                spread_of(angle_map, by_group(difference.variance, *shape), felt, weights, batch.rows) / 4
            )
        return Gradient(self.objective, weights, batch, output, chain, spread)

    def descend(self, meter: Meter, at: Position, exchange: Exchange) -> Descent:
        if self.objective.on_outputs:
            shares = len(exchange.request.copy) // len(at.batch)
            exchange = exchange._replace(targets=np.repeat(at.batch.targets, shares, axis=0))
        return super().descend(meter, at, exchange)

    def figures(self, at: Position, gradient: Gradient, exchange: Exchange) -> dict[str, Floats]:
        norm = gradient.squared_norm(at.population)
        return super().figures(at, gradient, exchange) | {"gradient_norm": norm}
