"""A user's own model, from an OpenQASM 3 or QPY file."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Parameter

from hwqnn.errors import InputError, suggestion
from hwqnn.model.model import Model

MAX_BYTES = 5_000_000


def read_model(
    path: str, inputs: str | Sequence[str], readout: Sequence[int] | None, features: int, readouts: int
) -> Model:
    circuit = read_circuit(Path(path).expanduser())
    parameters = sorted(circuit.parameters, key=_natural_order)
    chosen = _named_inputs(parameters, inputs)
    if len(chosen) != features:
        raise InputError(
            f"model.inputs is {inputs!r}, which names {len(chosen)} of the circuit's parameters "
            f"({', '.join(p.name for p in parameters):.200}), but the data has {features} features. "
            "Name one for each, or set data.features."
        )
    readout = _measured(circuit, readouts) if readout is None else readout
    if len(readout) != readouts:
        raise InputError(
            f"The circuit reads qubits {list(readout)}, but the labels need {readouts}. "
            "List as many in model.readout."
        )
    taken = set(chosen)
    return Model.from_circuit(circuit, chosen, [p for p in parameters if p not in taken], readout)


def read_circuit(path: Path) -> QuantumCircuit:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"model.circuit: {path} is larger than the limit of {MAX_BYTES:,} bytes.")
        if path.suffix.lower() == ".qpy":
            return from_qpy(path.read_bytes(), f"model.circuit: {path}")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"model.circuit: cannot read {path} as OpenQASM 3 or .qpy: {error}") from None
    from hwqnn.model.qasm import from_qasm

    return from_qasm(text, f"model.circuit: {path}")


def from_qpy(content: bytes, source: str) -> QuantumCircuit:
    try:
        circuits = qpy.load(io.BytesIO(content))
    except Exception as error:  # a damaged file fails wherever its bytes give out
        raise InputError(f"{source} is not QPY that this Qiskit can read: {error}") from None
    if len(circuits) != 1:
        raise InputError(f"{source} holds {len(circuits)} circuits; expected one.")
    return circuits[0]


def _named_inputs(parameters: list[Parameter], inputs: str | Sequence[str]) -> list[Parameter]:
    if isinstance(inputs, str):
        # Qiskit exports x[0] to OpenQASM as _x_0_.
        shared = re.compile(rf"_?{re.escape(inputs)}(\[\d+\]|_?\d+_?)?")
        return [parameter for parameter in parameters if shared.fullmatch(parameter.name)]
    by_name = {parameter.name: parameter for parameter in parameters}
    for name in inputs:
        if name not in by_name:
            raise InputError(
                f"model.inputs names {name!r}, which no gate of the circuit uses.{suggestion(name, by_name)}"
            )
    return [by_name[name] for name in inputs]


def _natural_order(parameter: Parameter) -> list[str | int]:
    """x2 before x10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", parameter.name))]


def _measured(circuit: QuantumCircuit, readouts: int) -> list[int]:
    """The measured qubits in the order of their bits; the first ones if it measures all or none."""
    by_bit = {
        circuit.find_bit(step.clbits[0]).index: circuit.find_bit(step.qubits[0]).index
        for step in circuit.data
        if step.name == "measure"
    }
    qubits = [by_bit[bit] for bit in sorted(by_bit)]
    return qubits[:readouts] if len(qubits) == circuit.num_qubits else qubits or list(range(readouts))
