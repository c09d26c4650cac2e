"""Real files, checked against their raw text by code that shares nothing with the readers."""

import csv
import json
import re

from pytest import approx

from hwqnn.devices.catalog import offline_device
from hwqnn.devices.readers.braket.capabilities import capabilities_device
from hwqnn.devices.readings import parse_json


def cell(row, pattern):
    return next((value for title, value in row.items() if re.search(pattern, title)), "")


def test_ibm_csv_files(vendor_files):
    paths = sorted(vendor_files.glob("ibm_csv/**/*.csv"))
    assert paths
    for path in paths:
        calibration = offline_device(path).calibration
        rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
        assert path.name.startswith(calibration.name) and f"{calibration.date:%Y-%m-%d}" in path.name
        for qubit, row in zip(calibration.qubits, rows, strict=True):
            pulse = cell(row, r"\(sx\)|U3")
            assert pulse not in ("", "1") or not qubit.usable
            if qubit.usable:
                assert qubit.gate_error == float(pulse)
                assert qubit.t1_us == float(cell(row, "^T1") or qubit.t1_us)
                assert qubit.t2_us == min(float(cell(row, "^T2") or qubit.t2_us), 2 * qubit.t1_us)
                assert qubit.misread_0 == float(cell(row, "meas1 prep0") or cell(row, "^Readout.*error"))
            for other, error in re.findall(r"(\d+): ?([\d.e+-]+)", cell(row, "^(CNOT|ECR|CZ)")):
                coupler = calibration.coupler.get((qubit.id, int(other)))
                alive = float(error) < 1 and qubit.usable and calibration.qubit[int(other)].usable
                assert (coupler and coupler.error) == (float(error) if alive else None)


def test_ibm_json_files(vendor_files):
    paths = sorted(vendor_files.glob("ibm_json/*.json"))
    assert paths
    for path in paths:
        calibration, raw = offline_device(path).calibration, json.loads(path.read_bytes())["properties"]
        for gate in raw["gates"]:
            error = next((p["value"] for p in gate["parameters"] if p["name"] == "gate_error"), None)
            if gate["gate"] == "sx":
                assert calibration.qubit[gate["qubits"][0]].gate_error == error
            if gate["gate"] == "cz" and (coupler := calibration.coupler.get(tuple(gate["qubits"]))):
                assert coupler.error == error < 1


def test_braket_files(vendor_files):
    paths = sorted(vendor_files.glob("braket/*.json"))
    assert paths
    for path in paths:
        calibration, raw = offline_device(path).calibration, parse_json(path.read_text(encoding="utf-8"))
        assert path.name.startswith(calibration.name)
        assert len(calibration.qubits) == raw["paradigm"]["qubitCount"]
        standardized = raw["standardized"]
        for key, edge in standardized.get("twoQubitProperties", {}).items():
            (coupler,) = [c for c in calibration.couplers if set(c.qubits) == set(map(int, key.split("-")))]
            fidelity = edge["twoQubitGateFidelity"][0]["fidelity"]
            assert coupler.error == 1 - fidelity and not (coupler.usable and fidelity <= 0.5)
        if "twoQubitGateFidelity" in standardized:
            assert calibration.couplers[-1].error == 1 - standardized["twoQubitGateFidelity"][0]["fidelity"]
        if calibration.provider != "rigetti":
            # The provider's section tells the same figures in other units.
            other = capabilities_device(raw | {"standardized": None}).calibration
            for mine, theirs in zip(calibration.qubits, other.qubits, strict=True):
                assert vars(mine) == approx(vars(theirs))
            assert [c.error for c in calibration.couplers] == approx([c.error for c in other.couplers])
            assert set(calibration.coupler) == set(other.coupler)


def test_rigettis_qubits_match_its_own_benchmarks(vendor_files):
    for path in vendor_files.glob("braket/rigetti*.json"):
        qubits = offline_device(path).calibration.qubit
        specs = parse_json(path.read_text(encoding="utf-8"))["provider"]["specs"]
        (sites,) = [b["sites"] for b in specs["benchmarks"] if b["name"] == "FreeInversionRecovery"]
        for site in sites:
            if t1 := site["characteristics"][0]["value"]:
                assert qubits[site["node_ids"][0]].t1_us == approx(t1 * 1e6)
