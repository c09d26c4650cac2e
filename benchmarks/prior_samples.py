"""Each set's outputs under thousands of varied devices, which `benchmarks.prior` reweighs into any prior.

Coherent errors add up over a deep circuit, so outputs are far from linear in them, and each device is
simulated in full. That is done once, and kept in a folder.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import multivariate_normal, norm, qmc

from benchmarks.real_counts import frequencies
from hwqnn.arrays import generator
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.pieces import pieces
from hwqnn.twin.probabilities import read_native

DEVICES = 4096
# A device's traits are logarithms: of its scale, of its readout's own factor, and of a factor on the spreads
# of each family of terms. Within a family the spreads keep these proportions.
FAMILIES = {
    "gates": {"relaxation": 0.3, "dephasing": 0.4, "pulse": 0.4, "entangler": 0.4},
    "misreads": {"misread_0": 0.8, "misread_1": 0.8},
    "pulses": {"over_rotation": 0.01},
    "entanglers": {"z": 0.03, "zz": 0.02},
    "waits": {"detuning": 14.0, "static_zz": 3.0},
}
TRAITS = ("scale", "readout", *FAMILIES)
COHERENT = np.array([trait in ("pulses", "entanglers", "waits") for trait in TRAITS])
STATIC_ZZ = -5.0
PART_TAILS = 0.4  # the spread of ln size within one family; with that between them, a profile's `tails`
# Wider than any prior that is tried.
PROPOSAL = multivariate_normal(
    np.log([1.3, 1.0, 1.3, 1.0, 2.0, 2.0, 1.5]),
    np.diag([0.6, 0.6, 0.5, 0.45, 0.6, 0.55, 0.6]) ** 2 + 0.85**2 * np.outer(COHERENT, COHERENT),
)
_MOST_OUTPUTS = {"main": 120, "readout": 16}  # of one set
_MOST_WORK = 1e6  # likewise, which bounds its time
_FEWEST_CIRCUITS = 3
_MOST_DENSE_QUBITS = 7  # up to here the density matrix is the quicker for many devices at once


class Samples(NamedTuple):
    drawn: np.ndarray  # (outputs, devices): frequencies, with shot noise
    measured: np.ndarray  # (outputs,)


def traits():
    """Of shape (devices, traits), and the same for every set."""
    normals = norm.ppf(qmc.Sobol(len(TRAITS), seed=0).random(DEVICES))
    return PROPOSAL.mean + normals @ np.linalg.cholesky(PROPOSAL.cov).T


class Simulation:
    """One circuit's measured bits, ready for any number of devices."""

    def __init__(self, circuit, device):
        native, places, _ = read_native(circuit, device)
        found = pieces(native, device.calibration, device.typical(0).noise)  # a draw has every term
        self.places = [places[bit] for piece in found for bit in piece.bits]
        self.work = sum(piece.engine.work for piece in found)
        self._engines = []
        for engine, _, subsets in found:
            dense = DensityEngine(engine.fused)
            self._engines.append((dense if dense.width <= _MOST_DENSE_QUBITS else engine, subsets))

    def outputs(self, scales, values_of):
        """P(1) at `places`, of shape (devices, bits). `values_of(term)` gives a term on each device."""
        columns = []
        for engine, subsets in self._engines:
            fused, devices = engine.fused, np.arange(len(scales))
            values = np.column_stack([scales, 0 * scales, *map(values_of, fused.terms)])
            angles = np.zeros((len(scales), fused.circuit.slots))
            columns.append(engine.under(fused.constants(values)).outputs(angles, devices, subsets))
        return np.hstack(columns).clip(0, 1)

    def under(self, noises):
        scales = np.array([noise.scale for noise in noises])
        return self.outputs(scales, lambda term: [noise.terms.get(term, 0.0) for noise in noises])


def samples_of(found, cache):
    path = cache / f"{found.name}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, **_simulated(found)._asdict())
    return Samples(**np.load(path))


def _simulated(found):
    rng, devices = generator(0, found.name), dict(zip(TRAITS, traits().T, strict=True))
    drawn, measured = [], []
    for kind, most in _MOST_OUTPUTS.items():
        own, outputs, work = found.only(kind), 0, 0
        for taken, index in enumerate(rng.permutation(len(own.circuits))):
            if outputs >= most or (work > _MOST_WORK and taken >= _FEWEST_CIRCUITS):
                break
            simulation = Simulation(own.circuits[index], found.device)
            exact = simulation.outputs(np.exp(devices["scale"]), lambda term: _values(term, devices))
            ones, shots = frequencies([own.counts[index]])
            drawn.append(rng.binomial(shots, exact) / shots)
            measured.append(ones[0, simulation.places])
            outputs, work = outputs + exact.shape[1], work + simulation.work
    return Samples(np.hstack(drawn).T.astype(np.float32), np.concatenate(measured))


def _values(term, devices):
    family = next(name for name, kinds in FAMILIES.items() if term.kind in kinds)
    spread = FAMILIES[family][term.kind] * np.exp(devices[family])
    normal, size = generator(0, str(term)).standard_normal((2, DEVICES))
    if family in ("gates", "misreads"):
        return spread * normal - spread**2 / 2 + (family == "misreads") * devices["readout"]
    tails = np.exp(PART_TAILS * size - PART_TAILS**2)
    return spread * tails * normal + (term.kind == "static_zz") * STATIC_ZZ
