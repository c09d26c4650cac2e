"""A few read-outs of a wide circuit, from a window of the qubits around them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, pi
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import generator
from hwqnn.compiler.native import NativeCircuit
from hwqnn.compiler.wiring import Wiring
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.noise import Noise
from hwqnn.model.gates import Gate
from hwqnn.twin.engines.density import MAX_WIDTH, DensityEngine
from hwqnn.twin.engines.fusion import CUT, Fused
from hwqnn.twin.engines.timeline import SHARED_WAIT, light_cone

_RADII = (2, 3, 4, 5, inf)
_TRIALS = 3
_DIAGONAL = ("rz", "delay", "cz", "rzz", SHARED_WAIT)  # with its noise, each keeps Z among Z and the identity
# How far the qubits outside a window could move its output.
_SETTLED = 1e-3  # good enough: the shot noise of 250,000 shots
_TOLERATED = 1e-2  # the most that is accepted: that of 2,500


class Window(NamedTuple):
    """The engine's first slots are the circuit's `slots`. The others cross the edge, and belong at 0."""

    engine: DensityEngine
    slots: list[int]


def window(
    whole: NativeCircuit,
    wires: Sequence[int],
    calibration: Calibration,
    noise: Noise,
    most_work: float,
    *,
    gather: bool = False,
) -> Window | None:
    """The smallest that settles the `wires` of a circuit whose waits are written out, if there is one.

    With `gather`, commuting entanglers are reordered. On a square lattice that needs two qubits fewer
    at once, and moves an output by a fraction of one entangler's error.
    """
    real = len(whole.qubits)
    whole = _narrow_cone(whole, wires)
    cone = _gathered(whole.gates) if gather else whole.gates
    pairs = {gate.wires for gate in cone if len(gate.wires) == 2}
    every_subset = tuple(range(1, 1 << len(wires)))
    best, least = None, _TOLERATED
    for radius in _RADII:
        near = _within(pairs, wires, radius)
        near |= {max(pair) for pair in pairs if min(pair) in near and max(pair) >= real}
        gates = light_cone(list(_inside(cone, near, whole.slots)), wires)
        used = sorted(gate.slot for gate in gates if gate.slot is not None)
        number = {slot: index for index, slot in enumerate(used)}
        gates = [gate if gate.slot is None else gate._replace(slot=number[gate.slot]) for gate in gates]
        engine = DensityEngine(
            Fused(part_of(whole, gates, wires, len(used)), calibration, [noise], idle=False)
        )
        if engine.width > MAX_WIDTH or engine.work > most_work:
            break
        found = Window(engine, [slot for slot in used if slot < whole.slots])
        if len(found.slots) == len(used):
            return found
        trials = generator(0, "edges").uniform(-pi, pi, (1 + _TRIALS, len(used)))
        trials[:, : len(found.slots)] = trials[0, : len(found.slots)]
        trials[0, len(found.slots) :] = 0
        doubt = float(np.ptp(engine.outputs(trials, None, every_subset), axis=0).max())
        if doubt < _SETTLED:
            return found
        if doubt < least:
            best, least = found, doubt
    return best


def part_of(
    whole: NativeCircuit, gates: Sequence[Gate], readout: Sequence[int], slots: int = 0
) -> NativeCircuit:
    """A circuit of some of the gates, on their wires alone."""
    part = Wiring.compact(gates, readout, slots).circuit
    return replace(part, qubits=tuple(whole.qubits[wire] for wire in part.qubits))


def _narrow_cone(whole: NativeCircuit, wires: Sequence[int]) -> NativeCircuit:
    """The gates that the `wires` depend on, given that diagonal gates commute.

    Where only a qubit's Z matters, a diagonal entangler gives it noise but nothing of its partner's state. So
    a new wire, which is never used again, stands for that partner.
    """
    qubits, gates = list(whole.qubits), []
    reached, turned = set(wires), set[int]()  # on the second, more than Z matters
    for gate in reversed(whole.gates):
        if gate.name == "barrier" or reached.isdisjoint(gate.wires):
            continue
        if gate.name not in _DIAGONAL:
            turned.update(gate.wires)
        elif turned.isdisjoint(gate.wires) and not reached.issuperset(gate.wires):
            (partner,) = set(gate.wires) - reached
            gates.append(gate._replace(wires=tuple(len(qubits) if w == partner else w for w in gate.wires)))
            qubits.append(whole.qubits[partner])
            continue
        reached.update(gate.wires)
        gates.append(gate)
    return replace(whole, gates=tuple(reversed(gates)), qubits=tuple(qubits))


def _gathered(gates: Sequence[Gate]) -> list[Gate]:
    """Each layer of diagonal gates in a new order: one qubit's together, for the qubits that end first."""
    last = {wire: index for index, gate in enumerate(gates) for wire in gate.wires}
    layer = dict.fromkeys(last, 0)  # even for diagonal gates, and odd for the others
    keys = []
    for gate in gates:
        is_diagonal = gate.name in _DIAGONAL
        own = max(layer[wire] for wire in gate.wires)
        if own % 2 == is_diagonal:
            own += 1
        layer.update(dict.fromkeys(gate.wires, own))
        keys.append(
            (own, max(last[wire] for wire in gate.wires) if is_diagonal and len(gate.wires) == 2 else 0)
        )
    return [gates[index] for index in sorted(range(len(gates)), key=keys.__getitem__)]


def _within(pairs: set[tuple[int, int]], wires: Sequence[int], radius: float) -> set[int]:
    near = set(wires)
    if radius == inf:
        return near.union(*pairs)
    for _ in range(int(radius)):
        near = near.union(*(pair for pair in pairs if not near.isdisjoint(pair)))
    return near


def _inside(gates: Sequence[Gate], wires: set[int], slot: int) -> Iterator[Gate]:
    """The gates on `wires`. One that crosses their edge becomes free rotations inside, from `slot` on."""
    for gate in gates:
        if wires.issuperset(gate.wires):
            yield gate
        elif not wires.isdisjoint(gate.wires):
            inner = tuple(wires.intersection(gate.wires))
            for name in ("rz",) if gate.name in _DIAGONAL else ("rz", CUT, "rz"):
                yield Gate(name, inner, 0.0, slot)
                slot += 1
