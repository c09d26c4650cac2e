import numpy as np
import pytest

import hwqnn
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.prediction import TwinTrust
from hwqnn.report.summary import twin_line
from hwqnn.training.probe import design_probe
from hwqnn.twin import choice
from hwqnn.twin.engines.graph import Limits


def lattice_job(qubits, layers):
    return {
        "device": "fake_fez",
        "data": {"source": "iris", "train": 24, "test": 12},
        "model": {"ansatz": "lattice", "qubits": qubits, "layers": layers},
        "training": {"start": "random", "steps": 1, "batch": 4, "shots": 16, "gradient": "spsa"},
        "execution": {"copies": 1},
        "forecast": {"members": 2},
    }


def test_a_run_gives_the_twins_error_at_its_last_weights(tmp_path):
    job = lattice_job(14, 2) | {"execution": {"copies": 1, "probe": False}}
    run = hwqnn.run(job, tmp_path)
    experiment, twin = Experiment(hwqnn.Job.load(job)), run.result.document()["twin"]
    rows, weights = experiment.data.train.rows, run.result.weights
    exact = hwqnn.Twin(experiment.placement.best).outputs(weights, rows)
    true = np.sqrt(np.mean((experiment.placement.twin().outputs(weights, rows) - exact) ** 2))
    assert twin["method"] == "truncated Pauli propagation"
    assert 0 < twin["error"] == pytest.approx(true)
    assert twin["error"] < twin["shot_noise"] == 0.5 / np.sqrt(experiment.schedule.evaluations[1])
    assert "A laptop reproduces the device's outputs" in run.summary()


def test_without_a_twin_the_price_the_rates_and_the_device_remain(tmp_path, monkeypatch):
    # So that a circuit which the offline device can still simulate is past the twin's limits.
    monkeypatch.setattr(choice, "FULL", Limits(effort=1, edges=24))
    job = lattice_job(24, 2)
    prediction = hwqnn.predict(job)
    assert (prediction.twin.method, prediction.twin.error, prediction.forecast) == ("none", None, None)
    assert prediction.cost.usd > 0 and len(prediction.rate.by_output) == 24
    assert 1 < prediction.noise_costs["shot_factor"].value < 2
    assert 1 - prediction.noise_costs["gradient"].value == pytest.approx(prediction.rate.typical.mid, rel=0.3)
    assert "cannot simulate this circuit" in prediction.summary()
    result = hwqnn.run(job, tmp_path).result
    assert (result.steps_done, result.twin.method, result.probes[0].method) == (1, "none", "Clifford angles")


@pytest.mark.parametrize("changes", [{"error": 0.05}, {"rate_alone": True}, {"error": None}])
def test_a_laptop_is_not_said_to_reproduce_what_it_does_not(changes):
    close = TwinTrust(method="any", error=0.01, worst_error=0.02, shot_noise=0.03)
    assert "reproduces" in twin_line(close)
    assert "reproduces" not in twin_line(close.changed(**changes))


def test_a_whole_chips_probe_is_as_short_as_any():
    model = hwqnn.Model.lattice(hwqnn.lattice_graph("fake_fez"), layers=2, features=3)
    design = design_probe(hwqnn.compile_model(model, "fake_fez"), np.zeros((1, 3)), seed=0)
    assert (design.rows, design.method) == (64, "random angles")


def test_rows_are_encoded_before_the_twin_is_checked():
    job = {"device": "fake_manila", "data": {"source": "iris", "classes": [0, 1]}, "forecast": {"members": 0}}
    job |= {"model": {"encoding": "amplitude"}, "training": {"start": "random", "steps": 1}}
    assert hwqnn.predict(job).document()["twin"]["error"] == 0
