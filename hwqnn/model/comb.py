"""A model as a quantum comb with a slot for each upload (Zhu, Corollary 2).

y = Tr[⊗ₗ J(Uₗ) · (ρᵀ ⊗ J(V₁)ᵀ ⊗ … ⊗ J(V_L)ᵀ ⊗ M)], where the Uₗ are the trainable blocks, the Vₗ
the uploads, J(U) = Σ |i⟩⟨j| ⊗ U|i⟩⟨j|U† the Choi matrix, ρ = |0⟩⟨0| and M the read-out's projector.

See docs/reference/models.md.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator

from hwqnn.arrays import Floats
from hwqnn.errors import InputError
from hwqnn.model.model import Model

Complexes = NDArray[Any]
MAX_DIMENSION = 4**10
MAX_MATRIX_DIMENSION = 4**6


@dataclass(frozen=True, eq=False)
class Comb:
    """The comb is pure, so `vector` holds it. Its factors are each block's input and then its output."""

    model: Model
    vector: Complexes
    uploads: tuple[QuantumCircuit, ...]

    @classmethod
    def of(cls, model: Model, weights: ArrayLike) -> "Comb":
        """The comb of `model` at these `weights`: the product of its trainable blocks' Choi vectors."""
        if model.mixed_features:
            raise InputError("Under the linear encoding every gate holds features, so there is no comb form.")
        blocks, uploads = _segments(model)
        if 4 ** (model.qubits * len(blocks)) > MAX_DIMENSION:
            raise InputError(
                f"The comb of {model.qubits} qubits and {len(uploads)} uploads is too large: "
                "qubits × (uploads + 1) can be at most 10."
            )
        values = model.bindings(weights)
        return cls(model, reduce(np.kron, [_choi_vector(block, values) for block in blocks]), tuple(uploads))

    @property
    def matrix(self) -> Complexes:
        """The projector on `vector`."""
        if len(self.vector) > MAX_MATRIX_DIMENSION:
            raise InputError("As a matrix, a comb's qubits × (uploads + 1) can be at most 6. Use its vector.")
        return np.outer(self.vector, self.vector.conj())

    def outputs(self, rows: ArrayLike) -> Floats:
        """P(1), of shape (rows, readouts)."""
        return np.array([self._contract(inputs) for inputs in self.model.inputs(rows)])

    def _contract(self, inputs: Floats) -> Floats:
        values = dict(zip(self.model.input_parameters, inputs, strict=True))
        size = 2**self.model.qubits
        state = self.vector.reshape(size, -1)[0]
        for upload in self.uploads:  # a Choi matrix of rank one acts through its vector
            state = _choi_vector(upload, values) @ state.reshape(size**2, -1)
        return np.abs(state) ** 2 @ (np.arange(size)[:, None] >> np.array(self.model.readout) & 1)


def _choi_vector(segment: QuantumCircuit, values: dict) -> Complexes:
    return Operator(segment.assign_parameters(values, strict=False)).data.T.ravel()


def _segments(model: Model) -> tuple[list[QuantumCircuit], list[QuantumCircuit]]:
    """Trainable blocks and uploads in turn, with a block, perhaps empty, at each end."""
    if model.observables:
        raise InputError("The comb form reads P(1) on qubits, and this model has observables.")
    circuit = model.circuit
    inputs, weights = set(model.input_parameters), set(model.weight_parameters)
    segments = [QuantumCircuit(circuit.qubits)]
    for instruction in circuit.data:
        if instruction.name in ("measure", "reset"):  # a model has them only at its ends
            continue
        used = {parameter for angle in instruction.params for parameter in getattr(angle, "parameters", ())}
        if used & inputs and used & weights:
            raise InputError("A gate holds both a feature and a weight, so the model has no comb form.")
        in_block = len(segments) % 2 == 1
        if used & (inputs if in_block else weights):
            segments.append(QuantumCircuit(circuit.qubits))
        segments[-1].append(instruction)
    if len(segments) % 2 == 0:
        segments.append(QuantumCircuit(circuit.qubits))
    return segments[0::2], segments[1::2]
