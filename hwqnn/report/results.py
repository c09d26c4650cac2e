"""Runs side by side, or a sweep: as a page, and as the files of a paper.

See docs/reference/experiments.md.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwqnn.display import Summarized, printable
from hwqnn.errors import InputError, suggestion
from hwqnn.model.model import Model
from hwqnn.records.folder import claimed
from hwqnn.records.record import VERSION, Record
from hwqnn.report import latex
from hwqnn.report.exhibits import Plot, Table
from hwqnn.report.methods import Methods
from hwqnn.report.origin import circuit_caption, drawn_circuit
from hwqnn.report.page import circuit_panel, framed, render
from hwqnn.storage import REPORT, check_writable, is_file, write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Files = Iterator[tuple[str, str | bytes]]

_WRITTEN = "hwqnn-files.json"
_PRINTED_GATES = 400
_TALLEST_INCHES = 7.5
_README = """\
paper.tex         Shows all of this. Compile it twice with pdflatex.
methods.tex .txt  A paragraph made from the record. Read it before you use it.
references.bib    What it cites.
figures/          PDF and SVG, 3.375 in wide (a long circuit 7 in), each with a captioned .tex float.
tables/           LaTeX floats, which need booktabs and graphicx, and unrounded CSV. In a CSV, _sd
                  is the standard deviation that the caption names, _low_95 and _high_95 are the ends of a 95%
                  interval, and _band_low and _band_high those of the forecast's band.
report.html       The same as a page.

runs.csv lists a folder under runs/ for each whole run, which holds as many of these as the run has:

counts.csv        A line for each copy of the circuit in each row of each measurement, before any mitigation:
                  its purpose, its circuit, how often each outcome came, and the angles that were sent, in
                  radians. In count_01, the first read-out is the bit on the right. A copy that had nothing to
                  do in a row ran with all its angles 0.
shots/*.npz       In its place past 8 read-outs, a file for each measurement, for numpy.load: purpose,
                  circuit, angles[row, copy], shots[row] and bits[row, copy, shot], which numpy.unpackbits
                  opens with bitorder="little". Bit i is of read-out read_out[i]. group[i] is 0, except on the
                  bits that a simulator drew for one parity by itself.
circuit_N.qasm    The circuits that these name, as compiled, with angle_0, angle_1, ... as inputs.
rows.csv          The rows of each split: a text file's or a sheet's lines from 1, or else indices from 0.
submissions.csv   The vendor's ids, with when each was sent and how it ended.
result.json       The run's record, with its dates and the packages' versions.
"""


class _Written(Record):
    version: int = VERSION
    files: list[str]


@dataclass(frozen=True, repr=False)
class Results(Summarized):
    """Runs side by side, or a sweep. Get one from `hwqnn.compare`.

    Attributes:
        simulated: Whether no result came from quantum hardware.
        cautions: Why a figure may mislead, and what was not recorded.
        tables: By name. Each prints, and has `records()` and `csv()`.
        plots: By name, for `plot`.
        methods: A paragraph for a paper. `str` gives it with its references.
    """

    title: str
    subtitle: str
    simulated: bool
    cautions: Sequence[str]
    tables: Mapping[str, Table]
    plots: Mapping[str, Plot]
    methods: Methods
    circuits: Mapping[str, Model]  # by whose they are; "" for one that all share
    facts: Mapping[str, Mapping[str, str]]  # by run
    raw: Callable[[], Files]  # each run's counts and records

    def summary(self) -> str:
        first = next(iter(self.tables.values()))
        return "\n\n".join([printable(self.title), first.summary(), *map(printable, self.cautions)])

    def document(self) -> dict[str, Any]:
        """Its tables, cautions and methods as plain data, for JSON."""
        return {
            "simulated": self.simulated,
            "cautions": list(self.cautions),
            "tables": {name: {"caption": t.caption, "rows": t.records()} for name, t in self.tables.items()},
            "methods": str(self.methods),
        }

    def plot(self, name: str | None = None) -> "Figure":
        """One of `plots` as a Matplotlib figure; by default the first."""
        if not self.plots:
            raise InputError("There is nothing to plot: nothing has been measured or varied.")
        if name is not None and name not in self.plots:
            hint = suggestion(name, self.plots)
            raise InputError(f"name is {name!r}; expected one of {', '.join(self.plots)}.{hint}")
        return self.plots[name or next(iter(self.plots))].figure()

    @cached_property
    def html(self) -> str:
        """The page, which needs no other file."""
        from hwqnn.figures import inline

        pictures = [(plot, inline(plot.figure(), plot.title)) for plot in self.plots.values()]
        circuits = {name: circuit_panel(model) for name, model in self.circuits.items()}
        return render("results.html", results=self, pictures=pictures, circuits=circuits)

    def _repr_html_(self) -> str:
        return framed(self.html)

    def save(self, path: str | Path) -> None:
        """Write the page to `path`."""
        check_writable(Path(path))
        write_file(Path(path), self.html)

    def paper(self, folder: str | Path) -> None:
        """Write figures, tables, circuits, methods and raw counts, with a README that lists them.

        Args:
            folder: A new or empty folder, or one from an earlier call, whose files are then replaced.
        """
        root = Path(folder)
        with claimed(root, ours=(_WRITTEN,)):
            listed = _Written.read("record", root / _WRITTEN).files if is_file(root / _WRITTEN) else []
            write_file(
                root / _WRITTEN, _Written(files=listed).document()
            )  # so that a second try finds it ours
            stale = set(listed)
            written = []
            try:
                for name, content in self._files():
                    write_file(root / name, content)
                    written.append(name)
                    stale.discard(name)
                _remove(root, stale)
                stale.clear()
            finally:
                write_file(root / _WRITTEN, _Written(files=[*written, *stale]).document())

    def _files(self) -> Files:
        from hwqnn.figures import COLUMN_WIDTH, vector_file

        floats = []
        for name, table in self.tables.items():
            yield f"tables/{name}.tex", latex.table(name, table)
            yield f"tables/{name}.csv", table.csv()
            floats.append(f"tables/{name}")
        for name, figure, caption in self._printed_figures():
            yield f"figures/{name}.pdf", vector_file(figure, "pdf")
            yield f"figures/{name}.svg", vector_file(figure, "svg")
            yield (
                f"figures/{name}.tex",
                latex.figure(name, caption, wide=figure.get_figwidth() > COLUMN_WIDTH),
            )
            floats.append(f"figures/{name}")
        yield "methods.tex", latex.paragraph(self.methods)
        yield "methods.txt", str(self.methods)
        yield "references.bib", latex.bibliography(self.methods.references)
        yield "paper.tex", latex.document(self.title, floats, self.methods, self.cautions)
        yield REPORT, self.html
        yield (
            "README.txt",
            "\n\n".join(map(printable, [self.title, self.subtitle, *self.cautions])) + "\n\n" + _README,
        )
        yield from self.raw()

    def _printed_figures(self) -> Iterator[tuple[str, "Figure", str]]:
        for name, plot in self.plots.items():
            yield name, plot.figure(for_print=True), plot.caption
        for number, (whose, model) in enumerate(self.circuits.items(), 1):
            figure, gates = _printed_circuit(model)
            caption = circuit_caption(model, gates)
            name = "circuit" if len(self.circuits) == 1 else f"circuit_{number}"
            yield name, figure, f"{whose}. {caption}" if whose else caption


def _remove(root: Path, names: set[str]) -> None:
    """Left there, another comparison's figures and counts would pass for this one's."""
    for path in list(root.rglob("*")):
        if path.relative_to(root).as_posix() in names and is_file(path):
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()


def _printed_circuit(model: Model) -> tuple["Figure", int]:
    """In one column if that leaves it squat, or else in both; with as many gates as a page holds."""
    from hwqnn.figures import COLUMN_WIDTH, TEXT_WIDTH
    from hwqnn.model.diagram import diagram

    circuit, readout = drawn_circuit(model)
    gates = _PRINTED_GATES
    figure = diagram(circuit, readout, width=COLUMN_WIDTH, points=6.5, most=gates)
    if figure.get_figheight() > 1.1 * COLUMN_WIDTH:
        figure = diagram(circuit, readout, width=TEXT_WIDTH, points=6.5, most=gates)
    while figure.get_figheight() > _TALLEST_INCHES and gates > 2 * circuit.num_qubits:
        gates = gates * 2 // 3
        figure = diagram(circuit, readout, width=TEXT_WIDTH, points=6.5, most=gates)
    if (excess := figure.get_figheight() / _TALLEST_INCHES) > 1:  # a single line of very many qubits
        figure = diagram(circuit, readout, width=TEXT_WIDTH, points=6.5 / excess, most=gates)
    return figure, gates
