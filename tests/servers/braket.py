"""Amazon Braket, S3 and STS on a loopback port, for the unpatched SDK.

Change `devices` (by cloud name) to recalibrate one, or to give it other limits or prices. Besides
done, failed and cancelled, a job's fate can be one in which every third row of a set gives no result:
partial, partly_failed, partly_cancelled, or unfit (not retryable). A single task then fails.

The quotas are AWS's defaults, and the caller lacks s3:ListBucket, so a missing object answers 403.
"""

import json
import re
import uuid
from collections import Counter, defaultdict
from datetime import UTC, datetime
from math import inf

from hwqnn.backends.protocol import Cost
from tests.servers.base import LoopbackServer, Reply, route
from tests.servers.braket_devices import ALWAYS, capabilities, standard_devices
from tests.servers.braket_programs import MOST_GATE_SHOTS, Invalid, read_program
from tests.servers.braket_storage import Run, simulate, stored_object
from tests.servers.simulation import row_digests

ACCOUNT = "123456789012"
KEY, SECRET, TOKEN = "ASIALOOPBACKKEY00001", "loopback/secret+key", "loopback-session-token"
SIMULATOR_REGIONS = ("us-east-1", "us-west-1", "us-west-2", "eu-west-2")
RATES = {"submit": (20, 40), "find": (5, 50), "cancel": (2, 20)}  # requests a second, and in a burst
STATUSES = {
    "done": "COMPLETED",
    "partial": "COMPLETED",
    "partly_failed": "FAILED",
    "unfit": "FAILED",
    "partly_cancelled": "CANCELLED",
}


class BraketServer(LoopbackServer):
    SECRETS = (KEY, SECRET, TOKEN)

    def __init__(self, clock=None):
        super().__init__(clock)
        self.devices = dict(standard_devices())
        self.windows = ALWAYS
        self.device_fields = {}  # laid over each GetDevice reply
        self.token_seconds = inf  # how long a client token still leads to its first task
        self.simulator_milliseconds = 40
        self.open_tasks = 50  # the quota of each simulator
        self.permissions = {"s3:GetObject"}
        self.names_denied_action = False  # S3 does only for a bucket of the caller's own organization
        self.counts_shots = True  # the API promises numSuccessfulShots only for a completed task
        self.throttled = Counter()  # requests over a rate or a quota, by route
        self.queue_sizes = {"Normal": 3, "Priority": 0}  # others' tasks, as GetDevice reports them
        self.reservations = {}  # by ARN: the device's ARN
        self.hybrid_jobs = {}  # by token: the device's ARN, and the ARN of the job's reservation or None
        self.buckets = set()
        self.objects = {}  # by path within any task's folder: other content, or None for none
        self.deleted = set()  # the tasks whose folders a lifecycle rule has emptied
        self._by_token, self._by_folder, self._programs, self._documents = {}, {}, {}, {}
        self._unsimulated = defaultdict(list)
        self._open = defaultdict(list)  # by simulator, the tasks that had not ended at the last look
        self._allowances = {name: (burst, self.clock.time()) for name, (_, burst) in RATES.items()}

    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": TOKEN,
        }

    def fault_reply(self, kind, request):
        """Each quotes the request's credentials, as some of AWS's errors do."""
        quoted = f"{request.headers['Authorization']} {request.headers['X-Amz-Security-Token']}"
        braket = {"throttled": (429, "ThrottlingException"), "error": (500, "InternalServiceException")}
        if _scope(request)[1] == "braket":
            return _error(*braket.get(kind, (403, "ExpiredTokenException")), f"{kind}: {quoted}")
        s3 = {"throttled": (503, "SlowDown"), "error": (500, "InternalError")}
        return _xml_error(*s3.get(kind, (400, "ExpiredToken")), f"{kind}: {quoted}")

    def answer(self, request):
        if f"Credential={KEY}/" not in request.headers.get("Authorization", ""):
            return _error(403, "UnrecognizedClientException", f"invalid: {request.headers['Authorization']}")
        return super().answer(request)

    @route("GET", "/device/(.+)", "device")
    def get_device(self, request, arn):
        device = self._reachable(request).get(arn)
        if device is None:
            return _error(404, "ResourceNotFoundException", f"Braket device '{arn}' not found")
        known, windows, document = self._documents.get(arn, (None, None, None))
        if known is not device or windows != self.windows:
            document = json.dumps(capabilities(device, self.windows))
            self._documents[arn] = device, self.windows, document
        queues = [
            {"queue": "QUANTUM_TASKS_QUEUE", "queueSize": str(size), "queuePriority": priority}
            for priority, size in self.queue_sizes.items()
        ]
        queues.append({"queue": "JOBS_QUEUE", "queueSize": "0 (1 prioritized job(s) running)"})
        fields = {"deviceCapabilities": document, "deviceQueueInfo": queues}
        return Reply(self._summary(device) | fields | self.device_fields)

    @route("POST", "/devices", "devices")
    def search_devices(self, request):
        return Reply(self._page("devices", list(self._reachable(request).values()), request, self._summary))

    @route("POST", "/quantum-task", "submit")
    def create_task(self, request):
        asked, now = request.json, self.clock.time()
        if not self._admit("submit"):
            return self.fault_reply("throttled", request)
        earlier = self._by_token.get(asked["clientToken"])
        if earlier and now - earlier.details["created"] < self.token_seconds:
            if earlier.details["request"] != asked:
                return _error(400, "ValidationException", "the client token was used for another request")
            return Reply({"quantumTaskArn": earlier.id}, 201)
        if not self.online:
            return _error(424, "DeviceOfflineException", "Device is not available, status is OFFLINE")
        try:
            runs = self._runs(asked, self._reachable(request).get(asked["deviceArn"]))
            standing = self._standing(asked)
        except Invalid as error:
            return _error(400, "ValidationException", str(error))
        waiting = self._open[asked["deviceArn"]]
        waiting[:] = [job for job in waiting if now < job.ends]
        if len(waiting) >= self.open_tasks:
            self.throttled["quota"] += 1
            return _error(402, "ServiceQuotaExceededException", "too many concurrent tasks on this device")
        job = self._queue(asked, runs, _scope(request)[0], standing)
        if runs[0].device.depolarizing:
            waiting.append(job)
        return Reply({"quantumTaskArn": job.id}, 201)

    @route("GET", "/quantum-task/([^/]+)", "state")
    def get_task(self, request, arn):
        if arn not in self.jobs:
            return _error(400, "ValidationException", "quantumTaskArn is invalid.")
        job = self.jobs[arn]
        kind = "braket.ir.openqasm.program_set" if job.details["is_set"] else "braket.ir.openqasm.program"
        task = self._task(job) | {"deviceParameters": "{}", "actionMetadata": {"actionType": kind}}
        if reservation := job.details["reservation"]:
            task["associations"] = [{"arn": reservation, "type": "RESERVATION_TIME_WINDOW_ARN"}]
        if task["status"] == "FAILED":
            task["failureReason"] = "the device reported an error"
        if self.clock.time() >= job.ends:
            task["endedAt"] = datetime.fromtimestamp(job.ends, UTC).isoformat()
            if job.details["is_set"] and (self.counts_shots or task["status"] == "COMPLETED"):
                task["numSuccessfulShots"] = job.cost.shots
        return Reply(task)

    @route("PUT", "/quantum-task/([^/]+)/cancel", "cancel")
    def cancel_task(self, request, arn):
        if not self._admit("cancel"):
            return self.fault_reply("throttled", request)
        if not self.cancel_job(self.jobs[arn]):
            return _error(409, "ConflictException", "the task can no longer be cancelled")
        return Reply({"quantumTaskArn": arn, "cancellationStatus": "CANCELLING"})

    @route("POST", "/quantum-tasks", "find")
    def search_tasks(self, request):
        if not self._admit("find"):
            return self.fault_reply("throttled", request)
        jobs = list(self.jobs.values())[::-1]
        for rule in request.json["filters"]:
            kind, value = (rule["name"], rule["operator"]), rule["values"][0]
            if kind == ("deviceArn", "EQUAL"):
                jobs = [job for job in jobs if job.details["request"]["deviceArn"] == value]
            elif kind == ("createdAt", "GTE"):
                since = datetime.fromisoformat(value).timestamp()
                jobs = [job for job in jobs if job.details["created"] >= since]
            else:
                return _error(400, "ValidationException", f"cannot filter by {kind}")
        return Reply(self._page("quantumTasks", jobs, request, self._task))

    @route("GET", "/(?!device/|quantum-task/)(.+?/[0-9a-f-]{36})/(.+)", "result")
    def get_object(self, request, folder, path):
        if "s3:GetObject" not in self.permissions:
            return self._denied("s3:GetObject")
        job = self._by_folder.get(folder)
        document = job and self.clock.time() >= job.ends and stored_object(job, path, self._result)
        document = self.objects.get(path, document)
        if document and not (job and job.id in self.deleted):
            return Reply(document)
        if "s3:ListBucket" not in self.permissions:
            return self._denied("s3:ListBucket")
        return _xml_error(404, "NoSuchKey", "The key does not exist.")

    @route("POST", "/", "identity")
    def caller_identity(self, request):
        result = f"<GetCallerIdentityResult><Account>{ACCOUNT}</Account></GetCallerIdentityResult>"
        return Reply(f"<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>")

    @route("PUT", "/([^/]+)", "bucket")
    def create_bucket(self, request, name):
        self.buckets.add(name)
        return Reply()

    def _runs(self, asked, device):
        if device is None or asked["outputS3Bucket"] not in self.buckets:
            raise Invalid("the device or the bucket does not exist in this region")
        if len(asked["clientToken"]) > 64 or len(asked["action"]) > 5 * 2**20:
            raise Invalid("the client token or the action is too long")
        action, limits = json.loads(asked["action"]), device.profile.limits
        if "programs" in action and limits.max_rows == 1:
            raise Invalid("the device takes no program sets")
        programs, sizes = action.get("programs", [action]), []
        for program in programs:
            lists = [value for value in (program.get("inputs") or {}).values() if isinstance(value, list)]
            sizes.append(len(lists[0]) if lists and "programs" in action else 1)
        shots, spare = divmod(asked["shots"], sum(sizes))
        if spare or not limits.min_shots <= shots <= limits.max_shots:
            raise Invalid(f"{asked['shots']} shots do not suit {sum(sizes)} executables")
        if sum(sizes) > limits.max_rows or asked["shots"] > limits.max_executions:
            raise Invalid("the program set is too large")
        runs = []
        for program, rows in zip(programs, sizes, strict=True):
            known, read = self._programs.get(program["source"], (None, None))
            if known is not device:
                read = read_program(program["source"], device)
                self._programs[program["source"]] = device, read
            if len(read.gates) * asked["shots"] > MOST_GATE_SHOTS.get(device.profile.provider, inf):
                raise Invalid(f"{len(read.gates)} gates at {asked['shots']} shots are too many gate-shots")
            runs.append(Run(program, read, read.table(program.get("inputs") or {}, rows), shots, device))
        return runs

    def _standing(self, asked):
        """Whether the task has a Hybrid Job's priority, and the reservation that it belongs to."""
        if "jobToken" in asked and asked["jobToken"] not in self.hybrid_jobs:
            raise Invalid("the job token is not that of a running job")
        job_device, reservation = self.hybrid_jobs.get(asked.get("jobToken"), (None, None))
        for association in asked.get("associations", ()):
            reservation = association["arn"]
        if reservation and self.reservations.get(reservation) != asked["deviceArn"]:
            raise Invalid("the reservation has ended, or is for another device")
        return {"priority": job_device == asked["deviceArn"], "reservation": reservation}

    def _opening(self, when):
        """The first minute from `when` that lies in an execution window. None here passes midnight."""
        while True:
            moment = datetime.fromtimestamp(when, UTC)
            days = ("Everyday", "Weekdays" if moment.weekday() < 5 else "Weekend", f"{moment:%A}")
            hours = [
                (w["windowStartHour"], w["windowEndHour"]) for w in self.windows if w["executionDay"] in days
            ]
            if any(start <= f"{moment:%H:%M:%S}" <= end for start, end in hours):
                return when
            when += 60 - when % 60

    def _queue(self, asked, runs, region, standing):
        name, is_set = str(uuid.uuid4()), '"programs"' in asked["action"]
        details = {"request": asked, "runs": runs, "is_set": is_set, "created": self.clock.time()}
        details |= {
            "folder": f"{asked['outputS3KeyPrefix']}/{name}",
            "milliseconds": self.simulator_milliseconds,
        }
        arn = f"arn:aws:braket:{region}:{ACCOUNT}:quantum-task/{name}"
        runtime = max(self.simulator_milliseconds / 1000, 1.0) if runs[0].device.depolarizing else 1.0
        job = self.add_job(arn, asked["clientToken"], Cost(), [], runtime, **details, **standing)
        job.starts = self.clock.time()
        if not standing["reservation"]:  # the queue moves only while the device is open
            job.starts = self._opening(job.starts) + (0 if standing["priority"] else self.queue_seconds)
        job.ends = job.starts + runtime
        if not is_set and job.fate not in ("done", "cancelled"):
            job.fate = "failed"
        position = 0
        for run in runs:
            rows, program = len(run.table), run.program
            digests = row_digests(program.operations(run.table), sorted(program.measured), rows, run.shots)
            for row, digest in enumerate(digests):
                if job.fate == "done" or (job.fate in STATUSES and (position + row) % 3 != 1):
                    job.rows.append(digest)
                else:
                    run.failed.add(row)
            position += rows
            self._unsimulated[program, run.shots].append(run)
        if job.rows:
            prices, shots = runs[0].device.profile.prices, len(job.rows) * runs[0].shots
            seconds = max(self.simulator_milliseconds / 1000, 3.0) if runs[0].device.depolarizing else 0.0
            usd = prices.usd_per_submission + shots * prices.usd_per_shot + seconds * prices.usd_per_second
            job.cost = Cost(shots, len(job.rows), 1, seconds, 0.0 if standing["reservation"] else usd)
        self._by_token[job.token] = self._by_folder[f"{asked['outputS3Bucket']}/{details['folder']}"] = job
        return job

    def _result(self, run, row):
        if run.bits is None:
            simulate(self._unsimulated.pop((run.program, run.shots)))
        return run.result(row)

    def _admit(self, name):
        """A token bucket for each route."""
        rate, burst = RATES[name]
        tokens, then = self._allowances[name]
        now = self.clock.time()
        tokens = min(burst, tokens + (now - then) * rate)
        if tokens < 1:
            self.throttled[name] += 1
            return False
        self._allowances[name] = (tokens - 1, now)
        return True

    def _denied(self, action):
        named = f"User: arn:aws:iam::{ACCOUNT}:user/lab is not authorized to perform: {action} on resource"
        return _xml_error(403, "AccessDenied", named if self.names_denied_action else "Access Denied")

    def _reachable(self, request):
        """The devices in the region for which the request is signed, by ARN."""
        region, by_arn = _scope(request)[0], {device.profile.arn: device for device in self.devices.values()}
        return {
            arn: device
            for arn, device in by_arn.items()
            if region in ([arn.split(":")[3]] if device.depolarizing is None else SIMULATOR_REGIONS)
        }

    def _summary(self, device):
        *_, provider, name = device.profile.arn.split("/")
        return {
            "deviceArn": device.profile.arn,
            "deviceName": name,
            "providerName": provider,
            "deviceType": "QPU" if device.depolarizing is None else "SIMULATOR",
            "deviceStatus": "ONLINE" if self.online else "OFFLINE",
        }

    def _task(self, job):
        asked, state = job.details["request"], self.state_of(job)
        return {
            **{
                name: asked[name]
                for name in ("deviceArn", "shots", "outputS3Bucket", "tags")
                if name in asked
            },
            "quantumTaskArn": job.id,
            "status": STATUSES.get(state, state.upper()),
            "outputS3Directory": job.details["folder"],
            "createdAt": datetime.fromtimestamp(job.details["created"], UTC).isoformat(),
        }

    def _page(self, name, items, request, describe):
        """Lists grow at the front, so a token counts the items that are left."""
        left = int(request.json.get("nextToken", len(items)))
        size = min(self.page_size, request.json.get("maxResults", 100))
        page = {name: [describe(item) for item in items[len(items) - left :][:size]]}
        return page | ({"nextToken": str(left - size)} if left > size else {})


def _scope(request):
    """The region and the service in the request's signature."""
    return re.search(r"Credential=[^/]+/\d+/([^/]+)/([^/]+)/", request.headers["Authorization"]).groups()


def _error(status, code, message):
    return Reply({"message": message}, status, {"x-amzn-ErrorType": code})


def _xml_error(status, code, message):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Reply(body, status, {"Content-Type": "application/xml"})
