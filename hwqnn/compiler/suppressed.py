"""The gates that really run, once IBM's client has twirled and decoupled a circuit.

See docs/reference/noise.md.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import pi

from hwqnn.compiler.native import MERGED, TWIRL_PULSE, TWIRLED_READOUT, NativeCircuit
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.suppression import UNSUPPRESSED, Decoupling
from hwqnn.model.gates import Gate

# Each pulse is an x between a turn of the frame by this angle and the turn back.
_FRAMES = {"XX": (0.0, 0.0), "XpXm": (0.0, pi), "XY4": (0.0, pi / 2, pi, -pi / 2)}
# The client counts whole samples, so a wait that fits the pulses exactly must not gain room by rounding.
_ROUNDING_NS = 1e-3


def as_run(circuit: NativeCircuit, calibration: Calibration) -> NativeCircuit:
    """`circuit` with its suppression written out, for timing and for simulation.

    The random Paulis are left out. Instead, all noise on a wire from its first `TWIRL_PULSE` on is to be
    averaged over them, and so are its misreadings if it ends in `TWIRLED_READOUT`.
    """
    suppression = circuit.suppression
    if not suppression or not calibration.qubits:
        return circuit
    gates = circuit.gates
    if suppression.gates:
        gates = tuple(_in_layers(circuit))
    elif suppression.readout:
        gates = tuple(_with_twirled_ends(circuit))
    written = replace(circuit, gates=gates, suppression=UNSUPPRESSED)
    if suppression.decoupling:
        gates = tuple(_decoupled(written, calibration, suppression.decoupling))
    if suppression.readout:
        gates += tuple(Gate(TWIRLED_READOUT, (wire,)) for wire in circuit.readout)
    return replace(written, gates=gates)


def _in_layers(circuit: NativeCircuit) -> Iterator[Gate]:
    """Entanglers in layers, each as early as it can be. A layer twirls every wire that has met one so far."""
    labels = circuit.qubits
    layers: list[list[Gate]] = []
    depth = [0] * len(labels)
    runs: list[deque[list[Gate]]] = [deque([[]]) for _ in labels]  # before each entangler, and after the last
    for gate in circuit.gates:
        if len(gate.wires) == 1:
            runs[gate.wires[0]][-1].append(gate)
            continue
        layer = max(depth[wire] for wire in gate.wires)
        if layer == len(layers):
            layers.append([])
        layers[layer].append(gate)
        for wire in gate.wires:
            runs[wire].append([])
            depth[wire] = layer + 1

    twirled: set[int] = set()
    for entanglers in layers:
        active = {wire for gate in entanglers for wire in gate.wires}
        twirled |= active
        # The client takes gates from the lowest qubit up, until it has all that the layer needs. That decides
        # whether a waiting wire's gates run before this wait or after it.
        needed = [labels[wire] for wire in active if runs[wire][0]]
        highest = max(needed, default=min(labels[wire] for wire in active))
        due: dict[int, list[Gate]] = {wire: [] for wire in sorted(twirled)}
        for wire in due:
            if wire in active:
                due[wire] = runs[wire].popleft()
            elif labels[wire] < highest:
                due[wire], runs[wire][0] = runs[wire][0], []
        yield from _merged(due)
        yield from entanglers
        yield Gate("barrier", tuple(due))
    if circuit.suppression.readout:
        twirled.update(circuit.readout)
    for wire, (run,) in enumerate(runs):
        if wire not in twirled:
            yield from run
    yield from _merged({wire: runs[wire][0] for wire in sorted(twirled)})


def _with_twirled_ends(circuit: NativeCircuit) -> Iterator[Gate]:
    """Only the gates after each measured wire's last entangler are merged."""
    last = {wire: at for at, gate in enumerate(circuit.gates) if len(gate.wires) == 2 for wire in gate.wires}
    ends: dict[int, list[Gate]] = {wire: [] for wire in circuit.readout}
    for at, gate in enumerate(circuit.gates):
        wire = gate.wires[0]
        if wire in ends and at > last.get(wire, -1):
            ends[wire].append(gate)
        else:
            yield gate
    yield from _merged(ends)


def _merged(runs: dict[int, list[Gate]]) -> Iterator[Gate]:
    """Each wire's run of gates, however long or short, joins its Paulis in exactly two pulses."""
    if not runs:
        return
    yield Gate("barrier", tuple(runs))
    for wire, run in runs.items():
        # After the first pulse the state lies a quarter turn away, so that its Z part is what dephases.
        yield from (Gate(name, (wire,)) for name in (MERGED + "sx", TWIRL_PULSE, MERGED + "sxdg"))
        yield from (gate._replace(name=MERGED + gate.name) for gate in run)
        yield Gate(TWIRL_PULSE, (wire,))
    yield Gate("barrier", tuple(runs))


def _decoupled(circuit: NativeCircuit, calibration: Calibration, sequence: Decoupling) -> list[Gate]:
    """With one sequence in each wait after a wire's first gate, when every gate runs as late as it can."""
    next_start: list[float | None] = [None] * len(circuit.qubits)  # the measurement starts at time 0
    for wire in circuit.readout:
        next_start[wire] = 0.0
    readout_ns = max(calibration.qubit[qubit].readout_ns for qubit in circuit.measured_qubits)
    backwards: list[Gate] = []
    for gate in reversed(circuit.gates):
        end = min(next_start[wire] or 0.0 for wire in gate.wires)
        for wire in gate.wires:
            pulse_ns = calibration.qubit[circuit.qubits[wire]].gate_ns
            start = next_start[wire]
            if start is None:  # a wire that is not measured waits through the others' measurement too
                filling = _filling(wire, readout_ns - end, pulse_ns, _FRAMES[sequence], shown_ns=-end)
            else:
                filling = _filling(wire, start - end, pulse_ns, _FRAMES[sequence], shown_ns=start - end)
            backwards += reversed(list(filling))
            next_start[wire] = end - circuit.gate_ns(gate, calibration)
        backwards.append(gate)
    return backwards[::-1]


def _filling(
    wire: int, wait_ns: float, pulse_ns: float, frames: Sequence[float], shown_ns: float
) -> Iterator[Gate]:
    """Evenly spaced pulses, with half a space at each end, as far as they fall in the first `shown_ns`."""
    space = wait_ns / len(frames) - pulse_ns
    if space < _ROUNDING_NS:
        return
    used = 0.0
    for index, frame in enumerate(frames):
        delay = space if index else space / 2
        if used + delay + pulse_ns > shown_ns:
            break
        used += delay + pulse_ns
        yield Gate("delay", (wire,), delay)
        if frame:
            yield from (Gate("rz", (wire,), frame), Gate("x", (wire,)), Gate("rz", (wire,), -frame))
        else:
            yield Gate("x", (wire,))
    if used:
        yield Gate("delay", (wire,), shown_ns - used)
