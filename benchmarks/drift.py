"""How long a fit keeps its worth: each set of counts is forecast from a fit to each earlier one of its chip.

    python -m benchmarks.drift [FOLDER]

It prints the `fast_drift` and the `half_life_days` with the best CRPS, and scores each pair under the two
that were chosen without its chip, and under the shipped ones. Only pairs of like circuits have a say, since a
fit's error on other kinds of circuit does not grow with time. Drift is the same backwards, so each earlier
set is also forecast from the later one. Those pairs have no say in anything.
"""

import argparse
from dataclasses import replace
from itertools import permutations, product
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
_FEWEST_PAIRS = 10  # of like circuits, for a chip to choose its vendor's figures
_MOST_QUBITS = 6  # a wider set takes longer than all the others together


class Pair(NamedTuple):
    fitted: str
    scored: CountSet
    learned: Device
    days: float
    alike: bool  # whether the circuits are of one kind and width
    backwards: bool

    def faded(self, **drift):
        noise = self.learned.noise
        noise = replace(
            noise, belief=replace(noise.belief, prior=noise.belief.prior.model_copy(update=drift))
        )
        return replace(self.scored.device, noise=noise.aged(self.scored.device.calibration, self.days))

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
    """Of the scored set, only circuits with at least half of their qubits in the fitted one count."""
    sets = sorted((read_set(name, folder) for name in set_names(folder)), key=lambda found: found.date)
    sets = [found for found in sets if max(map(len, qubits(found.only("main")))) <= _MOST_QUBITS]
    fits = {}
    for fitted, scored in permutations(sets, 2):
        if fitted.chip != scored.chip:
            continue
        known, scored = set().union(*qubits(fitted)), scored.only("main")
        shared = [index for index, own in enumerate(qubits(scored)) if 2 * len(own & known) >= len(own)]
        if shared:
            if fitted.name not in fits:
                fits[fitted.name] = learned_from(fitted)
            chosen = scored.take(generator(0, "scored").permutation(shared)[:_MOST_SCORED])
            days, alike = (scored.date - fitted.date).total_seconds() / 86400, _kind(fitted) == _kind(scored)
            yield Pair(fitted.name, chosen, fits[fitted.name], abs(days), alike, backwards=days < 0)


def best(pairs, curves):
    """The choice with the least CRPS, as a share of that with no fit. Each chip counts the same."""

    def loss(choice):
        by_chip = {}
        for pair, curve in zip(pairs, curves, strict=True):
            if pair.backwards or not pair.alike:
                continue
            kept = PriorFigures(**choice).kept(pair.days)
            by_chip.setdefault(pair.scored.chip, []).append(np.interp(kept, KEPT, curve) / curve[0])
        return np.mean([np.mean(shares) for shares in by_chip.values()])

    return min(CHOICES, key=loss)


def report(folder):
    found = list(pairs(folder))
    curves = []
    for pair in found:
        own = scores(pair.scored, {share: pair.keeping(share) for share in KEPT})
        curves.append([own[share].crps for share in KEPT])
    print(f"With every chip: {best(found, curves)}")
    ratios = {}
    for chip in sorted({pair.scored.chip for pair in found}):
        others = [index for index, pair in enumerate(found) if pair.scored.chip != chip]
        choice = best([found[index] for index in others], [curves[index] for index in others])
        own_pairs = [index for index in range(len(found)) if index not in others]
        if sum(found[index].alike for index in own_pairs) >= _FEWEST_PAIRS:
            alone = best([found[index] for index in own_pairs], [curves[index] for index in own_pairs])
            print(f"\nWith {chip} alone, for its vendor's profile: {alone}")
        print(f"\n{chip}. CRPS and outputs held: the prior → the fit under {choice} → as shipped")
        for pair in (pair for pair in found if pair.scored.chip == chip):
            typical = pair.scored.device.typical(days_old=pair.scored.days_old)
            own = scores(
                pair.scored, {"prior": typical, "faded": pair.faded(**choice), "shipped": pair.faded()}
            )
            row = [own[label] for label in ("prior", "faded", "shipped")]
            kind = f"{'backwards' if pair.backwards else 'forwards'}, {'like' if pair.alike else 'other'}"
            ratios.setdefault(kind, []).append([each.crps / row[0].crps for each in row[1:]])
            print(
                f"  {pair.fitted:25}{pair.scored.name:25}{pair.days:7.2f} days {kind:17}",
                " → ".join(f"{each.crps:.4f} {each.held:4.0%}" for each in row),
                flush=True,
            )
    print("\nThe fit's CRPS over the prior's, with its chip left out and as shipped")
    for kind, own in sorted(ratios.items()):
        table = np.array(own)
        print(
            f"  {kind:17} better on {(table < 1).sum(axis=0)} of {len(table)},"
            f" mean {table.mean(axis=0).round(2)}, worst {table.max(axis=0).round(2)}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    folder = parser.parse_args().folder
    if (folder / "hardware").is_dir():
        report(folder)
    else:
        print(f"{folder / 'hardware'} is absent, so nothing was measured.")
