"""A job's data, split and turned into angles and targets."""

from dataclasses import dataclass, replace

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.data.columns import Column, fit_column, missing_cell
from hwqnn.data.label_column import LabelColumn, find_label, read_labels, rows_of_classes
from hwqnn.data.labels import Labels
from hwqnn.data.preprocessing import Preprocessing, fit_preprocessing
from hwqnn.data.sources import IMAGE_SOURCES, load_source
from hwqnn.data.spec import DataSpec
from hwqnn.data.splits import split_rows, split_sizes
from hwqnn.data.table import Table
from hwqnn.errors import InputError


@dataclass(frozen=True, eq=False)
class Split:
    rows: Floats  # angles, of shape (rows, features)
    targets: Floats  # of shape (rows, read-outs)

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Split
    validation: Split
    test: Split
    preprocessing: Preprocessing
    labels: Labels
    notes: tuple[str, ...] = ()  # what was dropped or filled in, for the user to read

    @property
    def features(self) -> int:
        return self.preprocessing.features

    @property
    def readouts(self) -> int:
        return self.labels.readouts


def load_dataset(spec: DataSpec, seed: int) -> Dataset:
    table, spec = load_source(spec)
    label = find_label(table, spec.label)
    declared = tuple(table.find(name, "data.categorical") for name in spec.categorical)
    table = replace(table, categorical=table.categorical + declared)
    ignored = {table.find(name, "data.ignore") for name in spec.ignore}
    names = [name for name in table.columns if name != label and name not in ignored]
    if spec.classes:
        table = table.take(rows_of_classes(table, label, spec.classes))
    table, notes = treat_missing(table, names, label, spec.missing)
    sizes = split_sizes(spec, len(table))
    labels = read_labels(table, label, spec)
    if spec.train is None and sum(sizes) < len(table):
        notes.append(f"Used {sum(sizes):,} of {len(table):,} rows; data.train and data.test can raise that.")
    dataset = assemble(table, names, labels, split_rows(labels.strata, sizes, seed), spec)
    return replace(dataset, notes=(*notes, *dataset.notes))


def treat_missing(table: Table, names: list[str], label: str, treatment: str) -> tuple[Table, list[str]]:
    """The rows to keep, and what was done. A missing label is never filled in."""
    columns = [*(name for name in names if not table.blanks(name).all()), label]  # the rest are constant
    blanks = np.column_stack([table.blanks(name) for name in columns])
    if treatment == "error" and blanks.any():
        row, column = np.argwhere(blanks)[0]
        fix = f"Fill in the {blanks.sum():,} missing cell(s), or set data.missing to drop or impute."
        raise missing_cell(table, row, columns[column], fix)
    dropped = np.asarray(blanks.any(axis=1)) if treatment == "drop" else blanks[:, -1]
    notes = []
    if dropped.all():
        emptiest = columns[blanks.sum(axis=0).argmax()]
        raise InputError(f"Every row of {table.origin} lacks a value, most often in column {emptiest!r}.")
    if dropped.any():
        notes.append(f"Dropped {dropped.sum():,} of {len(table):,} rows for a missing value.")
    if filled := blanks[~dropped].sum():
        notes.append(f"Filled {filled:,} missing cell(s) with the training rows' median or commonest value.")
    return table.take(~dropped), notes


def assemble(
    table: Table, names: list[str], labels: LabelColumn, parts: tuple[Ints, Ints, Ints], spec: DataSpec
) -> Dataset:
    """Fit on the first of `parts`, the training rows, and transform all three."""
    training = table.take(parts[0])
    if spec.source in IMAGE_SOURCES:  # an image keeps its blank corners, and so its size
        fitted: dict[str, Column | None] = {name: Column(name=name) for name in names}
    else:
        fitted = {name: fit_column(name, table, training, spec.missing == "impute") for name in names}
    columns = tuple(column for column in fitted.values() if column)
    if not columns:
        raise InputError(
            f"No column of {table.origin} but the label varies over its {len(training)} training rows."
        )
    constant = ", ".join(name for name, column in fitted.items() if not column)
    notes = [f"Left out, as empty or constant over the training rows: {constant:.300}."] if constant else []
    if counts := ", ".join(f"{c.name} ({len(c.categories)})" for c in columns if c.categories):
        notes.append(f"Read as categories: {counts:.300}.")
    codes = labels.fit(parts[0])
    preprocessing = fit_preprocessing(columns, training, spec, codes.readouts)
    train, validation, test = (
        Split(preprocessing.angles(table.take(part)), codes.targets(labels.values[part])) for part in parts
    )
    return Dataset(train, validation, test, preprocessing, codes, tuple(notes))
