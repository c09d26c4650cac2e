"""What the training loop asks of a device or of the twin, and how each answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import pi
from typing import NamedTuple, Protocol

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Work
from hwqnn.compiler.native import NativeCircuit
from hwqnn.model.readout import Subsets
from hwqnn.training.groups import Groups
from hwqnn.training.rounds import Purpose, Round
from hwqnn.training.tally import Tally
from hwqnn.twin.twin import Twin


@dataclass(frozen=True, eq=False)
class Request:
    """Tasks to measure, for each member of an ensemble. A device serves one member.

    A task is one setting of the angles on one copy: `repeats` circuits at the angles themselves,
    and a pair at ±π/2 for each of the `groups` that its row of `shifts` names. Without repeats, only
    the pairs' differences mean anything.
    """

    angles: Floats  # (members, tasks, slots)
    copy: Ints  # (tasks,)
    shifts: Ints  # (tasks, pairs)
    shots: Ints | None  # (members,); None asks for exact outputs
    on_chip: tuple[int, ...]  # the copies in the circuit, busy or not
    repeats: int = 1
    fold: int = 1
    progress: float = 0.0
    tally: Tally | None = None  # without one, the outputs are the measured qubits' P(1)
    shared: "Shared | None" = None
    groups: Groups | None = None  # None or empty without shifts


class Shared(NamedTuple):
    """A request's place in a round that it shares. Only a device needs the other parts' requests."""

    round: Round
    purpose: Purpose
    request_for: Callable[[Purpose], Request]


class Estimate(NamedTuple):
    mean: Floats
    variance: Floats  # an unbiased estimate of the mean's variance

    @classmethod
    def of(cls, ones: Ints, shots: Ints) -> "Estimate":
        """A single shot says nothing of its variance, which is then NaN."""
        mean = ones / shots
        return cls(mean, mean * (1 - mean) / np.where(shots > 1, shots - 1, np.nan))

    @classmethod
    def exact(cls, mean: Floats) -> "Estimate":
        return cls(mean, np.zeros_like(mean))

    def minus(self, other: "Estimate") -> "Estimate":
        return Estimate(self.mean - other.mean, self.variance + other.variance)


class Reading(NamedTuple):
    output: Estimate  # (members, tasks, readouts)
    difference: Estimate  # y₊ − y₋: (members, tasks, readouts, pairs)


class Evaluator(Protocol):
    def read(self, key: str, request: Request) -> Reading:
        """`key` names the request within its run."""


def table_rows(tasks: int, copies: int, repeats: int = 1, pairs: int = 0) -> int:
    """The rows that tasks dealt evenly among the copies need."""
    return -(-tasks // copies) * (repeats + 2 * pairs)


class DeviceEvaluator:
    """`circuit(copy, fold)` gives a copy's native circuit, and `measure` runs work.

    `corrections`, of shape (copies, slots), are subtracted from the angles that are sent. The `probe`'s
    angles, of shape (rows, slots), go to every copy as they are, in a round that has a part for them.
    """

    def __init__(
        self,
        circuit: Callable[[int, int], NativeCircuit],
        measure: Callable[[str, Work], Counts],
        corrections: Floats | None = None,
        probe: Floats | None = None,
    ) -> None:
        self._circuit = circuit
        self._measure = measure
        self._corrections = corrections
        self._probe = probe

    def read(self, key: str, request: Request) -> Reading:
        if request.shots is None:
            raise ValueError("a backend cannot give exact outputs")
        table, rows, column = self._table(request)
        if request.shared:
            key = request.shared.round.key
            rows += request.shared.round.rows_of(request.shared.purpose).start
            table = self._shared_table(request, request.shared)
        circuits = tuple(self._circuit(copy, request.fold) for copy in request.on_chip)
        work = Work(circuits, table, int(request.shots[0]), request.progress)
        counts = self._measure(folded_key(key, request.fold), work)

        repeats = request.repeats
        if request.tally is not None:
            found = request.tally.counted(counts, rows, column[:, 0], request.copy, repeats)
            found = found.swapaxes(2, 3)[:, None]
            raised, lowered = Estimate(*found[..., 1::2]), Estimate(*found[..., 2::2])
            return Reading(Estimate(*found[..., 0]), raised.minus(lowered))
        ones = counts.ones[rows, column].swapaxes(1, 2)[None]
        shots = counts.shots[rows][None, :, None]
        with np.errstate(invalid="ignore"):  # there may be no repeats
            output = Estimate.of(ones[..., :repeats].sum(axis=-1), shots[..., :repeats].sum(axis=-1))
        raised, lowered = (
            Estimate.of(ones[..., side::2], shots[..., side::2]) for side in (repeats, repeats + 1)
        )
        return Reading(output, raised.minus(lowered))

    def _shared_table(self, request: Request, shared: Shared) -> Floats:
        sent = shared.round.folded(request.fold)
        table = np.empty((sent.rows, len(request.on_chip), request.angles.shape[2]))
        for purpose, part in sent.parts.items():
            if purpose == "probe":
                assert self._probe is not None
                angles = np.tile(self._probe, (part.repeats, 1))[:, None]
            else:
                angles, _, _ = self._table(replace(shared.request_for(purpose), tally=request.tally))
            table[sent.rows_of(purpose)] = angles
        return table

    def _table(self, request: Request) -> tuple[Floats, Ints, Ints]:
        """Angles of shape (rows, copies, slots), with each task's rows and its column."""
        (centres,) = request.angles
        tasks, pairs = request.shifts.shape
        angles = np.repeat(centres[:, None], request.repeats + 2 * pairs, axis=1)
        if request.groups:
            shifted = request.groups.members[request.shifts]
            angles[:, request.repeats :: 2][shifted] += pi / 2
            angles[:, request.repeats + 1 :: 2][shifted] -= pi / 2
        if self._corrections is not None:
            angles -= self._corrections[request.copy, None]
        if request.tally is not None:
            angles = (angles[:, :, None] + request.tally.turns).reshape(tasks, -1, angles.shape[2])

        column, block = np.empty((2, tasks, 1), dtype=np.int64)
        for index, copy in enumerate(request.on_chip):
            mine = request.copy == copy
            column[mine] = index
            block[mine, 0] = np.arange(mine.sum())
        rows = block * angles.shape[1] + np.arange(angles.shape[1])
        table = np.zeros((rows.max() + 1, len(request.on_chip), angles.shape[2]))
        table[rows, column] = angles
        return table, rows, column


def folded_key(key: str, fold: int) -> str:
    return key if fold == 1 else f"{key}-x{fold}"


@dataclass(frozen=True, eq=False)
class Misturned:
    """An evaluator whose copies have errors in their angles, of shape (members or 1, copies, slots)."""

    evaluator: Evaluator
    errors: Floats

    def read(self, key: str, request: Request) -> Reading:
        angles = request.angles + self.errors[:, request.copy]
        return self.evaluator.read(key, replace(request, angles=angles))


@dataclass(frozen=True, eq=False)
class NoisyOutputs:
    """An exact evaluator whose outputs get the noise of so many shots, while their slopes stay exact."""

    evaluator: Evaluator
    shots: int
    seed: int

    def read(self, key: str, request: Request) -> Reading:
        output, difference = self.evaluator.read(key, request)
        rng = generator(self.seed, f"noisy outputs {folded_key(key, request.fold)}")
        errors = np.sqrt((output.mean * (1 - output.mean)).clip(0) / self.shots)
        return Reading(output._replace(mean=rng.normal(output.mean, errors)), difference)


class TwinEvaluator:
    """`twin(copy, fold)` gives a copy's twin. One pass yields every shifted output, whatever their number."""

    def __init__(self, twin: Callable[[int, int], Twin], seed: int, purpose: str = "twin") -> None:
        self._twin, self._seed, self._purpose = twin, seed, purpose

    def read(self, key: str, request: Request) -> Reading:
        key = folded_key(key, request.fold)
        if request.tally is None:
            return self._parities(key, request, None, slice(None))
        tally = request.tally
        members, tasks, _ = request.angles.shape
        output = np.zeros((2, members, tasks, tally.outputs))  # the means, and the variances
        difference = np.zeros((*output.shape, request.shifts.shape[1]))
        tasks_of = {copy: request.copy == copy for copy in set(request.copy.tolist())}
        for copy, mine in tasks_of.items():
            output[0][:, mine] = tally.at_even_parity(copy)
        for setting, turn in enumerate(tally.turns):
            subsets, coefficients = tally.parities(0)[setting]
            # A parity lies within the cone of any output that uses it.
            users = coefficients.indices[coefficients.indptr[:-1]] % tally.readout.outputs
            turned = replace(request, angles=request.angles + turn)
            part = self._parities(f"{key} {setting}", turned, subsets, users)
            for copy, mine in tasks_of.items():
                read = tally.parities(copy)[setting]
                for moment in (0, 1):
                    output[moment][:, mine] += read.summed(part.output[moment][:, mine], 2, moment + 1)
                    difference[moment][:, mine] += read.summed(
                        part.difference[moment][:, mine], 2, moment + 1
                    )
        return Reading(Estimate(*output), Estimate(*difference))

    def _parities(self, key: str, request: Request, subsets: Subsets | None, users: Ints | slice) -> Reading:
        """Each one's shots are drawn by themselves, without the covariance that shared shots would give."""
        twins = {
            copy: self._twin(copy, request.fold).parities(subsets) for copy in set(request.copy.tolist())
        }
        felt = request.groups.felt[users] if request.groups else None
        outputs, plus, minus = _exact(twins, request, felt)
        if request.shots is None:
            return Reading(Estimate.exact(outputs), Estimate.exact(plus - minus))
        rng = generator(self._seed, f"{self._purpose} {key}")
        shots = request.shots[:, None, None]

        def measured(exact: Floats, shots: Ints) -> Estimate:
            return Estimate.of(rng.binomial(shots, exact.clip(0, 1)), shots)

        output = measured(outputs, shots * request.repeats)
        shots = shots[..., None]
        if not twins[request.copy[0]].model.is_wide:
            return Reading(output, measured(plus, shots).minus(measured(minus, shots)))
        # A wide gradient sums hundreds of these, so their noise may be Gaussian, which is quicker to draw.
        variance = (plus * (1 - plus) + minus * (1 - minus)).clip(0) / shots
        noise = np.sqrt(variance) * rng.standard_normal(variance.shape, np.float32)
        return Reading(output, Estimate(plus - minus + noise, variance))


def _exact(twins: dict[int, Twin], request: Request, felt: Ints | None) -> tuple[Floats, Floats, Floats]:
    """The outputs, and those at ±π/2 of each task's shifts. Without shots only their difference is right."""

    def on(twin: Twin, angles: Floats) -> tuple[Floats, Floats, Floats]:
        if felt is None:
            outputs = twin.at(angles)
            return outputs, outputs[..., None][..., :0], outputs[..., None][..., :0]
        if request.shots is not None:
            return twin.local_shifted(angles, slots=felt)
        outputs, slopes = twin.local_slopes(angles, slots=felt)
        return outputs, slopes, -slopes

    if len(twins) == 1:
        outputs, plus, minus = on(twins[request.copy[0]], request.angles)
    else:
        tasks = [np.flatnonzero(request.copy == copy) for copy in twins]
        parts = [on(twin, request.angles[:, mine]) for twin, mine in zip(twins.values(), tasks, strict=True)]
        order = np.argsort(np.concatenate(tasks))
        outputs, plus, minus = (np.concatenate(each, axis=1)[:, order] for each in zip(*parts, strict=True))
    groups = plus.shape[-1]
    if request.shifts.shape[1] == groups and (request.shifts == np.arange(groups)).all():
        return outputs, plus, minus
    asked = request.shifts[None, :, None, :]
    return outputs, np.take_along_axis(plus, asked, -1), np.take_along_axis(minus, asked, -1)
