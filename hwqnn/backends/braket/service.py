"""A device on Amazon Braket: a program set a submission where it has them, a single task elsewhere.

See docs/reference/clouds.md.
"""

import os
import threading
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

from botocore.exceptions import ClientError
from braket.aws import AwsDevice, AwsSession

from hwqnn.backends import clock
from hwqnn.backends.braket.account import Account, error_code
from hwqnn.backends.braket.device import read_device, read_listing, read_status
from hwqnn.backends.braket.results import Downloader, read_outcome
from hwqnn.backends.braket_gates import check_size
from hwqnn.backends.braket_program import write_program
from hwqnn.backends.protocol import (
    CloudSpec,
    DeviceStatus,
    JobState,
    LiveDevice,
    Outcome,
    Refused,
    Service,
    Unavailable,
    Work,
)
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device
from hwqnn.devices.profile import Profile, profile_for
from hwqnn.errors import InputError

KEY_TAG = "hwqnn-key"
_STATES: dict[str, JobState] = {
    "CREATED": "queued",
    "QUEUED": "queued",
    "COMPLETED": "done",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
}  # the others, CANCELLING too, may yet give results


class BraketService(Service):
    """One Braket device, reached with the user's AWS credentials."""

    idempotent = True  # our token is the task's client token

    def __init__(self, profile: Profile, spec: CloudSpec) -> None:
        self._profile = profile
        self._prefix = spec.prefix.strip("/") or "hwqnn"
        job_folder = os.environ.get("AMZN_BRAKET_TASK_RESULTS_S3_URI")
        if job_folder and spec.bucket is None:  # a Hybrid Job's role may be allowed to write only there
            bucket, folder = AwsSession.parse_s3_uri(job_folder)
            spec = spec.model_copy(update={"bucket": bucket})
            self._prefix = f"{folder}/{self._prefix}"
        self._account = Account(spec, (profile.arn or "").split(":")[3])
        self._downloader = Downloader(self._account)
        self._lock = threading.Lock()
        self._ended: dict[str, dict[str, Any]] = {}  # what `state` saw, so that `collect` need not ask again
        self._capabilities = ""
        self._refresh()
        self._searches = clock.Pace(self.device.profile.limits.searches_per_second)

    @property
    def account(self) -> str:
        """Who is billed, and where: tasks cannot be seen from another account or region."""
        with self._lock, self._account.asking("identify the account"):
            return f"{self._account.session.account_id} {self._account.session.region}"

    def submit(self, token: str, work: Work, max_seconds: float | None = None) -> str:
        """Braket has no time limit for a task, and bills QPUs by the shot, so `max_seconds` is unused."""
        check_size(len(work.angles), work.shots, self.device)
        with self._lock:
            program = self._program(work.copies)
            bucket = self._bucket()
        action = program.action(work.angles)
        with self._account.asking("create a task"):
            return self._account.session.create_quantum_task(
                clientToken=token,
                tags={KEY_TAG: token},  # a search gives back tags, but not tokens
                deviceArn=self._profile.arn,
                shots=work.shots * len(work.angles),
                action=action,
                outputS3Bucket=bucket,
                outputS3KeyPrefix=self._prefix,
            )

    def find(self, tokens: Collection[str], since: datetime) -> dict[str, list[str]]:
        start = f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        filters = [
            {"name": "deviceArn", "operator": "EQUAL", "values": [self._profile.arn]},
            {"name": "createdAt", "operator": "GTE", "values": [start]},
        ]
        request: dict[str, Any] = {"filters": filters, "maxResults": 100}
        tasks: dict[str, dict[str, Any]] = {}
        while True:  # a fault repeats one page, or a long search might never reach its end
            page = clock.patiently(partial(self._search, request))
            tasks |= {task["quantumTaskArn"]: task for task in page["quantumTasks"]}
            if not page.get("nextToken"):
                break
            request["nextToken"] = page["nextToken"]
        found: dict[str, list[str]] = {token: [] for token in tokens}
        for task in sorted(tasks.values(), key=lambda task: task["createdAt"]):
            if (token := task.get("tags", {}).get(KEY_TAG)) in found:
                found[token].append(task["quantumTaskArn"])
        return found

    def state(self, job_id: str) -> JobState:
        task = self._task(job_id)
        state = _STATES.get(task["status"], "running")
        if state not in ("queued", "running"):
            self._ended[job_id] = task
        return state

    def collect(self, job_id: str, work: Work) -> Outcome:
        task = self._ended.pop(job_id, None) or self._task(job_id)
        if _STATES.get(task["status"], "running") in ("queued", "running"):
            raise Unavailable(f"Task {job_id} has not ended yet.")
        with self._account.asking("download a task's results"):
            results = self._downloader.results(task, len(work.angles))
        outcome = read_outcome(task, results, work, self.device)
        if outcome.failure:
            return replace(outcome, failure=self._account.scrubbed(outcome.failure))
        return outcome

    def cancel(self, job_id: str) -> None:
        with self._account.asking("cancel a task"):
            try:
                self._account.session.cancel_quantum_task(job_id)
            except ClientError as error:
                if error_code(error) != "ConflictException":  # it has begun, or ended
                    raise

    def status(self) -> DeviceStatus:
        return read_status(_get_device(self._account, self._profile))

    def calibration(self) -> Calibration:
        self._refresh()
        return self.device.calibration

    def _refresh(self) -> None:
        """Programs are checked against the newest calibration."""
        reply = _get_device(self._account, self._profile)
        if reply["deviceCapabilities"] != self._capabilities:
            device = read_device(reply, self._profile)
            self._program = lru_cache(maxsize=8)(lambda copies: write_program(copies, device))
            self.device = device
            self._capabilities = reply["deviceCapabilities"]

    def _search(self, request: dict[str, Any]) -> dict[str, Any]:
        self._searches.wait()
        with self._account.asking("search for a task"):
            return self._account.braket.search_quantum_tasks(**request)

    def _task(self, arn: str) -> dict[str, Any]:
        with self._account.asking("read a task"):
            try:
                return self._account.braket.get_quantum_task(quantumTaskArn=arn)
            except ClientError as error:
                # The API's model promises the first. The service gives the second.
                if error_code(error) not in ("ResourceNotFoundException", "ValidationException"):
                    raise
        # A new task takes a moment to show.
        raise Unavailable(f"Braket does not show task {arn}. Is this the account that began the run?")

    def _bucket(self) -> str:
        """The SDK creates the default bucket at the first call, so that connecting only ever reads."""
        with self._account.asking("prepare the results bucket"):
            try:
                return self._account.session.default_bucket()
            except ValueError:
                raise Refused("Another account owns the default bucket's name. Set cloud.bucket.") from None


def connect_braket(name_or_arn: str, spec: CloudSpec) -> tuple[Device, BraketService]:
    """The device with its present calibration, limits and price. Spends nothing."""
    profile = profile_for(name_or_arn)
    if profile.service != "braket" or not profile.arn:
        raise InputError(f"device is {name_or_arn!r}, which is no gate-model device on Braket.")
    service = BraketService(profile, spec)
    return service.device, service


def list_braket(spec: CloudSpec) -> list[LiveDevice]:
    """The gate-model devices in service: in cloud.region, or else in every region open to the account."""
    devices: dict[str, LiveDevice] = {}
    refusals = []
    for region in [spec.region] if spec.region else AwsDevice.REGIONS:
        account = Account(spec, region)
        try:
            with account.asking("list the devices"):
                summaries = account.session.search_devices()
            for profile in (profile_for(summary["deviceArn"]) for summary in summaries):
                if profile.service == "braket" and profile.name not in devices:
                    devices[profile.name] = read_listing(_get_device(account, profile), profile)
        except Refused as refusal:  # organizations often bar some regions
            refusals.append(refusal)
    if refusals and not devices:
        raise refusals[0]
    return [devices[name] for name in sorted(devices)]


def _get_device(account: Account, profile: Profile) -> dict[str, Any]:
    with account.asking(f"describe {profile.name}"):
        try:
            return account.session.get_device(profile.arn)
        except ClientError as error:
            if error_code(error) != "ResourceNotFoundException":
                raise
    raise InputError(
        f"device is {profile.name!r}, which Braket does not have in {account.session.region}. "
        "`hwqnn devices --live` lists those that it has."
    )
