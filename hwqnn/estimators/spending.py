"""The rules under which any scikit-learn estimator of hwqnn's spends: its folder, its budget, its clones."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from hwqnn.backends.registry import is_cloud
from hwqnn.errors import InputError
from hwqnn.job.job import Job
from hwqnn.runs.station import Station


class SpendingEstimator(BaseEstimator):
    """A subclass has the parameters `budget`, `folder` and `clones_may_spend`."""

    budget: float | Mapping[str, float] | None
    folder: str | Path | None
    clones_may_spend: bool

    _is_clone = False  # an attribute, so that it travels with a pickle
    _in_place_of_clones: str  # a sentence: how to do what the clones would, with the price known first

    def __sklearn_clone__(self) -> Self:
        copy: Self = super().__sklearn_clone__()
        copy._is_clone = True
        return copy

    @property
    def _folder(self) -> Path | None:
        return None if self.folder is None else Path(self.folder).resolve()

    def _check_may_spend(self, job: Job) -> None:
        if not isinstance(self.clones_may_spend, bool | np.bool_):
            raise InputError(f"clones_may_spend is {self.clones_may_spend!r:.80}; expected True or False.")
        if self._is_clone and is_cloud(job.device) and not self.clones_may_spend:
            raise InputError(
                f"This {type(self).__name__} is a clone, as in a search, an ensemble or a calibration, and "
                f"{job.device} costs money. A clone cannot know what the other fits will cost, so this one "
                "submitted nothing. Search on the twin, with an offline device such as the file that "
                f"`hwqnn calibration fetch {job.device}` writes, and fit a new estimator with the winner's "
                f"parameters. {self._in_place_of_clones} Or set clones_may_spend=True, to pay fit by fit "
                "until the budget runs out."
            )

    def _follow_budget(self, station: Station) -> None:
        """The budget may have been raised or lowered since the fit."""
        if self.budget is not None:
            station.wallet = replace(station.wallet, budget=station.job.with_({"budget": self.budget}).budget)
