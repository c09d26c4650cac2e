"""The Quil that Rigetti returns as a task's compiled program, rewritten as Braket's verbatim OpenQASM."""

import re

from hwqnn.devices.readers.download import Unusable

_WITHOUT_EFFECT = ("PRAGMA", "DECLARE", "HALT")
_MEASURE = re.compile(r"MEASURE (\d+) \w+(?:\[(\d+)\])?")
_DELAY = re.compile(r"DELAY (\d+) ([\d.e-]+)")
_GATE = re.compile(r"(RX|RZ|I|CZ|ISWAP|FENCE)(\(.*\))?((?: \d+)*)")


def is_quil(program: str) -> bool:
    return re.search(r"^DECLARE ", program, re.MULTILINE) is not None


def as_verbatim(program: str) -> str:
    gates: list[str] = []
    measurements: list[str] = []
    measured: set[str] = set()
    for text in program.splitlines():
        words = text.partition("#")[0].split()
        if not words or words[0] in _WITHOUT_EFFECT or (words[0] == "RESET" and not gates):
            continue
        line = " ".join(words)
        if measure := _MEASURE.fullmatch(line):
            measurements.append(f"b[{measure[2] or 0}] = measure ${measure[1]};")
            measured.add(measure[1])
        elif delay := _DELAY.fullmatch(line):
            if delay[1] not in measured:
                gates.append(f"delay[{delay[2]}s] ${delay[1]};")
        elif gate := _GATE.fullmatch(line):
            name, qubits = "barrier" if gate[1] == "FENCE" else gate[1].lower(), gate[3].split()
            if name != "barrier" and not measured.isdisjoint(qubits):
                raise Unusable("it measures before its end")
            angle = (gate[2] or "").replace("[0]", "")  # an input is a register of one number
            gates.append(f"{name}{angle} {', '.join(f'${qubit}' for qubit in qubits)};")
        else:
            name = words[0].partition("(")[0]
            raise Unusable(f"it holds {name!r:.40}, which the twin does not simulate")
    return "\n".join(["#pragma braket verbatim", "box{", *gates, "}", *measurements])
