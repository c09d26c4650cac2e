"""One shot-sampled gradient step of the textbook run, on the twin and through SamplerQNN on Aer."""

import numpy as np
from qiskit import transpile
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeTorino
from qiskit_machine_learning.neural_networks import SamplerQNN

from benchmarks.offline_runs import set_up
from benchmarks.timing import best_seconds
from hwqnn.data.dataset import Split
from hwqnn.training.meter import Meter
from tests.jobs import estimated_gradient

ROWS, SHOTS = 16, 1024


def patch_of(backend, qubits):
    """The snapshot on these qubits alone. With the whole chip's noise model Aer would be far slower."""
    target = Target(num_qubits=len(qubits), qubit_properties=backend.qubit_properties(list(qubits)))
    for name in ("rz", "sx", "x", "cz", "measure"):
        inside = {on: value for on, value in backend.target[name].items() if set(on) <= set(qubits)}
        properties = {tuple(map(qubits.index, on)): value for on, value in inside.items()}
        target.add_instruction(backend.target.operation_from_name(name), properties)
    noise = NoiseModel(["rz", "sx", "x", "cz"])
    for name, on, error in basic_device_gate_errors(target=target):
        noise.add_quantum_error(error, name, on)
    for on, error in basic_device_readout_errors(target=target):
        noise.add_readout_error(error, on)
    return target, noise


def sampled_step_seconds():
    experiment = set_up("execution.copies=1", f"training.shots={SHOTS}")
    model, batch = (
        experiment.model,
        Split(experiment.data.train.rows[:ROWS], experiment.data.train.targets[:ROWS]),
    )
    target, noise = patch_of(FakeTorino(), experiment.placement.best.qubits)
    circuit = model.circuit.copy()
    circuit.measure_all()
    network = SamplerQNN(
        circuit=transpile(circuit, target=target, initial_layout=list(range(model.qubits))),
        sampler=SamplerV2(
            default_shots=SHOTS,
            options={"backend_options": {"noise_model": noise, "method": "density_matrix"}},
        ),
        input_params=model.input_parameters,
        weight_params=model.weight_parameters,
        interpret=lambda outcome: outcome & 1,
        output_shape=2,
    )
    expected = experiment.placement.twin().outputs(experiment.start.weights, batch.rows)[:, 0]
    np.testing.assert_allclose(
        network.forward(batch.rows, experiment.start.weights)[:, 1], expected, atol=0.08
    )
    theirs = best_seconds(
        lambda: (
            network.forward(batch.rows, experiment.start.weights),
            network.backward(batch.rows, experiment.start.weights),
        )
    )
    meter, shots = Meter.on_twin(experiment.placement, 0), np.array([SHOTS])
    ours = best_seconds(
        lambda: estimated_gradient(
            experiment.trainer.method, meter, experiment.start.weights[None], batch, shots
        )
    )
    return ours, theirs
