"""A plan as text, as a page, and as a job file."""

import os
from collections import defaultdict
from operator import attrgetter
from pathlib import Path
from typing import Any

import yaml

from hwqnn.display import aligned, dollars, duration
from hwqnn.experiments.search.result import Option, PlanResult
from hwqnn.job.file import FILE_FIELDS, changed_fields
from hwqnn.report.exhibits import MOST_SERIES, style
from hwqnn.report.page import render

HEADING = "# Chosen by `hwqnn plan`"
BY_DEVICE = "The best on each device, where the wait is that of the whole run with its queues"
_SETTINGS = ("device", "encoding", "layers", "method", "steps", "batch", "shots", "learning_rate")
HEADER = (*(name.replace("_", " ") for name in _SETTINGS), "cost", "QPU s")


def score_text(result: PlanResult, score: float) -> str:
    return f"{score:.3f}" if result.task == "regression" else f"{score:.1%}"


def score_name(result: PlanResult) -> str:
    if result.balanced:
        return "balanced accuracy"
    return "R²" if result.task == "regression" else "accuracy"


def verdict(result: PlanResult) -> str:
    choice, name = result.choice, score_name(result)
    forecast = f"{score_text(result, choice.score)} ± {score_text(result, result.error)}"
    if not result.beats_guessing:
        return (
            f"No affordable setting beats guessing: the best has a forecast {name} of {forecast}, and "
            f"guessing {score_text(result, result.guessing.score)}. Do not pay for this run."
        )
    best = max(result.baselines, key=lambda baseline: baseline.score)
    return (
        f"Run on {choice.device}{_with_suppression(choice)} for {dollars(choice.cost.usd)}: "
        f"the forecast {name} is {forecast}. "
        f"On the same rows, {best.name} reaches {score_text(result, best.score)} for free."
    )


def table_rows(result: PlanResult) -> list[tuple[list[str], bool]]:
    """The cells of the frontier, the job as it stands and the defaults, and whether each is the choice."""
    rows = []
    for option in result.options:
        if option in result.frontier or option.names or option == result.choice:
            cells = ["–" if value is None else str(value) for name, value in option if name in _SETTINGS]
            cells += [dollars(option.cost.usd), f"{option.cost.qpu_seconds:,.0f}"]
            cells += [score_text(result, option.score), _remark(option)]
            rows.append((cells, option == result.choice))
    return rows


def device_rows(result: PlanResult) -> list[list[str]]:
    """A heading, and the best setting of each device that has one. Nothing for a plan of one device."""
    if len(result.devices) == 1:
        return []
    rows = [["device", score_name(result), "cost", "wait", "rate", "method", "steps", ""]]
    for entry in result.devices:
        if best := entry.best:
            figures = [score_text(result, best.score), dollars(best.cost.usd)]
            figures += [duration(entry.wall_clock_seconds or 0), f"{best.rate:.3f}"]
            remark = "← choice" if best == result.choice else ""
            rows.append(
                [entry.device, *figures, best.method + _with_suppression(best), str(best.steps), remark]
            )
    return rows


def device_notes(result: PlanResult) -> list[str]:
    """Why a device has no setting, or what its wait assumes. Devices with the same to say share a line."""
    sharing = defaultdict(list)
    for entry in result.devices:
        if entry.note and len(result.devices) > 1:
            sharing[entry.note].append(entry.device)
    return [f"{', '.join(devices)}: {note}" for note, devices in sharing.items()]


def _remark(option: Option) -> str:
    return " ".join(filter(None, [" and ".join(option.names), _with_suppression(option).lstrip()]))


def _with_suppression(option: Option) -> str:
    return f" with {' and '.join(option.suppression)}" if option.suppression else ""


def plan_text(result: PlanResult) -> str:
    rows = [[*cells, "← choice" if chosen else ""] for cells, chosen in table_rows(result)]
    table = aligned([[*HEADER, score_name(result), "", ""], *rows], left=1)
    classical = ", ".join(
        f"{b.name} {score_text(result, b.score)}" for b in (*result.baselines, result.guessing)
    )
    method = f"The best at each price, of {len(result.options)} settings simulated on the twin"
    method += f" and scored on {result.validation_rows:,} validation rows:"
    notes = [f"Note: {note}" for note in result.notes]
    sections = [[verdict(result)], [method, table], [f"Classical, untuned: {classical}.", *notes]]
    if devices := device_rows(result):
        sections.insert(2, [f"{BY_DEVICE}:", aligned(devices, left=1), *device_notes(result)])
    return "\n\n".join("\n".join(lines) for lines in sections)


def plan_page(result: PlanResult) -> str:
    from matplotlib.ticker import LogLocator

    from hwqnn.figures import INK, MUTED, chart

    priced = all(option.cost.usd > 0 for option in result.options)
    price = attrgetter("cost.usd" if priced else "cost.shots")

    def draw(axes: Any) -> None:
        for index, device in enumerate(sorted({option.device for option in result.options})):
            mine = [option for option in result.options if option.device == device]
            # Colours and markers repeat after different counts, so that no two devices look alike.
            look = style(index) | {"marker": style(index + index // MOST_SERIES)["marker"]}
            scores = [option.score for option in mine]
            axes.scatter([*map(price, mine)], scores, s=18, alpha=0.7, label=Path(device).name, **look)
        axes.plot([*map(price, result.frontier)], [o.score for o in result.frontier], color=INK, linewidth=1)
        axes.scatter(
            price(result.choice), result.choice.score, s=140, marker="*", color=INK, label="choice", zorder=3
        )
        for baseline, line in zip((*result.baselines, result.guessing), ("--", "-.", ":"), strict=True):
            axes.axhline(baseline.score, color=MUTED, linestyle=line, linewidth=1, label=baseline.name)
        axes.set(
            xscale="log",
            xlabel="US dollars" if priced else "shots",
            ylabel=f"validation {score_name(result)}",
        )
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.xaxis.set_minor_formatter("")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))

    return render(
        "plan.html",
        result=result,
        verdict=verdict(result),
        header=[*HEADER, score_name(result), ""],
        rows=table_rows(result),
        by_device=BY_DEVICE,
        devices=device_rows(result),
        device_notes=device_notes(result),
        picture=chart(draw, "The forecast of each setting against its cost", (7.4, 3.8)),
    )


def planned_job(fields: dict[str, Any], result: PlanResult, destination: Path) -> str:
    """The user's own job with the choice put in, and its files named from where it will lie."""
    fields = changed_fields(fields, result.changes)
    for *sections, key in FILE_FIELDS:
        section = (fields.get(sections[0]) or {}) if sections else fields
        name = section.get(key)
        if isinstance(name, str) and ("." in name or "/" in name) and Path(name).exists():
            section[key] = os.path.relpath(name, destination.resolve().parent)
    forecast = f"{score_name(result)} {score_text(result, result.choice.score)}"
    heading = f"{HEADING}: forecast {forecast}, for {dollars(result.choice.cost.usd)}.\n"
    return heading + yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)
