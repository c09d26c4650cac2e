"""The classical map from weights and inputs to gate angles, and its chain rule.

See docs/reference/models.md.
"""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from hwqnn.arrays import Floats, Ints
from hwqnn.errors import InputError

_LARGEST_DENSE = 10_000


class _Curved(NamedTuple):
    """An angle that is not affine, as functions of the parameters in `columns`."""

    slot: int
    text: str
    columns: list[int]
    value: Callable[..., Floats]
    slopes: list[Callable[..., Floats]]


class _Coefficients:
    """A (slots, parameters) matrix. A large one is multiplied as sparse, or depth would cost its square."""

    def __init__(self, dense: Floats) -> None:
        self.dense = dense.copy()
        self._matrix: Any = self.dense
        if dense.size > _LARGEST_DENSE:
            from scipy.sparse import csr_array

            self._matrix = csr_array(dense)

    def forward(self, values: Floats) -> Floats:
        return _times(values, self._matrix.T)

    def backward(self, slopes: Floats, power: int) -> Floats:
        return _times(slopes, self._matrix if power == 1 else self._matrix**power)


def _times(array: Floats, matrix: Any) -> Floats:
    flat = np.ascontiguousarray(array).reshape(prod(array.shape[:-1]), array.shape[-1])  # or BLAS is not used
    return (flat @ matrix).reshape(*array.shape[:-1], matrix.shape[1])


class AngleMap:
    """Weights have shape (…, weights), rows (rows, inputs), and angles (…, rows, slots)."""

    def __init__(
        self,
        expressions: Sequence[ParameterExpression],
        weights: Sequence[Parameter],
        inputs: Sequence[Parameter],
    ) -> None:
        column = {parameter: index for index, parameter in enumerate([*weights, *inputs])}
        self.slots = len(expressions)
        self._weights = len(weights)
        self._constant = np.zeros(self.slots)
        linear = np.zeros((self.slots, len(column)))
        self._curved: list[_Curved] = []
        for slot, expression in enumerate(expressions):
            parameters = sorted(expression.parameters, key=column.__getitem__)
            columns = [column[parameter] for parameter in parameters]
            slopes = _constant_slopes(expression, parameters)
            if slopes is None:
                self._curved.append(
                    _Curved(slot, str(expression), columns, *_vectorize(expression, parameters))
                )
            else:
                linear[slot, columns] = slopes
                self._constant[slot] = float(expression.bind(dict.fromkeys(parameters, 0.0)))
        self._by_weight, self._by_input = map(_Coefficients, np.hsplit(linear, [self._weights]))
        self._squared_coefficients = (self._by_weight.dense**2).sum(axis=1)
        uses = linear != 0
        for curved in self._curved:
            uses[curved.slot, curved.columns] = True
        self.uses_weight, self.uses_input = uses[:, : self._weights], uses[:, self._weights :]

    @property
    def is_affine(self) -> bool:
        return not self._curved

    @property
    def trainable_slots(self) -> Ints:
        return np.flatnonzero(self.uses_weight.any(axis=1))

    @property
    def plain_weights(self) -> bool:
        """Whether each weight turns at most one rotation, with coefficient ±1, as the bounds assume."""
        sizes = np.abs(self._by_weight.dense)
        return bool((self.uses_weight.sum(axis=0) <= 1).all() and np.allclose(sizes, self.uses_weight))

    def plain_inputs(self, uploads: int) -> bool:
        """Whether each input turns at most `uploads` rotations, each with coefficient ±1."""
        sizes = np.abs(self._by_input.dense)
        return bool((self.uses_input.sum(axis=0) <= uploads).all() and np.allclose(sizes, self.uses_input))

    def __call__(self, weights: Floats, rows: Floats, unchecked: Container[int] = ()) -> Floats:
        """An angle outside its formula's domain is refused or, in an `unchecked` slot, is not finite."""
        from_weights = self._by_weight.forward(weights) + self._constant
        angles = from_weights[..., None, :] + self._by_input.forward(rows)
        for curved in self._curved:
            arguments = self._arguments(curved, weights, rows)
            if curved.slot in unchecked:
                with np.errstate(all="ignore"):
                    angles[..., curved.slot] = curved.value(*arguments)
            else:
                angles[..., curved.slot] = _finite(curved, curved.value, arguments)
        return angles

    def to_weights(self, slopes: Floats, weights: Floats, rows: Floats, power: int = 1) -> Floats:
        """Carry (…, rows, readouts, slots) derivatives to the weights; `power=2` carries variances."""
        return self._chain(slopes, weights, rows, self._by_weight, 0, power)

    def squared_gains(self, weights: Floats, rows: Floats) -> Floats:
        """Σ (∂angle/∂weight)² over the weights: (…, rows, slots), or (slots,) where the map is affine."""
        if self.is_affine:
            return self._squared_coefficients
        gains = np.tile(self._squared_coefficients, (*weights.shape[:-1], rows.shape[-2], 1))
        for curved in self._curved:
            arguments = self._arguments(curved, weights, rows)
            for column, slope in zip(curved.columns, curved.slopes, strict=True):
                if column < self._weights:
                    gains[..., curved.slot] += _finite(curved, slope, arguments) ** 2
        return gains

    def to_inputs(self, slopes: Floats, weights: Floats, rows: Floats) -> Floats:
        return self._chain(slopes, weights, rows, self._by_input, self._weights, 1)

    def _chain(
        self, slopes: Floats, weights: Floats, rows: Floats, linear: _Coefficients, first: int, power: int
    ) -> Floats:
        chained = linear.backward(slopes, power)
        wanted = range(first, first + chained.shape[-1])
        for curved in self._curved:
            arguments = self._arguments(curved, weights, rows)
            for column, slope in zip(curved.columns, curved.slopes, strict=True):
                if column in wanted:
                    factor = _finite(curved, slope, arguments)[..., None] ** power
                    chained[..., column - wanted.start] += slopes[..., curved.slot] * factor
        return chained

    def _arguments(self, curved: _Curved, weights: Floats, rows: Floats) -> list[Floats]:
        count = self._weights
        return [weights[..., c, None] if c < count else rows[..., c - count] for c in curved.columns]


class ModelAngles:
    """A whole model's weights and rows to its gate angles, with the shapes of `AngleMap`.

    The weights begin with the circuit's own, θ. Under the linear encoding a matrix W follows, with a row
    for each of the F features, and the circuit runs at θ + x·W/√F for the row x. The rest are the head's,
    and turn no gate.
    """

    def __init__(self, circuit: AngleMap, mixed_features: int, head_weights: int) -> None:
        self.circuit = circuit
        self.slots = circuit.slots
        self.trainable_slots = circuit.trainable_slots
        self.uses_weight = circuit.uses_weight  # (slots, circuit weights)
        self._mixed = mixed_features
        self._own = circuit.uses_weight.shape[1]
        self._head = head_weights

    @property
    def uses_input(self) -> np.ndarray:
        """(slots, inputs): whether the angle depends on the input."""
        if not self._mixed:
            return self.circuit.uses_input
        return np.repeat(self.circuit.uses_weight.any(axis=1, keepdims=True), self._mixed, axis=1)

    @property
    def plain_weights(self) -> bool:
        """Whether each weight turns at most one rotation, with coefficient ±1, as the bounds assume."""
        return self.circuit.plain_weights and not self._mixed and not self._head

    def plain_inputs(self, uploads: int) -> bool:
        """Whether each input turns at most `uploads` rotations, each with coefficient ±1."""
        return self.circuit.plain_inputs(uploads) and not self._mixed

    def __call__(self, weights: Floats, rows: Floats, turned: Floats | None = None) -> Floats:
        """The angles. `turned`, of shape (rows, circuit weights), is added to θ row by row."""
        if turned is not None:
            inputs = np.empty((1, 0)) if self._mixed else rows[:, None]
            return self.circuit(self.terms(rows) @ self.matrix(weights) + turned, inputs)[..., 0, :]
        angles = self.circuit(*self._arguments(weights, rows))
        return angles[..., 0, :] if self._mixed else angles

    def terms(self, rows: Floats) -> Floats:
        """[1, x/√F] for each row, or [1] without the linear encoding: what the rows of θ and W multiply.

        A row's gradient by θ and W is the outer product of its terms and its gradient by θ.
        """
        ones = np.ones((*rows.shape[:-1], 1))
        return np.concatenate([ones, rows / np.sqrt(self._mixed)], axis=-1) if self._mixed else ones

    def matrix(self, weights: Floats) -> Floats:
        """θ above W, of shape (…, terms, circuit weights)."""
        rows = 1 + self._mixed
        return weights[..., : rows * self._own].reshape(*weights.shape[:-1], rows, self._own)

    def to_circuit(self, slopes: Floats, weights: Floats, rows: Floats, power: int = 1) -> Floats:
        """Carry (…, rows, readouts, slots) derivatives to θ; `power=2` carries variances."""
        if not self._mixed or self.circuit.is_affine:  # which is the same at any weights
            return self.circuit.to_weights(slopes, weights[..., : self._own], rows, power)
        alone = slopes[..., None, :, :]
        return self.circuit.to_weights(alone, *self._arguments(weights, rows), power)[..., 0, :, :]

    def squared_gains(self, weights: Floats, rows: Floats) -> Floats:
        """Σ (∂angle/∂θ)² over θ, which broadcasts to (…, rows, slots)."""
        if not self._mixed or self.circuit.is_affine:
            return self.circuit.squared_gains(weights[..., : self._own], rows)
        return self.circuit.squared_gains(*self._arguments(weights, rows))[..., 0, :]

    def to_weights(self, slopes: Floats, weights: Floats, rows: Floats) -> Floats:
        """Carry them to every weight."""
        by_circuit = self.to_circuit(slopes, weights, rows)
        if not self._mixed and not self._head:
            return by_circuit
        return self.expanded(by_circuit, rows, np.zeros((*by_circuit.shape[:-1], self._head)))

    def expanded(self, by_circuit: Floats, rows: Floats, by_head: Floats) -> Floats:
        """Derivatives (…, rows, k, weights), from those by θ and by the head's weights."""
        products = self.terms(rows)[:, None, :, None] * by_circuit[..., None, :]
        return np.concatenate([products.reshape(*by_circuit.shape[:-1], -1), by_head], axis=-1)

    def to_inputs(self, slopes: Floats, weights: Floats, rows: Floats) -> Floats:
        """Carry (rows, readouts, slots) derivatives to the inputs, for one vector of weights."""
        if not self._mixed:
            return self.circuit.to_inputs(slopes, *self._arguments(weights, rows))
        return self.to_circuit(slopes, weights, rows) @ self.matrix(weights)[1:].T / np.sqrt(self._mixed)

    def _arguments(self, weights: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """The circuit's weights and inputs. Under the linear encoding each row has weights of its own."""
        if not self._mixed:
            return weights[..., : self._own], rows
        return self.terms(rows) @ self.matrix(weights), np.empty((1, 0))


def _finite(curved: _Curved, function: Callable[..., Floats], arguments: list[Floats]) -> Floats:
    with np.errstate(all="ignore"):
        values = np.asarray(function(*arguments))
    if not np.isfinite(values).all():
        raise InputError(
            f"The angle {curved.text:.80}, or its slope, is not finite for some row or weight. "
            "Scale the features into its domain."
        )
    return values


def _constant_slopes(expression: ParameterExpression, parameters: list[Parameter]) -> list[float] | None:
    try:
        return [float(expression.gradient(parameter)) for parameter in parameters]
    except (TypeError, RuntimeError):  # a slope that still holds a parameter, or has no closed form
        return None


def _vectorize(
    expression: ParameterExpression, parameters: list[Parameter]
) -> tuple[Callable[..., Floats], list[Callable[..., Floats]]]:
    import sympy  # slow to import, and most models are affine

    # Renamed first, so that no text of the user's reaches the code that SymPy generates.
    names = [f"p{index}" for index in range(len(parameters))]
    renamed = expression.subs(
        {old: Parameter(new) for old, new in zip(parameters, names, strict=True)},
        allow_unknown_parameters=False,
    )
    symbols = [sympy.Symbol(name, real=True) for name in names]
    formula = renamed.sympify().xreplace({sympy.Symbol(symbol.name): symbol for symbol in symbols})
    return _lambdify(formula, tuple(symbols))


@lru_cache(maxsize=256)  # most of a model's angles share one formula
def _lambdify(formula: Any, symbols: tuple) -> tuple[Callable[..., Floats], list[Callable[..., Floats]]]:
    import sympy

    slopes = [formula.diff(symbol).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero) for symbol in symbols]
    return sympy.lambdify(symbols, formula, "numpy"), [sympy.lambdify(symbols, s, "numpy") for s in slopes]
