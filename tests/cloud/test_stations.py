"""What is measured outside a training keeps to its quote, and stays paid for when a qubit dies."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import hwqnn
from hwqnn import InputError, Model, QNNFeatures, RunStopped
from tests.cloud.jobs import write_job

DEVICE = "ibm_manila"
MODEL = Model.reuploading(qubits=2, layers=1, features=2)
ROWS = np.random.default_rng(0).uniform(-1, 1, (4, 2))
SESSION = {"cloud.mode": "session"}


def kill_a_qubit(server, station):
    server.chips[DEVICE].recalibrate(server.clock.time(), dead_qubit=station.placement.best.qubits[0])


@pytest.mark.parametrize("mitigation", [(), "readout"])
def test_features_are_read_again_after_a_qubit_dies_and_new_rows_avoid_it(serve, tmp_path, mitigation):
    def features():
        return QNNFeatures(DEVICE, model=MODEL, mitigation=mitigation, budget=100, folder=tmp_path).fit(ROWS)

    server, first = serve(DEVICE), features()
    columns, paid = first.transform(ROWS), server.bill
    kill_a_qubit(server, first.station_)
    np.testing.assert_array_equal(features().transform(ROWS), columns)
    assert server.bill == paid
    others, paid = features().transform(-ROWS), server.bill
    server.chips[DEVICE].recalibrate(server.clock.time())
    np.testing.assert_array_equal(features().transform(-ROWS), others)
    assert server.bill == paid


def test_a_whole_chips_features_are_read_again_though_it_has_no_room_for_them_now(serve, tmp_path):
    def features():
        return QNNFeatures(DEVICE, model=lattice, budget=100, folder=tmp_path).fit(ROWS)

    server = serve(DEVICE)
    lattice = Model.lattice(hwqnn.lattice_graph(hwqnn.load_device(DEVICE)), layers=1, features=2)
    columns, paid = features().transform(ROWS), server.bill
    kill_a_qubit(server, features().station_)
    np.testing.assert_array_equal(features().transform(ROWS), columns)
    with pytest.raises(RunStopped, match="unusable"):
        features().transform(-ROWS)
    assert server.bill == paid


def test_new_rows_are_paid_for_once_though_a_trained_models_qubit_dies(serve, tmp_path, no_page):
    def model():
        return hwqnn.load_model(tmp_path / "run").on(budget=100, folder=tmp_path / "new")

    server, rows = serve(DEVICE), load_breast_cancer().data[:2]
    hwqnn.run(write_job(tmp_path, DEVICE, steps=1), tmp_path / "run")
    outputs, paid = model().outputs(rows).mean, server.bill
    kill_a_qubit(server, model().station)
    np.testing.assert_array_equal(model().outputs(rows).mean, outputs)
    assert server.bill == paid


def test_a_torch_layer_replays_after_a_qubit_dies_and_then_pauses(serve, tmp_path):
    torch = pytest.importorskip("torch")
    from hwqnn.estimators.torch_layer import QNNLayer

    def trained(steps):
        layer = QNNLayer(MODEL, DEVICE, shots=50, budget=100, folder=tmp_path, seed=0)
        optimizer = torch.optim.SGD(layer.parameters(), 0.5)
        for _ in range(steps):
            layer(torch.tensor(ROWS)).sum().backward()
            optimizer.step()
        return layer

    server = serve(DEVICE)
    first, paid = trained(2), server.bill
    kill_a_qubit(server, first.station)
    assert torch.equal(trained(2).weight, first.weight)
    with pytest.raises(RunStopped, match="unusable"):
        trained(3)
    assert server.bill == paid


def test_a_session_is_refused_where_it_would_serve_one_measurement():
    with pytest.raises(InputError, match=r"cloud\.mode is 'session'"):
        QNNFeatures("fake_manila", model=MODEL, settings=SESSION).fit(ROWS)


def test_a_jobs_session_is_for_its_training_alone(serve, tmp_path, no_page):
    server = serve(DEVICE)
    job = hwqnn.Job.load(write_job(tmp_path, DEVICE, steps=1), SESSION)
    model = hwqnn.run(job, tmp_path / "run").model.on(budget=100, folder=tmp_path / "new")
    sessions, paid = len(server.sessions), server.bill
    model.predict(load_breast_cancer().data[:1])
    assert server.bill.usd - paid.usd == pytest.approx(model.price(1).usd)
    hwqnn.probe(job, folder=tmp_path / "probe")
    assert len(server.sessions) == sessions
