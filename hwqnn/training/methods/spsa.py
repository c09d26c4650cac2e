"""Gradients by simultaneous perturbation."""

from collections.abc import Callable

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.training.evaluators import Estimate, Request, table_rows
from hwqnn.training.gradients import Gradient
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Position
from hwqnn.training.methods.measured import MeasuredGradient
from hwqnn.training.problem import Problem, Start
from hwqnn.training.schedule import Schedule
from hwqnn.training.sizes import GradientNoise

_REACH = 1.2  # the length of a perturbation in radians: shorter drowns in shot noise, and longer is biased
_MOST_TURN = 0.3  # of one weight, over which a sinusoid is still straight to 2%


class Spsa(MeasuredGradient):
    """Two circuits a row, at the circuit's weights ± a random direction, which is the row's own."""

    name = "spsa"
    circuits_per_row = 2

    @classmethod
    def step_rows(cls, schedule: Schedule, copies: int) -> int:
        return 2 * table_rows(schedule.batch, copies)

    @classmethod
    def pilot_noise(cls, problem: Problem, schedule: Schedule, start: Callable[[], Start]) -> GradientNoise:
        """It runs no unshifted circuit."""
        return super().pilot_noise(problem, schedule, start)._replace(centre=0.0)

    def twin_passes(self, gradient: int) -> int:
        return self.schedule.steps * self.schedule.batch * 2

    def request(self, meter: Meter, at: Position, shots: Ints | None) -> Request:
        signs, size = self._perturbation(at)
        moved = [self.model.angle_map(at.weights, at.batch.rows, size * side) for side in (signs, -signs)]
        copy = np.tile(meter.deal(len(at.batch), at.step), 2)
        return meter.unshifted(np.concatenate(moved, axis=1), copy, shots, at.step / self.schedule.steps)

    def gradient(self, at: Position, exchange: Exchange) -> Gradient:
        signs, size = self._perturbation(at)
        plus, minus = map(Estimate, *(np.split(part, 2, axis=1) for part in exchange.mitigated.output))
        difference = plus.minus(minus)
        middle = Estimate((plus.mean + minus.mean) / 2, difference.variance / 4)

        def chain(by_output: Floats) -> Floats:
            return by_output @ difference.mean[..., None] / (2 * size) * signs[:, None]

        spread = difference.variance * np.count_nonzero(signs[0]) / (2 * size) ** 2
        return Gradient(self.objective, at.weights, at.batch, middle, chain, spread, shared_shots=True)

    def _perturbation(self, at: Position) -> tuple[Floats, float]:
        """A sign for each row and weight, or 0 for a weight that moves no output; and their size."""
        moving = self.model.angle_map.uses_weight[self.slots].any(axis=0)
        signs = generator(self.seed, "spsa", at.step).choice([-1.0, 1.0], (len(at.batch), len(moving)))
        return signs * moving, min(_MOST_TURN, _REACH / np.sqrt(max(1, moving.sum())))
