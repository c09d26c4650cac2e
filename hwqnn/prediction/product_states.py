"""The model that shows what entanglers add: as many qubits, each on its own, and all read by a linear head.

A qubit turns about Y and Z in turn, so that no rotations merge, and each angle is linear in the features. It
is a classical model, so it has no noise and no shots. See docs/reference/data.md.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.data.dataset import Split
from hwqnn.data.labels import Decoder, Labels
from hwqnn.model.head import HEAD_GAIN, REGRESSION_SPREAD, LinearHead
from hwqnn.model.model import Model
from hwqnn.training.optimizers import Adam

# `benchmarks.answers entanglers` scores these, also on data that had no say in them.
MOST_TURNS = 6  # about Y, on each qubit; more only overfit
STEPS = 800  # as many as a narrow circuit gets on the twin; with 300, fine detail was left unlearnt
_BATCH = 48
_RATE = 0.15
_WIDTHS = (1.0, 0.3, 0.6, 0.3)  # of each start's slopes, in radians: wide finds detail, narrow a trend
FIXED_WIDTHS = (1.0, 0.3)  # to choose between where angles stay random, since those cannot adapt
_MOST_ANGLES = 200  # of a row, over all starts; among so many, one start holds enough good qubits
_HEAD_RATE = 4.0  # over √qubits: Adam moves every weight alike, and a score adds them all
_HEAD_PENALTY = 0.0005  # far under the circuit's, since there is no shot noise to magnify
_JUDGED_ROWS = 1000  # more change no choice among a few starts


class _Weights(NamedTuple):
    angles: Floats  # (starts, 1 + features, rotations · qubits)
    head: Floats  # (starts, 1 + qubits, scores)


@dataclass(frozen=True, eq=False)
class ProductStates:
    """yq = P(1) after RY(a₁), RZ(a₂), …, RY(aₙ) on qubit q, where each a = θ + x·W/√(features that q sees).

    Attributes:
        sees: Of shape (features, qubits): whether the feature turns the qubit.
        rotations: n, which is odd.
        unit: What the rows are divided by.
        labels: What it answers.
    """

    sees: np.ndarray
    rotations: int
    unit: float
    labels: Labels

    @classmethod
    def beside(cls, model: Model, train: Split, labels: Labels, *, trained: bool) -> "ProductStates":
        """Each qubit has as many RYs as the `model`'s busiest has rotations.

        In a narrow model entanglers carry every feature to the read-out, so here each qubit sees them all.
        In a wide one it keeps its own. Angles that are not `trained` get a qubit for each output.
        """
        on_wire = np.zeros((model.angle_map.slots, model.qubits), dtype=bool)
        for gate in model.lowered.gates:
            if gate.slot is not None:
                on_wire[gate.slot, gate.wires[0]] = True
        sees = np.ones((model.features, on_wire.any(axis=0).sum()), dtype=bool)
        if model.is_wide and not model.mixed_features and model.transform is None:
            sees = model.angle_map.uses_input.T @ on_wire
            sees = sees[:, sees.any(axis=0)]
        if not trained:
            sees = sees[:, np.arange(max(sees.shape[1], model.readouts)) % sees.shape[1]]
        turns = min(max(2, on_wire.sum(axis=0).max()), MOST_TURNS)
        unit = 1.0 if model.mixed_features else float(np.sqrt(train.rows.var(axis=0).mean())) or 1.0
        return cls(sees, 2 * int(turns) - 1, unit, labels)

    @property
    def qubits(self) -> int:
        return self.sees.shape[1]

    @cached_property
    def head(self) -> LinearHead:
        classes = len(self.labels.classes)
        return LinearHead(self.qubits, classes or self.labels.readouts, softmax=classes > 0)

    def random_angles(self, seed: int, widths: tuple[float, ...] = _WIDTHS[:1]) -> Floats:
        """θ above W, for each of the `widths`."""
        rng = generator(seed, "product states")
        shape = (len(widths), *self._gains.shape)
        angles = np.array(widths)[:, None, None] * rng.normal(size=shape)
        angles[:, 0] = rng.uniform(-np.pi, np.pi, angles[:, 0].shape)
        return angles.astype(np.float32)

    def outputs(self, angles: Floats, rows: Floats) -> Floats:
        """(…, rows, qubits), for θ above W."""
        return self._turned(angles, self._terms(rows))[0]

    def trained(self, train: Split, ridge: float, seed: int) -> tuple[Floats, Floats]:
        """θ above W, and the head's weights, of the start that ends with the lowest objective.

        That is the weighted mean `loss`, plus `ridge`·‖W‖²/(2·rows) and a penalty on the head.
        """
        starts = max(1, _MOST_ANGLES // (self.rotations * self.qubits))
        angles = self.random_angles(seed, _WIDTHS[:starts] if starts > 1 else _WIDTHS[-1:])
        head = np.zeros((len(angles), 1 + self.qubits, self.head.scores), angles.dtype)
        weights = _Weights(angles, head)
        penalties = [np.full((len(part[0]), 1), ridge / len(train), np.float32) for part in weights]
        penalties[1][:] = 1 / len(train) + _HEAD_PENALTY
        penalties[0][0] = penalties[1][0] = 0
        paces = (1.0, min(1.0, _HEAD_RATE / self.qubits))
        moments = [np.zeros((2, *part.shape), part.dtype) for part in weights]

        targets = Decoder(self.labels, self.head).targets(train.targets)
        shares = None if train.weights is None else train.weights / train.weights.sum()
        drawn = generator(seed, "product batches").choice(len(train), (STEPS, _BATCH), p=shares)
        for step, batch in enumerate(drawn):
            rate = _RATE * (1 + float(np.cos(np.pi * step / STEPS))) / 2
            slopes = self.slopes(weights, train.rows[batch], targets[batch])
            for index, part in enumerate(weights):
                total = slopes[index] + penalties[index] * part
                direction, moments[index] = Adam().direction(total, moments[index], step + 1)
                part -= rate * paces[index] * direction

        judged = drawn.ravel()[:_JUDGED_ROWS]
        ends = self.loss(weights, train.rows[judged], targets[judged])
        for part, penalty in zip(weights, penalties, strict=True):
            ends = ends + (penalty * part**2).sum(axis=(1, 2)) / 2
        return angles[ends.argmin()], head[ends.argmin()].ravel()

    def loss(self, weights: tuple[Floats, Floats], rows: Floats, targets: Floats) -> Floats:
        """For each start: the mean cross-entropy, or half the mean square error in standard deviations."""
        angles, head = weights
        answers = self.head(head.reshape(len(head), -1), self.outputs(angles, rows))
        if self.head.softmax:
            return -(targets * np.log(answers.clip(1e-30))).sum(axis=-1).mean(axis=-1)
        return (((answers - targets) / REGRESSION_SPREAD) ** 2).mean(axis=(-2, -1)) / 2

    def slopes(self, weights: tuple[Floats, Floats], rows: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """The gradient of `loss`."""
        (angles, head), terms = weights, self._terms(rows)
        outputs, (x, y), turns = self._turned(angles, terms)
        misses = (self.head(head.reshape(len(head), -1), outputs) - targets).astype(np.float32) / len(rows)
        if self.head.softmax:
            by_score = misses[..., -self.head.scores :]
        else:
            by_score = misses / (REGRESSION_SPREAD * self.head.answers)
        # Turning the Bloch vector r about an axis moves its z by that axis's part of r × ẑ. This product is
        # itself a vector, so it is turned back through the rotations.
        by_z = -HEAD_GAIN / 2 * by_score @ head[:, 1:].swapaxes(1, 2)
        x, y, z = by_z * y, -by_z * x, np.zeros_like(x)
        by_angle = []
        for index, (sine, cosine) in reversed(list(enumerate(turns))):
            by_angle.append(z if index % 2 else y)
            if index % 2:
                x, y = cosine * x + sine * y, cosine * y - sine * x
            else:
                z, x = cosine * z + sine * x, cosine * x - sine * z
        by_angles = terms.T @ np.concatenate(by_angle[::-1], axis=-1)
        return self._gains * by_angles, self.head.terms(outputs).swapaxes(1, 2) @ by_score

    def _turned(
        self, angles: Floats, terms: Floats
    ) -> tuple[Floats, tuple[Floats, Floats], list[tuple[Floats, Floats]]]:
        """The outputs, the Bloch vectors' x and y, and each rotation's sine and cosine."""
        each = (terms @ (self._gains * angles)).reshape(*angles.shape[:-2], len(terms), self.rotations, -1)
        each = np.ascontiguousarray(np.moveaxis(each, -2, 0))
        turns = list(zip(np.sin(each), np.cos(each), strict=True))
        x, z = turns[0]
        y = np.zeros_like(x)
        for index, (sine, cosine) in enumerate(turns[1:], 1):
            if index % 2:
                x, y = cosine * x - sine * y, cosine * y + sine * x
            else:
                z, x = cosine * z - sine * x, cosine * x + sine * z
        return (1 - z) / 2, (x, y), turns

    def _terms(self, rows: Floats) -> Floats:
        """Single precision makes a sine several times as quick."""
        return np.column_stack([np.ones(len(rows)), rows / self.unit]).astype(np.float32)

    @cached_property
    def _gains(self) -> Floats:
        """What multiplies θ and W."""
        gains = np.vstack([np.ones(self.qubits), self.sees / np.sqrt(self.sees.sum(axis=0))])
        return np.tile(gains, self.rotations).astype(np.float32)
