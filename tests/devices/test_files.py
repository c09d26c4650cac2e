import copy
import json
import os
from datetime import UTC, datetime

import pytest

from hwqnn.devices.catalog import MAX_BYTES, offline_device, offline_names
from hwqnn.devices.device import Depolarizing
from hwqnn.devices.profile import device_profiles, profile_for
from hwqnn.devices.snapshot import from_document, to_document
from hwqnn.errors import InputError
from tests.devices.samples import lattice, write


def properties():
    def figures(**values):
        return [{"name": name, "unit": "", "value": value} for name, value in values.items()]

    return {
        "backend_name": "ibm_tiny",
        "last_update_date": datetime(2026, 5, 1, 8, tzinfo=UTC),
        "qubits": [figures(T1=100, T2=80, readout_error=0.02), figures(T2=90, readout_error=0.03)],
        "gates": [
            {
                "gate": gate,
                "qubits": qubits,
                "parameters": figures(gate_error=0.001 * len(qubits), gate_length=40),
            }
            for gate, qubits in (("sx", [0]), ("sx", [1]), ("cz", [0, 1]), ("cz", [1, 0]), ("novel", [0, 1]))
        ],
    }


@pytest.mark.parametrize("dates", [str, datetime.isoformat])
@pytest.mark.parametrize("wrapped", [False, True])
def test_ibm_properties(tmp_path, dates, wrapped):
    text = json.dumps({"properties": properties()} if wrapped else properties(), default=dates)
    calibration = offline_device(write(tmp_path, "\ufeff" + text)).calibration
    assert (calibration.name, calibration.date) == ("ibm_tiny", properties()["last_update_date"])
    assert [(c.gate, c.error) for c in calibration.couplers] == [("cz", 0.002)]
    assert calibration.repairs == ("Qubit 1: no T1 was measured; used the device's worst, 100 µs.",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", " \n", "is empty"),
        ("a.json", repr(properties()), "Python repr"),
        ("a.json", json.dumps(lattice())[:700], "cut short"),
        ("a.json", json.dumps(json.dumps(lattice()))[:700], "cut short"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "[1, 2]", "expected one object"),
        ("a.json", '{"basis_gates": []}', "configuration"),
        ("a.json", '{"counts": {}}', "'counts' is not a calibration"),
        ("a.json", '{"properties": null}', "should be an object"),
        ("a.json", '{"format": "hwqnn-calibration", "version": 4}', "format version 4"),
        ("a.csv", "sepal,petal\n1,2\n", "not a calibration"),
        ("a.yaml", "device: fake_fez\n", "not a calibration"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_file_is_refused_by_name(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        offline_device(write(tmp_path, content, name))


def test_binary_oversized_and_absent_files(tmp_path):
    path = tmp_path / "sheet.xlsx"
    path.write_bytes(b"PK\x03\x04\xff\xfe")
    with pytest.raises(InputError, match="not UTF-8"):
        offline_device(path)
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(InputError, match="too large"):
        offline_device(path)
    for absent in (tmp_path, tmp_path / "none.csv", "x" * 5000 + ".csv"):
        with pytest.raises(InputError, match="not a file"):
            offline_device(absent)


def places(node):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield node, key
        yield from places(child)


@pytest.mark.parametrize(
    "source",
    [
        lattice,
        lambda: json.loads(json.dumps(properties(), default=str)),
        lambda: to_document(offline_device("fake_lima").calibration),
    ],
)
def test_damaged_json_is_refused_or_gives_a_sound_calibration(tmp_path, rng, source):
    junk = [None, "x", "", -1, 0, 7, 1e300, 10**400, float("nan"), float("inf"), True, [], {}, [[]], {"a": 1}]
    original = source()
    for _ in range(300):
        document = copy.deepcopy(original)
        found = list(places(document))
        node, key = found[rng.integers(len(found))]
        node[key] = junk[rng.integers(len(junk))]
        try:
            calibration = offline_device(write(tmp_path, document)).calibration
        except InputError:
            continue
        assert from_document(json.loads(json.dumps(to_document(calibration), allow_nan=False))) == calibration


@pytest.mark.parametrize("name", offline_names()[1:])
def test_every_offline_device_is_sound_and_survives_a_snapshot(name):
    calibration = offline_device(name).calibration
    for qubit in calibration.qubits:
        assert 0 < qubit.t2_us <= 2 * qubit.t1_us
        assert not qubit.usable or 0 < qubit.gate_error < 0.5 > qubit.readout_error > 0
    for pair, coupler in calibration.coupler.items():
        assert 0 < coupler.error < 0.5 and all(calibration.qubit[label].usable for label in pair)
    assert from_document(json.loads(json.dumps(to_document(calibration)))) == calibration


def test_killing_a_qubit_in_a_snapshot_kills_its_couplers():
    document = to_document(offline_device("fake_lima").calibration)
    document["qubits"][1]["usable"] = False
    assert set(from_document(document).coupler) == {(3, 4), (4, 3)}


@pytest.mark.parametrize(
    ("name", "labels", "couplers", "gate"),
    [
        ("fake_garnet", range(1, 21), 30, "cz"),
        ("fake_emerald", range(1, 55), 83, "cz"),
        ("fake_cepheus", set(range(108)) - {8}, 193, "cz"),
        ("fake_forte", range(36), 630, "rzz"),
        ("fake_ibex", range(12), 66, "rxx"),
    ],
)
def test_representative_devices(name, labels, couplers, gate):
    device = offline_device(name)
    assert set(device.calibration.qubit) == set(labels)
    assert [coupler.gate for coupler in device.calibration.couplers] == [gate] * couplers
    assert device.calibration.representative and device.calibration.date
    assert (device.profile.qubits, device.profile.service) == (len(labels), "braket")


def test_the_papers_devices():
    assert offline_device("ideal").depolarizing == Depolarizing(0)
    assert offline_device("depolarizing:0.0025").depolarizing == Depolarizing(0.0025, "layer")
    assert offline_device("depolarizing:1e-3/gate").depolarizing == Depolarizing(0.001, "gate")
    for bad in (
        "depolarizing",
        "depolarizing:1",
        "depolarizing:-0.1",
        "depolarizing:nan",
        "depolarizing:0.1/shot",
    ):
        with pytest.raises(InputError, match="needs a rate"):
            offline_device(bad)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'fake_torino'"):
        offline_device("fake_torrino")
    with pytest.raises(InputError, match="Did you mean 'iqm_garnet'"):
        profile_for("iqm_garnett")


def test_profiles():
    from braket.devices import Devices

    assert profile_for(Devices.IQM.Emerald.value).name == "iqm_emerald"
    assert profile_for(Devices.Amazon.DM1.value).provider == "simulator"
    assert profile_for("arn:aws:braket:eu-north-1::device/qpu/iqm/New").native_gates == ("prx", "cz")
    assert profile_for("ibm_anything").prices.usd_per_second * 60 == 96
    assert offline_device("fake_miami").profile.timing == profile_for("ibm_miami").timing
    assert (
        profile_for("ibm_chicago").timing
        == profile_for("ibm_phoenix").timing
        != profile_for("ibm_fez").timing
    )
    assert profile_for("ibm_chicago").qubits == profile_for("ibm_phoenix").qubits == 120
    assert offline_device("fake_washington").profile.timing.rep_delay_us == 150
    makers = (Devices.Amazon, Devices.AQT, Devices.IQM, Devices.IonQ, Devices.Rigetti)
    assert {p.arn for p in device_profiles().values() if not p.retired} <= {
        None,
        *(d.value for maker in makers for d in maker),
    }
