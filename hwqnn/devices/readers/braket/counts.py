"""The circuits and counts of a Braket task, from the results that it left in S3.

A verbatim program says which gates ran on which qubits. It is a flat list of them, and is read as one. For
any other program, IQM and Rigetti return such a list as the compiled program.
"""

import ast
import operator
import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from math import isfinite, pi, tau
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping

from hwqnn.devices.readers.braket.quil import as_verbatim, is_quil
from hwqnn.devices.readers.download import Download, Unusable
from hwqnn.devices.readings import check_size
from hwqnn.errors import InputError

_NOT_VERBATIM = "the program is not verbatim, and the result lacks a compiled program that says what ran"
_PASSIVE = re.compile(
    r"""OPENQASM 3(\.0)?|include "[\w.]+"|input float\b.*|bit\b[^=]*|(\w+(\[\d+\])? *= *)?measure \$\d+"""
)
_MEASURE = re.compile(r"\w+\[(\d+)\] *= *measure \$(\d+)")
_CALL = re.compile(r"(\w+) *(?:\((.*)\)|\[(.*)\])? *((?:\$\d+[ ,]*)*)")
_STANDARD = get_standard_gate_name_mapping()
_QISKIT_NAMES = {"prx": "r", "v": "sx", "i": "id", "cnot": "cx", "zz": "rzz", "xx": "rxx"} | {
    name: name for name in ("rx", "rz", "x", "cz", "iswap", "ecr")
}
# IonQ's gates are these in a turned frame. Their first arguments are the frames' phases.
_FRAMED = {"gpi": "x", "gpi2": "sx", "ms": "rxx"}
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def read_task(download: Download, name: str) -> None:
    """Add the circuits of a task or a program set to `download`. Any other document is passed over."""
    top = download.document(name)
    if not isinstance(top, dict) or "taskMetadata" not in top:
        return
    folder = posixpath.dirname(name)

    def part(entry: Any, within: str) -> Any:
        return download.document(posixpath.join(within, entry)) if isinstance(entry, str) else entry

    task = part(top["taskMetadata"], folder)
    try:
        download.check_device(task["deviceId"])
    except Unusable as cause:
        download.skipped[str(cause)] += task.get("totalExecutables") or 1
        return
    date = task.get("endedAt") or task.get("createdAt")
    download.begin(task.get("id"), [task, top], task["deviceId"], date)
    if "programResults" not in top:
        action = top["additionalMetadata"]["action"]
        inputs = action.get("inputs") or {}
        _add(download, action.get("source", ""), _compiled(top), inputs, top, task["shots"])
        return
    shots = task["requestedShots"] // sum(len(each["executables"]) for each in task["programMetadata"])
    for entry in top["programResults"]:
        inside = posixpath.dirname(posixpath.join(folder, entry)) if isinstance(entry, str) else folder
        program = part(entry, folder)
        action = part(program["source"], inside)
        table = action.get("inputs") or {}
        results = [part(member, inside) for member in program["executableResults"]]
        compiled = _compiled(program)
        if len(results) > 1 and not set(table) <= set(re.findall(r"\w+", compiled)):
            compiled = ""  # it holds the numbers of one row, and does not say which
        for result in sorted(results, key=operator.itemgetter("inputsIndex")):
            inputs = {key: row[result["inputsIndex"]] for key, row in table.items()}
            _add(download, action["source"], compiled, inputs, result, shots)


def _compiled(result: dict[str, Any]) -> str:
    """The program that the vendor says that it ran; empty if it does not say."""
    metadata = result.get("additionalMetadata") or {}
    vendor = metadata.get("iqmMetadata") or metadata.get("rigettiMetadata") or {}
    return vendor.get("compiledProgram") or ""


def _add(
    download: Download, source: str, compiled: str, inputs: dict[str, float], result: Any, shots: int
) -> None:
    try:
        counts = _counts(result, shots)
        measured = result["measuredQubits"]
        if compiled and _verbatim_pieces(source) is None:
            source = as_verbatim(compiled) if is_quil(compiled) else compiled
            measured = _physical(source, len(measured))
        download.add(_circuit(source, inputs, measured), counts)
    except Unusable as cause:
        download.skipped[str(cause)] += 1


def _physical(compiled: str, columns: int) -> list[int]:
    """The qubit behind each column of the shots, for which `measuredQubits` has only the source's label."""
    measured = sorted((int(bit), int(qubit)) for bit, qubit in _MEASURE.findall(compiled))
    bits, qubits = {bit for bit, _ in measured}, [qubit for _, qubit in measured]
    if not len(bits) == len(set(qubits)) == len(qubits) == columns:
        raise Unusable("its compiled program does not say which qubit each bit is")
    return qubits


def _counts(result: Any, shots: int) -> dict[str, int]:
    """Braket puts the first of `measuredQubits` on the left, and Qiskit on the right."""
    if result.get("measurements"):
        counts = dict(Counter("".join(map(str, reversed(shot))) for shot in result["measurements"]))
    elif shares := result.get("measurementProbabilities"):
        counts = {outcome[::-1]: round(share * shots) for outcome, share in shares.items()}
    else:
        raise Unusable("it gave no shots")
    width = len(result["measuredQubits"])
    if any(len(outcome) != width or outcome.strip("01") or count < 0 for outcome, count in counts.items()):
        raise InputError(f"a result's outcomes are not counts of {width} bits, one for each measured qubit.")
    return counts


def _circuit(source: str, inputs: dict[str, float], measured: list[int]) -> QuantumCircuit:
    calls = _calls(source)
    width = 1 + max([*measured, *(qubit for *_, qubits in calls for qubit in qubits)])
    check_size(width)
    circuit = QuantumCircuit(width, len(measured))
    names = {"pi": pi, "π": pi, "tau": tau, "τ": tau} | inputs
    for name, arguments, qubits in calls:
        values = [_value(argument, names) for argument in arguments]
        if not all(map(isfinite, values)):
            raise InputError(f"an argument of {name} is not finite.")
        if name == "barrier":
            circuit.barrier(*qubits)
        elif name == "delay":
            circuit.barrier(*qubits)  # in OpenQASM, the qubits of one delay start it together
            circuit.delay(values[0], qubits, "s")
        elif name in _FRAMED:
            phases = list(zip(values, qubits, strict=False))
            turn = (values[2:] or [pi / 2]) if name == "ms" else []
            for phase, qubit in phases:
                circuit.rz(-phase, qubit)
            circuit.append(_STANDARD[_FRAMED[name]].base_class(*turn), qubits)
            for phase, qubit in phases:
                circuit.rz(phase, qubit)
        else:
            circuit.append(_STANDARD[_QISKIT_NAMES[name]].base_class(*values), qubits)
    circuit.measure(measured, range(len(measured)))
    return circuit


@lru_cache(maxsize=4)  # the rows of a program set share their text
def _verbatim_pieces(source: str) -> list[str] | None:
    """The text outside and inside the boxes, in turn. None unless every gate is inside one."""
    text = re.sub(r"//.*|#pragma braket result probability.*", "", source)
    pieces = re.split(r"#pragma braket verbatim\s+box\s*\{([^{}]*)\}", text)
    outside = (line.strip() for piece in pieces[::2] for line in piece.split(";"))
    if len(pieces) == 1 or not all(_PASSIVE.fullmatch(line) for line in outside if line):
        return None
    return pieces


@lru_cache(maxsize=4)
def _calls(source: str) -> list[tuple[str, list[ast.expr], list[int]]]:
    """Each gate's name, arguments and qubits."""
    pieces = _verbatim_pieces(source)
    if pieces is None:
        raise Unusable(_NOT_VERBATIM)
    if any("measure" in piece for piece in pieces[:-1:2]):
        raise Unusable("it measures before its end")
    calls = []
    for line in filter(None, map(str.strip, ";".join(pieces[1::2]).split(";"))):
        call = _CALL.fullmatch(line)
        if call is None or call[1] not in (*_QISKIT_NAMES, *_FRAMED, "barrier", "delay"):
            raise Unusable(f"it holds {call[1] if call else line!r:.40}, which the twin does not simulate")
        arguments = call[2] or ""
        if call[1] == "delay":
            arguments = re.sub(r" *([mun]?s)$", lambda unit: f"*{_SECONDS[unit[1]]}", call[3])
        trees = ast.parse(f"[{arguments}]", mode="eval").body
        if not isinstance(trees, ast.List):
            raise InputError(f"{line!r:.80} is no gate.")
        calls.append((call[1], trees.elts, [int(label) for label in re.findall(r"\d+", call[4])]))
    return calls


def _value(node: ast.expr, names: Mapping[str, float]) -> float:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Name(name):
            return float(names[name])
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, names)
        case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
            return float(_OPERATORS[type(operation)](_value(left, names), _value(right, names)))
    raise Unusable("an angle is more than plain arithmetic")
