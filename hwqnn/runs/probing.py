"""Runs the probe, and decides which copies are worth training on."""

from collections.abc import Callable

import numpy as np

from hwqnn.backends.protocol import Counts, Work
from hwqnn.records.record import Interval
from hwqnn.records.result import CopyProbe, Probe
from hwqnn.runs.chip import Chip
from hwqnn.training.probe import ProbeDesign
from hwqnn.twin.rate import Rate

# A copy is dropped when it surely keeps less than this share of the typical copy's signal.
_KEPT_SIGNAL = 0.75
_LEAST_SIGNAL = 0.05


def run_probe(
    chip: Chip,
    design: ProbeDesign,
    copies: tuple[int, ...],
    shots: int,
    step: int,
    progress: float,
    measure: Callable[[Work], Counts],
) -> Probe:
    angles = np.repeat(design.table[:, None], len(copies), axis=1)
    counts = measure(Work(tuple(chip.circuit(copy, 1) for copy in copies), angles, shots, progress))
    frequencies = counts.ones / counts.shots[:, None, None]
    found, errors = {}, {}
    for column, copy in enumerate(copies):
        lines, (errors[copy], offset_error), scale = design.measure(
            frequencies[:, column], counts.shots, chip.copies[copy], chip.rates[copy]
        )
        total, offset = lines.mean(axis=0).tolist()
        found[copy] = CopyProbe(
            copy_index=copy,
            rate=Interval.around(total, errors[copy]),
            offset=Interval.around(offset, offset_error),
            noise_scale=scale,
            by_readout=lines.tolist(),
        )
    typical = 1 - np.median([part.rate.value for part in found.values()])
    kept = [copy for copy in copies if 1 - found[copy].rate.low >= min(typical, _KEPT_SIGNAL * typical)]
    mean = np.mean([found[copy].rate.value for copy in kept])
    rate = Interval.around(float(mean), float(np.linalg.norm([errors[copy] for copy in kept])) / len(kept))
    return Probe(step=step, copies=list(found.values()), rate=rate, kept=kept, method=design.method)


def signal_is_gone(probe: Probe) -> bool:
    return 1 - probe.rate.value < _LEAST_SIGNAL or probe.rate.high >= 1


def probed_rates(chip: Chip, probe: Probe | None) -> list[Rate]:
    """Each copy's rate as last measured, or else as calibrated."""
    rates = list(chip.rates)
    for part in probe.copies if probe else ():
        rates[part.copy_index] = Rate.of(chip.best.model, part.by_readout, None, "probe")
    return rates
