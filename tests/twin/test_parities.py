"""The engine for one circuit with many read-outs, against the density matrix that Aer vouches for."""

import numpy as np
import pytest
from qiskit import QuantumCircuit

from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.parities import ParityEngine
from hwqnn.twin.probabilities import read_native
from tests.circuits import device


def random_circuit(chip, rng):
    """On five qubits in a line, with repeated pairs, waits, and some qubits that are not measured."""
    pairs = [pair for pair in chip.calibration.coupler if max(pair) < 5]
    circuit = QuantumCircuit(5, 4)
    for index in [*range(len(pairs)), *rng.integers(len(pairs), size=12)]:
        for _ in range(rng.choice([1, 2, 10], p=[0.5, 0.4, 0.1])):
            pair = pairs[index]
            if pair[::-1] in pairs and rng.random() < 0.5:
                pair = pair[::-1]
            for qubit in pair:
                circuit.rz(rng.uniform(-3, 3), qubit)
                circuit.sx(qubit)
            getattr(circuit, chip.calibration.coupler[pair].gate)(*pair)
    circuit.sx(range(5))
    circuit.measure(rng.permutation(5)[:4].tolist(), range(4))
    return circuit


@pytest.mark.parametrize("name", ["fake_fez", "fake_manila", "fake_brisbane"])
def test_parities_and_their_slopes_are_the_density_matrixs(name, rng):
    chip = device(name).typical(3)
    fused = Fused(read_native(random_circuit(chip, rng), chip)[0], chip.calibration, [chip.noise])
    subsets, row = tuple(range(1, 16)), np.empty((1, 0))
    outputs, _, slopes = ParityEngine(fused).noise_slopes(row, fused.values[0], subsets)
    expected, _, expected_slopes = DensityEngine(fused).noise_slopes(row, fused.values[0], subsets)
    assert np.abs(expected - 0.5).max() > 0.02
    np.testing.assert_allclose(outputs, expected, atol=1e-6)
    np.testing.assert_allclose(slopes, expected_slopes, atol=2e-5, rtol=1e-4)
    np.testing.assert_allclose(ParityEngine(fused).outputs(row, [0], subsets), expected, atol=1e-6)
