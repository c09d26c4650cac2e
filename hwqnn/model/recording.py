"""The arithmetic that a user's function did with its inputs and weights, and the angles that it gives.

What Qiskit's expressions can say stays in the circuit. Any other function of the row alone becomes one more
input of the circuit, which `Formulas` works out.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, ParameterVector

from hwqnn.errors import InputError
from hwqnn.model.formulas import MAX_STEPS, Formulas, Step

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_SIGNS |= {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
_METHODS = ("sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log", "conjugate")
IN_QISKIT: dict[str, Callable[..., ParameterExpression]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "absolute": operator.abs,
    **{name: operator.methodcaller(name) for name in _METHODS},
}


class Recording:
    """Values are numbered as they arise: the features, the weights, then constants and steps."""

    def __init__(self, features: int, weights: int, as_tensors: bool = False) -> None:
        self.as_tensors = as_tensors  # whether arrays' methods mean what they do in PyTorch
        self.features = ParameterVector("x", features)
        self.weights = ParameterVector("θ", weights)
        self.in_users_code = True  # a library's own comparisons only skip gates that would do nothing
        self.trained = set(range(features, features + weights))  # the values that depend on a weight
        self.printed = False  # whether a value was written into text
        self._classical: set[int] = set()  # the values that `Formulas` must work out
        self.steps: dict[int, Step] = {}
        self._numbers: dict[Step, int] = {}
        self._constants: set[int] = set()
        self._expressions: dict[int, Any] = dict(enumerate([*self.features, *self.weights]))
        self._derived: dict[int, Parameter] = {}
        self._count = features + weights

    def constant(self, value: complex) -> int:
        number = self._number((repr(value), ()))
        self._constants.add(number)
        self._expressions[number] = +value  # + makes a truth value a number
        return number

    def step(self, name: str, operands: tuple[int, ...]) -> int:
        number = self._number((name, operands))
        self.steps[number] = (name, operands)
        if not self.trained.isdisjoint(operands):
            self.trained.add(number)
        elif name not in IN_QISKIT or not self._classical.isdisjoint(operands):
            self._classical.add(number)  # with all that follows from it, since long expressions are slow
        return number

    def text(self, number: int, depth: int = 4) -> str:
        """The value as a formula, for a message."""
        if number not in self.steps:
            return str(self._expressions[number])
        if not depth:
            return "…"
        name, operands = self.steps[number]
        parts = [self.text(operand, depth - 1) for operand in operands]
        return f"({parts[0]} {_SIGNS[name]} {parts[1]})" if name in _SIGNS else f"{name}({', '.join(parts)})"

    def expression(self, number: int) -> ParameterExpression:
        """The value as an angle of the circuit."""
        for each in self._needed([number], lambda each: self._is_open(each) and self._in_qiskit(each)):
            if not self._is_open(each):
                continue
            name, operands = self.steps[each]
            if self._in_qiskit(each):
                self._expressions[each] = IN_QISKIT[name](*(self._expressions[part] for part in operands))
            elif each in self.trained:
                raise InputError(
                    f"The QNode compares a weight, in `{self.text(each):.80}`, which could not be trained."
                )
            else:
                self._expressions[each] = self._derived[each] = Parameter(f"f{len(self._derived)}")
        return self._expressions[number]

    def inputs(self, used: Iterable[Parameter]) -> tuple[tuple[Parameter, ...], Formulas | None]:
        """The inputs of a circuit that has the parameters `used`, and the map from a row to them, if any."""
        if not self._derived:
            return tuple(self.features), None
        wanted = set(used)
        given = dict(enumerate(self.features)) | self._derived
        taken = {number: parameter for number, parameter in given.items() if parameter in wanted}
        return tuple(taken.values()), self.formulas(list(taken), len(self.features))

    def formulas(self, results: Sequence[int], known: int) -> Formulas:
        """What works `results` out from the first `known` values."""
        needed = self._needed(results, self.steps.__contains__)
        constants = [number for number in needed if number in self._constants]
        steps = [number for number in needed if number in self.steps]
        place = {number: index for index, number in enumerate([*range(known), *constants, *steps])}
        largest = np.finfo(float).max  # JSON has no infinity
        return Formulas(
            known,
            tuple(float(np.clip(float(self._expressions[each]), -largest, largest)) for each in constants),
            tuple(
                (name, tuple(map(place.__getitem__, of))) for name, of in map(self.steps.__getitem__, steps)
            ),
            tuple(place[number] for number in results),
        )

    def _number(self, step: Step) -> int:
        """The same for a step that is taken again, as when a row is uploaded in every layer."""
        if step not in self._numbers:
            if len(self.steps) >= MAX_STEPS:
                raise InputError(f"The QNode's classical arithmetic passes the limit of {MAX_STEPS:,} steps.")
            self._numbers[step] = self._count
            self._count += 1
        return self._numbers[step]

    def _is_open(self, number: int) -> bool:
        return number not in self._expressions

    def _in_qiskit(self, number: int) -> bool:
        return self.steps[number][0] in IN_QISKIT and number not in self._classical

    def _needed(self, results: Sequence[int], follow: Callable[[int], bool]) -> list[int]:
        """`results` and the operands of all that are followed, earliest first."""
        found = set(results)
        waiting = list(found)
        while waiting:
            number = waiting.pop()
            if follow(number):
                new = set(self.steps[number][1]) - found
                found |= new
                waiting += new
        return sorted(found)
