"""Models of Qiskit Machine Learning, compared with its own forward pass and predictions."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorEstimator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit.transpiler import generate_preset_pass_manager

import hwqnn
from hwqnn.errors import InputError
from hwqnn.model.storage import from_document, to_document

pytest.importorskip("qiskit_machine_learning")
from qiskit_machine_learning.algorithms import VQC, VQR, NeuralNetworkClassifier
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import OptimizerResult

ENCODING, ANSATZ = zz_feature_map(3, reps=1), real_amplitudes(3, reps=1)
CIRCUIT = ENCODING.compose(ANSATZ)
# In another order than the circuit's own.
PARAMETERS = {"input_params": list(ENCODING.parameters)[::-1], "weight_params": list(ANSATZ.parameters)[::-1]}
WEIGHTS = np.array([0.3, -1.1, 2.0, 0.7, -0.4, 1.5])
SUM = SparsePauliOp(["ZXI", "IIY", "III"], [2, -1, 0.5])
SCORED = {"device": "ideal", "steps": 0, "shots": "exact", "settings": {"forecast.members": 0}}


class Billing:
    def run(self, *_, **__):
        raise AssertionError("The network's own primitive was run.")


def outputs(model, rows):
    return hwqnn.Twin(hwqnn.compile_model(from_document(to_document(model)), "ideal")).outputs(WEIGHTS, rows)


def chances(rows, inputs=PARAMETERS["input_params"], weights=PARAMETERS["weight_params"], qubits=None):
    bound = (dict(zip([*inputs, *weights], [*row, *WEIGHTS], strict=True)) for row in rows)
    return np.array([Statevector(CIRCUIT.assign_parameters(each)).probabilities(qubits) for each in bound])


def to_weights(fun, x0, **_):
    result = OptimizerResult()
    result.x = WEIGHTS
    return result


@pytest.fixture
def rows(rng):
    return rng.uniform(0, np.pi, (24, 3))


@pytest.fixture(scope="module")
def routed():
    backend = GenericBackendV2(6, coupling_map=[[q, q + 1] for q in range(5)], seed=0)
    return generate_preset_pass_manager(1, backend, initial_layout=[4, 2, 3], seed_transpiler=0).run(CIRCUIT)


def test_an_estimator_keeps_its_observables_and_orders(rows, routed):
    plain = EstimatorQNN(
        circuit=CIRCUIT, observables=[SUM, SparsePauliOp("IZZ")], default_precision=0, **PARAMETERS
    )
    right = (1 - plain.forward(rows, WEIGHTS) / [3.5, 1]) / 2
    laid_out = [each.apply_layout(routed.layout) for each in plain.observables]
    for network in (plain, EstimatorQNN(circuit=routed, observables=laid_out, **PARAMETERS)):
        network.estimator = Billing()
        model = hwqnn.Model.from_qiskit(network, WEIGHTS)
        assert (model.qubits, model.start) == (3, tuple(WEIGHTS))
        assert outputs(model, rows) == pytest.approx(right, abs=1e-9)
        assert isinstance(network.estimator, Billing)


def test_a_sampler_keeps_its_interpret(rows, routed):
    def load(circuit=CIRCUIT, **options):
        network = SamplerQNN(circuit=circuit, sampler=Billing(), **PARAMETERS, **options)
        return outputs(hwqnn.Model.from_qiskit(network), rows)

    each = chances(rows)
    assert load() == pytest.approx(each, abs=1e-9)
    assert load(routed) == pytest.approx(each, abs=1e-9)
    odd = each[:, [1, 2, 4, 7]].sum(axis=1)
    parity = load(interpret=lambda bits: bits.bit_count() % 2, output_shape=3)
    assert parity == pytest.approx(np.transpose([1 - odd, odd, 0 * odd]), abs=1e-9)
    pairs = load(interpret=lambda bits: (bits & 1, bits >> 2), output_shape=(2, 2))
    assert pairs == pytest.approx(chances(rows, qubits=[2, 0]), abs=1e-9)
    partly = QuantumCircuit(3, 2).compose(CIRCUIT)
    partly.measure([2, 1], [0, 1])
    assert load(partly)[:, :4] == pytest.approx(chances(rows, qubits=[2, 1]), abs=1e-9)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_a_trained_vqc_gives_its_own_classes(classes, rows):
    vqc = VQC(feature_map=ENCODING, ansatz=ANSATZ, optimizer=to_weights, output_shape=classes)
    labels = np.arange(len(rows)) % classes
    model = hwqnn.Model.from_qiskit(vqc.fit(rows, labels))
    each = chances(rows, ENCODING.parameters, ANSATZ.parameters)
    right = np.transpose([each[:, remainder::classes].sum(axis=1) for remainder in range(classes)])
    scored = hwqnn.QNNClassifier(model=model, **SCORED).fit(rows, labels)
    assert scored.predict_proba(rows) == pytest.approx(right, abs=1e-9)
    assert scored.predict(rows).tolist() == right.argmax(axis=1).tolist()


def test_a_trained_vqr_gives_its_own_values(rows):
    vqr = VQR(feature_map=ENCODING, ansatz=ANSATZ, observable=SUM, optimizer=to_weights)
    vqr.neural_network._default_precision = 0
    right = vqr.fit(rows, rows[:, 0]).predict(rows)[:, 0]
    scored = hwqnn.QNNRegressor(model=hwqnn.Model.from_qiskit(vqr), **SCORED).fit(rows, right + 0.1)
    assert scored.predict(rows) == pytest.approx(right, abs=1e-9)


def test_a_positive_expectation_is_the_later_class(rows):
    network = EstimatorQNN(
        circuit=CIRCUIT, estimator=StatevectorEstimator(), default_precision=0, **PARAMETERS
    )
    classifier = NeuralNetworkClassifier(network, optimizer=to_weights).fit(rows, np.tile([-1, 1], 12))
    labels = classifier.predict(rows)[:, 0]
    model = hwqnn.Model.from_qiskit(classifier)
    assert hwqnn.QNNClassifier(model=model, **SCORED).fit(rows, labels).score(rows, labels) == 1


@pytest.mark.parametrize("kind", [EstimatorQNN, SamplerQNN])
def test_training_on_counts_lowers_the_loss(kind, rows):
    more = {"interpret": lambda bits: bits % 3, "output_shape": 3} if kind is SamplerQNN else {}
    network = kind(circuit=CIRCUIT, **PARAMETERS, **more)
    true = outputs(hwqnn.Model.from_qiskit(network), rows)
    labels = true.argmax(axis=1) if more else true[:, 0] < 0.5
    settings = {
        "forecast.members": 0,
        "training.gradient": "parameter-shift",
        "training.loss": "cross-entropy",
    }
    model = hwqnn.Model.from_qiskit(network, WEIGHTS + 0.6)
    start = hwqnn.QNNClassifier(model=model, **SCORED).fit(rows, labels)
    trained = hwqnn.QNNClassifier(
        "ideal", model=model, steps=6, shots=200, learning_rate=0.15, optimizer="adam", settings=settings
    )
    before, after = (
        -np.log(each.predict_proba(rows)[np.arange(len(rows)), labels.astype(int)]).mean()
        for each in (start, trained.fit(rows, labels))
    )
    assert after < before - 0.05


@pytest.mark.parametrize("nested", [False, True])
def test_a_raw_feature_vector_is_prepared_by_gates(nested, rng):
    encoding, angle, circuit = raw_feature_vector(4), Parameter("angle"), QuantumCircuit(3)
    circuit.compose(encoding.to_instruction() if nested else encoding, [2, 0], inplace=True)
    circuit.rx(angle, 1)
    circuit.compose(ANSATZ, inplace=True)
    named = {"input_params": [angle, *encoding.parameters], "weight_params": ANSATZ.parameters}
    rows = rng.normal(size=(3, 5))
    bound = [
        dict(zip([*named["input_params"], *ANSATZ.parameters], [*row, *WEIGHTS], strict=True)) for row in rows
    ]
    theirs = np.array([Statevector(circuit.assign_parameters(each)).probabilities() for each in bound])
    model = hwqnn.Model.from_qiskit(SamplerQNN(circuit=circuit, **named))
    assert outputs(model, rows) == pytest.approx(theirs, abs=1e-9)
    with pytest.raises(InputError, match="first on its qubits"):
        hwqnn.Model.from_qiskit(SamplerQNN(circuit=ANSATZ.compose(circuit), **named))


def test_what_is_no_such_network_is_refused(routed):
    class Doubled(EstimatorQNN):
        def _forward(self, *arguments):
            return 2 * super()._forward(*arguments)

    measuring = QuantumCircuit(3, 1).compose(ENCODING)
    measuring.measure(0, 0)
    for network, weights, cause in [
        (EstimatorQNN(circuit=routed, observables=SparsePauliOp("IIIIIZ"), **PARAMETERS), None, "layout"),
        (CIRCUIT, None, "use Model.from_circuit"),
        (Doubled(circuit=CIRCUIT, **PARAMETERS), None, "other values"),
        (EstimatorQNN(circuit=CIRCUIT, **PARAMETERS), [0.1], "the model has 6 weights"),
        (SamplerQNN(circuit=CIRCUIT, interpret=abs, output_shape=2, **PARAMETERS), None, "output_shape"),
        (SamplerQNN(circuit=measuring.compose(ANSATZ), **PARAMETERS), None, "mid-circuit 'measure'"),
    ]:
        with pytest.raises(InputError, match=cause):
            hwqnn.Model.from_qiskit(network, weights)
