"""Amplifies a native circuit's noise without changing what it computes."""

from collections.abc import Iterator
from dataclasses import replace
from math import pi

from hwqnn.compiler.native import NativeCircuit
from hwqnn.model.gates import Gate

_SELF_INVERSE = ("x", "cx", "cz", "ecr")


def fold(circuit: NativeCircuit, factor: int) -> NativeCircuit:
    """Run every pulse and entangler `factor` (an odd number) times as G (G† G)…, in native gates.

    Folding gate by gate keeps each angle in one place, so the shift rule still holds, and it
    stretches the idle times by the same factor.
    """
    gates = [folded for gate in circuit.gates for folded in (gate, *[*_identity(gate)] * (factor // 2))]
    return replace(circuit, gates=tuple(gates))


def _identity(gate: Gate) -> Iterator[Gate]:
    """G† G, with the noise of two Gs."""
    if gate.name == "rz":
        return
    if gate.name in ("rx", "ry"):  # a pulse's error does not depend on its angle
        gate = Gate("sx", gate.wires)
    if gate.name in _SELF_INVERSE:
        yield from (gate, gate)
        return
    flip = [Gate("rz", (wire,), pi) for wire in gate.wires]
    # Z G Z = G† for a turn about X, XX or XX + YY. For ZZ, G† = G·ZZ.
    yield from (gate, *flip, gate) if gate.name == "rzz" else (flip[0], gate, flip[0], gate)
