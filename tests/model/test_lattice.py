"""The lattice: its graph, its circuit and where it runs."""

from dataclasses import replace

import numpy as np
import pytest
import rustworkx

from hwqnn import InputError, Job, Model, Twin, compile_model, lattice_graph
from hwqnn.model.storage import from_document, to_document
from hwqnn.placement.packing import pack
from hwqnn.prediction.experiment import Experiment
from tests.circuits import device


def changed(chip, qubits=None, couplers=None):
    """With other figures for some qubits, by label, and some couplers, by their pair."""
    calibration = chip.calibration
    parts = [replace(q, **(qubits or {}).get(q.id, {})) for q in calibration.qubits]
    links = [replace(c, **(couplers or {}).get(tuple(sorted(c.qubits)), {})) for c in calibration.couplers]
    return replace(chip, calibration=replace(calibration, qubits=tuple(parts), couplers=tuple(links)))


def couplers_of(graph):
    return {tuple(sorted((graph.qubits[a], graph.qubits[b]))) for a, b in graph.edges}


def entanglers(compiled):
    return sum(len(gate.wires) == 2 for gate in compiled.native.gates)


def by_hand(graph, angles):
    """P(1) on each qubit after RYs by each row of `angles`, with the graph's CZs between them."""
    bits = np.indices((2,) * len(graph.qubits))
    state = 1.0 * ~bits.any(axis=0)
    for layer, turns in enumerate(angles):
        for a, b in graph.edges if layer else ():
            state = state * (1 - 2 * bits[a] * bits[b])
        for qubit, turn in enumerate(turns):
            cos, sin = np.cos(turn / 2), np.sin(turn / 2)
            state = np.moveaxis(np.tensordot([[cos, -sin], [sin, cos]], state, (1, qubit)), 0, qubit)
    return [(state**2 * bit).sum() for bit in bits]


@pytest.mark.parametrize("name", ["fake_fez", "fake_sherbrooke", "fake_garnet", "fake_forte", "ideal"])
@pytest.mark.parametrize(("encoding", "features"), [("linear", 3), ("reuploading", 4), ("reuploading", 13)])
def test_the_compiled_lattice_is_the_documented_circuit(name, encoding, features):
    graph, rng = lattice_graph(device(name), 5), np.random.default_rng(0)
    model = Model.lattice(graph, 2, features, encoding)
    weights, row = rng.normal(size=model.weights), rng.normal(size=features)
    angles = weights[:15].copy()
    if encoding == "linear":
        angles += row @ weights[15:].reshape(features, 15) / np.sqrt(features)
    else:
        for use, scale in enumerate(weights[15:]):
            angles[use % 10] += scale * row[use % features] / 2
    outputs = Twin(compile_model(model, device(name)), rate=0.0).outputs(weights, [row])[0]
    assert outputs == pytest.approx(by_hand(graph, angles.reshape(3, 5)), abs=1e-9)


@pytest.mark.parametrize(("name", "qubits"), [("fake_fez", 156), ("fake_emerald", 54), ("fake_forte", 36)])
def test_the_whole_chip_runs_where_it_was_built_without_swaps(name, qubits):
    graph = lattice_graph(device(name))
    (compiled,) = pack(Model.lattice(graph, 2, 4), device(name))
    assert len(graph.qubits) == qubits
    assert compiled.native.measured_qubits == graph.qubits
    assert entanglers(compiled) == 2 * len(graph.edges)


def test_the_czs_of_a_heavy_hexagon_take_three_rounds():
    graph = lattice_graph(device("fake_fez"))
    busy = [0] * len(graph.qubits)
    for a, b in graph.edges:
        busy[a] = busy[b] = 1 + max(busy[a], busy[b])
    assert max(busy) == 3


def test_dead_bad_and_excluded_parts_are_left_out():
    whole = couplers_of(lattice_graph(device("fake_garnet")))
    dead, bad = [pair for pair in sorted(whole) if min(pair) > 8][:2]
    qubits = {1: {"usable": False}, 2: {"misread_1": 0.7}, 3: {"gate_error": 0.05}}
    chip = changed(device("fake_garnet"), qubits, {dead: {"usable": False}, bad: {"error": 0.1}})
    graph = lattice_graph(chip, exclude=[4])
    assert set(graph.qubits) == set(chip.calibration.qubit) - {1, 2, 3, 4}
    assert couplers_of(graph) == {pair for pair in whole - {dead, bad} if set(pair) <= set(graph.qubits)}


@pytest.mark.parametrize(("name", "count"), [("fake_torino", 40), ("fake_forte", 20), ("fake_ibex", 12)])
def test_a_number_of_qubits_is_one_connected_sparse_patch(name, count):
    chip = device(name)
    graph = lattice_graph(chip, count)
    joined = rustworkx.PyGraph()
    joined.extend_from_edge_list(graph.edges)
    assert joined.num_nodes() == count
    assert rustworkx.is_connected(joined)
    assert max(map(joined.degree, range(count))) <= 3
    misreads = {qubit.id: qubit.readout_error for qubit in chip.calibration.qubits}
    assert np.mean([misreads[qubit] for qubit in graph.qubits]) <= np.mean([*misreads.values()]) + 1e-12


def test_a_stored_lattice_keeps_its_qubits_and_goes_round_a_dead_coupler():
    chip = device("fake_garnet")
    graph = lattice_graph(chip, 6)
    model = from_document(to_document(Model.lattice(graph, 1, 2)))
    assert model.graph == graph
    worse = changed(chip, {graph.qubits[0]: {"misread_0": 0.2}})
    assert compile_model(model, worse).qubits == graph.qubits != lattice_graph(worse, 6).qubits
    cut = changed(chip, couplers={min(couplers_of(graph)): {"usable": False}})
    weights, rows = np.random.default_rng(0).normal(size=model.weights), [[0.3, -1.0]]
    before, after = (
        Twin(compile_model(model, each), rate=0.0).outputs(weights, rows) for each in (chip, cut)
    )
    assert after == pytest.approx(before, abs=1e-9)


def lattice_job(**changes):
    job = {"device": "fake_garnet", "data": "wine", "model": {"ansatz": "lattice", "layers": 1}}
    return Job.load(job, changes)


def test_a_job_reads_every_qubit_through_a_head_and_takes_every_column():
    model = Experiment(lattice_job()).model
    assert (model.qubits, model.head.readouts, model.features) == (20, 20, 13)
    pinned = Experiment(lattice_job(**{"execution.qubits": [5, 4, 1]}))
    assert pinned.placement.best.native.measured_qubits == (5, 4, 1)
    assert pinned.with_({"execution.qubits": None, "execution.exclude": [4]}).model.qubits == 19
    assert Experiment(lattice_job()).with_({"device": "fake_manila"}).model.qubits == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.qubits": 21}, "has 20 good qubits"),
        ({"model.qubits": "all", "model.ansatz": "tree"}, "needs ansatz: lattice"),
        ({"model.encoding": "kernel"}, "linear or reuploading"),
        ({"device": "ideal"}, "needs a number"),
        ({"model.qubits": 4, "model.input_scaling": False}, "13 features do not fit"),
        ({"model.qubits": 4, "execution.qubits": [1, 2]}, "has 2 qubits"),
        ({"model.layers": 1000}, "the limit is"),
    ],
)
def test_a_lattice_that_cannot_be_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        _ = Experiment(lattice_job(**changes)).model


def test_a_graph_takes_numpys_numbers_and_nothing_else_passes_for_one():
    assert lattice_graph("fake_garnet", np.int64(4)) == lattice_graph("fake_garnet", 4)
    assert lattice_graph("fake_garnet", np.arange(1, 4)) == lattice_graph("fake_garnet", [1, 2, 3])
    for qubits in (2.5, [1.5, 2], None):
        with pytest.raises(InputError, match="a list of labels"):
            lattice_graph("fake_garnet", qubits)
    with pytest.raises(InputError, match="lattice_graph"):
        Model.lattice("fake_garnet", layers=1, features=2)
