"""Cells as numbers, as text, or as missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import Floats


def is_blank(cells: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isnan(cells)


def cell_numbers(cells: NDArray[Any], decimal: str) -> Floats:
    return cells.astype(np.float64)


def cell_texts(cells: NDArray[Any], decimal: str) -> NDArray[Any]:
    return cells.astype(str)
