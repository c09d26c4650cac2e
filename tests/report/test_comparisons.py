"""Runs side by side, and sweeps."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_rel
from sklearn.metrics import r2_score

import hwqnn
from hwqnn import InputError, Model
from hwqnn.devices.snapshot import to_document
from hwqnn.experiments.grid import expand
from hwqnn.experiments.sweep import run_sweep
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.scores import r2_interval
from hwqnn.report.side_by_side import ablations
from tests.report.small_runs import JOB, read, run


def test_the_tables_hold_the_runs_own_numbers(devices, paper):
    for found, row in zip(devices, read((paper / "tables/scores.csv").read_text()), strict=True):
        score, n, z = found.history.test_accuracy[-1], 15, 1.959964
        reach = z * np.sqrt(score * (1 - score) / n + z**2 / (4 * n**2))
        wilson = (score + z**2 / (2 * n) + np.array([-reach, reach])) / (1 + z**2 / n)
        assert (row["run"], float(row["test_score"])) == (found.job.device, score)
        assert [float(row[f"test_score_{end}_95"]) for end in ("low", "high")] == pytest.approx(wilson)
        assert float(row["forecast_band_high"]) == found.prediction.forecast.test_accuracy.high[-1]
    lines = hwqnn.compare(*devices).plot("test_loss").axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == [found.history.test_loss for found in devices]


def test_runs_that_differ_in_their_seed_are_averaged(tmp_path):
    runs = [run(tmp_path / str(seed), {"seed": seed}) for seed in range(2)]
    (row,) = hwqnn.compare(*runs).tables["seeds"].records()
    losses = [found.history.test_loss[-1] for found in runs]
    assert (row["test_loss"], row["test_loss_sd"]) == pytest.approx((np.mean(losses), np.std(losses, ddof=1)))


@pytest.mark.parametrize("differs", ["table", "circuit", "given weights", "calibration"])
def test_runs_of_other_contents_under_the_same_names_are_not_averaged(tmp_path, differs):
    runs = []
    for seed, kind in enumerate([0, 0, 1]):
        place = tmp_path / str(seed)
        place.mkdir()
        rows = np.random.default_rng(kind if differs == "table" else 0).normal(size=(40, 3))
        np.save(place / "rows.npy", rows)
        np.save(place / "w.npy", np.full(4, 0.1 + kind))
        chip = to_document(hwqnn.load_device("fake_manila").calibration)
        chip["qubits"][0]["misread_0"] += 0.1 * kind * (differs == "calibration")
        (place / "chip.json").write_text(json.dumps(chip))
        changes = {"data.source": str(place / "rows.npy"), "data.label": 2, "seed": seed}
        changes["device"] = str(place / "chip.json")
        if differs == "given weights":
            changes["model.weights"] = str(place / "w.npy")
        model = Model.reuploading(qubits=2, layers=1 + kind, features=2) if differs == "circuit" else None
        runs.append(run(place / "run", changes, model=model))
    results = hwqnn.compare(*runs)
    pair, single = results.tables["seeds"].records()
    assert [(row[differs], row["seeds"]) for row in (pair, single)] == [("1", 2), ("2", 1)]
    assert pair["test_loss"] == pytest.approx(np.mean([found.history.test_loss[-1] for found in runs[:2]]))
    assert "The runs used 2 different" in results.methods.paragraph()
    assert "seeds" not in hwqnn.compare(*runs[1:]).tables


def test_a_sweep_has_a_page_and_figures(cli, tmp_path):
    grid = {"model.layers": [1, 2], "device": ["ideal", "depolarizing:0.1"]}
    rows = run_sweep(expand(JOB, grid, 3), tmp_path, quick=True, workers=1)
    losses = np.reshape([row.result.figures["test_loss"] for row in rows], (2, 2, 3))
    results = hwqnn.compare(tmp_path)
    for device, (line, _, (bars,)) in enumerate(results.plot("final_test_loss").axes[0].containers):
        np.testing.assert_allclose(
            line.get_xydata().T.astype(float), [[1, 2], losses[:, device].mean(axis=1)]
        )
        reach = np.ptp(np.array(bars.get_segments())[..., 1], axis=1) / 2
        np.testing.assert_allclose(reach, losses[:, device].std(axis=1, ddof=1))
    for exhibit in (*results.plots.values(), *results.tables.values()):
        assert "± one sample standard deviation over the seeds" in exhibit.caption
    first, *others = results.tables["sweep"].records()
    scores = np.reshape([row.result.figures["test_accuracy"] for row in rows], (4, 3))
    paired = ttest_rel(scores[2], scores[0]).confidence_interval()
    assert [others[1][f"difference_{end}_95"] for end in ("low", "high")] == pytest.approx(paired)
    assert first["difference"] is None and "usd" not in first  # these devices have no price
    assert "4 combinations of settings, with 3 seeds each" in results.methods.paragraph()

    (tmp_path / "sweep.json").unlink()  # as format version 1 left it
    code, out, _ = cli("report", tmp_path, "--json")
    earlier = json.loads(out)
    assert code == 0 and earlier["tables"]["sweep"]["rows"] == results.tables["sweep"].records()
    assert "does not record" in earlier["cautions"][0]
    assert Path(earlier["report"]).read_text(encoding="utf-8").count("<svg") == 5


def test_a_quick_sweep_gives_the_price_of_each_line(tmp_path):
    cells = expand(JOB, {"training.steps": [1, 3]})
    run_sweep(cells, tmp_path, quick=True, workers=1)
    prices = [row["usd"] for row in hwqnn.compare(tmp_path).tables["sweep"].records()]
    assert prices == [Experiment(cell.job).price.usd for cell in cells] and 0 < prices[0] < prices[1]


def test_a_regression_gets_an_interval_a_plot_and_both_ablations(tmp_path):
    found = run(tmp_path, {"data": {"source": "diabetes", "test": 40}, "model.encoding": "linear"})
    results, baselines = hwqnn.compare(found), found.result.baselines
    (row,) = results.tables["scores"].records()
    assert row["test_score_low_95"] < row["test_score"] < row["test_score_high_95"] < 1
    assert (row["no_entanglers"], row["no_circuit"]) == (baselines.no_entanglers, baselines.no_circuit)
    assert all(word in results.tables["scores"].caption for word in ("untuned", "delta", "“No circuit” is"))
    truth, predicted = results.plot("predictions").axes[0].collections[0].get_offsets().T
    assert r2_score(truth, predicted) == pytest.approx(row["test_score"]) and truth.min() >= 25
    assert results.tables["cost"].records()[0]["device_gain"] == found.result.comparison.device_gain.value

    merged = found.result.changed(baselines=baselines.changed(product_states=False))  # as 0.2.0 stored it
    assert ablations(merged).keys() == {"no_circuit"}


def test_the_interval_of_r2_holds_the_truth_19_times_in_20(rng):
    truths = rng.normal(size=(600, 60))
    ends = np.array([r2_interval(truth, truth + rng.normal(0, 0.5, 60)) for truth in truths])
    assert 0.92 < np.mean((ends[:, 0] < 0.75) & (ends[:, 1] > 0.75)) < 0.98
    assert r2_interval(np.ones(9), np.zeros(9)) is None


def test_what_cannot_be_compared_is_refused(devices, tmp_path):
    (tmp_path / "results.csv").write_text("a,b\n1,2\n")
    for sources, cause in (
        ([], "0 runs"),
        ([devices], "each as an argument"),
        ([devices[0], devices[0].folder], "given 2 times"),
        ([devices[0], tmp_path / "absent"], "not a run folder"),
        ([devices[0], tmp_path], "Give it alone"),
        ([tmp_path], "damaged"),
    ):
        with pytest.raises(InputError, match=cause):
            hwqnn.compare(*sources)
