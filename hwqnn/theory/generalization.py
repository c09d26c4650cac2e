"""The gap between test and training loss, by stability (Zhu, Theorems 3 and 4, Corollaries 4 and 5).

For the square loss on [0, 1], Zhu's constants are C₁ = C₂ = 2 and M = ‖M‖ = 1.

See docs/reference/theory.md.
"""

from math import exp, expm1, inf, log, log1p, pi, sqrt

from hwqnn.theory import premises
from hwqnn.theory.bound import Bound, BoundPair, log_of, log_sum
from hwqnn.theory.premises import Premises, unless

TRIVIAL_GAP = 1.0


def published_gap(given: Premises) -> Bound:
    """2β + (4mβ + 1)·√(ln(1/δ)/(2m)), with probability 1 − δ."""
    spread = sqrt(-log(given.delta) / (2 * given.samples))
    total = log_sum(_log_beta(given) + log(2 + 4 * given.samples * spread), log(spread))
    return Bound.of_log(total, TRIVIAL_GAP, _zhu_unmet(given))


def published_stability(given: Premises) -> Bound:
    """β = 8πLF(1 − p)^(LF)/m · [(1 + 4ηd(1 − p)ᵈ)ᵀ − 1], for the rate p of one gate."""
    return Bound.of_log(_log_beta(given), TRIVIAL_GAP, _zhu_unmet(given))


def tightened_gap(given: Premises) -> Bound:
    """min(1, 2g²/(mS̃)·[(1 + ηS̃)ᵀ − 1]) bounds the stability, and so the expected gap."""
    smooth = premises.smoothness(given.weights, given.proven_rate, given.l2)
    scale = 2 * premises.squared_gradient(given) / (given.samples * (smooth or 1.0))
    total = log_of(scale) + _log_growth(premises.learning_rate(given) * smooth, given.steps)
    return Bound.of(exp(min(0.0, total)), TRIVIAL_GAP, premises.stable_training(given))


def stability_index(given: Premises) -> Bound:
    """ηd‖M‖(1 − p)ᵈ, which Zhu wants below 1."""
    return Bound.of(premises.learning_rate(given) * _damped_weights(given), 1.0, _zhu_unmet(given))


def published_learning_rate(given: Premises) -> Bound:
    """The η at which the stability index reaches 1."""
    damped = _damped_weights(given)
    unmet = premises.plain_descent(given) + premises.depolarizing(given)
    return Bound.of(1 / damped if damped else inf, None, unmet, "no weight affects the output")


def tightened_learning_rate(given: Premises) -> Bound:
    """1/S̃, up to which a step is sure to descend."""
    safe = premises.safe_learning_rate(given.weights, given.proven_rate, given.l2)
    return Bound.of(safe, None, premises.plain_descent(given))


def _kept(given: Premises, gates: int) -> float:
    """(1 − p)^gates, where p̃ is spread over d + L·F gates."""
    return (1 - given.rate) ** (gates / (given.weights + given.uploads * given.features))


def _damped_weights(given: Premises) -> float:
    return given.weights * _kept(given, given.weights)


def _log_beta(given: Premises) -> float:
    """β = 4π·C₁·LF(1 − p)^(LF)/m · [(1 + 2ηC₂d(1 − p)ᵈ)ᵀ − 1]."""
    encoded = given.uploads * given.features
    growth = _log_growth(4 * premises.learning_rate(given) * _damped_weights(given), given.steps)
    return log_of(8 * pi * encoded * _kept(given, encoded) / given.samples) + growth


def _log_growth(each_step: float, steps: int) -> float:
    """ln[(1 + each_step)^steps − 1], without overflow."""
    exponent = steps * log1p(each_step)
    return exponent + log_of(-expm1(-exponent))


def _zhu_unmet(given: Premises) -> list[str]:
    return [
        *premises.stable_training(given),
        *premises.depolarizing(given),
        *premises.one_readout(given),
        *unless(given.batches == 1, f"A step averages {given.batches} rows, not one."),
        *unless(given.l2 == 0, "The objective has a penalty."),
        *unless(given.plain_inputs, "Features do not enter as the angles of single rotations."),
    ]


def certificate(given: Premises, rows: int, loss: float, accuracy: float | None) -> dict[str, BoundPair]:
    """From the loss and accuracy measured on `rows` test rows, which steered nothing.

    Each holds with probability 1 − δ, for new rows drawn like the test rows and measured the same way.
    The loss is at most `loss` + w·√(ln(1/δ)/(2·rows)), where w is the range of one row's loss.
    """
    confidence = f"With {100 * (1 - given.delta):.4g}% confidence, from {rows:,} test rows"
    steady = premises.no_drift(given)
    # An estimate of one row's loss lies in [0, 1], or in [−1/4, 1] if shots meet a label in between.
    width = 1.0 if given.binary_labels or given.shots is None else 1.25
    ceiling = max(0.0, loss + width * sqrt(-log(given.delta) / (2 * rows)))
    entries = {}
    if given.loss == "square" and not given.head and not given.weighted_rows:  # else that range does not hold
        entries["held_out_loss"] = BoundPair(
            title="Certified loss",
            meaning=f"{confidence}, the loss on new rows is at most this (Hoeffding).",
            published=None,
            tightened=Bound.of(min(1.0, ceiling), 1.0, steady + premises.no_mitigation(given)),
            trivial=1.0,
        )
    if accuracy is not None:
        entries["held_out_error"] = BoundPair(
            title="Certified error rate",
            meaning=f"{confidence}, at most this share of new rows is misclassified (Clopper–Pearson).",
            published=None,
            tightened=Bound.of(clopper_pearson(round(rows * (1 - accuracy)), rows, given.delta), 1.0, steady),
            trivial=1.0,
        )
    return entries


def clopper_pearson(failures: int, trials: int, delta: float) -> float:
    """The exact upper limit on a failure rate: the p at which P[Binomial(trials, p) ≤ failures] = δ."""
    from scipy.special import betainccinv

    return 1.0 if failures >= trials else float(betainccinv(failures + 1, trials - failures, delta))
