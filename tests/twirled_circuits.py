"""Circuits as IBM's client twirls and decouples them, and their outcomes on Aer, one randomization a row."""

from functools import cache

import numpy as np
from qiskit.circuit import Parameter
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis
from qiskit_ibm_runtime import fake_provider
from qiskit_ibm_runtime.executor_sampler.prepare import prepare
from qiskit_ibm_runtime.options_models import SamplerOptions

from hwqnn.backends.ibm.program import sampler_options, sampler_pub
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.aer import run_on_aer
from hwqnn.backends.simulated.channels import confusion, noisy_steps
from hwqnn.compiler.native import NativeCircuit
from hwqnn.model.gates import Gate


@cache
def ibm_backend(name):
    return getattr(fake_provider, name)()


def client_item(native, angles, cloud, backend):
    """What the client would post for one row of angles."""
    pub = sampler_pub(Work((native,), np.reshape(angles, (1, 1, -1)), 1), backend.num_qubits)
    program, _ = prepare([pub], SamplerOptions(**sampler_options(cloud, "tag", 1, None)), backend=backend)
    return program.items[0]


def explicit(item, native, backend):
    """The item's gates until the measurement starts, on the wires of `native`, by Qiskit's own schedule."""
    circuit = PassManager([ALAPScheduleAnalysis(target=backend.target)]).run(item.circuit)
    timed = list(zip(circuit.data, circuit.op_start_times, strict=True))
    end = min(start for instruction, start in timed if instruction.name == "measure")
    slots = {parameter: slot for slot, parameter in enumerate(item.circuit.parameters)}
    gates = []
    for instruction, start in timed:
        qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        wires = tuple(native.qubits.index(qubit) for qubit in qubits if qubit in native.qubits)
        name, angle = instruction.name, next(iter(instruction.params), None)
        if not wires or start > end or (start == end and name not in ("rz", "barrier")):
            continue
        if name == "delay":
            gates.append(Gate(name, wires, min(angle, end - start) * backend.dt * 1e9))
        elif isinstance(angle, Parameter):
            gates.append(Gate(name, wires, 0.0, slots[angle]))
        else:
            gates.append(Gate(name, wires, None if angle is None else float(angle)))
    return NativeCircuit(tuple(gates), native.qubits, native.readout, len(slots))


def randomizations(item, native, backend, device, count, seed=0):
    """The outcomes' probabilities (randomizations, outcomes), with each flip of a readout undone."""
    circuit = explicit(item, native, backend)
    if hasattr(item, "samplex"):
        item.samplex.finalize()
        inputs = item.samplex.inputs().bind(parameter_values=item.samplex_arguments["parameter_values"][0])
        drawn = dict(item.samplex.sample(inputs, count, rng=seed, max_workers=1))
    else:
        drawn = {"parameter_values": item.circuit_arguments}
    steps = noisy_steps(circuit, device.calibration, device.noise)
    found = run_on_aer(steps, circuit.readout, drawn["parameter_values"].astype(float))
    found = found @ confusion(circuit, device.calibration, device.noise)
    if "measurement_flips.c" not in drawn:
        return found
    flips = drawn["measurement_flips.c"].reshape(count, -1) @ (1 << np.arange(len(circuit.readout)))
    return np.take_along_axis(found, np.arange(found.shape[1]) ^ flips[:, None], axis=1)
