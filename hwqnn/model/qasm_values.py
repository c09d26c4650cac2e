"""The values of OpenQASM 3 expressions: numbers, angles that depend on inputs, and arrays of either."""

import math
import operator
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from openqasm3 import ast
from qiskit.circuit import ParameterExpression as Symbolic

from hwqnn.errors import InputError, suggestion
from hwqnn.model.lowering import MAX_GATES

Scope = ChainMap[str, Any]

CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau, "euler": math.e, "ℇ": math.e}
_MAX_OPERATIONS = 2_000
_MAX_WORK = 10 * MAX_GATES
_EXACT_BITS = 53  # of an integer that passes through a float
_FEWEST_REAL_BITS = 32  # a narrower float or angle rounds by more than a millionth


def _remainder(left: float, right: float) -> float:
    if left < 0 or right < 0:
        raise InputError("the remainder of a negative number differs between languages. Make both positive")
    return left % right


def _power(base: float, exponent: float) -> float:
    power = math.pow(base, exponent)
    return int(power) if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0 else power


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "%": _remainder,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}
# Each for a number, and for an angle that depends on inputs.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any] | None]] = {
    "sin": (math.sin, Symbolic.sin),
    "cos": (math.cos, Symbolic.cos),
    "tan": (math.tan, Symbolic.tan),
    "arcsin": (math.asin, Symbolic.arcsin),
    "arccos": (math.acos, Symbolic.arccos),
    "arctan": (math.atan, Symbolic.arctan),
    "exp": (math.exp, Symbolic.exp),
    "log": (math.log, Symbolic.log),
    "sqrt": (math.sqrt, lambda angle: angle**0.5),
    "abs": (abs, abs),
    "sign": (lambda number: float((number > 0) - (number < 0)), Symbolic.sign),
    "floor": (lambda number: float(math.floor(number)), None),
    "ceiling": (lambda number: float(math.ceil(number)), None),
    "mod": (_remainder, None),
}
# As Qiskit and Braket export them.
_FUNCTIONS |= {f"a{name}": _FUNCTIONS[f"arc{name}"] for name in ("sin", "cos", "tan")}


@dataclass(frozen=True)
class Free:
    """An angle that depends on inputs. Its size is counted, since each nested call can double it."""

    expression: Symbolic
    operations: int = 0
    is_angle: bool = False  # an input of that type, which needs no wrapping


class Angle(float):
    """A fixed value of the type `angle`, whose sums and whole multiples wrap round."""


@dataclass
class Variable:
    """A name that can be assigned to."""

    kind: ast.ClassicalType
    value: Any


class Evaluator:
    """Evaluates expressions within one allowance of work for the whole program."""

    def __init__(self, call: Callable[[ast.FunctionCall, Scope], Any]) -> None:
        self.subroutines: dict[str, ast.SubroutineDefinition] = {}
        self._call = call
        self._work = 0

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            raise InputError(f"it expands to more than the limit of {MAX_GATES:,} gates")

    def value(self, node: Any, scope: Scope, whole: bool = False) -> Any:
        """`whole` says that an integer is expected, so that dividing two integers rounds."""
        self.spend(1)
        match node:
            case ast.IntegerLiteral() | ast.FloatLiteral() | ast.BooleanLiteral():
                return node.value
            case ast.Identifier(name=name):
                if name not in scope:
                    raise InputError(f"{name!r} is not declared.{suggestion(name, scope)}")
                found = scope[name]
                return found.value if isinstance(found, Variable) else found
            case ast.IndexedIdentifier():
                found = self.value(node.name, scope)
                for index in node.indices:
                    found = self._element(found, index, scope)
                return found
            case ast.IndexExpression():
                return self._element(self.value(node.collection, scope), node.index, scope)
            case ast.ArrayLiteral() | ast.DiscreteSet():
                return [self.value(item, scope, whole) for item in node.values]
            case ast.Concatenation():
                joined = [*self.value(node.lhs, scope), *self.value(node.rhs, scope)]
                self.spend(len(joined))
                return joined
            case ast.SizeOf(index=None):
                return len(self.value(node.target, scope))
            case ast.Cast():
                return self.typed(node.type, node.argument, scope)
            case ast.UnaryExpression() if node.op.name == "-":
                operand = self.value(node.expression, scope, whole)
                negative = self._apply(operator.neg, operator.neg, [operand])
                return _wrapped(negative) if isinstance(operand, Angle) else negative
            case ast.UnaryExpression() if node.op.name == "!":
                return self._apply(operator.not_, None, [self.value(node.expression, scope, whole)])
            case ast.BinaryExpression():
                return self._binary(node, scope, whole)
            case ast.FunctionCall() if node.name.name in self.subroutines:
                return self._call(node, scope)
            case ast.FunctionCall(name=ast.Identifier(name=name)):
                if name not in _FUNCTIONS:
                    raise InputError(f"the function {name!r} is not defined.{suggestion(name, _FUNCTIONS)}")
                return self._apply(*_FUNCTIONS[name], [self.value(item, scope) for item in node.arguments])
        raise InputError(f"an expression of the kind {type(node).__name__} is not supported")

    def integer(self, node: Any, scope: Scope) -> int:
        number = self.value(node, scope, whole=True)
        if not isinstance(number, int | float) or number != int(number):
            raise InputError("a size, an index or a loop's bound must be a fixed whole number")
        return int(number)

    def typed(self, kind: ast.ClassicalType, node: Any, scope: Scope) -> Any:
        """The value of `node`, as a variable of the type `kind` holds it."""
        base = kind.base_type if isinstance(kind, ast.ArrayType | ast.ArrayReferenceType) else kind
        return self.cast(base, self.value(node, scope, isinstance(base, ast.IntType | ast.UintType)), scope)

    def cast(self, kind: ast.ClassicalType, value: Any, scope: Scope) -> Any:
        """A value that its type would overflow or round is refused."""
        if isinstance(value, list):
            self.spend(len(value))
            return [self.cast(kind, item, scope) for item in value]
        match kind:
            case ast.IntType() | ast.UintType():
                return self._fitting(kind, self._apply(int, None, [value]), scope)
            case ast.BoolType():
                return self._apply(bool, None, [value])
            case ast.FloatType():
                self.check_precision(kind, scope)
                return value if isinstance(value, Free) else self._apply(float, None, [value])
            case ast.AngleType():
                self.check_precision(kind, scope)
                if not isinstance(value, Free):
                    return self._apply(_wrapped, None, [value])
                if not value.is_angle:
                    raise InputError("the type angle would wrap a value that depends on inputs. Use a float")
                return value
        raise InputError(f"a value of the type {type(kind).__name__} is not supported")

    def check_precision(self, kind: ast.FloatType | ast.AngleType, scope: Scope) -> None:
        if kind.size is not None and (bits := self.integer(kind.size, scope)) < _FEWEST_REAL_BITS:
            raise InputError(f"a float or an angle of {bits} bits would round its value. Leave out the size")

    def _fitting(self, kind: ast.IntType | ast.UintType, number: int, scope: Scope) -> int:
        bits = _EXACT_BITS if kind.size is None else min(self.integer(kind.size, scope), _EXACT_BITS)
        lowest = 0 if isinstance(kind, ast.UintType) else -(2 ** (bits - 1))
        if not lowest <= number < lowest + 2**bits:
            raise InputError(f"{number} does not fit its integer type, and would overflow")
        return number

    def span(self, node: ast.RangeDefinition, scope: Scope, length: int | None = None) -> range:
        """A range holds both its ends. In an array of `length`, they may be left out, or negative."""
        step = 1 if node.step is None else self.integer(node.step, scope)
        if length is None:
            first, last = self.integer(node.start, scope), self.integer(node.end, scope)
        else:
            places = range(length)
            ends = (0, -1) if step > 0 else (-1, 0)
            first = places[ends[0] if node.start is None else self.integer(node.start, scope)]
            last = places[ends[1] if node.end is None else self.integer(node.end, scope)]
        self.spend(abs((last - first) // step))
        return range(first, last + (1 if step > 0 else -1), step)

    def _element(self, array: Any, index: Any, scope: Scope) -> Any:
        if not isinstance(array, list):
            raise InputError("only a register or an array has an index")
        if isinstance(index, ast.DiscreteSet):
            return [array[self.integer(item, scope)] for item in index.values]
        first, *rest = index
        if isinstance(first, ast.RangeDefinition):
            chosen = [array[place] for place in self.span(first, scope, len(array))]
            return [self._element(item, rest, scope) for item in chosen] if rest else chosen
        item = array[self.integer(first, scope)]
        return self._element(item, rest, scope) if rest else item

    def _binary(self, node: ast.BinaryExpression, scope: Scope, whole: bool) -> Any:
        symbol = node.op.name
        left, right = self.value(node.lhs, scope, whole), self.value(node.rhs, scope, whole)
        if symbol in _ON_NUMBERS:
            return self._apply(_ON_NUMBERS[symbol], None, [left, right])
        if symbol not in _OPERATORS:
            raise InputError(f"the operator {symbol} works on bits, and is not supported. A power is **")
        if symbol == "/" and isinstance(left, int) and isinstance(right, int):
            if whole or left % right == 0:
                return int(left / right)
            # The language rounds this, but an exporter that writes 1/2 means a half.
            if not (_is_literal(node.lhs) and _is_literal(node.rhs)):
                raise InputError(f"{left}/{right} divides integers, which rounds. Make one of them a float")
        result = self._apply(
            _power if symbol == "**" else _OPERATORS[symbol], _OPERATORS[symbol], [left, right]
        )
        return _wrapped(result) if _gives_angle(symbol, left, right) else result

    def _apply(self, fixed: Callable[..., Any], free: Callable[..., Any] | None, values: list[Any]) -> Any:
        if not all(isinstance(value, int | float | Free) for value in values):
            raise InputError("a qubit, a measured bit or a whole array is used as a number")
        sizes = [value.operations for value in values if isinstance(value, Free)]
        if not sizes:
            number = fixed(*values)
            if not math.isfinite(number):
                raise InputError("a number is too large")
            return number
        if free is None:
            raise InputError(
                "an input may only enter a gate's angle, through arithmetic and smooth functions"
            )
        operations = 1 + sum(sizes)
        if operations > _MAX_OPERATIONS:
            raise InputError(f"an angle expands to more than the limit of {_MAX_OPERATIONS:,} operations")
        self.spend(1 + operations // 8)
        return Free(free(*map(angle_of, values)), operations)


def _is_literal(node: Any) -> bool:
    return isinstance(node.expression if isinstance(node, ast.UnaryExpression) else node, ast.IntegerLiteral)


def _wrapped(number: float) -> Angle:
    return Angle(number % math.tau)


def _gives_angle(symbol: str, left: Any, right: Any) -> bool:
    if isinstance(left, Angle):
        other = right
    elif isinstance(right, Angle) and symbol != "/":
        other = left
    else:
        return False
    if symbol in ("+", "-"):
        return not isinstance(other, Free)
    return symbol in ("*", "/") and isinstance(other, int)


def angle_of(value: Any) -> float | Symbolic:
    if isinstance(value, Free):
        return value.expression
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError("a gate's angle must be one finite number")
    return value
