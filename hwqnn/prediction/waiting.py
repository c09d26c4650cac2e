"""How long a run takes on the clock, with the device's queue and execution windows.

See docs/reference/runs.md.
"""

from typing import cast

from hwqnn.backends import clock
from hwqnn.backends.protocol import CloudSpec, Cost, Service
from hwqnn.devices.device import Device
from hwqnn.display import duration
from hwqnn.errors import HwqnnError

# Even with no queue, a submission is checked and compiled, and its result is polled for and fetched.
TURNAROUND_SECONDS = 10.0


def round_wait(cloud: CloudSpec) -> float:
    """How long a round waits for its results, as far as is known without asking a device."""
    return TURNAROUND_SECONDS + (0 if cloud.mode == "session" else cloud.queue_seconds)


def wall_clock(device: Device, cloud: CloudSpec, cost: Cost, waits: int) -> tuple[float, str]:
    """Forecast the time from now to the end of a run.

    Each wait takes the turnaround plus the queue's present length × `timing.queued_seconds`. The waits
    and the device's own time pass only inside its execution windows, and after any announced pause.
    With `cloud.queue_minutes`, or with no queue to ask about, the waits take a fixed time instead.

    Args:
        device: Where it runs. A cloud device is asked for its status, which is free.
        cloud: The job's cloud options.
        cost: The run's price, for its device time and its number of submissions.
        waits: How often the run must wait for results before it can go on.

    Returns:
        The seconds, and a sentence on what they rest on, which is empty unless a service was asked.
    """
    queued = 1 if cloud.mode == "session" else waits  # a session queues once
    fixed = cost.qpu_seconds + queued * cloud.queue_seconds
    if cloud.queue_minutes is not None or not device.is_cloud:
        return fixed, ""
    try:
        status = cast(Service, device.connect()).status()
    except HwqnnError:
        return (
            fixed,
            f"The queue could not be read, so each wait is taken as {duration(cloud.queue_seconds)}.",
        )
    limits = device.profile.limits
    each = device.profile.timing.queued_seconds
    running = cost.qpu_seconds
    if not device.is_qpu and cost.submissions:  # a simulator runs its open tasks side by side
        running /= max(1, min(limits.max_open or 1, cost.submissions / waits))
    needed = queued * status.queue * each + waits * TURNAROUND_SECONDS + running
    if limits.submissions_per_minute:
        needed = max(needed, 60 * (cost.submissions / limits.submissions_per_minute - 1))
    now = clock.now()
    seconds = clock.after_open_time(status.windows, max(now, status.resumes), needed) - now
    note = f"The time assumes that the queue stays at {status.queue:,}, at {duration(each)} each"
    if not status.queue or not each:
        note = "The time assumes no queue"
    if seconds > needed + 60:
        note += f", and includes {duration(seconds - needed)} in which {device.name} is closed"
    if not status.online:
        note += f". It leaves out the wait for {device.name}, which is offline"
    return seconds, f"{note} ({status.note})." if status.note else f"{note}."
