"""Cuts a circuit that was compiled elsewhere into pieces that can be simulated, each with some parities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hwqnn.arrays import Floats
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.noise import Noise
from hwqnn.errors import InputError
from hwqnn.model.readout import Subsets
from hwqnn.twin.engines.density import MAX_WIDTH, DensityEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.parities import ParityEngine
from hwqnn.twin.engines.timeline import light_cone, timed
from hwqnn.twin.windows import part_of, window

MOST_JOINT_BITS = 4  # up to here every parity is taken, and so the whole distribution
_FEW_QUBITS = 4  # up to here NumPy's calls would cost the parity engine more than it saves
_MOST_WHOLE_QUBITS = 12  # beyond, windows keep the fit's system in small blocks
# In updates of one number.
_CHEAP_WHOLE_WORK = 5e6  # a few milliseconds a parity, which is less than the search for windows takes
_MOST_WHOLE_WORK = 2e8  # its stored states take 4 bytes each
_MOST_WINDOW_WORK = 2e9  # a few seconds
_MOST_PAIR_WORK = 2e5  # a window for two bits is worth no more

Pairs = Sequence[tuple[int, int]]


class Piece(NamedTuple):
    """An engine's read-outs are the circuit's `bits`. Bit i of one of its `subsets` stands for `bits[i]`."""

    engine: DensityEngine | ParityEngine
    bits: list[int]
    subsets: Subsets  # each bit alone, and then any others

    def outputs(self, noises: Sequence[Noise]) -> Floats:
        """The chances of odd parity, of shape (noises, subsets)."""
        fused = self.engine.fused
        values = [
            [noise.scale, 0.0, *(noise.terms.get(term, 0.0) for term in fused.terms)] for noise in noises
        ]
        engine = self.engine.under(fused.constants(np.array(values)))
        return engine.outputs(
            np.zeros((len(noises), fused.circuit.slots)), np.arange(len(noises)), self.subsets
        )


def pieces(
    circuit: NativeCircuit,
    calibration: Calibration,
    noise: Noise,
    pairs: Pairs | None = None,
    *,
    idle: bool = True,
) -> list[Piece]:
    """Between them they hold each read-out of a circuit without slots once.

    Args:
        circuit: A native circuit.
        calibration: Its chip.
        noise: The terms that it has are simulated.
        pairs: Of read-outs whose correlation is wanted, the most wanted first; with None, no correlation is.
        idle: Whether qubits decay while they wait.
    """
    whole = timed(circuit, calibration, noise.terms.__contains__) if idle else circuit
    found = []
    for part, bits in _apart(whole):
        place = {bit: index for index, bit in enumerate(bits)}
        own = None if pairs is None else [(place[a], place[b]) for a, b in pairs if a in place and b in place]
        for piece in _connected(part, calibration, noise, own):
            found.append(piece._replace(bits=[bits[index] for index in piece.bits]))
    return found


def _apart(whole: NativeCircuit) -> Iterator[tuple[NativeCircuit, list[int]]]:
    """The parts that no gate joins, each with the read-outs that it holds."""
    gates = light_cone(whole.gates, whole.readout)
    joined = DisjointSet(range(len(whole.qubits)))
    for wires in {gate.wires for gate in gates if len(gate.wires) == 2}:
        joined.merge(*wires)
    for wires in joined.subsets():
        if bits := [bit for bit, wire in enumerate(whole.readout) if wire in wires]:
            own = [gate for gate in gates if gate.wires[0] in wires]
            yield part_of(whole, own, [whole.readout[bit] for bit in bits]), bits


def _connected(
    part: NativeCircuit, calibration: Calibration, noise: Noise, pairs: Pairs | None
) -> list[Piece]:
    if len(part.qubits) > _MOST_WHOLE_QUBITS:
        return _windows(part, calibration, noise, pairs or (), _MOST_WINDOW_WORK)
    fused, bits = Fused(part, calibration, [noise], idle=False), len(part.readout)
    engine = DensityEngine(fused) if len(part.qubits) <= _FEW_QUBITS else ParityEngine(fused)
    whole = [Piece(engine, list(range(bits)), _subsets(bits, pairs))]
    if engine.work <= _CHEAP_WHOLE_WORK or len(part.qubits) <= _FEW_QUBITS:
        return whole
    if engine.work > _MOST_WHOLE_WORK:
        return _windows(part, calibration, noise, pairs or (), _MOST_WINDOW_WORK)
    try:
        return _windows(part, calibration, noise, pairs or (), engine.work / bits)
    except InputError:
        return whole


def _subsets(bits: int, pairs: Pairs | None) -> Subsets:
    singles = [1 << bit for bit in range(bits)]
    if pairs is None:
        return tuple(singles)
    if bits <= MOST_JOINT_BITS:
        return (*singles, *(subset for subset in range(1 << bits) if subset.bit_count() > 1))
    return (*singles, *(1 << a | 1 << b for a, b in pairs[:bits]))


def _windows(
    part: NativeCircuit, calibration: Calibration, noise: Noise, pairs: Pairs, most_work: float
) -> list[Piece]:
    found, left = [], set(range(len(part.readout)))
    for pair in pairs:
        if left.issuperset(pair):
            wires = [part.readout[bit] for bit in pair]
            if both := window(part, wires, calibration, noise, min(most_work, _MOST_PAIR_WORK)):
                found.append(Piece(both.engine, list(pair), (1, 2, 3)))
                left.difference_update(pair)
    for bit in sorted(left):
        single = window(part, [part.readout[bit]], calibration, noise, most_work)
        if single is None:
            raise InputError(
                f"An outcome depends on more qubits at once than the {MAX_WIDTH} that can be simulated with "
                "noise. Use a shallower or narrower circuit."
            )
        found.append(Piece(single.engine, [bit], (1,)))
    return found
