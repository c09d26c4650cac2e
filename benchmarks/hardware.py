"""The forecast from a calibration alone, against every set of counts from real devices.

    python -m benchmarks.hardware [FOLDER] [--cache FOLDER] [--chart docs/hardware.svg]

FOLDER, by default ../shared/data, holds the files that docs/results.md credits. Without it nothing is
measured. Each set is scored under a prior that was fitted without its chip, and one without its author.
Devices are drawn as a forecast draws them.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

import hwqnn
from benchmarks import prior
from benchmarks.prior_samples import Simulation
from benchmarks.real_counts import FOLDER, frequencies, read_set, set_names
from hwqnn.arrays import generator
from hwqnn.devices.noise import CALIBRATED, Noise
from hwqnn.devices.prior import PriorFigures
from hwqnn.figures import COLOURS, INK, MUTED, new_figure
from hwqnn.migrations import first_prior
from hwqnn.twin.engines.timeline import light_cone
from hwqnn.twin.probabilities import read_native

MOST_FITTED = 40
DRAWS = 99
_MOST_OUTPUTS = 400  # of one set


class Score(NamedTuple):
    held: float  # the share of single outputs in the 90% range
    crps: float
    error: float  # the RMS error of the mean
    bias: float  # the mean's contraction, less the measured one


def load(folder, name):
    """The device, the circuits and their counts."""
    found = read_set(name, folder)
    return found.device, found.circuits, found.counts


def split(count, seed=0):
    """The circuits to fit, at most half of them, and the others."""
    return np.split(np.random.default_rng(seed).permutation(count), [min(MOST_FITTED, count // 2)])


def marginals(circuits, device, **options):
    return np.array([hwqnn.noisy_marginals(circuit, device, **options) for circuit in circuits])


def fidelity_product(circuit, device):
    """For each bit, ∏(1 − error) over its readout and the gates that can reach it."""
    native, places, bits = read_native(circuit, device)
    calibration, products = device.calibration, np.ones(bits)
    for place, wire in zip(places, native.readout, strict=True):
        products[place] -= calibration.qubit[native.qubits[wire]].readout_error
        for gate in light_cone(native.gates, [wire]):
            on = tuple(native.qubits[wire] for wire in gate.wires)
            if len(on) == 2:
                products[place] *= 1 - calibration.coupler[on].error
            elif gate.name not in ("rz", "delay"):
                products[place] *= 1 - calibration.qubit[on[0]].gate_error
    return products


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def score(outputs, measured, shots, ideal):
    """Of outputs (draws, bits), plus shot noise. A tie with the draws takes any rank among them."""
    drawn = np.sort(generator(0, "shots").binomial(shots, outputs, (DRAWS, len(measured))) / shots, axis=0)
    below, up_to = (drawn < measured).sum(axis=0), (drawn <= measured).sum(axis=0)
    tail = (DRAWS + 1) // 20
    held = (np.minimum(up_to, DRAWS - tail) - np.maximum(below, tail) + 1).clip(0) / (up_to - below + 1)
    half_apart = (2 * np.arange(DRAWS) - DRAWS + 1) @ drawn / (DRAWS * (DRAWS - 1))
    crps = np.abs(drawn - measured).mean(axis=0) - half_apart
    miss = outputs.mean(axis=0) - measured
    return Score(held.mean(), crps.mean(), rms(miss), -np.polyfit(ideal, miss, 1)[0])


def scores(found, believed):
    """Of the set's main circuits: two baselines, and the draws of each device in `believed`."""
    found, seed = found.only("main"), crc32(found.name.encode())
    noises = {label: device.draws(DRAWS, seed) for label, device in believed.items()}
    noises |= {"ideal": [Noise(0.0)], "calibration": [CALIBRATED]}
    columns, bits = [], 0
    for index in generator(0, "scored").permutation(len(found.circuits)):
        simulation = Simulation(found.circuits[index], found.device)
        own = {label: simulation.under(each) for label, each in noises.items()}
        kept = fidelity_product(found.circuits[index], found.device)[simulation.places]
        measured, shots = frequencies([found.counts[index]])
        own["fidelity product"] = 0.5 + kept * (own["ideal"] - 0.5)
        own["measured"] = measured[:, simulation.places]
        columns.append(own | {"shots": np.tile(shots, len(kept))})
        bits += len(kept)
        if bits >= _MOST_OUTPUTS:
            break
    outputs = {label: np.hstack([own[label] for own in columns]) for label in columns[0]}
    (measured,), (shots,), (ideal,) = (outputs.pop(label) for label in ("measured", "shots", "ideal"))
    return {label: score(each, measured, shots, ideal) for label, each in outputs.items()}


def under_prior(found, figures, days_old):
    device = replace(found.device, profile=found.device.profile.model_copy(update={"prior": figures}))
    return device.typical(days_old=days_old)


def record(folder, cache):
    """By vendor and set, the `Score` of each way to forecast."""
    sets = prior.scored_sets(folder, cache)
    by_chip, by_author = prior.held_out(sets, "chip"), prior.held_out(sets, "author")
    results = {}
    for name in set_names(folder):
        found = read_set(name, folder)
        believed = {
            "first prior": under_prior(found, PriorFigures(**first_prior(found.vendor)), None),
            "chip left out": under_prior(found, by_chip[name], found.days_old),
            "the same, age unknown": under_prior(found, by_chip[name], None),
            "author left out": under_prior(found, by_author[name], found.days_old),
            "as shipped, in sample": found.device.typical(days_old=found.days_old),
        }
        results.setdefault(found.vendor, {})[name] = own = scores(found, believed)
        show(name, own)
    return results


def show(title, own):
    print(f"\n{title:26}  held    CRPS     RMS    bias")
    for label, each in own.items():
        print(f"  {label:24}{each.held:6.0%}{each.crps:8.4f}{each.error:8.4f}{each.bias:+8.3f}", flush=True)


def draw(results, path):
    dots = {"calibration": ("Calibration alone", MUTED), "chip left out": ("hwqnn's prior", COLOURS[0])}
    named = {name: own for sets in results.values() for name, own in sets.items()}
    with new_figure((6.4, 5.0)) as figure:
        held, crps = figure.subplots(1, 2, sharey=True)
        for label, (title, colour) in dots.items():
            held.plot(
                [100 * own[label].held for own in named.values()], list(named), "o", color=colour, label=title
            )
            crps.plot([own[label].crps for own in named.values()], list(named), "o", color=colour)
        held.axvline(90, color=INK, linewidth=1)
        held.set(xlabel="outputs in the 90% range, %", xlim=(0, 104))
        held.invert_yaxis()
        crps.set(xlabel="error (CRPS) of P(1)", xlim=(0, None))
        figure.legend(loc="outside upper center", ncols=2)
        figure.savefig(path, metadata={"Creator": None, "Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--cache", type=Path, default=prior.CACHE)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    if not (options.folder / "hardware").is_dir():
        print(f"{options.folder / 'hardware'} is absent, so nothing was measured.")
    else:
        results = record(options.folder, options.cache)
        for vendor, sets in results.items():
            rows = list(sets.values())
            means = {label: Score(*np.mean([row[label] for row in rows], axis=0)) for label in rows[0]}
            show(f"{vendor}, mean of {len(rows)} sets", means)
        if options.chart:
            draw(results, options.chart)
