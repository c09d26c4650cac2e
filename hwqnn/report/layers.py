"""The tables, plots and cautions of PyTorch layers, each given by its name."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hwqnn.display import labels, moment, plural
from hwqnn.records.layer import Agreement, LayerRecord
from hwqnn.report.exhibits import MOST_SERIES, Column, Plot, Table, first_series, standing, style
from hwqnn.report.methods import Described, Methods
from hwqnn.report.origin import versions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Layers = Mapping[str, LayerRecord]

_LAYER = Column("layer", "Layer")
_NOTABLE_EXCESS = 1.05  # times the quote
_PURPOSES = {"step": "training", "gradient": "gradients", "evaluation": "evaluation"}


def cautions(layers: Layers) -> Iterator[str]:
    for name, layer in layers.items():
        if layer.agreement and layer.agreement.missed:
            misled = " Its gradients came from that twin." if layer.design.gradient == "twin" else ""
            yield f"{name}: the twin missed the device by {layer.agreement.twin_error:.2f} (RMS).{misled}"
        used = layer.usage.values()
        if sum(each.spent.usd for each in used) > _NOTABLE_EXCESS * sum(each.quote.usd for each in used):
            yield f"{name}: the price came to more than the quote."
    yield "The data, the loss, the optimizer and the other layers were PyTorch's, and are not recorded."


def tables(layers: Layers) -> dict[str, Table]:
    """By the names of their files."""
    said = standing([layer.design.simulated for layer in layers.values()])
    agreement = [
        {
            _LAYER: name,
            Column("gradient", "Gradients"): layer.design.gradient,
            Column("values", "Values compared", "{:,}"): layer.agreement and layer.agreement.values,
            Column("twin_error", "From the twin", "{:.4f}"): layer.agreement and layer.agreement.twin_error,
            Column("ideal_error", "From no noise", "{:.4f}"): layer.agreement and layer.agreement.ideal_error,
            Column("shot_noise", "Shot noise", "{:.4f}"): layer.agreement and layer.agreement.shot_noise,
            Column("rate", "Predicted p̃", "{:.2%}"): layer.rate,
            Column("fitted_rate", "Fitted p̃", "{:.2%}", ("low_95", "high_95")): (
                (layer.fitted_rate.value, max(0.0, layer.fitted_rate.low), layer.fitted_rate.high)
            ),
            Column("angle_error", "Angle error, rad", "{:.2f}"): layer.angle_error,
        }
        for name, layer in layers.items()
    ]
    usage = [
        {
            _LAYER: name,
            Column("purpose", "For"): _PURPOSES[purpose],
            Column("calls", "Calls", "{:,}"): used.calls,
            Column("rows", "Rows", "{:,}"): used.rows,
            Column("submissions", "Submissions", "{:,}"): used.spent.submissions,
            Column("shots", "Shots", "{:,}"): used.spent.shots,
            Column("qpu_seconds", "QPU seconds", "{:,.0f}"): used.spent.qpu_seconds,
            Column("quote_usd", "Quoted", "${:,.2f}"): used.quote.usd,
            Column("usd", "Spent", "${:,.2f}"): used.spent.usd,
        }
        for name, layer in layers.items()
        for purpose, used in layer.usage.items()
    ]
    return {
        "twin": Table.of(
            "The device against its twin",
            "The RMS distance of each measured qubit's P(1), before any mitigation and less shot noise, from "
            "the twin as it was before the first shot, and from the noiseless circuit. The effective "
            f"depolarizing rate p̃ was then fitted to the counts, and its range is a 95% interval. {said}",
            agreement,
        ),
        "costs": Table.of(
            "What was measured",
            "A call counts as training if autograd was on. For a simulated device, the price is what the "
            f"real one would have billed. {said}",
            usage,
        ),
    }


def plots(layers: Layers) -> dict[str, Plot]:
    compared = {name: layer.agreement for name, layer in layers.items() if layer.agreement}
    if not compared:
        return {}
    names, shown = list(compared)[:MOST_SERIES], list(compared.values())[:MOST_SERIES]
    simulated = all(layers[name].design.simulated for name in names)
    rest = first_series(len(compared))
    return {
        "outputs": Plot(
            "Measured against predicted",
            f"A sample of the measured qubits' P(1), against the twin's. On the line, the two agree.{rest}",
            partial(_draw_outputs, shown),
            names,
            simulated,
            height=0.8,
        ),
        "errors": Plot(
            "The twin's error, call by call",
            f"The RMS distance of the measured P(1) from the twin's, less shot noise.{rest}",
            partial(_draw_errors, shown),
            names,
            simulated,
        ),
    }


def methods(layers: Layers) -> Methods:
    described = [Described(name, layer.design, layer.provenance) for name, layer in layers.items()]
    used = [
        each for layer in layers.values() for purpose, each in layer.usage.items() if purpose != "gradient"
    ]
    rows, calls = (
        plural(sum(each.rows for each in used), "row"),
        plural(sum(each.calls for each in used), "call"),
    )
    return Methods.of_layers(described, f"In all, the outputs of {rows} were measured, in {calls}. ")


def facts(layer: LayerRecord) -> dict[str, str]:
    known = layer.provenance
    sent = f"sent from {moment(known.first_sent)} to {moment(known.last_sent)}"
    return {
        "Qubits": "; ".join(map(labels, layer.patches)),
        "Submissions": sent if known.first_sent else "none went to a vendor",
        "Software": versions(known) + (" (since it was resumed)" if known.partial else ""),
    }


def _draw_outputs(agreements: list[Agreement], axes: "Axes") -> None:
    from hwqnn.figures import MUTED

    axes.axline((0, 0), (1, 1), color=MUTED, linewidth=0.7)
    for index, agreement in enumerate(agreements):
        axes.plot(*np.transpose(agreement.points), linestyle="", markersize=1.8, alpha=0.6, **style(index))
    axes.set(xlabel="The twin's P(1)", ylabel="Measured P(1)", xlim=(0, 1), ylim=(0, 1))


def _draw_errors(agreements: list[Agreement], axes: "Axes") -> None:
    for index, agreement in enumerate(agreements):
        axes.plot(agreement.calls, agreement.twin_errors, markersize=2.5, **style(index))
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Call", ylabel="RMS error", ylim=(0, None))
