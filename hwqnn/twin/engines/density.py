"""The exact noisy engine: a density matrix in the Pauli basis."""

from copy import copy
from functools import cached_property

import numpy as np

from hwqnn.arrays import Floats, Ints
from hwqnn.errors import InputError
from hwqnn.model.readout import Subsets
from hwqnn.twin.engines import density_kernel as kernel
from hwqnn.twin.engines.engine import StateEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.schedule import BLOCK, TRACE, Tape, forward_tape, gradient_tape, schedule, work
from hwqnn.twin.engines.tangents import tangents
from hwqnn.twin.engines.transfer import ABSENT

MAX_WIDTH = 11
_CHUNK_NUMBERS = 1 << 22


class DensityEngine(StateEngine):
    terms_per_slot = 2

    def __init__(self, fused: Fused) -> None:
        self.fused = fused
        self._readout, self._slots = fused.circuit.readout, fused.circuit.slots
        self._operations = schedule([block.wires for block in fused.blocks], self._readout)
        self.width = max(len(operation.live) for operation in self._operations)
        self.work = work(self._operations) + 60 * self._slots

    @cached_property
    def picks(self) -> Ints:  # type: ignore[override]
        if self.width > MAX_WIDTH:
            raise InputError(
                f"Simulating this circuit's noise exactly needs {self.width} qubits at once; "
                f"the limit is {MAX_WIDTH}. Use fewer qubits or layers."
            )
        final = [wire for wire in self._operations[-1].live if wire in self._readout]
        return np.array([3 * 4 ** final.index(wire) for wire in self._readout])

    def under(self, constants: Floats) -> "DensityEngine":
        """The same circuit on other devices, each a row of `Fused.constants`."""
        _ = self._tables, self._tapes  # built first, so that they are shared
        engine = copy(self)
        engine._constants = constants
        return engine

    def noise_slopes(self, angles: Floats, values: Floats, subsets: Subsets) -> tuple[Floats, Floats, Floats]:
        """The outputs (rows, subsets), and their derivatives by the angles and by the noise.

        One backward pass gives an output's derivative by each of the fused circuit's constants.

        Args:
            angles: (rows, slots).
            values: One device, as a row of `Fused.values`.
            subsets: As for `outputs`.
        """
        (table, *rest), picks = self._tables, self._picked(subsets)
        constants, slopes = tangents(self.fused, values)
        engine = self.under(constants[None])
        engine._tables = (table.copy(), *rest)  # type: ignore[assignment]
        engine._tables[0][:, [kernel.TRAINED_A, kernel.TRAINED_B]] = 1  # every run has noise to learn
        by_angles, derivatives = 2 * self._slots, 2 * self._slots + len(constants)
        size, parts = max(4, _CHUNK_NUMBERS // (derivatives * len(picks))), []
        for start in range(0, len(angles), size):
            outputs, terms = engine._run(angles[start : start + size], None, picks, derivatives)
            by_noise = terms.reshape(outputs.size, -1)[:, by_angles:] @ slopes.T
            parts.append((outputs, terms[..., :by_angles:2].copy(), by_noise.reshape(*outputs.shape, -1)))
        outputs, by_angle, by_noise = (np.concatenate(part) for part in zip(*parts, strict=True))
        return outputs, by_angle, by_noise

    @cached_property
    def _constants(self) -> Floats:
        return self.fused.constants(self.fused.values)

    @cached_property
    def _tables(self) -> tuple[Ints, Floats, Ints, Ints]:
        blocks, runs = self.fused.blocks, self.fused.runs
        cliffords = np.array([block.clifford for block in blocks])
        targets = np.abs(cliffords).argmax(axis=1)
        table = np.zeros((len(self._operations), kernel.TARGETS + 16), dtype=np.int64)
        for row, (kind, subject, live) in zip(table, self._operations, strict=True):
            row[: kernel.STRIDE_A] = kind, 4 ** len(live)
            if kind == TRACE:
                row[kernel.STRIDE_A] = 4 ** live.index(subject)
            elif kind == BLOCK:
                wires, (first, second), _, coupling = blocks[subject]
                row[kernel.STRIDE_A : kernel.RUN] = [4 ** live.index(wire) for wire in wires]
                row[kernel.RUN : kernel.TURNED] = 2 * subject, len(first.slots), len(second.slots)
                row[kernel.TURNED] = coupling.column != ABSENT
        own = targets[table[:, kernel.RUN] // 2]
        a, b = table[:, kernel.STRIDE_A, None], table[:, kernel.STRIDE_B, None]
        table[:, kernel.TARGETS :] = kernel.address(own // 4 * a + own % 4 * b)
        slots = np.array([slot for run in runs for slot in (-1, *run.slots)])
        return table, cliffords.sum(axis=1), slots, np.cumsum([0, *(len(run.stretches) for run in runs)])

    @cached_property
    def _tapes(self) -> dict[bool, Tape]:
        sizes = [4 ** len(operation.live) for operation in self._operations] + [4 ** len(self._readout)]
        sizes = [kernel.address(size) for size in sizes]
        return {False: forward_tape(sizes), True: gradient_tape(sizes)}

    def _registers(self, differentiate: bool) -> int:
        ahead = kernel.scratch_registers(len(self.fused.blocks), self._slots, self._constants.shape[1])
        return ahead + self._tapes[differentiate].registers

    def _simulate(
        self, members: Ints, picks: Ints, angles: Floats, outputs: Floats, terms: Floats, memory: Floats
    ) -> None:
        steps, forward_steps, _ = self._tapes[terms.shape[1] > 0]
        kernel.simulate(
            *self._tables,
            steps,
            forward_steps,
            self._constants,
            members,
            picks,
            angles,
            outputs,
            terms,
            memory,
        )
