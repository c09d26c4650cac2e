"""A schedule as the submissions that it makes. The quote prices these values, and the run sends them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from hwqnn.data.dataset import Dataset
from hwqnn.training.schedule import Schedule

Purpose = Literal["validation", "evaluation", "training", "probe"]


class Part(NamedTuple):
    """What a round measures for one purpose. Its rows are repeated to reach the shots that it wants."""

    key: str
    rows: int  # of the table, repeats included
    repeats: int = 1


@dataclass(frozen=True)
class Round:
    """One table of angles, sent at one number of shots. Its parts follow each other in the table."""

    key: str
    shots: int
    parts: Mapping[Purpose, Part]

    @classmethod
    def alone(cls, purpose: Purpose, key: str, rows: int, shots: int) -> "Round":
        return cls(key, shots, {purpose: Part(key, rows)})

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts.values())

    def rows_of(self, purpose: Purpose) -> slice:
        """Where a part lies in the table."""
        before = list(self.parts)[: list(self.parts).index(purpose)]
        first = sum(self.parts[other].rows for other in before)
        return slice(first, first + self.parts[purpose].rows)

    def shots_of(self, purpose: Purpose) -> int:
        """What each of a part's rows gets, with its repeats."""
        return self.shots * self.parts[purpose].repeats

    def only(self, *purposes: Purpose) -> "Round":
        return replace(self, parts={each: part for each, part in self.parts.items() if each in purposes})

    def folded(self, fold: int) -> "Round":
        """As it is sent with its gates folded. A probe measures the device as it is, so it stays behind."""
        return self if fold == 1 else self.only("validation", "evaluation", "training")


@dataclass(frozen=True)
class Rounds:
    """The rounds of a schedule, on so many copies.

    Attributes:
        schedule: When each purpose is due, and with how many shots.
        rows: How many rows of the table each purpose takes, before any repeats.
        step_name: What the keys of the training steps begin with.
        closing_rows: What a closing step takes, in place of a usual one's rows.
    """

    schedule: Schedule
    rows: Mapping[Purpose, int]
    step_name: str
    closing_rows: int = 0

    def after(self, step: int) -> list[Round]:
        """All that is measured at the weights after `step`, the next step included, but no first probe."""
        return [self.together(step)] if step in self.schedule.shared else self.apart(step)

    def holding(self, purpose: Purpose, step: int) -> Round:
        return next(each for each in self.after(step) if purpose in each.parts)

    def evaluation_shots(self, step: int) -> int | None:
        """What a row gets in the evaluation after `step`, if there is one."""
        if step not in self.schedule.evaluations or not self.rows["evaluation"]:
            return None
        return self.holding("evaluation", step).shots_of("evaluation")

    def apart(self, step: int) -> list[Round]:
        return [self.alone(purpose, step, shots) for purpose, shots in self._due(step).items()]

    def together(self, step: int) -> Round:
        """At the next step's shots or, after the last, at the fewest that any part wants."""
        due = self._due(step)
        shots = due.get("training") or min(due.values())
        parts = {}
        for purpose, wanted in due.items():
            repeats = -(-wanted // shots)
            parts[purpose] = Part(self._key(purpose, step), repeats * self._rows(purpose, step), repeats)
        return Round(shared_key(step), shots, parts)

    def alone(self, purpose: Purpose, step: int, shots: int) -> Round:
        return Round.alone(purpose, self._key(purpose, step), self._rows(purpose, step), shots)

    def busy_steps(self) -> list[int]:
        """Those after which anything is measured but a usual step."""
        schedule = self.schedule
        closing = [schedule.steps - 1] if schedule.closing else []
        return sorted({*schedule.evaluations, *schedule.checks, *schedule.probes.keys() - {0}, *closing})

    def _rows(self, purpose: Purpose, step: int) -> int:
        return (
            self.closing_rows if purpose == "training" and self.schedule.closes(step) else self.rows[purpose]
        )

    def _due(self, step: int) -> dict[Purpose, int]:
        """The shots that each purpose wants, in the order of the table."""
        schedule = self.schedule
        due: dict[Purpose, int] = {}
        if step in schedule.checks:
            due["validation"] = schedule.checks[step]
        if step in schedule.evaluations and self.rows["evaluation"]:
            due["evaluation"] = schedule.evaluations[step]
        if step < schedule.steps:
            due["training"] = schedule.step_shots(step)
        if step and step in schedule.probes:  # the first decides the copies, so it comes before all else
            due["probe"] = schedule.probes[step]
        return due

    def _key(self, purpose: Purpose, step: int) -> str:
        if purpose == "training":
            return f"{self.step_name}-{step + 1}" + "-again" * self.schedule.retakes
        return f"{'check' if purpose == 'validation' else purpose}-{step}"


def shared_key(step: int) -> str:
    """The key of the one round after `step`, where all that is due shares it."""
    return f"round-{step}"


def scored_rows(data: Dataset, schedule: Schedule) -> dict[str, int]:
    """How many rows of each split an evaluation or a check measures."""
    splits = {"train": data.train, "test": data.test, "validation": data.validation}
    sizes = {name: min(len(split), schedule.evaluation_rows) for name, split in splits.items()}
    if data.scores_every_row and not schedule.steps:  # each of them, and once
        return sizes | {"train": 0, "test": len(data.test)}
    return sizes
