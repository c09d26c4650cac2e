"""Runs a job: predict, train, compare, report. Any stage can be cut short and resumed."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hwqnn.arrays import one_blas_thread
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud
from hwqnn.devices.snapshot import device_document
from hwqnn.errors import Argument, InputError, RunStopped
from hwqnn.execution.journal.journal import Journal, Step
from hwqnn.execution.wallet import Wallet, cancelled
from hwqnn.job.identity import default_folder
from hwqnn.job.job import Job, JobSource
from hwqnn.model.model import Model
from hwqnn.prediction.approval import approve
from hwqnn.prediction.ceiling import cost_at_most
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.prediction import Prediction
from hwqnn.records.folder import RunFolder, claimed
from hwqnn.records.prediction import ProbeForecast
from hwqnn.records.provenance import note_end, note_software
from hwqnn.records.saved import StoredJob
from hwqnn.report.progress import progress
from hwqnn.report.summary import has_price
from hwqnn.runs import earlier
from hwqnn.runs.comparison.compare import run_record
from hwqnn.runs.folder import load_experiment, save_experiment, stored_device
from hwqnn.runs.learning import fit_run
from hwqnn.runs.manage import lift_cancellation, run_state
from hwqnn.runs.run import Run, RunInMemory
from hwqnn.runs.training import DeviceTraining
from hwqnn.storage import CANCELLED, JOB, LEARNED, PREDICTION, PROBE_FORECAST, REPORT, RESULT, digest

log = logging.getLogger("hwqnn")

OnStep = Callable[[Step], None]


def run(
    job: JobSource,
    folder: str | Path | None = None,
    *,
    model: Model | None = None,
    detach: bool = False,
    on_step: OnStep | None = None,
) -> Run:
    """Predict a job, train it on its device, and compare the two.

    The same call again resumes the run or, if it has finished, returns it. Nothing is paid for twice.

    Args:
        job: A packaged job's name, a job file, a mapping or a `Job`.
        folder: Where the run is kept. By default, a folder under `runs/` that is named after the job.
        model: A circuit of one's own, in place of the one that the job describes.
        detach: On a cloud device, submit and return instead of waiting in the queue.
        on_step: Called with the record of each finished step.

    Returns:
        The run: finished, or with `detach` still in the queue.

    Raises:
        InputError: If the job is wrong or over its budget. Nothing was spent.
        RunStopped: If it stopped at its budget, paused or was cancelled. `open_run` gives what it has.

    Example:
        >>> import hwqnn
        >>> job = {"device": "fake_manila", "simulator": "twin", "data": "iris", "training": {"steps": 2}}
        >>> hwqnn.run(job, folder="runs/iris").state
        'finished'
    """
    experiment = Experiment(Job.load(job), model=model)
    _check_detach(experiment.job, detach)
    run_folder = RunFolder(folder or _default_folder(experiment))
    return run_experiment(experiment, run_folder, run_folder.path, detach=detach, on_step=on_step)


def resume(
    folder: str | Path,
    *,
    budget: float | Mapping[str, float] | None = None,
    detach: bool = False,
    uncancel: bool = False,
    on_step: OnStep | None = None,
) -> Run | None:
    """Collect a run's results from the queue, and carry it on.

    Args:
        folder: The run's folder.
        budget: Dollars, or a mapping such as `{"qpu_seconds": 300}`, to replace those limits of its budget.
        detach: Submit and return instead of waiting in the queue, as a scheduler would.
        uncancel: With `detach`, carry on even a cancelled run. Without `detach` that is always meant.
        on_step: Called with the record of each finished step.

    Returns:
        The run. For a cancelled folder that holds other paid work but no run of its own, None: it may
        spend again, once the call that began that work is repeated.
    """
    run_folder = RunFolder(folder)
    deliberate = uncancel or not detach
    if deliberate and run_folder.has(CANCELLED) and not run_folder.has(JOB):
        lift_cancellation(run_folder.path)
        return None
    job = RunFolder.existing(folder).job()
    _check_detach(job, detach)
    if budget is not None:
        limits = budget if isinstance(budget, Mapping) else {"usd": budget}
        job = job.with_(budget=limits)
    with run_folder.wallet().held(wait=0.2), run_folder.owned():
        _adjust(run_folder, job, run_folder.stored_job().wallet_depth)
        if deliberate:
            lift_cancellation(run_folder.path)
        return _continue(run_folder, None, detach, on_step)


def run_experiment(
    experiment: Experiment,
    run_folder: RunFolder,
    root: Path,
    *,
    detach: bool = False,
    on_step: OnStep | None = None,
) -> Run:
    """Start, go on with or return the run in `run_folder`, under a budget that covers all of `root`."""
    job = experiment.job
    depth = len(run_folder.path.resolve().parts) - len(root.resolve().parts)
    with run_folder.owned():
        if run_folder.has(JOB):
            if not holds(run_folder, experiment):
                how = Argument(f"hwqnn.resume({str(run_folder.path)!r})", f"hwqnn resume {run_folder.path}")
                raise InputError(
                    f"{run_folder.path} holds a run of another job, or of other data. Choose a new folder, "
                    f"or go on with that run by {how}."
                )
            earlier.warn_of_random_split(run_folder, experiment)
            _adjust(run_folder, run_folder.job().with_({"budget": job.budget, "cloud": job.cloud}), depth)
            return _continue(run_folder, None, detach, on_step)
        wallet = Wallet(job.budget, root)
        wallet.check_not_cancelled()
        with progress("Predicting"):
            approve(experiment, wallet)
            prediction = Prediction.of(experiment)
            save_experiment(run_folder, experiment)
            run_folder.write(PREDICTION, prediction.document())
            run_folder.journal(writable=True).close()
            run_folder.save_job(
                StoredJob(job=job.document(), identity=experiment.identity, wallet_depth=depth)
            )
            would = "It will cost" if prediction.billed else "On the real device it would cost"
            quoted = f" {would} {prediction.cost}, and at most {prediction.cost_at_most}."
            price = quoted if has_price(prediction) else ""
            if prediction.warning:
                log.warning("%s", prediction.warning)
            log.info("Stored the prediction in %s.%s", run_folder.path, price)
        return _continue(run_folder, experiment, detach, on_step)


def train_under(experiment: Experiment, folder: Path | None) -> Run:
    """Train in memory or, with a folder, under the one budget that covers everything in it."""
    wallet = Wallet(experiment.job.budget, folder)
    wallet.require_folder(experiment.job.device, is_cloud(experiment.job.device))
    if folder is None:
        approve(experiment, wallet)
        journal = Journal()
        training = DeviceTraining(experiment, journal)
        _train(training, journal, wallet, cost_at_most(experiment), False, lambda _: None)
        return RunInMemory(journal, experiment)
    with claimed(folder, ours=RunFolder.OURS, wait=None):
        return run_experiment(experiment, fit_folder(experiment, folder), folder)


def fit_folder(experiment: Experiment, root: Path) -> RunFolder:
    """Where an estimator keeps this experiment: in `root` itself if it came first, or else in a subfolder."""
    folder = RunFolder(root)
    if not folder.has(JOB) or holds(folder, experiment):
        return folder
    return RunFolder(earlier.run_under(root, "fit-", experiment) or root / f"fit-{_suffix(experiment)}")


def holds(folder: RunFolder, experiment: Experiment) -> bool:
    """Whether the run in `folder` is this experiment's."""
    identity = folder.stored_job().identity
    return digest(identity) == digest(experiment.identity) or earlier.holds(folder, experiment)


def _suffix(experiment: Experiment) -> str:
    return digest(experiment.identity)[:8]


def _default_folder(experiment: Experiment) -> Path:
    job = experiment.job
    return default_folder(job, is_cloud(job.device), _suffix(experiment), earlier.default_folders(experiment))


def _check_detach(job: Job, detach: bool) -> None:
    if detach and not is_cloud(job.device):
        option = Argument("detach", "--detach")
        raise InputError(f"{option} leaves a job in a cloud queue, and {job.device} runs here. Remove it.")


def _adjust(run_folder: RunFolder, job: Job, wallet_depth: int) -> None:
    """Store a new budget and new cloud options for a run that has not finished."""
    stored = run_folder.stored_job()
    changes: dict[str, Any] = {"job": job.document(), "wallet_depth": wallet_depth}
    if not run_folder.has(RESULT) and stored.changed(**changes) != stored:
        Wallet(job.budget).require_budget(stored_device(run_folder))
        run_folder.save_job(stored.changed(**changes))


def _continue(
    run_folder: RunFolder, experiment: Experiment | None, detach: bool, on_step: OnStep | None
) -> Run:
    if not run_folder.has(RESULT):
        if run_state(run_folder).state == "cancelled":
            raise cancelled(run_folder.path)
        experiment = experiment or load_experiment(run_folder)
        try:
            _finish(run_folder, experiment, detach, on_step)
        except KeyboardInterrupt:
            log.warning(
                "Interrupted. Every finished step is kept; the same call goes on in %s. "
                "Jobs in a cloud queue still run, unless you cancel them.",
                run_folder.path,
            )
            raise
        except RunStopped as stop:
            if stop.state != "detached":
                raise _kept(stop, run_folder) from None
    found = Run(run_folder, experiment)
    if run_folder.has(RESULT) and not run_folder.has(REPORT):
        found.write_report()
    return found


def _kept(stop: RunStopped, run_folder: RunFolder) -> RunStopped:
    return RunStopped(
        stop.state, f"{stop} The run is kept in {run_folder.path}, with its model so far.", run_folder.path
    )


def _finish(run_folder: RunFolder, experiment: Experiment, detach: bool, on_step: OnStep | None) -> None:
    prediction = run_folder.prediction()
    with run_folder.journal(writable=True) as journal:
        training = DeviceTraining(experiment, journal)

        def after(step: Step | None) -> None:
            if not run_folder.has(PROBE_FORECAST) and (second := training.known.probe_forecast(prediction)):
                run_folder.write(PROBE_FORECAST, ProbeForecast(forecast=second).document())
            if step and on_step:
                on_step(step)

        journal.note_start()
        try:
            _train(training, journal, run_folder.wallet(), prediction.cost_at_most, detach, after)
        except RunStopped as stop:
            with suppress(RunStopped):  # a full disk
                journal.note_stop(stop.state, str(_kept(stop, run_folder)))
            raise
        fitted = fit_run(experiment, journal)
        result = run_record(experiment, prediction, run_folder.probe_forecast(), journal, fitted)
    if fitted and experiment.device.has_chip:
        run_folder.write(LEARNED, device_document(fitted.device))
    (run_folder.path / REPORT).unlink(missing_ok=True)  # a report so far
    run_folder.write(RESULT, result.document())


@one_blas_thread()
def _train(
    training: DeviceTraining,
    journal: Journal,
    wallet: Wallet,
    ceiling: Cost | None,
    detach: bool,
    after: Callable[[Step | None], None],
) -> None:
    """`after` is called with each step's record, and with None before the first."""
    executor = training.experiment.executor(journal, wallet, ceiling, detach)
    note_software(journal)
    with executor, progress("Training") as advance:
        for step in training.stages(executor.measure, executor.allowance.covers):
            after(step)
            if step:
                loss = step.figures.get("batch_loss")
                advance(
                    step.number,
                    training.trainer.schedule.steps,
                    "" if loss is None else f"batch loss {loss:.3f}",
                )
    note_end(journal)
