"""What a reader finds in another framework's model, and its exact values, to check against that framework."""

from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp, Statevector

from hwqnn.arrays import Floats
from hwqnn.model.formulas import Formulas
from hwqnn.model.readout import Probability

MAX_CHECKED_QUBITS = 14  # a state vector of this many takes about a millisecond a gate
# Random values in (0.1, 0.9) are tried at each scale in turn, for some that lie inside every angle's domain.
CHECKED_SCALES = (1.0, -1.0, 0.1, 10.0, 1000.0)
TOLERANCE = 1e-6  # a model's constants may be in single precision


class Imported(NamedTuple):
    circuit: QuantumCircuit
    inputs: tuple[Parameter, ...]
    weights: tuple[Parameter, ...]
    observables: list[SparsePauliOp | Probability]
    start: Floats | None  # the values that were given for the weights
    transform: Formulas | None = None

    def values(self, row: Floats, weights: Floats) -> Floats:
        """Each observable's expectation, or the probability, as the framework itself gives them."""
        inputs = self.transform(row[None])[0] if self.transform else row
        bound = dict(zip([*self.inputs, *self.weights], [*inputs.tolist(), *weights.tolist()], strict=True))
        state = Statevector(self.circuit.assign_parameters(bound, strict=False))
        return np.real(
            [
                (1 - state.expectation_value(each.operator)) / 2
                if isinstance(each, Probability)
                else state.expectation_value(each)
                for each in self.observables
            ]
        )


def agree(ours: Floats, theirs: Floats, tolerance: float = TOLERANCE) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=tolerance, rtol=tolerance)
