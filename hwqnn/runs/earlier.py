"""Finds what earlier releases paid for, under the names that they gave it.

`migrations` upgrades a document as it is opened. A name is a hash and cannot be upgraded, so it is worked out
again here and looked for first. No other module knows of format versions.
"""

import hashlib
import json
import logging
from collections import namedtuple
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.backends.registry import is_cloud
from hwqnn.execution.journal.keys import model_document
from hwqnn.job.identity import ADJUSTABLE, default_folder, spellings
from hwqnn.job.job import Job
from hwqnn.migrations import Document
from hwqnn.model.model import Model
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.folder import RunFolder
from hwqnn.records.provenance import Provenance
from hwqnn.records.result import RunRecord
from hwqnn.storage import JOB, JOURNAL, digest, is_file

log = logging.getLogger("hwqnn")

# By section and field: the defaults of version 1 that have changed since.
_EARLIER_DEFAULTS = {
    ("data", "scaling"): "centred",
    ("data", "split"): "random",
    ("training", "batch"): 16,
    ("training", "gradient"): "parameter-shift",
    ("training", "optimizer"): "adam",
}
# Version 1 hashed the printed form of these.
_Gate = namedtuple("Gate", "name wires offset slot")  # type: ignore[name-match]
_Circuit = namedtuple("NativeCircuit", "gates qubits readout slots")  # type: ignore[name-match]
_REFUSED_CALLS = 100  # even a call that was refused was numbered, and left no key
_EXECUTION = ("copies", "probe", "trim", "mitigation", "qubits", "exclude")


def holds(folder: RunFolder, experiment: Experiment) -> bool:
    """Whether `folder` has a run of an earlier release, which that release would take for this experiment."""
    stored = folder.stored_job()
    if not stored.before_time_splits:
        return False
    experiment = _without_own_start(_split_at_random(experiment), stored.job)
    if stored.identity is not None:
        return digest(stored.identity) == digest(experiment.identity)
    if stored.fingerprint != _fingerprint(experiment):
        return False
    if not experiment.own_rows:
        return True
    # That fingerprint saw an estimator's rows only after their scaling, and its labels only as indices.
    setup, data = folder.setup(), experiment.data
    columns = data.train.columns
    if columns is None or setup.labels != data.labels or len(setup.preprocessing.centre) != columns.shape[1]:
        return False
    return np.allclose(setup.preprocessing.transform(columns), data.train.rows)


def run_under(parent: Path, prefix: str, experiment: Experiment) -> Path | None:
    """The subfolder whose name begins with `prefix`, and which `holds` the experiment."""
    folders = [path.parent for path in sorted(parent.glob(f"*/{JOB}")) if path.parent.name.startswith(prefix)]
    return next((folder for folder in folders if holds(RunFolder(folder), experiment)), None)


def default_folders(experiment: Experiment) -> list[Path]:
    """Those in which the same command left a run."""
    job = experiment.job
    parents = [Path("runs"), *([job.file.parent / "runs"] if job.file else [])]
    found = [path for parent in parents if (path := run_under(parent, f"{job.name}-", experiment))]
    suffix = digest(_split_at_random(experiment).identity)[:8]
    shuffled = RunFolder(default_folder(job, is_cloud(job.device), suffix))
    return [*found, shuffled.path] if shuffled.has(JOB) and holds(shuffled, experiment) else found


def cell_key(parent: Path, experiment: Experiment) -> str | None:
    """The name of a sweep's cloud run under `parent`."""
    shuffled = _split_at_random(experiment)
    for name in (_fingerprint(shuffled), digest(shuffled.identity)):
        folder = RunFolder(parent / f"run-{name[:16]}")
        if folder.has(JOB) and folder.stored_job().before_time_splits:
            return folder.path.name
    return None


def warn_of_random_split(folder: RunFolder, experiment: Experiment) -> None:
    if folder.stored_job().before_time_splits and _split_at_random(experiment) is not experiment:
        log.warning(
            "%s keeps the random split that it began with, which flatters a score on dated rows. "
            "Set data.split: time for a new run that is tested on the latest rows.",
            folder.path,
        )


def whole_result(folder: RunFolder) -> RunRecord:
    """Version 1 kept a run's submissions and times in its journal alone."""
    stored = folder.result()
    if stored.provenance or not folder.has(JOURNAL):
        return stored
    with folder.journal() as journal:
        return stored.changed(submissions=journal.ledger.job_ids(), provenance=Provenance.of(journal))


def placement_names(job: Job, model: Model) -> dict[str, str]:
    """Those under which a journal of measurements noted a placement, each with its spelling of the device."""
    document = model_document(model)
    return {
        name: spelling
        for spelling in spellings(job.device)
        for name in _placement_names(spelling, dict(job.execution), document)
    }


def turns_after(replayed: int, kept: int) -> range:
    """At which a PyTorch layer may have made its next call, if its journal has `kept` calls."""
    return range(replayed + 1, max(replayed, kept) + _REFUSED_CALLS)


def _split_at_random(experiment: Experiment) -> Experiment:
    """What the same job meant before dated rows were split by time."""
    if experiment.job.data.split != "auto" or not experiment.samples.time_order:
        return experiment
    samples = replace(experiment.samples, spec=experiment.samples.spec.model_copy(update={"split": "random"}))
    parts = {"parts": samples.split(experiment.job.seed, every_row=True)} if experiment.own_rows else {}
    return experiment.with_({"data.split": "random"}, samples=samples, **parts)


def _without_own_start(experiment: Experiment, stored_job: Document) -> Experiment:
    """A model from a QNode did not keep its weights. A run that scored others for them is not used."""
    model, job = experiment.own_model, experiment.job
    if model is None or model.start is None or job.training.steps == 0 or stored_job["model"].get("weights"):
        return experiment
    if job.model.weights not in (None, model.start):
        return experiment
    return experiment.with_({"model.weights": None}, model=replace(model, start=None))


def _fingerprint(experiment: Experiment) -> str:
    """Version 1's identity: the settings that are not defaults and, for an estimator, its rows and model."""
    job = experiment.job
    fields = job.model_dump(mode="json", exclude={*ADJUSTABLE, *job.profile_overrides}, exclude_defaults=True)
    if fields.get("noise") == "calibrated":
        del fields["noise"]
    for (name, field), default in _EARLIER_DEFAULTS.items():
        if fields.get(name, {}).get(field) == default:
            del fields[name][field]
    fields = {name: section for name, section in fields.items() if section != {}}
    for section, key in (
        (fields, "device"),
        (fields["data"], "source"),
        (fields.get("model", {}), "circuit"),
    ):
        if is_file(section.get(key, "")):
            with Path(section[key]).open("rb") as file:
                section[key] = hashlib.file_digest(file, "sha256").hexdigest()
    hashed = hashlib.sha256(json.dumps([fields, job.profile_overrides], sort_keys=True, default=str).encode())
    if experiment.own_rows:
        for split in (experiment.data.train, experiment.data.validation, experiment.data.test):
            hashed.update((np.hstack([split.rows, split.targets]).round(6) + 0.0).tobytes())
    if experiment.own_model:
        hashed.update(_description(model_document(experiment.own_model)).encode())
    return hashed.hexdigest()


def measurement_keys(
    spellings: Iterable[str],
    source: Document,
    circuits: list[Document],
    angles: np.ndarray,
    shifts: list[int],
    shots: int,
    turns: range,
) -> Iterator[tuple[int, str]]:
    """Each of `turns`, with each key that versions 1 and 2 could have given a measurement at that turn.

    A prediction had turn 0, and a PyTorch layer numbered all its calls from 1. Version 1 knew the device as
    it was spelt. The turn was hashed last, so the rest is hashed only once here.
    """
    copies = tuple(
        _Circuit(_gates(circuit), tuple(circuit["qubits"]), tuple(circuit["readout"]), circuit["slots"])
        for circuit in circuits
    )
    first = [
        _hashed(repr(device), "()", repr(copies), angles, repr(shifts), repr(shots)) for device in spellings
    ]
    table = _hashed(angles).hexdigest()
    fields = {"source": source, "circuits": circuits, "angles": table, "shifts": shifts, "shots": shots}
    second = _hashed(json.dumps(fields, sort_keys=True, default=str).removesuffix("}"))
    for turn in turns:
        for start in first:
            yield turn, _ended(start, str(turn))[:16]
        yield turn, "measurement-" + _ended(second, f', "turn": {turn}}}')[:24]


def _placement_names(device: str, execution: Document, model: Document) -> tuple[str, str]:
    """The names under which versions 1 and 2 noted, among measurements, where a model was placed."""
    settings = ", ".join(f"{name}={execution[name]!r}" for name in _EXECUTION)
    layout = {name: execution[name] for name in ("copies", "qubits", "exclude", "mitigation")}
    return (
        _digest(repr(device), f"ExecutionSpec({settings})", repr(_description(model))),
        digest({"device": device, "execution": layout, "model": model}),
    )


def apply_folder(device: str, model: Document, weights: np.ndarray, rows: np.ndarray) -> Path:
    return Path("runs") / f"apply-{_digest(repr(device), repr(_description(model)), weights, rows)[:8]}"


def query_key(device: str, seed: int, model: Document, *question: object) -> str:
    asked = (device, seed, _gates(model), model["readout"], *question)
    return f"query-{hashlib.sha256(repr(asked).encode()).hexdigest()[:24]}"


def _gates(document: Document) -> tuple[Any, ...]:
    return tuple(_Gate(name, tuple(wires), offset, slot) for name, wires, offset, slot in document["gates"])


def _description(model: Document) -> str:
    return repr((_gates(model), model["angles"], tuple(model["readout"])))


def _digest(*parts: str | np.ndarray) -> str:
    return _hashed(*parts).hexdigest()[:16]


def _ended(start: "hashlib._Hash", end: str) -> str:
    hashed = start.copy()
    hashed.update(end.encode())
    return hashed.hexdigest()


def _hashed(*parts: str | np.ndarray) -> "hashlib._Hash":
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else (part.round(7) + 0.0).tobytes())
    return hashed
