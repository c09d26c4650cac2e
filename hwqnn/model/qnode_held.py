"""The weights that a QNode reads from its object, as `self.weights`, in place of an argument."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType
from typing import Any, NamedTuple
from unittest.mock import patch


class Slot(NamedTuple):
    """Where an object keeps a trainable array, or a collection of them."""

    attributes: dict[str, Any]
    name: str

    @property
    def value(self) -> Any:
        return self.attributes[self.name]


def held_weights(function: Callable[..., Any]) -> list[Slot]:
    """Only those that it names, since its object may hold a whole classical network too."""
    owner = _owner(function)
    if not hasattr(owner, "__dict__"):
        return []
    return list(_slots(owner, _names(function, type(owner))))


@contextmanager
def holding(slots: list[Slot], values: list[Any]) -> Iterator[None]:
    """Past `setattr`, by which a PyTorch module refuses anything but a parameter."""
    with ExitStack() as stack:
        for slot, value in zip(slots, values, strict=True):
            stack.enter_context(patch.dict(slot.attributes, {slot.name: value}))
        yield


def _owner(function: Callable[..., Any]) -> Any:
    """The `self` of a method, or of the method in which the function was defined."""
    if inspect.ismethod(function):
        return function.__self__
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or not function.__closure__:
        return None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    return cells["self"].cell_contents if "self" in cells else None


def _names(function: Callable[..., Any], kind: type) -> set[str]:
    """The attributes that its code names, and the code of the methods of `kind` among them."""
    names: set[str] = set()
    waiting: list[Any] = [function]
    while waiting:
        each = waiting.pop()
        code = getattr(inspect.unwrap(getattr(each, "fget", each)), "__code__", each)
        if isinstance(code, CodeType):
            waiting += [*code.co_consts, *(getattr(kind, name, None) for name in {*code.co_names} - names)]
            names.update(code.co_names)
    return names


def _slots(owner: Any, names: set[str] | None) -> Iterator[Slot]:
    """In the order of PyTorch's `parameters`. A layer that is named gives all of its own."""
    own = vars(owner)
    for attributes in (own, own.get("_parameters", {}), own.get("_modules", {})):
        for name, value in attributes.items():
            if name == "_parameters" or (names is not None and name not in names):
                continue
            if _is_trainable(value):
                yield Slot(attributes, name)
            elif attributes is own.get("_modules") and value is not None:
                yield from _slots(value, None)


def _is_trainable(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return bool(value) and all(map(_is_trainable, value.values() if isinstance(value, dict) else value))
    return getattr(value, "requires_grad", False) is True
