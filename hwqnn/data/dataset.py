"""A job's data, split and turned into angles and targets."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.data.columns import Column, checked_numbers, encode, fit_column, missing_cell
from hwqnn.data.dates import TimeOrder, time_order
from hwqnn.data.label_column import LabelColumn, find_labels, read_labels
from hwqnn.data.labels import Labels
from hwqnn.data.preprocessing import Preprocessing, check_width, fit_preprocessing, for_own_circuit
from hwqnn.data.screening import misleading_columns, summary_rows, tame_range, wild_limits
from hwqnn.data.selection import kept_rows, totals_note
from hwqnn.data.sources import IMAGE_SOURCES, NAMED_SOURCES, load_source
from hwqnn.data.spec import DataSpec
from hwqnn.data.splits import (
    Parts,
    row_count,
    split_by_time,
    split_rows,
    split_sizes,
    time_fold,
    validation_fold,
)
from hwqnn.data.table import Table
from hwqnn.errors import InputError

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False)
class Split:
    rows: Floats  # angles, of shape (rows, features)
    targets: Floats  # of shape (rows, read-outs)
    weights: Floats | None = None  # how much each row counts, where they differ
    columns: Floats | None = None  # the encoded columns before any PCA, for classical baselines; not stored
    times: Ints | None = None  # each row's place in time, where the split is by time

    def __len__(self) -> int:
        return self.rows.shape[-2]  # an ensemble's members may each have their own, on a first axis

    def take(self, rows: Ints) -> "Split":
        weights, columns = (None if part is None else part[rows] for part in (self.weights, self.columns))
        times = None if self.times is None else self.times[rows]
        return Split(self.rows[rows], self.targets[rows], weights, columns, times)


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Split
    validation: Split
    test: Split
    preprocessing: Preprocessing
    labels: Labels
    notes: tuple[str, ...] = ()  # what was dropped or filled in, for the user to read
    cautions: tuple[str, ...] = ()  # those of the notes that tell what screening changed unasked
    source_rows: dict[str, Ints] | None = None  # by split, each row's number in its file or array
    time_order: str | None = None  # by what the rows were split in time

    @property
    def features(self) -> int:
        return self.preprocessing.features

    @property
    def readouts(self) -> int:
        return self.labels.readouts

    @property
    def scores_every_row(self) -> bool:
        """Whether nothing is trained, so that the training rows are only the test rows again."""
        return np.array_equal(self.train.rows, self.test.rows)


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled rows, before any split."""

    table: Table
    names: list[str]  # the columns to learn from
    labels: LabelColumn
    spec: DataSpec
    weights: Floats | None = None  # of the rows

    def split(self, seed: int, *, training: bool = True, every_row: bool = False) -> Parts:
        """The training, validation and test rows. `data.seed`, if it is set, replaces `seed`.

        Without `training`, all rows are test rows unless the job sets some apart. They then stand in for the
        training rows too. With `every_row`, as in `fit`, all that is not set apart is trained on.
        """
        spec, from_test = self.spec, self.table.from_test
        pool = np.arange(len(self.table)) if from_test is None else np.flatnonzero(~from_test)
        if not training and spec.test is None and spec.train is None and from_test is None:
            return pool, pool[:0], pool
        sizes = split_sizes(spec, len(pool), every_row=every_row, tests=from_test is None)
        if self.time_order:
            train, validation, test = split_by_time(self.time_order.ranks[pool], sizes, self._seed(seed))
        else:
            groups = None if self.groups is None else self.groups[pool]
            train, validation, test = split_rows(self.labels.strata[pool], sizes, self._seed(seed), groups)
        return pool[train], pool[validation], pool[test] if from_test is None else self._own_test_rows(seed)

    def _own_test_rows(self, seed: int) -> Ints:
        """Those of a test file or an archive's test arrays, or as many of them as `data.test` asks for."""
        assert self.table.from_test is not None
        rows = np.flatnonzero(self.table.from_test)
        count = row_count(self.spec.test, len(rows))
        if count > len(rows):
            raise InputError(f"data.test is {count:,}, but {self.table.origin} has {len(rows):,} test rows.")
        if count in (0, len(rows)):
            return rows
        return rows[split_rows(self.labels.strata[rows], (len(rows), 0, count), self._seed(seed))[2]]

    def fold(self, parts: Parts, seed: int, index: int) -> Parts:
        """A fold of the rows that are not test rows in `parts`, with its held-out rows last."""
        if self.table.from_test is not None:  # even those that are not in use
            parts = parts[0], parts[1], np.flatnonzero(self.table.from_test)
        if self.time_order:
            return time_fold(self.time_order.ranks, parts, self._seed(seed), index)
        return validation_fold(self.labels.strata, parts, self._seed(seed), index, self.groups)

    @cached_property
    def time_order(self) -> TimeOrder | None:
        return time_order(self.table, self.spec, [label.name for label in self.labels.each])

    def _seed(self, seed: int) -> int:
        return seed if self.spec.seed is None else self.spec.seed

    @cached_property
    def groups(self) -> Ints | None:
        """Each row's group, numbered in the order in which they first come."""
        if self.spec.group is None:
            return None
        name = self.table.find(self.spec.group, "data.group")
        texts = self.table.texts(name)
        if (texts == "").any():
            raise missing_cell(self.table, int((texts == "").argmax()), name)
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        return np.array([numbers[text] for text in texts])

    def dataset(
        self,
        parts: Parts,
        like: Preprocessing | None = None,
        inputs: int | None = None,
        *,
        linear: bool = False,
    ) -> Dataset:
        """Fit on the first of `parts`, the training rows, and transform all three.

        Args:
            parts: From `split` or `fold`.
            like: Fixes the columns and the number of features, so that a fold fits a circuit compiled before.
            inputs: The number of inputs of a user's own circuit, which gets no needless PCA or scaling.
            linear: Whether the model learns its own mix of the columns, and so gets them all.
        """
        notes = [*self.table.notes, *self.labels.notes]
        if self.spec.train is None and (taken := sum(map(len, parts))) < len(self.table):
            notes.append(
                f"Used {taken:,} of {len(self.table):,} rows; data.train and data.test can raise that."
            )
        if self.groups is not None and self.table.test_origin:
            shared = len(np.intersect1d(self.groups[parts[0]], self.groups[parts[2]]))
            if shared:
                notes.append(f"{shared:,} group(s) have rows in both files, which flatters the test score.")
        cautions: list[str] = []
        parts = self.without_false_rows(parts, cautions)
        training, used = self.table.take(parts[0]), self.table.take(np.concatenate(parts))
        columns = self._columns(training, inputs, notes, cautions)
        labels = self.labels.fit(parts[0])
        if like is not None:
            refitted = {column.name: column for column in columns}
            columns = tuple(refitted.get(column.name, column) for column in like.columns)
        spec, width = self.spec, sum(column.width for column in columns)
        check_width(used, width)
        if self.spec.source in IMAGE_SOURCES and spec.standardize is None and not linear:
            spec = spec.model_copy(update={"standardize": False})  # the border's pixels are nearly constant
        if inputs is not None:
            spec, changes = for_own_circuit(spec, width, inputs)
            notes += changes
        if self._is_screened and spec.scaling != "none":
            columns = tuple(self._with_limits(column, used, len(training)) for column in columns)
        values, tamed = encode(columns, used)
        cautions += tamed
        count = like.features if like else None
        preprocessing = fit_preprocessing(
            columns, training, values[: len(training)], spec, labels, count=count, linear=linear
        )
        blocks = np.split(values, np.cumsum([len(part) for part in parts[:-1]]))
        angles = [preprocessing.transform(block) for block in blocks]
        return self.assembled(parts, angles, blocks, preprocessing, labels, notes, cautions)

    def assembled(
        self,
        parts: Parts,
        angles: list[Floats],
        columns: list[Floats],
        preprocessing: Preprocessing,
        labels: Labels,
        notes: list[str],
        cautions: list[str],
    ) -> Dataset:
        """The rows of `parts` as a data set, given each part's angles and encoded columns."""
        order = self.time_order
        train, validation, test = (
            Split(
                rows,
                labels.targets(self.labels.values[part]),
                None if self.weights is None else self.weights[part],
                encoded,
                order.ranks[part] if order else None,
            )
            for part, rows, encoded in zip(parts, angles, columns, strict=True)
        )
        numbers = {name: self.table.row_numbers[part] for name, part in zip(SPLITS, parts, strict=True)}
        data = Dataset(
            train, validation, test, preprocessing, labels, (*notes, *cautions), tuple(cautions), numbers
        )
        if not order:
            return data
        told = data.notes
        if len(validation) or (len(test) and not data.scores_every_row and self.table.from_test is None):
            told += (f"Split in time by {order.by}: the earlier rows train. data.split can change that.",)
        return replace(data, notes=told, time_order=order.by)

    @property
    def _is_screened(self) -> bool:
        """The built-in sets are clean, and stay as they were published."""
        return self.table.origin not in NAMED_SOURCES

    @cached_property
    def _kept(self) -> set[str]:
        labels = [label.name for label in self.labels.each]  # from Python, they are no columns of the table
        return {name if name in labels else self.table.find(name, "data.keep") for name in self.spec.keep}

    @cached_property
    def _totals(self) -> list[int]:
        return summary_rows(self.table)

    @cached_property
    def misleading(self) -> dict[str, str]:
        """The columns that are left out though the job does not ignore them, each with the reason."""
        if not self._is_screened:
            return {}
        table, labels = self.table, self.labels
        if self._totals or table.from_test is not None:  # a test file's counter starts again
            rest = np.arange(len(table)) if table.from_test is None else np.flatnonzero(~table.from_test)
            rest = np.setdiff1d(rest, self._totals)
            table, labels = table.take(rest), replace(labels, values=labels.values[rest])
        found = misleading_columns(table, self.names, labels)
        return {name: reason for name, reason in found.items() if name not in self._kept}

    def without_false_rows(self, parts: Parts, notes: list[str]) -> Parts:
        """Leave out totals that came from Python, and the rows whose regression target is wild."""
        if not self._is_screened:
            return parts
        values = self.labels.values
        false = np.zeros(len(values), bool)
        totals = self._totals
        if totals and (not self.labels.classes or np.isin(values[totals], np.delete(values, totals)).all()):
            false[totals] = True
            notes.append(totals_note(self.table, totals))
        for label in self.labels.each:
            if label.classes or label.name in self._kept:
                continue
            values = label.values
            low, high = tame_range(values[~false])
            if (wild := ~false & ((values < low) | (values > high))).any():
                row = int(wild.argmax())
                notes.append(
                    f"{self.table.place(row, label.name)} holds {values[row]:g}, far from the other "
                    f"labels. Left out {wild.sum():,} such row(s); data.keep can name the column."
                )
                false |= wild
        train, validation, test = (part if false[part].all() else part[~false[part]] for part in parts)
        return train, validation, test

    def _columns(
        self, training: Table, inputs: int | None, notes: list[str], cautions: list[str]
    ) -> tuple[Column, ...]:
        if self.spec.source in IMAGE_SOURCES:  # an image keeps its blank corners, and so its size
            return tuple(Column(name=name) for name in self.names)
        misleading = {} if inputs == len(self.names) else self.misleading
        if listed := ", ".join(f"{name!r} ({reason})" for name, reason in misleading.items()):
            cautions.append(f"Left out {listed:.300}. data.keep can bring a column back.")
        impute = self.spec.missing == "impute"
        fitted, width = {}, 0
        for name in (name for name in self.names if name not in misleading):
            fitted[name] = column = fit_column(name, self.table, training, impute)
            width += column.width if column else 0
            check_width(training, width)
        if inputs == len(fitted):  # a constant is an input like any other
            for name in fitted:
                fitted[name] = fitted[name] or Column(name=name)
        columns = tuple(column for column in fitted.values() if column)
        if not columns:
            raise InputError(
                f"No column of {training.origin} but the label varies over its {len(training)} training rows."
            )
        if constant := ", ".join(name for name, column in fitted.items() if not column):
            notes.append(f"Left out, as empty or constant over the training rows: {constant:.300}.")
        if counts := ", ".join(f"{c.name} ({len(c.categories)})" for c in columns if c.categories):
            notes.append(f"Read as categories: {counts:.300}.")
        return columns

    def _with_limits(self, column: Column, used: Table, training_rows: int) -> Column:
        if column.categories or column.name in self._kept:
            return column
        values = checked_numbers(used, column.name)
        return column.model_copy(update={"wild": wild_limits(values[:training_rows], values)})


def load_samples(spec: DataSpec) -> Samples:
    return samples_of(*load_source(spec))


def samples_of(table: Table, spec: DataSpec) -> Samples:
    """The rows of a table that a job keeps, with their labels."""
    labels = find_labels(table, spec.label)
    table, names = kept_rows(table, spec, labels)
    return Samples(table, names, read_labels(table, labels, spec), spec)
