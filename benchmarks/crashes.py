"""Kills cloud runs at random moments, resumes them, and compares them with an unbroken run.

    python -m benchmarks.crashes [--kills 100] [--faults 0.1] [--harm disk] [DEVICE ...]

The vendors' real SDKs talk to the loopback servers of the tests, which simulate the devices. Linux only.
"""

import argparse
import random
import signal
import tempfile
import time
from pathlib import Path

import tests.conftest  # noqa: F401 (an empty home, no credentials, and sockets that reach loopback only)
from tests.cloud.crashes import Launcher, fill_disk, kill, run_through
from tests.cloud.jobs import write_job


def endure(launcher, device, folder, options):
    job = write_job(folder, device, steps=4 if device.startswith("ionq") else 12)
    unbroken = run_through(launcher, device, job, folder / "unbroken")
    harm, code = (kill, -signal.SIGKILL) if options.harm == "kill" else (fill_disk, 3)
    chance, began = random.Random(options.seed), time.perf_counter()
    runs, stops, problems, duplicated = 0, 0, [], 0.0
    while stops < options.kills:
        left, runs = options.kills - stops, runs + 1
        ordeal = run_through(launcher, device, job, folder / str(runs), chance, harm, left, options.faults)
        stops += ordeal.stops[code]
        problems += ordeal.problems(unbroken)
        duplicated += ordeal.duplicates.usd
    print(
        f"{device}: {stops} stops in {runs} runs, {time.perf_counter() - began:.0f} s. "
        f"Duplicates that ran: ${duplicated:.2f} of ${runs * unbroken.bill.usd:.2f}. "
        f"Problems: {', '.join(problems) or 'none'}."
    )
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("devices", nargs="*", default=["ibm_manila", "iqm_garnet", "ionq_forte"])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--faults", type=float, default=0.0, help="the share of requests and jobs that fail")
    parser.add_argument("--harm", choices=["kill", "disk"], default="kill")
    parser.add_argument("--seed", type=int, default=0)
    options, problems = parser.parse_args(), []
    with Launcher() as launcher:
        for device in options.devices:
            with tempfile.TemporaryDirectory() as folder:
                problems += endure(launcher, device, Path(folder), options)
    raise SystemExit(bool(problems))


if __name__ == "__main__":
    main()
