"""What a run measured, and how that compares with its prediction."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from hwqnn.backends.protocol import Cost
from hwqnn.execution.journal.journal import Step
from hwqnn.records.prediction import Forecast, PredictionRecord
from hwqnn.records.provenance import Provenance
from hwqnn.records.record import Interval, Record
from hwqnn.records.scores import Metrics
from hwqnn.storage import decoding
from hwqnn.training.history import History


class CopyProbe(Record):
    copy_index: int
    rate: Interval
    offset: Interval
    noise_scale: float
    by_readout: list[tuple[float, float]]  # (total, offset)
    frequencies: list[list[float]]  # of a 1, for each row and read-out


class Probe(Record):
    step: int  # steps done before it
    shots: int
    copies: list[CopyProbe]
    rate: Interval  # the mean over the copies that were kept
    kept: list[int]
    method: str
    angle_error: float | None = None  # in radians, which the rates leave out; None when none was detected
    unexplained: float = 0.0  # the RMS error of P(1) that neither the fit nor shot noise explains


class Observed(Record):
    """`steps` goes with the train and test figures. The others have an entry for each step from 1."""

    steps: list[int]
    train_loss: list[float]
    train_accuracy: list[float]
    test_loss: list[float]
    test_accuracy: list[float]
    batch_loss: list[float]
    shots: list[float]
    validation_steps: list[int]
    validation_loss: list[float]
    metrics: Metrics | None = None  # on the test rows, at the last evaluation

    @model_validator(mode="after")
    def _curves_fit_their_steps(self) -> Self:
        scored = (self.train_loss, self.train_accuracy, self.test_loss, self.test_accuracy)
        if max(map(len, scored)) > len(self.steps) or (self.metrics and not self.test_accuracy):
            raise ValueError("its curves do not fit its steps")
        return self

    @classmethod
    def of(cls, history: History) -> "Observed":
        """The stored form of a training's curves, for its first member."""
        names = [name for name in cls.model_fields if not name.endswith(("steps", "metrics"))]
        return cls(
            steps=history.steps("train_loss"),
            validation_steps=history.steps("validation_loss"),
            **{name: history.curve(name)[0].tolist() for name in names},
        )

    @classmethod
    def of_steps(cls, steps: Sequence[Step]) -> "Observed":
        """From a journal's records."""
        history = History(np.empty((1, 0)))
        for step in steps:
            history.add(step.number, {name: np.array([value]) for name, value in step.figures.items()})
        with decoding("The journal"):
            return cls.of(history)

    def curve(self, name: str) -> tuple[list[int], list[float]]:
        """The steps after which a figure was measured, and its values."""
        values = dict(self)[name]
        if name == "batch_loss":
            return list(range(1, len(values) + 1)), values
        return self.steps[: len(values)], values


class GradientCheck(Record):
    """The measured gradients against Du's Theorem 5, at the angles that the run visited."""

    shrinkage: Interval  # the slope of measured against ideal gradients
    predicted_shrinkage: float
    variance: float  # the mean square distance from the theorem's mean
    predicted_variance: float
    of_slopes: bool = False  # under another objective than the theorem's, the outputs' slopes are checked


class MitigationEffect(Record):
    """On the training outputs. A bias is the RMS distance from the ideal output, less shot noise."""

    methods: list[str]
    raw_bias: float
    mitigated_bias: float
    variance_factor: float


class CheckedCost(Record):
    """One cost of noise, at the weights where the run ended."""

    value: float | None = None  # in closed form, from the probed rate
    learned: float | None = None  # on the twin that was learned from all the run's counts
    measured: float | None = None  # from the counts themselves, where they show it
    reason: str = ""  # why the closed form does not apply


class ReadoutCheck(Record):
    """One measured qubit."""

    qubit: int  # the vendor's label
    calibrated: float  # its rate
    probed: float | None  # its rate by the last probe
    error: float | None  # the RMS distance of its P(1) from the noiseless one, less shot noise

    @property
    def rate(self) -> float:
        return self.calibrated if self.probed is None else self.probed


class Comparison(Record):
    coverage: float | None  # the share of observed points inside the stored band
    in_band: bool | None
    noise_scale: float | None  # −ln(1 − p̃) over the calibration's
    noise_scale_interval: tuple[float, float] | None
    as_predicted: bool | None  # None when there was nothing to compare with
    verdict: str
    findings: list[str]
    device_gain: Interval | None = None  # in the test score over the device's steps, paired by row
    drift: Interval | None = None  # the rise in noise scale over the run
    angle_error: float | None = None  # RMS, in radians; None when none was detected
    noise_as_assumed: bool | None = None  # whether the scale kept to the range that the forecast assumed
    outlier: str | None = None  # a sentence on the qubit or coupler that differed most
    unexplained: float = 0.0
    probe_coverage: float | None = None
    observed_bounds: dict[str, float]  # the measured quantity behind each bound
    noise_costs: dict[str, CheckedCost] = Field(default_factory=dict)
    gradient: GradientCheck | None = None
    mitigation: MitigationEffect | None = None
    readouts: list[ReadoutCheck] = Field(default_factory=list)  # of a run that reads many qubits of a chip


class RunRecord(PredictionRecord):
    spent: Cost
    observed: Observed
    comparison: Comparison
    weights: list[float]
    steps_done: int
    probes: list[Probe]
    probe_forecast: Forecast | None
    events: list[str]  # recalibrations, retries and the like
    submissions: list[str] = []  # noqa: RUF012 (the vendor's ids, oldest first; none offline)
    provenance: Provenance | None = None  # None where it was not recorded
    drawn_separately: bool = False  # each output's shots, by an offline device
    report: str | None = None

    @property
    def warning(self) -> str | None:
        """Says so if the trained model, or else its forecast, does not beat guessing."""
        metrics = self.observed.metrics
        if self.baselines and metrics:
            score = self.observed.test_accuracy[-1]
            return self.baselines.warning("The model", score, metrics.balanced_accuracy) or super().warning
        return super().warning
