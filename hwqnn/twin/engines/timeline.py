"""When each gate of a circuit runs, and which gates can reach a read-out."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from hwqnn.compiler.native import NativeCircuit, is_virtual
from hwqnn.compiler.suppressed import as_run
from hwqnn.devices.belief import Term
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.noise import MOST_QUBITS_FOR_ALL_ZZ, SHORTEST_SHARED_WAIT
from hwqnn.model.gates import Gate

# Beside `delay`, a timed circuit has this: two neighbours wait together, for the nanoseconds in its offset.
SHARED_WAIT = "shared_wait"


def timed(circuit: NativeCircuit, calibration: Calibration, has: Callable[[Term], bool]) -> NativeCircuit:
    """The circuit with every wait written out, when each gate runs as late as it can.

    A wait lasts from one of a qubit's pulses or entanglers to the next. Before the first, the qubit is |0⟩,
    which waiting does not change. `has` says which couplers have static ZZ, so that a shared wait matters.
    """
    circuit = as_run(circuit, calibration)
    next_start = [0.0] * len(circuit.qubits)  # the measurement is at time 0
    next_pulse = next_start.copy()
    events: list[tuple[float, Gate]] = []
    for gate in reversed(circuit.gates):
        end = min(next_start[wire] for wire in gate.wires)
        start = end - circuit.gate_ns(gate, calibration)
        for wire in gate.wires:
            next_start[wire] = start
            if not is_virtual(gate) and gate.name != "delay":
                if next_pulse[wire] > end:
                    events.append((end, Gate("delay", (wire,), next_pulse[wire] - end)))
                next_pulse[wire] = start
        if gate.name != "delay":
            events.append((start, gate))
    events.reverse()
    if shared := list(_shared_waits(circuit, calibration, events, has)):
        events = sorted(events + shared, key=lambda event: event[0])
    return replace(circuit, gates=tuple(gate for _, gate in events))


def _shared_waits(
    circuit: NativeCircuit,
    calibration: Calibration,
    events: list[tuple[float, Gate]],
    has: Callable[[Term], bool],
) -> Iterator[tuple[float, Gate]]:
    """Each lies in the middle of its time, and so after both delays and before either next gate."""
    waits: dict[int, list[tuple[float, float]]] = {}
    for start, (name, wires, length, _) in events:
        if name == "delay":
            waits.setdefault(circuit.qubits[wires[0]], []).append((start, start + (length or 0.0)))
    shortest: dict[tuple[int, int], float] = {}
    for coupler in calibration.couplers if len(waits) > 1 else ():
        if coupler.qubits[0] in waits and coupler.qubits[1] in waits:
            pair = min(coupler.qubits), max(coupler.qubits)
            shortest[pair] = max(shortest.get(pair, 0.0), SHORTEST_SHARED_WAIT * coupler.gate_ns)
    joined = {frozenset(gate.wires) for gate in circuit.gates}
    every_pair = not circuit.slots or len(circuit.qubits) <= MOST_QUBITS_FOR_ALL_ZZ
    for (a, b), least in shortest.items():
        wires = circuit.qubits.index(a), circuit.qubits.index(b)
        if not (has(Term("static_zz", (a, b))) and (every_pair or frozenset(wires) in joined)):
            continue
        for start_a, end_a in waits[a]:
            for start_b, end_b in waits[b]:
                start, end = max(start_a, start_b), min(end_a, end_b)
                if end - start > least:
                    yield (start + end) / 2, Gate(SHARED_WAIT, wires, end - start)


def light_cone(gates: Sequence[Gate], readout: Collection[int]) -> list[Gate]:
    """The gates that the read-outs depend on. Barriers are dropped, so time the circuit first."""
    reached, kept = set(readout), []
    for gate in reversed(gates):
        if gate.name != "barrier" and not reached.isdisjoint(gate.wires):
            reached.update(gate.wires)
            kept.append(gate)
    return kept[::-1]
