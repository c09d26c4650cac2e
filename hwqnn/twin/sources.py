"""Where a compiled model's error comes from."""

from dataclasses import replace
from math import inf, log
from typing import Any

from hwqnn.compiler.compiled import CompiledModel
from hwqnn.twin.rate import estimate_rate

# Each step removes one more kind of noise. Gate errors include the decay during the gate.
_REMOVED: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "readout": ({"misread_0": 0.0, "misread_1": 0.0}, {}),
    "idle decay": ({"t1_us": inf, "t2_us": inf}, {}),
    "two-qubit gates": ({}, {"error": 0.0}),
}


def error_sources(compiled: CompiledModel) -> dict[str, float]:
    """Each source's share of −ln(1 − p̃), largest first; empty for a device without a calibration."""
    calibration, decays = compiled.device.calibration, [_decay(compiled)]
    if not calibration.qubits or decays[0] <= 0:
        return {}
    for of_qubits, of_couplers in _REMOVED.values():
        calibration = replace(
            calibration,
            qubits=tuple(replace(q, **of_qubits) for q in calibration.qubits if q.id in compiled.qubits),
            couplers=tuple(
                replace(c, **of_couplers) for c in calibration.couplers if c.qubits[0] in compiled.qubits
            ),
        )
        decays.append(_decay(replace(compiled, device=replace(compiled.device, calibration=calibration))))
    parts = [max(0.0, before - after) for before, after in zip(decays, [*decays[1:], 0.0], strict=True)]
    shares = zip([*_REMOVED, "one-qubit gates"], (part / sum(parts) for part in parts), strict=True)
    return dict(sorted(shares, key=lambda share: -share[1]))


def _decay(compiled: CompiledModel) -> float:
    return -log(max(1e-300, 1 - estimate_rate(compiled, samples=512).total))
