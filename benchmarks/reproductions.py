"""Times `hwqnn reproduce` from an empty folder. The arguments go to the command, as in `zhu --mnist DIR`."""

import os
import subprocess
import sys
import tempfile
from time import perf_counter

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        start, arguments = perf_counter(), sys.argv[1:] or ["du"]
        subprocess.run([sys.executable, "-m", "hwqnn", "reproduce", *arguments, "--out", folder], check=True)
        used = os.times()
        print(
            f"\n{perf_counter() - start:.1f} s, and {used.children_user + used.children_system:.1f} s of CPU"
        )
