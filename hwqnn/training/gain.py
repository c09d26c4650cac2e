"""What the steps on a device added to the test score, row by row.

To save money the first evaluation often has fewer shots than the last, and the steps must not get the credit
for those. So whichever has more is given the shot noise of the other.
"""

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.data.labels import Decoder
from hwqnn.training.evaluators import Estimate

_DRAWS = 32  # of the added noise, over all members: its own error is then small beside the rows'


def marks_with_fewer_shots(
    decoder: Decoder,
    weights: Floats,
    output: Estimate,
    targets: Floats,
    fewer: float,
    rng: np.random.Generator,
) -> Floats:
    """Each row's expected mark, (members, rows), had its outputs had `fewer` times fewer shots."""
    if fewer <= 1:
        return decoder.marks(weights, output.mean, targets)
    added = np.sqrt((fewer - 1) * np.nan_to_num(output.variance))
    draws = range(max(1, _DRAWS // len(weights)))
    noisier = (output.mean + added * rng.standard_normal(added.shape) for _ in draws)
    return np.mean([decoder.marks(weights, outputs, targets) for outputs in noisier], axis=0)


def paired_gain(first: Floats, last: Floats, *, classes: bool) -> tuple[float, float]:
    """The mean rise in the rows' marks, and its standard error.

    For `classes`, half a row is added to each way that a row can go (Agresti and Min, 2005). Otherwise a
    training that changed no answer would seem to have a gain of exactly 0 on any other rows too.
    """
    rises = last - first
    rows = len(rises)
    if not classes:
        return float(rises.mean()), float(np.sqrt(rises.var() / max(1, rows - 1)))
    # A mark may be a chance. The square of one draw's rise is |rise| on average. The chance's own square
    # would give too narrow an interval whenever the other end happened to be lucky with its shots.
    squares = np.abs(rises).sum() + 1 - rises.sum() ** 2 / (rows + 2)
    return float(rises.mean()), float(np.sqrt(squares) / (rows + 2))
