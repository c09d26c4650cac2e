"""A user's own model, from an OpenQASM 3 or QPY file.

See docs/reference/models.md.
"""

import io
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from qiskit import QuantumCircuit, qasm3, qpy, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import get_standard_gate_name_mapping

from hwqnn.errors import InputError, suggestion
from hwqnn.model.lowering import ON_PHYSICAL_QUBITS, busy_wires, final_wires, wires_of, without_idle_wires
from hwqnn.model.model import Model, most_uses
from hwqnn.model.readout import Observable, Readout

MAX_BYTES = 5_000_000


def read_model(
    path: str,
    inputs: str | Sequence[str],
    readout: Sequence[int] | None,
    features: int,
    readouts: int | None,
    *,
    observables: Sequence[Observable] | None = None,
) -> Model:
    """The model in a file, for rows of so many `features`. The rest is as in the job's `model` section.

    Without `readout` or `observables` it is read where it measures, and that must be on `readouts` qubits
    unless that is None.
    """
    circuit = read_circuit(Path(path).expanduser())
    parameters = sorted(circuit.parameters, key=_natural_order)
    chosen = _named_inputs(parameters, inputs)
    if len(chosen) != features:
        raise InputError(
            f"{_naming(inputs, len(chosen), parameters)}, but the data has {features} features. "
            "Name one for each, or set data.features."
        )
    read = None
    wires: Sequence[int]
    if observables is not None:
        wires, read = Readout.of(observables, final_wires(circuit), circuit.num_qubits)
    else:
        wires = _measured(circuit, readouts) if readout is None else wires_of(circuit, readout)
        if readouts not in (None, len(wires)):
            raise InputError(
                f"The circuit reads qubits {list(readout or wires)}, but the labels need {readouts}. "
                "List as many in model.readout."
            )
    if circuit.layout is not None or circuit.metadata.get(ON_PHYSICAL_QUBITS):
        circuit, wires = without_idle_wires(circuit, wires)
    taken = set(chosen)
    weights = tuple(parameter for parameter in parameters if parameter not in taken)
    return Model(circuit, tuple(chosen), weights, tuple(wires), most_uses(circuit, chosen), observables=read)


def count_inputs(path: str, inputs: str | Sequence[str]) -> int:
    """How many of the parameters of the circuit in `path` take features."""
    return len(_named_inputs(list(read_circuit(Path(path).expanduser()).parameters), inputs))


def count_weights(path: str, inputs: str | Sequence[str]) -> int:
    """How many of them do not."""
    parameters = list(read_circuit(Path(path).expanduser()).parameters)
    return len(set(parameters) - set(_named_inputs(parameters, inputs)))


def qiskit_order(path: str, model: Model) -> list[str]:
    """The names of the weights of the model in `path`, as the circuit that was saved there listed them."""
    if Path(path).suffix.lower() == ".qpy":
        weights = set(model.weight_parameters)
        return [parameter.name for parameter in model.circuit.parameters if parameter in weights]
    return sorted((parameter.name for parameter in model.weight_parameters), key=_before_export)


def _before_export(name: str) -> tuple[str, list[int]]:
    """Qiskit sorts names as text, and a vector's elements by index. It exports w[10] as _w_10_."""
    element = re.fullmatch(r"_(.+)_(\d+)_", name) or re.fullmatch(r"(.+?)((?:\[\d+\])+)", name)
    if element is None:
        return name, []
    return element[1], [int(index) for index in re.findall(r"\d+", element[2])]


def read_circuit(path: Path) -> QuantumCircuit:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"model.circuit: {path} is larger than the limit of {MAX_BYTES:,} bytes.")
        if path.suffix.lower() == ".qpy":
            return from_qpy(path.read_bytes(), f"model.circuit: {path}")
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"model.circuit: cannot read {path} as OpenQASM 3 or .qpy: {error}") from None
    return _from_text(text, f"model.circuit: {path}").copy()


@lru_cache(maxsize=2)  # a job reads its circuit for the number of inputs, and again for the model
def _from_text(text: str, source: str) -> QuantumCircuit:
    from hwqnn.model.qasm import from_qasm  # the parser is slow to import

    return from_qasm(text, source)


def from_qpy(content: bytes, source: str) -> QuantumCircuit:
    try:
        circuits = qpy.load(io.BytesIO(content))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # damage fails anywhere, and a panic in Qiskit's Rust is no Exception
        raise InputError(f"{source} is not QPY that this Qiskit can read: {error!s:.300}") from None
    if len(circuits) != 1:
        raise InputError(f"{source} holds {len(circuits)} circuits; expected one.")
    return circuits[0]


def to_qasm(circuit: QuantumCircuit) -> str:
    """OpenQASM 3 in standard gates alone, since Qiskit's exporter mangles the arguments of custom ones."""
    standard = get_standard_gate_name_mapping()
    if not set(circuit.count_ops()) <= {*standard, "barrier"}:
        circuit = transpile(circuit, basis_gates=list(standard), optimization_level=0)
    return qasm3.dumps(circuit)


def _named_inputs(parameters: list[Parameter], inputs: str | Sequence[str]) -> list[Parameter]:
    if isinstance(inputs, str):
        # Qiskit exports x[0] to OpenQASM as _x_0_.
        shared = re.compile(rf"_?{re.escape(inputs)}((\[\d+\])+|_?\d+_?)?")
        named = [parameter for parameter in parameters if shared.fullmatch(parameter.name)]
        if not named:
            raise InputError(f"{_naming(inputs, 0, parameters)}. List those that take features there.")
        return named
    by_name = {parameter.name: parameter for parameter in parameters}
    for name in inputs:
        if name not in by_name:
            raise InputError(
                f"model.inputs names {name!r}, which no gate of the circuit uses.{suggestion(name, by_name)}"
            )
    return [by_name[name] for name in inputs]


def _naming(inputs: str | Sequence[str], count: int, parameters: list[Parameter]) -> str:
    names = ", ".join(parameter.name for parameter in parameters)
    return f"model.inputs is {inputs!r}, which names {count} of the circuit's parameters ({names:.200})"


def _natural_order(parameter: Parameter) -> list[str | int]:
    """x2 before x10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", parameter.name))]


def _measured(circuit: QuantumCircuit, readouts: int | None) -> list[int]:
    """The measured wires in the order of their bits; the first qubits' if it measures all or none."""
    by_bit = {
        circuit.find_bit(step.clbits[0]).index: circuit.find_bit(step.qubits[0]).index
        for step in circuit.data
        if step.name == "measure"
    }
    wires = list(dict.fromkeys(by_bit[bit] for bit in sorted(by_bit)))
    if wires:
        measures_all = busy_wires(circuit) & set(final_wires(circuit)) <= set(wires)
        return wires[:readouts] if measures_all else wires
    if circuit.metadata.get(ON_PHYSICAL_QUBITS):
        raise InputError(
            "The circuit is on physical qubits and measures none, so nothing says which to read. "
            "Measure it before it is transpiled, or list the physical qubits in model.readout."
        )
    return final_wires(circuit)[:readouts]
