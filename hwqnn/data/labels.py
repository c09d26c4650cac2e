"""Labels as targets for the read-out qubits, and outputs as labels again.

See docs/reference/data.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from hwqnn.arrays import Floats, Ints
from hwqnn.data.spec import Label, Task
from hwqnn.model.head import REGRESSION_SPREAD, Head, NoHead, answers_classes
from hwqnn.spec import Spec

if TYPE_CHECKING:
    from hwqnn.model.model import Model

MAX_CLASSES = 35  # seven read-outs
_NUDGE = 1e-3  # of an output: small enough not to saturate a softmax


@cache
def codebook(classes: int) -> Floats:
    """The target of each class, of shape (classes, read-outs).

    Two classes share one read-out, and up to four are one-hot. More take codes with half their bits set,
    which keeps one-hot's distance of two bits on few qubits: the twin's cost grows as 4^qubits.
    """
    if classes <= 2:
        return np.array([[0.0], [1.0]])[:classes]
    if classes <= 4:
        return np.eye(classes)
    bits = next(bits for bits in range(4, classes) if comb(bits, bits // 2) >= classes)
    codes = np.array([np.isin(range(bits), ones) for ones in combinations(range(bits), bits // 2)], float)
    return codes[np.linspace(0, len(codes) - 1, classes).round().astype(int)]


def balanced_accuracy(predicted: Ints, truth: Ints) -> Floats:
    """The mean over the true classes of the share of their rows that `predicted` (…, rows) gets right."""
    shares = 1 / np.bincount(truth)[truth]
    return (predicted == truth) @ shares / len(np.unique(truth))


class Labels(Spec):
    """Classes and their codebook, or the line that maps a regression's values into [0, 1]."""

    task: Task
    name: str = "label"
    classes: tuple[Label, ...] = ()
    names: tuple[str, ...] = ()
    """The columns of a regression with several targets. Each has its own centre and unit."""
    centre: float | tuple[float, ...] = 0.0
    """The regression value at an output of one half."""
    unit: float | tuple[float, ...] = 1.0
    """The change in the regression value as the output goes from 0 to 1."""

    @model_validator(mode="after")
    def _one_line_each(self) -> "Labels":
        if not np.shape(self.centre) == np.shape(self.unit) == ((len(self.names),) if self.names else ()):
            raise ValueError("each target needs one centre and one unit.")
        return self

    @classmethod
    def for_regression(cls, values: Floats, name: str, names: tuple[str, ...] = ()) -> "Labels":
        if names:
            each = [cls.for_regression(column, name) for column in values.T]
            lines = {"centre": [one.centre for one in each], "unit": [one.unit for one in each]}
            return cls.parse({"task": "regression", "name": name, "names": names} | lines)
        centre = float(values.mean())
        unit = max(float(values.std()) / REGRESSION_SPREAD, 2 * float(np.abs(values - centre).max()))
        return cls(task="regression", name=name, centre=centre, unit=unit or 1.0)

    @property
    def columns(self) -> tuple[str, ...]:
        """The training table's columns that held the labels."""
        return self.names or (self.name,)

    @property
    def codebook(self) -> Floats:
        return codebook(len(self.classes))

    @property
    def readouts(self) -> int:
        return len(self.columns) if self.task == "regression" else self.codebook.shape[1]

    def suit(self, model: "Model") -> bool:
        """Whether the model's outputs, or its head's answers, are those that these labels need."""
        head = model.head
        if isinstance(head, NoHead):
            return model.readouts == self.readouts
        if answers_classes(head):
            return head.answers == len(self.classes)
        return self.task == "regression" and head.answers == self.readouts

    def targets(self, values: NDArray[Any]) -> Floats:
        """Targets of shape (rows, read-outs), from regression values or indices into `classes`."""
        if self.task == "regression":
            return 0.5 + ((values if self.names else values[:, None]) - self.centre) / self.unit
        return self.codebook[values]

    def nearest(self, outputs: Floats) -> Ints:
        """The index of the class whose code is nearest, for outputs of shape (…, read-outs)."""
        if self.readouts == 1:
            return (outputs[..., 0] > 0.5).astype(np.int64)
        return (outputs @ self.codebook.T).argmax(axis=-1)  # all codes have the same length

    def probabilities(self, outputs: Floats) -> Floats:
        """Class probabilities, largest for the nearest code. A square loss makes outputs estimate them."""
        if self.readouts == 1:
            return np.clip(np.concatenate([1 - outputs, outputs], axis=-1), 0, 1)
        support = np.maximum(outputs @ self.codebook.T, 1e-9) ** self.codebook[0].sum()
        return support / support.sum(axis=-1, keepdims=True)

    def values(self, outputs: Floats) -> Floats:
        """A regression's predictions, in the label's own units. Several targets keep a last axis."""
        return ((outputs if self.names else outputs[..., 0]) - 0.5) * self.unit + self.centre

    def score(self, outputs: Floats, targets: Floats) -> Floats:
        """Accuracy, or the targets' mean R², of shape (…) for outputs of shape (…, rows, read-outs)."""
        if self.task == "classification":
            return (self.nearest(outputs) == self.nearest(targets)).mean(axis=-1)
        error = ((outputs - targets) ** 2).mean(axis=-2)
        variance = targets.var(axis=0)
        return np.where(variance > 1e-24, 1 - error / variance.clip(1e-24), error == 0).mean(axis=-1)

    def truth(self, targets: Floats) -> NDArray[Any]:
        """A split's targets as they were given: indices into `classes`, or a regression's values."""
        return self.nearest(targets) if self.classes else self.values(targets)

    def guessing_score(self, targets: Floats) -> float:
        """The score of always answering the commonest class, or the mean."""
        if self.task == "regression":
            return 0.0
        return float(np.bincount(self.nearest(targets)).max() / len(targets))


@dataclass(frozen=True)
class Decoder:
    """What a model's outputs say of the labels, through its head.

    Every method takes the model's weights (…, weights) and its outputs (…, rows, read-outs).
    """

    labels: Labels
    head: Head

    def targets(self, codes: Floats) -> Floats:
        """A split's targets, as what the head should answer."""
        return np.eye(len(self.labels.classes))[self.labels.nearest(codes)] if self._per_class else codes

    def classes(self, weights: Floats, outputs: Floats) -> Ints:
        """The index of each row's likeliest class."""
        answers = self.head(weights, outputs)
        return answers.argmax(axis=-1) if self._per_class else self.labels.nearest(answers)

    def probabilities(self, weights: Floats, outputs: Floats) -> Floats:
        """(…, rows, classes). Fidelities with label states are scaled to add up to 1."""
        answers = self.head(weights, outputs)
        if not self._per_class:
            return self.labels.probabilities(answers)
        support = answers.clip(0)
        return support / support.sum(axis=-1, keepdims=True)

    def values(self, weights: Floats, outputs: Floats) -> Floats:
        """A regression's predictions, in the label's own units."""
        return self.labels.values(self.head(weights, outputs))

    def certainty(self, weights: Floats, outputs: Floats, variance: Floats) -> Floats:
        """The chance that unlimited shots would still put each row's class above its runner-up.

        It is Φ(margin/σ), for one vector of weights and the shot `variance` of each output.
        """
        from scipy.special import ndtr  # slow to import

        margins = self._margins(weights, outputs)
        second, best = np.argsort(margins, axis=-1)[:, -2:].T
        rows = np.arange(len(outputs))
        lead = margins[rows, best] - margins[rows, second]
        slopes = _slopes(lambda at: self._margins(weights, at), outputs)
        squares = (variance * (slopes[best] - slopes[second]) ** 2).sum(axis=1)
        return ndtr(lead / np.maximum(np.sqrt(squares), 1e-12))

    def answers(self, weights: Floats, outputs: Floats) -> Floats:
        """What is scored: the classes' probabilities, or a regression's values."""
        return self.probabilities(weights, outputs) if self.labels.classes else self.values(weights, outputs)

    def value_errors(self, weights: Floats, outputs: Floats, variance: Floats) -> Floats:
        """The standard errors of `values`, from the variance of each output."""
        return np.sqrt(variance @ _slopes(lambda at: self.values(weights, at), outputs).T ** 2)

    def score(self, weights: Floats, outputs: Floats, targets: Floats) -> Floats:
        """Accuracy against a split's targets, or R² for a regression."""
        if self._per_class:
            return (self.classes(weights, outputs) == self.labels.nearest(targets)).mean(axis=-1)
        return self.labels.score(self.head(weights, outputs), targets)

    def marks(self, weights: Floats, outputs: Floats, targets: Floats) -> Floats:
        """(…, rows), whose mean is the `score`: 1 for a right class, or 1 − error²/variance."""
        if self.labels.classes:
            return (self.classes(weights, outputs) == self.labels.nearest(targets)).astype(np.float64)
        errors, variance = (self.head(weights, outputs) - targets) ** 2, targets.var(axis=0)
        return np.where(variance > 1e-24, 1 - errors / variance.clip(1e-24), errors == 0).mean(axis=-1)

    def _margins(self, weights: Floats, outputs: Floats) -> Floats:
        """For each class, a number that is highest for the likeliest. Their differences are linear."""
        answers = self.head(weights, outputs)
        if not self._per_class:
            return -((answers[:, None] - self.labels.codebook) ** 2).sum(axis=2)
        return np.log(answers) if self.head.softmax else answers

    @property
    def _per_class(self) -> bool:
        """Whether there is an answer for each class, in place of a code."""
        return self.labels.task == "classification" and not isinstance(self.head, NoHead)


def _slopes(linear: Callable[[Floats], Floats], outputs: Floats) -> Floats:
    """(…, read-outs): a linear function's slopes by each of the `outputs`' columns, which all rows share."""
    centre = outputs.sum(axis=0, keepdims=True) / max(1, len(outputs))
    return ((linear(centre + _NUDGE * np.eye(centre.size)) - linear(centre)) / _NUDGE).T
