"""What a run measured, and how that compares with its prediction."""

from hwqnn.backends.protocol import Cost
from hwqnn.records.prediction import Forecast, Prediction
from hwqnn.records.record import Interval, Record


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

    def curve(self, name: str) -> tuple[list[int], list[float]]:
        values = getattr(self, name)
        return (
            list(range(1, len(values) + 1)) if name == "batch_loss" else self.steps[: len(values)]
        ), values


class GradientCheck(Record):
    """The measured gradients against Du's Theorem 5, at the angles that the run visited."""

    shrinkage: Interval  # the slope of measured against ideal gradients
    predicted_shrinkage: float
    variance: float  # the mean square distance from the theorem's mean
    predicted_variance: float


class MitigationEffect(Record):
    """On the training outputs. A bias is the RMS distance from the ideal output, less shot noise."""

    methods: list[str]
    raw_bias: float
    mitigated_bias: float
    variance_factor: float


class Comparison(Record):
    coverage: float | None  # the share of observed points inside the stored band
    in_band: bool | None
    noise_scale: float | None  # 1 is the calibration
    noise_scale_interval: tuple[float, float] | None
    as_predicted: bool | None  # None when there was nothing to compare with
    verdict: str
    findings: list[str]
    drift: Interval | None = None  # the rise in noise scale over the run
    angle_error: float | None = None  # RMS, in radians; None when none was detected
    probe_coverage: float | None = None
    observed_bounds: dict[str, float]  # the measured quantity behind each bound
    gradient: GradientCheck | None = None
    mitigation: MitigationEffect | None = None


class RunRecord(Prediction):
    spent: Cost
    observed: Observed
    comparison: Comparison
    weights: list[float]
    steps_done: int
    probes: list[Probe]
    probe_forecast: Forecast | None
    events: list[str]  # recalibrations, retries and the like
    report: str | None = None
