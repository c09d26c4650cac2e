"""Small runs for the tests of comparisons and papers."""

import csv

import pytest

import hwqnn

HOSTILE = "=_$x^{$ 5% <i>&#~\\bad 中é"
JOB = {
    "device": "fake_manila",
    "simulator": "twin",
    "data": {"source": "breast_cancer", "features": 2, "train": 20, "test": 15},
    "model": {"qubits": 2, "layers": 1},
    "training": {"steps": 2, "batch": 3, "shots": 50, "evaluations": 2},
    "execution": {"copies": 1, "probe": False},
    "forecast": {"members": 0},
}


def run(folder, changes=None, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hwqnn.report.page.run_page", lambda *_: "")
        return hwqnn.run(hwqnn.Job.load(JOB, changes), folder, **options)


def read(text):
    return list(csv.DictReader(text.splitlines()))
