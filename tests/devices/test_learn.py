"""`hwqnn calibration learn`, and what `show` and the report make of its file."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray, DataBin, PrimitiveResult, SamplerPubResult
from qiskit.primitives.containers.sampler_pub import SamplerPub

import hwqnn
from hwqnn.records.folder import RunFolder
from hwqnn.runs.folder import load_experiment
from tests.circuits import device
from tests.cloud.conftest import serve  # noqa: F401
from tests.cloud.jobs import write_job
from tests.devices.test_counts import save_job
from tests.jobs import small_job


def readout_job(folder, misread, backend="ibmq_manila", name="job-a"):
    """An IBM job in which qubit 2, left in |0⟩, read 1 that often."""
    circuit = QuantumCircuit(5, 1)
    circuit.measure(2, 0)
    ones = round(20_000 * misread)
    bits = BitArray.from_counts({"1": ones, "0": 20_000 - ones}, 1)
    result = PrimitiveResult([SamplerPubResult(DataBin(c=bits))])
    return save_job(
        folder, {"pubs": [SamplerPub.coerce(circuit, 20_000)]}, result, backend=backend, name=name
    )


def test_learn_then_show_and_report(cli, tmp_path):
    out = tmp_path / "learned.json"
    code, text, _ = cli("calibration", "learn", "fake_manila", readout_job(tmp_path, 0.2), "--out", out)
    assert code == 0
    assert "Qubit 2  P(1|0)" in text
    (finding,) = json.loads(cli("calibration", "show", out, "--json")[1])["learned"]["findings"]
    assert (finding["qubits"], finding["kind"]) == ([2], "misread_0")
    assert finding["calibrated"] == device("fake_manila").calibration.qubit[2].misread_0
    # Shot noise alone gives a 90% range of ±0.0047.
    assert [finding[key] for key in ("low", "learned", "high")] == pytest.approx(
        [0.1953, 0.2, 0.2047], abs=2e-3
    )
    assert "Qubit 2  P(1|0)" in cli("calibration", "show", out)[1]
    assert json.loads(cli("calibration", "show", "fake_manila", "--json")[1])["learned"] is None

    assert (
        cli("calibration", "report", out, "--out", tmp_path / "page.html", "--export", tmp_path / "t")[0] == 0
    )
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Learned against calibrated" in page
    assert "<td>20%</td>" in page
    (row,) = csv.DictReader((tmp_path / "t" / "learned.csv").read_text(encoding="utf-8-sig").splitlines())
    assert float(row["learned"]) == pytest.approx(finding["learned"])


def test_the_later_source_counts_for_more_in_whatever_order_they_are_given(tmp_path):
    new, old = readout_job(tmp_path, 0.2), readout_job(tmp_path, 0.1, name="job-b")
    old.write_text(old.read_text().replace("2026-03-01", "2026-02-01"))
    for sources in ([old, new], [new, old, new]):
        learned = hwqnn.learn_from("fake_manila", sources)
        assert learned.noise.belief.outputs == 2
        assert learned.noise.figures(learned.calibration, [2]).qubit[2].misread_0 == pytest.approx(
            0.2, abs=0.005
        )


def test_counts_of_another_device_are_refused_and_no_source_is_overwritten(cli, tmp_path):
    source = readout_job(tmp_path, 0.2, backend="ibm_fez")
    code, _, error = cli("calibration", "learn", "fake_manila", source, "--out", tmp_path / "learned.json")
    assert code == 2
    assert "measured on ibm_fez, and says nothing of ibmq_manila" in error
    assert "is an input" in cli("calibration", "learn", "fake_fez", source, "--out", source)[2]


def test_a_run_folder_gives_the_noise_that_it_ran_under(tmp_path):
    job = small_job("mismatch.noise_scale=4", "training.shots=4000", "forecast.members=0", "simulator=aer")
    hwqnn.run(job, folder=tmp_path / "run")
    compiled = load_experiment(RunFolder(tmp_path / "run")).placement.best
    chip = device("fake_guadalupe")
    learned = hwqnn.learn_from(chip, tmp_path / "run")
    found = hwqnn.estimate_rate(replace(compiled, device=learned)).total
    truth = hwqnn.estimate_rate(replace(compiled, device=chip), noise_scale=4).total
    np.testing.assert_allclose(found, truth, rtol=0.1)
    with pytest.raises(hwqnn.InputError, match="is a simulated run"):
        hwqnn.learn_from(chip.in_cloud(), tmp_path / "run")


def test_a_job_counts_once_however_it_is_met_again(tmp_path, caplog):
    folder = tmp_path / "jobs"
    folder.mkdir()
    job = readout_job(folder, 0.2)
    once = hwqnn.learn_from("fake_manila", job, out=tmp_path / "once.json").noise
    shutil.copytree(folder, tmp_path / "again")
    shutil.move(tmp_path / "again", folder)
    archive = shutil.make_archive(tmp_path / "zipped", "zip", folder)
    assert once.belief.outputs == 1
    for start, sources in [
        ("fake_manila", [folder]),
        ("fake_manila", [job, archive, folder]),
        (tmp_path / "once.json", [archive]),
    ]:
        caplog.clear()
        assert hwqnn.learn_from(start, sources).noise == once
        assert "counted already" in caplog.text
    readout_job(folder, 0.21, name="job-b")
    assert hwqnn.learn_from(tmp_path / "once.json", folder).noise.belief.outputs == 2


def test_jobs_with_equal_counts_are_told_apart_by_their_ids(tmp_path):
    for name, job_id in (("a", "one"), ("b", "two"), ("c", "one")):
        info = readout_job(tmp_path, 0.2, name=name)
        info.write_text(json.dumps(json.loads(info.read_text()) | {"id": job_id, "tags": [name]}))
    assert hwqnn.learn_from("fake_manila", tmp_path).noise.belief.outputs == 2


def test_a_file_without_marks_knows_its_last_job_by_the_date(tmp_path):
    job, out = readout_job(tmp_path, 0.2), tmp_path / "learned.json"
    hwqnn.learn_from("fake_manila", job, out=out)
    out.write_text(json.dumps({k: v for k, v in json.loads(out.read_text()).items() if k != "counted"}))
    assert hwqnn.learn_from(out, job).noise.belief.outputs == 1


def test_a_run_counts_once_beside_its_copy_its_learned_file_and_its_vendors_jobs(serve, tmp_path, no_page):  # noqa: F811
    server = serve("ibm_manila")
    run = hwqnn.run(write_job(tmp_path, "ibm_manila", steps=1), tmp_path / "run").folder
    learned = hwqnn.load_device(run / "learned.json")
    download = readout_job(tmp_path, 0.2, backend="ibm_manila")
    download.write_text(json.dumps(json.loads(download.read_text()) | {"id": next(iter(server.jobs))}))
    assert hwqnn.learn_from(learned, [run, download]).noise == learned.noise
    twice = hwqnn.learn_from(run / "calibration.json", [run, shutil.copytree(run, tmp_path / "copy")])
    assert twice.noise.belief.outputs == learned.noise.belief.outputs


def bell(control, target):
    circuit = QuantumCircuit(156, 2)
    circuit.sx([control, target])
    circuit.cz(control, target)
    circuit.rz(np.pi, target)
    circuit.sx(target)
    circuit.measure([control, target], [0, 1])
    return circuit


def bell_job(folder, circuits, counts=None, backend="ibm_marrakesh", name="job-a"):
    counts = counts or {"00": 495, "11": 480, "01": 12, "10": 13}
    shots = sum(counts.values())
    result = PrimitiveResult([SamplerPubResult(DataBin(c=BitArray.from_counts(counts, 2)))] * len(circuits))
    pubs = [SamplerPub.coerce(circuit, shots) for circuit in circuits]
    return save_job(folder, {"pubs": pubs}, result, backend=backend, name=name)


def test_learning_keeps_the_correlation_that_the_counts_show(tmp_path):
    """Each bit alone reads 1 too seldom, which large readout errors would explain, but the bits agree."""
    circuit = bell(66, 65)
    counts = {"00": 10300, "11": 9300, "01": 200, "10": 200}
    learned = hwqnn.learn_from("fake_torino", bell_job(tmp_path, [circuit], counts, "ibm_torino"))
    assert hwqnn.noisy_probabilities(circuit, learned)[1:3].sum() == pytest.approx(0.02, abs=0.004)


def too_wide():
    circuit = QuantumCircuit(156, 2)
    for _ in range(13):
        for qubit in range(13):
            circuit.rz(0.3 + qubit, qubit)
            circuit.sx(qubit)
        for qubit in range(12):
            circuit.cz(qubit, qubit + 1)
    circuit.sx([6, 7])
    circuit.measure([6, 7], [0, 1])
    return circuit


def test_what_cannot_be_learned_from_is_left_out_and_the_rest_is_learned(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("hwqnn.twin.pieces._MOST_WINDOW_WORK", 1e5)
    (folder := tmp_path / "jobs").mkdir()
    alone = hwqnn.learn_from("fake_marrakesh", bell_job(tmp_path, [bell(0, 1)], name="alone")).noise
    bell_job(folder, [bell(0, 1), bell(23, 24), too_wide(), bell(0, 100)])
    bell_job(folder, [bell(2, 3)], backend="ibm_fez", name="job-b")
    cancelled = bell_job(tmp_path, [bell(4, 5)], name="job-c")
    cancelled.write_text(json.dumps(json.loads(cancelled.read_text()) | {"status": "Cancelled"}))
    out = tmp_path / "learned.json"
    code, _, notes = cli("calibration", "learn", "fake_marrakesh", folder, cancelled, "--out", out)
    assert code == 0
    for cause in ("coupler 23–24 is dead", "more qubits at once", "[0, 100]", "on ibm_fez", "'cancelled'"):
        assert cause in notes
    assert "Transpile" not in notes
    assert hwqnn.load_device(out).noise.terms == alone.terms
    code, _, error = cli("calibration", "learn", "fake_marrakesh", cancelled, "--out", out)
    assert code == 2 and "no circuit to learn from" in error


@pytest.mark.parametrize("wrong", [25, 400])
def test_a_coupler_that_ran_is_not_dead_and_its_counts_are_learned(wrong, tmp_path, caplog):
    assert (23, 24) not in device("fake_marrakesh").calibration.coupler
    counts = {"00": 5000 - 5 * wrong, "11": 5000 - 5 * wrong, "01": 5 * wrong, "10": 5 * wrong}
    job = bell_job(tmp_path, [bell(23, 24), bell(24, 23)], counts)
    hwqnn.learn_from("fake_marrakesh", job, out=tmp_path / "learned.json")
    assert "Coupler 23–24: dead in the calibration, but circuits ran on it" in caplog.text
    learned = hwqnn.load_device(tmp_path / "learned.json")
    assert hwqnn.noisy_probabilities(bell(23, 24), learned)[1:3].sum() == pytest.approx(
        wrong / 1000, abs=0.01
    )
