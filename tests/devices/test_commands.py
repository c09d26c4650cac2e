import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from hwqnn.backends.calibrations import save_calibrations
from hwqnn.devices.catalog import offline_device, offline_names
from hwqnn.errors import InputError
from tests.backends.braket_cases import serving
from tests.devices.samples import CSV_2026, write
from tests.servers.braket import BraketServer
from tests.servers.ibm import IbmServer


@pytest.fixture
def ibm():
    """Both clouds are served, so that a command which asks both stays on loopback."""
    with serving(BraketServer()), serving(IbmServer()) as server:
        server.instances["paid"] = ("paygo", ["ibm_manila"])
        yield server


def test_devices_lists_offline_and_cloud_names(cli):
    rows = json.loads(cli("devices", "--json")[1])["devices"]
    assert {row["name"] for row in rows if row["simulated"]} == set(offline_names())
    assert {"ibm_fez", "iqm_garnet", "sv1"} <= {row["name"] for row in rows if not row["simulated"]}
    text = cli("devices", "iqm")[1]
    assert "fake_garnet*" in text and "$0.30/task + $0.00145/shot" in text and "fake_fez" not in text


def test_show(cli, tmp_path):
    source = write(tmp_path, CSV_2026.replace(":0.006", ":1"), "ibm_fez_calibrations_2026-01-30.csv")
    shown = json.loads(cli("calibration", "show", source, "--json")[1])
    expected = {
        "id": 1,
        "t1_us": 180.5,
        "t2_us": 90.5,
        "gate_error": 0.0003,
        "readout_error": 0.03,
        "usable": True,
    }
    assert shown["qubits"][1].items() >= expected.items()
    assert shown["couplers"][3].items() >= {"qubits": [3, 4], "error": 1, "usable": False}.items()
    text = cli("calibration", "show", source, "--parts")[1]
    assert "5 of 5 qubits and 3 of 4 couplers" in text and shown["repairs"][0] in text


def test_live_devices(cli, ibm):
    ibm.online = False
    rows = {row["name"]: row for row in json.loads(cli("devices", "--live", "--json")[1])["devices"]}
    assert (rows["ibm_manila"]["online"], rows["ibm_manila"]["qubits"]) == (False, 5)
    assert (rows["iqm_garnet"]["online"], rows["iqm_garnet"]["queue"]) == (True, 3)


def test_one_cloud_is_listed_when_the_other_refuses(cli, ibm):
    ibm.api_key = "another"
    code, out, err = cli("devices", "--live")
    assert code == 0 and "iqm_garnet" in out and "Not listed, ibm" in err
    assert not any(secret in out + err for secret in ibm.SECRETS)


def test_fetch_saves_each_calibration_of_a_history_once(cli, ibm, tmp_path):
    chip = ibm.chips["ibm_manila"]
    for day in (2, 5):
        chip.recalibrate(datetime(2026, 3, day, 6, tzinfo=UTC).timestamp())
    del chip.history[0]
    dates = ("--since", "2026-03-01", "--at", "2026-03-07", "--every", 48)
    code, out, err = cli("calibration", "fetch", "ibm_manila", *dates, "--out", tmp_path, "--json")
    assert code == 0 and "The history ends here" in err
    later, earlier = (offline_device(path) for path in json.loads(out)["files"])
    assert (later.calibration.date.day, earlier.calibration.date.day) == (5, 2)
    assert later.calibration.qubit[0].t1_us == pytest.approx(1.1 * earlier.calibration.qubit[0].t1_us)
    assert not later.is_cloud and not ibm.jobs


@pytest.mark.parametrize(
    ("at", "day"),
    [("2026-03-05T10:00+05:30", 2), ("2026-03-05T02:00-05:00", 5), ("2026-03-05T05:59Z", 2)],
)
def test_fetch_keeps_a_times_offset(cli, ibm, tmp_path, at, day):
    for published in (2, 5):
        ibm.chips["ibm_manila"].recalibrate(datetime(2026, 3, published, 6, tzinfo=UTC).timestamp())
    assert cli("calibration", "fetch", "ibm_manila", "--at", at, "--out", tmp_path / "then.json")[0] == 0
    assert offline_device(tmp_path / "then.json").calibration.date.day == day


def test_fetch_from_python_names_arguments_and_no_flags(tmp_path):
    (saved,) = save_calibrations("fake_lima", tmp_path)
    assert offline_device(saved).calibration == offline_device("fake_lima").calibration
    with pytest.raises(InputError, match="Leave out `at` and `since`"):
        save_calibrations("fake_lima", tmp_path, at="2026-01-01")


def test_fetch_from_braket(cli, ibm, tmp_path):
    assert cli("calibration", "fetch", "iqm_garnet", "--out", tmp_path / "garnet.json")[0] == 0
    device = offline_device(tmp_path / "garnet.json")
    assert (device.profile.name, min(device.calibration.qubit)) == ("iqm_garnet", 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["iqm_garnet", "--at", "2026-01-01"], "keeps no past"),
        (["fake_fez", "--at", "2026-01-01"], "is offline"),
        (["ibm_manila", "--at", "01/02/2026"], "expected a date"),
        (["ibm_manila", "--since", "2019-01-01"], "the limit is 400"),
        (["ibm_manila", "--since", "2026-02-01", "--at", "2026-01-01"], "after `--at`"),
    ],
)
def test_fetch_refuses_bad_dates(cli, ibm, tmp_path, arguments, message):
    code, _, err = cli("calibration", "fetch", *arguments, "--out", tmp_path)
    assert code == 2 and message in err and not any(tmp_path.iterdir())


def test_the_list_of_devices_loads_no_sdk():
    command = [sys.executable, "-X", "importtime", "-m", "hwqnn", "devices"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "hwqnn.devices.catalog" in loaded and not loaded & {"qiskit", "braket", "matplotlib"}
