"""A third ten of Qiskit models for `benchmarks.public_models`, in the form of `public_networks`."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import EfficientSU2, RealAmplitudes, TwoLocal, ZZFeatureMap
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import Pauli, SparsePauliOp
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_ibm_runtime import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from benchmarks.public_networks import brief


def attention_values(rng):
    """harsafahlipi/Qbrain, quantum_attention.py, its layer of values."""
    encoding, ansatz, circuit = ZZFeatureMap(4, reps=1), RealAmplitudes(4, reps=1), QuantumCircuit(4)
    for part in (encoding, ansatz):
        circuit.compose(part, inplace=True)
    network = EstimatorQNN(
        circuit=circuit,
        input_params=list(encoding.parameters),
        weight_params=list(ansatz.parameters),
        observables=[SparsePauliOp(label) for label in ("IIIZ", "IIZI", "IZII", "ZIII")],
        estimator=StatevectorEstimator(),
    )
    return TorchConnector(network)


def appended_parity(rng):
    """vabarbosa/vb_qiskitNeuralNetworkClassifierandRegressor, main.py."""
    encoding, ansatz, circuit = ZZFeatureMap(2), RealAmplitudes(2, reps=1), QuantumCircuit(2)
    for part in (encoding, ansatz):
        circuit.append(part, range(2))
    network = SamplerQNN(
        circuit=circuit,
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
        interpret=lambda outcome: f"{outcome:b}".count("1") % 2,
        output_shape=2,
    )
    return NeuralNetworkClassifier(network, optimizer=brief()).fit(rng.random((2, 2)), np.arange(2))


def bits_as_turns(rng):
    """debrevitatevitae/qnn-demo-2023, its PyTorch notebook, which undoes each turn's global phase."""
    turns, row = ParameterVector(name="W", length=24), ParameterVector(name="x", length=4)
    circuit = QuantumCircuit(4)
    for qubit, bit in enumerate(row):
        circuit.rx(bit * np.pi, qubit)
        for _ in range(2):
            circuit.p(-np.pi / 2, qubit)
            circuit.x(qubit)
    for share in (turns[:12], turns[12:]):
        block = QuantumCircuit(4)
        for index, turn in enumerate(share):
            (block.rz, block.ry, block.rz)[index % 3](turn, index // 3)
        block.cx([0, 1, 2, 3], [1, 2, 3, 0])
        circuit = circuit.compose(block)
    read = SparsePauliOp.from_list([("IIIZ", 1)])
    network = EstimatorQNN(
        circuit=circuit, observables=read, input_params=row, weight_params=turns, input_gradients=True
    )
    return TorchConnector(network, initial_weights=np.pi * rng.random(24))


def residual_corrector(rng):
    """Rudra1x/QPoland-Hackathon-2025, main1.ipynb, whose observable is a bare `Pauli`."""
    turns, row, circuit = ParameterVector("w", 12), ParameterVector("x", 4), QuantumCircuit(4)
    for qubit in range(4):
        circuit.ry(row[qubit], qubit)
    for first in (0, 4, 8):
        for qubit in range(4):
            circuit.ry(turns[first + qubit], qubit)
        circuit.cx([0, 1, 2], [1, 2, 3])
    network = EstimatorQNN(
        circuit=circuit, input_params=row.params, weight_params=turns.params, observables=Pauli("ZZZZ")
    )
    return TorchConnector(network, initial_weights=rng.random(12))


def vqc_on_a_device(rng):
    """27rchana/Autism-Spectrum-Disorder-Detection-using-fMRI, vqc.py. A fake device stands for IBM's."""
    backend = FakeManilaV2()
    vqc = VQC(
        feature_map=ZZFeatureMap(feature_dimension=4, reps=1, entanglement="linear"),
        ansatz=RealAmplitudes(num_qubits=4, reps=1),
        optimizer=brief(),
        sampler=SamplerV2(mode=backend),
        pass_manager=generate_preset_pass_manager(backend=backend, optimization_level=1, seed_transpiler=0),
    )
    return vqc.fit(rng.random((2, 4)), np.arange(2))


def initialized_vqc(rng):
    """AdithyanKollon/Quantum-Enhanced-Classification-of-PQC-Traffic, vqc.py, with its amplitude map."""
    row, encoding = ParameterVector("x", 4), QuantumCircuit(2)
    encoding.initialize([0.5] * 4, [0, 1])
    for index, feature in enumerate(row):
        if index == 2:
            encoding.cx(0, 1)
        encoding.ry(feature, index % 2)
    vqc = VQC(feature_map=encoding, ansatz=RealAmplitudes(num_qubits=2, reps=1), optimizer=brief())
    return vqc.fit(rng.random((2, 4)), np.arange(2))


def three_irises(rng):
    """HoqueUM/QML, vqc.py."""
    encoding, ansatz = ZZFeatureMap(feature_dimension=4, reps=1), EfficientSU2(num_qubits=4, reps=3)
    vqc = VQC(sampler=StatevectorSampler(seed=42), feature_map=encoding, ansatz=ansatz, optimizer=brief())
    return vqc.fit(rng.random((3, 4)), np.arange(3))


def join_orders(rng):
    """TobiasWinker/QC4DB_VQC_Tutorial, vqc.py, which slices its weights from the circuit's parameters."""
    row, circuit = ParameterVector("x", 4), QuantumCircuit(4)
    for qubit in range(4):
        circuit.rx(row[qubit], qubit)
    circuit.compose(TwoLocal(4, ["ry", "rz"], "cx", "linear", 10), inplace=True)
    network = SamplerQNN(circuit=circuit, input_params=row, weight_params=list(circuit.parameters)[4:])
    return TorchConnector(network, rng.uniform(-np.pi, np.pi, network.num_weights))


def q_network(rng):
    """kandaurovnet/qiskit-drl-vqc, vqc.py, with its backend `qiskit`."""
    row, turns, circuit = ParameterVector("x", 12), ParameterVector("theta", 32), QuantumCircuit(4)
    circuit.h(range(4))
    unused = iter(turns)
    for depth in range(4):
        for qubit in range(4):
            circuit.rz(next(unused), qubit)
            circuit.ry(next(unused), qubit)
        if depth < 3:
            circuit.cz([0, 1, 2, 3], [1, 2, 3, 0])
            for qubit in range(4):
                circuit.rx(row[4 * depth + qubit], qubit)
    network = EstimatorQNN(
        circuit=circuit,
        observables=[SparsePauliOp.from_list([(label, 1.0)]) for label in ("IIZZ", "ZZII")],
        input_params=list(row),
        weight_params=list(turns),
        input_gradients=True,
        default_precision=0.0,
        estimator=StatevectorEstimator(seed=0),
    )
    return TorchConnector(network, initial_weights=rng.uniform(-np.pi, np.pi, 32))


def default_ansatz(rng):
    """lukasbischof/qi-project, vqc.py, which gives a number of qubits and no ansatz."""
    encoding = ZZFeatureMap(feature_dimension=5, reps=1, entanglement="sca")
    return VQC(num_qubits=5, optimizer=brief(), feature_map=encoding).fit(rng.random((2, 5)), np.arange(2))


MODELS = [
    attention_values,
    appended_parity,
    bits_as_turns,
    residual_corrector,
    vqc_on_a_device,
    initialized_vqc,
    three_irises,
    join_orders,
    q_network,
    default_ansatz,
]
