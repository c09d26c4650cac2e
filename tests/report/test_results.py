"""Runs side by side, sweeps, and the files of a paper."""

import csv
import json
import re
import shutil
import subprocess
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import Parameter
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.quantum_info import Statevector
from scipy.stats import ttest_rel
from sklearn.metrics import r2_score

import hwqnn
from hwqnn import InputError, Model
from hwqnn.backends.simulated import aer
from hwqnn.devices.snapshot import to_document
from hwqnn.experiments.grid import expand
from hwqnn.experiments.sweep import run_sweep
from hwqnn.figures import vector_file
from hwqnn.prediction.experiment import Experiment
from hwqnn.records import provenance
from hwqnn.records.scores import r2_interval
from hwqnn.report import latex
from hwqnn.report.exhibits import Column, Plot, Table
from hwqnn.report.side_by_side import ablations
from tests.cloud.conftest import serve  # noqa: F401
from tests.cloud.jobs import write_job

RECORDS = Path(__file__).parents[1] / "records"
HOSTILE = "=_$x^{$ 5% <i>&#~\\bad 中é"
JOB = {
    "device": "fake_manila",
    "simulator": "twin",
    "data": {"source": "breast_cancer", "features": 2, "train": 20, "test": 15},
    "model": {"qubits": 2, "layers": 1},
    "training": {"steps": 2, "batch": 3, "shots": 50, "evaluations": 2},
    "execution": {"copies": 1, "probe": False},
    "forecast": {"members": 0},
}
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")


def run(folder, changes=None, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hwqnn.report.page.run_page", lambda *_: "")
        return hwqnn.run(hwqnn.Job.load(JOB, changes), folder, **options)


def read(text):
    return list(csv.DictReader(text.splitlines()))


def compiled(folder, name):
    """The log of the second pass."""
    for _ in range(2):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", name]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log[-2000:]
    return log


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    """Three devices, on a file with a header, a blank line, a row that is dropped and an awkward name."""
    root = tmp_path_factory.mktemp("devices")
    lines = [f"{a:.6f},{b:.6f},{int(a > b)}" for a, b in np.random.default_rng(1).normal(size=(40, 2))]
    source = root / f"{HOSTILE}.csv"
    source.write_text("\n".join(["a,b,kind", *lines[:5], "", "1,2,", *lines[5:]]), encoding="utf-8")
    data = {"source": str(source), "label": "kind", "train": 20, "test": 15, "missing": "drop"}
    changes = {"data": data, "forecast.members": 3, "execution.probe": True}
    return [run(root / name, changes | {"device": f"fake_{name}"}) for name in ("manila", "lima", "garnet")]


@pytest.fixture(scope="module")
def paper(devices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    hwqnn.compare(*devices).paper(folder)
    return folder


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


def test_the_tables_hold_the_runs_own_numbers(devices, paper):
    for found, row in zip(devices, read((paper / "tables/scores.csv").read_text()), strict=True):
        score, n, z = found.history.test_accuracy[-1], 15, 1.959964
        reach = z * np.sqrt(score * (1 - score) / n + z**2 / (4 * n**2))
        wilson = (score + z**2 / (2 * n) + np.array([-reach, reach])) / (1 + z**2 / n)
        assert (row["run"], float(row["test_score"])) == (found.job.device, score)
        assert [float(row[f"test_score_{end}_95"]) for end in ("low", "high")] == pytest.approx(wilson)
        assert float(row["forecast_band_high"]) == found.prediction.forecast.test_accuracy.high[-1]
    lines = hwqnn.compare(*devices).plot("test_loss").axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == [found.history.test_loss for found in devices]


def test_every_exhibit_says_that_it_is_simulated(paper):
    for path in [*paper.glob("tables/*.tex"), *paper.glob("figures/*.svg"), paper / "methods.txt"]:
        assert "simulated" in path.read_text(encoding="utf-8") or path.stem == "circuit"
    for path in paper.glob("figures/*.pdf"):
        content = path.read_bytes()
        width = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1])
        assert width == 243 or (path.stem == "circuit" and width < 243)
        assert b"/Type3" not in content and b"/Subtype /Image" not in content


@needs_latex
def test_a_comparison_of_three_devices_compiles(paper):
    log = compiled(paper, "paper")
    assert "undefined" not in log and "Overfull" not in log
    assert log.replace("\n", "").count(".pdf>") == len(list(paper.glob("figures/*.pdf"))) == 6


@needs_latex
def test_any_character_compiles(tmp_path):
    every = "".join(map(chr, [*range(0x500), *range(0x1E00, 0x2300), 0x4E2D, 0x1F600]))
    rows = [[every[start : start + 40]] for start in range(0, len(every), 40)] + [["[1]"], ["*"], ["\n\n"]]
    body = latex.table("t", Table("", HOSTILE, [Column("a", r"\input{x}")], rows))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_bytes(rf"{preamble}{body}\end{{document}}".encode("ascii"))
    compiled(tmp_path, "all")


def test_users_text_stays_text():
    assert latex.escaped("a_b 5% --$") == r"a\_b 5\% -{}-\$"
    assert Table("", "", [Column("run", "")], [[HOSTILE]]).csv() == f'"run"\n"\'{HOSTILE}"\n'
    names = ["_first", r"$\bad{$"]
    theta, x = Parameter(r"$\bad{$"), Parameter("<x>")
    circuit = QuantumCircuit(1)
    circuit.ry(x, 0)
    circuit.rx(theta, 0)
    for figure, wanted in (
        (Plot("", "", lambda _: None, names).figure(for_print=True), names),
        (Model.from_circuit(circuit, [x], [theta]).plot(), [theta.name, x.name]),
    ):
        assert set(wanted) <= set(ElementTree.fromstring(vector_file(figure, "svg")).itertext())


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


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({}, "measured on the simulated device by the parameter-shift rule [3]", "classically"),
        ({"training.gradient": "spsa"}, "by SPSA", "parameter-shift"),
        ({"training.gradient": "twin"}, "Gradients were not measured", "parameter-shift"),
        ({"training.shots": "exact"}, "computed exactly", "shots in"),
        ({"training.steps": 0, "model.weights": [0.1] * 4}, "weights were given. No training", "Gradients"),
        ({"execution.mitigation": "readout"}, "readout errors", "No error mitigation"),
    ],
)
def test_the_methods_follow_the_record(tmp_path, changes, said, unsaid):
    paragraph = hwqnn.compare(run(tmp_path, changes)).methods.paragraph()
    assert paragraph.startswith("All results are simulated") and said in paragraph and unsaid not in paragraph


def test_a_model_from_python_is_not_described_as_the_jobs(tmp_path):
    run(tmp_path, model=Model.reuploading(qubits=2, layers=2, features=2))
    paragraph = hwqnn.compare(tmp_path).methods.paragraph()
    assert "6 weights, in a circuit that was supplied" in paragraph and "uploaded" not in paragraph


def test_runs_that_differ_in_their_seed_are_averaged(tmp_path):
    runs = [run(tmp_path / str(seed), {"seed": seed}) for seed in range(2)]
    (row,) = hwqnn.compare(*runs).tables["seeds"].records()
    losses = [found.history.test_loss[-1] for found in runs]
    assert (row["test_loss"], row["test_loss_sd"]) == pytest.approx((np.mean(losses), np.std(losses, ddof=1)))


@pytest.mark.parametrize("differs", ["table", "circuit", "given weights", "calibration"])
def test_runs_of_other_contents_under_the_same_names_are_not_averaged(tmp_path, differs):
    runs = []
    for seed, kind in enumerate([0, 0, 1]):
        place = tmp_path / str(seed)
        place.mkdir()
        rows = np.random.default_rng(kind if differs == "table" else 0).normal(size=(40, 3))
        np.save(place / "rows.npy", rows)
        np.save(place / "w.npy", np.full(4, 0.1 + kind))
        chip = to_document(hwqnn.load_device("fake_manila").calibration)
        chip["qubits"][0]["misread_0"] += 0.1 * kind * (differs == "calibration")
        (place / "chip.json").write_text(json.dumps(chip))
        changes = {"data.source": str(place / "rows.npy"), "data.label": 2, "seed": seed}
        changes["device"] = str(place / "chip.json")
        if differs == "given weights":
            changes["model.weights"] = str(place / "w.npy")
        model = Model.reuploading(qubits=2, layers=1 + kind, features=2) if differs == "circuit" else None
        runs.append(run(place / "run", changes, model=model))
    results = hwqnn.compare(*runs)
    pair, single = results.tables["seeds"].records()
    assert [(row[differs], row["seeds"]) for row in (pair, single)] == [("1", 2), ("2", 1)]
    assert pair["test_loss"] == pytest.approx(np.mean([found.history.test_loss[-1] for found in runs[:2]]))
    assert "The runs used 2 different" in results.methods.paragraph()
    assert "seeds" not in hwqnn.compare(*runs[1:]).tables


@pytest.mark.parametrize(
    "changes",
    [{}, {"device": "ideal"}, {"device": "ideal", "model.qubits": 7, "model.layers": 7, "training.steps": 0}],
)
def test_the_methods_name_aers_simulator_only_if_it_ran(tmp_path, monkeypatch, changes):
    calls = []
    real = aer.run_on_aer
    monkeypatch.setattr(aer, "run_on_aer", lambda *given: calls.append(1) or real(*given))
    paragraph = hwqnn.compare(run(tmp_path, {"simulator": "aer"} | changes)).methods.paragraph()
    assert ("used Qiskit Aer" in paragraph) == bool(calls) == ("model.qubits" in changes)


def test_a_sweep_has_a_page_and_figures(cli, tmp_path):
    grid = {"model.layers": [1, 2], "device": ["ideal", "depolarizing:0.1"]}
    rows = run_sweep(expand(JOB, grid, 3), tmp_path, quick=True, workers=1)
    losses = np.reshape([row.result.figures["test_loss"] for row in rows], (2, 2, 3))
    results = hwqnn.compare(tmp_path)
    for device, (line, _, (bars,)) in enumerate(results.plot("final_test_loss").axes[0].containers):
        np.testing.assert_allclose(
            line.get_xydata().T.astype(float), [[1, 2], losses[:, device].mean(axis=1)]
        )
        reach = np.ptp(np.array(bars.get_segments())[..., 1], axis=1) / 2
        np.testing.assert_allclose(reach, losses[:, device].std(axis=1, ddof=1))
    for exhibit in (*results.plots.values(), *results.tables.values()):
        assert "± one sample standard deviation over the seeds" in exhibit.caption
    first, *others = results.tables["sweep"].records()
    scores = np.reshape([row.result.figures["test_accuracy"] for row in rows], (4, 3))
    paired = ttest_rel(scores[2], scores[0]).confidence_interval()
    assert [others[1][f"difference_{end}_95"] for end in ("low", "high")] == pytest.approx(paired)
    assert first["difference"] is None and "usd" not in first  # these devices have no price
    assert "4 combinations of settings, with 3 seeds each" in results.methods.paragraph()

    (tmp_path / "sweep.json").unlink()  # as format version 1 left it
    code, out, _ = cli("report", tmp_path, "--json")
    earlier = json.loads(out)
    assert code == 0 and earlier["tables"]["sweep"]["rows"] == results.tables["sweep"].records()
    assert "does not record" in earlier["cautions"][0]
    assert Path(earlier["report"]).read_text(encoding="utf-8").count("<svg") == 5


def test_a_quick_sweep_gives_the_price_of_each_line(tmp_path):
    cells = expand(JOB, {"training.steps": [1, 3]})
    run_sweep(cells, tmp_path, quick=True, workers=1)
    prices = [row["usd"] for row in hwqnn.compare(tmp_path).tables["sweep"].records()]
    assert prices == [Experiment(cell.job).price.usd for cell in cells] and 0 < prices[0] < prices[1]


def test_a_regression_gets_an_interval_a_plot_and_both_ablations(tmp_path):
    found = run(tmp_path, {"data": {"source": "diabetes", "test": 40}, "model.encoding": "linear"})
    results, baselines = hwqnn.compare(found), found.result.baselines
    (row,) = results.tables["scores"].records()
    assert row["test_score_low_95"] < row["test_score"] < row["test_score_high_95"] < 1
    assert (row["no_entanglers"], row["no_circuit"]) == (baselines.no_entanglers, baselines.no_circuit)
    assert all(word in results.tables["scores"].caption for word in ("untuned", "delta", "“No circuit” is"))
    truth, predicted = results.plot("predictions").axes[0].collections[0].get_offsets().T
    assert r2_score(truth, predicted) == pytest.approx(row["test_score"]) and truth.min() >= 25
    assert results.tables["cost"].records()[0]["device_gain"] == found.result.comparison.device_gain.value

    merged = found.result.changed(baselines=baselines.changed(product_states=False))  # as 0.2.0 stored it
    assert ablations(merged).keys() == {"no_circuit"}


def test_the_interval_of_r2_holds_the_truth_19_times_in_20(rng):
    truths = rng.normal(size=(600, 60))
    ends = np.array([r2_interval(truth, truth + rng.normal(0, 0.5, 60)) for truth in truths])
    assert 0.92 < np.mean((ends[:, 0] < 0.75) & (ends[:, 1] > 0.75)) < 0.98
    assert r2_interval(np.ones(9), np.zeros(9)) is None


def test_the_methods_name_the_qubits_the_gates_and_the_rate(devices):
    methods = hwqnn.compare(*devices).methods.paragraph()
    for result in (found.result for found in devices):
        (a, b), gates = result.patches[0].qubits, result.settings.two_qubit_gates
        assert f"had {gates} two-qubit gates, on the physical qubits {a}, {b}." in methods
        assert f"{result.rate.total:.2g} ({result.device})" in methods


def test_a_sweep_of_whole_runs_gives_each_ones_counts(tmp_path, no_page):
    run_sweep(expand(JOB, {"training.steps": [1]}), tmp_path, workers=1)
    files = dict(hwqnn.compare(tmp_path).raw())
    (listed,) = read(files["runs.csv"])
    assert listed["run"] == "training.steps=1 seed=0"
    assert {line["purpose"] for line in read(files[f"{listed['folder']}/counts.csv"])} == {
        "evaluation",
        "step",
    }


def test_the_command_replaces_only_its_own_files(cli, devices, paper, tmp_path):
    folder = shutil.copytree(paper, tmp_path / "paper")
    (folder / "figures" / "mine.pdf").write_text("mine")
    assert cli("report", devices[1].folder, "--paper", folder)[0] == 0
    assert [path.name for path in folder.glob("runs/*")] == ["1-fake_lima"]
    assert (folder / "figures" / "mine.pdf").read_text() == "mine"

    (tmp_path / "methods.tex").write_text("mine")
    code, _, message = cli("report", *(found.folder for found in devices), "--paper", tmp_path)
    assert code == 2 and "holds other files" in message and (tmp_path / "methods.tex").read_text() == "mine"


def test_what_cannot_be_compared_is_refused(devices, tmp_path):
    (tmp_path / "results.csv").write_text("a,b\n1,2\n")
    for sources, cause in (
        ([], "0 runs"),
        ([devices], "each as an argument"),
        ([devices[0], devices[0].folder], "given 2 times"),
        ([devices[0], tmp_path / "absent"], "not a run folder"),
        ([devices[0], tmp_path], "Give it alone"),
        ([tmp_path], "damaged"),
    ):
        with pytest.raises(InputError, match=cause):
            hwqnn.compare(*sources)
