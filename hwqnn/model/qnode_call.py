"""How a QNode is called: which argument takes the row, which take weights, and which are fixed settings."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.errors import InputError
from hwqnn.model.qnode_held import Slot, held_weights, holding

_INPUT_NAMES = ("inputs", "x", "X", "features", "data")
_WEIGHT_NAMES = ("weights", "weight", "params", "parameters", "theta", "thetas", "w")


class _Place(NamedTuple):
    """Where an array of weights lies in the weight vector."""

    first: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """A QNode as a function of one row and one vector of weights.

    Attributes:
        row_name: The argument that takes the row.
        row_shape: The shape in which it does.
        arguments: The others, as they were given, but with a `_Place` for each array of weights.
        slots: Where its object keeps weights, if no argument takes any.
        held: What each of those holds, in the form of the `arguments`.
        start: The values of those arrays, one after another.
        takes_tensors: Whether it is written for PyTorch, as its layer, its interface or its weights show.
        batched: Whether the row has a first axis, as one of a batch.
    """

    qml: Any
    qnode: Any
    row_name: str
    row_shape: tuple[int, ...]
    arguments: dict[str, Any]
    slots: list[Slot]
    held: list[Any]
    start: Floats
    takes_tensors: bool
    batched: bool = False

    @classmethod
    def of(
        cls, qml: Any, qnode: Any, features: int | tuple[int, ...], weights: Any, inputs: str | None
    ) -> "Call":
        """The other arguments are those of `Model.from_qnode`."""
        fixed: dict[str, Any] = {}
        if isinstance(qnode, partial) and not qnode.args:
            qnode, fixed = qnode.func, qnode.keywords
        if is_layer := hasattr(qnode, "qnode_weights"):
            weights = dict(qnode.qnode_weights) if weights is None else weights
            qnode, inputs = qnode.qnode, inputs or qnode.input_arg
        if not isinstance(qnode, qml.QNode):
            raise InputError(f"qnode is a {type(qnode).__name__}; expected a PennyLane QNode or TorchLayer.")
        shape = tuple(np.atleast_1d(features).tolist())
        if not all(isinstance(size, int) and size > 0 for size in shape):
            raise InputError(f"features is {features!r:.80}; expected the length of a row, or its shape.")
        row_name, named = _by_argument(qnode.func, {} if weights is None else weights, inputs, set(fixed))
        arrays: list[Floats] = []
        has_reals = any(_numbers(qml, leaf).dtype.kind == "f" for leaf in _leaves(qml, named))
        arguments = _placed(qml, named, arrays, "f" if has_reals else "fiu")
        slots = [] if arrays else held_weights(qnode.func)
        distinct = {id(slot.value): slot.value for slot in slots}  # tied weights stay tied
        places = _placed(qml, distinct, arrays, "f")
        held = [places[id(slot.value)] for slot in slots]
        start = np.concatenate([np.empty(0), *arrays])
        takes_tensors = is_layer or qnode.interface == "torch" or _holds_tensor([named, distinct])
        return cls(qml, qnode, row_name, shape, fixed | arguments, slots, held, start, takes_tensors)

    @property
    def features(self) -> int:
        return prod(self.row_shape)

    def tape(self, rows: Any, weights: Any) -> Any:
        """What the function queues. `rows` is flat, and holds one row unless the call is `batched`."""
        shaped = rows.reshape(-1, *self.row_shape) if self.batched else rows.reshape(self.row_shape)
        arguments = {self.row_name: shaped, **_filled(self.arguments, weights)}
        with holding(self.slots, _filled(self.held, weights)):
            return self.qml.tape.make_qscript(self.qnode.func)(**arguments)


def _by_argument(
    function: Callable[..., Any], weights: Any, inputs: str | None, fixed: set[str]
) -> tuple[str, Mapping[str, Any]]:
    """The name of the argument that takes a row, and what each of the others is given."""
    parameters = inspect.signature(function).parameters
    plain = {
        name: each
        for name, each in parameters.items()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and name not in fixed
    }
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    needed = [name for name, each in plain.items() if each.default is each.empty]
    given = set(weights) if isinstance(weights, Mapping) else set()
    row_name = inputs or _row_name([name for name in plain if name not in given], needed)
    if row_name is None or row_name not in plain:
        raise InputError(f"Set inputs to the QNode's argument that takes a row: {', '.join(parameters)}.")
    others = [name for name in plain if name != row_name]
    needed = [name for name in needed if name != row_name]
    if not isinstance(weights, Mapping) or (given and given.isdisjoint(others) and len(needed) == 1):
        if len(needed or others) != 1:
            raise InputError(
                f"Give weights as a mapping from the QNode's other arguments, {needed or others}."
            )
        return row_name, {(needed or others)[0]: weights}
    if not takes_any and (unknown := given - set(others)):
        raise InputError(f"weights names {min(unknown)!r}; the QNode's other arguments are {others}.")
    if missing := [name for name in needed if name not in given]:
        raise InputError(f"weights gives nothing for the QNode's argument {missing[0]!r}.")
    return row_name, weights


def _row_name(free: list[str], needed: list[str]) -> str | None:
    """Of the arguments that are given no value, one that is named like a row, or the only one it can be."""
    left = [name for name in free if name in needed]
    if len(left) > 1:
        left = [name for name in left if name not in _WEIGHT_NAMES]
    return next((name for name in _INPUT_NAMES if name in free), left[0] if len(left) == 1 else None)


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return any(map(_holds_tensor, value.values() if isinstance(value, Mapping) else value))
    return type(value).__module__.startswith("torch")


def _numbers(qml: Any, value: Any) -> np.ndarray:
    """From any of PennyLane's interfaces, also where the array tracks its gradient. Else of dtype object."""
    if isinstance(value, list | tuple):
        parts = [_numbers(qml, part) for part in value]
        forms = {(part.shape, part.dtype == bool) for part in parts}  # a flag beside a number is no weight
        return np.array(parts) if len(forms) == 1 else np.array(None)
    if isinstance(value, int | float) or hasattr(value, "dtype"):
        return np.asarray(qml.math.toarray(value))
    return np.array(None)


def _parts(qml: Any, value: Any) -> Mapping[Any, Any] | None:
    """The parts of a mapping, or of a list that is no one array."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple) and _numbers(qml, value).dtype.kind not in "fiub":
        return dict(enumerate(value))
    return None


def _leaves(qml: Any, value: Any) -> Iterator[Any]:
    parts = _parts(qml, value)
    if parts is None:
        yield value
    else:
        for part in parts.values():
            yield from _leaves(qml, part)


def _placed(qml: Any, value: Any, arrays: list[Floats], kinds: str) -> Any:
    """`value` with a `_Place` for each array of one of NumPy's `kinds`, which is added to `arrays`."""
    if (parts := _parts(qml, value)) is not None:
        placed = {key: _placed(qml, part, arrays, kinds) for key, part in parts.items()}
        return placed if isinstance(value, Mapping) else list(placed.values())
    numbers = _numbers(qml, value)
    if numbers.dtype.kind not in kinds:
        return value
    place = _Place(sum(map(len, arrays)), numbers.shape)
    arrays.append(numbers.astype(np.float64).ravel())
    return place


def _filled(value: Any, weights: Any) -> Any:
    if isinstance(value, _Place):
        if not value.shape:
            return weights[value.first]
        return weights[value.first : value.first + prod(value.shape)].reshape(value.shape)
    if type(value) is dict:
        return {key: _filled(part, weights) for key, part in value.items()}
    return [_filled(part, weights) for part in value] if type(value) is list else value
