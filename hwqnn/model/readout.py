"""Observables: weighted sums of Pauli strings, grouped into as few measurement settings as is easy.

An observable O gives the output (1 − ⟨O⟩/‖O‖₁)/2, where ‖O‖₁ sums the sizes of its coefficients. For one Z
that is P(1), and for ZZ it is the chance of odd parity. Built-in models take observables too.

See docs/reference/models.md.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, pi
from typing import NamedTuple, TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.quantum_info import Pauli, SparsePauliOp
from scipy.sparse import csr_array

from hwqnn.arrays import Floats
from hwqnn.errors import InputError


@dataclass(frozen=True)
class Probability:
    """The chance of some outcomes, whose projector is Π. Its output is (1 − ⟨O⟩)/2, for O = I − 2Π."""

    operator: SparsePauliOp


Observable: TypeAlias = str | Mapping[str, float] | Pauli | SparsePauliOp | Probability
Terms = tuple[tuple[str, float], ...]
Subsets = tuple[int, ...]  # bit i of each is measured qubit i

MAX_READOUTS = 256  # every qubit of the widest circuit
MAX_OUTPUTS = 2_000
MAX_TERMS = 65_536  # the probabilities of eight qubits
MAX_SETTINGS = 256  # each is a circuit more for every row
WEAKEST_SIGNAL = 0.02  # mitigation divides by no less
_NUMBERED = re.compile(r"([IXYZ])(\d{1,6})")
# RZ and then RY by these angles turn each axis onto Z. Z itself needs no particular RZ.
_TURNS = {"rz": {"X": 0.0, "Y": -pi / 2}, "ry": {"X": -pi / 2, "Y": -pi / 2, "Z": 0.0}}


class Parities(NamedTuple):
    """What one setting adds to the outputs: Σ c·P(the subset's parity is odd).

    Attributes:
        subsets: Those that it uses, in rising order. None is empty.
        coefficients: c, a sparse matrix of shape (subsets, outputs).
    """

    subsets: Subsets
    coefficients: csr_array

    @classmethod
    def of(cls, places: Sequence[tuple[int, int]], values: Sequence[float], outputs: int) -> "Parities":
        """From each coefficient's (subset, output). Those in one place are summed."""
        subsets = tuple(sorted({subset for subset, _ in places}))
        row_of = {subset: row for row, subset in enumerate(subsets)}
        indices = [row_of[subset] for subset, _ in places], [output for _, output in places]
        return cls(subsets, csr_array((values, indices), shape=(len(subsets), outputs)))

    def summed(self, odd: Floats, axis: int = -1, power: int = 1) -> Floats:
        """Σ c^power·odd over the subsets, which lie along `axis`. The outputs take their place."""
        moved = np.moveaxis(odd, axis, 0)
        factors = self.coefficients if power == 1 else self.coefficients.power(power)
        sums = factors.T @ moved.reshape(len(moved), moved[0].size)
        return np.moveaxis(sums.reshape(len(sums), *moved.shape[1:]), 0, axis)


@dataclass(frozen=True)
class Readout:
    """A model's outputs y = (1 − ⟨O⟩/‖O‖₁)/2, where ‖O‖₁ sums the sizes of O's coefficients.

    Terms that agree on every qubit that they share are read from the same shots, as parities of the
    measured bits. Each such group is a *setting*. Settings differ only in the angles of rotations before
    the measurement, so one compiled circuit serves them all.

    Attributes:
        observables: The (Pauli string, coefficient) pairs of each O. Letter i is on measured qubit i.
        probabilities: The outputs that are a `Probability`, whose O is not divided by its norm.
    """

    observables: tuple[Terms, ...]
    probabilities: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        labels = [label for terms in self.observables for label, _ in terms]
        _check_size(self.outputs, len(labels))
        for number, terms in enumerate(self.observables, 1):
            if not all(isfinite(coefficient) for _, coefficient in terms):
                raise InputError(f"Observable {number} has a coefficient that is not finite.")
            varies = any(coefficient and label.strip("I") for label, coefficient in terms)
            if not varies and not (terms and number - 1 in self.probabilities):  # a class may never occur
                raise InputError(f"Observable {number} is a constant, so it says nothing of the circuit.")
        if not self.qubits:
            raise InputError("Every output is a constant, so none says anything of the circuit.")
        if not all(re.fullmatch(f"[IXYZ]{{{self.qubits}}}", label) for label in labels):
            raise InputError(f"The observables' Pauli strings must each be {self.qubits} of I, X, Y and Z.")
        if len(self._groups) > MAX_SETTINGS:
            raise InputError(
                f"The observables need more than {MAX_SETTINGS} measurement settings, each a circuit of its "
                "own. Use fewer terms, or terms that agree on the qubits that they share."
            )

    @classmethod
    def of(
        cls, observables: Observable | Iterable[Observable], wires: int | Sequence[int], width: int = 0
    ) -> tuple[tuple[int, ...], "Readout"]:
        """The wires to measure, and the read-out on them.

        Args:
            observables: Qiskit's operators, Pauli strings, or mappings from strings to coefficients.
                A string is in Qiskit's order, as "IZ" for Z on qubit 0, or names its qubits, as "Z0 X2".
            wires: How many qubits there are, or the wire on which each of them ends.
            width: The width of a transpiled circuit. A string of that length is taken to be laid out.
        """
        ends = range(wires) if isinstance(wires, int) else wires
        single = isinstance(observables, str | Mapping | Pauli | SparsePauliOp)
        listed = list(observables) if isinstance(observables, Iterable) and not single else [observables]
        _check_size(len(listed), len(listed))
        sums = [_summed(observable, ends, width) for observable in listed]
        _check_size(len(sums), sum(map(len, sums)))
        measured = sorted({wire for terms in sums for paulis in terms for wire, _ in paulis})

        def label(paulis: frozenset[tuple[int, str]]) -> str:
            letters = dict(paulis)
            return "".join(letters.get(wire, "I") for wire in measured)

        labelled = tuple(tuple((label(p), c) for p, c in terms.items()) for terms in sums)
        chances = tuple(output for output, each in enumerate(listed) if isinstance(each, Probability))
        return tuple(measured), cls(labelled, chances)

    @property
    def outputs(self) -> int:
        return len(self.observables)

    @property
    def qubits(self) -> int:
        """How many are measured."""
        return len(self.observables[0][0][0])

    @cached_property
    def norms(self) -> tuple[float, ...]:
        """What each observable is divided by."""
        return tuple(
            1.0 if output in self.probabilities else sum(abs(coefficient) for _, coefficient in terms)
            for output, terms in enumerate(self.observables)
        )

    @cached_property
    def settings(self) -> tuple[str, ...]:
        """The axis along which each qubit is measured, in each setting. The longest terms choose first."""
        groups = [_label(group, self.qubits) for group in self._groups]
        usual = ["".join(axes).strip("I")[:1] or "Z" for axes in zip(*groups, strict=True)]
        return tuple("".join(usual[q] if axis == "I" else axis for q, axis in enumerate(g)) for g in groups)

    @cached_property
    def _groups(self) -> list["_Axes"]:
        """What the terms ask of each setting. It stops at the first setting past the limit."""
        labels = dict.fromkeys(label for terms in self.observables for label, _ in terms)
        groups: list[_Axes] = []
        for axes in map(_axes, sorted(labels, key=lambda label: label.count("I"))):
            at = _first_agreeing(axes, groups)
            if at is not None:
                groups[at] = _Axes(groups[at].x | axes.x, groups[at].z | axes.z)
            elif len(groups) <= MAX_SETTINGS:
                groups.append(axes)
            else:
                break
        return groups

    @cached_property
    def parities(self) -> tuple[Parities, ...]:
        """Of each setting, so that y = `at_even_parity` + Σ c·P(the subset's parity is odd)."""
        places: list[list[tuple[int, int]]] = [[] for _ in self._groups]
        values: list[list[float]] = [[] for _ in self._groups]
        for output, terms in enumerate(self.observables):
            norm = self.norms[output]
            for label, coefficient in terms:
                axes = _axes(label)
                if subset := axes.x | axes.z:
                    setting = _first_agreeing(axes, self._groups) or 0
                    places[setting].append((subset, output))
                    values[setting].append(coefficient / norm)
        return tuple(Parities.of(*each, self.outputs) for each in zip(places, values, strict=True))

    @cached_property
    def at_even_parity(self) -> Floats:
        """The outputs if every parity is even."""
        return self.mixed - sum(setting.coefficients.sum(axis=0) for setting in self.parities) / 2

    @property
    def terms(self) -> int:
        """The Pauli strings in all the observables together."""
        return sum(map(len, self.observables))

    @cached_property
    def mixed(self) -> Floats:
        """Each output on the maximally mixed state: ½, unless O has a multiple of the identity."""
        identity = [sum(c for label, c in terms if not label.strip("I")) for terms in self.observables]
        return (1 - np.divide(identity, self.norms)) / 2

    def turned(self, circuit: QuantumCircuit, wires: Sequence[int]) -> QuantumCircuit:
        """`circuit` with the rotations before the measurement. Those that differ by setting are `basis`."""
        turned = circuit.remove_final_measurements(inplace=False)
        for name, qubit, angle in self._rotations[0]:
            (turned.rz if name == "rz" else turned.ry)(angle, wires[qubit])
        return turned

    @property
    def basis(self) -> dict[Parameter, tuple[float, ...]]:
        """The parameters that choose a setting, with their value in each."""
        return self._rotations[1]

    def at_first_setting(self, angles: Sequence[ParameterExpression]) -> list[ParameterExpression]:
        """`angles` without the `basis` parameters, which take their first values."""
        bound = []
        for angle in angles:
            first = {
                parameter: self.basis[parameter][0] for parameter in angle.parameters & self.basis.keys()
            }
            bound.append(angle.bind(first) if first else angle)
        return bound

    def turns(self, angles: Sequence[ParameterExpression]) -> Floats:
        """(settings, slots): what to add to the first setting's `angles` for each setting."""
        table = np.zeros((len(self.settings), len(angles)))
        for slot, angle in enumerate(angles):
            for parameter in angle.parameters & self.basis.keys():
                table[:, slot] += self.basis[parameter]
        return table - table[0]

    def document(self) -> list[list[list[str | float]]]:
        """The observables as plain JSON data."""
        return [[[label, coefficient] for label, coefficient in terms] for terms in self.observables]

    def instructions(self) -> list[str]:
        """How to get the outputs from the bits of an exported circuit, in words."""

        def term(label: str, coefficient: float) -> str:
            paulis = [f"{axis}{bit}" for bit, axis in enumerate(label) if axis != "I"]
            return " ".join([f"{coefficient:+.12g}", *paulis])

        lines = ["A term's value is the product of (-1)^bit over its bits, in a setting that has its axes."]
        for index, terms in enumerate(self.observables):
            norm = self.norms[index]
            lines.append(
                f"Output {index} is (1 - ({' '.join(term(*each) for each in terms)})/{norm:.12g})/2."
            )
        for index, axes in enumerate(self.settings):
            values = "".join(f", {parameter} = {each[index]!r}" for parameter, each in self.basis.items())
            lines.append(
                f"Setting {index} reads {' '.join(f'{a}{bit}' for bit, a in enumerate(axes))}{values}."
            )
        return lines

    @cached_property
    def _rotations(
        self,
    ) -> tuple[list[tuple[str, int, float | Parameter]], dict[Parameter, tuple[float, ...]]]:
        gates: list[tuple[str, int, float | Parameter]] = []
        basis = {}
        for qubit, axes in enumerate(zip(*self.settings, strict=True)):
            for name, angles in _TURNS.items():
                needed = sorted({angles[axis] for axis in axes if axis in angles})
                if len(needed) > 1:
                    parameter = Parameter(f"measurement_{name}{qubit}")
                    basis[parameter] = tuple(angles.get(axis, 0.0) for axis in axes)
                    gates.append((name, qubit, parameter))
                elif any(needed):
                    gates.append((name, qubit, needed[0]))
        return gates, basis


def bits_of(subset: int) -> list[int]:
    """The measured qubits in a subset."""
    return [bit for bit, digit in enumerate(reversed(f"{subset:b}")) if digit == "1"]


def _check_size(outputs: int, terms: int) -> None:
    if not 1 <= outputs <= MAX_OUTPUTS:
        raise InputError(f"There are {outputs:,} observables; expected 1 to {MAX_OUTPUTS:,}.")
    if terms > MAX_TERMS:
        raise InputError(f"The observables have {terms:,} terms in all; the limit is {MAX_TERMS:,}.")


class _Axes(NamedTuple):
    """A Pauli string as two subsets. A qubit with Y is in both."""

    x: int
    z: int


def _axes(label: str) -> _Axes:
    x, z = (int(label[::-1].translate(str.maketrans("IXYZ", digits)), 2) for digits in ("0110", "0011"))
    return _Axes(x, z)


def _label(axes: _Axes, qubits: int) -> str:
    return "".join("IXZY"[(axes.x >> qubit & 1) + 2 * (axes.z >> qubit & 1)] for qubit in range(qubits))


def _first_agreeing(axes: _Axes, groups: Sequence[_Axes]) -> int | None:
    for index, (x, z) in enumerate(groups):
        shared = (axes.x | axes.z) & (x | z)
        if not shared & (axes.x ^ x | axes.z ^ z):
            return index
    return None


def _summed(observable: object, ends: Sequence[int], width: int) -> dict[frozenset[tuple[int, str]], float]:
    """The coefficient of each set of (wire, axis), like terms joined."""
    if isinstance(observable, Probability):
        observable = observable.operator
    if isinstance(observable, Pauli | SparsePauliOp):
        pairs = SparsePauliOp(observable).to_list()
    elif isinstance(observable, str):
        pairs = [(observable, 1.0)]
    elif isinstance(observable, Mapping):
        pairs = list(observable.items())
    else:
        raise InputError(f"An observable is {observable!r:.60}; expected a SparsePauliOp or a Pauli string.")
    terms: dict[frozenset[tuple[int, str]], complex] = {}
    for text, coefficient in pairs:
        if not isinstance(text, str) or not isinstance(coefficient, int | float | complex | np.number):
            raise InputError(f"The term {text!r:.40} is no Pauli string with a fixed number for its weight.")
        paulis = _paulis(text.upper().strip().removeprefix("-").strip(), ends, width)
        terms[paulis] = terms.get(paulis, 0) + complex(coefficient) * (-1 if "-" in text else 1)
    if any(abs(coefficient.imag) > 1e-12 * abs(coefficient) for coefficient in terms.values()):
        raise InputError("An observable has a complex coefficient, so it cannot be measured.")
    return {paulis: coefficient.real for paulis, coefficient in terms.items() if coefficient}


def _paulis(text: str, ends: Sequence[int], width: int) -> frozenset[tuple[int, str]]:
    if re.fullmatch("[IXYZ]+", text) and len(text) in (len(ends), width):
        wires = ends if len(text) == len(ends) else range(width)
        placed = list(zip(wires, reversed(text), strict=True))
    else:
        named = [(int(qubit), axis) for axis, qubit in _NUMBERED.findall(text)]
        qubits = {qubit for qubit, _ in named}
        if _NUMBERED.sub("", text).strip() or not 0 < len(named) == len(qubits) or max(qubits) >= len(ends):
            raise InputError(
                f"The observable {text!r:.60} does not fit a circuit of {len(ends)} qubits. Give one of I, "
                "X, Y and Z for each qubit, the last for qubit 0, or name each qubit once, as in 'Z0 X1'."
            )
        placed = [(ends[qubit], axis) for qubit, axis in named]
    return frozenset((wire, axis) for wire, axis in placed if axis != "I")
