"""Runs `hwqnn` commands in children of one warm process, so that each costs a fork and not the imports.

For each line of JSON on standard input it prints the child's id, and then its exit code and output.
The command `torch-loop` stands for a user's PyTorch script.
"""

import gc
import json
import os
import sys
import tempfile
import traceback
from functools import cache
from importlib import import_module
from pathlib import Path

import hwqnn
from hwqnn.backends import clock
from hwqnn.cli.app import main
from tests.servers.clock import Clock

TORCH_LOOP = "torch-loop"
WARM = (
    "hwqnn.backends.ibm.service",
    "hwqnn.backends.braket.service",
    "hwqnn.runs.running",
    "hwqnn.runs.manage",
)


def command(request, output):
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.update(request["environment"])
    clock.source = Clock(Path(request["clock"]))
    sys.argv = ["hwqnn", *request["arguments"]]
    try:
        if request["arguments"][0] == TORCH_LOOP:
            return warm_torch_loop().main(*request["arguments"][1:])
        main()
    except SystemExit as stop:
        return stop.code or 0
    except BaseException:
        traceback.print_exc()
    return 1


def warm_up(folder):
    """An offline run loads the twin's kernels and the report's libraries."""
    from tests.cloud.jobs import write_job
    from tests.jobs import load_job

    for module in WARM:
        import_module(module)
    hwqnn.run(load_job(write_job(folder, "fake_manila", steps=1, simulator="twin")), folder / "run")
    gc.freeze()


@cache
def warm_torch_loop():
    """PyTorch is optional and slow to load, so only the first request for it does."""
    loop = import_module("tests.cloud.torch_loop")
    with tempfile.TemporaryDirectory() as folder:
        loop.main("fake_manila", folder, steps=1, usd=1e5)
    return loop


def serve():
    child = None
    for line in sys.stdin:
        if child:  # reaped only now, so that a late signal cannot reach another process under its id
            os.waitpid(child, 0)
        request = json.loads(line)
        if request["arguments"][0] == TORCH_LOOP:
            warm_torch_loop()
        read, write = os.pipe()
        if not (child := os.fork()):
            code = command(request, write)
            sys.stdout.flush()
            os._exit(code)
        os.close(write)
        print(child, flush=True)
        with os.fdopen(read) as pipe:
            output = pipe.read()
        end = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        code = end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
        print(json.dumps([code, output]), flush=True)


if __name__ == "__main__":
    warm_up(Path(sys.argv[1]))
    serve()
