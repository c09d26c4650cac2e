"""The `hwqnn` command. Command files import their work inside the command, to keep `--help` quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from hwqnn import __version__
from hwqnn.cli import bounds, calibration, experiments, jobs, models, runs
from hwqnn.errors import HwqnnError, on_command_line

# Imports make many lasting objects, which Python's default has the collector search again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Predict, train and compare quantum neural networks on IBM and Amazon Braket devices.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # a rich traceback could print credentials among the locals
    rich_markup_mode=None,
)
app.command()(runs.run)
app.command()(runs.predict)
app.command()(bounds.advise)
app.command()(runs.probe)
app.command()(jobs.init)
app.command()(experiments.plan)
app.command()(models.apply)
app.command()(models.export)
app.command()(jobs.schema)
app.command()(runs.status)
app.command()(runs.resume)
app.command()(runs.cancel)
app.command()(runs.report)
app.command()(calibration.devices)
app.command()(bounds.bounds)
app.command()(experiments.sweep)
app.command()(experiments.reproduce)
app.add_typer(calibration.app, name="calibration")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hwqnn {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    previous, thresholds = on_command_line.set(True), gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # a process that is ending need not search for garbage
    try:
        app()
    except HwqnnError as error:
        print(f"hwqnn: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        on_command_line.reset(previous)
        gc.set_threshold(*thresholds)
