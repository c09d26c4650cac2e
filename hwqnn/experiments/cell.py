"""One cell of a sweep, a whole run or a quick training on the twin, and a table of cells.

See docs/reference/experiments.md.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.backends.protocol import Cost
from hwqnn.job.job import Job
from hwqnn.prediction.bounds import job_bounds
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.records.folder import RunFolder
from hwqnn.records.provenance import Design, Provenance
from hwqnn.records.record import VERSION, Record
from hwqnn.records.result import Observed
from hwqnn.report.side_by_side import ablations
from hwqnn.report.spread import Trial, setting_text, table
from hwqnn.runs.evidence import design_of
from hwqnn.runs.folder import load_experiment
from hwqnn.runs.running import run_experiment
from hwqnn.text_tables import csv_text
from hwqnn.theory.bounds import BoundPair

CURVES = ("train_loss", "test_loss", "train_accuracy", "test_accuracy")
_KEPT_BOUNDS = ("utility_r1", "utility_r2", "generalization")


class CellResult(Record):
    version: int = VERSION
    simulated: bool
    steps: list[int]  # after which the curves were measured
    curves: dict[str, list[float]]
    figures: dict[str, float]  # at the end. Those named ideal_… are of the final weights, without noise.
    bounds: dict[str, BoundPair]
    weights: list[float]
    spent: Cost = Cost()
    quoted: Cost | None = None  # of a quick training: what a run of it would cost
    as_predicted: bool | None = None
    report: str | None = None
    design: Design | None = None
    provenance: Provenance | None = None

    @property
    def usd(self) -> float | None:
        """What it cost, or would have; None where that was not recorded."""
        cost = self.spent if self.report else self.quoted
        return cost.usd if cost else None


def run_cell(job: Job, folder: Path, root: Path) -> CellResult:
    """A whole run in `folder`, under a budget that covers `root`."""
    place = RunFolder(folder)
    finished = run_experiment(Experiment(job), place, root)
    run = finished.result
    norm = run.comparison.observed_bounds.get("utility_r1", np.nan)
    result = _result(load_experiment(place), run.observed, np.array(run.weights), norm, run.bounds)
    return result.changed(
        simulated=run.simulated,
        figures=result.figures | ablations(run),
        spent=run.spent,
        as_predicted=run.comparison.as_predicted,
        report=run.report,
        design=finished.design,
        provenance=run.provenance,
    )


def simulate_cell(job: Job) -> CellResult:
    """One training on the twin."""
    experiment = Experiment(job)
    history = simulate(experiment, placement=experiment.hidden)
    norms = history.curve("gradient_norm")
    norm = norms.mean() if norms.size else np.nan
    result = _result(experiment, Observed.of(history), history.weights[0], norm, job_bounds(experiment))
    design = design_of(experiment).changed(steps_done=max(result.steps))
    return result.changed(design=design, quoted=experiment.price, provenance=Provenance.installed())


def _result(
    experiment: Experiment, observed: Observed, weights: Floats, norm: float, bounds: dict[str, BoundPair]
) -> CellResult:
    curves = {name: values for name in CURVES if (values := observed.curve(name)[1])}
    return CellResult(
        simulated=True,
        steps=observed.steps,
        curves=curves,
        figures=_figures(experiment, weights, curves, norm),
        bounds={name: bounds[name] for name in _KEPT_BOUNDS},
        weights=weights.tolist(),
    )


def _figures(
    experiment: Experiment, weights: Floats, curves: dict[str, list[float]], norm: float
) -> dict[str, float]:
    figures: dict[str, Any] = {"rate": experiment.calibrated.rate.total} | {
        name: values[-1] for name, values in curves.items()
    }
    figures["gap"] = figures.get("test_loss", np.nan) - figures["train_loss"]
    figures["gradient_norm"] = norm  # ‖∇𝓛̃‖², the mean over the steps
    if experiment.placement.light:
        loss, gradient = experiment.trainer.exact_objective(experiment.placement.ideal, weights)
        figures |= {"ideal_train_loss": loss, "ideal_gradient_norm": gradient @ gradient}
    return {name: float(value) for name, value in figures.items() if np.isfinite(value)}


class Row(NamedTuple):
    settings: dict[str, Any]
    result: CellResult

    @property
    def trial(self) -> Trial:
        cell = self.result
        figures = cell.figures | ({} if cell.usd is None else {"usd": cell.usd})
        return Trial(
            self.settings, cell.simulated, figures, cell.steps, cell.curves, cell.design, cell.provenance
        )


def label(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={setting_text(value)}" for name, value in settings.items())


def summary(rows: Sequence[Row]) -> str:
    """A line for each combination: the mean ± the standard deviation over its seeds."""
    return table([row.trial for row in rows]).summary()


def results_csv(rows: Sequence[Row]) -> str:
    """A line for each cell."""
    lines = [
        {
            name: setting_text(value) if isinstance(value, list | dict) else value
            for name, value in settings.items()
        }
        | {
            "simulated": result.simulated,
            **result.figures,
            "usd": result.usd,
        }
        | {"as_predicted": result.as_predicted, "report": result.report}
        for settings, result in rows
    ]
    header = list(dict.fromkeys(name for line in lines for name in line))
    return csv_text(header, ([line.get(name) for name in header] for line in lines))
