"""Fuses a native circuit and its noise into blocks: a run of one-qubit work on two wires, then a Clifford.

The blocks depend on the circuit alone. A device only fills in a row of numbers, so many are cheap.
"""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import inf, pi
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.compiler.native import MERGED, TWIRL_PULSE, TWIRLED_READOUT, NativeCircuit
from hwqnn.compiler.suppressed import as_run
from hwqnn.devices.belief import FACTORS, Term
from hwqnn.devices.calibration import Calibration, Qubit
from hwqnn.devices.noise import CALIBRATED, Noise
from hwqnn.errors import InputError
from hwqnn.model.gates import Gate
from hwqnn.twin.engines.timeline import SHARED_WAIT, light_cone, timed
from hwqnn.twin.engines.transfer import (
    ABSENT,
    Channels,
    Coupling,
    Idling,
    Part,
    gate_matrix,
    multiply,
    pauli_twirled,
)

# A noiseless rotation about Y that stands for an entangler with a qubit that is not simulated.
CUT = "cut"
# The fixed gates that turn a rotation about Z into one about another axis.
_AXIS_CHANGE = {"rz": (), "rx": ("h", "h"), "ry": ("sx", "sxdg")}
_OVER_ROTATIONS = {"sx": 1.0, "rx": 1.0, "x": 2.0, TWIRL_PULSE: 1.0}
_RADIANS = 2e-6 * pi  # in a kilohertz nanosecond
_PERFECT = Qubit(0, inf, inf, 0.0, 0.0, 0.0, 0.0, 0.0)
_NO_GATE = np.eye(16)


@dataclass
class Run:
    """stretches[0], RZ(angles[slots[0]]), stretches[1], … in time order.

    A stretch is a list of steps. A tuple of steps in it is averaged over the Paulis around it.
    """

    stretches: list[list[int | tuple[int, ...]]] = field(default_factory=lambda: [[]])
    slots: list[int] = field(default_factory=list)


class Block(NamedTuple):
    wires: tuple[int, ...]
    runs: tuple[Run, ...]
    clifford: Floats  # 16 × 16, with one entry a column
    coupling: Coupling  # the noise after it


class Fused:
    """A circuit's blocks in time order, under the terms that any of the `noises` has.

    The last blocks hold the read-outs' final runs, in pairs; wire −1 partners an odd one out.

    Args:
        circuit: A native circuit.
        calibration: Its chip, or None for no noise.
        noises: The devices to simulate.
        idle: Whether to add the waits between gates.
        beside: The qubits on which other circuits run at the same time.
    """

    def __init__(
        self,
        circuit: NativeCircuit,
        calibration: Calibration | None,
        noises: Sequence[Noise] = (CALIBRATED,),
        *,
        idle: bool = True,
        beside: Collection[int] = (),
    ) -> None:
        self.circuit, self._calibration, self._noises = circuit, calibration, noises
        self._own_terms = [noise.terms for noise in noises if noise.terms]
        self._asked: dict[Term, bool] = {}  # whether a noise has each term that would change the blocks
        self.blocks: list[Block] = []
        self.terms: dict[Term, int] = {}  # with their columns in `values`
        self._gates: dict[tuple[str, float | None], int] = {}
        self._idlings: dict[Idling, int] = {}
        self._runs = {wire: Run() for wire in range(-1, len(circuit.qubits))}
        self._between_paulis: dict[int, list[int]] = {}  # the steps since the last, on each twirled wire
        self._twirled_readouts: set[int] = set()
        self._busy_neighbours: dict[int, set[int]] = {qubit: set() for qubit in circuit.qubits}
        for coupler in calibration.couplers if calibration and beside and self._own_terms else ():
            for own, other in (coupler.qubits, coupler.qubits[::-1]):
                if own in circuit.qubits and other in beside and other not in circuit.qubits:
                    self._busy_neighbours[own].add(other)
        if calibration:
            circuit = timed(circuit, calibration, self._has) if idle else as_run(circuit, calibration)
        for gate in light_cone(circuit.gates, circuit.readout):
            self._add(gate)
        for wire in circuit.readout:
            self._twirl(wire, goes_on=wire in self._twirled_readouts)
            self._step(wire, wire)
        for pair in zip(circuit.readout[::2], [*circuit.readout[1::2], -1], strict=False):
            self._close(pair, _NO_GATE, Coupling(*pair))
        reached = {wire for block in self.blocks for wire in block.wires}
        self._parts = [self._part(wire, wire in reached) for wire in range(len(circuit.qubits))]
        self.runs = [run for block in self.blocks for run in block.runs]

    @classmethod
    def of(
        cls,
        circuit: NativeCircuit,
        calibration: Calibration,
        noises: Sequence[Noise],
        *,
        idle: bool = True,
        beside: Collection[int] = (),
    ) -> "Fused":
        """The same, from the blocks of an earlier call where those suit: a run asks for each many times."""
        own_terms = [noise.terms for noise in noises if noise.terms]
        earlier = _last_fused(circuit, idle, tuple(beside), bool(own_terms))
        for known in earlier[:]:
            if known._calibration is calibration and all(
                any(term in terms for terms in own_terms) == had for term, had in known._asked.items()
            ):
                fused = copy(known)
                fused._noises = noises
                return fused
        fused = cls(circuit, calibration, noises, idle=idle, beside=beside)
        earlier[:] = [fused]
        return fused

    @property
    def values(self) -> Floats:
        """A row for each of the noises: its scale, 0, and its `terms`."""
        return np.array([[n.scale, 0.0, *(n.terms.get(t, 0.0) for t in self.terms)] for n in self._noises])

    def constants(self, values: Floats) -> Floats:
        """For each row of `values`: 12 numbers a stretch, and then (1 − p, ZZ angle) for each block."""
        channels, couplings = self._channels(values)
        (steps, starts), twirled, gates = self._steps
        if len(twirled[0]):
            products = np.empty((len(values), 12 * (len(twirled[1]) - 1)))
            multiply(*twirled, gates, channels, products)
            channels = np.concatenate([channels, pauli_twirled(products)], axis=1)
        constants = np.empty((len(values), 12 * (len(starts) - 1) + 2 * len(self.blocks)))
        multiply(steps, starts, gates, channels, constants)
        constants[:, -2 * len(self.blocks) :] = couplings.reshape(len(values), -1)
        return constants

    @cached_property
    def _channels(self) -> Channels:
        return Channels(self._parts, list(self._idlings), [block.coupling for block in self.blocks])

    @cached_property
    def _steps(self) -> tuple[tuple[Ints, Ints], tuple[Ints, Ints], Floats]:
        """The stretches, the twirled parts of them, whose channels follow all others, and the gates."""
        twirled: dict[tuple[int, ...], int] = {}

        def numbered(step: int | tuple[int, ...]) -> int:
            if isinstance(step, int):
                return step
            return twirled.setdefault(step, self._channels.count + len(twirled))

        stretches = [list(map(numbered, stretch)) for run in self.runs for stretch in run.stretches]
        gates = np.array([gate_matrix(*gate) for gate in self._gates]).reshape(-1, 4, 4)
        return _packed(stretches), _packed(list(twirled)), gates

    def _add(self, gate: Gate) -> None:
        wire, nanoseconds = gate.wires[0], gate.offset or 0.0
        if gate.name == "delay":
            self._idle(Idling(wire, nanoseconds, self._column("detuning", wire), _RADIANS * nanoseconds))
            self._crosstalk(wire, nanoseconds)
        elif gate.name == SHARED_WAIT:  # a phase φ on |11⟩ is RZ(φ/2) on each qubit and RZZ(−φ/2)
            column, half = self._column("static_zz", *gate.wires), _RADIANS * nanoseconds / 2
            for wire in gate.wires:
                self._idle(Idling(wire, 0.0, column, half))
            self._couple(_NO_GATE, Coupling(gate.wires[0], gate.wires[1], column, -half))
        elif gate.name == TWIRL_PULSE and self._calibration:
            self._twirl(wire)
            self._pulse_noise(gate, self._calibration.qubit[self.circuit.qubits[wire]])
        elif gate.name.startswith(MERGED):
            self._twirl(wire, goes_on=False)
            self._rotate(gate._replace(name=gate.name.removeprefix(MERGED)))
        elif gate.name == TWIRLED_READOUT:
            self._twirled_readouts.add(wire)
        elif gate.name == CUT:
            self._rotate(gate._replace(name="ry"))
        elif len(gate.wires) == 2:
            self._entangle(gate)
        else:
            self._rotate(gate)
            if self._calibration and gate.name != "rz":
                self._pulse_noise(gate, self._calibration.qubit[self.circuit.qubits[wire]])

    def _rotate(self, gate: Gate) -> None:
        wire = gate.wires[0]
        self._gate(wire, gate.name, gate.offset)
        if gate.slot is not None:
            change = _AXIS_CHANGE[gate.name]
            if change:
                self._gate(wire, change[0])
            self._runs[wire].slots.append(gate.slot)
            self._runs[wire].stretches.append([])
            if change:
                self._gate(wire, change[1])

    def _pulse_noise(self, gate: Gate, qubit: Qubit) -> None:
        wire = gate.wires[0]
        if gate.name in _OVER_ROTATIONS and (column := self._column("over_rotation", wire)) != ABSENT:
            self._gate(wire, "h")
            self._idle(Idling(wire, 0.0, column, _OVER_ROTATIONS[gate.name]))
            self._gate(wire, "h")
        self._step(wire, len(self.circuit.qubits) + wire)
        self._crosstalk(wire, qubit.gate_ns)

    def _entangle(self, gate: Gate) -> None:
        a, b = gate.wires
        *leading, last = _cliffords(gate)
        for piece in leading:
            if len(piece.wires) == 1:
                self._rotate(piece)
            else:
                self._close(piece.wires, gate_matrix(piece.name), Coupling(a, b))
        clifford = gate_matrix(last.name, last.offset)
        if self._calibration is None:
            self._close(gate.wires, clifford, Coupling(a, b))
            return
        coupler = self._calibration.coupler[self.circuit.qubits[a], self.circuit.qubits[b]]
        turn, factor = self._column("zz", a, b), self._column("entangler", a, b)
        self._couple(clifford, Coupling(a, b, turn, 1.0, coupler.gate_ns, coupler.error, factor))
        for wire, partner in ((a, b), (b, a)):
            self._idle(Idling(wire, coupler.gate_ns, self._column("z", wire, partner), 1.0))
            self._crosstalk(wire, coupler.gate_ns)

    def _crosstalk(self, wire: int, nanoseconds: float) -> None:
        """Static ZZ with another circuit's qubit, which is taken to be 0 or 1 at random."""
        qubit = self.circuit.qubits[wire]
        for other in sorted(self._busy_neighbours[qubit]):
            column = self._term_column(Term("static_zz", (min(qubit, other), max(qubit, other))))
            if column != ABSENT:
                self._idle(Idling(wire, 0.0, column, _RADIANS * nanoseconds, 0.5))

    def _couple(self, clifford: Floats, coupling: Coupling) -> None:
        """A block whose noise may turn about ZZ. Twirled, the turn is one about Z, between two CXs."""
        wires = coupling.first, coupling.second
        if coupling.column == ABSENT or self._between_paulis.keys().isdisjoint(wires):
            self._close(wires, clifford, coupling)
            return
        self._close(wires, gate_matrix("cx") @ clifford, Coupling(*wires))
        was_twirled = coupling.second in self._between_paulis
        self._twirl(coupling.second)
        self._idle(Idling(coupling.second, 0.0, coupling.column, coupling.radians))
        self._twirl(coupling.second, goes_on=was_twirled)
        self._close(wires, gate_matrix("cx"), coupling._replace(column=ABSENT))

    def _twirl(self, wire: int, *, goes_on: bool = True) -> None:
        """A random Pauli: it ends the steps that are averaged as one and, if it `goes_on`, starts more."""
        if steps := self._between_paulis.pop(wire, None):
            self._runs[wire].stretches[-1].append(tuple(steps))
        if goes_on:
            self._between_paulis[wire] = []

    def _close(self, wires: tuple[int, ...], clifford: Floats, coupling: Coupling) -> None:
        for wire in wires:
            self._twirl(wire, goes_on=wire in self._between_paulis)
        self.blocks.append(Block(wires, tuple(self._runs[wire] for wire in wires), clifford, coupling))
        self._runs.update({wire: Run() for wire in wires})

    def _gate(self, wire: int, name: str, angle: float | None = None) -> None:
        self._step(wire, -1 - self._gates.setdefault((name, angle), len(self._gates)))

    def _idle(self, idling: Idling) -> None:
        index = self._idlings.setdefault(idling, len(self._idlings))
        self._step(idling.wire, 2 * len(self.circuit.qubits) + index)

    def _step(self, wire: int, step: int) -> None:
        if wire in self._between_paulis:
            self._between_paulis[wire].append(step)
        else:
            self._runs[wire].stretches[-1].append(step)

    def _part(self, wire: int, reached: bool) -> Part:
        q = self._calibration.qubit[self.circuit.qubits[wire]] if self._calibration else _PERFECT
        matters = {"misread_0": wire in self.circuit.readout, "misread_1": wire in self.circuit.readout}
        factors = [self._column(kind, wire) if matters.get(kind, reached) else ABSENT for kind in FACTORS[:5]]
        return Part(q.t1_us, q.t2_us, q.gate_error, q.gate_ns, q.misread_0, q.misread_1, tuple(factors))

    def _has(self, term: Term) -> bool:
        if term not in self._asked:
            self._asked[term] = any(term in terms for terms in self._own_terms)
        return self._asked[term]

    def _column(self, kind: str, *wires: int) -> int:
        if not self._own_terms:
            return ABSENT
        qubits = [self.circuit.qubits[wire] for wire in wires]
        return self._term_column(Term(kind, tuple(qubits if kind == "z" else sorted(qubits))))

    def _term_column(self, term: Term) -> int:
        if term not in self.terms and self._has(term):
            self.terms[term] = ABSENT + 1 + len(self.terms)
        return self.terms.get(term, ABSENT)


@lru_cache(maxsize=128)
def _last_fused(circuit: NativeCircuit, idle: bool, beside: tuple[int, ...], has_terms: bool) -> list[Fused]:
    """A place for the last one that was built with these."""
    return []


def _packed(stretches: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """All the steps, and where each stretch starts among them."""
    steps = np.array([step for stretch in stretches for step in stretch], dtype=np.int64)
    return steps, np.cumsum([0, *map(len, stretches)])


def _cliffords(gate: Gate) -> list[Gate]:
    """An entangler as rotations between Clifford entanglers, which are all that a block can hold."""
    if gate.slot is None and np.count_nonzero(gate_matrix(gate.name, gate.offset)) == 16:
        return [gate]
    if gate.name not in ("rzz", "rxx"):
        raise InputError(
            f"The twin cannot simulate {gate.name!r}. Transpile the circuit for the device first."
        )
    # A CX turns Z on its target into ZZ, and X on its control into XX.
    axis, wire = ("rz", gate.wires[1]) if gate.name == "rzz" else ("rx", gate.wires[0])
    return [Gate("cx", gate.wires), gate._replace(name=axis, wires=(wire,)), Gate("cx", gate.wires)]
