"""What a run's counts say of its device: each copy's rate, its corrections and its noise.

See docs/reference/training.md.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from hwqnn.arrays import Floats
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Work
from hwqnn.devices.belief import count_mark
from hwqnn.devices.device import Device
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.keys import array_digest
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.changes import LostSignal
from hwqnn.records.record import Interval
from hwqnn.records.result import CopyProbe, Probe
from hwqnn.training.evaluators import folded_key
from hwqnn.training.meter import ZNE_FOLDS
from hwqnn.training.rounds import shared_key
from hwqnn.twin.fit import Fit, Measured, fit_noise
from hwqnn.twin.rate import decay

_DRAWS = 24
# A copy is dropped when it surely keeps less than this share of the typical copy's signal.
_KEPT_SIGNAL = 0.75
_LEAST_SIGNAL = 0.05
_CHANCE = 0.01


def measured_in(measurements: Iterable[tuple[Work, Counts]]) -> list[Measured]:
    """Each copy's part of some measurements."""
    found = []
    for work, counts in measurements:
        in_use = {qubit for circuit in work.copies for qubit in circuit.qubits}
        ones = counts.ones
        for column, circuit in enumerate(work.copies):
            beside = tuple(sorted(in_use.difference(circuit.qubits)))
            found.append(
                Measured(
                    circuit, work.angles[:, column], ones[:, column], counts.shots, work.progress, beside
                )
            )
    return found


def trusted_keys(journal: Journal) -> tuple[str, ...]:
    """Of the measurements, without the probes and steps that lost the signal, which would mislead a fit."""
    failed = set()
    for index, note in enumerate(journal.notes("failed probe")):
        failed |= {probe_key(note["step"], index), shared_key(note["step"])} - {shared_key(0)}
    for note in journal.notes("lost signal"):
        if undone := LostSignal.checked(note, journal.path).undone:
            failed |= {folded_key(undone, fold) for fold in ZNE_FOLDS}
    return tuple(key for key in journal.complete_keys() if key not in failed)


def journalled_counts(journal: Journal, device: Device, keys: Iterable[str] | None = None) -> list[Measured]:
    """Of the circuits as `device` twirled and decoupled them. By default from every trusted measurement."""
    works = {key: journal.work(key) for key in (trusted_keys(journal) if keys is None else keys)}
    found = measured_in((work, journal.counts(key, work)) for key, work in works.items())
    return [part._replace(circuit=part.circuit.under(device.suppression)) for part in found]


def measurement_marks(journal: Journal) -> dict[str, set[str]]:
    """By each trusted key: the marks of its counts, and of the vendor's jobs that gave them."""
    marks = {}
    for key in trusted_keys(journal):
        work = journal.work(key)
        marks[key] = {counts_mark(work, journal.counts(key, work))}
    for submission in journal.ledger.sent():
        if submission.key in marks and submission.ended and not submission.duplicate:
            marks[submission.key].add(count_mark(str(submission.job_id)))
    return marks


def counts_mark(work: Work, counts: Counts) -> str:
    qubits = [circuit.qubits for circuit in work.copies]
    return count_mark(f"{qubits} {array_digest(work.angles)} {array_digest(counts.arrays[0].astype(float))}")


def last_sent(journal: Journal) -> datetime | None:
    """When the last submission went to a cloud; None offline."""
    times = journal.ledger.times_since(0.0)
    return datetime.fromtimestamp(times[-1], UTC) if times else None


def fit_run(experiment: Experiment, journal: Journal) -> Fit | None:
    """The posterior given all of a run's counts; None if it has none."""
    measured = journalled_counts(journal, experiment.device)
    if not measured:
        return None
    device, date = experiment.device, last_sent(journal)
    fit = fit_noise(
        device, measured, model=experiment.model, drift=True, date=date, simulated=not device.is_qpu
    )
    return fit.counting(set().union(*measurement_marks(journal).values()))


def corrections_of(fit: Fit, placement: Placement) -> Floats | None:
    """Of shape (copies, slots); None unless the counts show errors in the angles."""
    if not fit.offsets:
        return None
    none = np.zeros(placement.best.native.slots)
    return np.array([fit.offsets.get(copy.qubits, none) for copy in placement.copies])


def probe_key(step: int, failures: int) -> str:
    return f"probe-{step}-{failures}"


def probe_work(experiment: Experiment, copies: Sequence[int], shots: int, progress: float) -> Work:
    assert experiment.probe is not None
    circuits = tuple(experiment.placement.circuit(copy) for copy in copies)
    return Work(circuits, np.repeat(experiment.probe.angles[:, None], len(copies), axis=1), shots, progress)


def read_probe(
    experiment: Experiment,
    copies: Sequence[int],
    work: Work,
    counts: Counts,
    step: int,
    date: datetime | None = None,
) -> tuple[Probe, Fit]:
    """Fit one probe's counts, and decide which copies are worth training on."""
    assert experiment.probe is not None
    device, measured = experiment.device, measured_in([(work, counts)])
    fit = fit_noise(device, measured, model=experiment.model, date=date, simulated=not device.is_qpu)
    fit = fit.counting([counts_mark(work, counts)])
    rates = FittedRates.of(experiment, fit, copies)
    frequencies = counts.ones / counts.shots[:, None, None]
    found = []
    for column, (copy, rate) in enumerate(zip(copies, rates.placement.rates, strict=True)):
        total_error, offset_error = rates.lines[:, column].std(axis=0, ddof=1)
        found.append(
            CopyProbe(
                copy_index=copy,
                rate=Interval.around(rate.total, total_error),
                offset=Interval.around(rate.offset, offset_error),
                noise_scale=decay(rate.total) / (decay(experiment.calibrated.rates[copy].total) or np.inf),
                by_readout=list(rate.by_readout),
                frequencies=frequencies[:, column].tolist(),
            )
        )
    typical = 1 - np.median([part.rate.value for part in found])
    columns = [
        at for at, part in enumerate(found) if 1 - part.rate.low >= min(typical, _KEPT_SIGNAL * typical)
    ]
    probe = Probe(
        step=step,
        shots=work.shots,
        copies=found,
        rate=rates.mean(columns),
        kept=[copies[column] for column in columns],
        method=experiment.probe.method,
        angle_error=fit.angle_error,
        unexplained=fit.unexplained,
    )
    return probe, fit


def signal_is_gone(probe: Probe) -> bool:
    """Whether the fit says so or, since its prior expects a working device, the counts look like chance."""
    frequencies = np.array([part.frequencies for part in probe.copies])
    means = frequencies.mean(axis=1, keepdims=True)
    scatter = ((frequencies - means) ** 2 * probe.shots / np.maximum(means * (1 - means), 1e-9)).sum()
    flat = scatter < chdtri(frequencies.size - means.size, _CHANCE)
    return bool(flat) or 1 - probe.rate.value < _LEAST_SIGNAL


class FittedRates(NamedTuple):
    """Some copies' rates under a fit, without the errors in their angles."""

    placement: Placement  # under the likeliest noise
    lines: Floats  # (draws, copies, 2): the total and the offset under devices drawn from the posterior

    @classmethod
    def of(cls, experiment: Experiment, fit: Fit, copies: Sequence[int]) -> "FittedRates":
        return cls.on(experiment.placement.only(copies), fit, experiment.data.train.rows, experiment.job.seed)

    @classmethod
    def on(cls, placement: Placement, fit: Fit, rows: Floats | None, seed: int) -> "FittedRates":
        placement = placement.rated(fit.device, rows)
        draws = fit.device.draws(_DRAWS, seed)
        if fit.device.noise.belief is None:  # a device without a chip has only its scale
            spread = np.linspace(-1.7, 1.7, _DRAWS) * fit.scale_error / (fit.scale or 1.0)
            draws = [fit.device.noise.scaled(float(np.exp(change))) for change in spread]
        return cls(placement, placement.drawn_lines(draws, rows).mean(axis=2))

    def mean(self, columns: Sequence[int]) -> Interval:
        """The mean rate of these copies, by their places in `placement`."""
        value = np.mean([self.placement.rates[column].total for column in columns])
        return Interval.around(float(value), float(self.lines[:, columns, 0].mean(axis=1).std(ddof=1)))
