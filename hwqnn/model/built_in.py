"""The papers' models, by the names of their encoding and ansatz."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hwqnn.arrays import generator
from hwqnn.errors import InputError
from hwqnn.model import blocks as encodings
from hwqnn.model.blocks import ANSATZE
from hwqnn.model.lattice import Graph
from hwqnn.model.layers import Encoding, check_size, repeated, stack
from hwqnn.model.model import Model
from hwqnn.model.transforms import Amplitudes, Bits, Projection, Transform

DEFAULT_QUBITS = 4


@lru_cache(maxsize=4)  # a sweep asks for the same model for each seed
def build_model(
    encoding: str,
    ansatz: str,
    qubits: int | None,
    layers: int,
    features: int,
    readouts: int,
    scaled: bool | None,
) -> Model:
    """The model that a `ModelSpec` describes. None leaves `qubits` or `scaled` to be decided here."""
    check_size(features)
    qubits = _qubits(encoding, qubits, features, readouts)
    reupload = encoding == "reuploading"
    if scaled is None:  # one qubit has too few frequencies to do without scales
        scaled = reupload and (readouts > 1 or qubits == 1)
    if encoding == "linear":
        circuit, turns = repeated(qubits, layers + 1, ANSATZE[ansatz])
        return Model(circuit, (), turns, tuple(range(readouts)), layers + 1, mixed_features=features)
    upload: Encoding = encodings.angle
    transform: Transform | None = None
    inputs = features
    depth = None
    if encoding == "kernel":
        upload = encodings.kernel
        if ansatz == "hardware-efficient":  # an RY and each CX in a block; H, RY and CRY in a repeat
            depth = qubits * layers + 3 * encodings.KERNEL_REPEATS
    elif encoding == "amplitude":
        transform = Amplitudes(features)
        upload = encodings.amplitude
        inputs = 2**transform.qubits - 1
    elif encoding == "basis":
        transform = Bits(features)
    elif encoding == "projection":
        transform = _random_projection(features, qubits)
        inputs = qubits
    built = stack(qubits, layers, inputs, upload, ANSATZE[ansatz], reupload, scaled)
    return Model(**built._asdict(), readout=tuple(range(readouts)), transform=transform, stated_depth=depth)


@lru_cache(maxsize=4)
def build_lattice(
    graph: Graph, encoding: str, layers: int, features: int, readouts: int, scaled: bool | None
) -> Model:
    """A lattice that is read on its first `readouts` qubits."""
    qubits = _qubits(encoding, len(graph.qubits), features, readouts)
    model = Model.lattice(graph, layers, features, encoding, input_scaling=scaled is not False)
    return model if readouts == qubits else replace(model, readout=tuple(range(readouts)))


def _qubits(encoding: str, asked: int | None, features: int, readouts: int) -> int:
    needed = {"kernel": features, "basis": features, "amplitude": Amplitudes(features).qubits}.get(encoding)
    if asked is None and encoding == "linear":
        return max(DEFAULT_QUBITS, readouts)
    if asked is None:
        return max(needed or min(features, DEFAULT_QUBITS), readouts)
    if asked < (needed or 1):
        raise InputError(
            f"model.qubits is {asked}, but the {encoding} encoding of {features} features needs {needed}. "
            "Raise it, or lower data.features."
        )
    if asked < readouts:
        raise InputError(
            f"model.qubits is {asked}, but the labels need {readouts} read-out qubits. Raise it."
        )
    return asked


def _random_projection(features: int, qubits: int) -> Projection:
    """Gaussian directions of unit length, which leave an angle about as wide as one feature."""
    matrix = generator(0, "projection").normal(size=(features, qubits))
    return Projection(tuple(map(tuple, (matrix / np.linalg.norm(matrix, axis=0)).tolist())))
