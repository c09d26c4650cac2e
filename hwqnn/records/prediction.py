"""What is expected of a run, stored before its first shot."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hwqnn.backends.protocol import Cost
from hwqnn.records.record import VERSION, Record
from hwqnn.records.scores import Baselines
from hwqnn.theory.bounds import BoundPair
from hwqnn.twin.rate import Rate

CURVES = ("batch_loss", "train_loss", "test_loss", "test_accuracy")
AGREEMENT = 0.99  # of rows, whose class should be the one that unlimited shots give
PRECISION = 0.1  # a regression's RMS shot error, over its labels' standard deviation


class Band(Record):
    """One figure after each of `steps`. Of simulated runs, 90% lie between `low` and `high`."""

    steps: list[int]
    low: list[float]
    mid: list[float]
    high: list[float]
    pessimistic: list[float]  # with all errors doubled
    ideal: list[float]  # no noise, no shots
    depolarizing: list[float]  # the papers' noise at the same rate, no shots

    @model_validator(mode="after")
    def _one_value_a_step(self) -> Self:
        if any(len(values) != len(self.steps) for _, values in self):
            raise ValueError("its curves differ in length")
        return self


class Forecast(Record):
    batch_loss: Band | None = None
    train_loss: Band | None = None
    test_loss: Band | None = None
    test_accuracy: Band | None = None
    balanced_accuracy: float | None = None  # on the test rows at the end: the members' median
    gain: float | None = None  # in the test score from the first evaluation to the last: the members' mean
    method: str
    members: int
    # A run's points go in and out of the band together, so one run's coverage can fall far below 90%.
    # This is the least that counts as inside: the worst of any member against the others.
    least_coverage: float

    @property
    def band_name(self) -> str:
        """Fewer than 19 members cannot span 90% of runs."""
        held = min(0.9, (self.members - 1) / (self.members + 1))
        return f"{held:.0%} band" if held else "curve"

    @property
    def bands(self) -> dict[str, Band]:
        return {name: band for name in CURVES if (band := getattr(self, name))}


class TwinTraining(Record):
    """The training on the twin that came before the device's, scored without shots after each of `steps`."""

    steps: Annotated[list[int], Field(min_length=2)]
    curves: dict[str, list[float]]

    @model_validator(mode="after")
    def _one_value_a_step(self) -> Self:
        if any(len(values) != len(self.steps) for values in self.curves.values()):
            raise ValueError("its curves differ in length")
        return self


class ProbeForecast(Record):
    version: int = VERSION
    forecast: Forecast


class Spread(Record):
    """Over plausible devices: 90% lie between `low` and `high`."""

    low: float
    mid: float
    high: float


@dataclass(frozen=True)
class PredictedRate(Rate):
    """The calibration's rate, and the range in which a real device's is expected."""

    typical: Spread | None = None
    by_output: tuple[float, ...] = ()  # the total of each; an observable's differs from its qubits'


class Assumption(Record):
    """What the forecast took the noise to be, as multiples of the calibration's −ln(1 − p̃)."""

    source: Literal["typical", "calibrated", "learned"] = "calibrated"
    low: float = 0.8
    high: float = 1.25


class CopyRecord(Record):
    """One copy of the circuit."""

    qubits: list[int]
    readout: list[int]
    rate: Rate


class Sizes(Record):
    """The job's sizes, and what each `auto` became."""

    task: str
    qubits: int
    weights: int
    shifted_angles: int
    features: int
    two_qubit_gates: int
    pulses: int
    train_rows: int
    test_rows: int  # that each evaluation measures
    steps: int
    batch: int
    shots: int | None  # the mean; None for exact outputs
    repeats: int
    learning_rate: float | None  # at its highest
    copies: int
    optimizer: str | None = None  # None where it was not recorded
    gradient: str | None = None


class Stability(Record):
    """The most that any row's loss moves when one training row is replaced, over several replacements."""

    mean: float
    largest: float
    replacements: int


class NoiseCost(Record):
    """A closed form at the rate that the forecast assumes, and its range over typical rates and trainings."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str = ""  # why it does not apply


class TwinTrust(Record):
    """How the twin simulates the circuit, and what that leaves out. Errors are RMS, in an output's units."""

    method: str  # "none" if no twin can
    error: float | None  # of truncation, at the job's own angles, over all the outputs
    worst_error: float | None  # of any one output
    shot_noise: float  # the most that an output has in the last scores
    rate_alone: bool = False  # whether one rate takes the place of the chip's own noise


class PredictionRecord(Record):
    version: int = VERSION
    device: str
    simulated: bool
    billed: bool  # true on every cloud device, simulators included
    rate: PredictedRate  # the mean over the copies
    noise: Assumption = Assumption()
    patches: list[CopyRecord]
    error_sources: dict[str, float]  # shares of −ln(1 − p̃) on the best copy
    bounds: dict[str, BoundPair]
    measured_stability: Stability | None = None  # on the twin
    expected_gap: float | None = None  # test loss less training loss: an estimate, and no bound
    gap_spread: float | None = None  # the standard deviation of one run's gap
    noise_costs: dict[str, NoiseCost] = Field(default_factory=dict)  # by name
    twin: TwinTrust | None = None  # None if it was stored without one
    forecast: Forecast | None
    device_gain: float | None = None  # forecast: what the device's steps add to the test score
    twin_training: TwinTraining | None = None
    baselines: Baselines | None = None  # None without test rows
    cost: Cost
    cost_at_most: Cost | None = None  # the run is held to it; None if it was stored without one
    cost_of_scoring: Cost | None = None  # without the steps, where the first weights are trained already
    cost_parts: dict[str, Cost]
    wall_clock_seconds: float  # on the real device, with a queue wait for each measurement
    settings: Sizes
    notes: list[str]

    @property
    def warning(self) -> str | None:
        """Says so if the forecast does not beat guessing, and what to try."""
        forecast = self.forecast
        if self.baselines is None or forecast is None or forecast.test_accuracy is None:
            return None
        return self.baselines.warning(
            "The forecast", forecast.test_accuracy.mid[-1], forecast.balanced_accuracy
        )
