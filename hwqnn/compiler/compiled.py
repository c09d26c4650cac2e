"""A model compiled for chosen qubits of one device."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit

from hwqnn.compiler.native import NativeCircuit, side_by_side
from hwqnn.devices.device import Device
from hwqnn.model.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class CompiledModel:
    """A model in a device's own gates, on chosen qubits. Get one from `hwqnn.compile_model`.

    Attributes:
        model: What was compiled.
        device: The device that it was compiled for.
        native: The circuit, whose only parameters are gate angles. `model.angles` gives their values.
        beside: The neighbouring qubits on which other copies run at the same time.
    """

    model: Model
    device: Device
    native: NativeCircuit
    beside: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "native", self.native.under(self.device.suppression))

    @property
    def qubits(self) -> tuple[int, ...]:
        """The vendor's labels of the qubits in use."""
        return self.native.qubits

    def bind(self, weights: ArrayLike, row: ArrayLike, *, setting: int = 0) -> QuantumCircuit:
        """The measured native circuit for one row, with the vendor's labels as qubit indices.

        A model with observables needs one for each `setting` below `model.settings`.
        """
        angles = self.model.angles(weights, np.reshape(row, (1, -1))) + self.model.turns[setting]
        width = 1 + max([*self.qubits, *self.device.calibration.qubit])
        return side_by_side([self.native], angles.tolist(), width)

    def __repr__(self) -> str:
        entanglers = sum(len(gate.wires) == 2 for gate in self.native.gates)
        return f"CompiledModel({self.device.name}, qubits={list(self.qubits)}, two_qubit_gates={entanglers})"
