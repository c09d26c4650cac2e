"""An IBM device, through qiskit-ibm-runtime's sampler.

See docs/reference/clouds.md.
"""

import logging
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from qiskit.exceptions import QiskitError
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.exceptions import RuntimeInvalidStateError

from hwqnn.backends import clock
from hwqnn.backends.cost import Tariff, rounded_up
from hwqnn.backends.counts import Counts
from hwqnn.backends.ibm.account import Account
from hwqnn.backends.ibm.errors import NotFound, Unauthorized
from hwqnn.backends.ibm.modes import Modes, moment, reported_seconds
from hwqnn.backends.ibm.program import mode_tag, read_counts, sampler_options, sampler_pub
from hwqnn.backends.protocol import (
    SESSION_IDLE_SECONDS,
    CloudSpec,
    Cost,
    DeviceStatus,
    FreeTime,
    JobState,
    Outcome,
    Service,
    Unavailable,
    Work,
)
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device, device_of
from hwqnn.errors import InputError

log = logging.getLogger("hwqnn")
T = TypeVar("T")

ENDS: dict[str, JobState] = {"DONE": "done", "ERROR": "failed", "CANCELLED": "cancelled"}
# IBM works out a job's usage some time after its end.
USAGE_WAIT_SECONDS = 300.0
KILL_CODES = re.compile(r"Error code 130[45]\b")
DELETED = "IBM no longer has its result"


def connect_ibm(name: str, spec: CloudSpec) -> tuple[Device, "IbmService"]:
    service = IbmService(name.lower(), spec)
    return service.device, service


def _in_session(job: Any) -> bool:
    return mode_tag("session") in (job.tags or ())


def _is_pending(usage: dict[str, Any]) -> bool:
    return usage.get("status") == "pending"


class IbmService(Service):
    """One IBM device, under one instance."""

    idempotent = False

    def __init__(self, name: str, spec: CloudSpec) -> None:
        self.spec = spec
        self._account = Account(spec)
        self._account.bill_to(name)
        self._backend = self._account.backend(name)
        self._modes = Modes(spec.mode)
        self.idle_seconds = SESSION_IDLE_SECONDS if spec.mode == "session" else 0.0
        self._jobs: dict[str, Any] = {}
        self._ended_at: dict[str, float] = {}
        self.device = self._describe(name)

    @property
    def account(self) -> str:
        return self._account.instance or ""

    def submit(self, token: str, work: Work, max_seconds: float | None) -> str:
        pub = sampler_pub(work, self._backend.configuration().n_qubits)
        estimate = self._estimate(work)

        def send() -> str:
            mode, limit = self._modes.for_job(self._backend, max_seconds, estimate)
            job = Sampler(mode, sampler_options(self.spec, token, int(work.shots), limit)).run([pub])
            self._jobs[job.job_id()] = job
            return job.job_id()

        return self._call(send, "taking a job")

    def find(self, tokens: Collection[str], since: datetime) -> dict[str, list[str]]:
        # A tag is unique, so `since` could only hide a job, if this machine's clock is wrong.
        def search(token: str) -> list[str]:
            jobs = self._account.service.jobs(limit=None, job_tags=[token], descending=False)
            return [job.job_id() for job in jobs]

        return self._call(lambda: {token: search(token) for token in tokens}, "searching for a job")

    def state(self, job_id: str) -> JobState:
        def read() -> JobState:
            self._modes.close_batch()
            job = self._job(job_id)
            status = job.status()
            if status not in ENDS:
                return "running" if status == "RUNNING" else "queued"
            return "running" if self._usage_is_due(job) else ENDS[status]

        try:
            return self._call(read, f"reporting on job {job_id}")
        except NotFound:
            return "done"  # `collect` tells that it was deleted

    def collect(self, job_id: str, work: Work) -> Outcome:
        doing = f"returning job {job_id}"
        try:
            seconds, final = self._call(lambda: self._seconds(self._job(job_id), work), doing)
        except NotFound:
            seconds, final = self._estimate(work), True
        try:
            counts, failure = self._call(lambda: self._result(self._job(job_id), work), doing)
        except NotFound:
            counts, failure = None, DELETED
        self._jobs.pop(job_id, None)
        rows = len(work.angles)
        if counts is not None:
            return Outcome(counts, Cost(int(counts.shots.sum()), rows, 1, seconds), final=final)
        if failure == DELETED:
            return Outcome(
                None, Cost(rows * work.shots, rows, 1, seconds), failure, deleted=True, final=final
            )
        usage = Cost(submissions=int(seconds > 0), qpu_seconds=seconds)
        return Outcome(None, usage, failure, killed=bool(KILL_CODES.search(failure)), final=final)

    def cancel(self, job_id: str) -> None:
        def stop() -> None:
            try:
                self._job(job_id).cancel()
            except RuntimeInvalidStateError:
                pass  # it has ended
            finally:  # the handle now says "cancelled" for good, even if the job finishes first
                self._jobs.pop(job_id, None)

        with suppress(NotFound):
            self._call(stop, f"cancelling job {job_id}")

    def status(self) -> DeviceStatus:
        return self._renewing(lambda: self._account.status(self._backend))

    def calibration(self) -> Calibration:
        return self._renewing(lambda: self._account.calibration(self._backend))

    def session_seconds(self, known: list[str], close: bool) -> dict[str, float]:
        def read() -> dict[str, float]:
            if close:
                self._modes.close_batch()
            return self._modes.session_seconds(self._account.service, known, close)

        return self._call(read, "reporting on a session")

    def limit_sessions(self, seconds: float | None) -> None:
        self._modes.seconds_left = seconds

    def final_seconds(self, job_id: str) -> float | None:
        def read() -> float | None:
            usage = self._account.service.job(job_id).metrics().get("usage", {})
            return None if _is_pending(usage) else reported_seconds(usage)

        with suppress(NotFound):
            return self._call(read, f"reporting on job {job_id}")
        return None

    def free_time(self) -> FreeTime | None:
        return self._renewing(self._account.free_time)

    def _describe(self, name: str) -> Device:
        device = device_of(self.calibration(), name).in_cloud()
        timing = {}
        if rep_delay := getattr(self._backend.configuration(), "default_rep_delay", None):
            timing["rep_delay_us"] = round(rep_delay * 1e6, 6)
        if self._account.is_free:
            if self.spec.mode == "session":
                raise InputError("cloud.mode is 'session', which IBM's free plan lacks. Use job or batch.")
            # At a price of 0, a budget in dollars would let one run use up the month's free minutes.
            log.info("The IBM instance is free. Dollars show its time at the paid price, and are not billed.")
        return device.with_profile(timing=timing).with_suppression(self.spec.suppression)

    def _job(self, job_id: str) -> Any:
        job = self._jobs.get(job_id) or self._account.service.job(job_id)
        self._jobs[job_id] = job
        if _in_session(job):
            self._modes.touched.add(job.session_id)
        return job

    def _usage_is_due(self, job: Any) -> bool:
        """Whether to wait a little for the usage of a job that has ended. In a session, waiting is billed."""
        if _in_session(job) or job.status() == "CANCELLED":
            return False
        metrics = job.metrics()
        seen = self._ended_at.setdefault(job.job_id(), clock.now())
        ended = min(moment(metrics.get("timestamps", {}).get("finished")) or seen, seen)
        return _is_pending(metrics.get("usage", {})) and clock.now() - ended < USAGE_WAIT_SECONDS

    def _result(self, job: Any, work: Work) -> tuple[Counts | None, str]:
        """The counts, or else why there are none."""
        if job.status() == "DONE":
            result = job.result()
            return (None, DELETED) if result is None else (read_counts(result, work), "")
        try:
            job.result()
        except QiskitError as error:
            return None, self._account.redact(error.message)
        return None, ""

    def _seconds(self, job: Any, work: Work) -> tuple[float, bool]:
        """What to book for a job that has ended, and whether that is final."""
        if job.status() not in ENDS:  # it was missing for a moment
            raise Unavailable(f"IBM's job {job.job_id()} has not ended yet.")
        if _in_session(job):  # the session is billed instead
            if job.status() == "DONE":
                self._modes.ran(job.session_id, self._estimate(work))
            return 0.0, True
        metrics = job.metrics()
        usage, times = metrics.get("usage", {}), metrics.get("timestamps", {})
        seconds, final = reported_seconds(usage), not _is_pending(usage)
        if seconds is not None and final:
            return seconds, True
        if job.status() != "DONE" and (seconds or not usage.get("value")):
            return seconds or 0.0, final  # a failed job's figure stays pending for hours, and seldom moves
        log.warning(
            "IBM has given no final time for job %s, so the most that is likely is booked.", job.job_id()
        )
        if not seconds and times.get("running") and times.get("finished"):
            seconds = rounded_up(moment(times["finished"]) - moment(times["running"]))
        return max(seconds or 0.0, self._estimate(work)), False

    def _estimate(self, work: Work) -> float:
        return Tariff(self.device, work.copies).submissions(1, len(work.angles), work.shots).qpu_seconds

    def _call(self, request: Callable[[], T], doing: str) -> T:
        return self._renewing(lambda: self._account.call(request, doing))

    def _renewing(self, request: Callable[[], T]) -> T:
        """The client renews its token by the clock alone, so one revoked early needs a new sign-in."""
        try:
            return request()
        except Unauthorized as error:
            self._account.renew()
            self._backend = self._account.backend(self._backend.name)
            self._jobs = {}
            self._modes.current = None
            raise Unavailable(str(error)) from None
