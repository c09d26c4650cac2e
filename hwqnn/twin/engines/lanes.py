"""A Numba type for one SIMD register that holds a number from each of several rows.

LLVM will not vectorize a loop over as many memory streams as a two-qubit gate has, so the
kernels say it outright. On a processor with narrower registers LLVM splits each value.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_CACHE_LINE = 64


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()
register_model(_Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, _VECTOR))

# The kernels allocate nothing, so they can do without Numba's reference counting.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
inline = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
step = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile an entry point that threads can share."""
    return _cached(function, **_OPTIONS)


def allocating(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point that makes arrays of its own."""
    return _cached(function, error_model="numpy")


def _cached(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Kept on disk wherever Numba can write."""
    try:
        return njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        return njit(nogil=True, **options)(function)


def padded(values: int) -> int:
    """The floats to allocate so that `aligned` finds room for `values` registers."""
    return values * LANES + _CACHE_LINE // 8


@intrinsic
def aligned(_typing: Any, array: Any) -> Any:
    """A pointer to registers, from the first cache line inside a float array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        address = builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, word)
        address = builder.and_(builder.add(address, word(_CACHE_LINE - 1)), word(-_CACHE_LINE))
        return builder.inttoptr(address, _VECTOR.as_pointer())

    return types.CPointer(_lanes)(array), generate


@intrinsic
def advance(_typing: Any, pointer: Any, _count: Any) -> Any:
    return pointer(pointer, types.int64), lambda _c, builder, _s, args: builder.gep(args[0], [args[1]])


@intrinsic
def floats(_typing: Any, pointer: Any) -> Any:
    """The same memory, one float at a time."""
    target = ir.DoubleType().as_pointer()
    return types.CPointer(types.float64)(pointer), lambda _c, builder, _s, args: builder.bitcast(
        args[0], target
    )


@intrinsic
def spread(_typing: Any, _value: Any) -> Any:
    """One number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), generate


@intrinsic
def parity(_typing: Any, _bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, b, _s, args: b.and_(b.ctpop(args[0]), ir.IntType(64)(1))


@intrinsic
def bit_count(_typing: Any, _bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, _left: Any, _right: Any) -> Any:
        # "contract" lets LLVM fuse a product and a sum, and allows nothing less exact.
        return _lanes(_lanes, _lanes), lambda _c, b, _s, args: getattr(b, instruction)(
            *args, flags=["contract"]
        )

    overload(operation, jit_options={"forceinline": True})(
        lambda left, right: (lambda left, right: apply(left, right)) if left == right == _lanes else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@step
def store_rows(table: Any, first_row: int, column: int, values: Any) -> None:
    """`table[row, column, i] = values[i]`, for the rows that the lanes hold."""
    numbers = floats(values)
    for lane in range(min(LANES, table.shape[0] - first_row)):
        for index in range(table.shape[2]):
            table[first_row + lane, column, index] = numbers[index * LANES + lane]


_ROUNDER = 1.5 * 2.0**52  # adding and subtracting it rounds to a whole number
# 2π in two parts. The first is short, so that its multiples are exact.
_TURN_HIGH, _TURN_LOW = 6.2831853069365025, 2.430840202602477e-10
_EXACTLY_REDUCED = 1e6
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in reversed(range(9)))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(9)))


@inline
def cos_sin(angle: Any) -> Any:
    """Taylor series at a quarter of the reduced angle, doubled twice; good to about 1e-15."""
    whole = angle * spread(1 / math.tau) + spread(_ROUNDER) - spread(_ROUNDER)
    small = (angle - whole * spread(_TURN_HIGH) - whole * spread(_TURN_LOW)) * spread(0.25)
    square, cos, sin = small * small, spread(0.0), spread(0.0)
    for k in range(len(_SINE)):
        cos, sin = cos * square + spread(_COSINE[k]), sin * square + spread(_SINE[k])
    sin = sin * small
    for _ in range(2):
        cos, sin = (cos - sin) * (cos + sin), (sin + sin) * cos
    return cos, sin


@step
def load_turns(turns: Any, angles: Any, first_row: int, factor: float) -> None:
    """cos and sin of `factor` × each angle, in pairs. Lanes past the last row repeat it."""
    numbers = floats(turns)
    for lane in range(LANES):
        row = min(first_row + lane, angles.shape[0] - 1)
        for slot in range(angles.shape[1]):
            angle = factor * angles[row, slot]
            if abs(angle) > _EXACTLY_REDUCED:
                angle = math.atan2(math.sin(angle), math.cos(angle))
            numbers[2 * slot * LANES + lane] = angle
    for slot in range(angles.shape[1]):
        turns[2 * slot], turns[2 * slot + 1] = cos_sin(turns[2 * slot])
