"""What a method is told when it sizes a training."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hwqnn.arrays import Floats
from hwqnn.data.dataset import Dataset
from hwqnn.model.model import Model
from hwqnn.placement.placement import Placement
from hwqnn.training.pricing import Pricing
from hwqnn.training.spec import MitigationName, TrainingSpec


class Start(NamedTuple):
    """Where training on the device begins."""

    weights: Floats
    ridge: float | None = None  # the linear encoding's penalty, where the twin chose it
    path: dict[int, Floats] | None = None  # the weights after some of the twin's steps


@dataclass(frozen=True, eq=False)
class Problem:
    """A placed model, its rows, and the settings that are still to be decided.

    Attributes:
        training: The job's section, with any `auto` still in it.
        pricing: The placement, with what it costs to measure on it.
        data: The rows.
        seed: The job's.
        mitigation: What corrects each reading.
        trained: Whether the first weights are trained already, on the twin or elsewhere.
        probe_rows: The size of a probe; 0 without one.
        wait_seconds: How long a round waits for its results, beyond the device's own time.
    """

    training: TrainingSpec
    pricing: Pricing
    data: Dataset
    seed: int
    mitigation: tuple[MitigationName, ...] = ()
    trained: bool = False
    probe_rows: int = 0
    wait_seconds: float = 0.0

    @property
    def placement(self) -> Placement:
        return self.pricing.placement

    @property
    def model(self) -> Model:
        return self.placement.best.model

    @property
    def copies(self) -> int:
        return len(self.placement.copies)

    def on(self, placement: Placement) -> "Problem":
        return replace(self, pricing=replace(self.pricing, placement=placement))

    def decided(self, **settings: Any) -> "Problem":
        """With these fields of `training` set."""
        return replace(self, training=self.training.model_copy(update=settings))
