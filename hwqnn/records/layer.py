"""What a PyTorch layer notes in its folder's journal, and how its counts compared with the twin."""

from typing import Any, Literal, Self

from hwqnn.backends.protocol import Cost
from hwqnn.devices import snapshot
from hwqnn.execution.journal.journal import Journal
from hwqnn.model import storage as model_storage
from hwqnn.placement.placement import Placement
from hwqnn.records.provenance import LayerDesign, Provenance
from hwqnn.records.record import Interval, Record
from hwqnn.records.saved import StoredDevice, StoredPlacement
from hwqnn.storage import damaged

CallPurpose = Literal["step", "gradient", "evaluation"]


class StoredLayer(Record):
    name: str
    twin: str  # layers that share this name share their device and their placement
    design: LayerDesign
    model: dict[str, Any]
    device: StoredDevice
    calibration: dict[str, Any] | None  # None without a chip
    placement: StoredPlacement

    @classmethod
    def of(cls, name: str, twin: str, design: LayerDesign, placement: Placement) -> Self:
        device = placement.best.device
        return cls(
            name=name,
            twin=twin,
            design=design,
            model=model_storage.to_document(placement.best.model),
            device=StoredDevice.of(device),
            calibration=snapshot.to_document(device.calibration) if device.has_chip else None,
            placement=StoredPlacement.of(placement),
        )

    @classmethod
    def noted(cls, journal: Journal) -> list[Self]:
        return [cls.checked(note, journal.path) for note in journal.notes("layer")]

    def believed(self) -> Placement:
        """On the device as it was believed to be when the layer first measured."""
        model = model_storage.from_document(self.model)
        device = self.device.device(snapshot.from_document(self.calibration) if self.calibration else None)
        placement = self.placement.placement(model, device) if self.placement.fits(model) else None
        if not (placement and placement.works_on(device)):
            raise damaged("The journal", "a layer's circuits do not fit its model or its calibration")
        return placement


class Call(Record):
    """One measurement. Each names the call before it, so that one `mark` stands for a whole history."""

    mark: int
    after: int  # the mark of the call before, or 0
    layer: str
    key: str
    series: str  # what calls with the same angles share
    turn: int  # how many of those came before
    replayed: int  # the last turn that was found under a key of an earlier release
    purpose: CallPurpose
    rows: int
    quote: Cost

    @classmethod
    def noted(cls, journal: Journal) -> list[Self]:
        return [cls.checked(note, journal.path) for note in journal.notes("call")]

    @classmethod
    def distinct(cls, journal: Journal) -> list[Self]:
        """The call that paid for each measurement, and none that replayed it."""
        first: dict[str, Self] = {}
        for call in cls.noted(journal):
            first.setdefault(call.key, call)
        return list(first.values())


class Usage(Record):
    calls: int
    rows: int
    quote: Cost
    spent: Cost


class Agreement(Record):
    """Of each measured qubit's P(1), before any mitigation. Errors are RMS values, less shot noise."""

    values: int  # how many were compared
    shot_noise: float
    twin_error: float
    ideal_error: float  # from the noiseless circuit
    missed: bool  # whether the twin was surely too far off to give gradients
    calls: list[int]  # the places of the calls that were compared, from 1
    twin_errors: list[float]  # in each of them
    points: list[tuple[float, float]]  # some of the twin's values, each with the measured one


class LayerRecord(Record):
    design: LayerDesign
    provenance: Provenance
    patches: list[list[int]]  # the qubits of each copy
    usage: dict[CallPurpose, Usage]
    agreement: Agreement | None  # None where no twin can simulate the circuit
    rate: float  # as it was believed to be
    fitted_rate: Interval
    angle_error: float | None  # RMS, in radians; None when none was detected

    @property
    def simulated(self) -> bool:
        return self.design.simulated
