from dataclasses import replace

import numpy as np
import pytest

import hwqnn
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.prediction.experiment import Experiment
from hwqnn.training.evaluators import DeviceEvaluator
from hwqnn.training.groups import Groups, is_grouping, shared
from hwqnn.training.meter import Meter
from hwqnn.training.slopes import chain_of, spread_of
from tests.circuits import random_model
from tests.jobs import estimated_gradient, small_setup
from tests.model.reference import outputs_at


def lattice(device, qubits, layers, encoding="linear"):
    return hwqnn.Model.lattice(hwqnn.lattice_graph(device, qubits), layers, features=3, encoding=encoding)


def grouped(model):
    return shared(model, tuple(model.angle_map.trainable_slots.tolist()))


@pytest.mark.parametrize("seed", range(6))
def test_a_groups_shift_gives_each_output_the_difference_of_its_own_angle(seed):
    model = random_model(seed, qubits=6, layers=1, readouts=6) if seed else lattice("fake_fez", 9, 2)
    grouping = grouped(model)
    assert len(grouping) < sum(map(len, grouping))
    groups = Groups.of(model, grouping)
    angles = np.random.default_rng(seed).uniform(-3, 3, model.angle_map.slots)

    def difference(shifted):
        return outputs_at(model, angles + np.pi / 2 * shifted) - outputs_at(
            model, angles - np.pi / 2 * shifted
        )

    for members, felt in zip(groups.members, groups.felt.T, strict=True):
        together = difference(members)
        for slot in np.flatnonzero(members):
            single = difference(np.arange(len(angles)) == slot)
            assert single == pytest.approx(np.where(felt == slot, together, 0), abs=1e-12)


@pytest.mark.parametrize(
    ("device", "qubits"), [("fake_fez", 30), ("fake_fez", "all"), ("fake_emerald", "all")]
)
def test_two_layers_take_as_many_groups_as_the_largest_cone_has_angles(device, qubits):
    model = lattice(device, qubits, 2)
    grouping, slots = grouped(model), model.angle_map.trainable_slots.tolist()
    assert len(grouping) == model.cones.shape[1] < 20
    assert is_grouping(model, grouping, slots)
    assert not is_grouping(model, (grouping[0] + grouping[1], *grouping[2:]), slots)
    assert not is_grouping(model, grouping[1:], slots)


@pytest.mark.parametrize("observables", [None, ["Z0", "X1 X2", "Y5", "Z4 Z5"]])
def test_a_device_gives_the_gradient_of_single_shifts_at_the_quoted_size(observables):
    model = lattice("fake_fez", 6, 1)
    job = small_setup("device=fake_fez", "data={source: iris, features: 3}", "model={head: linear}").job
    job = job.with_({"execution.copies": 1, "noise": "calibrated", "training.batch": 3})
    experiment = Experiment(job, model=model.observing(observables) if observables else model)
    backend, rows = OfflineDevice(experiment.placement.best, "aer"), []

    def measure(key, work):
        rows.append(len(work.angles))
        return backend.sample(key, work)

    meter = Meter.on_twin(experiment.placement, 0)
    on_device = replace(meter, evaluator=DeviceEvaluator(experiment.placement.circuit, measure))
    singly = experiment.pinned(schedule=replace(experiment.schedule, groups=None))
    at = (experiment.start.weights[None], experiment.data.train.take(np.arange(3)))
    expected = estimated_gradient(singly.trainer.method, meter, *at).mean
    assert estimated_gradient(experiment.trainer.method, meter, *at).mean == pytest.approx(
        expected, abs=1e-12
    )
    measured = estimated_gradient(experiment.trainer.method, on_device, *at, np.array([10**6])).mean
    assert measured == pytest.approx(expected, abs=0.01 * np.abs(expected).max())
    assert rows == [experiment.rounds.rows["training"]]
    assert rows[0] < 0.7 * singly.rounds.rows["training"]


@pytest.mark.parametrize("encoding", ["linear", "reuploading"])
def test_the_sparse_chain_rule_equals_the_full_table(encoding, rng):
    model = lattice("fake_fez", 30, 1, encoding)
    angle_map, felt = model.angle_map, Groups.of(model, grouped(model)).felt
    weights, rows = model.random_weights(rng, 2), rng.normal(size=(5, 3))
    local, by_output = rng.uniform(size=(2, 5, *felt.shape)), rng.normal(size=(2, 5, 3, 30))
    full = np.einsum("mirk,rks->mirs", local, felt[..., None] == np.arange(angle_map.slots))
    chained = chain_of(angle_map, local, felt, weights, rows)(by_output)
    assert chained == pytest.approx(by_output @ angle_map.to_circuit(full, weights, rows))
    spread = angle_map.to_circuit(full, weights, rows, power=2).sum(axis=-1)
    assert spread_of(angle_map, local, felt, weights, rows) == pytest.approx(spread)
