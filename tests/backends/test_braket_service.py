"""The adapter, through the real SDK, against the loopback server."""

from dataclasses import astuple
from datetime import UTC, datetime, timedelta

import pytest
from braket.aws import AwsDevice, AwsQuantumTask

from hwqnn.backends.braket.service import connect_braket
from hwqnn.backends.braket_gates import Unfit
from hwqnn.backends.protocol import CloudSpec, Cost, Refused, Unavailable
from hwqnn.errors import InputError
from tests.backends.braket_cases import GARNET, finish, recalibrated, serving, work_for
from tests.servers.braket import BraketServer


@pytest.fixture
def server():
    with serving(BraketServer()) as server:
        yield server


@pytest.fixture
def service(server):
    return connect_braket(GARNET, CloudSpec())[1]


def assert_billed_as_reported(server, *outcomes):
    assert astuple(sum((outcome.usage for outcome in outcomes), Cost())) == pytest.approx(
        astuple(server.bill)
    )


def test_limits_and_price_come_from_the_device_and_connecting_only_reads(server):
    limits = {"min_shots": 7, "max_shots": 900, "max_rows": 30, "max_executions": 9000}
    server.devices["ionq_forte"] = server.devices["ionq_forte"].with_profile(
        limits=limits, prices={"usd_per_shot": 0.5}
    )
    for name in ("ionq_forte", server.devices["ionq_forte"].profile.arn):
        device, _ = connect_braket(name, CloudSpec())
        assert device.profile.limits.model_dump().items() >= limits.items()
        assert (device.profile.limits.max_gates, device.profile.limits.submissions_per_minute) == (2000, 1200)
        assert (device.name, not device.is_cloud, device.profile.prices.usd_per_shot) == (
            "ionq_forte",
            False,
            0.5,
        )
    assert set(server.requests) == {"device"}


def test_a_device_that_has_no_profile_works_by_its_arn(server):
    arn = "arn:aws:braket:eu-north-1::device/qpu/iqm/Sapphire"
    server.devices["new"] = server.devices[GARNET].with_profile(arn=arn)
    assert finish(server, connect_braket(arn, CloudSpec())[1], work_for())[2].counts.shots.all()
    with pytest.raises(InputError, match="does not have in eu-north-1"):
        connect_braket(arn + "2", CloudSpec())


@pytest.mark.parametrize(
    ("name", "rows"), [(GARNET, 5), (GARNET, 1), ("aqt_ibex", 2), ("ionq_forte", 3), ("dm1", 1)]
)
def test_counts_equal_those_that_the_sdks_own_classes_read(server, name, rows):
    work = work_for(name, rows)
    job, state, outcome = finish(server, connect_braket(name, CloudSpec())[1], work)
    assert (state, outcome.failure, len(server.jobs)) == ("done", "", 1)
    assert_billed_as_reported(server, outcome)
    result = AwsQuantumTask(job).result()
    entries = result[0].entries[::-1] if rows > 1 else [result]  # the server lists them last to first
    for entry, ones in zip(entries, outcome.counts.ones[:, 0], strict=True):
        columns = [entry.measured_qubits.index(qubit) for qubit in work.copies[0].measured_qubits]
        assert entry.measurements[:, columns].sum(axis=0).tolist() == ones.tolist()


def test_the_sdk_accepts_the_servers_capabilities(server, monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for device in server.devices.values():
        assert AwsDevice(device.profile.arn).properties.paradigm.qubitCount == device.profile.qubits


def test_a_simulator_bills_its_duration_but_at_least_three_seconds(server):
    service, work = connect_braket("sv1", CloudSpec())[1], work_for("sv1", 1)
    quick = finish(server, service, work, "quick")[2]
    server.simulator_milliseconds = 60_000
    slow = finish(server, service, work, "slow")[2]
    assert (quick.usage.qpu_seconds, slow.usage.usd) == (3, pytest.approx(0.075))
    assert_billed_as_reported(server, quick, slow)


@pytest.mark.parametrize("fault", ["lost", "error_after"])
def test_a_task_whose_reply_never_came_is_found_and_not_made_twice(server, service, fault):
    since, server.page_size = datetime.now(UTC) - timedelta(minutes=1), 2
    server.inject("submit", fault)
    with pytest.raises(Unavailable):
        service.submit("wanted", work_for(), None)
    (job,) = server.jobs
    for other in range(5):
        service.submit(f"other {other}", work_for(), None)
    assert service.find(["wanted", "never sent"], since) == {"wanted": [job], "never sent": []}
    assert service.submit("wanted", work_for(), None) == job
    assert service.find(["wanted"], since + timedelta(hours=1)) == {"wanted": []}
    server.token_seconds = 0
    second = service.submit("wanted", work_for(), None)
    assert service.find(["wanted"], since) == {"wanted": [job, second]}


@pytest.mark.parametrize(
    ("fate", "state", "retryable"),
    [
        ("partial", "done", True),
        ("partly_failed", "failed", True),
        ("partly_cancelled", "cancelled", True),
        ("unfit", "failed", False),
    ],
)
def test_a_set_that_partly_failed_keeps_and_pays_for_the_rows_that_ran(
    server, service, fate, state, retryable
):
    server.fates.append(fate)
    _, ended, outcome = finish(server, service, work_for(rows=5))
    assert (ended, outcome.retryable, outcome.counts.shots.tolist()) == (
        state,
        retryable,
        [100, 0, 100, 100, 0],
    )
    assert outcome.failure.startswith("2 of 5 circuits")
    assert outcome.usage.usd == pytest.approx(0.3 + 300 * 0.00145)
    assert_billed_as_reported(server, outcome)
    whole = finish(server, service, work_for(rows=5), "again")[2].counts.histogram
    assert (outcome.counts.histogram[[0, 2, 3]] == whole[[0, 2, 3]]).all()


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("fate", ["failed", "cancelled"])
def test_a_task_that_gave_nothing_is_free(server, service, fate, rows):
    server.fates.append(fate)
    _, state, outcome = finish(server, service, work_for(rows=rows))
    assert (state, outcome.counts, outcome.usage) == (fate, None, Cost())
    assert ("device" if fate == "failed" else "cancelled") in outcome.failure


@pytest.mark.parametrize("fate", ["done", "partly_failed"])
@pytest.mark.parametrize("path", ["results.json", "programs/0/executables/2.json"])
def test_a_paid_result_that_cannot_be_fetched_is_never_called_a_failure(server, service, fate, path):
    server.fates.append(fate)
    server.objects[path] = None
    with pytest.raises(Unavailable, match="s3://amazon-braket-eu-north-1-123456789012/hwqnn/"):
        finish(server, service, work_for())
    server.permissions.add("s3:ListBucket")
    deleted = service.collect(*server.jobs, work_for())
    assert deleted.deleted
    assert_billed_as_reported(server, deleted)
    server.objects[path] = b'{"measurements": [[0'
    with pytest.raises(Refused, match="is damaged"):
        service.collect(*server.jobs, work_for())
    server.objects.clear()
    assert_billed_as_reported(server, service.collect(*server.jobs, work_for()))


def test_states_and_cancelling(server, service):
    first, second = (service.submit(key, work_for(), None) for key in "ab")
    assert service.state(first) == "queued"
    with pytest.raises(Unavailable, match="not ended"):
        service.collect(first, work_for())
    service.cancel(first)
    server.jobs[second].starts = 0
    service.cancel(second)  # too late, which is no error
    assert (service.state(first), service.state(second)) == ("cancelled", "running")
    with pytest.raises(Unavailable, match="does not show"):
        service.state(first[:-1])


@pytest.mark.parametrize(
    ("name", "rows", "shots"),
    [("ionq_forte", 101, 100), ("ionq_forte", 1, 99), (GARNET, 101, 10), (GARNET, 11, 20_000)],
)
def test_work_past_the_devices_limits_is_never_sent(server, name, rows, shots):
    with pytest.raises(Unfit):
        connect_braket(name, CloudSpec())[1].submit("key", work_for(name, rows, shots), None)
    assert not server.requests["submit"]


def test_the_server_itself_enforces_limits_and_gates(server, service):
    original = server.devices[GARNET]
    for change, message in (
        ({"limits": {"max_rows": 3}}, "too large"),
        ({"limits": {"max_shots": 99}}, "do not suit"),
        ({"native_gates": ["rx", "cz"]}, "prx is not a native gate"),
    ):
        server.devices[GARNET] = original.with_profile(**change)
        with pytest.raises(Refused, match=message):
            service.submit("key", work_for(), None)
    assert not server.jobs


def test_each_calibration_is_fresh_and_later_programs_are_held_to_it(server, service):
    job, used = service.submit("before", work_for(), None), work_for().copies[0].qubits[0]
    server.devices[GARNET] = recalibrated(server.devices[GARNET], lambda part: {"usable": part.id != used})
    assert not service.calibration().qubit[used].usable
    with pytest.raises(Unfit, match="is dead"):
        service.submit("after", work_for(), None)
    server.clock.sleep(60)
    assert connect_braket(GARNET, CloudSpec())[1].collect(job, work_for()).counts.shots.all()


def test_an_offline_device_refuses_and_says_so(server, service):
    assert astuple(service.status())[:3] == (True, 3, "")
    server.online = False
    assert not service.status().online
    with pytest.raises(Refused, match="OFFLINE"):
        service.submit("key", work_for(), None)
