"""Runs one measurement on a cloud service: reserve, send, wait, and rerun what failed."""

import logging
import sys
from contextlib import suppress
from functools import partial
from itertools import accumulate

from hwqnn.backends import clock
from hwqnn.backends.cost import Tariff
from hwqnn.backends.protocol import Busy, Cost, Refused, Service, Unavailable, Work
from hwqnn.devices.device import Device
from hwqnn.errors import RunStopped
from hwqnn.execution.cloud.backlog import Backlog
from hwqnn.execution.cloud.guards import DeviceWatch, RateLimit
from hwqnn.execution.cloud.submissions import PARALLEL, Submissions
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.ledger import Submission
from hwqnn.execution.wallet import Allowance

log = logging.getLogger("hwqnn")

FIRST_POLL_SECONDS = 0.5
LONGEST_POLL_SECONDS = 20.0
FULL_POLL_EVERY = 30  # idle rounds, in case the oldest job is stuck while others end


class CloudDispatch:
    """Sends a journal's work to one service, in waves that the budget and the vendor's quotas hold."""

    def __init__(
        self,
        journal: Journal,
        device: Device,
        service: Service,
        allowance: Allowance,
        detach: bool,
        attempts: int,
    ) -> None:
        self.journal = journal
        self.allowance = allowance
        self.detach = detach
        self.attempts = attempts
        self.submissions = Submissions(journal, service, device)
        self.device = DeviceWatch(journal, service, device.calibration)
        self.rate = RateLimit(journal, device.profile.limits.submissions_per_minute)

    def run(self, key: str, work: Work, tariff: Tariff) -> None:
        """Return once the journal holds every row of `work`, and no submission is open."""
        backlog = Backlog(self.journal, key, work, tariff, self.attempts)
        try:
            self._work_off(backlog, work)
        except RunStopped as stop:
            if loss := backlog.loss():
                raise RunStopped(stop.state, f"{loss} {stop}", stop.folder) from None
            raise

    def close(self) -> None:
        self.submissions.close()

    def _work_off(self, backlog: Backlog, work: Work) -> None:
        submissions = self.submissions
        faults = idle = 0
        while True:
            self.allowance.check_not_cancelled()
            before = submissions.changes
            thorough = self.detach or idle % FULL_POLL_EVERY == FULL_POLL_EVERY - 1
            submissions.search()
            submissions.poll(everything=thorough)
            while submissions.ended:
                submission, outcome = submissions.ended.pop(0)
                backlog.record(submission, outcome)
                if outcome.killed:  # the others' limits are as short
                    submissions.cancel(submissions.known)
            intents = backlog.intents(submissions.open.values())
            if not intents and not submissions.open:
                return
            if thorough and submissions.known:
                submissions.attempt(self._check_not_held)
            self._send_again()
            if intents and not submissions.errors:
                submissions.attempt(partial(self._send, backlog, intents, work))
            if submissions.changes > before:
                faults = idle = 0
            if submissions.errors and not self._waiting_for_room(faults):
                faults += 1
                self._back_off(faults)
                continue
            submissions.errors.clear()
            if self.detach and submissions.settled:
                raise RunStopped(
                    "detached", f"{backlog.key} is in the queue. `hwqnn resume` collects it and carries on."
                )
            if not submissions.unknown:
                faults = 0
            clock.sleep(min(FIRST_POLL_SECONDS * 1.5 ** min(idle, 20), LONGEST_POLL_SECONDS))
            idle += 1

    def _send(self, backlog: Backlog, intents: list[Submission], work: Work) -> None:
        """Send the next wave, if the budget holds all of the intents: half a step is of no use."""
        submissions, profile = self.submissions, backlog.profile
        room = (profile.limits.max_open or sys.maxsize) - len(submissions.open)
        # A job of unknown fate may be in a session, whose cost is then unknown too.
        if room < 1 or (submissions.unknown and not submissions.service.idempotent):
            return
        submissions.book_sessions()
        submissions.correct_usage()
        wanted = sum((intent.cost for intent in intents), Cost())
        exhausted = backlog.exhausted(intents)
        if submissions.open and (exhausted or not self.allowance.covers(wanted)):
            return  # collect what is under way first, which may also free its reservation
        self.allowance.require(wanted, backlog.key)
        if exhausted:
            self.device.check_online()
            raise exhausted
        left = self.allowance.seconds_left(profile.prices)
        wave = backlog.wave(self._within_free_time(intents[:room]), left, submissions.service.idle_seconds)
        if not wave and submissions.open:
            return
        if not wave and left is not None:
            self.allowance.require(backlog.least(intents[0]), backlog.key)
            wave = [backlog.alone(intents[0], left)]
        self.device.check(work.copies)
        submissions.service.limit_sessions(left)
        self._submit(wave, limited=left is not None and profile.limits.time_limit)

    def _within_free_time(self, intents: list[Submission]) -> list[Submission]:
        """Those that fit in what is left of the account's allowance, after the jobs that are under way."""
        waiting = bool(self.submissions.open)
        free = self.device.check_free_time(0 if waiting else intents[0].cost.qpu_seconds)
        free -= sum(submission.cost.qpu_seconds for submission in self.submissions.open.values())
        totals = accumulate(intent.cost.qpu_seconds for intent in intents)
        return [intent for intent, total in zip(intents, totals, strict=True) if total <= free]

    def _check_not_held(self) -> None:
        """The allowance can run out while a job is queued, and the vendor then holds it without a word."""
        if self.submissions.service.state(self.submissions.known[0].job_id or "") == "queued":
            self.device.check_free_time(1)

    def _waiting_for_room(self, faults: int) -> bool:
        """Whether the service keeps saying only that it is busy, which the run's own jobs' ends will mend."""
        busy = all(isinstance(error, Busy) for error in self.submissions.errors)
        return busy and bool(self.submissions.known) and faults >= clock.CALL_PATIENCE

    def _send_again(self) -> None:
        """The same token gets the first job back if there was one, which a search may not show yet."""
        if self.submissions.absent and self.allowance.covers(Cost()):
            self._submit(self.submissions.absent, limited=False)

    def _submit(self, queue: list[Submission], limited: bool) -> None:
        while queue and not self.submissions.errors:
            self.allowance.check_not_cancelled()
            count = self.rate.take(min(len(queue), 2 * PARALLEL))
            self.submissions.send(queue[:count], limited)
            if not self.submissions.service.idempotent:
                self.submissions.search()  # to cancel any duplicate at once
            queue = queue[count:]

    def _back_off(self, faults: int) -> None:
        errors = self.submissions.errors
        self.submissions.errors = []
        for error in errors:
            if isinstance(error, Refused):
                with suppress(Unavailable, Refused):
                    self.device.check_online()  # the likeliest cause, and the plainer message
                raise RunStopped(
                    "paused", f"Paused: {error} What has run is kept; resume once that is put right."
                )
        if faults > clock.RUN_PATIENCE:
            raise RunStopped(
                "paused", f"Paused: {errors[-1]} What has run is kept; resume when the service is back."
            )
        log.info("%s Trying again.", errors[-1])
        clock.back_off(faults)
