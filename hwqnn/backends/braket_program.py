"""Copies of a native circuit as one Braket OpenQASM program, whose inputs are plain numbers.

See docs/reference/clouds.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from math import pi, tau
from typing import Any

import numpy as np
from pydantic_core import to_json
from scipy.sparse import csr_array

from hwqnn.arrays import Floats, Ints
from hwqnn.backends.braket_gates import Instruction, Unfit, check_program, instructions
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device

MAX_ACTION_BYTES = 5_000_000
_NUMBER_BYTES = len("-1.2345678901234567e-10,")  # the longest that an input can be
_HEADER_BYTES = 250  # of a program and of its set


class Arguments:
    """The arguments of all of a program's gates, in order, as a function of the rows of angles.

    Each is brought into the narrowest range that any provider asks for: a phase into [0, 2π], the
    turn of a `prx` into [0, π] and any other turn into [−π, π].
    """

    def __init__(self, program: Sequence[Instruction], slots: int) -> None:
        angles = [angle for instruction in program for angle in instruction.angles]
        starts = accumulate((len(instruction.angles) for instruction in program), initial=0)
        used = np.array([slot for angle in angles for slot in angle.slots], dtype=np.int64)
        ends = np.cumsum([0, *(len(angle.slots) for angle in angles)])
        self._sums = csr_array((np.ones(len(used)), used, ends), shape=(len(angles), slots))
        self._offsets = np.array([angle.offset for angle in angles])[:, None]
        self._is_phase = np.array([angle.is_phase for angle in angles], dtype=bool)[:, None]
        self._prx: Ints = np.array(
            [start for start, gate in zip(starts, program, strict=False) if gate.name == "prx"],
            dtype=np.int64,
        )
        self.varies = np.diff(ends) > 0
        self.varies[self._prx + 1] |= self.varies[self._prx]

    def at(self, angles: Floats) -> Floats:
        """(arguments, rows), from (rows, slots)."""
        values = self._sums @ angles.T + self._offsets
        values -= tau * np.round(values / tau)
        values[self._prx + 1] += pi * (values[self._prx] < 0)  # PRx(−θ, φ) = PRx(θ, φ + π)
        values[self._prx] = np.minimum(np.abs(values[self._prx]), pi)
        return np.where(self._is_phase, -values % tau, values)


@dataclass(frozen=True, eq=False)
class Program:
    """An OpenQASM text, and the way from rows of angles to its inputs."""

    source: str
    names: tuple[str, ...]  # of the inputs
    arguments: Arguments

    def inputs(self, angles: Floats) -> Floats:
        """The inputs' values, (inputs, rows), from a `Work`'s (rows, copies, slots)."""
        if not np.isfinite(angles).all():
            raise Unfit("The angles are not all finite. Lower training.learning_rate.")
        return self.arguments.at(angles.reshape(len(angles), -1))[self.arguments.varies]

    def action(self, angles: Floats) -> str:
        """The JSON that a task carries: a program for one row of angles, a program set for more."""
        values = self.inputs(angles)
        inputs = dict(zip(self.names, (values if len(angles) > 1 else values[:, 0]).tolist(), strict=True))
        action = _document("program", source=self.source, inputs=inputs)
        if len(angles) > 1:  # without inputs, a program is one executable
            action = _document("program_set", programs=[action] * (1 if inputs else len(angles)))
        text = to_json(action)
        if len(text) > MAX_ACTION_BYTES:
            fix = "limits.max_rows" if len(angles) > 1 else "model.layers or execution.copies"
            raise Unfit(f"A task would be {len(text) / 1e6:.1f} MB, and Braket takes 5 MB. Lower {fix}.")
        return text.decode()


def write_program(copies: Sequence[NativeCircuit], device: Device) -> Program:
    """Write verbatim gates on physical qubits or, for a simulator, the model's own gates.

    Args:
        copies: Compiled circuits on disjoint qubits, such as `[compiled.native]`.
        device: The Braket device that they were compiled for.

    Returns:
        The program. Its `source` is the OpenQASM 3 text.

    Raises:
        Unfit: If the device would refuse the program.
    """
    if device.profile.service != "braket" and device.has_chip:
        raise Unfit(
            f"simulator is 'braket', but {device.name} is no Braket device. Use simulator: aer or twin."
        )
    labels = qubit_labels(copies, device)
    gates = _instructions(copies, labels, device.profile.native_gates)
    check_program(gates, [label for copy in labels for label in copy], device)
    return _written(gates, copies, labels, verbatim=device.has_chip)


@lru_cache(maxsize=64)  # every price asks
def rows_in_a_task(copies: tuple[NativeCircuit, ...], native_gates: tuple[str, ...]) -> int:
    """How many rows surely fit `MAX_ACTION_BYTES` on a QPU, whatever their angles."""
    labels = [copy.qubits for copy in copies]
    program = _written(_instructions(copies, labels, native_gates), copies, labels, verbatim=True)
    fixed = _HEADER_BYTES + len(to_json([program.source, dict.fromkeys(program.names, ())]))
    if not program.names:  # it is repeated for each row
        return MAX_ACTION_BYTES // fixed
    return (MAX_ACTION_BYTES - fixed) // (_NUMBER_BYTES * len(program.names))


def _instructions(
    copies: Sequence[NativeCircuit], labels: Sequence[tuple[int, ...]], native_gates: Sequence[str]
) -> list[Instruction]:
    return [
        instruction
        for index, copy in enumerate(copies)
        for instruction in instructions(copy, labels[index], native_gates, index * copy.slots)
    ]


def _written(
    program: list[Instruction],
    copies: Sequence[NativeCircuit],
    labels: Sequence[tuple[int, ...]],
    verbatim: bool,
) -> Program:
    slots = copies[0].slots
    qubits = [label for copy in labels for label in copy]
    arguments = Arguments(program, len(copies) * slots)
    names = tuple(f"p{index}" for index in range(arguments.varies.sum()))
    fixed = arguments.at(np.zeros((1, len(copies) * slots)))[:, 0].tolist()
    unused = iter(names)
    texts = (next(unused) if varies else repr(x) for varies, x in zip(arguments.varies, fixed, strict=True))
    qubit = "${}" if verbatim else "q[{}]"
    gates = [_statement(instruction, texts, qubit) for instruction in program]
    body = (
        ["#pragma braket verbatim", "box{", *gates, "}"] if verbatim else [f"qubit[{len(qubits)}] q;", *gates]
    )
    # In ascending order, the program's order and the chip's agree, whichever a device reports in.
    # Amazon's simulators refuse a program that leaves a qubit unmeasured.
    measured = sorted([qubit for copy in copies for qubit in copy.measured_qubits] if verbatim else qubits)
    lines = [
        "OPENQASM 3.0;",
        *(f"input float {name};" for name in names),
        f"bit[{len(measured)}] b;",
        *body,
        *(f"b[{bit}] = measure {qubit.format(label)};" for bit, label in enumerate(measured)),
    ]
    return Program("\n".join(lines), names, arguments)


def qubit_labels(copies: Sequence[NativeCircuit], device: Device) -> list[tuple[int, ...]]:
    """The program's name for each wire of each copy. A simulator's qubits must count from 0 without gaps."""
    if device.has_chip:
        return [copy.qubits for copy in copies]
    ends = accumulate(len(copy.qubits) for copy in copies)
    return [tuple(range(end - len(copy.qubits), end)) for copy, end in zip(copies, ends, strict=True)]


def readout_labels(copies: Sequence[NativeCircuit], device: Device) -> list[int]:
    """The read-outs of the first copy, then of the second, and so on."""
    labels = qubit_labels(copies, device)
    return [labels[index][wire] for index, copy in enumerate(copies) for wire in copy.readout]


def _statement(instruction: Instruction, texts: Iterator[str], qubit: str) -> str:
    arguments = ", ".join(next(texts) for _ in instruction.angles)
    qubits = ", ".join(map(qubit.format, instruction.qubits))
    return f"{instruction.name}({arguments}) {qubits};" if arguments else f"{instruction.name} {qubits};"


def _document(schema: str, **fields: Any) -> dict[str, Any]:
    """Braket's own classes for these validate each number, which takes longer than all the rest."""
    return {"braketSchemaHeader": {"name": f"braket.ir.openqasm.{schema}", "version": "1"}, **fields}
