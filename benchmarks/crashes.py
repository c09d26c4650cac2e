"""Kills cloud runs at random moments, resumes them, and compares them with an unbroken run.

    python -m benchmarks.crashes [--kills 100] [--faults 0.1] [--harm disk] [--torch] [--wide] [DEVICE ...]

The vendors' real SDKs talk to the loopback servers of the tests, which simulate the devices. Linux only.
Every other run has the least budget that is accepted, raised by a twentieth whenever it stops the run.
"""

import argparse
import random
import signal
import tempfile
import time
from pathlib import Path

import tests.conftest  # noqa: F401 (an empty home, no credentials, and sockets that reach loopback only)
from tests.cloud.crashes import Launcher, TorchLoop, fill_disk, kill, least_budget, run_through
from tests.cloud.jobs import write_job

DEVICES = ["ibm_manila", "iqm_garnet", "ionq_forte", "sv1"]
WIDE_DEVICES = ["ibm_fez", "iqm_emerald"]
FROM_TWIN = {
    "training": {"start": "twin", "starts": 1, "steps": 4, "shots": 100},
    "execution": {"copies": 1},
}
WIDE = {
    "data": {"source": "breast_cancer", "train": 12, "test": 6},
    "model": {"ansatz": "lattice", "qubits": "all", "layers": 1, "encoding": "linear"},
    "training": {"start": "random", "steps": 3, "batch": 2, "shots": 16, "evaluations": 1},
    "limits": {"max_rows": 12},
}


def endure(launcher, device, folder, options):
    steps = 4 if device in ("ionq_forte", "sv1") else 12
    sections = FROM_TWIN if options.twin else WIDE if options.wide else {}
    if options.torch:
        job = TorchLoop(steps)
    else:
        job = write_job(folder, device, steps, cloud={"mode": options.mode}, **sections)
    unbroken = run_through(launcher, device, job, folder / "unbroken")
    harm, code = (kill, -signal.SIGKILL) if options.harm == "kill" else (fill_disk, 3)
    chance = random.Random(options.seed)
    began = time.perf_counter()
    runs = stops = raises = 0
    duplicated = 0.0
    problems = []
    while stops < options.kills:
        runs += 1
        usd = least_budget(device, unbroken) if runs % 2 else 100 * unbroken.bill.usd
        left = options.kills - stops
        ordeal = run_through(
            launcher, device, job, folder / str(runs), chance, harm, left, options.faults, usd
        )
        stops += ordeal.stops[code]
        raises += ordeal.raises
        problems += ordeal.problems(unbroken)
        duplicated += ordeal.duplicates.usd
    print(
        f"{device}: {stops} stops in {runs} runs, {time.perf_counter() - began:.0f} s. "
        f"Budgets raised: {raises}. "
        f"Duplicates that ran: ${duplicated:.2f} of ${runs * unbroken.bill.usd:.2f}. "
        f"Problems: {', '.join(problems) or 'none'}.",
        flush=True,
    )
    return problems


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("devices", nargs="*")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--faults", type=float, default=0.0, help="the share of requests and jobs that fail")
    parser.add_argument("--harm", choices=["kill", "disk"], default="kill")
    parser.add_argument("--mode", choices=["job", "batch", "session"], default="job", help="on IBM")
    parser.add_argument("--twin", action="store_true", help="probe, and take the gradients from the twin")
    parser.add_argument("--torch", action="store_true", help="a PyTorch loop with checkpoints, and no job")
    parser.add_argument("--wide", action="store_true", help="a lattice that reads every qubit of the chip")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.torch and (options.twin or options.wide or options.mode != "job"):
        parser.error("--twin, --wide and --mode are for a job, and --torch runs none.")
    if options.twin and options.wide:
        parser.error("--twin and --wide are different jobs.")
    problems = []
    with Launcher() as launcher:
        for device in options.devices or (WIDE_DEVICES if options.wide else DEVICES):
            with tempfile.TemporaryDirectory() as folder:
                problems += endure(launcher, device, Path(folder), options)
    raise SystemExit(bool(problems))


if __name__ == "__main__":
    main()
