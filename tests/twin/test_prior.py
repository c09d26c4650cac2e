"""Each vendor's prior: what its figures mean for the devices that are drawn, and who keeps which."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from scipy.stats import kurtosis

import hwqnn
from hwqnn.devices.prior import PriorFigures
from hwqnn.devices.snapshot import device_document
from hwqnn.job.identity import settings_identity
from tests.circuits import device

RELEASED = Path(__file__).parents[1] / "records" / "version_2" / "learned.json"


def drawn(kind, **figures):
    """Of shape (devices, parts), on a chip with these figures and a fresh calibration."""
    chip = device("fake_guadalupe").with_profile(prior=figures).typical(days_old=0)
    terms = [term for term in chip.prior.terms if term.kind == kind]
    return np.array([[noise.terms[term] for term in terms] for noise in chip.draws(1000, seed=0)])


def test_devices_differ_in_the_size_of_their_coherent_errors():
    sizes = drawn("z", z=0.05, size_spread=0.6, tails=0.0).std(axis=1, ddof=1)
    assert sizes.mean() == pytest.approx(0.05, rel=0.06)
    assert np.log(sizes).std() == pytest.approx(0.6, abs=0.05)


def test_one_devices_coherent_errors_have_heavy_tails():
    phases = drawn("z", z=0.05, size_spread=0.0, tails=0.4).ravel()
    assert phases.std() == pytest.approx(0.05, rel=0.03)
    assert kurtosis(phases, fisher=False) == pytest.approx(3 * np.exp(4 * 0.4**2), rel=0.15)


def test_readout_has_a_scale_of_its_own():
    figures = {"readout": 0.7, "readout_spread": 0.3, "misread_0": 0.01, "misread_1": 0.01, "pulse": 0.01}
    zeros, ones, pulses = (drawn(kind, **figures) for kind in ("misread_0", "misread_1", "pulse"))
    np.testing.assert_allclose([np.exp(zeros.mean()), zeros.std()], [0.7, 0.3], rtol=0.06)
    np.testing.assert_allclose(zeros, ones, atol=0.1)
    assert np.abs(pulses).max() < 0.1


def test_an_old_calibration_says_less_and_a_qpus_age_is_known():
    chip = device("fake_manila").with_profile(prior={"scale_spread": 0.3, "ageing": 1.0})
    spreads = [chip.typical(days_old=days).noise.belief.scale_spread for days in (0, 14, 1000)]
    np.testing.assert_allclose(spreads, 0.3 * np.sqrt([1, 1.5, 2]), rtol=1e-3)
    dated = replace(
        chip, calibration=replace(chip.calibration, date=datetime.now(UTC) - timedelta(days=14.5))
    )
    assert dated.in_cloud().typical().noise == chip.typical(days_old=14).noise
    assert dated.typical().noise == chip.typical(days_old=7).noise
    circuit = QuantumCircuit(1, 1)
    circuit.measure(0, 0)
    assert hwqnn.learn_noise(dated, [circuit], [{"0": 9}]).prior.figures == chip.profile.prior.at_age(14)
    with pytest.raises(hwqnn.InputError, match="days_old is -1"):
        chip.typical(days_old=-1)


def test_a_vendor_without_counts_borrows_and_is_less_sure():
    known = [device(name).profile.prior for name in ("fake_fez", "fake_emerald", "fake_cepheus")]
    unknown = device("fake_forte")
    assert unknown.profile.prior == PriorFigures() and len({*known, PriorFigures()}) == 4
    for figures in known:
        assert figures.chips and figures.scale_spread < unknown.profile.prior.scale_spread
        assert figures.size_spread < unknown.profile.prior.size_spread
    assert "other vendors" in unknown.typical().summary()
    assert "other vendors" not in device("fake_emerald").typical().summary()


def test_a_released_learned_file_draws_fades_and_is_paid_for_as_it_was(tmp_path):
    """The numbers are the release's own."""
    again = tmp_path / "again.json"
    again.write_text(json.dumps(device_document(hwqnn.load_device(RELEASED))))
    for path in (RELEASED, again):
        learned = hwqnn.load_device(path)
        (noise,), aged = learned.draws(1, seed=0), learned.noise.aged(learned.calibration, 3)
        found = noise.scale, sum(noise.terms.values()), aged.scale, aged.belief.scale_spread
        np.testing.assert_allclose(found, [1.904607659, 3.004723660, 1.634489094, 0.323012601])
        job = hwqnn.Job.load({"device": "ibm_manila", "data": "iris", "noise": str(path)})
        assert settings_identity(job, paid=True)["noise"].startswith("4e921ac8961762b4")
    assert learned.typical().prior.figures == learned.profile.prior.at_age(7) != learned.prior.figures


@pytest.mark.parametrize("damage", [{"z": 0}, {"scale": "nan"}, {"fast_drift": 2}, {"tail": 1}])
def test_a_damaged_prior_is_refused(damage, tmp_path):
    document = device_document(hwqnn.load_device(RELEASED))
    document["noise"]["belief"]["prior"] |= damage
    (tmp_path / "learned.json").write_text(json.dumps(document))
    with pytest.raises(hwqnn.InputError, match="prior"):
        hwqnn.load_device(tmp_path / "learned.json")
