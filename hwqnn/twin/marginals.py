"""Each measured bit of a wide circuit, from a window of the qubits around it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, pi

import numpy as np
from qiskit import QuantumCircuit

from hwqnn.arrays import Floats, generator
from hwqnn.compiler.native import NativeCircuit
from hwqnn.compiler.wiring import Wiring
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device
from hwqnn.devices.noise import Noise
from hwqnn.errors import InputError
from hwqnn.model.gates import Gate
from hwqnn.twin.engines.density import MAX_WIDTH, DensityEngine
from hwqnn.twin.engines.fusion import CUT, Fused
from hwqnn.twin.engines.timeline import SHARED_WAIT, light_cone, timed
from hwqnn.twin.probabilities import read_native

_WHOLE_QUBITS = 5  # up to here one pass over everything is cheaper than a window for each bit
_RADII = (2, 3, 4, 5, inf)
_TRIALS = 3
# How far the qubits outside a window could move its output.
_SETTLED = 1e-3  # good enough: the shot noise of 250,000 shots
_TOLERATED = 1e-2  # the most that is accepted: that of 2,500
_MOST_WORK = 2e9  # a few seconds


def noisy_marginals(circuit: QuantumCircuit, device: Device, *, idle: bool = True) -> Floats:
    """P(1) of each measured bit of a native circuit under a device's noise, for wide shallow circuits too.

    Each bit is simulated on the qubits near it, with the whole circuit's timing. The window grows until
    it holds the bit's whole light cone, or until random rotations at every gate that crosses its edge
    move the result by under 0.001. If no window that can be simulated gets under 0.01, it is an error.

    Args:
        circuit: In the device's gates, with the vendor's labels as qubit indices. Without
            measurements, it is measured on every qubit that it uses, the lowest first.
        device: A device with a chip. Its own noise counts, such as that from `learn_noise`.
        idle: Whether qubits decay while they wait.

    Returns:
        P(1) of each classical bit, bit 0 first. It is 0 for one that nothing is measured into.

    Example:
        >>> import hwqnn
        >>> from qiskit import QuantumCircuit
        >>> circuit = QuantumCircuit(2, 2)
        >>> _ = circuit.x(1), circuit.measure([0, 1], [0, 1])
        >>> hwqnn.noisy_marginals(circuit, hwqnn.load_device("fake_manila")).round(1)
        array([0., 1.])
    """
    native, places, bits = read_native(circuit, device)
    engines = windows(native, device.calibration, device.noise, idle=idle)
    marginals = np.zeros(bits)
    marginals[places] = np.hstack([e.outputs(np.zeros((1, e.fused.circuit.slots)))[0] for e in engines])
    return marginals


def windows(
    circuit: NativeCircuit, calibration: Calibration, noise: Noise, *, idle: bool = True
) -> list[DensityEngine]:
    """Engines whose outputs, one after another, are those of a circuit without slots.

    An engine's own slots stand for the gates that cross its window's edge, and belong at 0.
    """
    whole = timed(circuit, calibration, noise.terms.__contains__) if idle else circuit
    if len(circuit.qubits) <= _WHOLE_QUBITS:
        return [DensityEngine(Fused(whole, calibration, [noise], idle=False))]
    return [_window(whole, wire, calibration, noise) for wire in circuit.readout]


def _window(whole: NativeCircuit, wire: int, calibration: Calibration, noise: Noise) -> DensityEngine:
    cone = light_cone(whole.gates, [wire])
    pairs = {gate.wires for gate in cone if len(gate.wires) == 2}
    best, least = None, _TOLERATED
    for radius in _RADII:
        gates = light_cone(list(_inside(cone, _within(pairs, wire, radius))), [wire])
        slots = 1 + max((gate.slot for gate in gates if gate.slot is not None), default=-1)
        part = Wiring.compact(gates, [wire], slots).circuit
        part = replace(part, qubits=tuple(whole.qubits[own] for own in part.qubits))
        engine = DensityEngine(Fused(part, calibration, [noise], idle=False))
        if engine.width > MAX_WIDTH or engine.work > _MOST_WORK:
            break
        if not slots:
            return engine
        trials = generator(0, "edges").uniform(-pi, pi, (1 + _TRIALS, slots))
        trials[0] = 0
        doubt = float(np.ptp(engine.outputs(trials)))
        if doubt < _SETTLED:
            return engine
        if doubt < least:
            best, least = engine, doubt
    if best is None:
        raise InputError(
            f"Qubit {whole.qubits[wire]}'s outcome depends on more qubits at once than the {MAX_WIDTH} that "
            "can be simulated with noise. Use a shallower or narrower circuit."
        )
    return best


def _within(pairs: set[tuple[int, int]], wire: int, radius: float) -> set[int]:
    if radius == inf:
        return {wire}.union(*pairs)
    near = {wire}
    for _ in range(int(radius)):
        near = near.union(*(pair for pair in pairs if not near.isdisjoint(pair)))
    return near


def _inside(gates: Sequence[Gate], window: set[int]) -> Iterator[Gate]:
    """The gates in the window. One that crosses its edge becomes free rotations of the qubit inside."""
    slot = 0
    for gate in gates:
        if window.issuperset(gate.wires):
            yield gate
        elif not window.isdisjoint(gate.wires):
            inner = tuple(window.intersection(gate.wires))
            for name in ("rz",) if gate.name in ("cz", "rzz", SHARED_WAIT) else ("rz", CUT, "rz"):
                yield Gate(name, inner, 0.0, slot)
                slot += 1
