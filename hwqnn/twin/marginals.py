"""Each measured bit of a circuit that was compiled elsewhere, however wide."""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit

from hwqnn.arrays import Floats
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device
from hwqnn.devices.noise import Noise
from hwqnn.twin.pieces import pieces
from hwqnn.twin.probabilities import read_native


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
    return _marginals(native, places, bits, device, [device.noise], idle)[0]


def marginals_under(circuit: QuantumCircuit, device: Device, noises: Sequence[Noise]) -> Floats:
    """The same for each of `noises`, of shape (noises, bits). The first has every term of the others."""
    return _marginals(*read_native(circuit, device), device, noises, True)


def _marginals(
    native: NativeCircuit, places: list[int], bits: int, device: Device, noises: Sequence[Noise], idle: bool
) -> Floats:
    marginals = np.zeros((len(noises), bits))
    for piece in pieces(native, device.calibration, noises[0], idle=idle):
        marginals[:, [places[bit] for bit in piece.bits]] = piece.outputs(noises)
    return marginals
