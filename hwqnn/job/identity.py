"""Whether two jobs are the same run: by what they mean, and not by the bytes or names of their files.

See docs/reference/runs.md.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.backends.options import SUPPRESSING
from hwqnn.backends.registry import is_cloud
from hwqnn.data.dataset import Samples
from hwqnn.data.table import Table
from hwqnn.devices.catalog import offline_device
from hwqnn.devices.device import Device
from hwqnn.devices.profile import profile_for
from hwqnn.devices.snapshot import noise_document, to_document
from hwqnn.execution.journal.keys import array_digest
from hwqnn.job.job import Job
from hwqnn.storage import digest

# These may change while a run is under way.
ADJUSTABLE = ("budget", "cloud")
# These say where something is, or how to read it. What was read stands in for them.
_LOCATING: dict[str, Any] = {
    "device": True,
    "noise": True,
    "data": {"source", "folder", "decimal", "header", "split"},
    "model": {"circuit", "weights"},
}


def settings_identity(job: Job, paid: bool) -> dict[str, Any]:
    """The settings that decide the result. A `paid` run is not repeated just because a default changed."""
    left_out = _LOCATING | dict.fromkeys([*ADJUSTABLE, *job.profile_overrides], True)
    settings = job.model_dump(mode="json", exclude=left_out, exclude_defaults=paid)
    settings |= job.model_dump(mode="json", include=set(job.profile_overrides), exclude_unset=True)
    if isinstance(job.data.test, str):
        del settings["data"]["test"]
    if job.training.trains == "all":  # which is no choice, and so names no other run than its absence
        settings.get("training", {}).pop("trains", None)
    settings["cloud"] = cloud_identity(job)
    if not paid:  # the automatic sizes weigh the wait, which a paid run may change without starting anew
        settings["cloud"] |= job.cloud.model_dump(include={"mode", "queue_minutes"}, exclude_defaults=True)
    settings["mismatch"] = job.mismatch.model_dump() if job.given_mismatch else {}
    if paid and job.noise != "typical":  # offline, the noise is part of the device's identity
        file = job.learned_file
        settings["noise"] = _learned_identity(file) if file else job.noise
    return {name: section for name, section in settings.items() if section != {}}


def _learned_identity(file: str) -> str:
    """By what was learned alone, which is all that some files hold. Another prior would have changed that."""
    noise = noise_document(offline_device(file).noise)
    if noise["belief"]:
        del noise["belief"]["prior"]
    return digest(noise)


def cloud_name(device: str) -> str:
    """One name for a cloud device, however the job spells it."""
    return profile_for(device if device.startswith("arn:") else device.lower()).name


def spellings(device: str) -> list[str]:
    """The device as it is given and, for one in the cloud, its name and its ARN."""
    if not is_cloud(device):
        return [device]
    name = cloud_name(device)
    return list(dict.fromkeys([device, name, profile_for(name).arn or name]))


def same_device(first: str, second: str) -> bool:
    return not set(spellings(first)).isdisjoint(spellings(second))


def cloud_identity(job: Job) -> dict[str, Any]:
    """The cloud options that change the counts."""
    return job.cloud.model_dump(include=set(SUPPRESSING), exclude_defaults=True)


def samples_identity(samples: Samples) -> str:
    """A hash of the values that are learnt from, and of their labels."""
    labels = samples.labels
    columns = [[name, _column_identity(samples.table, name)] for name in samples.names]
    classes = [str(label) for label in labels.classes]
    identity = {"columns": columns, "labels": array_digest(labels.values), "classes": classes}
    by_row = {"test": samples.table.from_test, "groups": samples.groups, "weights": samples.weights}
    if samples.time_order:
        by_row["times"] = samples.time_order.ranks
    return digest(
        identity | {name: array_digest(row.astype(float)) for name, row in by_row.items() if row is not None}
    )


def device_identity(device: Device) -> str:
    """A hash of all that an offline device simulates and charges by."""
    calibration = to_document(device.calibration)
    noise = device.depolarizing
    return digest(
        {
            "parts": [calibration["qubits"], calibration["couplers"]],
            "noise": noise_document(device.noise),
            "depolarizing": [noise.rate, noise.per] if noise else None,
            "profile": device.profile.model_dump(mode="json", exclude={"name", "description"}),
        }
        | ({"suppression": device.suppression.names} if device.suppression else {})
    )


def default_folder(job: Job, paid: bool, suffix: str, earlier: Iterable[Path] = ()) -> Path:
    """The same command finds the same folder, so running it again resumes instead of paying twice.

    A paid job must be found from any directory. Its folder is beside its file or, without one, at home.
    `earlier` are folders that may hold the same work already.
    """
    name = f"{job.name}-{suffix}"
    if not paid:
        return next((path for path in earlier if path.is_dir()), Path("runs") / name)
    root = job.file.parent / "runs" if job.file else Path.home() / "hwqnn-runs"
    renamed = sorted(root.glob(f"*-{suffix}"))
    return next((path for path in (*renamed, *earlier) if path.is_dir()), root / name)


def _column_identity(table: Table, name: str) -> list[Any]:
    """Its numbers, and the text of its other cells."""
    numbers = table.numbers(name)
    is_text = ~np.isfinite(numbers) | (name in table.categorical)
    texts = table.texts(name)[is_text].tolist() if is_text.any() else []
    return [array_digest(np.where(is_text, np.inf, numbers)), texts]
