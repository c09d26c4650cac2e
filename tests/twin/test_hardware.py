"""Counts from real devices, where they lie beside the checkout."""

from dataclasses import replace

import numpy as np
import pytest

import hwqnn
from benchmarks import drift, hardware
from benchmarks.real_counts import read_set


@pytest.mark.parametrize(("name", "most"), [("kernel_fez", 0.021), ("phase_marrakesh", 0.008)])
def test_a_learned_twin_predicts_other_circuits_almost_to_shot_noise(name, most, vendor_files):
    device, circuits, counts = hardware.load(vendor_files, name)
    fitted, scored = hardware.split(len(circuits))
    learned = hwqnn.learn_noise(device, [circuits[i] for i in fitted], [counts[i] for i in fitted])
    unseen = [circuits[i] for i in scored[:20]]
    measured, _ = hardware.frequencies([counts[i] for i in scored[:20]])
    errors = [hardware.rms(hardware.marginals(unseen, twin) - measured) for twin in (learned, device)]
    np.testing.assert_array_less(errors[0], [most, errors[1] / 1.5])


def test_a_passing_fault_does_not_ruin_the_forecast_of_other_circuits(vendor_files):
    """Qubit 5 was faulty in the first set. Its fitted phases, if kept, give five times the prior's CRPS."""
    earlier, later = (
        read_set(name, vendor_files) for name in ("xy4_marrakesh_0506", "xy6_marrakesh_0520_1936")
    )
    noise = drift.learned_from(earlier).noise.aged(later.device.calibration, 14.0)
    devices = {"prior": later.device.typical(), "faded": replace(later.device, noise=noise)}
    scores = hardware.scores(later.only("main").take(range(0, 30, 6)), devices)
    assert scores["faded"].crps < 2 * scores["prior"].crps
