"""A batch's gradient, with measurements of its own noise."""

from functools import cached_property

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.data.dataset import Split
from hwqnn.training.evaluators import Estimate
from hwqnn.training.loss import Jacobian, Objective, RowSlopes
from hwqnn.training.slopes import Chain


class Gradient:
    """A batch's gradient for each member, from the outputs and their slopes by the circuit's weights.

    A row's gradient by the linear encoding is an outer product, and is never written out.

    Args:
        objective: What is minimized.
        weights: (members, weights).
        batch: The rows' inputs and targets, and weights with a mean of 1 unless they count alike.
        output: (members, rows, readouts).
        chain: Multiplies by the slopes ∂output/∂θ, which are never written out for a wide model.
        spread: The shot variance of those slopes, summed over θ.
        shared_shots: Whether `output` comes from the same shots as they do, and so adds no noise of its own.
    """

    def __init__(
        self,
        objective: Objective,
        weights: Floats,
        batch: Split,
        output: Estimate,
        chain: Chain,
        spread: Floats | float = 0.0,
        *,
        shared_shots: bool = False,
    ) -> None:
        self.objective = objective
        self._weights = weights
        self._batch = batch
        self._output = output
        self._chain = chain
        self._spread = spread
        self._shares = np.ones(len(batch)) if batch.weights is None else batch.weights
        self._terms = objective.model.angle_map.terms(batch.rows) * self._shares[:, None]
        self._rows, moves = objective.slopes(weights, output, batch.targets)
        self._moves = [] if shared_shots else moves
        self._by_circuit = self._chained(self._rows)

    @cached_property
    def mean(self) -> Floats:
        """The gradient of the batch's loss: (members, weights)."""
        by_matrix = (self._terms.swapaxes(-1, -2) @ self._by_circuit).reshape(len(self._weights), -1)
        return np.hstack([by_matrix, self._shares @ self._rows.by_head]) / len(self._batch)

    @cached_property
    def total(self) -> Floats:
        """With the penalty's."""
        return self.mean + self.objective.penalties * self._weights

    @property
    def loss(self) -> Floats:
        """Of the batch: (members,)."""
        return (self._rows.loss * self._shares).mean(axis=1)

    @cached_property
    def centre_noise(self) -> Floats:
        """The shot variance of one row's gradient that comes from the outputs, summed over the weights."""
        squares = (self._row_square(self._chained(move), move.by_head) for move in self._moves)
        return sum(squares, np.zeros(len(self._weights)))

    @cached_property
    def shift_noise(self) -> Floats:
        """The part that comes from their slopes."""
        squares = self._rows.by_output**2 - sum(move.by_output**2 for move in self._moves)
        return ((squares * self._spread).sum(axis=2) * self._term_squares).mean(axis=1)

    @property
    def row_power(self) -> Floats:
        """The mean ‖gradient‖² of one row, free of shot noise."""
        return self._measured_power - self.centre_noise - self.shift_noise

    def squared_norm(self, samples: float) -> Floats:
        """An unbiased estimate of ‖∇𝓛̃‖² on all the `samples`; NaN for a batch of one among many.

        Products of different rows are independent, and a row's own square is freed of its shot
        variance, which equals averaging over every split of its shots into two halves. For rows that
        were drawn with replacement, `samples` is infinite.
        """
        rows = len(self._batch)
        square = (self.mean**2).sum(axis=1)
        across = np.nan if samples > 1 else 0.0
        if rows > 1:
            across = (rows * square - self._measured_power) / (rows - 1)
        data = self.row_power / samples + (1 - 1 / samples) * across
        return data + (self.total**2).sum(axis=1) - square

    def linearized(self) -> tuple[Jacobian, Floats]:
        """J and c, so that the Gauss–Newton matrix is Σ Jᵀ·diag(c)·J."""
        jacobian, curvature = self.objective.linearized(
            self._weights, self._batch.rows, self._output.mean, self._chain
        )
        return jacobian, curvature * self._shares[:, None] / len(self._batch)

    @cached_property
    def _term_squares(self) -> Floats:
        return (self._terms**2).sum(axis=-1)

    @cached_property
    def _measured_power(self) -> Floats:
        return self._row_square(self._by_circuit, self._rows.by_head)

    def _chained(self, rows: RowSlopes) -> Floats:
        return self._chain(rows.by_output[:, :, None])[:, :, 0]

    def _row_square(self, by_circuit: Floats, by_head: Floats) -> Floats:
        circuit = np.einsum("miw,miw->mi", by_circuit, by_circuit) * self._term_squares
        return (circuit + np.einsum("miw,miw->mi", by_head, by_head) * self._shares**2).mean(axis=1)
