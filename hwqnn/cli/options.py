"""Arguments and output that several commands share."""

import json
from typing import Annotated, Any

import typer

JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="A job file, or the name of a packaged job.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Override a field, as in training.steps=20."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False, default=str))
