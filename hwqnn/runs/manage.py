"""Looks at everything that a folder paid for, or cancels it, whether or not another process owns it.

See docs/reference/runs.md.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from hwqnn.backends.protocol import Cost, Service
from hwqnn.devices.device import Device
from hwqnn.errors import Argument, HwqnnError, InputError
from hwqnn.execution.cloud.cancel import cancel_submissions
from hwqnn.execution.journal.journal import Journal, Stop
from hwqnn.execution.journal.ledger import Submission
from hwqnn.execution.journal.store import find_journals
from hwqnn.execution.wallet import MEASUREMENTS
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import device_for
from hwqnn.records.changes import Fallback
from hwqnn.records.folder import RunFolder
from hwqnn.records.layer import Call, StoredLayer
from hwqnn.report.status import Cancellation, Duplicate, OpenJob, Status
from hwqnn.runs.folder import stored_device
from hwqnn.runs.station import measurements_in
from hwqnn.storage import CANCELLED, JOB, JOURNAL, LOCK, RESULT, locked, write_file

JOBS_ASKED_ABOUT = 20
OWNER_WAIT_SECONDS = 300  # longer than the owner ever sleeps


def status(folder: str | Path) -> Status:
    """Where a folder stands. It changes nothing, and asks the vendor only about jobs that are open.

    Args:
        folder: A run, a sweep, or the `folder` of an estimator, a layer or `hwqnn apply`.

    Returns:
        The state of its run, and the spending and open jobs of everything under it.
    """
    root = RunFolder(folder)
    journals = _journals(root.path)
    stop = run_state(root)
    found = Status(folder=str(root.path), state=stop.state, message=stop.message)
    if root.has(JOB):
        found = found.changed(**_progress(root))
    elif layers := _layers_progress(root.path):
        found = found.changed(**layers)
        if stop.state == "idle":
            found = found.changed(message="A PyTorch layer measures in it.")
    for path in journals:
        with Journal(path, writable=False) as journal:
            ledger = journal.ledger
            waiting = ledger.open()
            jobs, unreached = _ask_about(journal, waiting[: JOBS_ASKED_ABOUT - len(found.jobs)])
            duplicates = [Duplicate(id=s.job_id, state=s.ended, **vars(s.cost)) for s in ledger.duplicates()]
            found = found.changed(
                billed=found.billed or bool(journal.ledger.times_since(0.0)),
                spent=found.spent + journal.spent(),
                reserved=found.reserved + ledger.reserved(),
                open_jobs=found.open_jobs + len(waiting),
                jobs=found.jobs + jobs,
                unreached=found.unreached or unreached,
                failed_jobs=found.failed_jobs + len(ledger.failures()),
                duplicates=found.duplicates + duplicates,
                recalibrations=found.recalibrations + len(journal.notes("calibration")),
            )
    return found


def cancel(folder: str | Path) -> Cancellation:
    """Stop whatever spends in a folder, cancel its jobs, and keep the results of any that had run.

    The folder then spends nothing until it is resumed on purpose.

    Args:
        folder: A run, a sweep, or the `folder` of an estimator, a layer or `hwqnn apply`.

    Returns:
        How many jobs were cancelled, collected or left, and what has been spent.
    """
    root = RunFolder(folder)
    journals = _journals(root.path)
    # An estimator's folder is never finished: its next clone or prediction may be about to begin.
    stopping = len(journals) > 1 or root.is_owned() or not root.has(RESULT)
    ends: Counter[str] = Counter()
    faults: list[HwqnnError] = []
    if stopping:
        for place in {root.path, *map(_owner, filter(_may_spend, journals))}:
            write_file(place / CANCELLED, "")
        with locked(root.path, OWNER_WAIT_SECONDS):
            for path in filter(_may_spend, find_journals(root.path, "**")):  # the owner may have begun more
                try:
                    ends += _cancel_journal(path)
                except HwqnnError as error:  # the other journals' jobs cost money too
                    faults.append(error)
    if faults:
        raise faults[0]
    spent, left = Cost(), 0
    for path in find_journals(root.path, "**"):
        with Journal(path, writable=False) as journal:
            spent += journal.spent()
            left += len(journal.ledger.open())
    return Cancellation(
        folder=str(root.path),
        state="cancelled" if stopping else "finished",
        cancelled_jobs=ends["cancelled"],
        collected_jobs=ends["done"] + ends["failed"],
        open_jobs=left,
        spent=spent,
    )


def run_state(run: RunFolder) -> Stop:
    """The state of a folder's own run or, where it has none, of the folder."""
    if run.has(RESULT):
        return Stop("finished", "Further spending in its folder was cancelled." if run.has(CANCELLED) else "")
    if run.has(CANCELLED):
        return Stop("cancelled", "The run was cancelled.")
    if run.is_owned():
        return Stop("running", "")
    if not run.has(JOB):
        return Stop("idle", "It holds no run of its own.")
    with run.journal() as journal:
        stop = journal.last_stop()
    how = Argument("hwqnn.resume", "hwqnn resume")
    return stop or Stop("interrupted", f"The process ended before the run did. {how} carries it on.")


def lift_cancellation(folder: Path) -> None:
    """Let everything under a folder spend again."""
    for path in find_journals(folder, "**"):
        with Journal(path, writable=False) as journal:
            stop = journal.last_stop()
        if stop and stop.state == "cancelled":
            with locked(_owner(path)), Journal(path) as journal:
                journal.note_start()
        (_owner(path) / CANCELLED).unlink(missing_ok=True)
    (folder / CANCELLED).unlink(missing_ok=True)


def _journals(folder: Path) -> list[Path]:
    """There may be none yet, while a process that holds the folder is still predicting."""
    root = RunFolder(folder)
    found = set(find_journals(folder, "**"))
    if root.has(JOB):
        found.add(folder / JOURNAL)
    if not (found or root.has(LOCK)):
        raise InputError(
            f"{folder} is not a run folder: it has no {JOB}. Give the folder that the run named."
        )
    return sorted(found, key=lambda path: (len(path.parts), path))


def _owner(journal: Path) -> Path:
    """The folder that a process holds while it writes this journal."""
    return journal.parent.parent if journal.parent.name == MEASUREMENTS else journal.parent


def _may_spend(journal: Path) -> bool:
    return not journal.with_name(RESULT).exists()


def _progress(run: RunFolder) -> dict[str, Any]:
    prediction = run.prediction()
    with run.journal() as journal:
        steps = journal.steps()
        schedules = [Fallback.checked(note, journal.path).schedule for note in journal.notes("fallback")]
    planned = schedules[-1].steps if schedules and schedules[-1] else prediction.settings.steps
    losses = [step.figures["train_loss"] for step in steps if "train_loss" in step.figures]
    return {
        "device": prediction.device,
        "simulated": prediction.simulated,
        "billed": prediction.billed,
        "step": steps[-1].number if steps else 0,
        "steps": planned,
        "train_loss": losses[-1] if losses else None,
        "cost": prediction.cost,
        "budget": run.job().budget.model_dump(exclude_none=True),
    }


def _layers_progress(folder: Path) -> dict[str, Any]:
    """Of the PyTorch layers that measure in a folder, whose scripts alone know how many steps are to come."""
    with measurements_in(folder) as journal:
        designs = [layer.design for layer in StoredLayer.noted(journal)]
        calls, jobs = Call.distinct(journal), journal.notes("job")
    if not designs:
        return {}
    steps = Counter(call.layer for call in calls if call.purpose == "step")
    return {
        "device": ", ".join(dict.fromkeys(design.device for design in designs)),
        "simulated": all(design.simulated for design in designs),
        "billed": bool(jobs),  # which are noted only for a cloud
        "step": max(steps.values(), default=0),
        "cost": sum((call.quote for call in calls), Cost()),
        "budget": Job.parse(jobs[-1]).budget.model_dump(exclude_none=True) if jobs else {},
    }


def _device(journal: Journal) -> Device:
    """The cloud device that holds a journal's open jobs."""
    folder = Path(journal.path or "").parent
    if RunFolder(folder).has(JOB):
        return stored_device(RunFolder(folder))
    if noted := journal.notes("job"):
        return device_for(Job.parse(noted[-1]))
    if RunFolder(folder.parent).has(JOB):  # the run whose model it measured
        return stored_device(RunFolder(folder.parent))
    raise HwqnnError(f"{folder} does not name its device. Repeat the call that made it, and then try again.")


def _ask_about(journal: Journal, waiting: Sequence[Submission]) -> tuple[list[OpenJob], str]:
    """Each job with its state, and why the vendor could not be asked, if it could not."""
    jobs = [OpenJob(id=s.job_id, key=s.key, rows=len(s.rows), state="unknown") for s in waiting]
    if not any(job.id for job in jobs):
        return jobs, ""
    try:
        service = cast(Service, _device(journal).connect())
        return [job.changed(state=service.state(job.id)) if job.id else job for job in jobs], ""
    except HwqnnError as error:
        return jobs, str(error)


def _cancel_journal(path: Path) -> Counter[str]:
    with locked(_owner(path), OWNER_WAIT_SECONDS), Journal(path) as journal:
        write_file(_owner(path) / CANCELLED, "")
        if not (journal.ledger.open() or journal.ledger.sessions()):
            return Counter()
        return cancel_submissions(journal, _device(journal))
