"""Shots that answer a statistical query within τ, failing with probability at most b (Du, Theorem 3).

ν is the query's true value, and r its value on the maximally mixed state.

See docs/reference/theory.md.
"""

from math import ceil, inf, log

from hwqnn.theory import premises
from hwqnn.theory.bound import Bound
from hwqnn.theory.gradient import MIXED_OUTPUT
from hwqnn.theory.premises import Premises


def hoeffding_shots(margin: float, failure: float) -> float:
    """ln(2/b)/(2·margin²), rounded up; infinite if there is no margin."""
    return ceil((log(2) - log(failure)) / (2 * margin**2)) if margin > 1e-100 else inf


def published_query(given: Premises) -> Bound:
    """Equation 69 for one qubit: the margin is τ − p̃ν − r, where the paper drops a factor p̃ on r = 1/2."""
    shots = hoeffding_shots(given.tolerance - given.rate * given.query_value - MIXED_OUTPUT, given.delta)
    least = given.rate * given.query_value + MIXED_OUTPUT
    reason = f"the query is infeasible, since τ = {given.tolerance:.3g} is not above p̃ν + r = {least:.3g}"
    return Bound.of(shots, None, _unmet(given), reason)


def tightened_query(given: Premises) -> Bound:
    """ln(2/δ)/(2τ²(1 − p̃)²): rescaling undoes the bias, and leaves a margin of τ(1 − p̃)."""
    shots = hoeffding_shots(given.tolerance * (1 - given.rate), given.delta)
    return Bound.of(shots, None, _unmet(given), "no signal is left within the tolerance")


def _unmet(given: Premises) -> list[str]:
    return premises.depolarizing(given) + premises.no_drift(given)
