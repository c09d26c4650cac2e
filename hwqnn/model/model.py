"""A quantum neural network: a circuit, its inputs and weights, and the qubits that are read.

See docs/reference/models.md.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterExpression, ParameterVector

from hwqnn.arrays import Floats, Ints
from hwqnn.display import Summarized, plural
from hwqnn.errors import InputError
from hwqnn.model import blocks as encodings
from hwqnn.model.angles import AngleMap, ModelAngles
from hwqnn.model.blocks import hardware_efficient
from hwqnn.model.formulas import Formulas
from hwqnn.model.head import Expectations, Head, LabelStates, LinearHead, NoHead
from hwqnn.model.lattice import Graph, lattice_stack
from hwqnn.model.layers import check_size, stack
from hwqnn.model.lowering import Lowered, as_written, final_wires, light_cones, lower, wires_of
from hwqnn.model.readout import MAX_READOUTS, Observable, Readout
from hwqnn.model.transforms import Transform

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hwqnn.model.imported import Imported

MAX_DRAWN_GATES = 1_000
MAX_WEIGHTS = 500_000  # with the linear encoding's
# A model that reads no more qubits and has no more outputs is narrow.
MOST_NARROW_QUBITS = 8
MOST_NARROW_OUTPUTS = 64
# Standard deviations of random weights.
_FIRST_MIXING = 0.3  # a row of standard scores then moves each angle by about 0.3 rad, far from wrapping
_FIRST_HEAD = 0.3  # head weights of about 1 are confident, and a start should not be


@dataclass(frozen=True, eq=False, repr=False)
class Model(Summarized):
    """A quantum neural network. Its outputs are P(1) on each read-out qubit, or its observables.

    Build one with `reuploading`, `lattice`, `from_circuit`, `from_qiskit` or `from_qnode`. Weights and rows
    are arguments of whatever evaluates it.

    Attributes:
        circuit: The unitary circuit, with its parameters unbound.
        input_parameters: The parameters that take a row, in the order of its features.
        weight_parameters: The parameters that training moves, in the order of a weight vector.
        readout: The qubits that are read.
        uploads: How often each feature enters.
        scale_weights: The indices of the weights that multiply an input. They start at 1.
        transform: A fixed map from a row of features to the input parameters.
        stated_depth: The depth, where a paper counts layers otherwise than Qiskit does.
        mixed_features: Under the linear encoding, the length F of a row. The circuit then has no inputs,
            and runs at θ + x·W/√F. The matrix W follows θ in a weight vector, a row for each feature.
        head: What turns the outputs into class probabilities or values. Its weights come last.
        observables: On the read-out qubits. If given, each has an output in place of a qubit's P(1).
        start: The weights that a run starts from, unless its job sets `model.weights`.
        may_ignore_features: Whether a feature that reaches no read-out gets a note, and is no error.
        graph: For a lattice, the device's qubits and couplers that it was built on.

    Example:
        >>> model = Model.reuploading(qubits=2, layers=3, features=2)
        >>> model
        Model: 2 qubits, 2 features in 3 uploads, 8 weights, 1 read-out
        >>> model.angles([0.0] * 8, [[0.5, -0.5]]).shape
        (1, 8)
    """

    circuit: QuantumCircuit
    input_parameters: tuple[Parameter, ...]
    weight_parameters: tuple[Parameter, ...]
    readout: tuple[int, ...] = (0,)
    uploads: int = 1
    scale_weights: tuple[int, ...] = ()
    transform: Transform | None = None
    stated_depth: int | None = None
    mixed_features: int = 0
    head: Head = NoHead()  # noqa: RUF009 (it is immutable)
    observables: Readout | None = None
    start: tuple[float, ...] | None = None
    graph: Graph | None = None
    may_ignore_features: bool = False

    def __post_init__(self) -> None:
        named = [*self.input_parameters, *self.weight_parameters]
        check_size(len(named), len(self.circuit.data), self.qubits)
        if len(set(named)) < len(named):
            raise InputError("A parameter is listed twice among the inputs and weights. List each once.")
        if unnamed := set(self.circuit.parameters) - set(named):
            raise InputError(f"Parameter {min(p.name for p in unnamed)} is neither an input nor a weight.")
        valid = set(self.readout) & set(range(self.qubits))
        if len(valid) < len(self.readout) or not 1 <= len(valid) <= MAX_READOUTS:
            raise InputError(
                f"readout is {list(self.readout)}; expected 1 to {MAX_READOUTS} different qubits "
                f"from 0 to {self.qubits - 1}."
            )
        if self.observables and self.observables.qubits != len(self.readout):
            raise InputError(f"The observables are on {self.observables.qubits} qubits, and readout is not.")
        if self.graph and len(self.graph.qubits) != self.qubits:
            raise InputError(f"The graph has {len(self.graph.qubits)} qubits, and the circuit {self.qubits}.")
        if self.mixed_features and (self.input_parameters or self.transform):
            raise InputError("Under the linear encoding a circuit has weights alone, and no inputs.")
        if self.weights > MAX_WEIGHTS:
            raise InputError(
                f"The model has {self.weights:,} weights; the limit is {MAX_WEIGHTS:,}. "
                "Use fewer layers or features."
            )
        if not isinstance(self.head, NoHead) and self.head.readouts != self.readouts:
            raise InputError(
                f"The head takes {self.head.readouts} outputs, and the circuit has {self.readouts}."
            )
        ignored = self.ignored_features
        if ignored and (not self.may_ignore_features or len(ignored) == self.features):
            name = ignored[0] if isinstance(self.transform, Formulas) else self.input_parameters[ignored[0]]
            raise InputError(
                f"Feature {name} cannot reach a read-out qubit, so the model would ignore it. "
                "Add layers, or point the entanglers at the read-out."
            )

    def __getstate__(self) -> dict[str, object]:
        """Without the cached parts, whose generated functions scikit-learn and PyTorch could not copy."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def summary(self) -> str:
        """The model's sizes, in a line."""
        way = "mixed into every angle" if self.mixed_features else f"in {plural(self.uploads, 'upload')}"
        parts = [
            plural(self.qubits, "qubit"),
            f"{plural(self.features, 'feature')} {way}",
            plural(self.weights, "weight"),
            plural(self.readouts, "observable" if self.observables else "read-out"),
        ]
        if self.settings > 1:
            parts[-1] += f" in {self.settings} measurement settings"
        if isinstance(self.head, LinearHead):
            parts.append("a linear head")
        if isinstance(self.head, LabelStates):
            parts.append(f"{self.head.answers} label states")
        if self.ignored_features:
            parts.append(f"{plural(len(self.ignored_features), 'feature')} out of the read-out's reach")
        return f"Model: {', '.join(parts)}"

    def plot(self) -> "Figure":
        """The circuit's diagram, as a Matplotlib figure."""
        from hwqnn.model.diagram import diagram  # loads Matplotlib

        if len(self.circuit.data) > MAX_DRAWN_GATES:
            raise InputError(
                f"The circuit has {len(self.circuit.data):,} gates, and a diagram stops at "
                f"{MAX_DRAWN_GATES:,}. Print model.circuit instead."
            )
        return diagram(self.circuit, self.readout, width=12, points=10, most=MAX_DRAWN_GATES)

    @classmethod
    def from_circuit(
        cls,
        circuit: QuantumCircuit,
        inputs: Iterable[Parameter],
        weights: Iterable[Parameter],
        readout: Sequence[int] | None = None,
        *,
        observables: Observable | Iterable[Observable] | None = None,
    ) -> "Model":
        """A model from any unitary circuit. Weights may be shared, controlled, or inside expressions.

        Args:
            circuit: The whole model. It is copied.
            inputs: The parameters that take a row's features, in order.
            weights: All its other parameters, in the order of a weight vector.
            readout: The qubits whose P(1) are the outputs; by default qubit 0. In a transpiled circuit
                they are numbered as before transpiling, and followed through its layout and routing.
            observables: In place of `readout`, Qiskit's operators or Pauli strings in Qiskit's order.
                Each gives the output (1 − ⟨O⟩/‖O‖₁)/2, which for one Z is P(1).

        Raises:
            InputError: If the circuit is not unitary, or a feature reaches no read-out.

        Example:
            >>> from qiskit import QuantumCircuit
            >>> from qiskit.circuit import Parameter
            >>> x, turn = Parameter("x"), Parameter("turn")
            >>> circuit = QuantumCircuit(1)
            >>> _ = circuit.ry(2 * x + turn, 0)
            >>> Model.from_circuit(circuit, inputs=[x], weights=[turn]).angles([0.25], [[1.0]])
            array([[2.25]])
        """
        if not isinstance(circuit, QuantumCircuit):
            raise InputError(f"circuit is a {type(circuit).__name__}. For PennyLane, use Model.from_qnode.")
        inputs = tuple(inputs)
        if observables is None:
            read, measured = None, wires_of(circuit, (0,) if readout is None else readout)
        elif readout is None:
            measured, read = Readout.of(observables, final_wires(circuit), circuit.num_qubits)
        else:
            raise InputError("Both readout and observables are given. The observables name their own qubits.")
        circuit, wires = as_written(circuit, measured)
        return cls(circuit, inputs, tuple(weights), wires, most_uses(circuit, inputs), observables=read)

    @classmethod
    def from_qnode(
        cls,
        qnode: Any,
        features: int | tuple[int, ...],
        weights: ArrayLike | Mapping[str, Any] | None = None,
        *,
        inputs: str | None = None,
        observables: Observable | Iterable[Observable] | None = None,
    ) -> "Model":
        """A model from a PennyLane QNode, checked against it. Its device is never used.

        An expectation ⟨O⟩ becomes the output (1 − ⟨O⟩/‖O‖₁)/2, `qml.probs` gives an output for each
        outcome, and wire i becomes qubit i.

        Args:
            qnode: A QNode that takes a row of features and its weights, or a `TorchLayer`.
            features: The length of a row, or the shape in which the QNode takes it.
            weights: The value of its other argument, or of each by name; by default a layer's own, or
                those on `self`. The model's weight vector is each array of real numbers flattened, in this
                order, and it keeps their values as its `start`. Text and whole numbers beside them are fixed
                settings.
            inputs: The argument that takes the row, where that is not plain.
            observables: In place of what the QNode returns, as for `from_circuit`.
        """
        from hwqnn.model.qnode import read_qnode

        imported = read_qnode(qnode, features, weights, inputs)
        return cls._of(imported, imported.observables if observables is None else observables)

    @classmethod
    def from_qiskit(cls, network: Any, weights: ArrayLike | None = None) -> "Model":
        """A model from Qiskit Machine Learning, checked against it. Its primitive is never used.

        An observable gives the output (1 − ⟨O⟩/‖O‖₁)/2, and a sampler's outputs are its probabilities.
        Classes and a regression's values are read from them as Qiskit does.

        Args:
            network: An `EstimatorQNN` or a `SamplerQNN`, or what holds one: a `VQC`, a `VQR`, another
                classifier or regressor, or a `TorchConnector`.
            weights: In the network's own order, for the model's `start`. By default those that it was
                trained to, if it was.
        """
        from hwqnn.model.network import read_network

        imported = read_network(network, weights)
        model = cls._of(imported, imported.observables)
        if model.observables and not model.observables.probabilities:
            return replace(model, head=Expectations(model.observables.norms))
        return model

    @classmethod
    def _of(cls, imported: "Imported", observables: Observable | Iterable[Observable]) -> "Model":
        circuit, inputs = imported.circuit, imported.inputs
        wires, read = Readout.of(observables, circuit.num_qubits)
        start = None if imported.start is None else tuple(_finite("weights", imported.start).tolist())
        model = cls(
            circuit,
            inputs,
            imported.weights,
            wires,
            most_uses(circuit, inputs),
            transform=imported.transform,
            observables=read,
            start=start or None,
            may_ignore_features=True,
        )
        if start is not None:
            model.checked_weights(start)
        return model

    @classmethod
    def reuploading(
        cls, qubits: int, layers: int, features: int, input_scaling: bool = False, readouts: int = 1
    ) -> "Model":
        """Zhu's circuit: `layers` uploads between trainable RY and CX blocks, read on the first qubits.

        Args:
            qubits: The circuit's width. A lone qubit takes a trainable RZ in place of the CXs.
            layers: How often the row is uploaded.
            features: The length of a row. Features past the qubit count go in further rounds.
            input_scaling: Multiply each uploaded feature by a weight of its own.
            readouts: How many qubits are read.
        """
        built = stack(qubits, layers, features, encodings.angle, hardware_efficient, True, input_scaling)
        return cls(**built._asdict(), readout=tuple(range(readouts)))

    @classmethod
    def lattice(
        cls, graph: Graph, layers: int, features: int, encoding: str = "linear", input_scaling: bool = True
    ) -> "Model":
        """`layers` rounds of CZ along a device's couplers, between RYs on every qubit. All are read.

        Args:
            graph: From `hwqnn.lattice_graph`.
            layers: How many rounds of CZ there are.
            features: The length of a row, which is in standard scores.
            encoding: linear makes each angle a trained linear function of the row. reuploading adds half
                of one feature to each angle that a CZ follows.
            input_scaling: With reuploading, multiply each uploaded feature by a weight of its own.

        Example:
            >>> import hwqnn
            >>> Model.lattice(hwqnn.lattice_graph("fake_fez", 6), layers=2, features=3)
            Model: 6 qubits, 3 features mixed into every angle, 72 weights, 6 read-outs
        """
        if not isinstance(graph, Graph):
            raise InputError(f"graph is {graph!r:.40}; expected one from hwqnn.lattice_graph.")
        if encoding not in ("linear", "reuploading"):
            raise InputError(f"encoding is {encoding!r:.40}, and a lattice takes linear or reuploading.")
        if features < 1:
            raise InputError(f"features is {features}; expected at least 1.")
        check_size(features)
        mixed = features if encoding == "linear" else 0
        built = lattice_stack(graph, layers, features - mixed, input_scaling)
        readout = tuple(range(len(graph.qubits)))
        return cls(**built._asdict(), readout=readout, mixed_features=mixed, graph=graph)

    def observing(self, observables: Observable | Iterable[Observable]) -> "Model":
        """The same circuit, without a head, and with `observables` as in `from_circuit` for its outputs."""
        measured, read = Readout.of(observables, self.qubits)
        return replace(self, readout=measured, observables=read, head=NoHead())

    @property
    def qubits(self) -> int:
        """The circuit's width."""
        return self.circuit.num_qubits

    @property
    def features(self) -> int:
        """The length of a row."""
        if self.transform:
            return self.transform.features
        return self.mixed_features or len(self.input_parameters)

    @property
    def ignored_features(self) -> list[int]:
        """The columns that reach no read-out; behind a built-in transform, the inputs."""
        reaching = self.angle_map.circuit.uses_input.any(axis=0)
        if isinstance(self.transform, Formulas):
            used = self.transform.features_of(np.flatnonzero(reaching).tolist())
            return [feature for feature in range(self.features) if feature not in used]
        return np.flatnonzero(~reaching).tolist()

    @property
    def weights(self) -> int:
        """The length of a weight vector."""
        return (1 + self.mixed_features) * len(self.weight_parameters) + self.head.weights

    @property
    def readouts(self) -> int:
        """How many outputs the circuit gives for a row."""
        return self.observables.outputs if self.observables else len(self.readout)

    @property
    def is_wide(self) -> bool:
        """Whether it has so many outputs that training treats them together, and not one by one."""
        return len(self.readout) > MOST_NARROW_QUBITS or self.readouts > MOST_NARROW_OUTPUTS

    @property
    def settings(self) -> int:
        """How many circuits it takes to read every output once."""
        return len(self.observables.settings) if self.observables else 1

    @cached_property
    def turns(self) -> Floats:
        """Of shape (settings, slots): what each measurement setting adds to the gate angles."""
        if self.observables is None:
            return np.zeros((1, self.angle_map.slots))
        return self.observables.turns(self.lowered.expressions)

    @property
    def measured_circuit(self) -> QuantumCircuit:
        """The circuit, with the rotations that its observables need before the measurement."""
        return self.observables.turned(self.circuit, self.readout) if self.observables else self.circuit

    @cached_property
    def depth(self) -> int:
        """The layers over which Du's rate is spread."""
        return self.stated_depth or max(1, self.circuit.depth())

    @property
    def rotations(self) -> int:
        """The gates over which Zhu's rate is spread: d + L·F."""
        return max(1, len(self.weight_parameters) + self.uploads * len(self.input_parameters))

    @cached_property
    def lowered(self) -> Lowered:
        """The rotations and CXs that can affect the outputs. Each free angle has a slot."""
        return lower(self.measured_circuit, self.readout)

    @cached_property
    def cones(self) -> Ints:
        """(outputs, K): the slots of the gate angles that can reach each output, in order, padded with −1."""
        supports = [[wire] for wire in self.readout]
        if self.observables:
            supports = [
                [
                    wire
                    for label, _ in terms
                    for wire, axis in zip(self.readout, label, strict=True)
                    if axis != "I"
                ]
                for terms in self.observables.observables
            ]
        return light_cones(self.lowered, supports)

    @cached_property
    def angle_map(self) -> ModelAngles:
        """From weights and inputs to the angle in each slot."""
        angles: Sequence[ParameterExpression] = self.lowered.expressions
        if self.observables:
            angles = self.observables.at_first_setting(angles)
        circuit = AngleMap(angles, self.weight_parameters, self.input_parameters)
        return ModelAngles(circuit, self.mixed_features, self.head.weights)

    def inputs(self, rows: ArrayLike, *, invented: bool = False) -> Floats:
        """Check rows of features, and return the values of the input parameters for each.

        Rows that are `invented` may leave a formula's domain, and then give inputs that are not finite.
        """
        table = _finite("rows", rows)
        if table.ndim != 2 or table.shape[1] != self.features:
            raise InputError(f"rows has shape {table.shape}; expected (rows, {self.features}).")
        if self.transform is None:
            return table
        inputs = self.transform(table)
        if not invented and len(outside := np.flatnonzero(~np.isfinite(inputs).all(axis=1))):
            raise InputError(
                f"The model's function of the row {table[outside[0]].tolist()!s:.80} is not finite. "
                "Scale the features into its domain; a BasisEmbedding takes only 0 and 1."
            )
        return inputs

    def checked_weights(self, weights: ArrayLike) -> Floats:
        """`weights` as finite floats, of shape (…, weights)."""
        vector = _finite("weights", weights)
        if vector.shape[-1:] != (self.weights,):
            raise InputError(f"weights has shape {vector.shape}; the model has {self.weights} weights.")
        return vector

    def angles(self, weights: ArrayLike, rows: ArrayLike) -> Floats:
        """Gate angles, of shape (…, rows, slots) for weights of shape (…, weights)."""
        return self.angle_map(self.checked_weights(weights), self.inputs(rows))

    @property
    def mixing_weights(self) -> slice:
        """Where the linear encoding's W lies in a weight vector."""
        return slice(len(self.weight_parameters), self.weights - self.head.weights)

    @property
    def head_weights(self) -> slice:
        """Where the head's weights lie in a weight vector."""
        return slice(self.weights - self.head.weights, self.weights)

    def random_weights(self, rng: np.random.Generator, count: int, spread: float = np.pi) -> Floats:
        """`count` vectors: turns uniform within ±`spread`, input scales at 1, and a small W and head."""
        turns = rng.uniform(-spread, spread, (count, len(self.weight_parameters)))
        turns[:, list(self.scale_weights)] = 1.0
        mixing = rng.normal(0, _FIRST_MIXING, (count, self.mixed_features * turns.shape[1]))
        head = _FIRST_HEAD / np.sqrt(self.readouts) if self.is_wide else _FIRST_HEAD  # a score sums them all
        return np.hstack([turns, mixing, rng.normal(0, head, (count, self.head.weights))])

    def bindings(self, weights: ArrayLike) -> dict[Parameter, float | ParameterExpression]:
        """What each of the circuit's weight parameters is, for `assign_parameters`.

        Under the linear encoding it is an expression in the features, which are called x.
        """
        turns, *mixing = self.angle_map.matrix(self.checked_weights(weights)).tolist()
        if not mixing:
            return dict(zip(self.weight_parameters, turns, strict=True))
        features = ParameterVector("x", self.mixed_features)
        slopes = (np.transpose(mixing) / np.sqrt(self.mixed_features)).tolist()
        return {
            parameter: sum((slope * x for slope, x in zip(row, features, strict=True)), turn)
            for parameter, turn, row in zip(self.weight_parameters, turns, slopes, strict=True)
        }


def most_uses(circuit: QuantumCircuit, inputs: Iterable[Parameter]) -> int:
    """How many gates the most used input enters, and at least 1."""
    angles = (angle for instruction in circuit.data for angle in instruction.params)
    uses = Counter(
        parameter
        for angle in angles
        if isinstance(angle, ParameterExpression)
        for parameter in angle.parameters
    )
    return max([1, *(uses[parameter] for parameter in inputs)])


def _finite(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {values!r:.80}; expected an array of numbers.") from None
    if np.count_nonzero(np.isfinite(array)) < array.size:
        place = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"{name} holds {array[place]} at {list(place)}; expected finite numbers.")
    return array
