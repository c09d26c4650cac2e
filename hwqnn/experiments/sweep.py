"""Runs the cells of a grid, in parallel. A finished cell is never run again."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib

from hwqnn import __version__
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud
from hwqnn.errors import Argument, HwqnnError, InputError, optional_import
from hwqnn.execution.wallet import Wallet
from hwqnn.experiments.cell import CellResult, Row, label, results_csv, run_cell, simulate_cell
from hwqnn.experiments.grid import Cell
from hwqnn.experiments.stored import CELLS, CLOUD, SIMULATED, TABLE, write_index
from hwqnn.job.identity import ADJUSTABLE, default_folder
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.folder import RunFolder, claimed
from hwqnn.report.progress import progress
from hwqnn.runs import earlier
from hwqnn.storage import JOB, digest, write_file

log = logging.getLogger("hwqnn")

MAX_WORKERS = 256
_CONNECT_SECONDS = 10

_Outcome = tuple[str, CellResult | HwqnnError]


def run_sweep(
    cells: Sequence[Cell],
    folder: str | Path,
    quick: bool = False,
    workers: int | None = None,
    dask: str | None = None,
) -> list[Row]:
    """Run every cell that the folder does not hold yet, and write the table of all.

    Args:
        cells: From `grid.expand`.
        folder: The sweep's own. Its budget covers all the cloud cells, which run here, one after another.
        quick: Train once on the twin, which never spends, in place of a whole run.
        workers: Processes for the simulated cells. By default one a core.
        dask: The address of a Dask scheduler, in place of those processes.

    Returns:
        A row for each cell.
    """
    _check(cells, quick, workers)
    root = Path(folder).resolve()
    with claimed(root, ours=(CELLS,)), progress("Cells") as advance:
        (root / CELLS).mkdir(exist_ok=True)
        keys, failures = cell_keys(cells, root, quick)
        by_key = dict(zip(keys, cells, strict=True))
        files = {key: root / CELLS / f"{key}.json" for key in by_key}
        results = {key: CellResult.read("record", path) for key, path in files.items() if path.exists()}
        waiting = {
            key: cell.job for key, cell in by_key.items() if key not in results and key not in failures
        }
        try:
            for key, outcome in _outcomes(waiting, root, quick, workers, dask):
                if isinstance(outcome, HwqnnError):
                    failures[key] = outcome
                else:
                    write_file(files[key], outcome.model_dump_json())
                    results[key] = outcome
                advance(len(results) + len(failures), len(by_key), "")
        finally:
            rows = [
                Row(cell.settings, results[key])
                for key, cell in zip(keys, cells, strict=True)
                if key in results
            ]
            if rows:
                write_file(root / TABLE, results_csv(rows))
                write_index(root, list(zip(keys, cells, strict=True)), results)
    if failures:
        key = next(key for key in keys if key in failures)
        kind = InputError if isinstance(failures[key], InputError) else HwqnnError
        kept = f" The other cells are in {root / TABLE}." if rows else ""
        raise kind(
            f"{len(failures)} of {len(by_key)} cells failed, the first at {label(by_key[key].settings)}: "
            f"{failures[key]}{kept}"
        )
    return rows


def sweep_folder(name: str, fields: Mapping[str, Any], beside: Job | None = None) -> Path:
    """The grid is left out of the name, so that a wider one finds the cells that are done.

    `beside` is the job of a sweep that spends, whose folder must be found from any directory.
    """
    suffix = digest({field: value for field, value in fields.items() if field not in ADJUSTABLE})[:8]
    here = Path("runs") / f"{name}-{suffix}"
    return here if beside is None else default_folder(beside, True, f"sweep-{suffix}", [here])


def check_workers(workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers is {workers}; expected 1 to {MAX_WORKERS}.")


def _check(cells: Sequence[Cell], quick: bool, workers: int | None) -> None:
    check_workers(workers)
    if quick and any(cell.job.mismatch.angle_error or cell.job.mismatch.drift for cell in cells):
        option = Argument("quick", "--quick")
        raise InputError(f"A quick sweep supports only noise_scale of mismatch. Leave out {option}.")


def cell_keys(cells: Sequence[Cell], root: Path, quick: bool) -> tuple[list[str], dict[str, HwqnnError]]:
    """Each cell's name, by all that decides its result; and the error of each whose inputs cannot be read."""
    keys = []
    failures = {}
    first = Experiment(cells[0].job)  # most cells share their data and their device, which are read once
    for cell in cells:
        job = cell.job
        try:
            keys.append(_key(first.with_(job), root, quick))
        except HwqnnError as error:
            if is_cloud(job.device) and not quick:
                raise
            keys.append(f"unread-{len(keys)}")
            failures[keys[-1]] = error
    return keys, failures


def _key(experiment: Experiment, root: Path, quick: bool) -> str:
    if quick or not is_cloud(experiment.job.device):  # it is free, so another release works it out again
        identity = experiment.identity_on(simulated=True) | {"release": __version__}
        return ("twin-" if quick else "run-") + digest(identity)[:16]
    return earlier.cell_key(root / CLOUD, experiment) or f"run-{digest(experiment.identity)[:16]}"


def _outcomes(
    waiting: dict[str, Job], root: Path, quick: bool, workers: int | None, dask: str | None
) -> Iterator[_Outcome]:
    paid = {key: job for key, job in waiting.items() if not quick and is_cloud(job.device)}
    free = {key: job for key, job in waiting.items() if key not in paid}
    if paid:
        _approve(paid, root)
    if free:
        with worker_pool(min(len(free), workers or joblib.cpu_count()), dask) as pool:
            attempt = joblib.delayed(_attempt)
            for outcome in pool(
                attempt(key, job, None if quick else root / SIMULATED / key) for key, job in free.items()
            ):
                yield outcome
                Wallet(free[outcome[0]].budget, root).check_not_cancelled()
    for key, job in paid.items():  # any error here ends the sweep, since money is at stake
        yield key, run_cell(job, root / CLOUD / key, root)


def _approve(paid: Mapping[str, Job], root: Path) -> None:
    """Price all the cloud cells that have not begun, before any is submitted."""
    budgets = {job.budget for job in paid.values()}
    if len(budgets) > 1:
        raise InputError("The cloud cells have different budgets. Give them all one, for the whole sweep.")
    wallet = Wallet(budgets.pop(), root)
    new = (Experiment(job) for key, job in paid.items() if not RunFolder(root / CLOUD / key).has(JOB))
    prices = [(experiment.device, experiment.price) for experiment in new]
    cost = sum((price for _, price in prices), Cost())
    advice = "The budget is for the whole sweep: raise it, or shrink the grid."
    for device in {device.name: device for device, _ in prices}.values():
        wallet.approve(device, cost, f"The sweep's {len(prices)} new cloud runs", advice=lambda _: advice)
    log.info("The cloud runs will cost %s in all.", cost + wallet.committed())


def _attempt(key: str, job: Job, folder: Path | None) -> _Outcome:
    try:
        return key, simulate_cell(job) if folder is None else run_cell(job, folder, folder)
    except HwqnnError as error:
        return key, error


@contextmanager
def worker_pool(workers: int, dask: str | None) -> Iterator[joblib.Parallel]:
    """Local processes or a Dask scheduler's workers, which yield results as they end."""
    options = {"return_as": "generator_unordered", "batch_size": 1}
    if dask is None:
        yield joblib.Parallel(workers, **options)
        return
    option = Argument("dask", "--dask")
    distributed = optional_import("distributed", "dask", str(option))
    try:
        client = distributed.Client(dask, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"{option} is {dask!r}, where no scheduler answers: {error}") from None
    with client, joblib.parallel_config(backend="dask", wait_for_workers_timeout=300):
        yield joblib.Parallel(-1, **options)
