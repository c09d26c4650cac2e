"""An offline device: one of the simulators, with its mismatch.

See docs/reference/noise.md.
"""

from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Literal, Protocol, cast

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.backends.counts import HISTOGRAM_BITS, Counts, draw_counts
from hwqnn.backends.protocol import Cost, Simulator, Work
from hwqnn.backends.simulated.drawing import SeparateDraws, counts_of, distribution_of
from hwqnn.backends.simulated.mismatch import Mismatch
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device
from hwqnn.model.model import Model
from hwqnn.model.readout import Subsets
from hwqnn.twin.affordable import affordable_twin
from hwqnn.twin.twin import Twin, global_rate

if TYPE_CHECKING:
    from hwqnn.backends.simulated.aer import AerDevice

_SECONDS_A_BIT = 1e-8  # to draw a read-out's shot and journal it


class _TimedSimulator(Simulator, Protocol):
    def row_seconds(self, copy: NativeCircuit) -> float:
        """About how long a row of one copy takes. A copy that is too wide is refused."""


class TwinSampler:
    """Draws counts from the twin itself, and so cannot test it."""

    def __init__(self, model: Model, device: Device, seed: int) -> None:
        self._twin = cache(lambda copy, beside: affordable_twin(CompiledModel(model, device, copy, beside)))
        self._seed = seed
        self._draws = SeparateDraws(len(model.readout), _parities_read(model))

    def sample(self, key: str, work: Work) -> Counts:
        in_use = {qubit for copy in work.copies for qubit in copy.qubits}
        twins = [self._twin(copy, tuple(sorted(in_use.difference(copy.qubits)))) for copy in work.copies]
        bits = len(work.copies[0].readout)
        if bits <= HISTOGRAM_BITS:
            exact = [_distribution(twin, work.angles[:, at]) for at, twin in enumerate(twins)]
            return draw_counts(np.stack(exact, axis=1), work.shots, self._seed, key)
        rng = generator(self._seed, f"shots {key}")
        drawn = [
            self._draws.drawn(partial(_means, twin), work.angles[:, at], work.shots, rng)
            for at, twin in enumerate(twins)
        ]
        return counts_of(drawn, bits, self._draws.apart)

    def row_seconds(self, copy: NativeCircuit) -> float:
        twin = self._twin(copy, ())
        twin.at(np.zeros((0, copy.slots)))  # refuses a circuit that is too wide
        return 1e-6 + 5e-10 * twin.work


def _means(twin: Twin, angles: Floats, subsets: Subsets) -> Floats:
    return 1 - 2 * twin.parities(subsets).at(angles)


def _distribution(twin: Twin, angles: Floats) -> Floats:
    if not twin.engines.joins_parities:
        return twin.distribution(angles)
    means = _means(twin, angles, tuple(range(1, 2 ** len(twin.model.readout))))
    return distribution_of(np.insert(means, 0, 1.0, axis=1))


def _parities_read(model: Model) -> Subsets:
    settings = model.observables.parities if model.observables else ()
    return tuple(subset for setting in settings for subset in setting.subsets)


SimulatorName = Literal["aer", "braket", "twin"]


class OfflineDevice:
    """Runs copies of `compiled`, wherever on its device they lie and however they are folded.

    The noise is that of `compiled.device`, with `mismatch` on top.
    """

    def __init__(
        self,
        compiled: CompiledModel,
        simulator: SimulatorName = "aer",
        seed: int = 0,
        mismatch: Mismatch | None = None,
    ) -> None:
        self._compiled = compiled
        self._name = simulator
        self._seed = seed
        self._mismatch = mismatch or Mismatch()
        self._simulator = lru_cache(maxsize=1)(self._build)
        # A simulator that cannot serve says so here, before any work.
        self._row_seconds = self._simulator(self._mismatch.noise_scale).row_seconds(compiled.native)

    def seconds(self, cost: Cost, *, copies: int = 1) -> float:
        """About how long this machine takes to simulate `cost.circuits` rows of `copies` copies each."""
        bits = len(self._compiled.native.readout)
        drawing = _SECONDS_A_BIT * bits if bits > HISTOGRAM_BITS else 0.0  # a histogram is drawn at once
        return copies * (cost.circuits * self._row_seconds + cost.shots * drawing)

    def sample(self, key: str, work: Work) -> Counts:
        if self._mismatch.angle_error:
            offsets = [
                self._mismatch.offsets(self._compiled.model, copy.qubits, self._seed) for copy in work.copies
            ]
            work = replace(work, angles=work.angles + np.array(offsets))
        return self._simulator(self._mismatch.scale_at(work.progress)).sample(key, work)

    @property
    def method(self) -> str:
        """What computes the counts, as a run's record names it."""
        if self._name != "aer":
            return self._name
        simulator = cast("AerDevice", self._simulator(self._mismatch.noise_scale))
        method = simulator.method(self._compiled.native)
        if method == "light cones":
            return method
        if self._compiled.device.has_chip:
            return "aer"
        return "aer state vector" if method == "state vector" else method

    @property
    def draws_separately(self) -> bool:
        """Whether each output's shots are drawn by themselves, as `SeparateDraws` says."""
        return len(self._compiled.native.readout) > HISTOGRAM_BITS and self.method in ("light cones", "twin")

    def _build(self, scale: float) -> _TimedSimulator:
        device = replace(self._compiled.device, noise=self._compiled.device.noise.scaled(scale))
        if self._name == "twin":
            return TwinSampler(self._compiled.model, device, self._seed)
        rate = global_rate(self._compiled, device.noise.scale)
        if self._name == "aer":
            from hwqnn.backends.simulated.aer import AerDevice

            return AerDevice(device, self._seed, rate, _parities_read(self._compiled.model))
        from hwqnn.backends.simulated.braket import BraketSimulator

        return BraketSimulator(device, self._seed)
