"""How much an earlier fit counts for when later counts arrive."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from qiskit import QuantumCircuit

import hwqnn
from hwqnn.devices.belief import Learned, Term
from hwqnn.devices.noise import Noise
from tests.circuits import device

THEN = datetime(2026, 3, 1, tzinfo=UTC)


def readout(qubit):
    circuit = QuantumCircuit(5, 1)
    circuit.measure(qubit, 0)
    return circuit


@pytest.mark.parametrize("hours", [0.5, 6, 24 * 20])
def test_a_fit_fades_on_two_time_scales(hours):
    """The later counts are one shot of another qubit, which says next to nothing."""
    chip = device("fake_manila").with_profile(prior={"fast_drift": 0.3, "half_life_days": 20})
    first = hwqnn.learn_noise(chip, [readout(2)], [{"0": 16_000, "1": 4000}], date=THEN)
    later = hwqnn.learn_noise(first, [readout(0)], [{"0": 1}], date=THEN + timedelta(hours=hours))
    typical, fresh, faded = (
        np.log(hwqnn.noisy_marginals(readout(2), each)[0]) for each in (first.typical(), first, later)
    )
    kept = 0.3 * 0.5**hours + 0.7 * 0.5 ** (hours / 24 / 20)
    assert (faded - typical) / (fresh - typical) == pytest.approx(kept, abs=0.03)


@pytest.mark.parametrize(("hours", "left"), [(0, 1.0), (1, 0.5), (24, 0.0)])
def test_far_estimates_last_only_where_the_counts_fixed_them(hours, left):
    """The counts gave the sum of two phases, and said nothing of their difference."""
    chip = device("fake_manila").with_profile(prior={"fast_drift": 0, "half_life_days": 1000}).typical()
    terms, spread = [Term("z", (0, 1)), Term("z", (1, 0))], chip.prior.spreads["z"]
    group = Learned.of(terms, np.zeros(2), np.array([[0.5, -0.5], [-0.5, 0.5]]))
    belief = replace(chip.noise.belief, learned=(group,), outputs=10)
    noise = Noise(1.0, {terms[0]: 15 * spread, terms[1]: -5 * spread}, belief)
    first, second = (noise.aged(chip.calibration, hours / 24).terms[term] / spread for term in terms)
    assert (first + second, first - second) == pytest.approx((10, 2 + 18 * left), abs=0.02)


def test_a_qpu_fades_a_fit_by_the_clock_and_only_once():
    chip = device("fake_manila").with_profile(prior={"fast_drift": 0.3, "half_life_days": 20})
    now = datetime.now(UTC)
    chip = replace(chip, calibration=replace(chip.calibration, date=now - timedelta(days=30)))
    learned = hwqnn.learn_noise(chip, [readout(2)], [{"0": 16_000, "1": 4000}], date=now - timedelta(days=20))
    assert chip.with_noise_of(learned).noise == learned.noise
    faded = chip.in_cloud().with_noise_of(learned)
    again = hwqnn.learn_noise(faded, [readout(0)], [{"0": 1}], date=now)
    fresh, *later = (
        each.noise.term("misread_0", 2) - chip.prior.means["misread_0"] for each in (learned, faded, again)
    )
    np.testing.assert_allclose(np.divide(later, fresh), 0.35, atol=0.01)


def test_a_drawn_device_drifts_with_the_priors_correlation_and_stays_as_varied():
    figures = {"fast_drift": 0.3, "half_life_days": 2, "size_spread": 0.0, "tails": 0.0}
    chip, days = device("fake_manila").with_profile(prior=figures).typical(), [1 / 24, 0.5, 2.5]
    path = np.array(
        [
            [[np.log(noise.scale), noise.term("z", 0, 1), noise.term("misread_1", 3)] for noise in draws]
            for draws in (chip.draws(2000, 0, days[:count]) for count in range(4))
        ]
    )
    hours = 24 * np.abs(np.subtract.outer([0, *days], [0, *days]))
    for own in path.transpose(2, 0, 1):
        np.testing.assert_allclose(np.corrcoef(own), 0.3 * 0.5**hours + 0.7 * 0.5 ** (hours / 48), atol=0.06)
        np.testing.assert_allclose(own.std(axis=1), own[0].std(), rtol=0.06)
        np.testing.assert_allclose(own.mean(axis=1), own[0].mean(), atol=0.1 * own.std())


def test_a_learned_device_drifts_as_its_fit_fades():
    learned = hwqnn.learn_noise(device("fake_manila"), [readout(2)], [{"0": 16_000, "1": 4000}])
    aged = replace(learned, noise=learned.noise.aged(learned.calibration, 3.0))
    fresh, drifted, faded = (
        np.quantile([np.log(noise.scale) + noise.term("misread_0", 2) for noise in draws], [0.25, 0.5, 0.75])
        for draws in (learned.draws(1500, 0), learned.draws(1500, 0, [3.0]), aged.draws(1500, 0))
    )
    np.testing.assert_allclose(drifted, faded, atol=0.25)
    assert np.ptp(drifted) > 5 * np.ptp(fresh)


def test_a_fit_of_long_ago_is_drawn_as_the_prior_is():
    learned = hwqnn.learn_noise(device("fake_manila"), [readout(2)], [{"0": 16_000, "1": 4000}])
    forgotten = replace(learned, noise=learned.noise.aged(learned.calibration, 10_000.0))
    typical = replace(learned, noise=Noise.typical(learned.prior))
    (found,), (expected,) = (each.draws(1, 0) for each in (forgotten, typical))
    assert found.terms == pytest.approx(expected.terms, abs=1e-6)
