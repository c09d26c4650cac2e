"""The closed forms for what noise costs, checked against a run at the weights where it ended."""

from collections.abc import Sequence

from hwqnn.prediction.noise_costs import NoiseLaw
from hwqnn.records.result import CheckedCost, Observed
from hwqnn.runs.audit import Sums
from hwqnn.runs.knowledge import Knowledge
from hwqnn.runs.training import DeviceTraining
from hwqnn.twin.fit import Fit
from hwqnn.twin.rate import Rate

_CLOSE = 0.1  # of the learned twin's value, which has errors of its own
_NEGLIGIBLE = 1e-6


def checked_costs(
    training: DeviceTraining, fit: Fit | None, observed: Observed, sums: Sums
) -> dict[str, CheckedCost]:
    """Nothing for a run that has not finished, or a circuit too large to simulate beside it."""
    experiment = training.experiment
    if not training.finished or not experiment.placement.light:
        return {}
    law = NoiseLaw(experiment, training.state.weights[0])
    placement = experiment.placement.only(training.known.copies)
    probed = law.closed_form(placement, _probed_rates(training.known))
    learned = law.on_twins(placement.on(fit.device)) if fit else {}
    measured = {}
    if observed.train_loss:
        measured["added_loss"] = observed.train_loss[-1] - law.noiseless_loss
    if sums.get("exact_slopes"):
        measured["gradient"] = sums["measured_slopes"] / sums["exact_slopes"]
    checks = {}
    for name, value in probed.items():
        reason = ""
        if name in learned and abs(value - learned[name]) > _CLOSE * abs(learned[name]) + _NEGLIGIBLE:
            reason = "the counts show noise at these weights that one rate does not describe"
        checks[name] = CheckedCost(
            value=value, learned=learned.get(name), measured=measured.get(name), reason=reason
        )
    return checks | {name: CheckedCost(reason=reason) for name, reason in law.exceptions.items()}


def _probed_rates(known: Knowledge) -> Sequence[Rate]:
    """Of the copies in use, by the first probe; without one, as they were believed to be."""
    rates = known.rates(known.probes[0] if known.probes else None)
    return [rates[copy] for copy in known.copies]
