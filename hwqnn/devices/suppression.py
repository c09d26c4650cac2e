"""What a vendor is asked to do against errors, beyond running the circuit."""

from dataclasses import dataclass
from typing import Literal

Decoupling = Literal["XX", "XpXm", "XY4"]


@dataclass(frozen=True)
class Suppression:
    """Twirling and dynamical decoupling, as IBM's client applies them. The default is neither.

    Attributes:
        gates: Whether each layer of entanglers lies between random Paulis.
        readout: Whether each measured qubit is flipped at random, and its bit flipped back.
        twirls: The most randomizations that share a row's shots; 1 without twirling.
        decoupling: The pulses that fill each wait that is long enough for them.
    """

    gates: bool = False
    readout: bool = False
    twirls: int = 1
    decoupling: Decoupling | None = None

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def names(self) -> list[str]:
        """Of the techniques in use."""
        used = {
            "gate twirling": self.gates,
            "readout twirling": self.readout,
            f"{self.decoupling} dynamical decoupling": self.decoupling,
        }
        return [name for name, is_used in used.items() if is_used]


UNSUPPRESSED = Suppression()
