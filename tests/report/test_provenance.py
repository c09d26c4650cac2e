"""What a run records of its data, its software and its circuits."""

import json
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from qiskit import qasm3
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.quantum_info import Statevector

import hwqnn
from hwqnn.experiments.grid import expand
from hwqnn.experiments.sweep import run_sweep
from hwqnn.records import provenance
from tests.cloud.conftest import serve  # noqa: F401
from tests.cloud.jobs import write_job
from tests.report.small_runs import JOB, read, run

RECORDS = Path(__file__).parents[1] / "records"


def test_source_rows_are_the_lines_that_were_used(devices):
    found = hwqnn.open_run(devices[0].folder)
    lines = Path(found.job.data.source).read_text(encoding="utf-8").split("\n")
    with np.load(found.folder / "data.npz") as stored:
        for split in ("train", "test"):
            cells = np.array([lines[number - 1].split(",") for number in found.source_rows[split]], float)
            angles = found.model.saved.preprocessing.transform(cells[:, :2])
            np.testing.assert_allclose(angles, stored[f"{split}_rows"], atol=1e-9)


def test_the_page_has_the_record_the_data_and_the_circuit(devices):
    known = devices[0].result.provenance
    assert 0 <= (datetime.now(UTC) - known.started).total_seconds() < 3600 and known.started <= known.finished
    page = devices[0].report().html
    assert f"qiskit {version('qiskit')}" in page and "not recorded" not in page
    assert "&lt;i&gt;&amp;#~\\bad 中é.csv: 20 training rows" in page and "<i>&" not in page
    assert all(f">θ[{index}]<" in page for index in range(4))


@pytest.mark.parametrize("device", ["ibm_manila", "iqm_garnet"])
def test_a_cloud_run_records_the_vendors_ids_and_each_software(serve, cli, tmp_path, monkeypatch, device):  # noqa: F811
    server = serve(device)
    cli("run", write_job(tmp_path, device, steps=1), "--out", tmp_path / "run", "--detach")
    newer = provenance._installed() | {"qiskit": "99"}
    monkeypatch.setattr(provenance, "_installed", lambda: newer)
    result = json.loads(cli("resume", tmp_path / "run", "--json")[1])
    assert sorted(result["submissions"]) == sorted(server.jobs) != []
    assert result["provenance"]["versions"]["qiskit"] == [version("qiskit"), "99"]

    found = hwqnn.open_run(tmp_path / "run")
    assert [line["id"] for line in read(dict(found.raw_files())["submissions.csv"])] == result["submissions"]
    results = hwqnn.compare(found, run(tmp_path / "offline"))
    assert [row["results"] for row in results.tables["cost"].records()] == ["hardware", "simulated"]
    assert [label.endswith("(simulated)") for label in results.plots["test_loss"].series] == [False, True]
    methods = results.methods.paragraph()
    assert "Circuits ran on the quantum processor" in methods and "fake_manila was simulated" in methods
    assert "All results are simulated" not in methods and "different test rows" in results.cautions[-1]


@pytest.mark.parametrize("state", ["interrupted", "finished", "resumed"])
def test_version_1_says_what_it_did_not_record(tmp_path, state):
    folder = shutil.copytree(RECORDS / "version_1" / "interrupted", tmp_path / "run")
    if state == "finished":
        shutil.copy(RECORDS / "version_1" / "result.json", folder)
    found = hwqnn.resume(folder) if state == "resumed" else hwqnn.open_run(folder)
    results = hwqnn.compare(found)
    (facts,) = results.facts.values()
    assert found.source_rows is None and found.result.provenance.started is None
    assert facts["Started"].startswith("not recorded") and facts["Source rows"].startswith("not recorded")
    assert ("since it was resumed" if state == "resumed" else "not recorded") in facts["Software"]
    assert "not recorded" in results.methods.paragraph() and "did not record" in results.cautions[-1]
    assert ("has not finished" in results.cautions[0]) == (state == "interrupted")
    files = dict(found.raw_files())
    assert "counts.csv" in files and "rows.csv" not in files


def test_version_1_kept_its_ids_in_its_journal(tmp_path):
    (stored,) = (RECORDS / "version_1_paid" / "runs").glob("job-*")
    result = hwqnn.open_run(shutil.copytree(stored, tmp_path / "run")).result
    assert len(set(result.submissions)) == result.spent.submissions > 0 and result.provenance.first_sent


def test_the_exported_circuits_and_angles_give_the_exported_counts(tmp_path):
    changes = {"mismatch.noise_scale": 0, "training.shots": 20_000, "training.batch": 1, "training.steps": 1}
    data = {"source": "iris", "features": 2, "train": 6, "test": 3}
    found = run(
        tmp_path,
        changes | {"data": data, "model.qubits": "auto", "device": "fake_guadalupe", "execution.copies": 2},
    )
    files = dict(found.raw_files())
    lines = read(files["counts.csv"])
    assert len(lines) == 2 * found.spent.circuits
    circuits = {name: qasm3.loads(text) for name, text in files.items() if name.endswith(".qasm")}
    for line in lines[::7]:
        circuit = circuits[line["circuit"]]
        dag = circuit_to_dag(circuit.assign_parameters({p: float(line[p.name]) for p in circuit.parameters}))
        dag.remove_qubits(*(wire for wire in dag.idle_wires() if wire in dag.qubits))
        small = dag_to_circuit(dag)
        measured = {small.find_bit(m.clbits[0]).index: m.qubits[0] for m in small.get_instructions("measure")}
        state = Statevector(small.remove_final_measurements(inplace=False))
        exact = state.probabilities_dict([small.find_bit(measured[bit]).index for bit in sorted(measured)])
        for outcome, chance in exact.items():
            assert int(line[f"count_{outcome}"]) / 20_000 == pytest.approx(chance, abs=0.015)


def test_a_shared_submissions_rows_are_told_apart(tmp_path):
    changes = {"execution.probe": True, "data.validation": 7, "training.steps": 16, "training.shots": 8000}
    found = run(tmp_path, changes | {"device": "fake_guadalupe", "execution": {"copies": 2, "trim": False}})
    sent = defaultdict(list)
    for line in read(dict(found.raw_files())["counts.csv"]):
        angles = [float(value) for name, value in line.items() if name.startswith("angle")]
        if line["measurement"].startswith("round") and (any(angles) or line["purpose"] == "probe"):
            sent[line["measurement"], line["purpose"]].append(angles)
    assert {purpose for _, purpose in sent} == {"validation", "evaluation", "step", "probe"}

    def centred(angles):
        """The weights move every row's angles alike."""
        distinct = np.unique(np.round(angles, 9), axis=0)
        return np.sort(distinct - distinct.mean(axis=0), axis=0)

    stored, angles_of = dict(np.load(tmp_path / "data.npz")), partial(found.model.model.angles, found.weights)
    wanted = {
        "validation": angles_of(stored["validation_rows"]),
        "evaluation": angles_of(np.concatenate([stored["train_rows"], stored["test_rows"]])),
        "probe": stored["probe_angles"],
    }
    for (_, purpose), angles in sent.items():
        if purpose != "step":
            np.testing.assert_allclose(centred(angles), centred(wanted[purpose]), atol=1e-6)


def test_a_sweep_of_whole_runs_gives_each_ones_counts(tmp_path, no_page):
    run_sweep(expand(JOB, {"training.steps": [1]}), tmp_path, workers=1)
    files = dict(hwqnn.compare(tmp_path).raw())
    (listed,) = read(files["runs.csv"])
    assert listed["run"] == "training.steps=1 seed=0"
    assert {line["purpose"] for line in read(files[f"{listed['folder']}/counts.csv"])} == {
        "evaluation",
        "step",
    }
