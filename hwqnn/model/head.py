"""The classical end of a model: from the circuit's outputs to class probabilities or values.

What a head gives are the model's *answers*. Its own weights are the last of the model's weight vector.

See docs/reference/models.md.
"""

from dataclasses import dataclass, replace

import numpy as np

from hwqnn.arrays import Floats

# With outputs stretched so, head weights of about 1 are confident, and one learning rate suits every weight.
HEAD_GAIN = 8.0
# A regression's targets are centred on one half, and keep three standard deviations inside [0, 1].
REGRESSION_SPREAD = 0.15
_LARGEST_MARGIN = 200.0  # keeps every probability above 0


@dataclass(frozen=True)
class LinearHead:
    """Scores z = [1, 8·(y − ½)] · H from the outputs y. The matrix H absorbs the device's contraction.

    With several classes the answers are softmax(z), and with two they are softmax(0, z): a scale and a
    bias. A regression answers ½ + 0.15·z.

    Attributes:
        readouts: How many outputs the circuit has.
        answers: How many classes or regression targets there are.
        softmax: Whether the answers are class probabilities.
    """

    readouts: int
    answers: int
    softmax: bool

    @property
    def scores(self) -> int:
        """The columns of H."""
        return 1 if self.softmax and self.answers == 2 else self.answers

    @property
    def weights(self) -> int:
        """The entries of H, whose first row is the biases."""
        return (1 + self.readouts) * self.scores

    def __call__(self, weights: Floats, outputs: Floats) -> Floats:
        """Answers (…, rows, answers), from the model's weights (…, weights) and (…, rows, readouts)."""
        matrix = self._matrix(weights)
        scores = matrix[..., :1, :] + HEAD_GAIN * (outputs - 0.5) @ matrix[..., 1:, :]
        if not self.softmax:
            return 0.5 + REGRESSION_SPREAD * scores
        if self.answers == 2:
            odds = np.exp(scores.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN))
            return np.concatenate([1 / (1 + odds), odds / (1 + odds)], axis=-1)
        odds = np.exp(np.maximum(scores - scores.max(axis=-1, keepdims=True), -_LARGEST_MARGIN))
        return odds / odds.sum(axis=-1, keepdims=True)

    def backward(
        self, weights: Floats, outputs: Floats, answers: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        """Carry slopes by the answers to the outputs, and to the head's own weights, row by row."""
        if self.softmax:
            by_score = answers * (slopes - np.einsum("...k,...k->...", answers, slopes)[..., None])
            by_score = by_score[..., -self.scores :]
        else:
            by_score = REGRESSION_SPREAD * slopes
        by_weight = self.terms(outputs)[..., :, None] * by_score[..., None, :]
        by_output = HEAD_GAIN * by_score @ self._matrix(weights)[..., 1:, :].swapaxes(-1, -2)
        return by_output, by_weight.reshape(*by_weight.shape[:-2], self.weights)

    def terms(self, outputs: Floats) -> Floats:
        """[1, 8·(y − ½)] for each row: what the rows of H multiply."""
        return np.concatenate([np.ones_like(outputs[..., :1]), HEAD_GAIN * (outputs - 0.5)], axis=-1)

    def _matrix(self, weights: Floats) -> Floats:
        return weights[..., -self.weights :].reshape(*weights.shape[:-1], 1 + self.readouts, self.scores)


# The Bloch vectors (x, y, z) of the states that lie furthest apart, for each number of classes.
_TRIANGLE = np.array([[0, 0, 2], [np.sqrt(3), 0, -1], [-np.sqrt(3), 0, -1]]) / 2
_AXES = np.array([[0, 0, 1], [0, 0, -1], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
LABEL_STATES = {
    2: _AXES[:2],
    3: _TRIANGLE,
    4: np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3),
    5: np.vstack([_TRIANGLE, _AXES[4:]]),
    6: _AXES,
}


@dataclass(frozen=True)
class LabelStates:
    """Each class is a state of one qubit, and its answer is the fidelity with it (Pérez-Salinas et al.).

    F_c = (1 + n_c·r)/2, for the class's Bloch vector n_c and the qubit's own, r. The outputs are
    (1 − r)/2, along the axes in `paulis`. There is nothing to train.
    """

    answers: int

    weights = 0
    softmax = False

    @property
    def paulis(self) -> tuple[str, ...]:
        """The axes along which the label states differ."""
        return tuple(pauli for pauli, used in zip("XYZ", self._used, strict=True) if used)

    @property
    def readouts(self) -> int:
        return len(self.paulis)

    def __call__(self, weights: Floats, outputs: Floats) -> Floats:
        """Fidelities (…, rows, classes), from outputs (…, rows, readouts)."""
        return 0.5 + (0.5 - outputs) @ self._directions.T

    def backward(
        self, weights: Floats, outputs: Floats, answers: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        """Carry slopes by the answers to the outputs."""
        return -slopes @ self._directions, slopes[..., :0]

    @property
    def _used(self) -> np.ndarray:
        return LABEL_STATES[self.answers].any(axis=0)

    @property
    def _directions(self) -> Floats:
        return LABEL_STATES[self.answers][:, self._used]


@dataclass(frozen=True)
class Expectations:
    """Qiskit's conventions: a regression's value is ⟨O⟩ itself, and the class is that of the largest ⟨O⟩.

    The answers are ½ + ⟨O⟩/`span`. One observable tells two classes apart by its sign, + for the later.

    Attributes:
        norms: Each observable's ‖O‖₁.
        classes: How many classes there are; 0 for a regression.
    """

    norms: tuple[float, ...]
    classes: int = 0

    weights = 0
    softmax = False

    @property
    def readouts(self) -> int:
        return len(self.norms)

    @property
    def answers(self) -> int:
        return self.classes or self.readouts

    @property
    def span(self) -> float:
        """The width of the range that the expectations can take."""
        return 2 * max(self.norms)

    def for_classes(self, classes: int) -> "Expectations":
        """For so many classes, if there is an observable for each, or one for two."""
        return replace(self, classes=classes if classes == max(2, self.readouts) else 0)

    def __call__(self, weights: Floats, outputs: Floats) -> Floats:
        return 0.5 + (0.5 - outputs) @ self._directions.T

    def backward(
        self, weights: Floats, outputs: Floats, answers: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        return -slopes @ self._directions, slopes[..., :0]

    @property
    def _directions(self) -> Floats:
        shares = np.diag(self.norms) / max(self.norms)
        return np.vstack([-shares, shares]) if self.answers > self.readouts else shares


@dataclass(frozen=True)
class NoHead:
    """The answers are the outputs."""

    weights = 0
    softmax = False

    def __call__(self, weights: Floats, outputs: Floats) -> Floats:
        return outputs

    def backward(
        self, weights: Floats, outputs: Floats, answers: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        return slopes, slopes[..., :0]


@dataclass(frozen=True)
class ClassProbabilities:
    """Each output is the probability of one class already."""

    answers: int

    weights = 0
    softmax = False

    @property
    def readouts(self) -> int:
        return self.answers

    def __call__(self, weights: Floats, outputs: Floats) -> Floats:
        return outputs

    def backward(
        self, weights: Floats, outputs: Floats, answers: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        return slopes, slopes[..., :0]


def answers_classes(head: "Head") -> bool:
    """Whether it has an answer for each class."""
    if isinstance(head, Expectations):
        return head.classes > 0
    return head.softmax or isinstance(head, LabelStates | ClassProbabilities)


Head = NoHead | LinearHead | LabelStates | Expectations | ClassProbabilities
