"""The default offline device: Aer's noise channels on each copy's active qubits."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from math import inf
from typing import Literal

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, ParameterVector
from qiskit.circuit.library import iSwapGate
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities

from hwqnn.arrays import Floats, generator
from hwqnn.backends.counts import HISTOGRAM_BITS, Bytes, Counts, draw_counts
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.batched import BatchedCircuit
from hwqnn.backends.simulated.channels import confusion, noisy_steps
from hwqnn.backends.simulated.cones import Cones
from hwqnn.backends.simulated.drawing import (
    MOST_JOINT_BITS,
    SeparateDraws,
    counts_of,
    distribution_of,
    drawn_together,
)
from hwqnn.backends.simulated.steps import Channel, Step
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device
from hwqnn.errors import HwqnnError, InputError
from hwqnn.model.gates import append_gates
from hwqnn.model.readout import Subsets

MAX_QUBITS = 12  # in the density matrix at once
MAX_NOISELESS_QUBITS = 22
_NARROW_QUBITS = 6  # a density matrix of so few at once is quicker than planning the light cones
_STEPS_A_CALL = 200_000  # Aer holds a copy of the circuit for each row
_KEPT_SLOTS = 50_000  # the matrices of so many angles take up to 1 GB; more are built anew for each call

Method = Literal["density matrix", "state vector", "light cones"]


class AerDevice:
    """`global_rate` is the total depolarizing of one of the papers' devices.

    `subsets` are the parities that will be read from the counts, in case they must be drawn separately.
    """

    def __init__(self, device: Device, seed: int, global_rate: float = 0.0, subsets: Subsets = ()) -> None:
        self._seed = seed
        self._copy = cache(lambda circuit, beside: _Copy(circuit, beside, device, global_rate, subsets))

    def sample(self, key: str, work: Work) -> Counts:
        bits = len(work.copies[0].readout)
        if bits <= HISTOGRAM_BITS:
            return draw_counts(self.probabilities(work), work.shots, self._seed, key)
        rng = generator(self._seed, f"shots {key}")
        copies = list(self._copies(work))
        # All copies must lay their bits out alike, so the first decides.
        separately = copies[0].method == "light cones"
        draw = _Copy.drawn_separately if separately else _Copy.drawn_together
        drawn = [draw(copy, work.angles[:, at], work.shots, rng) for at, copy in enumerate(copies)]
        return counts_of(drawn, bits, copies[0].draws.apart if separately else ())

    def probabilities(self, work: Work) -> Floats:
        """(rows, copies, outcomes), for few read-outs."""
        copies = [copy.probabilities(work.angles[:, at]) for at, copy in enumerate(self._copies(work))]
        return np.stack(copies, axis=1)

    def row_seconds(self, copy: NativeCircuit) -> float:
        """About how long a row of one copy takes. A copy that is too wide is refused."""
        alone = self._copy(copy, frozenset())
        return alone.seconds[alone.method]

    def method(self, copy: NativeCircuit) -> Method:
        """What runs this copy. The state vector is Aer's own; otherwise Aer only builds the channels."""
        return self._copy(copy, frozenset()).method

    def _copies(self, work: Work) -> Iterator["_Copy"]:
        """Each copy is simulated apart, disturbed by those that it touches."""
        in_use = frozenset(qubit for copy in work.copies for qubit in copy.qubits)
        for copy in work.copies:
            yield self._copy(copy, in_use.difference(copy.qubits))
            if work.angles[0].size > _KEPT_SLOTS:
                self._copy.cache_clear()


class _Copy:
    """One copy under its noise, by whichever method is the quickest."""

    def __init__(
        self, circuit: NativeCircuit, beside: frozenset[int], device: Device, rate: float, subsets: Subsets
    ) -> None:
        calibration = device.calibration
        steps = noisy_steps(circuit, calibration, device.noise, beside=beside)
        self._circuit = circuit
        self._device = device
        self._rate = rate
        self._misreads = np.array(
            circuit.misreads(device.noise.figures(calibration, circuit.measured_qubits))
        )
        self._batched = BatchedCircuit(steps, circuit.readout)
        self._cones = Cones(steps, circuit.readout, self._misreads)
        self.draws = SeparateDraws(len(circuit.readout), subsets)

    @cached_property
    def seconds(self) -> dict[Method, float]:
        """Of a row, by each method that can run it and is worth trying."""
        circuit, size = self._circuit, self._batched.size
        bits = len(circuit.readout)
        seconds: dict[Method, float] = {}
        if not self._device.calibration.qubits and len(circuit.qubits) <= MAX_NOISELESS_QUBITS:
            seconds["state vector"] = 1e-4 + len(circuit.gates) * (2e-6 + 2e-9 * 2 ** len(circuit.qubits))
        if size <= 4**MAX_QUBITS:
            seconds["density matrix"] = self._batched.row_seconds
        # A histogram takes a cone for each of its outcomes.
        if not seconds or (size > 4**_NARROW_QUBITS and not MOST_JOINT_BITS < bits <= HISTOGRAM_BITS):
            needed = self.draws.needed if bits > HISTOGRAM_BITS else tuple(range(1, 2**bits))
            seconds["light cones"] = self._cones.row_seconds(needed, min(seconds.values(), default=inf))
        return seconds

    @cached_property
    def method(self) -> Method:
        method = min(self.seconds, key=self.seconds.__getitem__)
        if self.seconds[method] == inf:
            raise InputError(
                f"simulator is 'aer', which holds {MAX_QUBITS} qubits at once, or {MAX_NOISELESS_QUBITS} "
                f"without noise. The circuit has {len(self._circuit.qubits)}, and is too deep to simulate "
                "one output at a time. Use fewer layers, or set simulator: twin if `predict` names a twin."
            )
        return method

    def probabilities(self, angles: Floats) -> Floats:
        """(rows, outcomes), misreadings included."""
        if self.method == "light cones":
            means = self._means(angles, tuple(range(1, 2 ** len(self._misreads))))
            return distribution_of(np.insert(means, 0, 1.0, axis=1))
        return self._before_misreading(angles) @ self._confusion

    def drawn_together(self, angles: Floats, shots: int, rng: np.random.Generator) -> Bytes:
        return drawn_together(self._before_misreading, self._misreads, angles, shots, rng)

    def drawn_separately(self, angles: Floats, shots: int, rng: np.random.Generator) -> Bytes:
        return self.draws.drawn(self._means, angles, shots, rng)

    @cached_property
    def _confusion(self) -> Floats:
        return confusion(self._circuit, self._device.calibration, self._device.noise)

    def _before_misreading(self, angles: Floats) -> Floats:
        if self.method == "state vector":
            exact = run_on_aer(self._circuit.gates, self._circuit.readout, angles)
        else:
            exact = self._batched.probabilities(angles)
        return (1 - self._rate) * exact + self._rate / exact.shape[-1]

    def _means(self, angles: Floats, subsets: Subsets) -> Floats:
        return (1 - self._rate) * self._cones.means(angles, subsets)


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
