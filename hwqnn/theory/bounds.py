"""Every bound of the two papers, as published and as tightened, for one setting."""

from collections.abc import Callable
from typing import NamedTuple

from hwqnn.theory import assumptions, generalization, optimization
from hwqnn.theory.bound import Bound, BoundPair
from hwqnn.theory.setting import Setting

__all__ = ["Bound", "BoundPair", "Setting", "evaluate"]

_Formula = Callable[[Setting], Bound]


class _Entry(NamedTuple):
    title: str
    meaning: str
    published: _Formula | None
    tightened: _Formula | None
    trivial: Callable[[Setting], float] | None = None


_ENTRIES = {
    "utility_r1": _Entry(
        "Stationarity R₁",
        "The mean squared gradient norm over the steps is at most this. The published bound is on the "
        "noiseless objective, the tightened one on the noisy objective that training sees.",
        optimization.published_r1,
        optimization.tightened_r1,
        optimization.trivial_r1,
    ),
    "utility_r2": _Entry(
        "Excess risk R₂",
        "The final noiseless objective is at most this far above its minimum, on average.",
        optimization.published_r2,
        None,
        optimization.trivial_r2,
    ),
    "generalization": _Entry(
        "Generalization gap",
        "Test loss exceeds training loss by at most this: with probability 1 − δ as published, "
        "on average as tightened.",
        generalization.published_gap,
        generalization.tightened_gap,
        lambda _: generalization.TRIVIAL_GAP,
    ),
}


def evaluate(setting: Setting) -> dict[str, BoundPair]:
    return {name: _pair(entry, setting) for name, entry in _ENTRIES.items()}


def _pair(entry: _Entry, setting: Setting) -> BoundPair:
    estimate = None
    if entry.tightened and not setting.depolarizing:
        fitted = entry.tightened(setting.with_fitted_rate())
        unmet = (*assumptions.depolarizing(setting), *fitted.unmet)
        estimate = fitted.model_copy(update={"applies": False, "unmet": unmet})
    return BoundPair(
        title=entry.title,
        meaning=entry.meaning,
        published=entry.published(setting) if entry.published else None,
        tightened=entry.tightened(setting) if entry.tightened else None,
        estimate=estimate,
        trivial=entry.trivial(setting) if entry.trivial else None,
    )
