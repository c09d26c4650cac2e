"""Places several copies of a model on disjoint good patches of one chip.

See docs/reference/training.md.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.wiring import Wiring
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.model.model import Model
from hwqnn.placement.candidates import placements
from hwqnn.placement.layout import candidates, compile_model, free_qubits
from hwqnn.twin.rate import estimate_rate

MAX_COPIES = 32
# An automatic copy keeps at least this share of the best copy's signal, 1 − p̃.
KEPT_SIGNAL = 0.85
_OPTIONS, _TOUCHING_OPTIONS = 3, 8  # the quick estimate that lists them knows nothing of neighbours


def pack(
    model: Model,
    device: Device,
    copies: int | None = None,
    qubits: Sequence[int] | None = None,
    exclude: Collection[int] = (),
    gate_factor: int = 1,
) -> tuple[CompiledModel, ...]:
    """The best patch first, then the best of what is left; `copies=None` takes every good one.

    `qubits` pins the first copy and, unless `copies` says otherwise, makes it the only one.
    `gate_factor` leaves room under the device's gate limit for folding.

    Idle qubits keep the copies apart, unless more are asked for than fit that way. Copies then touch,
    and are chosen and simulated with the static ZZ between them.
    """
    best = compile_model(model, device, qubits, exclude)
    if not device.has_chip and copies not in (None, 1):
        raise InputError(f"execution.copies is {copies}, but {device.name} has no chip to pack. Use 1.")
    if not device.has_chip or copies == 1 or (qubits is not None and copies is None):
        return (best,)
    gates = gate_factor * sum(
        gate.name != "rz" or "rz" in device.profile.native_gates for gate in best.native.gates
    )
    room = min(MAX_COPIES, (device.profile.limits.max_gates or MAX_COPIES * gates) // max(1, gates) or 1)
    free = set(free_qubits(device, exclude))
    most = min(copies or room, room, len(free) // Wiring.of(model).wires)
    floor = KEPT_SIGNAL * _signal(best) if copies is None and most > 1 else 0.0
    packed = _fill(best, free, most, floor=floor, apart=True)
    if copies is not None and len(packed) < most:
        packed = max(packed, _fill(best, free, most, floor=0.0, apart=False), key=len)
    if copies is not None and len(packed) < copies:
        raise InputError(
            f"execution.copies is {copies}, but {device.name} has room for {len(packed)}. Lower it."
        )
    return together(packed)


def together(copies: Sequence[CompiledModel]) -> tuple[CompiledModel, ...]:
    """The copies, each knowing which of its neighbouring qubits the others use."""
    used = {qubit for copy in copies for qubit in copy.qubits}
    return tuple(_among(copy, used) for copy in copies)


def _fill(
    best: CompiledModel, free: set[int], most: int, *, floor: float, apart: bool
) -> list[CompiledModel]:
    """Add the best of what is left, again and again, while it has at least the signal `floor`."""
    if most == 1:
        return [best]
    model, device, wiring = best.model, best.device, Wiring.of(best.model)
    needs_swaps = not model.graph and not placements(wiring, device.calibration, free, 1)
    packed = [best]
    used: set[int] = set()
    while len(packed) < most:
        used.update(packed[-1].qubits)
        free = free - (_with_buffer(device, packed[-1].qubits) if apart else used)
        count = _OPTIONS if apart else _TOUCHING_OPTIONS
        options = (
            _routed(model, device, free) if needs_swaps else candidates(model, device, wiring, free, count)
        )
        if not options:
            break
        options = [_among(option, used) for option in options]
        signals = [_signal(option) for option in options]
        if max(signals) < floor:
            break
        packed.append(options[signals.index(max(signals))])
    return packed


def _among(copy: CompiledModel, used: set[int]) -> CompiledModel:
    return replace(copy, beside=tuple(sorted(used & _neighbours(copy.device, copy.qubits))))


def _routed(model: Model, device: Device, free: set[int]) -> list[CompiledModel]:
    """A patch for a model that needs swaps."""
    try:
        return [compile_model(model, device, exclude=set(device.calibration.qubit) - free)]
    except InputError:  # what is left of the chip is too small
        return []


def _signal(compiled: CompiledModel) -> float:
    return 1 - estimate_rate(compiled, samples=256).total


def _with_buffer(device: Device, qubits: Sequence[int]) -> set[int]:
    """The patch and its neighbours, which stay idle against crosstalk. In an ion trap all are neighbours.

    A dead qubit is no spacer: the qubits on either side of one on Kingston shifted each other by 0.04.
    """
    couplers, size = device.calibration.couplers, len(device.calibration.qubits)
    if len({frozenset(coupler.qubits) for coupler in couplers}) == size * (size - 1) // 2:
        return set(qubits)
    dead = {qubit.id for qubit in device.calibration.qubits if not qubit.usable}
    reached = set(qubits)
    while beyond := dead & _neighbours(device, reached):
        reached |= beyond
    return reached | _neighbours(device, reached)


def _neighbours(device: Device, qubits: Collection[int]) -> set[int]:
    own = set(qubits)
    return {
        qubit for c in device.calibration.couplers if not own.isdisjoint(c.qubits) for qubit in c.qubits
    } - own
