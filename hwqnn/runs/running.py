"""Runs a job: predict, train, compare, report. Any stage can be cut short and resumed."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud
from hwqnn.devices.snapshot import device_document
from hwqnn.errors import Argument, InputError, RunStopped
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal, Step
from hwqnn.execution.wallet import Wallet, cancelled
from hwqnn.job.identity import default_folder
from hwqnn.job.job import Job, JobSource
from hwqnn.model.model import Model
from hwqnn.prediction.ceiling import cost_at_most
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.prediction import Prediction
from hwqnn.records.folder import RunFolder, claimed
from hwqnn.records.prediction import ProbeForecast
from hwqnn.records.provenance import note_end, note_software
from hwqnn.records.saved import StoredJob
from hwqnn.report.progress import progress
from hwqnn.report.summary import has_price
from hwqnn.runs.comparison.compare import compare
from hwqnn.runs.folder import earlier_runs, load_experiment, save_experiment, stored_device
from hwqnn.runs.learning import fit_run
from hwqnn.runs.manage import lift_cancellation, run_state
from hwqnn.runs.run import Run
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
    place = RunFolder(folder or _default_folder(experiment))
    return run_experiment(experiment, place, place.path, detach=detach, on_step=on_step)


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
    place = RunFolder(folder)
    deliberate = uncancel or not detach
    if deliberate and place.has(CANCELLED) and not place.has(JOB):
        lift_cancellation(place.path)
        return None
    job = RunFolder.existing(folder).job()
    _check_detach(job, detach)
    if budget is not None:
        limits = budget if isinstance(budget, Mapping) else {"usd": budget}
        job = job.with_(budget=limits)
    with place.wallet().held(wait=0.2), place.owned():
        _adjust(place, job, place.stored_job().wallet_depth)
        if deliberate:
            lift_cancellation(place.path)
        return _continue(place, None, detach, on_step)


def run_experiment(
    experiment: Experiment,
    place: RunFolder,
    root: Path,
    *,
    detach: bool = False,
    on_step: OnStep | None = None,
) -> Run:
    """Start, go on with or return the run in `place`, under a budget that covers all of `root`."""
    job = experiment.job
    depth = len(place.path.resolve().parts) - len(root.resolve().parts)
    with place.owned():
        if place.has(JOB):
            if not holds(place, experiment):
                how = Argument(f"hwqnn.resume({str(place.path)!r})", f"hwqnn resume {place.path}")
                raise InputError(
                    f"{place.path} holds a run of another job, or of other data. Choose a new folder, "
                    f"or go on with that run by {how}."
                )
            if place.stored_job().before_time_splits and split_at_random(experiment) is not experiment:
                log.warning(
                    "%s keeps the random split that it began with, which flatters a score on dated rows. "
                    "Set data.split: time for a new run that is tested on the latest rows.",
                    place.path,
                )
            _adjust(place, place.job().with_({"budget": job.budget, "cloud": job.cloud}), depth)
            return _continue(place, None, detach, on_step)
        wallet = Wallet(job.budget, root)
        wallet.check_not_cancelled()
        with progress("Predicting"):
            experiment.approve(wallet)
            experiment.check_backend()
            prediction = Prediction.of(experiment)
            save_experiment(place, experiment)
            place.write(PREDICTION, prediction.document())
            place.journal(writable=True).close()
            place.save_job(StoredJob(job=job.document(), identity=experiment.identity, wallet_depth=depth))
            would = "It will cost" if prediction.billed else "On the real device it would cost"
            quoted = f" {would} {prediction.cost}, and at most {prediction.cost_at_most}."
            price = quoted if has_price(prediction) else ""
            if prediction.warning:
                log.warning("%s", prediction.warning)
            log.info("Stored the prediction in %s.%s", place.path, price)
        return _continue(place, experiment, detach, on_step)


def fit(experiment: Experiment, folder: Path | None) -> Run:
    """Train in memory or, with a folder, under the one budget that covers everything in it."""
    wallet = Wallet(experiment.job.budget, folder)
    wallet.require_folder(experiment.job.device, is_cloud(experiment.job.device))
    if folder is None:
        experiment.approve(wallet)
        experiment.check_backend()
        journal = Journal()
        training = DeviceTraining(experiment, journal)
        _train(training, journal, wallet, cost_at_most(experiment), False, lambda _: None)
        return Run(journal, experiment)
    with claimed(folder, ours=RunFolder.OURS, wait=None):
        return run_experiment(experiment, place_for(experiment, folder), folder)


def place_for(experiment: Experiment, folder: Path) -> RunFolder:
    """Where `fit` keeps this experiment: in the folder itself if it came first, or else in a subfolder."""
    place = RunFolder(folder)
    if not place.has(JOB) or holds(place, experiment):
        return place
    shuffled = RunFolder(folder / f"fit-{digest(split_at_random(experiment).identity)[:8]}")
    stored = [run for run in (*earlier_runs(folder, "fit-"), shuffled) if run.has(JOB)]
    earlier = [run for run in stored if holds(run, experiment)]
    return earlier[0] if earlier else RunFolder(folder / f"fit-{digest(experiment.identity)[:8]}")


def split_at_random(experiment: Experiment) -> Experiment:
    """What the same job meant before dated rows were split by time, so that it finds a run of then."""
    if experiment.job.data.split != "auto" or not experiment.samples.time_order:
        return experiment
    job = experiment.job.with_({"data.split": "random"})
    samples = replace(experiment.samples, spec=experiment.samples.spec.model_copy(update={"split": "random"}))
    parts = samples.split(job.seed, every_row=True) if experiment.own_rows else None
    return Experiment(
        job, samples=samples, parts=parts, model=experiment.own_model, device=experiment.own_device
    )


def holds(place: RunFolder, experiment: Experiment) -> bool:
    """Whether the run in `place` is this experiment's."""
    stored = place.stored_job()
    if stored.before_time_splits:
        experiment = split_at_random(experiment)
    if stored.identity is not None:
        return digest(stored.identity) == digest(experiment.identity)
    if stored.fingerprint != experiment.version_1_fingerprint():
        return False
    if not experiment.own_rows:
        return True
    # That fingerprint saw an estimator's rows only after their scaling, and its labels only as indices.
    setup = place.setup()
    data = experiment.data
    columns = data.train.columns
    if columns is None or setup.labels != data.labels or len(setup.preprocessing.centre) != columns.shape[1]:
        return False
    return np.allclose(setup.preprocessing.transform(columns), data.train.rows)


def _default_folder(experiment: Experiment) -> Path:
    job = experiment.job
    earlier = []
    for parent in [Path("runs"), *([job.file.parent / "runs"] if job.file else [])]:
        earlier += [run.path for run in earlier_runs(parent, f"{job.name}-") if holds(run, experiment)]
    paid = is_cloud(job.device)
    shuffled = RunFolder(default_folder(job, paid, digest(split_at_random(experiment).identity)[:8]))
    if shuffled.has(JOB) and holds(shuffled, experiment):
        earlier.append(shuffled.path)
    return default_folder(job, paid, digest(experiment.identity)[:8], earlier)


def _check_detach(job: Job, detach: bool) -> None:
    if detach and not is_cloud(job.device):
        option = Argument("detach", "--detach")
        raise InputError(f"{option} leaves a job in a cloud queue, and {job.device} runs here. Remove it.")


def _adjust(place: RunFolder, job: Job, wallet_depth: int) -> None:
    """Store a new budget and new cloud options for a run that has not finished."""
    stored = place.stored_job()
    changes: dict[str, Any] = {"job": job.document(), "wallet_depth": wallet_depth}
    if not place.has(RESULT) and stored.changed(**changes) != stored:
        Wallet(job.budget).require_budget(stored_device(place))
        place.save_job(stored.changed(**changes))


def _continue(place: RunFolder, experiment: Experiment | None, detach: bool, on_step: OnStep | None) -> Run:
    if not place.has(RESULT):
        if run_state(place).state == "cancelled":
            raise cancelled(place.path)
        experiment = experiment or load_experiment(place)
        try:
            _finish(place, experiment, detach, on_step)
        except KeyboardInterrupt:
            log.warning(
                "Interrupted. Every finished step is kept; the same call goes on in %s. "
                "Jobs in a cloud queue still run, unless you cancel them.",
                place.path,
            )
            raise
        except RunStopped as stop:
            if stop.state != "detached":
                raise _kept(stop, place) from None
    found = Run(place, experiment)
    if place.has(RESULT) and not place.has(REPORT):
        found.write_report()
    return found


def _kept(stop: RunStopped, place: RunFolder) -> RunStopped:
    return RunStopped(
        stop.state, f"{stop} The run is kept in {place.path}, with its model so far.", place.path
    )


def _finish(place: RunFolder, experiment: Experiment, detach: bool, on_step: OnStep | None) -> None:
    prediction = place.prediction()
    with place.journal(writable=True) as journal:
        training = DeviceTraining(experiment, journal)

        def after(step: Step | None) -> None:
            if not place.has(PROBE_FORECAST) and (second := training.known.probe_forecast(prediction)):
                place.write(PROBE_FORECAST, ProbeForecast(forecast=second).document())
            if step and on_step:
                on_step(step)

        journal.note_start()
        try:
            _train(training, journal, place.wallet(), prediction.cost_at_most, detach, after)
        except RunStopped as stop:
            with suppress(RunStopped):  # a full disk
                journal.note_stop(stop.state, str(_kept(stop, place)))
            raise
        fitted = fit_run(experiment, journal)
        result = compare(experiment, prediction, place.probe_forecast(), journal, fitted)
    if fitted and experiment.device.has_chip:
        place.write(LEARNED, device_document(fitted.device))
    (place.path / REPORT).unlink(missing_ok=True)  # a report so far
    place.write(RESULT, result.document())


def _train(
    training: DeviceTraining,
    journal: Journal,
    wallet: Wallet,
    ceiling: Cost | None,
    detach: bool,
    after: Callable[[Step | None], None],
) -> None:
    """`after` is called with each step's record, and with None before the first."""
    experiment = training.experiment
    attempts = experiment.job.cloud.attempts
    executor = Executor(
        journal,
        experiment.device,
        experiment.backend,
        wallet,
        ceiling=ceiling,
        detach=detach,
        attempts=attempts,
    )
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
