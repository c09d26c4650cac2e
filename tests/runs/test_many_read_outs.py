"""A run that reads more qubits than a histogram holds: its report, its raw files and its saved model."""

import io

import numpy as np
import pytest
from qiskit import qasm3
from qiskit.quantum_info import Pauli, Statevector
from sklearn.datasets import load_breast_cancer

import hwqnn
from hwqnn.report.summary import SEPARATE_DRAWS
from tests.jobs import load_job

QUBITS = 12
OBSERVABLES = [*(f"Z{qubit}" for qubit in range(QUBITS)), "Z0 Z11", "X3 Y4"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    changes = [
        "device=fake_garnet",
        "data={source: breast_cancer, train: 30, test: 10}",
        f"model={{ansatz: lattice, qubits: {QUBITS}, layers: 1, encoding: linear}}",
        f"model.observables={OBSERVABLES}",
        "training={trains: head, shots: 50}",
        "execution={probe: false, mitigation: [readout]}",
        "forecast.members=0",
    ]
    return hwqnn.run(load_job("quickstart", changes), tmp_path_factory.mktemp("wide") / "run")


def test_the_report_and_the_methods_say_that_outputs_were_drawn_separately(run):
    assert SEPARATE_DRAWS.split("'")[1] in run.report().html
    assert SEPARATE_DRAWS in hwqnn.compare(run).methods.paragraph()


def test_the_raw_files_hold_every_shot_with_its_angles(run):
    files = dict(run.raw_files())
    measurements = [np.load(io.BytesIO(content)) for name, content in files.items() if name.endswith(".npz")]
    assert "counts.csv" not in files
    assert sum(each["shots"].sum() for each in measurements) == run.result.spent.shots
    for each in measurements:
        assert each["read_out"].tolist() == [*range(QUBITS), 3, 4, 0, 11]
        assert each["group"].tolist() == [0] * QUBITS + [1, 1, 2, 2]
        assert each["bits"].shape == (len(each["purpose"]), 1, each["shots"][0], 2)
        assert each["angles"].shape[-1] == qasm3.loads(files[each["circuit"][0]]).num_parameters


def test_the_saved_model_measures_the_outputs_of_its_circuit(run, tmp_path):
    rows = load_breast_cancer().data[:2]
    run.model.save(tmp_path / "model.json")
    loaded = hwqnn.load_model(tmp_path / "model.json").on("ideal")
    found = loaded.outputs(rows, shots=20_000)
    model = loaded.model
    for row, mean, variance in zip(loaded.checked(rows).features, *found, strict=True):
        bound = model.circuit.assign_parameters(model.bindings(loaded.weights))
        state = Statevector(bound.assign_parameters(row))
        for output, (letters, qubits) in {5: ("Z", [5]), -2: ("ZZ", [0, 11]), -1: ("YX", [3, 4])}.items():
            expected = (1 - state.expectation_value(Pauli(letters), qubits).real) / 2
            assert mean[output] == pytest.approx(expected, abs=4.5 * variance[output] ** 0.5 + 1e-4)
