"""A classical function of a row, held as data: a list of steps, each of which names an operation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.errors import InputError

MAX_STEPS = 200_000
_VALUES_AT_ONCE = 4_000_000  # 32 MB


class Operation(NamedTuple):
    operands: int
    value: Callable[..., Any]
    slopes: Callable[..., tuple[Any, ...]]  # by each operand


def _flat(*operands: Floats) -> tuple[float, ...]:
    return (0.0,) * len(operands)


def _over(a: Floats, b: Floats, size: Floats) -> tuple[Floats, Floats]:
    """a/size and b/size, or 0 at the origin, where a pair of amplitudes that are both 0 lies."""
    size = np.where(size > 0, size, np.inf)
    return a / size, b / size


OPERATIONS = {
    "add": Operation(2, np.add, lambda a, b: (1, 1)),
    "subtract": Operation(2, np.subtract, lambda a, b: (1, -1)),
    "multiply": Operation(2, np.multiply, lambda a, b: (b, a)),
    "divide": Operation(2, np.divide, lambda a, b: (1 / b, -a / b**2)),
    "power": Operation(2, np.power, lambda a, b: (b * a ** (b - 1), a**b * np.log(a))),
    "negative": Operation(1, np.negative, lambda a: (-1,)),
    "absolute": Operation(1, np.absolute, lambda a: (np.sign(a),)),
    "conjugate": Operation(1, np.conjugate, lambda a: (1,)),
    "sin": Operation(1, np.sin, lambda a: (np.cos(a),)),
    "cos": Operation(1, np.cos, lambda a: (-np.sin(a),)),
    "tan": Operation(1, np.tan, lambda a: (np.cos(a) ** -2,)),
    "arcsin": Operation(1, np.arcsin, lambda a: (1 / np.sqrt(1 - a**2),)),
    "arccos": Operation(1, np.arccos, lambda a: (-1 / np.sqrt(1 - a**2),)),
    "arctan": Operation(1, np.arctan, lambda a: (1 / (1 + a**2),)),
    "exp": Operation(1, np.exp, lambda a: (np.exp(a),)),
    "log": Operation(1, np.log, lambda a: (1 / a,)),
    "sqrt": Operation(1, np.sqrt, lambda a: (0.5 / np.sqrt(a),)),
    "tanh": Operation(1, np.tanh, lambda a: (1 - np.tanh(a) ** 2,)),
    "arctan2": Operation(2, np.arctan2, lambda a, b: _over(b, -a, a**2 + b**2)),
    "hypot": Operation(2, np.hypot, lambda a, b: _over(a, b, np.hypot(a, b))),
    "maximum": Operation(2, np.maximum, lambda a, b: (a > b, a <= b)),
    "minimum": Operation(2, np.minimum, lambda a, b: (a < b, a >= b)),
    "remainder": Operation(2, np.remainder, lambda a, b: (1, -(a // b))),
    "where": Operation(3, np.where, lambda chosen, a, b: (0, chosen != 0, chosen == 0)),
    "floor": Operation(1, np.floor, _flat),
    "rint": Operation(1, np.rint, _flat),
    "sign": Operation(1, np.sign, _flat),
    "less": Operation(2, np.less, _flat),
    "less_equal": Operation(2, np.less_equal, _flat),
    "equal": Operation(2, np.equal, _flat),
    "not_equal": Operation(2, np.not_equal, _flat),
    "bit": Operation(1, lambda a: np.where((a == 0) | (a == 1), a, np.nan), _flat),
}

Step = tuple[str, tuple[int, ...]]


@dataclass(frozen=True)
class Formulas:
    """From a row to a circuit's inputs. Values are numbered: the features, the constants, then the steps.

    Attributes:
        features: The length of a row.
        constants: Fixed numbers.
        steps: The name of one of the `OPERATIONS`, and the numbers of earlier values as its operands.
        results: The value that each of the circuit's inputs takes.
    """

    features: int
    constants: tuple[float, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]

    def __post_init__(self) -> None:
        if len(self.steps) > MAX_STEPS:
            raise InputError(f"The formulas take {len(self.steps):,} steps; the limit is {MAX_STEPS:,}.")
        for number, (name, operands) in self._numbered:
            known = name in OPERATIONS and len(operands) == OPERATIONS[name].operands
            if not known or not all(0 <= operand < number for operand in operands):
                raise InputError(f"The step {name!r:.40} is no known operation on earlier values.")
        if not all(0 <= result < self._size for result in self.results):
            raise InputError("An input takes a value that no formula gives.")

    def __call__(self, rows: Floats) -> Floats:
        """Of shape (rows, inputs). An input is not finite where a row leaves its formula's domain."""
        return np.vstack([self._values(rows[block])[list(self.results)].T for block in self._blocks(rows)])

    def backward(self, rows: Floats, slopes: Floats) -> Floats:
        """Carry slopes (rows, inputs) by the circuit's inputs to the features."""
        return np.vstack([self._backward(rows[block], slopes[block]) for block in self._blocks(rows)])

    def features_of(self, inputs: Iterable[int]) -> set[int]:
        """The features that some of these inputs depend on."""
        needed = {self.results[index] for index in inputs}
        for number, (_, operands) in reversed(self._numbered):
            if number in needed:
                needed.update(operands)
        return {number for number in needed if number < self.features}

    @property
    def _numbered(self) -> list[tuple[int, Step]]:
        return list(enumerate(self.steps, self.features + len(self.constants)))

    @property
    def _size(self) -> int:
        return self.features + len(self.constants) + len(self.steps)

    def _blocks(self, rows: Floats) -> list[slice]:
        count = max(1, _VALUES_AT_ONCE // self._size)
        return [slice(first, first + count) for first in range(0, max(1, len(rows)), count)]

    def _values(self, rows: Floats) -> Floats:
        values = np.empty((self._size, len(rows)))
        values[: self.features] = rows.T
        values[self.features : self.features + len(self.constants)] = np.reshape(self.constants, (-1, 1))
        with np.errstate(all="ignore"):  # `where` may leave out a branch that is not finite
            for number, (name, operands) in self._numbered:
                values[number] = OPERATIONS[name].value(*values[list(operands)])
        return values

    def _backward(self, rows: Floats, slopes: Floats) -> Floats:
        values = self._values(rows)
        carried = np.zeros_like(values)
        np.add.at(carried, list(self.results), slopes.T)
        with np.errstate(all="ignore"):
            for number, (name, operands) in reversed(self._numbered):
                factors = OPERATIONS[name].slopes(*values[list(operands)])
                for operand, factor in zip(operands, factors, strict=True):
                    carried[operand] += np.where(carried[number] == 0, 0, carried[number] * factor)
        return carried[: self.features].T
