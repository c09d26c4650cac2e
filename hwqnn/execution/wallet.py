"""The one place that enforces a budget, for everything that is paid for under one folder.

See docs/reference/runs.md.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from hwqnn.backends.cost import ROUNDING, Budget, margin
from hwqnn.backends.protocol import Cost
from hwqnn.devices.device import Device
from hwqnn.devices.profile import Prices
from hwqnn.errors import Argument, InputError, RunStopped
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.store import find_journals
from hwqnn.storage import CANCELLED, JOB, PREDICTION, RESULT, damaged, locked, read_document

MEASUREMENTS = "measurements"  # the subfolder for what is measured outside a training
_SPENDERS = (".", MEASUREMENTS, "fit-*", "cloud/*")
_RESUME = Argument("hwqnn.resume(folder, budget=…)", "hwqnn resume RUN --set budget.FIELD=VALUE")


class OverBudget(InputError):
    """Work was refused for its price, and none of it was submitted."""


@dataclass(frozen=True)
class Wallet:
    """A budget, and the folder whose journals hold what has been spent of it.

    The balance is read from disk, so clones, copies and other processes share it. Without a folder,
    each journal has the budget to itself.
    """

    budget: Budget
    folder: Path | None = None

    @contextmanager
    def held(self, wait: float | None = None) -> Iterator[None]:
        """Wait for other spenders: two at once could each see the same money left."""
        if self.folder is None:
            yield
            return
        with locked(self.folder, wait):
            yield

    def journals(self) -> list[Path]:
        """The folder's own, then those of its measurements, its fits and its sweep's cloud runs."""
        if self.folder is None:
            return []
        return [path.resolve() for folders in _SPENDERS for path in find_journals(self.folder, folders)]

    def committed(self, but: Path | None = None) -> Cost:
        """What has been spent, or may yet be, outside the journal `but`."""
        own = but.resolve() if but else None
        return sum((_committed(path) for path in self.journals() if path != own), Cost())

    def require_budget(self, device: Device, cost: Cost | None = None) -> None:
        """Nothing goes to a cloud device without a budget."""
        if device.is_cloud and not self.budget.is_set:
            quote = "" if cost is None else f" It would cost {cost}."
            raise OverBudget(
                f"budget is missing, and {device.name} costs money, so nothing was submitted.{quote} "
                "Set budget.usd, budget.qpu_seconds or budget.shots."
            )

    def require_folder(self, device: str, paid: bool) -> None:
        if paid and self.folder is None:
            raise InputError(
                f"folder is missing, and {device} costs money, so nothing was submitted. Name a folder: it "
                "keeps the counts through a crash, and holds every clone to the one budget."
            )

    def check_not_cancelled(self) -> None:
        """`hwqnn cancel` leaves a file, which works from another host and needs no second writer."""
        if self.folder and (self.folder / CANCELLED).exists():
            raise cancelled(self.folder)

    def shortfall(self, device: Device, cost: Cost, taken: Cost | None = None) -> str | None:
        """Why work at this price would be refused, on top of what is `taken`; None if it would not."""
        total = cost + (taken or Cost())
        if over := self.budget.exceeded_by(total):
            return over
        if tight := self.budget.exceeded_by(total + margin(device, cost)):
            return f"with the margin that {device.name} needs in case it overruns, {tight}"
        return None

    def approve(
        self,
        device: Device,
        cost: Cost,
        what: str,
        *,
        earlier: Cost | None = None,
        advice: Callable[[Callable[[Cost], bool]], str] | None = None,
    ) -> None:
        """Refuse a whole piece of work before any of it is sent, unless the budget holds it.

        Args:
            device: Where it would run.
            cost: Its price.
            what: Its name, to start a sentence with.
            earlier: What the budget has paid for already. By default, what the folder has.
            advice: Given a test of whether a price fits, says how to get under the budget.

        Raises:
            OverBudget: If the budget is too small, or a cloud device has none.
        """
        self.require_budget(device, cost)
        if not self.budget.is_set:
            return
        taken = self.committed() if earlier is None else earlier
        over = self.shortfall(device, cost, taken)
        if not over:
            return
        way_out = "Raise the budget."
        if advice is not None:
            way_out = advice(lambda price: not self.shortfall(device, price, taken))
        unsent = "None of it was submitted" if taken.shots else "Nothing was submitted"
        message = f"{what} would cost {cost}, and {over}. {unsent}. {way_out}"
        if taken.shots:
            scope = f" under {self.folder}" if self.folder else ""
            message += f" The budget covers every fit and prediction{scope}, and others have taken {taken}."
        raise OverBudget(message)


class Allowance:
    """One journal's share of a wallet, while that wallet is held. `ceiling` limits that journal alone."""

    def __init__(self, wallet: Wallet, journal: Journal, ceiling: Cost | None = None) -> None:
        self._budget = wallet.budget
        self._journal = journal
        # Only a budget that was chosen after a stop at the ceiling is consent to pass it.
        lifted = any(budget != dict(wallet.budget) for budget in journal.notes("budget at the ceiling"))
        self._ceiling = None if lifted else ceiling
        self._elsewhere = wallet.committed(but=journal.path) if wallet.budget.is_set else Cost()
        self._watched = [wallet]
        if wallet.folder and journal.path:  # one fit or cell can be cancelled by itself
            self._watched.append(replace(wallet, folder=journal.path.parent))

    @property
    def committed(self) -> Cost:
        """All that is spent or reserved."""
        return self._elsewhere + _booked(self._journal)

    def covers(self, wanted: Cost) -> bool:
        """Whether the budget and the ceiling hold `wanted` on top of what is committed."""
        return not self._over_budget(wanted) and not self._over_ceiling(wanted)

    def require(self, wanted: Cost, key: str) -> None:
        """Stop before the measurement `key` unless `wanted` is covered."""
        if over := self._over_budget(wanted):
            raise RunStopped(
                "budget",
                f"Stopped before {key}: with it, {over}. "
                f"To go on from here, resume with a higher budget, as in {_RESUME}.",
            )
        if self._over_ceiling(wanted):
            self._journal.note("budget at the ceiling", dict(self._budget))
            raise RunStopped(
                "budget",
                f"Stopped before {key}: with it, the run could pass its cost_at_most of {self._ceiling}. "
                f"To go on from here, resume with a new budget, which is then the only limit: {_RESUME}.",
            )

    def seconds_left(self, prices: Prices) -> float | None:
        """The device time that can still be bought, or None if nothing bounds time."""
        left = self._budget.seconds_left(self.committed, prices)
        if self._ceiling is None:
            return left
        below_ceiling = self._ceiling.qpu_seconds - _booked(self._journal).qpu_seconds
        return below_ceiling if left is None else min(left, below_ceiling)

    def check_not_cancelled(self) -> None:
        for wallet in self._watched:
            wallet.check_not_cancelled()

    def _over_budget(self, wanted: Cost) -> str | None:
        return self._budget.exceeded_by(self.committed + wanted) if self._budget.is_set else None

    def _over_ceiling(self, wanted: Cost) -> bool:
        return self._ceiling is not None and passed(self._ceiling, _booked(self._journal) + wanted)


def passed(ceiling: Cost, cost: Cost) -> bool:
    """Whether any part of `cost` is above the ceiling's."""
    return any(
        used > most * (1 + ROUNDING) for used, most in zip(astuple(cost), astuple(ceiling), strict=True)
    )


def larger(one: Cost, other: Cost) -> Cost:
    """Part by part."""
    return Cost(*map(max, astuple(one), astuple(other)))


def cancelled(folder: Path) -> RunStopped:
    """The error for any attempt to spend in a folder that was cancelled."""
    how = Argument(f"hwqnn.resume({str(folder)!r})", f"hwqnn resume {folder}")
    return RunStopped(
        "cancelled", f"The run was cancelled. Only {how}, without detaching, carries it on.", folder
    )


def _booked(journal: Journal) -> Cost:
    return journal.spent() + journal.ledger.reserved()


def _committed(journal: Path) -> Cost:
    """What is spent or reserved or, until a run ends, its whole price: a resume may spend that."""
    with Journal(journal, writable=False) as reader:
        cost = _booked(reader)
    if not journal.with_name(JOB).exists() or journal.with_name(RESULT).exists():
        return cost
    prediction = journal.with_name(PREDICTION)
    try:
        price = TypeAdapter(Cost).validate_python(read_document(prediction).get("cost"))
    except ValidationError:
        raise damaged(prediction, "it has no price") from None
    return larger(cost, price)
