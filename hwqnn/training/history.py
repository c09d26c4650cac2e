"""The curves of a training's members."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hwqnn.arrays import Floats


@dataclass(eq=False)
class History:
    """A training's curves: `figures[name][step]` has a value for each member, as has the final `weights`."""

    weights: Floats
    figures: dict[str, dict[int, Floats]] = field(default_factory=dict)
    path: dict[int, Floats] = field(default_factory=dict)  # the weights after any steps that were asked for

    def add(self, step: int, figures: dict[str, Floats]) -> None:
        for name, values in figures.items():
            self.figures.setdefault(name, {})[step] = values

    @classmethod
    def joined(cls, parts: Sequence["History"]) -> "History":
        """The members of several trainings side by side."""
        joined = cls(np.concatenate([part.weights for part in parts]))
        for name in parts[0].figures:
            steps = max((part.steps(name) for part in parts), key=max)
            values = np.concatenate([part.curve(name, steps) for part in parts])
            joined.figures[name] = dict(zip(steps, values.T, strict=True))
        return joined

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
