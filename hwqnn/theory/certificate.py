"""What the test rows prove about a finished run, whatever the noise, optimizer or model."""

from math import log, sqrt

from hwqnn.theory import assumptions
from hwqnn.theory.bound import Bound, BoundPair
from hwqnn.theory.setting import Setting


def certificate(setting: Setting, rows: int, loss: float, accuracy: float | None) -> dict[str, BoundPair]:
    """From the loss and accuracy measured on `rows` test rows, which steered nothing.

    Each holds with probability 1 − δ, for new rows drawn like the test rows and measured the same way.
    """
    confidence = f"With {100 * (1 - setting.delta):.4g}% confidence, from {rows:,} test rows"
    steady = assumptions.no_drift(setting)
    # An estimate of one row's loss lies in [0, 1], or in [−1/4, 1] if shots meet a label in between.
    width = 1.0 if setting.binary_labels or setting.shots is None else 1.25
    ceiling = max(0.0, loss + width * sqrt(-log(setting.delta) / (2 * rows)))
    entries = {
        "held_out_loss": BoundPair(
            title="Certified loss",
            meaning=f"{confidence}, the loss on new rows is at most this (Hoeffding).",
            published=None,
            tightened=Bound.of(min(1.0, ceiling), 1.0, steady + assumptions.no_mitigation(setting)),
            trivial=1.0,
        )
    }
    if accuracy is not None:
        entries["held_out_error"] = BoundPair(
            title="Certified error rate",
            meaning=f"{confidence}, at most this share of new rows is misclassified (Clopper–Pearson).",
            published=None,
            tightened=Bound.of(
                clopper_pearson(round(rows * (1 - accuracy)), rows, setting.delta), 1.0, steady
            ),
            trivial=1.0,
        )
    return entries


def clopper_pearson(failures: int, trials: int, delta: float) -> float:
    """The exact one-sided upper limit on a failure rate."""
    from scipy.special import betainccinv

    return 1.0 if failures >= trials else float(betainccinv(failures + 1, trials - failures, delta))
