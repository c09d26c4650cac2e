"""A folder keeps account of everything that it paid for, whoever asks and from wherever."""

import json
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

import hwqnn
from hwqnn import InputError, Model, RunStopped
from hwqnn.backends import clock
from hwqnn.experiments.learners import learn_parity, parity_example
from hwqnn.experiments.queries import Queries
from hwqnn.prediction.prediction import Prediction
from tests.cloud.jobs import write_job
from tests.estimators.test_cloud import X, Y, classifier

pytestmark = pytest.mark.usefixtures("no_page")


@pytest.fixture
def server(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return serve("ibm_manila")


@pytest.fixture
def fitted(server):
    return classifier(budget=1000, folder="iris", predict_shots=100).fit(X, Y)


@pytest.fixture
def abandon(server, monkeypatch):
    """Makes a call, and presses Ctrl-C as it waits for the queue."""

    sleep = clock.sleep

    def call(function, *arguments):
        earlier = len(server.jobs)

        def interrupt(seconds):
            if len(server.jobs) > earlier:
                raise KeyboardInterrupt
            sleep(seconds)

        server.queue_seconds = 10**6
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(clock, "sleep", interrupt)
            function(*arguments)
        server.queue_seconds = 1

    return call


def queued(server):
    return [job for job in server.jobs.values() if server.state_of(job) == "queued"]


def ask():
    with Queries("ibm_manila", {"usd": 50}, "queries.sqlite") as queries:
        return learn_parity(queries, parity_example(3, [0, 2]), 0.001)


@pytest.mark.parametrize(
    "lose", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "emptied"]
)
def test_a_lost_journal_stops_all_spending_that_counted_on_it(server, fitted, lose):
    fitted.predict(X)
    clone = classifier(budget=1000, folder="iris").fit(X[::2], Y[::2])
    ask()
    sent = len(server.jobs)
    lose(Path("queries.sqlite"))
    with pytest.raises(InputError, match="already paid for is unknown"):
        ask()
    for folder in (Path("iris"), Path("iris/measurements"), clone.run_folder_):
        journal = folder / "journal.sqlite"
        content = journal.read_bytes()
        lose(journal)
        for call in (
            lambda: fitted.predict(X[:3]),
            lambda: classifier(budget=1000, folder="iris").fit(X[1::2], Y[1::2]),
            lambda: hwqnn.status("iris"),
        ):
            with pytest.raises(InputError, match="already paid for is unknown"):
                call()
        journal.write_bytes(content)
    assert len(server.jobs) == sent


def test_the_same_command_from_another_directory_pays_nothing(server, cli, tmp_path, monkeypatch):
    job = write_job(tmp_path, "ibm_manila", steps=0)
    rows = tmp_path / "rows.csv"
    rows.write_text("\n".join(",".join(map(str, row)) for row in X))
    hwqnn.QNNClassifier("fake_manila", steps=0, start="random", layers=1).fit(X, Y).save("model.json")
    small = json.loads(job.read_text())
    changes = [word for name in small for word in ("--set", f"{name}={json.dumps(small[name])}")]
    commands = [
        ("run", job),
        ("run", "ibm-example", *changes),
        ("sweep", job),
        ("apply", tmp_path / "model.json", rows, "--device", "ibm_manila", "--budget", 100, "--shots", 10),
    ]
    bills = []
    for directory in ("here", "there"):
        (tmp_path / directory).mkdir()
        monkeypatch.chdir(tmp_path / directory)
        for command in commands:
            code, _, error = cli(*command)
            assert code == 0, error
            bills.append(server.bill.usd)
    assert 0 < bills[0] < bills[1] < bills[2] < bills[3] == bills[-1]


def test_status_and_cancel_see_predictions_clones_and_apply(server, fitted, abandon):
    paid = server.bill.usd
    abandon(fitted.predict, X)
    abandon(classifier(budget=2000, folder="iris").fit, X[::2], Y[::2])
    model = hwqnn.load_model("iris").on(budget=100)
    abandon(model.on(folder=model.default_folder(model.checked(X))).apply, X)
    waiting = queued(server)
    status = hwqnn.status("iris")
    assert len(waiting) >= 3
    assert {job.id: job.state for job in status.jobs} == {job.id: "queued" for job in waiting}
    assert status.spent.usd == pytest.approx(paid)
    assert hwqnn.cancel("iris").cancelled_jobs == len(waiting)
    assert server.bill.usd == paid
    with pytest.raises(RunStopped, match="cancelled"):
        fitted.predict(X)
    hwqnn.resume("iris")
    assert fitted.predict(X).shape == Y.shape


def test_an_interrupted_prediction_leaves_the_rest_of_the_budget_free(server, fitted, abandon):
    abandon(fitted.predict, X)
    (waiting,) = queued(server)
    assert (
        hwqnn.status("iris").reserved.qpu_seconds == waiting.details["limit"] < 4 * waiting.cost.qpu_seconds
    )
    classifier(budget=1000, folder="iris").fit(X[::2], Y[::2])


def test_status_and_cancel_see_the_pytorch_layer(server, abandon):
    torch = pytest.importorskip("torch")
    from hwqnn.estimators.torch_layer import QNNLayer

    model = Model.reuploading(qubits=2, layers=1, features=2)
    layer = QNNLayer(model, "ibm_manila", shots=100, budget=100, folder="layer")
    abandon(layer, torch.zeros(3, 2))
    assert [job.state for job in hwqnn.status("layer").jobs] == ["queued"]
    assert hwqnn.cancel("layer").cancelled_jobs == 1
    with pytest.raises(RunStopped, match="cancelled"):
        layer(torch.zeros(3, 2))
    assert server.bill.usd == 0


def test_cancel_between_two_clones_stops_the_next(server, fitted):
    fitted.predict(X)
    assert hwqnn.cancel("iris").state == "cancelled"
    sent = len(server.jobs)
    with pytest.raises(RunStopped, match="cancelled"):
        classifier(budget=1000, folder="iris").fit(X[::2], Y[::2])
    assert len(server.jobs) == sent


def test_a_damaged_journal_does_not_keep_the_others_from_being_cancelled(server, fitted, abandon):
    fitted.predict(X)
    abandon(classifier(budget=1000, folder="iris").fit, X[::2], Y[::2])
    Path("iris/measurements/journal.sqlite").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        hwqnn.cancel("iris")
    assert not queued(server)


def test_cancel_during_the_prediction_stops_the_run_before_its_first_job(server, tmp_path, monkeypatch):
    predict = Prediction.of
    canceller = threading.Thread(target=hwqnn.cancel, args=["run"])

    def slowly(experiment):
        canceller.start()
        while canceller.is_alive() and not Path("run/cancelled").exists():
            canceller.join(0.01)
        return predict(experiment)

    monkeypatch.setattr(Prediction, "of", slowly)
    with pytest.raises(RunStopped, match="cancelled"):
        hwqnn.run(write_job(tmp_path, "ibm_manila"), "run")
    canceller.join()
    assert not server.jobs


def test_resume_lifts_only_the_cancellation_that_it_names(server, tmp_path):
    hwqnn.run(write_job(tmp_path, "ibm_manila"), "runs/a", detach=True)
    hwqnn.cancel("runs/a")
    with pytest.raises(InputError, match="not a run folder"):
        hwqnn.resume("runs")
    assert hwqnn.status("runs/a").state == "cancelled"


def test_a_fit_that_is_moved_out_of_its_folder_has_its_budget_to_itself(server, fitted, abandon):
    abandon(classifier(budget=1000, folder="iris").fit, X[::2], Y[::2])
    (clone,) = Path("iris").glob("fit-*")
    assert hwqnn.resume(clone.rename("moved"), detach=True).state == "detached"
    assert not Path(".lock").exists()


def test_a_journal_needs_no_shared_memory_and_status_does_not_write(server, tmp_path):
    hwqnn.run(write_job(tmp_path, "ibm_manila"), "run", detach=True)
    journal = Path("run/journal.sqlite")
    content = journal.read_bytes()
    assert hwqnn.status("run").open_jobs
    assert journal.read_bytes() == content
    with closing(sqlite3.connect(journal)) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
