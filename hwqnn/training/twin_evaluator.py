"""Readings from the twin: exact outputs, then binomial shots."""

from collections.abc import Callable

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.training.evaluator import Estimate, Reading, Request
from hwqnn.twin.twin import Twin


class TwinEvaluator:
    """`twin(copy, fold)` gives a copy's twin. One pass yields every shifted output, whatever their number."""

    def __init__(self, twin: Callable[[int, int], Twin], seed: int, purpose: str = "twin") -> None:
        self._twin, self._seed, self._purpose = twin, seed, purpose

    def read(self, key: str, request: Request) -> Reading:
        outputs, plus, minus = self._exact(request)
        if request.shots is None:
            return Reading(
                Estimate(outputs, np.zeros_like(outputs)), Estimate(plus - minus, np.zeros_like(plus))
            )
        rng = generator(self._seed, f"{self._purpose} {key}")

        def measured(exact: Floats, shots: np.ndarray) -> Estimate:
            shots = shots.reshape(-1, *[1] * (exact.ndim - 1))
            return Estimate.of(rng.binomial(shots, exact.clip(0, 1)), shots)

        output = measured(outputs, request.shots * request.repeats)
        return Reading(output, measured(plus, request.shots).minus(measured(minus, request.shots)))

    def _exact(self, request: Request) -> tuple[Floats, Floats, Floats]:
        twins = {copy: self._twin(copy, request.fold) for copy in set(request.copy.tolist())}
        members, tasks, slots = request.angles.shape
        outputs = np.empty((members, tasks, len(twins[request.copy[0]].model.readout)))
        plus, minus = np.empty((2, *outputs.shape, slots if request.shifts.size else 0))
        for copy, twin in twins.items():
            mine = slice(None) if len(twins) == 1 else request.copy == copy
            angles = request.angles[:, mine]
            if not request.shifts.size:
                outputs[:, mine] = twin.at(angles)
            elif request.shots is None:  # only the difference matters, and slopes are cheaper
                outputs[:, mine], slopes = twin.slopes(angles)
                plus[:, mine], minus[:, mine] = slopes, -slopes
            else:
                outputs[:, mine], plus[:, mine], minus[:, mine] = twin.shifted(angles)
        if request.shifts.shape[1] == slots and (request.shifts == np.arange(slots)).all():
            return outputs, plus, minus
        asked = request.shifts[None, :, None, :]
        return outputs, np.take_along_axis(plus, asked, -1), np.take_along_axis(minus, asked, -1)
