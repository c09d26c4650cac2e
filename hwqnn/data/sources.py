"""The table that `data.source` names: a built-in set, an image set or a file.

See docs/reference/data.md.
"""

import gzip
import zlib
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.arrays import generator
from hwqnn.data.delimited import Header
from hwqnn.data.files import read_table
from hwqnn.data.spec import DataSpec
from hwqnn.data.table import Table
from hwqnn.errors import HwqnnError, InputError, suggestion

LABEL = "target"

_CELL_MEASURES = (
    "radius,texture,perimeter,area,smoothness,compactness,concavity,concave points,symmetry,fractal dimension"
)
_WINE_MEASURES = (
    "alcohol malic_acid ash alcalinity_of_ash magnesium total_phenols flavanoids nonflavanoid_phenols "
    "proanthocyanins color_intensity hue od280/od315_of_diluted_wines proline"
)
# Each set's files, the lines above its numbers, and scikit-learn's names for its columns.
BUILTIN = {
    "breast_cancer": (
        ["breast_cancer.csv"],
        1,
        [
            form.format(name)
            for form in ("mean {}", "{} error", "worst {}")
            for name in _CELL_MEASURES.split(",")
        ],
    ),
    "diabetes": (
        ["diabetes_data_raw.csv.gz", "diabetes_target.csv.gz"],
        0,
        ["age", "sex", "bmi", "bp", *(f"s{number}" for number in range(1, 7))],
    ),
    "digits": (["digits.csv.gz"], 0, [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]),
    "iris": (
        ["iris.csv"],
        1,
        [f"{part} {side} (cm)" for part in ("sepal", "petal") for side in ("length", "width")],
    ),
    "wine": (["wine_data.csv"], 1, _WINE_MEASURES.split()),
}


def builtin_table(name: str) -> Table:
    """Reads scikit-learn's files directly, since importing it takes a second. A test holds the two equal."""
    files, skipped, names = BUILTIN[name]
    folder = Path(getattr(find_spec("sklearn"), "origin", "")).parent / "datasets" / "data"
    delimiter = None if name == "diabetes" else ","
    parts = [np.loadtxt(folder / file, delimiter=delimiter, skiprows=skipped, ndmin=2) for file in files]
    return Table.of_matrix(name, np.hstack(parts), [*names, LABEL])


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


# The radii that part the classes in two of Pérez-Salinas et al.'s problems.
RINGS = {"circle": [np.sqrt(2 / np.pi)], "annulus": [np.sqrt(0.8 - 2 / np.pi), np.sqrt(0.8)]}
_RING_POINTS = 4200


def ring_table(name: str) -> Table:
    """Always the same points, uniform on [−1, 1]². Their classes are numbered from the centre outwards."""
    points = generator(0, "rings").uniform(-1, 1, (_RING_POINTS, 2))
    classes = np.digitize(np.hypot(*points.T), RINGS[name])
    return Table.of_matrix(name, np.column_stack([points, classes]), ["x", "y", LABEL])


NAMED_SOURCES = (*BUILTIN, *RINGS, *OPENML_IDS)
IMAGE_SOURCES = ("digits", *OPENML_IDS)


def load_source(spec: DataSpec) -> tuple[Table, DataSpec]:
    """The table, and the settings with a named source's defaults filled in."""
    source = spec.source
    if source not in NAMED_SOURCES:
        path = Path(source).expanduser()
        if not path.suffix and not path.exists():
            hint = suggestion(path.name, NAMED_SOURCES) or f" Use a file, or {', '.join(NAMED_SOURCES)}."
            raise InputError(f"data.source is {source!r}, which is neither a data set nor a file.{hint}")
        return read_table(path, spec.decimal, header=Header(spec.header)), spec
    if source in OPENML_IDS:
        table = image_table(source, spec.folder)
    else:
        table = builtin_table(source) if source in BUILTIN else ring_table(source)
    return table, spec.model_copy(update={"label": LABEL if spec.label is None else spec.label})
