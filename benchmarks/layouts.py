"""The rate of hwqnn's layout against that of Qiskit's level-3 layout, on 20 pairs of device and model.

Both circuits have the same synthesis, so only the choice of qubits differs. They are judged on
fresh random angles, not on those that chose the layout. Every figure is simulated.
"""

from itertools import product

import numpy as np

from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.synthesis import synthesize
from hwqnn.compiler.wiring import Wiring, qiskit_placement, route
from hwqnn.devices.catalog import offline_device
from hwqnn.model.model import Model
from hwqnn.placement.layout import compile_model, free_qubits
from hwqnn.twin.rate import fit_line, random_angles
from hwqnn.twin.twin import Twin

DEVICES = ("fake_torino", "fake_fez", "fake_brisbane", "fake_miami", "fake_kolkata")
MODELS = ((2, 2), (3, 5), (4, 3), (5, 2))  # qubits, layers
SAMPLES = 16_384


def qiskit_layout(model, device):
    """The model on the qubits that Qiskit's level 3 picks."""
    wiring, free = Wiring.of(model), free_qubits(device, ())
    routed = route(wiring, device.calibration, free, qiskit_placement(wiring, device.calibration, free))
    return CompiledModel(model, device, synthesize(routed, device, routed.circuit.qubits))


def rate(compiled, angles):
    return fit_line(Twin(compiled, rate=0.0).at(angles), Twin(compiled).at(angles))[0][0, 0]


def main():
    gains = []
    print(f"{'device':14} qubits layers   Qiskit    hwqnn    gain")
    for name, (qubits, layers) in product(DEVICES, MODELS):
        device, model = offline_device(name), Model.reuploading(qubits, layers, features=qubits)
        angles = random_angles(model, None, SAMPLES, np.random.default_rng(1))
        theirs, ours = rate(qiskit_layout(model, device), angles), rate(compile_model(model, device), angles)
        gains.append(1 - ours / theirs)
        print(f"{name:14} {qubits:6} {layers:6} {theirs:8.4f} {ours:8.4f} {gains[-1]:7.1%}")
    worse, equal = sum(gain < 0 for gain in gains), gains.count(0)
    print(f"Worse in {worse} of {len(gains)}, equal in {equal}.")
    print(f"Mean gain {np.mean(gains):.1%}, largest {max(gains):.1%}.")


if __name__ == "__main__":
    main()
