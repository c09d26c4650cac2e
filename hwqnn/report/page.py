"""Self-contained HTML pages. Templates extend `base.html`, and everything put into them is escaped."""

from collections.abc import Sequence
from functools import cache
from html import escape

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hwqnn import __version__
from hwqnn.devices.calibration import Calibration
from hwqnn.display import dollars, duration, microseconds, moment, percent, plural, significant
from hwqnn.job.job import Job
from hwqnn.model.model import Model
from hwqnn.records.result import RunRecord
from hwqnn.report import origin, summary, theory

_PITCH = 40  # SVG units between neighbouring qubits
_DRAWN_GATES = 200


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
        chip=chip_map(calibration, [patch.qubits for patch in run.patches], label="in use"),
        data=origin.data_name(job),
        facts=origin.facts(run, job, time_order),
        circuit=circuit_panel(model) if model else "",
    )


def circuit_panel(model: Model) -> Markup:
    """The model's diagram, with its caption. On a phone it scrolls sideways."""
    from hwqnn.figures import inline
    from hwqnn.model.diagram import diagram

    figure = diagram(model.circuit, model.readout, width=10.3, points=9, most=_DRAWN_GATES)
    return Markup(
        '<figure><div class="scroll"><div class="circuit" style="width: {:.0f}pt">{}</div></div>'
        "<figcaption>{}</figcaption></figure>"
    ).format(
        72 * figure.get_figwidth(),
        inline(figure, "The circuit's diagram"),
        origin.circuit_caption(model, _DRAWN_GATES),
    )


def chip_map(calibration: Calibration, copies: Sequence[Sequence[int]] = (), *, label: str = "") -> Markup:
    """A chip as inline SVG with its legend, or nothing for a device with no chip.

    Args:
        calibration: The chip.
        copies: The qubits of each copy of a circuit, which are ringed.
        label: What the legend calls those qubits.
    """
    from hwqnn.devices.chip_map import RAMP, ChipMap  # loads Matplotlib

    if not calibration.qubits:
        return Markup()
    chip = ChipMap(calibration)
    copy_of = {qubit: copy for copy, qubits in enumerate(copies) for qubit in qubits}
    picture = render(
        "chip_map.html",
        chip=chip,
        at={qubit: _PITCH * point for qubit, point in chip.at.items()},
        width=_PITCH * chip.width,
        height=_PITCH * chip.height,
        chosen_qubits=copy_of,
        chosen_pairs=[(a, b) for a, b in chip.couplers if a in copy_of and copy_of[a] == copy_of.get(b)],
        label=label,
        ramp=RAMP,
    )
    return Markup(picture)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("hwqnn.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    formats = (dollars, duration, microseconds, moment, percent, plural, significant)
    environment.filters.update({format_.__name__: format_ for format_ in formats})
    environment.globals["version"] = __version__
    return environment
