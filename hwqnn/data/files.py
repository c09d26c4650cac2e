"""Users' files and data frames, as tables.

See docs/reference/data.md.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from math import prod
from pathlib import Path
from sys import intern
from typing import IO, Any
from warnings import catch_warnings
from zipfile import BadZipFile, ZipFile
from zlib import error as DamagedStream

import numpy as np
from numpy.typing import NDArray

from hwqnn.data.delimited import Header, read_delimited, table_of_rows
from hwqnn.data.table import Table, check_size, distinct_names
from hwqnn.errors import InputError
from hwqnn.text_tables import Row

MAX_FILE_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 800_000_000
TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".test")
# An XML parser's errors are SyntaxErrors, and a part that a workbook lacks is a KeyError.
_UNREADABLE = (OSError, ValueError, EOFError, BadZipFile, DamagedStream, SyntaxError, KeyError)
_PART = re.compile(r"(?:^|_)(train|val|valid|validation|test)(?:_|$)", re.IGNORECASE)


def read_table(path: Path, decimal: str | None = None, *, header: Header | None = None) -> Table:
    """The table in a file. The decimal mark and the header are told from the file unless they are given."""
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Check the path.")
        _check_bytes(path, path.stat().st_size, MAX_FILE_BYTES)
        if suffix in TEXT_SUFFIXES:
            table = read_delimited(path, decimal, header or Header())
        elif suffix in (".xlsx", ".xlsm"):
            table = _workbook_table(path, decimal, header or Header())
        elif suffix in (".parquet", ".pq"):
            table = _parquet_table(path)
        elif suffix in (".npy", ".npz"):
            table = _numpy_table(path)
        else:
            raise InputError(
                f"{path} is not a .csv, .tsv, .xlsx, .parquet, .npy or .npz file. Save it as one."
            )
    except InputError:
        raise
    except _UNREADABLE as error:
        reason = "it is damaged or holds Python objects" if "pickle" in str(error) else f"{error!s:.200}"
        raise InputError(f"{path} cannot be read as a {suffix} file: {reason}.") from None
    if not len(table) or not table.columns:
        raise InputError(f"{path} has no rows.")
    return table


def _check_bytes(what: Path | str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{what} holds {size:,} bytes; the limit is {limit:,}. Use a sample.")


def _workbook_table(path: Path, decimal: str | None, header: Header) -> Table:
    """The first sheet that holds anything, with the values that its formulas had when it was saved."""
    import openpyxl

    with ZipFile(path) as archive:
        _check_bytes(f"{path}, unpacked,", sum(part.file_size for part in archive.infolist()), MAX_FILE_BYTES)
    # openpyxl warns of styles and extensions that it drops, none of which is data.
    with catch_warnings(action="ignore"), closing(openpyxl.load_workbook(path, True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store wrong ones
            widths = (len(cells) for _, cells in islice(_sheet_rows(sheet.values, 0, "."), 200))
            if width := max(widths, default=0):
                table = table_of_rows(str(path), _sheet_rows(sheet.values, width, decimal or "."), header)
                if len(book.worksheets) > 1:
                    table = replace(table, notes=(f"Read the sheet {sheet.title!r} alone.", *table.notes))
                return replace(table, decimal=decimal)
    raise InputError(f"{path} is empty.")


def _sheet_rows(values: Iterable[tuple[Any, ...]], width: int, decimal: str) -> Iterator[Row]:
    for number, row in enumerate(values, 1):
        cells = [
            str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell).strip()
            for cell in ("" if cell is None else cell for cell in row)
        ]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells + [""] * (width - len(cells))


def _parquet_table(path: Path) -> Table:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    check_size(str(path), about.num_rows, about.num_columns)
    size = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
    _check_bytes(f"{path}, unpacked,", size, MAX_UNPACKED_BYTES)
    # Repeated text stays one string, where a small file would otherwise unpack to gigabytes.
    leaves = [about.schema.column(index).path for index in range(about.num_columns)]
    with parquet.ParquetFile(path, read_dictionary=leaves) as file:
        table = frame_table(file.read(use_threads=False).to_pandas(use_threads=False), str(path))
    stored = about.schema.to_arrow_schema()
    declared = {field.name.strip() for field in stored if str(field.type).startswith("dictionary")}
    return replace(table, categorical=tuple(name for name in table.categorical if name in declared))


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
    return Table(
        origin, columns, np.arange(len(frame)), categorical=declared, index=_index_texts(frame.index)
    )


def _index_texts(index: Any) -> NDArray[Any] | None:
    """Of its level of dates, or else of its first level of text."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    texts = [level for level in levels if level.dtype.kind not in "iufb"]
    texts.sort(key=lambda level: not hasattr(level, "year"))
    return _cells(texts[0].astype(str).to_numpy(dtype=object)) if texts else None


def _numpy_table(path: Path) -> Table:
    """A matrix, a structured array, or an archive of columns and matrices such as X and y."""
    _check_numpy_size(path)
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
    parts = _archive_parts(arrays)
    if not parts:
        return _arrays_table(path, arrays)
    train, test = (
        _arrays_table(path, {column: arrays[name] for column, name in parts.pop(part).items()})
        for part in ("train", "test")
    )
    if train.columns.keys() != test.columns.keys():
        raise InputError(f"The training and test arrays of {path} differ in more than their number of rows.")
    unused = ", ".join(name for names in parts.values() for name in names.values())
    notes = (f"Left out {unused} of {path}; data.validation takes training rows.",) if unused else ()
    table = train.with_test_rows(test, [])
    return replace(table, row_numbers=np.arange(len(table)), notes=notes)


def _archive_parts(names: Collection[str]) -> dict[str, dict[str, str]]:
    """For an archive of train_images and test_images, or x_train and x_test: each part's arrays by column."""
    parts: dict[str, dict[str, str]] = {}
    for name in names:
        if not (found := _PART.search(name)):
            return {}
        parts.setdefault(found[1].lower(), {})[_PART.sub("_", name, 1).strip("_") or "x"] = name
    return parts if {"train", "test"} <= parts.keys() else {}


def _arrays_table(path: Path, arrays: dict[str, NDArray[Any]]) -> Table:
    """An image, or any other block of numbers in a row, gives a column for each of them."""
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    if len({shape[:1] for shape in shapes.values()}) != 1 or () in shapes.values():
        raise InputError(f"The arrays in {path} have shapes {shapes}; each needs one row for each sample.")
    named = [
        (name if prod(array.shape[1:]) == 1 else f"{name}_{index}", _cells(column))
        for name, array in arrays.items()
        for index, column in enumerate(array.reshape(len(array), -1).T)
    ]
    distinct_names([name for name, _ in named], str(path))
    return Table(str(path), dict(named), np.arange(len(named[0][1])))


def _check_numpy_size(path: Path) -> None:
    """From the arrays' headers, since a small archive can unpack to more than memory holds."""
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            with ZipFile(file) as archive:
                names = archive.namelist()
                arrays = {name.removesuffix(".npy"): _array_header(archive.open(name)) for name in names}
        else:
            file.seek(0)
            arrays = {"": _array_header(file)}
    rows, columns = 0, 0
    for part in [[*names.values()] for names in _archive_parts(arrays).values()] or [[*arrays]]:
        headers = [arrays[name] for name in part]
        rows += max((shape[0] for shape, _ in headers if shape), default=0)
        columns = max(columns, sum(prod(shape[1:]) * len(kind.names or [0]) for shape, kind in headers))
    check_size(str(path), rows, columns)
    size = sum(prod(shape) * kind.itemsize for shape, kind in arrays.values())
    _check_bytes(f"{path}, unpacked,", size, MAX_UNPACKED_BYTES)


def _array_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    first = np.lib.format.read_magic(file) == (1, 0)
    shape, _, kind = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
        file
    )
    return shape, kind


def _cells(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind in "iuf":
        return array.astype(np.float64, copy=False)
    text = np.frompyfunc(lambda cell: intern(str(cell).strip()), 1, 1)
    return text(array.astype(str) if array.dtype.kind == "S" else array)
