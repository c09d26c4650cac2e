"""Learns parities, juntas and DNF formulas from statistical queries on uniform quantum examples.

See docs/reference/experiments.md.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.circuit.library import UCRYGate
from scipy.linalg import hadamard

from hwqnn.arrays import Ints
from hwqnn.backends.counts import HISTOGRAM_BITS
from hwqnn.errors import HwqnnError, InputError
from hwqnn.experiments.queries import Event, Queries

MAX_JUNTA = HISTOGRAM_BITS - 1
MAX_DNF_VARIABLES = 12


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


@dataclass(frozen=True)
class Dnf:
    """An OR of terms. A term holds when each of its variables has the bit that it gives.

    Example:
        >>> formula = Dnf(({0: 1, 2: 0}, {1: 1}))
        >>> print(formula)
        (x0 & ~x2) | (x1)
        >>> formula([[1, 0, 0], [1, 0, 1]]).tolist()
        [True, False]
    """

    terms: tuple[Event, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(term, Mapping) and set(term.values()) <= {0, 1} for term in self.terms):
            raise InputError(f"terms is {self.terms!r:.80}; expected each to map variables to 0 or 1.")

    @property
    def variables(self) -> tuple[int, ...]:
        """Those that some term names, in order."""
        return tuple(sorted({variable for term in self.terms for variable in term}))

    def __call__(self, inputs: ArrayLike) -> NDArray[np.bool_]:
        """The label of each row of bits, where column i is variable i."""
        rows = np.asarray(inputs)
        labels = np.zeros(rows.shape[:-1], dtype=bool)
        for term in self.terms:
            labels |= (rows[..., list(term)] == list(term.values())).all(axis=-1)
        return labels

    def __str__(self) -> str:
        terms = (
            " & ".join(f"x{variable}" if bit else f"~x{variable}" for variable, bit in sorted(term.items()))
            for term in self.terms
        )
        return " | ".join(f"({term or 1})" for term in terms) or "0"


def parity_example(bits: int, variables: Sequence[int]) -> QuantumCircuit:
    circuit = _uniform(bits, variables)
    for variable in variables:
        circuit.cx(variable, bits)
    return circuit


def junta_example(bits: int, junta: Junta) -> QuantumCircuit:
    circuit = _uniform(bits, junta.variables)
    circuit.append(UCRYGate([np.pi * label for label in junta.table]), [bits, *junta.variables])
    return circuit


def dnf_example(bits: int, formula: Dnf) -> QuantumCircuit:
    """The example of a formula of up to 12 variables. Its depth doubles with each of them."""
    variables = formula.variables
    _check_variables(bits, variables)
    if len(variables) > MAX_DNF_VARIABLES:
        raise InputError(f"The formula has {len(variables)} variables; the limit is {MAX_DNF_VARIABLES}.")
    table = formula(_inputs(bits, variables)).astype(int)
    return junta_example(bits, Junta(variables, tuple(table.tolist())))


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


def learn_dnf(
    queries: Queries, example: QuantumCircuit, *, terms: int, width: int, failure: float = 0.05
) -> Dnf:
    """A small DNF formula: first its variables, and then the terms that imply it.

    One literal falsifies a term. So with s terms of w literals, a variable that matters has an influence
    of at least 2^(2 − s − w), and a term that does not imply the formula holds with label 0 on at least
    2^(−s − w) of the inputs. Neither depends on the number of bits, but the shots grow as 4^(s + w).

    Args:
        queries: Answers the queries.
        example: From `dnf_example`, or any circuit that prepares a uniform example.
        terms: The most terms s that the formula may have.
        width: The most literals w in a term, up to 7. The formula may span at most 12 variables.
        failure: The greatest chance of a wrong result.

    Returns:
        A formula with the same label on every input. Its terms may be other ones.
    """
    bits = label = example.num_qubits - 1
    if terms < 1 or not 1 <= width <= MAX_JUNTA:
        raise InputError(
            f"terms and width are {terms} and {width}; expected 1 or more, and 1 to {MAX_JUNTA}."
        )
    if min(bits, terms * width) > MAX_DNF_VARIABLES:
        raise InputError(
            f"{terms} terms of {width} literals could span {min(bits, terms * width)} variables; "
            f"the limit is {MAX_DNF_VARIABLES}."
        )
    misfit = f"so this is no formula of {terms} terms of {width} literals, or a query failed."
    variables = _influential(queries, example, 2 / 2 ** min(bits, terms + width - 1), failure / 2)
    if len(variables) > terms * width:
        raise HwqnnError(f"{len(variables)} variables showed influence, {misfit}")

    half = 0.5 / 2 ** min(len(variables), terms + width)
    groups = _candidate_terms(variables, min(width, len(variables)))
    implying = []
    for group in groups:
        events = [{label: 1}, *({**term, label: 0} for term in group)]
        share, *wrong = queries.ask(example, events, half, failure / 2 / len(groups))
        implying += [term for term, chance in zip(group, wrong, strict=True) if chance < half]
    inputs = _inputs(bits, variables)
    formula = _simplified(Dnf(tuple(implying)), inputs)
    if abs(share - (covered := formula(inputs).mean())) > half:
        raise HwqnnError(
            f"The terms found hold on {covered:.1%} of inputs, the label on {share:.1%}, {misfit}"
        )
    return formula


def _candidate_terms(variables: Sequence[int], width: int) -> list[list[Event]]:
    """Every term of `width` literals, in groups that one circuit can read."""
    groups: list[tuple[set[int], list[Event]]] = []
    for subset in combinations(variables, width):
        group = next((group for group in groups if len(group[0].union(subset)) <= MAX_JUNTA), None)
        if group is None:
            group = (set(), [])
            groups.append(group)
        group[0].update(subset)
        group[1].extend(dict(zip(subset, bits, strict=True)) for bits in product((0, 1), repeat=width))
    return [terms for _, terms in groups]


def _simplified(formula: Dnf, inputs: Ints) -> Dnf:
    """The same labels on `inputs`, with no literal and no term to spare."""
    labels = formula(inputs)
    terms: list[Event] = []
    for term in formula.terms:
        for spare in tuple(term):
            shorter = {variable: bit for variable, bit in term.items() if variable != spare}
            if labels[Dnf((shorter,))(inputs)].all():
                term = shorter
        if term not in terms:
            terms.append(term)
    for term in sorted(terms, key=len, reverse=True):
        others = [other for other in terms if other != term]
        if np.array_equal(Dnf(tuple(others))(inputs), labels):
            terms = others
    return Dnf(tuple(terms))


def _inputs(bits: int, variables: Sequence[int]) -> Ints:
    """A row for each setting of `variables`, in the order of a `Junta`'s table. The other bits are 0."""
    rows = np.zeros((2 ** len(variables), bits), dtype=np.int64)
    rows[:, list(variables)] = np.arange(len(rows))[:, None] >> np.arange(len(variables)) & 1
    return rows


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


def _check_variables(bits: int, variables: Sequence[int]) -> None:
    if bits < 1 or len(set(variables) & set(range(bits))) < len(variables):
        raise InputError(f"variables is {list(variables)}; expected different numbers from 0 to {bits - 1}.")


def _uniform(bits: int, variables: Sequence[int]) -> QuantumCircuit:
    _check_variables(bits, variables)
    circuit = QuantumCircuit(bits + 1)
    circuit.h(range(bits))
    return circuit
