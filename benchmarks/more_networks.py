"""A second ten of Qiskit models for `benchmarks.public_models`, in the form of `public_networks`.

They were found by a search of public code that does not give a file's repository. `raw_feature_vector` and
`qnn_circuit` stand for the classes that they replaced.
"""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import EfficientSU2, RealAmplitudes, TwoLocal, ZFeatureMap, ZZFeatureMap
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_machine_learning.algorithms import VQC, VQR, NeuralNetworkClassifier
from qiskit_machine_learning.circuit.library import qnn_circuit, raw_feature_vector
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from benchmarks.public_networks import brief


def laid_out_regressor(rng):
    """A regressor of critical temperatures, with weights named one by one, transpiled for a device."""
    row, circuit, weights = ParameterVector("x", 4), QuantumCircuit(4), []
    for depth in range(3):
        for qubit in range(4):
            scale, offset, about_z, about_y = (Parameter(f"{letter}{depth}_{qubit}") for letter in "soac")
            weights += [scale, offset, about_z, about_y]
            circuit.ry(scale * row[(qubit + depth) % 4] + offset, qubit)
            circuit.rz(about_z, qubit)
            circuit.ry(about_y, qubit)
        if depth < 2:
            circuit.cz([0, 1, 2], [1, 2, 3])
    manager = generate_preset_pass_manager(2, FakeManilaV2(), seed_transpiler=0)
    placed = manager.run(circuit)
    mean = SparsePauliOp(["IIIZ", "IIZI", "IZII", "ZIII"], [0.25] * 4).apply_layout(placed.layout)
    return EstimatorQNN(
        circuit=placed, observables=mean, input_params=list(row), weight_params=weights, pass_manager=manager
    )


def vqc_for_aer(rng):
    """A scikit-learn wrapper that gives its VQC a pass manager. A ZZ map stands for its own."""
    vqc = VQC(
        feature_map=ZZFeatureMap(4),
        ansatz=EfficientSU2(4, reps=2, entanglement="full"),
        optimizer=brief(),
        sampler=StatevectorSampler(),
        pass_manager=generate_preset_pass_manager(1, AerSimulator()),
    )
    return vqc.fit(rng.random((3, 4)), np.arange(3))


def amplitude_layer(rng):
    """`QiskitAmplitudeQNN`, a PyTorch module with 60 weights after 16 amplitudes."""
    encoding, turns = raw_feature_vector(16), ParameterVector("theta", 60)
    circuit = QuantumCircuit(4).compose(encoding)
    for first in range(0, 60, 4):
        if first:
            circuit.cx([2, 1, 0], [3, 2, 1])
        for qubit in range(4):
            circuit.ry(turns[first + qubit], qubit)
    read = [SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], 4) for qubit in range(4)]
    return TorchConnector(
        EstimatorQNN(
            circuit=circuit,
            observables=read,
            input_params=list(encoding.parameters),
            weight_params=list(turns),
        )
    )


def amplitude_vqc(rng):
    """A `VQCWrapper` that loads its rows as amplitudes."""
    vqc = VQC(feature_map=raw_feature_vector(8), ansatz=RealAmplitudes(3, reps=3), optimizer=brief())
    return vqc.fit(rng.random((2, 8)), np.arange(2))


def discriminator(rng):
    """A GAN for a Bell state, whose discriminator takes the generator's weights as its row."""
    forger = TwoLocal(2, ["ry", "rz"], "cz", "full", reps=2, parameter_prefix="θ_g").decompose()
    turns, judge = ParameterVector("θ_d", 12), QuantumCircuit(3)
    judge.h(0)
    for block, qubit in enumerate((0, 1, 2, 2)):
        if block == 3:
            judge.cx([0, 1], 2)
        for index, gate in enumerate((judge.rx, judge.ry, judge.rz), 3 * block):
            gate(turns[index], qubit)
    circuit = QuantumCircuit(3).compose(forger).compose(judge)
    return SamplerQNN(
        circuit=circuit, input_params=forger.parameters, weight_params=judge.parameters, sparse=None
    )


def generator(rng):
    """A GAN's generator of a distribution, which takes no row."""
    circuit = QuantumCircuit(3)
    circuit.h(range(3))
    circuit.compose(RealAmplitudes(3, reps=2), inplace=True)
    network = SamplerQNN(circuit=circuit, input_params=[], weight_params=circuit.parameters, sparse=False)
    return TorchConnector(network, rng.random(9))


def convolutions(rng):
    """A `QNNBuilder` that halves eight qubits to one, with the two-qubit blocks of Qiskit's tutorial."""
    encoding, ansatz, alive = ZFeatureMap(8), QuantumCircuit(8), list(range(8))
    while len(alive) > 1:
        half = len(alive) // 2
        neighbours = list(zip(alive, alive[1:] + alive[:1], strict=True))
        for kind, pairs in (
            ("c", neighbours[::2] + neighbours[1::2]),
            ("p", zip(alive[:half], alive[half:], strict=True)),
        ):
            for pair in pairs:
                turns, block = ParameterVector(f"{kind}{half}_{pair[0]}", 3), QuantumCircuit(2)
                block.rz(-np.pi / 2, 1)
                block.cx(1, 0)
                block.rz(turns[0], 0)
                block.ry(turns[1], 1)
                block.cx(0, 1)
                block.ry(turns[2], 1)
                if kind == "c":
                    block.cx(1, 0)
                    block.rz(np.pi / 2, 0)
                ansatz.append(block.to_instruction(), pair)
        alive = alive[half:]
    return EstimatorQNN(
        circuit=encoding.compose(ansatz).decompose(),
        observables=SparsePauliOp("Z" + 7 * "I"),
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
    )


def redshift_vqr(rng):
    """A regressor of galaxies' redshifts."""
    vqr = VQR(feature_map=ZFeatureMap(5, reps=3), ansatz=RealAmplitudes(5, reps=3), optimizer=brief())
    return vqr.fit(rng.random((2, 5)), rng.random(2))


def one_busy_qubit(rng):
    """A regressor of a grid's cells, which turns one of ten qubits by all 16 features."""
    encoding, ansatz = QuantumCircuit(10), QuantumCircuit(10)
    for cell in range(16):
        encoding.ry(Parameter(f"x_{cell}"), 0)
        ansatz.ry(Parameter(f"y_{cell}"), 0)
    return VQR(feature_map=encoding, ansatz=ansatz, optimizer=brief()).fit(rng.random((2, 16)), rng.random(2))


def jet_classifier(rng):
    """A classifier of jets, on the default circuit and observable."""
    circuit, row, turns = qnn_circuit(num_qubits=3)
    network = EstimatorQNN(circuit=circuit, input_params=row, weight_params=turns)
    return NeuralNetworkClassifier(network, optimizer=brief()).fit(rng.random((2, 3)), np.array([-1, 1]))


MODELS = [
    laid_out_regressor,
    vqc_for_aer,
    amplitude_layer,
    amplitude_vqc,
    discriminator,
    generator,
    convolutions,
    redshift_vqr,
    one_busy_qubit,
    jet_classifier,
]
