"""A scikit-learn classifier and regressor that train on a quantum device."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import Tags, _safe_indexing, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud
from hwqnn.data.files import frame_table
from hwqnn.data.label_column import LabelColumn
from hwqnn.data.labels import MAX_CLASSES
from hwqnn.data.spec import Label
from hwqnn.data.table import Table
from hwqnn.errors import InputError
from hwqnn.estimators.described_job import described_job
from hwqnn.estimators.folds import approve_folds
from hwqnn.estimators.samples import split_samples, weighted_rows
from hwqnn.estimators.spending import SpendingEstimator
from hwqnn.job.job import DeviceSource, Job
from hwqnn.model.model import Model
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.prediction import Prediction
from hwqnn.records.folder import RunFolder, claimed
from hwqnn.report.progress import progress
from hwqnn.runs.run import Report
from hwqnn.runs.running import holds, train_under
from hwqnn.runs.trained import DEFAULT_SHOTS, Shots
from hwqnn.storage import JOB, RESULT

log = logging.getLogger("hwqnn")


class QNNEstimator(SpendingEstimator):
    """What `QNNClassifier` and `QNNRegressor` share. A parameter not listed here is a field of a job file.

    Unlike a job file, the defaults are the linear encoding under a trained head, and `start="twin"`. Without
    a head, probabilities are the normalized outputs, which noise draws towards 1/2 unless
    `mitigation="rescale"`. `predict` refuses rows far outside the training rows. With a circuit that has no
    weights, or `settings={"training.trains": "head"}`, the head alone is fitted, and the twin trains nothing.

    On a cloud device, each different fit gets a subfolder of `folder`, and fits take turns. One that would
    pass the budget fails before it submits anything, and an unfinished one holds its whole price. Predicting
    the same rows twice is paid for once.

    A search, an ensemble or a calibration fits clones, and none of them can know what the others will cost.
    So on a cloud device a clone refuses to fit. Search on an offline device and fit the winner, or call the
    `cross_val_score` method, or set `clones_may_spend`.

    Args:
        device: A name, a calibration file, a `Device` or a Qiskit backend.
        simulator: Offline only: "twin", which is the default, "aer" or "braket".
        model: A `Model` of one's own, in place of `encoding`, `qubits`, `layers` and `input_scaling`.
            `head="linear"` gives it a head.
        test: Rows to hold out for the report. By default `fit` trains on all.
        missing: "impute" fills in NaN, and categories that `fit` never saw.
        predict_shots: By default exact on the twin, and 1,024 elsewhere.
        budget: Dollars, or a mapping such as `{"qpu_seconds": 300}`. It covers every fit and prediction under
            `folder`, by any clone in any process.
        folder: An ordinary run folder, in which `fit` resumes. A cloud device needs this and `budget`.
        clones_may_spend: Let clones fit on a cloud device. Each fit is approved by itself, so the budget
            can run out before the last.
        settings: Any other field of a job, as in `{"data.spread": 0.3}`. One without effect is refused.
        random_state: The job's seed. None draws one, unless `folder` holds the same fit under some seed.

    Attributes:
        weights_: The trained weights.
        notes_: What was done to the columns.
        loss_curve_: The loss at each step.
        history_: The run's curves.
        run_: The `Run`.
        model_: The `TrainedModel`.
        run_folder_: Where the fit is kept.
    """

    _in_place_of_clones = "Or call qnn.cross_val_score(X, y), which prices every fold first."

    def __init__(
        self,
        device: DeviceSource = "fake_torino",
        *,
        simulator: str | None = None,
        model: Model | None = None,
        features: int | str = "auto",
        encoding: str = "linear",
        head: str = "auto",
        qubits: int | str = "auto",
        layers: int = 3,
        input_scaling: bool = True,
        steps: int | str = "auto",
        batch: int | str = "auto",
        shots: int | str = "auto",
        optimizer: str = "auto",
        learning_rate: float | str = "auto",
        l2: float = 0.0,
        ridge: float | str = "auto",
        loss: str = "auto",
        class_weight: str | Mapping[Label, float] | None = "auto",
        gradient: str = "auto",
        start: str = "twin",
        copies: int | str = "auto",
        mitigation: str | tuple[str, ...] = (),
        validation: float = 0,
        test: float | None = None,
        missing: str = "error",
        predict_shots: int | None = None,
        budget: float | Mapping[str, float] | None = None,
        folder: str | Path | None = None,
        clones_may_spend: bool = False,
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.device = device
        self.simulator = simulator
        self.model = model
        self.features = features
        self.encoding = encoding
        self.head = head
        self.qubits = qubits
        self.layers = layers
        self.input_scaling = input_scaling
        self.steps = steps
        self.batch = batch
        self.shots = shots
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.l2 = l2
        self.ridge = ridge
        self.loss = loss
        self.class_weight = class_weight
        self.gradient = gradient
        self.start = start
        self.copies = copies
        self.mitigation = mitigation
        self.validation = validation
        self.test = test
        self.missing = missing
        self.predict_shots = predict_shots
        self.budget = budget
        self.folder = folder
        self.clones_may_spend = clones_may_spend
        self.settings = settings
        self.random_state = random_state

    def forecast(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Prediction:
        """The rate, the bounds, the forecast and the price of `fit(X, y)`. It spends and changes nothing."""
        with progress("Predicting"):
            return Prediction.of(type(self)(**self.get_params(deep=False))._experiment(X, y, sample_weight))

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train. With a `folder`, the same call again resumes, or returns at once if the run has finished.

        Args:
            X: An array or a data frame, of shape (rows, columns).
            y: The label of each row.
            sample_weight: What each row counts for in the loss. A row of weight 0 is left out.

        Returns:
            The estimator, with `run_`, `model_`, `weights_`, `history_`, `loss_curve_` and `notes_`.
        """
        self.__dict__.pop("model_", None)  # a fit that fails must not leave the last one's weights in use
        folder = self._folder
        # Two processes without a seed must not each draw one for the same fit.
        unseeded = self.random_state is None
        with claimed(folder, ours=RunFolder.OURS, wait=None) if folder and unseeded else nullcontext():
            experiment = self._experiment(X, y, sample_weight)
            self._check_may_spend(experiment.job)
            return self._fit(experiment)

    def cross_val_score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        cv: int | BaseCrossValidator | Iterable[tuple[Ints, Ints]] = 5,
        groups: ArrayLike | None = None,
        scoring: str | Callable[..., float] | None = None,
    ) -> Floats:
        """Cross-validate on the device itself. Nothing is sent unless the budget holds every fold.

        The same call again resumes it. The estimator itself is not fitted.

        Args:
            X: An array or a data frame, of shape (rows, columns).
            y: The label of each row.
            cv: The number of folds, a splitter, or pairs of training and test rows.
            groups: Each row's group, for a splitter that takes them.
            scoring: As in scikit-learn. By default accuracy, or R².

        Returns:
            The score of each fold.
        """
        scorer = check_scoring(self, scoring)
        splits = list(check_cv(cv, y, classifier=is_classifier(self)).split(X, y, groups))
        members = [clone(self) for _ in splits]
        experiments = [
            member._experiment(_safe_indexing(X, train), _safe_indexing(y, train))
            for member, (train, _) in zip(members, splits, strict=True)
        ]
        for experiment, (_, test) in zip(experiments, splits, strict=True):
            data = experiment.data  # a row that cannot be predicted must be found before the bill
            table = members[0]._table(_safe_indexing(X, test), reset=False)
            data.preprocessing.new_angles(table, data.labels.columns)
        if experiments and is_cloud(experiments[0].job.device):
            self._check_may_spend(experiments[0].job)
            shots = self._predict_shots(experiments[0].job)
            approve_folds(experiments, [len(test) for _, test in splits], int(shots), self._folder)
        scores = []
        for member, experiment, (_, test) in zip(members, experiments, splits, strict=True):
            member._fit(experiment)
            scores.append(scorer(member, _safe_indexing(X, test), _safe_indexing(y, test)))
        return np.array(scores)

    def _fit(self, experiment: Experiment) -> Self:
        self._predict_shots(experiment.job)  # a bad value must be found before the bill
        with progress("Fitting"):
            self.run_ = train_under(experiment, self._folder)
        self.run_folder_ = self.run_.folder
        self.history_ = self.run_.history
        self.loss_curve_ = self.history_.batch_loss
        self.notes_ = experiment.data.notes
        for note in self.notes_:
            log.log(logging.WARNING if note in experiment.data.cautions else logging.INFO, "%s", note)
        self.weights_ = self.run_.weights
        self.model_ = self.run_.model.on(budget=experiment.job.budget, folder=self._folder)
        return self

    def report(self) -> Report:
        """How training compared with its forecast, as a page. It does not train again."""
        check_is_fitted(self)
        return self.run_.report()

    def save(self, path: str | Path) -> None:
        """Write the JSON file that `hwqnn.load_model`, `hwqnn apply` and `hwqnn export` read."""
        check_is_fitted(self)
        self.model_.save(path)

    def price(self, rows: int) -> Cost:
        """What a prediction for so many rows costs on the device."""
        check_is_fitted(self)
        shots = self._predict_shots(self.model_.job)
        return self.model_.price(rows, shots=DEFAULT_SHOTS if shots == "exact" else shots)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _label_column(self, y: Any) -> LabelColumn:
        raise NotImplementedError

    def _outputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        self._follow_budget(self.model_.station)
        rows = self.model_.checked(self._table(X, reset=False))
        for note in rows.notes:
            log.warning("%s", note)
        return self.model_.outputs(rows, shots=self._predict_shots(self.model_.job)).mean

    def _predict_shots(self, job: Job) -> Shots:
        shots = self.predict_shots
        if shots is None:
            exact = job.simulator == "twin" and not job.mismatch.angle_error
            return "exact" if exact else DEFAULT_SHOTS
        if not isinstance(shots, Integral) or shots < 1:
            raise InputError(f"predict_shots is {shots!r}; expected a whole number from 1, or None.")
        return int(shots)

    def _table(self, X: Any, reset: bool) -> Table:
        if hasattr(X, "iloc") and X.ndim == 2 and all(X.shape):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return replace(frame_table(X, "X"), named=all(isinstance(name, str) for name in X.columns))
        limits = {"ensure_min_samples": 2 if reset else 1, "ensure_all_finite": "allow-nan"}
        return Table.of_matrix("X", validate_data(self, X, reset=reset, dtype=np.float64, **limits))

    def _experiment(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Experiment:
        job, device = described_job(QNNEstimator, vars(self))
        table = self._table(X, reset=True)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        labels = self._label_column(y)
        check_consistent_length(table.row_numbers, labels.values)
        weights = None
        if sample_weight is not None:
            rows, weights = weighted_rows(sample_weight, len(table), job)
            table = table.take(rows)
            labels = replace(labels, values=labels.values[rows])

        def seeded(seed: int) -> Experiment:
            own = job.with_(seed=seed)
            samples, parts = split_samples(table, labels, weights, own)
            return Experiment(own, samples=samples, parts=parts, model=self.model, device=device)

        if self.random_state is None and self._folder and "seed" not in (self.settings or {}):
            for run in _runs_in(self._folder):
                if holds(run, experiment := seeded(run.job().seed)):
                    return experiment
        return seeded(job.seed)


class QNNClassifier(ClassifierMixin, QNNEstimator):
    """A re-uploading QNN for 2 to 35 classes. `QNNEstimator` describes the parameters.

    Example:
        >>> from sklearn.datasets import load_iris
        >>> from hwqnn import QNNClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> QNNClassifier("fake_guadalupe").fit(X, y).score(X, y) > 0.9
        True
    """

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of each row."""
        outputs = self._outputs(X)
        return self.classes_[self.model_.decoder.classes(self.weights_, outputs)]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each of `classes_`, of shape (rows, classes)."""
        outputs = self._outputs(X)
        return self.model_.decoder.probabilities(self.weights_, outputs)

    def _label_column(self, y: Any) -> LabelColumn:
        y = column_or_1d(y, warn=True)
        if pandas.isna(y).any():
            row = pandas.isna(y).argmax()
            raise InputError(f"Input y contains NaN or None, at row {row}. Remove the rows without a label.")
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if not 2 <= len(self.classes_) <= MAX_CLASSES:
            raise InputError(f"y has {len(self.classes_):,} class(es); expected 2 to {MAX_CLASSES}.")
        plain = (label if isinstance(label, Label) else str(label) for label in self.classes_.tolist())
        return LabelColumn("y", indices, tuple(plain))


class QNNRegressor(RegressorMixin, QNNEstimator):
    """A re-uploading QNN for one or several numeric targets. `QNNEstimator` describes the parameters."""

    def predict(self, X: ArrayLike) -> Floats:
        """The value for each row, in the label's own units."""
        outputs = self._outputs(X)
        return self.model_.decoder.values(self.weights_, outputs)

    def _label_column(self, y: Any) -> LabelColumn:
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if values.ndim == 1:
            return LabelColumn("y", values)
        names = tuple(map(str, getattr(y, "columns", [f"y{index}" for index in range(values.shape[1])])))
        return LabelColumn(", ".join(names), values, names=names)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _runs_in(folder: Path) -> list[RunFolder]:
    """The fits that a folder holds, the finished ones first."""
    places = [RunFolder(path) for path in (folder, *sorted(folder.glob("fit-*")))]
    return sorted((run for run in places if run.has(JOB)), key=lambda run: not run.has(RESULT))
