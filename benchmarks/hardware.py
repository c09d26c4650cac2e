"""The twin against counts from real devices: from the calibration alone, and after learning.

    python -m benchmarks.hardware [FOLDER] [--chart docs/hardware.svg]

FOLDER, by default ../shared/data, holds the files that docs/results.md credits. Without it nothing is
measured. The Fez calibration is from two days after its counts, and the Marrakesh circuits are rebuilt from
their author's recipe.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np

import hwqnn
from benchmarks.real_counts import FOLDER, frequencies, read_set
from hwqnn.devices.noise import Noise
from hwqnn.figures import COLOURS, INK, MUTED, new_figure
from hwqnn.twin.engines.timeline import light_cone
from hwqnn.twin.marginals import windows
from hwqnn.twin.probabilities import read_native

SETS = {
    "kernel_fez": "IBM Fez, 15 qubits",
    "phase_marrakesh": "IBM Marrakesh, 4 qubits",
    "swaptest_ourense": "IBM Ourense, 5 qubits",
}
MOST_FITTED = 40
DRAWS = 99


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


def under_draws(circuit, device, draws):
    """P(1), of shape (draws, bits). Each window is built once for all of them."""
    native, places, bits = read_native(circuit, device)
    columns = []
    for engine in windows(native, device.calibration, draws[0]):
        fused = engine.fused
        values = np.array([[noise.scale, 0, *(noise.terms[term] for term in fused.terms)] for noise in draws])
        angles = np.zeros((len(draws), fused.circuit.slots))
        columns.append(engine.under(fused.constants(values)).outputs(angles, np.arange(len(draws))))
    outputs = np.zeros((len(draws), bits))
    outputs[:, places] = np.hstack(columns)
    return outputs


def coverage(circuits, device, measured, shots):
    """How many measured outputs lie in the 90% range of the device's belief, with shot noise."""
    rng, belief = np.random.default_rng(0), device.noise.belief
    draws = device.draws(DRAWS, seed=0)
    outputs = np.stack([under_draws(circuit, device, draws) for circuit in circuits], axis=1)
    outputs += (belief.unexplained if belief else 0.0) * rng.standard_normal(outputs.shape)
    low, high = np.quantile(
        rng.binomial(shots, outputs.clip(0, 1)) / shots, [0.05, 0.95], axis=0, method="weibull"
    )
    return np.mean((low <= measured) & (measured <= high))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def error_after_the_first(device, circuits, counts):
    """The RMS error when the fit sees the start of the job, whose circuits are more alike than a sample's."""
    size = len(split(len(circuits))[0])
    learned = hwqnn.learn_noise(device, circuits[:size], counts[:size])
    return rms(marginals(circuits[size:], learned) - frequencies(counts[size:])[0])


def report(folder, name):
    """Print one set's figures, and return the RMS errors that the chart shows."""
    device, circuits, counts = load(folder, name)
    measured, shots = frequencies(counts)
    ideal = marginals(circuits, replace(device, noise=Noise(0.0)), idle=False)
    predicted = {
        # Without idling the twin is Aer's model, as tests/twin shows, and it reaches 15 qubits.
        "Aer's model": marginals(circuits, device, idle=False),
        "fidelity product": 0.5 + (ideal - 0.5) * [fidelity_product(circuit, device) for circuit in circuits],
        "calibrated twin": marginals(circuits, device),
        "typical twin": marginals(circuits, device.typical()),
    }
    fitted, scored = split(len(circuits))
    start = process_time()
    learned = hwqnn.learn_noise(device, [circuits[i] for i in fitted], [counts[i] for i in fitted])
    seconds = process_time() - start
    unseen = [circuits[i] for i in scored]

    def contraction(outputs):
        return 1 - np.polyfit(ideal.ravel(), outputs.ravel(), 1)[0]

    shot_noise = np.sqrt(np.mean((measured * (1 - measured) / (shots - 1))[scored]))
    print(f"\n{name}: {len(fitted)} circuits fitted in {seconds:.1f} s, {len(scored)} scored")
    print(f"  {'':18}RMS error  contraction (measured {contraction(measured):.3f})  miss")
    for label, outputs in predicted.items():
        miss = abs(contraction(outputs) - contraction(measured))
        print(f"  {label:18}{rms((outputs - measured)[scored]):9.4f}{contraction(outputs):13.3f}{miss:23.3f}")
    error = rms(marginals(unseen, learned) - measured[scored])
    print(f"  {'learned twin':18}{error:9.4f}, or {error / shot_noise:.2f} × shot noise ({shot_noise:.4f})")
    print(
        f"  learned scale {learned.noise.scale:.2f}, unexplained error {learned.noise.belief.unexplained:.4f}"
    )
    print(f"  fitted on the first circuits instead: {error_after_the_first(device, circuits, counts):.4f}")
    devices = {"shot noise alone": device, "typical": device.typical(), "learned": learned}
    shares = (
        f"{label} {coverage(unseen, d, measured[scored], shots[scored]):.0%}" for label, d in devices.items()
    )
    print(f"  outputs in the 90% range: {', '.join(shares)}", flush=True)
    errors = {label: rms((outputs - measured)[scored]) for label, outputs in predicted.items()}
    return errors | {"learned twin": error, "shot noise": shot_noise}


def draw(errors, path):
    bars = {
        "Aer's model": ("Qiskit Aer's noise model", MUTED),
        "typical twin": ("Twin, before any counts", COLOURS[6]),
        "learned twin": ("Twin, after learning", COLOURS[0]),
        "shot noise": ("Shot noise alone", "#c3cad3"),
    }
    labels, colours = zip(*bars.values(), strict=True)
    with new_figure((5.4, 4.4)) as figure:
        panels = figure.subplots(len(errors), sharex=True)
        for axes, (name, own) in zip(panels, errors.items(), strict=True):
            drawn = axes.barh(labels, [own[key] for key in bars], color=colours)
            axes.bar_label(drawn, fmt="%.3f", padding=3, fontsize=9)
            axes.set_title(SETS[name], loc="left")
            axes.tick_params(axis="y", length=0, labelcolor=INK)
            axes.margins(x=0.15)
            axes.invert_yaxis()
            axes.grid(False)
        panels[-1].set_xlabel("RMS error in a measured probability")
        figure.savefig(path, metadata={"Creator": None, "Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    if not (options.folder / "hardware").is_dir():
        print(f"{options.folder / 'hardware'} is absent, so nothing was measured.")
    else:
        results = {name: report(options.folder, name) for name in SETS}
        if options.chart:
            draw(results, options.chart)
