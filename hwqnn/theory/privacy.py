"""Differential privacy of the features, were the noise truly depolarizing (Du, Lemma 1).

See docs/reference/theory.md.
"""

from math import exp, expm1, inf, log, sqrt, tanh

from hwqnn.theory import premises
from hwqnn.theory.bound import LARGEST_LOG, Bound, log_of, log_sum
from hwqnn.theory.gradient import MIXED_OUTPUT
from hwqnn.theory.premises import Premises

# No ε is trivial, but odds that may move by e¹⁰ ≈ 22,000 hide nothing.
USELESS_EPSILON = 10.0


def published_circuit(given: Premises) -> Bound:
    """Equation 58: ε″ = ln[(1 − p̃ + p̃r) / (p̃(1 − p̃)(1 − r))ᴷ]."""
    unmet = _noise_unmet(given) + premises.one_readout(given)
    return Bound.of(_circuit_epsilon(given), USELESS_EPSILON, unmet, _why_unbounded(given))


def published_run(given: Premises) -> Bound:
    """Equations 59, 61 and 62, with δ for each of their slacks.

    A step costs ε′ = d[√(6 ln(1/δ) ε″) + 3ε″(exp ε″ − 1)], and a run ε′[√(2T ln(1/δ)) + T(exp ε′ − 1)].
    """
    circuit = _circuit_epsilon(given)
    slack = -log(given.delta)
    unmet = _run_unmet(given) + premises.one_readout(given) + premises.shift_rule(given)
    if given.steps == 0 or given.weights == 0:
        return Bound.of(0.0, USELESS_EPSILON, unmet)
    step = given.weights * (sqrt(6 * slack * circuit) + 3 * circuit * _expm1(circuit))
    growth = log(given.steps) + step + log_of(-expm1(-step))
    total = log_of(step) + log_sum(log(2 * given.steps * slack) / 2, growth)
    reason = _why_unbounded(given) if circuit == inf else "doubly exponential: even its logarithm overflows"
    return Bound.of_log(total, USELESS_EPSILON, unmet, reason)


def tightened_circuit(given: Premises) -> Bound:
    """Kε₀, with the ε₀ of `shot_epsilon`."""
    value = _composed(given, 1, pure=True)
    return Bound.of(value, USELESS_EPSILON, _noise_unmet(given), _why_unbounded(given))


def tightened_run(given: Premises) -> Bound:
    """Composed over every circuit that one row could be in."""
    circuits = given.steps * (given.circuits_per_row or 2 * given.weights + 1)
    value = _composed(given, circuits, pure=False)
    return Bound.of(value, USELESS_EPSILON, _run_unmet(given), _why_unbounded(given))


def shot_epsilon(rate: float, readouts: int = 1) -> float:
    """One shot is randomized response: ε₀ = ln[(1 − p̃ + p̃r)/(p̃r)], with r = 2^−readouts."""
    return log_sum(0.0, log_of((1 - rate) / rate) + readouts * log(2)) if rate else inf


def _composed(given: Premises, circuits: int, pure: bool) -> float:
    """n·ε₀ over n shots or, where that is less and unless `pure`, ε₀[√(2n ln(1/δ)) + n·tanh(ε₀/2)]."""
    each = shot_epsilon(given.rate, given.readouts)
    if not each or not circuits:
        return 0.0
    shots = circuits * (given.most_shots or given.shots or inf)
    advanced = inf if pure else sqrt(-2 * shots * log(given.delta)) + shots * tanh(each / 2)
    return each * min(shots, advanced)


def _circuit_epsilon(given: Premises) -> float:
    rate = given.rate
    least = rate * (1 - rate) * (1 - MIXED_OUTPUT)
    return log(1 - rate + rate * MIXED_OUTPUT) - (given.most_shots or given.shots or inf) * log_of(least)


def _expm1(exponent: float) -> float:
    return exp(exponent) - 1 if exponent < LARGEST_LOG else inf


def _why_unbounded(given: Premises) -> str:
    if given.shots is None:
        return "exact outputs hide nothing"
    return "the formula divides by zero at p̃ = 1" if given.rate == 1 else "without noise nothing is hidden"


def _noise_unmet(given: Premises) -> list[str]:
    return premises.depolarizing(given) + premises.steady_noise(given)


def _run_unmet(given: Premises) -> list[str]:
    return _noise_unmet(given) + premises.nothing_fitted(given)
