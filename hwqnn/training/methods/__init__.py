"""The ways of training, and the choice among them."""

from collections.abc import Callable

from hwqnn.data.dataset import Dataset
from hwqnn.errors import InputError
from hwqnn.model.model import Model
from hwqnn.training.loop import Trainer
from hwqnn.training.method import Method
from hwqnn.training.methods.alternating import Alternating
from hwqnn.training.methods.head import HeadAlone
from hwqnn.training.methods.shift import ParameterShift
from hwqnn.training.methods.spsa import Spsa
from hwqnn.training.methods.twin_rounds import TwinRounds
from hwqnn.training.problem import Problem, Start
from hwqnn.training.schedule import Schedule

_BY_GRADIENT: dict[str, type[Method]] = {
    method.name: method for method in (ParameterShift, Spsa, TwinRounds, HeadAlone)
}


def method_for(problem: Problem) -> type[Method]:
    """The one that the job names. Otherwise the twin fine-tunes trained weights, where it is quick enough."""
    training, light = problem.training, problem.placement.light
    model = problem.model
    only_a_head = model.head.weights and not model.weight_parameters
    only_scores = training.steps == 0 and (problem.trained or training.trains != "head")
    if (training.trains == "head" or only_a_head) and not only_scores:
        return HeadAlone
    undecided = training.optimizer == training.learning_rate == "auto"
    if training.optimizer == "alternating" or (
        undecided and model.is_wide and Alternating.suits(training, model)
    ):
        return Alternating
    if training.gradient == "auto":
        measures = training.shots != "exact" and training.steps != 0
        return TwinRounds if problem.trained and measures and light else ParameterShift
    if training.gradient == "twin" and not light:
        raise InputError(
            "training.gradient is twin, but the model is too wide or too deep to simulate at every step. "
            "Use parameter-shift, or lower model.qubits or model.layers."
        )
    return _BY_GRADIENT[training.gradient]


def method_of(schedule: Schedule) -> type[Method]:
    """The one that made the schedule."""
    return Alternating if schedule.optimizer == "alternating" else _BY_GRADIENT[schedule.gradient]


def schedule_for(problem: Problem, start: Callable[[], Start]) -> Schedule:
    """Every `auto` of the problem decided, by the method that suits it."""
    method = method_for(problem)
    return problem.pricing.with_sharing(method.rounds_for(problem, method.schedule_for(problem, start)))


def trainer_for(model: Model, data: Dataset, schedule: Schedule, seed: int, probe_rows: int = 0) -> Trainer:
    return Trainer(method_of(schedule)(model, data, schedule, seed), probe_rows)
