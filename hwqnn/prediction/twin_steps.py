"""The schedule of a job whose gradients come from the twin, and the one that takes over if the twin fails."""

from collections.abc import Callable
from dataclasses import replace

from hwqnn.arrays import Floats
from hwqnn.backends.protocol import Cost
from hwqnn.data.dataset import Dataset
from hwqnn.errors import InputError
from hwqnn.job.job import Job
from hwqnn.placement.placement import Placement
from hwqnn.prediction import automatic
from hwqnn.prediction.price import measurement_cost, most_billed, quote, waits
from hwqnn.prediction.sizes import sized
from hwqnn.records.record import Record
from hwqnn.training.evaluators import table_rows
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import folds_of
from hwqnn.training.schedule import MOST, Schedule, ShotRule, effort
from hwqnn.training.spec import TrainingSpec

_STEPS = {"random": 6, "twin": 2}
_BATCH, _SHOTS = 256, 64
_PROBE_SHARE = 0.3  # of the rest of the price: the twin learns most from the probe


class Fallback(Record):
    """The twin missed the outputs of step `step` by `miss`. `schedule` goes on, if the budget held one."""

    step: int
    miss: float
    schedule: Schedule | None

    @property
    def explanation(self) -> str:
        failure = f"The learned twin missed the device's outputs by {self.miss:.2f} at step {self.step}"
        if self.schedule is None:
            return f"{failure}. The budget held no step by parameter shift, so gradients still came from it."
        return f"{failure}, so steps {self.step + 1} to {self.schedule.steps} use the device's own gradients."


def uses_twin(training: TrainingSpec, placement: Placement) -> bool:
    """Whether the job's gradients come from the twin."""
    if training.gradient == "auto":
        measured = training.shots != "exact" and training.steps != 0
        return training.start == "twin" and measured and placement.light
    if training.gradient == "twin" and not placement.light:
        raise InputError(
            "training.gradient is twin, but the model is too wide or too deep to simulate at every step. "
            "Use parameter-shift, or lower model.qubits or model.layers."
        )
    return training.gradient == "twin"


def twin_schedule(
    job: Job, training: TrainingSpec, placement: Placement, data: Dataset, probe_rows: int
) -> Schedule:
    """A few rounds of outputs, and one probe before them."""
    steps = _STEPS[training.start] if training.steps == "auto" else training.steps
    batch = _BATCH if training.batch == "auto" else training.batch
    decided = {"steps": steps, "batch": batch, "gradient": "twin"}
    schedule = automatic.base_schedule(training.model_copy(update=decided), placement, data)
    folds = folds_of(job.execution.mitigation)
    model = placement.best.model
    if training.shots == "auto":
        rows = table_rows(schedule.batch, len(placement.copies))
        limits = placement.best.device.profile.limits
        fewest = max(_SHOTS, limits.min_shots)

        def cost(shots: int) -> Cost:
            return measurement_cost(placement, folds, rows, shots)

        # Where the last second is paid for, it is filled.
        shots = automatic.shots_within(effort(cost(fewest)), cost, fewest, max(fewest, MOST))
        schedule = replace(schedule, shots=ShotRule(shots, shots, shots))
        if training.evaluation_shots == "auto":
            glances = {step: fewest for step in schedule.evaluations if step < steps}
            schedule = replace(schedule, evaluations={**schedule.evaluations, **glances})
    if not probe_rows:
        return schedule
    price = sum(quote(placement, Trainer(model, data, schedule, job.seed), folds, 0).values(), Cost())
    probe_shots = automatic.probe_shots(placement, probe_rows, _PROBE_SHARE * effort(price))
    return replace(schedule, probes={0: probe_shots})


def fallback_schedule(
    job: Job,
    placement: Placement,
    data: Dataset,
    replaced: Schedule,
    done: int,
    weights: Floats,
    affords: Callable[[Cost], bool],
) -> Schedule | None:
    """Parameter shift after `done` steps, for as many of its usual steps as the run `affords`."""
    # A few gentle steps suit trained weights, and would leave random ones untrained.
    start = job.training.start if job.model.weights is None else "twin"
    changes = {"gradient": "parameter-shift", "steps": "auto", "start": start}
    training = job.training.model_copy(update=changes)
    usual = replace(automatic.base_schedule(training, placement, data), ridges=replaced.ridges)
    usual = sized(job, training, placement, data, usual, lambda: weights)
    folds = folds_of(job.execution.mitigation)
    for steps in range(usual.steps, 0, -1):
        schedule = replace(
            usual,
            skipped=done,
            steps=done + steps,
            learning_rates=(0.0,) * done + usual.learning_rates[-steps:],
            evaluations={done + steps: replaced.evaluations[replaced.steps]},
            checks={},
        )
        trainer = Trainer(placement.best.model, data, schedule, job.seed)
        price = sum(quote(placement, trainer, folds, 0).values(), Cost())
        if affords(most_billed(placement.best.device, job.cloud, price, waits(schedule, folds))):
            return schedule
    return None
