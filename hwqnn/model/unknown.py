"""A stand-in for a number, to follow a user's function with.

Qiskit's own parameters answer `x == 1` with False, so a branch on one would be dropped in silence.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit.circuit import ParameterExpression

from hwqnn.errors import InputError


@dataclass
class Watch:
    """Shared by the unknowns of one call. It ends with the user's function, since a library's own
    comparisons only skip gates that would do nothing."""

    active: bool = True


def _function(name: str) -> Callable[["Unknown"], "Unknown"]:
    return lambda self: Unknown(getattr(self.expression, name)(), self.watch)


def _arithmetic(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Unknown", other: Any) -> Any:
        if isinstance(other, np.ndarray):
            if other.ndim:
                return NotImplemented  # NumPy then calls this for each element
            other = other.item()
        theirs = other.expression if isinstance(other, Unknown) else other
        operands = (theirs, self.expression) if reflected else (self.expression, theirs)
        return Unknown(operation(*operands), self.watch)

    return method


def _comparison(symbol: str, operation: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(self: "Unknown", other: Any) -> Any:
        theirs = other.expression if isinstance(other, Unknown) else other
        self.refuse_branch(f"{self.expression} {symbol} {theirs}")
        return operation(self.expression, theirs)

    return method


class Unknown:
    """An input, a weight, or a formula in them. NumPy calls its methods by their functions' names."""

    def __init__(self, expression: ParameterExpression, watch: Watch) -> None:
        self.expression = expression
        self.watch = watch

    def refuse_branch(self, condition: str) -> None:
        if self.watch.active:
            raise InputError(
                f"The QNode branches on `{condition:.80}`, and a model is one fixed circuit. Let the value "
                "enter an angle instead: for a bit, RX(π·x[0]) does what `if x[0] == 1: X` does."
            )

    def __bool__(self) -> bool:
        self.refuse_branch(f"if {self.expression}")
        return True

    def __hash__(self) -> int:
        self.refuse_branch(f"a lookup of {self.expression}")
        return hash(self.expression)

    __eq__ = _comparison("==", operator.eq)
    __ne__ = _comparison("!=", operator.ne)
    __lt__ = _comparison("<", operator.lt)
    __le__ = _comparison("<=", operator.le)
    __gt__ = _comparison(">", operator.gt)
    __ge__ = _comparison(">=", operator.ge)

    __add__ = _arithmetic(operator.add)
    __sub__ = _arithmetic(operator.sub)
    __mul__ = _arithmetic(operator.mul)
    __truediv__ = _arithmetic(operator.truediv)
    __pow__ = _arithmetic(operator.pow)
    __radd__ = _arithmetic(operator.add, reflected=True)
    __rsub__ = _arithmetic(operator.sub, reflected=True)
    __rmul__ = _arithmetic(operator.mul, reflected=True)
    __rtruediv__ = _arithmetic(operator.truediv, reflected=True)
    __rpow__ = _arithmetic(operator.pow, reflected=True)

    __neg__ = _function("__neg__")
    __pos__ = _function("__pos__")
    __abs__ = _function("__abs__")
    sin = _function("sin")
    cos = _function("cos")
    tan = _function("tan")
    arcsin = _function("arcsin")
    arccos = _function("arccos")
    arctan = _function("arctan")
    exp = _function("exp")
    log = _function("log")
    conjugate = _function("conjugate")
