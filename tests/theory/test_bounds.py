import json
from decimal import Decimal
from math import exp, log, pi, sqrt

import numpy as np
import pytest
from scipy.stats import binom

from hwqnn.errors import InputError
from hwqnn.theory import premises as constants
from hwqnn.theory.bounds import BoundPair, Premises, evaluate
from hwqnn.theory.generalization import certificate, clopper_pearson
from hwqnn.theory.gradient import gradient_mean, gradient_variance, noisy_output
from hwqnn.theory.privacy import shot_epsilon

DU = {"weights": 15, "shots": 20, "batches": 280, "samples": 280, "steps": 400, "rate": 0.058}
ZHU = {"weights": 12, "shots": None, "batches": 1, "samples": 114, "steps": 5, "learning_rate": 0.01}


def bounds(base=DU, **changes):
    return evaluate(Premises(**base | changes))


def test_the_gradients_moments_match_monte_carlo(rng):
    draws, shots = 200_000, 5
    for _ in range(6):
        output, plus, minus, rate = rng.uniform(size=4)
        label, penalty = rng.integers(2), rng.normal()
        y, up, down = (
            rng.binomial(shots, (1 - rate) * p + rate / 2, draws) / shots for p in (output, plus, minus)
        )
        estimates = (y - label) * (up - down) + penalty
        variance = gradient_variance(output, plus, minus, label, rate, shots)
        mean = gradient_mean(output, plus, minus, label, rate, penalty)
        assert estimates.mean() == pytest.approx(mean, abs=4 * sqrt(variance / draws))
        assert estimates.var() == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize("rate", [0.0, 0.3, 0.9])
def test_the_tightened_bias_and_variance_cover_every_output(rate, rng):
    outputs, label = rng.beta(0.4, 0.4, (3, 50_000)), rng.integers(2, size=50_000)
    found = bounds(weights=1, batches=1, samples=1, shots=3, rate=rate)
    worst = gradient_variance(*outputs, label, rate, 3).max()
    assert 0.4 < worst / found["gradient_variance"].tightened.value <= 1
    bias = gradient_mean(*outputs, label, rate) - (1 - rate) ** 2 * gradient_mean(*outputs, label, 0.0)
    assert np.abs(bias).max() == pytest.approx(found["gradient_bias"].tightened.value, abs=1e-4)


def test_dus_bounds_against_a_worked_case():
    # d = 2, K = 4, B = 5, T = 10, p̃ = 1/2 and λ = 1 give S = 2.5 and c = 3/4.
    found, g = bounds(weights=2, shots=4, batches=5, samples=5, steps=10, rate=0.5, l2=1), 2 + 6 * pi
    decay, bias = exp(-((pi - 1) ** 2) / (1 + 18 * pi**2)), (2 * g + 2) * (5 + 2.25 * pi)
    expected = {
        "utility_r1": 4 * (90.5 + 90.75 * (2 * g + 2) + 0.8),
        "utility_r2": 181 * decay + 2 * (90.75 * (g + 4) + 0.8),
        "general_channel_r1": 4 * (9.5 + bias + 1.65),
        "general_channel_r2": 30 * decay + 2 * bias + 3.3,
    }
    assert {name: found[name].published.value for name in expected} == pytest.approx(expected)


def test_the_tightened_r1_against_a_worked_case():
    # p̃ = 1/2 gives a = 3/4, S̃ = 1 and σ² = 2(9/128 + 1/64 + 1/128)/5.
    case = {
        "weights": 2,
        "shots": 4,
        "batches": 5,
        "samples": 5,
        "steps": 10,
        "rate": 0.5,
        "initial_loss": 0.3125,
    }
    assert bounds(case)["utility_r1"].tightened.value == pytest.approx(0.05 + 0.0375)
    assert bounds(case, samples=50)["utility_r1"].tightened.value == pytest.approx(0.05 + 0.0375 + 0.05625)


@pytest.mark.parametrize("steps", [1, 1140, 100_000])
def test_zhus_bound_against_exact_arithmetic(steps):
    found = bounds(ZHU, steps=steps, uploads=2, features=4, rate=1 - 0.99**20)["generalization"].published
    beta = Decimal(8 * pi * 8 * 0.99**8 / 114) * (Decimal(1 + 0.48 * 0.99**12) ** steps - 1)
    gap = 2 * beta + (456 * beta + 1) * Decimal(sqrt(log(20) / 228))
    assert found.log10 == pytest.approx(float(gap.log10()))
    assert found.applies and found.vacuous
    assert (found.value is None) == bool(found.reason) == (steps == 100_000)


def test_the_tightened_gap_says_something_for_short_runs_only():
    short, long = (bounds(ZHU, steps=steps)["generalization"].tightened for steps in (5, 1140))
    assert (short.value, short.vacuous) == (pytest.approx(24 / (114 * 18) * (1.18**5 - 1)), False)
    assert (long.value, long.vacuous) == (1, True)


def test_privacy_is_the_worst_ratio_of_two_binomials():
    found = bounds(rate=0.5)["privacy_circuit"]
    low, high = noisy_output(np.array([0, 1]), 0.5)
    ratios = binom.logpmf(range(21), 20, high) - binom.logpmf(range(21), 20, low)
    assert found.tightened.value == pytest.approx(ratios.max())
    assert found.published.value == pytest.approx(41.3, abs=0.01)


def test_privacy_of_a_run_covers_the_exact_composition():
    shots, found = 3 * 4 * 50, bounds(weights=1, shots=4, steps=50, rate=0.99)["privacy_run"].tightened
    low, high = (binom.pmf(range(shots + 1), shots, p) for p in noisy_output(np.array([0, 1]), 0.99))
    assert np.maximum(0, high - exp(found.value) * low).sum() <= 0.05
    assert found.value < 2


def test_published_privacy_overflows_even_as_a_logarithm():
    assert bounds(rate=0.5)["privacy_run"].published.log10 > 1e20
    found = bounds(shots=1000)["privacy_run"].published
    assert (found.value, found.log10, found.vacuous) == (None, None, True)
    assert "logarithm overflows" in found.reason


def test_shots_for_a_query():
    found = bounds(rate=0.5, tolerance=0.1)["query_shots"]
    assert (found.published.value, found.tightened.value) == (None, 738)
    assert "infeasible" in found.published.reason
    assert bounds(rate=0.2, tolerance=0.7)["query_shots"].published.value == 185


def test_a_fitted_rate_enters_the_estimate_and_not_the_bound():
    fitted = bounds(depolarizing=False, learning_rate=0.01)
    for name in ("utility_r1", "loss_floor", "gradient_variance", "learning_rate"):
        assert fitted[name].tightened == bounds(rate=0.0, learning_rate=0.01)[name].tightened
        assert fitted[name].estimate.value == bounds(learning_rate=0.01)[name].tightened.value
        assert not fitted[name].estimate.applies
    assert not any(
        fitted[name].tightened.applies for name in ("privacy_circuit", "privacy_run", "query_shots")
    )


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"optimizer": "adam"}, "Adam"),
        ({"gradient": "spsa"}, "SPSA"),
        ({"copies": 3}, "3 copies"),
        ({"mitigation": ("zne",)}, "zne"),
        ({"plain_weights": False}, "shared"),
        ({"drift": True}, "drifts"),
        ({"early_stopping": True}, "Early stopping"),
        ({"learning_rate": 0.3}, "learning rate"),
    ],
)
def test_an_unmet_assumption_is_named(change, word):
    for side in ("published", "tightened"):
        assert getattr(bounds()["utility_r1"], side).applies
        found = getattr(bounds(**change)["utility_r1"], side)
        assert not found.applies and len(found.unmet) == 1 and word in found.unmet[0]


def test_every_corner_gives_strict_json_that_reads_back(rng):
    corners = {
        "weights": [0, 1, 10**15],
        "shots": [None, 1, 10**15],
        "steps": [0, 1, 10**15],
        "batches": [1, 10**15],
        "samples": [1, 10**15],
        "rate": [0.0, 5e-324, 0.5, 1 - 1e-16, 1.0],
        "l2": [0.0, 5e-324, 1 / pi, 1e15],
        "learning_rate": [None, 1e-100, 1e15],
        "delta": [5e-324, 1 - 1e-16],
        "tolerance": [5e-324, 0.99],
        "uploads": [1, 10**15],
        "depolarizing": [True, False],
    }
    for _ in range(400):
        for pair in bounds(
            {name: values[rng.integers(len(values))] for name, values in corners.items()}
        ).values():
            assert BoundPair(**json.loads(json.dumps(pair.model_dump(), allow_nan=False))) == pair
            assert all(b.value is not None or b.reason for b in (pair.published, pair.tightened) if b), pair


def test_the_smoothness_bounds_a_real_hessian(rng):
    from qiskit import QuantumCircuit
    from qiskit.circuit import ParameterVector

    from hwqnn.model.model import Model
    from tests.model.reference import circuit_outputs, differences

    circuit, turns = QuantumCircuit(1), ParameterVector("θ", 3)
    for turn in turns:  # about one axis, which is the worst case
        circuit.ry(turn, 0)
    model, row = Model.from_circuit(circuit, [], turns), []

    def loss(weights):
        return noisy_output(circuit_outputs(model, weights, row)[0], 0.2) ** 2

    hessian = differences(lambda point: differences(loss, point, 1e-4), np.array([np.pi, 0, 0]), 1e-4)
    assert 0.6 < np.linalg.norm(hessian, 2) / constants.smoothness(3, 0.2) <= 1


def test_the_certificate():
    assert binom.cdf(7, 200, clopper_pearson(7, 200, 0.05)) == pytest.approx(0.05)
    assert clopper_pearson(5, 5, 0.05) == 1
    found = certificate(Premises(**DU, optimizer="adam"), rows=200, loss=0.1, accuracy=1.0)
    assert found["held_out_loss"].tightened.value == pytest.approx(0.1 + sqrt(log(20) / 400))
    assert found["held_out_error"].tightened.value == pytest.approx(1 - 0.05 ** (1 / 200))
    assert all(pair.tightened.applies for pair in found.values())
    assert list(certificate(Premises(**DU), 200, 0.1, None)) == ["held_out_loss"]


def test_the_command(cli):
    numbers = ["--weights", 15, "--shots", 20, "--batches", 280, "--steps", 400, "--rate", 0.058]
    code, out, _ = cli("bounds", *numbers, "--json")
    assert code == 0
    assert json.loads(out)["bounds"]["utility_r1"]["published"]["value"] == pytest.approx(5.74, abs=0.01)
    code, out, _ = cli("bounds", *numbers)
    assert "5.74" in out and "is not above 1/π" in out


@pytest.mark.parametrize(
    "bad",
    [
        ("--rate", 1.5),
        ("--rate", "nan"),
        ("--shots", 0),
        ("--shots", "many"),
        ("--learning-rate", -1),
        ("--samples", 0),
        ("--batches", 0),
        ("--batches", 9, "--samples", 5),
    ],
)
def test_the_command_refuses_bad_numbers(cli, bad):
    code, _, error = cli("bounds", "--weights", 3, *bad)
    assert code == 2 and f"{bad[0]} is" in error.replace("`", "")


def test_errors_from_python_name_arguments_and_no_flags():
    with pytest.raises(InputError, match=r"^`learning_rate` is -1"):
        Premises.from_numbers(weights=3, shots=None, steps=1, learning_rate=-1)
    with pytest.raises(InputError, match=r"^`batches` is 9, but `samples` is 5"):
        Premises.from_numbers(weights=3, shots=None, steps=1, batches=9, samples=5)


def test_a_shots_epsilon_holds_more_outcomes_than_a_float_can_count():
    assert shot_epsilon(0.2, 3) == pytest.approx(log(1 + 4 * 8))
    assert shot_epsilon(0.2, 2000) == pytest.approx(2002 * log(2))
    assert shot_epsilon(1.0, 2000) == 0
