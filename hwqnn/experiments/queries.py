"""Quantum statistical queries on any device (Du, Theorem 3).

See docs/reference/experiments.md.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from qiskit import QuantumCircuit

from hwqnn.arrays import Floats
from hwqnn.backends.cost import Budget, price
from hwqnn.backends.counts import HISTOGRAM_BITS
from hwqnn.backends.options import check_options, suppressing
from hwqnn.backends.protocol import CloudSpec, Cost, Work
from hwqnn.backends.registry import load_device, open_backend
from hwqnn.backends.simulated.offline import SimulatorName
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.errors import InputError
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.keys import model_document
from hwqnn.execution.wallet import Wallet
from hwqnn.job.identity import device_identity
from hwqnn.model.model import Model
from hwqnn.placement.layout import compile_model
from hwqnn.runs import earlier
from hwqnn.storage import digest, locked
from hwqnn.theory.queries import hoeffding_shots
from hwqnn.twin.rate import estimate_rate
from hwqnn.twin.twin import Twin

MAX_SHOTS = 10**8
_MAX_TWIN_QUBITS = 10

# The bit that each of some qubits must read. A query asks for its probability.
Event = Mapping[int, int]


@dataclass(frozen=True, eq=False)
class QueryPlan:
    """One circuit that answers several events from the same shots."""

    compiled: CompiledModel
    outcomes: Floats  # (events, 2^readouts): 1 where an outcome belongs to the event
    rate: float
    shots: int
    cost: Cost
    checked_on_twin: bool  # if not, the shots are right only for global depolarizing noise
    key: str


class Queries:
    """Answers queries through the budget and a journal. Use it in a `with`.

    A cloud device needs a `budget`, which covers all the queries, and a `journal` file, from which
    a query that was already paid for is answered.
    """

    def __init__(
        self,
        device: str,
        budget: Budget | Mapping[str, float] | None = None,
        journal: str | Path | None = None,
        simulator: SimulatorName = "aer",
        seed: int = 0,
        cloud: CloudSpec | None = None,
    ) -> None:
        self._wallet = Wallet(Budget.parse(budget or {}))
        self._simulator = simulator
        self._seed = seed
        self._cloud = cloud or CloudSpec()
        self.device = suppressing(load_device(device, self._cloud), self._cloud)
        check_options(self._cloud, self.device.profile, self.device.name)
        self._wallet.require_budget(self.device)
        if self.device.is_cloud and journal is None:
            raise InputError(
                f"journal is missing. Name a file, so that no shot paid for on {device} is lost."
            )
        with ExitStack() as opening:
            if journal is not None:
                opening.enter_context(locked(Path(journal).parent, name=f".{Path(journal).name}.lock"))
            self._journal = opening.enter_context(Journal(journal))
            self._closing = opening.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    @property
    def spent(self) -> Cost:
        return self._journal.spent()

    def plan(
        self, circuit: QuantumCircuit, events: Sequence[Event], tolerance: float, failure: float
    ) -> QueryPlan:
        """Shots and a price for all `events` to be within `tolerance`, but with probability `failure`."""
        if not (0 < tolerance < 1 and 0 < failure < 1):
            raise InputError(
                f"tolerance and failure are {tolerance} and {failure}; expected each between 0 and 1."
            )
        if not events or not all(event and set(event.values()) <= {0, 1} for event in events):
            raise InputError("Each event must map one or more qubits to 0 or 1, as in {0: 1, 3: 1}.")
        readout = sorted({qubit for event in events for qubit in event})
        if len(readout) > HISTOGRAM_BITS:
            raise InputError(f"The events name {len(readout)} qubits; the limit is {HISTOGRAM_BITS}.")
        compiled = compile_model(Model.from_circuit(circuit, [], [], readout), self.device)
        bits = dict(
            zip(readout, np.arange(2 ** len(readout)) >> np.arange(len(readout))[:, None] & 1, strict=True)
        )
        outcomes = np.array(
            [np.all([bits[q] == bit for q, bit in e.items()], axis=0) for e in events], np.float64
        )
        rate = estimate_rate(compiled, method="product").total
        checked = len(compiled.qubits) <= _MAX_TWIN_QUBITS
        margin = _margin(compiled, outcomes, rate, tolerance) if checked else tolerance * (1 - rate)
        shots = hoeffding_shots(margin, failure / len(events))
        if shots > MAX_SHOTS:
            raise InputError(
                f"tolerance is {tolerance}, which {self.device.name}'s noise (p̃ = {rate:.3f}) puts out of "
                f"reach of {MAX_SHOTS:,} shots. Raise it, or use a shorter circuit or a better device."
            )
        shots = max(int(shots), self.device.profile.limits.min_shots)
        key = self._key(compiled, outcomes.tolist(), tolerance, failure)
        cost = price(self.device, [compiled.native], 1, shots)
        return QueryPlan(compiled, outcomes, rate, shots, cost, checked or not self.device.has_chip, key)

    def answer(self, plan: QueryPlan) -> Floats:
        """Each event's probability, with the depolarizing bias undone."""
        journal = self._journal
        work = Work((plan.compiled.native,), np.zeros((1, 1, 0)), plan.shots)
        if journal.is_complete(plan.key) is None:
            journal.note(plan.key, {"rate": plan.rate})
        else:  # as first sent, whatever a newer calibration would choose
            work = journal.work(plan.key)
        backend = open_backend(plan.compiled, self._simulator, self._seed)
        with Executor(journal, self.device, backend, self._wallet, attempts=self._cloud.attempts) as executor:
            histogram = executor.measure(plan.key, work).histogram[0, 0]
        rate = journal.notes(plan.key)[-1]["rate"]
        frequencies = plan.outcomes @ histogram / histogram.sum()
        return ((frequencies - rate * plan.outcomes.mean(axis=1)) / (1 - rate)).clip(0, 1)

    def ask(
        self, circuit: QuantumCircuit, events: Sequence[Event], tolerance: float, failure: float
    ) -> Floats:
        """`plan`, and then `answer`."""
        return self.answer(self.plan(circuit, events, tolerance, failure))

    def _key(self, compiled: CompiledModel, *question: object) -> str:
        model = model_document(compiled.model)
        paid = earlier.query_key(self.device.name, self._seed, model, *question)
        if self.device.is_cloud and self._journal.is_complete(paid) is not None:
            return paid
        source = (
            [self.device.name] if self.device.is_cloud else [device_identity(self.device), self._simulator]
        )
        document = {"source": source, "seed": self._seed, "model": model, "question": question}
        return f"query-{digest(document)[:24]}"


def _margin(compiled: CompiledModel, outcomes: Floats, rate: float, tolerance: float) -> float:
    """How far a frequency may stray from the twin's before an answer is off by the tolerance.

    It is τ(1 − p̃) under global depolarizing noise; other noise uses some of it up. The twin sets
    only the number of shots, never an answer.
    """
    ideal, noisy = (
        outcomes @ Twin(compiled, rate=fixed).distribution(np.zeros((1, 0)))[0] for fixed in (0.0, None)
    )
    bias = noisy - (1 - rate) * ideal - rate * outcomes.mean(axis=1)
    # Answers are clipped, so one near 0 cannot be too low, nor one near 1 too high.
    harmful = np.maximum(np.where(ideal + tolerance <= 1, bias, 0), np.where(ideal >= tolerance, -bias, 0))
    return float(tolerance * (1 - rate) - harmful.max())
