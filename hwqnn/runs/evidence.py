"""What lets others check a run: its design, its counts with their angles, its rows and its submissions."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple, cast

import numpy as np
from qiskit.circuit import Parameter

from hwqnn.backends.counts import HISTOGRAM_BITS, Counts
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.compiler.native import NativeCircuit, side_by_side
from hwqnn.devices.noise import CALIBRATED
from hwqnn.errors import InputError
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.keys import array_digest
from hwqnn.execution.journal.ledger import Submission
from hwqnn.model.circuit_file import to_qasm
from hwqnn.model.head import ClassProbabilities, Expectations, LabelStates, LinearHead, NoHead
from hwqnn.model.model import Model
from hwqnn.model.readout import bits_of
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.provenance import Apparatus, Design
from hwqnn.report.origin import data_name, held_out_name
from hwqnn.runs.export import on_physical_qubits
from hwqnn.runs.training import DeviceTraining
from hwqnn.text_tables import csv_text

_HEADS = {
    NoHead: "none",
    LinearHead: "linear",
    LabelStates: "label-states",
    Expectations: "expectations",
    ClassProbabilities: "probabilities",
}
_PURPOSES = {"check": "validation", "outputs": "step", "training": "step"}


class Measurement(NamedTuple):
    key: str
    work: Work
    counts: Counts
    purposes: list[str]  # of each row


def apparatus_of(
    experiment: Experiment, on_twin: bool = False, calibrated: Placement | None = None
) -> Apparatus:
    """It needs the job and the placement, and no data. Without `calibrated`, its rate is on random rows."""
    job, device, placement = experiment.job, experiment.device, experiment.placement
    calibrated = calibrated or placement.rated(replace(device, noise=CALIBRATED), None)
    kind = device.kind
    if on_twin:
        kind = "offline chip" if device.has_chip else "noise model"
    noise = "learned" if device.noise.is_learned else "typical" if device.noise.belief else "calibrated"
    return Apparatus(
        device=device.name,
        kind=kind,
        simulator="twin" if on_twin else _simulator(experiment),
        chip=device.calibration.name,
        calibrated=device.calibration.date,
        representative=device.calibration.representative,
        noise="calibrated" if job.given_mismatch else noise,
        mismatch=job.mismatch.description,
        drawn_separately=drawn_separately(experiment),
        qubits=experiment.model.qubits,
        weights=experiment.model.weights,
        copies=len(placement.copies),
        physical_qubits=[list(copy.qubits) for copy in placement.copies if device.has_chip],
        two_qubit_gates=sum(len(gate.wires) == 2 for gate in placement.best.native.gates),
        rate=calibrated.rate.total,
        mitigation=list(job.execution.mitigation),
        suppression=device.suppression.names,
        seed=job.seed,
    )


def design_of(experiment: Experiment, journal: Journal | None = None) -> Design:
    """Of the run in `journal` or, without one, of a quick training on the twin."""
    job, data, model, schedule = experiment.job, experiment.data, experiment.model, experiment.schedule
    rows = {"train": len(data.train), "validation": len(data.validation), "test": len(data.test)}
    built_in = job.model.circuit is None and (journal is None or _is_built_in(experiment))
    on_twin = journal is None or schedule.shots is None
    design = Design(
        **dict(apparatus_of(experiment, on_twin, experiment.calibrated)),
        data=data_name(job),
        test_data=held_out_name(job),
        task=data.labels.task,
        classes=len(data.labels.classes),
        columns=len(data.preprocessing.columns),
        components=data.features if data.preprocessing.matrix else None,
        rows=rows | {"train": 0} if data.scores_every_row else rows,
        scored_rows=min(len(data.test), schedule.evaluation_rows),
        test_digest=array_digest(data.labels.truth(data.test.targets).astype(np.float32).astype(float)),
        group=job.data.group,
        time_order=data.time_order,
        encoding=job.model.encoding if built_in else None,
        ansatz=job.model.ansatz if built_in else None,
        layers=job.model.layers if built_in else None,
        head=_HEADS[type(model.head)],
        start=job.training.start if job.model.weights is None else "given",
        starts=job.training.starts,
        steps=schedule.steps,
        steps_done=schedule.steps,
        batch=schedule.batch,
        shots=schedule.shots.mean if schedule.shots else None,
        final_shots=schedule.evaluations.get(schedule.steps),
        optimizer=schedule.optimizer,
        gradient=schedule.gradient,
        loss=schedule.loss,
        class_weighted=bool(schedule.class_weights),
        l2=schedule.l2,
        ridge=schedule.ridges[0] if model.mixed_features else None,
        early_stopping=bool(schedule.checks),
    )
    if journal is None:
        return design
    training = DeviceTraining(experiment, journal)
    return design.changed(
        steps_done=training.state.step,
        copies=len(training.known.copies),
        physical_qubits=[
            own for copy, own in enumerate(design.physical_qubits) if copy in training.known.copies
        ],
        corrected=training.known.corrections is not None,
        fallback=training.fallback.explanation if training.fallback else "",
    )


def _simulator(experiment: Experiment) -> str | None:
    """What computed a run's counts, or None in a cloud."""
    device, name = experiment.device, experiment.job.simulator
    if device.is_cloud:
        return None
    if experiment.job.training.shots == "exact":
        return "twin"
    if len(experiment.model.readout) <= HISTOGRAM_BITS and (name != "aer" or device.has_chip):
        return name  # without the time that building it takes
    return cast(OfflineDevice, experiment.backend).method


def drawn_separately(experiment: Experiment) -> bool:
    """Whether an offline device draws each output's shots by themselves."""
    if experiment.device.is_cloud or experiment.job.training.shots == "exact":
        return False
    is_wide = len(experiment.model.readout) > HISTOGRAM_BITS  # or else it need not be built
    return is_wide and cast(OfflineDevice, experiment.backend).draws_separately


def _is_built_in(experiment: Experiment) -> bool:
    """Where a model was passed in Python, the job's `model` section describes another."""
    spec, data = experiment.job.model_spec(), experiment.data
    try:
        classes = len(data.labels.classes)
        described = spec.build(data.features, data.readouts, classes=classes, graph=experiment.model.graph)
    except InputError:
        return False
    return described.lowered.gates == experiment.model.lowered.gates


def raw_files(experiment: Experiment, journal: Journal) -> Iterator[tuple[str, str | bytes]]:
    """Each file's name and content. A run has only those that it has something for."""
    measurements = (
        Measurement(key, work, counts, _purposes(experiment, key, work))
        for key, work, counts in journal.measurements()
    )
    yield from count_files(experiment.model, measurements, simulated=not experiment.device.is_qpu)
    data = experiment.data
    if data.source_rows is not None:
        name = data_name(experiment.job)
        rows = [
            (split, (held_out_name(experiment.job) or name) if split == "test" else name, number)
            for split, numbers in data.source_rows.items()
            if split != "train" or not data.scores_every_row
            for number in numbers.tolist()
        ]
        yield "rows.csv", csv_text(["split", "source", "row"], rows)
    yield from submission_files(journal.ledger.sent())


def count_files(
    model: Model, measurements: Iterable[Measurement], *, simulated: bool
) -> Iterator[tuple[str, str | bytes]]:
    """The counts with their angles, and the circuits that they name."""
    circuits: dict[NativeCircuit, str] = {}
    if len(model.readout) > HISTOGRAM_BITS:
        yield from _shot_files(measurements, simulated, circuits)
    elif lines := list(_count_lines(measurements, simulated, circuits)):
        bits, slots = len(model.readout), model.angle_map.slots
        header = ["measurement", "purpose", "row", "circuit", "simulated"]
        header += [f"count_{outcome:0{bits}b}" for outcome in range(1 << bits)]
        yield (
            "counts.csv",
            csv_text([*header, *(f"angle_{slot}" for slot in range(slots))], []) + "".join(lines),
        )
    for circuit, name in circuits.items():
        angles = [Parameter(f"angle_{slot}") for slot in range(circuit.slots)]
        yield name, to_qasm(on_physical_qubits(side_by_side([circuit], [angles], 1 + max(circuit.qubits))))


def submission_files(sent: Sequence[Submission]) -> Iterator[tuple[str, str]]:
    if sent:
        times = [datetime.fromtimestamp(each.sent, UTC).isoformat(timespec="seconds") for each in sent]
        yield (
            "submissions.csv",
            csv_text(
                ["id", "measurement", "sent", "ended", "duplicate", "rows", "shots"],
                (
                    (each.job_id, each.key, time, each.ended, each.duplicate, len(each.rows), each.shots)
                    for each, time in zip(sent, times, strict=True)
                ),
            ),
        )


def _count_lines(
    measurements: Iterable[Measurement], simulated: bool, circuits: dict[NativeCircuit, str]
) -> Iterator[str]:
    """No cell is a user's text, so none needs quoting."""
    for key, work, counts, purposes in measurements:
        names = _circuit_names(work, circuits)
        rows = zip(purposes, counts.histogram, work.angles.round(10), strict=True)
        for row, (purpose, histograms, angles) in enumerate(rows):
            for name, histogram, sent in zip(names, histograms.tolist(), angles.tolist(), strict=True):
                yield f"{key},{purpose},{row},{name},{simulated},{','.join(map(str, histogram + sent))}\n"


def _shot_files(
    measurements: Iterable[Measurement], simulated: bool, circuits: dict[NativeCircuit, str]
) -> Iterator[tuple[str, bytes]]:
    """One for each measurement. As text, a whole chip's angles would take hundreds of megabytes."""
    for key, work, counts, purposes in measurements:
        groups = [list(range(counts.bits)), *map(bits_of, counts.apart)]
        content = io.BytesIO()
        np.savez_compressed(
            content,
            purpose=purposes,
            circuit=_circuit_names(work, circuits),
            simulated=simulated,
            angles=work.angles,
            shots=counts.shots,
            bits=counts.outcomes,
            read_out=np.concatenate(groups),
            group=np.repeat(np.arange(len(groups)), [len(group) for group in groups]),
        )
        yield f"shots/{key}.npz", content.getvalue()


def _circuit_names(work: Work, circuits: dict[NativeCircuit, str]) -> list[str]:
    """Of each copy. A new circuit is added to `circuits`."""
    return [circuits.setdefault(copy, f"circuit_{len(circuits)}.qasm") for copy in work.copies]


def _purposes(experiment: Experiment, key: str, work: Work) -> list[str]:
    """Of each row."""
    kind, step, *fold = key.split("-")
    if kind != "round":
        return [_PURPOSES.get(kind, kind)] * len(work.angles)
    parts = experiment.trainer.rounds(len(work.copies)).together(int(step)).parts
    # A probe is left out of a folded round, and a step may have had a smaller batch than was planned.
    rows = {purpose: part.rows for purpose, part in parts.items() if purpose != "probe" or not fold}
    if "training" in rows:
        rows["training"] += len(work.angles) - sum(rows.values())
    return [_PURPOSES.get(purpose, purpose) for purpose, count in rows.items() for _ in range(count)]
