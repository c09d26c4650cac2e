"""Faults of a device that its calibration does not show."""

from contextlib import contextmanager
from unittest.mock import patch

from hwqnn.backends.counts import Counts
from hwqnn.backends.simulated.offline import OfflineDevice


@contextmanager
def hidden_dead_copy(qubits):
    """On an offline device, the copy on these qubits reads as a fair coin."""
    sample = OfflineDevice.sample

    def with_dead_copy(device, key, work):
        histogram = sample(device, key, work).histogram.copy()
        for column, copy in enumerate(work.copies):
            if set(copy.qubits) == set(qubits):
                histogram[:, column] = work.shots // histogram.shape[-1]
                histogram[:, column, 0] += work.shots % histogram.shape[-1]
        return Counts.from_histogram(histogram)

    with patch.object(OfflineDevice, "sample", with_dead_copy):
        yield
