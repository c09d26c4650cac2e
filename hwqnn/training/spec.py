"""The `training` and `execution` sections of a job."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from hwqnn.spec import Spec

_Shots = Annotated[int, Field(ge=1, le=10_000_000)]
_Weight = Annotated[float, Field(gt=0, le=1e9)]
OptimizerName = Literal["gauss-newton", "alternating", "adam", "sgd"]
LossName = Literal["square", "cross-entropy", "fidelity"]
GradientName = Literal["parameter-shift", "spsa", "twin"]
MethodName = GradientName | Literal["head"]
MitigationName = Literal["readout", "rescale", "zne"]


def class_text(label: object) -> str:
    """A class as a key of `class_weight`. It is text, since a stored job keeps no other type of key."""
    return label if isinstance(label, str) else str(label).removesuffix(".0")


class TrainingSpec(Spec):
    trains: Literal["all", "head"] = "all"
    """head leaves the circuit at its start, measures each row once, and fits a linear head classically. A
    circuit with no weights implies head.
    """
    steps: Annotated[int, Field(ge=0, le=100_000)] | Literal["auto"] = "auto"
    """auto is about 12 for Gauss–Newton (more where steps are noisy), 14 for alternating, and else 60."""
    batch: Annotated[int, Field(ge=1)] | Literal["auto", "full"] = "auto"
    """Rows in each step, drawn afresh without replacement. auto goes by price, or is 16 for Adam and SGD."""
    shots: _Shots | Literal["auto", "exact"] = "auto"
    """For each circuit. auto weighs the gradient's variance against the device's prices. exact takes the
    twin's outputs, offline only.
    """
    optimizer: OptimizerName | Literal["auto"] = "auto"
    """auto is gauss-newton, or alternating for a wide model with a linear head. With a learning rate, SPSA or
    the fidelity loss, it is adam.
    """
    learning_rate: Annotated[float, Field(gt=0, le=1000)] | Literal["auto"] = "auto"
    """For Gauss–Newton, a step's trust radius, and for alternating its RMS turn. auto decays, or is 1/S̃ for
    SGD, as the tightened R₁ needs. A number stays constant.
    """
    l2: Annotated[float, Field(ge=0, le=1000)] = 0.0
    """λ in the penalty λ‖θ‖²/2."""
    ridge: Annotated[float, Field(ge=0, le=1e9)] | Literal["auto"] = "auto"
    """ρ in the linear encoding's penalty ρ‖W‖²/(2·rows). auto is 3, or what `start: twin` finds best."""
    loss: LossName | Literal["auto"] = "auto"
    """auto is cross-entropy for classes under a linear head, fidelity for label states, and else square."""
    class_weight: Literal["auto", "none", "balanced"] | dict[str, _Weight] = "auto"
    """What each class's rows count for. auto lifts a class with under a quarter of an even share."""
    gradient: GradientName | Literal["auto"] = "auto"
    """twin measures only outputs, and differentiates the learned twin. auto is that after `start: twin`.
    parameter-shift measures two circuits for each trainable angle that affects the output. spsa measures two
    a row, along a random direction of that row's own.
    """
    start: Literal["random", "twin"] = "random"
    """twin trains on the twin first, for free, and fine-tunes on the device."""
    starts: Annotated[int, Field(ge=1, le=256)] = 8
    """How many random starts `start: twin` takes the best of."""
    initial_range: tuple[float, float] | Literal["auto"] = "auto"
    """Initial weights are uniform in this range. auto is ±π, or ±1 for Gauss–Newton with one output. Above 6
    qubits it is ±2/√weights, since ±π starts on a barren plateau there. With `trains: head` it is ±π.
    """
    patience: Annotated[int, Field(ge=1)] | None = 3
    """With validation rows, stop after this many checks without a better loss. null never stops. There is a
    check at the start and about every fourth step, up to 12 more, but none in a run too short for them to
    stop it. A run that stops early returns to its best weights. Test rows steer nothing.
    """
    evaluations: Annotated[int, Field(ge=1, le=1000)] | Literal["auto"] = "auto"
    """How often train and test rows are measured after the start. auto is 4, or 1 after `start: twin`."""
    evaluation_rows: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    """The most rows of a split that one evaluation measures."""
    evaluation_shots: _Shots | Literal["auto"] = "auto"
    """auto follows a fixed `shots`. Under `shots: auto` it is 32 along the way and 256 at the end (512 for
    a regression), or fewer where shots are dear.
    """

    @field_validator("class_weight", mode="before")
    @classmethod
    def _keys_as_text(cls, given: Any) -> Any:
        return (
            {class_text(key): weight for key, weight in given.items()} if isinstance(given, dict) else given
        )

    @model_validator(mode="after")
    def _ordered_range(self) -> Self:
        if self.initial_range != "auto" and self.initial_range[0] > self.initial_range[1]:
            raise ValueError(f"initial_range is {list(self.initial_range)}; put the lower end first.")
        return self


class ExecutionSpec(Spec):
    copies: Annotated[int, Field(ge=1, le=32)] | Literal["auto"] = "auto"
    """Copies of the circuit that run side by side. auto takes every good patch."""
    probe: bool = True
    """Measure each copy's rate on the device, before training and along the way."""
    trim: bool = True
    """With several copies, learn each one's angle errors from the counts and cancel them."""
    mitigation: tuple[MitigationName, ...] = ()
    """Any of readout, rescale and zne, but not the last two together."""
    qubits: tuple[NonNegativeInt, ...] | None = None
    """Pins the layout: the vendor's label for each of the model's qubits. With `copies: auto` this is the
    only copy.
    """
    exclude: tuple[NonNegativeInt, ...] = ()
    """Qubits never to use."""

    @field_validator("mitigation", mode="before")
    @classmethod
    def _one_name(cls, methods: Any) -> Any:
        return [methods] if isinstance(methods, str) else methods

    @model_validator(mode="after")
    def _one_correction(self) -> Self:
        if {"rescale", "zne"} <= set(self.mitigation):
            raise ValueError(
                "mitigation has both rescale and zne, which would undo the noise twice. Keep one."
            )
        return self


class ForecastSpec(Spec):
    members: Annotated[int, Field(ge=0, le=1000)] | Literal["auto"] = "auto"
    """Simulated runs behind the band. auto is 59, or fewer for a large job. 0 skips the forecast."""
    rate_method: Literal["auto", "twin", "product", "paths"] = "auto"
    """How the rate is worked out: see `hwqnn.estimate_rate`."""
