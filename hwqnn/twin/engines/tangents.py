"""How a fused circuit's constants change with the noise."""

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.twin.engines.fusion import Fused

_NUDGE = 1e-6


def tangents(fused: Fused, values: Floats) -> tuple[Floats, Floats]:
    """The constants under one row of `Fused.values`, and their derivatives (values, constants).

    They are cheap and smooth functions of the noise, so differences serve. For each block's 1 − p, the
    derivative is that of its logarithm.
    """
    nudged = fused.constants(values + _NUDGE * np.eye(1 + len(values), len(values), -1))
    slopes = (nudged[1:] - nudged[0]) / _NUDGE
    rates = slice(-2 * len(fused.blocks), None, 2)
    slopes[:, rates] /= np.where(nudged[0, rates] == 0, 1.0, nudged[0, rates])
    return nudged[0], slopes
