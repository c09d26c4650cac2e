"""What `model.weights` gives: bare numbers, or a trained model with its preprocessing and labels."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.data.dataset import Dataset
from hwqnn.data.labels import Labels
from hwqnn.data.preprocessing import Preprocessing
from hwqnn.errors import InputError
from hwqnn.execution.journal.keys import model_document
from hwqnn.job.job import Job
from hwqnn.migrations import upgraded
from hwqnn.model.circuit_file import qiskit_order
from hwqnn.model.head import Expectations, NoHead
from hwqnn.model.model import Model
from hwqnn.model.spec import ModelSpec
from hwqnn.model.storage import from_document
from hwqnn.model.weights import given_weights, is_named, read_weights
from hwqnn.records.folder import RunFolder
from hwqnn.records.record import Record
from hwqnn.twin.rate import random_angles


class Trained(Record):
    """The parts of a run or a saved model that give its weights their meaning."""

    weights: list[float]
    labels: Labels
    preprocessing: Preprocessing
    circuit: dict[str, Any]


def trained_model(spec: ModelSpec) -> Trained | None:
    """None unless `weights` is a run or a saved model."""
    source = spec.weights
    if isinstance(source, str) and (path := Path(source).expanduser()).is_dir():
        folder = RunFolder.existing(path)
        weights = folder.result().weights
        setup = folder.setup()
        return Trained(
            weights=weights, labels=setup.labels, preprocessing=setup.preprocessing, circuit=setup.model
        )
    found = read_weights(source)
    if not isinstance(found, Mapping) or found.get("format") != "hwqnn model":
        return None
    path = Path(source if isinstance(source, str) else "model.weights")
    return Trained.checked(upgraded("model", dict(found), path), path)


def start_weights(job: Job, model: Model) -> Floats:
    """The vector that `model.weights` means. Where the head alone is trained, it may leave the head out."""
    if job.training.trains == "head" and job.training.steps != 0:
        with suppress(InputError):
            return np.append(_weights(job.model, replace(model, head=NoHead())), np.zeros(model.head.weights))
    return _weights(job.model, model)


def _weights(spec: ModelSpec, model: Model) -> Floats:
    trained = trained_model(spec)
    if trained is None:
        found = read_weights(spec.weights)
        if spec.circuit and not is_named(found):
            _check_order(spec.circuit, model)
        return given_weights(found, model)
    theirs = from_document(trained.circuit)
    if _computes_alike(theirs, model):
        return given_weights(trained.weights, model)
    if spec.circuit and model.weights == len(model.weight_parameters):  # its export, in another order
        return given_weights(trained.model_dump(include={"weights", "circuit"}), model)
    raise InputError(
        f"model.weights was trained for another circuit or head ({theirs.summary()}) than this one "
        f"({model.summary()}). Give the model the settings that it was trained with."
    )


def for_bare_weights(data: Dataset, spec: ModelSpec, model: Model | None) -> Dataset:
    """They mean little under another scaling than their own, which only a model from Qiskit states."""
    fitted = []
    if data.preprocessing.fitted_on_training_rows:
        fitted.append("the columns")
    head = model.head if model and spec.head == "auto" and not spec.observables else None
    if data.labels.task == "regression" and isinstance(head, Expectations):
        data = _in_own_units(data, head.span)
    elif data.labels.task == "regression":
        fitted.append("the label")
    if not fitted:
        return data
    caution = (
        f"The weights are bare numbers, and the scaling of {' and '.join(fitted)} was fitted afresh on these "
        "rows, so it may not be the one that they were trained with. If hwqnn trained them, set "
        "model.weights to that run or saved model."
    )
    return replace(data, notes=(*data.notes, caution), cautions=(*data.cautions, caution))


def _in_own_units(data: Dataset, span: float) -> Dataset:
    """With the label's 0 at an answer of one half, and `span` for its unit."""
    names = data.labels.names
    line = {"centre": (0.0,) * len(names) or 0.0, "unit": (span,) * len(names) or span}
    labels = data.labels.model_copy(update=line)
    train, validation, test = (
        replace(split, targets=labels.targets(data.labels.values(split.targets)))
        for split in (data.train, data.validation, data.test)
    )
    return replace(data, train=train, validation=validation, test=test, labels=labels)


def _check_order(path: str, model: Model) -> None:
    ours = [parameter.name for parameter in model.weight_parameters]
    for our, their in zip(ours, qiskit_order(path, model), strict=True):
        if our != their:
            raise InputError(
                f"model.weights is a bare list, whose order is ambiguous: hwqnn has {our} where Qiskit's "
                f"circuit.parameters has {their}. Give each weight by name, as in "
                f'{{"{ours[0]}": 0.1, "{ours[1]}": -0.2, …}}, in the job or a .json file.'
            )


def _computes_alike(first: Model, second: Model) -> bool:
    """Angles are compared by value, since storing a circuit may respell their formulas."""
    documents = [model_document(model) | {"angles": None} for model in (first, second)]
    if documents[0] != documents[1] or first.features != second.features:
        return False
    ours, theirs = (random_angles(model, None, 4, generator(0, "alike")) for model in (first, second))
    return np.allclose(ours, theirs)
