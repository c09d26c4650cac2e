"""The noisy outcome distribution of a circuit that was compiled elsewhere."""

from collections.abc import Iterator

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction

from hwqnn.arrays import Floats
from hwqnn.compiler.native import NativeCircuit
from hwqnn.compiler.wiring import Wiring
from hwqnn.devices.calibration import part_name
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.model.gates import Gate
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused

_NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0, "ps": 1e-3}
_MAX_BITS = 20


class DeadPart(InputError):
    """A circuit runs on a qubit or a coupler that the calibration calls dead."""


def noisy_probabilities(
    native_circuit: QuantumCircuit, device: Device, noise_scale: float = 1.0, idle: bool = True
) -> Floats:
    """The exact outcome distribution of a native circuit under a device's noise.

    P(b) = Σₛ ⟨s|ρ|s⟩ ∏ᵢ P(read bᵢ | sᵢ), where ρ is the state after every gate and wait with its noise.

    Args:
        native_circuit: In the device's gates, with the vendor's labels as qubit indices. Without
            measurements, it is measured on every qubit that it uses, the lowest first.
        device: A device with a chip. Its own noise counts, such as that of `Device.typical`.
        noise_scale: Multiplies gate errors, readout errors, 1/T1 and 1/T2.
        idle: Whether qubits decay while they wait.

    Returns:
        The probability of each outcome, indexed as in Qiskit: classical bit 0 is the lowest.

    Example:
        >>> import hwqnn
        >>> from qiskit import QuantumCircuit
        >>> circuit = QuantumCircuit(2)
        >>> _ = circuit.x(0), circuit.cx(0, 1)
        >>> hwqnn.noisy_probabilities(circuit, hwqnn.load_device("fake_manila")).round(1)
        array([0. , 0. , 0.1, 0.9])
    """
    circuit, places, bits = read_native(native_circuit, device)
    if bits > _MAX_BITS:
        raise InputError(
            f"The circuit has {bits} outcome bits; expected 1 to {_MAX_BITS}. noisy_marginals takes more."
        )
    fused = Fused(circuit, device.calibration, [device.noise.scaled(noise_scale)], idle=idle)
    joint = DensityEngine(fused).distribution(np.empty((1, 0)))[0]
    outcomes = (np.arange(len(joint))[:, None] >> np.arange(len(places)) & 1) @ (1 << np.array(places))
    return np.bincount(outcomes, joint, minlength=1 << bits).astype(np.float64)


def read_native(circuit: QuantumCircuit, device: Device) -> tuple[NativeCircuit, list[int], int]:
    """A Qiskit circuit as native gates, the classical bit of each read-out, and the number of bits."""
    if not isinstance(circuit, QuantumCircuit):
        raise InputError(f"Expected a Qiskit circuit, and got a {type(circuit).__name__}.")
    if not isinstance(device, Device):
        raise InputError(f"Expected a device, and got a {type(device).__name__}. Pass load_device(…).")
    if not device.has_chip:
        raise InputError(f"{device.name} has no calibrated gates. Use a calibrated device, or Twin.")
    gates, measured = _read(circuit, device)
    active = {wire for gate in gates if gate.name not in ("barrier", "delay") for wire in gate.wires}
    bits = circuit.num_clbits if measured else len(active)
    if not bits:
        raise InputError("The circuit has no gates and no measurements.")
    measured = measured or dict(enumerate(sorted(active)))
    active |= set(measured.values())
    for qubit in sorted(active):
        if qubit not in device.calibration.qubit or not device.calibration.qubit[qubit].usable:
            error = DeadPart if qubit in device.calibration.qubit else InputError
            raise error(f"The circuit uses qubit {qubit}, which is dead or absent on {device.name}.")
    gates = [gate._replace(wires=on) for gate in gates if (on := tuple(w for w in gate.wires if w in active))]
    return Wiring.compact(gates, list(measured.values()), 0).circuit, list(measured), bits


def _read(circuit: QuantumCircuit, device: Device) -> tuple[list[Gate], dict[int, int]]:
    """The gates, and the qubit that each classical bit measures."""
    if circuit.parameters:
        raise InputError(
            f"The circuit's parameter {circuit.parameters[0].name} has no value. Assign it first."
        )
    gates: list[Gate] = []
    measured: dict[int, int] = {}
    started: set[int] = set()
    finished: set[int] = set()
    for instruction in circuit.data:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
        again = finished.intersection(qubits)
        if again and instruction.name not in ("barrier", "delay"):
            raise InputError(f"Qubit {min(again)} is used after its measurement. Measure at the end only.")
        if instruction.name == "measure":
            measured[circuit.find_bit(instruction.clbits[0]).index] = qubits[0]
            finished.add(qubits[0])
        elif not again and not (instruction.name == "reset" and qubits[0] not in started):
            gates += _native(instruction, qubits, device)
            if instruction.name not in ("barrier", "delay"):
                started.update(qubits)
    return gates, measured


def _native(instruction: CircuitInstruction, qubits: tuple[int, ...], device: Device) -> Iterator[Gate]:
    name, angles = instruction.name, instruction.params
    coupler = device.calibration.coupler.get((qubits[0], qubits[1])) if len(qubits) == 2 else None
    if name in ("rz", "sx", "x", "rx", "id", "barrier"):
        yield Gate(name, qubits, float(angles[0]) if angles else None)
    elif name == "r":
        turn, phase = map(float, angles)
        yield from (Gate("rz", qubits, -phase), Gate("rx", qubits, turn), Gate("rz", qubits, phase))
    elif name == "delay" and instruction.operation.unit in _NANOSECONDS:
        yield Gate(name, qubits, angles[0] * _NANOSECONDS[instruction.operation.unit])
    elif name == "delay":
        raise InputError("The circuit has a delay in dt. Give it in seconds, or leave scheduling to hwqnn.")
    elif coupler and (name == coupler.gate or (name, coupler.gate) == ("rzz", "cz")):
        # A partial turn, such as a Heron's fractional rzz, is given the error of the full one.
        yield Gate(name, qubits, float(angles[0]) if angles else None)
    elif any(
        not c.usable and c.gate == name and {*c.qubits} == {*qubits} for c in device.calibration.couplers
    ):
        raise DeadPart(
            f"{part_name(*sorted(qubits))} is dead in the calibration of {device.name}. Use a calibration in "
            "which it works, or other qubits."
        )
    else:
        raise InputError(
            f"{device.name} has no working, calibrated {name!r} on qubits {list(qubits)}. "
            "Transpile the circuit for this device first."
        )
