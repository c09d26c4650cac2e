"""The `model` section of a job."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, field_validator, model_validator

from hwqnn.errors import InputError
from hwqnn.model.head import LABEL_STATES, ClassProbabilities, Expectations, LabelStates, LinearHead, NoHead
from hwqnn.spec import Spec
from hwqnn.storage import digest

if TYPE_CHECKING:
    from hwqnn.model.lattice import Graph
    from hwqnn.model.model import Model

_BUILT_IN = ("qubits", "layers", "input_scaling", "encoding", "ansatz")
_OWN_CIRCUIT = ("inputs", "readout")
_OF_TRAINED_MODEL = {"format", "version", "weights", "labels", "preprocessing", "circuit"}


class ModelSpec(Spec):
    """A built-in model by its encoding, ansatz and size, or a circuit in a file."""

    qubits: Annotated[int, Field(ge=1, le=256)] | Literal["auto", "all"] = "auto"
    """auto is the features up to 4, or the read-outs if more, or what the encoding or observables need. For
    a lattice it is all: every qubit that is neither dead nor bad."""
    layers: Annotated[int, Field(ge=1, le=1000)] = 3
    """Uploads of the re-uploading model, which a last trainable block follows; otherwise trainable blocks."""
    input_scaling: bool | Literal["auto"] = "auto"
    """Multiply each uploaded feature by its own weight. auto does on one qubit or several read-outs. The
    weights start at 1. It is not for the linear, amplitude or basis encodings.
    """
    encoding: Literal["reuploading", "linear", "angle", "kernel", "amplitude", "basis", "projection"] = (
        "reuploading"
    )
    """How a row enters the circuit. reuploading is Zhu's circuit, and linear makes each of its angles a
    trained linear function of all the features. The others put the row on the qubits once; kernel is Du's.
    """
    ansatz: Literal["hardware-efficient", "mps", "tree", "mera", "hamiltonian", "lattice"] = (
        "hardware-efficient"
    )
    """The trainable block. lattice entangles along the device's own couplers, and reads every qubit."""
    head: Literal["auto", "none", "linear", "label-states", "modulo"] = "auto"
    """What turns outputs into answers. linear is trained: a scale and a bias, or a layer and softmax.
    label-states gives 2 to 6 classes each a state of one qubit. modulo takes the measured bit string modulo
    the number of classes, as Qiskit's VQC does. auto is linear with the linear encoding, a
    lattice, or where only the head is trained."""
    circuit: str | None = None
    """An OpenQASM 3 or QPY file that holds the whole model, in place of the settings above."""
    inputs: str | tuple[str, ...] = "x"
    """The circuit's parameters that take features, in order, or the name that they share: x for x[0],
    x_1 or x2. Its other parameters are weights."""
    readout: tuple[Annotated[int, Field(ge=0)], ...] | None = None
    """The circuit's read-out qubits. By default those that it measures, or else the first."""
    observables: Annotated[tuple[str | dict[str, float], ...], Field(min_length=1)] | None = None
    """The outputs, in place of read-out qubits: Pauli strings in Qiskit's order (IZ) or with their qubits
    (Z0 X1), or sums such as {ZZ: 1, XI: 0.5}. Each gives (1 − ⟨O⟩/‖O‖₁)/2."""
    weights: str | tuple[float, ...] | dict[str, JsonValue] | None = None
    """The weights to start from, in place of training.start: a run's folder or a saved model, with its
    preprocessing; a .npy, .json, .txt or .csv file; or the numbers, listed or by name. With
    training.steps: 0 they are only evaluated."""

    @field_validator("observables", mode="before")
    @classmethod
    def _in_capitals(cls, observables: object) -> object:
        """A job file's keys arrive in lower case."""
        if not isinstance(observables, str | dict | list | tuple):
            return observables
        listed = observables if isinstance(observables, list | tuple) else [observables]
        return [
            {str(label).upper(): factor for label, factor in each.items()} if isinstance(each, dict) else each
            for each in listed
        ]

    @field_validator("weights", mode="before")
    @classmethod
    def _as_plain_data(cls, weights: Any) -> object:
        """A `Run` and a `TrainedModel` are known by their attributes, since they are built on this module."""
        for holder in (weights, getattr(weights, "model", weights)):
            if saved := getattr(holder, "saved", None):
                return saved.model_dump(mode="json", include=_OF_TRAINED_MODEL)
        return np.ravel(weights).tolist() if isinstance(weights, list | tuple | np.ndarray) else weights

    @model_validator(mode="after")
    def _settings_that_apply(self) -> Self:
        fields = type(self).model_fields
        for name in _OWN_CIRCUIT if self.circuit is None else _BUILT_IN:
            if getattr(self, name) != fields[name].default:
                effect = "needs circuit" if self.circuit is None else "has no effect beside circuit"
                raise ValueError(f"{name} is {getattr(self, name)!r}, which {effect}. Remove it.")
        if self.observables and (self.readout or self.head in ("label-states", "modulo")):
            other = "readout" if self.readout else f"head: {self.head}"
            raise ValueError(f"observables and {other} both say what to measure. Remove one.")
        if self.input_scaling is True and self.encoding in ("linear", "amplitude", "basis"):
            raise ValueError(f"input_scaling does not suit the {self.encoding} encoding. Remove it.")
        if self.qubits == "all" and self.ansatz != "lattice":
            raise ValueError("qubits is all, which needs ansatz: lattice. Set that, or give a number.")
        if self.ansatz == "lattice" and self.encoding not in ("linear", "reuploading"):
            raise ValueError(f"encoding is {self.encoding}, and a lattice takes linear or reuploading.")
        return self

    @property
    def takes_every_column(self) -> bool:
        """Whether the model has room for all of a table's columns, and takes them as standard scores."""
        return self.encoding == "linear" or self.ansatz == "lattice"

    @property
    def lattice_qubits(self) -> int | Literal["all"]:
        """How many qubits a lattice has."""
        return (self._implied_qubits() or "all") if self.qubits == "auto" else self.qubits

    @property
    def shown_weights(self) -> object:
        """`weights` for a reader. A whole trained model is too long, and goes by a hash."""
        if isinstance(self.weights, dict) and "preprocessing" in self.weights:
            return f"a trained model ({digest(self.weights)[:8]})"
        return list(self.weights) if isinstance(self.weights, tuple) else self.weights

    def input_count(self) -> int | None:
        """How many features a user's own circuit takes. None for a built-in model, which fits any number."""
        if self.circuit is None:
            return None
        from hwqnn.model.circuit_file import count_inputs

        return count_inputs(self.circuit, self.inputs)

    def is_weightless(self) -> bool:
        """Whether it names a circuit whose parameters all take features."""
        if self.circuit is None:
            return False
        from hwqnn.model.circuit_file import count_weights

        return not count_weights(self.circuit, self.inputs)

    def build(
        self, features: int, readouts: int = 1, *, classes: int = 0, graph: "Graph | None" = None
    ) -> "Model":
        """The model for rows of so many `features`.

        Args:
            features: The length of a row.
            readouts: How many outputs the labels need.
            classes: How many classes a head must tell apart; 0 for a regression.
            graph: For a lattice, the qubits and couplers that it is built on.
        """
        # Imported here, so that reading a job file does not import Qiskit.
        from hwqnn.model.built_in import build_lattice, build_model
        from hwqnn.model.circuit_file import read_model

        qubits_read = 1 if self.observables or self.head in ("label-states", "modulo") else readouts
        scaling = None if self.input_scaling == "auto" else self.input_scaling
        if self.ansatz == "lattice":
            if graph is None:
                raise InputError("A lattice is built on a device's graph, and none was given.")
            every_qubit = self.observables or self.head in ("auto", "linear")
            read = len(graph.qubits) if every_qubit else qubits_read
            model = build_lattice(graph, self.encoding, self.layers, features, read, scaling)
        elif self.circuit is not None:
            any_number = self.head == "linear" and (self.readout or self.is_weightless())
            needed = None if any_number or self.head == "modulo" else qubits_read
            model = read_model(
                self.circuit, self.inputs, self.readout, features, needed, observables=self.observables
            )
        else:
            qubits = self.qubits if isinstance(self.qubits, int) else self._implied_qubits()
            model = build_model(
                self.encoding, self.ansatz, qubits, self.layers, features, qubits_read, scaling
            )
        model = self.with_head(model, readouts, classes=classes)
        if isinstance(model.head, NoHead) and model.readouts != readouts:
            raise InputError(
                f"model.observables has {model.readouts}, but the labels need {readouts}. "
                "List as many, or set model.head to linear."
            )
        return model

    def with_head(self, model: "Model", readouts: int, *, classes: int) -> "Model":
        """`model` with the observables and the head that this section asks for, if it asks for any."""
        if self.observables and self.circuit is None:  # a file's are placed as it is read
            model = model.observing(self.observables)
        if self.head == "label-states":
            if classes not in LABEL_STATES:
                found = f"has {classes} classes" if classes else "is a regression"
                raise InputError(
                    f"model.head label-states tells 2 to 6 classes apart, and the label {found}."
                )
            head = LabelStates(classes)
            return replace(model.observing([f"{axis}{model.readout[0]}" for axis in head.paulis]), head=head)
        if self.head == "modulo":
            return self._with_remainders(model, classes)
        if self.head == "linear" or (self.head == "auto" and (self.takes_every_column or model.graph)):
            return replace(model, head=LinearHead(model.readouts, classes or readouts, softmax=classes > 0))
        if isinstance(model.head, Expectations):
            return replace(model, head=NoHead() if self.head == "none" else model.head.for_classes(classes))
        chances = model.observables.probabilities if model.observables else ()
        if self.head == "auto" and len(chances) == model.readouts == classes:
            return replace(model, head=ClassProbabilities(classes))
        return model

    def _with_remainders(self, model: "Model", classes: int) -> "Model":
        from hwqnn.model.outcomes import modulo

        if not classes:
            raise InputError("model.head modulo tells classes apart, and the label is a regression.")
        if model.observables:
            raise InputError("The model's own outputs and head: modulo both say what to measure. Remove one.")
        chosen = self.circuit is not None or model.readout != (0,)
        remainders = modulo(model.readout if chosen else range(model.qubits), model.qubits, classes)
        if self.circuit:  # two classes read one qubit, which a trained circuit's features need not all reach
            model = replace(model, may_ignore_features=True)
        return replace(model.observing(remainders), head=ClassProbabilities(classes))

    def _implied_qubits(self) -> int | None:
        """One for label states, or the length of a Pauli string that has a letter for each qubit."""
        if self.head == "label-states":
            return 1
        labels = (
            label for each in self.observables or () for label in ([each] if isinstance(each, str) else each)
        )
        return next((len(letters) for label in labels if (letters := label.lstrip("- ")).isalpha()), None)
