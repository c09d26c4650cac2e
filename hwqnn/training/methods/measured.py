"""What the methods share whose gradients the device itself measures."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.training.automatic import base_schedule
from hwqnn.training.gradients import Gradient
from hwqnn.training.loop import Trainer
from hwqnn.training.meter import Exchange, Meter
from hwqnn.training.method import Descent, Method, Position
from hwqnn.training.problem import Problem, Start
from hwqnn.training.schedule import Schedule
from hwqnn.training.sizes import GradientNoise, sized, with_probes

# A pilot is long enough to leave the first plateau, and small enough to cost less than a forecast.
_PILOT_STEPS = {"gauss-newton": 10, "adam": 60, "sgd": 60}
_PILOT_BATCH = 64
_PILOT_MEMBERS = 2


class MeasuredGradient(Method):
    """Each step estimates the gradient of a batch from its counts, and hands it to the optimizer."""

    @classmethod
    def schedule_for(cls, problem: Problem, start: Callable[[], Start]) -> Schedule:
        schedule = base_schedule(problem, cls.name)
        noise = cls.pilot_noise(problem, schedule, start) if problem.training.shots == "auto" else None
        return with_probes(problem, cls, sized(problem, cls, schedule, noise))

    @classmethod
    def pilot_noise(cls, problem: Problem, schedule: Schedule, start: Callable[[], Start]) -> GradientNoise:
        """The gradient's variance, as a short training on the twin measures it."""
        if not problem.placement.light or not schedule.steps:
            return GradientNoise()
        weights, ridge, _ = start()
        batch = len(problem.data.train) if schedule.optimizer == "gauss-newton" else schedule.batch
        pilot = replace(
            schedule.with_ridge(ridge),
            steps=min(schedule.steps, _PILOT_STEPS[schedule.optimizer]),
            batch=min(batch, _PILOT_BATCH),
            evaluations={},
            checks={},
        )
        meter = Meter.on_twin(
            problem.placement, problem.seed, "pilot", methods=problem.mitigation, copies=(0,)
        )
        trainer = Trainer(cls(problem.model, problem.data, pilot, problem.seed))
        history = trainer.train(meter, np.tile(weights, (_PILOT_MEMBERS, 1)))
        names = ("row_power", "centre_noise", "shift_noise")
        return GradientNoise(*(max(1e-9, history.curve(name).mean()) for name in names))

    @abstractmethod
    def gradient(self, at: Position, exchange: Exchange) -> Gradient:
        """From what the step's request measured."""

    def descend(self, meter: Meter, at: Position, exchange: Exchange) -> Descent:
        gradient = self.gradient(at, exchange)
        taken = at.step - self.schedule.skipped
        move, moments = self.optimizer.move(gradient, at.moments, taken, self.learning_rates(at.step))
        return Descent(at.weights - move, moments, self.figures(at, gradient, exchange), exchange)

    def figures(self, at: Position, gradient: Gradient, exchange: Exchange) -> dict[str, Floats]:
        figures = {"batch_loss": gradient.loss, "row_power": gradient.row_power}
        if (shots := exchange.request.shots) is not None:
            figures["centre_noise"] = shots * gradient.centre_noise
            figures["shift_noise"] = shots * gradient.shift_noise
        return figures
