"""What an offline device applies: gates, and the channels of their noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

from qiskit.circuit.library import RXGate
from qiskit.quantum_info import SuperOp

from hwqnn.model.gates import Gate


class Channel(NamedTuple):
    """Noise on `wires`. It is built only when used, so that a circuit can be sized and refused quickly."""

    wires: tuple[int, ...]
    build: Callable[..., SuperOp]
    arguments: tuple[Any, ...]

    @property
    def superop(self) -> SuperOp:
        """In Qiskit's order: wires[0] is the lowest bit."""
        return self.build(*self.arguments)

    @property
    def over_rotation(self) -> float:
        """Its angle if it is one, and 0 otherwise. No other error depends on the frame of a qubit."""
        return self.arguments[1] if self.arguments[0] is RXGate else 0.0


Step = Gate | Channel
