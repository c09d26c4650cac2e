"""Learns parities and juntas from statistical queries on uniform quantum examples.

An example is a circuit that prepares Σₓ |x, f(x)⟩ / √2ⁿ, with variable i on qubit i and the label
on the last qubit. The learners only run it; they never look inside.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import UCRYGate
from scipy.linalg import hadamard

from hwqnn.errors import HwqnnError, InputError
from hwqnn.experiments.queries import Queries
from hwqnn.model.model import MAX_READOUTS

MAX_JUNTA = MAX_READOUTS - 1


@dataclass(frozen=True)
class Junta:
    """`table[a]` is the label when bit j of a is the value of `variables[j]`."""

    variables: tuple[int, ...]
    table: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.table) != 2 ** len(self.variables) or not set(self.table) <= {0, 1}:
            raise InputError(f"table is {self.table!r:.80}; expected {2 ** len(self.variables)} bits.")

    @property
    def fourier(self) -> dict[tuple[int, ...], float]:
        """The coefficients of (−1)^f that are not 0, by their set of variables."""
        coefficients = hadamard(len(self.table)) @ (1 - 2 * np.array(self.table)) / len(self.table)
        return {
            tuple(variable for j, variable in enumerate(self.variables) if subset >> j & 1): value
            for subset, value in enumerate(coefficients.tolist())
            if value
        }


def parity_example(bits: int, variables: Sequence[int]) -> QuantumCircuit:
    circuit = _uniform(bits, variables)
    for variable in variables:
        circuit.cx(variable, bits)
    return circuit


def junta_example(bits: int, junta: Junta) -> QuantumCircuit:
    circuit = _uniform(bits, junta.variables)
    circuit.append(UCRYGate([np.pi * label for label in junta.table]), [bits, *junta.variables])
    return circuit


def learn_parity(queries: Queries, example: QuantumCircuit, failure: float = 0.05) -> tuple[int, ...]:
    """The parity's variables, each of which has influence 1."""
    return _influential(queries, example, 1.0, failure)


def learn_junta(queries: Queries, example: QuantumCircuit, size: int, failure: float = 0.05) -> Junta:
    """A function of at most `size` variables: first those, and then its table."""
    if not 1 <= size <= MAX_JUNTA:
        raise InputError(f"size is {size}; expected 1 to {MAX_JUNTA}.")
    variables = _influential(queries, example, 2 / 2**size, failure / 2)
    if len(variables) > size:
        raise HwqnnError(
            f"{len(variables)} variables showed influence, so this is no {size}-junta, or a query failed."
        )
    label, entries = example.num_qubits - 1, 2 ** len(variables)
    events = [{label: 1} | {v: entry >> j & 1 for j, v in enumerate(variables)} for entry in range(entries)]
    half = 0.5 / entries  # P(these values, and label 1) is 0 or 1/entries
    return Junta(
        variables, tuple((queries.ask(example, events, half, failure / 2) > half).astype(int).tolist())
    )


def _influential(queries: Queries, example: QuantumCircuit, least: float, failure: float) -> tuple[int, ...]:
    """After Hadamards, P(the label and qubit i read 1) is half of variable i's influence: 0, or ≥ least/2."""
    label, circuit = example.num_qubits - 1, example.copy()
    circuit.h(circuit.qubits)
    groups = [range(start, min(label, start + MAX_JUNTA)) for start in range(0, label, MAX_JUNTA)]
    plans = [
        queries.plan(
            circuit, [{label: 1, variable: 1} for variable in group], least / 4, failure / len(groups)
        )
        for group in groups
    ]
    halves = [half for plan in plans for half in queries.answer(plan)]
    return tuple(variable for variable, half in enumerate(halves) if half > least / 4)


def _uniform(bits: int, variables: Sequence[int]) -> QuantumCircuit:
    if bits < 1 or len(set(variables) & set(range(bits))) < len(variables):
        raise InputError(f"variables is {list(variables)}; expected different numbers from 0 to {bits - 1}.")
    circuit = QuantumCircuit(bits + 1)
    circuit.h(range(bits))
    return circuit
