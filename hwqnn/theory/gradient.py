"""The parameter-shift estimate under global depolarizing noise and finite shots (Du, Theorem 5).

The moments follow the theorem's proof; its statement misprints a sign and a power.

See docs/reference/theory.md.
"""

from hwqnn.arrays import Floats
from hwqnn.theory import premises
from hwqnn.theory.bound import Bound
from hwqnn.theory.optimization import shot_term
from hwqnn.theory.premises import Premises

MIXED_OUTPUT = 0.5  # r: what one qubit of the maximally mixed state reads


def noisy_output(ideal: Floats, rate: Floats | float) -> Floats:
    """ỹ = (1 − p̃)y + p̃r."""
    return (1 - rate) * ideal + rate * MIXED_OUTPUT


def gradient_mean(
    output: Floats,
    plus: Floats,
    minus: Floats,
    label: Floats,
    rate: Floats | float,
    penalty: Floats | float = 0.0,
) -> Floats:
    """The mean of one row's estimated gradient in weight j.

    It is (1 − p̃)²∇ⱼ𝓛 + (1 − p̃)p̃(r − t)(y₊ − y₋) + (2p̃ − p̃²)λθⱼ, with ∇ⱼ𝓛 = (y − t)(y₊ − y₋) + λθⱼ.

    Args:
        output: y, without noise.
        plus: y₊, the same at θⱼ + π/2.
        minus: y₋, the same at θⱼ − π/2.
        label: t.
        rate: p̃.
        penalty: λθⱼ.
    """
    noiseless = (output - label) * (plus - minus) + penalty
    bias = (1 - rate) * rate * (MIXED_OUTPUT - label) * (plus - minus) + rate * (2 - rate) * penalty
    return (1 - rate) ** 2 * noiseless + bias


def gradient_variance(
    output: Floats,
    plus: Floats,
    minus: Floats,
    label: Floats,
    rate: Floats | float,
    shots: int,
    repeats: int = 1,
) -> Floats:
    """The variance of that estimate, (ỹ₊ − ỹ₋)²v₀ + (ỹ − t)²v₁ + v₀v₁.

    Here v₀ = ỹ(1 − ỹ)/(RK) and v₁ = [ỹ₊(1 − ỹ₊) + ỹ₋(1 − ỹ₋)]/K, for K `shots` a circuit and R `repeats`
    of the unshifted one. The other arguments are those of `gradient_mean`.
    """
    output, plus, minus = (noisy_output(ideal, rate) for ideal in (output, plus, minus))
    centre = output * (1 - output) / (shots * repeats)  # the unshifted circuit may run several times
    shifts = (plus * (1 - plus) + minus * (1 - minus)) / shots
    return (plus - minus) ** 2 * centre + (output - label) ** 2 * shifts + centre * shifts


def published_bias(given: Premises) -> Bound:
    """(2p̃ − p̃²)(1 + 10λ), from the proof of Theorem 7."""
    value = given.rate * (2 - given.rate) * (1 + 10 * given.l2)
    return Bound.of(value, 1.0, _theorem_unmet(given) + premises.boxed_weights(given))


def tightened_bias(given: Premises) -> Bound:
    """(1 − p̃)p̃/2. The penalty's gradient is classical, and has no bias."""
    return Bound.of((1 - given.rate) * given.rate / 2, 1.0, _theorem_unmet(given))


def published_variance(given: Premises) -> Bound:
    """(6dK + 8d)/(BK²), from the proof of Theorem 7."""
    unmet = _theorem_unmet(given) + premises.full_batch(given)
    return Bound.of(shot_term(given, 6, 8), given.weights, unmet)


def tightened_variance(given: Premises) -> Bound:
    """σ² of `step_variance`."""
    unmet = premises.shift_rule(given) + premises.steady_noise(given)
    return Bound.of(premises.step_variance(given), given.weights, unmet)


def _theorem_unmet(given: Premises) -> list[str]:
    return premises.shift_rule(given) + premises.steady_noise(given) + premises.depolarizing(given)
