import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map

from hwqnn.errors import InputError
from hwqnn.model.model import Model
from tests.model.reference import circuit_outputs, differences, lowered_outputs, shift_slopes

FIXED = {"h": 1, "x": 1, "s": 1, "t": 1, "sx": 1, "cx": 2, "cz": 2, "swap": 2, "iswap": 2, "ccx": 3}
TURNING = {"rx": 1, "ry": 1, "rz": 1, "p": 1, "crx": 2, "cry": 2, "crz": 2, "cp": 2, "rzz": 2, "rxx": 2}
BASIS = {"rx": 1, "ry": 1, "rz": 1, "cx": 2}


def random_model(rng, gates, length):
    circuit, weights = QuantumCircuit(4), ParameterVector("w", 4)
    for name in rng.choice(list(gates), length):
        first, second = (weights[i] for i in rng.integers(4, size=2))
        angles = [first, first, -2 * first + 0.3, first - second, np.pi / 2, np.pi, -np.pi / 2, 0.7]
        angle = [angles[rng.integers(len(angles))]] if name in TURNING else []
        getattr(circuit, name)(*angle, *rng.permutation(4)[: gates[name]].tolist())
    return Model.from_circuit(circuit, [], weights, rng.permutation(4)[: rng.integers(1, 3)].tolist())


def check_against_statevector(model, rng, gradients=True):
    weights, row = rng.uniform(0.2, 1.4, model.weights), rng.uniform(0.2, 0.9, model.features)
    assert lowered_outputs(model, weights, row) == pytest.approx(
        circuit_outputs(model, weights, row), abs=1e-9
    )
    if not gradients:
        return
    slopes = shift_slopes(model, weights, row)
    by_weights = differences(lambda point: circuit_outputs(model, point, row), weights)
    assert model.angle_map.to_weights(slopes, weights, row[None])[0] == pytest.approx(by_weights, abs=1e-6)
    if model.features:
        by_inputs = differences(lambda point: circuit_outputs(model, weights, point), row)
        assert model.angle_map.to_inputs(slopes, weights, row[None])[0] == pytest.approx(by_inputs, abs=1e-6)


def test_pruning_and_merging_never_change_an_output(rng):
    for _ in range(250):
        check_against_statevector(random_model(rng, BASIS, rng.integers(1, 25)), rng, gradients=False)


def test_random_circuits_of_any_gates_keep_their_outputs_and_gradients(rng):
    for _ in range(25):
        check_against_statevector(random_model(rng, FIXED | TURNING, 12), rng)


def test_qiskits_library_circuits(rng):
    encoding = zz_feature_map(2)
    for ansatz in (real_amplitudes(2, reps=1), efficient_su2(2, reps=1)):
        circuit = QuantumCircuit(2)
        circuit.append(encoding.to_gate(), [0, 1])
        circuit.append(ansatz.to_gate(), [1, 0])
        circuit.measure_all()
        check_against_statevector(
            Model.from_circuit(circuit, encoding.parameters, ansatz.parameters, [1]), rng
        )


@pytest.mark.parametrize(
    "angle",
    [
        lambda w, x: w * x,
        lambda w, x: w * w + x,
        lambda w, x: (w * x).sin() + x.arccos(),
        lambda w, x: w / (x + 1) + x.exp().log(),
        lambda w, x: w**3 + 2**x + x**0.5,
        lambda w, x: abs(w - 2) + x,
        lambda w, x: abs(x - 1) * w.arctan(),
        lambda w, x: w + x * (x - 2).sign(),
    ],
)
def test_non_linear_angles(angle, rng):
    w, x = Parameter("p1"), Parameter("p0")  # the names that the angle map uses inside
    circuit = QuantumCircuit(1)
    circuit.ry(angle(w, x), 0)
    check_against_statevector(Model.from_circuit(circuit, [x], [w]), rng)


def test_an_angle_outside_its_domain_is_refused():
    w, x = Parameter("w"), Parameter("x")
    circuit = QuantumCircuit(1)
    circuit.ry(w + x.arccos(), 0)
    with pytest.raises(InputError, match="acos"):
        Model.from_circuit(circuit, [x], [w]).angles([0.1], [[1.5]])


def test_gates_outside_the_light_cone_are_dropped():
    w, circuit = ParameterVector("w", 5), QuantumCircuit(3)
    circuit.rz(w[0], 0)  # still in |0⟩
    circuit.ry(w[1], 0)
    circuit.ry(w[2], 1)
    circuit.cx(0, 1)  # the read-out is only a control
    circuit.ry(w[3], 2)
    circuit.rz(w[4], 0)
    model = Model.from_circuit(circuit, [], w)
    assert [(gate.name, gate.wires) for gate in model.lowered.gates] == [("ry", (0,))]
    assert model.angle_map.uses_weight.tolist() == [[False, True, False, False, False]]


def test_neighbouring_rotations_share_a_slot():
    model = Model.reuploading(qubits=2, layers=2, features=2)
    assert model.lowered.merged == (1, 1, 2, 2, 2, 2)
    assert model.angle_map.plain_weights


@pytest.mark.parametrize(
    "add",
    [lambda c, w: c.rx(w, 0), lambda c, w: c.ry(w, 0), lambda c, w: c.cry(w, 1, 0)],
    ids=["rx", "ry", "cry"],
)
def test_a_shared_weight_is_not_plain(add):
    w, circuit = Parameter("w"), QuantumCircuit(2)
    circuit.h(1)
    circuit.ry(w, 0)
    add(circuit, w)
    assert not Model.from_circuit(circuit, [], [w]).angle_map.plain_weights


def test_ensembles_of_weights_broadcast(rng):
    model = Model.reuploading(2, 2, 3, input_scaling=True)
    weights, rows = rng.normal(size=(3, model.weights)), rng.normal(size=(5, 3))
    assert model.angles(weights, rows) == pytest.approx(np.stack([model.angles(w, rows) for w in weights]))


@pytest.mark.parametrize("operation", [lambda c: c.measure(0, 0), lambda c: c.reset(0)])
def test_mid_circuit_operations_are_refused(operation):
    w, circuit = Parameter("w"), QuantumCircuit(1, 1)
    circuit.h(0)
    operation(circuit)
    circuit.ry(w, 0)
    with pytest.raises(InputError, match="mid-circuit"):
        Model.from_circuit(circuit, [], [w])


@pytest.mark.parametrize(
    ("inputs", "weights", "readout", "message"),
    [
        ("x", "", [0], "w is neither"),
        ("x", "wx", [0], "listed twice"),
        ("x", "w", [2], "readout is"),
        ("x", "w", [0, 0], "readout is"),
        ("x", "w", [1], "x cannot reach"),
    ],
)
def test_bad_models_are_refused(inputs, weights, readout, message):
    named, circuit = {name: Parameter(name) for name in "wx"}, QuantumCircuit(2)
    circuit.ry(named["x"], 0)
    circuit.ry(named["w"], 1)
    with pytest.raises(InputError, match=message):
        Model.from_circuit(circuit, map(named.get, inputs), map(named.get, weights), readout)


def test_a_model_with_generated_functions_can_be_sent_to_a_worker(rng):
    model = Model.reuploading(1, 1, 1, input_scaling=True)
    weights, copy = rng.normal(size=model.weights), pickle.loads(pickle.dumps(model))
    assert copy.angles(weights, [[0.3]]) == pytest.approx(model.angles(weights, [[0.3]]))


def test_plain_inputs_are_single_unscaled_rotations():
    assert Model.reuploading(2, 2, 3).angle_map.plain_inputs(2)
    assert not Model.reuploading(2, 2, 3, input_scaling=True).angle_map.plain_inputs(2)
