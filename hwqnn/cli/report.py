"""`hwqnn report`."""

from pathlib import Path
from typing import Annotated

import typer

from hwqnn.cli.options import JsonOption, print_json


def report(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.")], as_json: JsonOption = False
) -> None:
    """Write a run's report again, from its stored records."""
    from hwqnn.records.folder import RunFolder
    from hwqnn.runs.run import write_report

    folder = RunFolder.existing(run)
    with folder.owned():
        path = write_report(folder)
    if as_json:
        print_json(folder.result().document())
    else:
        print(path)
