"""Reads OpenQASM 3."""

import openqasm3
import qiskit_qasm3_import
from qiskit import QuantumCircuit

from hwqnn.errors import InputError


def from_qasm(text: str, source: str) -> QuantumCircuit:
    try:
        return qiskit_qasm3_import.convert(openqasm3.parse(text))
    except Exception as error:
        raise InputError(f"{source} is not OpenQASM 3 that Qiskit can read: {error}") from None
