"""Every qubit of a chip through the vendors' SDKs: the order of the bits, and the size of a request."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector

import hwqnn
from hwqnn.backends.braket_program import MAX_ACTION_BYTES, write_program
from hwqnn.backends.cost import Budget, Tariff
from hwqnn.backends.protocol import CloudSpec, Work
from hwqnn.backends.registry import connect
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import Wallet
from tests.backends.braket_cases import serving
from tests.cloud.jobs import server_for
from tests.servers import ibm_programs, simulation
from tests.servers.simulation import Operation


def lattice(device, layers):
    model = hwqnn.Model.lattice(hwqnn.lattice_graph(device), layers=layers, features=1, encoding="linear")
    return model, hwqnn.compile_model(model, device).native


def measured(device, service, work):
    """The counts, the quote and the books."""
    with Journal() as journal, Executor(journal, device, service, Wallet(Budget(usd=1e9))) as executor:
        return executor.measure("whole chip", work), executor.price(work), journal.spent()


@pytest.mark.parametrize(
    ("name", "least_qubits"),
    [("ibm_fez", 156), ("iqm_emerald", 54), ("rigetti_cepheus", 100), ("ionq_forte", 36), ("aqt_ibex", 12)],
)
def test_an_asymmetric_state_of_every_qubit_reads_back_in_order(name, least_qubits, rng):
    with serving(server_for(name)):
        device, service = connect(name, CloudSpec())
        model, native = lattice(device, 1)
        qubits = model.qubits
        assert qubits >= least_qubits
        # Down the rows, each qubit spells its own number, so any two that are swapped show.
        state = np.arange(1, qubits + 1) >> np.arange(qubits.bit_length())[:, None] & 1
        weights = np.zeros((len(state), model.weights))
        weights[:, :qubits] = np.pi * state
        order = rng.permutation(qubits)
        shuffled = replace(native, readout=tuple(native.readout[at] for at in order))
        counts, _, _ = measured(device, service, Work((shuffled,), model.angles(weights, [[0.0]]), 100))
    assert counts.shots.tolist() == [100] * len(state)
    assert ((counts.ones[:, 0] > 50) == state[:, order]).all()


def test_ibms_cap_on_a_request_splits_the_work_as_quoted(rng, monkeypatch):
    monkeypatch.setattr(
        ibm_programs, "sample", lambda _, bits, rows, *__: np.zeros((rows, 1, len(bits)), bool)
    )
    with serving(server_for("ibm_fez")) as server:
        device, service = connect("ibm_fez", CloudSpec())
        _, native = lattice(device, 4)
        rows = 1 + device.profile.limits.max_angles // native.slots
        # Nothing compresses angles of every size.
        angles = rng.normal(size=(rows, 1, native.slots)) * 10 ** rng.uniform(-3, 1, (rows, 1, native.slots))
        counts, quote, spent = measured(device, service, Work((native,), angles, 1))
    assert counts.shots.tolist() == [1] * rows
    assert quote.submissions == spent.submissions == len(server.jobs) == 2
    assert quote.usd == pytest.approx(server.bill.usd)


def test_brakets_cap_on_a_task_splits_the_work_as_quoted(rng, monkeypatch):
    monkeypatch.setattr(simulation, "_sample_separately", lambda *_: False)
    with serving(server_for("iqm_emerald")) as server:
        device, service = connect("iqm_emerald", CloudSpec())
        _, native = lattice(device, 28)
        work = Work((native,), rng.uniform(-3, 3, (100, 1, native.slots)), 1)
        counts, quote, spent = measured(device, service, work)
    assert counts.shots.all()
    assert quote.submissions == spent.submissions == len(server.jobs) == 2
    assert quote.usd == pytest.approx(server.bill.usd)


def test_a_program_without_angles_is_repeated_only_as_often_as_fits():
    device = hwqnn.load_device("fake_emerald")
    _, native = lattice(device, 28)
    fixed = (replace(native, gates=tuple(gate._replace(slot=None) for gate in native.gates), slots=0),)
    rows = Tariff(device, fixed).rows_per_submission(1)
    assert len(write_program(fixed, device).action(np.empty((rows, 1, 0)))) > 0.95 * MAX_ACTION_BYTES


def test_the_servers_light_cones_keep_each_qubits_probability(rng):
    circuit, gates = QuantumCircuit(9), []
    pairs = [(a, b) for a in range(9) for b in (a + 1, a + 3) if b < 9 and (b == a + 3 or b % 3)]
    for layer in range(3):
        added = [Operation("cz", pair) for pair in pairs[: 12 * layer]]
        added += [Operation(n, (q,), (rng.uniform(-3, 3),)) for n in ("rz", "ry") for q in range(9)]
        for gate in added:
            getattr(circuit, gate.name)(*gate.angles, *gate.qubits)
        gates += added
    for wire in range(9):
        cone, width = simulation._light_cone(gates, wire)
        assert len(cone) < len(gates)
        expected = Statevector(circuit).probabilities([wire])
        assert simulation.probabilities(cone, width, [0], 1)[0] == pytest.approx(expected)
