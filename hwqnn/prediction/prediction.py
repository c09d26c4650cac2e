"""The prediction: rate, bounds, forecast and price. It spends nothing."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hwqnn.backends.registry import free_time
from hwqnn.devices.noise import CALIBRATED
from hwqnn.display import Summarized
from hwqnn.execution.wallet import Wallet
from hwqnn.job.job import Job, JobSource
from hwqnn.model.model import Model
from hwqnn.prediction.baselines import baselines
from hwqnn.prediction.bounds import affordable_stability, job_bounds
from hwqnn.prediction.ceiling import cost_at_most
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import ensemble_size, forecast, simulate
from hwqnn.prediction.gap import expected_gap
from hwqnn.prediction.noise_costs import noise_costs, rate_costs
from hwqnn.prediction.trust import twin_trust
from hwqnn.prediction.waiting import wall_clock
from hwqnn.prediction.worth import cost_of_scoring, twin_training
from hwqnn.records.prediction import (
    Assumption,
    CopyRecord,
    Forecast,
    PredictedRate,
    PredictionRecord,
    Sizes,
    Spread,
)
from hwqnn.report.progress import progress
from hwqnn.report.summary import prediction_summary
from hwqnn.twin.output_rate import for_outputs, output_rate
from hwqnn.twin.rate import decay, error_sources

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FAINT_SIGNAL = 0.2
_RATE_DRAWS = 40
_STEADY_SHOTS = 32


class Prediction(Summarized, PredictionRecord):
    """What a job is expected to do and cost. Its fields are the keys of `hwqnn predict --json`."""

    @classmethod
    def of(cls, experiment: Experiment) -> "Prediction":
        """Work out the prediction for an experiment. `hwqnn.predict` does this for a job."""
        placement = experiment.placement
        _ = experiment.start  # first, since one that would take hours is refused
        members, forecast_note = ensemble_size(experiment)
        cost = experiment.price
        rate, assumption = _rates(experiment)
        queued = experiment.pricing.waits(experiment.rounds)
        seconds, time_note = wall_clock(experiment.device, experiment.job.cloud, cost, queued)
        expected = forecast(experiment, members, seconds=seconds) if members else None
        return cls(
            device=experiment.device.name,
            simulated=not experiment.device.is_qpu,
            billed=experiment.device.is_cloud,
            rate=rate,
            noise=assumption,
            patches=[
                CopyRecord(qubits=list(copy.qubits), readout=list(copy.native.measured_qubits), rate=rate)
                for copy, rate in zip(placement.copies, experiment.calibrated.rates, strict=True)
            ],
            error_sources=error_sources(experiment.calibrated.best),
            bounds=job_bounds(experiment),
            measured_stability=affordable_stability(experiment),
            **_estimates(experiment, rate, members),
            forecast=expected,
            device_gain=expected.gain if expected else None,
            twin_training=twin_training(experiment),
            baselines=baselines(experiment) if len(experiment.data.test) else None,
            cost=cost,
            cost_at_most=cost_at_most(experiment),
            cost_of_scoring=cost_of_scoring(experiment),
            cost_parts=experiment.pricing.parts(experiment.rounds),
            wall_clock_seconds=seconds,
            settings=_sizes(experiment),
            notes=[note for note in (forecast_note, time_note, *_notes(experiment, expected)) if note],
        )

    def plot(self) -> "Figure":
        """The forecast's bands, as a Matplotlib figure."""
        from hwqnn.report.run_charts import curves_figure

        return curves_figure(self)

    def summary(self) -> str:
        return prediction_summary(self)


def predict(job: JobSource, *, model: Model | None = None) -> Prediction:
    """The rate, the bounds, the forecast and the price of a job. It spends nothing.

    Args:
        job: A packaged job's name, a job file, a mapping or a `Job`.
        model: A circuit of one's own, in place of the one that the job describes.

    Returns:
        The prediction, which prints as a summary and can plot itself.

    Example:
        >>> import hwqnn
        >>> prediction = hwqnn.predict({"device": "fake_manila", "data": "iris", "training": {"steps": 2}})
        >>> prediction.cost.usd > 0 and 0 < prediction.rate.total < 1
        True
    """
    with progress("Predicting"):
        return Prediction.of(Experiment(Job.load(job), model=model))


def _rates(experiment: Experiment) -> tuple[PredictedRate, Assumption]:
    """The calibrated rate with the range of a real device's, and what the forecast assumes of the noise."""
    calibrated = experiment.calibrated.rate
    rows = experiment.data.train.rows
    placement = experiment.placement
    noise = experiment.device.noise
    if noise == CALIBRATED:
        placement = placement.rated(experiment.device.typical(), rows)
    draws = placement.best.device.draws(_RATE_DRAWS, experiment.job.seed)
    totals = placement.drawn_lines(draws, rows)[..., 0].mean(axis=(1, 2))
    # The decay −ln(1 − p̃) is close to log-normal, so few draws give its tails.
    logarithms = np.log(np.maximum(decay(totals), 1e-300))
    spread = logarithms.std(ddof=1)
    middle = np.exp(logarithms.mean())
    if belief := placement.best.device.noise.belief:  # the scale is most of the spread, and is known exactly
        scales = np.log([draw.scale / placement.best.device.noise.scale for draw in draws])
        slope, intercept = np.polyfit(scales, logarithms, 1)
        middle = np.exp(intercept)
        spread = np.hypot(slope * belief.scale_spread, np.std(logarithms - slope * scales, ddof=2))
    low, mid, high = (-np.expm1(-middle * np.exp(spread * np.array([-1.645, 0, 1.645])))).tolist()
    by_output = tuple(total for total, _ in output_rate(experiment.calibrated.best, calibrated).by_readout)
    rate = PredictedRate(**vars(calibrated), typical=Spread(low=low, mid=mid, high=high), by_output=by_output)
    if noise == CALIBRATED or not calibrated.total:
        return rate, Assumption()
    scale = middle / decay(calibrated.total)
    reach = max(np.exp(1.96 * spread), Assumption().high)
    source: Any = "typical" if noise.belief and not noise.is_learned else "learned"
    return rate, Assumption(source=source, low=scale / reach, high=scale * reach)


def _estimates(experiment: Experiment, rate: PredictedRate, members: int) -> dict[str, Any]:
    """The gap, the costs of noise and the twin's error, from a few more trainings on it."""
    if not members:
        costs = {} if experiment.placement.simulable else rate_costs(experiment, rate.typical)
        return {"twin": twin_trust(experiment, experiment.start.weights), "noise_costs": costs}
    # A wide model averages its outputs' shot noise, so its trainings hardly differ.
    trainings = 1 if experiment.model.is_wide else min(5, 1 + members // 9)
    history = simulate(experiment, trainings, copies=(0,))
    estimates: dict[str, Any] = {
        "twin": twin_trust(experiment, history.weights[0]),
        "noise_costs": noise_costs(experiment, history.weights, rate.typical),
    }
    trains = experiment.schedule.steps or experiment.job.trains_start
    if trains and (gap := expected_gap(experiment, history)):
        estimates |= {"expected_gap": gap.expected, "gap_spread": gap.spread}
    return estimates


def _sizes(experiment: Experiment) -> Sizes:
    schedule, gates = experiment.schedule, experiment.placement.best.native.gates
    return Sizes(
        task=experiment.data.labels.task,
        qubits=len(experiment.placement.best.qubits),
        weights=experiment.model.weights,
        shifted_angles=len(schedule.slots),
        features=experiment.model.features,
        two_qubit_gates=sum(len(gate.wires) == 2 for gate in gates),
        pulses=sum(len(gate.wires) == 1 and gate.name != "rz" for gate in gates),
        train_rows=len(experiment.data.train.rows),
        test_rows=len(experiment.trainer.evaluated["test"].rows),
        steps=schedule.steps,
        batch=schedule.batch,
        shots=schedule.shots.mean if schedule.shots else None,
        repeats=schedule.repeats,
        learning_rate=max(schedule.learning_rates, default=None),
        copies=len(experiment.placement.copies),
        optimizer=schedule.optimizer,
        gradient=schedule.gradient,
    )


def _notes(experiment: Experiment, expected: Forecast | None) -> list[str]:
    placement = experiment.placement
    notes = list(experiment.data.notes)
    if ignored := experiment.model.ignored_features:
        notes.append(f"The model ignores the features at {ignored!s:.80}, which reach no read-out.")
    if experiment.job.training.class_weight == "auto" and (weights := experiment.schedule.class_weights):
        classes = zip(experiment.data.labels.classes, weights, strict=True)
        lifted = ", ".join(f"{name!r} {weight:.3g} times" for name, weight in classes if weight != 1)
        notes.append(
            f"So that rare classes are found, the loss counts {lifted:.200}. This costs some plain accuracy; "
            "training.class_weight: none turns it off."
        )
    evaluations = experiment.schedule.evaluations
    fewest, final = min(evaluations.values()), evaluations[experiment.schedule.steps]
    if experiment.schedule.shots and fewest < min(final, _STEADY_SHOTS):
        notes.append(
            f"To save money, scores along the way rest on about {fewest} shots a row, so they understate the "
            f"model. The last has {final}."
        )
    if experiment.schedule.gradient == "twin":
        notes.append(
            "Gradients come from the learned twin, and the device measures only outputs. If the twin misses "
            "those, the run goes on by parameter shift, above its price but within the most that it may cost."
        )
    noise = experiment.device.noise
    if noise.belief and not noise.is_learned and not noise.belief.prior.chips:
        notes.append(
            "No counts of this vendor's chips are known, so typical noise is other vendors', widened."
        )
    lost = for_outputs(placement.best, placement.rate.total)
    if lost > 1 - _FAINT_SIGNAL:
        notes.append(f"Noise leaves {1 - lost:.0%} of the signal. Use fewer layers or qubits.")
    if lost > 1.1 * placement.rate.total:
        notes.append(f"The rate is that of the measured qubits. The observables' own is {lost:.4f}.")
    if experiment.model.settings > 1:
        notes.append(f"Each circuit runs in {experiment.model.settings} measurement settings, as priced.")
    if (
        experiment.job.execution.probe
        and experiment.schedule.shots
        and experiment.device.has_chip
        and not experiment.probe
    ):
        notes.append("There is no probe: no angles with known, distinct outputs were found for this circuit.")
    if expected and placement.twin().rate_stands_in:
        notes.append(f"The forecast uses the {expected.method}, and so leaves out the offset and the misfit.")
    if over := Wallet(experiment.job.budget).shortfall(experiment.device, experiment.price):
        notes.append(f"A run would be refused: {over}.")
    if free := free_time(experiment.device):
        notes.append(free.beside(experiment.price.qpu_seconds))
    return notes
