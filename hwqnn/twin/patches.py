"""Splits the fit of a whole chip into patches, since its time grows as the cube of the terms that are tied.

Each response then fits the terms of its own patch, and takes the others as their patches estimate them.
"""

from collections import deque
from collections.abc import Mapping, Sequence

from hwqnn.devices.belief import Term
from hwqnn.devices.calibration import Calibration
from hwqnn.twin.posterior import grouped
from hwqnn.twin.responses import Exact, Response

MOST_TIED_TERMS = 500  # some 40 qubits; the learned file grows as their square
PATCH_QUBITS = 16


def untie(responses: Sequence[Response], calibration: Calibration, estimates: Mapping[Term, float]) -> None:
    """Where too many terms are tied together, hold those outside each response's patch at the `estimates`."""
    for tied, _ in grouped(responses, ()):
        if len({term for response in tied for term in response.terms}) <= MOST_TIED_TERMS:
            continue
        patch = _patches(calibration)
        for response in tied:
            if isinstance(response, Exact):
                measured = response.measured.circuit.measured_qubits
                # A window for a pair may straddle two patches, and such windows would chain them all.
                own = {patch[qubit] for qubit in (measured if len(measured) > 2 else measured[:1])}
                free = [t for t in response.terms if patch[t.qubits[0]] in own]
                response.hold(free, estimates)


def _patches(calibration: Calibration) -> dict[int, int]:
    """For each qubit, the first of its patch. They depend on the chip alone, so a later fit has the same."""
    neighbours: dict[int, list[int]] = {qubit.id: [] for qubit in calibration.qubits}
    for a, b in sorted(coupler.qubits for coupler in calibration.couplers):
        neighbours[a].append(b)
        neighbours[b].append(a)
    patch: dict[int, int] = {}
    for first in sorted(neighbours):
        waiting, size = deque([first]), 0
        while waiting and size < PATCH_QUBITS:
            qubit = waiting.popleft()
            if qubit not in patch:
                patch[qubit] = first
                size += 1
                waiting.extend(neighbours[qubit])
    return patch
