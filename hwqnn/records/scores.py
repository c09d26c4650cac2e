"""How good predictions are, and what simpler models score on the same rows.

See docs/reference/data.md.
"""

from typing import Any, Self
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from hwqnn.arrays import Floats
from hwqnn.data.labels import Labels
from hwqnn.data.spec import Label
from hwqnn.records.record import Record

_FEWEST_ROWS = 5  # fewer say too little of their own scatter for an interval


class Scores(Record):
    guess: float  # the commonest class, or the mean
    linear: float  # logistic or ridge regression
    svm: float  # with an RBF kernel
    # These two are given for a model with classical layers.
    no_entanglers: float | None = None
    no_circuit: float | None = None  # a linear map in its place


class Baselines(Scores):
    """Accuracy on the test rows, or R² for a regression."""

    balanced: Scores | None  # the same as balanced accuracy
    reweighted: bool  # whether the classical models were fitted again for that, with balanced class weights
    chance: float  # the balanced accuracy, or R², up to which a model has not clearly beaten guessing
    product_states: bool = False  # or else `no_entanglers` was stored for the circuit with its own deleted
    advice: str = ""  # what to try if it has not

    @model_validator(mode="after")
    def _same_models(self) -> Self:
        if self.balanced and any(
            (score is None) != (dict(self)[name] is None) for name, score in self.balanced
        ):
            raise ValueError("its plain and balanced scores are of different models")
        return self

    def warning(self, subject: str, score: float, balanced: float | None) -> str | None:
        """Balanced accuracy decides, since guessing has a high plain one where a class is rare."""
        if (score if balanced is None else balanced) > self.chance:
            return None
        if self.balanced is None:
            return f"{subject} does not beat guessing: its R² is {score:.3f}. {self.advice}"
        return (
            f"{subject} does not beat guessing: its balanced accuracy is {balanced:.1%}, and guessing gets "
            f"{self.balanced.guess:.1%}, or up to {self.chance:.1%} by luck on these rows. {self.advice}"
        )


def r2_interval(truth: Floats, predicted: Floats) -> tuple[float, float] | None:
    """A 95% interval over the rows, by the delta method on ln(1 − R²). Several targets give their mean's."""
    from scipy.special import stdtrit  # slow to import

    errors = ((predicted - truth) ** 2).reshape(len(truth), -1)
    spreads = ((truth - truth.mean(axis=0)) ** 2).reshape(len(truth), -1)
    if len(truth) < _FEWEST_ROWS or not (spreads.any(axis=0).all() and errors.any()):
        return None
    variances = spreads.mean(axis=0)
    left = errors.mean(axis=0) / variances
    influences = ((errors - left * spreads) / variances).mean(axis=1) / left.mean()
    reach = stdtrit(len(truth) - 1, 0.975) * influences.std(ddof=1) / np.sqrt(len(truth))
    return float(1 - left.mean() * np.exp(reach)), float(1 - left.mean() * np.exp(-reach))


class Metrics(Record):
    """Scores on labelled rows. Those of the other task are None."""

    rows: int
    accuracy: float | None = None
    balanced_accuracy: float | None = None  # the mean over the classes of the share of rows that were found
    f1: float | None = None  # of `positive`, or the mean over more than two classes
    positive: Label | None = None  # of two classes the second, unless the first has under a third of the rows
    auc: float | None = None  # the mean of each class against the rest; None with rows of only one class
    classes: list[Label] = []  # noqa: RUF012 (pydantic copies a default)
    confusion: list[list[int]] | None = None  # a row for each true class, a column for each predicted one
    r2: float | None = None
    rmse: float | None = None  # in the label's units; None with several targets

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.confusion is not None:
            sizes = {len(self.confusion), *map(len, self.confusion)}
            if sizes != {len(self.classes)} or None in (self.accuracy, self.balanced_accuracy, self.f1):
                raise ValueError("its classes and scores do not fit its confusion matrix")
        return self

    @classmethod
    def of(cls, labels: Labels, truth: NDArray[Any], answers: Floats) -> "Metrics":
        """Score predictions.

        Args:
            labels: The task and its classes.
            truth: Each row's index into the classes, or a regression's values.
            answers: Each row's class probabilities, or a regression's predictions.
        """
        from sklearn import metrics  # slow to import

        if not labels.classes:
            r2 = float(metrics.r2_score(truth, answers)) if len(truth) > 1 else None
            rmse = None if labels.names else float(metrics.root_mean_squared_error(truth, answers))
            return cls(rows=len(truth), r2=r2, rmse=rmse)
        predicted, count = answers.argmax(axis=1), len(labels.classes)
        present = np.unique(truth)
        positive = 0 if 0 < (truth == 0).mean() < 1 / 3 else 1
        areas = [metrics.roc_auc_score(truth == k, answers[:, k]) for k in present if len(present) > 1]
        with catch_warnings(action="ignore"):  # of classes that these rows lack
            scored = [positive] if count == 2 else present
            return cls(
                rows=len(truth),
                accuracy=metrics.accuracy_score(truth, predicted),
                balanced_accuracy=metrics.balanced_accuracy_score(truth, predicted),
                f1=metrics.f1_score(truth, predicted, labels=scored, average="macro", zero_division=0),
                positive=labels.classes[positive] if count == 2 else None,
                auc=float(np.mean(areas)) if areas else None,
                classes=list(labels.classes),
                confusion=metrics.confusion_matrix(truth, predicted, labels=range(count)).tolist(),
            )

    def __str__(self) -> str:
        figures = {"R²": self.r2, "RMS error": self.rmse}
        if self.confusion is None:
            return ", ".join(f"{name} {value:.4g}" for name, value in figures.items() if value is not None)
        of = "mean" if self.positive is None else f"class {self.positive!r:.40}"
        text = f"accuracy {self.accuracy:.1%}, balanced {self.balanced_accuracy:.1%}, F1 {self.f1:.3f} ({of})"
        return text if self.auc is None else f"{text}, AUC {self.auc:.3f}"
