"""Which rows of a measurement still have to be sent, in what submissions, reserving how much."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hwqnn.arrays import Ints
from hwqnn.backends.cost import UNBOUNDED_HEADROOM, Tariff, billed, rounded_up, shared_out
from hwqnn.backends.protocol import Cost, Outcome, Work
from hwqnn.display import dollars
from hwqnn.errors import RunStopped
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.ledger import KILLED, Submission

# A time limit of this many times the expected time is ample. With less to share, fewer jobs go at once.
AMPLE = 2
SPARE_SECONDS = 3  # on top of that, since most of a short job's time is a fixed cost that varies


class Backlog:
    """The rows of one measurement: which are in, and how often each has been tried."""

    def __init__(self, journal: Journal, key: str, work: Work, tariff: Tariff, attempts: int) -> None:
        self.ledger = journal.ledger
        self.key = key
        self.tariff = tariff
        self.profile = tariff.profile
        earlier = self.ledger.of(key)
        self.rounds = _rounds(tariff, work.shots, earlier)
        self.salt = f"{journal.store.run_id} {key} {hashlib.sha256(work.angles.tobytes()).hexdigest()}"
        shape = (len(self.rounds), len(work.angles))
        self.measured = np.zeros(shape, dtype=bool)
        self.tries = np.zeros(shape, dtype=np.int64)
        for round_, rows, counts in self.ledger.results(key, work):
            self.measured[round_, rows] |= counts.shots > 0
        self.ended = [submission for submission in earlier if submission.ended and not submission.duplicate]
        for submission in self.ended:
            self.tries[submission.round, submission.rows] += 1
        self.allowed = self.tries + attempts  # resuming a paused run grants new attempts
        self.failure = ""

    def record(self, submission: Submission, outcome: Outcome) -> None:
        """Take in a submission that has just ended."""
        if submission.key != self.key:
            return
        cells = submission.round, submission.rows
        if outcome.counts is not None:
            self.measured[cells] |= outcome.counts.shots > 0
        if not submission.duplicate:
            self.tries[cells] += 1
            self.ended.append(submission)
            if submission.failure:
                self.failure = f"job {submission.job_id}: {submission.failure}"
            if outcome.killed or not outcome.retryable:
                self.allowed[cells] = 0
            elif outcome.deleted:  # each try is paid for, and a result that vanishes twice will again
                self.allowed[cells] = np.minimum(self.allowed[cells], self.tries[cells] + 1)

    def intents(self, open_: Iterable[Submission]) -> list[Submission]:
        """Submissions for the rows that are neither measured nor under way, each at its expected cost."""
        missing = ~self.measured
        for submission in open_:
            if submission.key == self.key:
                missing[submission.round, submission.rows] = False
        slowness = self._slowness() if missing.any() else 1.0
        intents = []
        for round_, shots in enumerate(self.rounds):
            rows = np.flatnonzero(missing[round_])
            size = self.tariff.rows_per_submission(shots)
            for start in range(0, len(rows), size):
                part = rows[start : start + size]
                cost = self.tariff.submissions(1, len(part), shots)
                cost = self._with_seconds(cost, self.tariff.seconds(cost) * slowness)
                intents.append(Submission(self.key, self._token(round_, part), part, round_, shots, cost))
        return intents

    def exhausted(self, intents: Iterable[Submission]) -> RunStopped | None:
        """The reason to pause, if some of these rows may not be tried again."""
        spent = self.tries >= self.allowed
        if not spent.any() or not any(spent[intent.round, intent.rows].any() for intent in intents):
            return None
        return RunStopped(
            "paused",
            f"Paused: rows of {self.key} keep failing, or cannot succeed as they are ({self.failure}). "
            "The rows that ran are kept. Resume to try the others again.",
        )

    def loss(self) -> str:
        """A sentence on the jobs that were stopped at their time limit, or nothing."""
        if not (killed := self._killed()):
            return ""
        cost = sum((submission.cost for submission in killed), Cost())
        lost = (
            f"{dollars(cost.usd)} ({cost.qpu_seconds:,.0f} QPU seconds)" if cost.qpu_seconds else "its time"
        )
        return (
            f"The time limit stopped job {', '.join(str(submission.job_id) for submission in killed)}, "
            f"which took longer than estimated and gave no result: {lost} is billed and lost. "
            "The next try gets all the time that is left."
        )

    def least(self, intent: Submission) -> Cost:
        """What the budget must have free for this intent to go, even alone."""
        timing, expected = self.profile.timing, intent.cost.qpu_seconds
        if timing.unbounded:
            slowest = max([expected, *(submission.cost.qpu_seconds for submission in self.ended)])
            return self._with_seconds(intent.cost, UNBOUNDED_HEADROOM * slowest)
        if not self.profile.limits.time_limit:
            return intent.cost
        quoted = self.tariff.submissions(1, len(intent.rows), intent.shots).qpu_seconds
        # Where the device has proved slow, `expected` has used up some of the margin.
        seconds = [quoted * (1 + timing.margin), expected * (1 + timing.margin / 2)]
        seconds += [AMPLE * submission.cost.qpu_seconds for submission in self._killed()]
        return self._with_seconds(intent.cost, max(seconds))

    def wave(self, intents: Sequence[Submission], left: float | None, idle: float) -> list[Submission]:
        """The first intents for which `left` seconds are ample, each reserving the most that it may take.

        A job can overrun its estimate, but not its limit, so the limit is what must be reserved. A session
        also bills `idle` seconds after a crash.
        """
        if left is None or not (self.profile.limits.time_limit or self.profile.timing.unbounded):
            return list(intents)
        ample = np.array([self._ample(intent) for intent in intents])
        ample = ample[np.cumsum(ample) <= left]
        if self.profile.limits.time_limit and len(ample):
            shares = np.floor(ample * left / ample.sum())
            # What a job reserves, no other work can use. But one that was cut off may need any time at all.
            ample = shares if self._killed() else np.minimum(shares, ample + SPARE_SECONDS + idle)
        return [self._reserving(intent, seconds) for intent, seconds in zip(intents, ample, strict=False)]

    def alone(self, intent: Submission, left: float) -> Submission:
        """The intent with all of the time that is left."""
        return self._reserving(intent, math.floor(left + 1e-6))

    def _ample(self, intent: Submission) -> float:
        least = self.least(intent).qpu_seconds
        if self.profile.limits.time_limit:
            return max(least, AMPLE * intent.cost.qpu_seconds)
        if any(submission.cost.qpu_seconds for submission in self.ended):
            return least
        return self.profile.limits.longest_submission_seconds or math.inf  # none has been timed yet

    def _killed(self) -> list[Submission]:
        return [submission for submission in self.ended if submission.failure == KILLED]

    def _reserving(self, intent: Submission, seconds: float) -> Submission:
        return replace(intent, cost=self._with_seconds(intent.cost, seconds))

    def _with_seconds(self, cost: Cost, seconds: float) -> Cost:
        if self.profile.limits.time_limit:
            seconds = max(rounded_up(seconds), 1)
        return billed(replace(cost, qpu_seconds=float(seconds)), self.profile.prices)

    def _slowness(self) -> float:
        """How much longer than estimated this run's jobs have taken, beyond what rounding explains."""
        used = self.ledger.succeeded()
        expected = self.tariff.seconds(used)
        rounding = used.submissions if self.profile.limits.time_limit else 0
        return max((used.qpu_seconds - rounding) / expected, 1.0) if expected else 1.0

    def _token(self, round_: int, rows: Ints) -> str:
        """The same whenever the same attempt is sent again, so a job that arrived late is still found."""
        attempt = f"{self.salt} {round_} {self.tries[round_, rows].max()}".encode() + rows.tobytes()
        return f"hwqnn-{hashlib.sha256(attempt).hexdigest()[:40]}"


def _rounds(tariff: Tariff, shots: int, earlier: Sequence[Submission]) -> list[int]:
    """A measurement keeps the rounds that it began with, even if the device's limits have changed."""
    rounds = tariff.rounds(shots)
    for submission in earlier:
        if submission.round >= len(rounds) or submission.shots != rounds[submission.round]:
            return shared_out(shots, round(shots / submission.shots))
    return rounds
