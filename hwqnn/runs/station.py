"""Measures a placed model outside a training run: for new rows, and for PyTorch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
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
from hwqnn.training.evaluators import DeviceEvaluator, Misturned, Reading, Request, table_rows
from hwqnn.training.meter import Exchange, Meter, Mitigation
from hwqnn.training.pricing import Pricing
from hwqnn.training.tally import Tally


class Station:
    """A model on a device, under a job's simulator, mitigation and budget.

    With a `folder`, counts are journalled there, and a measurement that is asked for again is not paid for
    again. Without a `placement` that still works, the model is compiled afresh, unless it `stays`: then it
    keeps qubits that have died, so it finds their counts, and pauses before it sends them anything.
    """

    def __init__(
        self,
        model: Model,
        device: Device,
        job: Job,
        folder: Path | None,
        placement: Placement | None = None,
        *,
        stays: bool = False,
    ) -> None:
        self.model = model
        self.device = device
        self.job = job
        self.wallet = Wallet(job.budget, folder.resolve() if folder else None)
        self._spent = Cost()  # without a folder
        self.placement = (
            placement if placement and (stays or placement.works_on(device)) else self._place(stays)
        )
        self.placed = Experiment(job, placement=self.placement)

    @property
    def spent(self) -> Cost:
        return self.wallet.committed() + self._spent

    @property
    def pricing(self) -> Pricing:
        return self.placed.pricing

    def price(self, rows: int, shots: int) -> Cost:
        return self.pricing.measurement(table_rows(rows, len(self.placement.copies)), shots)

    def read(self, angles: Floats, shots: int | None) -> Reading:
        """Outputs at (rows, slots) angles. Without `shots` they are exact, from the best copy's twin."""
        station = self._for(angles, shots) if shots and self.device.is_cloud else self
        return station._read(angles, shots)

    def _read(self, angles: Floats, shots: int | None) -> Reading:
        counts = np.array([shots]) if shots else None

        def ask(meter: Meter) -> Request:
            request = meter.unshifted(angles[None], meter.deal(len(angles)), counts, 0.0)
            if self.placement.corrections is None:
                return request
            return replace(request, angles=request.angles - self.placement.corrections[request.copy])

        if shots is None:
            exact = self.exact
            return exact.read("", ask(exact)).mitigated
        price = self.price(len(angles), shots)
        with self.journal(price) as journal:
            paid = self.earlier_key(journal, angles, [], shots, range(1))
            key = paid[1] if paid else self.key(angles, [], shots)
            return self.exchange(journal, key, price, f"Measuring {len(angles):,} rows", ask).mitigated

    def key(self, angles: Floats, shifts: list[int], shots: int) -> str:
        return measurement_key(self._source, self.placement.circuits, angles, shifts, shots, 0)

    def exchange(
        self, journal: Journal, key: str, price: Cost, what: str, ask: Callable[[Meter], Request]
    ) -> Exchange:
        """Measure on every copy what `ask` requests. `what` names it, if the budget refuses its `price`."""
        placement = self.placement
        with self._executor(journal, key, price, what) as executor:
            evaluator = DeviceEvaluator(placement.circuit, executor.measure)
            meter = Meter(evaluator, placement.everywhere, Tally.of(placement.best.model), self._mitigation)
            return meter.read(key, ask(meter))

    def measure(self, work: Work, turn: int = 0) -> Counts:
        """The raw counts of `work`, which runs on every copy."""
        key = measurement_key(self._source, work.copies, work.angles, [], work.shots, turn)
        price = self.pricing.probe(len(work.angles), work.shots)
        with self.journal(price) as journal, self._executor(journal, key, price, "The probe") as executor:
            return executor.measure(key, work)

    @property
    def exact(self) -> Meter:
        """The best copy's twin, with the simulated device's hidden errors, which weights learn to cancel."""
        job = self.job
        if self.device.is_cloud:
            raise InputError(f"{job.device} is a real device, which needs a number of shots. Give one.")
        offsets = job.mismatch.offsets(self.model, self.placement.best.qubits, job.seed)
        meter = Meter.on_twin(self.placed.hidden, job.seed, methods=job.execution.mitigation, copies=(0,))
        return replace(meter, evaluator=Misturned(meter.evaluator, offsets[None, None]))

    @cached_property
    def earlier_spelling(self) -> str | None:
        """If the folder began to measure this model under an earlier release: how it spelt the device."""
        with measurements_in(self.wallet.folder) as journal:
            noted = {note["of"] for note in journal.notes("placement")}
        return next((spelling for name, spelling in self._earlier_names.items() if name in noted), None)

    def earlier_key(
        self, journal: Journal, angles: Floats, shifts: list[int], shots: int, turns: range
    ) -> tuple[int, str] | None:
        """The first of the `turns` at which an earlier format began this measurement, and its key."""
        circuits = [circuit_document(circuit) for circuit in self.placement.circuits]
        names = spellings(self.job.device) if self.device.is_cloud else []
        keys = earlier.measurement_keys(names, self._source, circuits, angles, shifts, shots, turns)
        return next(((turn, key) for turn, key in keys if journal.is_complete(key) is not None), None)

    @cached_property
    def _mitigation(self) -> Mitigation:
        return Mitigation.of(self.job.execution.mitigation, self.placement.copies, self.placement.rates)

    def _executor(self, journal: Journal, key: str, price: Cost, what: str) -> Executor:
        """Once the budget has approved the measurement `key`, or the journal has it."""
        if journal.is_complete(key) is None:
            self.wallet.approve(self.device, price, what, earlier=self.spent)
        return self.placed.executor(journal, self.wallet)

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
    def journal(self, price: Cost) -> Iterator[Journal]:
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
            if self.device.is_cloud and self.device.has_chip:
                # Another day's figures may lack these qubits, or mitigate the same counts otherwise.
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
        # Earlier formats kept no calibration, without which a dead part cannot even be priced.
        return [placement for placement in placements if placement.works_on(placement.best.device)]

    def _for(self, angles: Floats, shots: int) -> "Station":
        """This one, unless the folder sent the measurement only to other qubits, as before one died."""
        with measurements_in(self.wallet.folder) as journal:
            others = (
                Station(self.model, self.device, self.job, self.wallet.folder, placement, stays=True)
                for placement in self._noted(journal)
            )
            for station in chain([self], others):
                paid = station.earlier_key(journal, angles, [], shots, range(1))
                if paid or journal.ledger.of(station.key(angles, [], shots)):
                    station.wallet = self.wallet
                    return station
        return self

    def _place(self, stays: bool) -> Placement:
        """On a cloud device, where the journal had it: a new calibration could move it, and lose counts."""
        with measurements_in(self.wallet.folder if self.device.is_cloud else None) as journal:
            noted = self._noted(journal)
        for placement in noted:
            if placement.works_on(self.device):
                return placement
        if not noted:
            return place(self.job, self.model, self.device)
        if not stays:
            with suppress(InputError):  # with no room elsewhere, what was paid for can still be read
                return place(self.job, self.model, self.device)
        return noted[-1]


def measurements_in(folder: Path | None) -> Journal:
    """The journal of what was measured there outside a training, for reading; or else an empty one."""
    if folder and (path := folder / MEASUREMENTS / JOURNAL).is_file():
        return Journal(path, writable=False)
    return Journal()
