"""What a run knows of its device so far, and the twins that follow from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.execution.journal.journal import Journal
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import forecast
from hwqnn.records.prediction import Forecast, PredictionRecord
from hwqnn.records.result import Probe
from hwqnn.runs import learning
from hwqnn.storage import damaged
from hwqnn.training.evaluators import Evaluator, Misturned
from hwqnn.training.meter import LearnedTwins, Meter
from hwqnn.twin.fit import Fit, fit_noise
from hwqnn.twin.rate import Rate

_QUICK_WORK = 50_000


class Knowledge:
    """The probes, the corrections and the fits of one journal."""

    def __init__(self, experiment: Experiment, journal: Journal) -> None:
        self.experiment = experiment
        self._journal = journal
        self.probes = [Probe.checked(note, journal.path) for note in journal.notes("probe")]
        self.corrections: Floats | None = None
        self._fits: dict[tuple[str, ...], Fit] = {}
        if noted := journal.notes("corrections"):
            self.corrections = self._checked_corrections(noted[-1].get("angles"))

    @property
    def copies(self) -> tuple[int, ...]:
        """Those that the last probe kept."""
        return tuple(self.probes[-1].kept) if self.probes else self.experiment.placement.everywhere

    @property
    def keeps_probed_angles(self) -> bool:
        """Whether refits leave the angles' errors as the first probe found them, since the twin is slow."""
        placement, readouts = self.experiment.placement, self.experiment.model.readouts
        return bool(self.probes) and (
            not placement.simulable or placement.twin().work * readouts > _QUICK_WORK
        )

    def placement(self) -> Placement:
        """The copies in use, with their measured rates and their corrections."""
        placement = replace(self.experiment.placement, rates=self.rates(), corrections=self.corrections)
        return placement.only(self.copies)

    def rates(self, probe: Probe | None = None) -> tuple[Rate, ...]:
        """Each copy's rate as `probe` found it, by default the last; or else as it is believed to be."""
        rates = list(self.experiment.placement.rates)
        probe = probe or (self.probes[-1] if self.probes else None)
        for part in probe.copies if probe else ():
            rates[part.copy_index] = Rate.of(self.experiment.model, part.by_readout, None, "probe")
        return tuple(rates)

    def probe_forecast(self, prediction: PredictionRecord) -> Forecast | None:
        """The forecast again, with all that the first probe learned."""
        experiment = self.experiment
        if not self.probes or prediction.forecast is None:
            return None
        fit = self._fit(learning.trusted_keys(self._journal)[:1])
        placement = replace(experiment.placement.on(fit.device), rates=self.rates(self.probes[0]))
        members, kept = prediction.forecast.members, tuple(self.probes[0].kept)
        return forecast(experiment, members, placement, kept, fit, prediction.wall_clock_seconds)

    def add_probe(self, key: str, probe: Probe, fit: Fit, correcting: bool) -> None:
        """`fit` is of this probe's counts alone. It gives the first corrections, if `correcting`."""
        if not probe.step:
            self._fits[key,] = fit
        with self._journal.store.transaction():
            self._journal.note("probe", probe.document())
            if correcting and self.corrections is None:
                self.correct(fit)
        self.probes.append(probe)

    def refit(self) -> Fit:
        """To all the counts so far."""
        return self._fit(learning.trusted_keys(self._journal))

    def correct(self, fit: Fit) -> None:
        corrections = self._corrections_after(fit)
        if corrections is not None and corrections is not self.corrections:
            self._journal.note("corrections", {"angles": corrections.tolist()})
            self.corrections = corrections

    def twins(self, key: str) -> LearnedTwins:
        """Learned from the counts before `key`, and from all of them."""
        keys = learning.trusted_keys(self._journal)
        earlier = keys[: keys.index(key)]
        before = self._twin(self._fit(earlier), self.corrections) if earlier else None
        fit = self._fit(keys)
        return LearnedTwins(
            before, self._twin(fit, self.corrections), self._twin(fit, self._corrections_after(fit))
        )

    def _twin(self, fit: Fit, corrections: Floats | None) -> Evaluator:
        """The fitted device, as it answers when the `corrections` are subtracted from what it is sent."""
        placement = self.experiment.placement.on(fit.device)
        errors = np.zeros((1, len(placement.copies), placement.best.native.slots))
        if (offsets := learning.corrections_of(fit, placement)) is not None:
            errors += offsets
        if corrections is not None:
            errors -= corrections
        return Misturned(Meter.on_twin(placement, self.experiment.job.seed).evaluator, errors)

    def _fit(self, keys: tuple[str, ...]) -> Fit:
        if keys in self._fits:
            return self._fits[keys]
        experiment = self.experiment
        if self.keeps_probed_angles and len(keys) > 1:
            probed = self._fit(keys[:1])
            later = [
                part._replace(angles=part.angles + probed.offsets.get(part.circuit.qubits, 0.0))
                for part in learning.journalled_counts(self._journal, experiment.device, keys[1:])
            ]
            noise = fit_noise(probed.device, later, model=experiment.model, angles=False)
            self._fits[keys] = replace(probed, device=noise.device)
        else:
            measured = learning.journalled_counts(self._journal, experiment.device, keys)
            self._fits[keys] = fit_noise(experiment.device, measured, model=experiment.model)
        return self._fits[keys]

    def _corrections_after(self, fit: Fit) -> Floats | None:
        corrections = learning.corrections_of(fit, self.experiment.placement)
        if corrections is None or not self.experiment.job.execution.trim:
            return self.corrections
        return corrections

    def _checked_corrections(self, angles: Any) -> Floats:
        placement = self.experiment.placement
        try:
            return np.array(angles, dtype=np.float64).reshape(
                len(placement.copies), placement.best.native.slots
            )
        except (TypeError, ValueError):
            raise damaged(str(self._journal.path), "its corrections do not fit the run") from None
