"""The small data sets that scikit-learn installs."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from hwqnn.data.table import Table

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
