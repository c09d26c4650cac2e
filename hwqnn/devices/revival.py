"""Parts that a calibration calls dead, or leaves out, and on which circuits ran all the same.

A vendor marks a part dead when its benchmark fails or is skipped, and often goes on running gates there.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from hwqnn.devices.calibration import SYMMETRIC_GATES, Calibration, Coupler, Qubit, main_gate, part_name
from hwqnn.devices.repair import DEAD_ERROR

# A gate's name, and the vendor's labels of its qubits.
Use = tuple[str, tuple[int, ...]]
# One circuit cannot tell a part that has no figures from the parts around it, and would blur theirs.
FEWEST_CIRCUITS = 2
POOR_SHARE = 0.9  # such a part starts out worse than this share of the working ones


def revived(calibration: Calibration, circuits: Sequence[Collection[Use]]) -> Calibration:
    """With the parts working on which enough of the circuits ran, or all. Each is added to `repairs`."""
    least = min(FEWEST_CIRCUITS, len(circuits))
    on_qubit = Counter(qubit for uses in circuits for qubit in {q for _, on in uses for q in on})
    on_pair = Counter(pair for uses in circuits for pair in _pairs(calibration, uses))
    working = [coupler for coupler in calibration.couplers if coupler.usable]
    if not working:
        return calibration

    qubits, couplers = dict(calibration.qubit), {c.qubits: c for c in calibration.couplers}
    parts: list[tuple[int, ...]] = []
    for qubit in calibration.qubits:
        if not qubit.usable and on_qubit[qubit.id] >= least:
            qubits[qubit.id] = _poor_qubit(qubit, calibration)
            parts.append((qubit.id,))
    poor_error = _poor([coupler.error for coupler in working])
    gate_ns = median(coupler.gate_ns for coupler in working)
    for pair, count in sorted(on_pair.items()):
        joins_working = all(label in qubits and qubits[label].usable for label in pair)
        if count >= least and joins_working and pair not in calibration.coupler:
            known = couplers.get(pair, Coupler(pair, str(main_gate(working)), 1.0, gate_ns))
            error = known.error if known.error < DEAD_ERROR else poor_error
            couplers[pair] = replace(known, error=error, usable=True)
            parts.append(pair)
    if not parts:
        return calibration
    repairs = [
        f"{part_name(*part)}: dead in the calibration, but circuits ran on it; taken to work, poorly."
        for part in parts
    ]
    return replace(
        calibration,
        qubits=tuple(qubits.values()),
        couplers=tuple(couplers.values()),
        repairs=(*calibration.repairs, *repairs),
    )


def _pairs(calibration: Calibration, uses: Collection[Use]) -> set[tuple[int, int]]:
    """Those on which the chip's own entangler ran, as a calibration lists them."""
    gate = main_gate(calibration.couplers)
    pairs = {(on[0], on[1]) for name, on in uses if name == gate and len(on) == 2}
    return {(min(pair), max(pair)) for pair in pairs} if gate in SYMMETRIC_GATES else pairs


def _poor_qubit(qubit: Qubit, calibration: Calibration) -> Qubit:
    working = [other for other in calibration.qubits if other.usable]
    if qubit.gate_error >= DEAD_ERROR:
        qubit = replace(qubit, gate_error=_poor([other.gate_error for other in working]))
    if qubit.readout_error >= DEAD_ERROR:
        misread = _poor([other.readout_error for other in working])
        qubit = replace(qubit, misread_0=misread, misread_1=misread)
    return replace(qubit, usable=True)


def _poor(errors: list[float]) -> float:
    return float(np.quantile(errors, POOR_SHARE))
