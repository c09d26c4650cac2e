"""Measured counts beside what the twin expects of them, with its derivatives by the noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import pi
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.belief import Term
from hwqnn.devices.device import Device
from hwqnn.devices.noise import CALIBRATED
from hwqnn.errors import InputError
from hwqnn.model.model import Model
from hwqnn.model.readout import Subsets
from hwqnn.twin.choice import is_simulable
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.parities import ParityEngine
from hwqnn.twin.engines.paths import follow_paths
from hwqnn.twin.engines.timeline import timed
from hwqnn.twin.engines.transfer import ABSENT, SCALE
from hwqnn.twin.rate import estimate_rate
from hwqnn.twin.twin import Twin, global_rate
from hwqnn.twin.windows import window

# In updates of one number, each about half a nanosecond.
_EXACT_WORK = 2e6  # a millisecond a row; past it, a model's noise is only a contraction
_PASS_WORK = 3e8  # of one pass over the rows, which a fit repeats many times; past it, they are thinned
_MOST_READOUTS = 8  # in one density matrix, where each costs a backward pass through all of it
_LEAST_ROWS = 64
_LEAST_WINDOW_ROWS = 32  # each read-out has errors of its own to show
_QUICK_WINDOW_WORK = 2e5  # past it, a window gives up a little exactness
_WINDOW_WORK = 1e6  # of one row; past it, a pass over a whole chip would take minutes
_MOST_ROWS = 20_000  # bounds the time and memory of a fit, however long the run


class Measured(NamedTuple):
    """Counts of one circuit at rows of angles."""

    circuit: NativeCircuit
    angles: Floats  # (rows, slots), as they were sent
    ones: Ints  # (rows, readouts): how many shots read 1
    shots: Ints | int  # of each row
    progress: Floats | float = 0.0  # when each row ran, from 0 to 1
    beside: tuple[int, ...] = ()  # the neighbouring qubits on which other circuits ran


class Response(ABC):
    """Some measured frequencies (rows, readouts), and a way to predict them."""

    terms: list[Term]
    slots: int  # of the angles whose errors it can see
    work: int  # of one row
    least_rows = 1  # that thinning leaves
    correlation: Floats | None = None  # of the frequencies' shot noise, if there is one row and it is known
    outputs: int | None = None  # how many bits' frequencies it stands for, if that is not all of its own

    def __init__(self, measured: Measured) -> None:
        self.measured = measured

    @abstractmethod
    def predict(self, scale: float, terms: Floats, angles: Floats) -> list[Floats]:
        """Outputs (samples, rows, readouts) at `angles` (samples, rows, slots).

        Their derivatives by ln scale, by the terms and by the angles follow, each with one more axis.
        """


class Exact(Response):
    """By the density matrix, with every term."""

    def __init__(self, measured: Measured, engine: DensityEngine | ParityEngine, subsets: Subsets) -> None:
        super().__init__(measured)
        self._engine = engine
        self._subsets = subsets
        self._columns = np.arange(len(engine.fused.terms)) + ABSENT + 1  # of `terms`, in the engine's values
        self._held: Mapping[Term, float] = {}
        self.terms, self.slots, self.work = list(engine.fused.terms), measured.angles.shape[1], engine.work

    def hold(self, free: list[Term], estimates: Mapping[Term, float]) -> None:
        """Leave only `free` to the fit. The other terms follow the `estimates`, as those change."""
        self.terms, self._held = free, estimates
        self._columns = np.array([self._engine.fused.terms[term] for term in free], dtype=np.int64)

    def predict(self, scale: float, terms: Floats, angles: Floats) -> list[Floats]:
        values = self._values(scale, terms[None])[0]
        found = self._engine.noise_slopes(self._padded(np.vstack(list(angles))), values, self._subsets)
        outputs, by_angle, by_noise = (part.reshape(*angles.shape[:2], *part.shape[1:]) for part in found)
        by_scale = scale * by_noise[..., [SCALE]]
        return [outputs, by_scale, by_noise[..., self._columns], by_angle[..., : self.slots]]

    def under(self, scale: float, terms: Floats, angles: Floats) -> Floats:
        """Outputs (devices, rows, readouts) at `angles` (rows, slots), for each row of `terms`."""
        engine = self._engine.under(self._engine.fused.constants(self._values(scale, terms)))
        members = np.repeat(np.arange(len(terms)), len(angles))
        outputs = engine.outputs(np.tile(self._padded(angles), (len(terms), 1)), members, self._subsets)
        return outputs.reshape(len(terms), len(angles), -1)

    def _values(self, scale: float, terms: Floats) -> Floats:
        values = np.zeros((len(terms), ABSENT + 1 + len(self._engine.fused.terms)))
        values[:, SCALE] = scale
        if self._held:
            values[:, ABSENT + 1 :] = [self._held[term] for term in self._engine.fused.terms]
        values[:, self._columns] = terms
        return values

    def _padded(self, angles: Floats) -> Floats:
        """A window has slots of its own, which belong at 0."""
        return np.hstack(
            [angles, np.zeros((len(angles), self._engine.fused.circuit.slots - angles.shape[1]))]
        )


class _Contracted(Response):
    """y = 1/2 + kept(scale)·(ideal − 1/2) + scale·offset: the papers' noise, or a very wide circuit's."""

    def __init__(self, measured: Measured, compiled: CompiledModel) -> None:
        self._compiled = compiled = replace(compiled, device=replace(compiled.device, noise=CALIBRATED))
        self._rates, self._offsets = np.array(estimate_rate(compiled, samples=256).by_readout).T
        self._ideal: Twin | Floats = Twin(compiled, rate=0.0).bits
        self.possible = is_simulable(compiled)
        self.terms, self.slots = [], measured.circuit.slots
        self.work = self._ideal.work if self.possible else 0
        is_slow = not self.possible or self.work > _PASS_WORK / _LEAST_ROWS
        if is_slow and _is_clifford(measured.angles).any():
            measured = _rows(measured, _is_clifford(measured.angles))
            chip = compiled.device.calibration if compiled.device.has_chip else None
            paths = follow_paths(compiled.native, chip, measured.angles)
            if paths.outputs is not None:
                self._ideal, self._rates, self.possible = paths.outputs, 1 - paths.contraction, True
                self.slots = self.work = 0
        super().__init__(measured)

    def predict(self, scale: float, terms: Floats, angles: Floats) -> list[Floats]:
        if isinstance(self._ideal, Twin):
            ideal, slopes = self._ideal.slopes(angles)
        else:
            ideal, slopes = self._ideal[None], np.empty((1, *self._ideal.shape, 0))
        kept, bias = self._kept(scale), scale * self._offsets
        by_scale = (self._kept(scale * 1.0001) - kept) / 1e-4 * (ideal - 0.5) + bias
        return [
            0.5 + kept * (ideal - 0.5) + bias,
            by_scale[..., None],
            slopes[..., :0],
            kept[..., None] * slopes,
        ]

    def _kept(self, scale: float) -> Floats:
        if self._compiled.device.has_chip:
            return (1 - self._rates).clip(0) ** scale
        return np.array(1 - global_rate(self._compiled, scale))


def responses(device: Device, measurements: Iterable[Measured], model: Model | None) -> list[Response]:
    """One for each circuit, thinned to a bounded cost. Only the terms that `device` has vary."""
    kept = [each for measured in _merged(measurements) for each in _responses(device, measured, model)]
    rows = sum(len(response.measured.angles) for response in kept)
    work = sum(len(response.measured.angles) * response.work for response in kept)
    share = max(min(_MOST_ROWS / max(rows, 1), _PASS_WORK / max(work, 1)), _LEAST_ROWS / max(rows, 1))
    for response in kept if share < 1 else ():
        count = len(response.measured.angles)
        # At random, since a stride could fall in step with the shifts of a gradient.
        chosen = generator(0, "thinning").permutation(count)[
            : max(1 + int(share * count), response.least_rows)
        ]
        response.measured = _rows(response.measured, np.sort(chosen))
    return kept


def _responses(device: Device, measured: Measured, model: Model | None) -> list[Response]:
    circuit = measured.circuit
    if device.has_chip and len(circuit.readout) > _MOST_READOUTS:
        if found := _windows(device, measured):
            return found
    elif device.has_chip:
        engine = DensityEngine(Fused.of(circuit, device.calibration, [device.noise], beside=measured.beside))
        if engine.work <= _EXACT_WORK or model is None:
            return [Exact(measured, engine, tuple(1 << bit for bit in range(len(circuit.readout))))]
    if model is None:
        raise InputError(f"The noise of this circuit on {device.name} cannot be fitted without its model.")
    response = _Contracted(measured, CompiledModel(model, device, circuit))
    return [response] if response.possible else []


def _windows(device: Device, measured: Measured) -> list[Response]:
    """One for each read-out, or none if the circuit is too deep for that.

    They do not see errors in the angles, which would tie the whole chip into one system.
    """
    whole = timed(measured.circuit, device.calibration, device.noise.terms.__contains__)
    found: list[Response] = []
    for column, wire in enumerate(whole.readout):
        own = window(whole, [wire], device.calibration, device.noise, _QUICK_WINDOW_WORK)
        own = own or window(whole, [wire], device.calibration, device.noise, _WINDOW_WORK, gather=True)
        if own is None:
            return []
        part = measured._replace(
            circuit=own.engine.fused.circuit,
            angles=measured.angles[:, own.slots],
            ones=measured.ones[:, [column]],
        )
        response = Exact(part, own.engine, (1,))
        response.slots, response.least_rows = 0, _LEAST_WINDOW_ROWS
        found.append(response)
    return found


def _merged(measurements: Iterable[Measured]) -> list[Measured]:
    """One for each circuit, with the shots and the progress of every row written out."""
    alike: dict[tuple[NativeCircuit, tuple[int, ...]], list[tuple[np.ndarray, ...]]] = {}
    for circuit, angles, ones, shots, progress, beside in measurements:
        rows = len(angles)
        if np.shape(angles) != (rows, circuit.slots) or np.shape(ones) != (rows, len(circuit.readout)):
            raise InputError(
                f"Angles {np.shape(angles)} and counts {np.shape(ones)} do not suit the circuit."
            )
        columns = angles, ones, np.broadcast_to(shots, rows), np.broadcast_to(progress, rows)
        alike.setdefault((circuit, tuple(beside)), []).append(columns)
    merged = []
    for (circuit, beside), parts in alike.items():
        angles, ones, shots, progress = (np.concatenate(column) for column in zip(*parts, strict=True))
        if np.any(shots):
            merged.append(
                _rows(Measured(circuit, angles, ones, shots, progress, beside), np.greater(shots, 0))
            )
    return merged


def _rows(measured: Measured, chosen: np.ndarray) -> Measured:
    angles, ones, shots, progress = (np.asarray(column)[chosen] for column in measured[1:5])
    return Measured(measured.circuit, angles, ones, shots, progress, measured.beside)


def _is_clifford(angles: Floats) -> np.ndarray:
    return np.all(np.abs(np.remainder(angles + pi / 4, pi / 2) - pi / 4) < 1e-9, axis=1)
