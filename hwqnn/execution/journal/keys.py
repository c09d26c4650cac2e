"""Circuits and arrays as plain JSON, for the journal, for stored files and for the keys of measurements.

This is a schema of its own: a key that changed would have its measurement paid for again.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.compiler.native import NativeCircuit
from hwqnn.model.formulas import Formulas
from hwqnn.model.gates import Gate
from hwqnn.model.model import Model
from hwqnn.model.storage import head_document
from hwqnn.storage import digest

# The gates that a compiled circuit can hold: the number of their wires, and whether they take an angle.
_GATES = {
    **dict.fromkeys(("rx", "ry", "rz"), (1, True)),
    **dict.fromkeys(("sx", "x"), (1, False)),
    **dict.fromkeys(("cx", "cz", "ecr", "iswap"), (2, False)),
    **dict.fromkeys(("rzz", "rxx"), (2, True)),
}


def gate_documents(gates: Sequence[Gate]) -> list[list[Any]]:
    return [[gate.name, list(gate.wires), gate.offset, gate.slot] for gate in gates]


def circuit_document(circuit: NativeCircuit) -> dict[str, Any]:
    return {
        "gates": gate_documents(circuit.gates),
        "qubits": list(circuit.qubits),
        "readout": list(circuit.readout),
        "slots": circuit.slots,
    }


def circuit_from(document: Any) -> NativeCircuit:
    """The inverse of `circuit_document`. Raises `ValueError` for anything that hwqnn cannot have written."""
    try:
        gates = tuple(
            Gate(name, tuple(wires), offset, slot) for name, wires, offset, slot in document["gates"]
        )
        circuit = NativeCircuit(
            gates, tuple(document["qubits"]), tuple(document["readout"]), document["slots"]
        )
        _check(circuit)
    except (KeyError, TypeError) as error:
        raise ValueError(f"a circuit is malformed: {error!r}") from None
    return circuit


def model_document(model: Model) -> dict[str, Any]:
    """What a model computes. It is the same for two that were built alike."""
    document: dict[str, Any] = {
        "gates": gate_documents(model.lowered.gates),
        "angles": [str(angle) for angle in model.lowered.expressions],
        "inputs": [parameter.name for parameter in model.input_parameters],
        "weights": [parameter.name for parameter in model.weight_parameters],
        "readout": [int(qubit) for qubit in model.readout],
    }
    if model.mixed_features:
        document["mixed_features"] = model.mixed_features
    if model.graph:  # which decides where it runs
        document["graph"] = [model.graph.chip, [int(qubit) for qubit in model.graph.qubits]]
    if model.observables:
        document["observables"] = model.observables.document()
    if model.observables and model.observables.probabilities:
        document["probabilities"] = list(model.observables.probabilities)
    if isinstance(model.transform, Formulas):
        document["formulas"] = asdict(model.transform)
    if head := head_document(model.head):
        document["head"] = head
    return document


def array_digest(array: Floats, decimals: int | None = None) -> str:
    """Computed values need `decimals`, since their last digits differ between machines."""
    values = np.asarray(array, dtype="<f8")
    if decimals is not None:
        values = values.round(decimals)
    return hashlib.sha256((values + 0.0).tobytes()).hexdigest()  # + 0.0 clears the sign of −0.0


def measurement_key(
    source: object,
    circuits: Sequence[NativeCircuit],
    angles: Floats,
    shifts: list[int],
    shots: int,
    turn: int,
) -> str:
    """For a measurement outside a training. `source` is plain data that tells one device from another."""
    document = {
        "source": source,
        "circuits": [circuit_document(circuit) for circuit in circuits],
        "angles": array_digest(angles, 7),
        "shifts": shifts,
        "shots": shots,
        "turn": turn,
    }
    return f"measurement-{digest(document)[:24]}"


def _check(circuit: NativeCircuit) -> None:
    wires = range(len(circuit.qubits))
    numbers = [*circuit.qubits, *circuit.readout, circuit.slots]
    if not all(isinstance(number, int) and number >= 0 for number in numbers):
        raise ValueError("a circuit's qubits are not whole numbers")
    if len(set(circuit.qubits)) < len(wires) or not circuit.readout or not set(circuit.readout) <= set(wires):
        raise ValueError("a circuit's read-outs are not among its qubits")
    for gate in circuit.gates:
        has_angle = isinstance(gate.offset, int | float) and abs(gate.offset) < np.inf
        shaped = _GATES.get(gate.name) == (len(set(gate.wires)), has_angle) and len(gate.wires) <= 2
        placed = all(isinstance(wire, int) and wire in wires for wire in gate.wires)
        turned = gate.slot is None or (isinstance(gate.slot, int) and gate.name in ("rx", "ry", "rz"))
        if not (shaped and placed and turned and (has_angle or gate.offset is None)):
            raise ValueError(f"a circuit holds {list(gate)!r:.80}, which is no native gate")
    slots = sorted(gate.slot for gate in circuit.gates if gate.slot is not None)
    if len(slots) != circuit.slots or slots != list(range(len(slots))):
        raise ValueError("a circuit's angles do not match its gates")
