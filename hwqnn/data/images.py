"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf), pooled to 4×4."""

import gzip
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.data.builtin import LABEL
from hwqnn.data.table import Table
from hwqnn.errors import HwqnnError, InputError

OPENML_IDS = {"mnist": 554, "fashion_mnist": 40996}
SIDE = 4


@lru_cache(maxsize=4)  # a sweep loads the same images for every run
def image_table(name: str, folder: str | None) -> Table:
    images, labels = _from_idx(Path(folder).expanduser()) if folder else _from_openml(name)
    block = 28 // SIDE
    bands = images.reshape(-1, SIDE, block, 28).sum(axis=2, dtype=np.float32)
    pooled = bands.reshape(-1, SIDE * SIDE, block).sum(axis=2, dtype=np.float64) / (255 * block**2)
    names = [f"pixel_{row}_{column}" for row in range(SIDE) for column in range(SIDE)]
    return Table.of_matrix(name, np.column_stack([pooled, labels]), [*names, LABEL])


def _from_openml(name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    from sklearn.datasets import fetch_openml

    try:
        images, labels = fetch_openml(data_id=OPENML_IDS[name], return_X_y=True, as_frame=False)
    except (OSError, ValueError) as error:
        raise HwqnnError(
            f"{name} did not come from OpenML ({error}). Set data.folder to a folder of its IDX files."
        ) from None
    return images, labels.astype(np.int64)


def _from_idx(folder: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """The training and test files together, in OpenML's order."""
    images, labels = [], []
    for part in ("train", "t10k"):
        pair = [sorted(folder.glob(f"{part}-{kind}[-.]idx?-ubyte*")) for kind in ("images", "labels")]
        if all(pair):
            images.append(_read_idx(pair[0][0], (28, 28)))
            labels.append(_read_idx(pair[1][0], ()))
            if len(images[-1]) != len(labels[-1]):
                raise InputError(f"{pair[0][0]} and {pair[1][0]} differ in length. Download both again.")
    if not images:
        raise InputError(
            f"data.folder is {str(folder)!r}, which lacks train-images-idx3-ubyte and "
            "train-labels-idx1-ubyte (plain or .gz). Point it at the folder that holds them."
        )
    return np.concatenate(images), np.concatenate(labels)


def _read_idx(path: Path, item_shape: tuple[int, ...]) -> NDArray[np.uint8]:
    dimensions = 1 + len(item_shape)
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, count, *shape = np.frombuffer(content, ">u4", 1 + dimensions).tolist()
        if magic != 0x800 + dimensions or tuple(shape) != item_shape:
            raise ValueError("its header is not that of 28×28 images or their labels")
        return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(count, *item_shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as an IDX file: {error}. Download it again.") from None
