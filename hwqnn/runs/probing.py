"""A probe by itself: measure a job's qubits once, and keep what was learned."""

from datetime import UTC, datetime
from pathlib import Path

from hwqnn.backends import clock
from hwqnn.backends.protocol import Cost
from hwqnn.devices.device import Device
from hwqnn.devices.snapshot import device_document
from hwqnn.display import Summarized, aligned
from hwqnn.errors import InputError
from hwqnn.execution.wallet import Wallet
from hwqnn.job.identity import default_folder
from hwqnn.job.job import Job, JobSource
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.result import Probe
from hwqnn.report.progress import progress
from hwqnn.runs.learning import probe_work, read_probe
from hwqnn.runs.settings import without_session
from hwqnn.runs.station import Station
from hwqnn.storage import check_writable, digest, write_file
from hwqnn.training.pricing import effort
from hwqnn.training.sizes import probe_shots

_SHARE = 0.1  # of the price of the job's run


class Probing(Summarized):
    """What `hwqnn.probe` found.

    Attributes:
        device: The device with the learned noise, which a job, an estimator or `Twin` takes.
        probe: Each copy's rate, and any errors in the angles.
        calibrated_rate: The rate that the calibration gives the same copies.
        outlier: A sentence on the qubit or coupler that differed most.
        cost: The probe's price.
    """

    def __init__(
        self, device: Device, probe: Probe, calibrated_rate: float, outlier: str | None, cost: Cost
    ) -> None:
        self.device = device
        self.probe = probe
        self.calibrated_rate = calibrated_rate
        self.outlier = outlier
        self.cost = cost

    def save(self, path: str | Path) -> None:
        """Write the learned file, for a job's `noise:` or `device:`."""
        check_writable(Path(path))
        write_file(Path(path), device_document(self.device))

    def document(self) -> dict[str, object]:
        """What `hwqnn probe --json` prints."""
        about = {"device": self.device.name, "simulated": not self.device.is_qpu, "cost": vars(self.cost)}
        return (
            about | {"calibrated_rate": self.calibrated_rate, "outlier": self.outlier} | self.probe.document()
        )

    def summary(self) -> str:
        rate = self.probe.rate
        lines = [
            ("Device", self.device.name if self.device.is_qpu else f"{self.device.name} (simulated)"),
            ("Calibrated rate", f"p̃ = {self.calibrated_rate:.4f}"),
            ("Probed rate", f"p̃ = {rate.value:.4f} ({rate.low:.4f} to {rate.high:.4f})"),
            ("Copies", f"{len(self.probe.kept)} of {len(self.probe.copies)} are worth training on"),
        ]
        if self.probe.angle_error is not None:
            lines.append(("Angles", f"{self.probe.angle_error:.2f} rad off (RMS), which the rate leaves out"))
        lines.append(("Unexplained", f"{self.probe.unexplained:.4f} in P(1) (RMS)"))
        lines.append(("Cost" if self.device.is_cloud else "Would cost", str(self.cost)))
        return "\n".join([aligned(lines), self.outlier or ""]).rstrip()


def probe(job: JobSource, folder: str | Path | None = None, *, shots: int | None = None) -> Probing:
    """Measure the qubits that a job would use, within its budget, and fit their noise.

    On a cloud device the same call again is free, until the device has a new calibration.

    Args:
        job: A packaged job's name, a job file, a mapping or a `Job`.
        folder: Keeps the counts, and the job's budget covers all that is in it. A cloud device has a default.
        shots: For each row. By default what a tenth of the run's price buys, or the budget if that is less.

    Returns:
        The rates, and the device with its learned noise.

    Example:
        >>> import hwqnn
        >>> found = hwqnn.probe({"device": "fake_manila", "data": "iris"})
        >>> found.device.noise.is_learned
        True
    """
    settings = without_session(Job.load(job))
    if settings.training.shots == "exact":
        raise InputError("training.shots is 'exact', and a probe needs shots. Remove it.")
    experiment = Experiment(settings.with_({"execution.probe": True}))
    with progress("Probing"):
        device = experiment.device
        if experiment.probe is None:
            cause = (
                "no angles with known, distinct outputs were found" if device.has_chip else "it has no chip"
            )
            raise InputError(f"The job cannot be probed on {device.name}: {cause}.")
        placement = experiment.placement
        if folder is None and device.is_cloud:
            folder = default_folder(settings, True, f"probe-{digest(experiment.identity)[:8]}")
        station = Station(experiment.model, device, settings, Path(folder) if folder else None, placement)
        if shots is not None and not 1 <= shots <= 10**7:
            raise InputError(f"shots is {shots}; expected 1 to 10,000,000.")
        work = probe_work(
            experiment, placement.everywhere, shots or _shots(experiment, experiment.probe.rows), 0.0
        )
        calibrated = device.calibration.date
        counts = station.measure(work, turn=int(calibrated.timestamp()) if calibrated else 0)
        date = datetime.fromtimestamp(clock.now(), UTC) if device.is_cloud else None
        found, fit = read_probe(experiment, placement.everywhere, work, counts, 0, date)
    cost = experiment.pricing.probe(len(work.angles), work.shots)
    return Probing(fit.device, found, experiment.calibrated.rate.total, fit.outlier, cost)


def _shots(experiment: Experiment, rows: int) -> int:
    fewest = probe_shots(experiment.problem, 0.0)
    shots = probe_shots(experiment.problem, _SHARE * effort(experiment.price))
    while shots > fewest:
        cost = experiment.pricing.probe(rows, shots)
        if not Wallet(experiment.job.budget).shortfall(experiment.device, cost):
            break
        shots = max(fewest, 3 * shots // 4)
    return shots
