"""Takes jobs drawn from the schema through predict, run, report and apply. Each must finish or be refused.

    python -m benchmarks.drawn_jobs [--jobs 300] [--first 0] [--verbose]

Cloud devices are the loopback servers of the tests. A job's number is its seed.
"""

import argparse
import logging
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import tests.conftest  # noqa: F401 (an empty home, no credentials, and sockets that reach loopback only)
from tests.drawn_jobs import try_job


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print each job's time and refusals")
    options = parser.parse_args()
    logging.getLogger("hwqnn").setLevel(logging.ERROR)
    counts, faults = Counter(), []
    for seed in range(options.first, options.first + options.jobs):
        began = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = try_job(seed, Path(folder))
            except Exception:
                faults.append(seed)
                job = (Path(folder) / "job.yaml").read_text()
                print(f"Job {seed} failed:\n{job}{traceback.format_exc()}", flush=True)
                continue
        kind = "repaired" if outcome.state == "finished" and outcome.refusals else outcome.state
        counts[kind] += 1
        if options.verbose:
            seconds = time.process_time() - began
            print(f"Job {seed}: {kind}, {seconds:.1f} s", *outcome.refusals, sep="\n  ", flush=True)
    print(
        f"Of {options.jobs} jobs, {counts['finished']} finished as drawn, and {counts['repaired']} without "
        f"the fields that were refused. {counts['refused']} stayed refused, and the probe paused "
        f"{counts['paused']} on broken devices. Faults: {faults or 'none'}."
    )
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
