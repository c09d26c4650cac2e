"""The chain rule from a model's outputs to its circuit's weights, when each output feels few angles."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from hwqnn.arrays import Floats, Ints
from hwqnn.model.angles import ModelAngles

# From derivatives by the outputs, (…, rows, k, outputs), to those by θ, (…, rows, k, circuit weights).
Chain = Callable[[Floats], Floats]

_MOST_PADDING = 4  # a table of every output and slot is quicker, while it is only so many times as large


def chain_of(angle_map: ModelAngles, slopes: Floats, felt: Ints, weights: Floats, rows: Floats) -> Chain:
    """From `slopes` (…, rows, outputs, K), which are by the slots in `felt` (outputs, K), or −1 for none."""
    outputs, places = np.nonzero(felt >= 0)
    if angle_map.slots <= _MOST_PADDING * felt.shape[1]:
        by_slot = np.zeros((*slopes.shape[:-1], angle_map.slots))
        by_slot[..., outputs, felt[outputs, places]] = slopes[..., outputs, places]
        by_circuit = angle_map.to_circuit(by_slot, weights, rows)
        return lambda by_output: np.einsum("...kr,...rw->...kw", by_output, by_circuit)

    entries = (felt[outputs, places], outputs * felt.shape[1] + places)
    gather = csr_array((np.ones(len(outputs)), entries), (angle_map.slots, felt.size))

    def chained(by_output: Floats) -> Floats:
        by_slot = np.empty((*by_output.shape[:-1], angle_map.slots))
        for index in range(by_output.shape[-2]):
            products = by_output[..., index, :, None] * slopes
            summed = gather @ products.reshape(-1, felt.size).T
            by_slot[..., index, :] = summed.T.reshape(*slopes.shape[:-2], -1)
        return angle_map.to_circuit(by_slot, weights, rows)

    return chained


def spread_of(angle_map: ModelAngles, variances: Floats, felt: Ints, weights: Floats, rows: Floats) -> Floats:
    """(…, rows, outputs): the variance of ∂output/∂θ, summed over θ, from that of the slopes by `felt`."""
    gains = angle_map.squared_gains(weights, rows)
    return np.einsum("...rk,...rk->...r", variances, gains[..., felt] * (felt >= 0))
