"""A first job file for a data file, with what a look at its columns suggests."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.data.columns import MAX_MAGNITUDE, holds_numbers, is_identifier
from hwqnn.data.dataset import samples_of
from hwqnn.data.delimited import Header
from hwqnn.data.files import read_table
from hwqnn.data.label_column import MOST_NUMBERED_CLASSES, find_label
from hwqnn.data.labels import MAX_CLASSES
from hwqnn.data.screening import FEWEST_ROWS, counts_rows, with_words
from hwqnn.data.selection import without_totals
from hwqnn.data.spec import DataSpec
from hwqnn.data.splits import DEFAULT_MOST_TRAIN
from hwqnn.data.table import MAX_COLUMNS, Table, spelling_key
from hwqnn.errors import Argument, InputError
from hwqnn.storage import is_file

_LABEL_NAMES = (
    "label",
    "labels",
    "target",
    "class",
    "outcome",
    "diagnosis",
    "species",
    "survived",
    "churn",
    "y",
)
_DATE = re.compile(r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{1,4}([ T].*)?|\d\d?:\d\d.*")
_LABEL = Argument("label", "--label")

_TEMPLATE = """\
# `hwqnn predict` prices this job, `hwqnn plan` tunes it, and `hwqnn run` trains it.
# `hwqnn schema` prints every field. Lines that are commented out show an example.

device: {device}  # fake_* devices are simulated and free; `hwqnn devices` lists them all
seed: 0

data:
  source: {source}
  label: {label}
  task: {task}  # classification or regression
{lists}  missing: {missing}  # error, drop, or impute with the training rows' median or commonest value
{reading}  features: auto  # every column; a number takes that many principal components
  # train: {train}
  # test: {test}  # or a file; a device is paid for each row that it evaluates
  # validation: 0.15  # rows for early stopping
  split: {split}  # time tests on the latest rows, as auto does if they are dated; or random
  # group: patient  # keeps each one's rows on one side of the split

model:
  encoding: linear  # each angle is a trained linear function of all the columns
  head: linear  # a trained map from the outputs to the answer
  layers: 3  # more is more expressive, and noisier

training:
  steps: auto
  batch: auto
  shots: auto  # weighs the gradient's variance against the device's prices
  optimizer: auto  # gauss-newton; or adam, or sgd
  class_weight: auto  # lifts rare classes; or none, balanced, or a weight for each class
  start: twin  # trains on the simulated device first; `random` needs far more paid steps

# A real device runs nothing without a budget, and `hwqnn plan` searches within it.
budget:
  # usd: 500
"""


@dataclass
class _Choices:
    """The job's lists of columns and classes, each entry with the comment that explains it."""

    ignore: dict[str, str] = field(default_factory=dict)
    categorical: dict[str, str] = field(default_factory=dict)
    classes: dict[Any, str] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)

    def text(self) -> str:
        text = _listed("ignore", "columns to leave out", self.ignore)
        text += _listed("categorical", "columns whose cells are categories, as written", self.categorical)
        if self.classes:
            text += _listed("classes", "rows with other labels are left out", self.classes)
        return text


def starter_job(
    path: Path, destination: Path, *, label: str | None, device: str, decimal: str | None, header: bool | None
) -> tuple[str, list[str]]:
    """A job that is known to load, for the data file at `path`.

    Returns:
        The text of the job file to write at `destination`, and what the user should check.
    """
    table = without_totals(read_table(path, decimal, header=Header(header)))
    column = find_label(table, _likely_label(table) if label is None else _position(label))
    names = [name for name in table.columns if name != column]
    marked = with_words(with_words(table, names), [column], label=True)
    choices = _Choices()
    _judge_label(marked, column, choices)
    _judge_columns(marked, names, choices)
    gaps = any(marked.blanks(name).any() for name in table.columns if name not in choices.ignore)
    spec = DataSpec(
        source=str(path),
        label=column,
        missing="impute" if gaps else "error",
        ignore=tuple(choices.ignore),
        categorical=tuple(choices.categorical),
        classes=tuple(choices.classes) or None,
    )
    samples = samples_of(table, spec)
    reasons = choices.ignore | samples.misleading
    choices.ignore = {name: reasons[name] for name in names if name in reasons}
    samples = replace(samples, names=[name for name in samples.names if name not in choices.ignore])
    split = "auto"
    if samples.time_order and len(set(samples.labels.values[samples.split(0)[0]])) < len(
        samples.labels.classes
    ):
        split = "random"
        samples = replace(samples, spec=spec.model_copy(update={"split": split}))
        choices.findings.append(
            "The rows are dated, but a class is absent from the earlier ones. They are split at random, so "
            "the test score says nothing of later rows."
        )
    data = samples.dataset(samples.split(0), linear=True)

    kind = f"{len(data.labels.classes)} classes" if data.labels.classes else "a regression"
    summary = f"{len(table):,} rows and {len(table.columns):,} columns; the label is {column!r}, {kind}."
    if label is None:
        summary += f" Choose another with {_LABEL}."
    findings = [f"Ignored {name!r}: {reason}." for name, reason in choices.ignore.items()]
    if len(findings) > 20:
        findings[20:] = [f"The job file lists {len(findings) - 20:,} more."]
    reading = f"  header: {_quoted(table.named)}  # whether the first row names the columns\n"
    if decimal:
        reading += f'  decimal: "{decimal}"\n'
    text = _TEMPLATE.format(
        device=_quoted(_from(destination, device) if is_file(device) else device),
        source=_quoted(_from(destination, path)),
        label=_quoted(column),
        task=data.labels.task,
        lists=choices.text(),
        missing=spec.missing,
        reading=reading,
        split=split,
        train=len(data.train),
        test=len(data.test),
    )
    return text, [summary, *findings, *choices.findings, *data.notes]


def _likely_label(table: Table) -> str:
    """A column that is called like a label, the first if it alone holds classes, or else the last."""
    if called_so := next(filter(None, map(table.match, _LABEL_NAMES)), None):
        return called_so
    first = next((name for name in table.columns if _can_be_label(table, name)), None)
    if first is None:
        return next(reversed(table.columns))
    others = (name for name in table.columns if name != first)
    if _holds_classes(table, first) and not any(_holds_classes(table, name) for name in others):
        return first
    return next(name for name in reversed(table.columns) if _can_be_label(table, name))


def _can_be_label(table: Table, name: str) -> bool:
    try:
        _judge_label(table, name, _Choices())
    except InputError:
        return False
    return table.blanks(name).mean() <= 0.5 and not (len(table) >= FEWEST_ROWS and counts_rows(table, name))


def _holds_classes(table: Table, name: str) -> bool:
    if holds_numbers(table, name):
        values = table.numbers(name)
        distinct = np.unique(values[~np.isnan(values)])
        if not 2 <= len(distinct) <= (MOST_NUMBERED_CLASSES if (distinct == distinct.round()).all() else 2):
            return False
    return _can_be_label(table, name)


def _position(label: str) -> str | int:
    return int(label) if re.fullmatch(r"-?\d{1,6}", label) else label


def _judge_label(table: Table, name: str, choices: _Choices) -> None:
    counts = Counter(table.texts(name)[~table.blanks(name)])
    numeric = holds_numbers(table, name)
    fault = _bad_number(table, name) if numeric else _two_spellings(table, name)
    if numeric and not fault:
        counts = Counter(table.numbers(name)[~table.blanks(name)].tolist())
        if len(counts) > (MOST_NUMBERED_CLASSES if all(map(float.is_integer, counts)) else 2):
            return
    fewest = max(2, 2 * len(table) // DEFAULT_MOST_TRAIN)  # to be sure of a training row
    common = {value: count for value, count in counts.most_common(MAX_CLASSES) if count >= fewest}
    if len(common) < 2 or 2 * sum(common.values()) < counts.total():
        cause = fault or f"it takes {len(counts):,} different value(s) in {counts.total():,} rows"
        raise InputError(
            f"Column {name!r} of {table.origin} cannot be the label: {cause}. Correct it, or choose another "
            f"with {_LABEL}."
        )
    if fault:
        choices.categorical[name] = f"{fault}, so each spelling is a class"
        choices.findings.append(f"In the label, {choices.categorical[name]}.")
    if len(common) < len(counts) or (fault and (table.texts(name)[table.blanks(name)] != "").any()):
        choices.classes = {value: f"{count:,} rows" for value, count in common.items()}
    if rare := ", ".join(repr(value) for value in counts if value not in common):
        choices.findings.append(f"Left out the rows of the rarest labels, which may be typos: {rare:.200}.")


def _judge_columns(table: Table, names: list[str], choices: _Choices) -> None:
    widths = {}
    for name in names:
        blanks, numeric = table.blanks(name), holds_numbers(table, name)
        fault = _bad_number(table, name) if numeric else _two_spellings(table, name)
        count = len(set(table.texts(name))) if fault or not numeric else 1
        if blanks.mean() > 0.5:
            choices.ignore[name] = f"missing in {blanks.sum():,} of {len(table):,} rows"
        elif numeric and fault and _DATE.fullmatch(table.texts(name)[~blanks][0]):
            choices.ignore[name] = "dates or times"
        elif count > 1 and is_identifier(table, name):
            choices.ignore[name] = fault if numeric else f"{count:,} different texts, like names or free text"
        else:
            widths[name] = count
            if fault:  # ranges such as 30-39, or codes such as 2 and 5more
                choices.categorical[name] = f"{fault}, so each spelling is a category"
                choices.findings.append(f"In column {name!r}, {choices.categorical[name]}.")
    width = sum(widths.values())
    for name in sorted(widths, key=widths.__getitem__, reverse=True):
        if width > MAX_COLUMNS:
            choices.ignore[name] = (
                f"its {widths[name]} categories would pass the limit of {MAX_COLUMNS:,} in all"
            )
            width -= widths[name]
    if len(choices.ignore) == len(names):
        reasons = "".join(f" {name!r}: {reason}." for name, reason in choices.ignore.items())
        raise InputError(f"{table.origin} has no column to learn from besides its label.{reasons:.600}")


def _bad_number(table: Table, name: str) -> str:
    bad = ~(np.abs(table.numbers(name)) < MAX_MAGNITUDE) & ~table.blanks(name)
    if not bad.any():
        return ""
    row = bad.argmax()
    example = f"{table.texts(name)[row]!r:.40} in row {table.row_numbers[row]}"
    return f"{bad.sum():,} cell(s) are no numbers, such as {example}"


def _two_spellings(table: Table, name: str) -> str:
    spellings: dict[str, str] = {}
    for text in islice(dict.fromkeys(table.texts(name)[~table.blanks(name)]), 1_000):
        if (other := spellings.setdefault(spelling_key(text), text)) != text:
            return f"both {other!r:.40} and {text!r:.40} occur"
    return ""


def _listed(key: str, meaning: str, entries: dict[Any, str]) -> str:
    if not entries:
        return f"  {key}: []  # {meaning}\n"
    return f"  {key}:  # {meaning}\n" + "".join(
        f"    - {_quoted(v)}  # {why}\n" for v, why in entries.items()
    )


def _from(job: Path, file: str | Path) -> str:
    return os.path.relpath(file, job.resolve().parent)


def _quoted(value: Any) -> str:
    """JSON is YAML, and keeps a name such as `no` or `a: b` text."""
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
