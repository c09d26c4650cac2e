"""Reads a PennyLane QNode, by calling its function with Qiskit's parameters in place of numbers.

The QNode's own device is never used, since it may be one that bills.

See docs/reference/models.md.
"""

import inspect
from collections.abc import Callable, Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression, ParameterVector
from qiskit.circuit.library import UnitaryGate
from qiskit.quantum_info import SparsePauliOp, Statevector

from hwqnn.arrays import Floats
from hwqnn.errors import InputError, optional_import
from hwqnn.model.layers import check_size
from hwqnn.model.qasm_gates import KNOWN, Steps, controlled
from hwqnn.model.unknown import Unknown, Watch

_INPUT_NAMES = ("inputs", "x", "X", "features", "data")
_MAX_CHECKED_QUBITS = 14
_CHECKED_SCALES = (1.0, 0.1, -1.0, 10.0, 1000.0)  # tried in turn, for values inside every angle's domain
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


class Traced(NamedTuple):
    circuit: QuantumCircuit
    inputs: ParameterVector
    weights: ParameterVector
    observables: list[SparsePauliOp]
    start: Floats  # the values that were given for the weights


def trace(qnode: Any, features: int, weights: Any, inputs: str | None) -> Traced:
    """The arguments are those of `Model.from_qnode`."""
    qml = optional_import("pennylane", "pennylane", "Reading a QNode")
    if not isinstance(qnode, qml.QNode):
        raise InputError(f"qnode is a {type(qnode).__name__}; expected a PennyLane QNode.")
    row_name, arrays = _arguments(qnode, weights, inputs)
    shapes = {name: tuple(np.shape(array)) for name, array in arrays.items()}
    sizes = [prod(shape) for shape in shapes.values()]
    check_size(parameters=features + sum(sizes))
    start = np.array([value for name, array in arrays.items() for value in _numbers(qml, name, array)])
    row = ParameterVector("x", features)
    turns = ParameterVector("θ", sum(sizes))

    def tape_at(values: np.ndarray) -> Any:
        first, *rest = np.split(values, np.cumsum([features, *sizes])[:-1])
        named = {name: part.reshape(shapes[name])[()] for name, part in zip(shapes, rest, strict=True)}
        return qml.tape.make_qscript(qnode.func)(**{row_name: first}, **named)

    try:
        watch = Watch()
        tape = tape_at(np.array([Unknown(parameter, watch) for parameter in [*row, *turns]], dtype=object))
        watch.active = False
        place = _places(qnode.device.wires or tape.wires)
        circuit = QuantumCircuit(1 + max(place.values()))
        for operation in tape.operations:
            for gate, wires in _steps(qml, operation, place):
                if wires:  # a global phase has none
                    circuit.append(gate, wires)
            check_size(gates=len(circuit.data))
        observables = [_observable(qml, measurement, place) for measurement in tape.measurements]
    except InputError:
        raise
    except Exception as error:  # the function is the user's, and can fail in any way
        raise InputError(
            f"The QNode cannot be followed with unknown inputs and weights ({error!r:.200}). They may enter "
            "only gates' angles, through arithmetic and NumPy's sin, cos, tan, their inverses, exp and log. "
            "To embed amplitudes or bits, use model.encoding."
        ) from error
    traced = Traced(circuit, row, turns, observables, start)
    _check(qml, qnode, traced, tape_at)
    return traced


def _numbers(qml: Any, name: str, array: Any) -> Floats:
    """From any of PennyLane's interfaces, also where the array tracks its gradient."""
    try:
        return np.asarray(qml.math.toarray(array), dtype=np.float64).ravel()
    except (TypeError, ValueError, ImportError):  # the last is PennyLane's for a type that it does not know
        raise InputError(f"weights gives {name} as {array!r:.80}; expected an array of numbers.") from None


def _arguments(qnode: Any, weights: Any, inputs: str | None) -> tuple[str, Mapping[str, Any]]:
    """The name of the argument that takes a row, and the array for each that takes weights."""
    parameters = inspect.signature(qnode.func).parameters
    row_name = inputs or next((name for name in _INPUT_NAMES if name in parameters), None)
    if row_name not in parameters:
        raise InputError(f"Set inputs to the QNode's argument that takes a row: {', '.join(parameters)}.")
    others = [name for name in parameters if name != row_name]
    if not isinstance(weights, Mapping):
        needed = [name for name in others if parameters[name].default is inspect.Parameter.empty] or others
        if len(needed) != 1:
            raise InputError(
                f"Give weights as a mapping from the QNode's other arguments, {needed}, to arrays."
            )
        weights = {needed[0]: weights}
    if unknown := set(weights) - set(others):
        raise InputError(f"weights names {min(unknown)!r}; the QNode's other arguments are {others}.")
    return str(row_name), weights


def _places(wires: Any) -> dict[Any, int]:
    """Wires that are numbered keep their numbers, and others are numbered in the device's order."""
    if all(isinstance(wire, int | np.integer) and wire >= 0 for wire in wires):
        check_size(qubits=1 + max(wires))
        return {wire: int(wire) for wire in wires}
    return {wire: index for index, wire in enumerate(wires)}


def _steps(qml: Any, operation: Any, place: dict[Any, int]) -> Steps:
    wires = tuple(place[wire] for wire in operation.wires)
    if operation.name in _GATES:
        steps = KNOWN[_GATES[operation.name]].steps(*map(_angle, operation.data))
        return [(gate, wires) for gate, _ in steps]
    if operation.name == "GlobalPhase":
        return KNOWN["gphase"].steps(-_angle(operation.data[0]))
    if isinstance(operation, qml.ops.Controlled):
        controls = tuple(place[wire] for wire in operation.control_wires)
        zeros = [wire for wire, value in zip(controls, operation.control_values, strict=True) if not value]
        flips = [(gate, (wire,)) for wire in zeros for gate, _ in KNOWN["x"].steps()]
        return [*flips, *controlled(_steps(qml, operation.base, place), controls, on=1), *flips]
    if operation.name == "QubitUnitary":  # PennyLane's first wire is the most significant
        return [(UnitaryGate(np.asarray(operation.matrix())), wires[::-1])]
    if not operation.has_decomposition:
        raise InputError(f"The QNode has a {operation.name}, which is no gate. A model must be unitary.")
    return [step for part in operation.decomposition() for step in _steps(qml, part, place)]


def _angle(value: Any) -> float | ParameterExpression:
    item = np.asarray(value).item()
    return item.expression if isinstance(item, Unknown) else float(item)


def _observable(qml: Any, measurement: Any, place: dict[Any, int]) -> SparsePauliOp:
    if not isinstance(measurement, qml.measurements.ExpectationMP):
        raise InputError(f"The QNode returns {measurement}; expected only `qml.expval` of observables.")
    sentence = measurement.obs.pauli_rep
    if sentence is None:
        sentence = qml.pauli_decompose(measurement.obs.matrix(), wire_order=measurement.wires, pauli=True)
    terms = [
        ("".join(word.values()), [place[wire] for wire in word], complex(coefficient))
        for word, coefficient in sentence.items()
    ]
    return SparsePauliOp.from_sparse_list(terms, 1 + max(place.values()))


def _check(qml: Any, qnode: Any, traced: Traced, tape_at: Callable[[Floats], Any]) -> None:
    """Refuse a QNode that runs another circuit than was traced, by random numbers or through a transform."""
    if hasattr(qnode.device, "original_device"):
        raise InputError("The QNode's device has a transform, which hwqnn cannot run. Use a plain device.")
    # PennyLane renamed it in 0.44.
    transforms = qnode.compile_pipeline if hasattr(qnode, "compile_pipeline") else qnode.transform_program
    remedy = "Give the QNode without it, and write any gates that it adds into the function."
    values = _inside_domain(traced, tape_at) if traced.circuit.num_qubits <= _MAX_CHECKED_QUBITS else None
    if values is None:
        if transforms:
            raise InputError(f"The QNode has a transform, which cannot be checked on this circuit. {remedy}")
        return
    bound = dict(zip([*traced.inputs, *traced.weights], values, strict=True))
    state = Statevector(traced.circuit.assign_parameters(bound, strict=False))
    ours = [state.expectation_value(observable).real for observable in traced.observables]
    tape, simulator = tape_at(values), qml.device("default.qubit")
    if not _agree(ours, qml.execute([tape], simulator, diff_method=None)):
        raise InputError("The QNode builds another circuit for other values. A model is one fixed circuit.")
    if not transforms:
        return
    try:
        tapes, combine = transforms((tape,))
        harmless = _agree(ours, combine(qml.execute(tapes, simulator, diff_method=None)))
    except Exception as error:  # as when it adds noise, or wants a batch
        raise InputError(f"The QNode's transform cannot be checked ({error!r:.200}). {remedy}") from error
    if not harmless:
        raise InputError(f"The QNode has a transform that changes its outputs. {remedy}")


def _inside_domain(traced: Traced, tape_at: Callable[[Floats], Any]) -> Floats | None:
    """Random inputs and weights at which every angle is finite, if some are found."""
    values = np.random.default_rng(0).uniform(0.1, 0.9, len(traced.inputs) + len(traced.weights))
    for scale in _CHECKED_SCALES:
        with np.errstate(all="ignore"):
            parameters = tape_at(scale * values).get_parameters(trainable_only=False)
        if all(np.isfinite(np.asarray(parameter)).all() for parameter in parameters):
            return scale * values
    return None


def _agree(ours: list[float], results: Any) -> bool:
    theirs = np.ravel(results[0])
    return len(theirs) == len(ours) and np.allclose(ours, theirs, atol=1e-6)
