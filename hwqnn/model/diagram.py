"""A circuit's diagram, folded to a given width so that its labels keep their size on a page or in print."""

from dataclasses import dataclass
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from qiskit import QuantumCircuit
from qiskit.circuit import ControlledGate, ParameterExpression

from hwqnn.display import printable
from hwqnn.figures import INK, MUTED, new_figure

# Lengths are in units of the font's size.
_PITCH = 3.0  # between wires: a box and some air
_BOX = 2.4  # a gate's height: a line for its name, and one for its angles
_MARGIN = 2.4  # room for a wire's label
_GAP = 0.45  # between columns, so that the wire shows
_LETTER = 0.56  # about the width of a character
_LONGEST_LABEL = 18
_FILL = "#eaf1fc"


@dataclass(frozen=True)
class _Mark:
    """One gate. `name` is "+" or "." for a target that is drawn as ⊕ or as a dot."""

    name: str
    angles: str
    targets: tuple[int, ...]
    controls: tuple[tuple[int, bool], ...] = ()  # each wire, and whether it acts on 1

    @property
    def span(self) -> range:
        wires = [*self.targets, *(wire for wire, _ in self.controls)]
        return range(min(wires), max(wires) + 1)

    @property
    def width(self) -> float:
        if self.name in ("+", "."):
            return 1.1
        numbers = 2.0 if len(self.targets) > 1 else 0.0
        return numbers + 0.6 + _LETTER * max(1.15 * len(self.name), len(self.angles), 2)


def diagram(
    circuit: QuantumCircuit, readout: tuple[int, ...], *, width: float, points: float, most: int
) -> Figure:
    """The first `most` gates and, if that is all of them, an M on each of the `readout` qubits.

    Args:
        circuit: A unitary circuit.
        readout: The qubits that are measured.
        width: The most inches across. A longer circuit goes on below.
        points: The size of the labels.
        most: How many gates to draw.
    """
    columns = _columns(circuit, most)
    if len(circuit.data) <= most:
        columns.append([_Mark("M", "", (qubit,)) for qubit in readout])
    room = 72 * width / points
    placed = []  # each column's line, and its middle
    line, x, reach = 0, _MARGIN, 0.0
    for column in columns:
        step = max(mark.width for mark in column) + _GAP
        if x + step > room - _GAP and x > _MARGIN:
            line += 1
            x = _MARGIN
        placed.append((line, x + step / 2, column))
        x += step
        reach = max(reach, x + _GAP)
    line_height = _PITCH * circuit.num_qubits + 1
    height = (line + 1) * line_height - 1
    with new_figure((reach * points / 72, height * points / 72)) as figure:
        figure.set_layout_engine("none")
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, reach), ylim=(height, 0))
        axes.set_axis_off()
        pen = _Pen(axes, points)
        for line, row in groupby(placed, lambda each: each[0]):
            ys = [line * line_height + _PITCH * (wire + 0.5) for wire in range(circuit.num_qubits)]
            for wire, y in enumerate(ys):
                pen.text(_MARGIN / 2 - 0.2, y, f"q{wire}", MUTED)
                pen.lines.append([(_MARGIN - 0.2, y), (reach, y)])
            for _, x, column in row:
                for mark in column:
                    pen.gate(mark, x, ys)
        pen.finish()
    return figure


def _columns(circuit: QuantumCircuit, most: int) -> list[list[_Mark]]:
    """Each gate in the first column where all the wires that it crosses are free."""
    columns: list[list[_Mark]] = []
    free = [0] * circuit.num_qubits
    for instruction in circuit.data[:most]:
        gate = instruction.operation
        wires = tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)
        if gate.name == "barrier" or not wires:
            continue
        angles = _cut(", ".join(map(_angle, gate.params)))
        if isinstance(gate, ControlledGate):
            count, base = gate.num_ctrl_qubits, gate.base_gate.name
            controls = tuple((wire, bool(gate.ctrl_state >> at & 1)) for at, wire in enumerate(wires[:count]))
            mark = _Mark({"x": "+", "z": "."}.get(base, _cut(base.upper())), angles, wires[count:], controls)
        else:
            mark = _Mark(_cut(gate.name.upper()), angles, wires)
        at = max(free[wire] for wire in mark.span)
        if at == len(columns):
            columns.append([])
        columns[at].append(mark)
        for wire in mark.span:
            free[wire] = at + 1
    return columns


def _angle(value: object) -> str:
    if isinstance(value, ParameterExpression):
        return str(value).replace(" ", "").replace("*", "·")
    return f"{value:.3g}" if isinstance(value, int | float) else "…"


def _cut(text: str) -> str:
    return printable(text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…")


class _Pen:
    """Gathers shapes into collections, which Matplotlib draws many times faster."""

    def __init__(self, axes: Axes, points: float) -> None:
        self.axes = axes
        self.points = points
        self.lines: list[list[tuple[float, float]]] = []
        self.shapes: list[Circle | Rectangle] = []

    def text(self, x: float, y: float, text: str, colour: str = INK, size: float = 1.0) -> None:
        self.axes.text(
            x, y + 0.35 * size, text, color=colour, size=size * self.points, ha="center", va="baseline"
        )

    def gate(self, mark: _Mark, x: float, ys: list[float]) -> None:
        self.lines.append([(x, ys[mark.span[0]]), (x, ys[mark.span[-1]])])
        top, bottom = ys[min(mark.targets)], ys[max(mark.targets)]
        if mark.name == "+":
            self.shapes.append(Circle((x, top), 0.55, facecolor="none"))
            self.lines.append([(x, top - 0.55), (x, top + 0.55)])
        elif mark.name == ".":
            self.shapes.append(Circle((x, top), 0.25, facecolor=INK))
        else:
            left, middle = x - mark.width / 2, (top + bottom) / 2
            fill = "white" if mark.name == "M" else _FILL
            self.shapes.append(
                Rectangle((left, top - _BOX / 2), mark.width, bottom - top + _BOX, facecolor=fill)
            )
            self.text(x, middle - 0.55 if mark.angles else middle, mark.name)
            if mark.angles:
                self.text(x, middle + 0.52, mark.angles, size=0.9)
            if len(mark.targets) > 1:  # which wires it takes, and in what order
                for number, wire in enumerate(mark.targets):
                    self.text(left + 0.6, ys[wire], str(number), MUTED, 0.8)
        for wire, closed in mark.controls:
            self.shapes.append(Circle((x, ys[wire]), 0.25, facecolor=INK if closed else "white"))

    def finish(self) -> None:
        self.axes.add_collection(LineCollection(self.lines, colors=INK, linewidths=0.6, zorder=1))
        fills = [shape.get_facecolor() for shape in self.shapes]
        self.axes.add_collection(
            PatchCollection(self.shapes, facecolors=fills, edgecolors=INK, linewidths=0.6, zorder=2)
        )
