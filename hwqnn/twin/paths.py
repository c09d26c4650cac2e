"""The rate of a circuit of any width, by sampling Pauli paths.

Over uniform angles, the slope of noisy against ideal outputs is the mean contraction of the paths
that lead back from the read-out's Z to the initial state. Angles that are multiples of π/2 have the
same second moments, and under them a path never branches, so each sampled path is also a setting
of the angles whose ideal output is exactly 0 or 1.
"""

from math import pi
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.calibration.record import Calibration
from hwqnn.compiler.native import NativeCircuit
from hwqnn.twin.fusion import fuse
from hwqnn.twin.schedule import BLOCK, GROW, schedule
from hwqnn.twin.transfer import gate_matrix

_Z = 3
_TURNS = np.array([gate_matrix("rz", quarter * pi / 2) for quarter in range(4)])
_TURNED, _TURN_SIGN = np.abs(_TURNS).argmax(axis=2).astype(np.uint8), _TURNS.sum(axis=2)


class Paths(NamedTuple):
    """Empty when no path reached the start: the model's output is then all but constant."""

    contraction: Floats
    angles: Floats  # (paths, slots)
    outputs: Floats | None  # ideal; None if a fixed gate is not a Clifford


def sample_paths(
    circuit: NativeCircuit, calibration: Calibration | None, wire: int, count: int, rng: np.random.Generator
) -> Paths:
    """Walk `count` paths back from `wire` together, replacing those that die by copies of the others."""
    ideal, noisy = fuse(circuit, None), fuse(circuit, calibration)
    paulis = np.zeros((len(circuit.qubits) + 1, count), dtype=np.uint8)
    quarters = rng.integers(4, size=(circuit.slots, count), dtype=np.uint8)
    paulis[wire] = _Z
    signs, contraction, clifford = np.ones(count), np.ones(count), True

    def back_through(clean: Floats, real: Floats, held: np.ndarray) -> np.ndarray:
        nonlocal signs, contraction, clifford
        if np.count_nonzero(clean) == len(clean):
            before = np.abs(clean).argmax(axis=1)[held]
        else:
            clifford = False
            before = (rng.random(count)[:, None] > (clean**2).cumsum(axis=1)[held, :-1]).sum(axis=1)
        entry = held * len(clean) + before
        signs *= np.sign(clean).ravel()[entry]
        contraction *= np.divide(real, clean, out=np.zeros_like(real), where=clean != 0).ravel()[entry]
        return before

    for kind, subject, _ in reversed(schedule([block.wires for block in ideal], circuit.readout)):
        if kind == BLOCK:
            a, b = ideal[subject].wires
            pair = back_through(ideal[subject].entangler, noisy[subject].entangler, 4 * paulis[a] + paulis[b])
            for at, held, clean, real in zip(
                (a, b), divmod(pair, 4), ideal[subject].runs, noisy[subject].runs, strict=True
            ):
                for index, slot in reversed(list(enumerate(clean.slots, 1))):
                    held = back_through(clean.fixed[index], real.fixed[index], held)
                    quarters[slot] = rng.integers(4, size=count, dtype=np.uint8)
                    signs *= _TURN_SIGN[quarters[slot], held]
                    held = _TURNED[quarters[slot], held]
                paulis[at] = back_through(clean.fixed[0], real.fixed[0], held)
        elif kind == GROW:
            alive = np.flatnonzero(paulis[subject] % _Z == 0)  # |0⟩ holds only I and Z
            if not len(alive):
                return Paths(np.empty(0), np.empty((0, circuit.slots)), None)
            chosen = np.resize(rng.permutation(alive), count)
            paulis, quarters = paulis.take(chosen, axis=1), quarters.take(chosen, axis=1)
            signs, contraction = signs[chosen], contraction[chosen]
    return Paths(contraction, quarters.T * (pi / 2), (1 - signs) / 2 if clifford else None)
