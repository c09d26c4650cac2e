import numpy as np
import pytest

import hwqnn
from benchmarks.wide_circuits import angles_at, by_state_vector, lattice, light_cone, tree
from hwqnn.compiler.wiring import Wiring
from hwqnn.devices.noise import CALIBRATED
from hwqnn.twin.affordable import affordable_twin
from hwqnn.twin.choice import FULL, is_simulable
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.graph import Limits
from hwqnn.twin.engines.propagation import PropagationEngine
from hwqnn.twin.engines.vector import VectorEngine
from hwqnn.twin.rate import estimate_lines, fit_line
from tests.circuits import device, random_model


@pytest.mark.parametrize("observables", [None, ["Z0", "X4 X3", {"Z0": 1.0, "Y2": -2.0}]])
def test_local_terms_are_those_of_each_outputs_cone(observables, rng):
    model = hwqnn.Model.lattice(hwqnn.lattice_graph("fake_manila", 5), layers=1, features=2)
    model = model.observing(observables) if observables else model
    twin = hwqnn.Twin(hwqnn.compile_model(model, device("fake_manila")))
    angles = rng.uniform(-3, 3, (2, 3, model.angle_map.slots))
    outputs, cones = np.arange(model.readouts)[:, None], model.cones
    assert (cones < 0).any()
    for local, dense in ((twin.local_slopes, twin.slopes), (twin.local_shifted, twin.shifted)):
        found, expected = local(angles), dense(angles)
        np.testing.assert_allclose(found[0], expected[0], atol=1e-12)
        for part, whole in zip(found[1:], expected[1:], strict=True):
            np.testing.assert_allclose(
                part[..., cones >= 0], whole[..., outputs, cones][..., cones >= 0], atol=1e-12
            )
    assert not twin.local_slopes(angles)[1][..., cones < 0].any()


def propagated(compiled, draws, limits=FULL):
    """Both engines for a circuit that is small enough for a density matrix."""
    fused = Fused(compiled.native, compiled.device.calibration, draws)
    return PropagationEngine(fused, (), limits), DensityEngine(fused)


@pytest.mark.parametrize(
    ("name", "seed"), [("fake_fez", 0), ("fake_brisbane", 1), ("fake_forte", 2), ("fake_emerald", 3)]
)
def test_propagation_equals_the_density_matrix_with_every_term(name, seed, rng):
    chip = device(name).typical()
    circuits = random_model(seed, qubits=4, layers=2, readouts=3), lattice(name, layers=2, qubits=6)
    for model in circuits:
        compiled = hwqnn.compile_model(
            model, chip, qubits=None if model.graph else lattice(name, 1, 4).graph.qubits
        )
        wide, dense = propagated(compiled, [CALIBRATED, *chip.draws(2, seed)])
        assert {"over_rotation", "zz", "z", "detuning", "entangler"} <= {
            term.kind for term in dense.fused.terms
        }
        angles, members = rng.uniform(-3, 3, (9, compiled.native.slots)), rng.integers(3, size=9)
        slots = rng.integers(-1, compiled.native.slots, (4, 5))
        for asked in ((None, None), ((1, 6, 7, 6), slots)):
            found, expected = (engine.terms(angles, members, *asked) for engine in (wide, dense))
            for part, whole in zip(found, expected, strict=True):
                np.testing.assert_allclose(part, whole, atol=1e-12)


@pytest.mark.parametrize("layers", [2, 3])
def test_a_whole_chip_equals_the_state_vector_of_each_light_cone(layers, rng):
    model = lattice("fake_fez", layers)
    twin = hwqnn.Twin(hwqnn.compile_model(model, device("ideal")))
    turns = rng.uniform(-3, 3, len(model.weight_parameters))
    weights = np.concatenate([turns, 0 * turns])
    outputs, jacobian = twin.outputs_and_jacobian(weights, [[0.0]])
    assert twin.method == "exact Pauli propagation"
    assert not twin.truncation_error(angles_at(model, turns[None])).any()
    direction = rng.normal(size=len(turns))
    for qubit in range(0, model.qubits, 1 if layers == 2 else 7):
        cone = light_cone(model.graph, layers, qubit)
        here, ahead, behind = (by_state_vector(*cone, turns + step * direction) for step in (0, 1e-6, -1e-6))
        assert outputs[0, qubit] == pytest.approx(here, abs=1e-12)
        assert jacobian[0, qubit, : len(turns)] @ direction == pytest.approx(
            (ahead - behind) / 2e-6, abs=1e-7
        )


@pytest.mark.parametrize("spread", [3.0, 0.5])  # the second is far from the uniform angles that it assumes
@pytest.mark.parametrize("limits", [Limits(effort=2000), Limits(effort=20_000, edges=1500)])
def test_the_stated_error_of_truncation_is_near_the_true_one(limits, spread, rng):
    model = lattice("fake_emerald", layers=4, qubits=12)
    circuit, subsets = Wiring.of(model).circuit, tuple(1 << bit for bit in range(12))
    engine = PropagationEngine(Fused(circuit, None), subsets, limits)
    angles = rng.normal(0, spread, (64, circuit.slots))
    true = np.sqrt(np.mean((engine.outputs(angles) - VectorEngine(circuit).outputs(angles)) ** 2))
    assert true > 0.003
    assert 0.5 < np.sqrt(engine.squared_error(angles, None, None).mean()) / true < 2


def test_the_twin_that_trains_a_whole_chip_is_quick_and_says_how_close(rng):
    chip = device("fake_fez").typical()
    compiled, draws = hwqnn.compile_model(lattice("fake_fez", layers=2), chip), chip.draws(3, 0)
    quick, exact = affordable_twin(compiled, draws), hwqnn.Twin(compiled, draws=draws)
    assert (quick.method, exact.method) == ("truncated Pauli propagation", "exact Pauli propagation")
    assert quick.work < exact.work / 4
    angles = rng.uniform(-3, 3, (3, 20, compiled.native.slots))
    true = np.sqrt(np.mean((quick.at(angles) - exact.at(angles)) ** 2, axis=(0, 1)))
    np.testing.assert_allclose(quick.truncation_error(angles), true, atol=1e-9)
    assert 0 < true.mean() < 0.003


def test_a_users_tree_of_49_qubits_has_a_twin(rng):
    model = tree(49)
    compiled = hwqnn.compile_model(model, device("fake_fez"))
    assert is_simulable(compiled)
    angles = model.angles(rng.normal(0, 0.05, model.weights), rng.normal(0, 0.05, (6, 49)))
    ideal = hwqnn.Twin(compiled, noise_scale=0).at(angles)
    assert ideal.max() < 0.4
    assert hwqnn.Twin(compiled, noise_scale=0).method == "exact Pauli propagation"
    np.testing.assert_allclose(hwqnn.Twin(compiled, noise_scale=1e-9).at(angles), ideal, atol=1e-6)
    assert (affordable_twin(compiled).at(angles) > ideal).all()


def test_a_circuit_past_the_limits_is_refused_and_not_guessed():
    model = lattice("fake_fez", layers=14)
    compiled = hwqnn.compile_model(model, device("ideal"))
    assert not is_simulable(compiled)
    with pytest.raises(hwqnn.InputError, match=r"No twin can simulate.*would lose"):
        hwqnn.Twin(compiled, noise_scale=0).outputs(np.zeros(model.weights), [[0.0]])


def test_a_start_that_no_twin_could_train_is_refused_before_the_circuit_is_rated(monkeypatch):
    monkeypatch.setattr("hwqnn.twin.rate.kept_shares", None)
    changes = {"model.layers": 16, "data.features": 4}
    with pytest.raises(hwqnn.InputError, match=r"training\.start is twin, but no twin.*would lose"):
        hwqnn.predict(hwqnn.Job.load("lattice", changes))


def test_each_outputs_rate_on_a_whole_chip_is_its_own_slope(rng):
    chip = device("fake_fez").typical(3)
    compiled = hwqnn.compile_model(lattice("fake_fez", layers=2), chip)
    angles = rng.uniform(-np.pi, np.pi, (2000, compiled.native.slots))
    ideal = hwqnn.Twin(compiled, noise_scale=0).at(angles)
    fitted = fit_line(ideal, hwqnn.Twin(compiled, quick=True).at(angles))[0][:, 0]
    rate = hwqnn.estimate_rate(compiled)
    assert rate.method == "paths" and fitted.max() > 3 * fitted.min()
    np.testing.assert_allclose(np.array(rate.by_readout)[:, 0], fitted, atol=0.025)
    assert rate.total == pytest.approx(fitted.mean(), rel=0.03)
    drawn = estimate_lines(compiled, [CALIBRATED, chip.noise], samples=500)[1, :, 0]
    assert np.corrcoef(drawn, fitted)[0, 1] > 0.98
