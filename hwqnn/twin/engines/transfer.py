"""Gates and noise as real matrices that act on the Pauli components (I, X, Y, Z) of a state."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping

from hwqnn.arrays import Floats
from hwqnn.devices import noise
from hwqnn.twin.engines.lanes import kernel

_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_PAULI_PAIRS = np.array([np.kron(second, first) for first in _PAULIS for second in _PAULIS])
_GATES = get_standard_gate_name_mapping()
_UNIT = np.eye(4)

# A row of `values` is one device: its noise scale, a 0 for the terms that it lacks, and then its terms.
SCALE, ABSENT = 0, 1


class Part(NamedTuple):
    """A qubit's calibrated figures, and the columns of `values` that hold its own factors."""

    t1_us: float
    t2_us: float
    gate_error: float
    gate_ns: float
    misread_0: float
    misread_1: float
    factors: tuple[int, ...]  # relaxation, dephasing, pulse, misread_0, misread_1


class Idling(NamedTuple):
    """A qubit relaxes, and with probability `chance` turns about Z by `radians` × a column of `values`."""

    wire: int
    nanoseconds: float = 0.0
    column: int = ABSENT
    radians: float = 0.0
    chance: float = 1.0


class Coupling(NamedTuple):
    """Two qubits are depolarized up to `error`, and turn about ZZ by `radians` × a column of `values`."""

    first: int
    second: int
    column: int = ABSENT
    radians: float = 0.0
    nanoseconds: float = 0.0
    error: float = 0.0
    factor: int = ABSENT


@lru_cache(maxsize=4096)
def gate_matrix(name: str, angle: float | None = None) -> Floats:
    """For two qubits, component 4·i + j is Pauli i on the gate's first qubit and j on its second."""
    gate = _GATES[name]
    unitary = (gate if angle is None else type(gate)(angle)).to_matrix()
    basis = _PAULIS if len(unitary) == 2 else _PAULI_PAIRS
    matrix = np.einsum("iab,jba->ij", basis, unitary @ basis @ unitary.conj().T).real / len(unitary)
    # Exact zeros and ones let a Clifford gate be recognized as one.
    return np.where(np.abs(matrix - matrix.round()) < 1e-14, matrix.round(), matrix)


def depolarizing_rate(error: Floats, trace: Floats, size: int) -> Floats:
    """The p that, followed by relaxation, gives a gate on n qubits the average infidelity `error`.

    With N = `size` = 2ⁿ, the relaxation's average fidelity is F = (`trace`/N + 1)/(N + 1), for the trace
    of its matrix. Then p = N(error − (1 − F)) / (N·F − 1).
    """
    fidelity = (trace / size + 1) / (size + 1)
    excess = np.minimum(error, size / (size + 1)) - (1 - fidelity)
    rate = size * np.maximum(excess, 0) / np.maximum(size * fidelity - 1, 1e-300)
    return np.minimum(rate, size**2 / (size**2 - 1))


class Channels:
    """All of a circuit's noise, for many devices at once.

    A one-qubit channel is five numbers (a, b, kept, shift, c): X becomes a·X − b·Y, Y becomes b·X + c·Y, and
    Z becomes kept·Z + shift. They are listed as each wire's readout, each wire's pulse, and then the
    `idlings`.
    """

    def __init__(self, parts: list[Part], idlings: list[Idling], couplings: list[Coupling]) -> None:
        self._parts = [np.array(column) for column in zip(*parts, strict=True)]
        self._idlings = [np.array(column) for column in zip(*idlings, Idling(0), strict=True)]
        self._couplings = [np.array(column) for column in zip(*couplings, strict=True)]
        self.count = 2 * len(parts) + len(self._idlings[0])

    def __call__(self, values: Floats) -> tuple[Floats, Floats]:
        """The one-qubit channels (devices, channels, 5), and each coupling's (1 − p, ZZ angle)."""
        t1_us, t2_us, pulse_error, pulse_ns, misread_0, misread_1, factors = self._parts
        scale = values[:, SCALE, None]
        own = np.exp(values[:, factors.T]).swapaxes(0, 1)
        rates = np.stack(noise.decay_rates(t1_us, t2_us, scale, own[0], own[1])) / -1000
        wires = len(t1_us)

        wire, nanoseconds, column, radians, chance = self._idlings
        channels = np.zeros((5, len(values), 2 * wires + len(wire)))
        readouts = channels[..., :wires]
        pulses = channels[..., wires : 2 * wires]
        idlings = channels[..., 2 * wires :]
        kept, coherent = np.exp(rates[..., wire] * nanoseconds)
        angle = values[:, column] * radians
        idlings[0] = coherent * (1 - chance + chance * np.cos(angle))
        idlings[1] = coherent * chance * np.sin(angle)
        idlings[2:4] = kept, 1 - kept

        zero, one = noise.misread(misread_0, scale, own[3]), noise.misread(misread_1, scale, own[4])
        readouts[0] = 1
        readouts[2:4] = 1 - zero - one, one - zero

        kept, coherent = np.exp(rates * pulse_ns)
        error = noise.gate_error(pulse_error, scale * own[2], 0.5)
        spared = 1 - depolarizing_rate(error, 1 + kept + 2 * coherent, 2)
        pulses[0] = spared * coherent
        pulses[2:4] = spared * kept, 1 - kept
        channels[4] = channels[0]

        first, second, column, radians, nanoseconds, coupler_error, factor = self._couplings
        kept, coherent = np.exp(rates[..., [first, second]] * nanoseconds)
        error = noise.gate_error(coupler_error, scale * np.exp(values[:, factor]), 0.75)
        spared = 1 - depolarizing_rate(error, (1 + kept + 2 * coherent).prod(axis=1), 4)
        couplings = np.stack([spared, values[:, column] * radians], axis=-1)
        return np.ascontiguousarray(channels.transpose(1, 2, 0)), couplings


def pauli_twirled(products: Floats) -> Floats:
    """Channels from the stretches that `multiply` gave. A mean over Paulis leaves only the diagonal."""
    rows = products.reshape(len(products), -1, 3, 4)
    x, y, z = rows[..., 0, 1], rows[..., 1, 2], rows[..., 2, 3]
    return np.stack([x, np.zeros_like(x), z, np.zeros_like(x), y], axis=-1)


@kernel
def multiply(steps: Any, starts: Any, gates: Any, channels: Any, products: Any) -> None:
    """For each device, rows X, Y and Z of each stretch's matrix. Step s is channel s, or gate −1 − s."""
    for device in range(len(products)):
        for stretch in range(len(starts) - 1):
            for j in range(4):
                i, x, y, z = _UNIT[j, 0], _UNIT[j, 1], _UNIT[j, 2], _UNIT[j, 3]
                for at in range(starts[stretch], starts[stretch + 1]):
                    if steps[at] >= 0:
                        c = channels[device, steps[at]]
                        x, y, z = c[0] * x - c[1] * y, c[1] * x + c[4] * y, c[2] * z + c[3] * i
                    else:
                        g = gates[-1 - steps[at]]
                        x, y, z = (
                            g[1, 1] * x + g[1, 2] * y + g[1, 3] * z,
                            g[2, 1] * x + g[2, 2] * y + g[2, 3] * z,
                            g[3, 1] * x + g[3, 2] * y + g[3, 3] * z,
                        )
                at = 12 * stretch + j
                products[device, at], products[device, at + 4], products[device, at + 8] = x, y, z
