"""`simulator: braket`: the OpenQASM that would be submitted, run with the device's noise.

Braket's interpreter reads the program, and Braket's gate definitions give the matrices. They are
applied here, to many rows at once, since Braket's own simulator would parse the text again for each.

A density matrix ρ is held with one axis for each wire, over its entries (ρ00, ρ01, ρ10, ρ11). A gate U
acts on those axes as U ⊗ U*.
"""

from collections.abc import Iterable
from functools import cache, lru_cache, reduce
from itertools import groupby
from math import tau
from typing import Any, NamedTuple

import numpy as np
from braket.default_simulator.gate_operations import BRAKET_GATES
from braket.default_simulator.openqasm.interpreter import Interpreter
from braket.default_simulator.openqasm.program_context import ProgramContext

from hwqnn.arrays import Floats
from hwqnn.backends.braket_gates import folds_frames
from hwqnn.backends.braket_program import qubit_labels, write_program
from hwqnn.backends.counts import Counts, draw_counts
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.channels import Channel, noisy_steps
from hwqnn.compiler.native import NativeCircuit
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.model.gates import Gate

MAX_QUBITS = 12
_ENTRIES_AT_ONCE = 2**16  # of density matrices: 1 MB


class _Call(NamedTuple):
    name: str
    qubits: tuple[int, ...]
    arguments: list[str]  # each a number or the name of an input


class _Excess(NamedTuple):
    """An over-rotation, where the program's pulses carry their frame as a phase."""

    angle: float
    pulse: Gate
    call: _Call


_Action = _Call | _Excess | np.ndarray


class _Reader(ProgramContext):
    """Keeps the gates that Braket's interpreter meets, with the inputs left open."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[_Call] = []

    def add_gate_instruction(self, gate_name: str, target: tuple[int, ...], params: Any, **_: Any) -> None:
        self.calls.append(_Call(gate_name, target, [str(parameter) for parameter in params]))


class BraketSimulator:
    """An offline Braket device. The same seed, key and work give the same counts."""

    def __init__(self, device: Device, seed: int) -> None:
        if device.profile.service != "braket" and device.has_chip:
            raise InputError(
                f"simulator is 'braket', but {device.name} is no Braket device. Use aer or twin."
            )
        if device.depolarizing is not None and device.depolarizing.rate * device.noise.scale:
            raise InputError(f"simulator is 'braket', which has no {device.name} noise. Use aer or twin.")
        self._device = device
        self._seed = seed
        self._program = cache(lambda copies: write_program(copies, device))
        self._steps = cache(self._noisy_steps)

    def sample(self, key: str, work: Work) -> Counts:
        return draw_counts(self.probabilities(work), work.shots, self._seed, key)

    def row_seconds(self, copy: NativeCircuit) -> float:
        """About how long one row of one copy takes: a time for each gate, and for each pass over ρ."""
        width = len(copy.qubits)
        if width > MAX_QUBITS:
            raise InputError(
                f"simulator is 'braket', which holds {MAX_QUBITS} qubits, and the circuit has {width}. "
                "Set simulator: twin."
            )
        passes = width + sum(len(gate.wires) == 2 for gate in copy.gates)
        return 3e-6 * len(copy.gates) + 9e-9 * passes * 4**width

    def probabilities(self, work: Work) -> Floats:
        """(rows, copies, outcomes). Copies are simulated apart, since a packed chip is too wide."""
        widest = max(work.copies, key=lambda copy: len(copy.qubits))
        self.row_seconds(widest)  # refuses one that is too wide
        program = self._program(work.copies)
        size = max(1, _ENTRIES_AT_ONCE // 4 ** max(len(widest.qubits), 4))
        in_use = frozenset(qubit for copy in work.copies for qubit in copy.qubits)
        parts = []
        for start in range(0, len(work.angles), size):
            angles = work.angles[start : start + size]
            inputs = dict(zip(program.names, program.inputs(angles).tolist(), strict=True))
            copies = []
            for at, labels in enumerate(qubit_labels(work.copies, self._device)):
                copy = work.copies[at]
                steps = self._steps(program.source, copy, labels, in_use.difference(copy.qubits))
                maps = ((wires, _map(step, inputs, angles[:, at])) for wires, step in steps)
                copies.append(self._run(copy, maps, len(angles)))
            parts.append(np.stack(copies, axis=1))
        return np.concatenate(parts)

    def _noisy_steps(
        self, source: str, copy: NativeCircuit, labels: tuple[int, ...], beside: frozenset[int]
    ) -> list[tuple[tuple[int, ...], _Action]]:
        """The program's gates on one copy, each with the noise of the gate that it stands for."""
        calls = [iter([call for call in _read(source) if call.qubits[0] == label]) for label in labels]
        folded = folds_frames(self._device.profile.native_gates)
        steps: list[tuple[tuple[int, ...], _Action]] = []
        for step in noisy_steps(copy, self._device.calibration, self._device.noise, beside=beside):
            if not isinstance(step, Channel):
                if step.name != "rz" or not folded:
                    pulse = step
                    call = next(calls[step.wires[0]])
                    steps.append((tuple(map(labels.index, call.qubits)), call))
            elif folded and step.over_rotation:
                steps.append((step.wires, _Excess(step.over_rotation, pulse, call)))
            else:
                # Qiskit stacks a matrix's columns, not its rows, and its first wire is the lowest bit.
                steps.append((step.wires, _by_wire(step.superop.data.conj(), (1, 3, 0, 2))))
        return steps

    def _run(
        self, copy: NativeCircuit, maps: Iterable[tuple[tuple[int, ...], np.ndarray]], rows: int
    ) -> Floats:
        """(rows, outcomes). A wire's own maps are multiplied up until a two-qubit gate needs them."""
        width = len(copy.qubits)
        state = np.zeros((rows, *[4] * width), dtype=complex)
        state.reshape(rows, -1)[:, 0] = 1
        waiting = [np.eye(4)] * width
        for wires, group in groupby(maps, key=lambda step: step[0]):
            matrix = reduce(lambda earlier, later: later @ earlier, (matrix for _, matrix in group))
            if len(wires) == 1:
                waiting[wires[0]] = matrix @ waiting[wires[0]]
            else:
                state = _apply(matrix @ _kron(waiting[wires[0]], waiting[wires[1]]), wires, state)
                waiting[wires[0]] = waiting[wires[1]] = np.eye(4)
        figures = self._device.noise.figures(self._device.calibration, copy.qubits)
        for wire, label in enumerate(copy.qubits):
            part = figures.qubit.get(label)
            zero, one = (part.misread_0, part.misread_1) if part else (0.0, 0.0)
            reading = np.array([[1 - zero, 0, 0, one], [zero, 0, 0, 1 - one]])
            state = _apply(reading @ waiting[wire], (wire,), state)
        kept = [1 + wire for wire in reversed(copy.readout)]
        return np.einsum(state.real, range(1 + width), [0, *kept]).reshape(rows, -1)


@lru_cache(maxsize=16)  # parsing takes far longer than simulating a row
def _read(source: str) -> list[_Call]:
    reader = _Reader()
    Interpreter(reader).run(source)
    return reader.calls


def _map(action: _Action, inputs: dict[str, list[float]], angles: Floats) -> np.ndarray:
    if isinstance(action, _Call):
        return _gate_map(action, inputs)
    if not isinstance(action, _Excess):
        return action
    # A turn backwards is sent as one forwards about the opposite axis. The error keeps the frame's axis.
    slot = action.pulse.slot
    turn = np.full(len(angles), action.pulse.offset or 0.0) + (0.0 if slot is None else angles[:, slot])
    excess = np.where(turn < tau * np.round(turn / tau), -action.angle, action.angle)
    call = _Call("prx", action.call.qubits, ["excess", action.call.arguments[-1]])
    return _gate_map(call, inputs | {"excess": excess.tolist()})


def _gate_map(call: _Call, inputs: dict[str, list[float]]) -> np.ndarray:
    """U ⊗ U* for Braket's matrix U: one for each row, or just one if no input enters."""
    columns = [inputs[text] if text in inputs else [float(text)] for text in call.arguments]
    rows = list(zip(*(column.tolist() for column in np.broadcast_arrays(*columns)), strict=True)) or [()]
    matrices = {angles: BRAKET_GATES[call.name](call.qubits, *angles).matrix for angles in set(rows)}
    unitaries = np.array([matrices[angles] for angles in rows])
    return _by_wire(_kron(unitaries, unitaries.conj()), (0, 2, 1, 3))


def _kron(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The Kronecker product, row by row."""
    size = first.shape[-1] * second.shape[-1]
    return (first[..., :, None, :, None] * second[..., None, :, None, :]).reshape(-1, size, size)


def _by_wire(matrix: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
    """Put a two-qubit map's index bits, (row, row, column, column), in `order`: each wire's two together."""
    if matrix.shape[-1] == 4:
        return matrix
    indices = np.arange(16).reshape(2, 2, 2, 2).transpose(order).ravel()
    return matrix[..., indices[:, None], indices]


def _apply(matrix: np.ndarray, wires: tuple[int, ...], state: np.ndarray) -> np.ndarray:
    """The map on these wires of each row's state. A reading leaves its wire two entries, not four."""
    axes = [1 + wire for wire in wires]
    front = range(1, 1 + len(wires))
    moved = np.moveaxis(state, axes, front)
    product = matrix @ moved.reshape(len(state), matrix.shape[-1], -1)
    return np.moveaxis(product.reshape(len(state), -1, *moved.shape[2:]), front, axes)
