"""A smoke test on real devices, which spends real money. A plain `pytest` never collects it.

    HWQNN_LIVE_DEVICE=ibm_fez pytest live
    HWQNN_LIVE_DEVICE=rigetti_cepheus pytest live

HWQNN_LIVE_USD is the budget, 8 by default. The journal stays in runs/live-DEVICE/, so a test that is
interrupted in the queue goes on from there. Delete that folder to measure afresh.
"""

import os
import re
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from hwqnn.backends.cost import Budget
from hwqnn.backends.protocol import Work
from hwqnn.backends.registry import load_device
from hwqnn.devices import snapshot
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import Wallet
from hwqnn.model.model import Model
from hwqnn.placement.layout import compile_model
from hwqnn.twin.twin import Twin

DEVICE = os.environ.get("HWQNN_LIVE_DEVICE", "")
SHOTS = 200
# A row for each circuit and a column for each read-out. Its rows all differ, and so do its columns.
BITS = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1]])


@pytest.mark.skipif(not DEVICE, reason="set HWQNN_LIVE_DEVICE to spend money on a real device")
def test_a_real_device_gives_each_qubit_its_own_bit():
    folder = Path("runs", "live-" + re.sub(r"\W", "_", DEVICE))
    folder.mkdir(parents=True, exist_ok=True)
    check_device(DEVICE, folder, Budget(usd=float(os.environ.get("HWQNN_LIVE_USD", 8)), qpu_seconds=60))


def check_device(name, folder, budget):
    device = load_device(name)
    with Journal(folder / "journal.sqlite") as journal:
        if earlier := journal.notes("compiled for"):  # a later calibration could give another circuit
            device = replace(device, calibration=snapshot.from_document(earlier[0]))
        elif device.calibration.qubits:
            journal.note("compiled for", snapshot.to_document(device.calibration))
        work, expected = basis_states(device)
        service = device.connect()
        with Executor(journal, device, service, Wallet(budget), attempts=1) as executor:
            counts = executor.measure("smoke", work)
        print(f"Spent: {journal.spent()}")
        assert counts.shots == pytest.approx([SHOTS] * len(BITS), abs=2)
        assert counts.ones[:, 0] / counts.shots[:, None] == pytest.approx(expected, abs=0.25)
        assert budget.exceeded_by(journal.spent()) is None
        # Recovery after a crash rests on this search.
        for submission in journal.ledger.of("smoke"):
            since = datetime.fromtimestamp(submission.sent - 3600, UTC)
            assert submission.job_id in service.find([submission.token], since)[submission.token]


def basis_states(device):
    """Work that prepares `BITS` through a chain of CNOTs, and the twin's P(1) for each of those bits."""
    x, w = ParameterVector("x", 3), ParameterVector("w", 1)
    circuit = QuantumCircuit(4)
    circuit.ry(w[0], 3)  # a qubit that is not read, which starts the chain at 1
    for qubit in (2, 1, 0):
        circuit.ry(x[qubit], qubit)
        circuit.cx(qubit + 1, qubit)
    model = Model.from_circuit(circuit, x, w, readout=(0, 1, 2))
    compiled = compile_model(model, device)
    controls = np.column_stack([BITS[:, 1:], np.ones(len(BITS), dtype=int)])
    angles = model.angles(np.array([np.pi]), np.pi * (BITS ^ controls))
    expected = Twin(compiled).at(angles)
    assert (expected.round() == BITS).all()
    # Read in an order of the chip's labels that neither rises nor falls.
    order = np.argsort(compiled.native.measured_qubits)[[1, 2, 0]]
    native = replace(compiled.native, readout=tuple(compiled.native.readout[at] for at in order))
    return Work((native,), angles[:, None], SHOTS), expected[:, order]
