"""A model's rotations and CXs on numbered wires, and Qiskit's help in putting them on qubits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import pi
from typing import Any

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Measure, Parameter, ParameterExpression, ParameterVector
from qiskit.circuit.library import RZGate, SXGate, XGate, get_standard_gate_name_mapping
from qiskit.transpiler import CouplingMap, InstructionProperties, Target
from qiskit.transpiler.exceptions import TranspilerError

from hwqnn.compiler.native import NativeCircuit, side_by_side
from hwqnn.devices.calibration import Calibration
from hwqnn.errors import InputError
from hwqnn.model.gates import ROTATIONS, Gate
from hwqnn.model.model import Model


@dataclass(frozen=True, eq=False)
class Wiring:
    """`circuit.qubits` says where the wires came from: the model's qubits or, once routed, the device's."""

    circuit: NativeCircuit

    @classmethod
    def compact(cls, gates: Iterable[Gate], readout: Sequence[int], slots: int) -> "Wiring":
        """Number the wires in use from 0."""
        gates = list(gates)
        used = sorted({wire for gate in gates for wire in gate.wires} | set(readout))
        wire = {old: new for new, old in enumerate(used)}
        renumbered = tuple(gate._replace(wires=tuple(wire[w] for w in gate.wires)) for gate in gates)
        return cls(NativeCircuit(renumbered, tuple(used), tuple(wire[w] for w in readout), slots))

    @classmethod
    def of(cls, model: Model) -> "Wiring":
        """The model's own gates, without the qubits that it leaves idle."""
        return cls.compact(model.lowered.gates, model.readout, model.angle_map.slots)

    @property
    def wires(self) -> int:
        return len(self.circuit.qubits)

    @cached_property
    def pairs(self) -> Counter[tuple[int, int]]:
        """How many CXs join each pair of wires, the lower wire first."""
        return Counter((min(g.wires), max(g.wires)) for g in self.circuit.gates if len(g.wires) == 2)

    def fits(self, calibration: Calibration, qubits: Sequence[int]) -> bool:
        """Whether a usable coupler joins each of the `pairs`, with wire i on `qubits[i]`."""
        return all(
            (qubits[a], qubits[b]) in calibration.coupler or (qubits[b], qubits[a]) in calibration.coupler
            for a, b in self.pairs
        )

    def to_qiskit(self, gates: Iterable[Gate] | None = None) -> QuantumCircuit:
        """A measured circuit of these gates, or of `gates`, with a parameter for each slot."""
        source = self.circuit
        on_wires = NativeCircuit(tuple(gates or source.gates), tuple(range(self.wires)), source.readout, 0)
        return side_by_side([on_wires], [ParameterVector("angle", source.slots)], self.wires)


def read_gates(circuit: QuantumCircuit, qubits: Sequence[int]) -> tuple[list[Gate], list[int]]:
    """The gates and the measured qubits of a transpiled `to_qiskit` circuit, index i being `qubits[i]`."""
    gates = []
    measured = {}
    for instruction in circuit.data:
        wires = tuple(qubits[circuit.find_bit(qubit).index] for qubit in instruction.qubits)
        angle = instruction.params[0] if instruction.params else None
        if instruction.name == "measure":
            measured[circuit.find_bit(instruction.clbits[0]).index] = wires[0]
        elif isinstance(angle, ParameterExpression) and angle.parameters:
            (parameter,) = angle.parameters
            gates.append(Gate(instruction.name, wires, float(angle.bind({parameter: 0.0})), parameter.index))
        else:
            gates.append(Gate(instruction.name, wires, None if angle is None else float(angle)))
    return gates, [measured[bit] for bit in sorted(measured)]


def qiskit_placement(wiring: Wiring, calibration: Calibration, free: Sequence[int]) -> list[int]:
    """The qubit on which Qiskit starts each wire."""
    # Level 3 spends minutes on the ways to arrange a circuit's separate pieces.
    level = 3 if CouplingMap(wiring.pairs).is_connected() else 2
    target = _calibrated_target(calibration, free)
    layout = _transpile(wiring, target=target, optimization_level=level, seed_transpiler=0).layout
    return [free[index] for index in layout.initial_index_layout(filter_ancillas=True)]


def route(wiring: Wiring, calibration: Calibration, free: Sequence[int], start: Sequence[int]) -> Wiring:
    """Put wire i on `start[i]`, adding swaps through the `free` qubits where couplers are missing."""
    source = wiring.circuit
    if wiring.fits(calibration, start):
        return Wiring(NativeCircuit(source.gates, tuple(start), source.readout, source.slots))
    index = {qubit: position for position, qubit in enumerate(free)}
    couplings = CouplingMap(
        [(index[a], index[b]) for a, b in calibration.coupler if a in index and b in index]
    )
    for position in range(couplings.size(), len(free)):
        couplings.add_physical_qubit(position)
    couplings.make_symmetric()
    routed = _transpile(
        wiring,
        coupling_map=couplings,
        basis_gates=[*ROTATIONS, "cx"],
        initial_layout=[index[qubit] for qubit in start],
        optimization_level=1,
        seed_transpiler=0,
    )
    placed = Wiring.compact(*read_gates(routed, free), source.slots)
    if not placed.fits(calibration, placed.circuit.qubits):  # Qiskit takes no couplers to mean all
        raise _disconnected(wiring)
    return placed


def _transpile(wiring: Wiring, **options: object) -> QuantumCircuit:
    try:
        return transpile(wiring.to_qiskit(), **options)
    except TranspilerError:
        raise _disconnected(wiring) from None


def _disconnected(wiring: Wiring) -> InputError:
    return InputError(
        f"The model needs {wiring.wires} connected qubits, and working couplers do not join that many "
        "of the allowed ones. Lower model.qubits, or choose other qubits or another device."
    )


def _calibrated_target(calibration: Calibration, qubits: Sequence[int]) -> Target:
    """A target on which index i is `qubits[i]`, with the errors that Qiskit's layout passes read."""
    index = {qubit: position for position, qubit in enumerate(qubits)}
    parts = [calibration.qubit[qubit] for qubit in qubits]
    entanglers: dict[str, dict[tuple[int, int], Any]] = defaultdict(dict)
    # Qiskit cannot turn gates round on a chip that mixes kinds. For a layout, any one kind will do.
    mixed = len({coupler.gate for coupler in calibration.coupler.values()}) > 1
    for (first, second), coupler in calibration.coupler.items():
        if first in index and second in index:
            properties = InstructionProperties(error=coupler.error)
            entanglers["cx" if mixed else coupler.gate][index[first], index[second]] = properties
    return _target([part.gate_error for part in parts], [part.readout_error for part in parts], entanglers)


def gate_target(wires: int, gates: Mapping[tuple[int, int], str]) -> Target:
    """A target with the given gate on each ordered pair, and no errors."""
    entanglers: dict[str, dict[tuple[int, int], Any]] = defaultdict(dict)
    for pair, gate in gates.items():
        entanglers[gate][pair] = None
    # Any error above the free rz's makes Qiskit choose the fewest pulses.
    return _target([1e-3] * wires, [0.0] * wires, entanglers)


def _target(
    pulse_errors: list[float], readout_errors: list[float], entanglers: Mapping[str, Mapping[Any, Any]]
) -> Target:
    target = Target(num_qubits=len(pulse_errors))
    for operation, errors in (
        (RZGate(Parameter("angle")), [0.0] * len(pulse_errors)),
        (SXGate(), pulse_errors),
        (XGate(), pulse_errors),
        (Measure(), readout_errors),
    ):
        target.add_instruction(
            operation, {(i,): InstructionProperties(error=e) for i, e in enumerate(errors)}
        )
    for name, pairs in entanglers.items():
        gate = get_standard_gate_name_mapping()[name]
        target.add_instruction(type(gate)(pi / 2) if gate.params else gate, dict(pairs))
    return target
