"""The rows and columns of a table that a job keeps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwqnn.data.columns import filled_note, missing_cell
from hwqnn.data.delimited import Header
from hwqnn.data.files import read_table
from hwqnn.data.label_column import rows_of_classes
from hwqnn.data.screening import summary_rows, with_words
from hwqnn.data.spec import DataSpec
from hwqnn.data.table import Table, spelling_key
from hwqnn.errors import InputError


def kept_rows(table: Table, spec: DataSpec, labels: list[str]) -> tuple[Table, list[str]]:
    """The rows to use, with those of a test file at the end, and the columns to learn from."""
    table = without_totals(table)
    if table.from_test is not None and isinstance(spec.test, str):
        raise InputError(f"data.test is a file, but {table.origin} has test rows of its own. Remove it.")
    if isinstance(spec.test, str):
        header = Header(names=frozenset(map(spelling_key, table.columns if table.named else ())))
        if not table.named and spec.header is False:
            header = Header(present=False)
        test = without_totals(
            read_table(Path(spec.test).expanduser(), spec.decimal or table.decimal, header=header)
        )
        ignored = {table.find(name, "data.ignore") for name in spec.ignore}
        table = table.with_test_rows(test, [name for name in table.columns if name not in ignored])
    table, names = chosen_columns(table, spec, labels)
    if spec.classes:
        label = labels[0]
        table = table.take(rows_of_classes(table, label, spec.classes))
        table = replace(table, words=table.words | {label: {str(name) for name in spec.classes}})
    table = _treat_missing(table, names, labels, spec.missing)
    if table.from_test is not None and not table.from_test.any():
        raise InputError(f"No row of {table.test_origin} is left: each lacks a value, or has another label.")
    return table, names


def without_totals(table: Table) -> Table:
    if not (totals := summary_rows(table)):
        return table
    rest = table.take(np.delete(np.arange(len(table)), totals))
    return replace(rest, notes=(*table.notes, totals_note(table, totals)))


def totals_note(table: Table, rows: list[int]) -> str:
    numbers = ", ".join(map(str, table.row_numbers[rows]))
    return f"Left out row {numbers} of {table.origin}, as a total or a mean of the others."


def chosen_columns(table: Table, spec: DataSpec, labels: Sequence[str] = ()) -> tuple[Table, list[str]]:
    """The table with its categories marked, and the columns to learn from."""
    declared = tuple(table.find(name, "data.categorical") for name in spec.categorical)
    ignored = {table.find(name, "data.ignore") for name in spec.ignore}
    if spec.group is not None:
        ignored.add(table.find(spec.group, "data.group"))
    names = [name for name in table.columns if name not in ignored and name not in labels]
    table = with_words(replace(table, categorical=table.categorical + declared), names)
    if not spec.classes:
        table = with_words(table, list(labels), label=True)
    return table, names


def _treat_missing(table: Table, names: list[str], labels: list[str], treatment: str) -> Table:
    """The rows to keep, with notes of what was done. A missing label is never filled in."""
    gaps = {name: table.blanks(name) for name in (*names, *labels)}
    # An empty column is left out later.
    columns = [name for name in names if gaps[name].any() and not gaps[name].all()] + labels
    blanks = np.column_stack([gaps[name] for name in columns])
    if treatment == "error" and blanks.any():
        row, column = divmod(int(blanks.argmax()), len(columns))
        fix = f"Fill in the {blanks.sum():,} missing cell(s), or set data.missing to drop or impute."
        raise missing_cell(table, row, columns[column], fix)
    dropped = np.asarray((blanks if treatment == "drop" else blanks[:, -len(labels) :]).any(axis=1))
    notes = []
    if dropped.all():
        emptiest = columns[blanks.sum(axis=0).argmax()]
        raise InputError(f"Every row of {table.origin} lacks a value, most often in column {emptiest!r}.")
    if dropped.any():
        notes.append(f"Dropped {dropped.sum():,} of {len(table):,} rows for a missing value.")
    notes += filled_note(dict(zip(columns, blanks[~dropped].sum(axis=0).tolist(), strict=True)))
    return replace(table.take(~dropped) if dropped.any() else table, notes=(*table.notes, *notes))
