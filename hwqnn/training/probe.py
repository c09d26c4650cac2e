"""The angles at which a probe measures a device's noise.

See docs/reference/training.md.
"""

from dataclasses import dataclass

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.wiring import Wiring
from hwqnn.twin.choice import is_simulable
from hwqnn.twin.engines.paths import sample_paths
from hwqnn.twin.rate import random_angles
from hwqnn.twin.twin import Twin

_ROWS, _FEWEST_ROWS = 64, 16
_ROW_SHOTS = 1600  # a device whose least shots a row would pass this in all gets fewer rows
_TRIED = 4096
# Wider than this, random angles all give outputs near 1/2, and only Clifford angles reach the ends.
_MAX_RANDOM_QUBITS = 8
_MOST_AIMED_READOUTS = 8  # each takes rows of its own, so the probe of a whole chip aims at no more
_TRIED_AMONG_MANY = 256  # fewer paths than `_TRIED`, since the circuit is large
_LEAST_SPREAD = 0.05  # of outputs that show a contraction within a probe's shots


@dataclass(frozen=True, eq=False)
class ProbeDesign:
    """Rows of gate angles, of shape (rows, slots), and how they were found."""

    angles: Floats
    method: str

    @property
    def rows(self) -> int:
        return len(self.angles)


def design_probe(compiled: CompiledModel, rows: Floats, seed: int) -> ProbeDesign | None:
    """None when no angles with known, distinct outputs can be found.

    Rows whose ideal outputs are near 0 and 1 show the contraction. An error in an angle lowers those too,
    but moves a random row in proportion to its slope, so the random rows tell the two apart.
    """
    model = compiled.model
    rng = generator(seed, "probe")
    count = int(np.clip(_ROW_SHOTS // compiled.device.profile.limits.min_shots, _FEWEST_ROWS, _ROWS))
    if len(model.readout) > _MOST_AIMED_READOUTS:
        return _for_many_readouts(compiled, rows, count, rng)
    each_end = max(3, count // 4 // len(model.readout))
    wide = len(compiled.qubits) > _MAX_RANDOM_QUBITS
    if wide:
        logical = Wiring.of(model).circuit
        paths = [sample_paths(logical, None, wire, _TRIED, rng) for wire in logical.readout]
        tried = [(path.angles, path.outputs) for path in paths if path.outputs is not None]
    else:
        angles = random_angles(model, rows, _TRIED, rng)
        tried = [(angles, outputs) for outputs in Twin(compiled, rate=0.0).bits.at(angles).T]
    if len(tried) < len(model.readout):
        return None
    tables = []
    for angles, outputs in tried:
        ends = np.roll(np.argsort(outputs + 1e-9 * rng.random(_TRIED)), each_end)[: 2 * each_end]
        if outputs[ends].std() < _LEAST_SPREAD:
            return None
        tables.append(angles[ends])
    if wide:
        return ProbeDesign(np.concatenate(tables), "Clifford angles")
    tables.append(random_angles(model, rows, count // 2, rng))
    return ProbeDesign(np.concatenate(tables), "extreme and random angles")


def _for_many_readouts(
    compiled: CompiledModel, rows: Floats, count: int, rng: np.random.Generator
) -> ProbeDesign | None:
    """Random rows serve all read-outs of a shallow circuit at once. A deep one gets Clifford rows."""
    if is_simulable(compiled):
        angles = random_angles(compiled.model, rows, count, rng)
        if np.median(Twin(compiled, rate=0.0).bits.at(angles).std(axis=0)) >= _LEAST_SPREAD:
            return ProbeDesign(angles, "random angles")
    logical, tables = Wiring.of(compiled.model).circuit, []
    for wire in rng.choice(logical.readout, _MOST_AIMED_READOUTS, replace=False):
        paths = sample_paths(logical, None, wire, _TRIED_AMONG_MANY, rng)
        for end in (0, 1) if paths.outputs is not None else ():
            tables.append(paths.angles[paths.outputs == end][: count // (2 * _MOST_AIMED_READOUTS)])
    return ProbeDesign(np.concatenate(tables), "Clifford angles") if tables else None
