"""What the IBM server does with a job's program: decode it, check it, time it and run it."""

import hashlib
from collections import defaultdict
from functools import cached_property

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel
from qiskit.circuit import Parameter
from qiskit_ibm_runtime.quantum_program.converters import quantum_program_from_2_0

from tests.servers.simulation import Operation, row_digests, sample

MAX_EXECUTIONS = 10_000_000


class Program:
    """A sampler's program with one PUB. Twirled, it has a row for each randomization of each row."""

    def __init__(self, params):
        self.document = params["quantum_program"]
        program, _ = quantum_program_from_2_0(ParamsModel.model_validate(params))
        (self.item,) = program.items
        self.shots = program.shots
        self.twirled = hasattr(self.item, "samplex")
        self.extras = {}
        values = self._twirl() if self.twirled else self.item.circuit_arguments
        self.shape = values.shape[:-1]
        self.rows = int(np.prod(self.shape))
        self.values = values.reshape(self.rows, -1).astype(float)
        self.steps, self.measured = self._read(self.item.circuit)
        self.gates = [step for step in self.steps if step.name not in ("barrier", "delay", "measure")]

    @cached_property
    def digests(self):
        return row_digests(self.gates, self.measured, self.rows, self.shots)

    def violation(self, chip):
        """Why IBM would fail this job, if it would."""
        if self.rows * self.shots > MAX_EXECUTIONS:
            return "The job exceeds the limit on executions."
        if not np.isfinite(self.values).all():
            return "A parameter value is not finite."
        for gate in self.gates:
            if (gate.name, gate.qubits) not in chip.nanoseconds:
                return f"The instruction {gate.name} on qubits {gate.qubits} is not supported by the target."
        return None

    def seconds(self, chip):
        """2.65 s a job, 0.2 ms a row, and for each shot the delay, 9 µs of reset and the circuit."""
        busy = defaultdict(float)
        for step in self.steps:
            end = max(busy[qubit] for qubit in step.qubits) + chip.nanoseconds.get(step[:2], 0.0)
            busy.update(dict.fromkeys(step.qubits, end))
        return 2.65 + self.rows * (0.0002 + self.shots * (chip.rep_delay + 9e-6 + max(busy.values()) * 1e-9))

    def result(self, calibration):
        bits = sample(self.gates, self.measured, self.rows, self.shots, calibration)
        arrays = {self.item.circuit.cregs[0].name: bits.reshape(*self.shape, *bits.shape[1:]), **self.extras}
        tensors = {
            name: CompressedTensorModel.from_numpy(a).model_dump(mode="json") for name, a in arrays.items()
        }
        return {
            "schema_version": "v2.0",
            "data": [{"results": tensors, "metadata": {}}],
            "metadata": {"chunk_timing": []},
            "passthrough_data": self.document["passthrough_data"],
            "semantic_role": self.document["semantic_role"],
        }

    def _twirl(self):
        samplex, drawn = self.item.samplex, []
        samplex.finalize()
        for row in self.item.samplex_arguments["parameter_values"]:
            seed = int.from_bytes(hashlib.sha256(row.tobytes()).digest()[:8])
            inputs = samplex.inputs().bind(parameter_values=row)
            drawn.append(samplex.sample(inputs, self.item.shape[0], rng=seed, max_workers=1))
        self.extras = {name: np.stack([row[name] for row in drawn], axis=1) for name in drawn[0]}
        return self.extras.pop("parameter_values")

    def _read(self, circuit):
        column = {parameter: index for index, parameter in enumerate(circuit.parameters)}
        steps, measured = [], {}
        for instruction in circuit.data:
            qubits = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
            angles = [
                self.values[:, column[a]] if isinstance(a, Parameter) else a for a in instruction.params
            ]
            steps.append(Operation(instruction.name, qubits, tuple(angles)))
            if instruction.name == "measure":
                measured[circuit.find_bit(instruction.clbits[0]).index] = qubits[0]
        return steps, [measured[bit] for bit in sorted(measured)]
