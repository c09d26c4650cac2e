"""A circuit in a device's gates, with gate angles as its only parameters, and its folded form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import pi
from typing import Any

from qiskit import QuantumCircuit

from hwqnn.devices.calibration import Calibration
from hwqnn.devices.suppression import UNSUPPRESSED, Suppression
from hwqnn.model.gates import Gate, append_gates

# What `suppressed.as_run` writes, and no device is ever sent.
TWIRL_PULSE = "twirl_pulse"  # a pulse's time and noise, without its turn
MERGED = "merged_"  # before the name of a gate that is done by the twirl pulses around it
TWIRLED_READOUT = "twirled_readout"


def is_virtual(gate: Gate) -> bool:
    """Whether it takes no time and adds no noise."""
    return gate.name in ("rz", "barrier", TWIRLED_READOUT) or gate.name.startswith(MERGED)


@dataclass(frozen=True)
class NativeCircuit:
    """Gates on wires 0…n−1, where wire i is the device's qubit `qubits[i]`.

    One-qubit gates are the virtual `rz`, the pulses `sx` and `x`, and `rx` at any angle on devices
    with `free_rotation`. Two-qubit gates are those of the couplers; `rzz` and `rxx` turn by π/2.
    Each slot of the `slots` angles occurs in exactly one `rz` or `rx`. A circuit compiled elsewhere
    may also hold `id`, `barrier`, and `delay` with nanoseconds for its offset.

    `suppression` is what the vendor adds to these gates. It comes from the job, and is not stored with them.
    """

    gates: tuple[Gate, ...]
    qubits: tuple[int, ...]
    readout: tuple[int, ...]  # the measured wires, in the model's order
    slots: int
    suppression: Suppression = UNSUPPRESSED

    def under(self, suppression: Suppression) -> "NativeCircuit":
        """As a device with this `suppression` runs it. Without any, it keeps its own."""
        return replace(self, suppression=suppression) if suppression else self

    def misreads(self, calibration: Calibration) -> list[tuple[float, float]]:
        """P(1|0) and P(0|1) of each read-out. Twirled, each is their mean."""
        if not calibration.qubits:
            return [(0.0, 0.0)] * len(self.readout)
        qubits = [calibration.qubit[qubit] for qubit in self.measured_qubits]
        if self.suppression.readout:
            return [(qubit.readout_error, qubit.readout_error) for qubit in qubits]
        return [(qubit.misread_0, qubit.misread_1) for qubit in qubits]

    @property
    def measured_qubits(self) -> tuple[int, ...]:
        """The vendor's labels of the `readout` wires."""
        return tuple(self.qubits[wire] for wire in self.readout)

    def gate_ns(self, gate: Gate, calibration: Calibration) -> float:
        """How long one gate takes on its qubits. That is 0 for a virtual gate, and without a chip."""
        on = [self.qubits[wire] for wire in gate.wires]
        if is_virtual(gate) or not calibration.qubits:
            return 0.0
        if gate.name == "delay":
            return gate.offset or 0.0
        return calibration.qubit[on[0]].gate_ns if len(on) == 1 else calibration.coupler[on[0], on[1]].gate_ns

    def duration_ns(self, calibration: Calibration) -> float:
        """The critical path, with each gate started once its wires are free, plus the slowest readout."""
        if not calibration.qubits:
            return 0.0
        busy = [0.0] * len(self.qubits)
        for gate in self.gates:
            end = max(busy[wire] for wire in gate.wires) + self.gate_ns(gate, calibration)
            for wire in gate.wires:
                busy[wire] = end
        return max(busy) + max(calibration.qubit[qubit].readout_ns for qubit in self.measured_qubits)


def side_by_side(copies: Sequence[NativeCircuit], angles: Any, width: int) -> QuantumCircuit:
    """One measured Qiskit circuit whose qubit indices are the vendor's labels.

    `angles[c]` holds copy c's numbers or parameters. Read-out r of copy c goes to bit c·readouts + r.
    """
    measured = [qubit for copy in copies for qubit in copy.measured_qubits]
    circuit = QuantumCircuit(width, len(measured))
    for copy, copy_angles in zip(copies, angles, strict=True):
        append_gates(circuit, copy.gates, copy_angles, copy.qubits)
    circuit.measure(measured, range(len(measured)))
    return circuit


def dead_parts(copies: Sequence[NativeCircuit], calibration: Calibration) -> list[str]:
    """The qubits in use that no longer work or, if all do, the couplers that no longer offer their gate."""
    if not calibration.qubits:
        return []
    usable = {qubit.id for qubit in calibration.qubits if qubit.usable}
    qubits = {qubit for copy in copies for qubit in copy.qubits} - usable
    if qubits:
        return [f"qubit {qubit}" for qubit in sorted(qubits)]
    needed = {
        ((copy.qubits[gate.wires[0]], copy.qubits[gate.wires[1]]), gate.name)
        for copy in copies
        for gate in copy.gates
        if len(gate.wires) == 2
    }
    missing = needed - {(pair, coupler.gate) for pair, coupler in calibration.coupler.items()}
    couplers = sorted({tuple(sorted(pair)) for pair, _ in missing})
    return [f"coupler {a}–{b}" for a, b in couplers]


_SELF_INVERSE = ("x", "cx", "cz", "ecr")


def fold(circuit: NativeCircuit, factor: int) -> NativeCircuit:
    """Run every pulse and entangler `factor` (an odd number) times as G (G† G)…, in native gates.

    Folding gate by gate keeps each angle in one place, so the shift rule still holds, and it
    stretches the idle times by the same factor.
    """
    gates = []
    for gate in circuit.gates:
        gates.append(gate)
        gates += _identity(gate) * (factor // 2)
    return replace(circuit, gates=tuple(gates))


def _identity(gate: Gate) -> list[Gate]:
    """G† G, with the noise of two Gs."""
    if gate.name == "rz":
        return []
    if gate.name in ("rx", "ry"):  # a pulse's error does not depend on its angle
        gate = Gate("sx", gate.wires)
    if gate.name in _SELF_INVERSE:
        return [gate, gate]
    flip = [Gate("rz", (wire,), pi) for wire in gate.wires]
    # Z G Z = G† for a turn about X, XX or XX + YY. For ZZ, G† = G·ZZ.
    return [gate, *flip, gate] if gate.name == "rzz" else [flip[0], gate, flip[0], gate]
