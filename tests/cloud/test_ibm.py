"""The IBM adapter, through the real qiskit-ibm-runtime."""

import http.client
import io
import logging
import ssl
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

import hwqnn
from hwqnn.backends.protocol import CloudSpec, Refused, Work
from hwqnn.backends.registry import connect, fetch_calibration, free_time, live_devices, vendor
from hwqnn.compiler.native import NativeCircuit
from hwqnn.errors import InputError, RunStopped
from hwqnn.model.gates import Gate
from hwqnn.twin.twin import Twin
from tests.cloud.jobs import write_job
from tests.servers.ibm import API_KEY


def names(server):
    (job, *_) = server.jobs.values()
    return [step.name for step in job.details["program"].steps]


@pytest.mark.parametrize(
    "options",
    [{}, {"twirl_gates": True, "twirl_readout": True}, {"dynamical_decoupling": "XY4"}, {"mode": "batch"}],
)
def test_counts_match_the_twin_and_the_bill_the_books(bench, options):
    bench = bench("ibm_manila", **options)
    work = replace(bench.work, shots=3001 * 2)
    counts = bench.measure(work=work)
    assert (counts.sum(axis=-1) == work.shots).all()  # left to itself, twirling would round them up
    expected = Twin(bench.compiled).at(work.angles[:, 0])[:, 0]
    assert counts[:, 0, 1] / work.shots == pytest.approx(expected, abs=0.05)
    assert bench.journal.spent().usd == pytest.approx(bench.server.bill.usd)
    assert ("delay" in names(bench.server)) == ("dynamical_decoupling" in options)
    assert next(iter(bench.server.jobs.values())).details["program"].twirled == ("twirl_gates" in options)
    assert [(s.mode, bool(s.closed)) for s in bench.server.sessions.values()] == [("batch", True)] * (
        "mode" in options
    )


def test_bits_keep_their_copy_and_their_read_out(bench):
    bench = bench("ibm_manila")
    flips = [g for w in (0, 1) for g in (Gate("sx", (w,)), Gate("rz", (w,), np.pi, w), Gate("sx", (w,)))]
    copies = tuple(NativeCircuit(tuple(flips), qubits, (1, 0), 2) for qubits in ((4, 0), (1, 3)))
    angles = np.pi * np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 1]]])
    assert bench.measure(work=Work(copies, angles, 100)).argmax(axis=-1).tolist() == [[2, 0], [0, 1], [1, 3]]


def test_a_circuit_without_angles_still_runs_every_row(bench):
    bench = bench("ibm_manila")
    work = Work((NativeCircuit((Gate("x", (0,)),), (1,), (0,), 0),), np.zeros((3, 1, 0)), 100)
    assert bench.measure(work=work).argmax(axis=-1).tolist() == [[1]] * 3


def test_a_gate_that_the_device_lacks_fails_with_ibms_reason(bench):
    bench = bench("ibm_manila")
    work = Work((NativeCircuit((Gate("ry", (0,), 0.0, 0),), (1,), (0,), 1),), np.ones((1, 1, 1)), 100)
    with pytest.raises(RunStopped, match="instruction ry"):
        bench.measure(work=work)


def test_a_paid_instance_is_never_chosen_unasked(serve, monkeypatch):
    server = serve("ibm_fez")
    monkeypatch.delenv("QISKIT_IBM_INSTANCE")
    with pytest.raises(InputError, match=r"no free instance offers ibm_fez.*'paid'"):
        connect("ibm_fez", CloudSpec())
    device, service = connect("ibm_manila", CloudSpec())
    assert service.account.endswith(":open::")
    assert device.profile.prices.usd_per_second > 0  # so that a budget in dollars guards the free minutes
    assert connect("ibm_manila", CloudSpec(instance="paid"))[1].account.endswith(":paid::")
    with pytest.raises(InputError, match="free plan"):
        connect("ibm_manila", CloudSpec(mode="session"))
    assert not server.jobs


def test_a_run_changes_instance_only_with_no_job_open(bench):
    bench = bench("ibm_manila", instance="open")
    free, paid = bench.service, connect("ibm_manila", CloudSpec(instance="paid"))[1]
    with pytest.raises(RunStopped, match="in the queue"):
        bench.measure(detach=True)
    bench.service = paid
    with pytest.raises(InputError, match="another account or instance"):
        bench.measure()
    bench.service = free
    bench.measure()
    assert bench.server.bill.usd == 0
    bench.service = paid
    bench.measure("step-2")
    assert bench.server.bill.usd > 0


def test_missing_and_wrong_credentials_say_what_to_do(serve, monkeypatch):
    serve("ibm_manila").api_key = "another"
    with pytest.raises(Refused, match="QISKIT_IBM_TOKEN") as refusal:
        connect("ibm_manila", CloudSpec())
    assert API_KEY not in str(refusal.value)
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    with pytest.raises(InputError, match=r"No IBM Quantum account is set up.*QISKIT_IBM_TOKEN"):
        connect("ibm_manila", CloudSpec())


def test_a_key_pasted_as_the_instance_is_not_repeated(serve):
    serve("ibm_manila")
    with pytest.raises(InputError, match=r"cloud.instance") as refusal:
        connect("ibm_manila", CloudSpec(instance=API_KEY))
    assert API_KEY not in str(refusal.value)


def test_the_clients_own_log_holds_no_credential(serve, monkeypatch):
    server, log = serve("ibm_manila"), io.StringIO()
    monkeypatch.setattr(logging.getLogger("qiskit_ibm_runtime"), "handlers", [logging.StreamHandler(log)])
    server.instances["paid"] = ("paygo", ["ibm_manila"])
    server.inject("configuration", "throttled")
    server.inject("devices", None, "throttled")
    connect("ibm_manila", CloudSpec())
    assert "429" in log.getvalue()
    assert not any(secret in log.getvalue() for secret in server.SECRETS)


def test_a_misspelt_device_gets_a_suggestion(serve):
    serve("ibm_manila")
    with pytest.raises(InputError, match="Did you mean 'ibm_manila'"):
        connect("ibm_manilla", CloudSpec())


def test_the_listing_and_past_calibrations(serve):
    server = serve("ibm_manila")
    assert [(d.name, d.qubits, d.status.online) for d in live_devices("ibm", CloudSpec())] == [
        ("ibm_fez", 156, True),
        ("ibm_manila", 5, True),
    ]
    server.chips["ibm_manila"].recalibrate(datetime(2026, 6, 1, tzinfo=UTC).timestamp())
    now = connect("ibm_manila", CloudSpec())[0].calibration
    then = fetch_calibration("ibm_manila", CloudSpec(), datetime(2026, 1, 1))
    assert now.qubit[0].t1_us == pytest.approx(1.1 * then.qubit[0].t1_us)
    with pytest.raises(InputError, match="later date"):
        fetch_calibration("ibm_manila", CloudSpec(), datetime(2001, 1, 1))


def test_names_lead_to_their_vendor_and_files_to_none():
    assert [vendor(name) for name in ("ibm_fez", "iqm_garnet", "sv1")] == ["ibm", "braket", "braket"]
    for name in (
        "fake_fez",
        "ideal",
        "ibm_fez.json",
        "ibm_fez_calibrations.csv",
        "depolarizing:0.1",
        "x/ibm_fez",
    ):
        assert vendor(name) is None


@pytest.mark.parametrize("twirled", [False, True])
def test_decoupling_pulses_only_the_qubits_in_use(bench, twirled):
    bench = bench("ibm_manila", dynamical_decoupling="XY4", twirl_readout=twirled)
    # Qubit 0 idles between two gates, while qubit 1 takes sixty pulses.
    gates = (Gate("cx", (0, 1)), *[Gate("sx", (1,))] * 60, Gate("cx", (0, 1)))
    bench.measure(work=Work((NativeCircuit(gates, (0, 1), (0,), 0),), np.zeros((1, 1, 0)), 100))
    (job,) = bench.server.jobs.values()
    pulsed = [gate.qubits for gate in job.details["program"].gates if gate.name in ("x", "sx")]
    assert set(pulsed) == {(0,), (1,)}
    assert pulsed.count((0,)) >= 4


def test_a_job_whose_reply_meets_a_tls_error_is_posted_once(bench, monkeypatch):
    bench = bench("ibm_manila")
    receive = http.client.HTTPConnection.getresponse

    def garbled(connection):
        response = receive(connection)
        if response.getheader("Location", "").startswith("/jobs/"):
            response.close()
            raise ssl.SSLError("decryption failed or bad record mac")
        return response

    monkeypatch.setattr(http.client.HTTPConnection, "getresponse", garbled)
    bench.measure(work=replace(bench.work, angles=bench.work.angles[:4]))
    assert bench.server.requests["submit"] == len(bench.server.jobs) == 1
    assert bench.server.requests["find"]  # so the reply was indeed lost


@pytest.mark.parametrize("seconds_fields", [True, False])
def test_an_allocation_that_is_no_limit_stops_nothing(bench, seconds_fields):
    bench = bench("ibm_manila")
    bench.server.allocation_seconds, bench.server.seconds_fields = 1, seconds_fields
    assert (bench.measure().sum(axis=-1) == 100).all()
    assert free_time(bench.device) is None
    bench.server.allowance_seconds = 600
    assert str(free_time(bench.device)) == (
        "9.8 minutes left" if seconds_fields else "9.81 resource units left"
    )


def test_an_allowance_in_resource_units_is_shown_and_never_converted(bench, tmp_path):
    bench = bench("ibm_manila", instance="open")
    bench.server.allowance_seconds, bench.server.seconds_fields = 609, False
    bench.measure()
    assert str(free_time(bench.device)) == "9.96 resource units left"  # 600 s at the server's own rate
    notes = " ".join(
        hwqnn.predict(write_job(tmp_path, "ibm_manila", cloud={"instance": "open"})).summary().split()
    )
    assert "9.96 resource units left" in notes and " fits " not in notes
    bench.server.allowance_seconds = 9
    with pytest.raises(RunStopped, match=r"allowance.*2031-02-03"):
        bench.measure("second")
    assert len(bench.server.jobs) == 3
