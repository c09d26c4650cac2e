"""Steps whose gradients come from the learned twin, while the device measures only outputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from hwqnn.arrays import Floats, Ints
from hwqnn.training.automatic import base_schedule
from hwqnn.training.evaluators import Estimate, Evaluator, Request, table_rows
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Descent, Method, Position
from hwqnn.training.methods.shift import ParameterShift
from hwqnn.training.pricing import effort
from hwqnn.training.problem import Problem, Start
from hwqnn.training.schedule import Schedule, ShotRule
from hwqnn.training.sizes import MOST_SHOTS, filled_shots, probe_shots

# `benchmarks.frugal recovery` shows that these win back what errors in the angles cost.
ROUNDS_WHEN_TRAINED = 2
ROUNDS_FROM_RANDOM = 6
MEASURED_ROWS = 256
_SHOTS = 64
_PROBE_SHARE = 0.3  # of the rest of the price: the twin learns most from the probe
FREE_STEPS = {"gauss-newton": 5, "adam": 40, "sgd": 40}  # on the twin, for each one on the device
MOST_ROWS = 1024  # of the training rows, in one step on the twin
# The RMS error of an output, beyond shot noise, past which a twin has failed to predict a device.
# Twins that were learned from real devices' counts leave 0.02 to 0.04.
MOST_MISS = 0.07
_SURE = 0.99865  # three standard errors in a large batch, and more by Student's t in a small one
TRUST_RADIUS = 0.6  # the most that a step may turn the gate angles, as an RMS in radians


class TwinRounds(Method):
    """Measures a batch's outputs, and descends on the learned twin plus what it got wrong about them."""

    name = "twin"
    step_name = "outputs"
    learns_each_step = True
    fallback = ParameterShift
    circuits_per_row = 1

    @classmethod
    def schedule_for(cls, problem: Problem, start: Callable[[], Start]) -> Schedule:
        """A few rounds of outputs, and one probe before them."""
        training = problem.training
        if training.steps == "auto":
            problem = problem.decided(steps=ROUNDS_WHEN_TRAINED if problem.trained else ROUNDS_FROM_RANDOM)
        if training.batch == "auto":
            problem = problem.decided(batch=MEASURED_ROWS)
        schedule = base_schedule(problem, cls.name)
        if training.shots == "auto":
            fewest = max(_SHOTS, problem.placement.best.device.profile.limits.min_shots)
            shots = filled_shots(problem, cls.step_rows(schedule, problem.copies), fewest, MOST_SHOTS)
            schedule = replace(schedule, shots=ShotRule(shots, shots, shots))
            if training.evaluation_shots == "auto":
                interim = {step: fewest for step in schedule.evaluations if step < schedule.steps}
                schedule = replace(schedule, evaluations={**schedule.evaluations, **interim})
        if not problem.probe_rows:
            return schedule
        price = problem.pricing.total(cls.rounds_for(problem, schedule))
        return replace(schedule, probes={0: probe_shots(problem, _PROBE_SHARE * effort(price))})

    @classmethod
    def step_rows(cls, schedule: Schedule, copies: int) -> int:
        return table_rows(schedule.batch, copies)

    @property
    def rows_drawn(self) -> int:
        return max(self.schedule.batch, min(len(self.data.train), MOST_ROWS))

    def twin_passes(self, gradient: int) -> int:
        return self.schedule.steps * self.rows_drawn * (2 + FREE_STEPS[self.schedule.optimizer] * gradient)

    def request(self, meter: Meter, at: Position, shots: Ints | None) -> Request:
        """The first of the rows that were drawn."""
        measured = self.schedule.batch
        angles = self.model.angle_map(at.weights, at.batch.rows[:measured])
        copy = meter.deal(len(at.batch), at.step)[:measured]
        return meter.unshifted(angles, copy, shots, at.step / self.schedule.steps)

    def descend(self, meter: Meter, at: Position, exchange: Exchange) -> Descent:
        pool, measured = at.batch, self.schedule.batch
        losses = self.objective.row_losses(at.weights, exchange.mitigated.output, pool.targets[:measured])
        if pool.weights is not None:
            losses = losses * pool.weights[:measured]
        figures = {"batch_loss": losses.mean(axis=1)}

        def on(twin: Evaluator) -> Meter:
            return Meter(twin, meter.copies, meter.tally, meter.mitigation)

        twins = meter.twins(exchange.key)
        if twins.before is not None:
            expected = on(twins.before).read("", replace(exchange.request, shots=None)).raw
            figures["twin_miss"] = sure_miss(exchange.raw.output, expected.output.mean)
        angles = self.model.angle_map(at.weights, pool.rows)
        everywhere = meter.unshifted(angles, meter.deal(len(pool), at.step), None, 0.0)
        fitted = on(twins.after).read("", everywhere).mitigated
        correction = _correction(exchange.mitigated.output, fitted.output.mean)

        moved = self._free_steps(on(twins.corrected), at, correction)
        turned = (self.model.angle_map(moved.weights, pool.rows) - angles)[..., self.slots]
        trusted = TRUST_RADIUS / np.maximum(np.sqrt((turned**2).mean(axis=(1, 2))), TRUST_RADIUS)
        weights = at.weights + trusted[:, None] * (moved.weights - at.weights)
        return Descent(weights, moved.moments, figures, exchange)

    @cached_property
    def _shift(self) -> ParameterShift:
        return ParameterShift(self.model, self.data, self.schedule, self.seed)

    def _free_steps(self, twin: Meter, at: Position, correction: Floats) -> Position:
        """On the `twin`, whose outputs get the `correction`, at a learning rate that falls to nothing."""
        count, rates = FREE_STEPS[self.schedule.optimizer], self.learning_rates(at.step)
        at = at._replace(moments=np.zeros_like(at.moments))
        for done in range(count):
            gradient = self._shift.gradient(
                at, twin.read("", self._shift.request(twin, at, None)), correction
            )
            move, moments = self.optimizer.move(gradient, at.moments, done + 1, (1 - done / count) * rates)
            at = at._replace(weights=at.weights - move, moments=moments)
        return at


def sure_miss(measured: Estimate, expected: Floats) -> Floats:
    """The RMS error that surely is not shot noise, for each member."""
    excess = ((measured.mean - expected) ** 2 - np.nan_to_num(measured.variance, nan=0.25)).reshape(
        len(expected), -1
    )
    count = excess.shape[1]
    if count == 1:  # one output has no scatter to be judged by
        return np.zeros(len(excess))
    least = excess.mean(axis=1) - stdtrit(count - 1, _SURE) * excess.std(axis=1, ddof=1) / np.sqrt(count)
    return np.sqrt(least.clip(0))


def _correction(measured: Estimate, twin: Floats) -> Floats:
    """What to add to the twin's outputs (members, rows, readouts), of which the first were measured.

    Every row gets the residuals' line against the output, and a measured row what is left of its own.
    Each part is shrunk by the share of it that shot noise explains.
    """
    rows = measured.mean.shape[1]
    residuals = measured.mean - twin[:, :rows]
    noise = np.nan_to_num(measured.variance, nan=0.25).mean(axis=1, keepdims=True)

    def share(part: Floats, freedom: float) -> Floats:
        power = (part[:, :rows] ** 2).sum(axis=1, keepdims=True)
        return (1 - freedom * noise / np.maximum(power, 1e-30)).clip(0)

    centred = twin - twin[:, :rows].mean(axis=1, keepdims=True)
    reach = np.maximum((centred[:, :rows] ** 2).sum(axis=1, keepdims=True), 1e-9)
    tilt = (residuals * centred[:, :rows]).sum(axis=1, keepdims=True) / reach
    line = residuals.mean(axis=1, keepdims=True) + tilt * centred
    own = residuals - line[:, :rows]
    correction = share(line, 2) * line
    correction[:, :rows] += share(own, rows) * own
    return correction
