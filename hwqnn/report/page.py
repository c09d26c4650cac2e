"""Self-contained HTML pages. Templates extend `base.html`, and everything put into them is escaped."""

from collections.abc import Mapping, Sequence, Set
from functools import cache
from html import escape
from statistics import median
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hwqnn import __version__
from hwqnn.devices.calibration import Calibration
from hwqnn.display import dollars, duration, labels, microseconds, moment, percent, plural, significant
from hwqnn.job.job import Job
from hwqnn.model.model import Model
from hwqnn.records.result import RunRecord
from hwqnn.report import origin, summary, theory

_PITCH = 40  # SVG units between neighbouring qubits
_DRAWN_GATES = 200
_FAINTEST = 0.001  # a rate or an error below this is drawn like it, since the colours are logarithmic
_FAINT_SHARE = 1 / 3  # of the median; errors that are lost in shot noise would else paint all the others red

_Pairs = Set[tuple[int, int]]  # couplers, the lower label first


def render(template: str, **context: object) -> str:
    """The HTML of one of the packaged templates, filled from `context`."""
    return _environment().get_template(template).render(**context)


def framed(page: str) -> str:
    """For a notebook. A frame keeps the page's style apart from the notebook's."""
    return f'<iframe sandbox srcdoc="{escape(page)}" style="width:100%;height:48em;border:0"></iframe>'


def run_page(
    run: RunRecord,
    job: Job,
    calibration: Calibration,
    model: Model | None = None,
    time_order: str | None = None,
) -> str:
    """The HTML of a run, finished or stopped. `calibration` is the one that it started with."""
    from hwqnn.report import run_charts  # loads Matplotlib

    # A page gets shared, and the account's names are no part of the result.
    settings = job.model_dump(
        mode="json", exclude_defaults=True, exclude={"cloud": {"account", "instance", "bucket"}}
    )
    if job.model.weights is not None:
        settings["model"]["weights"] = job.model.shown_weights
    unused = _unused_couplers(run, calibration, model)
    return render(
        "run.html",
        run=run,
        job=job,
        job_text=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
        calibration=calibration,
        words=summary,
        theory=theory,
        zip=zip,
        curves=run_charts.curve_charts(run),
        charts=run_charts,
        chip=chip_map(calibration, [patch.qubits for patch in run.patches], label="in use", unused=unused),
        readout_maps=_readout_maps(run, calibration, unused),
        has_observables=bool(model and model.observables),
        data=origin.data_name(job),
        facts=origin.facts(run, job, time_order),
        circuit=circuit_panel(model) if model else "",
    )


def circuit_panel(model: Model) -> Markup:
    """The model's diagram, with its caption. On a phone it scrolls sideways."""
    from hwqnn.figures import inline
    from hwqnn.model.diagram import diagram

    figure = diagram(*origin.drawn_circuit(model), width=10.3, points=9, most=_DRAWN_GATES)
    return Markup(
        '<figure><div class="scroll"><div class="circuit" style="width: {:.0f}pt">{}</div></div>'
        "<figcaption>{}</figcaption></figure>"
    ).format(
        72 * figure.get_figwidth(),
        inline(figure, "The circuit's diagram"),
        origin.circuit_caption(model, _DRAWN_GATES),
    )


def chip_map(
    calibration: Calibration,
    copies: Sequence[Sequence[int]] = (),
    *,
    label: str = "",
    unused: _Pairs = frozenset(),
) -> Markup:
    """A chip as inline SVG with its legend, or nothing for a device with no chip.

    Args:
        calibration: The chip.
        copies: The qubits of each copy of a circuit, which are ringed.
        label: What the legend calls those qubits.
        unused: Couplers among them that the circuit leaves out.
    """
    if not calibration.qubits:
        return Markup()
    layout = _layout(calibration)
    copy_of = {qubit: copy for copy, qubits in enumerate(copies) for qubit in qubits}
    within = [(a, b) for a, b in layout["chip"].couplers if a in copy_of and copy_of[a] == copy_of.get(b)]
    chosen = [pair for pair in within if pair not in unused]
    return Markup(render("chip_map.html", chosen_qubits=copy_of, chosen_pairs=chosen, label=label, **layout))


def _unused_couplers(run: RunRecord, calibration: Calibration, model: Model | None) -> _Pairs:
    """Those that a lattice leaves out."""
    if model is None or model.graph is None or list(model.graph.qubits) != run.patches[0].qubits:
        return set()
    qubits = model.graph.qubits
    used = {frozenset((qubits[a], qubits[b])) for a, b in model.graph.edges}
    among = (set(coupler.qubits) for coupler in calibration.couplers)
    return {(min(pair), max(pair)) for pair in among if pair <= set(qubits) and pair not in used}


def _readout_maps(run: RunRecord, calibration: Calibration, unused: _Pairs) -> dict[str, Markup]:
    """Each measured qubit's rate and its error, by the maps' titles."""
    from hwqnn.devices.chip_map import Scale  # loads Matplotlib

    checks = run.comparison.readouts
    if not checks:
        return {}
    layout = _layout(calibration)
    chip = layout["chip"]
    pairs = [pair for pair, coupler in chip.couplers.items() if coupler.usable and pair not in unused]
    shown: dict[str, Mapping[int, float]] = {
        "Probed rate p̃" if run.probes else "Calibrated rate p̃": {check.qubit: check.rate for check in checks},
        "Error": {check.qubit: check.error for check in checks if check.error is not None},
    }
    return {
        title: Markup(
            render(
                "readout_map.html",
                title=title,
                values=values,
                scale=Scale(_raised(list(values.values()))),
                pairs=[] if chip.dense else pairs,
                **layout,
            )
        )
        for title, values in shown.items()
        if values
    }


def _raised(values: list[float]) -> list[float]:
    floor = max(_FAINTEST, _FAINT_SHARE * median(values))
    return [max(value, floor) for value in values]


def _layout(calibration: Calibration) -> dict[str, Any]:
    """What any map of a chip is drawn from."""
    from hwqnn.devices.chip_map import RAMP, ChipMap  # loads Matplotlib

    chip = ChipMap(calibration)
    at = {qubit: _PITCH * point for qubit, point in chip.at.items()}
    return {
        "chip": chip,
        "at": at,
        "width": _PITCH * chip.width,
        "height": _PITCH * chip.height,
        "ramp": RAMP,
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hwqnn.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    formats = (dollars, duration, labels, microseconds, moment, percent, plural, significant)
    environment.filters.update({format_.__name__: format_ for format_ in formats})
    environment.globals["version"] = __version__
    return environment
