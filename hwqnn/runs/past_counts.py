"""Learns a device's noise from circuits that were compiled and measured elsewhere."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from numbers import Integral

import numpy as np
from qiskit import QuantumCircuit

from hwqnn.arrays import Ints
from hwqnn.devices.device import Device
from hwqnn.devices.readers.download import Unusable
from hwqnn.display import plural
from hwqnn.errors import InputError
from hwqnn.report.progress import progress
from hwqnn.twin.fit import fit_noise
from hwqnn.twin.outcomes import Outcomes
from hwqnn.twin.probabilities import DeadPart, read_native

log = logging.getLogger("hwqnn")


def learn_noise(
    device: Device,
    circuits: Sequence[QuantumCircuit],
    counts: Sequence[Mapping[str, int]],
    *,
    date: datetime | None = None,
) -> Device:
    """Learn what a device does beyond its calibration, from counts that it gave.

    The result is the posterior of the noise, given each bit and the correlations between bits. Many circuits
    of few shots teach more than few of many. They may be wide if they are shallow, as for `noisy_marginals`.
    One that is too wide, or runs on a dead part, is left out with a warning.

    Args:
        device: From `load_device`, with a calibration from about the time of the counts. One that has
            learned before goes on learning.
        circuits: As they ran: in the device's gates, with the vendor's labels as qubit indices.
        counts: For each circuit, Qiskit's counts by bit string, with classical bit 0 last.
        date: When they ran; now, if left out. An older fit in `device` counts for less by then.

    Returns:
        The device with the learned `noise`, for `Twin`, `noisy_marginals` and the rest.

    Example:
        >>> import hwqnn
        >>> from qiskit import QuantumCircuit
        >>> circuit = QuantumCircuit(1, 1)
        >>> _ = circuit.x(0), circuit.measure(0, 0)
        >>> learned = hwqnn.learn_noise(hwqnn.load_device("fake_manila"), [circuit], [{"1": 8000, "0": 2000}])
        >>> hwqnn.noisy_marginals(circuit, learned).round(2)
        array([0.8])
    """
    if isinstance(circuits, QuantumCircuit) or isinstance(counts, Mapping):
        raise InputError("circuits and counts are lists. Put a single circuit, and its counts, in brackets.")
    if len(circuits) != len(counts) or not len(counts):
        raise InputError(
            f"There are {len(circuits)} circuits and {len(counts)} counts; expected one for each."
        )
    when = date.replace(tzinfo=date.tzinfo or UTC) if date else datetime.now(UTC)
    learned, left_out = fit_counts(device, circuits, counts, when, leaving_out=DeadPart)
    for cause, count in left_out.items():
        log.warning("Left out %s: %s.", plural(count, "circuit"), cause)
    return learned


def fit_counts(
    device: Device,
    circuits: Sequence[QuantumCircuit],
    counts: Sequence[Mapping[str, int]],
    date: datetime,
    *,
    leaving_out: type[InputError],
) -> tuple[Device, Counter[str]]:
    """The learned device, and how many circuits were left out for each cause. `Unusable` if all were.

    A circuit that raises `leaving_out` as it is read is left out, and any other error is raised.
    """
    measurements = []
    left_out: Counter[str] = Counter()
    with progress("Learning the noise") as advance:
        for index, (circuit, outcomes) in enumerate(zip(circuits, counts, strict=True)):
            advance(index, len(circuits), "reading the circuits")
            try:
                native, places, bits = read_native(circuit, device)
                table, shots = _table(outcomes, bits)
            except leaving_out as error:
                left_out[_cause(str(error))] += 1
            except InputError as error:
                raise InputError(f"Circuit {index}: {error}") from None
            else:
                measurements.append(Outcomes(native, table[:, places], shots))
        fit = fit_noise(device, measurements, date=date, advance=advance)
    left_out.update({_cause(cause): count for cause, count in fit.left_out.items()})
    if left_out.total() == len(circuits):
        raise Unusable(f"There is no circuit to learn from: {'; '.join(left_out):.500}.")
    return fit.device, left_out


def _cause(message: str) -> str:
    """Its first sentence, as a clause. The rest is advice, too late for a circuit that has run."""
    sentence = message.partition(". ")[0].rstrip(".")
    return sentence[:1].lower() + sentence[1:]


def _table(counts: Mapping[str, int], bits: int) -> tuple[np.ndarray, Ints]:
    """Each outcome's classical bits, bit 0 first, and its shots."""
    if not isinstance(counts, Mapping):
        raise InputError(
            f"Its counts are a {type(counts).__name__}; expected a mapping such as {{'01': 12}}."
        )
    strings = [str(outcome).replace(" ", "") for outcome in counts]  # Qiskit sets registers apart
    for string, count in zip(strings, counts.values(), strict=True):
        if len(string) != bits or string.strip("01"):
            raise InputError(f"Its counts have the outcome {string!r:.40}; expected a string of {bits} bits.")
        if not isinstance(count, Integral) or not 0 <= count < 1e15:
            raise InputError(f"Its count of {string!r:.40} is {count!r:.20}; expected a number of shots.")
    shots = np.array(list(counts.values()), dtype=np.int64)
    if not shots.any():
        raise InputError("Its counts hold no shots.")
    table = np.frombuffer("".join(strings).encode(), np.uint8).reshape(-1, bits) == ord("1")
    return table[:, ::-1], shots
