"""Compares what PyTorch layers measured in a folder with the twins that they began with."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.protocol import Cost
from hwqnn.errors import InputError
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import MEASUREMENTS
from hwqnn.placement.placement import Placement
from hwqnn.records.layer import Agreement, Call, CallPurpose, LayerRecord, StoredLayer, Usage
from hwqnn.records.provenance import Provenance
from hwqnn.runs.evidence import Measurement, count_files, submission_files
from hwqnn.runs.learning import FittedRates, journalled_counts
from hwqnn.runs.station import measurements_in
from hwqnn.storage import JOB, JOURNAL, RESULT, is_file
from hwqnn.training.evaluators import Estimate, folded_key
from hwqnn.training.meter import folds_of
from hwqnn.training.methods.twin_rounds import MOST_MISS, sure_miss
from hwqnn.twin.fit import fit_noise

_MOST_CALLS = 60  # spread over the training, they draw its curve
_MOST_ROWS = 256  # of one call, over all the copies; they give an RMS error to about a twentieth
_MOST_POINTS = 600  # more would only blot the plot


@dataclass(frozen=True, eq=False)
class MeasuredLayer:
    """A layer, with the calls of it that its folder has completed."""

    folder: Path
    stored: StoredLayer
    calls: Sequence[Call]

    @cached_property
    def placement(self) -> Placement:
        return self.stored.believed()

    @cached_property
    def result(self) -> LayerRecord:
        placement, design = self.placement, self.stored.design
        # Gradients are measured at shifted angles, so the outputs say best how the network itself fared.
        forward = [call for call in self.calls if call.purpose != "gradient"] or self.calls
        places = _spread(len(forward), _MOST_CALLS)
        keys = {place + 1: forward[place].key for place in places}
        with measurements_in(self.folder) as journal:
            device = placement.best.device
            fit = fit_noise(
                device, journalled_counts(journal, device, keys.values()), model=placement.best.model
            )
            usage = self._usage(journal)
            differentiated = ("step" if design.gradient == "twin" else "gradient") in usage
            return LayerRecord(
                design=design if differentiated else design.changed(gradient=None),
                provenance=Provenance.of(journal),
                patches=[list(copy.qubits) for copy in placement.copies],
                usage=usage,
                agreement=_agreement(placement, journal, keys) if placement.simulable else None,
                rate=placement.rate.total,
                fitted_rate=FittedRates.on(placement, fit, None, design.seed).mean(placement.everywhere),
                angle_error=fit.angle_error,
            )

    def raw_files(self) -> Iterator[tuple[str, str | bytes]]:
        """The name and content of each file in a paper's folder for it."""
        with measurements_in(self.folder) as journal:
            simulated = self.stored.design.simulated
            yield from count_files(
                self.placement.best.model, self._measurements(journal), simulated=simulated
            )
            keys = {key for call in self.calls for key in self._keys(call)}
            yield from submission_files([sent for sent in journal.ledger.sent() if sent.key in keys])
        yield RESULT, self.result.model_dump_json(indent=1)

    def _keys(self, call: Call) -> list[str]:
        return [folded_key(call.key, fold) for fold in folds_of(self.stored.design.mitigation)]

    def _measurements(self, journal: Journal) -> Iterator[Measurement]:
        for call in self.calls:
            for key in self._keys(call):
                work = journal.work(key)
                yield Measurement(key, work, journal.counts(key, work), [call.purpose] * len(work.angles))

    def _usage(self, journal: Journal) -> dict[CallPurpose, Usage]:
        by_purpose = defaultdict(list)
        for call in self.calls:
            by_purpose[call.purpose].append(call)
        return {
            purpose: Usage(
                calls=len(calls),
                rows=sum(call.rows for call in calls),
                quote=sum((call.quote for call in calls), Cost()),
                spent=sum(
                    (
                        sent.cost
                        for call in calls
                        for key in self._keys(call)
                        for sent in journal.ledger.of(key)
                    ),
                    Cost(),
                ),
            )
            for purpose, calls in by_purpose.items()
        }


def only_measures(folder: Path) -> bool:
    """Whether it has measurements, and no run that they could belong to."""
    return is_file(folder / MEASUREMENTS / JOURNAL) and not is_file(folder / JOB)


def layers_in(folder: Path) -> list[MeasuredLayer]:
    """Those that have measured anything there."""
    with measurements_in(folder) as journal:
        calls = Call.distinct(journal)
        stored = {layer.name: layer for layer in StoredLayer.noted(journal)}
    own = {name: [call for call in calls if call.layer == name] for name in stored}
    if not any(own.values()):
        raise InputError(
            f"{folder} holds no run, and no finished call of a PyTorch layer. If an earlier hwqnn's layer "
            "measured there, run its seeded script again, which records the calls and pays for none twice."
        )
    return [MeasuredLayer(folder, layer, own[name]) for name, layer in stored.items() if own[name]]


def _spread(count: int, most: int) -> list[int]:
    """Indices from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def _agreement(placement: Placement, journal: Journal, keys: dict[int, str]) -> Agreement:
    each = [_compared(placement, journal, key) for key in keys.values()]
    mean, variance, twin, ideal = np.hstack(each)
    shown = _spread(len(mean), _MOST_POINTS)
    return Agreement(
        values=len(mean),
        shot_noise=np.sqrt(variance.mean()),
        twin_error=_error(mean, variance, twin),
        ideal_error=_error(mean, variance, ideal),
        missed=sure_miss(Estimate(mean[None], variance[None]), twin[None]).item() > MOST_MISS,
        calls=list(keys),
        twin_errors=[_error(*own[:3]) for own in each],
        points=list(zip(twin[shown].tolist(), mean[shown].tolist(), strict=True)),
    )


def _compared(placement: Placement, journal: Journal, key: str) -> Floats:
    """(4, values): each measured P(1), its variance, and what the twin and the noiseless circuit give."""
    work = journal.work(key)
    rows = _spread(len(work.angles), max(1, _MOST_ROWS // len(work.copies)))
    counts = journal.counts(key, work).take(np.array(rows))
    ideal = placement.ideal
    if ideal.model.observables:
        ideal = ideal.parities(tuple(1 << bit for bit in range(len(ideal.model.readout))))
    found = []
    for copy in placement.everywhere:
        angles = work.angles[rows, copy]
        busy = angles.any(axis=1) | (copy == 0)  # one with nothing to do ran with all its angles 0
        if busy.any():
            twin = placement.twin(copy).bits.at(angles[busy])
            mean, variance = Estimate.of(counts.ones[busy, copy], counts.shots[busy, None])
            variance = np.where(np.isnan(variance), twin * (1 - twin), variance)
            found.append(np.reshape([mean, variance, twin, ideal.at(angles[busy])], (4, -1)))
    return np.hstack(found)


def _error(mean: Floats, variance: Floats, expected: Floats) -> float:
    return float(np.sqrt(((mean - expected) ** 2 - variance).mean().clip(0)))
