"""Where a step on the learned twin ends, on a circuit whose best weights are known."""

from pathlib import Path

import numpy as np
import pytest

import hwqnn
from tests.backends.braket_cases import serving
from tests.servers import braket_storage
from tests.servers.braket import BraketServer

ANGLES = np.linspace(-np.pi, np.pi, 16, endpoint=False)


@pytest.fixture
def job(tmp_path, monkeypatch, no_page):
    """P(1) is (1 − cos(x + w))/2, and the label is −cos(x + 1.5)."""
    monkeypatch.chdir(tmp_path)
    circuit = "input float x; input float w; qubit q; ry(x + w) q;"
    Path("circuit.qasm").write_text(f'OPENQASM 3.0; include "stdgates.inc"; {circuit}')
    for name, x in (("train.csv", ANGLES), ("test.csv", ANGLES[::2] + 0.1)):
        np.savetxt(name, np.c_[x, -np.cos(x + 1.5)], delimiter=",", header="x,y", comments="")
    fields = {
        "device": "ideal",
        "data": {"source": "train.csv", "test": "test.csv", "label": "y", "keep": ["x"]},
        "model": {"circuit": "circuit.qasm"},
        "training": {"gradient": "twin", "batch": "full", "shots": 2000, "evaluations": 1},
        "execution": {"probe": False},
        "forecast": {"members": 0},
    }
    return hwqnn.Job.load(fields)


def test_a_round_turns_the_gates_no_further_than_the_twin_is_trusted(job):
    training = {"steps": 1, "optimizer": "adam", "learning_rate": 0.1}
    run = hwqnn.run(job.with_(model={"weights": [0.0]}, training=training))
    assert run.weights == pytest.approx([0.6])


def test_a_bias_that_the_twin_cannot_learn_is_made_up_for(job, monkeypatch):
    """A device without a chip has no read-out errors in its twin, so only the residuals can move the head."""
    fair = braket_storage.sample
    generator = np.random.default_rng(0)

    def biased(*arguments):
        bits = fair(*arguments)
        return bits | (generator.random(bits.shape) < 0.08)

    monkeypatch.setattr(braket_storage, "sample", biased)
    changes = {
        "model": {"head": "linear"},
        "training": {"start": "twin", "starts": 2},
        "budget": {"usd": 100},
    }
    with serving(BraketServer()):
        run = hwqnn.run(job.with_(device="sv1", **changes), "run")
    assert not run.design.fallback
    before, after = run.history.train_loss
    assert after < before / 5
