"""Tables that once misled a model or were refused, with the right value for each."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from hwqnn import QNNClassifier
from hwqnn.data.dataset import Samples, load_samples
from hwqnn.data.label_column import LabelColumn
from hwqnn.data.screening import tame_range
from hwqnn.data.spec import DataSpec
from hwqnn.data.table import Table
from hwqnn.errors import InputError
from tests.jobs import load_dataset, load_job

CASES = Path(__file__).parent / "cases"


def case(name, seed=0, **fields):
    return load_dataset(DataSpec(source=str(CASES / name), **{"label": "y"} | fields), seed)


def accuracy(data):
    """Of a linear model on the angles, too weakly fitted to undo a squashed column."""
    model = LogisticRegression().fit(data.train.rows, data.train.targets[:, 0])
    return model.score(data.test.rows, data.test.targets[:, 0])


def names(data):
    return [column.name for column in data.preprocessing.columns]


@pytest.fixture
def load(tmp_path):
    def of(frame, **fields):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return load_dataset(DataSpec(source=str(tmp_path / "rows.csv"), label="y", **fields), 0)

    return of


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(5, 1, size=(120, 3)), columns=[*"abc"])


@pytest.fixture
def init(cli, tmp_path):
    """What `init` prints, its job's text, and the job's rows."""

    def of(source, *options):
        if isinstance(source, pd.DataFrame):
            source.to_csv(tmp_path / "rows.csv", index=False)
            source = tmp_path / "rows.csv"
        job = tmp_path / "job.yaml"
        code, out, err = cli("init", source, "--device", "fake_manila", "--out", job, "--force", *options)
        assert code == 0, err
        spec = load_job(job).data
        return out, job.read_text(), load_samples(spec), load_dataset(spec, 1)

    return of


@pytest.mark.parametrize("seed", range(6))  # the cell falls among the training and among the test rows
def test_one_wild_cell_is_named_and_does_no_harm(seed):
    data = case("outlier.csv", seed)
    assert accuracy(data) >= 0.93
    assert "row 7, column 'a' holds 9999" in data.notes[0]
    angles, notes = data.preprocessing.new_angles(data.preprocessing.read(CASES / "outlier.csv"), "y")
    assert np.abs(angles).max() < np.pi and notes == [*data.notes]


def test_a_wild_cell_can_be_kept_and_a_wilder_new_one_is_refused():
    assert accuracy(case("outlier.csv", keep=("a",))) < 0.8
    new = Table.of_matrix("X", np.array([[1e5, 0, 0]]))
    with pytest.raises(InputError, match="so far from the training"):
        case("outlier.csv").preprocessing.new_angles(new, "y")


def test_long_tails_and_real_groups_are_not_wild(rng):
    draws = (rng.normal, rng.exponential, rng.lognormal, lambda size: rng.poisson(0.1, size) * 1.0)
    for values in [draw(size=300) for draw in draws for _ in range(25)]:
        assert tame_range(values) == (values.min(), values.max())
    group = np.r_[rng.normal(size=280), rng.normal(100, size=20)]
    assert tame_range(group)[1] == group.max()
    assert tame_range(np.r_[np.arange(280) % 5, [-999] * 20, 99]) == (0, 4)


def test_a_wild_target_leaves_its_row_out(load, frame):
    y = frame.a + frame.b
    y[3] = -9999
    data = load(frame.assign(y=y))
    assert data.labels.unit < 20 and len(data.train) + len(data.test) == 119
    assert "row 5, column 'y' holds -9999" in data.notes[0]


def test_row_counters_are_left_out():
    data = case("numeric_id.csv")
    assert names(data) == [*"abc"] and "'patient_id' (a row counter" in data.notes[0]
    assert accuracy(data) < 0.62
    assert names(case("counter.csv", label="kind")) == ["width"]
    assert accuracy(case("numeric_id.csv", keep=("patient_id",))) > 0.9


def test_a_shuffled_counter_goes_and_a_measure_stays(load, frame, rng):
    frame = frame.assign(k=rng.permutation(150)[:120], year=range(1900, 2020), y=rng.integers(0, 2, 120))
    assert names(load(frame)) == [*"abc", "year"]
    assert names(load(frame[["k", "y"]])) == ["k"]


def test_copies_of_the_label_are_left_out(load, frame):
    y = frame.a > 5
    assert names(load(frame.assign(y=y, alive=np.where(y, "no", "yes"), code=y * 7))) == [*"abc"]
    y = frame.a * frame.b
    assert names(load(frame.assign(y=y, fahrenheit=(1.8 * y + 32).round(3)))) == [*"abc"]


def test_arrays_from_python_are_screened_too(frame):
    y = (frame.a > 5).to_numpy().astype(int)
    X = np.column_stack([frame, y, range(120)])
    X[4, 1] = 9999
    X, y = np.vstack([X, X.sum(axis=0)]), np.r_[y, 1]

    def fitted(rows):
        table, empty = Table.of_matrix("X", X[:rows]), np.arange(0)
        samples = Samples(table, [*table.columns], LabelColumn("y", y[:rows], (0, 1)), DataSpec(source="X"))
        return samples.dataset((np.arange(rows), empty, empty))

    assert names(fitted(120)) == [*"012"] and "row 4, column '1' holds 9999" in fitted(120).notes[-1]
    np.testing.assert_array_equal(fitted(121).train.rows, fitted(120).train.rows)


@pytest.mark.parametrize(
    "classes", [("EU", "NA", "SA"), ("Asia", "Europe", "NA"), ("+", "-"), ("K", "Mg", "Na")]
)
def test_a_class_can_be_called_like_a_missing_value(load, frame, classes):
    data = load(frame.assign(y=np.resize(classes, 120)), missing="impute")
    assert data.labels.classes == classes and len(data.train) + len(data.test) == 120


def test_classes_may_start_like_numbers(load, frame):
    assert load(frame.assign(y=["<=50K", ">50K"] * 60)).labels.classes == ("<=50K", ">50K")


def test_an_estimator_warns_of_what_it_left_out(caplog):
    rows = pd.read_csv(CASES / "numeric_id.csv")
    estimator = QNNClassifier("ideal", shots="exact", steps=0, start="random").fit(
        rows.drop(columns="y"), rows.y
    )
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warnings == [*estimator.notes_] and "'patient_id' (a row counter" in warnings[0]


def test_init_takes_no_counter_for_the_label(init, frame):
    assert init(frame.assign(kind=[0, 1] * 60, row=range(120)))[3].labels.name == "kind"


def test_a_few_na_among_other_words_are_missing(load, frame):
    data = load(
        frame.assign(y=["male", "female"] * 57 + ["NA"] * 6, r=["EU", "NA", "AS"] * 40), missing="drop"
    )
    assert data.labels.classes == ("female", "male")
    assert data.preprocessing.columns[3].categories == ("AS", "EU", "NA")


def test_many_whole_numbers_are_classes_if_they_look_like_codes(load, frame, rng):
    data = load(frame.assign(y=np.arange(120) % 12))
    assert data.labels.classes == tuple(range(12)) and "read as classes" in data.notes[0]
    data = load(frame.assign(y=rng.poisson(8, 120)))
    assert data.labels.task == "regression" and "read as a regression" in data.notes[0]


def test_a_tiny_column_counts_like_any_other(load):
    tiny = pd.read_csv(CASES / "tiny.csv")
    expected = load(tiny.assign(a=tiny.a * 1e170)).train.rows
    np.testing.assert_allclose(case("tiny.csv").train.rows, expected, atol=1e-9)


@pytest.mark.parametrize("rows", [510, 900])
def test_a_large_table_gets_the_same_components(rng, rows):
    X = rng.normal(size=(rows, 520)) * np.r_[9, 7, 5, np.ones(517)]
    table, empty = Table.of_matrix("X", X), np.arange(0)
    spec = DataSpec(source="X", features=3, scaling="none")
    samples = Samples(table, [*table.columns], LabelColumn("y", rng.normal(size=rows)), spec)
    found = samples.dataset((np.arange(rows), empty, empty)).train.rows
    np.testing.assert_allclose(found, PCA(3, svd_solver="full").fit_transform(X), atol=1e-8)


def test_new_rows_are_read_as_the_training_rows_were(tmp_path):
    def angles(data, text):
        (tmp_path / "new.tsv").write_text(text)
        return data.preprocessing.new_angles(data.preprocessing.read(tmp_path / "new.tsv"), data.labels.name)[
            0
        ]

    data = case("german.tsv", decimal=",")
    expected = data.preprocessing.transform(np.array([[2631.0, 56]]))
    for text in ("salary\tage\n2.631\t56\n", "2.631\t56\n", "age,salary\n56,2631.0\n"):
        np.testing.assert_allclose(angles(data, text), expected)
    data = case("all-text-no-header.data", label=-1)
    assert len(angles(data, "oak,wet,north,young\n")) == 1


@pytest.mark.parametrize(
    ("name", "rows", "columns"),
    [("all-text-no-header.data", 24, 5), ("all-text-repeated.data", 16, 5), ("spaces.txt", 24, 4)],
)
def test_init_keeps_every_row_of_a_headerless_file(init, name, rows, columns):
    table = init(CASES / name)[2].table
    assert (len(table), len(table.columns)) == (rows, columns)


@pytest.mark.parametrize(
    ("name", "comment"),
    [
        ("mixed-codes.csv", "- \"booking\"  # 6 cell(s) are no numbers, such as 'KX 48100' in row 2"),
        ("two-spellings.csv", "- \"shift\"  # both 'Night' and 'night' occur"),
        ("quoted-label.csv", '- "2"  # 24 cell(s) are no numbers'),
        ("counter.csv", '- "Id"  # a row counter'),
    ],
)
def test_init_comments_on_an_awkward_column(init, name, comment):
    _, text, _, data = init(CASES / name)
    assert comment in text and len(data.labels.classes) == 2


def test_init_on_a_passenger_list(init, rng):
    rows = np.arange(200)
    passengers = {
        "PassengerId": rows + 1,
        "Survived": rng.integers(0, 2, 200),
        "Pclass": rng.integers(1, 4, 200),
        "Name": [f'Smith, Mr. "J{row}"' for row in rows],
        "Sex": rng.choice(["male", "female"], 200),
        "Age": np.where(rows % 5, rng.integers(1, 70, 200), np.nan),
        "Ticket": [f"{'' if row % 4 else 'PC '}{17000 + 37 * (row % 160)}" for row in rows],
        "Fare": rng.lognormal(3, 1, 200).round(4),
        "Cabin": [None if row % 4 else f"C{row}" for row in rows],
        "Embarked": [None, *rng.choice([*"SCQ"], 199)],
    }
    _, text, _, data = init(pd.DataFrame(passengers))
    assert (data.labels.name, names(data)) == ("Survived", ["Pclass", "Sex", "Age", "Fare", "Embarked"])
    assert all(f'- "{name}"  # ' in text for name in ("PassengerId", "Name", "Ticket", "Cabin"))


def test_init_on_field_notes(init, rng):
    rows = np.arange(150)
    birds = {
        "studyName": np.resize(["PAL0708", "PAL0809"], 150),
        "Sample Number": np.r_[1:71, 1:51, 1:31],
        "Species": np.repeat(
            ["Adelie (P. adeliae)", "Gentoo (P. papua)", "Chinstrap", "Adelei"], [70, 50, 29, 1]
        ),
        "Stage": "Adult, 1 Egg Stage",
        "Individual ID": [f"N{row // 4}A{row % 2}" for row in rows],
        "Date Egg": [f"2007-11-{1 + row % 28:02}" for row in rows],
        "Culmen Length (mm)": ["NA", *rng.normal(40, 4, 149).round(1)],
        "Sex": ["NA", ".", *rng.choice(["MALE", "FEMALE"], 148)],
        "Comments": ["NA" if row % 8 else "Nest never observed." for row in rows],
    }
    out, text, _, data = init(pd.DataFrame(birds))
    assert names(data) == ["studyName", "Culmen Length (mm)", "Sex"] and len(data.labels.classes) == 3
    assert '"Date Egg"  # dates' in text and "typos: 'Adelei'" in out


def test_init_writes_a_job_that_loads_for_any_mix_of_columns(init):
    pool = [
        "1",
        "2.5",
        "-3",
        "x",
        "X",
        "NA",
        "",
        "12 kg",
        "2020-01-02",
        "inf",
        "a: b",
        "#",
        "no",
        "1e400",
        "\x7f",
    ]
    for seed in range(15):
        rng = np.random.default_rng(seed)
        columns = {f"c{i}": rng.choice(rng.choice(pool, rng.integers(1, 5)), 40) for i in range(5)}
        labels = rng.choice(["p", "q", *rng.choice(pool, 2)], 40, p=[0.45, 0.45, 0.05, 0.05])
        data = init(pd.DataFrame(columns | {"m": rng.normal(size=40), "y": labels}))[3]
        assert np.isfinite(data.train.rows).all() and {"p", "q"} <= {*data.labels.classes}
