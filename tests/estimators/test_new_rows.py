import pytest

from hwqnn import InputError
from hwqnn.data.spec import DataSpec
from tests.jobs import load_dataset


@pytest.fixture
def check(tmp_path, rng):
    """Checks one new row against a model's preprocessing that fills in missing cells."""
    lines = [f"{mass:.1f},{'MF'[row % 2]},{row % 3 % 2}" for row, mass in enumerate(rng.normal(70, 9, 60))]
    (tmp_path / "old.csv").write_text("\n".join(["mass,sex,y", *lines]))
    spec = DataSpec(source=str(tmp_path / "old.csv"), label="y", missing="impute")
    preprocessing = load_dataset(spec, 0).preprocessing

    def of(row):
        (tmp_path / "new.csv").write_text(f"mass,sex\n71,M\n{row}\n")
        return preprocessing.new_angles(preprocessing.read(tmp_path / "new.csv"), "y")[1]

    return of


def test_filled_cells_are_counted_by_column(check):
    assert check("95,f") == []
    assert "1 in 'mass'" in check(",F")[0]


@pytest.mark.parametrize(
    ("row", "cause"), [("70,Male", "'Male', which the model never saw"), ("70000,F", "'mass'.*wraps")]
)
def test_a_row_that_would_get_a_meaningless_prediction_is_refused(check, row, cause):
    with pytest.raises(InputError, match=cause):
        check(row)
