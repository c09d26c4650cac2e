"""Learns each copy's fixed angle errors from the counts that training gathers anyway.

One copy's weights absorb its errors by themselves. Several copies share their weights, so
without a trim of its own each would compute a slightly different model.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from hwqnn.arrays import Floats, Ints
from hwqnn.twin.twin import Twin

MAX_TRIMMED_ANGLES = 200  # the fit takes time as their cube
_FORGETTING = 0.85  # early readings were linearized far from the answer
_FALSE_ALARM = 1e-6
_NUISANCE_SPREAD = 0.3  # of the contraction and the offset, which are fitted beside the angles
_WIDEST_ERROR = 0.3


def shot_weights(expected: Floats, shots: Ints) -> Floats:
    """1/variance of a measured frequency, tempered near 0 and 1 where the twin may be wrong."""
    return shots / np.maximum(expected * (1 - expected), 0.02)


class Trim:
    """A recursive least-squares fit for each copy. It corrects nothing until errors are beyond doubt."""

    def __init__(self, twins: Sequence[Twin]) -> None:
        self._twins = twins
        size = twins[0].model.angle_map.slots + 2
        self.arrays = {
            "trim_information": np.zeros((len(twins), size, size)),
            "trim_evidence": np.zeros((len(twins), size)),
            "trim_correction": np.zeros((len(twins), size - 2)),
        }

    @property
    def correction(self) -> Floats:
        """(copies, slots), to subtract from the angles that are sent."""
        return self.arrays["trim_correction"]

    def observe(self, copies: Ints, sent: Floats, ones: Ints, shots: Ints) -> None:
        """`sent` is (tasks, circuits, slots), `ones` (tasks, circuits, readouts)."""
        information, evidence = self.arrays["trim_information"], self.arrays["trim_evidence"]
        for copy in np.unique(copies):
            mine, known = copies == copy, self.correction[copy]
            expected, slopes = self._twins[copy].slopes(sent[mine] + known)
            excess = (ones[mine] / shots[mine] - expected + slopes @ known).ravel()
            design = np.dstack(
                [slopes.reshape(1, len(excess), -1), expected.ravel() - 0.5, np.ones(len(excess))]
            )[0]
            weighted = design.T * shot_weights(expected, shots[mine]).ravel()
            information[copy] = _FORGETTING * information[copy] + weighted @ design
            evidence[copy] = _FORGETTING * evidence[copy] + weighted @ excess

    def refit(self) -> None:
        """Between steps only: the folds of one reading must all run at the same angles."""
        information, evidence = self.arrays["trim_information"], self.arrays["trim_evidence"]
        errors, score = self._solve(_WIDEST_ERROR)
        nuisance = information[:, -2:, -2:] + np.eye(2) / _NUISANCE_SPREAD**2
        without = np.vdot(evidence[:, -2:], np.linalg.solve(nuisance, evidence[:, -2:, None]))
        if self.correction.any() or score - without > chdtri(errors.size, _FALSE_ALARM):
            # The errors' own spread is the prior, which shrinks the ill-measured ones.
            self.arrays["trim_correction"] = self._solve(max(0.02, float(errors.std())))[0]

    def _solve(self, spread: float) -> tuple[Floats, float]:
        """The angle errors, and by how much the whole fit lowers χ²."""
        information, evidence = self.arrays["trim_information"], self.arrays["trim_evidence"]
        prior = np.diag([spread**-2.0] * self.correction.shape[1] + [_NUISANCE_SPREAD**-2.0] * 2)
        fit = np.linalg.solve(information + prior, evidence[..., None])[..., 0]
        return fit[:, :-2], float(np.vdot(fit, evidence))
