"""Measures a placed model outside a training run: for new rows, and for PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Cost, Work
from hwqnn.backends.registry import is_cloud
from hwqnn.devices import snapshot
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.keys import circuit_document, measurement_key, model_document
from hwqnn.execution.wallet import MEASUREMENTS, Wallet
from hwqnn.job.identity import cloud_identity, cloud_name, device_identity, same_device, spellings
from hwqnn.job.job import Job
from hwqnn.model.model import Model
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment, place
from hwqnn.records.saved import StoredPlacement
from hwqnn.runs import earlier
from hwqnn.storage import JOURNAL, digest
from hwqnn.training.evaluators import DeviceEvaluator, Reading, Request, table_rows
from hwqnn.training.groups import Groups, alone
from hwqnn.training.meter import Meter, Mitigation
from hwqnn.training.tally import Tally

_NO_SHIFTS = np.empty(0, dtype=np.int64)
_CALL = "call-"  # starts the key of a measurement that has turns


@dataclass
class Turns:
    """What a caller has measured so far, so that the same angles again get fresh shots.

    Each measurement is counted by itself. One call more or less then leaves the keys of all others alone.
    """

    taken: dict[str, int] = field(default_factory=dict)
    replayed: int = 0  # the last turn that was found under a key of an earlier release


class Station:
    """A model on a device, under a job's simulator, mitigation and budget.

    With a `folder`, counts are journalled there, and a measurement that is asked for again is not paid for
    again. Without a `placement` that still works, the model is compiled afresh.
    """

    def __init__(
        self, model: Model, device: Device, job: Job, folder: Path | None, placement: Placement | None = None
    ) -> None:
        self.model = model
        self.device = device
        self.job = job
        self.wallet = Wallet(job.budget, folder.resolve() if folder else None)
        self._spent = Cost()  # without a folder
        self.placement = placement if placement and placement.works_on(device) else self._place()
        self._placed = Experiment(job, placement=self.placement)

    @property
    def spent(self) -> Cost:
        return self.wallet.committed() + self._spent

    def price(self, rows: int, shots: int, shifts: int = 0) -> Cost:
        table = table_rows(rows, len(self.placement.copies), pairs=shifts)
        return self._placed.pricing.measurement(table, shots)

    def read(
        self,
        angles: Floats,
        shots: int | None,
        shifts: Ints = _NO_SHIFTS,
        turns: Turns | None = None,
        stream: str = "",
    ) -> Reading:
        """Outputs at (rows, slots) angles, and differences at ±π/2 for the slots in `shifts`.

        Without `shots` they are exact, from the best copy's twin. With `turns`, every call has fresh shots,
        and each `stream` is counted apart. A call that fails takes no turn, so its repeat carries it on.
        """
        placement = self.placement
        rows = len(angles)
        copies = placement.everywhere if shots else (0,)
        counts = np.array([shots]) if shots else None
        groups = Groups.of(placement.best.model, alone(shifts.tolist()))
        pairs = np.tile(np.arange(len(groups)), (rows, 1))
        request = Request(angles[None], np.resize(copies, rows), pairs, counts, copies, groups=groups)
        if placement.corrections is not None:
            request = replace(request, angles=request.angles - placement.corrections[request.copy])
        if shots is None:
            return self._exact(request)
        price = self.price(rows, shots, len(shifts))
        key = measurement_key(self._source, placement.circuits, angles, shifts.tolist(), shots, 0)
        series = digest([key, stream])[:24]
        if turns:
            key = f"{_CALL}{series}-{turns.taken.get(series, 0)}"
        mitigation = Mitigation.of(self.job.execution.mitigation, placement.copies, placement.rates)
        with self._journal(price) as journal:
            replayed, key = self._earlier(journal, angles, shifts, shots, turns) or (0, key)
            with self._executor(journal, key, price, f"Measuring {rows:,} rows") as executor:
                evaluator = DeviceEvaluator(placement.circuit, executor.measure)
                meter = Meter(evaluator, copies, Tally.of(placement.best.model), mitigation)
                reading = meter.read(key, request).mitigated
        if turns:
            turns.taken[series] = turns.taken.get(series, 0) + 1
            turns.replayed = max(turns.replayed, replayed)
        return reading

    def measure(self, work: Work, turn: int = 0) -> Counts:
        """The raw counts of `work`, which runs on every copy."""
        key = measurement_key(self._source, work.copies, work.angles, [], work.shots, turn)
        price = self._placed.pricing.probe(len(work.angles), work.shots)
        with self._journal(price) as journal, self._executor(journal, key, price, "The probe") as executor:
            return executor.measure(key, work)

    @cached_property
    def earlier_spelling(self) -> str | None:
        """If the folder began to measure this model under an earlier release: how it spelt the device."""
        if not (self._path and self._path.is_file()):
            return None
        with Journal(self._path, writable=False) as journal:
            noted = {note["of"] for note in journal.notes("placement")}
        return next((spelling for name, spelling in self._earlier_names.items() if name in noted), None)

    def _executor(self, journal: Journal, key: str, price: Cost, what: str) -> Executor:
        """Once the budget has approved the measurement `key`, or the journal has it."""
        if journal.is_complete(key) is None:
            self.wallet.approve(self.device, price, what, earlier=self.spent)
        return self._placed.executor(journal, self.wallet)

    def _exact(self, request: Request) -> Reading:
        """With the simulated device's hidden errors, which the weights have learnt to cancel."""
        job = self.job
        if self.device.is_cloud:
            raise InputError(f"{job.device} is a real device, which needs a number of shots. Give one.")
        offsets = job.mismatch.offsets(self.model, self.placement.best.qubits, job.seed)
        meter = Meter.on_twin(self._placed.hidden, job.seed, "exact", methods=job.execution.mitigation)
        return meter.read("", replace(request, angles=request.angles + offsets)).mitigated

    def _earlier(
        self, journal: Journal, angles: Floats, shifts: Ints, shots: int, turns: Turns | None
    ) -> tuple[int, str] | None:
        """The next turn at which an earlier format began this measurement, and its key."""
        if turns is None:
            numbers = range(1)
        elif self.earlier_spelling:
            kept = sum(not key.startswith(_CALL) for key in journal.complete_keys())
            numbers = earlier.turns_after(turns.replayed, kept)
        else:
            return None
        circuits = [circuit_document(circuit) for circuit in self.placement.circuits]
        names = spellings(self.job.device) if self.device.is_cloud else []
        keys = earlier.measurement_keys(
            names, self._source, circuits, angles, shifts.tolist(), shots, numbers
        )
        return next(((turn, key) for turn, key in keys if journal.is_complete(key) is not None), None)

    @cached_property
    def _source(self) -> dict[str, Any]:
        """All else that decides the counts."""
        corrections = self.placement.corrections
        source = {"corrections": None if corrections is None else corrections.round(7).tolist()}
        if self.device.is_cloud:
            return source | {"device": self.device.profile.name, "cloud": cloud_identity(self.job)}
        simulation = self.job.model_dump(mode="json", include={"simulator", "seed"}) | {
            "mismatch": self.job.given_mismatch
        }
        return source | simulation | {"device": device_identity(self.device)}

    @property
    def _path(self) -> Path | None:
        return self.wallet.folder / MEASUREMENTS / JOURNAL if self.wallet.folder else None

    @contextmanager
    def _journal(self, price: Cost) -> Iterator[Journal]:
        """Held against other spenders, for work at this price."""
        self.wallet.require_budget(self.device, price)
        self.wallet.require_folder(self.device.name, self.device.is_cloud)
        path = self._path
        with self.wallet.held(), Journal(path) as journal:
            if path:
                self._introduce(journal)
            yield journal
            if path is None:
                self._spent += journal.spent()

    def _introduce(self, journal: Journal) -> None:
        """Note the job, by which `status` and `cancel` reach the device, and the placement."""
        noted = journal.notes("job")
        if noted and not same_device(noted[-1]["device"], self.job.device) and journal.ledger.open():
            raise InputError(
                f"{self.wallet.folder} has jobs waiting on {noted[-1]['device']}. Collect or cancel them, "
                "or choose another folder."
            )
        if self.device.is_cloud and noted[-1:] != [self.job.document()]:
            journal.note("job", self.job.document())
        if self.placement.circuits not in [placement.circuits for placement in self._noted(journal)]:
            note = {"of": self._name, "placement": StoredPlacement.of(self.placement).document()}
            if self.device.is_cloud and self.device.has_chip and self.job.execution.mitigation:
                # Mitigated by another day's figures, the same counts would lead a training elsewhere.
                note["calibration"] = snapshot.to_document(self.device.calibration)
            journal.note("placement", note)

    @cached_property
    def _name(self) -> str:
        """What decides the placement."""
        execution = self.job.execution.model_dump(
            mode="json", include={"copies", "qubits", "exclude", "mitigation"}
        )
        device = cloud_name(self.job.device) if is_cloud(self.job.device) else self.job.device
        return "placement-" + digest([device, execution, model_document(self.model)])

    @cached_property
    def _earlier_names(self) -> dict[str, str]:
        return earlier.placement_names(self.job, self.model)

    def _noted(self, journal: Journal) -> list[Placement]:
        notes = journal.notes("placement")
        placements = []
        for note in (
            note for name in (*self._earlier_names, self._name) for note in notes if note["of"] == name
        ):
            stored = StoredPlacement.checked(note["placement"], journal.path)
            device = self.device
            if "calibration" in note:
                device = replace(device, calibration=snapshot.from_document(note["calibration"]))
            if stored.fits(self.model):
                placements.append(stored.placement(self.model, device))
        return placements

    def _place(self) -> Placement:
        """On a cloud device, where the journal had it: a new calibration could move it, and lose counts."""
        if self.device.is_cloud and self._path and self._path.is_file():
            with Journal(self._path, writable=False) as journal:
                for placement in self._noted(journal):
                    if placement.works_on(self.device):
                        return placement
        return place(self.job, self.model, self.device)
