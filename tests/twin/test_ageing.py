"""How much an earlier fit counts for when later counts arrive."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from qiskit import QuantumCircuit

import hwqnn
from hwqnn.devices.noise import HALF_LIFE_DAYS
from tests.circuits import device

THEN = datetime(2026, 3, 1, tzinfo=UTC)


def readout(qubit):
    circuit = QuantumCircuit(5, 1)
    circuit.measure(qubit, 0)
    return circuit


@pytest.mark.parametrize("hours", [6, 48])
def test_a_fit_fades_by_its_half_life_in_days(hours):
    """The later counts are one shot of another qubit, which says next to nothing."""
    first = hwqnn.learn_noise(device("fake_manila"), [readout(2)], [{"0": 16_000, "1": 4000}], date=THEN)
    later = hwqnn.learn_noise(first, [readout(0)], [{"0": 1}], date=THEN + timedelta(hours=hours))
    typical, fresh, faded = (
        np.log(hwqnn.noisy_marginals(readout(2), each)[0]) for each in (first.typical(), first, later)
    )
    kept = 0.5 ** (hours / 24 / HALF_LIFE_DAYS)
    assert (faded - typical) / (fresh - typical) == pytest.approx(kept, abs=0.03)
