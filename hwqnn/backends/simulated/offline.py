"""An offline device: one of the simulators, with its mismatch.

See docs/reference/noise.md.
"""

from dataclasses import replace
from functools import cache, lru_cache
from typing import Literal, Protocol

import numpy as np

from hwqnn.backends.counts import Counts, draw_counts
from hwqnn.backends.protocol import Cost, Simulator, Work
from hwqnn.backends.simulated.mismatch import Mismatch
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device
from hwqnn.model.model import Model
from hwqnn.twin.choice import affordable_twin
from hwqnn.twin.twin import global_rate


class _TimedSimulator(Simulator, Protocol):
    def row_seconds(self, copy: NativeCircuit) -> float:
        """About how long a row of one copy takes. A copy that is too wide is refused."""


class TwinSampler:
    """Draws counts from the twin itself, and so cannot test it."""

    def __init__(self, model: Model, device: Device, seed: int) -> None:
        self._twin = cache(lambda copy, beside: affordable_twin(CompiledModel(model, device, copy, beside)))
        self._seed = seed

    def sample(self, key: str, work: Work) -> Counts:
        in_use = {qubit for copy in work.copies for qubit in copy.qubits}
        copies = [
            self._twin(copy, tuple(sorted(in_use.difference(copy.qubits)))).distribution(work.angles[:, at])
            for at, copy in enumerate(work.copies)
        ]
        return draw_counts(np.stack(copies, axis=1), work.shots, self._seed, key)

    def row_seconds(self, copy: NativeCircuit) -> float:
        twin = self._twin(copy, ())
        twin.at(np.zeros((0, copy.slots)))  # refuses a circuit that is too wide
        return 1e-6 + 5e-10 * twin.work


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
        return cost.circuits * copies * self._row_seconds

    def sample(self, key: str, work: Work) -> Counts:
        suppression = self._compiled.device.suppression
        work = replace(work, copies=tuple(copy.under(suppression) for copy in work.copies))
        if self._mismatch.angle_error:
            offsets = [
                self._mismatch.offsets(self._compiled.model, copy.qubits, self._seed) for copy in work.copies
            ]
            work = replace(work, angles=work.angles + np.array(offsets))
        return self._simulator(self._mismatch.scale_at(work.progress)).sample(key, work)

    def _build(self, scale: float) -> _TimedSimulator:
        device = replace(self._compiled.device, noise=self._compiled.device.noise.scaled(scale))
        if self._name == "twin":
            return TwinSampler(self._compiled.model, device, self._seed)
        rate = global_rate(self._compiled, device.noise.scale)
        if self._name == "aer":
            from hwqnn.backends.simulated.aer import AerDevice

            return AerDevice(device, self._seed, rate)
        from hwqnn.backends.simulated.braket import BraketSimulator

        return BraketSimulator(device, self._seed)
