"""The offline devices' noise under Pauli twirling: each channel's mean over the Paulis around it."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, SuperOp, pauli_basis

from hwqnn.backends.simulated.steps import Channel, Step
from hwqnn.compiler.native import MERGED, TWIRL_PULSE
from hwqnn.model.gates import append_gates


def averaged(steps: Iterable[Step]) -> Iterator[Step]:
    """The noisy steps of a circuit from `as_run`, with its marks replaced by what they mean.

    All that a wire goes through between two Paulis is averaged as one, so that an echo still cancels.
    """
    between: dict[int, list[Step]] = {}  # for each wire that is twirled by now
    for step in steps:
        name = "" if isinstance(step, Channel) else step.name
        twirled = [wire for wire in step.wires if wire in between]
        is_mark = name == TWIRL_PULSE or name.startswith(MERGED)
        if twirled and len(step.wires) == 1 and not is_mark:
            between[twirled[0]].append(step)
            continue
        for wire in twirled:
            yield from _as_one(between[wire])
            between[wire] = []
        if name == TWIRL_PULSE:
            between[step.wires[0]] = []
        elif not isinstance(step, Channel):
            yield step._replace(name=name.removeprefix(MERGED))
        elif twirled:
            yield from _as_one([step])
        else:
            yield step
    for rest in between.values():
        yield from _as_one(rest)


def _as_one(steps: list[Step]) -> Iterator[Channel]:
    if steps:
        wires = steps[0].wires
        anywhere = tuple(step._replace(wires=tuple(range(len(wires)))) for step in steps)
        yield Channel(wires, _pauli_mean, (anywhere,))


@lru_cache(maxsize=4096)
def _pauli_mean(steps: tuple[Step, ...]) -> SuperOp:
    paulis = _paulis(len(steps[0].wires))
    whole = paulis[0]  # the identity
    for step in steps:
        whole = _superop(step) @ whole
    return SuperOp(np.mean(paulis @ whole @ paulis, axis=0))


@lru_cache(maxsize=4096)
def _superop(step: Step) -> np.ndarray:
    if isinstance(step, Channel):
        return step.superop.data
    circuit = QuantumCircuit(1)
    append_gates(circuit, [step], ())
    return SuperOp(circuit).data


@cache
def _paulis(qubits: int) -> np.ndarray:
    return np.array([SuperOp(Operator(pauli)).data for pauli in pauli_basis(qubits)])
