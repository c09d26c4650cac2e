"""Runs the tutorial's blocks in order, and the examples of the Python page."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_wine

from hwqnn.records.folder import RunFolder

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"```(python|sh)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_tutorial(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, code in blocks("tutorial.md"):
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else ():
            status, _, err = cli(*shlex.split(line)[1:])
            assert status == 0, err
    run = RunFolder("runs/wines").result()
    assert run.spent.usd <= 100 and run.observed.test_accuracy[-1] > 0.8
    assert Path(run.report).is_file() and Path("plan.html").is_file()
    truth = (
        load_wine(as_frame=True).target[:130].sample(5, random_state=0).map({0: "Barolo", 1: "Grignolino"})
    )
    assert (pd.read_csv("predictions.csv").prediction == truth.to_numpy()).sum() >= 4


def test_the_pytorch_example():
    pytest.importorskip("torch")
    names = {}
    exec(next(code for _, code in blocks("python.md") if "import torch" in code), names)
    assert all(parameter.grad.abs().sum() > 0 for parameter in names["network"].parameters())
