"""A sweep's index of its cells, and the sweep as its folder holds it."""

import json
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hwqnn.experiments.cell import CellResult, Row, label
from hwqnn.experiments.grid import Cell
from hwqnn.model import storage as model_storage
from hwqnn.model.model import Model
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.record import VERSION, Record
from hwqnn.report.exhibits import ABLATIONS
from hwqnn.report.spread import Trial
from hwqnn.runs.run import Run, open_run
from hwqnn.storage import JOB, damaged, is_file, write_file
from hwqnn.text_tables import read_rows

TABLE, INDEX = "results.csv", "sweep.json"
CELLS, SIMULATED, CLOUD = "cells", "simulated", "cloud"
_FIGURES = ("rate", "train_loss", "test_loss", "test_accuracy", "gap", "usd", *ABLATIONS)


class Index(Record):
    """Of the last grid that ran in the folder."""

    version: int = VERSION
    # Each finished cell's key, and what sets it apart.
    cells: Annotated[
        list[tuple[Annotated[str, Field(pattern=r"^[\w-]+$")], dict[str, Any]]], Field(min_length=1)
    ]
    missing: int
    model: dict[str, Any]  # the first cell's


def write_index(root: Path, cells: Sequence[tuple[str, Cell]], finished: Container[str]) -> None:
    """`cells` is the grid, with each one's key. At least one must have finished."""
    done = [(key, cell) for key, cell in cells if key in finished]
    index = Index(
        cells=[(key, json.loads(json.dumps(cell.settings, default=_plain))) for key, cell in done],
        missing=len(cells) - len(done),
        model=model_storage.to_document(Experiment(done[0][1].job).model),
    )
    write_file(root / INDEX, index.model_dump_json())


def _plain(value: object) -> object:
    """A grid from Python may hold NumPy's numbers, or paths."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def is_sweep(folder: Path) -> bool:
    return is_file(folder / TABLE) and not is_file(folder / JOB)


@dataclass(frozen=True)
class StoredSweep:
    trials: list[Trial]
    table: str  # the CSV of every cell
    missing: int = 0
    model: Model | None = None
    runs: dict[str, Run] = field(default_factory=dict)  # those cells that are whole runs, by their settings

    @classmethod
    def open(cls, root: Path) -> "StoredSweep":
        """Without an index, its table gives what there is."""
        try:
            table = (root / TABLE).read_text(encoding="utf-8")
            if not is_file(root / INDEX):
                return cls(_listed(table), table)
        except (OSError, ValueError) as error:
            raise damaged(root / TABLE, error) from None
        index = Index.read("record", root / INDEX)
        trials = []
        runs = {}
        for key, settings in index.cells:
            trial = Row(settings, CellResult.read("record", root / CELLS / f"{key}.json")).trial
            for folder in (root / SIMULATED / key, root / CLOUD / key):
                if is_file(folder / JOB):
                    run = runs[label(settings)] = open_run(folder)
                    if trial.design is None:  # an earlier release paid for it
                        trial = trial._replace(design=run.design, provenance=run.result.provenance)
            trials.append(trial)
        return cls(trials, table, index.missing, model_storage.from_document(index.model), runs)


def _listed(table: str) -> list[Trial]:
    """The settings are the columns before `simulated`."""
    header, *lines = (cells for _, cells in read_rows(table, ","))
    if not lines:
        raise ValueError("it lists no cell")
    first = header.index("simulated")
    trials = []
    for line in lines:
        cells = dict(zip(header, line, strict=True))
        settings = {name: _setting(cells[name]) for name in header[:first] if cells[name]}
        figures = {name: float(cells[name]) for name in _FIGURES if cells.get(name)}
        trials.append(Trial(settings, cells["simulated"] != "False", figures))
    return trials


def _setting(text: str) -> str | float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
