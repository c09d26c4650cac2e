"""How long a fit keeps its worth: each set of counts is forecast from a fit to each earlier one of its chip.

    python -m benchmarks.drift [FOLDER]

It prints the `fast_drift` and the `half_life_days` with the best CRPS, and scores each pair under the two
that were chosen without its chip. Only pairs of like circuits have a say, since a fit's error on other kinds
of circuit does not grow with time.
"""

import argparse
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hwqnn
from benchmarks.hardware import scores
from benchmarks.real_counts import FOLDER, CountSet, read_set, set_names
from hwqnn.arrays import generator
from hwqnn.devices.device import Device
from hwqnn.devices.prior import PriorFigures
from hwqnn.twin.probabilities import read_native

KEPT = (0.0, 0.5, 0.75, 0.9, 0.97)  # scores are interpolated between these shares of a fit
CHOICES = [
    {"fast_drift": fast, "half_life_days": days}
    for fast, days in product((0.03, 0.05, 0.1, 0.15, 0.2, 0.3), (4, 7, 14, 21, 30, 45, 60))
]
_MOST_FITTED = {"main": 30, "readout": 8}
_MOST_SCORED = 8
_MOST_QUBITS = 6  # a wider set takes longer than all the others together


class Pair(NamedTuple):
    earlier: str
    later: CountSet
    learned: Device
    days: float
    alike: bool  # whether the later circuits are of the earlier ones' kind and width

    def faded(self, **drift):
        noise = self.learned.noise
        noise = replace(
            noise, belief=replace(noise.belief, prior=noise.belief.prior.model_copy(update=drift))
        )
        return replace(self.later.device, noise=noise.aged(self.later.device.calibration, self.days))

    def keeping(self, share):
        """Over a thousand days, only the fast part's share matters if the rest never fades."""
        return self._replace(days=1000.0).faded(fast_drift=1 - share, half_life_days=np.inf)


def qubits(found):
    return [set(read_native(circuit, found.device)[0].qubits) for circuit in found.circuits]


def _kind(found):
    """As its name gives it: xy4, or garnet_trotter."""
    return (
        found.name.rpartition("_")[0] if found.name.startswith(found.chip) else found.name.partition("_")[0]
    )


def learned_from(found):
    order = generator(0, "fitted").permutation(len(found.circuits))
    parts = [[i for i in order if found.kinds[i] == kind][:most] for kind, most in _MOST_FITTED.items()]
    fitted = found.take(np.concatenate(parts).astype(int))
    return hwqnn.learn_noise(found.device, fitted.circuits, fitted.counts, date=found.date)


def pairs(folder):
    """Of the later set, only circuits with at least half of their qubits in the earlier one count."""
    sets = sorted((read_set(name, folder) for name in set_names(folder)), key=lambda found: found.date)
    sets = [found for found in sets if max(map(len, qubits(found.only("main")))) <= _MOST_QUBITS]
    fits = {}
    for earlier, later in combinations(sets, 2):
        if earlier.chip != later.chip:
            continue
        known, later = set().union(*qubits(earlier)), later.only("main")
        shared = [index for index, own in enumerate(qubits(later)) if 2 * len(own & known) >= len(own)]
        if shared:
            if earlier.name not in fits:
                fits[earlier.name] = learned_from(earlier)
            chosen = generator(0, "scored").permutation(shared)[:_MOST_SCORED]
            days = (later.date - earlier.date).total_seconds() / 86400
            yield Pair(
                earlier.name, later.take(chosen), fits[earlier.name], days, _kind(earlier) == _kind(later)
            )


def best(pairs, curves):
    """The choice with the least CRPS, as a share of that with no fit. Each chip counts the same."""

    def loss(choice):
        by_chip = {}
        for pair, curve in zip(pairs, curves, strict=True):
            if not pair.alike:
                continue
            kept = PriorFigures(**choice).kept(pair.days)
            by_chip.setdefault(pair.later.chip, []).append(np.interp(kept, KEPT, curve) / curve[0])
        return np.mean([np.mean(shares) for shares in by_chip.values()])

    return min(CHOICES, key=loss)


def report(folder):
    found = list(pairs(folder))
    curves = []
    for pair in found:
        own = scores(pair.later, {share: pair.keeping(share) for share in KEPT})
        curves.append([own[share].crps for share in KEPT])
    print(f"With every chip: {best(found, curves)}")
    for chip in sorted({pair.later.chip for pair in found}):
        others = [index for index, pair in enumerate(found) if pair.later.chip != chip]
        choice = best([found[index] for index in others], [curves[index] for index in others])
        print(f"\n{chip}, under {choice}. CRPS, RMS error and outputs held: the prior → the faded fit")
        for pair in (pair for pair in found if pair.later.chip == chip):
            typical = pair.later.device.typical(days_old=pair.later.days_old)
            own = scores(pair.later, {"prior": typical, "faded": pair.faded(**choice)})
            before, after = own["prior"], own["faded"]
            print(
                f"  {pair.earlier:25}{pair.later.name:25}{pair.days:7.2f} days"
                f" {'alike' if pair.alike else '':5}"
                f"  {before.crps:.4f} → {after.crps:.4f}  {before.error:.4f} → {after.error:.4f}"
                f"  {before.held:4.0%} → {after.held:4.0%}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    folder = parser.parse_args().folder
    if (folder / "hardware").is_dir():
        report(folder)
    else:
        print(f"{folder / 'hardware'} is absent, so nothing was measured.")
