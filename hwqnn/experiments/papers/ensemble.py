"""Trains many seeds of Zhu's job as one ensemble, since a step of one row is nearly all overhead."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from hwqnn.arrays import Floats, Ints, generator
from hwqnn.data.dataset import Split
from hwqnn.experiments.cell import CURVES, CellResult, Row, results_csv
from hwqnn.experiments.grid import Cell
from hwqnn.experiments.stored import CELLS, TABLE
from hwqnn.experiments.sweep import cell_keys, check_workers, worker_pool
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.folder import claimed
from hwqnn.records.record import VERSION, Record
from hwqnn.report.progress import progress
from hwqnn.storage import write_file
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import Meter

_MEMBERS = 400  # a step's overhead is then a small share of it
# All that may differ from the packaged job. Any other change trains each seed alone.
_FREE: dict[str, Any] = {
    "seed": True,
    "data": {"spread", "scaling"},
    "model": {"qubits", "layers"},
    "training": {"steps", "learning_rate", "initial_range", "evaluations"},
}


class _Block(Record):
    version: int = VERSION
    results: list[CellResult]


def suits(job: Job) -> bool:
    """Whether it is Zhu's job but for its sizes, scales and seed, so that `train_seeds` can train it."""
    mine, packaged = (each.model_dump(exclude=_FREE) for each in (job, Job.load("zhu")))
    return mine == packaged


def run_ensembles(
    arms: Sequence[tuple[Cell, int]], folder: Path, *, workers: int | None = None, dask: str | None = None
) -> list[Row]:
    """As a quick sweep of each cell over so many seeds, counted up from its own. It resumes likewise."""
    check_workers(workers)
    store = folder / CELLS / "ensembles"
    with claimed(folder, ours=(CELLS,)), progress("Ensembles") as advance:
        keys, failures = cell_keys([cell for cell, _ in arms], folder, quick=True)
        if failures:
            raise next(iter(failures.values()))
        store.mkdir(parents=True, exist_ok=True)
        blocks = []
        for key, (cell, count) in zip(keys, arms, strict=True):
            for start in range(0, count, _MEMBERS):
                seeds = range(cell.job.seed, cell.job.seed + count)[start : start + _MEMBERS]
                blocks.append((cell, seeds, store / f"{key}-{seeds[0]}-{seeds[-1]}.json"))
        waiting = {path: (cell.job, seeds) for cell, seeds, path in blocks if not path.exists()}
        if waiting:
            with worker_pool(min(len(waiting), workers or joblib.cpu_count()), dask) as pool:
                tasks = (joblib.delayed(_block)(path, *task) for path, task in waiting.items())
                for done, (path, block) in enumerate(pool(tasks), 1):
                    write_file(path, block.model_dump_json())
                    advance(done, len(waiting), "")
        rows = [
            Row(cell.settings | {"seed": seed}, result)
            for cell, seeds, path in blocks
            for seed, result in zip(seeds, _Block.read("record", path).results, strict=True)
        ]
        write_file(folder / TABLE, results_csv(rows))
    return rows


def _block(path: Path, job: Job, seeds: range) -> tuple[Path, _Block]:
    return path, _Block(results=train_seeds(job, seeds))


class _OwnRows(Trainer):
    """Each member has training rows of its own, and draws one of them at each step."""

    def __init__(self, first: Experiment, members: Sequence[Experiment]) -> None:
        super().__init__(first.pinned(schedule=replace(first.schedule, evaluations={})).trainer.method)
        self._rows = np.array([member.data.train.rows for member in members])
        self._targets = np.array([member.data.train.targets for member in members])
        rows, steps = len(first.data.train), self.schedule.steps
        self._orders = np.array([_order(member.job.seed, rows, steps) for member in members])

    def batch(self, step: int) -> tuple[Split, float]:
        chosen = np.arange(len(self._rows)), self._orders[:, step - 1], None
        return Split(self._rows[chosen], self._targets[chosen]), np.inf


def train_seeds(job: Job, seeds: Sequence[int]) -> list[CellResult]:
    """A seed has the split and the start that a run would give it, whichever seeds are beside it."""
    first = Experiment(job)
    members = [first.with_({"seed": seed}, placement=first.placement) for seed in seeds]
    twin, trainer = first.placement.twin(), _OwnRows(first, members)
    meter = Meter.unmitigated(twin)

    def scores(vector: Floats, split: Split) -> Floats:
        outputs = twin.outputs(vector, split.rows)
        return np.mean([(outputs - split.targets) ** 2, (outputs > 0.5) == split.targets], axis=(1, 2))

    measured = []
    start = trainer.start(np.array([member.start.weights for member in members]))
    for state, *_ in trainer.advances(start, lambda: meter):
        if state.step in first.schedule.evaluations:
            pairs = zip(state.weights, members, strict=True)
            measured.append([[scores(w, one.data.train), scores(w, one.data.test)] for w, one in pairs])
    # From (evaluations, members, splits, measures) to a curve for each member, in the order of CURVES.
    curves = np.transpose(measured, (1, 3, 2, 0)).reshape(len(members), len(CURVES), -1)
    steps = sorted(first.schedule.evaluations)
    return [_result(steps, *parts) for parts in zip(curves, state.weights, strict=True)]


def _order(seed: int, rows: int, steps: int) -> Ints:
    """From one stream, since the loop's stream for each step would cost more than the step."""
    return generator(seed, "order").integers(rows, size=steps)


def _result(steps: list[int], values: Floats, weights: Floats) -> CellResult:
    curves = dict(zip(CURVES, values.tolist(), strict=True))
    figures = {name: curve[-1] for name, curve in curves.items()}
    figures = {"rate": 0.0, **figures, "gap": figures["test_loss"] - figures["train_loss"]}
    return CellResult(
        simulated=True, steps=steps, curves=curves, figures=figures, bounds={}, weights=weights.tolist()
    )
