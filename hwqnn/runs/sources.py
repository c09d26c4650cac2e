"""Learning a device's noise from counts that exist: runs, IBM's job downloads and Braket's results.

See docs/reference/devices.md.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from qiskit import QuantumCircuit

from hwqnn.backends.registry import load_device
from hwqnn.compiler.native import NativeCircuit, dead_parts
from hwqnn.devices.device import Device
from hwqnn.devices.readers.counts import read_counts
from hwqnn.devices.readers.download import COUNTED, Unusable, check_chip
from hwqnn.devices.revival import FEWEST_CIRCUITS, Use, revived
from hwqnn.devices.snapshot import device_document
from hwqnn.display import plural
from hwqnn.errors import InputError
from hwqnn.records.folder import RunFolder
from hwqnn.report.progress import progress
from hwqnn.runs.folder import load_experiment
from hwqnn.runs.learning import journalled_counts, last_sent, measurement_marks
from hwqnn.runs.past_counts import fit_counts
from hwqnn.storage import JOB, check_writable, is_file, write_file
from hwqnn.twin.fit import fit_noise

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
    unusable: list[Unusable] = []
    found = []
    with progress("Learning from past jobs") as advance:
        for path in paths.values():
            try:
                found.append((_run if is_file(path / JOB) else _download)(path, learned))
            except Unusable as error:
                unusable.append(error)
        found.sort(key=lambda source: source.date or datetime.now(UTC))
        for done, source in enumerate(_new_to_unmarked(learned, found)):
            advance(done + 1, len(found) if len(found) > 1 else None)
            try:
                learned = source.update(learned)
            except Unusable as error:
                unusable.append(Unusable(f"{source.path}: {error}"))
            except InputError as error:
                raise InputError(f"{source.path}: {error}") from None
        if len(unusable) == len(paths):
            raise InputError(" ".join(map(str, unusable)))
        for cause in unusable:
            log.warning("Left out a source. %s", cause)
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
    try:
        check_chip(experiment.device.calibration.name, device.calibration.name)
    except Unusable as cause:
        raise Unusable(f"{path}: {cause}.") from None
    if not experiment.device.has_chip:
        raise InputError(f"{path} ran on {experiment.device.name}, which has no chip.")
    if not experiment.device.is_qpu:
        if device.is_qpu:
            raise InputError(f"{path} is a simulated run, and says nothing of the real {device.name}.")
        log.warning("%s is a simulated run, so what is learned from it is its simulator's noise.", path)
    with folder.journal() as journal:
        marks = measurement_marks(journal)
        measured = {key: journalled_counts(journal, experiment.device, [key]) for key in marks}
        date = last_sent(journal)
    if not measured:
        raise Unusable(f"{path} has measured nothing yet.")
    circuits = {each.circuit for copies in measured.values() for each in copies}
    # Each ran at many angles, so each is evidence enough that its parts work.
    uses = [_native_uses(circuit) for circuit in circuits] * FEWEST_CIRCUITS
    if dead := dead_parts(list(circuits), revived(device.calibration, uses)):
        raise Unusable(f"{path} used {dead[0]}, which is dead in {device.name}. Give the run's calibration.")

    def update(before: Device) -> Device:
        known = set(before.noise.counted)
        keys = [key for key in marks if known.isdisjoint(marks[key])]
        if repeated := len(marks) - len(keys):
            log.warning("Left out %s of %s, as counted already.", plural(repeated, "measurement"), path)
        if not keys:
            return before
        new = [each for key in keys for each in measured[key]]
        working, simulated = _with_working(before, uses), not experiment.device.is_qpu
        with progress("Learning the noise") as advance:
            fit = fit_noise(
                working, new, model=experiment.model, date=date, simulated=simulated, advance=advance
            )
        return fit.counting([mark for key in keys for mark in marks[key]]).device

    return _Source(path, date, update)


def _download(path: Path, device: Device) -> _Source:
    found = read_counts(path, device.calibration.name)
    _note(path, found.skipped)

    def update(before: Device) -> Device:
        known = set(before.noise.counted)
        new = [index for index, job in enumerate(found.jobs) if job not in known]
        if repeated := len(found.jobs) - len(new):
            log.warning("Left out %s of %s: %s.", plural(repeated, "circuit"), path, COUNTED)
        if not new:
            return before
        circuits = [found.circuits[index] for index in new]
        counts = [found.counts[index] for index in new]
        working = _with_working(before, [_uses(circuit) for circuit in circuits])
        date = found.date or datetime.now(UTC)
        after, left_out = fit_counts(working, circuits, counts, date, leaving_out=InputError)
        _note(path, left_out)
        return replace(after, noise=after.noise.counting(found.jobs))

    return _Source(path, found.date, update)


def _note(path: Path, left_out: Mapping[str, int]) -> None:
    for cause, count in left_out.items():
        log.warning("Left out %s of %s: %s.", plural(count, "circuit"), path, cause)


def _with_working(device: Device, circuits: Sequence[set[Use]]) -> Device:
    calibration = revived(device.calibration, circuits)
    for repair in calibration.repairs[len(device.calibration.repairs) :]:
        log.warning("%s", repair)
    return replace(device, calibration=calibration)


def _uses(circuit: QuantumCircuit) -> set[Use]:
    steps = {(step.name, step.qubits) for step in circuit.data if step.name not in ("barrier", "delay")}
    return {(name, tuple(circuit.find_bit(qubit).index for qubit in qubits)) for name, qubits in steps}


def _native_uses(circuit: NativeCircuit) -> set[Use]:
    return {(gate.name, tuple(circuit.qubits[wire] for wire in gate.wires)) for gate in circuit.gates}
