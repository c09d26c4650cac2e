"""Checks each step's measurements against the ideal outputs at the same angles."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from hwqnn.records.record import Interval
from hwqnn.records.result import GradientCheck, MitigationEffect
from hwqnn.runs.signal import signal_sums
from hwqnn.theory.gradient import gradient_mean, gradient_variance, noisy_output
from hwqnn.training.meter import Exchange
from hwqnn.twin.output_rate import for_outputs
from hwqnn.twin.rate import Rate
from hwqnn.twin.twin import Twin

Sums = dict[str, float]


def audit_step(ideal: Twin, rates: Sequence[Rate], exchange: Exchange) -> Sums:
    """Sums that add up over the steps.

    Du's Theorem 5 is about the square loss's gradient. Under any other objective, what is checked is the
    device's part in it: the differences y₊ − y₋, which should shrink by 1 − p̃.
    """
    _, request, mitigated, raw, targets = exchange
    outputs = ideal.at(request.angles[0])
    sums = {"outputs": outputs.size}
    for name, output in (("raw", raw.output), ("mitigated", mitigated.output)):
        sums |= {
            f"{name}_error": ((output.mean - outputs) ** 2).sum(),
            f"{name}_variance": output.variance.sum(),
        }
    centred = raw.output._replace(mean=raw.output.mean - raw.output.mean.mean(axis=1))
    signals = [(outputs - outputs.mean(axis=0), centred)]
    observables = ideal.model.observables
    single_terms = observables is None or observables.terms == observables.outputs  # as the theorem assumes
    if request.groups and request.shots is not None and single_terms:
        shifted = ideal.local_shifted(request.angles[0], slots=request.groups.felt)[1:]
        plus, minus = (np.take_along_axis(side, request.shifts[:, None], -1) for side in shifted)
        rate = for_outputs(ideal.compiled, np.array([rate.total for rate in rates]))[request.copy, None, None]
        shots = int(request.shots[0])
        signals.append((plus - minus, raw.difference))
        if targets is None:
            sums["of_slopes"] = 1
            exact = plus - minus
            measured = raw.difference.mean[0]
            mean = (1 - rate) * exact
            sides = np.array([noisy_output(side, rate) for side in (plus, minus)])
            variance = (sides * (1 - sides)).sum(axis=0) / shots
        else:
            outputs, targets = outputs[..., None], targets[..., None]
            exact = (outputs - targets) * (plus - minus)
            measured = (raw.output.mean[0, ..., None] - targets) * raw.difference.mean[0]
            mean = gradient_mean(outputs, plus, minus, targets, rate)
            variance = gradient_variance(outputs, plus, minus, targets, rate, shots, request.repeats)
        by_task = ((measured - mean) * exact).sum(axis=(1, 2))  # a task's components share its centre's noise
        sums |= {
            "components": exact.size,
            "exact_slopes": ((plus - minus) ** 2).sum(),
            "measured_slopes": (raw.difference.mean[0] * (plus - minus)).sum(),
            "exact": (exact**2).sum(),
            "measured": (measured * exact).sum(),
            "predicted": (mean * exact).sum(),
            "slope_variance": (by_task**2).sum(),
            "scatter": ((measured - mean) ** 2).sum(),
            "predicted_scatter": variance.sum(),
        }
    return {name: float(np.nan_to_num(value)) for name, value in (sums | signal_sums(signals)).items()}


def added(steps: Sequence[Sums]) -> Sums:
    """Steps by the twin's gradients have fewer sums than those that may follow them."""
    names = dict.fromkeys(name for step in steps for name in step)
    return {name: sum(step.get(name, 0.0) for step in steps) for name in names}


def gradient_check(sums: Sums) -> GradientCheck | None:
    if not sums.get("exact"):
        return None
    return GradientCheck(
        shrinkage=Interval.around(
            sums["measured"] / sums["exact"], sqrt(sums["slope_variance"]) / sums["exact"]
        ),
        of_slopes="of_slopes" in sums,
        predicted_shrinkage=sums["predicted"] / sums["exact"],
        variance=sums["scatter"] / sums["components"],
        predicted_variance=sums["predicted_scatter"] / sums["components"],
    )


def mitigation_effect(sums: Sums, methods: Sequence[str]) -> MitigationEffect | None:
    if not methods or not sums.get("raw_variance"):
        return None
    raw, mitigated = (
        sqrt(max(0.0, sums[f"{name}_error"] - sums[f"{name}_variance"]) / sums["outputs"])
        for name in ("raw", "mitigated")
    )
    factor = sums["mitigated_variance"] / sums["raw_variance"]
    return MitigationEffect(
        methods=list(methods), raw_bias=raw, mitigated_bias=mitigated, variance_factor=factor
    )
