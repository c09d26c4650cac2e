"""Each fault, through the real SDKs: the counts are an unbroken run's, and no row is paid for twice."""

import pytest

from hwqnn.backends.protocol import Unavailable
from hwqnn.errors import RunStopped
from tests.cloud.crashes import FAULTS, ROUTES

VENDORS = ["ibm_manila", "iqm_garnet"]


def clean(bench):
    """The counts without faults."""
    counts = bench.measure("clean")
    strike_off(bench)
    return counts


def strike_off(bench):
    """Start a new list of the rows that were paid for, and a new minute for the rate limit."""
    bench.server.clock.sleep(61)
    for job in bench.server.jobs.values():
        job.rows = []


def assert_paid_once(bench):
    assert sorted(bench.server.paid_rows.values()) == [1] * 12
    assert bench.journal.spent().usd == pytest.approx(bench.server.bill.usd)
    assert not bench.journal.ledger.open()


def through_pauses(bench, key):
    """Expired AWS credentials pause a run, since only the user can renew them."""
    for _ in range(8):
        try:
            return bench.measure(key)
        except RunStopped as stop:
            assert stop.state == "paused"
            assert not any(secret in str(stop) for secret in bench.server.SECRETS)
    pytest.fail("the run never went on")


@pytest.mark.parametrize("device", VENDORS)
def test_a_fault_on_every_route_changes_nothing(bench, device):
    bench = bench(device)
    expected = clean(bench)
    bench.server.page_size, bench.server.queue_seconds = 1, 30
    for fault in FAULTS:
        for route in ROUTES:
            bench.server.inject(route, fault)
        assert (through_pauses(bench, fault) == expected).all(), fault
        assert_paid_once(bench)
        strike_off(bench)


@pytest.mark.parametrize("device", [*VENDORS, "ionq_forte"])
def test_only_rows_that_failed_are_run_again(bench, device):
    bench = bench(device)
    expected = clean(bench)
    bench.server.fates.extend(["failed", "partial", "cancelled", "done", "partial"])
    assert (bench.measure() == expected).all()
    assert_paid_once(bench)
    assert len(bench.journal.ledger.failures()) >= 3


@pytest.mark.parametrize("device", VENDORS)
def test_rows_that_keep_failing_pause_the_run_until_it_is_resumed(bench, device):
    bench = bench(device)
    bench.server.fates.extend(["done", "done", "failed", "failed", "failed"])
    with pytest.raises(RunStopped, match="keep failing"):
        bench.measure()
    assert len(bench.server.jobs) == 5
    bench.measure()
    assert_paid_once(bench)


def test_a_failure_that_cannot_succeed_is_not_retried(bench):
    bench = bench("iqm_garnet")
    bench.server.fates.append("unfit")
    with pytest.raises(RunStopped, match="cannot succeed"):
        bench.measure()
    assert len(bench.server.jobs) == 3


def test_a_lost_reply_is_looked_for_even_where_tokens_are_soon_forgotten(bench):
    bench = bench("iqm_garnet")
    bench.server.token_seconds = 0
    bench.server.inject("submit", "lost", "error_after")
    bench.measure()
    assert_paid_once(bench)


def test_a_job_that_is_slow_to_show_in_searches_is_not_sent_again(bench):
    bench = bench("ibm_manila")
    bench.server.search_delay = 90
    bench.server.inject("submit", "lost")
    bench.measure()
    assert len(bench.server.jobs) == 3
    assert_paid_once(bench)


def test_a_job_that_shows_only_after_it_was_sent_again_is_cancelled(bench):
    bench = bench("ibm_manila")
    bench.server.queue_seconds, bench.server.search_delay = 3600, 150
    bench.server.inject("submit", "error_after")
    with pytest.raises(RunStopped, match="in the queue"):
        bench.measure(detach=True)
    assert sorted(job.fate for job in bench.server.jobs.values()) == ["cancelled", "done", "done", "done"]


def test_a_duplicate_that_ran_is_booked_and_reported(bench, caplog):
    bench = bench("ibm_manila")
    expected = clean(bench)
    bench.server.queue_seconds, bench.server.search_delay = 0, 150
    bench.server.inject("submit", "error_after")
    assert (bench.measure() == expected).all()
    (duplicate,) = bench.journal.ledger.duplicates()
    assert duplicate.cost.usd > 0
    assert duplicate.job_id in caplog.text
    assert bench.journal.spent().usd == pytest.approx(bench.server.bill.usd)


@pytest.mark.parametrize("what", ["deleted_results", "deleted_jobs"])
def test_a_result_that_ibm_deleted_is_measured_again_within_the_budget(bench, what):
    bench = bench("ibm_manila")
    bench.server.queue_seconds = 100
    with pytest.raises(RunStopped, match="in the queue"):
        bench.measure(detach=True)
    bench.server.clock.sleep(30 * 86_400)
    vars(bench.server)[what].add("job00001")
    with pytest.raises(RunStopped, match="higher budget"):
        bench.measure(qpu_seconds=11)
    assert (bench.measure(qpu_seconds=13).sum(axis=-1) == 100).all()
    assert bench.journal.spent().qpu_seconds == bench.server.bill.qpu_seconds == 12


def test_a_result_that_is_missing_for_a_moment_is_not_paid_for_again(bench):
    bench = bench("ibm_manila")
    server = bench.server
    server.deleted_results.add("job00000")
    server.watch = lambda _: server.requests["result"] > 6 and server.deleted_results.clear()
    bench.measure()
    assert_paid_once(bench)


def test_a_queued_job_that_is_not_found_once_is_not_taken_for_ended(bench):
    bench = bench("ibm_manila")
    job = bench.service.submit("token", bench.work, None)
    bench.server.deleted_jobs.add(job)
    assert bench.service.state(job) == "done"
    bench.server.deleted_jobs.clear()
    bench.server.watch = lambda route: route == "usage" and bench.server.clock.sleep(60)
    with pytest.raises(Unavailable, match="not ended"):
        bench.service.collect(job, bench.work)


def test_results_that_keep_vanishing_pause_the_run(bench):
    bench = bench("ibm_manila")
    bench.server.deleted_results.update(f"job{number:05}" for number in range(2, 9))
    with pytest.raises(RunStopped, match="no longer has"):
        bench.measure()
    assert len(bench.server.jobs) == 4


@pytest.mark.parametrize("device", VENDORS)
def test_a_service_that_stays_down_pauses_the_run(bench, device):
    bench = bench(device)
    bench.server.inject("submit", *["throttled"] * 1000)
    with pytest.raises(RunStopped, match="when the service is back"):
        bench.measure()
    assert not bench.server.jobs


@pytest.mark.parametrize(("device", "after"), [("ibm_manila", None), *((name, "submit") for name in VENDORS)])
def test_an_offline_device_pauses_the_run(bench, device, after):
    bench = bench(device)
    bench.server.online = after is not None
    bench.server.watch = lambda route: route == after and setattr(bench.server, "online", False)
    with pytest.raises(RunStopped, match="offline") as stop:
        bench.measure()
    assert stop.value.state == "paused"
    bench.server.online, bench.server.watch = True, None
    bench.measure()
    assert_paid_once(bench)


def test_a_recalibration_is_noted_once_and_a_dead_part_pauses_the_run(bench):
    bench = bench("ibm_manila")
    chip, qubits = bench.server.chips["ibm_manila"], bench.compiled.native.qubits
    bench.measure("before")
    chip.recalibrate(bench.server.clock.time(), dead_qubit=min(set(range(5)) - set(qubits)))
    bench.measure("after")
    bench.measure("later")
    assert len(bench.journal.notes("calibration")) == 1
    for dead, named in (
        ({"dead_qubit": qubits[0]}, f"qubit {qubits[0]}"),
        ({"dead_coupler": qubits}, "coupler"),
    ):
        chip.recalibrate(bench.server.clock.time(), **dead)
        with pytest.raises(RunStopped, match=named):
            bench.measure()
    assert len(bench.server.jobs) == 9


def test_ibms_rate_limit_holds_across_restarts(bench):
    bench = bench("ibm_manila")
    for step in range(4):
        bench.measure(f"step-{step}")
    assert len(bench.server.jobs) == 12
    assert bench.server.over_rate_limit == 0
