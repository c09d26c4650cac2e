"""Gathers stored runs, or a stored sweep, into results to read and to publish."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

from hwqnn.data.sources import NAMED_SOURCES
from hwqnn.display import plural
from hwqnn.errors import InputError
from hwqnn.execution.journal.keys import model_document
from hwqnn.experiments.stored import StoredSweep, is_sweep
from hwqnn.job.file import FILE_FIELDS
from hwqnn.model.model import Model
from hwqnn.records.provenance import Provenance
from hwqnn.report import layers, origin, side_by_side, spread
from hwqnn.report.exhibits import standing
from hwqnn.report.methods import Described, Methods
from hwqnn.report.results import Files, Results
from hwqnn.report.side_by_side import Entry, final_figures
from hwqnn.report.spread import Trial
from hwqnn.runs.comparison.layers import MeasuredLayer, layers_in, only_measures
from hwqnn.runs.run import Run, open_run
from hwqnn.storage import digest
from hwqnn.text_tables import csv_text

MAX_RUNS = 200
_MOST_NAMING_FIELDS = 3  # a name made of more settings would not fit a legend
_MOST_CIRCUITS = 4  # each diagram can fill a page
# These change no result.
_BESIDE_THE_POINT: dict[str, Any] = {
    "budget": True,
    "forecast": True,
    "cloud": {"account", "instance", "bucket", "prefix"},
}
_PATHS = [".".join(field) for field in FILE_FIELDS]
# What a job's fields only name, or leave out if it came from Python: each heading, and its plural.
_CONTENTS = {
    "table": "tables",
    "circuit": "circuits",
    "given weights": "sets of given weights",
    "calibration": "calibrations or noises",
}


def compare(*sources: Run | str | PathLike[str]) -> Results:
    """Set runs side by side, or gather a sweep. Nothing is measured or spent.

    Args:
        *sources: One or more runs or their folders, finished or not; the folder of one sweep; or the
            folders of PyTorch layers, which are compared with their twins.

    Returns:
        Their tables, figures and methods. `save(path)` writes a page, and `paper(folder)` a paper's files.

    Example:
        >>> import hwqnn
        >>> job = {"simulator": "twin", "data": "iris", "training": {"steps": 1}, "forecast": {"members": 0}}
        >>> runs = [hwqnn.run(job | {"device": name}) for name in ("fake_manila", "fake_lima")]
        >>> [row["run"] for row in hwqnn.compare(*runs).tables["scores"].records()]
        ['fake_manila', 'fake_lima']
    """
    if not 1 <= len(sources) <= MAX_RUNS:
        raise InputError(f"There are {len(sources):,} runs to compare; expected 1 to {MAX_RUNS}.")
    for source in sources:
        if not isinstance(source, Run | str | PathLike):
            raise InputError(f"A source is {source!r:.80}; expected a run or a folder, each as an argument.")
        if not isinstance(source, Run) and is_sweep(Path(source)):
            if len(sources) > 1:
                raise InputError(f"{source} is a sweep, which has a report of its own. Give it alone.")
            return _of_sweep(StoredSweep.open(Path(source)))
    folders = [Path(source) for source in sources if not isinstance(source, Run)]
    if any(map(only_measures, folders)):
        return _of_layers(folders, len(sources))
    runs = [source if isinstance(source, Run) else open_run(Path(source)) for source in sources]
    for place, count in Counter(run.folder.resolve() if run.folder else run for run in runs).items():
        if count > 1:
            name = place if isinstance(place, Path) else "A run"
            raise InputError(f"{name} is given {count} times, and would count as so many runs. Give it once.")
    return _of_runs(runs)


def _of_runs(runs: Sequence[Run]) -> Results:
    settings = _differences(runs)
    named = dict(zip(_names(runs, settings), runs, strict=True))
    entries = [
        Entry(
            name,
            run.result,
            run.design,
            run.state == "finished",
            None if run.design.classes else run.test_answers,
        )
        for name, run in named.items()
    ]
    tables = side_by_side.tables(entries)
    trials = [
        Trial(own, entry.run.simulated, final_figures(entry.run), design=entry.design)
        for entry, own in zip(entries, settings, strict=True)
        if entry.finished
    ]
    if "seed" in settings[0] and len(spread.combinations(trials)) < len(trials):
        tables["seeds"] = spread.table(trials)
    earlier = [name for name, run in named.items() if run.source_rows is None]
    cautions = side_by_side.cautions(entries)
    if earlier:
        cautions.append(
            f"An earlier hwqnn began {', '.join(earlier)}, and did not record the start, the packages' "
            "versions or which source rows went into each split."
        )
    seeds = sorted({entry.design.seed for entry in entries})
    opening = f"The random seed was {seeds[0]}. " if len(seeds) == 1 else f"There were {len(seeds)} seeds. "
    for name in filter(settings[0].__contains__, _CONTENTS):
        count = len({own[name] for own in settings})
        said = f"The runs used {count} different {_CONTENTS[name]}, and none is averaged with another's."
        cautions.append(said)
        opening += f"{said} "
    simulated = [entry.run.simulated for entry in entries]
    described = [Described(e.name, e.design, e.run.provenance or Provenance()) for e in entries]
    data = ", ".join(dict.fromkeys(entry.design.data for entry in entries))
    return Results(
        title=f"{plural(len(runs), 'run')} on {data}",
        subtitle=f"{', '.join(dict.fromkeys(entry.run.device for entry in entries))}. {standing(simulated)}",
        simulated=all(simulated),
        cautions=cautions,
        tables=tables,
        plots=side_by_side.plots(entries),
        methods=Methods.of(described, opening, simulated=all(simulated)),
        circuits=_circuits({name: run.model.model for name, run in named.items()}),
        facts={name: _facts(run) for name, run in named.items()},
        raw=partial(_raw, named),
    )


def _of_sweep(sweep: StoredSweep) -> Results:
    trials = sweep.trials
    groups = spread.combinations(trials)
    sizes = sorted({len(group) for group in groups.values()})
    seeds = plural(sizes[0], "seed") if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]} seeds"
    grid = f"{plural(len(groups), 'combination')} of settings, with {seeds} each"
    described = [
        Described(name, trial.design, trial.provenance)
        for name, group in groups.items()
        for trial in group
        if trial.design and trial.provenance
    ]
    opening = f"The sweep had {grid}. "
    cautions = []
    if sweep.missing:
        cautions.append(f"{plural(sweep.missing, 'cell')} of the grid failed or did not finish.")
    if len(described) < len(trials):
        cautions.append(
            "This folder does not record the sweep's methods or circuit, or which curves belong to which "
            "cell. If an earlier hwqnn wrote it, the same sweep again adds them, and pays for nothing twice."
        )
        opening += "Its methods were not recorded, nor where its gradients came from. "
    simulated = [trial.simulated for trial in trials]
    fields = ", ".join(dict.fromkeys(name for trial in trials for name in trial.settings if name != "seed"))
    return Results(
        title=f"A sweep over {fields or 'seeds'}",
        subtitle=f"{grid}. {standing(simulated)}",
        simulated=all(simulated),
        cautions=cautions,
        tables={"sweep": spread.table(trials)},
        plots=spread.plots(trials),
        methods=Methods.of(described, opening, simulated=all(simulated)),
        circuits={next(iter(groups)) if len(groups) > 1 else "": sweep.model} if sweep.model else {},
        facts={},
        raw=partial(_raw_cells, sweep),
    )


def _of_layers(folders: Sequence[Path], sources: int) -> Results:
    if len(folders) < sources or not all(map(only_measures, folders)):
        raise InputError("A PyTorch layer has no scores to set beside a run's. Give only layers' folders.")
    found = [layer for folder in dict.fromkeys(map(Path.resolve, folders)) for layer in layers_in(folder)]
    names = [layer.folder.name for layer in found]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    simulated = [layer.stored.design.simulated for layer in found]
    if len(set(simulated)) > 1:
        names = [
            f"{name} (simulated)" if offline else name for name, offline in zip(names, simulated, strict=True)
        ]
    named = dict(zip(names, found, strict=True))
    records = {name: layer.result for name, layer in named.items()}
    devices = ", ".join(dict.fromkeys(record.design.device for record in records.values()))
    return Results(
        title=f"{plural(len(found), 'PyTorch layer')} on {devices}",
        subtitle=standing(simulated),
        simulated=all(simulated),
        cautions=list(layers.cautions(records)),
        tables=layers.tables(records),
        plots=layers.plots(records),
        methods=layers.methods(records),
        circuits=_circuits({name: layer.placement.best.model for name, layer in named.items()}),
        facts={name: layers.facts(record) for name, record in records.items()},
        raw=partial(_raw, named),
    )


def _differences(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's values of the job's fields in which the runs differ. A file goes by its name alone.

    Where runs would pass for seeds of one experiment though their contents differ, those are numbered.
    """
    jobs = []
    for run in runs:
        fields: dict[str, Any] = {}
        for name, value in run.job.model_dump(mode="json", exclude=_BESIDE_THE_POINT).items():
            fields |= (
                {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
            )
        fields["model.weights"] = run.job.model.shown_weights
        files = {name: PurePath(fields[name]).name for name in _PATHS if isinstance(fields[name], str)}
        split = "time" if run.design.time_order else "random"
        jobs.append(fields | files | {"device": run.result.device, "data.split": split})
    differing = [name for name in jobs[0] if any(job[name] != jobs[0][name] for job in jobs)]
    settings = [{name: job[name] for name in differing} for job in jobs]
    alike = [digest({name: value for name, value in own.items() if name != "seed"}) for own in settings]
    contents = [_contents(run) for run in runs]
    for name in _CONTENTS:
        found = defaultdict(set)
        for group, content in zip(alike, contents, strict=True):
            found[group].add(content[name])
        if max(map(len, found.values())) > 1:
            distinct = list(dict.fromkeys(content[name] for content in contents))
            for own, content in zip(settings, contents, strict=True):
                own[name] = 1 + distinct.index(content[name])
    return settings


def _contents(run: Run) -> dict[str, object]:
    """What it learnt from and ran on. The circuit that a job describes may vary with the seed's split."""
    job, identity = run.job, run.identity
    if identity is None:  # they were not recorded, so only a built-in set is known again
        own_circuit = digest(model_document(run.model.model)) if run.design.layers is None else None
        table = job.data.source if job.data.source in NAMED_SOURCES else run.folder
        identity = {"data": table, "model": own_circuit, "device": run.design.calibrated, "settings": {}}
    return {
        "table": identity["data"],
        "circuit": identity["model"],
        "given weights": identity.get("weights"),
        "calibration": (identity["device"], identity["settings"].get("noise")),
    }


def _names(runs: Sequence[Run], settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """By the settings that set them apart or, where those are many or do not, by their folders."""
    names = [spread.brief(own) or run.result.device for run, own in zip(runs, settings, strict=True)]
    if len(settings[0]) > _MOST_NAMING_FIELDS or len(set(names)) < len(names):
        names = [run.folder.resolve().name if run.folder else run.result.device for run in runs]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    if len({run.result.simulated for run in runs}) == 1:
        return names
    return [f"{n} (simulated)" if run.result.simulated else n for n, run in zip(names, runs, strict=True)]


def _circuits(models: Mapping[str, Model]) -> dict[str, Model]:
    """The first few that differ, each under the name of the first run that has it."""
    distinct: dict[str, str] = {}
    for name, model in models.items():
        distinct.setdefault(digest([model_document(model), model.weights]), name)
    names = list(distinct.values())[:_MOST_CIRCUITS]
    return {name if len(names) > 1 else "": models[name] for name in names}


def _facts(run: Run) -> dict[str, str]:
    folder = {"Folder": run.folder.resolve().name} if run.folder else {}
    return folder | origin.facts(run.result, run.job, run.design.time_order)


def _raw(named: Mapping[str, Run | MeasuredLayer]) -> Files:
    listed = []
    for number, (name, run) in enumerate(named.items(), 1):
        folder = f"runs/{number}-{re.sub(r'[^A-Za-z0-9_]+', '-', name).strip('-'):.40}"
        listed.append((name, folder, run.result.simulated))
        for file, content in run.raw_files():
            yield f"{folder}/{file}", content
    if listed:
        yield "runs.csv", csv_text(["run", "folder", "simulated"], listed)


def _raw_cells(sweep: StoredSweep) -> Files:
    yield "tables/cells.csv", sweep.table
    yield from _raw(sweep.runs)
