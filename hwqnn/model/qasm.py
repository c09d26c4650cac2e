"""Reads OpenQASM 3, refusing a short text that stands for an enormous circuit before building it."""

import contextlib
import io
import re

import openqasm3
import qiskit_qasm3_import
from openqasm3 import ast
from qiskit import QuantumCircuit

from hwqnn.errors import InputError
from hwqnn.model.layers import MAX_QUBITS
from hwqnn.model.lowering import MAX_GATES

MAX_CHARACTERS = 500_000  # the parser takes about half a minute over this many
_MAX_REGISTER = 5_000


def from_qasm(text: str, source: str) -> QuantumCircuit:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{source} has over {MAX_CHARACTERS:,} characters. Save so large a circuit as QPY.")
    if not text.strip():
        raise InputError(f"{source} is empty.")
    complaints = io.StringIO()  # the parser prints where it failed, and leaves that out of its exception
    try:
        with contextlib.redirect_stderr(complaints):
            program = openqasm3.parse(text)
        _check_sizes(program, text, source)
        return qiskit_qasm3_import.convert(program)
    except InputError:
        raise
    except Exception as error:
        cause = _place(error) or str(error) or complaints.getvalue().strip() or "no statement could be parsed"
        raise InputError(f"{source} is not OpenQASM 3 that Qiskit can read: {cause:.300}") from None


def _place(error: Exception) -> str:
    for cause in getattr(error.__cause__, "args", ()):
        if token := getattr(cause, "offendingToken", None):
            return f"line {token.line} has an unexpected {token.text!r}."
    return ""


def _check_sizes(program: ast.Program, text: str, source: str) -> None:
    sizes = [int(label) for label in re.findall(r"\$(\d+)", text)]
    defined: dict[str, int] = {}
    for statement in program.statements:
        size = getattr(getattr(statement, "type", statement), "size", None)
        if size is not None:
            sizes.append(size.value if isinstance(size, ast.IntegerLiteral) else _MAX_REGISTER + 1)
        if isinstance(statement, ast.QuantumGateDefinition):
            defined[statement.name.name] = _gates(statement.body, defined)
    if max(sizes, default=0) > _MAX_REGISTER:
        raise InputError(
            f"{source}: give each register's size as a plain number, for at most {MAX_QUBITS} qubits."
        )
    if _gates(program.statements, defined) > MAX_GATES:
        raise InputError(f"{source} expands to more than the limit of {MAX_GATES:,} gates.")


def _gates(statements: list, defined: dict[str, int]) -> int:
    return sum(defined.get(step.name.name, 1) for step in statements if isinstance(step, ast.QuantumGate))
