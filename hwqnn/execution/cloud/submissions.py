"""Follows submissions from intent to end, so that none is lost and none is paid for twice.

See docs/reference/runs.md.
"""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeVar

from hwqnn.backends import clock
from hwqnn.backends.cost import Tariff, billed
from hwqnn.backends.protocol import Busy, Cost, JobState, Outcome, Refused, Service, Unavailable
from hwqnn.devices.device import Device
from hwqnn.errors import HwqnnError
from hwqnn.execution.cloud.guards import check_account
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.ledger import KILLED, Submission

log = logging.getLogger("hwqnn")
T = TypeVar("T")

PARALLEL = 8  # requests at once; the vendors' clients keep ten connections
# How long a job may take to show in a search. Until then, "not found" does not mean "not sent".
SEARCH_DELAY_SECONDS = 120.0
CLOCK_SKEW_SECONDS = 3600.0


class Submissions:
    """The open submissions of a run. Every change reaches the journal before it is acted on."""

    def __init__(self, journal: Journal, service: Service, device: Device) -> None:
        check_account(journal, service)
        self.journal = journal
        self.ledger = journal.ledger
        self.service = service
        self.prices = device.profile.prices
        self._time_limit = device.profile.limits.time_limit
        self.open = {submission.id: submission for submission in self.ledger.open()}
        self.errors: list[HwqnnError] = []  # from requests that failed, for the caller to weigh and clear
        self.ended: list[tuple[Submission, Outcome]] = []  # likewise
        self.changes = 0  # grows whenever a job is accepted or ends
        self.absent: list[Submission] = []  # not found by the last search, and safe to send again
        self.cancelled: set[int | None] = set()  # the lines whose cancelling the service has accepted
        self._searched: set[str] = set()
        self._given_up: set[str] = set()  # tokens whose first job was never found, and may yet show
        self._missing: dict[int | None, float] = {}  # since when a job's result has seemed deleted
        final = {note["line"] for note in journal.notes("final usage")}
        pending = (note["line"] for note in journal.notes("pending usage"))
        self._pending = deque(line for line in pending if line not in final)
        self._work = lru_cache(maxsize=1)(journal.work)
        self._tariff = lru_cache(maxsize=1)(lambda key: Tariff(device, self._work(key).copies))
        self._pool = ThreadPoolExecutor(PARALLEL)
        journal.store.survive_power_loss(True)

    @property
    def unknown(self) -> list[Submission]:
        return [submission for submission in self.open.values() if submission.job_id is None]

    @property
    def known(self) -> list[Submission]:
        return [submission for submission in self.open.values() if submission.job_id is not None]

    @property
    def settled(self) -> bool:
        """Whether every open submission has its job, and is in no doubt of duplicates or its result."""
        return not self._missing and not any(
            s.job_id is None or self._may_have_duplicates(s) for s in self.open.values()
        )

    def send(self, intents: Sequence[Submission], limited: bool) -> None:
        """Record the intents, then submit them. If `limited`, each may run for the seconds it reserves."""
        earlier = set(self.open)
        with self.journal.store.transaction():
            intents = [self.ledger.save(replace(intent, sent=clock.now())) for intent in intents]
        self.open |= {intent.id: intent for intent in intents}
        work = self._work(intents[0].key)
        limit = {intent.id: intent.cost.qpu_seconds if limited else None for intent in intents}
        unsent = set()

        def submit(intent: Submission) -> str:
            try:
                return self.service.submit(intent.token, intent.part_of(work), limit[intent.id])
            except Busy:
                unsent.add(intent.id)
                raise

        sent = dict(self._each(submit, intents))
        with self.journal.store.transaction():
            for intent in intents:
                if intent.id in unsent - earlier:
                    self._forget(intent)
                else:  # even a failed request may have been stored, at any time until now
                    self._save(replace(intent, job_id=sent.get(intent), sent=clock.now()))
        self.changes += len(sent)

    def search(self) -> None:
        """Find the jobs behind intents of unknown fate, and any duplicates."""
        wanted = [s for s in self.open.values() if s.job_id is None or self._may_have_duplicates(s)]
        began = clock.now()
        self.absent = []
        for submission, job_ids in self._find(wanted):
            waited = began - submission.sent >= SEARCH_DELAY_SECONDS
            if found := self._unclaimed(submission, job_ids):
                self._adopt(submission, found)
            elif submission.job_id is None and waited:
                self._forget(submission)
                self._given_up.add(submission.token)
            elif submission.job_id is None and self.service.idempotent:
                self.absent.append(submission)
            # The id that is known is that of the last try, so a listing that has it has the earlier ones.
            if submission.job_id is not None and (waited or submission.job_id in job_ids):
                self._searched.add(submission.token)
        self.cancel([submission for submission in self.open.values() if submission.duplicate])

    def poll(self, everything: bool = False) -> None:
        """Collect jobs that have ended. Queues run in order, so stop at a group in which none has."""
        waiting = self.known
        size = 4 * PARALLEL
        groups = [waiting[:1], *(waiting[start : start + size] for start in range(1, len(waiting), size))]
        for group in groups:
            if not self._collect(group) and not everything:
                return

    def cancel(self, submissions: Sequence[Submission]) -> None:
        """Only `poll` tells whether they stopped in time."""
        new = [submission for submission in submissions if submission.id not in self.cancelled]
        self.cancelled |= {s.id for s, _ in self._each(lambda s: self.service.cancel(s.job_id or ""), new)}

    def book_sessions(self, close: bool = False) -> None:
        """Book the wall-clock time of sessions, which runs on between jobs."""
        for session, seconds in self.service.session_seconds(self.ledger.sessions(), close).items():
            self.ledger.book_session(session, billed(Cost(qpu_seconds=seconds), self.prices))

    def correct_usage(self) -> None:
        """Book the final time of jobs that were booked without it. They are asked about a few at a time."""
        asked = [self.ledger.line(line) for line in list(self._pending)[:PARALLEL]]
        self._pending.rotate(-len(asked))
        for submission in asked:
            seconds = self.service.final_seconds(submission.job_id or "")
            if seconds is None:
                continue
            with self.journal.store.transaction():
                self.ledger.rebook(
                    submission, billed(replace(submission.cost, qpu_seconds=seconds), self.prices)
                )
                self.journal.note("final usage", {"line": submission.id})
            self._pending.remove(submission.id)

    def attempt(self, request: Callable[[], T]) -> tuple[T] | None:
        """The answer, or None after adding the service's fault to `errors`."""
        try:
            return (request(),)
        except (Unavailable, Refused) as error:
            self.errors.append(error)
            return None

    def close(self) -> None:
        """Close any session, and bring the books up to date."""
        self._pool.shutdown(cancel_futures=True)
        with suppress(HwqnnError):  # a session left open times out, and the next resume books it
            self.book_sessions(close=True)
            self.correct_usage()

    def _collect(self, group: Sequence[Submission]) -> bool:
        """Returns whether the queue has got as far as this group."""
        works = {key: self._work(key) for key in {submission.key for submission in group}}

        def fetch(submission: Submission) -> tuple[JobState, Outcome] | None:
            job_id = submission.job_id or ""
            state = self.service.state(job_id)
            if state in ("queued", "running"):
                return None
            if submission.token in self._given_up and self._may_have_duplicates(submission):
                return None  # once it has ended, nobody would look for the first
            return state, self.service.collect(job_id, submission.part_of(works[submission.key]))

        ends = {}
        for submission, end in self._each(fetch, group):
            if not self._in_doubt(submission, deleted=end is not None and end[1].deleted) and end:
                ends[submission] = end
        # A last look, for a request that was still on its way during the first.
        finished = [(s, []) for s in ends] if self.service.idempotent else self._find(list(ends))
        # Once its jobs have ended, nothing else would lead a later process to their session.
        if not finished or not self.attempt(self.book_sessions):
            return any(submission.id in self._missing for submission in group)
        with self.journal.store.transaction():
            for submission, job_ids in finished:
                self._add_duplicates(submission, job_ids)
                self._end(submission, *ends[submission])
        return True

    def _in_doubt(self, submission: Submission, deleted: bool) -> bool:
        """A result that is only slow to show must not be paid for again."""
        if not deleted:
            self._missing.pop(submission.id, None)
            return False
        return clock.now() - self._missing.setdefault(submission.id, clock.now()) < SEARCH_DELAY_SECONDS

    def _usage(self, submission: Submission, outcome: Outcome) -> Cost:
        seconds = outcome.usage.qpu_seconds
        limit = submission.cost.qpu_seconds
        if not seconds and self.prices.usd_per_shot:
            # Where shots are billed no time is reported, and a budget of seconds must still bind.
            seconds = self._tariff(submission.key).seconds(outcome.usage)
        elif self._time_limit and not outcome.final:  # a killed job reached its limit, and none passes it
            seconds = limit if outcome.killed and not seconds else min(seconds, limit)
        usage = replace(outcome.usage, qpu_seconds=seconds)
        return replace(usage, usd=0.0) if outcome.prepaid else billed(usage, self.prices)

    def _end(self, submission: Submission, state: JobState, outcome: Outcome) -> None:
        usage = self._usage(submission, outcome)
        whole = outcome.counts is not None and outcome.counts.shots.all()
        if outcome.killed:
            failure = KILLED
        elif whole or (state == "cancelled" and submission.id in self.cancelled):
            failure = ""
        else:
            failure = outcome.failure or f"the job ended as {state}, without all of its counts"
        ended = self.ledger.save(
            replace(submission, ended=state, cost=usage, failure=failure), outcome.counts
        )
        if not outcome.final:
            self.journal.note("pending usage", {"line": ended.id})
            self._pending.append(ended.id)
        if outcome.killed or outcome.deleted:
            log.warning(
                "Job %s cost %s, and its result is lost: %s.", ended.job_id, usage, failure.rstrip(".")
            )
        self._missing.pop(submission.id, None)
        del self.open[submission.id]
        self.changes += 1
        self.ended.append((ended, outcome))
        if submission.duplicate and (usage.usd or usage.qpu_seconds):
            log.warning(
                "Job %s, a duplicate of one that seemed lost, ran before it could be cancelled. "
                "Its %.1f QPU seconds ($%.2f) are booked.",
                *(submission.job_id, usage.qpu_seconds, usage.usd),
            )

    def _may_have_duplicates(self, submission: Submission) -> bool:
        return not (self.service.idempotent or submission.duplicate or submission.token in self._searched)

    def _find(self, submissions: Sequence[Submission]) -> list[tuple[Submission, list[str]]]:
        """Each one's jobs, from one search, or nothing if it failed."""
        if not submissions:
            return []
        since = datetime.fromtimestamp(min(s.sent for s in submissions) - CLOCK_SKEW_SECONDS, UTC)
        answer = self.attempt(lambda: self.service.find({s.token for s in submissions}, since))
        return [(s, answer[0].get(s.token, [])) for s in submissions] if answer else []

    def _forget(self, intent: Submission) -> None:
        self.ledger.forget(intent)
        del self.open[intent.id]

    def _adopt(self, submission: Submission, job_ids: list[str]) -> None:
        """Keep the oldest job, which is the furthest ahead in the queue."""
        oldest, *others = [job_id for job_id in dict.fromkeys([*job_ids, submission.job_id]) if job_id]
        if others or oldest != submission.job_id:
            with self.journal.store.transaction():
                self._add_duplicates(self._save(replace(submission, job_id=oldest)), others)

    def _add_duplicates(self, submission: Submission, job_ids: list[str]) -> None:
        for job_id in self._unclaimed(submission, job_ids):
            if job_id != submission.job_id:
                self._save(replace(submission, id=None, job_id=job_id, duplicate=True))

    def _unclaimed(self, submission: Submission, job_ids: list[str]) -> list[str]:
        """The jobs that no other line of the ledger accounts for."""
        others = self.ledger.under(submission.token) if job_ids else []
        claimed = {other.job_id for other in others if other.id != submission.id}
        return [job_id for job_id in dict.fromkeys(job_ids) if job_id not in claimed]

    def _save(self, submission: Submission) -> Submission:
        submission = self.ledger.save(submission)
        self.open[submission.id] = submission
        return submission

    def _each(
        self, request: Callable[[Submission], T], submissions: Sequence[Submission]
    ) -> list[tuple[Submission, T]]:
        """The answers to the requests that succeeded. One failure must not lose the other answers."""

        answers = self._pool.map(lambda s: self.attempt(lambda: request(s)), submissions)
        return [(s, answer[0]) for s, answer in zip(submissions, answers, strict=True) if answer]
