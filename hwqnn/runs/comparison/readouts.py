"""Each measured qubit's rate and error in a run that reads many, for a map of the chip."""

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.execution.journal.journal import Journal
from hwqnn.records.result import ReadoutCheck
from hwqnn.runs.learning import trusted_keys
from hwqnn.runs.training import DeviceTraining

FEWEST_MAPPED = 5  # fewer read-outs make no pattern on a chip
_MOST_ROWS = 256  # they give an RMS error to about a twentieth


def checked_readouts(training: DeviceTraining, journal: Journal) -> list[ReadoutCheck]:
    """Of the best copy that is in use."""
    experiment, known = training.experiment, training.known
    copy = known.copies[0]
    qubits = experiment.placement.circuit(copy).measured_qubits
    if len(qubits) < FEWEST_MAPPED or not experiment.device.has_chip:
        return []
    calibrated = experiment.calibrated.rates[copy].by_readout
    probed = known.rates()[copy].by_readout if known.probes else None
    errors = _errors(training, journal, copy)
    return [
        ReadoutCheck(
            qubit=qubit,
            calibrated=calibrated[index][0],
            probed=probed[index][0] if probed else None,
            error=None if errors is None else errors[index],
        )
        for index, qubit in enumerate(qubits)
    ]


def _errors(training: DeviceTraining, journal: Journal, copy: int) -> Floats | None:
    """The RMS distance of each P(1) from the noiseless one, less shot noise, in the last measurement."""
    placement, corrections = training.experiment.placement, training.known.corrections
    if not placement.simulable:
        return None
    circuit = placement.circuit(copy)
    for key in reversed(trusted_keys(journal)):
        work = journal.work(key)
        if not key.startswith("probe") and circuit in work.copies and work.shots > 1:
            break
    else:
        return None
    column = work.copies.index(circuit)
    rows = slice(None, None, -(-len(work.angles) // _MOST_ROWS))
    counts = journal.counts(key, work).take(rows)
    shots = counts.shots[:, None]
    measured = counts.ones[:, column] / shots
    angles = work.angles[rows, column] + (0.0 if corrections is None else corrections[copy])
    ideal = placement.ideal
    if ideal.model.observables:
        ideal = ideal.parities(tuple(1 << index for index in range(len(circuit.readout))))
    squares = (measured - ideal.at(angles)) ** 2 - measured * (1 - measured) / np.maximum(shots - 1, 1)
    return np.sqrt(squares.mean(axis=0).clip(0))
