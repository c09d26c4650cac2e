"""The changes of course that a run notes in its journal."""

from pydantic import PositiveInt

from hwqnn.records.record import Record
from hwqnn.training.schedule import Schedule


class Fallback(Record):
    """The twin missed the outputs of step `step` by `miss`. `schedule` goes on, if the budget held one."""

    step: int
    miss: float
    schedule: Schedule | None

    @property
    def explanation(self) -> str:
        failure = f"The learned twin missed the device's outputs by {self.miss:.2f} at step {self.step}"
        if self.schedule is None:
            return f"{failure}. The budget held no step by parameter shift, so gradients still came from it."
        return f"{failure}, so steps {self.step + 1} to {self.schedule.steps} use the device's own gradients."


class SmallerBatch(Record):
    """After step `step`, the copies that a probe kept could not afford the whole batch."""

    step: int
    batch: PositiveInt

    @property
    def explanation(self) -> str:
        return f"To pay for the dropped copies, the batch is {self.batch} rows from step {self.step + 1}."


class LostSignal(Record):
    """By step `step` the share of the ideal signal had fallen from `before` to `after`.

    `undone` is the key of that step's measurement, if the run paused and the step was not taken. If it is
    `retaken`, it is measured again when the run resumes.
    """

    step: int
    before: float
    after: float
    undone: str | None = None
    retaken: bool = False

    @property
    def explanation(self) -> str:
        fall = f"The device's signal fell from {self.before:.0%} to {self.after:.0%} by step {self.step}"
        if self.retaken:
            return f"{fall}, so the run paused, to measure the head's rows again."
        return f"{fall}, so the run paused and left that step out." if self.undone else f"{fall}."
