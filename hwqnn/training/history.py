"""The figures of a finished training, step by step."""

from dataclasses import dataclass, field

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import Meter


@dataclass(eq=False)
class History:
    """`figures[name][step]` has a value for each member; `weights` is (members, weights) at the end."""

    weights: Floats
    figures: dict[str, dict[int, Floats]] = field(default_factory=dict)

    def add(self, step: int, figures: dict[str, Floats]) -> None:
        for name, values in figures.items():
            self.figures.setdefault(name, {})[step] = values

    def steps(self, name: str) -> list[int]:
        return list(self.figures.get(name, ()))

    def curve(self, name: str, steps: list[int] | None = None) -> Floats:
        """(members, steps). After an early stop, a figure keeps its last value."""
        known = self.figures.get(name, {})
        last = known[max(known)] if known else None
        columns = [known.get(step, last) for step in (known if steps is None else steps)]
        return np.array(columns, dtype=np.float64).reshape(len(columns), len(self.weights)).T

    def final(self, name: str) -> Floats:
        return self.curve(name)[:, -1]


def train(trainer: Trainer, meter: Meter, weights: Floats) -> History:
    """From (members, weights) to the end, with nothing stored on the way."""
    state, history = trainer.start(weights), History(weights)
    while not trainer.finished(state):
        state, figures, _ = trainer.advance(state, meter)
        history.add(state.step, figures)
    history.weights = state.weights
    return history
