"""Errors that reach users as one message, without a traceback."""

from collections.abc import Iterable
from contextvars import ContextVar
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal, NamedTuple

StopState = Literal["detached", "budget", "paused", "cancelled"]
on_command_line = ContextVar("on_command_line", default=False)


class HwqnnError(Exception):
    """Something failed for a reason that the message explains."""

    exit_code = 1


class InputError(HwqnnError, ValueError):
    """Bad input. The message names the field, the value and the fix."""

    exit_code = 2


class RunStopped(HwqnnError):
    """A run stopped early, and can be resumed. `state` says why, and `folder` is where it is kept."""

    exit_code = 3

    def __init__(self, state: StopState, message: str, folder: Path | None = None) -> None:
        super().__init__(message)
        self.state = state
        self.folder = folder

    def __reduce__(self) -> tuple[type["RunStopped"], tuple[StopState, str, Path | None]]:
        """So that it can come back from a worker process."""
        return RunStopped, (self.state, str(self), self.folder)


class Argument(NamedTuple):
    """What a message tells the user to change, spelt as that user would type it."""

    python: str
    command: str

    def __str__(self) -> str:
        return f"`{self.command if on_command_line.get() else self.python}`"


class MissingExtra(InputError, ImportError):
    """An optional package is not installed."""


def optional_import(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that the extra named `extra` installs. `purpose` is what needs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f'Install the extra with `pip install ".[{extra}]"` in the checkout.'
        ) from None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest choice, or nothing."""
    matches = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
