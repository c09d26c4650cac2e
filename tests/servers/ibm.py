"""A loopback IBM Quantum Platform, with its sign-in, for the unpatched qiskit-ibm-runtime."""

import base64
import json
import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qs

from hwqnn.backends.protocol import Cost
from tests.servers.base import LoopbackServer, Reply, route
from tests.servers.ibm_chips import Chip
from tests.servers.ibm_programs import Program

# The client takes a URL with this word in it as it is, instead of deriving a host name from it.
API = "/experimental"
API_KEY = "ibm-test-key-Zx81kQ7pLw"
SIGNATURE = "c2lnbmVkLWJ5LWxvb3BiYWNr"
USD_PER_SECOND = 1.6
MOST_REQUEST_BYTES = 50_000_000
SESSION_IDLE_SECONDS = 60
FAILED_USAGE_DELAY = 9 * 3600
UNITS_PER_SECOND = 0.0166  # no fixed rate is published
STATUSES = {"queued": "Queued", "running": "Running", "done": "Completed", "failed": "Failed"}
NOT_FOUND = Reply({"errors": [{"message": "Not found."}]}, 404)


def crn(instance):
    return f"crn:v1:bluemix:public:quantum-computing:us-east:a/account:{instance}::"


@dataclass
class Session:
    mode: str
    backend: str
    max_ttl: float
    closed: float | None = None
    jobs: list = field(default_factory=list)


class IbmServer(LoopbackServer):
    """ibm_fez is a 156-qubit Heron. ibm_manila has five qubits, and is far quicker to load."""

    SECRETS = (API_KEY, SIGNATURE)

    def __init__(self, clock=None):
        super().__init__(clock)
        self.chips = {name: Chip(name) for name in ("ibm_fez", "ibm_manila")}
        self.instances = {"paid": ("paygo", list(self.chips)), "open": ("free", ["ibm_manila"])}
        self.api_key = API_KEY
        self.sessions = {}
        self.slowness = 1.0  # true time over the documented estimate
        self.search_delay = 0.0  # until a job shows in listings
        self.usage_delay = 0.0  # from a job's end until its usage is known
        self.seconds_fields = True  # IBM is withdrawing them in favour of resource units
        self.usage_details = True  # the seconds that lie behind the resource units
        self.timestamps = True
        self.allowance_seconds = None  # jobs past it are accepted and held
        self.allocation_seconds = None  # a share of the account's time, which an instance may exceed
        self.kill_reason = ("cancelled", 1305)  # by one report, ("failed", 1304)
        self.deleted_results = set()  # job ids
        self.deleted_jobs = set()
        self.others_queued = 0  # other users' jobs, as the status reports them
        self.over_rate_limit = 0
        self._generation = 0  # of access tokens; older ones are refused

    def environment(self):
        return {
            "IAM_URL": self.url,
            "GLOBAL_SEARCH_URL": self.url,
            "GLOBAL_CATALOG_URL": f"{self.url}/catalog",
            "QISKIT_IBM_URL": self.url + API,
            "QISKIT_IBM_TOKEN": API_KEY,
            "QISKIT_IBM_INSTANCE": crn("paid"),
        }

    def fault_reply(self, kind, request):
        self._generation += kind == "expired"
        # As a careless gateway might, it quotes the credentials.
        message = f"{kind}: {request.headers.get('Authorization')} of key {API_KEY}"
        return Reply(
            {"errors": [{"message": message}]}, {"throttled": 429, "error": 504, "expired": 401}[kind]
        )

    def answer(self, request):
        current = request.headers.get("Authorization", "").endswith(f"{SIGNATURE}{self._generation:04}")
        if request.path.startswith(API) and not current:
            return Reply({"errors": [{"message": f"bad token {request.headers.get('Authorization')}"}]}, 401)
        return super().answer(request)

    @property
    def bill(self):
        seconds = sum(self._elapsed(s) for s in self.sessions.values() if s.mode == "dedicated")
        return super().bill + Cost(qpu_seconds=seconds, usd=seconds * USD_PER_SECOND)

    @route("POST", "/identity/token", "token")
    def token(self, request):
        if parse_qs(request.body.decode())["apikey"] != [self.api_key]:
            return Reply({"errorMessage": "Provided API key could not be found."}, 400)
        parts = [{"alg": "HS256"}, {"iat": int(time.time()), "exp": int(time.time()) + 3600}]
        head, claims = (base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") for p in parts)
        return Reply({"access_token": f"{head}.{claims}.{SIGNATURE}{self._generation:04}"})

    @route("POST", "/v3/resources/search", "instances")
    def search_instances(self, request):
        common = {"tags": [], "doc": {"extensions": {"allocated": 1}}}
        items = [{"crn": crn(n), "name": n, "service_plan_unique_id": n} | common for n in self.instances]
        return Reply({"items": items})

    @route("GET", "/catalog/(.+)", "plan")
    def plan(self, request, name):
        pricing = {"type": self.instances[name][0]}
        return Reply({"overview_ui": {"en": {"display_name": name}}, "metadata": {"pricing": pricing}})

    @route("GET", f"{API}/instances/usage", "allowance")
    def allowance(self, request):
        used = self._consumed()
        amounts = {"limit": self.allowance_seconds, "allocation": self.allocation_seconds, "consumed": used}
        rates = {"ru": UNITS_PER_SECOND} | ({"seconds": 1} if self.seconds_fields else {})
        figures = {
            f"usage_{name}_{unit}": seconds * rate
            for name, seconds in amounts.items()
            for unit, rate in rates.items()
            if seconds is not None
        }
        if self.allowance_seconds is not None and used >= self.allowance_seconds:
            figures |= {"usage_limit_reached": True, "time_available_at": "2031-02-03T04:05:06Z"}
        return Reply(figures)

    @route("GET", f"{API}/backends", "devices")
    def backends(self, request):
        return Reply({"devices": [{"name": name} for name in self.instances[_instance(request)][1]]})

    @route("GET", f"{API}/backends/(.+)/configuration", "configuration")
    def configuration(self, request, name):
        return Reply(self.chips[name].configuration)

    @route("GET", f"{API}/backends/(.+)/properties", "device")
    def properties(self, request, name):
        history = self.chips[name].history
        for before in map(datetime.fromisoformat, request.query.get("updated_before", [])):
            history = [p for p in history if datetime.fromisoformat(p["last_update_date"]) < before]
        return Reply(history[-1] if history else {})

    @route("GET", f"{API}/backends/(.+)/status", "status")
    def status(self, request, name):
        queue = self.others_queued + sum(self.state_of(job) == "queued" for job in self.jobs.values())
        return Reply(
            {"state": self.online, "status": "active" if self.online else "down", "length_queue": queue}
        )

    @route("POST", f"{API}/jobs", "submit")
    def submit(self, request):
        if len(request.body) > MOST_REQUEST_BYTES:
            return Reply({"errors": [{"message": "The request is too large."}]}, 413)
        body, now = request.json, self.clock.time()
        tags, session = body.get("tags", []), self.sessions.get(body.get("session_id"))
        if sum(job.details["created"] > now - 60 for job in self.jobs.values()) >= 5:
            self.over_rate_limit += 1
            return self.fault_reply("throttled", request)
        if not self.online or (session and not self._accepting(session)):
            return Reply({"errors": [{"message": "The backend or session takes no jobs."}]}, 409)
        if len(tags) > 8 or any(len(tag) > 86 for tag in tags) or body.get("cost", 0) > 3 * 3600:
            return Reply({"errors": [{"message": "Bad tags or cost."}]}, 400)
        chip, program = self.chips[body["backend"]], Program(body.pop("params"))
        wanted = program.seconds(chip) * self.slowness
        body["limit"] = body.pop("cost", None)
        seconds = min(wanted, body["limit"] or 3 * 3600)
        cost = Cost(program.rows * program.shots, program.rows, 1, math.ceil(seconds))
        details = body | {"program": program, "created": now, "instance": _instance(request), "reason": {}}
        job = self.add_job(f"job{len(self.jobs):05}", tags[-1], cost, program.digests, seconds, **details)
        if session:
            self._join(session, job)
        if self.allowance_seconds is not None and self._consumed() >= self.allowance_seconds:
            job.starts = job.ends = math.inf
        if reason := program.violation(chip):
            job.fate, job.cost, job.rows = "failed", Cost(), []
            job.details["reason"] = {"reason": reason, "reason_code": 1517}
        elif job.fate == "partial":  # IBM returns nothing of a job that failed part way, and bills its time
            job.fate, job.cost, job.rows = (
                "failed",
                Cost(submissions=1, qpu_seconds=math.ceil(seconds / 2)),
                [],
            )
        elif job.fate == "done" and seconds < wanted:
            job.fate, code = self.kill_reason
            job.cost, job.rows = Cost(submissions=1, qpu_seconds=seconds), []
            job.details["reason"] = {"reason": "Ran too long.", "reason_code": code}
        if session and session.mode == "dedicated":
            job.cost += Cost(qpu_seconds=-job.cost.qpu_seconds)
        if self.instances[job.details["instance"]][0] != "free":
            job.cost += Cost(usd=job.cost.qpu_seconds * USD_PER_SECOND)
        return Reply({"id": job.id, "backend": chip.name}, headers={"Location": f"/jobs/{job.id}"})

    @route("GET", f"{API}/jobs", "find")
    def find(self, request):
        found = [
            job
            for job in self.jobs.values()
            if set(request.query.get("tags", [])) <= set(job.details["tags"])
            and self._shows(job.id, request)
            and job.details["created"] + self.search_delay <= self.clock.time()
        ]
        found = found if request.query.get("sort") == ["ASC"] else found[::-1]
        start, size = int(request.query.get("offset", [0])[0]), int(request.query["limit"][0])
        page = found[start : start + min(size, self.page_size)]
        return Reply({"jobs": [self._summary(job) for job in page], "count": len(found)})

    @route("GET", f"{API}/jobs/([^/]+)", "state")
    def state(self, request, job_id):
        if not self._shows(job_id, request):
            return NOT_FOUND
        return Reply(self._summary(self.jobs[job_id]))

    @route("GET", f"{API}/jobs/(.+)/results", "result")
    def result(self, request, job_id):
        job = self.jobs[job_id]
        if job_id in self.deleted_results | self.deleted_jobs:
            return NOT_FOUND
        if self.state_of(job) != "done":
            return Reply("The job did not complete.")
        return Reply(job.details["program"].result(self.chips[job.details["backend"]].calibration))

    @route("GET", f"{API}/jobs/(.+)/metrics", "usage")
    def metrics(self, request, job_id):
        job = self.jobs[job_id]
        if job_id in self.deleted_jobs:
            return NOT_FOUND
        # A failed job's figure stays pending for hours, though it is already the final one.
        failed = self.state_of(job) == "failed"
        final = self.clock.time() >= job.ends + (FAILED_USAGE_DELAY if failed else self.usage_delay)
        usage = self._usage(job.cost.qpu_seconds if final or failed else 0, final)
        if self.seconds_fields:
            usage["qpu_charge_time_seconds"] = job.cost.qpu_seconds if final or failed else 0
        times = {"created": job.details["created"], "running": job.starts, "finished": job.ends}
        passed = {name: _moment(time) for name, time in times.items() if time <= self.clock.time()}
        return Reply({"usage": usage, "timestamps": passed if self.timestamps else {}})

    @route("POST", f"{API}/jobs/(.+)/cancel", "cancel")
    def cancel(self, request, job_id):
        job = self.jobs[job_id]
        # A running job accepts the request, and finishes all the same.
        return Reply(status=204 if self.cancel_job(job) or self.state_of(job) == "running" else 409)

    @route("POST", f"{API}/sessions", "open session")
    def open_session(self, request):
        name, body = f"session{len(self.sessions)}", request.json
        self.sessions[name] = Session(body["mode"], body["backend"], body.get("max_ttl", 8 * 3600))
        return Reply({"id": name})

    @route("GET", f"{API}/sessions/(.+)", "session")
    def session(self, request, name):
        session = self.sessions[name]
        accepting = self._accepting(session)
        busy = any(self.state_of(job) in ("queued", "running") for job in session.jobs)
        state = {"state": "active" if accepting or busy else "closed", "accepting_jobs": accepting}
        about = {"id": name, "mode": session.mode, "backend_name": session.backend}
        seconds = self._elapsed(session)
        about["usage"] = self._usage(seconds, final=state["state"] == "closed")
        if self.seconds_fields:
            about["elapsed_time"] = seconds
        if self.timestamps and seconds:
            about["started_at"] = _moment(session.jobs[0].starts)
            if state["state"] == "closed":
                about["closed_at"] = _moment(self._end(session))
        return Reply(about | state)

    @route("PATCH", f"{API}/sessions/(.+)", "close session")
    def close_session(self, request, name):
        self.sessions[name].closed = self.sessions[name].closed or self.clock.time()
        return Reply(status=204)

    def _shows(self, job_id, request):
        job = self.jobs.get(job_id)
        return job and job_id not in self.deleted_jobs and job.details["instance"] == _instance(request)

    def _consumed(self):
        return sum(job.cost.qpu_seconds for job in self.jobs.values() if job.ends <= self.clock.time())

    def _usage(self, seconds, final):
        units = {"value": seconds * UNITS_PER_SECOND, "unit": "resource_units"}
        details = {"details": [units | {"metric": {"value": seconds}}]} if self.usage_details else {}
        return units | details | {"status": "complete" if final else "pending"}

    def _join(self, session, job):
        """Later jobs of a session skip the queue. Its limit fails them, but lets a running one finish."""
        if session.mode == "dedicated" and session.jobs:
            starts = max(self.clock.time(), session.jobs[-1].ends)
            job.starts, job.ends = starts, starts + job.ends - job.starts
        session.jobs.append(job)
        if job.starts >= session.jobs[0].starts + session.max_ttl:
            job.ends = job.starts
            job.fate, job.cost, job.rows = "failed", Cost(), []

    def _end(self, session):
        if not session.jobs:
            return session.closed or math.inf
        last = max(job.ends for job in session.jobs)
        idle_until = min(session.closed or math.inf, last + SESSION_IDLE_SECONDS)
        return max(last, min(idle_until, session.jobs[0].starts + session.max_ttl))

    def _accepting(self, session):
        expires = session.jobs[0].starts + session.max_ttl if session.jobs else math.inf
        return session.closed is None and self.clock.time() < min(self._end(session), expires)

    def _elapsed(self, session):
        if not session.jobs:
            return 0
        return math.ceil(max(min(self.clock.time(), self._end(session)) - session.jobs[0].starts, 0))

    def _summary(self, job):
        status = STATUSES.get(self.state_of(job), "Cancelled")
        reason = {} if status in ("Queued", "Running") else job.details["reason"]
        return {
            "id": job.id,
            "backend": job.details["backend"],
            "program": {"id": job.details["program_id"]},
            "tags": job.details["tags"],
            "session_id": job.details.get("session_id"),
            "created": _moment(job.details["created"]),
            "state": {"status": status, **reason},
        }


def _moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _instance(request):
    return request.headers["Service-CRN"].split(":")[-3]
