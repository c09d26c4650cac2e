"""The one training loop. It runs an ensemble in step: many members on the twin, one on a device."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints, generator, one_blas_thread
from hwqnn.data.dataset import Split
from hwqnn.data.labels import balanced_accuracy
from hwqnn.training.evaluators import Estimate, Request, Shared
from hwqnn.training.gain import marks_with_fewer_shots
from hwqnn.training.gradients import Gradient
from hwqnn.training.history import History
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Method, Position
from hwqnn.training.rounds import Purpose, Round, Rounds
from hwqnn.training.schedule import updated_need
from hwqnn.training.slopes import chain_of
from hwqnn.twin.choice import twin_seconds
from hwqnn.twin.twin import Twin

# What a row costs beside the twin, in the units of `Twin.work`: drawing each angle's shots, and the loop.
_WORK_A_SHIFT = 200
_WORK_A_ROW = 10_000


@dataclass(frozen=True, eq=False)
class State:
    """Plain arrays, with the members on the first axis (the second of `moments` and `need`)."""

    step: int  # steps done
    scored: bool  # whether all that is due after them has been measured
    weights: Floats
    moments: Floats
    shots_left: Ints
    need: Floats
    best_weights: Floats
    best_loss: Floats
    stale_checks: Ints


class Advance(NamedTuple):
    """A step, or the checks and evaluations after one."""

    state: State
    figures: dict[str, Floats]  # a value for each member
    exchange: Exchange | None = None
    answers: Floats | None = None  # on the test rows, if they were evaluated
    marks: Floats | None = None  # of those rows, at the first and the last evaluation, as if at equal shots


class Trainer:
    """Takes a method's steps, and measures the checks and evaluations that its schedule has between them.

    Attributes:
        evaluated: The train and the test rows that an evaluation measures, as the circuit's inputs.
        checked: The validation rows that a check measures, likewise.
        tested: The indices of the evaluated test rows.
    """

    def __init__(self, method: Method, probe_rows: int = 0) -> None:
        self.method = method
        self.model = method.model
        self.schedule = method.schedule
        self.objective = method.objective
        self._probe_rows = probe_rows
        self._rounds: dict[int, Rounds] = {}
        data = method.data
        self._training = Split(
            self.model.inputs(data.train.rows), data.train.targets, self.objective.row_weights(data.train)
        )
        sizes = method.scored_rows(data, self.schedule)
        self.tested = self._sampled(data.test, sizes["test"])
        self.evaluated = {
            "train": self._inputs(data.train, self._sampled(data.train, sizes["train"])),
            "test": self._inputs(data.test, self.tested),
        }
        self._evaluated_rows = np.concatenate([split.rows for split in self.evaluated.values()])
        self.checked = self._inputs(data.validation, self._sampled(data.validation, sizes["validation"]))

    def rounds(self, copies: int) -> Rounds:
        """What the training sends, on so many copies."""
        if copies not in self._rounds:
            method = self.method
            self._rounds[copies] = method.rounds(
                self.model, method.data, self.schedule, copies, self._probe_rows
            )
        return self._rounds[copies]

    def start(self, weights: Floats) -> State:
        """From (members, weights)."""
        members = len(weights)
        schedule = self.schedule
        shots = np.full(members, schedule.shots.mean if schedule.shots else 0)
        return State(
            step=0,
            scored=False,
            weights=weights,
            moments=np.zeros((2, *weights.shape)),
            shots_left=shots * schedule.free_steps(schedule.skipped),
            need=np.zeros((2, members)),
            best_weights=weights,
            best_loss=np.full(members, np.inf),
            stale_checks=np.zeros_like(shots),
        )

    def advances(self, state: State, meter: Callable[[], Meter]) -> Iterator[Advance]:
        """Drive every training to its end. `meter` is asked before each advance, since a run's can change."""
        while not self.finished(state):
            advance = self._descend(state, meter()) if state.scored else self._score(state, meter())
            state = advance.state
            yield advance

    @one_blas_thread()
    def train(self, meter: Meter, weights: Floats, path: Container[int] = ()) -> History:
        """From (members, weights) to the end. The history keeps the weights after the steps in `path`."""
        history = History(weights, path={0: weights} if 0 in path else {})
        marked = []
        for state, figures, *_, marks in self.advances(self.start(weights), lambda: meter):
            history.add(state.step, figures)
            history.weights = state.weights
            if state.step in path:
                history.path[state.step] = state.weights
            if marks is not None:
                marked.append(marks.mean(axis=1))
                history.add(state.step, {"gain": marked[-1] - marked[0]})
        return history

    def exact_scores(self, meter: Meter, weights: Floats) -> dict[str, Floats]:
        """An evaluation's figures for each of (members, weights), without shots."""
        angles = self.model.angle_map(weights, self._evaluated_rows)
        return self._scores(self.start(weights), meter.outputs("", angles, None))[0]

    def seconds_on(self, twin: Twin, folds: int = 1) -> float:
        """Roughly how long one member takes to train on the twin."""
        schedule = self.schedule
        rows = self.method.twin_passes(twin.gradient_work // twin.work)
        rows += len(schedule.evaluations) * len(self._evaluated_rows)
        rows += len(schedule.checks) * len(self.checked)
        overhead = _WORK_A_SHIFT * len(schedule.slots) + _WORK_A_ROW
        return twin_seconds(twin, rows * folds, overhead) + self.method.fitting_seconds

    def exact_objective(self, twin: Twin, weights: Floats) -> tuple[float, Floats]:
        """The loss on every training row, and its gradient with the penalty's, for one vector of weights."""
        train, angle_map = self._training, self.model.angle_map
        outputs, slopes = twin.local_slopes(angle_map(weights[None], train.rows))
        chain = chain_of(angle_map, slopes, self.model.cones, weights[None], train.rows)
        gradient = Gradient(self.objective, weights[None], train, Estimate.exact(outputs), chain)
        return float(gradient.loss[0]), gradient.total[0]

    def finished(self, state: State) -> bool:
        return state.scored and (state.step >= self.schedule.steps or bool(self._stopped(state).all()))

    def batch(self, step: int) -> tuple[Split, float]:
        """The step's rows, and how many they were drawn from: infinitely many, if with replacement."""
        training, size = self._training, self.method.rows_drawn
        rng = generator(self.method.seed, "batch", step)
        if training.weights is None or size == len(training):
            return training.take(rng.choice(len(training), size, replace=False)), len(training)
        # Drawn in proportion to their weights, since most even draws would hold no row of a rare class.
        chosen = rng.choice(len(training), size, p=training.weights / len(training))
        return Split(training.rows[chosen], training.targets[chosen]), np.inf

    def _score(self, state: State, meter: Meter) -> Advance:
        """The check and the evaluation that are due. An early stop brings the last evaluation forward."""
        schedule, step, rounds = self.schedule, state.step, self.rounds(len(meter.copies))
        figures = {}
        if step in schedule.checks:
            output = self._outputs(state, meter, rounds.holding("validation", step), "validation")
            figures["validation_loss"] = self.objective.mean_loss(state.weights, output, self.checked)
            # At the end of a shared round, going back to the best weights would need another submission.
            if step < schedule.steps or step not in schedule.shared:
                state = self._keep_best(state, figures["validation_loss"])
        state = replace(state, scored=True)
        if self._stopped(state).all():
            if schedule.steps not in schedule.evaluations:
                return Advance(state, figures)
            holding = rounds.alone("evaluation", step, schedule.evaluations[schedule.steps])
        elif step in schedule.evaluations and len(self._evaluated_rows):
            holding = rounds.holding("evaluation", step)
        else:
            return Advance(state, figures)
        output = self._outputs(state, meter, holding, "evaluation")
        scores, answers = self._scores(state, output)
        return Advance(state, figures | scores, None, answers, self._marks(state, output, holding, rounds))

    def _marks(self, state: State, output: Estimate, holding: Round, rounds: Rounds) -> Floats | None:
        """Only for the two ends of a training that has both evaluated."""
        schedule, test = self.schedule, self.evaluated["test"]
        if not len(test) or not schedule.steps or (state.step and not self.finished(state)):
            return None
        first, last = (
            schedule.first_shots or rounds.evaluation_shots(0),
            rounds.evaluation_shots(schedule.steps),
        )
        if first is None or last is None:
            return None
        fewer = holding.shots_of("evaluation") / min(first, last) if schedule.shots else 1.0
        tested = Estimate(*(part[:, -len(test) :] for part in output))
        rng = generator(self.method.seed, "marks")
        return marks_with_fewer_shots(self.objective.decoder, state.weights, tested, test.targets, fewer, rng)

    def _descend(self, state: State, meter: Meter) -> Advance:
        schedule, at, shots = self.schedule, self._position(state), self._step_shots(state)
        holding = self.rounds(len(meter.copies)).holding("training", state.step)
        exchange = self._read(state, meter, holding, "training", self.method.request(meter, at, shots))
        weights, moments, figures, exchange = self.method.descend(meter, at, exchange)
        if "shift_noise" in figures:
            noise = figures["centre_noise"] + figures["shift_noise"]
            need = updated_need(state.need, at.step - schedule.skipped, noise, figures["row_power"])
            state = replace(state, need=need)
        if shots is not None:
            figures["shots"] = shots.astype(np.float64)
            if state.step not in schedule.shared:
                state = replace(state, shots_left=state.shots_left - shots)
        weights = np.where(self._stopped(state)[:, None], state.weights, weights)
        scored = at.step not in schedule.checks and at.step not in schedule.evaluations
        state = replace(state, step=at.step, scored=scored, weights=weights, moments=moments)
        return Advance(state, figures, exchange)

    def _position(self, state: State) -> Position:
        return Position(state.step + 1, state.weights, state.moments, *self.batch(state.step + 1))

    def _step_shots(self, state: State) -> Ints | None:
        schedule = self.schedule
        if schedule.shots is None:
            return None
        # A shared round's other parts were priced at these.
        if state.step in schedule.shared or schedule.closes(state.step):
            return np.full(len(state.weights), schedule.step_shots(state.step))
        return schedule.shots.choose(state.shots_left, schedule.free_steps(state.step), state.need)

    def _outputs(self, state: State, meter: Meter, holding: Round, purpose: Purpose) -> Estimate:
        request = self._request(state, meter, holding, purpose)
        return self._read(state, meter, holding, purpose, request).mitigated.output

    def _read(
        self, state: State, meter: Meter, holding: Round, purpose: Purpose, request: Request
    ) -> Exchange:
        """One part of a round. Whichever is read first sends the whole, and the journal serves the rest."""
        key = holding.parts[purpose].key
        if key != holding.key:
            shared = Shared(holding, purpose, partial(self._request, state, meter, holding))
            request = replace(request, shared=shared)
        return meter.read(key, request)

    def _request(self, state: State, meter: Meter, holding: Round, purpose: Purpose) -> Request:
        if purpose == "training":
            return self.method.request(meter, self._position(state), self._step_shots(state))
        inputs = self.checked.rows if purpose == "validation" else self._evaluated_rows
        shots = np.full(len(state.weights), holding.shots) if self.schedule.shots else None
        angles = self.model.angle_map(state.weights, inputs)
        progress = state.step / max(1, self.schedule.steps)
        return meter.unshifted(
            angles, meter.deal(len(inputs)), shots, progress, holding.parts[purpose].repeats
        )

    def _keep_best(self, state: State, loss: Floats) -> State:
        """A member that stops early goes back to its best weights."""
        better = (loss < state.best_loss) & ~self._stopped(state)
        state = replace(
            state,
            best_weights=np.where(better[:, None], state.weights, state.best_weights),
            best_loss=np.where(better, loss, state.best_loss),
            stale_checks=np.where(better, 0, state.stale_checks + 1),
        )
        return replace(
            state, weights=np.where(self._stopped(state)[:, None], state.best_weights, state.weights)
        )

    def _stopped(self, state: State) -> np.ndarray:
        return state.stale_checks >= self.schedule.patience

    def _scores(self, state: State, output: Estimate) -> tuple[dict[str, Floats], Floats | None]:
        """An evaluation's figures, and the answers on the test rows, which come last."""
        figures, start = {}, 0
        for name, split in self.evaluated.items():
            if len(split.rows):
                part = Estimate(*(values[:, start : start + len(split.rows)] for values in output))
                figures[f"{name}_loss"] = self.objective.mean_loss(state.weights, part, split)
                figures[f"{name}_accuracy"] = self.objective.decoder.score(
                    state.weights, part.mean, split.targets
                )
                start += len(split.rows)
        decoder, test = self.objective.decoder, self.evaluated["test"]
        if not len(test):
            return figures, None
        if not self.schedule.steps:  # the test rows may stand in for the training rows
            for name in ("loss", "accuracy"):
                figures.setdefault(f"train_{name}", figures[f"test_{name}"])
        if decoder.labels.classes:
            predicted = decoder.classes(state.weights, part.mean)
            figures["test_balanced_accuracy"] = balanced_accuracy(
                predicted, decoder.labels.nearest(test.targets)
            )
        return figures, decoder.answers(state.weights, part.mean)

    def _sampled(self, split: Split, size: int) -> Ints:
        """The same rows at every evaluation."""
        return np.sort(generator(self.method.seed, "evaluation").permutation(len(split))[:size])

    def _inputs(self, split: Split, rows: Ints) -> Split:
        sample = split.take(rows)
        return replace(sample, rows=self.model.inputs(sample.rows))
