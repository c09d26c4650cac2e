"""A task's results: fetched from S3 in parallel, and read into counts and a bill."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from posixpath import dirname
from typing import Any

import numpy as np
from botocore.exceptions import ClientError
from pydantic_core import from_json

from hwqnn.backends.braket.account import CONNECTIONS, Account, error_code
from hwqnn.backends.braket_program import readout_labels
from hwqnn.backends.cost import billed
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Cost, Outcome, Refused, Unavailable, Work
from hwqnn.devices.device import Device

Document = dict[str, Any]

_SHORTEST_BILLED_SECONDS = 3.0  # of a simulator's task


@dataclass
class Results:
    """What one task left in S3."""

    members: dict[int, Document] = field(default_factory=dict)  # by row: a result, or a failure
    simulator_seconds: float = 0.0
    missing: bool = False  # S3 said that an object does not exist
    denied: bool = False  # S3 gave a bare 403: the object is missing, or may not be read


class Downloader:
    """Reads tasks' folders with the account's own credentials."""

    def __init__(self, account: Account) -> None:
        self._s3 = account.s3
        self._pool = ThreadPoolExecutor(CONNECTIONS - 8)  # the dispatcher's threads use the rest

    def results(self, task: Document, rows: int) -> Results:
        """Of a single task that has ended, or of a set that has either one program or one row to each."""
        results = Results()
        # A program set that failed or was cancelled can still hold rows that ran, and were paid for.
        never_ran = task["status"] == "CANCELLED" and task.get("numSuccessfulShots") == 0
        if never_ran or (rows == 1 and task["status"] != "COMPLETED"):
            return results
        bucket, folder = task["outputS3Bucket"], task["outputS3Directory"]
        top = self._read(bucket, folder, "results.json", results)
        if "programResults" not in top:
            results.simulator_seconds = _duration(top)
            results.members = {0: top} if top else {}
            return results
        paths = top["programResults"]
        programs = self._pool.map(lambda path: self._read(bucket, folder, path, results), paths)
        members = []
        for index, (path, program) in enumerate(zip(paths, programs, strict=True)):
            results.simulator_seconds += _duration(program)
            inside = dirname(f"{folder}/{path}") if isinstance(path, str) else folder
            members += [(index, inside, member) for member in program.get("executableResults", ())]
        documents = self._pool.map(lambda member: self._read(bucket, member[1], member[2], results), members)
        for (index, _, _), document in zip(members, documents, strict=True):
            if document:
                results.members[index + document["inputsIndex"]] = document
        return results

    def _read(self, bucket: str, folder: str, entry: str | Document, results: Results) -> Document:
        """An entry is a path, or the document itself."""
        if not isinstance(entry, str):
            return entry
        try:
            content = self._s3.get_object(Bucket=bucket, Key=f"{folder}/{entry}")["Body"].read()
        except ClientError as error:
            # Without s3:ListBucket a missing object answers 403, which may name the action that was denied.
            if error_code(error) == "NoSuchKey" or "s3:ListBucket" in str(error):
                results.missing = True
            elif error_code(error) == "AccessDenied" and "not authorized" not in str(error):
                results.denied = True
            else:
                raise
            return {}
        try:
            document = from_json(content)
            if document.get("measurements"):  # a list for each shot, if kept, sets off the garbage collector
                document["measurements"] = np.array(document["measurements"], dtype=np.uint8)
        except ValueError:
            raise Refused(f"s3://{bucket}/{folder}/{entry} is damaged, so it cannot be read.") from None
        return document


def read_bits(result: Document, qubits: Sequence[int], shots: int) -> np.ndarray:
    """(shots, qubits). A device reports its qubits in an order of its own, and may report more of them."""
    if result.get("measurements") is not None and len(result["measurements"]):
        bits = np.asarray(result["measurements"], dtype=np.uint8)
    elif result.get("measurementProbabilities"):
        bits = _shots_from(result["measurementProbabilities"], shots)
    else:
        return np.zeros((0, len(qubits)), dtype=np.uint8)
    reported = result.get("measuredQubits") or []
    if bits.shape[1] != len(reported) or not set(qubits) <= set(reported):
        raise Refused(
            f"A result has {bits.shape[1]} bits a shot for the qubits {reported}, "
            f"and the read-outs are on {list(qubits)}, so it cannot be read."
        )
    return bits[:, [reported.index(qubit) for qubit in qubits]]


def read_outcome(task: Document, results: Results, work: Work, device: Device) -> Outcome:
    """`task` is the `GetQuantumTask` reply. Shots that ran are billed, and the task if any did."""
    qubits = readout_labels(work.copies, device)
    rows = [read_bits(results.members.get(row, {}), qubits, work.shots) for row in range(len(work.angles))]
    read = sum(len(bits) > 0 for bits in rows)
    lost = _deleted_shots(task, results, read * work.shots)
    shots = max(read * work.shots + lost, task.get("numSuccessfulShots") or 0)
    seconds = 0.0
    if shots and not device.has_chip:
        # A deleted result took its duration with it, and the task's whole life bounds that.
        taken = (task["endedAt"] - task["createdAt"]).total_seconds() if lost else results.simulator_seconds
        seconds = max(taken, _SHORTEST_BILLED_SECONDS)
    usage = billed(Cost(shots, read + lost // work.shots, int(shots > 0), seconds), device.profile.prices)
    counts = Counts.from_bits(rows, len(work.copies), len(work.copies[0].readout)) if read else None
    # The task says so, and not this process: it may be collected elsewhere, or have joined through a job.
    prepaid = any(each["type"] == "RESERVATION_TIME_WINDOW_ARN" for each in task.get("associations", ()))
    if prepaid:
        usage = replace(usage, usd=0.0)
    if read == len(rows):
        return Outcome(counts, usage, prepaid=prepaid)
    failures = [each["failureMetadata"] for each in results.members.values() if "failureMetadata" in each]
    lasting = [failure for failure in failures if not failure["retryable"]]
    state = "its results were deleted from S3" if lost else f"the task is {task['status'].lower()}"
    reason = (lasting or failures or [task])[0].get("failureReason") or state
    share = f"{len(rows) - read} of {len(rows)} circuits gave no result: " if read else ""
    return Outcome(counts, usage, share + reason, retryable=not lasting, deleted=lost > 0, prepaid=prepaid)


def _deleted_shots(task: Document, results: Results, shots_read: int) -> int:
    """The shots that ran and whose results S3 does not hold.

    Raises `Unavailable` if they may only be out of reach: measuring their rows would pay twice.
    """
    if not results.missing and not results.denied:
        return 0
    ran = task.get("numSuccessfulShots")
    if ran is None:
        # With neither a count nor one readable object, a failed set may have run any of its rows.
        hidden = task["status"] == "FAILED" and results.denied and not results.members
        ran = task["shots"] if hidden or task["status"] == "COMPLETED" else 0
    if ran <= shots_read:
        return 0
    if results.denied:
        raise Unavailable(
            f"Task {task['quantumTaskArn']} has ended, but its results in s3://{task['outputS3Bucket']}/"
            f"{task['outputS3Directory']} are missing or may not be read. "
            "Allow s3:GetObject and s3:ListBucket on the bucket."
        )
    return ran - shots_read


def _shots_from(probabilities: dict[str, float], shots: int) -> np.ndarray:
    """Largest remainders, which lose no shot: the SDK rounds three equal outcomes of 100 shots to 99."""
    outcomes = sorted(probabilities)
    shares = np.array([probabilities[outcome] for outcome in outcomes])
    expected = shots * shares / shares.sum()
    counts = np.floor(expected).astype(np.int64)
    counts[np.argsort(counts - expected, kind="stable")[: shots - counts.sum()]] += 1
    return np.array([list(map(int, outcome)) for outcome in outcomes], dtype=np.uint8).repeat(counts, axis=0)


def _duration(document: Document) -> float:
    simulator = (document.get("additionalMetadata") or {}).get("simulatorMetadata")
    return simulator["executionDuration"] / 1000 if simulator else 0.0
