"""Work as IBM's sampler takes it, one circuit with a table of angles, and its bits as counts."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from hwqnn.arrays import Floats
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import CloudSpec, Work
from hwqnn.compiler.native import NativeCircuit, side_by_side

LONGEST_JOB_SECONDS = 3 * 3600


def sampler_pub(work: Work, width: int) -> tuple[QuantumCircuit, Floats, int]:
    circuit, offsets = _template(work.copies, width)
    table = np.tile(offsets, (len(work.angles), 1))
    table[:, : work.angles[0].size] += work.angles.reshape(len(table), -1)
    return circuit, table, int(work.shots)


def sampler_options(spec: CloudSpec, tag: str, shots: int, max_seconds: float | None) -> dict[str, Any]:
    options: dict[str, Any] = {"environment": {"job_tags": ["hwqnn", mode_tag(spec.mode), tag]}}
    if max_seconds is not None:
        # To the client, a limit of 0 means none.
        options["max_execution_time"] = max(min(int(max_seconds), LONGEST_JOB_SECONDS), 1)
    if spec.twirl_gates or spec.twirl_readout:
        # The client rounds shots up to fill its randomizations, so choose a number that divides them.
        twirls = max(count for count in range(1, spec.twirls + 1) if shots % count == 0)
        options["twirling"] = {
            "enable_gates": spec.twirl_gates,
            "enable_measure": spec.twirl_readout,
            "num_randomizations": twirls,
            "shots_per_randomization": shots // twirls,
        }
    if spec.dynamical_decoupling:
        options["dynamical_decoupling"] = {
            "enable": True,
            "sequence_type": spec.dynamical_decoupling,
            "skip_reset_qubits": True,  # or else every unused qubit of the chip is pulsed
        }
    return options


def mode_tag(mode: str) -> str:
    """Tells how a job is billed, even to a process that was started in another mode."""
    return f"hwqnn-{mode}"


def read_counts(result: Any, work: Work) -> Counts:
    bits = result[0].data.c.to_bool_array(order="little")
    return Counts.from_bits(list(bits), len(work.copies), len(work.copies[0].readout))


@lru_cache(maxsize=8)
def _template(copies: tuple[NativeCircuit, ...], width: int) -> tuple[QuantumCircuit, Floats]:
    """The circuit with bare parameters, and the offsets that go into the table instead of expressions."""
    slots = copies[0].slots
    offsets = np.zeros((len(copies), slots))
    bare = []
    for index, copy in enumerate(copies):
        for gate in copy.gates:
            if gate.slot is not None:
                offsets[index, gate.slot] = gate.offset or 0.0
        gates = tuple(gate if gate.slot is None else gate._replace(offset=0.0) for gate in copy.gates)
        bare.append(replace(copy, gates=gates))
    angles = list(ParameterVector("a", max(offsets.size, 1)))
    circuit = side_by_side(bare, [angles[i * slots : (i + 1) * slots] for i in range(len(copies))], width)
    if slots:
        return circuit, offsets.ravel()
    # A circuit without parameters would run once, whatever the number of rows.
    idle = QuantumCircuit(width)
    idle.rz(angles[0], copies[0].qubits[0])
    return circuit.compose(idle, front=True), np.zeros(1)
