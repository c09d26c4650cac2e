import csv
import json
import re

import pytest
from qiskit import QuantumCircuit

from hwqnn.devices.catalog import offline_device
from hwqnn.devices.readers.ibm.csv import read_csv
from hwqnn.devices.snapshot import device_document, to_document
from hwqnn.devices.summary import drift
from hwqnn.runs.past_counts import learn_noise
from tests.devices.samples import CSV_2026, write

SMALL = ("--set", "model.qubits=2", "--set", "model.layers=2", "--set", "data.features=2")


def report(cli, folder, *arguments):
    code, out, err = cli("calibration", "report", *arguments, *SMALL, "--out", folder, "--json")
    assert code == 0, err
    return json.loads(out), (folder / "calibration-report.html").read_text(encoding="utf-8")


def test_drift_follows_the_best_layout(cli, tmp_path):
    worse = CSV_2026.replace("0:0.003", "0:0.2").replace("1:0.003", "1:0.2").replace(":0.004", ":0.2")
    dead = worse.replace(":0.2", ":1")
    for name, text in (
        ("a_ibm_fez_2026-03-03.csv", dead),
        ("b_ibm_fez_2026-03-02.csv", worse),
        ("c_ibm_fez_2026-03-01.csv", CSV_2026),
    ):
        write(tmp_path, text, name)
    tables, page = report(cli, tmp_path / "out", tmp_path)
    first, second, third = tables["calibrations"]
    assert [row["date"][:10] for row in (first, third)] == ["2026-03-01", "2026-03-03"]
    assert 1 in first["best_qubits"] and 1 not in second["best_qubits"] + third["best_qubits"]
    assert second["rate_on_earliest_layout"] > 3 * second["rate"] and third["rate_on_earliest_layout"] is None
    assert "The earliest layout now touches a dead part" in page
    rates = [row["rate"] for row in tables["depth"]]
    assert len(rates) > 3 and rates == sorted(rates)
    assert drift(read_csv(CSV_2026), read_csv(dead)).died == ("Coupler 0–1", "Coupler 1–2")
    assert drift(read_csv(CSV_2026), read_csv(worse)).changes[0].worsening == pytest.approx(0.2 / 0.003)


def test_the_ranking_has_predicts_price(cli, tmp_path):
    tables, page = report(cli, tmp_path, "fake_armonk", "fake_ibex", "fake_lima")
    best, second, last = tables["ranking"]
    assert best["rate"] < second["rate"]
    assert (last["device"], last["rank"]) == ("fake_armonk", None) and "1 usable" in last["problem"]
    settings = (*SMALL, "--set", f"device={best['device']}", "--set", "forecast.members=0")
    assert best["usd"] == json.loads(cli("predict", "quickstart", *settings, "--json")[1])["cost"]["usd"] > 0
    assert "representative" in page


def test_a_name_stays_text(cli, tmp_path):
    name = '=1+1<script>alert("$x^$")</script>\x1b[2J'
    circuit = QuantumCircuit(1)
    circuit.measure_all()
    learned = learn_noise(offline_device("fake_lima"), [circuit], [{"0": 900, "1": 100}])
    document = device_document(learned) | {
        "name": name,
        "repairs": ["<img src=x>"],
    }
    source = write(tmp_path, document, "<b>.json")
    _, page = report(cli, tmp_path, source, "fake_quito", "--export", tmp_path / "tables")
    assert "&lt;script&gt;" in page and not re.search("<script|<img|<b>", page)
    assert not re.search(r'(src|href)="(?!#|data:)|url\((?!#)', page)
    for table in (tmp_path / "tables").glob("*.csv"):
        rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
        assert {row["device"] for row in rows} <= {f"'{name}", "fake_quito"} and rows
    assert name in {
        row["device"] for row in json.loads((tmp_path / "tables/tables.json").read_bytes())["qubits"]
    }
    assert "\x1b" not in cli("calibration", "show", source)[1]


def test_a_device_too_small_for_the_model_still_gets_a_page(cli, tmp_path):
    _, page = report(
        cli,
        tmp_path,
        "fake_armonk",
        "fake_armonk",
        write(tmp_path, to_document(offline_device("fake_armonk").calibration)),
    )
    assert "does not fit this device" in page and "Qubit 0: readout" in page


def test_outputs_are_checked_before_any_work(cli, tmp_path):
    source = write(tmp_path, CSV_2026, "qubits.csv")
    for arguments, message in (
        (["--export", tmp_path, "--out", tmp_path], "is an input"),
        (["--out", source / "page.html"], "Cannot write"),
        (["ideal", "--out", tmp_path], "no chip"),
    ):
        code, _, err = cli("calibration", "report", source, *arguments)
        assert code == 2 and message in err
    assert list(tmp_path.iterdir()) == [source] and source.read_text(encoding="utf-8") == CSV_2026
