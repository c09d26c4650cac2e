"""The twin and the offline device against Aer, on circuits that IBM's client twirled and decoupled.

Each line is the largest difference in an outcome's probability, over models and drawn devices. "Ignored" is
the twin without the options, "sampling" is the standard error of Aer's mean, and "four twirls" is the RMS by
which a mean over only four randomizations strays from it.

    python -m benchmarks.twirling [randomizations]
"""

import sys
from dataclasses import replace

import numpy as np

import hwqnn
from hwqnn.backends.protocol import CloudSpec, Work
from hwqnn.backends.simulated.aer import AerDevice
from tests.twirled_circuits import client_item, ibm_backend, randomizations

CHIPS = ("FakeFez", "FakeSherbrooke", "FakeManilaV2")  # cz, ecr and cx
OPTIONS = (
    {"dynamical_decoupling": "XX"},
    {"dynamical_decoupling": "XpXm"},
    {"dynamical_decoupling": "XY4"},
    {"twirl_readout": True},
    {"twirl_gates": True},
    {"twirl_gates": True, "twirl_readout": True},
    {"twirl_gates": True, "twirl_readout": True, "dynamical_decoupling": "XX"},
)


def differences(chip, cloud, seed, count):
    backend = ibm_backend(chip)
    device = hwqnn.load_device(backend).typical(seed)
    model = hwqnn.Model.reuploading(qubits=3 + seed % 2, layers=2, features=3, readouts=1 + seed % 2)
    plain = hwqnn.compile_model(model, device)
    angles = np.random.default_rng(seed).uniform(-np.pi, np.pi, (1, plain.native.slots))
    item = client_item(plain.native, angles, cloud, backend)
    each = randomizations(item, plain.native, backend, device, count, seed)
    compiled = replace(plain, device=device.with_suppression(cloud.suppression))
    offline = AerDevice(device, 0).probabilities(Work((compiled.native,), angles[None], 1))
    found = (hwqnn.Twin(compiled).distribution(angles), offline, hwqnn.Twin(plain).distribution(angles))
    spread = each.std(axis=0).max()
    return [*(np.abs(one - each.mean(axis=0)).max() for one in found), spread / len(each) ** 0.5, spread / 2]


def main(count=600):
    print("chip: twin, offline device, ignored, sampling, four twirls")
    for options in OPTIONS:
        print(options)
        for chip in CHIPS:
            worst = np.max([differences(chip, CloudSpec(**options), seed, count) for seed in (1, 2)], axis=0)
            print(f"  {chip:15}", *(f"{value:.5f}" for value in worst), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
