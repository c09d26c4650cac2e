"""A fused circuit as steps that carry a Pauli string backwards, from the measurement to the start.

A step acts on one or two wires. It sends the Paulis that they hold, numbered 4·first + second, along up to
four branches, and multiplies each by a sign and by one *factor*: a number that depends on the row's angles
and on its device. A row's factors are the 12 entries of each run's matrix, then 1 − p, (1 − p)·cos φ and
(1 − p)·sin φ of each block, then 1 and 0.
"""

from math import pi
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Ints
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.transfer import gate_matrix

NO_WIRE = -1
Z = 3
_QUARTER_ZZ = gate_matrix("rzz", pi / 2)
_TURNS = _QUARTER_ZZ.diagonal() == 0  # the pairs that a turn about ZZ moves
_TURNED = np.abs(_QUARTER_ZZ).argmax(axis=1)


class Steps(NamedTuple):
    """Three for each block, in time order: its first run, its second, and its entangler with its noise."""

    wires: Ints  # (steps, 2)
    before: NDArray[np.integer]  # (steps, 16, 4): what each branch holds before the step
    factor: NDArray[np.integer]  # likewise: the index of its factor
    sign: NDArray[np.integer]

    @classmethod
    def of(cls, fused: Fused) -> "Steps":
        count = len(fused.blocks)
        one = factor_count(count) - 2
        pairs = np.array([block.wires for block in fused.blocks])
        wires = np.full((count, 3, 2), NO_WIRE)
        wires[:, :2, 0], wires[:, 2] = pairs, pairs
        before = np.zeros((count, 3, 16, 4), np.int8)
        factor = np.full(before.shape, one + 1, np.int32)
        sign = np.ones(before.shape, np.int8)
        factor[:, :, 0, 0] = one

        before[:, :2] = 4 * np.arange(4)
        factor[:, :2, 4::4] = np.arange(24 * count).reshape(count, 2, 3, 4)
        # A wire starts as |0⟩, in which I and Z are 1, and X and Y are 0.
        block, side = np.divmod(np.unique(pairs, return_index=True)[1], 2)
        before[block, side] = 0
        factor[block, side, :, 1:Z] = one + 1

        cliffords = np.array([block.clifford for block in fused.blocks])
        sources, signs = np.abs(cliffords).argmax(axis=2), cliffords.sum(axis=2)
        spared = 24 * count + 3 * np.arange(count)[:, None]
        before[:, 2, :, 0], sign[:, 2, :, 0] = sources, signs
        factor[:, 2, 1:, 0] = spared + _TURNS[1:]
        before[:, 2, :, 1], sign[:, 2, :, 1] = (
            sources[:, _TURNED],
            signs[:, _TURNED] * _QUARTER_ZZ.sum(axis=1),
        )
        factor[:, 2, :, 1] = np.where(_TURNS, spared + 2, one + 1)
        return cls(wires.reshape(-1, 2), *(table.reshape(-1, 16, 4) for table in (before, factor, sign)))


def factor_count(blocks: int) -> int:
    return 27 * blocks + 2
