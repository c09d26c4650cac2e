"""Where a folder stands, and what cancelling it did."""

from hwqnn.backends.cost import FORMATS
from hwqnn.backends.protocol import Cost
from hwqnn.display import Summarized, aligned, dollars
from hwqnn.records.record import Record


class OpenJob(Record):
    id: str | None  # None until the vendor confirms it
    key: str
    rows: int
    state: str


class Duplicate(Record):
    id: str | None
    state: str | None
    shots: int
    circuits: int
    submissions: int
    qpu_seconds: float
    usd: float


class Status(Summarized, Record):
    """The fields up to `budget` are about the folder's own run; the rest, about everything under it."""

    folder: str
    state: str
    message: str
    device: str | None = None
    simulated: bool | None = None
    step: int | None = None
    steps: int | None = None
    train_loss: float | None = None
    cost: Cost | None = None
    budget: dict[str, float | int] = {}  # noqa: RUF012 (pydantic copies it)
    billed: bool = False
    spent: Cost = Cost()
    reserved: Cost = Cost()
    open_jobs: int = 0
    jobs: list[OpenJob] = []  # noqa: RUF012
    unreached: str = ""
    failed_jobs: int = 0
    duplicates: list[Duplicate] = []  # noqa: RUF012
    recalibrations: int = 0

    def summary(self) -> str:
        lines = [("State", f"{self.state}. {self.message}".strip())]
        if self.device:
            free = "" if self.billed else " (simulated, so nothing is really spent)"
            loss = "" if self.train_loss is None else f", train loss {self.train_loss:.4f}"
            planned = "" if self.steps is None else f" of {self.steps}"
            lines += [("Device", self.device + free), ("Step", f"{self.step}{planned}{loss}")]
        lines.append(("Spent", str(self.spent)))
        if self.open_jobs:
            lines.append(("Reserved", str(self.reserved)))
        if self.cost:
            lines.append(("Predicted", str(self.cost)))
        if self.budget:
            lines.append(
                ("Budget", ", ".join(FORMATS[name].format(limit) for name, limit in self.budget.items()))
            )
        for job in self.jobs:
            lines.append(("Job", f"{job.id or '(not confirmed)'}: {job.state}, {job.key}, {job.rows} rows"))
        if more := self.open_jobs - len(self.jobs):
            lines.append(("", f"and {more:,} more"))
        if self.unreached:
            lines.append(("Not asked", self.unreached))
        if self.failed_jobs:
            lines.append(("Failed", f"{self.failed_jobs} of the jobs"))
        if self.duplicates:
            billed = sum(duplicate.usd for duplicate in self.duplicates if duplicate.state)
            lines.append(("Duplicates", f"{len(self.duplicates)}, billed {dollars(billed)}"))
        if self.recalibrations:
            lines.append(("Calibration", f"changed {self.recalibrations} times"))
        return aligned(lines)


class Cancellation(Summarized, Record):
    """What `cancel` did. `open_jobs` were too far along to stop."""

    folder: str
    state: str
    cancelled_jobs: int
    collected_jobs: int
    open_jobs: int
    spent: Cost

    def summary(self) -> str:
        if self.state == "finished":
            return f"{self.folder} has finished, so there is nothing to cancel."
        lines = [
            f"Stopped {self.folder}, which has used {self.spent}.",
            f"Jobs cancelled: {self.cancelled_jobs}. Already run, and kept: {self.collected_jobs}.",
        ]
        if self.open_jobs:
            lines.append(f"Too far along to stop: {self.open_jobs}. Cancel again later to book them.")
        return "\n".join(lines)
