"""A methods paragraph, with its references. Every statement in it comes from a stored record."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from hwqnn.display import labels, plural, printable
from hwqnn.records.provenance import Apparatus, Design, LayerDesign, Provenance
from hwqnn.report.references import ADAM, DU, MITIQ, QISKIT, REUPLOADING, SHIFT, SPSA, ZHU, ZNE, Reference
from hwqnn.report.summary import SEPARATE_DRAWS

# Citations are kept apart from text, so that no name of a user's can pass for one.
Part = str | Reference
_Setup = TypeVar("_Setup", bound=Apparatus)

_MOST_VARIANTS = 4
_ALL_SIMULATED = "All results are simulated: no quantum processor was used. "
_SPLITS = {"train": "training", "validation": "validation", "test": "test"}
_SIMULATORS = {
    "aer": "hwqnn's density-matrix simulator with noise channels that Qiskit Aer built",
    "aer state vector": "Qiskit Aer's state-vector simulator",
    "density matrix": "hwqnn's density-matrix simulator",
    "light cones": "hwqnn's exact tensor-network simulator of each output's light cone",
    "braket": "hwqnn's density-matrix simulator on the program as Braket's interpreter read it",
    "twin": "hwqnn's own simulator",
}
_NOISES = {
    "calibrated": "",
    "typical": ", and added errors drawn at random from those typical of real devices",
    "learned": ", and added errors drawn from a fit to earlier counts",
}
_OPTIMIZERS: dict[str, tuple[Part, ...]] = {
    "adam": ("Adam", ADAM),
    "sgd": ("stochastic gradient descent",),
    "gauss-newton": ("a trust-region Gauss–Newton method",),
    "alternating": ("classical fits of the head, each followed by a whitened gradient step with momentum",),
}
_HEADS = {
    "none": "",
    "linear": " A trained classical linear layer turned the circuit's outputs into answers.",
    "label-states": " Each class had a state of one qubit, and the nearest was the answer.",
    "expectations": " The answers were read from the observables' expectation values.",
    "probabilities": " Each bit string counted for one class, and the likeliest class was the answer.",
}
_MITIGATIONS: dict[str, tuple[Part, ...]] = {
    "readout": (" Outputs were corrected for the calibration's readout errors.",),
    "rescale": (" Outputs were rescaled to undo the effective depolarizing rate.",),
    "zne": (" Outputs were extrapolated to zero noise", ZNE, " from folded gates, with Mitiq", MITIQ, "."),
}


class Described(NamedTuple, Generic[_Setup]):
    name: str  # which the seeds of one combination share
    design: _Setup
    provenance: Provenance


@dataclass(frozen=True)
class Methods:
    parts: Sequence[Part]

    @classmethod
    def of(cls, trainings: Sequence[Described[Design]], opening: str, *, simulated: bool) -> "Methods":
        """What the trainings share is said once, and the rest for each. `opening` is about them all."""
        parts: list[Part] = [_ALL_SIMULATED, opening] if simulated else [opening]
        if trainings:
            for topic in (_device, _simulation, _data, _model, _start, _training, _gradients):
                parts += _on(topic, trainings)
            parts.append(_sizes([training.design for training in trainings]))
            parts += [*_on(_layout, trainings), *_on(_mitigation, trainings), *_rates(trainings)]
            parts += _on(_software, trainings)
        return cls(parts)

    @classmethod
    def of_layers(cls, layers: Sequence[Described[LayerDesign]], usage: str) -> "Methods":
        """Of PyTorch layers. `usage` says how much they measured."""
        parts: list[Part] = [_ALL_SIMULATED] if all(layer.design.simulated for layer in layers) else []
        for topic in (_device, _simulation, _layer, _layer_gradients, _layout, _mitigation):
            parts += _on(topic, layers)
        return cls([*parts, *_rates(layers), usage, *_on(_software, layers)])

    @property
    def references(self) -> list[Reference]:
        """In the order of their first citation."""
        return list(dict.fromkeys(part for part in self.parts if isinstance(part, Reference)))

    def paragraph(self) -> str:
        """As plain text, with the references' numbers."""
        cited = self.references
        return "".join(
            f" [{cited.index(part) + 1}]" if isinstance(part, Reference) else printable(part)
            for part in self.parts
        ).strip()

    def __str__(self) -> str:
        listed = (f"[{number}] {reference}" for number, reference in enumerate(self.references, 1))
        return "\n".join([self.paragraph(), "", *listed, ""])


def _on(
    topic: Callable[[_Setup, Provenance], Iterator[Part]], trainings: Sequence[Described[_Setup]]
) -> Iterator[Part]:
    """Each different thing that the topic says, and of whom."""
    variants: dict[tuple[Part, ...], dict[str, None]] = defaultdict(dict)
    for name, design, provenance in trainings:
        variants[tuple(topic(design, provenance))][f"({name})" if "," in name else name] = None
    # What is simulated, and where gradients came from, is never left out.
    most = len(variants) if topic in (_device, _gradients, _layer_gradients) else _MOST_VARIANTS
    for sentence, names in list(variants.items())[:most]:
        if sentence:
            first = str(sentence[0])
            if len(variants) > 1 and topic is not _device:
                first = f"For {_listed(list(names))}, {first[0].lower()}{first[1:]}"
            yield from (first, *sentence[1:], " ")
    if len(variants) > most:
        yield f"({plural(len(variants) - most, 'other case')} omitted.) "


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_VARIANTS:
        names = [*names[: _MOST_VARIANTS - 1], f"{len(names) - _MOST_VARIANTS + 1:,} others"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _span(counts: Sequence[int], one: str, many: str | None = None) -> str:
    most = plural(max(counts), one, many)
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"


def _day(time: datetime) -> str:
    return f"{time:%Y-%m-%d}"


def _device(design: Apparatus, provenance: Provenance) -> Iterator[Part]:
    first, last = provenance.first_sent, provenance.last_sent
    when = ""
    if first and last:
        when = f" on {_day(first)}" if _day(first) == _day(last) else f" from {_day(first)} to {_day(last)}"
    dated = f" of {_day(design.calibrated)}" if design.calibrated else ""
    if design.kind == "qpu":
        yield f"Circuits ran on the quantum processor {design.device}{when}"
        yield f", compiled for its calibration{dated}." if dated else "."
    elif design.simulator is None:
        yield f"Circuits were simulated on the cloud simulator {design.device}{when}."
    elif design.kind == "noise model":
        yield f"The device {design.device} was an abstract noise model, and no real chip."
    elif design.representative:
        yield f"The device {design.device} was simulated from its vendor's median figures."
    else:
        yield f"The device {design.device} was simulated from {design.chip}'s calibration{dated}."


def _simulation(design: Apparatus, _: Provenance) -> Iterator[Part]:
    if design.simulator:
        noise = _NOISES[design.noise] if design.kind == "offline chip" else ""
        drawn = f"{SEPARATE_DRAWS} " if design.drawn_separately else ""
        yield f"The simulation used {_SIMULATORS[design.simulator]}{noise}. {drawn}{design.mismatch}".rstrip()


def _data(design: Design, _: Provenance) -> Iterator[Part]:
    rows = design.rows
    task = f"{design.classes} classes" if design.classes else "a regression"
    sizes = [f"{rows[split]:,} {name}" for split, name in _SPLITS.items() if rows[split]]
    yield f"The data were {design.data} ({plural(design.columns, 'column')}, {task}), "
    yield f"with {_listed(sizes)} rows"
    if design.test_data:
        yield f", the last from {design.test_data}"
    if design.group:
        yield f", split so that each {design.group} stayed whole"
    elif design.time_order and rows["train"]:
        yield f", split in time by {design.time_order}, with the earliest for training"
    if design.scored_rows < rows["test"]:
        yield f"; {design.scored_rows:,} of the test rows were scored"
    yield "."
    if design.components:
        components = plural(design.components, "principal component")
        yield f" They were reduced to {components} of the training rows."


def _model(design: Design, _: Provenance) -> Iterator[Part]:
    yield f"The model had {plural(design.qubits, 'qubit')} and {plural(design.weights, 'weight')}"
    if design.layers is None:
        yield ", in a circuit that was supplied to hwqnn."
    elif design.ansatz == "lattice":
        yield f", in {plural(design.layers, 'layer')} of CZ gates along the device's couplers, between RY "
        yield "gates on every qubit. "
        if design.encoding == "linear":
            yield "Each gate angle was a classical linear function of all the features."
        else:
            yield "The features were added to the angles before each layer"
            yield from (REUPLOADING, ".")
    elif design.encoding == "reuploading":
        yield ", and uploaded the features "
        yield "once" if design.layers == 1 else f"{design.layers} times"
        yield REUPLOADING
        yield f" between trainable {design.ansatz} blocks"
        if design.ansatz == "hardware-efficient" and design.qubits > 1:
            yield ZHU
        yield "."
    elif design.encoding == "linear":
        yield f", with the {design.ansatz} ansatz at {plural(design.layers, 'layer')}. Each gate angle was a "
        yield "trained classical linear function of all the features."
    else:
        yield f", with the {design.encoding} encoding and {plural(design.layers, f'{design.ansatz} block')}."
    yield _HEADS[design.head]


def _start(design: Design, _: Provenance) -> Iterator[Part]:
    if design.start == "twin":
        yield "The weights were first trained classically, on a noisy simulation of the device"
        yield f", taking the best of {design.starts} random starts." if design.starts > 1 else "."
    else:
        yield (
            "The initial weights were given."
            if design.start == "given"
            else "The initial weights were random."
        )


def _training(design: Design, _: Provenance) -> Iterator[Part]:
    if not design.steps:
        yield f"No training step ran on the {_where(design)}, which only scored those weights."
        return
    weighted = "class-weighted " if design.class_weighted else ""
    if design.gradient == "head":
        yield f"No weight of the circuit was trained on the {_where(design)}, which measured each row once. "
        yield f"The head was fitted to those outputs classically, by the {weighted}{design.loss} loss, "
        yield "under an L2 penalty that was chosen on held-out rows."
        return
    yield f"Training on the {_where(design)} minimized the {weighted}{design.loss} loss with "
    yield from _OPTIMIZERS[design.optimizer]
    if design.l2:
        yield f", under an L2 penalty of {design.l2:g}"
    if design.ridge:
        yield ", with a ridge penalty on the encoding"
    yield ", and with early stopping on the validation rows." if design.early_stopping else "."


def _where(design: Apparatus) -> str:
    return "simulated device" if design.simulated else "device"


def _gradients(design: Design, _: Provenance) -> Iterator[Part]:
    if not design.steps or design.gradient == "head":
        return
    if design.gradient == "twin":
        yield "Gradients were at first not measured" if design.fallback else "Gradients were not measured"
        yield f"{_from_twin(design)}, in several updates for each step. {design.fallback}".rstrip()
    elif design.shots is None and design.gradient != "spsa":
        yield "Gradients were computed exactly, by classical simulation."
    else:
        yield from _measured(design, design.gradient)


def _from_twin(design: Apparatus) -> str:
    return (
        f": the {_where(design)} gave only outputs, and gradients were computed classically, on a noise "
        "model of it (its twin)"
    )


def _measured(design: Apparatus, gradient: str) -> Iterator[Part]:
    if gradient == "spsa":
        yield from (f"Gradients were estimated from the {_where(design)}'s outputs by SPSA", SPSA, ".")
    else:
        yield from (
            f"Gradients were measured on the {_where(design)} by the parameter-shift rule",
            SHIFT,
            ".",
        )


def _layer(design: LayerDesign, _: Provenance) -> Iterator[Part]:
    yield f"A circuit of {plural(design.qubits, 'qubit')} and {plural(design.weights, 'weight')} served as a "
    yield f"PyTorch layer, from {plural(design.features, 'input')} to {plural(design.outputs, 'output')}. "
    yield f"Each circuit took {plural(design.shots, 'shot')}"
    yield f", and the chip held {design.copies} copies of it side by side." if design.copies > 1 else "."


def _layer_gradients(design: LayerDesign, _: Provenance) -> Iterator[Part]:
    if design.gradient == "twin":
        yield f"Gradients were not measured{_from_twin(design)}, which was not fitted to these counts."
    elif design.gradient:
        yield from _measured(design, design.gradient)


def _sizes(designs: Sequence[Design]) -> str:
    """As ranges, since each device and seed may be given sizes of its own."""
    trained = [design for design in designs if design.steps]
    sentences = []
    if trained:
        steps = _span([design.steps for design in trained], "step")
        sentences.append(f"The schedule had {steps} of {_span([d.batch for d in trained], 'row')}. ")
    if ended := [design.steps_done for design in trained if design.steps_done < design.steps]:
        which = (
            "Training" if len(ended) == len(designs) else f"In {len(ended)} of {len(designs)} cases, training"
        )
        sentences.append(f"{which} stopped after {_span(ended, 'step')}. ")
    shots = []
    if means := [design.shots for design in trained if design.shots]:
        shots.append(f"a mean of {_span(means, 'shot')} in training")
    if finals := [design.final_shots for design in designs if design.shots and design.final_shots]:
        shots.append(f"at least {_span(finals, 'shot')} for the last score")
    if shots:
        sentences.append(f"Each circuit took {_listed(shots)}. ")
    if exact := sum(design.shots is None for design in designs):
        which = "Outputs" if exact == len(designs) else f"In {exact} of {len(designs)} cases, outputs"
        sentences.append(f"{which} were exact, with no shot noise. ")
    if max(copies := [design.copies for design in designs]) > 1:
        sentences.append(f"The chip held {_span(copies, 'copy', 'copies')} of the circuit side by side. ")
    return "".join(sentences)


def _layout(design: Apparatus, _: Provenance) -> Iterator[Part]:
    if design.two_qubit_gates is None:
        return
    yield f"The compiled circuit had {plural(design.two_qubit_gates, 'two-qubit gate')}"
    if design.physical_qubits:
        first, *others = design.physical_qubits
        yield f", on the physical {'qubits' if len(first) > 1 else 'qubit'} {labels(first)}"
        if others:
            rest = sorted(qubit for copy in others for qubit in copy)
            yield f", with {plural(len(others), 'more copy', 'more copies')} on {labels(rest)}"
    yield "."


def _rates(trainings: Sequence[Described[_Setup]]) -> Iterator[Part]:
    """As ranges, since a rate depends on the rows, and so on the seed."""
    yield from ("The effective depolarizing rate p̃", DU)
    yield " is the share by which noise pulls an output towards one half. "
    rates = defaultdict(list)
    for name, design, _ in trainings:
        if design.rate is not None:
            rates[name].append(design.rate)
    if not rates:
        return

    def span(values: Sequence[float]) -> str:
        return " to ".join(dict.fromkeys(f"{end:.2g}" for end in (min(values), max(values))))

    said = span([rate for own in rates.values() for rate in own])
    if len(rates) <= _MOST_VARIANTS and len({span(own) for own in rates.values()}) > 1:
        said = _listed([f"{span(own)} ({name})" for name, own in rates.items()])
    yield f"Its calibrated value was {said}. "


def _mitigation(design: Apparatus, _: Provenance) -> Iterator[Part]:
    parts = [part for method in design.mitigation for part in _MITIGATIONS[method]]
    if design.corrected:
        parts.append(" Errors in the gate angles were learned from the counts, and subtracted.")
    if design.suppression:
        applied = "The vendor applied" if design.kind == "qpu" else "The simulation included"
        parts.append(f" {applied} {_listed(design.suppression)}.")
    first, *rest = parts or ["No error mitigation was applied."]
    yield from (str(first).lstrip(), *rest)


def _software(_: Apparatus, provenance: Provenance) -> Iterator[Part]:
    if not provenance.versions:
        yield from ("The work used hwqnn and Qiskit", QISKIT, ", whose versions were not recorded.")
        return
    found = provenance.versions
    main = [f"{name} {' then '.join(found.get(name.lower(), []))}" for name in ("Python", "hwqnn", "Qiskit")]
    yield from (f"The software was {_listed(main)}", QISKIT)
    yield ", from when the run was resumed; what began it was not recorded." if provenance.partial else "."
