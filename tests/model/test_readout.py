import json
import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Pauli, SparsePauliOp
from qiskit.transpiler import CouplingMap

import hwqnn
from hwqnn.errors import InputError
from hwqnn.execution.journal.keys import model_document
from hwqnn.model.readout import Readout
from hwqnn.model.spec import ModelSpec
from hwqnn.model.storage import from_document, to_document
from tests.model.reference import observed

X = ParameterVector("x", 1)


def random_circuit(rng):
    """Each weight turns one rotation, so the shift rule on the weights is an exact reference."""
    weights, circuit = ParameterVector("w", 12), QuantumCircuit(4)
    for layer in np.reshape(list(weights), (3, 4)):
        circuit.rx(X[0], range(4))
        for first, second in (rng.permutation(4)[:2].tolist() for _ in range(2)):
            circuit.cx(first, second)
        for qubit, weight in enumerate(layer):
            [circuit.rx, circuit.ry, circuit.rz][rng.integers(3)](weight, qubit)
    return circuit, weights


def random_observables(rng):
    def labels(count):
        return sorted({"".join(rng.choice(list("IIXYZ"), 4)) for _ in range(count)} | {"IXIZ"})

    return [SparsePauliOp(each, rng.normal(size=len(each))) for each in map(labels, rng.integers(5, size=3))]


@pytest.mark.parametrize("seed", range(8))
def test_outputs_and_gradients_of_random_observables_are_statevectors(seed):
    rng = np.random.default_rng(seed)
    (circuit, parameters), observables = random_circuit(rng), random_observables(rng)
    model = hwqnn.Model.from_circuit(circuit, X, parameters, observables=observables)
    weights, row = rng.normal(size=12), rng.normal(size=1)

    def exact(values):
        return observed(circuit.assign_parameters({X: row, parameters: values}), observables)

    slopes = np.transpose([(exact(weights + s) - exact(weights - s)) / 2 for s in np.pi / 2 * np.eye(12)])
    compiled = hwqnn.compile_model(model, "fake_manila")
    # The state vector of the lowered gates, and the density matrix of the routed, native ones.
    twins = [hwqnn.Twin(compiled, noise_scale=0), hwqnn.Twin(compiled, noise_scale=1e-12)]
    assert [twin.method for twin in twins] == ["state vector", "density matrix"]
    for twin in twins:
        outputs, jacobian = twin.outputs_and_jacobian(weights, [row])
        assert twin.outputs(weights, [row])[0] == pytest.approx(exact(weights), abs=1e-9)
        assert outputs[0] == pytest.approx(exact(weights), abs=1e-9)
        assert jacobian[0] == pytest.approx(slopes, abs=1e-9)


def test_terms_that_agree_share_a_setting_and_one_setting_needs_no_slot():
    circuit, weights = random_circuit(np.random.default_rng(0))
    plain = hwqnn.Model.from_circuit(circuit, X, weights, range(4))
    for observables, settings in [
        (["ZZZZ", "Z0", {"Z1 Z2": 1, "Z3": -1}], ("ZZZZ",)),
        (["X0", "Y1", "Z2 Z3", "X0 Z3"], ("XYZZ",)),
        (["Z0 Z1", "X0 X1", "X2", "Z1 Y3", "X1"], ("ZZXY", "XXXY")),
    ]:
        model = plain.observing(observables)
        assert model.observables.settings == settings
        assert len(model.observables.basis) == 2 * (len(settings) - 1)


def test_every_way_to_write_an_observable_means_the_same():
    forms = ["-XIZ", "-z0 x2", {"Z0X2": -1}, Pauli("-XIZ"), SparsePauliOp(["XIZ", "XIZ"], [1, -2])]
    assert {Readout.of(form, 3) for form in forms} == {((0, 2), Readout(((("ZX", -1.0),),)))}


def test_observables_follow_a_layout_or_come_laid_out(rng):
    circuit, parameters = random_circuit(rng)
    observables, weights = random_observables(rng), rng.normal(size=12)
    laid = transpile(
        circuit, coupling_map=CouplingMap.from_line(9), initial_layout=[5, 2, 4, 3], seed_transpiler=0
    )
    exact = observed(circuit.assign_parameters({X: [0.3], parameters: weights}), observables)
    for given in (observables, [each.apply_layout(laid.layout) for each in observables]):
        model = hwqnn.Model.from_circuit(laid, X, parameters, observables=given)
        assert hwqnn.Twin(hwqnn.compile_model(model, "ideal")).outputs(weights, [[0.3]])[0] == pytest.approx(
            exact
        )


def test_observables_are_stored_and_tell_models_apart():
    model = ModelSpec.parse({"observables": ["ZZ", {"xi": 0.5, "iy": -1}], "head": "linear"}).build(3)
    assert (model.qubits, model.readouts, model.settings) == (2, 2, 2)
    for copy in (
        from_document(json.loads(json.dumps(to_document(model)))),
        pickle.loads(pickle.dumps(model)),
    ):
        assert model_document(copy) == model_document(model)
        assert (copy.turns == model.turns).all()
    assert model_document(model.observing("ZZ")) != model_document(model.observing("-ZZ"))
    with pytest.raises(InputError, match="damaged"):
        from_document(to_document(model) | {"observables": [[["ZQ", 1]], [["ZZ", 1]]]})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"observables": ["ZZZ"], "qubits": 2}, "does not fit a circuit of 2 qubits"),
        ({"observables": ["Z0 Z0"]}, "name each qubit once"),
        ({"observables": ["Z7"]}, "does not fit"),
        ({"observables": ["II"]}, "is a constant"),
        ({"observables": [{"ZZ": 1, "Z0 Z1": -1}]}, "is a constant"),
        ({"observables": ["Z"] * 2001}, "2,001 observables; expected 1 to 2,000"),
        ({"observables": ["ZZ", "XX"]}, "has 2, but the labels need 1"),
        ({"observables": ["Z"], "head": "label-states"}, "Remove one"),
        ({"head": "label-states"}, "is a regression"),
    ],
)
def test_bad_observables_are_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        ModelSpec.parse(fields).build(2)


def test_an_operator_that_is_not_hermitian_is_refused():
    with pytest.raises(InputError, match="complex"):
        Readout.of(SparsePauliOp("Z", 1j), 1)
