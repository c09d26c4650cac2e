"""Built-in sets, splits, preprocessing and labels, against scikit-learn where it has an answer."""

import gzip
import json

import numpy as np
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from hwqnn.data.dataset import load_samples
from hwqnn.data.labels import MAX_CLASSES, Labels
from hwqnn.data.preprocessing import Preprocessing
from hwqnn.data.sources import BUILTIN, builtin_table, image_table
from hwqnn.data.spec import DataSpec
from hwqnn.data.splits import FOLDS, split_rows, validation_fold
from hwqnn.errors import HwqnnError, InputError
from tests.jobs import load_dataset


def load(seed=0, **fields):
    return load_dataset(DataSpec.parse(fields), seed)


@pytest.mark.parametrize("name", BUILTIN)
def test_built_in_sets_equal_scikit_learns(name):
    theirs = getattr(datasets, f"load_{name}")(**{"scaled": False} if name == "diabetes" else {})
    table = builtin_table(name)
    assert list(table.columns) == [*theirs.feature_names, "target"]
    np.testing.assert_array_equal(
        np.column_stack([*table.columns.values()]), np.c_[theirs.data, theirs.target]
    )


def test_angles_are_the_training_rows_principal_components():
    samples = load_samples(DataSpec(source="breast_cancer", features=3, train=100, spread=0.4))
    train, _, test = parts = samples.split(5)
    data, rows = samples.dataset(parts), datasets.load_breast_cancer().data
    scaler = StandardScaler().fit(rows[train])
    pca = PCA(3).fit(scaler.transform(rows[train]))
    expected = pca.transform(scaler.transform(rows[test]))
    expected *= 0.4 / pca.transform(scaler.transform(rows[train]))[:, 0].std()
    np.testing.assert_allclose(data.test.rows, expected, atol=1e-9)
    assert data.preprocessing.fitted_on_training_rows


@pytest.mark.parametrize(("scaling", "top"), [("minmax_pi", np.pi), ("minmax_2pi", 2 * np.pi)])
def test_min_max_scaling(scaling, top):
    rows = load(source="digits", classes=[0, 1], features=3, train=280, test=80, scaling=scaling).train.rows
    np.testing.assert_allclose([rows.min(axis=0), rows.max(axis=0)], [[0] * 3, [top] * 3], atol=1e-12)


def test_no_scaling_and_no_pca_leave_the_numbers_alone():
    data = load(source="iris", features="all", scaling="none")
    assert {*map(tuple, data.test.rows)} <= {*map(tuple, datasets.load_iris().data)}
    assert not data.preprocessing.fitted_on_training_rows


@pytest.mark.parametrize("seed", range(10))
def test_splits_are_disjoint_stratified_and_nested(seed):
    rng = np.random.default_rng(seed)
    strata = rng.choice(3, 300, p=[0.7, 0.2, 0.1])
    sizes = tuple(rng.integers(20, 100, 3))
    parts = split_rows(strata, sizes, seed)
    assert len(set(np.concatenate(parts))) == sum(sizes)
    for part in parts:
        assert np.abs(np.bincount(strata[part]) - np.bincount(strata) * len(part) / 300).max() <= 2
    fewer = split_rows(strata, (10, 0, sizes[2]), seed)
    assert set(fewer[0]) <= set(parts[0]) and set(fewer[2]) == set(parts[2])
    folds = [validation_fold(strata, parts, seed, index) for index in range(FOLDS)]
    assert sorted(np.concatenate([fold[2] for fold in folds])) == sorted(set(range(300)) - set(parts[2]))
    for fold in folds:
        assert len({*np.concatenate(fold), *parts[2]}) == sum(map(len, fold)) + sizes[2]


def test_every_codebook_decodes_its_own_classes(rng):
    for count in range(2, MAX_CLASSES + 1):
        labels = Labels(task="classification", classes=tuple(range(count)))
        targets = labels.targets(np.arange(count))
        assert labels.readouts <= 7 and np.ptp(targets, axis=0).all()
        np.testing.assert_array_equal(labels.nearest(0.3 + 0.4 * targets), range(count))
        outputs = rng.random((4, count, labels.readouts))
        nearest = ((outputs[:, :, None] - targets) ** 2).sum(axis=3).argmin(axis=2)
        np.testing.assert_allclose(labels.score(outputs, targets), (nearest == range(count)).mean(axis=1))
        np.testing.assert_array_equal(labels.probabilities(outputs).argmax(axis=2), nearest)
        np.testing.assert_allclose(labels.probabilities(outputs).sum(axis=2), 1)


def test_a_regression_scores_r2_and_survives_json(rng):
    data = load(source="diabetes")
    outputs = data.test.targets + rng.normal(0, 0.1, data.test.targets.shape)
    values = data.labels.values(data.test.targets)
    assert set(values.round(6)) <= set(datasets.load_diabetes().target)
    assert 0 <= data.train.targets.min() < data.train.targets.max() <= 1
    assert data.labels.score(outputs, data.test.targets) == pytest.approx(
        r2_score(values, data.labels.values(outputs))
    )
    assert Labels.parse(json.loads(data.labels.model_dump_json())) == data.labels
    assert Preprocessing.parse(json.loads(data.preprocessing.model_dump_json())) == data.preprocessing


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"source": "irs"}, "Did you mean 'iris'"),
        ({"source": "iris", "train": 140, "test": 20}, "140 \\+ 0 \\+ 20 rows, but iris has 150"),
        ({"source": "iris", "features": 5}, "only 4 independent"),
        ({"source": "iris", "classes": [0, 7]}, "holds 7.*Choose among 0, 1, 2"),
        ({"source": "digits", "train": 4}, "none is among the 4 training rows"),
        ({"source": "mnist", "folder": "nowhere"}, "lacks train-images"),
    ],
)
def test_bad_settings_are_named(fields, message):
    with pytest.raises(InputError, match=message):
        load(**fields)


def test_idx_files_and_openml_give_the_same_pooled_images(tmp_path, monkeypatch, rng):
    images, labels = rng.integers(0, 256, (40, 28, 28), dtype=np.uint8), np.arange(40, dtype=np.uint8) % 4
    image_file = tmp_path / "train-images-idx3-ubyte.gz"
    image_file.write_bytes(gzip.compress(np.array([0x803, 40, 28, 28], ">u4").tobytes() + images.tobytes()))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(
        np.array([0x801, 40], ">u4").tobytes() + labels.tobytes()
    )
    asked = []

    def fetch_openml(data_id, **_):
        asked.append(data_id)
        return images.reshape(40, 784), labels.astype(str).astype(object)

    monkeypatch.setattr(datasets, "fetch_openml", fetch_openml)
    local = load(source="mnist", folder=str(tmp_path), classes=[0, 1], features="all")
    np.testing.assert_allclose(
        local.train.rows, load(source="mnist", classes=[0, 1], features="all").train.rows
    )
    assert asked == [554] and local.features == 16
    pooled = image_table("mnist", None).columns["pixel_1_2"]
    np.testing.assert_allclose(pooled, images[:, 7:14, 14:21].mean(axis=(1, 2)) / 255)

    image_table.cache_clear()
    image_file.write_bytes(image_file.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read as an IDX file"):
        load(source="mnist", folder=str(tmp_path))


def test_an_unreachable_openml_points_to_the_folder(monkeypatch):
    def fetch_openml(**_):
        raise OSError("no route")

    monkeypatch.setattr(datasets, "fetch_openml", fetch_openml)
    with pytest.raises(HwqnnError, match=r"Set data\.folder"):
        load(source="fashion_mnist")


def test_a_circuit_with_an_input_for_each_column_gets_them_as_they_are():
    for fields in ({}, {"features": "all"}):
        data = load_dataset(DataSpec(source="iris", **fields), 0, inputs=4)
        assert {*map(tuple, data.test.rows)} <= {*map(tuple, datasets.load_iris().data)}
    plain = data.train.rows
    scaled = load_dataset(DataSpec(source="iris", scaling="minmax_pi"), 0, inputs=4).train.rows
    np.testing.assert_allclose(
        scaled, np.pi * (plain - plain.min(axis=0)) / np.ptp(plain, axis=0), atol=1e-12
    )


def test_a_circuit_with_other_inputs_is_told_what_it_gets():
    data = load_dataset(DataSpec(source="iris"), 0, inputs=2)
    assert data.features == 2 and "principal components of 4 columns, rescaled" in data.notes[-1]
    with pytest.raises(InputError, match="takes 5 inputs, but the data has only 4"):
        load_dataset(DataSpec(source="iris"), 0, inputs=5)
