"""A run as users hold it: its state, its curves, its model and its report, finished or not."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.protocol import Cost
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device
from hwqnn.display import Summarized
from hwqnn.execution.journal.journal import Journal, Stop
from hwqnn.job.job import Job
from hwqnn.model import storage as model_storage
from hwqnn.model.model import Model
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.prediction import Prediction
from hwqnn.records.folder import RunFolder
from hwqnn.records.provenance import Design
from hwqnn.records.result import Observed, RunRecord
from hwqnn.report.summary import run_summary
from hwqnn.runs.comparison.compare import run_record
from hwqnn.runs.earlier import whole_result
from hwqnn.runs.evidence import design_of, raw_files
from hwqnn.runs.folder import load_experiment, stored_device
from hwqnn.runs.knowledge import Knowledge
from hwqnn.runs.learning import fit_run
from hwqnn.runs.manage import run_state
from hwqnn.runs.trained import TrainedModel
from hwqnn.runs.training import DeviceTraining
from hwqnn.storage import REPORT, RESULT, check_writable, write_file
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

    def __init__(self, folder: RunFolder, experiment: Experiment | None = None) -> None:
        self._stored = folder
        self._given = experiment

    @property
    def folder(self) -> Path | None:
        """Where it is stored. An estimator without a `folder` keeps its run in memory."""
        return self._stored.path

    @property
    def job(self) -> Job:
        """Its settings, with the current budget."""
        return self._stored.job()

    @property
    def identity(self) -> dict[str, Any] | None:
        """Its settings, with hashes of its table, circuit and device; None if it did not record them."""
        return self._stored.stored_job().identity

    @property
    def state(self) -> str:
        """finished, running, detached, budget, paused, cancelled or interrupted."""
        return self._stop().state

    @property
    def message(self) -> str:
        """Why it stopped, and how to go on."""
        return self._stop().message

    @cached_property
    def prediction(self) -> Prediction:
        """What was expected of it, before its first shot."""
        return Prediction(**dict(self._stored.prediction()))

    @cached_property
    def result(self) -> RunRecord:
        """Everything that `hwqnn run --json` prints, such as `observed`, `comparison` and `probes`."""
        if self._stored.has(RESULT):
            return whole_result(self._stored)
        with self._journal() as journal:
            return run_record(
                self._experiment, self.prediction, self._stored.probe_forecast(), journal, self._fit
            )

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
        """The rows that went into `train`, `validation` and `test`; None if the run did not record them.

        They are a text file's or a sheet's lines, counted from 1, or else indices, counted from 0. Where
        `data.test` is a file, the test rows are that file's.
        """
        return self._experiment.data.source_rows

    @property
    def test_answers(self) -> tuple[NDArray[Any], Floats] | None:
        """The scored test rows' labels and the answers at the last evaluation; None if it stored none.

        They are indices of classes and each class's probability, or a regression's true and predicted values.
        """
        with self._journal() as journal:
            answers = DeviceTraining(self._experiment, journal).answers
        targets = self._experiment.trainer.evaluated["test"].targets
        return None if answers is None else (self._experiment.data.labels.truth(targets), answers)

    @cached_property
    def design(self) -> Design:
        """Its data, model and training, with every `auto` decided."""
        with self._journal() as journal:
            return design_of(self._experiment, journal)

    def raw_files(self) -> Iterator[tuple[str, str | bytes]]:
        """The name and content of each file in a paper's folder for it: counts, circuits, rows, ids."""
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

        return Report(self.result, run_page(self.result, self.job, *self._subject()))

    def write_report(self) -> Path:
        """Write the report into the run's folder, and return its path."""
        path = Path(self.folder or "") / REPORT
        self.report().save(path)
        return path

    def summary(self) -> str:
        return run_summary(self.result)

    @cached_property
    def _experiment(self) -> Experiment:
        return self._given or load_experiment(self._stored)

    @cached_property
    def _fit(self) -> Fit | None:
        with self._journal() as journal:
            return fit_run(self._experiment, journal)

    def _stop(self) -> Stop:
        return run_state(self._stored)

    def _subject(self) -> tuple[Calibration, Model, str | None]:
        """What a report is about. It needs no rows, so those need not be passed on with a result."""
        setup = self._stored.setup()
        return (
            stored_device(self._stored).calibration,
            model_storage.from_document(setup.model),
            setup.time_order,
        )

    def _journal(self) -> AbstractContextManager[Journal]:
        return self._stored.journal()


class RunInMemory(Run):
    """A finished training that has no folder. Its prediction is worked out only if it is asked for."""

    folder = None

    def __init__(self, journal: Journal, experiment: Experiment) -> None:
        self._kept = journal
        self._given = experiment

    @property
    def job(self) -> Job:
        return self._experiment.job

    @property
    def identity(self) -> dict[str, Any]:
        return self._experiment.identity

    @cached_property
    def prediction(self) -> Prediction:
        return Prediction.of(self._experiment)

    @cached_property
    def result(self) -> RunRecord:
        second = Knowledge(self._experiment, self._kept).probe_forecast(self.prediction)
        return run_record(self._experiment, self.prediction, second, self._kept, self._fit)

    def _stop(self) -> Stop:
        return Stop("finished", "")

    def _subject(self) -> tuple[Calibration, Model, str | None]:
        experiment = self._experiment
        return experiment.device.calibration, experiment.model, experiment.data.time_order

    def _journal(self) -> AbstractContextManager[Journal]:
        return nullcontext(self._kept)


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
