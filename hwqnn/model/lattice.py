"""The lattice ansatz: RY on every qubit, then CZ along each edge of a graph, repeated, with a last RY.

See docs/reference/models.md.
"""

from dataclasses import dataclass
from typing import Any

from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from hwqnn.errors import InputError
from hwqnn.model.layers import Stack, check_size

# A re-uploaded standard score turns by this many radians, the spread at which other encodings train best.
UPLOAD_GAIN = 0.5


@dataclass(frozen=True)
class Graph:
    """The qubits and couplers on which a lattice is built. Get one from `hwqnn.lattice_graph`.

    Attributes:
        chip: The name of the calibration that it was chosen from.
        qubits: The vendor's label for each of the model's qubits.
        edges: Pairs of the model's qubits, in the order of their CZs.
    """

    chip: str
    qubits: tuple[int, ...]
    edges: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        own = range(len(self.qubits))
        if not self.qubits or len(set(self.qubits)) < len(own):
            raise InputError("A graph needs at least one qubit, and lists each once.")
        if not all(a != b and a in own and b in own for a, b in self.edges):
            raise InputError(f"A graph's edges must each join two of its qubits, from 0 to {len(own) - 1}.")


def lattice_stack(graph: Graph, layers: int, inputs: int, scaled: bool) -> Stack:
    """`layers` rounds of CZs between RYs. Each RY but the last on a qubit also turns by a feature.

    The features are dealt to those RYs in order, and again from the first when they run out. If they
    outnumber the RYs, several share one, and only their scales tell them apart. Under the linear encoding
    `inputs` is 0.
    """
    qubits = len(graph.qubits)
    if layers < 1:
        raise InputError(f"layers is {layers}; expected at least 1.")
    room = qubits * layers
    if inputs > room and not scaled:
        raise InputError(
            f"{inputs} features do not fit in {layers} layer(s) of {qubits} qubits without input_scaling. "
            "Turn it on, add layers, or lower data.features."
        )
    uses = max(room, inputs) if inputs else 0
    scale_count = uses if scaled else 0
    check_size(inputs + room + qubits + scale_count, room + qubits + uses + layers * len(graph.edges), qubits)
    features = ParameterVector("x", inputs)
    turns = ParameterVector("θ", room + qubits)
    scales = ParameterVector("s", scale_count)
    angles: list[Any] = list(turns)
    for use in range(uses):
        upload = UPLOAD_GAIN * features[use % inputs]
        angles[use % room] += scales[use] * upload if scaled else upload
    circuit = QuantumCircuit(qubits)
    for index, angle in enumerate(angles):
        if index and index % qubits == 0:
            for edge in graph.edges:
                circuit.cz(*edge)
        circuit.ry(angle, index % qubits)
    uploads = -(-uses // inputs) if inputs else layers + 1
    scale_weights = tuple(range(len(turns), len(turns) + scale_count))
    return Stack(circuit, tuple(features), (*turns, *scales), uploads, scale_weights)
