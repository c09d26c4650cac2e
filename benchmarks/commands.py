"""The wall-clock time of each command in a new process, on a small and a large input."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

WIDE = "--set device=fake_kingston --set model.qubits=50 --set model.layers=4"
COMMANDS = (
    "--help",
    "predict quickstart",
    "predict quickstart --set model.qubits=1 --set model.layers=1 --set data.features=1",
    "predict quickstart --set model.layers=32",
    "predict quickstart --set model.qubits=10 --set data.features=10",
    f"predict quickstart {WIDE}",
    *(f"predict quickstart --set device=fake_{name}" for name in ("emerald", "cepheus", "forte", "ibex")),
    "run quickstart --out quick",
    "status quick",
    "resume quick",
    "report quick",
    "export quick --out quick.qasm",
    "init small.csv --label y",
    "init large.csv --label y",
    "predict large.yaml --set data.train=90000",
    "run small.yaml --out small --set simulator=twin",
    "apply small small.csv --out small-out.csv",
    "apply small large.csv --out large-out.csv --shots exact",
    "plan small.yaml --set budget.usd=200",
    "plan quickstart --devices all",
    "sweep small.yaml --quick --grid model.layers=1,2,4 --seeds 4",
    "reproduce du",
    "bounds --weights 60 --shots 20 --batches 280 --steps 400 --rate 0.16 --samples 280",
    "devices",
    "calibration show fake_kingston",
    "calibration report fake_kingston",
    "schema",
)


def write_table(path, rows):
    table = np.random.default_rng(0).normal(size=(rows, 8)) * np.linspace(3, 1, 8)
    labelled = np.column_stack([table, table[:, 0] + table[:, 1] > 0])
    np.savetxt(path, labelled, "%.5g", ",", header=",".join("abcdefghy"), comments="")


def timed(command, folder, note="", **environment):
    start = perf_counter()
    arguments = [sys.executable, "-m", "hwqnn", *shlex.split(command)]
    done = subprocess.run(arguments, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"hwqnn {command} failed: {done.stderr}")
    print(f"{perf_counter() - start:6.2f} s  hwqnn {command}{note}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_table(folder / "small.csv", 200)
        write_table(folder / "large.csv", 100_000)
        for index, command in enumerate(("predict quickstart", "run quickstart --out cold")):
            timed(command, folder, "  (no compiled kernels)", NUMBA_CACHE_DIR=str(folder / f"cache-{index}"))
        for command in COMMANDS:
            timed(command, folder, NUMBA_CACHE_DIR=str(folder / "cache-1"))


if __name__ == "__main__":
    main()
