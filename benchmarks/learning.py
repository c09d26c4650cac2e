"""What learning does on counts from real devices: its error, its range, and the joint counts.

    python -m benchmarks.learning [SET ...] [--splits 5] [--wide-splits 2]

Each split fits half of a set's circuits, at most 40, and scores the rest. Circuits that only prepare a bit
string are not used. Without the public counts nothing is measured.
"""

import argparse
from collections import defaultdict
from functools import cache
from time import process_time

import numpy as np

import hwqnn
from benchmarks.real_counts import FOLDER, read_set, set_names
from hwqnn.twin.pieces import pieces
from hwqnn.twin.probabilities import read_native

# Only these were looked at while the fit's method and constants were chosen.
HAD_A_SAY = ("garnet_trotter_w0", "garnet_trotter_w2", "vqe4_marrakesh_0520_1632", "xy4_marrakesh_0506")
MOST_FITTED = 40
MOST_SCORED = 60
DRAWS = 39  # the second lowest and the second highest then bound a 90% range
MOST_QUICK_BITS = 4  # a set with wider circuits is slow, and gets fewer splits


class Scored:
    """One circuit's counts, and its pieces under every term."""

    def __init__(self, circuit, counts, typical):
        native, places, _ = read_native(circuit, typical)
        bits = np.array([[bit == "1" for bit in key[::-1]] for key in counts])[:, places]
        shots = np.array(list(counts.values()))
        self.shots = shots.sum()
        neighbours = [(bit, bit + 1) for bit in range(len(places) - 1)]
        self.pieces = pieces(native, typical.calibration, typical.drawn(0).noise, neighbours)
        odd, alone = [], []
        for piece in self.pieces:
            members = np.array(piece.subsets) >> np.arange(len(piece.bits))[:, None] & 1
            odd.append(shots @ (bits[:, piece.bits] @ members % 2) / self.shots)
            alone.append(members.sum(axis=0) == 1)
        self.odd, self.alone = np.concatenate(odd), np.concatenate(alone)

    def misses(self, noises):
        """The twin's parities less the measured ones, of shape (noises, parities)."""
        return np.hstack([piece.outputs(noises) for piece in self.pieces]) - self.odd


def rms(parts):
    return np.sqrt(np.mean(np.square(np.concatenate(parts))))


def error(scored, device):
    return rms([each.misses([device.noise])[0, each.alone] for each in scored])


def joint_distance(scored, device):
    """The RMS error over the parities. Up to four bits, that measures the whole distribution."""
    return rms([each.misses([device.noise])[0] for each in scored])


def coverage(scored, device):
    """The share of the bits' frequencies that lie in the belief's 90% range, with shot noise."""
    rng, draws, held = np.random.default_rng(0), device.draws(DRAWS, seed=0), []
    for each in scored:
        outputs = (each.misses(draws) + each.odd)[:, each.alone]
        outputs += device.noise.belief.unexplained * rng.standard_normal(outputs.shape)
        drawn = np.sort(rng.binomial(each.shots, outputs.clip(0, 1)) / each.shots, axis=0)
        held.append((drawn[1] <= each.odd[each.alone]) & (each.odd[each.alone] <= drawn[-2]))
    return np.mean(np.concatenate(held))


def one_split(counted, scored_at, seed):
    count, typical = len(counted.circuits), counted.device.typical()
    fitted, others = np.split(np.random.default_rng(seed).permutation(count), [min(MOST_FITTED, count // 2)])
    taken = counted.take(fitted)
    start = process_time()
    learned = hwqnn.learn_noise(counted.device, taken.circuits, taken.counts, date=counted.date)
    seconds = process_time() - start
    own, unseen = [scored_at(index) for index in fitted], [scored_at(i) for i in others[:MOST_SCORED]]
    return {
        "prior": error(unseen, typical),
        "learned": error(unseen, learned),
        "shots": rms([np.sqrt(each.odd * (1 - each.odd) / each.shots)[each.alone] for each in unseen]),
        "held": coverage(unseen, learned),
        "joint before": min(joint_distance(own, counted.device), joint_distance(own, typical)),
        "joint after": joint_distance(own, learned),
        "unexplained": learned.noise.belief.unexplained,
        "seconds": seconds,
    }


def measure(counted, splits):
    """Each figure, for each split."""

    @cache
    def scored_at(index):
        return Scored(counted.circuits[index], counted.counts[index], counted.device.typical())

    results = [one_split(counted, scored_at, seed) for seed in range(splits)]
    return {key: np.array([result[key] for result in results]) for key in results[0]}


def line(name, figures):
    means = "  ".join(f"{key} {values.mean():.4f}" for key, values in figures.items())
    worse, further = figures["learned"] > figures["prior"], figures["joint after"] > figures["joint before"]
    return (
        f"{name:26} {means}  least held {figures['held'].min():.2f}; of {len(worse)} splits, "
        f"{worse.sum()} worse and {further.sum()} further"
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--wide-splits", type=int, default=2)
    options = parser.parse_args()
    if not (FOLDER / "hardware").is_dir():
        print(f"{FOLDER / 'hardware'} is absent, so nothing was measured.")
        return
    held = defaultdict(list)
    for name in options.sets or set_names():
        counted = read_set(name).only("main")
        is_wide = counted.circuits[0].num_clbits > MOST_QUICK_BITS
        figures = measure(counted, options.wide_splits if is_wide else options.splits)
        print(line(name, figures), flush=True)
        held[counted.vendor, name in HAD_A_SAY].append(figures["held"].mean())
    for (vendor, had_a_say), shares in sorted(held.items()):
        print(
            f"{vendor}, {len(shares)} sets with {'a' if had_a_say else 'no'} say: {np.mean(shares):.0%} held"
        )


if __name__ == "__main__":
    main()
