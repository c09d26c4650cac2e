"""A run as users hold it: its state, its curves, its model and its report, finished or not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.protocol import Cost
from hwqnn.devices.device import Device
from hwqnn.display import Summarized
from hwqnn.execution.journal.journal import Journal
from hwqnn.job.job import Job
from hwqnn.model import storage as model_storage
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.prediction import Prediction
from hwqnn.records.folder import RunFolder
from hwqnn.records.provenance import Design, Provenance
from hwqnn.records.result import Observed, RunRecord
from hwqnn.report.summary import run_summary
from hwqnn.runs.comparison.compare import compare
from hwqnn.runs.evidence import design_of, raw_files
from hwqnn.runs.folder import load_experiment, stored_device
from hwqnn.runs.knowledge import Knowledge
from hwqnn.runs.learning import fit_run
from hwqnn.runs.manage import run_state
from hwqnn.runs.trained import TrainedModel
from hwqnn.runs.training import DeviceTraining
from hwqnn.storage import JOURNAL, REPORT, RESULT, check_writable, write_file
from hwqnn.twin.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Report(Summarized):
    """A run's page. It prints as a summary, and shows whole in a notebook."""

    record: RunRecord
    html: str

    def save(self, path: str | Path) -> None:
        """Write the page, which needs no other file, to `path`."""
        check_writable(Path(path))
        write_file(Path(path), self.html)

    def summary(self) -> str:
        return run_summary(self.record)

    def _repr_html_(self) -> str:
        from hwqnn.report.page import framed

        return framed(self.html)


class Run(Summarized):
    """A training on a device. Get one from `hwqnn.run`, `hwqnn.open_run` or `hwqnn.resume`.

    A run that has stopped early gives its curves, its model and its report as far as it came.
    """

    def __init__(self, place: RunFolder | Journal, experiment: Experiment | None = None) -> None:
        """`place` is its folder or, for a finished training in memory, its journal."""
        self._place = place
        if experiment is not None:
            self._experiment = experiment

    @property
    def folder(self) -> Path | None:
        """Where it is stored. An estimator without a `folder` keeps its run in memory."""
        return self._place.path if isinstance(self._place, RunFolder) else None

    @property
    def job(self) -> Job:
        """Its settings, with the current budget."""
        return self._place.job() if isinstance(self._place, RunFolder) else self._experiment.job

    @property
    def identity(self) -> dict[str, Any] | None:
        """Its settings, with hashes of its table, circuit and device; None in format version 1."""
        if isinstance(self._place, RunFolder):
            return self._place.stored_job().identity
        return self._experiment.identity

    @property
    def state(self) -> str:
        """finished, running, detached, budget, paused, cancelled or interrupted."""
        return run_state(self._place).state if isinstance(self._place, RunFolder) else "finished"

    @property
    def message(self) -> str:
        """Why it stopped, and how to go on."""
        return run_state(self._place).message if isinstance(self._place, RunFolder) else ""

    @cached_property
    def prediction(self) -> Prediction:
        """What was expected of it, before its first shot."""
        if isinstance(self._place, RunFolder):
            return Prediction(**dict(self._place.prediction()))
        return Prediction.of(self._experiment)

    @cached_property
    def result(self) -> RunRecord:
        """Everything that `hwqnn run --json` prints, such as `observed`, `comparison` and `probes`."""
        place = self._place
        if isinstance(place, RunFolder) and place.has(RESULT):
            stored = place.result()
            if stored.provenance or not place.has(JOURNAL):
                return stored
            with self._journal() as journal:  # format version 1 kept these in its journal alone
                return stored.changed(submissions=journal.ledger.job_ids(), provenance=Provenance.of(journal))
        with self._journal() as journal:
            if isinstance(place, RunFolder):
                second = place.probe_forecast()
            else:
                second = Knowledge(self._experiment, journal).probe_forecast(self.prediction)
            return compare(self._experiment, self.prediction, second, journal, self._fit)

    @property
    def learned(self) -> Device:
        """The device, with the noise that this run's counts showed."""
        return self._fit.device if self._fit else self._experiment.device

    @property
    def history(self) -> Observed:
        """The losses and scores that the device measured, step by step."""
        with self._journal() as journal:
            return Observed.of_steps(journal.steps())

    @property
    def source_rows(self) -> dict[str, Ints] | None:
        """The rows that went into `train`, `validation` and `test`; None for a run of format version 1.

        They are a text file's or a sheet's lines, counted from 1, or else indices, counted from 0. Where
        `data.test` is a file, the test rows are that file's.
        """
        return self._experiment.data.source_rows

    @cached_property
    def design(self) -> Design:
        """Its data, model and training, with every `auto` decided."""
        with self._journal() as journal:
            return design_of(self._experiment, journal)

    def raw_files(self) -> Iterator[tuple[str, str]]:
        """The name and text of each file that a paper's folder holds for it: counts, circuits, rows, ids."""
        with self._journal() as journal:
            yield from raw_files(self._experiment, journal)
        yield RESULT, self.result.changed(report=None).model_dump_json(indent=1)

    @property
    def spent(self) -> Cost:
        """What it has used. On an offline device, what the real one would have billed."""
        with self._journal() as journal:
            return journal.spent()

    @property
    def weights(self) -> Floats:
        """The weights after its last finished step."""
        return self.model.weights

    @cached_property
    def model(self) -> TrainedModel:
        """The model after its last finished step, on the qubits that it trained on."""
        with self._journal() as journal:
            training = DeviceTraining(self._experiment, journal)
            placement = training.known.placement()
        return TrainedModel.of(self._experiment, placement, training.state.weights[0], self.folder)

    def plot(self) -> "Figure":
        """The observed curves over the forecast's bands, as a Matplotlib figure."""
        from hwqnn.report.run_charts import curves_figure

        return curves_figure(self.prediction, self.history)

    def report(self) -> Report:
        """The page that compares it with its prediction. Nothing is measured again."""
        from hwqnn.report.page import run_page

        place = self._place
        if isinstance(place, RunFolder):  # without the rows, which need not be passed on with a result
            device = stored_device(place)
            setup = place.setup()
            model = model_storage.from_document(setup.model)
            time_order = setup.time_order
        else:
            device = self._experiment.device
            model = self._experiment.model
            time_order = self._experiment.data.time_order
        return Report(self.result, run_page(self.result, self.job, device.calibration, model, time_order))

    def write_report(self) -> Path:
        """Write the report into the run's folder, and return its path."""
        path = Path(self.folder or "") / REPORT
        self.report().save(path)
        return path

    def summary(self) -> str:
        return run_summary(self.result)

    @cached_property
    def _experiment(self) -> Experiment:
        return load_experiment(RunFolder(self.folder or ""))

    @cached_property
    def _fit(self) -> Fit | None:
        with self._journal() as journal:
            return fit_run(self._experiment, journal)

    @contextmanager
    def _journal(self) -> Iterator[Journal]:
        if isinstance(self._place, Journal):
            yield self._place
            return
        with self._place.journal() as journal:
            yield journal


def open_run(folder: str | Path) -> Run:
    """Open a stored run, finished or not. Nothing is measured or spent.

    Args:
        folder: The run's folder.

    Returns:
        The run, as it stands.
    """
    return Run(RunFolder.existing(folder))


def load_model(path: str | Path) -> TrainedModel:
    """Load a trained model.

    Args:
        path: A file from `TrainedModel.save` or `hwqnn export`, or a run's folder.

    Returns:
        The model, on the device that it trained on and with no budget.
    """
    return open_run(path).model if Path(path).is_dir() else TrainedModel.read(Path(path))
