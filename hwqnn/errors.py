"""Errors that reach users as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class HwqnnError(Exception):
    """Something failed for a reason that the message explains."""

    exit_code = 1


class InputError(HwqnnError, ValueError):
    """Bad input. The message names the field, the value and the fix."""

    exit_code = 2


class RunStopped(HwqnnError):
    """A run stopped early with nothing lost, and can be resumed.

    `state` is one of "detached", "budget", "paused" or "cancelled".
    """

    exit_code = 3

    def __init__(self, state: str, message: str) -> None:
        super().__init__(message)
        self.state = state


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest choice, or nothing."""
    matches = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
