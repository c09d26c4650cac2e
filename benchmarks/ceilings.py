"""Small runs that meet drift, dead copies and IBM sessions, with each bill against `cost_at_most`.

    python -m benchmarks.ceilings [--runs 50]

Every budget is far above the ceiling. Offline the bill is simulated. On IBM it is the loopback server's, read
an hour after the run, so that a session left open would show.
"""

import argparse
import logging
import os
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

import hwqnn
import tests.conftest  # noqa: F401 (an empty home, no credentials, and sockets that reach loopback only)
from hwqnn.backends import clock
from hwqnn.execution.wallet import passed
from hwqnn.prediction.experiment import Experiment
from tests.cloud.jobs import server_for
from tests.cloud.troubles import hidden_dead_copy
from tests.servers.clock import Clock

# The device, IBM's mode, whether the device drifts, and whether copies are dead.
KINDS = [
    ("fake_garnet", None, True, False),
    ("fake_guadalupe", None, False, True),
    ("ibm_manila", "session", False, False),
    ("ibm_manila", "session", True, True),
    ("ibm_manila", "job", True, False),
]
DRIFTED_MISREAD = 0.3


def job_for(device, mode, drifts, seed):
    training = {"start": "twin", "starts": 1} if drifts else {"steps": 4, "batch": 24, "shots": 200}
    job = {
        "device": device,
        "seed": seed,
        "data": {"source": "breast_cancer", "features": 2, "train": 60, "test": 20},
        "model": {"qubits": 2, "layers": 2},
        "training": training,
        "forecast": {"members": 0},
        "budget": {"usd": 100_000},
    }
    if mode:
        return job | {"cloud": {"mode": mode}, "execution": {"copies": 2}}
    return job | {"simulator": "twin"} | ({"mismatch": {"drift": 20}} if drifts else {})


def misread(chip, qubits, share):
    """From now on, without a new calibration to say so."""
    worse = tuple(
        replace(qubit, misread_0=share, misread_1=share) if qubit.id in qubits else qubit
        for qubit in chip.calibration.qubits
    )
    chip.calibration = replace(chip.calibration, qubits=worse)


def attempt(seed, folder):
    """The run, what it was billed, and whether it opened a session."""
    device, mode, drifts, dead = KINDS[seed % len(KINDS)]
    rng = np.random.default_rng(seed)
    job = hwqnn.Job.load(job_for(device, mode, drifts, seed))
    with ExitStack() as stack:
        server = stack.enter_context(server_for(device, clock.source)) if mode else None
        if server:
            stack.enter_context(patch.dict(os.environ, server.environment()))
            server.slowness = rng.uniform(0.9, 1.3)
        copies = [copy.qubits for copy in Experiment(job).placement.copies]
        lost = rng.permutation(len(copies))[: rng.integers(1, len(copies) // 2 + 1) if dead else 0]
        for copy in lost:
            if server:
                misread(server.chips[device], copies[copy], 0.5)
            else:
                stack.enter_context(hidden_dead_copy(copies[copy]))

        def drift(step):
            if server and drifts and step.number == 1:
                alive = [qubit for copy, qubits in enumerate(copies) if copy not in lost for qubit in qubits]
                misread(server.chips[device], alive, DRIFTED_MISREAD)

        with suppress(hwqnn.RunStopped):
            hwqnn.run(job, folder, on_step=drift)
        clock.sleep(3600)
        run = hwqnn.open_run(folder)
        return run, server.bill if server else run.spent, bool(server and server.sessions)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=50)
    runs = parser.parse_args().runs
    logging.disable(logging.WARNING)
    clock.source = Clock()
    counts, ceilings, shares = Counter(), {False: [], True: []}, []
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as folder, patch("hwqnn.report.page.run_page", return_value=""):
            run, bill, in_session = attempt(seed, Path(folder) / "run")
            result, state = run.result, run.state
        events = " ".join(result.events)
        met = {
            "finished": state == "finished",
            "fell back": "use the device's own gradients" in events,
            "dropped copies": len(result.probes[-1].kept) < len(result.patches),
            "shrank the batch": "the batch is" in events,
            "ran in a session": in_session,
            "passed the price": bill.usd > result.cost.usd + 0.005,
            "passed the ceiling": passed(result.cost_at_most, bill),
        }
        counts.update(met)
        ceilings[in_session].append(result.cost_at_most.usd / result.cost.usd)
        shares.append(bill.usd / result.cost_at_most.usd)
        print(
            f"{seed:2} {result.device}: price ${result.cost.usd:.2f}, bill ${bill.usd:.2f}, "
            f"at most ${result.cost_at_most.usd:.2f}; {', '.join(name for name in met if met[name])}",
            flush=True,
        )
    print(f"Of {runs} runs:", ", ".join(f"{count:d} {name}" for name, count in counts.items()))
    for in_session, ratios in ceilings.items():
        if ratios:
            where = "in" if in_session else "outside"
            print(f"Ceiling over price {where} sessions: median {median(ratios):.2f}, most {max(ratios):.2f}")
    print(f"Bill over ceiling: median {median(shares):.2f}, most {max(shares):.2f}")
    raise SystemExit(bool(counts["passed the ceiling"]))


if __name__ == "__main__":
    main()
