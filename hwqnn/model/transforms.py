"""Classical maps from a row of features to a circuit's inputs, for the encodings that need one."""

from dataclasses import dataclass

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.model.formulas import Formulas


@dataclass(frozen=True)
class Amplitudes:
    """The angles that prepare the row, padded with zeros and normalized, as a real state.

    They come one qubit after another from the most significant, in the order that
    `blocks.amplitude` applies them. A row of zeros gives |0…0⟩.
    """

    features: int

    @property
    def qubits(self) -> int:
        return max(1, (self.features - 1).bit_length())

    def __call__(self, rows: Floats) -> Floats:
        level = np.pad(rows + 0.0, ((0, 0), (0, (1 << self.qubits) - self.features)))  # + 0.0 clears −0.0
        angles: list[Floats] = []
        while level.shape[1] > 1:
            low, high = level[:, 0::2], level[:, 1::2]
            angles.insert(0, _gray_walsh(2 * np.arctan2(high, low)))
            level = np.hypot(low, high)
        return np.hstack(angles)


@dataclass(frozen=True)
class Bits:
    """π for a positive feature and 0 otherwise, so that RY prepares a basis state."""

    features: int

    def __call__(self, rows: Floats) -> Floats:
        return np.where(rows > 0, np.pi, 0.0)


@dataclass(frozen=True)
class Projection:
    """A fixed linear map, with a row of `matrix` for each feature."""

    matrix: tuple[tuple[float, ...], ...]

    @property
    def features(self) -> int:
        return len(self.matrix)

    def __call__(self, rows: Floats) -> Floats:
        return rows @ np.array(self.matrix)

    def backward(self, rows: Floats, slopes: Floats) -> Floats:
        """Carry slopes (rows, inputs) by the circuit's inputs to the features."""
        return slopes @ np.array(self.matrix).T


Transform = Amplitudes | Bits | Projection | Formulas


def walsh(table: Floats) -> Floats:
    """Along the last axis, for each subset s of the bits, the mean over b of (−1)^|b ∧ s| · table[b]."""
    size = table.shape[-1]
    for _ in range(size.bit_length() - 1):
        even, odd = table[..., 0::2], table[..., 1::2]
        table = np.concatenate([even + odd, even - odd], axis=-1)
    return table / size


def _gray_walsh(turns: Floats) -> Floats:
    """From the turn wanted for each state of the controls, to the turns between CXs in Gray-code order."""
    index = np.arange(turns.shape[-1])
    return walsh(turns)[..., index ^ index >> 1]
