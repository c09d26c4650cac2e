"""The twin: a compiled model's outputs and gradients under its device's noise."""

from collections.abc import Iterator, Sequence
from copy import copy
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from hwqnn.arrays import Floats, Ints
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.devices.noise import Noise
from hwqnn.errors import InputError
from hwqnn.model.readout import Parities, Subsets
from hwqnn.twin.choice import engines_for
from hwqnn.twin.engines.engine import Engine

_CHUNK_NUMBERS = 1 << 18  # bounds the working memory, whatever the number of rows


class Twin:
    """Simulates a compiled model under its device's noise, with gradients.

    An output is y = P(read-out is 1), or the model's observable, misreadings included. In each gate angle
    it is a sinusoid, y(θ + s) = a + b·sin s + c·cos s, and one backward pass gives b and c for every angle.
    It is exact unless its `method` says that it truncates. `truncation_error` then says by how much.

    Args:
        compiled: From `compile_model`.
        idle: Whether qubits decay while they wait.
        noise_scale: Multiplies gate errors, readout errors, 1/T1 and 1/T2. 0 is noiseless.
        rate: If given, the noise is instead the papers': y = (1 − rate)·ideal + rate/2, which needs
            only a state vector. With `draws`, there may be one for each.
        draws: Several devices' noise, as from `Device.draws`, in place of the compiled device's own.
            Every result then has a leading axis with one entry for each, as weights may and angles must.
            Or else `members` gives the index of the draw for each row of angles.
        quick: Whether a wide circuit may drop its faintest noise terms. That is about ten times as fast,
            and moves the outputs by about 1% of their spread at uniform angles, or more near 0.

    Example:
        >>> import numpy as np, hwqnn
        >>> model = hwqnn.Model.reuploading(qubits=2, layers=1, features=2)
        >>> twin = hwqnn.Twin(hwqnn.compile_model(model, "fake_manila"))
        >>> weights, rows = np.zeros(model.weights), np.zeros((5, 2))
        >>> bool(0 < twin.outputs(weights, rows)[0, 0] < 0.05)  # 0 without noise
        True
        >>> twin.jacobian(weights, rows).shape  # rows, read-outs, weights
        (5, 1, 4)
    """

    def __init__(
        self,
        compiled: CompiledModel,
        idle: bool = True,
        noise_scale: float = 1.0,
        rate: float | Floats | None = None,
        *,
        draws: Sequence[Noise] | None = None,
        quick: bool = False,
    ) -> None:
        if not isinstance(compiled, CompiledModel):
            raise InputError(f"Twin got a {type(compiled).__name__}. Pass compile_model(model, device).")
        if draws is not None and not draws:
            raise InputError("draws is empty. Give at least one, or leave it out.")
        self.compiled, self.model, self.draws = compiled, compiled.model, draws
        self._observables = self.model.observables
        self._subsets: Subsets | None = None
        self._views: dict[Subsets | None, Twin] = {}
        device = compiled.device
        noises = [noise.scaled(noise_scale) for noise in draws or [device.noise]]
        self._calibrated = rate is None and device.has_chip and any(n.scale or n.terms for n in noises)
        if rate is None:
            rate = np.array([global_rate(compiled, noise.scale) for noise in noises])
        self._rates = np.broadcast_to(rate, len(noises)) if np.any(rate) else None
        self.engines = engines_for(compiled, noises if self._calibrated else None, idle, quick)

    @property
    def method(self) -> str:
        """How it simulates, in words."""
        return self.engines.method if self._rates is None else f"{self.engines.method} and the rate"

    @property
    def rate_stands_in(self) -> bool:
        """Whether one rate takes the place of a chip's own noise."""
        return self._rates is not None and self.compiled.device.has_chip

    @property
    def work(self) -> int:
        """The cost of one row's outputs, in updates of one number; each is about half a nanosecond."""
        return self._engine.work * (self.model.settings if self._observables else 1)

    @property
    def gradient_work(self) -> int:
        """Likewise, of one row's outputs and all their slopes."""
        return self.work * self._engine.passes(self.model.readouts)

    @property
    def width(self) -> int:
        """How many qubits the simulated state holds at once, or the widest light cone."""
        return self._engine.width

    @property
    def bits(self) -> "Twin":
        """The twin whose outputs are each measured qubit's P(1), which is what counts give."""
        return self.parities(None)

    def parities(self, subsets: Subsets | None) -> "Twin":
        """The twin whose outputs at any angles are the chances that `subsets` of the bits have odd parity."""
        if self._observables is None and subsets == self._subsets:
            return self
        if subsets not in self._views:
            view = self._views[subsets] = copy(self)
            view._observables = None
            view._subsets = subsets
            view._views = {}
        return self._views[subsets]

    def outputs(self, weights: ArrayLike, rows: ArrayLike) -> Floats:
        """The model's outputs, of shape (rows, readouts)."""
        return self.at(self.model.angles(self._for_each_draw(weights), rows))

    def jacobian(self, weights: ArrayLike, rows: ArrayLike) -> Floats:
        """∂outputs/∂weights, of shape (rows, readouts, weights)."""
        return self.outputs_and_jacobian(weights, rows)[1]

    def outputs_and_jacobian(self, weights: ArrayLike, rows: ArrayLike) -> tuple[Floats, Floats]:
        """Both, from one forward and one backward pass."""
        model, angle_map = self.model, self.model.angle_map
        vectors, inputs = self._for_each_draw(weights), model.inputs(rows)

        def both(chunk: Floats) -> tuple[Floats, Floats]:
            outputs, slopes = self.slopes(angle_map(vectors, chunk))
            return outputs, angle_map.to_weights(slopes, vectors, chunk)

        size = max(16, _CHUNK_NUMBERS // (1 + angle_map.slots * model.readouts))
        if len(inputs) <= size:
            return both(inputs)
        outputs = np.empty((*vectors.shape[:-1], len(inputs), model.readouts))
        jacobian = np.empty((*outputs.shape, model.weights))
        for start in range(0, len(inputs), size):
            chunk = slice(start, start + size)
            outputs[..., chunk, :], jacobian[..., chunk, :, :] = both(inputs[chunk])
        return outputs, jacobian

    def at(self, angles: Floats, members: Ints | None = None) -> Floats:
        """Outputs (…, readouts) at gate angles (…, slots)."""
        if self._observables:
            parts = (read.summed(twin.at(angles + turn, members)) for twin, turn, read in self._settings())
            return sum(parts, self._observables.at_even_parity)
        members = self._members(angles, members)
        outputs = self._engine.outputs(_flat(angles), members if self._calibrated else None, self._subsets)
        return _shaped(self._contracted(outputs, members, 0.5), angles)

    def distribution(self, angles: Floats, members: Ints | None = None) -> Floats:
        """Joint outcome probabilities (…, 2^readouts); bit r of an outcome is read-out r."""
        members = self._members(angles, members)
        exact = self.engines.joint.distribution(_flat(angles), members if self._calibrated else None)
        return _shaped(self._contracted(exact, members, 1 / exact.shape[-1]), angles)

    def slopes(self, angles: Floats, members: Ints | None = None) -> tuple[Floats, Floats]:
        """Outputs, and their derivatives (…, readouts, slots) by the gate angles."""
        outputs, terms = self._terms(self._engine, angles, members)
        return outputs, terms[..., 0]

    def shifted(self, angles: Floats, members: Ints | None = None) -> tuple[Floats, Floats, Floats]:
        """Outputs, and the outputs (…, readouts, slots) with each angle in turn moved by +π/2 and by −π/2.

        A wide state vector gives each pair's difference exactly but not its mean, which is then
        taken as 1/2: the value with the most shot noise.
        """
        return _shifted(*self._terms(self.engines.shifting, angles, members))

    def local_slopes(
        self, angles: Floats, members: Ints | None = None, slots: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """As `slopes`, but (…, readouts, K) for each output's own row of `slots`, in which −1 gives 0.

        By default those are the ones that can reach it, `model.cones`.
        """
        outputs, terms = self._local_terms(self._engine, angles, members, slots)
        return outputs, terms[..., 0]

    def local_shifted(
        self, angles: Floats, members: Ints | None = None, slots: Ints | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """As `shifted`, but (…, readouts, K) for the `slots` of `local_slopes`."""
        return _shifted(*self._local_terms(self.engines.shifting, angles, members, slots))

    def truncation_error(self, angles: Floats, members: Ints | None = None) -> Floats:
        """The RMS error that truncation leaves in each output at these angles; 0 where nothing is dropped."""
        if self._observables:
            squares = (
                read.summed(twin.truncation_error(angles + turn, members) ** 2, power=2)
                for twin, turn, read in self._settings()
            )
            return np.sqrt(sum(squares, np.zeros(self.model.readouts)))
        members = self._members(angles, members) if self._calibrated else None
        kept = 1.0 if self._rates is None else 1 - self._rates.mean()
        return kept * np.sqrt(self._engine.squared_error(_flat(angles), members, self._subsets))

    @property
    def _engine(self) -> Engine:
        return self.engines.chosen

    def _settings(self) -> Iterator[tuple["Twin", Floats, Parities]]:
        """For each measurement setting: its parities' twin, its turn, and its parities."""
        settings = self._observables.parities if self._observables else ()
        for turn, setting in zip(self.model.turns, settings, strict=True):
            yield self.parities(setting.subsets), turn, setting

    def _for_each_draw(self, weights: ArrayLike) -> Floats:
        vectors = self.model.checked_weights(weights)
        return np.tile(vectors, (len(self.draws), 1)) if self.draws and vectors.ndim == 1 else vectors

    def _members(self, angles: Floats, members: Ints | None) -> Ints | None:
        """The draw of each row of the flattened angles; None if there is only one device."""
        if self.draws is None:
            return None
        count, shape = len(self.draws), angles.shape[:-1]
        if members is None:
            if shape[:1] != (count,):
                raise InputError(
                    f"The twin has {count} draws, so it needs {count} sets of weights or angles."
                )
            return np.repeat(np.arange(count), prod(shape[1:]))
        if not 0 <= np.min(members, initial=0) <= np.max(members, initial=0) < count:
            raise InputError(f"members must lie between 0 and {count - 1}.")
        return np.broadcast_to(members, shape).ravel()

    def _local_terms(
        self, engine: Engine, angles: Floats, members: Ints | None, slots: Ints | None
    ) -> tuple[Floats, Floats]:
        if slots is None and (self._subsets is not None or self._observables is not self.model.observables):
            raise InputError("model.cones is for the model's own outputs. Give slots for bits or parities.")
        slots = self.model.cones if slots is None else np.asarray(slots)
        if np.any((slots < -1) | (slots >= angles.shape[-1])):
            raise InputError(f"slots must lie between −1 and {angles.shape[-1] - 1}.")
        if self._observables is None:
            return self._terms(engine, angles, members, slots)
        outputs = self._observables.at_even_parity
        terms: Floats = np.zeros(1)
        for turn, setting in zip(self.model.turns, self._observables.parities, strict=True):
            # A parity that several outputs share is wanted on the cone of each.
            uses = setting.coefficients.tocoo()
            subsets = tuple(setting.subsets[row] for row in uses.row)
            coefficients = csr_array((uses.data, (np.arange(uses.nnz), uses.col)), (uses.nnz, uses.shape[1]))
            read = Parities(subsets, coefficients)
            odd, odd_terms = self.parities(subsets)._terms(engine, angles + turn, members, slots[uses.col])
            outputs = outputs + read.summed(odd)
            terms = terms + read.summed(odd_terms, axis=-3)
        return outputs, terms

    def _terms(
        self, engine: Engine, angles: Floats, members: Ints | None, slots: Ints | None = None
    ) -> tuple[Floats, Floats]:
        if self._observables:
            outputs = self._observables.at_even_parity
            terms: Floats = np.zeros(1)
            for twin, turn, read in self._settings():
                odd, odd_terms = twin._terms(engine, angles + turn, members)
                outputs = outputs + read.summed(odd)
                terms = terms + read.summed(odd_terms, axis=-3)
            return outputs, terms
        members = self._members(angles, members)
        devices = members if self._calibrated else None
        outputs, terms = engine.terms(_flat(angles), devices, self._subsets, slots)
        outputs, terms = self._contracted(outputs, members, 0.5), self._contracted(terms, members, 0.0)
        return _shaped(outputs, angles), _shaped(terms, angles)

    def _contracted(self, values: Floats, members: Ints | None, mixed: float) -> Floats:
        """In place, towards the `mixed` state's value by each row's global rate."""
        if self._rates is not None:
            rates = self._rates if members is None else self._rates[members]
            rates = rates.reshape(-1, *[1] * (values.ndim - 1))
            values *= 1 - rates
            if mixed:
                values += rates * mixed
        return values


def global_rate(compiled: CompiledModel, noise_scale: float = 1.0) -> float:
    """The total rate of one of the papers' devices; 0 for any other."""
    noise, model = compiled.device.depolarizing, compiled.model
    if noise is None:
        return 0.0
    return 1 - max(0.0, 1 - noise.rate * noise_scale) ** (
        model.depth if noise.per == "layer" else model.rotations
    )


def _shifted(outputs: Floats, terms: Floats) -> tuple[Floats, Floats, Floats]:
    mean = outputs[..., None] - terms[..., 1] if terms.shape[-1] == 2 else 0.5
    return outputs, mean + terms[..., 0], mean - terms[..., 0]


def _flat(angles: Floats) -> Floats:
    return angles.reshape(prod(angles.shape[:-1]), angles.shape[-1])


def _shaped(values: Floats, angles: Floats) -> Floats:
    return values.reshape(*angles.shape[:-1], *values.shape[1:])
