"""Gradients by simultaneous perturbation."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.training.evaluators import Estimate, Request, table_rows
from hwqnn.training.gradients import Gradient
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Position
from hwqnn.training.methods.measured import MeasuredGradient
from hwqnn.training.problem import Problem, Start
from hwqnn.training.schedule import Schedule
from hwqnn.training.sizes import GradientNoise
from hwqnn.training.slopes import Chain

_REACH = 1.2  # the length of a perturbation in radians: shorter drowns in shot noise, and longer is biased
_MOST_TURN = 0.3  # of one weight, over which a sinusoid is still straight to 2%


def perturbation(rng: np.random.Generator, rows: int, moving: NDArray[np.bool_]) -> tuple[Floats, float]:
    """A sign for each row and parameter, or 0 for one that is not `moving`; and their size."""
    signs = rng.choice([-1.0, 1.0], (rows, len(moving)))
    return signs * moving, min(_MOST_TURN, _REACH / np.sqrt(max(1, moving.sum())))


def opposed_rows(rows: int, copies: int) -> int:
    return 2 * table_rows(rows, copies)


def opposed(
    meter: Meter, moved: Sequence[Floats], shots: Ints | None, turn: int = 0, progress: float = 0.0
) -> Request:
    """The angles (members, rows, slots) `moved` one way and the other, with both of a row on one copy."""
    copy = np.tile(meter.deal(moved[0].shape[1], turn), 2)
    return meter.unshifted(np.concatenate(moved, axis=1), copy, shots, progress)


def sides(exchange: Exchange) -> list[Estimate]:
    """The outputs of an `opposed` request, one way and the other."""
    return list(map(Estimate, *(np.split(part, 2, axis=1) for part in exchange.mitigated.output)))


def along(difference: Estimate, signs: Floats, size: float) -> Chain:
    """The chain rule to the parameters, from the `difference` that their perturbation made."""
    return lambda by_output: by_output @ difference.mean[..., None] / (2 * size) * signs[:, None]


class Spsa(MeasuredGradient):
    """Two circuits a row, at the circuit's weights ± a random direction, which is the row's own."""

    name = "spsa"
    circuits_per_row = 2

    @classmethod
    def step_rows(cls, schedule: Schedule, copies: int) -> int:
        return opposed_rows(schedule.batch, copies)

    @classmethod
    def pilot_noise(cls, problem: Problem, schedule: Schedule, start: Callable[[], Start]) -> GradientNoise:
        """It runs no unshifted circuit."""
        return super().pilot_noise(problem, schedule, start)._replace(centre=0.0)

    def twin_passes(self, gradient: int) -> int:
        return self.schedule.steps * self.schedule.batch * 2

    def request(self, meter: Meter, at: Position, shots: Ints | None) -> Request:
        signs, size = self._perturbation(at)
        moved = [self.model.angle_map(at.weights, at.batch.rows, size * side) for side in (signs, -signs)]
        return opposed(meter, moved, shots, at.step, at.step / self.schedule.steps)

    def gradient(self, at: Position, exchange: Exchange) -> Gradient:
        signs, size = self._perturbation(at)
        plus, minus = sides(exchange)
        difference = plus.minus(minus)
        middle = Estimate((plus.mean + minus.mean) / 2, difference.variance / 4)
        chain = along(difference, signs, size)
        spread = difference.variance * np.count_nonzero(signs[0]) / (2 * size) ** 2
        return Gradient(self.objective, at.weights, at.batch, middle, chain, spread, shared_shots=True)

    def _perturbation(self, at: Position) -> tuple[Floats, float]:
        moving = self.model.angle_map.uses_weight[self.slots].any(axis=0)
        return perturbation(generator(self.seed, "spsa", at.step), len(at.batch), moving)
