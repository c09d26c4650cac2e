"""From a table's columns to angles: scaling and PCA, fitted on the training rows alone.

See docs/reference/data.md.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from hwqnn.arrays import Floats
from hwqnn.data.columns import Column, encode
from hwqnn.data.delimited import Header
from hwqnn.data.files import read_table
from hwqnn.data.labels import Labels
from hwqnn.data.spec import DataSpec
from hwqnn.data.table import MAX_COLUMNS, Table, spelling_key
from hwqnn.errors import InputError
from hwqnn.spec import Spec
from hwqnn.text_tables import decimal_mark

MAX_FEATURES = 1_000
MAX_USED_CELLS = 50_000_000
# Under the linear encoding, in standard scores.
_LINEAR_PEAK = 6.0  # the largest on the training rows, since a rarely lit pixel would wrap the angles
_LINEAR_MARGIN = 3.0  # how far past the training rows a row is followed, so that it still ranks beyond them
_LINEAR_FAR = 10.0  # so far past them, a cell is likelier a mistake than a long tail, and the user is told

# With features: auto.
FEWEST_FEATURES = 4  # one for each qubit of the default model
MOST_FEATURES = 10  # columns that are independent need many components, and each one deepens the circuit
KEPT_VARIANCE = 0.75  # between those limits: most of it, without the long tail of faint components
# Each upload turns by the feature again, so small angles train best; a regression wants them nearly linear.
DEFAULT_SPREAD = {"classification": 0.5, "regression": 0.3}


class Preprocessing(Spec):
    """angles = (encoded columns − centre) · matrix + offset, in plain numbers."""

    header: tuple[str, ...]
    """Every column of the training table in order, to line up a table that has no names."""
    named: bool
    columns: tuple[Column, ...]
    centre: tuple[float, ...]
    matrix: tuple[tuple[float, ...], ...]
    scale: tuple[float, ...] = ()
    """In place of a matrix that would be diagonal, its diagonal."""
    offset: tuple[float, ...]
    linear: bool = False
    """Whether the features feed a trained linear map. They are then standard scores, and not yet angles."""
    ranges: tuple[tuple[float, float], ...]
    """The lowest and highest angle of each feature on the training rows."""
    fitted_on_training_rows: bool
    """Whether the map depends on the training rows, which the generalization bounds assume it does not."""
    decimal: Annotated[str, Field(pattern="^[.,]$")] | None = None
    """The training file's decimal mark, for new rows that do not show their own."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        width = sum(column.width for column in self.columns)
        lengths = {len(self.scale)} if self.scale else {*map(len, self.matrix)}
        if not width == len(self.centre) == len(self.scale or self.matrix) or lengths != {self.features}:
            raise ValueError("columns, centre, matrix and offset do not fit together.")
        if len(self.ranges) != self.features:
            raise ValueError("there is not one range for each feature.")
        return self

    @property
    def features(self) -> int:
        return len(self.offset)

    def aligned(self, table: Table, label: str | tuple[str, ...]) -> Table:
        """New rows under the training table's names: by position, if either table has none."""
        if table.named and self.named:
            return table
        labels = (label,) if isinstance(label, str) else label
        for header in (self.header, tuple(name for name in self.header if name not in labels)):
            if len(header) == len(table.columns):
                return replace(table, columns=dict(zip(header, table.columns.values(), strict=True)))
        raise InputError(
            f"{table.origin} has {len(table.columns)} columns. Without names on both sides they are matched "
            f"by position, so it needs the training table's {len(self.header)}, or all of them but the label."
        )

    def transform(self, values: Floats) -> Floats:
        """Angles, from encoded columns."""
        features = self._mapped(values)
        if not self.linear:
            return features
        low, high = np.transpose(self.ranges)
        return features.clip(low - _LINEAR_MARGIN, high + _LINEAR_MARGIN)

    def _mapped(self, values: Floats) -> Floats:
        centred = values - self.centre
        return (centred * self.scale if self.scale else centred @ np.array(self.matrix)) + self.offset

    def read(self, path: Path, *, decimal: str | None = None) -> Table:
        """A file of new rows, read as the training table was unless `decimal` or the file says otherwise."""
        header = Header(
            names=frozenset(map(spelling_key, self.header if self.named else ())),
            categories=frozenset(spelling_key(text) for column in self.columns for text in column.categories),
        )
        table = read_table(path, decimal or self.decimal, header=header)
        if decimal or not self.decimal:
            return table
        names = [table.match(column.name) for column in self.columns if not column.categories]
        texts = (table.columns[name] for name in (filter(None, names) if all(names) else table.columns))
        shown = {decimal_mark(cells[:1_000]) for cells in texts if cells.dtype == object} - {None}
        return replace(table, decimal=shown.pop()) if len(shown) == 1 else table

    def new_angles(self, table: Table, label: str | tuple[str, ...]) -> tuple[Floats, list[str]]:
        """The angles of new rows, and notes for the user. Rows that would mean nothing are refused.

        Args:
            table: The rows, with or without the label's column.
            label: That column's name in the training table, or those of several.
        """
        table = self.aligned(table, label)
        values, notes = encode(self.columns, table, new=True)
        angles = self._mapped(values)
        low, high = np.transpose(self.ranges)
        beyond = np.maximum(low - angles, angles - high)
        far = beyond > (_LINEAR_FAR if self.linear else np.pi)
        if not far.any():
            return self.transform(values), notes
        refused = far
        if self.linear:  # a long tail gives the odd far cell; other units give many, or a very far one
            in_most = (far.mean(axis=0) > 0.5) & (len(far) > 2) | (far.mean(axis=1, keepdims=True) > 0.5)
            sparse = np.minimum(-low, high) < 0.1 * (high - low)  # as a rarely lit pixel, which has no scale
            refused = far & ~sparse & (in_most | (beyond > 20 * (high - low)))
        if refused.any():
            raise InputError(
                f"{self._worst_cell(table, values, refused)}, so far from the training rows that its angle "
                "wraps round. Check its units, or remove the row."
            )
        notes.append(
            f"{self._worst_cell(table, values, far)}, far from the training rows. "
            f"{far.any(axis=1).sum():,} such row(s) were read as if just beyond them."
        )
        return self.transform(values), notes

    def _worst_cell(self, table: Table, values: Floats, far: NDArray[np.bool_]) -> str:
        """The cell that does most to put the first far feature where it is."""
        row, index = divmod(int(far.argmax()), self.features)
        if not self.scale:
            index = int(np.abs((values[row] - self.centre) * np.array(self.matrix)[:, index]).argmax())
        owner = [column.name for column in self.columns for _ in range(column.width)][index]
        name = table.match(owner) or owner
        return f"{table.place(row, name)} holds {table.texts(name)[row]!s:.60}"


def check_width(rows: Table, width: int) -> None:
    """Refuse a table whose `width` columns, with one for each category, would not fit in memory."""
    if width > MAX_COLUMNS:
        raise InputError(
            f"With one for each category, {rows.origin} has over {MAX_COLUMNS:,} columns, the limit. "
            "List some under data.ignore."
        )
    if len(rows) * width > MAX_USED_CELLS:
        raise InputError(
            f"The {len(rows):,} rows in use of {rows.origin} make over {MAX_USED_CELLS:,} numbers, which is "
            "the limit. Lower data.train, or list columns under data.ignore."
        )


def for_own_circuit(spec: DataSpec, width: int, inputs: int) -> tuple[DataSpec, list[str]]:
    """Settings that give a user's circuit its inputs from `width` columns, and a note of any PCA."""
    if width < inputs:
        raise InputError(
            f"The circuit takes {inputs} inputs, but the data has only {width} column(s) to learn from."
        )
    features = width if spec.features == "all" else spec.features
    if features not in ("auto", inputs):
        raise InputError(
            f"The circuit takes {inputs} inputs, but data.features gives {features}. Leave data.features out."
        )
    if width == inputs and spec.features in ("auto", "all"):
        rescaled = spec.scaling != "auto" or spec.spread != "auto" or spec.standardize
        return spec.model_copy(
            update={"features": "all", "scaling": spec.scaling if rescaled else "none"}
        ), []
    done = "" if spec.scaling == "none" else ", rescaled to angles"
    note = (
        f"The circuit's {inputs} input(s) are principal components of {width} columns{done}. To pass columns "
        "as they are, keep one for each input and leave out data.features."
    )
    return spec.model_copy(update={"features": inputs}), [note]


def fit_preprocessing(
    columns: tuple[Column, ...],
    train: Table,
    values: Floats,
    spec: DataSpec,
    labels: Labels,
    *,
    count: int | None = None,
    linear: bool = False,
) -> Preprocessing:
    """The map for the training rows, whose encoded columns are `values`.

    `count` fixes the number of features. `linear` is for a model that learns its own mix of the columns.
    """
    standardize = spec.scaling != "none" if spec.standardize is None else spec.standardize
    reduced = spec.features != "all" and not (linear and spec.features == "auto")
    untouched = not reduced and spec.scaling == "none" and not standardize
    standard_scores = linear and spec.scaling in ("auto", "centred") and spec.spread == "auto"
    asked = spec.features if reduced else values.shape[1]
    if (reduced or not linear) and isinstance(asked, int) and asked > MAX_FEATURES:
        raise InputError(f"data.features gives {asked:,} features; the limit is {MAX_FEATURES:,}. Use fewer.")
    centre = np.zeros(values.shape[1]) if untouched else values.mean(axis=0)
    varies = np.ptp(values, axis=0) > 0
    scale = np.ones(len(centre))
    if standardize:
        # Categories stay 0 or 1: standardizing would make the rarest the loudest.
        numeric = varies & np.repeat([not c.categories for c in columns], [c.width for c in columns])
        spreads = _deviation(values)
        if linear:
            spreads = np.maximum(spreads, np.abs(values - centre).max(axis=0) / _LINEAR_PEAK)
        scale[numeric] = 1 / spreads[numeric]
    if reduced:
        matrix = scale[:, None] * _components(
            (values - centre) * scale * varies, spec, labels.readouts, count
        )
        features = (values - centre) @ matrix
    else:
        features = (values - centre) * scale
    if standard_scores:  # components, and columns in their own units, keep their relative sizes
        spec = spec.model_copy(update={"spread": 1.0} if reduced or not standardize else {"scaling": "none"})
    stretch, offset = _stretch(features, spec, labels)
    angles = features * stretch + offset
    return Preprocessing(
        header=tuple(train.columns),
        named=train.named,
        decimal=train.decimal,
        columns=columns,
        centre=tuple(centre.tolist()),
        matrix=(matrix * stretch).tolist() if reduced else (),
        scale=() if reduced else (scale * stretch).tolist(),
        offset=offset.tolist(),
        linear=standard_scores,
        ranges=tuple(zip(angles.min(axis=0).tolist(), angles.max(axis=0).tolist(), strict=True)),
        fitted_on_training_rows=not untouched or any(c.categories or c.fill is not None for c in columns),
    )


def _deviation(values: Floats) -> Floats:
    """Each column's standard deviation, in a power of two that keeps the squares from underflowing."""
    unit = np.ldexp(1.0, np.frexp(np.abs(values).max(axis=0))[1])
    return (values / unit).std(axis=0) * unit


def _singular(centred: Floats) -> tuple[Floats, Floats]:
    """The singular values, as shares of the largest, and the right singular vectors as rows."""
    if min(centred.shape) <= 500:
        _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
        return lengths / (lengths[0] or 1.0), axes
    # The smaller Gram matrix is many times faster, and loses only directions too faint to be used.
    centred = centred / np.abs(centred).max()
    wide = len(centred) < centred.shape[1]
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(squares > 1e-12 * squares[-1])[::-1]
    lengths, axes = np.sqrt(squares[kept]), vectors[:, kept[:MAX_FEATURES]].T
    return lengths / lengths[0], axes @ centred / lengths[:MAX_FEATURES, None] if wide else axes


def _components(centred: Floats, spec: DataSpec, readouts: int, count: int | None) -> Floats:
    """Principal axes as columns, each signed so that its largest entry is positive."""
    lengths, axes = _singular(centred)
    rank = max(1, int((lengths > 1e-9 * lengths[0]).sum()))
    if count is None and isinstance(spec.features, int) and spec.features > rank:
        raise InputError(
            f"data.features is {spec.features}, but the training rows of {spec.source} vary in only {rank} "
            f"independent directions. Set it to {rank} or fewer."
        )
    enough = 1 + int(np.argmax(np.cumsum(lengths**2) >= KEPT_VARIANCE * (lengths**2).sum()))
    usual = min(rank, max(FEWEST_FEATURES, 2 * readouts - 2, min(enough, MOST_FEATURES)))
    count = count or (spec.features if isinstance(spec.features, int) else usual)
    axes = np.pad(axes[:count], ((0, max(0, count - len(axes))), (0, 0)))
    return axes.T * np.sign(axes[np.arange(count), np.abs(axes).argmax(axis=1)])


def _stretch(features: Floats, spec: DataSpec, labels: Labels) -> tuple[Floats, Floats]:
    """The factor and the offset that turn each feature into an angle."""
    ones = np.ones(features.shape[1])
    if spec.scaling == "none":
        return ones, 0 * ones
    if spec.scaling in ("auto", "centred"):
        spread = DEFAULT_SPREAD[labels.task] if spec.spread == "auto" else spec.spread
        return ones * spread / (_deviation(features).max() or 1.0), 0 * ones
    widths = np.ptp(features, axis=0)
    factor = (np.pi if spec.scaling == "minmax_pi" else 2 * np.pi) / np.where(widths > 0, widths, np.inf)
    return factor, -features.min(axis=0) * factor
