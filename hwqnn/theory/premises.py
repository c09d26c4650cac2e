"""The facts about a job on which the bounds depend, the assumptions that it breaks, and its constants.

The constants are for the loss (ỹ − t)² with t in [0, 1]. Each weight turns one Pauli rotation, so the
first and second derivatives of ỹ are at most (1 − p̃)/2, and |ỹ − t| ≤ a = 1 − p̃/2.

See docs/reference/theory.md.
"""

import re
from typing import Annotated, Literal, Self

from pydantic import Field

from hwqnn.errors import Argument, InputError
from hwqnn.spec import Spec

_Count = Annotated[int, Field(ge=1, le=10**15)]
_Size = Annotated[float, Field(ge=0, le=1e15)]
_Probability = Annotated[float, Field(gt=0, lt=1)]


class Premises(Spec):
    """What the bounds are told of a job: its sizes, and facts whose defaults are the papers' assumptions."""

    weights: Annotated[int, Field(ge=0, le=10**15)]
    """d."""
    shots: _Count | None
    """K, for each circuit. None is exact. If they vary from step to step, the fewest."""
    most_shots: _Count | None = None
    """If they vary, the most, which privacy must allow for."""
    batches: _Count
    """B, the rows averaged in one step. Fewer than `samples` are drawn afresh at each step."""
    steps: Annotated[int, Field(ge=0, le=10**15)]
    """T."""
    samples: _Count
    """m, the training rows."""
    rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    """p̃, for the whole circuit."""
    l2: _Size = 0.0
    """λ."""
    learning_rate: Annotated[float, Field(ge=1e-100, le=1e15)] | None = None
    """η. None is Du's 1/S in the published R₁ and R₂, and 1/S̃ elsewhere."""
    uploads: _Count = 1
    """L."""
    features: _Count = 1
    """F."""
    delta: _Probability = 0.05
    """δ, the probability with which a bound may fail."""
    tolerance: _Probability = 0.1
    """τ, of a statistical query."""
    query_value: Annotated[float, Field(ge=0, le=1)] = 0.5
    """ν, the query's true value."""
    initial_loss: _Size | None = None
    """𝓛̃(θ₀), penalty included. None is the largest that weights within ±π can give."""
    circuits_per_row: _Count | None = None
    """In one step. None is 2d + 1."""

    depolarizing: bool = True
    """Whether the noise is exactly global depolarizing. If not, `rate` is a fit."""
    drift: bool = False
    optimizer: Literal["sgd", "adam", "gauss-newton", "alternating"] = "sgd"
    gradient: Literal["parameter-shift", "spsa", "twin", "head"] = "parameter-shift"
    copies: _Count = 1
    mitigation: tuple[str, ...] = ()
    readouts: _Count = 1
    plain_weights: bool = True
    """Whether each weight turns one Pauli rotation, with coefficient ±1."""
    plain_inputs: bool = True
    """Whether each upload of a feature is one Pauli rotation by that feature."""
    loss: str = "square"
    head: bool = False
    """Whether a classical head stands between the outputs and the loss."""
    linear_encoding: bool = False
    weighted_rows: bool = False
    binary_labels: bool = True
    fitted_start: bool = False
    """Whether the initial weights depend on the training rows."""
    fitted_preprocessing: bool = False
    early_stopping: bool = False

    @classmethod
    def from_numbers(
        cls, *, samples: int | None = None, batches: int | None = None, **others: object
    ) -> Self:
        """Premises that a user gave. `samples` and `batches` each default to the other, or both to 100."""
        if samples is None:
            samples = 100 if batches is None else max(1, batches)
        if batches is None:
            batches = max(1, samples)
        try:
            given = cls.parse({"samples": samples, "batches": batches} | others)
        except InputError as error:
            raise InputError(re.sub(r"^\w+(?= is )", lambda name: _argument(name[0]), str(error))) from None
        if given.batches > given.samples:
            raise InputError(
                f"{_argument('batches')} is {batches}, but {_argument('samples')} is {samples}. "
                "A step cannot see more rows than that."
            )
        return given

    @property
    def full_batch(self) -> bool:
        return self.batches >= self.samples

    @property
    def per_shot(self) -> float:
        """1/K."""
        return 0.0 if self.shots is None else 1 / self.shots

    @property
    def proven_rate(self) -> float:
        """The p̃ that a tightened bound may use. 0 holds under any noise that ignores weights and time."""
        return self.rate if self.depolarizing else 0.0


def _argument(name: str) -> str:
    return str(Argument(name, "--" + name.replace("_", "-")))


def unless(holds: bool, sentence: str) -> list[str]:
    """`sentence`, if an assumption fails. The functions below list the unmet ones in this way."""
    return [] if holds else [sentence]


def depolarizing(given: Premises) -> list[str]:
    return unless(given.depolarizing, "The device's noise is not global depolarizing.")


def no_drift(given: Premises) -> list[str]:
    return unless(not given.drift, "The noise drifts during the run.")


def no_mitigation(given: Premises) -> list[str]:
    return unless(not given.mitigation, f"Mitigation ({', '.join(given.mitigation)}) alters the estimates.")


def steady_noise(given: Premises) -> list[str]:
    """One circuit, read as it is, under noise that stays the same."""
    packed = f"The circuit is packed in {given.copies} copies, each with its own noise."
    return no_drift(given) + unless(given.copies == 1, packed) + no_mitigation(given)


def one_readout(given: Premises) -> list[str]:
    return unless(given.readouts == 1, f"The model has {given.readouts} read-outs, not one.")


def papers_objective(given: Premises) -> list[str]:
    """The constants are those of the mean square loss, taken on the outputs of a circuit alone."""
    return [
        *unless(given.loss == "square", f"The loss is {given.loss}, not the square loss."),
        *unless(not given.head, "A classical head stands between the outputs and the loss."),
        *unless(not given.linear_encoding, "The linear encoding's weights multiply the features."),
        *unless(not given.weighted_rows, "Rows or classes are weighted."),
    ]


def full_batch(given: Premises) -> list[str]:
    return unless(given.full_batch, f"A step sees {given.batches} of the {given.samples} rows, not all.")


def boxed_weights(given: Premises) -> list[str]:
    """Without a penalty the objective is periodic, and the box loses nothing."""
    return unless(given.l2 == 0, "The weights are not held within [π, 3π].")


def fixed_steps(given: Premises) -> list[str]:
    return unless(not given.early_stopping, "Early stopping makes the number of steps depend on the data.")


def shift_rule(given: Premises) -> list[str]:
    return [
        *unless(given.gradient != "spsa", "Gradients come from SPSA, not from parameter shift."),
        *unless(given.gradient != "twin", "Gradients come from the twin, not from the device."),
        *unless(given.gradient != "head", "Only the head is trained, by a classical fit."),
        *unless(
            given.plain_weights, "Weights are shared, scaled or controlled: each must turn one rotation."
        ),
    ]


def plain_descent(given: Premises) -> list[str]:
    name = {"adam": "Adam", "gauss-newton": "Gauss–Newton"}.get(given.optimizer, given.optimizer)
    optimizer = unless(given.optimizer == "sgd", f"The optimizer is {name}, not plain gradient descent.")
    return optimizer + shift_rule(given) + steady_noise(given) + fixed_steps(given)


def nothing_fitted(given: Premises) -> list[str]:
    return [
        *unless(not given.fitted_start, "The initial weights were fitted to the training rows."),
        *unless(not given.fitted_preprocessing, "Scaling or PCA was fitted to the training rows."),
    ]


def stable_training(given: Premises) -> list[str]:
    """What an argument by stability needs: the training rows act through exact gradients alone."""
    exact = unless(given.shots is None, "Gradients are estimated from shots, not exact.")
    return plain_descent(given) + exact + nothing_fitted(given)


def smoothness(weights: int, rate: float = 0.0, l2: float = 0.0) -> float:
    """S̃ = d(1 − p̃)[(1 − p̃)/2 + a] + λ bounds the norm of the noisy objective's Hessian."""
    return weights * (1 - rate) * ((1 - rate) / 2 + 1 - rate / 2) + l2


def safe_learning_rate(weights: int, rate: float = 0.0, l2: float = 0.0) -> float:
    """1/S̃. Pass a rate only if the noise is exactly global depolarizing. A flat objective takes any η."""
    smooth = smoothness(weights, rate, l2)
    return 1 / smooth if smooth > 1e-100 else 1.0


def learning_rate(given: Premises) -> float:
    """η as given, or else 1/S̃."""
    return given.learning_rate or safe_learning_rate(given.weights, given.proven_rate, given.l2)


def squared_gradient(given: Premises) -> float:
    """g² = d·a²(1 − p̃)² bounds the squared norm of one row's gradient, without the penalty."""
    rate = given.proven_rate
    return given.weights * ((1 - rate / 2) * (1 - rate)) ** 2


def step_variance(given: Premises) -> float:
    """σ² = d[a²/(2K) + (1 − p̃)²/(4K) + 1/(8K²)]/B, plus g²/B when the batch is a random sample."""
    rate = given.proven_rate
    per_shot = given.per_shot
    shots = given.weights * per_shot * ((1 - rate / 2) ** 2 / 2 + (1 - rate) ** 2 / 4 + per_shot / 8)
    return (shots + (0.0 if given.full_batch else squared_gradient(given))) / given.batches


def loss_floor(given: Premises) -> float:
    """p̃²/4: no output comes closer than p̃/2 to a label of 0 or 1."""
    return given.proven_rate**2 / 4 if given.binary_labels else 0.0
