"""A lattice depends on the calibration, and a paid run must outlive that."""

import pytest

import hwqnn
from hwqnn import InputError, Job
from hwqnn.prediction.experiment import Experiment

JOB = Job.load(
    {
        "device": "ibm_manila",
        "data": {"source": "iris", "train": 12, "test": 6},
        "model": {"ansatz": "lattice", "layers": 1, "encoding": "linear"},
        "training": {"trains": "head", "shots": 20},
        "execution": {"copies": 1, "probe": False},
        "forecast": {"members": 0},
        "budget": {"usd": 1000},
    }
)


def test_a_run_and_its_weights_keep_their_graph_through_a_recalibration(serve, tmp_path, no_page):
    server = serve("ibm_manila")
    chip = server.chips["ibm_manila"]
    chip.recalibrate(server.clock.time(), dead_qubit=4)
    assert hwqnn.run(JOB, tmp_path / "run", detach=True).state == "detached"
    chip.recalibrate(server.clock.time())
    assert Experiment(JOB).model.qubits == 5
    run = hwqnn.run(JOB, tmp_path / "run")
    assert run.state == "finished"
    assert server.bill.shots == run.prediction.cost.shots == 18 * 20
    run.model.save(tmp_path / "model.json")
    assert hwqnn.load_model(tmp_path / "model.json").model.graph.qubits == (0, 1, 2, 3)
    tuned = Experiment(JOB.with_({"model.weights": str(tmp_path / "model.json")}))
    assert tuned.placement.best.qubits == (0, 1, 2, 3)
    assert tuned.start.weights.tolist() == run.weights.tolist()
    with pytest.raises(InputError, match="bare numbers"):
        _ = Experiment(JOB.with_({"model.weights": run.weights})).model
