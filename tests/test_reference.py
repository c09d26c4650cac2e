"""The committed reference is what the code and the templates give today."""

import re

import pytest
from jinja2 import UndefinedError

import hwqnn
from docs.generate import REFERENCE, TEMPLATES, page
from hwqnn.data import table

NAMES = sorted({path.name for folder in (TEMPLATES, REFERENCE) for path in folder.glob("*.md")})


def committed(name):
    return (REFERENCE / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", NAMES)
def test_a_page_is_current(name):
    assert committed(name).splitlines() == page(name).splitlines(), "run `make reference`"


def test_a_changed_constant_changes_its_page(monkeypatch):
    monkeypatch.setattr(table, "MAX_COLUMNS", 4_321)
    assert "| A table | 4,321 columns" in page("data.md")


def test_a_renamed_constant_is_an_error(monkeypatch):
    monkeypatch.delattr(table, "MAX_COLUMNS")
    with pytest.raises(UndefinedError, match="MAX_COLUMNS"):
        page("data.md")


def test_every_field_of_a_job_is_described():
    assert "### `training.steps`" in committed("job.md")
    assert not re.findall(r"### (\S+)\n\n(?:Default:|Required\.)", committed("job.md"))


def test_every_public_name_is_described():
    assert set(hwqnn.__all__) <= set(re.findall(r"^### `(\w+)`", committed("python.md"), re.M))
