"""Small jobs for the cloud tests, and the checks that they share."""

import json

from hwqnn.execution.journal.store import pack
from hwqnn.records.folder import RunFolder
from tests.servers.braket import BraketServer
from tests.servers.ibm import IbmServer


def server_for(device, clock=None):
    server = (IbmServer if device.startswith("ibm_") else BraketServer)(clock)
    server.queue_seconds = 1.0
    return server


def write_job(folder, device, steps=2, **sections):
    """Two qubits, and limits so low that a step takes several submissions."""
    job = {
        "device": device,
        "seed": 3,
        "data": {"source": "breast_cancer", "features": 2, "train": 4, "test": 3},
        "model": {"qubits": 2, "layers": 1},
        "training": {"steps": steps, "batch": 1, "shots": 100, "evaluations": 1},
        "execution": {"copies": 1, "probe": False},
        "forecast": {"members": 0},
        "budget": {"usd": 100_000},
    }
    if device != "sv1":  # it takes one circuit a task
        job["limits"] = {"max_rows": 8}
    path = folder / "job.yaml"
    path.write_text(json.dumps(job | sections))
    return path


def outcome(folder):
    """What must not depend on crashes or faults: the weights, and every count."""
    run = RunFolder(folder)
    with run.journal() as journal:
        counts = {key: pack(*counts.arrays) for key, _, counts in journal.measurements()}
    return run.result().document()["weights"], counts


def leaks(server, folder, *logs):
    """The credentials that appear in a folder's files or in the logs."""
    contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    contents += [log.encode() for log in logs]
    return [secret for secret in server.SECRETS if any(secret.encode() in content for content in contents)]
