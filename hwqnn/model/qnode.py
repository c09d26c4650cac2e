"""Reads a PennyLane QNode, by calling its function with stand-ins for its numbers.

The QNode's own device is never used, since it may be one that bills.

See docs/reference/models.md.
"""

from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import SparsePauliOp

from hwqnn.errors import InputError, optional_import
from hwqnn.model.imported import Imported
from hwqnn.model.layers import check_size
from hwqnn.model.outcomes import each_outcome
from hwqnn.model.qasm_gates import KNOWN, Steps, controlled
from hwqnn.model.qnode_call import Call
from hwqnn.model.qnode_check import check
from hwqnn.model.qnode_states import accepting_unknowns, preparation, prepares_unknown
from hwqnn.model.readout import Probability
from hwqnn.model.recording import Recording
from hwqnn.model.unknown import Unknown, Unknowns, angle_of, holds_unknown, shadowing_floats, unknowns

_GATES = {
    "RX": "rx",
    "RY": "ry",
    "RZ": "rz",
    "PhaseShift": "p",
    "Hadamard": "h",
    "PauliX": "x",
    "PauliY": "y",
    "PauliZ": "z",
    "CNOT": "cx",
    "CZ": "cz",
    "CRX": "crx",
    "CRY": "cry",
    "CRZ": "crz",
    "Toffoli": "ccx",
}


def read_qnode(qnode: Any, features: int | tuple[int, ...], weights: Any, inputs: str | None) -> Imported:
    """The arguments are those of `Model.from_qnode`."""
    qml = optional_import("pennylane", "pennylane", "Reading a QNode")
    for kind in (Unknown, Unknowns):
        qml.math.ar.register_backend(kind, "numpy")  # for the functions of `qml.math`
    call = Call.of(qml, qnode, features, weights, inputs)
    check_size(parameters=call.features + len(call.start))
    failures = []
    # A batch serves `inputs[:, i]`. Python's own functions are replaced only if all else fails.
    for shadowed, batched in product((False, True), repeat=2):
        way = replace(call, batched=batched)
        recording = Recording(call.features, len(call.start), call.takes_tensors)
        try:
            with accepting_unknowns(qml):
                with shadowing_floats(call.qnode.func) if shadowed else nullcontext():
                    tape = way.tape(*np.split(unknowns(recording), [call.features]))
                recording.in_users_code = False
                imported = _imported(way, tape, recording)
        except InputError:
            raise
        except Exception as error:  # the function is the user's, and can fail in any way
            if recording.printed and isinstance(error, NameError | SyntaxError):
                raise InputError(
                    "The QNode writes an input or a weight into text, and runs that as code. Pass the value "
                    "to its gate directly."
                ) from error
            failures.append(error)
        else:
            check(way, imported, tape, recording)
            return imported
    causes = "; as a batch, ".join(dict.fromkeys(f"{_cause(error)!r:.200}" for error in failures[-2:]))
    raise InputError(
        f"The QNode cannot be followed with unknown inputs and weights ({causes}). They may enter only "
        "gates' angles and embeddings, through arithmetic and the functions of math, NumPy or PyTorch."
    ) from failures[-2]


def _cause(error: BaseException) -> BaseException:
    """NumPy wraps the error of an element that cannot be made a number."""
    return error.__cause__ or error


def _imported(call: Call, tape: Any, recording: Recording) -> Imported:
    qml = call.qml
    all_wires = call.qnode.device.wires or tape.wires
    if any(measurement.mv is not None for measurement in tape.measurements):
        raise InputError("The QNode returns the value of a `qml.measure`. Return that of its wire instead.")
    if any(getattr(operation, "postselect", None) is not None for operation in tape.operations):
        raise InputError("The QNode postselects on a measurement, and a model keeps every shot.")
    (tape,), _ = qml.defer_measurements(tape)
    place = _places(qml.wires.Wires.all_wires([all_wires, tape.wires]))
    circuit = QuantumCircuit(1 + max(place.values()))
    touched: set[Any] = set()
    for operation in tape.operations:
        if prepares_unknown(qml, operation) and not isinstance(operation, qml.BasisState):
            _check_untouched(operation, touched)
        for gate, wires in _steps(qml, operation, place):
            if wires:  # a global phase has none
                circuit.append(gate, wires)
                touched.update(operation.wires)
        check_size(gates=len(circuit.data))
    if not call.qnode.device.wires and set(all_wires) == set(range(len(all_wires))):
        all_wires = sorted(all_wires)  # as PennyLane's simulators order them
    observables = [each for read in tape.measurements for each in _observables(qml, read, place, all_wires)]
    inputs, transform = recording.inputs(circuit.parameters)
    return Imported(circuit, inputs, tuple(recording.weights), observables, call.start, transform)


def _check_untouched(operation: Any, touched: set[Any]) -> None:
    if not touched.isdisjoint(operation.wires):
        raise InputError(
            f"The QNode has its {operation.name} after other gates on the same wires, where its effect "
            "depends on how it is decomposed. Embed amplitudes once, at the start."
        )


def _places(wires: Any) -> dict[Any, int]:
    """Wires that are numbered keep their numbers, and others are numbered in the device's order."""
    if all(isinstance(wire, int | np.integer) and wire >= 0 for wire in wires):
        check_size(qubits=1 + max(wires))
        return {wire: int(wire) for wire in wires}
    return {wire: index for index, wire in enumerate(wires)}


def _steps(qml: Any, operation: Any, place: dict[Any, int]) -> Steps:
    wires = tuple(place[wire] for wire in operation.wires)
    if prepares_unknown(qml, operation):
        return preparation(qml, operation, wires)
    if operation.name in _GATES:
        steps = KNOWN[_GATES[operation.name]].steps(*map(angle_of, operation.data))
        return [(gate, wires) for gate, _ in steps]
    if operation.name == "GlobalPhase":
        return KNOWN["gphase"].steps(-angle_of(operation.data[0]))
    if isinstance(operation, qml.ops.Controlled):
        controls = tuple(place[wire] for wire in operation.control_wires)
        zeros = [wire for wire, value in zip(controls, operation.control_values, strict=True) if not value]
        flips = [(gate, (wire,)) for wire in zeros for gate, _ in KNOWN["x"].steps()]
        return [*flips, *controlled(_steps(qml, operation.base, place), controls, on=1), *flips]
    if operation.name == "QubitUnitary":  # PennyLane's first wire is the most significant
        return [(UnitaryGate(np.asarray(operation.matrix())), wires[::-1])]
    if not operation.has_decomposition:
        raise InputError(
            f"The QNode has a {operation.name}, which is no gate, or none that PennyLane can decompose for "
            "unknown angles. A model must be unitary."
        )
    return [step for part in operation.decomposition() for step in _steps(qml, part, place)]


def _observables(
    qml: Any, measurement: Any, place: dict[Any, int], all_wires: Any
) -> list[SparsePauliOp] | list[Probability]:
    width = 1 + max(place.values())
    if isinstance(measurement, qml.measurements.ProbabilityMP) and measurement.obs is None:
        return each_outcome([place[wire] for wire in measurement.wires or all_wires][::-1], width)
    if not isinstance(measurement, qml.measurements.ExpectationMP):
        raise InputError(
            f"The QNode returns {measurement!s:.80}; expected `qml.expval` of observables, "
            "or `qml.probs` of wires."
        )
    if holds_unknown(measurement.obs.data):
        raise InputError(
            "The QNode's observable holds an input or a weight. Return its terms one by one, and let "
            "head: linear weigh them."
        )
    sentence = measurement.obs.pauli_rep
    if sentence is None:
        sentence = qml.pauli_decompose(measurement.obs.matrix(), wire_order=measurement.wires, pauli=True)
    terms = [
        ("".join(word.values()), [place[wire] for wire in word], complex(coefficient))
        for word, coefficient in sentence.items()
    ]
    return [SparsePauliOp.from_sparse_list(terms, width)]
