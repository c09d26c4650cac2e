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
# How far the qubits outside a window could move its output.
_SETTLED = 1e-3  # good enough: the shot noise of 250,000 shots
_TOLERATED = 1e-2  # the most that is accepted: that of 2,500


class Window(NamedTuple):
    """The engine's first slots are the circuit's `slots`. The others cross the edge, and belong at 0."""

    engine: DensityEngine
    slots: list[int]


def window(
    whole: NativeCircuit, wires: Sequence[int], calibration: Calibration, noise: Noise, most_work: float
) -> Window | None:
    """The smallest that settles the `wires` of a circuit whose waits are written out, if there is one."""
    cone = light_cone(whole.gates, wires)
    pairs = {gate.wires for gate in cone if len(gate.wires) == 2}
    every_subset = tuple(range(1, 1 << len(wires)))
    best, least = None, _TOLERATED
    for radius in _RADII:
        gates = light_cone(list(_inside(cone, _within(pairs, wires, radius), whole.slots)), wires)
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
            for name in ("rz",) if gate.name in ("cz", "rzz", SHARED_WAIT) else ("rz", CUT, "rz"):
                yield Gate(name, inner, 0.0, slot)
                slot += 1
