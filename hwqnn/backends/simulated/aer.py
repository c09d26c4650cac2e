"""The default offline device: Aer's noise channels on each copy's active qubits."""

from collections.abc import Sequence
from functools import cache
from math import inf

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, ParameterVector
from qiskit.circuit.library import iSwapGate
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities

from hwqnn.arrays import Floats
from hwqnn.backends.counts import Counts, draw_counts
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.batched import BatchedCircuit
from hwqnn.backends.simulated.channels import confusion, noisy_steps
from hwqnn.backends.simulated.steps import Channel, Step
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device
from hwqnn.errors import HwqnnError, InputError
from hwqnn.model.gates import append_gates

MAX_QUBITS = 12  # in the density matrix at once
MAX_NOISELESS_QUBITS = 22
_STEPS_A_CALL = 200_000  # Aer holds a copy of the circuit for each row
_KEPT_SLOTS = 50_000  # the matrices of so many angles take up to 1 GB; more are built anew for each call


class AerDevice:
    """`global_rate` is the total depolarizing of one of the papers' devices."""

    def __init__(self, device: Device, seed: int, global_rate: float = 0.0) -> None:
        self._calibration = device.calibration
        self._noise = device.noise
        self._seed = seed
        self._global_rate = global_rate
        self._batched = cache(self._build)
        self._confusion = cache(lambda copy: confusion(copy, device.calibration, device.noise))

    def sample(self, key: str, work: Work) -> Counts:
        return draw_counts(self.probabilities(work), work.shots, self._seed, key)

    def probabilities(self, work: Work) -> Floats:
        """(rows, copies, outcomes). Each copy is simulated apart, disturbed by those that it touches."""
        copies = []
        in_use = frozenset(qubit for copy in work.copies for qubit in copy.qubits)
        for at, copy in enumerate(work.copies):
            batched = self._batched(copy, in_use.difference(copy.qubits))
            if self._seconds(copy, batched) == self._vector_seconds(copy):
                exact = run_on_aer(copy.gates, copy.readout, work.angles[:, at])
            else:
                exact = batched.probabilities(work.angles[:, at])
            copies.append(exact @ self._confusion(copy))
            if work.angles[0].size > _KEPT_SLOTS:
                self._batched.cache_clear()
        exact = np.stack(copies, axis=1)
        return (1 - self._global_rate) * exact + self._global_rate / exact.shape[-1]

    def row_seconds(self, copy: NativeCircuit) -> float:
        """About how long a row of one copy takes. A copy that is too wide is refused."""
        return self._seconds(copy, self._batched(copy, frozenset()))

    def uses_state_vector(self, copy: NativeCircuit) -> bool:
        """Whether Aer's own simulator runs this copy. Otherwise Aer only builds the channels."""
        return self.row_seconds(copy) == self._vector_seconds(copy)

    def _build(self, copy: NativeCircuit, beside: frozenset[int]) -> BatchedCircuit:
        return BatchedCircuit(noisy_steps(copy, self._calibration, self._noise, beside=beside), copy.readout)

    def _seconds(self, copy: NativeCircuit, batched: BatchedCircuit) -> float:
        seconds = min(
            self._vector_seconds(copy), batched.row_seconds if batched.size <= 4**MAX_QUBITS else inf
        )
        if seconds == inf:
            raise InputError(
                f"simulator is 'aer', which holds {MAX_QUBITS} qubits at once, or {MAX_NOISELESS_QUBITS} "
                f"without noise, and the circuit needs {batched.size.bit_length() // 2} of its "
                f"{len(copy.qubits)} at once. Set simulator: twin."
            )
        return seconds

    def _vector_seconds(self, copy: NativeCircuit) -> float:
        """A row's time on Aer's state vector, which is the quicker for a wide circuit without noise."""
        if self._calibration.qubits or len(copy.qubits) > MAX_NOISELESS_QUBITS:
            return inf
        return 1e-4 + len(copy.gates) * (2e-6 + 2e-9 * 2 ** len(copy.qubits))


def run_on_aer(steps: Sequence[Step], readout: Sequence[int], angles: Floats) -> Floats:
    """(rows, outcomes) at angles (rows, slots), from Aer's own simulator with a perfect measurement."""
    parameters = ParameterVector("angle", angles.shape[1])
    circuit = QuantumCircuit(1 + max([*readout, *(wire for step in steps for wire in step.wires)]))
    method = "statevector"
    for step in steps:
        if isinstance(step, Channel):
            circuit.append(Instruction("superop", len(step.wires), 0, [step.superop.data]), step.wires)
            method = "density_matrix"
        elif step.name == "iswap":  # Aer has none of its own
            circuit.unitary(iSwapGate().to_matrix(), step.wires)
        else:
            append_gates(circuit, [step], parameters)
    circuit.append(SaveProbabilities(len(readout)), readout)
    simulator = AerSimulator(method=method, fusion_enable=False)
    size = max(1, _STEPS_A_CALL // len(circuit))
    found = np.empty((len(angles), 2 ** len(readout)))
    for start in range(0, len(angles), size):
        rows = slice(start, start + size)
        binds = {parameter: angles[rows, parameter.index].tolist() for parameter in circuit.parameters}
        result = simulator.run(circuit, parameter_binds=[binds], shots=1).result()
        if not result.success:
            raise HwqnnError(f"Aer failed: {result.status}")
        # A circuit without angles ran once, and fills every row.
        found[rows] = [experiment.data.probabilities for experiment in result.results]
    return found
