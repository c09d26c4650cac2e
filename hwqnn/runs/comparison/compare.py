"""Compares a finished run with its stored prediction."""

import numpy as np

from hwqnn.execution.journal.journal import Journal
from hwqnn.prediction.bounds import certified_bounds, observed_bounds
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.trust import twin_trust
from hwqnn.records.prediction import Forecast, PredictionRecord
from hwqnn.records.provenance import Provenance
from hwqnn.records.record import Interval
from hwqnn.records.result import Comparison, Observed, RunRecord
from hwqnn.records.scores import Metrics
from hwqnn.runs import audit
from hwqnn.runs.comparison.costs import checked_costs
from hwqnn.runs.comparison.readouts import checked_readouts
from hwqnn.runs.comparison.verdict import with_words
from hwqnn.runs.evidence import drawn_separately
from hwqnn.runs.learning import FittedRates
from hwqnn.runs.training import DeviceTraining
from hwqnn.storage import decoding
from hwqnn.twin.fit import Fit
from hwqnn.twin.rate import decay

_ROUNDING = 1e-9


def run_record(
    experiment: Experiment,
    prediction: PredictionRecord,
    probe_forecast: Forecast | None,
    journal: Journal,
    fit: Fit | None,
) -> RunRecord:
    """For a run that stopped early, as far as it came, and with no verdict."""
    training = DeviceTraining(experiment, journal)
    steps = journal.steps()
    probes = training.known.probes
    observed = Observed.of_steps(steps)
    if training.answers is not None:
        labels = experiment.data.labels
        truth = labels.truth(experiment.trainer.evaluated["test"].targets)
        with decoding(journal.path):
            metrics = Metrics.of(labels, truth, training.answers)
            observed = Observed.model_validate(dict(observed) | {"metrics": metrics})
    scale = _noise_scale(experiment, fit, training.known.copies) if fit else None
    as_assumed = (
        None if scale is None else scale.low <= prediction.noise.high and scale.high >= prediction.noise.low
    )
    share = coverage(prediction.forecast, observed, training.finished)
    in_band = (
        None if share is None or not prediction.forecast else share >= prediction.forecast.least_coverage
    )
    checks = [check for check in (in_band, as_assumed) if check is not None]
    sums = audit.added([step.audit for step in steps if step.audit])
    comparison = Comparison(
        coverage=share,
        in_band=in_band,
        noise_scale=scale.value if scale else None,
        noise_scale_interval=(max(0.0, scale.low), scale.high) if scale else None,
        as_predicted=all(checks) if checks and training.finished else None,
        verdict="",
        findings=[],
        device_gain=_possible(training.gain) if experiment.data.labels.classes else training.gain,
        drift=_drift(fit, scale),
        angle_error=fit.angle_error if fit else None,
        noise_as_assumed=as_assumed,
        outlier=fit.outlier if fit else None,
        unexplained=fit.unexplained if fit else 0.0,
        probe_coverage=coverage(probe_forecast, observed, training.finished),
        observed_bounds=observed_bounds(experiment, steps),
        noise_costs=checked_costs(training, fit, observed, sums),
        gradient=audit.gradient_check(sums),
        mitigation=audit.mitigation_effect(sums, experiment.job.execution.mitigation),
        readouts=checked_readouts(training, journal),
    )
    changes = (training.smaller_batch, training.fallback, *training.watch.losses)
    bounds = prediction.bounds | certified_bounds(experiment, steps)
    record = RunRecord(
        **dict(prediction.changed(bounds=bounds, twin=twin_trust(experiment, training.state.weights[0]))),
        spent=journal.spent(),
        observed=observed,
        comparison=comparison,
        weights=training.state.weights[0].tolist(),
        steps_done=training.state.step,
        probes=probes,
        probe_forecast=probe_forecast,
        events=_events(journal) + [change.explanation for change in changes if change],
        submissions=journal.ledger.job_ids(),
        provenance=Provenance.of(journal),
        drawn_separately=drawn_separately(experiment),
    )
    return with_words(record, training.trainer.schedule.steps, training.finished)


def coverage(forecast: Forecast | None, observed: Observed, finished: bool = True) -> float | None:
    """The share of observed points in the band. A finished run's last goes with the forecast's last."""
    if forecast is None:
        return None
    inside = []
    for name, band in forecast.bands.items():
        steps, values = observed.curve(name)
        places = {step: place for place, step in enumerate(band.steps)}
        if finished and steps and name != "batch_loss":
            places[steps[-1]] = -1
        inside += [
            band.low[places[step]] - _ROUNDING <= value <= band.high[places[step]] + _ROUNDING
            for step, value in zip(steps, values, strict=True)
            if step in places
        ]
    return float(np.mean(inside)) if inside else None


def _noise_scale(experiment: Experiment, fit: Fit, copies: tuple[int, ...]) -> Interval | None:
    """−ln(1 − p̃) under the fit, over the calibration's; None on a device without noise."""
    calibrated = decay(experiment.calibrated.only(copies).rate.total)
    if calibrated <= 0:
        return None
    if not experiment.device.has_chip:
        return Interval.around(fit.scale, fit.scale_error)
    rate = FittedRates.of(experiment, fit, copies).mean(range(len(copies)))
    low, value, high = (decay(np.array([rate.low, rate.value, rate.high])) / calibrated).tolist()
    return Interval(low=low, value=value, high=high)


def _possible(gain: Interval | None) -> Interval | None:
    """No accuracy changes by more than 1."""
    return gain and gain.changed(low=max(-1.0, gain.low), high=min(1.0, gain.high))


def _drift(fit: Fit | None, scale: Interval | None) -> Interval | None:
    """In the units of `scale`."""
    if fit is None or scale is None or not fit.scale:
        return None
    return Interval.around(fit.drift * scale.value / fit.scale, fit.drift_error * scale.value / fit.scale)


def _events(journal: Journal) -> list[str]:
    counts = {
        "Recalibrations of the device during the run": len(journal.notes("calibration")),
        "Submissions that failed and were run again": len(journal.ledger.failures()),
        "Duplicate jobs that the vendor's client made": len(journal.ledger.duplicates()),
        "Probes that found no signal": len(journal.notes("failed probe")),
    }
    return [f"{event}: {count}." for event, count in counts.items() if count]
