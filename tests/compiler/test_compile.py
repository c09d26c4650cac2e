from dataclasses import replace

import numpy as np
import pytest
from qiskit.circuit import Parameter, QuantumCircuit

import hwqnn
from benchmarks.layouts import qiskit_layout
from hwqnn.compiler.native import fold
from hwqnn.placement.packing import pack
from tests.circuits import device, ideal_distribution, native_distribution, random_model

# CX, ECR, CX and ECR mixed, CZ, and each Braket provider
DEVICES = [
    "fake_jakarta",
    "fake_brisbane",
    "fake_cairo",
    "fake_torino",
    "fake_garnet",
    "fake_forte",
    "fake_ibex",
]
CHAIN = hwqnn.Model.reuploading(qubits=4, layers=3, features=4)


def pulses(native):
    return sum(len(gate.wires) == 1 and gate.name != "rz" for gate in native.gates)


@pytest.mark.parametrize("name", DEVICES)
def test_native_circuit_computes_the_model_folded_or_not(name, rng):
    model = random_model(len(name), readouts=2)
    compiled = hwqnn.compile_model(model, device(name))
    weights, row = rng.uniform(-3, 3, 5), rng.uniform(-3, 3, 2)
    for factor in (1, 3):
        native = fold(compiled.native, factor)
        found = native_distribution(native, model.angles(weights, [row])[0])
        np.testing.assert_allclose(found, ideal_distribution(model, weights, row), atol=1e-10)
        assert pulses(native) == factor * pulses(compiled.native)
        assert sorted(gate.slot for gate in native.gates if gate.slot is not None) == list(
            range(native.slots)
        )
        for gate in native.gates:
            if len(gate.wires) == 2:
                on = tuple(native.qubits[wire] for wire in gate.wires)
                assert device(name).calibration.coupler[on].gate == gate.name


@pytest.mark.parametrize(
    ("name", "most"), [("fake_garnet", 1), ("fake_ibex", 1), ("fake_fez", 2), ("fake_forte", 2)]
)
def test_pulses_of_one_rotation(name, most):
    feature, weight = Parameter("x"), Parameter("w")
    circuit = QuantumCircuit(1)
    circuit.ry(feature + weight, 0)
    model = hwqnn.Model.from_circuit(circuit, [feature], [weight])
    assert pulses(hwqnn.compile_model(model, device(name)).native) == most


def test_bind_measures_the_placed_readout():
    compiled = hwqnn.compile_model(CHAIN, device("fake_torino"), qubits=[7, 6, 5, 4])
    circuit = compiled.bind(np.zeros(16), np.ones(4))
    assert circuit.num_qubits == 133
    assert set(circuit.count_ops()) == {"rz", "sx", "cz", "measure"}
    assert [circuit.find_bit(step.qubits[0]).index for step in circuit.get_instructions("measure")] == [7]


@pytest.mark.parametrize("name", ["fake_fez", "fake_brisbane", "fake_emerald"])
def test_layout_is_no_worse_than_qiskits(name):
    ours, theirs = (
        hwqnn.estimate_rate(place(CHAIN, device(name))) for place in (hwqnn.compile_model, qiskit_layout)
    )
    assert ours.total <= theirs.total


def test_excluded_qubits_stay_unused():
    best = hwqnn.compile_model(CHAIN, device("fake_torino")).qubits
    assert not set(best) & set(hwqnn.compile_model(CHAIN, device("fake_torino"), exclude=best).qubits)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"qubits": [0, 1]}, "expected 4 different qubits"),
        ({"qubits": [0, 1, 2, 999]}, "does not exist"),
        ({"qubits": [0, 1, 2, 3], "exclude": [2]}, "dead or excluded"),
        ({"qubits": [0, 30, 60, 90]}, "connected qubits"),
        ({"exclude": [999]}, "does not have"),
        ({"exclude": range(3, 133)}, "usable qubits"),
    ],
)
def test_impossible_layouts_name_the_cause(options, cause):
    with pytest.raises(hwqnn.InputError, match=cause):
        hwqnn.compile_model(CHAIN, device("fake_torino"), **options)


def test_copies_are_alive_disjoint_and_not_neighbours():
    calibration = device("fake_fez").calibration
    copies = pack(CHAIN, device("fake_fez"))
    owner = {qubit: index for index, copy in enumerate(copies) for qubit in copy.qubits}
    assert len(copies) >= 12
    assert len(owner) == 4 * len(copies)
    assert all(calibration.qubit[qubit].usable for qubit in owner)
    assert all(len({owner[q] for q in coupler.qubits if q in owner}) <= 1 for coupler in calibration.couplers)


def test_too_many_copies_says_how_many_fit():
    with pytest.raises(hwqnn.InputError, match="has room for 1"):
        pack(CHAIN, device("fake_jakarta"), copies=3)


def test_a_dead_qubit_does_not_keep_copies_apart():
    line = device("fake_manila")
    qubits = tuple(replace(qubit, usable=qubit.id != 2) for qubit in line.calibration.qubits)
    couplers = tuple(replace(each, usable=2 not in each.qubits) for each in line.calibration.couplers)
    broken = replace(line, calibration=replace(line.calibration, qubits=qubits, couplers=couplers))
    pair = hwqnn.Model.reuploading(2, 1, 2)
    assert len(pack(pair, broken)) == 1
    assert len(pack(pair, broken, copies=2)) == 2
