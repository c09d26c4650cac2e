"""The losses, and the objective that joins one to a model's head, the rows' weights and the penalties.

See docs/reference/training.md.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.data.dataset import Dataset, Split
from hwqnn.data.labels import Decoder
from hwqnn.errors import InputError
from hwqnn.model.head import Head, NoHead
from hwqnn.model.model import Model
from hwqnn.training.evaluators import Estimate
from hwqnn.training.schedule import Schedule
from hwqnn.training.slopes import Chain

# A measured probability can be 0, or less after mitigation, so its logarithm is followed only this far.
_MEASURED_FLOOR = 0.05
_HEAD_RIDGE = 1.0
# A head magnifies shot noise and the device's errors. This penalty on it is about the loss that 100 to 200
# shots would add, and makes the circuit use its whole range.
_STEADINESS = {"classification": 0.02, "regression": 0.1}


class Loss(Protocol):
    """A sum over a row's answers a, with targets t. Both have shape (…, rows, answers)."""

    def value(self, answers: Floats, targets: Floats) -> Floats:
        """The loss of each row."""

    def slopes(self, answers: Floats, targets: Floats) -> Floats:
        """Its derivative by each answer."""

    def curvature(self, answers: Floats) -> Floats:
        """The diagonal of its second derivative, averaged over the targets that the answers expect."""


@dataclass(frozen=True)
class Square:
    """The mean of (a − t)²."""

    def value(self, answers: Floats, targets: Floats) -> Floats:
        return ((answers - targets) ** 2).mean(axis=-1)

    def slopes(self, answers: Floats, targets: Floats) -> Floats:
        return 2 * (answers - targets) / answers.shape[-1]

    def curvature(self, answers: Floats) -> Floats:
        return np.full_like(answers, 2 / answers.shape[-1])


@dataclass(frozen=True)
class CrossEntropy:
    """−Σ t·ln a. Below `floor`, the logarithm goes on along its tangent."""

    floor: float = 1e-300

    def value(self, answers: Floats, targets: Floats) -> Floats:
        held = np.maximum(answers, self.floor)
        return (targets * ((held - answers) / held - np.log(held))).sum(axis=-1)

    def slopes(self, answers: Floats, targets: Floats) -> Floats:
        return -targets / np.maximum(answers, self.floor)

    def curvature(self, answers: Floats) -> Floats:
        return 1 / np.maximum(answers, self.floor)


@dataclass(frozen=True)
class Fidelity:
    """1 − Σ t·a: one less the fidelity with the row's label state (Pérez-Salinas et al., equation 7)."""

    def value(self, answers: Floats, targets: Floats) -> Floats:
        return 1 - (targets * answers).sum(axis=-1)

    def slopes(self, answers: Floats, targets: Floats) -> Floats:
        return np.broadcast_to(-targets, answers.shape)

    def curvature(self, answers: Floats) -> Floats:
        return np.zeros_like(answers)


@dataclass(frozen=True)
class _BothOutcomes:
    """Without a head, the chance of 0 and of 1 on each read-out: its fidelities with |0⟩ and |1⟩."""

    def __call__(self, weights: Floats, outputs: Floats) -> Floats:
        return np.concatenate([1 - outputs, outputs], axis=-1)

    def backward(
        self, weights: Floats, outputs: Floats, answers: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        zeros, ones = np.split(slopes, 2, axis=-1)
        return ones - zeros, slopes[..., :0]


class RowSlopes(NamedTuple):
    """Each row's loss and its derivatives, with the members and the rows on the first two axes."""

    loss: Floats
    by_output: Floats
    by_head: Floats  # by the head's weights


class Jacobian(NamedTuple):
    """∂answers/∂weights for a batch. The linear encoding's part is an outer product, and stays in factors."""

    terms: Floats  # (rows, terms)
    by_circuit: Floats  # (members, rows, answers, circuit weights)
    by_head: Floats  # (members, rows, answers, head weights)

    def times(self, move: Floats) -> Floats:
        """J·move, from (members, weights) to (members, rows, answers)."""
        shape = (self.terms.shape[1], self.by_circuit.shape[-1])
        matrix, head = np.hsplit(move, [shape[0] * shape[1]])
        turns = self.terms @ matrix.reshape(len(move), *shape)
        return np.einsum("miaw,miw->mia", self.by_circuit, turns) + np.einsum(
            "miaw,mw->mia", self.by_head, head
        )

    def transposed_times(self, slopes: Floats) -> Floats:
        """Jᵀ·slopes, from (members, rows, answers) to (members, weights)."""
        by_matrix = self.terms.T @ np.einsum("mia,miaw->miw", slopes, self.by_circuit)
        return np.hstack(
            [by_matrix.reshape(len(slopes), -1), np.einsum("mia,miaw->mw", slopes, self.by_head)]
        )


class Objective:
    """𝓛 = Σᵢ wᵢ·loss(head(yᵢ), tᵢ) / Σᵢ wᵢ + Σⱼ penaltyⱼ·θⱼ²/2, over rows i and weights j.

    A row's weight w is its own times its class's. Shot noise biases any f(ŷ) that is not linear, by about
    ½ Σ σᵣ²·∂²f/∂yᵣ² over the outputs r. So the loss and its slopes are both estimated as

        f(ŷ) − ½ Σᵣ [f(ŷ + σᵣ) − 2f(ŷ) + f(ŷ − σᵣ)],

    with each σᵣ taken from the counts. Under the square loss alone, that is exactly unbiased.
    A wide model's loss is that of its measured outputs, so that it learns to bear their shot noise.
    """

    def __init__(self, model: Model, data: Dataset, schedule: Schedule) -> None:
        if not data.labels.suit(model):
            raise InputError("The model's outputs, or its head, were built for other labels than these.")
        self.model = model
        self.decoder = Decoder(data.labels, model.head)
        self._class_weights = schedule.class_weights
        self._head: Head | _BothOutcomes = model.head
        self.loss: Loss = Square()
        if schedule.loss != "square":
            if isinstance(model.head, NoHead):
                self._head = _BothOutcomes()
            cross_entropy = CrossEntropy() if model.head.softmax else CrossEntropy(_MEASURED_FLOOR)
            self.loss = Fidelity() if schedule.loss == "fidelity" else cross_entropy
        self.per_row = 1 / max(1, len(data.train))  # the penalty that a ridge of 1 gives
        if isinstance(self.loss, Square) and len(data.train):  # which is 2·variance times a log-likelihood
            self.per_row *= 2 * self._targets(data.train.targets).var(axis=0).mean()
        self.penalties = self._penalties(schedule, max(1, len(data.train)))

    @property
    def on_outputs(self) -> bool:
        """Whether it is the square loss of the outputs themselves, as in the papers."""
        return isinstance(self.loss, Square) and isinstance(self.model.head, NoHead)

    def row_weights(self, split: Split) -> Floats | None:
        """With a mean of 1; None where all rows count alike."""
        weights = np.ones(len(split)) if split.weights is None else split.weights
        if self._class_weights:
            weights = weights * np.array(self._class_weights)[self.decoder.labels.nearest(split.targets)]
        return weights / weights.mean() if len(split) and np.ptp(weights) else None

    def row_losses(self, weights: Floats, output: Estimate, targets: Floats) -> Floats:
        """(…, rows), from weights (…, weights) and the outputs measured at them."""
        wanted = self._targets(targets)
        centre = self.loss.value(self._head(weights, output.mean), wanted)
        losses = centre
        for pair in self._either_side(output):
            above, below = (self.loss.value(self._head(weights, side), wanted) for side in pair)
            losses = losses - (above + below - 2 * centre) / 2
        return losses

    def mean_loss(self, weights: Floats, output: Estimate, split: Split) -> Floats:
        """The weighted mean over the rows, without the penalty."""
        losses = self.row_losses(weights, output, split.targets)
        return np.average(losses, axis=-1, weights=self.row_weights(split))

    def slopes(self, weights: Floats, output: Estimate, targets: Floats) -> tuple[RowSlopes, list[RowSlopes]]:
        """The rows' slopes, and how far one standard error of each output moves them."""
        wanted = self._targets(targets)

        def at(outputs: Floats) -> RowSlopes:
            answers = self._head(weights, outputs)
            by_answer = self.loss.slopes(answers, wanted)
            backward = self._head.backward(weights, outputs, answers, by_answer)
            return RowSlopes(self.loss.value(answers, wanted), *backward)

        centre = at(output.mean)
        slopes = centre
        moves = []
        for above, below in self._either_side(output):
            parts = list(zip(slopes, at(above), centre, at(below), strict=True))
            slopes = RowSlopes(*(kept - (high + low - 2 * mid) / 2 for kept, high, mid, low in parts))
            moves.append(RowSlopes(*((high - low) / 2 for _, high, _, low in parts)))
        return slopes, moves

    def linearized(
        self, weights: Floats, inputs: Floats, outputs: Floats, chain: Chain
    ) -> tuple[Jacobian, Floats]:
        """The answers' Jacobian J, and the loss's curvature c in each answer.

        The Gauss–Newton matrix is the rows' weighted mean of Jᵀ·diag(c)·J.
        """
        answers = self._head(weights, outputs)
        each = [
            self._head.backward(weights, outputs, answers, np.broadcast_to(unit, answers.shape))
            for unit in np.eye(answers.shape[-1])
        ]
        by_output, by_head = (np.stack(parts, axis=-2) for parts in zip(*each, strict=True))
        jacobian = Jacobian(self.model.angle_map.terms(inputs), chain(by_output), by_head)
        return jacobian, self.loss.curvature(answers)

    def _targets(self, codes: Floats) -> Floats:
        if isinstance(self._head, _BothOutcomes):
            return np.concatenate([1 - codes, codes], axis=-1) / codes.shape[-1]
        return self.decoder.targets(codes)

    def _penalties(self, schedule: Schedule, rows: int) -> Floats:
        """(members or 1, weights). A ridge is a Gaussian prior's precision, so more rows weaken it."""
        model = self.model
        penalties = np.full((len(schedule.ridges), model.weights), schedule.l2)
        penalties[:, model.mixing_weights] += self.per_row * np.array(schedule.ridges)[:, None]
        biases = model.head.weights // (1 + model.readouts)
        head = _HEAD_RIDGE + rows * _STEADINESS[self.decoder.labels.task]
        penalties[:, model.head_weights.start + biases :] += self.per_row * head
        return penalties

    def _either_side(self, output: Estimate) -> list[tuple[Floats, Floats]]:
        """The outputs with each in turn a standard error higher and lower; nothing where they are exact."""
        if self.model.is_wide or not output.variance.any():
            return []
        errors = np.sqrt(np.nan_to_num(output.variance))
        moves = (errors * unit for unit in np.eye(errors.shape[-1]))
        return [(output.mean + move, output.mean - move) for move in moves]
