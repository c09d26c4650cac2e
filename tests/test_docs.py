"""Every example in the manual runs, on the cloud against the loopback servers, and every link works."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.datasets import load_wine

import hwqnn
from tests.cloud.conftest import serve  # noqa: F401
from tests.cloud.test_clock import GARNET, RESERVATION
from tests.devices.test_learn import readout_job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/**/*.md")) - set(ROOT.glob("docs/templates/*")))]
MOST_WORDS = 12_000


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.M)
    return [(language, code) for language, code in found if language != "text"]


class Reader:
    """Follows a page's examples in order, in the current folder."""

    def __init__(self, cli):
        self.cli = cli
        self.names = {}
        self.output = ""

    def follow(self, page):
        for language, code in blocks(ROOT / page):
            if saved := re.match(r"(?:#|//) (\S+\.\w+)\n", code):
                Path(saved[1]).write_text(code, encoding="utf-8")
            if language == "python":
                if "import torch" not in code:  # which has a test of its own
                    exec(code, self.names)
            elif language == "sh":
                for line in code.splitlines():
                    self.command(*shlex.split(line, comments=True))
            elif language == "yaml":
                hwqnn.Job.load({"device": "ideal", "data": "iris"} | yaml.safe_load(code))
            elif language == "json":
                Path("calibration.json").write_text(code, encoding="utf-8")
                assert hwqnn.load_device("calibration.json").calibration.qubits
            else:
                assert saved, f"nothing runs this block of {page}: {code}"

    def command(self, program, *arguments):
        if program == "make":
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text(encoding="utf-8")
            return
        assert program == "hwqnn"
        status, output, message = self.cli(*arguments)
        assert status == 0, message
        self.output += output


@pytest.fixture
def reader(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Reader(cli)


@pytest.fixture
def ibm(serve):  # noqa: F811
    return serve("ibm_fez")


@pytest.fixture
def braket(serve):  # noqa: F811
    return serve("iqm_garnet")


def test_the_readme(reader, no_page):
    reader.follow("README.md")
    (folder,) = Path("runs").glob("quickstart-*")
    assert hwqnn.open_run(folder).history.test_accuracy[-1] > 0.85
    assert "report.html" in reader.output


def test_the_tutorial(reader):
    reader.follow("docs/tutorial.md")
    run = hwqnn.open_run("runs/wines")
    assert run.spent.usd <= 100 and run.history.test_accuracy[-1] > 0.8
    assert "as predicted" in Path("runs/wines/report.html").read_text(encoding="utf-8")
    truth = load_wine(as_frame=True).target[:130].sample(5, random_state=0)
    cultivars = truth.map({0: "Barolo", 1: "Grignolino"}).to_numpy()
    assert (pd.read_csv("predictions.csv").prediction == cultivars).sum() >= 4


def test_the_free_minutes(reader, ibm, braket, monkeypatch, no_page):
    ibm.instances["open"] = ("free", ["ibm_fez"])
    ibm.allowance_seconds = 600
    monkeypatch.delenv("QISKIT_IBM_INSTANCE")
    reader.follow("docs/guides/ibm.md")
    assert hwqnn.open_run("first").state == "finished"
    assert 0 < ibm.bill.qpu_seconds <= 60
    assert hwqnn.load_device("first/learned.json").noise.is_learned


def test_braket(reader, braket, monkeypatch, no_page):
    braket.reservations[RESERVATION] = GARNET
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-north-1")
    monkeypatch.setenv("RESERVATION", RESERVATION)
    monkeypatch.setenv("AMZN_BRAKET_DEVICE_ARN", GARNET)
    monkeypatch.setenv("AMZN_BRAKET_CHECKPOINT_DIR", "checkpoints")
    reader.follow("docs/guides/braket.md")
    first, reserved, hybrid = (
        hwqnn.open_run(name).spent for name in ("first", "reserved", "checkpoints/run")
    )
    assert reserved.usd == 0 < reserved.shots
    assert first.usd + hybrid.usd == pytest.approx(braket.bill.usd)


def test_stopping_and_resuming(reader, braket, no_page):
    reader.follow("docs/guides/runs.md")
    run = hwqnn.open_run("slow")
    assert run.state == "finished" and run.job.budget.usd == 40
    assert run.spent.usd == pytest.approx(braket.bill.usd)


def test_past_jobs(reader, ibm, tmp_path):
    (tmp_path / "download").mkdir()
    readout_job(tmp_path / "download", 0.1, backend="ibm_fez", name="job-abc")
    shutil.make_archive("job-abc", "zip", tmp_path / "download")
    reader.follow("docs/guides/past-jobs.md")
    assert hwqnn.load_device("learned.json").noise.term("misread_0", 2) > 0
    assert hwqnn.load_device("probed.json").noise.is_learned and ibm.jobs


def test_a_model_of_ones_own(reader, no_page):
    pytest.importorskip("pennylane")
    reader.follow("docs/guides/own-model.md")
    rows = reader.names["rows"]
    theirs = reader.names["circuit"](rows[["a", "b"]].to_numpy(), reader.names["weights"])
    accuracy = np.mean((theirs < 0) == rows.label)
    for run in (hwqnn.open_run("scored"), reader.names["scored"].run_):
        assert run.prediction.forecast.test_accuracy.ideal == [accuracy]
        assert 0.8 < run.history.test_accuracy[-1] == pytest.approx(accuracy, abs=0.1)


def test_the_whole_chip(reader, no_page, capsys):
    reader.follow("docs/guides/whole-chip.md")
    reservoir = hwqnn.open_run("reservoir")
    assert len(reservoir.result.comparison.readouts) == 156 and reservoir.history.test_accuracy[-1] > 0.85
    assert reader.names["columns"].shape == (80, 180)
    kernel, qcnn = map(float, capsys.readouterr().out.split()[-2:])
    assert kernel > 0.9 and qcnn > 0.8


def test_planning(reader):
    reader.follow("docs/guides/planning.md")
    assert hwqnn.Job.load("iris-planned.yaml").model.layers
    assert all(Path(name).is_file() for name in ("plan.html", "calibration-report.html", "depth.png"))


def test_python(reader, no_page, capsys):
    reader.follow("docs/guides/python.md")
    assert Path("curves.png").is_file()
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


def test_the_pytorch_example():
    pytest.importorskip("torch")
    names = {"hwqnn": hwqnn}
    exec(next(code for _, code in blocks(ROOT / "docs/guides/python.md") if "import torch" in code), names)
    assert all(parameter.grad.abs().sum() > 0 for parameter in names["network"].parameters())


def test_experiments(reader, capsys):
    reader.follow("docs/guides/experiments.md")
    assert len(pd.read_csv("depth/results.csv")) == 4
    assert Path("results/paper.tex").is_file()
    assert "(0, 2, 3)" in capsys.readouterr().out


def other_pages_with_examples():
    followed = re.findall(r'reader\.follow\("(.*)"\)', Path(__file__).read_text(encoding="utf-8"))
    return [page for page in PAGES if blocks(page) and page.relative_to(ROOT).as_posix() not in followed]


@pytest.mark.parametrize("page", other_pages_with_examples(), ids=name_of)
def test_the_other_examples(page, reader):
    reader.follow(page)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", line.lower()).replace(" ", "-") for line in headings]


def test_the_pages_that_the_code_names_exist():
    sources = [*ROOT.glob("hwqnn/**/*.py"), *ROOT.glob("benchmarks/*.py"), *ROOT.glob("jobs/*.yaml")]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and not [name for name in named if not (ROOT / name).is_file()]


def test_the_manual_is_short():
    written = [page for page in PAGES if page.parent.name != "reference"]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in written) < MOST_WORDS
