"""The price of a schedule: the same rounds that the run will send, added up."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from hwqnn.backends.cost import Tariff
from hwqnn.backends.protocol import Cost
from hwqnn.placement.placement import Placement
from hwqnn.training.rounds import Purpose, Round, Rounds
from hwqnn.training.schedule import Schedule

# A round shares a submission unless that raises its price by more than this, which a wait is worth.
WAIT_WORTH = 0.25
_SHOTS_A_CIRCUIT = 200.0  # what loading a row of angles costs a simulator, in shots
_PURPOSES: tuple[Purpose, ...] = ("training", "evaluation", "validation", "probe")


def effort(cost: Cost) -> float:
    """What to minimize: dollars or, on a free simulator, its work."""
    return cost.usd or cost.qpu_seconds or cost.shots + _SHOTS_A_CIRCUIT * cost.circuits


@dataclass(frozen=True, eq=False)
class Pricing:
    """What measurements cost on a placement's copies, when each is run at all the `folds`."""

    placement: Placement
    folds: tuple[int, ...]

    def measurement(self, rows: int, shots: int, *, rounded: bool = True) -> Cost:
        """Of reading the outputs at `rows` rows of angles, in each measurement setting."""
        circuits = rows * self.placement.best.model.settings
        costs = (tariff.cost(circuits, shots, rounded=rounded) for tariff in self._tariffs.values())
        return sum(costs, Cost())

    def probe(self, rows: int, shots: int, *, rounded: bool = True) -> Cost:
        """A probe reads the measured qubits themselves, so each of its rows runs once."""
        return self._tariffs[1].cost(rows, shots, rounded=rounded)

    def of(self, *rounds: Round) -> Cost:
        total = Cost()
        for each in rounds:
            for fold, tariff in self._tariffs.items():
                if rows := each.folded(fold).rows:
                    total += tariff.cost(rows, each.shots)
        return total

    def parts(self, rounds: Rounds) -> dict[str, Cost]:
        """The price by purpose. A shared round is the step's, and each other part pays what it adds."""
        schedule = rounds.schedule
        if schedule.shots is None:
            return {}
        parts: dict[str, Cost] = defaultdict(Cost)
        if 0 in schedule.probes:
            parts["probe"] = self.of(rounds.alone("probe", 0, schedule.probes[0]))
        busy = rounds.busy_steps()
        if plain := len(set(range(schedule.skipped, schedule.steps)).difference(busy)):
            parts["training"] = self.of(rounds.alone("training", 0, schedule.shots.mean)).times(plain)
        for step in busy:
            for each in rounds.after(step):
                paying = sorted(each.parts, key=lambda purpose: purpose != "training")
                for count, purpose in enumerate(paying):
                    added = self.of(each.only(*paying[: count + 1])) - self.of(each.only(*paying[:count]))
                    parts[purpose] += added
        return {purpose: parts[purpose] for purpose in _PURPOSES if purpose in parts}

    def total(self, rounds: Rounds) -> Cost:
        return sum(self.parts(rounds).values(), Cost())

    def with_sharing(self, rounds: Rounds) -> Schedule:
        """What is due after a step shares a round with the next, unless that costs more than the wait.

        A round has one number of shots, so a part that wants fewer than the step would pay for more.
        """
        if rounds.schedule.shots is None:
            return rounds.schedule
        shared = []
        for step in rounds.busy_steps():
            apart = rounds.apart(step)
            dearest = (1 + WAIT_WORTH) * effort(self.of(*apart))
            if len(apart) > 1 and effort(self.of(rounds.together(step))) <= dearest:
                shared.append(step)
        return replace(rounds.schedule, shared=tuple(shared))

    def waits(self, rounds: Rounds) -> int:
        """How often a run waits in the queue: once for each round and fold, however the device splits it."""
        schedule, busy = rounds.schedule, rounds.busy_steps()
        plain = len(set(range(schedule.steps)).difference(busy))
        sent = [each.folded(fold) for step in busy for each in rounds.after(step) for fold in self.folds]
        return int(0 in schedule.probes) + plain * len(self.folds) + sum(bool(each.parts) for each in sent)

    @cached_property
    def _tariffs(self) -> dict[int, Tariff]:
        placement = self.placement
        return {
            fold: Tariff(placement.best.device, [placement.circuit(c, fold) for c in placement.everywhere])
            for fold in self.folds
        }
