"""How long learning takes on real circuits of 8 qubits, and how well it then predicts the set's others.

    python -m benchmarks.learning_speed [--circuits 15]

It uses only what the first release had, so the two can be compared. Without the public counts nothing is
measured.
"""

import argparse
from time import process_time

import numpy as np

import hwqnn
from benchmarks.real_counts import FOLDER, frequencies, read_set

SET = "xy8_marrakesh_0520_1936"
MOST_SCORED = 20


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--circuits", type=int, default=15)
    size = parser.parse_args().circuits
    if not (FOLDER / "hardware").is_dir():
        print(f"{FOLDER / 'hardware'} is absent, so nothing was measured.")
        return
    counted = read_set(SET).only("main")
    order = np.random.default_rng(0).permutation(len(counted.circuits))
    fitted, unseen = counted.take(order[:size]), counted.take(order[size:][:MOST_SCORED])
    hwqnn.learn_noise(counted.device, fitted.circuits[:1], fitted.counts[:1])  # compiles the kernels
    start = process_time()
    learned = hwqnn.learn_noise(counted.device, fitted.circuits, fitted.counts, date=counted.date)
    print(
        f"{len(fitted.circuits)} circuits are learned in {process_time() - start:.1f} CPU seconds", flush=True
    )
    if unseen.circuits:
        outputs = np.array([hwqnn.noisy_marginals(circuit, learned) for circuit in unseen.circuits])
        error = np.sqrt(np.mean((outputs - frequencies(unseen.counts)[0]) ** 2))
        print(f"The RMS error on {len(unseen.circuits)} others is {error:.4f}")


if __name__ == "__main__":
    main()
