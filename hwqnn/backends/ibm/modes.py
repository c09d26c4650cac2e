"""IBM's execution modes, and what each is billed for: single jobs, a batch a step, or a session.

See docs/reference/clouds.md.
"""

import threading
from datetime import datetime
from typing import Any

from qiskit_ibm_runtime import Batch, Session

from hwqnn.backends import clock
from hwqnn.backends.cost import rounded_up
from hwqnn.backends.protocol import Busy

LONGEST_SESSION_SECONDS = 8 * 3600  # IBM's default
JOB_SHARE = 0.25  # of a session's money, kept for the job that is running when its time is up


class Modes:
    """Methods call the client directly, and the caller translates its errors."""

    def __init__(self, mode: str) -> None:
        self.mode = mode
        self.current: Any = None
        self.touched: set[str] = set()  # sessions that this process opened, or met through their jobs
        self.seconds_left: float | None = None  # of the budget
        self._job_seconds = 0.0  # the most that a job of the current session may take
        self._began: dict[str, float] = {}  # by this machine's clock, for when IBM tells no time
        self._busy: dict[str, float] = {}
        self._final: dict[str, float] = {}
        self._lock = threading.Lock()

    def for_job(self, backend: Any, limit: float | None, estimate: float) -> tuple[Any, float | None]:
        """What the sampler runs in, and the job's time limit there."""
        if self.mode == "job":
            return backend, limit
        with self._lock:
            if self.current is not None and not self.current.details()["accepting_jobs"]:
                self.current = None
            if self.mode == "session":
                return self._in_session(backend, limit, estimate)
            if self.current is None:
                self.current = Batch(backend)
            return self.current, limit

    def close_batch(self) -> None:
        """Its queued jobs still run. Left open, it would expire under a later step."""
        with self._lock:
            if self.mode == "batch" and self.current is not None:
                self.current.close()
                self.current = None

    def ran(self, session_id: str, seconds: float) -> None:
        """Note a job that has ended: its session began at least as long ago as all of them took."""
        with self._lock:
            self._busy[session_id] = self._busy.get(session_id, 0.0) + seconds
            latest = clock.now() - self._busy[session_id]
            self._began[session_id] = min(self._began.get(session_id, latest), latest)

    def session_seconds(self, service: Any, known: list[str], close: bool) -> dict[str, float]:
        """The billed time of every session. All are closed but the current one, and with `close` that too."""
        current = self.current.session_id if self.current and self.mode == "session" else None
        self.touched.update(known)
        seconds = dict(self._final)
        for session_id in sorted(self.touched - set(self._final)):
            session = self.current if session_id == current else Session.from_id(session_id, service)
            details = session.details()
            if details["accepting_jobs"] and (close or session_id != current):
                session.close()
                details = session.details()
            if session_id == current and not details["accepting_jobs"]:
                self.current = None
            seconds[session_id] = self._elapsed(session_id, details)
            if details["state"] == "closed":
                self._final[session_id] = seconds[session_id]
        return seconds

    def _in_session(self, backend: Any, limit: float | None, estimate: float) -> tuple[Any, float | None]:
        """A session bills wall-clock time, and lets a running job finish when its own time is up.

        So its life and its longest job must together fit in what was left of the budget when it opened.
        """
        ample = 2 * estimate
        if self.current is not None and limit is not None and self._job_seconds < min(limit - 1, ample):
            self.current.close()
            self.current = None
        if self.current is None:
            if self.touched - set(self._final):  # what is left is unknown until its last seconds are booked
                raise Busy("The last IBM session has not ended yet.")
            life = None
            if self.seconds_left is not None:
                left = int(self.seconds_left + 1e-6)
                self._job_seconds = min(max(int(JOB_SHARE * left), ample), left - 1)
                life = min(int(left - self._job_seconds), LONGEST_SESSION_SECONDS)
            self.current = Session(backend, life)
            self.touched.add(self.current.session_id)
        return self.current, None if limit is None else min(limit, self._job_seconds)

    def _elapsed(self, session_id: str, details: dict[str, Any]) -> float:
        """IBM's figure or, as it is withdrawing those in seconds, the time since the first job began."""
        if details["usage_time"] is not None:
            return float(details["usage_time"])
        if seconds := reported_seconds(details["usage"] or {}):
            return seconds
        began = moment(details["started_at"]) or self._began.get(session_id)
        if began is None:
            return 0.0
        ended = clock.now()
        if details["state"] == "closed" and details["closed_at"]:
            ended = max(moment(details["closed_at"]), moment(details["last_job_completed"]))
        return rounded_up(max(ended - began, 0))


def reported_seconds(usage: dict[str, Any]) -> float | None:
    """The seconds in a job's or a session's usage. Its `value` is in units of no fixed rate."""
    if usage.get("qpu_charge_time_seconds") is not None:
        return float(usage["qpu_charge_time_seconds"])
    parts = [part["metric"]["value"] for part in usage.get("details") or () if "metric" in part]
    return float(sum(parts)) if parts else None


def moment(timestamp: str | None) -> float:
    """Seconds since the epoch, or 0 for a time that IBM left out."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0.0
