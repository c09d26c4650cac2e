"""Test files, groups, the split's own seed, several targets, and the linear encoding's features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import r2_score

from hwqnn import Job, QNNRegressor
from hwqnn.data.dataset import load_samples
from hwqnn.data.labels import Labels
from hwqnn.data.spec import DataSpec
from hwqnn.data.splits import FOLDS
from hwqnn.data.table import Table
from hwqnn.errors import InputError
from hwqnn.prediction.experiment import Experiment
from tests.jobs import load_dataset


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(5, 1, size=(120, 3)).round(4), columns=[*"abc"]).assign(y=["p", "q"] * 60)


@pytest.fixture
def spec(tmp_path):
    def of(frame, **fields):
        frame.to_csv(tmp_path / "train.csv", index=False)
        return DataSpec.parse({"source": str(tmp_path / "train.csv"), "label": "y"} | fields)

    return of


@pytest.mark.parametrize("form", ["reordered", "headerless", "parquet"])
def test_a_test_file_gives_exactly_the_test_rows(spec, frame, tmp_path, form):
    test, path = (
        frame[90:].assign(id=range(30)),
        tmp_path / ("test.parquet" if form == "parquet" else "test.csv"),
    )
    if form == "parquet":
        test.to_parquet(path)
    else:
        (test.iloc[:, ::-1] if form == "reordered" else test).to_csv(
            path, index=False, header=form == "reordered"
        )
    given = spec(
        frame[:90].assign(id=range(90)), test=str(path), features="all", scaling="none", validation=10
    )
    data = load_dataset(given, 0)
    np.testing.assert_array_equal(data.test.rows, test[[*"abc"]])
    np.testing.assert_array_equal(data.test.targets[:, 0], test.y == "q")
    assert sorted([*data.train.rows[:, 0], *data.validation.rows[:, 0]]) == sorted(frame.a[:90])


def test_a_test_files_faults_name_that_file(spec, frame, tmp_path):
    given = spec(frame, test=str(tmp_path / "test.csv"))
    frame.assign(b=["1", "2x", *frame.b[2:]]).to_csv(given.test, index=False)
    with pytest.raises(InputError, match=r"test\.csv, row 3, column 'b' holds '2x'"):
        load_dataset(given, 0)
    frame.drop(columns="y").to_csv(given.test, index=False)
    with pytest.raises(InputError, match=r"test\.csv has no column 'y'"):
        load_dataset(given, 0)


@pytest.mark.parametrize("seed", range(8))
def test_no_group_is_in_two_parts(spec, frame, seed):
    patients = np.random.default_rng(seed).integers(0, 24, 120)
    samples = load_samples(
        spec(frame.assign(patient=patients, y=patients % 2), group="patient", validation=15)
    )
    parts = samples.split(seed)
    assert "patient" not in samples.names and sum(map(len, parts)) == 120 and abs(len(parts[2]) - 30) <= 6
    assert all({*patients[part] % 2} == {0, 1} for part in (parts[0], parts[2]))
    folds = [samples.fold(parts, seed, index) for index in range(FOLDS)]
    for split in (parts, *((*fold, parts[2]) for fold in folds)):
        groups = [set(patients[part]) for part in split]
        assert all(groups) and len(set.union(*groups)) == sum(map(len, groups))
    assert sorted(np.concatenate([fold[2] for fold in folds])) == sorted({*range(120)} - {*parts[2]})


def test_one_group_cannot_be_split(spec, frame):
    with pytest.raises(InputError, match="too few groups"):
        load_dataset(spec(frame.assign(site="A"), group="site"), 0)


def test_the_split_can_have_its_own_seed():
    fixed, free = (load_samples(DataSpec(source="iris", seed=seed)) for seed in (3, None))
    assert {*fixed.split(0)[2]} == {*fixed.split(1)[2]} == {*free.split(3)[2]} != {*free.split(0)[2]}


def test_without_training_every_row_is_a_test_row():
    samples = load_samples(DataSpec(source="digits"))
    data = samples.dataset(samples.split(0, training=False))
    assert len(data.test) == 1797 and data.scores_every_row and not data.notes
    assert len(load_samples(DataSpec(source="iris", test=20)).split(0, training=False)[2]) == 20


def test_several_targets_each_keep_their_units(spec, frame, rng):
    frame = frame.assign(y=1000 * frame.a * frame.b, z=frame.c**2 - 40)
    samples = load_samples(spec(frame, label=["y", "z"]))
    data = samples.dataset(parts := samples.split(0))
    labels, truth = data.labels, frame[["y", "z"]].to_numpy()[parts[2]]
    assert (data.features, data.readouts) == (3, 2) and Labels.parse(labels.model_dump(mode="json")) == labels
    np.testing.assert_allclose(labels.values(data.test.targets), truth)
    outputs = data.test.targets + rng.normal(0, [0.02, 0.1], (30, 2))
    assert labels.score(outputs, data.test.targets) == pytest.approx(r2_score(truth, labels.values(outputs)))


def test_the_linear_encoding_gets_every_column_as_a_standard_score(spec, frame):
    data = load_dataset(spec(frame.assign(a=frame.a * 1e6)), 0, linear=True)
    np.testing.assert_allclose(
        [data.train.rows.mean(axis=0), data.train.rows.std(axis=0)], [[0] * 3, [1] * 3], atol=1e-9
    )
    digits = load_dataset(DataSpec(source="digits"), 0, linear=True)
    assert digits.features == 64 and np.abs(digits.train.rows).max() == pytest.approx(6)
    for row in load_digits().data[np.abs(digits.preprocessing.transform(load_digits().data)).max(axis=1) > 6]:
        digits.preprocessing.new_angles(Table.of_matrix("X", row[None]), "target")


def test_the_linear_encoding_bears_a_far_cell_and_refuses_other_units(spec, frame):
    preprocessing = load_dataset(spec(frame), 0, linear=True).preprocessing

    def angles(rows):
        return preprocessing.new_angles(Table.of_matrix("X", np.array(rows)), "y")

    features, notes = angles([[5, 30, 5], [5, 5, 5]])
    assert 4 < features[0, 1] < 7 and "row 0, column 'b' holds 30" in notes[0]
    for rows in ([[5, 9999, 5]], [[50, 50, 50]], [[5, 50, 5]] * 3):
        with pytest.raises(InputError, match="Check its units"):
            angles(rows)


def test_a_test_file_lies_beside_its_job_and_counts_by_its_rows(spec, frame, tmp_path):
    spec(frame[:90])

    def identity(name, rows):
        rows.to_csv(tmp_path / name, index=False)
        (tmp_path / "job.yaml").write_text(
            f"device: ideal\ndata: {{source: train.csv, label: y, test: {name}}}"
        )
        return Experiment(Job.load(tmp_path / "job.yaml")).identity

    assert identity("a.csv", frame[90:]) == identity("b.csv", frame[90:]) != identity("b.csv", frame[91:])


def test_the_regressor_fits_several_targets(frame, tmp_path):
    X = frame[["a", "b"]]
    y = pd.DataFrame({"sum": 100 * (X.a + X.b), "gap": X.a - X.b})
    fitted = QNNRegressor("ideal", shots="exact", steps=0).fit(X, y)
    assert (r2_score(y, fitted.predict(X), multioutput="raw_values") > 0.9).all()
    columns = fitted.model_.apply(X, shots="exact")
    np.testing.assert_allclose(columns["prediction_gap"], fitted.predict(X)[:, 1])
