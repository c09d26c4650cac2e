"""Compiles a model onto the qubits that give it the lowest rate.

See docs/reference/noise.md.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.synthesis import synthesize
from hwqnn.compiler.wiring import Wiring, qiskit_placement, route
from hwqnn.devices.catalog import offline_device
from hwqnn.devices.device import Device
from hwqnn.errors import InputError
from hwqnn.model.model import Model
from hwqnn.placement.candidates import placements
from hwqnn.twin.rate import SAMPLES, estimate_rate

_CANDIDATES = 24
# Up to here the search of placements is all but complete. Beyond, Qiskit's choice competes too.
_SEARCHED_WIRES = 6
_SCREENING_SAMPLES = 256


def compile_model(
    model: Model, device: Device | str, qubits: Sequence[int] | None = None, exclude: Collection[int] = ()
) -> CompiledModel:
    """Compile a model once, to native gates on the working qubits that give it the lowest rate p̃.

    Args:
        model: The model. Its gate angles stay free, so the result serves all weights and rows.
        device: From `load_device`, or the name of an offline device.
        qubits: The vendor's label for each of the model's qubits, in order, to pin the layout.
        exclude: Qubits to keep off.

    Returns:
        The model with its device and its native circuit, for `Twin` and `estimate_rate`.

    Example:
        >>> import hwqnn
        >>> model = hwqnn.Model.reuploading(qubits=2, layers=1, features=2)
        >>> hwqnn.compile_model(model, "fake_manila", qubits=[3, 4]).qubits
        (3, 4)
    """
    device, wiring = offline_device(device) if isinstance(device, str) else device, Wiring.of(model)
    if not device.has_chip:
        return CompiledModel(model, device, wiring.circuit)
    free = free_qubits(device, exclude)
    _check_room(model, device, free)
    if qubits is not None:
        check_pinned(model.qubits, device, qubits, free)
        start = [qubits[qubit] for qubit in wiring.circuit.qubits]
        return _placed(model, device, route(wiring, device.calibration, sorted(qubits), start))
    if model.graph and model.graph.chip == device.calibration.name:
        start = [model.graph.qubits[qubit] for qubit in wiring.circuit.qubits]
        if set(start) <= set(free):
            with suppress(InputError):  # swaps go round a coupler that has died, unless it cut the chip
                return _placed(model, device, route(wiring, device.calibration, free, start))
    small = wiring.wires <= _SEARCHED_WIRES
    count = _CANDIDATES if small else 3
    found = candidates(model, device, wiring, free, count)
    if small and found:
        return ranked(ranked(found)[:4], SAMPLES)[0]
    routed = _qiskit_wiring(wiring, device, free)
    return ranked(
        [*(found or candidates(model, device, routed, free, count)), _placed(model, device, routed)]
    )[0]


def free_qubits(device: Device, exclude: Collection[int]) -> list[int]:
    calibration = device.calibration
    if unknown := set(exclude) - set(calibration.qubit):
        raise InputError(f"execution.exclude names qubit {min(unknown)}, which {device.name} does not have.")
    return [qubit.id for qubit in calibration.qubits if qubit.usable and qubit.id not in exclude]


def _check_room(model: Model, device: Device, free: Collection[int]) -> None:
    if model.graph and model.qubits > len(free):
        raise InputError(
            f"The model is a lattice on {model.qubits} qubits of {model.graph.chip}, and {device.name} has "
            f"{len(free)} usable qubits. Wait for a better calibration, or train a lattice on this one."
        )
    if model.qubits > len(free):
        raise InputError(
            f"model.qubits is {model.qubits}, but {device.name} has {len(free)} usable qubits. "
            "Lower it, or choose a larger device."
        )


def candidates(
    model: Model, device: Device, wiring: Wiring, free: Collection[int], count: int
) -> list[CompiledModel]:
    found = placements(wiring, device.calibration, free, count)
    return [CompiledModel(model, device, synthesize(wiring, device, qubits)) for qubits in found]


def ranked(options: Iterable[CompiledModel], samples: int = _SCREENING_SAMPLES) -> list[CompiledModel]:
    """Lowest rate first. All are rated at the same random angles, so few samples tell them apart."""
    return sorted(options, key=lambda compiled: estimate_rate(compiled, samples=samples).total)


def _qiskit_wiring(wiring: Wiring, device: Device, free: Sequence[int]) -> Wiring:
    return route(wiring, device.calibration, free, qiskit_placement(wiring, device.calibration, free))


def _placed(model: Model, device: Device, routed: Wiring) -> CompiledModel:
    return CompiledModel(model, device, synthesize(routed, device, routed.circuit.qubits))


def check_pinned(count: int, device: Device, qubits: Sequence[int], free: Collection[int]) -> None:
    if len(qubits) != count or len(set(qubits)) != count:
        raise InputError(f"execution.qubits is {list(qubits)}; expected {count} different qubits.")
    for qubit in qubits:
        if qubit not in free:
            cause = "is dead or excluded" if qubit in device.calibration.qubit else "does not exist"
            raise InputError(f"execution.qubits names qubit {qubit}, which {cause} on {device.name}.")
