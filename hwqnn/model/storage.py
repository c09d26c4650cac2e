"""A model as a JSON document, with its circuit as QPY in base64."""

import base64
import io
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, TypeAdapter
from qiskit import qpy
from qiskit.circuit import Parameter
from qiskit.exceptions import QiskitError

from hwqnn.errors import InputError
from hwqnn.migrations import VERSIONS, upgraded
from hwqnn.model.circuit_file import from_qpy
from hwqnn.model.formulas import Formulas
from hwqnn.model.head import ClassProbabilities, Expectations, Head, LabelStates, LinearHead, NoHead
from hwqnn.model.lattice import Graph
from hwqnn.model.model import Model
from hwqnn.model.readout import Readout, Terms
from hwqnn.model.transforms import Amplitudes, Bits, Projection, Transform
from hwqnn.spec import Spec
from hwqnn.storage import damaged

_SOURCE = "The stored model"
_MAX_FEATURES = 1_000_000
_TRANSFORMS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (Amplitudes, Bits, Projection, Formulas)
}
_HEADS: dict[str, Any] = {
    "linear": LinearHead,
    "label states": LabelStates,
    "expectations": Expectations,
    "class probabilities": ClassProbabilities,
}


class _Stored(Spec):
    version: int
    inputs: tuple[str, ...]
    weights: tuple[str, ...]
    readout: tuple[int, ...]
    uploads: PositiveInt
    scale_weights: tuple[int, ...]
    transform: dict[str, Any] | None
    depth: PositiveInt | None
    qpy: str
    mixed_features: NonNegativeInt = 0
    head: dict[str, Any] | None = None
    observables: tuple[Terms, ...] | None = None
    probabilities: tuple[int, ...] = ()
    graph: Graph | None = None


def to_document(model: Model) -> dict[str, Any]:
    """Plain JSON data that holds the whole model."""
    transform = model.transform
    stream = io.BytesIO()
    # The oldest QPY that this Qiskit writes, so that an older one can read it.
    qpy.dump(model.circuit, stream, version=qpy.QPY_COMPATIBILITY_VERSION)
    return {
        "version": VERSIONS["circuit"],
        "inputs": [parameter.name for parameter in model.input_parameters],
        "weights": [parameter.name for parameter in model.weight_parameters],
        "readout": [int(qubit) for qubit in model.readout],
        "uploads": model.uploads,
        "scale_weights": list(model.scale_weights),
        "transform": transform and {"kind": type(transform).__name__.lower(), **asdict(transform)},
        "depth": model.stated_depth,
        "mixed_features": model.mixed_features,
        "head": head_document(model.head),
        "observables": model.observables and model.observables.document(),
        "probabilities": list(model.observables.probabilities) if model.observables else [],
        "graph": model.graph and TypeAdapter(Graph).dump_python(model.graph, mode="json"),
        "qpy": base64.b64encode(stream.getvalue()).decode(),
    }


def head_document(head: Head) -> dict[str, Any] | None:
    return next(({"kind": name, **asdict(head)} for name, kind in _HEADS.items() if type(head) is kind), None)


def from_document(document: dict[str, Any]) -> Model:
    """The model that `to_document` stored. A document that was edited or damaged is an `InputError`."""
    current = upgraded("circuit", document, _SOURCE)
    try:
        stored = _Stored.parse(current)
        circuit = from_qpy(base64.b64decode(stored.qpy, validate=True), "its circuit")
        used = {parameter.name: parameter for parameter in circuit.parameters}
        if not all(0 <= index < len(stored.weights) for index in stored.scale_weights):
            raise InputError("scale_weights names a weight that the model lacks")
        return Model(
            circuit,
            tuple(used[name] if name in used else Parameter(name) for name in stored.inputs),
            tuple(used[name] if name in used else Parameter(name) for name in stored.weights),
            readout=stored.readout,
            uploads=stored.uploads,
            scale_weights=stored.scale_weights,
            transform=None if stored.transform is None else _transform(stored.transform, len(stored.inputs)),
            stated_depth=stored.depth,
            mixed_features=stored.mixed_features,
            head=TypeAdapter(_HEADS[stored.head["kind"]]).validate_python(stored.head)
            if stored.head
            else NoHead(),
            observables=None
            if stored.observables is None
            else Readout(stored.observables, stored.probabilities),
            may_ignore_features=True,  # it was accepted when it was built
            graph=stored.graph,
        )
    except (KeyError, TypeError, ValueError, QiskitError) as error:
        raise damaged(_SOURCE, error) from None


def _transform(stored: dict[str, Any], inputs: int) -> Transform:
    transform: Transform = TypeAdapter(_TRANSFORMS[stored["kind"]]).validate_python(stored)
    most = inputs + 1 if isinstance(transform, Amplitudes) else _MAX_FEATURES
    if not 0 < transform.features <= most:
        raise InputError(f"its encoding takes {transform.features} features")
    made = transform(np.ones((1, transform.features)))
    if made.shape != (1, inputs) or not (isinstance(transform, Formulas) or np.isfinite(made).all()):
        raise InputError("its encoding does not fit its circuit's inputs")
    return transform
