"""The files of a paper, and its methods paragraph."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

import hwqnn
from hwqnn import Model
from hwqnn.backends.simulated import aer
from hwqnn.figures import vector_file
from hwqnn.report import latex
from hwqnn.report.exhibits import Column, Plot, Table
from tests.report.small_runs import HOSTILE, run

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")


def compiled(folder, name):
    """The log of the second pass."""
    for _ in range(2):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", name]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log[-2000:]
    return log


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


def test_the_command_replaces_only_its_own_files(cli, devices, paper, tmp_path):
    folder = shutil.copytree(paper, tmp_path / "paper")
    (folder / "figures" / "mine.pdf").write_text("mine")
    assert cli("report", devices[1].folder, "--paper", folder)[0] == 0
    assert [path.name for path in folder.glob("runs/*")] == ["1-fake_lima"]
    assert (folder / "figures" / "mine.pdf").read_text() == "mine"

    (tmp_path / "methods.tex").write_text("mine")
    code, _, message = cli("report", *(found.folder for found in devices), "--paper", tmp_path)
    assert code == 2 and "holds other files" in message and (tmp_path / "methods.tex").read_text() == "mine"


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


def test_the_methods_name_the_qubits_the_gates_and_the_rate(devices):
    methods = hwqnn.compare(*devices).methods.paragraph()
    for result in (found.result for found in devices):
        (a, b), gates = result.patches[0].qubits, result.settings.two_qubit_gates
        assert f"had {gates} two-qubit gates, on the physical qubits {a}, {b}." in methods
        assert f"{result.rate.total:.2g} ({result.device})" in methods
