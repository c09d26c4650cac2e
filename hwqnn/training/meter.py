"""An evaluator together with the copies in use and the mitigation: what the loop measures with."""

from dataclasses import dataclass

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.training.evaluator import Estimate, Evaluator, Reading, Request
from hwqnn.training.mitigation import Mitigation


@dataclass(frozen=True, eq=False)
class Meter:
    evaluator: Evaluator
    copies: tuple[int, ...]
    mitigation: Mitigation

    def deal(self, tasks: int, turn: int = 0) -> Ints:
        """A copy for each task, in rotation. Each `turn` goes on from where the last left off."""
        return np.array(self.copies)[(np.arange(tasks) + turn * tasks) % len(self.copies)]

    def read(self, key: str, request: Request) -> tuple[Reading, Reading]:
        """The mitigated reading, and the raw one."""
        return self.mitigation.read(self.evaluator, key, request)

    def unshifted(self, angles: Floats, copy: Ints, shots: Ints | None, progress: float) -> Request:
        no_shifts = np.empty((len(copy), 0), dtype=np.int64)
        return Request(angles, copy, no_shifts, shots, self.copies, progress=progress)

    def outputs(self, key: str, angles: Floats, shots: Ints | None, progress: float = 0.0) -> Estimate:
        """Mitigated outputs (members, rows, readouts) at angles (members, rows, slots)."""
        return self.read(key, self.unshifted(angles, self.deal(angles.shape[1]), shots, progress))[0].output
