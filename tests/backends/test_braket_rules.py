"""Braket's quotas, permissions and timing, met through the real SDK on the loopback server."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from hwqnn.backends.cost import Budget, price
from hwqnn.backends.protocol import Busy, Refused, Work
from hwqnn.backends.registry import load_device
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.profile import profile_for
from hwqnn.errors import InputError, RunStopped
from hwqnn.execution.cloud.cancel import cancel_submissions
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import Wallet
from hwqnn.model.gates import Gate
from hwqnn.model.model import Model
from hwqnn.placement.packing import pack
from live.test_smoke import check_device
from tests.backends.braket_cases import GARNET, finish, serving, work_for
from tests.cloud.jobs import server_for, write_job
from tests.servers.braket import BraketServer


@pytest.fixture
def server():
    with serving(BraketServer()) as server:
        yield server


def measure(journal, name, work, usd=1e6, **options):
    """As a process that has just started would."""
    device = load_device(name)
    with Executor(journal, device, device.connect(), Wallet(Budget(usd=usd)), **options) as executor:
        return executor.measure("step", work)


@pytest.mark.parametrize(("name", "open_tasks"), [("sv1", 50), ("dm1", 20)])
def test_the_default_model_trains_on_a_simulator_past_its_quota(server, cli, tmp_path, name, open_tasks):
    server.open_tasks = open_tasks  # fewer, when others in the account use the simulator too
    data = {"source": "breast_cancer", "train": 6, "test": 3}
    training = {"steps": 1, "batch": 3, "shots": 100, "evaluations": 1}
    job = write_job(tmp_path, name, data=data, model={}, training=training, limits={})
    code, out, err = cli("run", job, "--out", tmp_path / "run", "--json")
    assert code == 0, err
    result = json.loads(out)
    assert (result["steps_done"], result["settings"]["qubits"]) == (1, 4)
    assert len(server.jobs) > 64
    assert bool(server.throttled["quota"]) == (open_tasks < 50)
    assert server.bill.usd == pytest.approx(result["cost"]["usd"]) == pytest.approx(result["spent"]["usd"])


@pytest.mark.parametrize("seconds", [5, 29])
def test_a_slow_simulator_never_takes_the_bill_past_the_budget(server, cli, tmp_path, seconds):
    job = write_job(tmp_path, "sv1", limits={})
    quote = json.loads(cli("predict", job, "--json")[1])["cost"]["usd"]
    budget = quote + 0.035  # the margin, for one task that takes 30 s
    server.simulator_milliseconds = 1000 * seconds
    code, out, err = cli("run", job, "--out", tmp_path / "run", "--set", f"budget.usd={budget}", "--json")
    assert (code, json.loads(out)["state"]) == (3, "budget"), err
    assert 0 < server.bill.usd <= budget
    code, out, err = cli("resume", tmp_path / "run", "--set", "budget.usd=5", "--json")
    if seconds == 29:  # so near the headroom that the next task, if slower again, could pass the ceiling
        assert code == 3 and "cost_at_most" in err
        code, out, err = cli("resume", tmp_path / "run", "--set", "budget.usd=6", "--json")
    assert code == 0, err
    assert server.bill.usd == pytest.approx(quote * seconds / 3)
    assert server.bill.usd == pytest.approx(json.loads(out)["spent"]["usd"])


def test_a_full_quota_is_known_not_to_have_stored_the_task(server):
    service = load_device("sv1").connect()
    server.open_tasks = 1
    service.submit("first", work_for("sv1", 1), None)
    with pytest.raises(Busy, match="ServiceQuotaExceeded"):
        service.submit("second", work_for("sv1", 1), None)


def test_a_search_of_more_pages_than_the_burst_finishes_unthrottled(server):
    service = load_device(GARNET).connect()
    first = service.submit("wanted", work_for(rows=1), None)
    server.jobs |= {f"other {n}": replace(server.jobs[first], id=f"other {n}") for n in range(69)}
    server.page_size = 1
    server.inject("find", *[None] * 60, "throttled")  # someone else in the account searches too
    found = service.find(["wanted"], datetime(2020, 1, 1, tzinfo=UTC))
    assert len(found["wanted"]) == 70
    assert (server.requests["find"], server.throttled["find"]) == (71, 0)


def test_a_resume_finds_a_whole_wave_of_lost_replies_in_a_busy_account(server):
    take_one_circuit_a_task(server, "ionq_forte")
    work = work_for("ionq_forte", 16)
    server.page_size = 1
    server.inject("submit", *["lost"] * 16)
    server.inject("find", "expired")
    with Journal() as journal:
        with pytest.raises(RunStopped):
            measure(journal, "ionq_forte", work)
        server.token_seconds = 0  # so that only the search can prevent a second payment
        assert measure(journal, "ionq_forte", work).shots.all()
    assert (len(server.jobs), server.throttled["find"]) == (16, 0)


def test_cancel_finishes_a_queue_twenty_times_its_burst(server):
    take_one_circuit_a_task(server, "ionq_forte")
    server.queue_seconds = 1e6
    with Journal() as journal:
        with pytest.raises(RunStopped, match="in the queue"):
            measure(journal, "ionq_forte", work_for("ionq_forte", 400), detach=True)
        assert cancel_submissions(journal, load_device("ionq_forte")) == {"cancelled": 400}
    assert (server.bill.usd, server.throttled["cancel"]) == (0, 0)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("counted", [False, True])
def test_without_list_bucket_cancelled_rows_are_measured_once(server, named, counted):
    server.names_denied_action = named
    server.counts_shots = counted
    server.fates.extend(["cancelled", "partly_cancelled"])
    with Journal() as journal:
        assert measure(journal, GARNET, work_for(rows=5)).shots.tolist() == [100] * 5
        assert journal.spent().usd == pytest.approx(server.bill.usd)
    assert list(server.paid_rows.values()) == [1] * 5


@pytest.mark.parametrize(
    ("fate", "named", "counted"),
    [
        ("done", False, True),
        ("partly_failed", False, True),
        ("partly_failed", False, False),
        ("partly_cancelled", False, True),
        ("partly_cancelled", True, False),
    ],
)
def test_results_that_may_not_be_read_are_never_paid_for_again(server, fate, named, counted):
    server.names_denied_action = named
    server.counts_shots = counted
    server.permissions.clear()
    server.fates.append(fate)
    with Journal() as journal:
        with pytest.raises(RunStopped, match="s3:GetObject"):
            measure(journal, GARNET, work_for(rows=5))
        assert len(server.jobs) == 1
        server.permissions.add("s3:GetObject")
        assert measure(journal, GARNET, work_for(rows=5)).shots.all()
    assert list(server.paid_rows.values()) == [1] * 5


@pytest.mark.parametrize(("name", "rows"), [(GARNET, 3), ("sv1", 1)])
def test_a_result_that_the_bucket_has_deleted_is_booked_and_measured_again(server, name, rows):
    server.permissions.add("s3:ListBucket")
    with Journal() as journal:
        with pytest.raises(RunStopped, match="in the queue"):
            measure(journal, name, work_for(name, rows), detach=True)
        server.clock.sleep(30 * 24 * 3600)
        server.deleted.update(server.jobs)
        assert measure(journal, name, work_for(name, rows)).shots.all()
        assert journal.spent().shots == server.bill.shots == 2 * rows * 100
        assert journal.spent().usd >= server.bill.usd - 1e-9


@pytest.mark.parametrize(("name", "copies"), [("ionq_forte", 1), ("ionq_forte", 9), ("aqt_ibex", 3)])
def test_an_ion_trap_is_timed_gate_after_gate(server, name, copies):
    device = load_device(name)
    natives = tuple(copy.native for copy in pack(Model.reuploading(4, 3, 4), device, copies))
    job = device.connect().submit("key", Work(natives, np.zeros((1, copies, natives[0].slots)), 100), None)
    (run,) = server.jobs[job].details["runs"]
    assert price(device, natives, 1, 100).qpu_seconds == pytest.approx(run.trap_seconds, rel=0.02)


def take_one_circuit_a_task(server, name):
    server.devices[name] = server.devices[name].with_profile(limits={"max_rows": 1})


def pulses(count, *others):
    return (NativeCircuit((Gate("x", (0,)),) * count + others, (0,), (0,), 0),)


def test_aqts_gate_limit_counts_rz_and_is_met_before_any_price(server):
    device = load_device("aqt_ibex")
    turn = Gate("rz", (0,), 0.5)
    most = Work(pulses(1999, turn), np.zeros((1, 1, 0)), 1)
    assert finish(server, device.connect(), most)[2].counts.shots.all()
    with pytest.raises(InputError, match="2,001 gates"):
        price(device, pulses(2000, turn), 1, 1)
    with pytest.raises(Refused, match="2,001 gates"):
        device.connect().submit("more", replace(most, copies=pulses(2000, turn)), None)
    assert server.requests["submit"] == 1


@pytest.mark.parametrize("name", ["ionq_forte", "ionq_forte_enterprise"])
def test_ionq_is_quoted_and_billed_one_fee_for_a_hundred_circuits(server, name):
    offline = replace(server.devices["ionq_forte"], profile=profile_for(name))
    server.devices = {name: offline}
    work = Work(pulses(1), np.zeros((101, 1, 0)), 100)
    with Journal() as journal:
        assert measure(journal, name, work).shots.all()
    assert server.bill.usd == pytest.approx(2 * 0.3 + 101 * 100 * 0.08)
    assert price(offline, work.copies, 101, 100).usd == pytest.approx(server.bill.usd)
    assert price(offline, work.copies, 21, 5000).submissions == 2  # 100,000 shots a set


def test_shots_are_split_to_stay_within_ionqs_million_gate_shots(server):
    work = Work(pulses(401), np.zeros((1, 1, 0)), 5000)
    with Journal() as journal:
        assert measure(journal, "ionq_forte", work).shots.tolist() == [5000]
    assert server.bill.usd == pytest.approx(3 * 0.3 + 5000 * 0.08)


@pytest.mark.parametrize("name", ["ibm_manila", GARNET, "rigetti_cepheus", "ionq_forte", "aqt_ibex", "sv1"])
def test_the_live_smoke_test_passes_on_the_loopback_servers(name, tmp_path):
    with serving(server_for(name)):
        check_device(
            name, tmp_path, Budget(usd=70 if name in ("ionq_forte", "aqt_ibex") else 8, qpu_seconds=60)
        )


def test_the_live_smoke_test_fails_on_a_device_that_mislabels_its_bits(server, tmp_path, monkeypatch):
    result = BraketServer._result

    def mislabelled(*arguments):
        document = result(*arguments)
        return document | {"measuredQubits": sorted(document["measuredQubits"])}

    monkeypatch.setattr(BraketServer, "_result", mislabelled)
    with pytest.raises(AssertionError):
        check_device(GARNET, tmp_path, Budget(usd=6))
    assert server.requests["result"]
