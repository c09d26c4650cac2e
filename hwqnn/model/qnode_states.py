"""PennyLane's embeddings of amplitudes and of bits, for a row that is not known yet."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import pi
from threading import RLock
from typing import Any
from unittest.mock import patch

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import RXGate

from hwqnn.errors import InputError
from hwqnn.model import blocks
from hwqnn.model.layers import check_size
from hwqnn.model.qasm_gates import Steps
from hwqnn.model.transforms import Amplitudes
from hwqnn.model.unknown import Unknowns, angle_of, elementwise, holds_unknown

_PATCHING = RLock()


@contextmanager
def accepting_unknowns(qml: Any) -> Iterator[None]:
    """These operations inspect their numbers as they are made. Meanwhile, they keep unknowns as they are."""
    kinds: dict[Any, Callable[..., Unknowns]] = {qml.BasisState: _bits}
    kinds |= dict.fromkeys((qml.StatePrep, qml.MottonenStatePreparation), _amplitudes)
    with _PATCHING, ExitStack() as stack:
        for kind, shaped in kinds.items():
            stack.enter_context(patch.object(kind, "__init__", _keeping(qml, kind.__init__, shaped)))
        yield


def prepares_unknown(qml: Any, operation: Any) -> bool:
    kinds = (qml.BasisState, qml.StatePrep, qml.MottonenStatePreparation)
    return isinstance(operation, kinds) and holds_unknown(operation.data)


def preparation(qml: Any, operation: Any, wires: tuple[int, ...]) -> Steps:
    """The gates that make the operation's state from |0…0⟩."""
    (state,) = operation.data
    if isinstance(operation, qml.BasisState):
        return [(RXGate(angle_of(pi * bit)), (wire,)) for bit, wire in zip(state, wires, strict=True)]
    circuit = QuantumCircuit(len(wires))
    blocks.amplitude(circuit, [angle_of(turn) for turn in Amplitudes(len(state))(state[None])[0]])
    # PennyLane's first wire is the most significant.
    return [
        (step.operation, tuple(wires[-1 - circuit.find_bit(qubit).index] for qubit in step.qubits))
        for step in circuit.data
    ]


def _keeping(qml: Any, make: Callable[..., None], shaped: Callable[..., Unknowns]) -> Callable[..., None]:
    def __init__(self: Any, *arguments: Any, **options: Any) -> None:
        if not holds_unknown([*arguments, *options.values()]):
            return make(self, *arguments, **options)
        named = dict(zip(("state", "wires", "pad_with"), arguments, strict=False)) | options
        wires = qml.wires.Wires(named["wires"])
        given = np.array(named.get("state", named.get("state_vector")), dtype=object).view(Unknowns)
        state = shaped(given, len(wires), named.get("pad_with"))
        make(self, np.eye(1, len(state))[0], wires)
        self.data = (state,)
        return None

    return __init__


def _bits(given: Any, qubits: int, padding: None) -> Unknowns:
    if not given.ndim:  # a whole number, whose binary digits are the bits
        powers = 2 ** np.arange(qubits)[::-1]
        digits = np.concatenate([given[None] // powers[:1], given // powers[1:-1] % 2, given[None] % 2])
        given = digits if qubits > 1 else given[None]
    if given.size != qubits:
        raise InputError(f"The QNode embeds {given.size} bits on {qubits} wires.")
    return elementwise("bit", given.ravel())


def _amplitudes(given: Unknowns, qubits: int, padding: float | None) -> Unknowns:
    check_size(parameters=(1 << qubits) - 1)
    missing = (1 << qubits) - given.size
    if missing < 0 or (missing and padding is None):
        raise InputError(
            f"The QNode embeds {given.size} amplitudes on {qubits} wires, which hold {1 << qubits}."
        )
    return np.concatenate([given.ravel(), np.full(missing, padding or 0.0)])
