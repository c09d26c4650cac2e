"""The label column of a table, as classes or as a regression's values.

See docs/reference/data.md.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hwqnn.data.columns import categories_of, checked_numbers, holds_numbers
from hwqnn.data.labels import MAX_CLASSES, Labels
from hwqnn.data.spec import DataSpec, Label
from hwqnn.data.splits import value_strata
from hwqnn.data.table import Table, spelling_key
from hwqnn.errors import InputError

MOST_NUMBERED_CLASSES = 10  # with task: auto, more different numbers are classes only if they look like codes
_CLASS_NAME = re.compile(r"class|categor|species|digit|letter|type|kind", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class LabelColumn:
    name: str
    values: NDArray[Any]  # indices into `classes`, or a regression's values
    classes: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # of a regression's several targets, which are the columns of `values`

    @property
    def each(self) -> list["LabelColumn"]:
        """One for each target."""
        return [LabelColumn(name, self.values[:, index]) for index, name in enumerate(self.names)] or [self]

    @property
    def strata(self) -> NDArray[Any]:
        return self.values if self.classes else value_strata(self.each[0].values)

    def fit(self, train: NDArray[Any]) -> Labels:
        if not self.classes:
            return Labels.for_regression(self.values[train], self.name, self.names)
        counts = np.bincount(self.values[train], minlength=len(self.classes))
        if not counts.all():
            absent = counts.argmin()
            raise InputError(
                f"Class {self.classes[absent]!r} has {(self.values == absent).sum()} rows, and none is among "
                f"the {len(train)} training rows. Raise data.train, leave it out with data.classes, or for "
                "dated rows set data.split: random."
            )
        return Labels(task="classification", name=self.name, classes=self.classes)


def find_label(table: Table, label: str | int | None) -> str:
    """The label's column, given by name or by position."""
    names = list(table.columns)
    if label is None:
        raise InputError(
            f"data.label is missing. Name the column of {table.origin} to predict: {', '.join(names):.300}."
        )
    if isinstance(label, int) and str(label) not in names and -len(names) <= label < len(names):
        return names[label]
    return table.find(str(label), "data.label")


def find_labels(table: Table, label: str | int | tuple[str | int, ...] | None) -> list[str]:
    names = [find_label(table, each) for each in (label if isinstance(label, tuple) else [label])]
    if len(set(names)) < len(names):
        raise InputError(f"data.label names a column twice: {', '.join(names):.200}.")
    return names


def rows_of_classes(table: Table, name: str, classes: tuple[Label, ...]) -> NDArray[np.bool_]:
    texts, numbers = table.texts(name), table.numbers(name)
    folded = np.array([text.casefold() for text in texts], dtype=object)
    chosen = np.zeros(len(table), dtype=bool)
    for label in classes:
        if isinstance(label, bool):  # YAML reads yes and no as Booleans
            found = np.isin(folded, ["true", "yes", "on"] if label else ["false", "no", "off"])
        elif isinstance(label, str):
            found = texts == label if name in table.categorical else folded == label.casefold()
        else:
            found = numbers == label
        if not found.any():
            raise InputError(
                f"data.classes holds {label!r}, but no row of {table.origin} has that label. "
                f"Choose among {', '.join(sorted(set(texts))):.200}."
            )
        chosen |= found
    return chosen


def read_labels(table: Table, names: list[str], spec: DataSpec) -> LabelColumn:
    if len(names) > 1:
        if spec.task == "classification" or spec.classes:
            raise InputError("data.label lists several columns, which only a regression can predict.")
        values = np.column_stack([checked_numbers(table, name) for name in names])
        return LabelColumn(", ".join(names), values, names=tuple(names))
    name = names[0]
    classes: list[Any]
    notes = []
    # Labels such as <=50K and >50K only start like numbers.
    if spec.task == "regression" or (holds_numbers(table, name) and not np.isnan(table.numbers(name)).all()):
        numbers = checked_numbers(table, name)
        distinct, indices = np.unique(numbers, return_inverse=True)
        whole = (distinct == distinct.round()).all()
        few = len(distinct) <= (MOST_NUMBERED_CLASSES if whole else 2) or bool(spec.classes)
        if spec.task == "auto" and whole and not few and len(distinct) <= MAX_CLASSES:
            few = _are_codes(name, distinct, np.bincount(indices))
            notes.append(
                f"The label {name!r} takes {len(distinct)} whole numbers, and was read as "
                f"{'classes' if few else 'a regression'}. data.task can say otherwise."
            )
        if len(distinct) > 1 and (spec.task == "regression" or (spec.task == "auto" and not few)):
            return LabelColumn(name, numbers, notes=tuple(notes))
        classes = [int(number) if whole else number for number in distinct.tolist()]
    else:
        classes = list(categories_of(table, name))
        index = {label: position for position, label in enumerate(classes)}
        indices = np.array([index[text] for text in table.texts(name)])
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"The label {name!r} of {table.origin} takes {len(classes):,} different value(s); expected 2 to "
            f"{MAX_CLASSES} classes. Check data.label, select some with data.classes, or set data.task."
        )
    alone = np.bincount(indices)[indices] == 1
    if alone.any() and not spec.classes:
        row = int(alone.argmax())
        raise InputError(
            f"{table.place(row, name)} holds {classes[indices[row]]!r:.60}, a class of one row, as a "
            "typo would make. Correct it, or name the classes in data.classes."
        )
    return LabelColumn(name, indices, tuple(classes), tuple(notes))


def known_labels(table: Table, labels: Labels) -> tuple[NDArray[np.bool_], NDArray[Any]]:
    """The new rows that hold a label which the model knows, and those labels as `Labels.truth` gives them."""
    names = [name for name in map(table.match, labels.columns) if name]
    if len(names) < len(labels.columns):
        return np.zeros(len(table), bool), np.empty(0)
    if not labels.classes:
        values = np.column_stack([table.numbers(name) for name in names])
        known = np.asarray(np.isfinite(values).all(axis=1))
        return known, values[known] if labels.names else values[known, 0]
    texts, numbers = table.texts(names[0]), table.numbers(names[0])
    spelt = {text: spelling_key(text) for text in set(texts)}
    keys = np.array([spelt[text] for text in texts], object)
    indices = np.full(len(table), -1)
    for index, label in enumerate(labels.classes):
        indices[keys == spelling_key(str(label)) if isinstance(label, str | bool) else numbers == label] = (
            index
        )
    for index, label in enumerate(labels.classes):  # classes may differ by spelling alone
        indices[texts == str(label)] = index
    return indices >= 0, indices[indices >= 0]


def _are_codes(name: str, distinct: NDArray[Any], counts: NDArray[Any]) -> bool:
    """Classes are called so, or are numbered from 0 or 1 and about equally common, as a count never is."""
    if counts.min() < 2:
        return False
    numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    return bool(_CLASS_NAME.search(name) or (numbered and 4 * counts.min() >= counts.mean()))
