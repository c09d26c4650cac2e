"""The noiseless engine: a state vector, differentiated by the adjoint method.

A CX only relabels basis states, linearly over GF(2), so it costs nothing: each wire keeps the bits
that flip it and the bits whose parity reads it. The imaginary part is one more index bit, present
only if needed. Every rotation is then the same real turn of pairs of amplitudes.
"""

from math import cos, sin
from typing import Any

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.compiler.native import NativeCircuit
from hwqnn.errors import InputError
from hwqnn.twin.engines.engine import StateEngine
from hwqnn.twin.engines.lanes import (
    LANES,
    advance,
    aligned,
    kernel,
    load_turns,
    parity,
    spread,
    step,
    store_rows,
)

MAX_WIDTH = 22


class VectorEngine(StateEngine):
    """For a circuit of rx, ry, rz and cx."""

    terms_per_slot = 1

    def __init__(self, circuit: NativeCircuit) -> None:
        self.width, self._slots = len(circuit.qubits), circuit.slots
        if self.width > MAX_WIDTH:
            raise InputError(f"A state vector of {self.width} qubits is past the limit of {MAX_WIDTH}.")
        flips = [1 << wire for wire in range(self.width)]
        reads = flips.copy()
        imaginary = 1 << self.width
        rotations, fixed = [], []
        for name, wires, offset, slot in circuit.gates:
            wire = wires[0]
            if name == "cx":
                reads[wires[1]] ^= reads[wire]
                flips[wire] ^= flips[wires[1]]
                continue
            flip, read, negated = {
                "ry": (flips[wire], reads[wire], 0),
                "rz": (imaginary, reads[wire] | imaginary, 1),
                "rx": (flips[wire] | imaginary, imaginary, 1),
            }[name]
            rotations.append((flip, 1 << flip.bit_length() - 1, read, negated, -1 if slot is None else slot))
            fixed.append((cos((offset or 0.0) / 2), sin((offset or 0.0) / 2)))
        self._rotations = np.array(rotations, dtype=np.int64).reshape(-1, 5)
        self._fixed = np.array(fixed).reshape(-1, 2)
        self._size = imaginary << any(flip & imaginary for flip, *_ in rotations)
        self.picks = np.array([reads[wire] for wire in circuit.readout])
        self.work = len(rotations) * self._size // 4 + 40 * circuit.slots

    def _registers(self, differentiate: bool) -> int:
        return 8 + 3 * self._slots + (1 + differentiate) * self._size

    def _simulate(
        self, members: Ints, picks: Ints, angles: Floats, outputs: Floats, terms: Floats, memory: Floats
    ) -> None:
        _simulate(self._rotations, self._fixed, self._size, picks, angles, outputs, terms, memory)


@step
def _half_turn(rotation: Any, fixed: Any, turns: Any, sines: Any) -> Any:
    """Return the cosine, and put in `sines` the sine for an even and for an odd index."""
    cosine, sine, slot = spread(fixed[0]), spread(fixed[1]), rotation[4]
    if slot >= 0:
        c, s = turns[2 * slot], turns[2 * slot + 1]
        cosine, sine = cosine * c - sine * s, sine * c + cosine * s
    sines[rotation[3]], sines[1 - rotation[3]] = sine, spread(0.0) - sine
    return cosine


@step
def _evolve(rotations: Any, fixed: Any, size: int, turns: Any, sines: Any, state: Any) -> None:
    for index in range(size):
        state[index] = spread(1.0 if index == 0 else 0.0)
    for at in range(len(rotations)):
        flip, pivot, read = rotations[at, 0], rotations[at, 1], rotations[at, 2]
        cosine = _half_turn(rotations[at], fixed[at], turns, sines)
        for pair in range(size // 2):
            i = 2 * pair - (pair & (pivot - 1))
            sine, u, v = sines[parity(i & read)], state[i], state[i ^ flip]
            state[i], state[i ^ flip] = cosine * u - sine * v, cosine * v + sine * u


@step
def _rewind(rotations: Any, fixed: Any, size: int, turns: Any, sines: Any, state: Any, slopes: Any) -> None:
    """Undo each rotation on the state and on the observable times the state, which lies behind it."""
    pulled, signs = advance(state, size), advance(sines, 2)
    for at in range(len(rotations) - 1, -1, -1):
        flip, pivot, read = rotations[at, 0], rotations[at, 1], rotations[at, 2]
        cosine, slope = _half_turn(rotations[at], fixed[at], turns, sines), spread(0.0)
        signs[rotations[at, 3]], signs[1 - rotations[at, 3]] = spread(1.0), spread(-1.0)
        for pair in range(size // 2):
            i = 2 * pair - (pair & (pivot - 1))
            odd = parity(i & read)
            sine, u, v, p, q = sines[odd], state[i], state[i ^ flip], pulled[i], pulled[i ^ flip]
            slope = slope + signs[odd] * (q * u - p * v)
            state[i], state[i ^ flip] = cosine * u + sine * v, cosine * v - sine * u
            pulled[i], pulled[i ^ flip] = cosine * p + sine * q, cosine * q - sine * p
        if rotations[at, 4] >= 0:
            slopes[rotations[at, 4]] = slope


@kernel
def _simulate(
    rotations: Any, fixed: Any, size: int, picks: Any, angles: Any, outputs: Any, terms: Any, memory: Any
) -> None:
    small = aligned(memory)
    turns = advance(small, 8)
    slopes = advance(turns, 2 * angles.shape[1])
    state = advance(slopes, angles.shape[1])
    for row in range(0, len(angles), LANES):
        load_turns(turns, angles, row, 0.5)
        for column, pick in enumerate(picks):
            if column == 0 or terms.shape[1]:
                _evolve(rotations, fixed, size, turns, small, state)
            total = spread(0.0)
            for index in range(size):
                kept = spread(float(parity(index & pick))) * state[index]
                total = total + kept * kept
                if terms.shape[1]:
                    state[size + index] = kept
            small[0] = total
            store_rows(outputs, row, column, small)
            if terms.shape[1]:
                _rewind(rotations, fixed, size, turns, small, state, slopes)
                store_rows(terms, row, column, slopes)
