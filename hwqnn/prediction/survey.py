"""Tries one job on several calibrations: best layouts, their drift, the rate against depth, and the price.

See docs/reference/devices.md.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from hwqnn.backends.calibrations import expand_folders, load_chip
from hwqnn.backends.options import without_idle_options
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import dead_parts
from hwqnn.compiler.wiring import Wiring
from hwqnn.devices.catalog import offline_names
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.job.file import parse_overrides
from hwqnn.job.job import Job, for_other_devices
from hwqnn.model.model import Model
from hwqnn.placement.layout import compile_model
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.survey import Dated, DeviceSurvey, Layout, Offer, Survey
from hwqnn.report.calibration_tables import EXPORTED, export_tables
from hwqnn.report.progress import progress
from hwqnn.storage import check_writable, write_file
from hwqnn.twin.rate import SAMPLES, estimate_rate

_LAYERS = (1, 2, 4, 8, 12)
_CURVE_SAMPLES = 1024
_UNDATED = datetime.min.replace(tzinfo=UTC)


def report_calibrations(
    sources: Sequence[str],
    out: Path,
    *,
    job: str | None = None,
    overrides: Sequence[str] = (),
    export: Path | None = None,
) -> tuple[Survey, Path, list[Path]]:
    """Write a page on one chip, on its drift over several dates, or on how several chips rank.

    Args:
        sources: Device names, calibration files, or folders of them.
        out: The page, or a folder for it.
        job: The job to place and price, whose own device is ignored. By default the quickstart is placed.
        overrides: Changes to the job, such as "model.qubits=6".
        export: A folder for the tables, as CSV and JSON.

    Returns:
        What was found, the page, and the exported files.
    """
    from hwqnn.report.calibration import calibration_page  # loads Matplotlib

    sources = expand_folders(sources)
    job_name = job or "quickstart"
    page = out if out.suffix.lower() in (".html", ".htm") else out / "calibration-report.html"
    exports = [export / name for name in EXPORTED] if export else []
    for path in (page, *exports):
        check_writable(path, [*sources, job_name])
    settings = Job.load(job_name, parse_overrides([*overrides, "device=ideal"]))
    with progress("Surveying calibrations"):
        chips = [load_chip(source, settings.cloud) for source in sources]
        found = survey(chips, settings, Path(job_name).stem, price=job is not None)
        write_file(page, calibration_page(found))
    if export:
        export_tables(found, export)
    return found, page, exports


def survey(devices: Sequence[Device], job: Job, job_name: str, *, price: bool = True) -> Survey:
    """Calibrations that bear one name are one device's history. The job's own `device` is ignored.

    Pricing plans the whole job. Without `price` that is done only where there are devices to rank.
    """
    histories = defaultdict(list)
    for device in sorted(devices, key=lambda device: device.calibration.date or _UNDATED):
        name = device.name if device.calibration.representative else device.calibration.name
        histories[name].append(device)
    if len(histories) > 1:
        job = job.with_(for_other_devices(job))
    surveyor = _Surveyor(Experiment(job))
    priced = price or len(histories) > 1
    surveys = {name: surveyor.of_device(name, history, priced) for name, history in histories.items()}
    ranked = sorted(surveys.items(), key=lambda named: _rank(named[1]))
    layers = None if job.model.circuit else job.model.layers
    model = surveyor.model_on(histories[ranked[0][0]][-1])
    return Survey(job_name, model.qubits, layers, model.weights, tuple(found for _, found in ranked))


def _rank(found: DeviceSurvey) -> tuple[bool, float]:
    return found.offer is None, found.latest.best.rate if found.latest.best else 1


@dataclass(frozen=True)
class _Surveyor:
    experiment: Experiment

    def model_on(self, device: Device) -> Model:
        """Only a lattice differs from one device to the next."""
        return self.experiment.with_(device=device).model

    def of_device(self, name: str, devices: list[Device], price: bool) -> DeviceSurvey:
        execution = self.experiment.job.execution
        history = []
        earliest = None
        for device in devices:
            try:
                compiled = compile_model(self.model_on(device), device, execution.qubits, execution.exclude)
            except InputError as error:
                history.append(Dated(device.name, device.calibration, None, str(error), noise=device.noise))
                continue
            earliest = earliest or compiled
            best = Layout(compiled.qubits, compiled.native.measured_qubits, self.rate(compiled))
            kept = best.rate if earliest is compiled else self.kept_rate(earliest, device)
            history.append(Dated(device.name, device.calibration, best, kept_rate=kept, noise=device.noise))
        latest = history[-1]
        if len(devices) == 1 and device.name in offline_names():
            name = device.name
        found = DeviceSurvey(name, tuple(history), device.profile.retired, {}, None, latest.problem)
        if latest.best is None:
            return found
        found = replace(found, rate_by_layers=self.rate_by_layers(device, latest.best))
        try:
            return replace(found, offer=self.offer(device) if price else None)
        except InputError as error:
            return replace(found, problem=str(error))

    def rate(self, compiled: CompiledModel, samples: int = SAMPLES) -> float:
        return estimate_rate(
            compiled,
            self.experiment.data.train.rows,
            self.experiment.job.forecast.rate_method,
            samples=samples,
        ).total

    def kept_rate(self, compiled: CompiledModel, device: Device) -> float | None:
        """The rate of a circuit that was compiled for an earlier calibration."""
        if dead_parts([compiled.native], device.calibration):
            return None
        return self.rate(replace(compiled, device=device))

    def rate_by_layers(self, device: Device, best: Layout) -> dict[int, float]:
        """On the best layout's qubits."""
        spec, own = self.experiment.job.model, self.model_on(device)
        if spec.circuit:
            return {}
        rates = {spec.layers: best.rate}
        others = device.calibration.qubit.keys() - set(best.qubits)
        # Pinning skips the search. It needs the model's qubits in order, which swaps would have changed.
        in_order = len(best.qubits) == own.qubits and Wiring.of(own).fits(device.calibration, best.qubits)
        pinned = self.experiment.job.execution.qubits or (best.qubits if in_order else None)
        for layers in {*_LAYERS, 2 * spec.layers} - {spec.layers}:
            with suppress(InputError):  # with too few layers, a feature may not reach the read-out
                model = spec.model_copy(update={"layers": layers}).build(
                    self.experiment.data.features, self.experiment.data.readouts, graph=own.graph
                )
                rates[layers] = self.rate(
                    compile_model(model, device, pinned, () if pinned else others), _CURVE_SAMPLES
                )
        return dict(sorted(rates.items()))

    def offer(self, device: Device) -> Offer:
        experiment = self.experiment.with_(
            without_idle_options(self.experiment.job.cloud, device.profile), device=device
        )
        prices = experiment.device.profile.prices
        priced = bool(prices.usd_per_second or prices.usd_per_shot or prices.usd_per_submission)
        return Offer(
            experiment.price, len(experiment.placement.copies), experiment.calibrated.rate.total, priced
        )
