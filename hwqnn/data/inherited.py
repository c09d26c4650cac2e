"""Samples as a trained model reads them: through its preprocessing and labels, with nothing fitted."""

from dataclasses import replace

import numpy as np

from hwqnn.data.columns import encode
from hwqnn.data.dataset import Dataset, Samples
from hwqnn.data.label_column import LabelColumn
from hwqnn.data.labels import Labels
from hwqnn.data.preprocessing import Preprocessing
from hwqnn.data.splits import Parts
from hwqnn.data.table import Table
from hwqnn.errors import InputError

_NOTE = (
    "The columns, their scaling and the labels are those of the model in model.weights, whatever the data "
    "section says of them. Rows that it was trained on flatter its score."
)


def inherited_dataset(
    samples: Samples, parts: Parts, preprocessing: Preprocessing, labels: Labels
) -> Dataset:
    _check_labels(samples.labels, labels)
    cautions: list[str] = []
    parts = samples.without_false_rows(parts, cautions)
    table = _without_labels(samples).take(np.concatenate(parts))
    table = preprocessing.aligned(table, labels.columns)
    angles, unusual = preprocessing.new_angles(table, labels.columns)
    cautions += unusual
    values, _ = encode(preprocessing.columns, table, new=True)
    ends = np.cumsum([len(part) for part in parts[:-1]])
    notes = [*samples.table.notes, *samples.labels.notes, _NOTE]
    return samples.assembled(
        parts, np.split(angles, ends), np.split(values, ends), preprocessing, labels, notes, cautions
    )


def _without_labels(samples: Samples) -> Table:
    """So that columns without names line up wherever the label stands."""
    labels = {label.name for label in samples.labels.each} - set(samples.names)
    columns = {name: cells for name, cells in samples.table.columns.items() if name not in labels}
    return replace(samples.table, columns=columns)


def _check_labels(found: LabelColumn, trained: Labels) -> None:
    same_classes = found.classes == trained.classes or _texts(found.classes) == _texts(trained.classes)
    reordered = found.names != trained.columns and set(found.names) == set(trained.columns)
    if not same_classes or len(found.each) != len(trained.columns) or reordered:
        theirs = _described(trained.classes, trained.columns)
        ours = _described(found.classes, tuple(label.name for label in found.each))
        raise InputError(
            f"The model in model.weights predicts {theirs}, but the data has {ours}. Give it the same "
            "labels, or use `hwqnn apply` to predict other rows."
        )


def _texts(labels: tuple[object, ...]) -> list[str]:
    return [str(label) for label in labels]


def _described(classes: tuple[object, ...], columns: tuple[str, ...]) -> str:
    if classes:
        return f"the classes {', '.join(_texts(classes)):.200}"
    return f"the values of {', '.join(columns):.200}"
