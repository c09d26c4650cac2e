import numpy as np
import pytest
from braket.circuits import Circuit
from braket.devices import LocalSimulator
from qiskit.quantum_info import Kraus

from hwqnn.backends.braket_program import write_program
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.aer import AerDevice
from hwqnn.backends.simulated.braket import BraketSimulator
from hwqnn.backends.simulated.channels import Channel, noisy_steps
from hwqnn.compiler.native import NativeCircuit
from hwqnn.errors import InputError
from hwqnn.model.model import Model
from hwqnn.placement.layout import compile_model
from hwqnn.placement.packing import pack
from hwqnn.twin.twin import Twin
from tests.backends.braket_cases import (
    DIALECTS,
    assert_within_shot_noise,
    device_named,
    lopsided_model,
    lopsided_readout,
    misread,
    recalibrated,
    sdk_circuit,
)


def uneven(name):
    """Strong noise that differs from part to part, so that noise on the wrong qubit shows."""

    def qubit(part):
        life = 60 * part.gate_ns / 1000 * (1 + part.id % 4)
        return lopsided_readout(part) | {
            "t1_us": life,
            "t2_us": 0.7 * life,
            "gate_error": 0.02 + part.id % 3 / 100,
        }

    return recalibrated(device_named(name), qubit, lambda part: {"error": 0.1 + sum(part.qubits) % 5 / 100})


@pytest.mark.parametrize("name", DIALECTS)
def test_the_twin_agrees_exactly_and_within_shot_noise(name, rng):
    device, model = uneven(name), lopsided_model((2, 0))
    packed = pack(model, device, 2)
    work = Work(
        tuple(copy.native for copy in packed), rng.uniform(-7, 7, (6, 2, packed[0].native.slots)), 20_000
    )
    twin = np.stack([Twin(copy).distribution(work.angles[:, at]) for at, copy in enumerate(packed)], axis=1)
    simulator = BraketSimulator(device, seed=1)
    np.testing.assert_allclose(simulator.probabilities(work), twin, atol=1e-9, rtol=0)
    assert_within_shot_noise(simulator.sample("step", work).histogram, twin)


def test_it_equals_brakets_density_matrix_simulator_gate_by_gate(rng):
    device = uneven("fake_garnet")
    native = compile_model(Model.reuploading(2, 1, 2, readouts=2), device, qubits=[2, 1]).native
    work = Work((native,), rng.uniform(-3, 3, (1, 1, native.slots)), 1)
    action = write_program([native], device).action(work.angles)
    gates = list(sdk_circuit(action).instructions)
    noisy = Circuit()
    for step in noisy_steps(native, device.calibration):
        on = [native.qubits[wire] for wire in step.wires]
        if isinstance(step, Channel):
            noisy.kraus(on[::-1], list(Kraus(step.superop).data))
        elif step.name != "rz":  # the SDK lists gates by moment, so take the next on these qubits
            noisy.add_instruction(gates.pop(next(at for at, g in enumerate(gates) if list(g.target) == on)))
    state = LocalSimulator("braket_dm").run(noisy.density_matrix(), shots=0).result().values[0]
    assert native.measured_qubits == (2, 1)  # so qubit 1, the matrix's high bit, is the outcome's too
    expected = misread(np.diag(state).real, device.calibration, native.measured_qubits)
    np.testing.assert_allclose(BraketSimulator(device, 0).probabilities(work)[0, 0], expected, atol=1e-9)


def test_many_rows_and_wide_or_unentangled_circuits_match_aer(rng):
    device = uneven("fake_forte")
    for model, rows in ((Model.reuploading(1, 1, 1), 5000), (Model.reuploading(6, 1, 6), 2)):
        native = compile_model(model, device).native
        work = Work((native,), rng.uniform(-3, 3, (rows, 1, native.slots)), 1)
        exact = BraketSimulator(device, 0).probabilities(work)
        np.testing.assert_allclose(exact, AerDevice(device, 0).probabilities(work), atol=1e-9)


def test_counts_depend_on_the_seed_and_the_key_alone(rng):
    device = device_named("fake_garnet")
    native = compile_model(lopsided_model(), device).native
    work = Work((native,), rng.uniform(-3, 3, (4, 1, native.slots)), 500)
    first, again, other_seed, other_key = (
        BraketSimulator(device, seed).sample(key, work).histogram.tolist()
        for seed, key in ((1, "a"), (1, "a"), (2, "a"), (1, "b"))
    )
    assert other_seed != first == again != other_key


@pytest.mark.parametrize(
    ("name", "message"), [("fake_manila", "no Braket device"), ("depolarizing:0.1", "has no")]
)
def test_devices_that_it_cannot_stand_in_for(name, message):
    with pytest.raises(InputError, match=message):
        BraketSimulator(device_named(name), 0)


def test_a_circuit_too_wide_for_a_density_matrix_is_refused():
    work = Work((NativeCircuit((), tuple(range(13)), (0,), 0),), np.zeros((1, 1, 0)), 100)
    with pytest.raises(InputError, match="holds 12 qubits"):
        BraketSimulator(device_named("fake_forte"), 0).sample("step", work)
