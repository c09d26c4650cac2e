"""A scikit-learn transformer whose columns are a fixed circuit's measured outputs."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hwqnn.arrays import Floats, generator
from hwqnn.backends.options import check_options
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud
from hwqnn.errors import InputError
from hwqnn.estimators.parameters import check_given_once, checked_model, weights_for_raw_rows
from hwqnn.estimators.spending import SpendingEstimator
from hwqnn.job.job import DeviceSource, Job, job_on
from hwqnn.model.model import Model
from hwqnn.prediction.experiment import device_for
from hwqnn.runs.settings import check_exact, check_measuring
from hwqnn.runs.station import Station
from hwqnn.runs.trained import Shots, shot_count

# The field of a job that each parameter sets.
_FIELDS = {
    "weights": "model.weights",
    "simulator": "simulator",
    "copies": "execution.copies",
    "mitigation": "execution.mitigation",
    "budget": "budget",
    "random_state": "seed",
}


class QNNFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SpendingEstimator):
    """A circuit's outputs as columns: a reservoir, or the features of a projected kernel.

    A row enters the circuit as it is, so scale it first. `fit` only compiles, and spends nothing.
    `transform` is priced against the budget before it submits. With a `folder`, the same table again is
    read from the journal, but any other table is paid for whole: measure all the rows once, and then split
    the columns. On a cloud device a clone refuses to fit, as for `QNNEstimator`.

    Args:
        device: A name, a calibration file, a `Device` or a Qiskit backend.
        model: The circuit, with the qubits or observables that it reads. A head is left out.
        weights: Its weights, as in a job's `model.weights`. By default its own, or else random ones.
        shots: For each row and measurement setting. "exact" asks the twin, offline.
        simulator: Offline only: "twin", which is the default, "aer" or "braket".
        copies: As in a job file, and so is `mitigation`.
        budget: Dollars, or a mapping such as `{"qpu_seconds": 300}`. It covers all that is in `folder`.
        folder: Keeps the counts. A cloud device needs this and `budget`.
        clones_may_spend: Let clones measure on a cloud device, until the budget runs out.
        settings: Other fields of a job that decide a measurement, as in `{"execution.exclude": [3]}`.
        random_state: The seed of random weights and of simulated shots.

    Attributes:
        weights_: The weights at which the circuit runs.
        station_: The circuit as it is placed on the device.

    Example:
        >>> import hwqnn
        >>> model = hwqnn.Model.lattice(hwqnn.lattice_graph("fake_garnet", 6), layers=2, features=3)
        >>> hwqnn.QNNFeatures("fake_garnet", model=model).fit_transform([[0.1, 0.2, 0.3], [1, 0, -1]]).shape
        (2, 6)
    """

    _in_place_of_clones = "Or call fit_transform on all the rows once, and search over the columns."

    def __init__(
        self,
        device: DeviceSource = "fake_torino",
        *,
        model: Model | None = None,
        weights: ArrayLike | str | None = None,
        shots: Shots = 256,
        simulator: str | None = None,
        copies: int | str = "auto",
        mitigation: str | tuple[str, ...] = (),
        budget: float | Mapping[str, float] | None = None,
        folder: str | Path | None = None,
        clones_may_spend: bool = False,
        settings: Mapping[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.device = device
        self.model = model
        self.weights = weights
        self.shots = shots
        self.simulator = simulator
        self.copies = copies
        self.mitigation = mitigation
        self.budget = budget
        self.folder = folder
        self.clones_may_spend = clones_may_spend
        self.settings = settings
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Check the columns, and place the circuit on the device."""
        self.__dict__.pop("station_", None)  # a fit that fails must not leave the last one's circuit in use
        rows = validate_data(self, X, dtype=np.float64)
        station = self._station()
        self._check_may_spend(station.job)
        station.wallet.require_folder(station.job.device, is_cloud(station.job.device))
        model = station.model
        if rows.shape[1] != model.features:
            raise InputError(f"model takes {model.features} features, but X has {rows.shape[1]} columns.")
        self.weights_ = self._weights(station.job, model)
        self.station_ = station
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The outputs, of shape (rows, outputs): P(1) on each read-out, or (1 − ⟨O⟩/‖O‖₁)/2."""
        check_is_fitted(self)
        station = self.station_
        angles = station.model.angles(self.weights_, validate_data(self, X, reset=False, dtype=np.float64))
        self._follow_budget(station)
        return station.read(angles, shot_count(self.shots)).output.mean[0]

    def price(self, rows: int) -> Cost:
        """What `transform` costs for so many rows or, offline, would cost. It needs no `fit`."""
        if not isinstance(rows, Integral) or rows < 1:
            raise InputError(f"rows is {rows!r:.40}; expected how many there are.")
        station = self.station_ if self.__sklearn_is_fitted__() else self._station()
        shots = shot_count(self.shots)
        return station.price(rows, shots) if shots else Cost()

    @property
    def spent(self) -> Cost:
        """So far. On an offline device, what the real one would have cost."""
        check_is_fitted(self)
        return self.station_.spent

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "station_")

    @property
    def _n_features_out(self) -> int:
        return self.station_.model.readouts

    def _station(self) -> Station:
        model = checked_model(self.model)
        if not isinstance(self.random_state, Integral):
            raise InputError(
                f"random_state is {self.random_state!r:.40}; expected a whole number, so that the same "
                "rows find their counts again."
            )
        shots = shot_count(self.shots)
        parameters = {name: getattr(self, name) for name in _FIELDS}
        settings = dict(self.settings or {})
        check_given_once(QNNFeatures, parameters, _FIELDS, settings)
        check_measuring(settings, also=("model.weights",))
        job, loaded = job_on(
            self.device, {_FIELDS[name]: value for name, value in parameters.items()} | settings
        )
        if shots is None:
            check_exact(job, repr(self.shots))
        device = device_for(job, loaded)
        check_options(job.cloud, device.profile, device.name)
        return Station(model, device, job, self._folder)

    def _weights(self, job: Job, model: Model) -> Floats:
        if job.model.weights is not None:
            return weights_for_raw_rows(job, model)
        if model.start is not None:
            return np.array(model.start)
        return model.random_weights(generator(job.seed, "weights"), 1)[0]
