"""`head: modulo`, against Qiskit's state vector."""

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector

import hwqnn
from hwqnn.errors import InputError
from hwqnn.model.outcomes import each_outcome
from hwqnn.model.spec import ModelSpec

WEIGHTS = [0.1, -0.1, 0.05]


def remainders(circuit, bound, classes, qubits=None):
    chances = Statevector(circuit.assign_parameters(bound)).probabilities(qubits)
    return [chances[remainder::classes].sum() for remainder in range(classes)]


@pytest.mark.parametrize("readout", [None, [2, 0, 1]])
def test_a_job_takes_the_bit_string_modulo_the_classes(readout, rng, tmp_path):
    x, w = ParameterVector("x", 3), ParameterVector("w", 3)
    circuit = QuantumCircuit(3)
    for qubit in range(3):
        circuit.ry(x[qubit] + w[qubit], qubit)
    rows = rng.uniform(0, np.pi, (40, 3))
    labels = [np.argmax(remainders(circuit, {x: row, w: WEIGHTS}, 3, readout)) for row in rows]
    (tmp_path / "model.qasm").write_text(qasm3.dumps(circuit))
    pd.DataFrame(rows, columns=list("abc")).assign(label=labels).to_csv(tmp_path / "rows.csv", index=False)
    job = {
        "device": "ideal",
        "data": {"source": str(tmp_path / "rows.csv"), "label": "label"},
        "model": {"circuit": str(tmp_path / "model.qasm"), "weights": WEIGHTS, "readout": readout},
        "training": {"steps": 0, "shots": "exact"},
        "forecast": {"members": 1},
    }
    assert "model.head: modulo" in str(hwqnn.predict(job))
    job["model"]["head"] = "modulo"
    assert hwqnn.run(job, folder=tmp_path / "run").model.predict(rows, shots="exact").tolist() == labels


@pytest.mark.parametrize("classes", [2, 3, 4, 7])
def test_a_built_in_model_reads_every_qubit(classes, rng):
    model = ModelSpec(qubits=3, layers=2, head="modulo").build(3, classes=classes)
    weights, row = rng.normal(size=model.weights), rng.normal(size=3)
    bound = model.bindings(weights) | dict(zip(model.input_parameters, row, strict=True))
    outputs = hwqnn.Twin(hwqnn.compile_model(model, "ideal")).outputs(weights, [row])
    assert outputs[0] == pytest.approx(remainders(model.circuit, bound, classes))


def test_what_has_no_remainders_is_refused():
    for qubits, classes, cause in [(2, 0, "regression"), (2, 5, "too few bit strings"), (20, 3, "too many")]:
        with pytest.raises(InputError, match=cause):
            ModelSpec(qubits=qubits, head="modulo").build(2, classes=classes)
    with pytest.raises(InputError, match="262,144 parities"):
        each_outcome(range(9), 9)
