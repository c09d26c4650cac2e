"""`hwqnn predict`, `run`, `probe`, `resume`, `status`, `cancel` and `report`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import hwqnn
from hwqnn.cli.options import JobArgument, JsonOption, SetOption, print_json, print_record, read_overrides
from hwqnn.errors import InputError, RunStopped
from hwqnn.storage import REPORT, check_writable

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
DetachOption = Annotated[
    bool, typer.Option("--detach", help="Submit, and exit instead of waiting in the queue.")
]


def predict(
    job: JobArgument,
    overrides: SetOption = None,
    bounds: Annotated[bool, typer.Option("--bounds", help="Also list every bound of the papers.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Rate, forecast, what noise costs, and price. Spends nothing."""
    prediction = hwqnn.predict(hwqnn.Job.load(job, read_overrides(overrides)))
    print_record(prediction, as_json)
    if bounds and not as_json:
        from hwqnn.theory.bound import bounds_table

        print(f"\n{bounds_table(prediction.bounds)}")


def run(
    job: JobArgument,
    out: Annotated[
        Path | None, typer.Option(help="The run folder; by default one under runs/. The same folder resumes.")
    ] = None,
    overrides: SetOption = None,
    detach: DetachOption = False,
    as_json: JsonOption = False,
) -> None:
    """Predict, train, compare and report."""
    settings = hwqnn.Job.load(job, read_overrides(overrides))
    _follow(lambda: hwqnn.run(settings, out, detach=detach), as_json)


def probe(
    job: JobArgument,
    out: Annotated[Path, typer.Option(help="The learned file to write.")] = Path("learned.json"),
    shots: Annotated[
        int | None, typer.Option(help="For each row; by default a tenth of the run's price.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(help="Keeps the counts; on the cloud, one under runs/.")
    ] = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the job's qubits once, within its budget, and save what was learned."""
    settings = hwqnn.Job.load(job, read_overrides(overrides))
    check_writable(out, keep=[job, settings.data.source])
    found = hwqnn.probe(settings, folder, shots=shots)
    found.save(out)
    typer.echo(f"Wrote {out}. Give it to a job as `noise:`.", err=True)
    if as_json:
        print_json(found.document() | {"file": out})
    else:
        print(found)


def resume(
    folder: RunArgument,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="budget.FIELD=VALUE", help="Change the budget, as in budget.usd=500."),
    ] = None,
    detach: DetachOption = False,
    uncancel: Annotated[
        bool, typer.Option("--uncancel", help="With --detach, carry on even a cancelled run.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Collect a run's results from the queue, and carry it on."""
    limits = {}
    for field, value in read_overrides(overrides).items():
        if not field.startswith("budget."):
            raise InputError(
                f"--set names {field}, but only the budget of a run can change, as in budget.usd=500. "
                "For other settings, start a new run."
            )
        limits[field.removeprefix("budget.")] = value
    _follow(lambda: hwqnn.resume(folder, budget=limits or None, detach=detach, uncancel=uncancel), as_json)


def status(folder: RunArgument, as_json: JsonOption = False) -> None:
    """Show where a folder stands, what it has spent, and its jobs in the queue."""
    print_record(hwqnn.status(folder), as_json)


def cancel(folder: RunArgument, as_json: JsonOption = False) -> None:
    """Stop all spending in a folder, and cancel its queued jobs. It can still be resumed."""
    print_record(hwqnn.cancel(folder), as_json)


def report(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Run folders, PyTorch layers' folders, or a sweep's folder."),
    ],
    paper: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write figures, tables, methods and counts to a folder of their own."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The page; by default in the folder, or comparison.html for several runs."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write the page of a run as far as it has come, of several side by side, or of a sweep."""
    from hwqnn.experiments.stored import is_sweep
    from hwqnn.runs.comparison.layers import only_measures

    if out:
        check_writable(out)
    sweep = is_sweep(folders[0])
    own_page = folders[0] / ("sweep.html" if sweep else REPORT)
    path = out or (own_page if len(folders) == 1 else Path("comparison.html"))
    if len(folders) == 1 and not sweep and not only_measures(folders[0]):
        found = hwqnn.open_run(folders[0])
        if paper:
            hwqnn.compare(found).paper(paper)
        found.report().save(path)
        document, lines = found.result.document(), []
    else:
        results = hwqnn.compare(*folders)
        if paper:
            results.paper(paper)
        results.save(path)
        document, lines = results.document(), [f"{results}\n"]
    if as_json:
        print_json(document | {"report": path.resolve()} | ({"paper": paper.resolve()} if paper else {}))
    else:
        print(*lines, path, *([paper / "paper.tex"] if paper else []), sep="\n")


def _follow(train: Callable[[], "hwqnn.Run | None"], as_json: bool) -> None:
    """Print how a training ended. Detaching is a success."""
    try:
        found = train()
    except RunStopped as stop:
        if as_json:
            print_json({"state": stop.state, "message": str(stop), "folder": stop.folder})
        raise
    if found is None:
        outcome = {"state": "idle", "message": "It may spend again. Repeat the call that began its work."}
    elif found.state != "finished":
        outcome = {"state": found.state, "message": found.message, "folder": str(found.folder)}
    elif as_json:
        outcome = {"state": "finished", "folder": str(found.folder)} | found.result.document()
    else:
        outcome = {"message": found.summary()}
    if as_json:
        print_json(outcome)
    else:
        print(outcome["message"])
