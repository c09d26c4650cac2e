"""Files that commands read and write."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from hwqnn.errors import InputError


def _decimal_mark(mark: str | None) -> str | None:
    if mark not in (None, ".", ","):
        raise InputError(f"--decimal is {mark!r}; expected '.' or ','.")
    return mark


ModelArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="A finished run's folder, or a saved model.")
]
DecimalOption = Annotated[
    str | None, typer.Option(metavar=".|,", callback=_decimal_mark, help="The data file's decimal mark.")
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]


def check_writable(path: Path, keep: Iterable[Path] = (), replace: bool = True) -> None:
    """Refuse before any work. The files in `keep` are the command's own input."""
    if any(path.resolve() == other.resolve() for other in keep):
        raise InputError(f"{path} is an input of this command. Write to another file.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists and is writable.")
    if path.exists() and not replace:
        raise InputError(f"{path} exists. Add --force to replace it, or name another file.")


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    typer.echo(f"Wrote {path}.", err=True)
