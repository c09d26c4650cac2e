"""What the theory says of a job, in words and figures: the estimates, the bounds that apply, and advice."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hwqnn.display import ABSENT, aligned, dollars, plural, significant
from hwqnn.errors import Argument
from hwqnn.records.advice import AdviceRecord
from hwqnn.records.prediction import AGREEMENT, PredictionRecord
from hwqnn.records.result import RunRecord
from hwqnn.theory.bound import Bound, BoundPair

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RULES_OF_THUMB = ("stability_index", "learning_rate")  # listed with the bounds, though they bound nothing
_TITLES = {
    "gap": "Test loss minus training loss",
    "added_loss": "Loss that noise adds",
    "gradient": "Share of a gradient left",
    "shots": f"Shots for {AGREEMENT:.0%} of classes to hold",
    "shot_factor": "Shots worth one without noise",
}
_NINETY = 1.645


def estimate_rows(prediction: PredictionRecord) -> list[tuple[str, ...]]:
    """A heading and a row for each estimate. A run adds what its probe gives, and what it found."""
    run = prediction if isinstance(prediction, RunRecord) else None
    checks = run.comparison.noise_costs if run else {}
    rows: list[tuple[str, ...]] = []
    if (gap := prediction.expected_gap) is not None:
        reach = _NINETY * (prediction.gap_spread or 0.0)
        seen = run.comparison.observed_bounds.get("generalization") if run else None
        expected = (_figure("gap", gap), _range("gap", gap - reach, gap + reach))
        rows.append((_TITLES["gap"], *expected, ABSENT, _figure("gap", seen)))
    for name, cost in prediction.noise_costs.items():
        if cost.value is None:
            continue
        probed = found = ABSENT
        if check := checks.get(name):
            probed = _figure(name, check.value)
            found = _figure(name, check.measured)
            if check.measured is None and check.learned is not None:
                found = f"{_figure(name, check.learned)} on its twin"
        expected = (_figure(name, cost.value), _range(name, cost.low, cost.high))
        rows.append((_title(prediction, name), *expected, probed, found))
    heading = ("Estimates", "Expected", "Typical range", "After the probe", "In the run")
    return [row if run else row[:3] for row in (heading, *rows)] if rows else []


def estimate_notes(prediction: PredictionRecord) -> list[str]:
    """Why a closed form does not apply, and whether the gap was a surprise."""
    checks = prediction.comparison.noise_costs if isinstance(prediction, RunRecord) else {}
    notes = []
    for name, cost in prediction.noise_costs.items():
        check = checks.get(name)
        if reason := cost.reason or (check.reason if check else ""):
            found = ""
            if check and check.learned is not None:
                found = f" The twin learned from the run gives {_figure(name, check.learned)}."
            notes.append(
                f"{_title(prediction, name)}: the closed form does not apply, since {reason}.{found}"
            )
    if isinstance(prediction, RunRecord) and prediction.expected_gap is not None and prediction.gap_spread:
        seen = prediction.comparison.observed_bounds.get("generalization", 0.0)
        if seen > prediction.expected_gap + 3 * prediction.gap_spread:
            notes.append(
                "The gap is far wider than expected. The test rows may differ from the training rows."
            )
    return notes


def says_something(bound: Bound | None) -> bool:
    """Whether the job meets the bound's assumptions, and it beats the trivial one."""
    return bound is not None and bound.applies and not bound.vacuous and bound.value != 0


def applying_bounds(prediction: PredictionRecord) -> list[tuple[str, str, Bound]]:
    """Those that say something of this job: the name, `published` or `tightened`, and the bound."""
    return [
        (name, kind, bound)
        for name, pair in prediction.bounds.items()
        for kind, bound in (("published", pair.published), ("tightened", pair.tightened))
        if bound and says_something(bound) and name not in RULES_OF_THUMB
    ]


def other_bounds(prediction: PredictionRecord) -> Iterator[tuple[BoundPair, str]]:
    """Each quantity with no bound that says something of this job, and the first reason why."""
    applying = {name for name, _, _ in applying_bounds(prediction)}
    for name, pair in prediction.bounds.items():
        bound = pair.tightened or pair.published  # the tightened one assumes less
        if bound is None or name in applying:
            continue
        if name in RULES_OF_THUMB:
            yield pair, "A rule of thumb, and no bound."
        elif bound.unmet:
            yield pair, bound.unmet[0]
        elif bound.value is None:
            yield pair, f"No value: {bound.reason}."
        else:
            yield pair, "No better than the trivial bound." if bound.vacuous else "Zero for this job."


def bound_lines(prediction: PredictionRecord) -> Iterator[tuple[str, str]]:
    """The bounds that apply, and where to find the rest."""
    applying = applying_bounds(prediction)
    for name, kind, bound in applying:
        yield prediction.bounds[name].title, f"{bound.text} ({kind} bound)"
    where = Argument("bounds", "--bounds")
    label, count = ("Other bounds", "The rest are") if applying else ("Bounds", "All are")
    yield label, f"{count} vacuous or do not apply here; {where} lists each, with the reason"
    if prediction.twin is None or prediction.twin.error is not None:  # advice needs a twin
        yield "Advice", f"{Argument('hwqnn.advise', 'hwqnn advise')} finds the depth, rows and shots to use"


def advice_summary(advice: AdviceRecord) -> str:
    priced = any(depth.usd for depth in advice.depths)
    rows: list[tuple[str, ...]] = [
        ("Layers", "p̃", "Noiseless loss", "+ noise", "+ gap", "= test loss", _score_name(advice), "Price")
    ]
    for depth in advice.depths:
        mark = "→ " if depth.layers == advice.layers and len(advice.depths) > 1 else ""
        noise, gap = depth.train_loss - depth.noiseless_loss, depth.test_loss - depth.train_loss
        losses = [f"{loss:.4f}" for loss in (depth.noiseless_loss, noise, gap, depth.test_loss)]
        score, price = _score(advice, depth.score), dollars(depth.usd)
        rows.append((f"{mark}{depth.layers or ABSENT}", f"{depth.rate:.3f}", *losses, score, price))
    reading = "These are estimates from the twin and the training rows. Nothing was spent."
    if advice.layers != min(advice.depths, key=lambda depth: depth.test_loss).layers:
        reading += " Noise raises the loss before it flips classes, so the advice lies past the least loss."
    sections = [
        "\n".join(_conclusions(advice)),
        aligned([row if priced else row[:-1] for row in rows], left=0),
        reading,
        *(f"Note: {note}" for note in advice.notes),
    ]
    return "\n\n".join(sections)


def advice_figure(advice: AdviceRecord) -> "Figure":
    """The losses and the score against depth, with the advised depth marked."""
    from hwqnn.figures import MUTED, new_figure

    depths = advice.depths
    layers = [depth.layers or 1 for depth in depths]
    with new_figure((8.4, 3.7)) as figure:
        losses, scores = figure.subplots(1, 2)
        losses.plot(layers, [depth.test_loss for depth in depths], "o-", label="test: with noise and the gap")
        losses.plot(layers, [depth.train_loss for depth in depths], "s--", label="training: with noise")
        losses.plot(layers, [depth.noiseless_loss for depth in depths], "^:", label="training: no noise")
        losses.set(title="Expected loss", ylim=(0, None))
        scores.plot(layers, [depth.score for depth in depths], "o-")
        scores.set(title=f"{_score_name(advice)} on new rows")
        scores.yaxis.set_major_formatter(lambda value, _: _score(advice, value))
        figure.legend(loc="outside lower center", ncols=3)
        for axes in (losses, scores):
            axes.axvline(advice.layers or 1, color=MUTED, linewidth=1)
            axes.set(xlabel="layers", xscale="log")
            axes.set_xticks(layers, map(str, layers))
            axes.minorticks_off()
        figure.suptitle(f"Depth on {advice.device} (estimates from the twin)")
    return figure


def _conclusions(advice: AdviceRecord) -> Iterator[str]:
    if advice.layers and len(advice.depths) > 1:
        past = " Past that, noise and the gap outweigh what layers add."
        deepest = advice.layers == advice.depths[-1].layers
        yield f"Use {plural(advice.layers, 'layer')} on {advice.device}.{'' if deepest else past}"
    needs = advice.needs
    target = f"{_score_name(advice)} of {_score(advice, needs.target)}"
    if needs.rows and needs.shots:
        rows = f"about {needs.rows:,} training rows (the job has {needs.present_rows:,})"
        if needs.rows == needs.present_rows:
            rows = f"no more than the job's {needs.rows:,} training rows"
        yield f"{target} needs {rows}, and {plural(needs.shots, 'shot')} for each prediction."
    elif needs.ceiling < needs.target:
        yield f"{target} is out of this model's reach. Try model.encoding: linear, or more features."
    else:
        yield f"{target} needs many times the job's {needs.present_rows:,} training rows."
    yield f"With unlimited rows and shots it would reach about {_score(advice, needs.ceiling)}."


def _score_name(advice: AdviceRecord) -> str:
    return "R²" if advice.task == "regression" else "Accuracy"


def _score(advice: AdviceRecord, value: float) -> str:
    return f"{value:.3f}" if advice.task == "regression" else f"{value:.1%}"


def _title(prediction: PredictionRecord, name: str) -> str:
    if name == "shots" and prediction.settings.task == "regression":
        return "Shots for a tenth of the labels' spread"
    return _TITLES[name]


def _figure(name: str, value: float | None) -> str:
    if value is None:
        return ABSENT
    if name in ("shots", "shot_factor"):
        return significant(float(f"{value:.2g}"))
    return f"{value:.1%}" if name == "gradient" else f"{value:.4f}"


def _range(name: str, low: float | None, high: float | None) -> str:
    return ABSENT if low == high else f"{_figure(name, low)} to {_figure(name, high)}"
