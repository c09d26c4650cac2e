"""Rows in order of a date are never trained on rows that come after them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hwqnn
from hwqnn.data.dataset import load_samples
from hwqnn.data.spec import DataSpec
from hwqnn.data.splits import FOLDS, split_by_time, time_fold
from hwqnn.errors import InputError
from hwqnn.experiments.grid import Cell
from hwqnn.experiments.sweep import cell_keys
from hwqnn.job.starter import starter_job
from hwqnn.prediction import baselines, start
from hwqnn.prediction.experiment import Experiment
from hwqnn.storage import digest
from tests.jobs import load_dataset

DAYS = pd.date_range("1999-11-01", periods=120)
MONTHS = pd.date_range("1995-01-01", periods=120, freq="MS")
HOURS = pd.date_range("2020-01-30", periods=120, freq="h")
QUICK = {
    "device": "ideal",
    "simulator": "twin",
    "model": {"qubits": 2, "layers": 1},
    "training": {"steps": 2, "batch": 3, "shots": 50, "evaluations": 2},
    "forecast": {"members": 0},
}


@pytest.fixture
def walks(rng):
    """Independent random walks. `t` is no date, and tells each row's true place in time."""
    frame = pd.DataFrame(rng.normal(size=(120, 3)).cumsum(axis=0).round(3), columns=[*"aby"])
    return frame.assign(t=np.arange(120), day=DAYS.strftime("%Y-%m-%d"))


@pytest.fixture
def spec(tmp_path):
    def of(frame, index=False, **fields):
        frame.to_csv(tmp_path / "rows.csv", index=index)
        ignored = tuple(name for name in frame.columns if name not in [*"aby"])
        return DataSpec.parse(
            {"source": str(tmp_path / "rows.csv"), "label": "y", "ignore": ignored} | fields
        )

    return of


def places(frame, spec):
    """The `t` of the training, validation and test rows."""
    return [sorted(frame.t.iloc[part]) for part in load_samples(spec).split(0)]


@pytest.mark.parametrize(
    "dates",
    [
        *({"when": DAYS.strftime(form)} for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y")),
        {"when": DAYS.strftime("%A, %B %d, %Y")},
        {"when": HOURS.strftime("%Y-%m-%dT%H:%M:%S+01:00")},
        {"when": HOURS.strftime("%m/%d/%Y %I:%M %p")},
        *({"when": MONTHS.strftime(form)} for form in ("%Y-%m", "%b %Y", "%d/%m/%Y")),
        {"when": pd.period_range("1990Q1", periods=120, freq="Q")},
        {"Date": DAYS.strftime("%Y%m%d")},
        {"time": 1_600_000_000 + 60 * np.arange(120)},
        {"day": 43_831 + np.arange(120)},
        {"Year": range(1900, 2020)},
        {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour},
    ],
    ids=lambda dates: str(next(iter(dates.values()))[0]),
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_latest_rows_test_however_the_dates_are_written(spec, walks, dates, step):
    frame = walks.drop(columns="day").assign(**dates)[::step]
    assert places(frame, spec(frame, validation=10)) == [[*range(80)], [*range(80, 90)], [*range(90, 120)]]


def test_series_that_follow_each_other_are_cut_at_one_date(spec, walks):
    frame = pd.concat([walks[:41]] * 3)
    train, _, test = places(frame, spec(frame, test=31))
    assert (set(train), set(test), len(test)) == (set(range(31)), set(range(31, 41)), 30)


def test_an_unnamed_index_and_a_missing_date(spec, walks):
    frame = walks.drop(columns="day").set_index(walks.day.mask(walks.t == 5).rename(None))
    assert places(frame, spec(frame, index=True, train=20, test=10))[::2] == [
        [*range(90, 110)],
        [*range(110, 120)],
    ]


def test_what_is_split_at_random_and_what_can_be_asked_for(spec, walks):
    undated = walks.drop(columns="day")
    at_random = places(undated, spec(undated))
    assert min(at_random[2]) < 60
    assert places(walks, spec(walks, split="random")) == at_random
    assert places(undated, spec(undated, split="time"))[2] == [*range(90, 120)]
    shuffled = walks.sample(frac=1, random_state=0)
    assert load_dataset(spec(shuffled), 0).time_order is None
    assert places(shuffled, spec(shuffled, split="time"))[2] == [*range(90, 120)]
    assert load_dataset(spec(walks.assign(site=walks.t % 7), group="site"), 0).time_order is None
    with pytest.raises(InputError, match="cannot also keep each group"):
        spec(walks, split="time", group="t")
    unclear = shuffled.assign(day=[f"{1 + t % 12}/{1 + t // 12}/2020" for t in shuffled.t])
    with pytest.raises(InputError, match="more than one way"):
        load_dataset(spec(unclear, split="time"), 0)


@settings(derandomize=True, max_examples=60, database=None, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=30, max_size=90), st.integers(0, 6), st.integers(1, 8))
def test_no_part_and_no_fold_trains_on_its_future(times, validation, test):
    times = np.array(times)
    assume(len(set(times)) >= 16)
    parts = split_by_time(times, (len(times) - validation - test, validation, test), 0)
    assert sorted(np.concatenate(parts)) == [*range(len(times))]
    folds = [time_fold(times, parts, 0, index) for index in range(FOLDS)]
    for train, checked, scored in (parts, *folds):
        assert times[train].max() < times[checked].min(initial=99)
        assert times[[*train, *checked]].max() < times[scored].min()
    held = np.concatenate([fold[2] for fold in folds])
    assert len(set(held)) == len(held) and times[held].max() < times[parts[2]].min()


def test_a_plans_folds_and_the_starts_search_judge_by_later_rows(spec, walks):
    samples = load_samples(spec(walks))
    parts = samples.split(0)
    folds = [samples.fold(parts, 0, index) for index in range(FOLDS)]
    assert [(train.max(), held.min(), held.max()) for train, _, held in folds] == [
        (first - 1, first, first + 8) for first in (81, 72, 63, 54, 45)
    ]
    earlier, later = start._held_out(samples.dataset(parts), 0)
    np.testing.assert_array_equal(np.sort(later.columns[:, 0]), np.sort(walks.a[67:90]))
    assert len(earlier) == 67


def test_independent_walks_show_no_skill(spec, walks):
    def svm(split, **options):
        samples = load_samples(spec(walks, split=split))
        data = samples.dataset(samples.split(0, training=not options))
        return baselines.classical_scores(data, **options)["svm"].plain

    assert svm("auto") < 0 < 0.5 < svm("random")
    assert svm("auto", held_out=False) < svm("random", held_out=False) - 0.3


def test_a_run_says_how_it_was_split_and_is_not_the_shuffled_one(spec, walks, tmp_path):
    exact = {"forecast.members": 3, "training.shots": "exact", "training.batch": 90}
    job = hwqnn.Job.load(QUICK | {"data": spec(walks).model_dump()}, exact)
    hwqnn.run(job, tmp_path / "run")
    run = hwqnn.open_run(tmp_path / "run")
    assert run.source_rows["test"].tolist() == [*range(92, 122)]
    assert "Split in time by column 'day'" in run.prediction.summary()
    assert "split in time by column 'day'" in hwqnn.compare(run).methods.paragraph()
    assert "split with seed" not in run.report().html
    gap = run.history.test_loss[-1] - run.history.train_loss[-1]
    assert run.prediction.expected_gap == pytest.approx(gap, rel=0.01)
    assert Experiment(job.with_({"data.split": "time"})).identity == run.identity
    with pytest.raises(InputError, match="another job"):
        hwqnn.run(job.with_({"data.split": "random"}), tmp_path / "run")


def test_an_estimator_holds_out_a_frames_latest_rows(walks):
    frame = walks.set_index(DAYS)
    options = {"encoding": "reuploading", "start": "random", "steps": 1, "test": 0.25, "validation": 10}
    run = hwqnn.QNNRegressor("ideal", layers=1, **options).fit(frame[["a", "b"]], frame[["y"]]).run_
    assert [*run.source_rows["validation"], *run.source_rows["test"]] == [*range(80, 120)]


def test_init_splits_at_random_only_if_a_class_comes_late(walks, tmp_path):
    path = tmp_path / "rows.csv"
    for labels, split in ((walks.t % 2, "auto"), (walks.t > 100, "random")):
        walks.assign(y=labels).to_csv(path, index=False)
        text, _ = starter_job(
            path, tmp_path / "job.yaml", label=None, device="ideal", decimal=None, header=None
        )
        assert f"split: {split}" in text


def as_format_2(folder):
    stored = json.loads((folder / "job.json").read_bytes())
    del stored["job"]["data"]["split"], stored["before_time_splits"]
    (folder / "job.json").write_text(json.dumps(stored | {"version": 2}))


def test_an_earlier_run_keeps_its_split_and_is_found(spec, walks, tmp_path, monkeypatch, caplog, no_page):
    monkeypatch.chdir(tmp_path)
    job = hwqnn.Job.load(QUICK | {"data": spec(walks).model_dump()})
    shuffled = job.with_({"data.split": "random"})
    earlier = hwqnn.run(shuffled).folder
    as_format_2(earlier)
    assert hwqnn.run(shuffled).folder == earlier and "keeps the random split" not in caplog.text
    assert hwqnn.run(job).folder == earlier and "keeps the random split" in caplog.text
    assert hwqnn.run(job.with_({"data.split": "time"})).folder != earlier


def test_an_estimators_earlier_fit_is_found(walks, tmp_path, no_page):
    frame = walks.set_index(DAYS)

    def fit(rows, **settings):
        options = {"encoding": "reuploading", "start": "random", "steps": 1, "test": 0.25, "layers": 1}
        qnn = hwqnn.QNNRegressor(
            "ideal", folder=tmp_path, settings={"forecast.members": 0} | settings, **options
        )
        return qnn.fit(frame[["a", "b"]][:rows], frame.y[:rows]).run_folder_

    for rows in (60, 120):  # in the folder itself, and in a subfolder
        as_format_2(earlier := fit(rows, **{"data.split": "random"}))
        assert fit(rows) == earlier


def test_a_sweep_finds_a_cell_that_was_paid_for_under_a_random_split(tmp_path):
    stored = Path(__file__).parents[1] / "records" / "version_2"
    (run,) = stored.glob("runs/ibm-*")
    key = f"run-{digest(json.loads((run / 'job.json').read_bytes())['identity'])[:16]}"
    cells = [Cell(settings={}, job=hwqnn.Job.load(stored / "ibm.yaml"))]
    assert cell_keys(cells, tmp_path, quick=False)[0] != [key]
    shutil.copytree(run, tmp_path / "cloud" / key)
    assert cell_keys(cells, tmp_path, quick=False)[0] == [key]
