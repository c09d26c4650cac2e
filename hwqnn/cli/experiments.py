"""`hwqnn sweep`, `reproduce` and `plan`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from hwqnn.cli.options import (
    ForceOption,
    JobArgument,
    JsonOption,
    SetOption,
    print_json,
    read_overrides,
    write_output,
)
from hwqnn.errors import InputError
from hwqnn.storage import check_writable

OutOption = Annotated[
    Path | None, typer.Option(help="The folder; by default one under runs/. The same folder resumes.")
]
WorkersOption = Annotated[int | None, typer.Option(help="Processes to run cells on; by default one a core.")]
DaskOption = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run cells on this Dask scheduler.")]


def sweep(
    job: JobArgument,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUES", help="Vary a field, as in model.layers=2,8,16."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Seeds for each combination, counted up from the job's.")] = 1,
    quick: Annotated[
        bool, typer.Option("--quick", help="Train on the twin alone: no prediction, no report, no spending.")
    ] = False,
    out: OutOption = None,
    workers: WorkersOption = None,
    dask: DaskOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a grid of experiments. On the cloud, the job's budget is for the whole grid."""
    from hwqnn.backends.registry import is_cloud
    from hwqnn.experiments.cell import summary
    from hwqnn.experiments.grid import expand, parse_grid
    from hwqnn.experiments.sweep import TABLE, run_sweep, sweep_folder
    from hwqnn.job.file import changed_fields, read_fields

    changes = read_overrides(overrides)
    cells = expand(job, parse_grid(grid or ()), seeds, changes)
    paid = [cell.job for cell in cells if not quick and is_cloud(cell.job.device)]
    fields = changed_fields(read_fields(job), changes)
    folder = out or sweep_folder(f"{Path(job).stem}-sweep", fields, paid[0] if paid else None)
    rows = run_sweep(cells, folder, quick, workers, dask)
    if as_json:
        documents = [{"settings": settings} | result.document() for settings, result in rows]
        simulated = all(result.simulated for _, result in rows)
        print_json({"simulated": simulated, "folder": folder, "table": folder / TABLE, "cells": documents})
    else:
        print(f"{summary(rows)}\n\nEvery cell: {folder / TABLE}")


_Folder = Annotated[Path | None, typer.Option(help="For zhu: a folder of its IDX files, in place of OpenML.")]


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="du or zhu.")],
    device: Annotated[str | None, typer.Option(help="Repeat under an offline device's noise.")] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Seeds for each curve. By default 12 for du, up to 800 for zhu.")
    ] = None,
    dataset: Annotated[
        list[str] | None, typer.Option(help="For zhu: breast_cancer, mnist or fashion_mnist. By default all.")
    ] = None,
    mnist: _Folder = None,
    fashion_mnist: _Folder = None,
    out: OutOption = None,
    workers: WorkersOption = None,
    dask: DaskOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Repeat a paper's experiments on the twin, and judge its claims."""
    from hwqnn.display import aligned
    from hwqnn.experiments.papers import zhu
    from hwqnn.experiments.papers.reproduce import plan_study
    from hwqnn.experiments.papers.reproduce import reproduce as run_study
    from hwqnn.experiments.sweep import sweep_folder

    folders = {
        name: str(path.resolve())
        for name, path in (("mnist", mnist), ("fashion_mnist", fashion_mnist))
        if path
    }
    datasets = {name: folders.get(name) for name in dataset or zhu.DATASETS} if dataset or folders else None
    study = plan_study(paper.lower(), device, seeds, read_overrides(overrides), datasets)
    folder = out or sweep_folder(f"reproduce-{paper.lower()}", study.job)
    outcome = run_study(study, folder, workers, dask)
    if as_json:
        print_json({"folder": folder} | outcome.document())
        return
    table = aligned(
        [[claim.source, claim.statement, claim.measured, claim.verdict] for claim in outcome.claims]
    )
    notes = "\n".join([*outcome.findings, *(f"Note: {choice}" for choice in outcome.choices)])
    heading = f"{outcome.title}\nSimulated on {outcome.device}"
    print(heading, table, notes, f"Figures and measures: {outcome.report}", sep="\n\n")


_MOST_VALUES = 12


def _values(default: str) -> Any:
    return typer.Option(metavar="A,B,…", help=f"Values to try; by default {default}.")


def plan(
    job: JobArgument,
    devices: Annotated[str | None, _values("the job's device. all is every one in service")] = None,
    encoding: Annotated[str | None, _values("the job's, and linear")] = None,
    start: Annotated[str | None, _values("random,twin")] = None,
    layers: Annotated[str | None, _values("1,2,3,4")] = None,
    steps: Annotated[str | None, _values("auto, then half and twice that")] = None,
    batch: Annotated[str | None, _values("auto")] = None,
    shots: Annotated[str | None, _values("auto")] = None,
    learning_rate: Annotated[str | None, _values("auto")] = None,
    suppression: Annotated[str | None, _values("none,twirling,XY4 on IBM")] = None,
    out: Annotated[Path | None, typer.Option(help="The winning job; by default JOB-planned.yaml.")] = None,
    report: Annotated[Path | None, typer.Option(help="Also write a page with the chart.")] = None,
    force: ForceOption = False,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the best device, method and settings within the job's budget. Spends nothing."""
    from hwqnn.experiments.search.report import HEADING, plan_page, plan_text, planned_job
    from hwqnn.experiments.search.search import SearchSpace, plan_job
    from hwqnn.job.file import changed_fields, job_path, read_fields
    from hwqnn.job.job import Job

    fields = changed_fields(read_fields(job), read_overrides(overrides))
    settings = Job.parse(fields)
    lists = {"layers": layers, "steps": steps, "batch": batch, "shots": shots, "learning_rate": learning_rate}
    given = {
        name: [_number(name, word) for word in _words(name, text)] for name, text in lists.items() if text
    }
    words = {"encoding": encoding, "start": start, "suppression": suppression}
    given |= {name: _words(name, text) for name, text in words.items() if text}
    space = SearchSpace(_words("devices", devices) if devices else [settings.device], **given)
    out = out or Path(f"{Path(job).stem}-planned.yaml")
    inputs = [job_path(job), Path(settings.data.source)]
    earlier_plan = out.is_file() and out.read_bytes().startswith(HEADING.encode())
    check_writable(out, inputs, replace=force or earlier_plan)
    if report is not None:
        check_writable(report, [*inputs, out])
    result = plan_job(settings, space)
    if result.beats_guessing:
        write_output(out, planned_job(fields, result, out))
    if report is not None:
        write_output(report, plan_page(result))
    if as_json:
        written = str(out) if result.beats_guessing else None
        print_json(
            {"beats_guessing": result.beats_guessing, "job": written, "error": result.error}
            | result.document()
        )
    else:
        print(plan_text(result))


def _words(name: str, text: str) -> list[str]:
    words = list(dict.fromkeys(word.strip() for word in text.split(",")))
    if len(words) > _MOST_VALUES or "" in words:
        raise InputError(f"--{name.replace('_', '-')} is {text!r:.80}; expected 1 to {_MOST_VALUES} values.")
    return words


def _number(name: str, word: str) -> Any:
    """The job's own checks come later; here a word only has to be a number above 0."""
    if word == "auto" and name != "layers":
        return word
    with suppress(ValueError):
        if (value := float(word) if name == "learning_rate" else int(word)) > 0:
            return value
    raise InputError(
        f"--{name.replace('_', '-')} holds {word!r}; expected numbers above 0, separated by commas."
    )
