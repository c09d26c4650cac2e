"""Stored work is reused exactly when everything that decides it is the same."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris

from hwqnn import Model, QNNClassifier, lattice_graph
from hwqnn.job.identity import settings_identity
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import Experiment
from hwqnn.training.spec import TrainingSpec
from tests.jobs import small_job

pytestmark = pytest.mark.usefixtures("no_page")

X, Y = load_iris(return_X_y=True)
JOB = {
    "device": "chip.json",
    "simulator": "twin",
    "data": {"source": "table.csv", "label": "y", "features": 2},
    "model": {"layers": 1},
    "training": {"steps": 2, "batch": 2, "shots": 50, "evaluations": 1},
    "execution": {"copies": 1, "probe": False},
    "forecast": {"members": 0},
}


@pytest.fixture
def files(cli, tmp_path, monkeypatch):
    """A job with its table and its calibration, in the current folder."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{a},{b},{label}" for (a, _, b, _), label in zip(X[:100:4], Y[:100:4], strict=True)]
    Path("table.csv").write_text("\n".join(["a,b,y", *rows]))
    Path("job.yaml").write_text(json.dumps(JOB))
    assert cli("calibration", "fetch", "fake_manila", "--out", "chip.json")[0] == 0


@pytest.fixture
def cell(cli, files):
    def sweep():
        code, out, error = cli("sweep", "job.yaml", "--quick", "--workers", 1, "--out", "sweep", "--json")
        assert code == 0, error
        return json.loads(out)["cells"][0]

    return sweep


@pytest.mark.parametrize(("rows", "labels"), [(10 * X, Y), (X, np.array(["a", "b", "c"])[Y])], ids=["X", "y"])
def test_a_second_fit_in_one_folder_is_that_of_its_own_data(tmp_path, rows, labels):
    def fitted(rows, labels, folder):
        estimator = QNNClassifier("fake_manila", layers=1, steps=2, shots=50, start="random", copies=1)
        return estimator.set_params(folder=folder, settings={"forecast.members": 0}).fit(rows, labels)

    first = fitted(X, Y, tmp_path)
    second = fitted(rows, labels, tmp_path)
    np.testing.assert_allclose(second.predict_proba(rows), fitted(rows, labels, None).predict_proba(rows))
    second.save(tmp_path / "second.json")
    assert json.loads((tmp_path / "second.json").read_bytes())["labels"]["classes"] == sorted(set(labels))
    assert fitted(X, Y, tmp_path).run_folder_ == first.run_folder_ != second.run_folder_


def test_a_sweep_follows_its_calibration_file(cell, cli):
    before = cell()
    assert cell() == before
    cli("calibration", "fetch", "fake_lima", "--out", "other.json")
    Path("other.json").replace("chip.json")
    assert cell()["figures"]["rate"] != before["figures"]["rate"]


def test_a_sweep_follows_a_changed_default(cell, monkeypatch):
    before = cell()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(TrainingSpec.model_fields["l2"], "default", 50.0)
            _rebuild(TrainingSpec, Job)
            assert cell()["weights"] != before["weights"]
    finally:
        _rebuild(TrainingSpec, Job)


def test_a_table_that_is_saved_again_is_the_same_job_and_one_that_is_edited_is_not(cli, files):
    table = Path("table.csv")
    first = json.loads(cli("run", "job.yaml", "--json")[1])
    table.write_bytes(b"\xef\xbb\xbf" + table.read_bytes().replace(b"\n", b"\r\n").replace(b"5.1,", b"5.10,"))
    assert json.loads(cli("run", "job.yaml", "--json")[1]) == first
    table.write_bytes(table.read_bytes().replace(b"5.10,", b"5.2,"))
    assert "another job" in cli("run", "job.yaml", "--out", first["folder"])[2]


def _rebuild(*schemas):
    for schema in schemas:
        schema.model_rebuild(force=True)


def test_the_wait_that_sizes_a_simulated_run_is_part_of_its_identity():
    usual, hurried = (small_job(*overrides) for overrides in ((), ("cloud.queue_minutes=0",)))
    assert settings_identity(usual, paid=False) != settings_identity(hurried, paid=False)
    assert settings_identity(usual, paid=True) == settings_identity(hurried, paid=True)


@pytest.mark.parametrize("simulated", [True, False])
def test_a_lattice_of_the_same_shape_on_other_qubits_is_another_run(simulated):
    def identity(qubits):
        model = Model.lattice(lattice_graph("fake_manila", qubits), layers=1, features=4)
        job = Job.load({"device": "fake_manila" if simulated else "ibm_manila", "data": "iris"})
        return Experiment(job, model=model).identity

    assert identity([0, 1, 2]) == identity([0, 1, 2]) != identity([2, 3, 4])
