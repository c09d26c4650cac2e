"""How near training comes to a stationary point (R₁) and to the optimum (R₂).

Du's Lemma 2, Theorems 7 and 8, and equations 76 and 79, all evaluated as printed.

See docs/reference/theory.md.
"""

from math import exp, inf, isclose, pi
from typing import NamedTuple

from hwqnn.theory import premises
from hwqnn.theory.bound import Bound
from hwqnn.theory.premises import Premises, unless


class _Du(NamedTuple):
    """Du's symbols."""

    d: int
    l2: float
    smooth: float  # S = 3/2 + λ
    lipschitz: float  # G = d(1 + 3πλ)
    kept: float  # (1 − p̃)²
    lost: float  # c = 2p̃ − p̃²
    decay: float  # exp(−μ(1 − p̃)²T/S), with μ = (λπ − 1)²/(1 + 9π²λd)

    @classmethod
    def of(cls, given: Premises) -> "_Du":
        d, l2 = given.weights, given.l2
        kept = (1 - given.rate) ** 2
        smooth = 3 / 2 + l2
        mu = (l2 * pi - 1) ** 2 / (1 + 9 * pi**2 * l2 * d)
        decay = exp(-mu * kept * given.steps / smooth)
        return cls(d, l2, smooth, d * (1 + 3 * pi * l2), kept, 1 - kept, decay)

    @property
    def general_bias(self) -> float:
        """(2G + d)(5 + 3cλπ)."""
        return (2 * self.lipschitz + self.d) * (5 + 3 * self.lost * self.l2 * pi)


def trivial_r1(given: Premises) -> float:
    """Each entry of the gradient is at most 1 + 3πλ."""
    return given.weights * (1 + 3 * pi * given.l2) ** 2


def trivial_r2(given: Premises) -> float:
    """The range of the objective over [π, 3π]ᵈ."""
    return 1 + 4 * pi**2 * given.l2 * given.weights


def published_r1(given: Premises) -> Bound:
    """Theorem 7: [2S(1 + 90λd)/T + c(2G + d)(1 + 10λ)² + (6dK + 8d)/(BK²)] / (1 − p̃)²."""
    du = _Du.of(given)
    bias = du.lost * (2 * du.lipschitz + du.d) * (1 + 10 * du.l2) ** 2
    unmet = _du_unmet(given) + premises.depolarizing(given)
    return _r1(given, 1 + 90 * du.l2 * du.d, bias + shot_term(given, 6, 8), unmet)


def general_r1(given: Premises) -> Bound:
    """Equation 76: [2S(1 + 9λd)/T + (2G + d)(5 + 3cλπ) + (12dK + 18d)/(BK²)] / (1 − p̃)²."""
    du = _Du.of(given)
    rest = du.general_bias + shot_term(given, 12, 18)
    return _r1(given, 1 + 9 * du.l2 * du.d, rest, _du_unmet(given) + _general_channel(given))


def published_r2(given: Premises) -> Bound:
    """Theorem 8: (1 + 90λd)·exp(−μ(1 − p̃)²T/S) + T[c(G + 2d)(1 + 10λ)² + (6dK + 8d)/(BK²)]/(2S)."""
    du = _Du.of(given)
    each_step = du.lost * (du.lipschitz + 2 * du.d) * (1 + 10 * du.l2) ** 2 + shot_term(given, 6, 8)
    return _r2(given, 1 + 90 * du.l2 * du.d, each_step, premises.depolarizing(given))


def general_r2(given: Premises) -> Bound:
    """Equation 79: 15λd·exp(−μ(1 − p̃)²T/S) + T[(2G + d)(5 + 3cλπ) + (12dK + 18d)/(BK²)]/(2S)."""
    du = _Du.of(given)
    each_step = du.general_bias + shot_term(given, 12, 18)
    return _r2(given, 15 * du.l2 * du.d, each_step, _general_channel(given))


def tightened_r1(given: Premises) -> Bound:
    """2(𝓛̃(θ₀) − floor)/(ηT) + ηS̃σ², for η ≤ 1/S̃."""
    rate = given.proven_rate
    eta = premises.learning_rate(given)
    safe = premises.safe_learning_rate(given.weights, rate, given.l2)
    start = given.initial_loss
    if start is None:
        start = (1 - rate / 2) ** 2 + given.l2 * pi**2 * given.weights / 2
    drop = max(0.0, start - premises.loss_floor(given))
    noise = eta * premises.smoothness(given.weights, rate, given.l2) * premises.step_variance(given)
    unmet = premises.plain_descent(given)
    if given.optimizer == "sgd" and eta > safe * (1 + 1e-9):
        unmet.append(f"The learning rate {eta:.3g} is above 1/S̃ = {safe:.3g}.")
    value = 2 * drop / (eta * given.steps) + noise if given.steps else inf
    return Bound.of(value, trivial_r1(given), unmet, "no step is taken")


def tightened_general_r1(given: Premises) -> Bound:
    """`tightened_r1` at p̃ = 0, which holds under any steady noise."""
    return tightened_r1(given.model_copy(update={"depolarizing": False}))


def tightened_floor(given: Premises) -> Bound:
    """p̃²/4, for labels of 0 and 1. This is a lower bound, so it is vacuous at 0."""
    unmet = premises.steady_noise(given)
    floor = premises.loss_floor(given)
    return Bound.of(floor, None, unmet).model_copy(update={"vacuous": floor == 0})


def _r1(given: Premises, drop: float, rest: float, unmet: list[str]) -> Bound:
    du = _Du.of(given)
    value = (2 * du.smooth * drop / given.steps + rest) / du.kept if given.steps and du.kept else inf
    reason = "at p̃ = 1 no signal is left" if given.steps else "no step is taken"
    return Bound.of(value, trivial_r1(given), unmet, reason)


def _r2(given: Premises, drop: float, each_step: float, noise: list[str]) -> Bound:
    du = _Du.of(given)
    convex = unless(du.l2 > 1 / pi, f"The penalty λ = {du.l2:.3g} is not above 1/π.")
    value = drop * du.decay + given.steps * each_step / (2 * du.smooth)
    return Bound.of(value, trivial_r2(given), convex + _du_unmet(given) + noise)


def shot_term(given: Premises, first: int, second: int) -> float:
    """(first·dK + second·d)/(BK²)."""
    return given.weights * given.per_shot * (first + second * given.per_shot) / given.batches


def _general_channel(given: Premises) -> list[str]:
    sentence = "The device's noise is not known to be a global mixture of the form of equation 70."
    return unless(given.depolarizing, sentence)


def _du_unmet(given: Premises) -> list[str]:
    wanted = 1 / _Du.of(given).smooth
    eta = given.learning_rate or wanted
    return [
        *premises.plain_descent(given),
        *premises.one_readout(given),
        *premises.full_batch(given),
        *unless(
            isclose(eta, wanted, rel_tol=0.01), f"The learning rate is {eta:.3g}, not 1/S = {wanted:.3g}."
        ),
        *premises.boxed_weights(given),
    ]
