"""The numbers by which a propagation multiplies its strings, in the order that `steps` gives."""

from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.twin.engines import replay_kernel as kernel
from hwqnn.twin.engines.engine import scratch
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.steps import factor_count

_ROUNDING = 1e-14  # a factor this near to 0 or to ±1 in every row is taken to be that
_UNIFORM_ROWS = 16  # few will do, since each slot's angles are evenly spaced


class Factors(NamedTuple):
    """What some rows of factors have in common."""

    power: Floats  # the mean square of each
    unit: Ints  # ±1 for one that always has that value, and otherwise 0

    @classmethod
    def of(cls, rows: Floats) -> "Factors":
        power = np.mean(rows**2, axis=0)
        signs = np.sign(rows[0])
        is_unit = np.abs(rows - signs).max(axis=0) < _ROUNDING
        return cls(np.where(power < _ROUNDING**2, 0.0, power), (signs * is_unit).astype(np.int64))


class FactorTable:
    """A fused circuit's runs and devices, as the kernels take them."""

    def __init__(self, fused: Fused) -> None:
        self._count, self._angles = factor_count(len(fused.blocks)), fused.circuit.slots
        self.slots = np.array([slot for run in fused.runs for slot in (-1, *run.slots)])
        self.starts = np.cumsum([0, *(len(run.stretches) for run in fused.runs)])
        self.constants = fused.constants(fused.values)

    def registers(self, nodes: int) -> int:
        """The working memory to replay a graph of so many nodes."""
        return kernel.scratch_registers(self._count, self.constants.shape[1], self._angles, nodes)

    def uniform_rows(self) -> tuple[Floats, Ints]:
        """Angles that give each sine and cosine its true mean square, and a member for each row."""
        rng, count = generator(0, "propagation"), max(_UNIFORM_ROWS, len(self.constants))
        grid = rng.permuted(np.tile(np.arange(count), (self._angles, 1)), axis=1).T + rng.random(self._angles)
        return 2 * np.pi / count * grid, np.arange(count) % len(self.constants)

    def at(self, angles: Floats, members: Ints) -> Floats:
        """(rows, factors)."""
        table = np.empty((len(angles), 1, self._count))
        rows = np.array(members, np.int64), np.array(angles, np.float64, order="C")
        kernel.list_factors(self.slots, self.starts, self.constants, *rows, table, scratch(self.registers(0)))
        return table[:, 0]
