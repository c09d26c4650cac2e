import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from hwqnn.model.model import Model
from tests.model.reference import outputs_at
from tests.model.test_lowering import FIXED, TURNING, random_model


@pytest.mark.parametrize("seed", range(12))
def test_angles_outside_a_cone_leave_its_output_alone(seed):
    rng = np.random.default_rng(seed)
    drawn = random_model(rng, FIXED | TURNING, 10)
    model = Model.from_circuit(drawn.circuit, [], drawn.weight_parameters, range(4))
    angles = rng.uniform(-3, 3, model.angle_map.slots)
    for output, cone in enumerate(model.cones):
        moved = np.where(np.isin(np.arange(len(angles)), cone), angles, rng.uniform(-3, 3, len(angles)))
        assert outputs_at(model, moved)[output] == pytest.approx(outputs_at(model, angles)[output])


def test_commuting_entanglers_widen_a_cone_by_one_neighbour_a_layer():
    circuit, weights = QuantumCircuit(30), ParameterVector("w", 90)
    for layer in range(3):
        for qubit in range(30):
            circuit.ry(weights[30 * layer + qubit], qubit)
        for qubit in range(29 * (layer < 2)):
            circuit.cz(qubit, qubit + 1)
    sizes = (Model.from_circuit(circuit, [], weights, [0, 15]).cones >= 0).sum(axis=1)
    assert sizes.tolist() == [1 + 2 + 3, 1 + 3 + 5]
    pair = Model.from_circuit(circuit, [], weights, observables=["Z15 Z16", "Z0"])
    assert (pair.cones >= 0).sum(axis=1).tolist() == [2 + 4 + 6, 1 + 2 + 3]
