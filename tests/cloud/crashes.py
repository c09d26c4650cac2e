"""Kills runs, or fills their disk, at random moments, and resumes them until they finish."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from hwqnn.backends.cost import Budget, margin
from hwqnn.backends.protocol import Cost
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device
from hwqnn.devices.profile import profile_for
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import Wallet
from hwqnn.records.folder import JOB, RunFolder
from tests.cloud.jobs import leaks, outcome, server_for
from tests.cloud.launcher import TORCH_LOOP
from tests.servers.clock import Clock
from tests.servers.ibm import IbmServer

ROUTES = ("submit", "find", "state", "result", "cancel", "device")
FAULTS = ("throttled", "error", "error_after", "lost", "expired")


class Launcher:
    """Real `hwqnn` processes, one at a time. Use in a `with`."""

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.clock = Clock(Path(self._folder.name) / "clock")
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.cloud.launcher", self._folder.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[2],
            # Qiskit must not start threads, which a forked child would wait on for ever.
            env=os.environ | {"QISKIT_IN_PARALLEL": "TRUE", "OMP_NUM_THREADS": "1"},
        )
        return self

    def __exit__(self, *_):
        self._process.communicate()
        self._folder.cleanup()

    def start(self, server, *arguments):
        """Returns the process id."""
        request = {"arguments": list(map(str, arguments)), "environment": server.environment()}
        print(json.dumps(request | {"clock": str(self.clock.path)}), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())

    def wait(self):
        """Returns the exit code, and all that it printed."""
        return json.loads(self._process.stdout.readline())


def kill(process):
    os.kill(process, signal.SIGKILL)


def fill_disk(process):
    """From now on, every write to a file fails."""
    try:
        resource.prlimit(process, resource.RLIMIT_FSIZE, (0, 0))
    except ProcessLookupError:
        return


@dataclass
class TorchLoop:
    """In place of a job file: the PyTorch script of `torch_loop`, with so many steps."""

    steps: int


@dataclass
class Ordeal:
    outcome: tuple = ()
    paid_rows: Counter = field(default_factory=Counter)
    bill: Cost = field(default_factory=Cost)
    booked: Cost = field(default_factory=Cost)
    duplicates: Cost = field(default_factory=Cost)  # jobs that ran twice under one token
    stops: Counter = field(default_factory=Counter)  # by exit code
    overspent: float = 0.0  # the most dollars by which the bill ever passed the budget
    raises: int = 0  # of the budget, after the run stopped for it
    leaks: list = field(default_factory=list)

    def problems(self, unbroken):
        extra = self.paid_rows - unbroken.paid_rows
        checks = {
            "weights or counts differ": self.outcome != unbroken.outcome,
            "rows were paid for twice": extra.total() != self.duplicates.circuits,
            "the books differ from the bill": abs(self.booked.usd - self.bill.usd) > 1e-6,
            "the bill passed the budget": self.overspent > 1e-6,
            "a credential was written": self.leaks,
        }
        return [problem for problem, found in checks.items() if found]


def least_budget(device, unbroken):
    """The fewest dollars with which the run is accepted: on the servers, its bill is its price."""
    priced = Device(device, profile_for(device), Calibration(device, "", None, (), ())).in_cloud()
    return (unbroken.bill + margin(priced, unbroken.bill)).usd + 1e-6


def run_through(launcher, device, job, folder, random=None, harm=kill, times=0, faults=0.0, usd=1e5):
    """Run `job`, doing `harm` to up to `times` of its processes. A share `faults` of requests fail.

    Whenever the budget of `usd` or the ceiling stops the run, the budget is raised by a twentieth.
    """
    ordeal, logs = Ordeal(), []
    with server_for(device, launcher.clock) as server:
        if faults:
            _add_faults(server, random, faults)
        for _ in range(times + 100):
            with server.lock:  # no request is answered before the trap is set
                process = launcher.start(server, *_arguments(device, job, folder, usd))
                trap = _Trap(random, lambda p=process: harm(p)) if ordeal.stops.total() < times else None
                server.watch = trap
            code, log = launcher.wait()
            if trap:
                with server.lock:
                    server.watch = None
                trap.disarm()
            logs.append(log)
            with server.lock:
                ordeal.overspent = max(ordeal.overspent, server.bill.usd - usd)
            if code == 0:
                break
            assert "Traceback" not in log, log
            if re.search("resume with a (higher|new) budget|Raise the budget", " ".join(log.split())):
                usd *= 1.05
                ordeal.raises += 1
            else:
                ordeal.stops[code] += 1
        assert code == 0, log
    (path,) = Wallet(Budget(), folder).journals()
    with Journal(path, writable=False) as journal:
        ordeal.booked = journal.spent()
        ordeal.duplicates = sum((duplicate.cost for duplicate in journal.ledger.duplicates()), Cost())
    ordeal.outcome = ((folder / "outcome").read_text(),) if isinstance(job, TorchLoop) else outcome(folder)
    ordeal.paid_rows, ordeal.bill = server.paid_rows, server.bill
    ordeal.leaks = leaks(server, folder, *logs)
    return ordeal


def _arguments(device, job, folder, usd):
    if isinstance(job, TorchLoop):
        return TORCH_LOOP, device, folder, job.steps, usd
    command = ("resume", folder) if RunFolder(folder).has(JOB) else ("run", job, "--out", folder)
    return *command, "--set", f"budget.usd={usd}"


class _Trap:
    """Springs at a random request: before its reply, or up to 40 ms after it."""

    def __init__(self, random, harm):
        # A third go off at a submission, between its storing and its reply, where most is at stake.
        self.route = "submit" if random.random() < 1 / 3 else None
        self.left = random.randint(1, 4 if self.route else 40)
        self.harm = harm
        self.timer = (
            None if self.route or random.random() < 0.3 else threading.Timer(random.random() * 0.04, harm)
        )

    def __call__(self, route):
        if self.route in (None, route):
            self.left -= 1
            if self.left == 0:
                (self.timer.start if self.timer else self.harm)()

    def disarm(self):
        if self.timer and self.timer.ident:
            self.timer.cancel()
            self.timer.join()


def _add_faults(server, random, share):
    server.page_size = 1 if isinstance(server, IbmServer) else 7
    server.search_delay = 20.0
    for route in ROUTES:
        server.inject(
            route, *(random.choice(FAULTS) if random.random() < share else None for _ in range(5000))
        )
    bad = ("failed", "cancelled", "partial")
    server.fates.extend(random.choice(bad) if random.random() < share else "done" for _ in range(5000))
