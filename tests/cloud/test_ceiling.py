"""No bill passes `cost_at_most`, and runs that meet trouble still finish under it."""

import json
from dataclasses import astuple

import numpy as np
import pytest

import hwqnn
from hwqnn import RunStopped
from hwqnn.backends.cost import Budget, margin, price
from hwqnn.execution.executor import Executor
from hwqnn.execution.wallet import Wallet
from hwqnn.training.methods import twin_rounds
from tests.cloud.jobs import write_job
from tests.cloud.troubles import hidden_dead_copy
from tests.jobs import small_job, small_setup

FROM_TWIN = "training={steps: auto, batch: auto, evaluations: auto, start: twin, starts: 1}"


def within(bill, most):
    return all(used <= limit + 1e-9 for used, limit in zip(astuple(bill), astuple(most), strict=True))


@pytest.fixture
def slow_run(serve, tmp_path):
    """A run on a device that is far slower than it was quoted, stopped at its ceiling."""
    server = serve("ibm_manila")
    server.slowness = 2.5
    job = write_job(tmp_path, "ibm_manila", steps=4)
    with pytest.raises(RunStopped, match=r"cost_at_most.*new budget") as stop:
        hwqnn.run(job, tmp_path / "run")
    assert stop.value.state == "budget"
    return server, job, tmp_path / "run"


def test_a_fallback_finishes_under_the_ceiling_that_the_report_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(twin_rounds, "sure_miss", lambda _, expected: np.ones(len(expected)))
    job = small_job(FROM_TWIN, "device=fake_garnet", "execution.copies=1", "forecast.members=0")
    run = hwqnn.run(job, tmp_path)
    result = run.result
    assert "use the device's own gradients" in result.events[-1]
    assert result.cost.usd < result.spent.usd
    assert within(result.spent, result.cost_at_most)
    assert result.document()["cost_at_most"].keys() == result.document()["cost"].keys()
    for text in (run.prediction.summary(), run.summary(), run.report().html):
        assert f"${result.cost_at_most.usd:,.2f}" in text


@pytest.mark.usefixtures("no_page")
def test_after_a_dropped_copy_the_batch_shrinks_to_fit_and_stays_so_on_resume(tmp_path):
    settings = ("device=fake_garnet", "training={steps: 4, batch: 24, shots: 400}", "forecast.members=0")
    job = small_job(*settings)

    def interrupt(step):
        if step.number == 2:
            raise KeyboardInterrupt

    with hidden_dead_copy(small_setup(*settings).placement.copies[1].qubits):
        with pytest.raises(KeyboardInterrupt):
            hwqnn.run(job, tmp_path, on_step=interrupt)
        result = hwqnn.resume(tmp_path).result
    assert result.probes[0].kept == [0, 2]
    assert result.steps_done == 4
    assert any("16 rows" in event for event in result.events)
    assert within(result.spent, result.cost_at_most)
    assert result.cost_at_most.usd < 1.5 * result.cost.usd


@pytest.mark.usefixtures("no_page")
def test_a_session_finishes_under_the_ceiling_and_is_opened_for_no_longer(serve, tmp_path):
    server = serve("ibm_manila")
    result = hwqnn.run(write_job(tmp_path, "ibm_manila", cloud={"mode": "session"}), tmp_path / "run").result
    assert result.cost.usd < server.bill.usd
    assert within(server.bill, result.cost_at_most)
    assert all(session.max_ttl < result.cost_at_most.qpu_seconds for session in server.sessions.values())


@pytest.mark.usefixtures("no_page")
def test_only_a_new_budget_takes_a_run_past_its_ceiling(slow_run):
    server, job, folder = slow_run
    most = hwqnn.open_run(folder).prediction.cost_at_most
    for again in (lambda: hwqnn.run(job, folder), lambda: hwqnn.resume(folder, budget=100_000)):
        with pytest.raises(RunStopped, match="cost_at_most"):
            again()
    assert within(server.bill, most)
    result = hwqnn.resume(folder, budget=500).result
    assert most.usd < server.bill.usd <= 500
    assert any("new budget" in finding for finding in result.comparison.findings)


@pytest.mark.usefixtures("no_page")
def test_a_run_that_was_stored_without_a_ceiling_has_its_budget_alone(slow_run):
    _, _, folder = slow_run
    stored = json.loads((folder / "prediction.json").read_text())
    del stored["cost_at_most"]
    (folder / "prediction.json").write_text(json.dumps(stored))
    run = hwqnn.resume(folder)
    assert run.state == "finished"
    assert run.result.cost_at_most is None


@pytest.mark.usefixtures("no_page")
def test_a_budget_below_the_ceiling_is_accepted_and_raising_it_leaves_the_ceiling(serve, tmp_path):
    server = serve("ibm_manila")
    job = hwqnn.Job.load(write_job(tmp_path, "ibm_manila", steps=4))
    quoted = hwqnn.predict(job)
    least = (quoted.cost + margin(hwqnn.load_device("ibm_manila"), quoted.cost)).usd
    assert least < quoted.cost_at_most.usd
    server.slowness = 2.5
    with pytest.raises(RunStopped, match="higher budget"):
        hwqnn.run(job.with_(budget={"usd": least}), tmp_path / "run")
    assert 0 < server.bill.usd <= least
    with pytest.raises(RunStopped, match="cost_at_most"):
        hwqnn.resume(tmp_path / "run", budget=10_000)
    assert within(server.bill, quoted.cost_at_most)


def test_a_job_in_the_queue_reserves_its_time_limit_and_not_the_budget(bench):
    bench = bench("ibm_manila")
    bench.server.queue_seconds = 1000
    with pytest.raises(RunStopped, match="in the queue"):
        bench.measure(detach=True, usd=1000)
    reserved = bench.journal.ledger.reserved()
    assert reserved.qpu_seconds == sum(job.details["limit"] for job in bench.server.jobs.values())
    assert reserved.usd < 4 * price(bench.device, bench.work.copies, 12, bench.work.shots).usd


def test_a_job_in_a_session_also_reserves_the_idle_time_that_a_crash_would_cost(bench):
    bench = bench("ibm_manila", mode="session")
    bench.server.queue_seconds = 1000
    never_closed = Executor(bench.journal, bench.device, bench.service, Wallet(Budget(usd=5000)), detach=True)
    with pytest.raises(RunStopped, match="in the queue"):
        never_closed.measure("step-1", bench.work)
    bench.server.clock.sleep(3600)
    assert 96 < bench.server.bill.usd <= bench.journal.ledger.reserved().usd < 500
