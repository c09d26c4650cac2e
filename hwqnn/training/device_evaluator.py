"""Readings from a backend: tasks become one table of angles, with a column for each copy."""

from collections.abc import Callable
from math import pi

import numpy as np

from hwqnn.backends.protocol import Counts, Work
from hwqnn.compiler.native import NativeCircuit
from hwqnn.training.evaluator import Estimate, Reading, Request
from hwqnn.training.trim import Trim


def table_rows(tasks: int, copies: int, repeats: int = 1, pairs: int = 0) -> int:
    """The rows that tasks dealt evenly among the copies need."""
    return -(-tasks // copies) * (repeats + 2 * pairs)


class DeviceEvaluator:
    """`circuit(copy, fold)` gives a copy's native circuit, and `measure` runs work."""

    def __init__(
        self,
        circuit: Callable[[int, int], NativeCircuit],
        measure: Callable[[str, Work], Counts],
        trim: Trim | None = None,
    ) -> None:
        self._circuit, self._measure, self._trim = circuit, measure, trim

    def read(self, key: str, request: Request) -> Reading:
        if request.shots is None:
            raise ValueError("a backend cannot give exact outputs")
        (centres,), repeats = request.angles, request.repeats
        tasks, pairs = request.shifts.shape
        angles = np.repeat(centres[:, None], repeats + 2 * pairs, axis=1)
        task, plus = np.arange(tasks)[:, None], repeats + 2 * np.arange(pairs)
        angles[task, plus, request.shifts] += pi / 2
        angles[task, plus + 1, request.shifts] -= pi / 2
        if self._trim is not None:
            angles -= self._trim.correction[request.copy, None]

        column, block = np.empty((2, tasks), dtype=np.int64)
        for index, copy in enumerate(request.on_chip):
            mine = request.copy == copy
            column[mine], block[mine] = index, np.arange(mine.sum())
        rows = block[:, None] * angles.shape[1] + np.arange(angles.shape[1])
        table = np.zeros((rows.max() + 1, len(request.on_chip), angles.shape[2]))
        table[rows, column[:, None]] = angles
        circuits = tuple(self._circuit(copy, request.fold) for copy in request.on_chip)
        counts = self._measure(key, Work(circuits, table, int(request.shots[0]), request.progress))

        ones, shots = counts.ones[rows, column[:, None]], counts.shots[rows][..., None]
        if self._trim is not None and request.fold == 1:
            self._trim.observe(request.copy, angles, ones, shots)
        ones, shots = ones.swapaxes(1, 2)[None], shots.swapaxes(1, 2)[None]
        output = Estimate.of(ones[..., :repeats].sum(axis=-1), shots[..., :repeats].sum(axis=-1))
        raised, lowered = (Estimate.of(ones[..., side], shots[..., side]) for side in (plus, plus + 1))
        return Reading(output, raised.minus(lowered))
