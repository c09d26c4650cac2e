"""A file as people save it gives the clean file's rows, or a message with the place."""

import csv
import io
import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hwqnn.data import files
from hwqnn.data.spec import DataSpec
from hwqnn.errors import InputError
from hwqnn.job.job import Job
from hwqnn.job.starter import starter_job
from hwqnn.prediction.experiment import Experiment
from hwqnn.text_tables import csv_text, decode, parse_number
from tests.jobs import load_dataset

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": _rng.integers(20, 80, 24),
        "income": _rng.uniform(1000, 90_000, 24).round(2),
        "region": ["north", "south", "São Paulo"] * 8,
        "outcome": ["ill", "well"] * 12,
    }
)
CLEAN = FRAME.to_csv(index=False)
quick = settings(derandomize=True, max_examples=100, database=None, deadline=None)


@pytest.fixture
def load(tmp_path):
    def read(content, name="rows.csv", **fields):
        if isinstance(content, str):
            (tmp_path / name).write_bytes(content.encode())
        else:
            content(tmp_path / name)
        return load_dataset(DataSpec.parse({"source": str(tmp_path / name), "label": "outcome"} | fields), 0)

    return read


def changed(row, column, text):
    frame = FRAME.astype(str)
    frame.loc[row, column] = text
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("content", "name", "fields"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), "ROWS.CSV", {}),
        (FRAME.to_csv(index=False, sep="\t"), "rows.tsv", {}),
        (FRAME.to_csv(index=False, sep=";", decimal=","), "rows.csv", {}),
        ("Clinic, spring 2024\n\n" + CLEAN.replace("\n", "\n,,,\n", 3), "rows.csv", {}),
        (CLEAN.replace(",", " , ").replace("\n", ",\n").replace("outcome", "Outcome"), "rows.csv", {}),
        (FRAME.to_csv(), "rows.csv", {}),
        (FRAME.to_csv(index=False, header=False), "rows.csv", {"label": -1}),
        (FRAME.assign(income=FRAME.income.map("${:,.2f}".format)).to_csv(index=False), "rows.csv", {}),
        (
            FRAME.assign(site="A", empty=None, id=range(24)).to_csv(index=False),
            "rows.csv",
            {"ignore": ["ID"]},
        ),
        (FRAME.to_parquet, "rows.parquet", {}),
        (lambda path: np.savez(path, **{n: np.array(FRAME[n].tolist()) for n in FRAME}), "rows.npz", {}),
        (lambda path: path.write_bytes(CLEAN.encode("cp1252")), "rows.csv", {}),
        (lambda path: path.write_bytes(CLEAN.replace(",", "\t").encode("utf-16")), "rows.txt", {}),
        (FRAME.to_csv(index=False, sep=" "), "rows.txt", {}),
        (FRAME.to_csv(index=False, sep=" ", decimal=",", header=False), "rows.txt", {"label": -1}),
        (FRAME.to_csv(index=False, sep=" ").replace(" ill", "\till").replace(" w", " \t w"), "rows.data", {}),
        (FRAME.set_axis(range(1, 25)).to_csv(sep=" ", index_label=False), "rows.txt", {}),
        (lambda path: FRAME.to_excel(path, startrow=2, startcol=1, index=False), "rows.xlsx", {}),
        (CLEAN + "Total,5\n", "rows.csv", {}),
        (CLEAN + f"{FRAME.age.sum()},{FRAME.income.sum():.0f},,\n", "rows.csv", {}),
        (CLEAN + "1200,1e6,Total,\n50,4e4,Average,\n", "rows.csv", {}),
        (FRAME.assign(again=FRAME.outcome == "ill", n0=range(100, 124)).to_csv(index=False), "rows.csv", {}),
        ("1,2,3,4\n" + CLEAN.partition("\n")[2], "rows.csv", {"header": True, "label": "4"}),
    ],
    ids=range(23),
)
def test_forms_of_one_table(load, content, name, fields):
    clean, other = load(CLEAN), load(content, name, **fields)
    np.testing.assert_allclose(other.train.rows, clean.train.rows, atol=1e-12)
    np.testing.assert_array_equal(other.test.targets, clean.test.targets)
    assert other.labels.classes == ("ill", "well")
    assert other.preprocessing.columns[2].categories == ("north", "south", "São Paulo")


@pytest.mark.parametrize(
    ("first", "below", "is_header"),
    [
        ("a,b,y", "1,2,{k}", True),
        ("y,size,kind", "{k},{i},{k}", True),
        ("name,2019,2020", "n{i},{i},3", True),
        ("0,1,2", "0.5,{i},{k}", True),
        ("a,0.5,kind", "{i},{i},{k}", True),
        ("0,1", "{b},{b}", False),
        ("Ann,3.5,2.5,y", "n{i},{i},{i},{k}", False),
        ("KX 481,10.5,0", "48{i},{i},{b}", False),
        ("y,n,rare", "{k},{k},{k}", False),
    ],
)
def test_the_first_row_is_a_header_if_it_is_unlike_the_rest(tmp_path, first, below, is_header):
    rows = [below.format(i=i, b=i % 2, k="yn"[i % 2]) for i in range(12)]
    (tmp_path / "rows.csv").write_text("\n".join([first, *rows]))
    assert len(files.read_table(tmp_path / "rows.csv")) == 13 - is_header


@quick
@given(st.lists(st.text("aeinrs éèüößñçãÅ€£µ°–’", min_size=1, max_size=9), min_size=1, max_size=9))
def test_text_decodes_as_excel_saves_it(words):
    text = "".join(f"{number},{word}\r\n" for number, word in enumerate(["name", *words]))
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert decode(text.encode(encoding)) == text
    if not re.search("[éèßñçãÅ][€£µ°–’]", text):  # such bytes can be UTF-8 as well
        assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize(
    "text", ["−", "a,b\n−1,−2\n", "x≤√Ω,y\n1,温度\n", "a,b\n" + "1,−2.5\n" * 999], ids=len
)
def test_what_is_valid_utf_8_is_read_as_that(text):
    assert decode(text.encode()) == text


def test_small_files_that_unpack_past_the_limits_are_refused_unread(load, tmp_path):
    for shape, kind, message in (
        ((10**9, 2), "<f8", "rows; the limit"),
        ((10**6, 1_000), "|i1", "cells; the limit"),
        ((10, 10**7), "<f8", "columns; the limit"),
        ((1_000,), "<U9000000", "unpacked, holds"),
    ):
        with ZipFile(tmp_path / "rows.npz", "w") as archive, archive.open("X.npy", "w") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": kind, "fortran_order": False, "shape": shape}
            )
        with pytest.raises(InputError, match=message):
            load(lambda path: None, "rows.npz")


def test_too_many_categories_in_all_are_refused(load):
    frame = pd.DataFrame({f"q{column}": [f"c{row % 100}" for row in range(300)] for column in range(51)})
    with pytest.raises(InputError, match="over 5,000 columns"):
        load(frame.assign(outcome=[0, 1] * 150).to_csv(index=False))


def test_parquet_keeps_its_categories_and_bears_nested_columns(load):
    frame = FRAME.assign(tags=[["a", "b"]] * 24, site=pd.Categorical(["NA", "1", "2"] * 8))
    data = load(frame.to_parquet, "rows.parquet", ignore=["tags"])
    assert data.preprocessing.columns[-1].categories == ("1", "2", "NA")


def test_a_matrix_takes_its_label_by_position(load, rng):
    matrix = rng.normal(size=(30, 4))
    data = load(lambda path: np.save(path, matrix), "rows.npy", label=0)
    assert (data.labels.task, data.features) == ("regression", 3)
    assert set(data.labels.values(data.test.targets).round(9)) <= set(matrix[:, 0].round(9))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (changed(3, "income", "NaN"), "row 5, column 'income' has no value.*data.missing"),
        (changed(3, "income", "12x"), "row 5, column 'income' holds '12x'"),
        (changed(3, "age", "inf"), "row 5, column 'age' holds 'inf'"),
        (changed(3, "outcome", "Well."), "holds 'Well.', and other rows 'well'"),
        (changed(3, "outcome", "wel"), "row 5, column 'outcome' holds 'wel', a class of one row"),
        (CLEAN.replace(",well", ',"well', 2), "row 3: a quoted cell takes in the rows below"),
        (CLEAN + "Checked,5\n", "row 26 has 2 cells"),
        (CLEAN.replace("age", "income"), "2 columns called 'income'"),
        (CLEAN.replace("outcome", "outcomes"), "Did you mean 'outcomes'"),
        (FRAME.assign(name=[f"n{i}" for i in range(24)]).to_csv(), "'name'.*data.ignore"),
        (FRAME.assign(outcome="ill").to_csv(), "takes 1 different"),
        ("x;outcome\n" + "1.234;a\n2.345;b\n" * 4, "row 2, column 'x' holds 1.234.*data.decimal"),
        ("age,outcome\n", "no rows"),
        ("", "is empty"),
        (lambda path: path.write_bytes(bytes(range(256))), "not UTF-8"),
    ],
    ids=range(15),
)
def test_faults_name_their_place(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_damaged_pickled_and_huge_files_are_refused(load, monkeypatch):
    with pytest.raises(InputError, match=r"cannot be read as a \.parquet"):
        load(CLEAN, "rows.parquet")
    with pytest.raises(InputError, match="holds Python objects"):
        load(lambda path: np.save(path, FRAME.to_numpy()), "rows.npy")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="the limit is 100"):
        load(CLEAN)


def test_missing_values_are_dropped_or_filled_from_the_training_rows(load):
    assert "Dropped 1 of 24 rows" in load(changed(3, "age", "?"), missing="drop").notes[0]
    assert "Dropped 1 of 24 rows" in load(changed(3, "outcome", ""), missing="impute").notes[0]
    data = load(changed(3, "region", ""), missing="impute", features="all", scaling="none")
    assert "Filled 1 missing" in data.notes[0]
    assert data.preprocessing.columns[0].fill == np.median(data.train.rows[:, 0])
    np.testing.assert_array_equal(np.vstack([data.train.rows, data.test.rows])[:, 2:].sum(axis=1), 1)


def test_declared_categories_stay_as_written(load):
    frame = FRAME.assign(region=["NA", "Aa", "aa"] * 8, outcome=["01", "1"] * 12)
    data = load(frame.to_csv(index=False), categorical=["region", "outcome"])
    assert data.preprocessing.columns[2].categories == ("Aa", "aa", "NA")
    assert data.labels.classes == ("01", "1")


@settings(derandomize=True, max_examples=200, database=None)
@given(st.floats(-1e12, 1e12), st.sampled_from([",.3f", ".5e", ".0f", "+.2f"]))
def test_numbers_read_back_under_either_decimal_mark(value, form):
    text = format(value, form)
    assert (
        parse_number(text, ".")
        == parse_number(text.translate({44: 46, 46: 44}), ",")
        == float(text.replace(",", ""))
    )


def test_exported_text_is_never_a_formula():
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", 'a";=1', "plain"]
    header, row = csv.reader(io.StringIO(csv_text(texts, [[*texts, -1.5, np.float64(-2)]])))
    assert header == row[:-2] and row[-2:] == ["-1.5", "-2.0"]
    assert [cell.removeprefix("'") for cell in header] == texts
    assert not any(re.match(r"\s*[=+\-@]|\t", cell) for cell in header)


@quick
@given(st.floats(-1e9, 1e9), st.integers(1, 6), st.sampled_from(".,"), st.sampled_from(".,"))
def test_a_mark_before_an_exponent_is_a_decimal_one_in_any_table(value, digits, written, decimal):
    text = f"{value:.{digits}e}"
    assert parse_number(text.replace(".", written), decimal) == float(text)


def test_exponents_beside_decimal_commas(tmp_path):
    (tmp_path / "t.csv").write_text("a;b;c;d\n2.239e-4;1.5E-3;0,5;1,234\n0,25;2.125e2;1,5;2,500\n")
    table = files.read_table(tmp_path / "t.csv")
    found = [table.numbers(name).tolist() for name in "abcd"]
    assert found == [[2.239e-4, 0.25], [1.5e-3, 212.5], [0.5, 1.5], [1.234, 2.5]]
    (tmp_path / "t.csv").write_text("a;b\n2.239e-4;1,234\n1.5e-3;2,500\n")
    with pytest.raises(InputError, match="decimal one or group thousands"):
        files.read_table(tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("a;b\n2.239e-4;1.234\n1.5e-3;2.500\n")
    assert files.read_table(tmp_path / "t.csv").numbers("b").tolist() == [1.234, 2.5]


def started(path):
    """The data of the job that `init` writes for a file."""
    job = path.with_name("job.yaml")
    job.write_text(starter_job(path, job, label=None, device="ideal", decimal=None, header=None)[0])
    return Experiment(Job.load(job)).data


@pytest.mark.parametrize(
    ("order", "label", "classes"),
    [("k a b", "0", (-1, 1)), ("n k a b", "1", (-1, 1)), ("k a j", "2", (0, 1, 2)), ("k j a", "2", ())],
)
def test_init_takes_the_first_column_if_it_alone_holds_classes(tmp_path, rng, order, label, classes):
    columns = {"n": range(60), "k": [-1, 1] * 30, "j": [0, 1, 2] * 20, "a": rng.normal(size=60)}
    columns["b"] = rng.normal(size=60)
    np.savetxt(tmp_path / "t.txt", np.column_stack([columns[name] for name in order.split()]), "%.4f")
    labels = started(tmp_path / "t.txt").labels
    assert (labels.name, labels.classes) == (label, classes)


@pytest.mark.parametrize("name", ["{part}_{kind}s", "{letter}_{part}"], ids=["MedMNIST", "Keras"])
def test_an_archive_of_images_in_parts_keeps_its_test_rows(tmp_path, rng, name):
    arrays, path = {}, tmp_path / "images.npz"
    for part, rows in (("train", 30), ("val", 6), ("test", 10)):
        images, labels = rng.integers(0, 256, (rows, 4, 4), np.uint8), np.arange(rows)[:, None] % 2
        arrays[name.format(part=part, kind="image", letter="x")] = images
        arrays[name.format(part=part, kind="label", letter="y")] = labels
    np.savez(path, **arrays)
    data = started(path)
    assert (data.train.rows.shape, data.labels.classes) == ((30, 16), (0, 1))
    np.testing.assert_array_equal(data.test.columns, images.reshape(10, 16))
    np.testing.assert_array_equal(data.test.targets, labels)
    assert any(note.startswith("Left out") and "val" in note for note in data.notes)
    fewer = load_dataset(DataSpec(source=str(path), label=data.labels.name, test=4), 0)
    assert (len(fewer.train), len(fewer.test), fewer.source_rows["test"].min() >= 30) == (30, 4, True)


def test_images_in_colour_with_labels_in_a_column(load, rng):
    images = rng.normal(size=(24, 2, 2, 3))
    data = load(lambda path: np.savez(path, X=images, outcome=np.arange(24)[:, None] % 2), "rows.npz")
    np.testing.assert_array_equal(data.test.columns, images.reshape(24, 12)[data.source_rows["test"]])
