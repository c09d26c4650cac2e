"""Checks the circuit that was read from a QNode against the QNode itself, called with real numbers."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.errors import InputError
from hwqnn.model.imported import CHECKED_SCALES, MAX_CHECKED_QUBITS, TOLERANCE, Imported, agree
from hwqnn.model.qnode_call import Call
from hwqnn.model.qnode_states import prepares_unknown
from hwqnn.model.recording import Recording
from hwqnn.model.unknown import Unknown, holds_unknown

_POINTS = 2
_SINGLE_TOLERANCE = 1e-4  # where PyTorch's layers inside the QNode take single precision only
_REMEDY = "Give the QNode without it, and write any gates that it adds into the function."


class _Point(NamedTuple):
    row: Floats
    weights: Floats
    tape: Any  # in a batch, the row is the first of two
    tolerance: float


def check(call: Call, imported: Imported, traced: Any, recording: Recording) -> None:
    """Refuse a QNode that runs another circuit than its `traced` tape, as by chance or by a transform."""
    qnode = call.qnode
    if hasattr(qnode.device, "original_device"):
        raise InputError("The QNode's device has a transform, which hwqnn cannot run. Use a plain device.")
    # PennyLane renamed it in 0.44.
    transforms = qnode.compile_pipeline if hasattr(qnode, "compile_pipeline") else qnode.transform_program
    wide = imported.circuit.num_qubits > MAX_CHECKED_QUBITS
    if wide and transforms:
        raise InputError(f"The QNode has a transform, which cannot be checked on this circuit. {_REMEDY}")
    for point in _points(call):
        if wide:
            same = _same_gates(call.qml, traced, point, recording)
        else:
            ours = imported.values(point.row, point.weights)
            same = agree(ours, _simulated(call, point.tape), point.tolerance)
        if not same:
            raise InputError(
                "The QNode builds another circuit for other values, or each time that it is called. "
                "A model is one fixed circuit, of one row at a time."
            )
        if transforms:
            _check_transforms(call, transforms, point, ours)


def _check_transforms(call: Call, transforms: Any, point: _Point, ours: Floats) -> None:
    try:
        theirs = _simulated(call, point.tape, transforms)
    except Exception as error:  # as when it adds noise
        raise InputError(f"The QNode's transform cannot be checked ({error!r:.200}). {_REMEDY}") from error
    if not agree(ours, theirs, point.tolerance):
        raise InputError(f"The QNode has a transform that changes its outputs. {_REMEDY}")


def _simulated(call: Call, tape: Any, transforms: Any = None) -> Floats:
    qml = call.qml
    reads_all = not all(measurement.wires for measurement in tape.measurements)
    simulator = qml.device("default.qubit", wires=call.qnode.device.wires if reads_all else None)
    tapes, combine = transforms((tape,)) if transforms else ((tape,), tuple)
    (results,) = combine(qml.execute(tapes, simulator, diff_method=None))
    rows = tape.batch_size if call.batched and tape.batch_size else 1
    each = results if len(tape.measurements) > 1 else [results]
    return np.concatenate([np.reshape(result, (rows, -1))[0] for result in each])


def _points(call: Call) -> list[_Point]:
    """Random rows and weights that the QNode accepts, and at which every angle is finite."""
    failures: list[Exception] = []
    tried = (_point(call, rows, weights, failures) for rows, weights in _candidates(call))
    points = list(islice(filter(None, tried), _POINTS))
    if not points:
        cause = f"{failures[0]!r:.200}" if failures else "an angle is not finite"
        raise InputError(
            f"The QNode cannot be checked, since it fails on every row that was tried ({cause})."
        )
    return points


def _candidates(call: Call) -> Iterator[tuple[np.ndarray, Floats]]:
    rng = np.random.default_rng(0)
    rows = rng.uniform(0.1, 0.9, (2 if call.batched else 1, call.features))
    weights = rng.uniform(0.1, 0.9, len(call.start))
    for scale in CHECKED_SCALES:
        yield scale * rows, scale * weights
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    bits = (rows > 0.5).astype(int)
    for special in (units, bits, 1 - bits, np.eye(len(rows), call.features, dtype=np.int64)):
        yield special, weights
    for scale in CHECKED_SCALES:
        yield scale * rows, call.start


def _point(call: Call, rows: np.ndarray, weights: Floats, failures: list[Exception]) -> _Point | None:
    qml = call.qml
    for convert, tolerance in _array_kinds(call.takes_tensors):
        try:
            with np.errstate(all="ignore"):
                tape = call.tape(convert(rows.ravel()), convert(weights))
            (tape,), _ = qml.transforms.convert_to_numpy_parameters(tape)
        except Exception as error:  # the function is the user's, and can fail in any way
            failures.append(error)
            continue
        finite = all(np.isfinite(each).all() for each in tape.get_parameters(trainable_only=False))
        states = [step.data[0] for step in tape.operations if isinstance(step, qml.StatePrep)]
        if finite and all(np.allclose(np.linalg.norm(state, axis=-1), 1) for state in states):
            return _Point(rows[0].astype(float), weights, tape, tolerance)
        break
    return None


def _array_kinds(takes_tensors: bool) -> list[tuple[Callable[[np.ndarray], Any], float]]:
    """The function's own kind first, since a method such as `repeat` works on both, and differs.

    Each makes a copy, since a function may write into its arguments.
    """
    arrays: list[tuple[Callable[[np.ndarray], Any], float]] = [(np.array, TOLERANCE)]
    torch = sys.modules.get("torch")  # without which the function cannot be written for it
    if torch is None:
        return arrays
    tensors = [(torch.tensor, TOLERANCE), (partial(torch.tensor, dtype=torch.float32), _SINGLE_TOLERANCE)]
    return [*tensors, *arrays] if takes_tensors else [*arrays, *tensors]


def _same_gates(qml: Any, traced: Any, point: _Point, recording: Recording) -> bool:
    """For a circuit too wide to simulate: the same operations and measurements, with the same numbers."""
    if [_outline(step) for step in traced] != [_outline(step) for step in point.tape]:
        return False
    pairs = [
        (np.ravel(ours), np.ravel(theirs)[: np.size(ours)], prepares_unknown(qml, step))
        for step, other in zip(traced.operations, point.tape.operations, strict=True)
        for ours, theirs in zip(step.data, other.data, strict=True)
    ]
    numbers = [item.number for ours, _, _ in pairs for item in ours if isinstance(item, Unknown)]
    given = np.concatenate([point.row, point.weights])
    values = dict(zip(numbers, recording.formulas(numbers, len(given))(given[None])[0], strict=True))
    for ours, theirs, is_state in pairs:
        if holds_unknown(ours):
            ours = np.array([values[item.number] if isinstance(item, Unknown) else item for item in ours])
        if is_state and ours.any():
            ours, theirs = ours / np.linalg.norm(ours), theirs / (np.linalg.norm(theirs) or 1)
        if not agree(ours, theirs, point.tolerance):
            return False
    return True


def _outline(step: Any) -> tuple[object, ...]:
    return type(step), step.wires, len(getattr(step, "data", ())), str(getattr(step, "obs", None))
