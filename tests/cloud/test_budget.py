"""The vendor's bill against the budget and the price."""

from dataclasses import replace

import pytest

from hwqnn.backends.cost import Budget, margin, price
from hwqnn.backends.registry import free_time
from hwqnn.errors import InputError, RunStopped
from hwqnn.execution.executor import Executor
from hwqnn.execution.wallet import Wallet

VENDORS = ["ibm_manila", "iqm_garnet"]


def quote(bench):
    return price(bench.device, bench.work.copies, 12, bench.work.shots)


def least_budget(bench):
    """What the price check before a run asks for, in dollars."""
    return (quote(bench) + margin(bench.device, quote(bench))).usd


def lengthen(bench):
    """One job of six minutes, if it is not split."""
    bench.work = replace(bench.work, shots=20_000)
    bench.server.chips["ibm_manila"].configuration["default_rep_delay"] = 1500
    bench.device = bench.device.with_profile(limits={"max_rows": 1000}, timing={"rep_delay_us": 1500})


def spend_all(bench, **budget):
    with pytest.raises(RunStopped) as stop:
        for step in range(20):
            bench.measure(f"step-{step}", **budget)
    assert stop.value.state == "budget"
    return f"step-{step}"


@pytest.mark.parametrize("device", VENDORS)
def test_without_a_budget_nothing_is_submitted(bench, device):
    bench = bench(device)
    with pytest.raises(InputError, match="budget is missing"):
        Executor(bench.journal, bench.device, bench.service, Wallet(Budget()))
    with pytest.raises(RunStopped):
        bench.measure(usd=0)
    assert not bench.server.requests["submit"]


@pytest.mark.parametrize(
    ("device", "field"),
    [("ibm_manila", "usd"), ("ibm_manila", "shots"), ("iqm_garnet", "usd"), ("iqm_garnet", "qpu_seconds")],
)
def test_a_run_stops_short_of_each_limit_and_goes_on_under_a_higher_one(bench, device, field):
    bench = bench(device)
    each = getattr(quote(bench), field)
    limit = type(each)(2.7 * each)
    key = spend_all(bench, **{field: limit})
    assert getattr(bench.journal.spent(), field) == pytest.approx(2 * each)
    assert getattr(bench.server.bill, field) <= limit
    bench.measure(key, **{field: 2 * limit})
    assert bench.server.bill.usd == pytest.approx(3 * quote(bench).usd)


def test_a_budget_equal_to_the_price_is_enough_on_braket(bench):
    bench = bench("ionq_forte")
    bench.measure(usd=quote(bench).usd)
    assert bench.server.bill.usd == pytest.approx(quote(bench).usd)


@pytest.mark.parametrize("device", VENDORS)
def test_retries_come_out_of_the_budget(bench, device):
    bench = bench(device)
    bench.server.fates.extend(["partial"] * 5)
    limit = quote(bench).usd * (1.45 if device == "ibm_manila" else 1.01)
    with pytest.raises(RunStopped, match="higher budget"):
        bench.measure(usd=limit)
    assert 0 < bench.server.bill.usd <= limit


@pytest.mark.parametrize(
    ("mode", "slowness"), [("job", 1.7), ("batch", 40), ("session", 1.7), ("session", 40)]
)
def test_jobs_that_run_long_cannot_pass_the_budget(bench, mode, slowness):
    bench = bench("ibm_manila", mode=mode)
    bench.server.slowness = slowness
    with pytest.raises(RunStopped):
        for step in range(20):
            bench.measure(f"step-{step}", usd=50)
    bench.server.clock.sleep(3600)
    assert 0 < bench.server.bill.usd <= 50
    assert bench.journal.spent().usd == pytest.approx(bench.server.bill.usd)


def test_a_slow_device_is_not_sent_a_job_that_the_budget_would_cut_off(bench):
    bench = bench("ibm_manila")
    bench.server.slowness = 3
    spend_all(bench, qpu_seconds=quote(bench).qpu_seconds * 8)
    assert {job.fate for job in bench.server.jobs.values()} == {"done"}


@pytest.mark.parametrize("slowness", [1, 1.15])
def test_the_price_and_its_margin_are_enough_for_a_long_step(bench, slowness):
    bench = bench("ibm_manila")
    lengthen(bench)
    bench.server.slowness = slowness
    bench.measure(usd=least_budget(bench))
    assert [job.fate for job in bench.server.jobs.values()] == ["done"] * 3
    assert 360 < bench.server.bill.qpu_seconds <= least_budget(bench) / 1.6


@pytest.mark.parametrize("slowness", [1.05, 1.5])
def test_a_budget_without_the_margin_stops_the_run_and_wastes_no_job(bench, slowness):
    bench = bench("ibm_manila")
    lengthen(bench)
    bench.server.slowness = slowness
    with pytest.raises(RunStopped, match="higher budget"):
        bench.measure(qpu_seconds=quote(bench).qpu_seconds + 1)
    assert {job.fate for job in bench.server.jobs.values()} == {"done"}


@pytest.mark.parametrize("reason", [("cancelled", 1305), ("failed", 1304)])
def test_a_kill_is_reported_with_what_it_cost_and_is_not_repeated(bench, reason):
    bench = bench("ibm_manila")
    bench.server.slowness, bench.server.kill_reason = 30, reason
    for budget in (10, 17):
        with pytest.raises(RunStopped, match=r"time limit.*\$14.40.* lost") as stop:
            bench.measure(qpu_seconds=budget)
        assert "Nothing is lost" not in str(stop.value)
        assert bench.server.bill.qpu_seconds == bench.journal.spent().qpu_seconds == 9
    bench.measure(qpu_seconds=500)


def test_a_reply_that_fails_after_storing_the_job_costs_nothing_more(bench):
    bench = bench("ibm_manila")
    bench.server.queue_seconds = 0
    bench.server.inject("submit", None, None, "error_after")
    bench.measure(usd=least_budget(bench))
    assert len(bench.server.jobs) == 3
    assert bench.server.bill.usd == pytest.approx(quote(bench).usd)


@pytest.mark.parametrize("milliseconds", [40, 20_000, 100_000])
def test_a_simulator_that_runs_long_cannot_pass_the_budget(bench, milliseconds):
    bench = bench("sv1")
    bench.device = bench.device.with_profile(limits={"max_rows": 1})
    bench.server.simulator_milliseconds = milliseconds
    limit = 2 * quote(bench).usd + least_budget(bench)
    spend_all(bench, usd=limit)
    assert 0 < bench.server.bill.usd <= limit
    assert (bench.journal.is_complete("step-2") is True) == (milliseconds == 40)


@pytest.mark.parametrize("withheld", ["nothing", "for a while", "seconds fields", "for ever"])
def test_the_books_follow_a_slow_device_however_ibm_reports_usage(bench, withheld):
    bench = bench("ibm_manila")
    bench.server.slowness = 2
    bench.server.usage_delay = {"for a while": 100, "for ever": 1e9}.get(withheld, 0)
    bench.server.seconds_fields = withheld != "seconds fields"
    bench.measure()
    assert bench.journal.spent().qpu_seconds == bench.server.bill.qpu_seconds == 18


def test_an_estimate_stands_in_for_usage_until_it_comes(bench):
    bench = bench("ibm_manila")
    bench.server.slowness, bench.server.usage_delay, bench.server.timestamps = 2, 7200, False
    counts = bench.measure()
    assert bench.journal.spent().usd == pytest.approx(quote(bench).usd)
    bench.server.clock.sleep(7200)
    assert (bench.measure() == counts).all()
    assert bench.journal.spent().qpu_seconds == 18


def test_a_failed_job_is_booked_at_ibms_pending_figure(bench):
    bench = bench("ibm_manila")
    bench.server.fates.extend(["failed", "failed"])
    bench.measure(usd=least_budget(bench))
    assert bench.journal.spent().usd == pytest.approx(quote(bench).usd)


def test_a_session_does_not_wait_for_usage(bench):
    bench = bench("ibm_manila", mode="session")
    bench.server.usage_delay = 200
    bench.measure()
    assert bench.server.bill.qpu_seconds < 40


@pytest.mark.parametrize("gone", [1, 2, 3])
def test_a_session_is_booked_without_the_seconds_fields(bench, gone):
    bench = bench("ibm_manila", mode="session")
    server = bench.server
    server.seconds_fields, server.usage_details, server.timestamps = (field >= gone for field in range(3))
    bench.measure()
    assert server.bill.qpu_seconds >= 6
    assert bench.journal.spent().qpu_seconds == pytest.approx(server.bill.qpu_seconds, abs=gone - 1)


def test_a_job_that_outlives_its_session_cannot_pass_the_budget(bench):
    bench = bench("ibm_manila", mode="session")
    work = replace(bench.work, angles=bench.work.angles[:4])
    bench.server.watch = lambda route: route == "status" and bench.server.clock.sleep(7)
    bench.server.slowness = 6
    executor = Executor(bench.journal, bench.device, bench.service, Wallet(Budget(qpu_seconds=40)))
    with executor, pytest.raises(RunStopped):
        for step in range(20):
            executor.measure(f"step-{step}", work)
    bench.server.clock.sleep(3600)
    assert 0 < bench.server.bill.qpu_seconds <= 40


def test_an_allowance_that_runs_out_pauses_the_run(bench):
    bench = bench("ibm_manila", instance="open")
    assert free_time(bench.device) is None
    bench.server.allowance_seconds = 15
    bench.measure("first")
    assert free_time(bench.device).seconds == 6
    with pytest.raises(RunStopped, match=r"allowance.*2031-02-03") as stop:
        bench.measure("second")
    assert stop.value.state == "paused"
    assert len(bench.server.jobs) == 5
    bench.server.allowance_seconds = 600
    bench.measure("second")


@pytest.mark.filterwarnings("ignore:This instance has met its usage limit")
def test_a_job_that_is_held_for_want_of_allowance_is_not_waited_for(bench):
    bench = bench("ibm_manila", instance="open")
    bench.measure("first")

    def use_up_elsewhere(route):
        assert bench.server.requests["state"] < 200, "it waits for ever"
        if route == "device":
            bench.server.allowance_seconds = 1

    bench.server.watch = use_up_elsewhere
    with pytest.raises(RunStopped, match="allowance"):
        bench.measure("second")
    assert len(bench.journal.ledger.open()) == 3


def test_a_session_that_a_crash_left_open_is_booked_on_resume(bench):
    crashed = bench("ibm_manila", mode="session")
    Executor(crashed.journal, crashed.device, crashed.service, Wallet(Budget(usd=1000))).measure(
        "a", crashed.work
    )
    crashed.server.clock.sleep(3600)
    resumed = type(crashed)(crashed.server, "ibm_manila", mode="job")
    resumed.journal = crashed.journal
    resumed.measure("b")
    assert crashed.server.bill.qpu_seconds > 60
    assert resumed.journal.spent().usd == pytest.approx(crashed.server.bill.usd)


def test_shots_beyond_the_limit_are_run_in_rounds(bench):
    bench = bench("iqm_garnet")
    bench.device = bench.device.with_profile(limits={"max_shots": 40})
    assert (bench.measure().sum(axis=-1) == 100).all()
    assert bench.server.bill.usd == pytest.approx(quote(bench).usd)
    with pytest.raises(InputError, match="100 shots, not 99"):
        bench.measure(work=replace(bench.work, shots=99))


def test_a_measurement_under_way_keeps_its_rounds_when_the_limits_change(bench):
    bench = bench("iqm_garnet")
    bench.server.queue_seconds = 100
    with pytest.raises(RunStopped, match="in the queue"):
        bench.measure(detach=True)
    bench.device = bench.device.with_profile(limits={"max_shots": 40})
    assert (bench.measure().sum(axis=-1) == 100).all()
    assert len(bench.server.jobs) == 3
