"""Stand-ins for numbers and arrays, to follow a user's function with. NumPy and PyTorch both accept them.

Qiskit's own parameters answer `x == 1` with False, so a branch on one would be dropped in silence.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Number
from types import BuiltinFunctionType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from hwqnn.errors import InputError
from hwqnn.model.formulas import OPERATIONS
from hwqnn.model.recording import IN_QISKIT, Recording

# By their names in NumPy, the functions that are written in the `OPERATIONS`.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "positive": lambda a: a,
    "fabs": abs,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "float_power": pow,
    "cbrt": lambda a: np.sign(a) * abs(a) ** (1 / 3),
    "exp2": lambda a: np.exp(a * math.log(2)),
    "expm1": lambda a: np.exp(a) - 1,
    "log2": lambda a: np.log(a) / math.log(2),
    "log10": lambda a: np.log(a) / math.log(10),
    "log1p": lambda a: np.log(1 + a),
    "sinh": lambda a: (np.exp(a) - np.exp(-a)) / 2,
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) / 2,
    "arcsinh": lambda a: np.log(a + np.sqrt(a**2 + 1)),
    "arccosh": lambda a: np.log(a + np.sqrt(a**2 - 1)),
    "arctanh": lambda a: np.log((1 + a) / (1 - a)) / 2,
    "expit": lambda a: (1 + np.tanh(a / 2)) / 2,
    "relu": lambda a: np.maximum(a, 0),
    "softplus": lambda a: np.maximum(a, 0) + np.log(1 + np.exp(-abs(a))),
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "degrees": lambda a: a * (180 / math.pi),
    "ceil": lambda a: -np.floor(-a),
    "trunc": lambda a: np.sign(a) * np.floor(abs(a)),
    "floor_divide": lambda a, b: np.rint((a - a % b) / b),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "logical_not": lambda a: a == 0,
    "logical_and": lambda a, b: (a != 0) * (b != 0),
    "logical_or": lambda a, b: 1 * (a != 0) + (b != 0) != 0,
}
# A function of a weight must stay in the circuit, where it is differentiated. These fit there when respelt.
_OF_WEIGHTS: dict[str, Callable[..., Any]] = {
    "sqrt": lambda a: a**0.5,
    "tanh": lambda a: 1 - 2 / (np.exp(2 * a) + 1),
    "hypot": lambda a, b: (a**2 + b**2) ** 0.5,
    "maximum": lambda a, b: (a + b + abs(a - b)) / 2,
    "minimum": lambda a, b: (a + b - abs(a - b)) / 2,
    "where": lambda chosen, a, b: (chosen != 0) * a + (chosen == 0) * b,
}
_TORCH_NAMES = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "true_divide": "divide", "pow": "power"},
    **{"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "sigmoid": "expit"},
    **{"abs": "absolute", "neg": "negative", "clamp": "clip", "cat": "concatenate", "flatten": "ravel"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal"},
    "unsqueeze": "expand_dims",
}
_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "p": "ord"}


def _softmax(a: Any, axis: int = -1, **_: Any) -> Any:
    powers = np.exp(a - np.max(a, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


def _normalize(a: Any, ord: float = 2, axis: int = 1, eps: float = 1e-12) -> Any:
    return a / np.maximum(np.linalg.norm(a, ord, axis, keepdims=True), eps)


def _variance(a: Any, axis: int | None = None, unbiased: bool = True, keepdims: bool = False) -> Any:
    return np.var(a, axis, ddof=int(unbiased), keepdims=keepdims)


# Those that NumPy lacks, or has with another meaning.
_TORCH_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "softmax": _softmax,
    "normalize": _normalize,
    "var": _variance,
    "std": lambda *arguments, **options: np.sqrt(_variance(*arguments, **options)),
    "repeat": lambda a, *counts: np.tile(a, np.ravel(counts).tolist()),
    "transpose": np.swapaxes,
    "numel": lambda a: int(np.size(a)),
    "norm": lambda a, ord=None, **axes: np.linalg.norm(a, None if ord == "fro" else ord, **axes),
    "linalg_norm": np.linalg.norm,
    "linear": lambda a, weight, bias=0: a @ np.transpose(weight) + bias,
    "clip": lambda a, min=None, max=None: np.clip(a, min, max),
}
_UNCHANGED_BY = ("float", "double", "to", "cpu", "detach", "numpy", "clone", "contiguous")  # in PyTorch


def apply(name: str, *operands: Any) -> Any:
    """The function `name` of single numbers, some of which may be unknown."""
    operands = tuple(each if isinstance(each, Unknown) else _plain(each).item() for each in operands)
    if name in _COMPOSED:
        return _COMPOSED[name](*operands)
    unknowns = [each for each in operands if isinstance(each, Unknown)]
    if not unknowns:
        return OPERATIONS[name].value(*operands)
    recording = unknowns[0].recording
    trained = [each for each in unknowns if each.number in recording.trained]
    if trained and name not in IN_QISKIT:
        if name in _OF_WEIGHTS:
            return _OF_WEIGHTS[name](*operands)
        if name not in ("equal", "not_equal", "less", "less_equal"):  # those are refused where they are used
            trained[0].refuse_training(name)
    numbers = (each.number if isinstance(each, Unknown) else recording.constant(each) for each in operands)
    return Unknown(recording, recording.step(name, tuple(numbers)))


def elementwise(name: str, *operands: Any) -> Any:
    """`apply`, on numbers or arrays."""
    return _wrapped(np.frompyfunc(partial(apply, name), len(operands), 1)(*map(_plain, operands)))


def holds_unknown(value: Any) -> bool:
    """Whether it is one, or an array or a list with one in it."""
    if isinstance(value, list | tuple):
        return any(map(holds_unknown, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return any(map(holds_unknown, np.asarray(value).flat))
    return isinstance(value, Unknown)


def _plain(value: Any) -> np.ndarray:
    """As an array that no longer steps in when NumPy works on it."""
    return np.asarray(_from_torch(value))


def _from_torch(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_from_torch, value))
    return value.detach().cpu().numpy() if type(value).__module__.startswith("torch") else value


def _wrapped(result: Any) -> Any:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return np.ndarray.view(result, Unknowns) if result.ndim else result.item()
    return result


def _is_known(name: str) -> bool:
    return name in OPERATIONS or name in _COMPOSED


def _as_in_torch(name: str, *arguments: Any, **options: Any) -> Any:
    """PyTorch's function or method `name`."""
    name = _TORCH_NAMES.get(name, name)
    arguments = _from_torch(arguments)
    named = {
        _TORCH_KEYWORDS.get(key, key): _from_torch(value)
        for key, value in options.items()
        if value is not None and key != "inplace"
    }
    if name in _TORCH_FUNCTIONS:
        return _wrapped(_TORCH_FUNCTIONS[name](*arguments, **named))
    if _is_known(name) and not named:
        return elementwise(name, *arguments)
    if not hasattr(np, name):
        raise TypeError(f"hwqnn has no formula for torch's {name}")
    return _wrapped(getattr(np, name)(*arguments, **named))


class _Follows:
    """What a stand-in for a number and one for an array both answer."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        options.pop("dtype", None)
        if _is_known(ufunc.__name__):
            ufunc = np.frompyfunc(partial(apply, ufunc.__name__), ufunc.nin, 1, identity=None)
        elif ufunc is not np.matmul:
            raise TypeError(f"hwqnn has no formula for {ufunc.__name__}")
        result = _wrapped(getattr(ufunc, method)(*map(_plain, operands), **options))
        if out is None or out.dtype != object:  # `total += x` then names a new array
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            return elementwise("where", *arguments)
        if function in (np.round, np.around):
            scale = 10.0 ** (arguments[1] if len(arguments) > 1 else options.get("decimals", 0))
            return np.rint(arguments[0] * scale) / scale
        arrays = (_plain(each).view(Unknowns) if isinstance(each, Unknown) else each for each in arguments)
        return _wrapped(function._implementation(*arrays, **options))

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Mapping[str, Any] | None = None
    ) -> Any:
        return _as_in_torch(function.__name__.strip("_"), *arguments, **options or {})

    def __getattr__(self, name: str) -> Any:
        """NumPy calls the elements of a plain array by their functions' names, as PyTorch's users do."""
        if name in _UNCHANGED_BY:
            return lambda *_, **__: self
        known = _TORCH_NAMES.get(name, name)
        if _is_known(known) or known in (*_TORCH_FUNCTIONS, "expand_dims"):
            return partial(_as_in_torch, known, self)
        raise AttributeError(f"hwqnn's stand-in for a number has no {name!r}")

    def astype(self, kind: Any, *_: Any, **__: Any) -> Any:
        if np.issubdtype(kind, np.bool_):
            return self != 0
        return elementwise("trunc", self) if np.issubdtype(kind, np.integer) else self

    def unwrap(self) -> np.ndarray:
        """PennyLane's own arrays ask this of the other operand."""
        return _plain(self)


_OPERANDS = (_Follows, Number, np.ndarray, np.generic, list, tuple)


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Unknown", *others: Any) -> Any:
        if not all(isinstance(_from_torch(other), _OPERANDS) for other in others):
            return NotImplemented  # such as one of PennyLane's operators, which then has its turn
        return elementwise(name, *((*others, self) if reflected else (self, *others)))

    return method


class Unknown(_Follows):
    """An input, a weight, or a formula in them."""

    def __init__(self, recording: Recording, number: int) -> None:
        self.recording = recording
        self.number = number

    def __repr__(self) -> str:
        self.recording.printed = True
        return self.recording.text(self.number)

    def __deepcopy__(self, memo: object) -> "Unknown":
        return self

    def item(self) -> "Unknown":
        return self

    def refuse_training(self, function: str) -> NoReturn:
        raise InputError(
            f"The QNode takes {function} of `{self!r:.80}`, which holds a weight. A weight may enter only "
            "through arithmetic and smooth functions, so that it can be trained."
        )

    def _refuse_branch(self, condition: str) -> NoReturn:
        raise InputError(
            f"The QNode branches on `{condition:.80}`, and a model is one fixed circuit. Let the value enter "
            "an angle instead: RX(np.where(x[0] == 1, np.pi, 0)) does what `if x[0] == 1: X` does."
        )

    def __bool__(self) -> bool:
        name, _ = self.recording.steps.get(self.number, ("", ()))
        if self.recording.in_users_code or name in ("less", "less_equal"):
            self._refuse_branch(f"if {self}")
        return name != "equal"

    def __hash__(self) -> int:
        if self.recording.in_users_code:
            self._refuse_branch(f"a lookup of {self}")
        return self.number

    def __float__(self) -> float:
        text = self.recording.text(self.number)
        raise TypeError(f"{text:.40} is made a plain number, as by int, torch.tensor or an array of floats")

    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __neg__, __pos__, __abs__ = _operator("negative"), _operator("positive"), _operator("absolute")
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", reflected=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", reflected=True)


def _shared_method(name: str) -> Callable[..., Any]:
    """A method that arrays and tensors both have, with other arguments or another meaning."""

    def method(self: "Unknowns", *arguments: Any, **options: Any) -> Any:
        as_tensors = any(isinstance(each, Unknown) and each.recording.as_tensors for each in self.flat)
        # NumPy's own functions call these methods too, in forms that PyTorch's users do not write.
        numpys = {"transpose": len(arguments) < 2, "repeat": arguments[1:] == (0,)}
        if as_tensors and "axis" not in options and not numpys.get(name):
            return _as_in_torch(name, self, *arguments, **options)
        return getattr(np.ndarray, name)(self, *arguments, **options)

    return method


class _Size(int):
    """NumPy's count of elements, and PyTorch's method for the shape."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> int | tuple[int, ...]:
        return self.shape if dim is None else self.shape[dim]


class Unknowns(_Follows, np.ndarray):  # type: ignore[misc]
    """An array of them. A plain one would turn each comparison into a truth value, and so into a branch."""

    def view(self, *shape: Any, **options: Any) -> Any:  # type: ignore[override]
        """PyTorch's is NumPy's `reshape`."""
        if shape and isinstance(shape[0], int | tuple):
            return self.reshape(*shape)
        return super().view(*shape, **options)

    def dim(self) -> int:
        return self.ndim

    @property
    def size(self) -> _Size:
        size = _Size(math.prod(self.shape))
        size.shape = self.shape
        return size

    sum, mean, var, std = map(_shared_method, ("sum", "mean", "var", "std"))
    repeat, transpose = map(_shared_method, ("repeat", "transpose"))


def unknowns(recording: Recording) -> Unknowns:
    """The features, then the weights."""
    count = len(recording.features) + len(recording.weights)
    return _wrapped(np.array([Unknown(recording, number) for number in range(count)], dtype=object))


class _Float(float):
    """Leaves an unknown as it is. As a dtype, NumPy takes it for `object`."""

    def __new__(cls, value: Any = 0.0) -> Any:
        return value.item() if holds_unknown(value) else float(value)


def _from_math(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    name = _TORCH_NAMES.get(function.__name__, function.__name__)  # which are math's too
    if not holds_unknown(arguments) or not _is_known(name):
        return function(*arguments, **options)
    if name == "log" and len(arguments) == 2:
        return np.log(arguments[0]) / np.log(arguments[1])
    return elementwise(name, *arguments)


@contextmanager
def shadowing_floats(function: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile `float` and math's functions take unknowns, in the module of `function` alone."""
    names = getattr(inspect.unwrap(function), "__globals__", {})
    followed = {
        name: partial(_from_math, each)
        for name, each in vars(math).items()
        if isinstance(each, BuiltinFunctionType) and name != "remainder"  # which is not NumPy's
    }
    shadows: dict[str, Any] = {} if "float" in names else {"float": _Float}
    for name, value in names.items():
        if value is math:
            shadows[name] = SimpleNamespace(**vars(math) | followed)
        elif isinstance(value, BuiltinFunctionType) and value.__module__ == "math":
            shadows[name] = followed.get(value.__name__, value)
    before = {name: names[name] for name in shadows if name in names}
    names.update(shadows)
    try:
        yield
    finally:
        for name in shadows.keys() - before.keys():
            del names[name]
        names.update(before)


def angle_of(value: Any) -> Any:
    """A number or Qiskit's expression, from one value that may stand alone in an array."""
    item = _plain(value).item()
    return item.recording.expression(item.number) if isinstance(item, Unknown) else float(item)
