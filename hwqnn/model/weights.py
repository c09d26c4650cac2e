"""The weights that a job starts from.

See docs/reference/models.md.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.errors import InputError
from hwqnn.model.model import Model

MAX_BYTES = 20_000_000


def read_weights(source: Any) -> Any:
    """The content of the file that `source` names, or else `source` itself."""
    return _read(Path(source).expanduser()) if isinstance(source, str) else source


def is_named(found: Any) -> bool:
    """Whether the content says which weight each number is."""
    return isinstance(found, Mapping) and (not isinstance(found.get("weights"), list) or "circuit" in found)


def given_weights(source: Any, model: Model) -> Floats:
    """The model's weight vector from a job's `model.weights`: a file, or the numbers themselves.

    An array of any shape is read row by row, as `numpy.ravel` does.
    """
    found = read_weights(source)
    if isinstance(found, Mapping):
        found = _by_name(found, model)
    try:
        vector = np.ravel(found).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(
            f"model.weights is {source!r:.200}, which is not one array of real numbers."
        ) from None
    if len(vector) != model.weights:
        names = ", ".join(parameter.name for parameter in model.weight_parameters)
        head = f", and {model.head.weights:,} of its head" if model.head.weights else ""
        raise InputError(
            f"model.weights holds {len(vector):,} numbers, but the model has {model.weights:,} weights "
            f"({names:.200}{head})."
        )
    if not np.isfinite(vector).all():
        raise InputError(f"model.weights holds {vector[~np.isfinite(vector)][0]}; expected finite numbers.")
    return vector


def _read(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".json", ".txt", ".csv"):
        raise InputError(
            f"model.weights is {path}; expected a .npy, .json, .txt or .csv file, or a run's folder."
        )
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        if suffix == ".npy":  # mapped, so that a damaged header cannot ask for more memory than the file has
            return np.array(np.lib.format.open_memmap(path, mode="r"))
        text = path.read_text(encoding="utf-8-sig")
        if suffix == ".json":
            return json.loads(text)
        return np.loadtxt(text.splitlines(), delimiter="," if "," in text else None)
    except (OSError, ValueError, EOFError, RecursionError) as error:
        raise InputError(f"model.weights: cannot read {path}: {error!s:.200}") from None


def _by_name(named: Mapping[str, Any], model: Model) -> Any:
    """From each parameter's name to its value, or a document with the vector under "weights"."""
    names = [_plain(parameter.name) for parameter in model.weight_parameters]
    vector = named.get("weights")
    if isinstance(vector, list):
        # A saved model names its weights, and its exported circuit sorts them otherwise.
        circuit = named.get("circuit")
        saved = circuit.get("weights") if isinstance(circuit, dict) else None
        if not isinstance(saved, list) or len(saved) != len(vector) or model.weights != len(names):
            return vector
        named = dict(zip(map(str, saved), vector, strict=True))
    values = {_plain(name): value for name, value in named.items()}
    if len({name.lower() for name in names}) == len(names):  # a job file's keys arrive in lower case
        values |= {name: values[name.lower()] for name in set(names) - set(values) if name.lower() in values}
    if missing := [name for name in names if name not in values]:
        raise InputError(f"model.weights has no value for {', '.join(missing):.200}.")
    head = values.get("head") if model.head.weights else None
    return [values[name] for name in names] + (head if isinstance(head, list) else [])


def _plain(name: str) -> str:
    """θ[0] and _θ_0_, as Qiskit exports it to OpenQASM, are one name."""
    return re.sub(r"\W", "_", name).strip("_")
