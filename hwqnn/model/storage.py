"""A model as a JSON document, with its circuit as QPY in base64."""

import base64
import io
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter
from qiskit import qpy
from qiskit.circuit import Parameter

from hwqnn.errors import InputError
from hwqnn.model.circuit_file import from_qpy
from hwqnn.model.model import Model
from hwqnn.model.transforms import Amplitudes, Bits, Projection

VERSION = 1
_TRANSFORMS: dict[str, Any] = {kind.__name__.lower(): kind for kind in (Amplitudes, Bits, Projection)}


def to_document(model: Model) -> dict[str, Any]:
    stream, transform = io.BytesIO(), model.transform
    # The oldest QPY that this Qiskit writes, so that an older one can read it.
    qpy.dump(model.circuit, stream, version=qpy.QPY_COMPATIBILITY_VERSION)
    return {
        "version": VERSION,
        "inputs": [parameter.name for parameter in model.input_parameters],
        "weights": [parameter.name for parameter in model.weight_parameters],
        "readout": [int(qubit) for qubit in model.readout],
        "uploads": model.uploads,
        "scale_weights": list(model.scale_weights),
        "transform": transform and {"kind": type(transform).__name__.lower(), **asdict(transform)},
        "depth": model.stated_depth,
        "qpy": base64.b64encode(stream.getvalue()).decode(),
    }


def from_document(document: dict[str, Any]) -> Model:
    try:
        if document["version"] > VERSION:
            raise InputError(
                f"The stored model has version {document['version']}; this hwqnn reads {VERSION}. Upgrade it."
            )
        circuit = from_qpy(base64.b64decode(document["qpy"], validate=True), "The stored model's circuit")
        used = {parameter.name: parameter for parameter in circuit.parameters}
        inputs, weights = (
            tuple(used[name] if name in used else Parameter(name) for name in document[key])
            for key in ("inputs", "weights")
        )
        stored = document["transform"]
        return Model(
            circuit,
            inputs,
            weights,
            tuple(document["readout"]),
            document["uploads"],
            tuple(document["scale_weights"]),
            stored and TypeAdapter(_TRANSFORMS[stored["kind"]]).validate_python(stored),
            document["depth"],
        )
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The stored model is damaged: {error!r:.200}.") from None
