"""Reads the networks of Qiskit Machine Learning, and the classifiers and regressors around them.

A network's own primitive is never used, since it may be one that bills: a copy gets a stand-in. What the
bit strings mean is asked of that copy, so any `interpret`, and any way of reading a layout, carries over.

See docs/reference/models.md.
"""

from collections.abc import Callable, Sequence
from copy import copy
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, Parameter, ParameterVector
from qiskit.primitives import PrimitiveResult
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector

from hwqnn.arrays import Floats, Ints
from hwqnn.errors import InputError
from hwqnn.model import blocks
from hwqnn.model.formulas import Formulas
from hwqnn.model.imported import CHECKED_SCALES, MAX_CHECKED_QUBITS, Imported, agree
from hwqnn.model.layers import check_size
from hwqnn.model.lowering import busy_wires, lower, without_idle_wires
from hwqnn.model.outcomes import check_outcomes, probabilities
from hwqnn.model.readout import Probability
from hwqnn.model.recording import Recording
from hwqnn.model.transforms import Amplitudes
from hwqnn.model.unknown import Unknowns, unknowns

_KINDS = ("EstimatorQNN", "SamplerQNN")
_AMPLITUDES = "ParameterizedInitialize"  # the instruction of a raw_feature_vector
_MISLAID = "If it was transpiled, it reads other qubits than its layout's. Build it without a pass manager."


def read_network(given: Any, weights: Any) -> Imported:
    """The arguments are those of `Model.from_qiskit`."""
    network = getattr(given, "neural_network", given)
    kind = next((each for each in type(network).__mro__ if each.__name__ in _KINDS), None)
    if kind is None:
        raise InputError(
            f"network is a {type(given).__name__}; expected an EstimatorQNN, SamplerQNN, VQC or VQR. "
            "For a bare circuit, use Model.from_circuit."
        )
    check_size(network.num_inputs + network.num_weights, len(network.circuit.data))
    if not network.num_inputs:
        raise InputError("The network has no input_params, so it takes no rows.")
    samples = kind.__name__ == "SamplerQNN"
    whole, inputs, transform = _with_amplitudes(network.circuit, tuple(network.input_params))
    circuit, observables = _sampled(network, whole) if samples else _narrowed(whole, network.observables)
    start = _trained(given) if weights is None else _numbers(weights)
    imported = Imported(circuit, inputs, tuple(network.weight_params), observables, start, transform)
    if circuit.num_qubits <= MAX_CHECKED_QUBITS:
        _check(network, imported)
    elif type(network) is not kind:
        raise InputError(f"network is a subclass of {kind.__name__}, and too wide to check against it.")
    return imported


def _trained(given: Any) -> Floats | None:
    if hasattr(given, "weight"):  # a TorchConnector
        return _numbers(given.weight)
    return _numbers(given.weights) if getattr(given, "_fit_result", None) is not None else None


def _numbers(weights: Any) -> Floats:
    try:
        return np.ravel(weights.tolist() if hasattr(weights, "tolist") else weights).astype(float)
    except (TypeError, ValueError):
        raise InputError(f"weights is {weights!r:.80}; expected an array of numbers.") from None


def _with_amplitudes(
    circuit: QuantumCircuit, features: tuple[Parameter, ...]
) -> tuple[QuantumCircuit, tuple[Parameter, ...], Formulas | None]:
    """The circuit with gates for each `raw_feature_vector`, its inputs, and their map from a row."""
    while wrappers := {step.name for step in circuit.data if _wraps_amplitudes(step.operation)}:
        circuit = circuit.decompose(list(wrappers))
    if _AMPLITUDES not in circuit.count_ops():
        return circuit, features, None
    recording = Recording(len(features), 0)
    row = dict(zip(features, unknowns(recording), strict=True))
    inputs = dict(row)
    gates = circuit.copy_empty_like()
    for step in circuit.data:
        if step.name != _AMPLITUDES:
            gates.append(step)
            continue
        wires = [circuit.find_bit(qubit).index for qubit in step.qubits]
        if not set(step.params) <= set(row) or not busy_wires(gates).isdisjoint(wires):
            raise InputError("A raw_feature_vector must take input_params alone, and be first on its qubits.")
        state = np.array([[row[parameter] for parameter in step.params]], dtype=object).view(Unknowns)
        turns = ParameterVector(f"amplitudes{len(inputs)}", state.size - 1)
        inputs.update(zip(turns, Amplitudes(state.size)(state)[0], strict=True))
        preparation = QuantumCircuit(len(wires))
        blocks.amplitude(preparation, turns)
        gates.compose(preparation, wires, inplace=True)
    used = set(gates.parameters)
    numbers = {parameter: value.number for parameter, value in inputs.items() if parameter in used}
    return gates, tuple(numbers), recording.formulas(list(numbers.values()), len(features))


def _wraps_amplitudes(operation: Any) -> bool:
    """Whether it is an appended circuit with a `raw_feature_vector` somewhere inside."""
    inner = operation.definition if type(operation) is Instruction else None
    return any(step.name == _AMPLITUDES or _wraps_amplitudes(step.operation) for step in inner or ())


def _narrowed(circuit: QuantumCircuit, observables: Sequence[Any]) -> tuple[QuantumCircuit, list[Any]]:
    """An estimator takes its observables on the circuit's wires, whatever the layout."""
    sums = [
        SparsePauliOp.from_operator(each) if isinstance(each, Operator) else SparsePauliOp(each)
        for each in observables
    ]
    if wrong := [each.num_qubits for each in sums if each.num_qubits != circuit.num_qubits]:
        raise InputError(f"An observable is on {wrong[0]} qubits, and the circuit has {circuit.num_qubits}.")
    terms = [each.to_sparse_list() for each in sums]
    read = {wire for each in terms for _, on, _ in each for wire in on}
    if read.isdisjoint(busy_wires(circuit)):
        raise InputError(f"The network's observables act on no qubit that its gates do. {_MISLAID}")
    narrow, place = _unitary(circuit, sorted(read))
    moved = [[(axes, [place[wire] for wire in on], factor) for axes, on, factor in each] for each in terms]
    return narrow, [SparsePauliOp.from_sparse_list(each, narrow.num_qubits) for each in moved]


def _unitary(circuit: QuantumCircuit, read: Sequence[int]) -> tuple[QuantumCircuit, dict[int, int]]:
    """Without its last measurements or a device's idle wires, and the new number of each wire `read`."""
    lower(circuit, ())  # refuses what is not unitary
    narrow, wires = (circuit, read) if circuit.layout is None else without_idle_wires(circuit, read)
    return narrow.remove_final_measurements(inplace=False), dict(zip(read, wires, strict=True))


def _bit_wires(circuit: QuantumCircuit) -> dict[int, int]:
    """The wire that each classical bit measures. A circuit that has no bits is measured whole."""
    measured = {
        circuit.find_bit(step.clbits[0]).index: circuit.find_bit(step.qubits[0]).index
        for step in circuit.data
        if step.name == "measure"
    }
    busy = busy_wires(circuit)  # the others always read 0
    every = measured if circuit.clbits else {wire: wire for wire in range(circuit.num_qubits)}
    return {bit: wire for bit, wire in sorted(every.items()) if wire in busy}


def _masks(bit_wires: dict[int, int], wires: Sequence[int]) -> list[int]:
    """For each outcome on the `wires`, in rising order, the classical bits as a number."""
    masks = [0]
    for wire in wires:
        bits = sum(1 << bit for bit, measured in bit_wires.items() if measured == wire)
        masks += [mask | bits for mask in masks]
    return masks


def _sampled(network: Any, whole: QuantumCircuit) -> tuple[QuantumCircuit, list[SparsePauliOp | Probability]]:
    bit_wires = _bit_wires(whole)
    wires = list(dict.fromkeys(bit_wires.values()))
    circuit, place = _unitary(whole, wires)
    count = prod(network._output_shape)
    check_outcomes(len(wires), count)
    classes = _classes(network, _masks(bit_wires, wires))
    if not np.ptp(classes):
        raise InputError(f"The network gives every bit string of its circuit the same output. {_MISLAID}")
    return circuit, list(probabilities([place[wire] for wire in wires], circuit.num_qubits, classes, count))


def _classes(network: Any, masks: list[int]) -> Ints:
    """The output to which the network adds each bit string."""
    stand_in = _StandIn(lambda *pub: _counts(lambda row: {masks[row]: 1}))
    rows = np.zeros((len(masks), network.num_inputs))
    table = _forward(network, stand_in, rows, np.zeros(network.num_weights))
    if not np.array_equal(table, np.arange(table.shape[1]) == table.argmax(axis=1)[:, None]):
        raise InputError("The network does not give each bit string to one output, as a SamplerQNN does.")
    return table.argmax(axis=1)


class _StandIn:
    """A sampler or an estimator that `answer`s each of its circuits."""

    def __init__(self, answer: Callable[..., Any]) -> None:
        self._answer = answer

    def run(self, pubs: Sequence[tuple[Any, ...]], **_: Any) -> Any:
        results = PrimitiveResult([SimpleNamespace(data=self._answer(*pub)) for pub in pubs])
        return SimpleNamespace(result=lambda: results)


def _counts(of_row: Callable[[int], dict[int, Any]]) -> Any:
    return SimpleNamespace(meas=SimpleNamespace(get_counts=of_row))


def _exactly(circuit: QuantumCircuit, *rest: Any) -> Any:
    """What an exact primitive answers for one row. An estimator's `rest` has an observable first."""
    *observable, values = rest
    bound = circuit.assign_parameters(np.ravel(values))
    if observable:
        narrow, (operator,) = _narrowed(bound, observable)
        return SimpleNamespace(evs=[Statevector(narrow).expectation_value(operator).real])
    bit_wires = _bit_wires(bound)
    narrow, place = _unitary(bound, list(dict.fromkeys(bit_wires.values())))
    chances = Statevector(narrow).probabilities(list(place.values()))
    return _counts(lambda row: dict(zip(_masks(bit_wires, list(place)), chances, strict=True)))


def _forward(network: Any, stand_in: _StandIn, rows: Floats, weights: Floats) -> Floats:
    offline = copy(network)
    offline.sampler = offline.estimator = stand_in
    offline._sparse = False
    try:
        return np.reshape(offline.forward(rows, weights), (len(rows), -1))
    except InputError:
        raise
    except Exception as error:  # `interpret` is the user's, and can fail in any way
        raise InputError(
            f"The network's own forward pass fails ({error!r:.200}). Does interpret keep within output_shape?"
        ) from error


def _check(network: Any, imported: Imported) -> None:
    rng = np.random.default_rng(0)
    row, weights = (rng.uniform(0.1, 0.9, count) for count in (network.num_inputs, network.num_weights))
    for scale in CHECKED_SCALES:
        try:
            ours = imported.values(scale * row, scale * weights)
        except Exception:  # Qiskit has several errors for an angle outside its domain
            continue
        if not np.isfinite(ours).all():
            continue
        if not agree(ours, _forward(network, _StandIn(_exactly), scale * row[None], scale * weights)[0]):
            raise InputError("The network's forward pass gives other values than its circuit and read-out.")
        return
    raise InputError("The network cannot be checked, since an angle is not finite on any row that was tried.")
