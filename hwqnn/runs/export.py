"""A trained model for other tools: its circuit as OpenQASM 3 or QPY, and its predictions as columns.

See docs/reference/runs.md.
"""

import io
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ClassicalRegister
from qiskit.transpiler import CouplingMap, PassManager
from qiskit.transpiler.passes import ApplyLayout, TrivialLayout

from hwqnn.arrays import Floats
from hwqnn.compiler.native import side_by_side
from hwqnn.data.labels import Decoder
from hwqnn.errors import Argument, InputError
from hwqnn.model.circuit_file import to_qasm
from hwqnn.model.model import Model
from hwqnn.records.saved import SavedModel
from hwqnn.training.evaluators import Estimate

SUFFIXES = (".json", ".qasm", ".qpy")


def trained_circuit(
    saved: SavedModel, model: Model, logical: bool = False, free_weights: bool = False
) -> QuantumCircuit:
    """Measured, with the features as parameters: compiled for its best qubits, or `logical`, as written."""
    if logical:
        circuit = model.measured_circuit.remove_final_measurements(inplace=False)
        bits = ClassicalRegister(len(model.readout), "readout")
        circuit.add_register(bits)
        circuit.measure(model.readout, bits)
    else:
        native = saved.placement.circuits[0]
        trims = saved.placement.trims[0] if saved.placement.trims else [0.0] * native.slots
        angles = [
            angle - trim if trim else angle
            for angle, trim in zip(model.lowered.expressions, trims, strict=True)
        ]
        circuit = on_physical_qubits(side_by_side([native], [angles], 1 + max(native.qubits)))
    weights = {} if free_weights else model.bindings(saved.weights)
    return circuit.assign_parameters(weights, strict=False)


def exported(
    saved: SavedModel, model: Model, suffix: str, logical: bool = False, free_weights: bool = False
) -> bytes:
    if suffix not in SUFFIXES:
        raise InputError(f"The file's name ends in {suffix!r}; expected {', '.join(SUFFIXES)}.")
    if suffix == ".json":
        if logical or free_weights:
            options = Argument("logical, free_weights", "--logical, --free-weights")
            raise InputError(f"The options {options} are for .qasm and .qpy files. Remove them.")
        return saved.model_dump_json().encode()
    circuit = trained_circuit(saved, model, logical, free_weights)
    notes = model.observables.instructions() if model.observables else []
    if suffix == ".qasm":
        return "".join([to_qasm(circuit), *(f"// {note}\n" for note in notes)]).encode()
    if notes:
        circuit.metadata = {"readout": notes}
    qpy.dump(circuit, stream := io.BytesIO())
    return stream.getvalue()


def on_physical_qubits(circuit: QuantumCircuit) -> QuantumCircuit:
    """With a layout, OpenQASM names the qubits $12 and so on, which a device does not remap."""
    chip = CouplingMap()
    for qubit in range(circuit.num_qubits):
        chip.add_physical_qubit(qubit)
    return PassManager([TrivialLayout(chip), ApplyLayout()]).run(circuit)


def prediction_columns(decoder: Decoder, weights: Floats, output: Estimate) -> dict[str, Any]:
    """The prediction for each row, and how far shot noise can have moved it."""
    columns: dict[str, Any] = {}
    if decoder.labels.task == "regression":
        values = decoder.values(weights, output.mean).reshape(len(output.mean), -1)
        errors = decoder.value_errors(weights, *output).reshape(values.shape)
        for index, suffix in enumerate([f"_{name}" for name in decoder.labels.names] or [""]):
            columns |= {f"prediction{suffix}": values[:, index], f"error{suffix}": errors[:, index]}
    else:
        classes = decoder.labels.classes
        columns["prediction"] = np.array(classes, dtype=object)[decoder.classes(weights, output.mean)]
        columns["certainty"] = decoder.certainty(weights, *output)
        for label, chances in zip(classes, decoder.probabilities(weights, output.mean).T, strict=True):
            columns[f"probability_{label}"] = chances
    for index, (mean, variance) in enumerate(zip(output.mean.T, output.variance.T, strict=True)):
        columns |= {f"output_{index}": mean, f"output_{index}_error": np.sqrt(variance)}
    return columns
