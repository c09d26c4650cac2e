"""A trained model: its predictions for new rows, with their shot noise, and its files.

See docs/reference/runs.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hwqnn.arrays import Floats
from hwqnn.backends.cost import Budget
from hwqnn.backends.options import SUPPRESSING, check_options
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import is_cloud, load_device
from hwqnn.data.files import frame_table
from hwqnn.data.label_column import known_labels
from hwqnn.data.labels import Decoder
from hwqnn.data.table import Table
from hwqnn.devices import snapshot
from hwqnn.devices.device import Device
from hwqnn.devices.noise import CALIBRATED
from hwqnn.devices.profile import Profile, profile_for
from hwqnn.display import Summarized, aligned
from hwqnn.errors import InputError
from hwqnn.execution.journal.keys import array_digest, model_document
from hwqnn.job.identity import cloud_identity, cloud_name, same_device, spellings
from hwqnn.job.job import DeviceSource, Job, job_on
from hwqnn.model import storage as model_storage
from hwqnn.model.model import Model
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment, device_for
from hwqnn.records.saved import Home, SavedModel, StoredDevice, StoredPlacement
from hwqnn.records.scores import Metrics
from hwqnn.runs import earlier
from hwqnn.runs.export import exported, prediction_columns
from hwqnn.runs.settings import check_measuring, without_session
from hwqnn.runs.station import Station
from hwqnn.storage import check_writable, damaged, digest, is_file, read_document, write_file
from hwqnn.training.evaluators import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_SHOTS = 1024
MAX_BYTES = 100_000_000
Shots = int | Literal["exact"]
_KEPT: dict[str, Any] = dict.fromkeys(("simulator", "seed"), True) | {"execution": {"mitigation"}}


class NewRows(NamedTuple):
    """Rows that have been checked, and turned into the model's features."""

    table: Table
    features: Floats
    notes: list[str]


Rows = ArrayLike | str | Path | Table | NewRows


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel(Summarized):
    """A circuit with its trained weights, its preprocessing and its labels, ready to measure on a device.

    Get one from `hwqnn.load_model` or `Run.model`. `rows` are always in the training table's own columns:
    a data frame, an array or a data file.

    Example:
        >>> import hwqnn
        >>> job = {"device": "fake_manila", "simulator": "twin", "data": "iris", "training": {"steps": 2}}
        >>> model = hwqnn.run(job, folder="runs/iris").model
        >>> model.predict([[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]).shape
        (2,)
    """

    saved: SavedModel
    model: Model
    job: Job  # how it is measured
    device: Device | None = None  # where that is at hand, and not just named by the job
    folder: Path | None = None  # keeps the counts
    source: Path | None = None  # where it was loaded from
    moved: bool = False  # off the qubits that it trained on

    @classmethod
    def of(
        cls, experiment: Experiment, placement: Placement, weights: Floats, source: Path | None
    ) -> "TrainedModel":
        """After a training. It keeps the job's account, but never its budget."""
        job = experiment.job
        device = experiment.device
        home = None
        suppressed = {"cloud": cloud_identity(job)} if device.suppression else {}
        if not device.is_cloud:
            calibration = snapshot.to_document(device.calibration) if device.has_chip else None
            home = Home(device=StoredDevice.of(device), calibration=calibration)
        saved = SavedModel(
            device=job.device if device.is_cloud else device.name,
            simulated=not device.is_qpu,
            settings=job.model_dump(mode="json", include=_KEPT)
            | job.profile_overrides
            | suppressed
            | {
                "mismatch": job.given_mismatch,
                "noise": "calibrated" if device.noise == CALIBRATED else "typical",
            },
            weights=tuple(weights.tolist()),
            labels=experiment.data.labels,
            preprocessing=experiment.data.preprocessing,
            circuit=model_storage.to_document(experiment.model),
            placement=StoredPlacement.of(placement),
            home=home,
        )
        measuring, device_at_hand = _at_home(saved)
        measuring = without_session(measuring.with_({"cloud": job.cloud}))
        return cls(saved, experiment.model, measuring, device_at_hand, source=source)

    @classmethod
    def read(cls, path: Path) -> "TrainedModel":
        """From a file that `save` wrote."""
        if (
            not is_file(path)
            or path.stat().st_size > MAX_BYTES
            or read_document(path).get("format") != "hwqnn model"
        ):
            raise InputError(
                f"{path} is not a saved model. Give a run folder, or a file from `hwqnn export`."
            )
        saved = SavedModel.read("model", path)
        try:
            model = model_storage.from_document(saved.circuit)
            job, device = _at_home(saved)
        except InputError as error:
            raise damaged(path, error) from None
        if not saved.fits(model):
            raise damaged(path, "its circuit does not fit its weights, columns or labels")
        return cls(saved, model, job, device, source=path)

    @property
    def weights(self) -> Floats:
        """The trained weights, of shape (weights,)."""
        return np.array(self.saved.weights)

    @property
    def decoder(self) -> Decoder:
        """Turns the circuit's outputs into classes, probabilities or values."""
        return Decoder(self.saved.labels, self.model.head)

    def on(
        self,
        device: DeviceSource | None = None,
        *,
        budget: float | Mapping[str, float] | Budget | None = None,
        folder: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> "TrainedModel":
        """The same model on another device, or under other settings.

        Args:
            device: Where to measure. Anywhere but on its own device, the model is compiled afresh.
            budget: Dollars, or a mapping. A cloud device needs one, and it covers all that is in `folder`.
            folder: Keeps the counts, so that no row is paid for twice. A cloud device needs one.
            settings: Fields of a job by their dotted names, such as `{"execution.mitigation": ["rescale"]}`.
        """
        changes = dict(settings or {})
        check_measuring(changes)
        if budget is not None:
            if any(field.partition(".")[0] == "budget" for field in changes):
                raise InputError("budget is given both by itself and in settings. Remove one.")
            changes["budget"] = budget
        job, at_hand = self.job.with_(changes), self.device
        elsewhere = device is not None
        if isinstance(device, str) and same_device(device, job.device):
            job, elsewhere = job.with_(device=device), False
        if elsewhere:
            kept = {
                "simulator": "aer",
                "noise": self.saved.settings.get("noise"),
                "execution.mitigation": self.job.execution.mitigation,
            }
            job, at_hand = job_on(device, kept | changes)
        if any(field.partition(".")[0] == "cloud" for field in changes):
            check_options(job.cloud, _profile(job, at_hand), job.device)
        if is_cloud(job.device) and "seed" in changes:
            raise InputError(
                f"seed is for offline devices, and {job.device} is a real one. For fresh shots, name "
                "another folder."
            )
        if "zne" in job.execution.mitigation and at_hand and not at_hand.has_chip:
            raise InputError(
                f"execution.mitigation has zne, but folding adds no noise on {job.device}. Use rescale."
            )
        layout = job.execution
        moved = self.moved or elsewhere or bool(layout.qubits or layout.exclude) or layout.copies != "auto"
        return replace(
            self, job=job, device=at_hand, folder=Path(folder) if folder else self.folder, moved=moved
        )

    def predict(self, rows: Rows, *, shots: Shots = DEFAULT_SHOTS) -> NDArray[Any]:
        """The class, or a regression's value, for each row. `shots="exact"` asks the twin."""
        labels = self.saved.labels
        outputs = self.outputs(rows, shots=shots).mean
        if labels.task == "regression":
            return self.decoder.values(self.weights, outputs)
        return np.array(labels.classes)[self.decoder.classes(self.weights, outputs)]

    def predict_proba(self, rows: Rows, *, shots: Shots = DEFAULT_SHOTS) -> Floats:
        """The probability of each class, of shape (rows, classes)."""
        if self.saved.labels.task == "regression":
            raise InputError("The model is a regression, which has no probabilities. Use predict.")
        return self.decoder.probabilities(self.weights, self.outputs(rows, shots=shots).mean)

    def apply(self, rows: Rows, *, shots: Shots = DEFAULT_SHOTS) -> dict[str, list[Any]]:
        """The columns of `hwqnn apply`: predictions with their shot noise. `pandas.DataFrame` takes them."""
        checked = self.checked(rows)
        return self.columns(checked, self.outputs(checked, shots=shots))

    def score(self, rows: Rows, *, shots: Shots = DEFAULT_SHOTS) -> Metrics:
        """Plain and balanced accuracy, F1, AUC and the confusion matrix, or R², on rows with a label."""
        checked = self.checked(rows)
        if not self._labels(checked)[0].any():
            raise InputError(f"No row holds a label that the model knows, under {self.saved.labels.name!r}.")
        return self.metrics(checked, self.outputs(checked, shots=shots))

    def columns(self, rows: NewRows, output: Estimate) -> dict[str, list[Any]]:
        """What `apply` gives, from outputs that are at hand."""
        columns = {"row": rows.table.row_numbers} | prediction_columns(self.decoder, self.weights, output)
        return {name: cells.tolist() for name, cells in columns.items()}

    def metrics(self, rows: NewRows, output: Estimate) -> Metrics:
        """What `score` gives, from outputs that are at hand. It counts no rows if none has a known label."""
        known, truth = self._labels(rows)
        if not known.any():
            return Metrics(rows=0)
        return Metrics.of(self.saved.labels, truth, self.decoder.answers(self.weights, output.mean[known]))

    def _labels(self, rows: NewRows) -> tuple[NDArray[np.bool_], NDArray[Any]]:
        labels = self.saved.labels
        return known_labels(self.saved.preprocessing.aligned(rows.table, labels.columns), labels)

    def outputs(self, rows: Rows, *, shots: Shots = DEFAULT_SHOTS) -> Estimate:
        """The circuit's outputs and their shot variances, each of shape (rows, read-outs)."""
        angles = self.model.angles(self.weights, self.checked(rows).features)
        output = self.station.read(angles, shot_count(shots)).output
        return Estimate(output.mean[0], output.variance[0])

    def price(self, rows: int, *, shots: Shots = DEFAULT_SHOTS) -> Cost:
        """What predictions for so many rows cost or, on an offline device, would cost."""
        count = shot_count(shots)
        return self.station.price(rows, count) if count else Cost()

    def checked(self, rows: Rows, *, decimal: str | None = None) -> NewRows:
        """Read `rows` as the training table was read, and refuse any whose prediction would mean nothing."""
        if isinstance(rows, NewRows):
            return rows
        preprocessing = self.saved.preprocessing
        table = (
            preprocessing.read(Path(rows), decimal=decimal) if isinstance(rows, str | Path) else _table(rows)
        )
        return NewRows(table, *preprocessing.new_angles(table, self.saved.labels.columns))

    def default_folder(self, rows: NewRows) -> Path | None:
        """For a cloud device: the same model and rows find the same folder, from any directory."""
        if not is_cloud(self.job.device) or self.source is None:
            return None
        model = model_document(self.model)
        parent = self.source if self.source.is_dir() else self.source.parent / "runs"

        def folder(device: str) -> Path:
            identity = digest([device, model, self.saved.weights, array_digest(rows.features, 7)])
            return parent / f"apply-{identity[:8]}"

        for device in spellings(self.job.device):  # earlier formats had a folder for each
            for path in (earlier.apply_folder(device, model, self.weights, rows.features), folder(device)):
                if path.is_dir():
                    return path
        return folder(cloud_name(self.job.device))

    def save(self, path: str | Path) -> None:
        """Write the JSON file that `hwqnn.load_model` reads. It holds no rows, account or budget."""
        check_writable(Path(path))
        write_file(Path(path), self.saved.model_dump_json())

    def export(self, path: str | Path, *, logical: bool = False, free_weights: bool = False) -> None:
        """Write the model as .json, or its circuit as .qasm or .qpy.

        Args:
            path: The file, whose suffix chooses the format.
            logical: The circuit as written, and not as compiled for its best qubits.
            free_weights: Leave the weights as parameters.
        """
        check_writable(Path(path))
        write_file(
            Path(path), exported(self.saved, self.model, Path(path).suffix.lower(), logical, free_weights)
        )

    def plot(self) -> "Figure":
        """The circuit, as a Matplotlib figure."""
        return self.model.plot()

    def summary(self) -> str:
        saved = self.saved
        classes = ", ".join(map(str, saved.labels.classes))
        return aligned(
            [
                ("Predicts", f"{saved.labels.name}: {classes:.200}" if classes else saved.labels.name),
                ("From", f"{', '.join(column.name for column in saved.preprocessing.columns):.200}"),
                ("Model", f"{self.model.qubits} qubits, {len(saved.weights)} weights"),
                ("Trained on", saved.device + (" (simulated)" if saved.simulated else "")),
            ]
        )

    @cached_property
    def station(self) -> Station:
        """What measures it. On first use, this reaches the device and compiles for it if need be."""
        if is_cloud(self.job.device):
            self.job.check_suits_cloud()
        device = device_for(self.job, self.device)
        placement = None if self.moved else self.saved.placement.placement(self.model, device)
        station = Station(self.model, device, self.job, self.folder, placement)
        if placement and device.is_cloud and station.earlier_spelling not in (None, self.saved.device):
            # Earlier formats took another spelling for another device, and paid for other qubits there.
            return Station(self.model, device, self.job, self.folder)
        return station


def _at_home(saved: SavedModel) -> tuple[Job, Device | None]:
    """The job that measures a model as it was trained, and its device if the model carries that."""
    cloud = saved.settings.get("cloud", {})
    foreign = saved.settings.keys() - {*_KEPT, "noise", "mismatch", "prices", "timing", "limits"}
    if isinstance(cloud, dict) and cloud.keys() <= set(SUPPRESSING):
        foreign.discard("cloud")
    if foreign:
        raise InputError(f"it sets {min(foreign)!r:.40}, which a model cannot")
    if saved.settings.get("noise") not in ("typical", "calibrated"):
        raise InputError("its noise is neither typical nor calibrated")
    if saved.home is None:
        return job_on(saved.device, {"simulator": "aer"} | saved.settings)
    stored = saved.home.calibration
    offline = saved.home.device.changed(cloud=False).device(
        snapshot.from_document(stored) if stored else None
    )
    return job_on(offline, saved.settings)


def _profile(job: Job, at_hand: Device | None) -> Profile:
    """Of the device that will measure. It asks no service."""
    if is_cloud(job.device):
        return profile_for(cloud_name(job.device))
    return load_device(at_hand or job.device).profile


def shot_count(shots: Shots) -> int | None:
    """None for exact outputs."""
    if shots == "exact":
        return None
    if not isinstance(shots, Integral) or not 1 <= shots <= 10**7:
        raise InputError(f"shots is {shots!r}; expected a whole number from 1 to 10,000,000, or 'exact'.")
    return int(shots)


def _table(rows: Any) -> Table:
    if isinstance(rows, Table):
        return rows
    if hasattr(rows, "iloc") and rows.ndim == 2:
        return replace(frame_table(rows, "rows"), named=all(isinstance(name, str) for name in rows.columns))
    try:
        matrix = np.array(rows, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"rows is not a table of numbers ({error}). For text, pass a data frame.") from None
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"rows has shape {matrix.shape}; expected (rows, columns).")
    return Table.of_matrix("rows", matrix)
