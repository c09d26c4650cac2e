"""The classical fit of a linear head to outputs that have been measured."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, one_blas_thread
from hwqnn.data.dataset import Split
from hwqnn.model.head import REGRESSION_SPREAD, LinearHead

# In units of the outputs' variance, so that faint outputs are not penalized away. The strongest comes first.
PENALTIES = tuple(np.geomspace(10, 1e-5, 13).tolist())
_PATIENCE = 2  # weaker penalties in a row that do no better, after which the loss only rises
_USUAL_CURVATURE = 0.05  # of a row's cross-entropy in a score; it only sets how fast the fit converges
_USUAL_ITERATIONS = 40
_MOST_ITERATIONS = 300
_SECONDS_A_PRODUCT = 5e-10
_TOLERANCE = 1e-5  # of the gradient, in units in which the curvature is about 1


class HeadFit(NamedTuple):
    weights: Floats  # the head's, which are the last of a model's
    penalty: float
    loss: float  # on the rows that chose the penalty


@one_blas_thread()
def fit_head(head: LinearHead, rows: Split, penalty: float, start: Floats | None = None) -> Floats:
    """The head's weights H that minimize the weighted mean loss + penalty·‖H‖²/2, its biases unpenalized.

    The loss is `Objective`'s: cross-entropy for classes, and the mean square for a regression.

    Args:
        head: Says how many outputs and answers there are.
        rows: Its `rows` are the measured outputs, and its `targets` what the head should answer, as
            `Decoder.targets` gives them. Its `weights`, if any, say how much each row counts.
        penalty: Above 0.
        start: Weights near the answer, which save time.
    """
    return _fitter(head, rows)(penalty, start)


@one_blas_thread()
def chosen_head(head: LinearHead, train: Split, judged: Split) -> HeadFit:
    """The fit to `train` under the penalty that gives the `judged` rows their lowest loss.

    Both are as for `fit_head`. Where the judged rows were held out of the training rows, fit again on all.
    """
    fit = _fitter(head, train)
    unit = max(float(head.terms(train.rows)[:, 1:].var(axis=0).mean()), 1e-12)
    if not head.softmax:
        unit *= 2 * REGRESSION_SPREAD**2 / head.answers
    tried: list[HeadFit] = []
    for penalty in PENALTIES:
        weights = fit(unit * penalty, tried[-1].weights if tried else None)
        tried.append(HeadFit(weights, unit * penalty, _mean_loss(head, head(weights, judged.rows), judged)))
        best = np.argmin([each.loss for each in tried])
        if len(tried) - best > _PATIENCE:
            break
    return tried[best]


def fit_seconds(head: LinearHead, rows: int) -> float:
    """Roughly how long `fit_head` takes."""
    iterations = _USUAL_ITERATIONS if head.softmax else 1
    return rows * (head.readouts**2 + iterations * head.weights) * _SECONDS_A_PRODUCT


def _fitter(head: LinearHead, rows: Split) -> Callable[[float, Floats | None], Floats]:
    """It works along the outputs' principal axes, which any penalty shares."""
    shares = np.ones(len(rows)) if rows.weights is None else rows.weights
    shares = shares / shares.sum()
    stretched = head.terms(rows.rows)[:, 1:]
    centre = shares @ stretched
    centred = stretched - centre
    variances, axes = np.linalg.eigh(centred.T @ (shares[:, None] * centred))
    terms = np.column_stack([np.ones(len(rows)), centred @ axes])
    squares = np.append(1.0, variances.clip(0))[:, None]

    def fit(penalty: float, start: Floats | None) -> Floats:
        penalties = np.append(0.0, np.full(head.readouts, penalty))[:, None]
        if head.softmax:
            first: Floats = np.zeros((1 + head.readouts, head.scores))
            if start is not None:
                given = start.reshape(first.shape)
                first = np.vstack([given[0] + centre @ given[1:], axes.T @ given[1:]])
            steps = 1 / np.sqrt(_USUAL_CURVATURE * squares + penalties)
            found = steps * _logistic(
                terms * steps.T, rows.targets, shares, penalties * steps**2, first / steps
            )
        else:
            wanted = (rows.targets - 0.5) / REGRESSION_SPREAD
            curvature = 2 * REGRESSION_SPREAD**2 / head.answers
            found = terms.T @ (shares[:, None] * wanted) / (squares + penalties / curvature)
        slopes = axes @ found[1:]
        return np.vstack([found[0] - centre @ slopes, slopes]).ravel()

    return fit


def _logistic(terms: Floats, targets: Floats, shares: Floats, penalties: Floats, first: Floats) -> Floats:
    """With one column of scores for two classes, the first class scores 0."""
    from scipy.optimize import minimize  # slow to import, and most commands fit no head

    def loss(flat: Floats) -> tuple[float, Floats]:
        matrix = flat.reshape(first.shape)
        scores = np.zeros_like(targets)
        scores[:, -first.shape[1] :] = terms @ matrix
        scores -= scores.max(axis=1, keepdims=True)
        odds = np.exp(scores)
        total = odds.sum(axis=1, keepdims=True)
        mean = shares @ (np.log(total[:, 0]) - (targets * scores).sum(axis=1))
        by_score = shares[:, None] * (odds / total - targets)[:, -first.shape[1] :]
        return mean + (penalties * matrix**2).sum() / 2, (terms.T @ by_score + penalties * matrix).ravel()

    options = {"maxiter": _MOST_ITERATIONS, "gtol": _TOLERANCE}
    return minimize(loss, first.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(first.shape)


def _mean_loss(head: LinearHead, answers: Floats, rows: Split) -> float:
    losses = -rows.targets * np.log(answers) if head.softmax else (answers - rows.targets) ** 2
    return float(np.average(losses.sum(axis=1), weights=rows.weights))
