"""The rate of a model's observables. A parity of several qubits loses more than any one of them does."""

from functools import lru_cache
from math import log
from typing import TypeVar

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.model.readout import Readout, bits_of
from hwqnn.twin.rate import SAMPLES, Rate, estimate_rate, fit_line, kept_shares, random_angles
from hwqnn.twin.twin import Twin

Total = TypeVar("Total", float, Floats)

_SAMPLES = 1024
_LEAST_SPREAD = 1e-6


def output_rate(compiled: CompiledModel, rate: Rate) -> Rate:
    """The line ỹ = (1 − p̃)·y + p̃/2 + offset of each output, given the `rate` of the measured qubits.

    Each output's line comes from the twin. If `rate` was measured, and is k times the twin's own in
    −ln(1 − p̃), then so is each output's.
    """
    observables = compiled.model.observables
    if observables is None:
        return rate
    totals: Floats = np.full(observables.outputs, rate.total)
    offsets: Floats = np.zeros(observables.outputs)
    if compiled.device.has_chip:
        expected, kept, offsets = _on_the_twin(compiled, observables)
        scale = _ratio(rate.total, expected.total)
        totals = 1 - kept**scale
        offsets = offsets * scale
    lines = np.column_stack([totals, offsets + totals * (observables.mixed - 0.5)])
    return Rate.of(compiled.model, lines, None, rate.method)


def for_outputs(compiled: CompiledModel, total: Total) -> Total:
    """The outputs' mean rate, given only the measured qubits' `total`."""
    observables = compiled.model.observables
    if observables is None or not compiled.device.has_chip:
        return total
    expected, kept, _ = _on_the_twin(compiled, observables)
    return 1 - (1 - total) ** _ratio(1 - kept.mean(), expected.total)


def _ratio(total: float, expected: float) -> float:
    decay, expected_decay = (-log(max(1e-9, 1 - each)) for each in (total, expected))
    return decay / expected_decay if expected_decay > 1e-9 else 1.0


@lru_cache(maxsize=256)  # asked for each copy at every step
def _on_the_twin(compiled: CompiledModel, observables: Readout) -> tuple[Rate, Floats, Floats]:
    """The qubits' rate, the share of each output that is kept, and its offset from the mixed state's."""
    expected = estimate_rate(compiled, samples=_SAMPLES)
    if expected.method == "twin":
        angles = random_angles(compiled.model, None, _SAMPLES, generator(0, "rate"))
        ideal = Twin(compiled, rate=0.0).at(angles)
        if ideal.std(axis=0).min() > _LEAST_SPREAD:
            totals, offsets = fit_line(ideal, Twin(compiled).at(angles))[0].T
            return expected, (1 - totals).clip(0, 1), offsets - totals * (observables.mixed - 0.5)
    subsets = tuple({subset for setting in observables.parities for subset in setting.subsets})
    shares = dict(zip(subsets, kept_shares(compiled, compiled.device.noise, subsets, SAMPLES), strict=True))
    for subset in subsets:
        if np.isnan(shares[subset]):  # no path survives; so, as if its qubits shared no noise
            shares[subset] = np.prod([1 - expected.by_readout[bit][0] for bit in bits_of(subset)])
    kept, power = np.zeros((2, observables.outputs))
    for setting in observables.parities:
        each = np.array([shares[subset] for subset in setting.subsets])
        kept += setting.summed(each, power=2)
        power += setting.summed(np.ones_like(each), power=2)
    return expected, kept / power, np.zeros(observables.outputs)
