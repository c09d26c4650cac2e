"""What is checked before a run begins: its budget, and the time that a simulation would take."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hwqnn.backends.protocol import Cost
from hwqnn.backends.simulated.offline import OfflineDevice
from hwqnn.display import duration
from hwqnn.errors import Argument, InputError
from hwqnn.execution.wallet import Wallet
from hwqnn.prediction.experiment import Experiment
from hwqnn.training.sizes import FEWEST_SHOTS

log = logging.getLogger("hwqnn")

_QUIET_SECONDS = 30  # a user who waits longer should be told why
LONGEST_SIMULATION_SECONDS = 24 * 3600


def approve(experiment: Experiment, wallet: Wallet) -> None:
    """Refuse a run that the wallet cannot pay for, and name settings that it could."""
    wallet.approve(experiment.device, experiment.price, "The run", advice=partial(_advice, experiment))
    backend = experiment.backend
    if not isinstance(backend, OfflineDevice):
        return
    seconds = backend.seconds(experiment.price, copies=len(experiment.placement.copies))
    ways_out = "Lower model.qubits, model.layers, training.steps or training.batch"
    if experiment.job.simulator != "twin":
        ways_out += ", or set simulator: twin"
    if seconds > LONGEST_SIMULATION_SECONDS:
        raise InputError(f"Simulating this run would take roughly {duration(seconds)}. {ways_out}.")
    if seconds > _QUIET_SECONDS:
        log.warning("Simulating this run will take roughly %s. %s.", duration(seconds), ways_out)


def _advice(experiment: Experiment, fits: Callable[[Cost], bool]) -> str:
    advice = "Raise the budget."
    changes: dict[str, Any] = {}
    for field, value in _savings(experiment):
        changes[field] = value
        price = experiment.with_(changes).price
        options = Argument(repr(changes), " ".join(f"--set {name}={to}" for name, to in changes.items()))
        if fits(price):
            return f"Raise the budget, or add {options}, which costs {price}."
        advice = f"Raise the budget: even {options} costs {price}."
    return advice


def _savings(experiment: Experiment) -> Iterator[tuple[str, Any]]:
    """Those that cost the least accuracy first. Each adds to the ones before it."""
    job = experiment.job
    if job.execution.copies != "auto" and job.execution.qubits is None:
        yield "execution.copies", "auto"
    schedule = experiment.rounds.schedule
    if schedule.gradient == "head":
        shots = schedule.shots.mean if schedule.shots else 0
        while (shots := shots // 2) >= max(FEWEST_SHOTS, experiment.device.profile.limits.min_shots):
            yield "training.shots", shots
        rows = schedule.batch
        while rows := rows // 2:
            yield "training.batch", rows
        return
    if job.training.shots != "auto":
        yield "training.shots", "auto"
    if not experiment.problem.trained and experiment.placement.light:
        yield "training.start", "twin"
    steps = schedule.steps
    while steps > 1:
        steps = min(steps // 3, 20) or 1
        yield "training.steps", steps
