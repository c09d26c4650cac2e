"""A device's noise as Aer's channels, for the offline devices.

This shares nothing with the twin: an offline run tests the twin only if the two are written apart.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache, reduce
from itertools import product
from math import tau

import numpy as np
from qiskit.circuit.library import CPhaseGate, RXGate, RZGate, RZZGate
from qiskit.quantum_info import Operator, SuperOp, average_gate_fidelity
from qiskit_aer.noise import depolarizing_error, thermal_relaxation_error

from hwqnn.arrays import Floats
from hwqnn.backends.simulated.steps import Channel, Step
from hwqnn.backends.simulated.twirling import averaged
from hwqnn.compiler.native import TWIRL_PULSE, TWIRLED_READOUT, NativeCircuit, is_virtual
from hwqnn.compiler.suppressed import as_run
from hwqnn.devices.calibration import Calibration, Qubit
from hwqnn.devices.noise import MOST_QUBITS_FOR_ALL_ZZ, SHORTEST_SHARED_WAIT, Noise
from hwqnn.model.gates import Gate

_RADIANS = tau * 1e-6  # of one kHz, in one nanosecond
_QUARTER_TURNS = {"sx": 1, "rx": 1, "x": 2, TWIRL_PULSE: 1}


def noisy_steps(
    circuit: NativeCircuit,
    calibration: Calibration,
    noise: Noise | None = None,
    *,
    beside: Collection[int] = (),
) -> list[Step]:
    """The gates in order of time, each as late as it can run, with their errors and those of the waits.

    Readout errors are left to `confusion`. `beside` holds the qubits that other copies use meanwhile.
    """
    if not calibration.qubits:
        return list(circuit.gates)
    circuit = as_run(circuit, calibration)
    patch = _Patch(circuit, calibration, noise or Noise(), beside)
    next_start = [0.0] * len(circuit.qubits)  # the measurement is at time 0
    next_busy = next_start.copy()  # the same, but for pulses and entanglers alone
    waits: list[list[tuple[float, float]]] = [[] for _ in circuit.qubits]
    timed: list[tuple[float, list[Step]]] = []
    for gate in reversed(circuit.gates):
        end = min(next_start[wire] for wire in gate.wires)
        duration = circuit.gate_ns(gate, calibration)
        for wire in gate.wires:
            next_start[wire] = end - duration
        if gate.name in ("barrier", "delay", TWIRLED_READOUT):  # those at most make a wait longer
            continue
        if is_virtual(gate):
            timed.append((end, [gate]))
        else:
            steps = list(patch.running(gate, duration))
            for wire in gate.wires:
                steps += patch.waiting(wire, next_busy[wire] - end)
                waits[wire].append((end, next_busy[wire]))
                next_busy[wire] = end - duration
            timed.append((end - duration, steps))
    timed = [*reversed(timed), *patch.static_zz(waits)]
    return list(averaged(step for _, steps in sorted(timed, key=lambda event: event[0]) for step in steps))


class _Patch:
    """The errors of the qubits under one copy."""

    def __init__(
        self, circuit: NativeCircuit, calibration: Calibration, noise: Noise, beside: Collection[int]
    ) -> None:
        self._labels = circuit.qubits
        self._noise = noise
        self._figures = noise.figures(calibration, circuit.qubits)
        self._entangler_ns: dict[tuple[int, int], float] = {}  # by each coupled pair of its own wires
        self._crosstalk: list[dict[int, float]] = [{} for _ in circuit.qubits]  # kHz, by the neighbour
        wire_of = {label: wire for wire, label in enumerate(circuit.qubits)}
        wide_model = circuit.slots > 0 and len(circuit.qubits) > MOST_QUBITS_FOR_ALL_ZZ
        entangled = {gate.wires for gate in circuit.gates}
        for coupler in calibration.couplers:
            low, high = sorted(coupler.qubits)
            if not (khz := noise.term("static_zz", low, high)):
                continue
            if low in wire_of and high in wire_of:
                pair = wire_of[low], wire_of[high]
                if not wide_model or pair in entangled or pair[::-1] in entangled:
                    self._entangler_ns[pair] = max(coupler.gate_ns, self._entangler_ns.get(pair, 0.0))
                continue
            for own, other in ((low, high), (high, low)):
                if own in wire_of and other in beside:
                    self._crosstalk[wire_of[own]][other] = khz

    def running(self, gate: Gate, nanoseconds: float) -> Iterator[Step]:
        """The gate, its coherent errors, and then its incoherent ones."""
        yield gate
        on = tuple(self._figures.qubit[self._labels[wire]] for wire in gate.wires)
        if len(on) == 1:
            error = on[0].gate_error
            excess = _QUARTER_TURNS.get(gate.name, 0) * self._noise.term("over_rotation", on[0].id)
            yield from _turn(RXGate, gate.wires, excess)
        else:
            first, second = (qubit.id for qubit in on)
            error = self._figures.coupler[first, second].error
            yield from _turn(RZZGate, gate.wires, self._noise.term("zz", first, second))
            yield from _turn(RZGate, gate.wires[:1], self._noise.term("z", first, second))
            yield from _turn(RZGate, gate.wires[1:], self._noise.term("z", second, first))
        yield Channel(gate.wires, _gate_noise, (on, error, nanoseconds))
        for wire in gate.wires:
            yield from self._disturbed(wire, nanoseconds)

    def waiting(self, wire: int, nanoseconds: float) -> Iterator[Step]:
        if nanoseconds > 0:
            qubit = self._figures.qubit[self._labels[wire]]
            yield Channel((wire,), _relaxation, (qubit, nanoseconds))
            yield from _turn(RZGate, (wire,), _RADIANS * self._noise.term("detuning", qubit.id) * nanoseconds)
            yield from self._disturbed(wire, nanoseconds)

    def static_zz(self, waits: list[list[tuple[float, float]]]) -> Iterator[tuple[float, list[Step]]]:
        """The phase on |11⟩ for each long wait that two neighbours share, with a time at which it acts."""
        for pair, entangler_ns in self._entangler_ns.items():
            khz = self._noise.term("static_zz", *(self._labels[wire] for wire in pair))
            shortest = SHORTEST_SHARED_WAIT * entangler_ns
            long = [[(start, end) for start, end in waits[wire] if end - start > shortest] for wire in pair]
            for mine, theirs in product(*long):
                start = max(mine[0], theirs[0])
                end = min(mine[1], theirs[1])
                # If both wait until the measurement, it cannot see the phase.
                if end - start > shortest and end < 0:
                    yield (
                        (start + end) / 2,
                        list(_turn(CPhaseGate, pair, _RADIANS * khz * (end - start))),
                    )

    def _disturbed(self, wire: int, nanoseconds: float) -> Iterator[Step]:
        for khz in self._crosstalk[wire].values():
            yield Channel((wire,), _half_the_time, (_RADIANS * khz * nanoseconds,))


def confusion(circuit: NativeCircuit, calibration: Calibration, noise: Noise) -> Floats:
    """P(read column | true row), where bit r of an outcome is read-out r."""
    matrix: np.ndarray = np.ones((1, 1))
    for zero, one in circuit.misreads(noise.figures(calibration, circuit.measured_qubits)):
        matrix = np.kron([[1 - zero, zero], [one, 1 - one]], matrix)
    return matrix


def _turn(gate: type, wires: tuple[int, ...], angle: float) -> Iterator[Step]:
    if angle:
        yield Channel(wires, _unitary, (gate, angle))


def _unitary(gate: type, angle: float) -> SuperOp:
    return SuperOp(Operator(gate(angle).to_matrix()))


def _half_the_time(angle: float) -> SuperOp:
    """A neighbour in another copy is as likely in |1⟩, where it turns this qubit, as in |0⟩."""
    return (_unitary(RZGate, 0.0) + _unitary(RZGate, angle)) / 2


@lru_cache(maxsize=4096)
def _relaxation(qubit: Qubit, nanoseconds: float) -> SuperOp:
    return thermal_relaxation_error(qubit.t1_us, qubit.t2_us, nanoseconds / 1000).to_quantumchannel()


@lru_cache(maxsize=4096)
def _gate_noise(qubits: tuple[Qubit, ...], error: float, nanoseconds: float) -> SuperOp:
    """The reported error includes relaxation, so depolarizing supplies only the rest."""
    relaxation = reduce(SuperOp.expand, [_relaxation(qubit, nanoseconds) for qubit in qubits])
    fidelity = average_gate_fidelity(relaxation)
    size = 2 ** len(qubits)
    missing = min(error, size / (size + 1)) - (1 - fidelity)
    if missing <= 0:
        return relaxation
    rate = min(size * missing / (size * fidelity - 1), size**2 / (size**2 - 1))
    return _depolarizing(len(qubits)).compose(relaxation) * rate + relaxation * (1 - rate)


@lru_cache
def _depolarizing(qubits: int) -> SuperOp:
    return depolarizing_error(1.0, qubits).to_quantumchannel()
