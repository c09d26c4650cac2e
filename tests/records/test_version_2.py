"""What release 0.2.0 stored opens whole, resumes, and is not paid for again. Never regenerate `version_2`.

The release made that folder against the loopback servers, by the calls that these tests repeat, and
`expected.json` holds what it got by resuming each run. Absolute paths were then made relative. Each job file
has a run in `runs/`:

- `finished`, `ibm` and `braket` ended. The last two were paid for, and `ibm` has a table in order of date.
- `steps` stopped between steps of parameter shift, and `rounds` between rounds of the twin's gradients.
- `fallback` stopped a step after its twin was made to miss.
- `unsaved` stopped once a step was paid for, and before it was saved.
- `queued` was detached, with `queued-request.json` in IBM's queue.
"""

import html
import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest

import hwqnn
from hwqnn.devices.profile import profile_for
from hwqnn.job.identity import settings_identity
from tests.backends.braket_cases import serving
from tests.records.test_versions import holds
from tests.servers.base import Request
from tests.servers.braket import BraketServer
from tests.servers.ibm import IbmServer, crn

STORED = Path(__file__).parent / "version_2"
EXPECTED = json.loads((STORED / "expected.json").read_bytes())
ROWS = pandas.read_csv(STORED / "rows.csv")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.fixture
def nothing_is_bought():
    with serving(IbmServer()) as ibm, serving(BraketServer(ibm.clock)) as braket:
        yield
    assert not ibm.requests["submit"] and not braket.requests["submit"]


def folder_of(name):
    (folder,) = Path("runs").glob(f"{name}-*")
    return folder


def assert_ends_as_released(run, name):
    result, expected = run.result, EXPECTED[name]
    assert run.folder.resolve() == folder_of(name).resolve()
    assert (result.steps_done, result.spent.shots) == (expected["steps_done"], expected["shots"])
    np.testing.assert_allclose(result.weights, expected["weights"], atol=1e-6)
    np.testing.assert_allclose(result.observed.batch_loss, expected["batch_loss"], atol=1e-9)
    np.testing.assert_allclose(result.observed.test_loss, expected["test_loss"], atol=1e-9)


@pytest.mark.parametrize("name", ["finished", "ibm", "braket"])
def test_a_finished_run_opens_whole_and_a_paid_ones_job_finds_it(name, nothing_is_bought):
    stored = json.loads((folder_of(name) / "result.json").read_bytes())
    opened = hwqnn.open_run(folder_of(name))
    assert holds(opened.result.document(), stored | {"report": opened.result.document()["report"]})
    assert opened.weights.tolist() == stored["weights"]
    assert "counts.csv" in dict(opened.raw_files())
    again = hwqnn.resume(folder_of(name)) if name == "finished" else hwqnn.run(f"{name}.yaml")
    assert_ends_as_released(again, name)
    page = (folder_of(name) / "report.html").read_text(encoding="utf-8")
    assert stored["comparison"]["verdict"] in html.unescape(page)


@pytest.mark.parametrize(("name", "steps"), [("steps", 2), ("rounds", 1), ("fallback", 2)])
def test_an_interrupted_run_opens_and_resumes(name, steps, no_page):
    stored = json.loads((folder_of(name) / "prediction.json").read_bytes())
    opened = hwqnn.open_run(folder_of(name))
    assert holds(opened.prediction.document(), stored)
    assert (opened.state, opened.result.steps_done) == ("interrupted", steps)
    assert_ends_as_released(hwqnn.resume(folder_of(name)), name)


@pytest.mark.parametrize("name", ["finished", "steps", "rounds", "fallback"])
def test_an_offline_jobs_settings_keep_their_identity(name):
    """Its device's does not: IBM's tariff has changed, so today the job is another simulation."""
    stored = json.loads((folder_of(name) / "job.json").read_bytes())["identity"]
    assert settings_identity(hwqnn.Job.load(f"{name}.yaml"), paid=False) == stored["settings"]


def test_a_step_that_was_paid_for_and_not_saved_is_not_bought_again(no_page):
    with serving(BraketServer()) as server:
        assert_ends_as_released(hwqnn.run("unsaved.yaml"), "unsaved")
    assert server.bill.shots == EXPECTED["unsaved"]["shots_to_buy"]


def test_a_job_in_the_queue_is_collected_and_not_sent_again(no_page):
    with serving(IbmServer()) as server:
        body = Path("queued-request.json").read_bytes()
        server.submit(Request("POST", "/jobs", {}, {"Service-CRN": crn("paid")}, body))
        assert_ends_as_released(hwqnn.resume(folder_of("queued")), "queued")
    assert server.bill.shots == EXPECTED["queued"]["shots"]


@pytest.mark.parametrize(
    ("model", "table"), [("model.json", "applied.csv"), ("runs/braket-247263b9", "applied-braket.csv")]
)
def test_apply(model, table, cli, nothing_is_bought):
    code, _, error = cli("apply", model, "rows.csv", "--budget", 100, "--shots", 100, "--out", "new.csv")
    assert code == 0, error
    pandas.testing.assert_frame_equal(pandas.read_csv("new.csv"), pandas.read_csv(table))


def test_apply_by_an_arn_finds_what_was_paid_for_by_the_name(cli, nothing_is_bought):
    options = ("--device", profile_for("iqm_garnet").arn, "--budget", 100, "--shots", 100, "--out", "new.csv")
    code, _, error = cli("apply", folder_of("braket"), "rows.csv", *options)
    assert code == 0, error
    pandas.testing.assert_frame_equal(pandas.read_csv("new.csv"), pandas.read_csv("applied-braket.csv"))


@pytest.mark.parametrize("seed", [0, None])
def test_a_fit_and_its_predictions(seed, nothing_is_bought, no_page):
    table, expected = pandas.read_csv("table.csv"), EXPECTED["estimator"]
    settings = {"forecast.members": 0, "training.starts": 2}
    qnn = hwqnn.QNNClassifier(
        "ibm_manila", layers=1, copies=1, settings=settings, budget=500, folder="estimator", predict_shots=100
    )
    qnn.set_params(random_state=seed).fit(table[["a", "b"]], table["kind"])
    assert qnn.weights_.tolist() == expected["weights"]
    np.testing.assert_allclose(qnn.predict_proba(ROWS), expected["probabilities"])


@pytest.mark.parametrize("seed", [None, 7])  # which did not draw the weights then
def test_a_seeded_torch_script_replays_its_counts(seed, nothing_is_bought):
    torch = pytest.importorskip("torch")
    from hwqnn.estimators.torch_layer import QNNLayer

    expected, rows = EXPECTED["layer"], torch.tensor(ROWS.to_numpy()[:2])
    torch.manual_seed(0)
    model = hwqnn.Model.reuploading(2, 1, 2)
    layer = QNNLayer(model, "ibm_manila", shots=100, budget=500, folder="layer", seed=seed).double()
    optimizer = torch.optim.SGD(layer.parameters(), 0.5)
    for _ in range(2):
        optimizer.zero_grad()
        layer(rows).sum().backward()
        optimizer.step()
    with torch.no_grad():
        np.testing.assert_allclose([layer(rows).tolist() for _ in range(2)], expected["outputs"])
    np.testing.assert_allclose(layer.weight.tolist(), expected["state"]["weight"])
    assert layer.spent.shots == expected["shots"]
    costs = hwqnn.compare("layer").tables["costs"].records()
    assert layer.gradient == "parameter-shift" and sum(row["shots"] for row in costs) == expected["shots"]

    paid = {"shots": 100, "budget": 500, "folder": "layer"}
    with pytest.raises(hwqnn.InputError, match="begun by an earlier hwqnn"):
        QNNLayer(model, "ibm_manila", **paid, settings={"model.weights": [0.1] * 4})
    with pytest.raises(hwqnn.InputError, match="always used parameter shift"):
        QNNLayer(model, "ibm_manila", **paid, gradient="spsa")
    restored = QNNLayer(model, "ibm_manila", **paid).double()
    restored.load_state_dict({"weight": torch.tensor(expected["state"]["weight"], dtype=torch.float64)})
    assert restored.weight.tolist() == expected["state"]["weight"]
    np.testing.assert_allclose([restored(rows).tolist() for _ in range(2)], expected["outputs"])


def test_a_saved_model_opens_whole_and_predicts_as_it_did():
    model = hwqnn.load_model("offline-model.json")
    stored = json.loads(Path("offline-model.json").read_bytes())
    assert holds(model.saved.document() | {"version": stored["version"]}, stored)
    probabilities = model.predict_proba("rows.csv", shots="exact")
    np.testing.assert_allclose(probabilities, EXPECTED["offline_probabilities"], atol=1e-9)


def test_a_learned_file_gives_the_rate_that_it_did():
    learned = hwqnn.load_device("learned.json")
    compiled = hwqnn.compile_model(hwqnn.Model.reuploading(2, 1, 2), learned)
    assert hwqnn.estimate_rate(compiled).total == pytest.approx(EXPECTED["learned_rate"])
    assert learned.noise.belief.outputs == 166
