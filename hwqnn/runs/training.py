"""Trains on the device, from wherever the journal left off."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields, replace
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Cost, Work
from hwqnn.errors import RunStopped
from hwqnn.execution.journal.journal import Journal, Step
from hwqnn.prediction.ceiling import fallback_schedule, rest_at_most, thinned
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.changes import Fallback, LostSignal, SmallerBatch
from hwqnn.records.record import Interval
from hwqnn.runs import learning
from hwqnn.runs.audit import audit_step
from hwqnn.runs.knowledge import Knowledge
from hwqnn.runs.signal import SignalWatch
from hwqnn.storage import damaged
from hwqnn.training.evaluators import DeviceEvaluator
from hwqnn.training.gain import paired_gain
from hwqnn.training.loop import Advance, State
from hwqnn.training.meter import Exchange, Meter, Mitigation
from hwqnn.training.methods.twin_rounds import MOST_MISS
from hwqnn.training.rounds import shared_key
from hwqnn.training.tally import Tally
from hwqnn.twin.output_rate import for_outputs

log = logging.getLogger("hwqnn")

_MARKS = ("first_marks", "last_marks")

Measure = Callable[[str, Work], Counts]


class DeviceTraining:
    """Each step, evaluation and probe ends with one atomic write, so a crash loses none that finished."""

    def __init__(self, experiment: Experiment, journal: Journal) -> None:
        self.experiment = experiment
        self._journal = journal
        self.trainer = experiment.trainer
        self.known = Knowledge(experiment, journal)
        self.watch = SignalWatch(journal)
        self.state = self.trainer.start(experiment.start.weights[None])
        self.answers: Floats | None = None  # on the test rows, at the last evaluation
        self.marks: dict[str, Floats] = {}  # of those rows, by the names in `_MARKS`
        self.fallback: Fallback | None = None
        self.smaller_batch: SmallerBatch | None = None
        self._last: Step | None = None
        if saved := journal.last_state():
            self._restore(saved)
        if noted := journal.notes("smaller batch"):
            self._shrink(SmallerBatch.checked(noted[-1], journal.path))
        if noted := journal.notes("fallback"):
            self._fall_back(Fallback.checked(noted[-1], journal.path))
        if retakes := sum(lost.retaken for lost in self.watch.losses):
            self._retake(retakes)

    @property
    def finished(self) -> bool:
        return self.trainer.finished(self.state)

    @property
    def gain(self) -> Interval | None:
        """What the steps added to the test score; None unless both ends were evaluated and recorded."""
        if len(self.marks) < len(_MARKS):
            return None
        first, last = (self.marks[name] for name in _MARKS)
        return Interval.around(*paired_gain(first, last, classes=bool(self.experiment.data.labels.classes)))

    def stages(
        self, measure: Measure, affords: Callable[[Cost], bool] = lambda _: True
    ) -> Iterator[Step | None]:
        """Train to the end. Yields None once any first probe is in, and then each step's whole record.

        `affords` says whether the budget and the run's ceiling still hold a cost.
        """
        self._probe_if_due(measure, affords)
        yield None
        while not self.finished:
            advance = next(self.trainer.advances(self.state, partial(self._meter, measure)))
            step = self._record(advance, affords)
            if self.state.scored:
                yield step
            self._probe_if_due(measure, affords)

    def _restore(self, saved: dict[str, np.ndarray]) -> None:
        for name, array in asdict(self.state).items():
            if name not in saved or saved[name].shape != np.shape(array):
                raise damaged(str(self._journal.path), f"its last step's {name} does not fit the run")
        arrays: dict[str, Any] = {field.name: saved[field.name] for field in fields(State)}
        self.state = replace(State(**arrays), step=int(saved["step"]), scored=bool(saved["scored"]))
        self.answers = saved.get("answers")
        self.marks = {name: saved[name] for name in _MARKS if name in saved}
        if any(marks.shape != self.trainer.tested.shape for marks in self.marks.values()):
            raise damaged(str(self._journal.path), "its marks do not fit the test rows")
        if not self.state.scored:
            self._last = self._journal.steps()[-1]

    def _probe_if_due(self, measure: Measure, affords: Callable[[Cost], bool]) -> None:
        """A probe that shares a round is read once the round is used up, since it may change the next."""
        schedule, state = self.trainer.schedule, self.state
        done = {probe.step for probe in self.known.probes}
        for step in sorted(schedule.probes.keys() - done):
            if step and step in schedule.shared:
                if (state.step > step or self.finished) and self._journal.is_complete(shared_key(step)):
                    self._probe(measure, affords, step)
            elif step == state.step and (state.scored or not step):
                self._probe(measure, affords, step)

    def _probe(self, measure: Measure, affords: Callable[[Cost], bool], step: int) -> None:
        """Stops the run if the signal is gone. A resumed run then probes afresh."""
        experiment, schedule = self.experiment, self.trainer.schedule
        failures = self._journal.notes("failed probe")
        key = learning.probe_key(step, len(failures))
        progress = step / max(1, schedule.steps)
        work = learning.probe_work(experiment, self.known.copies, schedule.probes[step], progress)
        if step and step in schedule.shared and step not in {note["step"] for note in failures}:
            sent = self.trainer.rounds(len(work.copies)).together(step)
            repeats = sent.parts["probe"].repeats
            work = replace(work, shots=sent.shots * repeats)
            counts = self._journal.counts(sent.key, self._journal.work(sent.key))
            counts = counts.take(sent.rows_of("probe")).pooled(repeats)
        else:
            counts = measure(key, work)
        probe, fit = learning.read_probe(experiment, self.known.copies, work, counts, step)
        if learning.signal_is_gone(probe) and not self.finished:
            calibrated = experiment.calibrated.rate.total
            self._journal.note("failed probe", probe.document())
            raise RunStopped(
                "paused",
                f"The probe found p̃ = {probe.rate.value:.2f} (calibrated: {calibrated:.2f}), "
                f"so the signal is gone and the run stopped after step {self.state.step}. Resume to probe "
                "again, or start a run with fewer layers or on another device.",
            )
        smaller = None
        if dropped := len(work.copies) - len(probe.kept):
            log.warning("The probe dropped %d of %d copies as too noisy.", dropped, len(work.copies))
            smaller = self._after_drop(probe.kept, affords)
        with self._journal.store.transaction():
            self.known.add_probe(key, probe, fit, correcting=not self.finished)
            if smaller:
                self._journal.note("smaller batch", smaller.document())
        if smaller:
            log.warning("%s", smaller.explanation)
            self._shrink(smaller)

    def _after_drop(self, kept: list[int], affords: Callable[[Cost], bool]) -> SmallerBatch | None:
        """Fewer copies need more rows for the same batch. It stays only if the run can pay for them."""
        experiment, schedule, done = self.experiment, self.trainer.schedule, self.state.step
        placement = experiment.placement
        batch = thinned(experiment.schedule, len(placement.copies), len(kept)).batch
        if self.finished or done == schedule.steps or batch >= schedule.batch:
            return None
        if affords(rest_at_most(experiment, placement.only(kept), schedule, done)):
            return None
        return SmallerBatch(step=done, batch=batch)

    def _shrink(self, smaller: SmallerBatch) -> None:
        self.smaller_batch = smaller
        self.trainer = self.experiment.pinned(
            schedule=replace(self.trainer.schedule, batch=smaller.batch)
        ).trainer

    def _retake(self, retakes: int) -> None:
        """The last step gets a new key, and a submission of its own."""
        experiment, schedule = self.experiment, self.trainer.schedule
        schedule = replace(
            schedule,
            retakes=retakes,
            shared=tuple(step for step in schedule.shared if step != schedule.steps - 1),
            first_shots=experiment.rounds.evaluation_shots(0),
        )
        self.trainer = experiment.pinned(schedule=schedule).trainer

    def _meter(self, measure: Measure) -> Meter:
        experiment = self.experiment
        methods = experiment.job.execution.mitigation
        if experiment.schedule.shots is None:  # no backend gives exact outputs
            return Meter.on_twin(experiment.hidden, experiment.job.seed, "exact", methods=methods)
        placement = experiment.placement
        probe = experiment.probe.angles if experiment.probe else None
        evaluator = DeviceEvaluator(placement.circuit, measure, self.known.corrections, probe)
        mitigation = Mitigation.of(methods, placement.copies, self.known.rates())
        return Meter(evaluator, self.known.copies, Tally.of(experiment.model), mitigation, self.known.twins)

    def _record(self, advance: Advance, affords: Callable[[Cost], bool]) -> Step:
        experiment, state = self.experiment, advance.state
        figures = {name: float(value[0]) for name, value in advance.figures.items() if isfinite(value[0])}
        if advance.answers is not None:
            self.answers = advance.answers[0]
        if advance.marks is not None:
            self.marks[_MARKS[state.step > 0]] = advance.marks[0]
        bulky = self.marks | ({} if self.answers is None else {"answers": self.answers})
        step = Step(state.step, figures)
        if self._last and self._last.number == state.step:
            step = self._last._replace(figures=self._last.figures | figures)
        lost = None
        if advance.exchange and experiment.placement.light:
            step = step._replace(
                audit=audit_step(experiment.placement.ideal, self.known.rates(), advance.exchange)
            )
            lost = self._lost_signal(step, advance.exchange)
        if lost and lost.retaken:
            self._journal.note("lost signal", lost.document())
            raise _paused(lost)
        pauses = bool(lost and lost.undone)
        if pauses:
            state = replace(
                state, weights=self.state.weights, moments=self.state.moments, need=self.state.need
            )
        fit = None
        if advance.exchange and not pauses and self._refit_is_due(state):
            fit = self.known.refit()
        fallback = None
        if figures.get("twin_miss", 0.0) > MOST_MISS and self.fallback is None and not pauses:
            fallback, state = self._after_miss(state, figures["twin_miss"], affords)
        with self._journal.store.transaction():
            self._journal.save_step(step, asdict(state) | bulky, bulky=bulky)
            if fit:
                self.known.correct(fit)
            if fallback:
                self._journal.note("fallback", fallback.document())
            if lost:
                self._journal.note("lost signal", lost.document())
        if fallback:
            log.warning("%s", fallback.explanation)
            self._fall_back(fallback)
        self.state = state
        self._last = step
        if lost:
            self.watch.losses.append(lost)
            if pauses:
                raise _paused(lost)
            log.warning("%s", lost.explanation)
        return step

    def _lost_signal(self, step: Step, exchange: Exchange) -> LostSignal | None:
        """Only a run that is paid for pauses. An offline one says so once, and goes on."""
        paid = self.experiment.device.is_cloud
        if self.watch.losses and not paid:
            return None
        probe, probed = self.known.probes[-1] if self.known.probes else None, None
        if (
            probe and probe.angle_error is None
        ):  # its rate leaves such errors out, and a step's signal does not
            probed = 1 - for_outputs(self.experiment.placement.best, probe.rate.high)
        lost = self.watch.loss_at(step, probed)
        if not (lost and paid):
            return lost
        return lost.changed(undone=exchange.key, retaken=self.trainer.schedule.fits_head(self.state.step))

    def _after_miss(
        self, state: State, miss: float, affords: Callable[[Cost], bool]
    ) -> tuple[Fallback, State]:
        """How the run goes on, and from what. Given a better way, the step that the twin led is undone."""
        weights = self.state.weights
        schedule = fallback_schedule(self.experiment, self.known.placement(), state.step, weights[0], affords)
        if schedule:
            restart = self.experiment.pinned(schedule=schedule).trainer.start(weights)
            state = replace(restart, step=state.step, scored=True)
        return Fallback(step=state.step, miss=miss, schedule=schedule), state

    def _fall_back(self, fallback: Fallback) -> None:
        self.fallback = fallback
        if fallback.schedule:
            self.trainer = self.experiment.pinned(schedule=fallback.schedule).trainer

    def _refit_is_due(self, state: State) -> bool:
        """Each time that the steps have doubled, if the angles are off or no probe has looked.

        One copy's weights absorb its errors by themselves. Several copies share their weights, so
        without corrections of its own each would compute a slightly different model.
        """
        experiment, schedule, known = self.experiment, self.trainer.schedule, self.known
        if not experiment.job.execution.trim or not experiment.placement.light or schedule.shots is None:
            return False
        if known.keeps_probed_angles:
            return False
        if self.trainer.method.learns_each_step:  # its steps count on the corrections
            return True
        unchecked = not known.probes and len(known.copies) > 1
        doubled = state.step.bit_count() == 1 and state.step < schedule.steps
        return doubled and (unchecked or known.corrections is not None)


def _paused(lost: LostSignal) -> RunStopped:
    return RunStopped("paused", f"{lost.explanation} Resume once the device has recovered.")
