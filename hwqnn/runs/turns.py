"""Counts a layer's calls, so that the same angles again get fresh shots, and a replay gets the old ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from hwqnn.records.layer import Call
from hwqnn.storage import digest

_MARK_DIGITS = 15  # hexadecimal, so that a mark fits a signed 64-bit tensor


@dataclass
class Turns:
    """Each series is counted by itself. One call more or less then leaves the keys of all others alone."""

    taken: dict[str, int] = field(default_factory=dict)
    replayed: int = 0  # the last turn that was found under a key of an earlier release
    mark: int = 0  # of the last call

    @classmethod
    def at(cls, mark: int, calls: Iterable[Call]) -> "Turns":
        """As they stood after the call with this mark. One that is not among the `calls` has taken none."""
        by_mark = {call.mark: call for call in calls}
        turns = cls(mark=mark)
        while call := by_mark.pop(mark, None):
            turns.taken.setdefault(call.series, call.turn + 1)
            turns.replayed = max(turns.replayed, call.replayed)
            mark = call.after
        return turns

    def mark_after(self, key: str) -> int:
        return int(digest([self.mark, key])[:_MARK_DIGITS], 16)

    def take(self, call: Call) -> None:
        self.taken[call.series] = call.turn + 1
        self.replayed, self.mark = call.replayed, call.mark
