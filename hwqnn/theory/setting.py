"""The numbers and facts about a job on which the bounds depend."""

from typing import Annotated, Literal

from pydantic import Field

from hwqnn.spec import Spec

_Count = Annotated[int, Field(ge=1, le=10**15)]
_Size = Annotated[float, Field(ge=0, le=1e15)]
_Probability = Annotated[float, Field(gt=0, lt=1)]


class Setting(Spec):
    """The defaults of the facts are the papers' assumptions."""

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
    optimizer: Literal["sgd", "adam"] = "sgd"
    gradient: Literal["parameter-shift", "spsa"] = "parameter-shift"
    copies: _Count = 1
    mitigation: tuple[str, ...] = ()
    readouts: Annotated[int, Field(ge=1, le=64)] = 1
    plain_weights: bool = True
    """Whether each weight turns one Pauli rotation, with coefficient ±1."""
    plain_inputs: bool = True
    """Whether each upload of a feature is one Pauli rotation by that feature."""
    binary_labels: bool = True
    fitted_start: bool = False
    """Whether the initial weights depend on the training rows."""
    fitted_preprocessing: bool = False
    early_stopping: bool = False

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

    def with_fitted_rate(self) -> "Setting":
        return self.model_copy(update={"depolarizing": True})
