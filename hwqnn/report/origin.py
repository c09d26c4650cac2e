"""In words: a run's data, circuit, dates and software, and which of them it did not record."""

from pathlib import PurePath

from qiskit import QuantumCircuit

from hwqnn.display import moment, plural
from hwqnn.job.job import Job
from hwqnn.model.model import Model
from hwqnn.records.provenance import Provenance
from hwqnn.records.result import RunRecord

_NOT_RECORDED = "not recorded by the hwqnn that began this run"
_MOST_DRAWN_QUBITS = 24  # more would not fit a page
_EXCERPT_QUBITS = 8  # of a wider circuit, enough to show its pattern


def data_name(job: Job) -> str:
    """Without its folder, since a report gets shared."""
    return "rows given in Python" if job.data.source == "X" else PurePath(job.data.source).name


def held_out_name(job: Job) -> str | None:
    return PurePath(job.data.test).name if isinstance(job.data.test, str) else None


def facts(run: RunRecord, job: Job, time_order: str | None) -> dict[str, str]:
    """By their labels."""
    known = run.provenance or Provenance(partial=True)
    earlier = known.partial
    sizes = run.settings
    test = f" from {name}" if (name := held_out_name(job)) else ""
    seed = job.seed if job.data.seed is None else job.data.seed
    split = f"split in time, by {time_order}" if time_order else f"split with seed {seed}"
    found = {
        "Data": f"{data_name(job)}: {plural(sizes.train_rows, 'training row')} and "
        f"{plural(sizes.test_rows, 'scored test row')}{test}, {split}",
        "Source rows": _NOT_RECORDED if earlier else "recorded for each split",
        "Started": _NOT_RECORDED if earlier else moment(known.started) if known.started else "not yet",
    }
    if known.finished:
        found["Finished"] = moment(known.finished)
    found["Submissions"] = "none went to a vendor"
    if known.first_sent:
        found["Submissions"] = (
            f"{len(run.submissions):,}, sent from {moment(known.first_sent)} to {moment(known.last_sent)}"
        )
    elif run.billed and run.provenance is None:
        found["Submissions"] = "unknown without the run's journal"
    if known.versions:
        found["Software"] = versions(known) + (" (since it was resumed)" if earlier else "")
    elif earlier:
        found["Software"] = _NOT_RECORDED
    return found


def versions(provenance: Provenance) -> str:
    return ", ".join(f"{name} {' then '.join(each)}" for name, each in provenance.versions.items())


def drawn_circuit(model: Model) -> tuple[QuantumCircuit, tuple[int, ...]]:
    """The circuit and its read-out or, of a wide one, the first qubits with the gates among them."""
    if model.qubits <= _MOST_DRAWN_QUBITS:
        return model.circuit, model.readout
    kept = model.circuit.qubits[:_EXCERPT_QUBITS]
    excerpt = QuantumCircuit(kept)
    for gate in model.circuit.data:
        if set(gate.qubits) <= set(kept) and not gate.clbits:
            excerpt.append(gate)
    return excerpt, tuple(qubit for qubit in model.readout if qubit < _EXCERPT_QUBITS)


def circuit_caption(model: Model, most: int) -> str:
    """For a diagram of up to `most` gates."""
    circuit = drawn_circuit(model)[0]
    gates = len(circuit.data)
    sentences = [f"The circuit before compilation: {model.summary().removeprefix('Model: ')}."]
    if circuit.num_qubits < model.qubits:
        sentences.append(f"This is the part that lies on its first {circuit.num_qubits} qubits.")
    if gates > most:
        sentences.append(f"Only the first {most:,} of its {gates:,} gates are drawn.")
    elif model.observables:
        sentences.append("M marks the qubits on which the observables are measured.")
    else:
        sentences.append("M marks a measured qubit.")
    if model.mixed_features:
        sentences.append("Each angle is a trained linear function of all the features.")
    return " ".join(sentences)
