"""A job's data, split and turned into angles and targets."""

from dataclasses import dataclass

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.data.builtin import BUILTIN, LABEL, builtin_table
from hwqnn.data.columns import Column
from hwqnn.data.labels import Labels
from hwqnn.data.preprocessing import Preprocessing, fit_preprocessing
from hwqnn.data.spec import DataSpec
from hwqnn.data.splits import split_rows, split_sizes, value_strata
from hwqnn.errors import InputError, suggestion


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
    if spec.source not in BUILTIN:
        raise InputError(
            f"data.source is {spec.source!r}, which is unknown.{suggestion(spec.source, BUILTIN)}"
        )
    table = builtin_table(spec.source)
    if spec.source == "digits" and spec.standardize is None:
        spec = spec.model_copy(update={"standardize": False})
    if spec.classes:
        table = table.take(np.isin(table.numbers(LABEL), spec.classes))
    values = table.numbers(LABEL)
    regression = spec.source == "diabetes"
    parts = split_rows(value_strata(values) if regression else values, split_sizes(spec, len(table)), seed)
    if regression:
        labels = Labels.for_regression(values[parts[0]], LABEL)
    else:
        classes, values = np.unique(values.astype(int), return_inverse=True)
        labels = Labels(task="classification", name=LABEL, classes=classes.tolist())
    columns = tuple(Column(name=name) for name in table.columns if name != LABEL)
    preprocessing = fit_preprocessing(columns, table.take(parts[0]), spec, labels.readouts)
    train, validation, test = (
        Split(preprocessing.angles(table.take(part)), labels.targets(values[part])) for part in parts
    )
    return Dataset(train, validation, test, preprocessing, labels)
