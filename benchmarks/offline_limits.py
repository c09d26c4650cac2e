"""Rows of angles on the offline device, in 6 GB, for models within its limits and past them."""

import resource
import time

import numpy as np

import hwqnn
from hwqnn.backends.protocol import Cost, Work
from hwqnn.backends.simulated.offline import OfflineDevice

# (device, qubits, layers, rows simulated)
CASES = [
    ("fake_torino", 4, 3, 10_000), ("fake_torino", 8, 3, 10_000), ("fake_torino", 40, 3, 2000),
    ("fake_torino", 4, 60, 8000), ("fake_torino", 4, 1200, 200), ("fake_torino", 8, 8, 100),
    ("fake_torino", 12, 12, 1), ("ideal", 12, 12, 100), ("ideal", 22, 22, 1),
    ("fake_torino", 13, 13, 1), ("fake_torino", 50, 50, 1), ("ideal", 23, 23, 1), ("ideal", 256, 17, 1),
]  # fmt: skip
# A lattice on the whole chip, with every noise term: (device, layers, rows simulated)
LATTICES = [
    ("fake_fez", 1, 20_000), ("fake_fez", 2, 20_000), ("fake_fez", 3, 10_000), ("fake_fez", 4, 2000),
    ("fake_fez", 12, 1), ("fake_emerald", 2, 20_000), ("fake_emerald", 3, 400), ("fake_emerald", 4, 1),
]  # fmt: skip


def measure(compiled, rows, shots):
    angles = np.random.default_rng(0).uniform(-3, 3, (rows, 1, compiled.native.slots))
    start = time.process_time()
    try:
        offline = OfflineDevice(compiled)
    except hwqnn.InputError:
        return f"refused in {time.process_time() - start:.2f} s"
    ready = time.process_time()
    offline.sample("step", Work((compiled.native,), angles, shots))
    took, estimate = time.process_time() - ready, offline.seconds(Cost(rows * shots, rows))
    return f"ready in {ready - start:.2f} s; {rows} rows in {took:.2f} s, estimated {estimate:.2f} s"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
    for name, layers, rows in LATTICES:
        device = hwqnn.load_device(name).typical(seed=0)
        model = hwqnn.Model.lattice(hwqnn.lattice_graph(device), layers, features=1, encoding="linear")
        found = measure(hwqnn.compile_model(model, device), rows, 16)
        print(f"{name}, every qubit, {layers} layers: {found}", flush=True)
    for name, qubits, layers, rows in CASES:
        model = hwqnn.Model.reuploading(qubits, layers, qubits)
        found = measure(hwqnn.compile_model(model, hwqnn.load_device(name)), rows, 1000)
        print(f"{name}, {qubits} qubits, {layers} layers: {found}", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
