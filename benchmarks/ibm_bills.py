"""hwqnn's quote against the time that real IBM jobs took.

    python -m benchmarks.ibm_bills

The profile was fitted to these same jobs, so this shows the fit and not a forecast. Their circuits are
unknown, and add a few µs to each shot, so one pulse stands in. docs/results.md credits the sources.
"""

from dataclasses import replace
from typing import NamedTuple

from hwqnn.backends.cost import price
from hwqnn.backends.registry import load_device
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.profile import profile_for
from hwqnn.model.gates import Gate

PULSE = (NativeCircuit((Gate("sx", (0,)), Gate("rz", (0,), 0.0, 0)), (1,), (0,), 1),)


class Bill(NamedTuple):
    device: str
    rows: tuple[int, ...]  # of each job
    shots: int
    seconds: float


BILLS = [
    Bill("ibm_marrakesh", (200,), 1, 3),
    Bill("ibm_marrakesh", (800,), 1, 4),
    Bill("ibm_marrakesh", (2000,), 1, 4),
    Bill("ibm_marrakesh", (40,), 316, 6),
    Bill("ibm_marrakesh", (5000,) * 21 + (1911,), 1, 109),
    Bill("ibm_fez", (1000,), 100, 27.1),  # run times: the quickest and the slowest of six Herons
    Bill("ibm_fez", (1000,), 100, 28.9),
    Bill("ibm_fez", (630,), 1024, 169),  # a run time
    Bill("ibm_fez", (72,), 1024, 22),
    Bill("ibm_kingston", (60,), 600, 12),
    Bill("ibm_marrakesh", (12,), 1024, 6),
    Bill("ibm_marrakesh", (290,), 2000, 156),
    Bill("ibm_marrakesh", (96,), 10_000, 264),
    Bill("ibm_phoenix", (64,), 16, 3),
    Bill("ibm_phoenix", (600,), 4096, 28),
    Bill("ibm_phoenix", (400,), 16_384, 67),
]


def quoted_seconds(bill):
    snapshot = "fake_kingston" if bill.device == "ibm_phoenix" else bill.device.replace("ibm", "fake")
    device = replace(load_device(snapshot), profile=profile_for(bill.device))
    return sum(price(device, PULSE, rows, bill.shots).qpu_seconds for rows in bill.rows)


if __name__ == "__main__":
    for bill in BILLS:
        quote = quoted_seconds(bill)
        print(
            f"{bill.device:<14}{sum(bill.rows):>8,} rows × {bill.shots:>6,} shots: "
            f"took {bill.seconds:>5g} s, quoted {quote:>3g} s ({quote / bill.seconds - 1:+.0%})"
        )
