"""Runs on three devices, and the files of their paper."""

import numpy as np
import pytest

import hwqnn
from tests.report.small_runs import HOSTILE, run


@pytest.fixture(scope="session")
def devices(tmp_path_factory):
    """Three devices, on a file with a header, a blank line, a row that is dropped and an awkward name."""
    root = tmp_path_factory.mktemp("devices")
    lines = [f"{a:.6f},{b:.6f},{int(a > b)}" for a, b in np.random.default_rng(1).normal(size=(40, 2))]
    source = root / f"{HOSTILE}.csv"
    source.write_text("\n".join(["a,b,kind", *lines[:5], "", "1,2,", *lines[5:]]), encoding="utf-8")
    data = {"source": str(source), "label": "kind", "train": 20, "test": 15, "missing": "drop"}
    changes = {"data": data, "forecast.members": 3, "execution.probe": True}
    return [run(root / name, changes | {"device": f"fake_{name}"}) for name in ("manila", "lima", "garnet")]


@pytest.fixture(scope="session")
def paper(devices, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    hwqnn.compare(*devices).paper(folder)
    return folder
