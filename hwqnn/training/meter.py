"""What the loop measures with: an evaluator, the copies in use, and error mitigation.

See docs/reference/training.md.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.devices.noise import Noise
from hwqnn.errors import InputError, optional_import
from hwqnn.model.readout import WEAKEST_SIGNAL
from hwqnn.placement.placement import Placement
from hwqnn.training.evaluators import Estimate, Evaluator, Reading, Request, TwinEvaluator
from hwqnn.training.spec import MitigationName
from hwqnn.training.tally import Tally
from hwqnn.twin.choice import too_wide
from hwqnn.twin.output_rate import output_rate
from hwqnn.twin.rate import Rate
from hwqnn.twin.twin import Twin

ZNE_FOLDS = (1, 3, 5)


def folds_of(methods: Collection[MitigationName]) -> tuple[int, ...]:
    return ZNE_FOLDS if "zne" in methods else (1,)


@cache
def extrapolation_weights(folds: tuple[int, ...]) -> tuple[float, ...]:
    """What each fold's output counts for at zero noise."""
    if folds == (1,):
        return (1.0,)
    inference = optional_import("mitiq.zne.inference", "mitiq", "On Python 3.11 or 3.12, the mitigation zne")
    return tuple(
        float(inference.RichardsonFactory.extrapolate(folds, unit)) for unit in np.eye(len(folds)).tolist()
    )


@dataclass(frozen=True, eq=False)
class Mitigation:
    """Extrapolates over `folds`, then undoes the line ỹ = slope·y + intercept of each (copy, output).

    Misreadings mix a parity with the smaller ones inside it, which no line undoes. For observables it
    therefore hands the `misreads` of each (copy, bit) to the request's `Tally`, which undoes them.
    """

    folds: tuple[int, ...]
    slope: Floats
    intercept: Floats
    misreads: Floats | None = None

    @classmethod
    def of(
        cls, methods: Collection[MitigationName], copies: Sequence[CompiledModel], rates: Sequence[Rate]
    ) -> "Mitigation":
        model = copies[0].model
        lines = np.zeros((len(copies), model.readouts, 2))  # (total, offset)
        misreads = None
        if "rescale" in methods:  # the rate includes the readout
            lines[:] = [output_rate(copy, rate).by_readout for copy, rate in zip(copies, rates, strict=True)]
        elif "readout" in methods and copies[0].device.calibration.qubits:
            errors = np.array([copy.native.misreads(copy.device.calibration) for copy in copies])
            if model.observables:
                misreads = errors
            else:
                lines[:] = errors @ [[1, 0.5], [1, -0.5]]
        total, offset = np.moveaxis(lines, -1, 0)
        return cls(folds_of(methods), np.maximum(1 - total, WEAKEST_SIGNAL), total / 2 + offset, misreads)

    @classmethod
    def for_members(cls, each: Sequence["Mitigation"]) -> "Mitigation":
        """For an ensemble in which every member undoes lines of its own."""
        slopes = np.stack([member.slope for member in each])
        return replace(each[0], slope=slopes, intercept=np.stack([member.intercept for member in each]))

    def read(self, evaluator: Evaluator, key: str, request: Request) -> tuple[Reading, Reading]:
        """The mitigated reading, and the raw one."""
        if request.tally and self.misreads is not None:
            request = replace(request, tally=_unmisreading(self, request.tally))
        count = self.slope.shape[-1]
        first = evaluator.read(key, request)
        raw = _outputs(first, slice(count))
        corrected = _outputs(first, slice(-count, None))
        if self.folds == (1,) and (self.slope == 1).all() and not self.intercept.any():
            return corrected, raw
        folded = (evaluator.read(key, replace(request, fold=fold)) for fold in self.folds[1:])
        readings = [corrected, *(_outputs(reading, slice(-count, None)) for reading in folded)]
        weights = np.array(extrapolation_weights(self.folds))
        slope, intercept = self.slope[..., request.copy, :], self.intercept[..., request.copy, :]

        def combined(parts: list[Estimate], scale: Floats, shift: Floats | float) -> Estimate:
            mean = np.tensordot(weights, [part.mean for part in parts], 1)
            variance = np.tensordot(weights**2, [part.variance for part in parts], 1)
            return Estimate((mean - shift) / scale, variance / scale**2)

        output = combined([reading.output for reading in readings], slope, intercept)
        return Reading(
            output, combined([reading.difference for reading in readings], slope[..., None], 0.0)
        ), raw


@lru_cache(maxsize=8)  # a tally keeps what it has multiplied out for the twin
def _unmisreading(mitigation: Mitigation, tally: Tally) -> Tally:
    return replace(tally, misreads=mitigation.misreads)


def _outputs(reading: Reading, chosen: slice) -> Reading:
    return Reading(*(Estimate(mean[:, :, chosen], variance[:, :, chosen]) for mean, variance in reading))


class Exchange(NamedTuple):
    """What was asked and heard."""

    key: str  # of the measurement that held it
    request: Request
    mitigated: Reading
    raw: Reading
    targets: Floats | None = None  # (tasks, readouts), for a step on the papers' own objective


class LearnedTwins(NamedTuple):
    """What is known of a device around one measurement."""

    before: Evaluator | None  # as it was expected to answer; None if nothing had been measured
    after: Evaluator  # as it answered, by the fit that includes the measurement
    corrected: Evaluator  # as it will answer once the errors in its angles are cancelled


@dataclass(frozen=True, eq=False)
class Meter:
    """`learned(key)` gives a device's twins around the measurement `key`. A twin is its own."""

    evaluator: Evaluator
    copies: tuple[int, ...]
    tally: Tally | None
    mitigation: Mitigation
    learned: Callable[[str], LearnedTwins] | None = None

    @classmethod
    def on_twin(
        cls,
        placement: Placement,
        seed: int,
        purpose: str = "twin",
        *,
        methods: Collection[MitigationName] = (),
        draws: Sequence[Noise] | None = None,
        copies: tuple[int, ...] | None = None,
    ) -> "Meter":
        """Measures on the twins. With `draws`, each member of the ensemble has a device of its own."""
        if not placement.simulable:
            raise InputError(
                f"The model cannot train on the twin: {too_wide(placement.best)}. Lower model.qubits or "
                "model.layers, or train on a device from random weights."
            )

        @cache
        def twin(copy: int, factor: int) -> Twin:
            return placement.twin(copy, factor=factor, draws=draws)

        mitigation = Mitigation.of(methods, placement.copies, placement.rates)
        tally = Tally.of(placement.best.model)
        return cls(TwinEvaluator(twin, seed, purpose), copies or placement.everywhere, tally, mitigation)

    @classmethod
    def unmitigated(cls, twin: Twin) -> "Meter":
        """Measures on one twin, as it is."""
        mitigation = Mitigation.of((), [twin.compiled], ())
        return cls(TwinEvaluator(lambda *_: twin, 0), (0,), Tally.of(twin.model), mitigation)

    def deal(self, tasks: int, turn: int = 0) -> Ints:
        """A copy for each task, in rotation. Each `turn` goes on from where the last left off."""
        return np.array(self.copies)[(np.arange(tasks) + turn * tasks) % len(self.copies)]

    def read(self, key: str, request: Request) -> Exchange:
        sent = request.shared.round.key if request.shared else key
        readings = self.mitigation.read(self.evaluator, key, replace(request, tally=self.tally))
        return Exchange(sent, request, *readings)

    def twins(self, key: str) -> LearnedTwins:
        if self.learned is None:
            return LearnedTwins(None, self.evaluator, self.evaluator)
        return self.learned(key)

    def unshifted(
        self, angles: Floats, copy: Ints, shots: Ints | None, progress: float, repeats: int = 1
    ) -> Request:
        no_shifts = np.empty((len(copy), 0), dtype=np.int64)
        return Request(angles, copy, no_shifts, shots, self.copies, repeats, progress=progress)

    def outputs(self, key: str, angles: Floats, shots: Ints | None, progress: float = 0.0) -> Estimate:
        """Mitigated outputs (members, rows, readouts) at angles (members, rows, slots)."""
        request = self.unshifted(angles, self.deal(angles.shape[1]), shots, progress)
        return self.read(key, request).mitigated.output
