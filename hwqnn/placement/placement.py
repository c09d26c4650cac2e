"""The copies of a model on one chip, with their rates, corrections, folded circuits and twins."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import NativeCircuit, dead_parts, fold
from hwqnn.devices.device import Device
from hwqnn.devices.noise import Noise
from hwqnn.model.model import Model
from hwqnn.placement.packing import together
from hwqnn.twin.affordable import affordable_twin
from hwqnn.twin.choice import is_light, is_simulable
from hwqnn.twin.rate import METHODS, Rate, estimate_lines, random_angles, rate_copies
from hwqnn.twin.twin import Twin

_SAMPLES_A_DRAW = 96  # all draws share them, so few tell one from another
_MOST_QUBITS_WITH_SLOPES = 14  # wider, a barren plateau hides an angle's effect


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a model runs on a device, and what is known of those qubits.

    Attributes:
        copies: The model compiled for each group of qubits, the best first.
        rates: The rate of each copy, as calibrated or as last measured.
        corrections: Of shape (copies, slots), to subtract from the gate angles that are sent.
    """

    copies: tuple[CompiledModel, ...]
    rates: tuple[Rate, ...]
    corrections: Floats | None = None
    _circuits: dict[tuple[int, int], NativeCircuit] = field(default_factory=dict, init=False, repr=False)
    _twins: dict[tuple[int, int], Twin] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        model: Model,
        device: Device,
        circuits: Sequence[NativeCircuit],
        rates: Sequence[Rate],
        corrections: Floats | None = None,
    ) -> "Placement":
        """From circuits that were compiled earlier."""
        copies = together([CompiledModel(model, device, circuit) for circuit in circuits])
        return cls(copies, tuple(rates), corrections)

    def __reduce__(self) -> tuple[Any, ...]:
        """Twins hold compiled kernels, and are made again when needed."""
        return Placement, (self.copies, self.rates, self.corrections)

    @property
    def best(self) -> CompiledModel:
        return self.copies[0]

    @property
    def everywhere(self) -> tuple[int, ...]:
        """The index of every copy."""
        return tuple(range(len(self.copies)))

    @property
    def circuits(self) -> tuple[NativeCircuit, ...]:
        return tuple(copy.native for copy in self.copies)

    @cached_property
    def rate(self) -> Rate:
        """The mean over the copies, which share the rows evenly."""
        misfits = [rate.misfit for rate in self.rates if rate.misfit is not None]
        misfit = float(np.sqrt(np.mean(np.square(misfits)))) if misfits else None
        lines = np.mean([rate.by_readout for rate in self.rates], axis=0)
        return Rate.of(self.best.model, lines, misfit, self.rates[0].method)

    @cached_property
    def ideal(self) -> Twin:
        return Twin(self.best, rate=0.0)

    @cached_property
    def simulable(self) -> bool:
        return is_simulable(self.best)

    @cached_property
    def light(self) -> bool:
        return is_light(self.best)

    @cached_property
    def moving_slots(self) -> tuple[int, ...]:
        """The trainable angles, less any that move no output. Where slopes are too faint to tell, all."""
        model = self.best.model
        slots = model.angle_map.trainable_slots
        if len(self.best.qubits) <= _MOST_QUBITS_WITH_SLOPES:
            slopes = self.ideal.slopes(random_angles(model, None, 8, generator(0, "effect")))[1]
            slots = slots[np.abs(slopes[..., slots]).max(axis=(0, 1)) > 1e-12]
        return tuple(slots.tolist())

    def circuit(self, copy: int, factor: int = 1) -> NativeCircuit:
        """A copy's circuit, with its noise amplified by the odd `factor`."""
        if (copy, factor) not in self._circuits:
            self._circuits[copy, factor] = fold(self.copies[copy].native, factor)
        return self._circuits[copy, factor]

    def twin(self, copy: int = 0, *, factor: int = 1, draws: Sequence[Noise] | None = None) -> Twin:
        """A copy's twin, folded by `factor`. With `draws`, it simulates each of those devices."""
        if draws is None and (copy, factor) in self._twins:
            return self._twins[copy, factor]
        twin = affordable_twin(replace(self.copies[copy], native=self.circuit(copy, factor)), draws)
        return twin if draws else self._twins.setdefault((copy, factor), twin)

    def works_on(self, device: Device) -> bool:
        """Whether the device's calibration has every qubit and coupler that the circuits use."""
        return not dead_parts(self.circuits, device.calibration)

    def on(self, device: Device) -> "Placement":
        """The same circuits, under another calibration or profile of the chip."""
        return Placement.of(self.best.model, device, self.circuits, self.rates, self.corrections)

    def only(self, kept: Collection[int]) -> "Placement":
        """Without the other copies."""
        corrections = None if self.corrections is None else self.corrections[list(kept)]
        return Placement(
            together([self.copies[c] for c in kept]), tuple(self.rates[c] for c in kept), corrections
        )

    def rated(self, device: Device, rows: Floats | None) -> "Placement":
        """The same circuits under other noise, with the rates that they then have on the `rows`."""
        moved = self.on(device)
        method = self.rates[0].method if self.rates[0].method in METHODS else "auto"
        return replace(moved, rates=rate_copies(moved.copies, rows, method))

    def drawn_lines(self, draws: Sequence[Noise], rows: Floats | None) -> Floats:
        """The total rate and the offset under each draw, of shape (draws, copies, read-outs, 2).

        Few settings tell one draw from another. Their common error is taken out by way of `rates`.
        """
        lines = []
        for copy, rate in zip(self.copies, self.rates, strict=True):
            own, *drawn = estimate_lines(copy, [copy.device.noise, *draws], rows, samples=_SAMPLES_A_DRAW)
            lines.append(np.array(drawn) + np.array(rate.by_readout) - own)
        return np.stack(lines, axis=1).clip([0, -1], 1)
