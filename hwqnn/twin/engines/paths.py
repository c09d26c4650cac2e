"""Angles at which a circuit of any size has known outputs, by sampling Pauli paths.

At angles that are multiples of π/2, the path that leads back from a read-out's Z never branches. So each one
that reaches the initial state is a setting of the angles whose ideal output is exactly 0 or 1.
"""

from math import cos, pi
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.noise import CALIBRATED, Noise
from hwqnn.twin.engines.fusion import Block, Fused
from hwqnn.twin.engines.schedule import BLOCK, GROW, schedule
from hwqnn.twin.engines.transfer import gate_matrix

_Z = 3
_TURNS = np.array([gate_matrix("rz", quarter * pi / 2) for quarter in range(4)])
_TURNED, _TURN_SIGN = np.abs(_TURNS).argmax(axis=2).astype(np.uint8), _TURNS.sum(axis=2)
_TURNED_BY_ZZ = gate_matrix("rzz", pi).diagonal() < 0


class Paths(NamedTuple):
    """Empty when no path reached the start: the model's output is then all but constant."""

    contraction: Floats
    angles: Floats  # (paths, slots)
    outputs: Floats | None  # ideal; None if a fixed gate is not a Clifford


def sample_paths(
    circuit: NativeCircuit,
    calibration: Calibration | None,
    wire: int,
    count: int,
    rng: np.random.Generator,
    *,
    noise: Noise = CALIBRATED,
) -> Paths:
    """Walk `count` paths back from Z on `wire`, replacing those that die by others."""
    quarters = rng.integers(4, size=(circuit.slots, count), dtype=np.uint8)
    walk = _Walk(circuit, wire, quarters, rng, sampling=True)
    contraction, outputs = walk.through(Fused(circuit, calibration, [noise]))
    return Paths(contraction, walk.quarters.T[: len(contraction)] * (pi / 2), outputs)


def follow_paths(circuit: NativeCircuit, calibration: Calibration | None, angles: Floats) -> Paths:
    """Each read-out's path, as calibrated, at angles that are multiples of π/2.

    The contractions and outputs are (rows, read-outs). A path that dies has the output 1/2.
    """
    readouts = len(circuit.readout)
    quarters = (np.rint(angles.T / (pi / 2)) % 4).astype(np.uint8).repeat(readouts, axis=1)
    walk = _Walk(circuit, np.tile(circuit.readout, len(angles)), quarters, np.random.default_rng(0), False)
    contraction, outputs = walk.through(Fused(circuit, calibration))
    return Paths(
        contraction.reshape(-1, readouts), angles, None if outputs is None else outputs.reshape(-1, readouts)
    )


class _Walk:
    """Paths lie along the last axis of each array."""

    def __init__(
        self,
        circuit: NativeCircuit,
        wire: int | Ints,
        quarters: np.ndarray,
        rng: np.random.Generator,
        sampling: bool,
    ) -> None:
        self._circuit, self.quarters, self._rng, self._sampling = circuit, quarters, rng, sampling
        self._count = quarters.shape[1]
        self._paulis = np.zeros((len(circuit.qubits) + 1, self._count), dtype=np.uint8)
        self._paulis[wire, np.arange(self._count)] = _Z
        self._signs, self._contraction, self._clifford = np.ones(self._count), np.ones(self._count), True

    def through(self, fused: Fused) -> tuple[Floats, Floats | None]:
        """Each path's contraction and ideal output."""
        blocks = fused.blocks
        constants = fused.constants(np.stack([0 * fused.values[0], fused.values[0]]))  # ideal, and noisy
        couplings = constants[1, -2 * len(blocks) :].reshape(-1, 2)
        rows = constants[:, : -couplings.size].reshape(2, -1, 3, 4)
        stretches = np.insert(rows, 0, [1, 0, 0, 0], axis=2)
        runs = np.split(stretches.swapaxes(0, 1), np.cumsum([len(run.stretches) for run in fused.runs]))
        for kind, subject, _ in reversed(schedule([block.wires for block in blocks], self._circuit.readout)):
            if kind == BLOCK:
                self._block(blocks[subject], runs[2 * subject : 2 * subject + 2], *couplings[subject])
            elif kind == GROW and not self._sampling:
                self._signs *= self._paulis[subject] % _Z == 0
            elif kind == GROW and not self._resample(subject):
                return np.empty(0), None
        outputs = (1 - self._signs) / 2 if self._clifford else None
        return self._contraction, outputs

    def _block(self, block: Block, runs: list[Floats], spared: float, angle: float) -> None:
        """Each of the two `runs` holds, for each stretch, its ideal and its noisy matrix."""
        a, b = block.wires
        noisy = block.clifford * spared * np.where(_TURNED_BY_ZZ, cos(angle), 1)[:, None]
        noisy[0, 0] = 1
        pair = self._fixed(block.clifford, noisy, 4 * self._paulis[a] + self._paulis[b])
        for wire, held, run, stretches in zip(block.wires, divmod(pair, 4), block.runs, runs, strict=True):
            for index, slot in reversed(list(enumerate(run.slots, 1))):
                held = self._fixed(stretches[index, 0], stretches[index, 1], held)
                if self._sampling:  # afresh, so that copies of one path part ways
                    self.quarters[slot] = self._rng.integers(4, size=self._count, dtype=np.uint8)
                self._signs *= _TURN_SIGN[self.quarters[slot], held]
                held = _TURNED[self.quarters[slot], held]
            self._paulis[wire] = self._fixed(stretches[0, 0], stretches[0, 1], held)

    def _fixed(self, clean: Floats, real: Floats, held: np.ndarray) -> np.ndarray:
        if np.count_nonzero(clean) == len(clean):
            before = np.abs(clean).argmax(axis=1)[held]
        else:
            self._clifford = False
            before = (self._rng.random((self._count, 1)) > (clean**2).cumsum(axis=1)[held, :-1]).sum(axis=1)
        entry = held * len(clean) + before
        self._signs *= np.sign(clean).ravel()[entry]
        self._contraction *= np.divide(real, clean, out=np.zeros_like(real), where=clean != 0).ravel()[entry]
        return before

    def _resample(self, wire: int) -> bool:
        """At its start a qubit is |0⟩, which holds only I and Z. False if no path survives that."""
        alive = np.flatnonzero(self._paulis[wire] % _Z == 0)
        if len(alive):
            chosen = np.resize(self._rng.permutation(alive), self._count)
            self._paulis = self._paulis.take(chosen, axis=1)
            self.quarters = self.quarters.take(chosen, axis=1)
            self._signs, self._contraction = self._signs[chosen], self._contraction[chosen]
        return len(alive) > 0
