"""Users' files and data frames, as tables."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from hwqnn.data.delimited import read_delimited
from hwqnn.data.table import Table, distinct_names
from hwqnn.errors import InputError

MAX_FILE_BYTES = 200_000_000
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data")


def read_table(path: Path, decimal: str | None = None) -> Table:
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(f"{path} holds {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Use a sample.")
        if suffix in TEXT_SUFFIXES:
            table = read_delimited(path, decimal)
        elif suffix in (".parquet", ".pq"):
            import pandas

            table = frame_table(pandas.read_parquet(path), str(path))
        elif suffix in (".npy", ".npz"):
            table = _numpy_table(path)
        else:
            raise InputError(f"{path} is not a .csv, .tsv, .parquet, .npy or .npz file. Save it as one.")
    except InputError:
        raise
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        reason = "it is damaged or holds Python objects" if "pickle" in str(error) else f"{error!s:.200}"
        raise InputError(f"{path} cannot be read as a {suffix} file: {reason}.") from None
    if not len(table) or not table.columns:
        raise InputError(f"{path} has no rows.")
    return table


def frame_table(frame: Any, origin: str) -> Table:
    """A pandas data frame. Its categorical and Boolean columns become text, and so categories."""
    names = distinct_names([str(name).strip() for name in frame.columns], origin)
    columns = {}
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if series.dtype.kind in "iuf":
            columns[name] = series.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            columns[name] = np.where(series.isna(), "", _cells(series.to_numpy(dtype=object)))
    declared = tuple(name for name, dtype in zip(names, frame.dtypes, strict=True) if dtype == "category")
    return Table(origin, columns, np.arange(len(frame)), categorical=declared)


def _numpy_table(path: Path) -> Table:
    """A matrix, a structured array, or an archive of columns and matrices such as X and y."""
    loaded = np.load(path, allow_pickle=False)
    if not isinstance(loaded, np.ndarray):
        with loaded:
            arrays = dict(loaded)
    elif loaded.dtype.names:
        arrays = {name: loaded[name] for name in loaded.dtype.names}
    elif loaded.ndim == 2:
        return Table.of_matrix(str(path), _cells(loaded))
    else:
        raise InputError(f"{path} has shape {loaded.shape}; expected (rows, columns).")
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    if len({shape[:1] for shape in shapes.values()}) != 1 or {*map(len, shapes.values())} - {1, 2}:
        raise InputError(f"The arrays in {path} have shapes {shapes}; each needs one row for each sample.")
    named = [
        (name if array[0].size == 1 else f"{name}_{index}", _cells(column))
        for name, array in arrays.items()
        for index, column in enumerate(array.reshape(len(array), -1).T)
    ]
    distinct_names([name for name, _ in named], str(path))
    return Table(str(path), dict(named), np.arange(len(named[0][1])))


def _cells(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "iuf":
        return array.astype(np.float64)
    return np.frompyfunc(lambda cell: str(cell).strip(), 1, 1)(
        array.astype(str) if array.dtype.kind == "S" else array
    )
