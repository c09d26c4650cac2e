"""Learning a device's noise from counts that exist: runs, IBM's job downloads and Braket's results.

- **A run, finished or not.** Its folder. A simulated run is refused for a cloud device.
- **IBM Sampler and Executor jobs, as the platform downloads them.** A job's `-info.json`, with its
  `-result.json` beside it, or a folder or zip of jobs.
- **Braket tasks and program sets, as they lie in S3.** A task's `results.json`, or a folder or zip of tasks.

A job counts once, however often it is given: a learned file remembers its jobs. Counts of another device are
refused. A circuit is left out, with a note, if the files do not say what ran or the twin cannot simulate it:

- a Braket program that is not verbatim;
- an IBM job with twirling or dynamical decoupling, an Estimator job, and circuits sent as OpenQASM or in QPY
  before version 13;
- a measurement or reset before the end, control flow, or a stretched delay;
- a delay in `dt`, on a device of which qiskit-ibm-runtime has no snapshot.

Files are read as data: nothing is unpickled, and IBM's decoder, which imports the classes that a file names,
is not used. Circuits are read by Qiskit's QPY loader. One source may unpack to 500 MB and hold 10 million
gates; one folder or zip is dated by its latest job.

`calibration learn`, `calibration show` and the report list each figure that the counts have narrowed, beside
its calibrated value and with a 90% range. Those furthest from a typical device come first, and `show --parts`
lists them all. The ranges assume that the twin has every term: an error that it lacks may show up as an
extreme figure on the part that it affects.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from hwqnn.backends.registry import load_device
from hwqnn.compiler.native import dead_parts
from hwqnn.devices.device import Device
from hwqnn.devices.profile import device_profiles
from hwqnn.devices.readers.counts import read_counts
from hwqnn.devices.readers.download import COUNTED
from hwqnn.devices.snapshot import device_document
from hwqnn.display import plural
from hwqnn.errors import InputError
from hwqnn.records.folder import RunFolder
from hwqnn.report.progress import progress
from hwqnn.runs.folder import load_experiment
from hwqnn.runs.learning import journalled_counts, last_sent, measurement_marks
from hwqnn.storage import JOB, check_writable, is_file, write_file
from hwqnn.twin.fit import fit_noise
from hwqnn.twin.learn import learn_noise

Place = str | PathLike[str]
log = logging.getLogger("hwqnn")


class _Source(NamedTuple):
    path: Path
    date: datetime | None
    update: Callable[[Device], Device]


def learn_from(device: Device | str, sources: Place | Sequence[Place], *, out: Place | None = None) -> Device:
    """Learn what a device does beyond its calibration, from counts that it has already measured.

    The sources are fitted in order of their dates, and an older one counts for less. Nothing is spent.

    Args:
        device: A device or its name, with a calibration from about the time of the counts. A learned file
            goes on learning.
        sources: Run folders, IBM's job downloads or Braket's results, as `read_counts` takes them.
        out: A file in which to save the result, for `load_device` and a job's `noise` or `device`.

    Returns:
        The device with the learned `noise`.
    """
    learned = load_device(device)
    given = [sources] if isinstance(sources, str | PathLike) else sources
    paths = {path.resolve(): path for path in (Path(source).expanduser() for source in given)}
    if not paths:
        raise InputError("sources is empty. Give a run folder, an IBM job's download or Braket's results.")
    if not learned.has_chip:
        raise InputError(f"{learned.name} has no chip, so there is no noise to learn. Give a calibration.")
    if out is not None:
        check_writable(Path(out), paths)
    with progress("Learning the noise") as advance:
        found = [(_run if is_file(path / JOB) else _download)(path, learned) for path in paths.values()]
        found.sort(key=lambda source: source.date or datetime.now(UTC))
        found = _new_to_unmarked(learned, found)
        for done, source in enumerate(found, 1):
            try:
                learned = source.update(learned)
            except InputError as error:
                raise InputError(f"{source.path}: {error}") from None
            advance(done, len(found))
    if out is not None:
        write_file(Path(out), device_document(learned))
    return learned


def _new_to_unmarked(device: Device, sources: list[_Source]) -> list[_Source]:
    """Noise that an earlier release learned has no marks of its jobs, but only the date of the last."""
    belief = device.noise.belief
    if belief is None or belief.date is None or belief.counted:
        return sources
    for source in sources:
        if source.date == belief.date:
            log.warning("Left out %s: %s.", source.path, COUNTED)
        elif source.date and source.date < belief.date:
            log.warning(
                "%s does not record its jobs. If %s was among them, it now counts twice: start again from "
                "the calibration, with all the sources.",
                device.name,
                source.path,
            )
    return [source for source in sources if source.date != belief.date]


def _run(path: Path, device: Device) -> _Source:
    folder = RunFolder.existing(path)
    experiment = load_experiment(folder)
    _check_chip(path, experiment.device.calibration.name, device)
    if not experiment.device.has_chip:
        raise InputError(f"{path} ran on {experiment.device.name}, which has no chip.")
    if not experiment.device.is_qpu:
        if device.is_qpu:
            raise InputError(f"{path} is a simulated run, and says nothing of the real {device.name}.")
        log.warning("%s is a simulated run, so what is learned from it is its simulator's noise.", path)
    with folder.journal() as journal:
        marks = measurement_marks(journal)
        measured = {key: journalled_counts(journal, [key]) for key in marks}
        date = last_sent(journal)
    if not measured:
        raise InputError(f"{path} has measured nothing yet.")
    circuits = {each.circuit for copies in measured.values() for each in copies}
    if dead := dead_parts(list(circuits), device.calibration):
        raise InputError(
            f"{path} used {dead[0]}, which is dead in {device.name}. Give the run's calibration."
        )

    def update(before: Device) -> Device:
        known = set(before.noise.counted)
        keys = [key for key in marks if known.isdisjoint(marks[key])]
        if repeated := len(marks) - len(keys):
            log.warning("Left out %s of %s, as counted already.", plural(repeated, "measurement"), path)
        if not keys:
            return before
        new = [each for key in keys for each in measured[key]]
        simulated = not experiment.device.is_qpu
        fit = fit_noise(before, new, model=experiment.model, date=date, simulated=simulated)
        return fit.counting([mark for key in keys for mark in marks[key]]).device

    return _Source(path, date, update)


def _download(path: Path, device: Device) -> _Source:
    found = read_counts(path)
    _check_chip(path, found.device, device)
    for cause, count in found.skipped.items():
        log.warning("Left out %s of %s: %s.", plural(count, "circuit"), path, cause)

    def update(before: Device) -> Device:
        known = set(before.noise.counted)
        new = [index for index, job in enumerate(found.jobs) if job not in known]
        if repeated := len(found.jobs) - len(new):
            log.warning("Left out %s of %s: %s.", plural(repeated, "circuit"), path, COUNTED)
        if not new:
            return before
        circuits = [found.circuits[index] for index in new]
        after = learn_noise(before, circuits, [found.counts[index] for index in new], date=found.date)
        return replace(after, noise=after.noise.counting(found.jobs))

    return _Source(path, found.date, update)


def _check_chip(path: Path, measured_on: str, device: Device) -> None:
    """A calibration that is named after its file may be of any chip, and is taken on trust."""
    names = {profile.arn: name for name, profile in device_profiles().items()}
    theirs = names.get(measured_on, measured_on)
    ours = device.calibration.name
    both_known = all(name in names.values() or name.startswith(("ibm", "fake_")) for name in (theirs, ours))
    if both_known and theirs.rpartition("_")[2] != ours.rpartition("_")[2]:
        raise InputError(f"{path} was measured on {theirs:.80}, and says nothing of {ours}.")
