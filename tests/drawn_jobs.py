"""Tiny jobs drawn from the whole schema, and the commands that each must pass through."""

import json
import random
import re
import warnings
from contextlib import nullcontext
from typing import Literal, NamedTuple, get_args, get_origin
from unittest.mock import patch

import numpy as np
import pandas
import yaml

import hwqnn
from hwqnn.backends.registry import is_cloud
from hwqnn.prediction.experiment import Experiment
from hwqnn.spec import Spec
from tests.backends.braket_cases import serving
from tests.cloud.jobs import server_for

ROWS = 48
# Each label of the table, with its classes.
LABELS = {
    "two": ["no", "yes"],
    "rare": [0, 1],
    "three": ["x", "y", "z"],
    "five": list("pqrst"),
    "size": [],
    ("size", "mass"): [],
    ("size", "mass", "age"): [],
}
OFFLINE = ["fake_manila"] * 3 + ["fake_guadalupe", "fake_garnet", "fake_forte", "fake_ibex"]
CHIPLESS = ["ideal", "depolarizing:0.05"]
CLOUD = ["ibm_manila", "ibm_manila", "iqm_garnet", "sv1"]
CIRCUIT = """OPENQASM 3.0;
include "stdgates.inc";
input array[float, 2] x;
input array[float, 4] w;
qubit[3] q;
ry(x[0]) q[0]; rx(x[1]) q[1]; ry(x[0] * x[1]) q[2];
ry(w[0]) q[0]; cx q[0], q[1]; crx(w[1]) q[1], q[2]; cx q[2], q[0];
ry(w[2]) q[0]; ry(w[2] + w[3]) q[1]; rx(w[3]) q[2];
"""
# These are always drawn, since their defaults make a job slow.
SIZES = {
    "model.layers": [1, 1, 2],
    "training.steps": [0, 1, 2, 2, 3, 3, "auto"],
    "training.starts": [1, 2],
    "execution.copies": [1, 1, 1, 2, "auto"],
    "forecast.members": [0, 1, 3, 3],
}
# Besides these, a field takes the words that its type lists, and true and false if it is a switch.
VALUES = {
    "noise": ["calibrated"],
    "seed": [1, 2**32 - 1],
    "data.features": [1, 2, 3],
    "data.train": [2, 9, 20, 0.5],
    "data.test": [1, 7, 0.3, "test.csv"],
    "data.validation": [1, 6, 0.2],
    "data.group": ["site"],
    "data.seed": [5],
    "data.spread": [0.1, 1.5],
    "data.keep": [["a"]],
    "data.categorical": [["c"]],
    "model.qubits": [1, 2, 3, 4],
    "model.inputs": [["x[1]", "x[0]"]],
    "model.readout": [[1], [2, 0], [0, 1, 2]],
    "model.observables": [["Z0"], ["X0", "-Z1"], [{"ZZ": 1, "XI": 0.5}], ["Z0", "Y1", "Z0 Z1"]],
    "model.weights": [[0.3, -1.0, 2.0, 0.0]],
    "training.batch": [1, 2, 5, 1000],
    "training.shots": [1, 2, 30, 100, 500],
    "training.learning_rate": [0.01, 0.5, 20],
    "training.l2": [0.01, 10],
    "training.ridge": [0, 5],
    "training.initial_range": [[0, 0], [-0.5, 2]],
    "training.patience": [1, None],
    "training.evaluations": [1, 2, 50],
    "training.evaluation_rows": [1, 5],
    "training.evaluation_shots": [1, 128],
    "execution.mitigation": ["readout", "rescale", "zne", ["readout", "rescale"], ["readout", "zne"]],
    "execution.qubits": [[1, 2], [3, 2, 1]],
    "execution.exclude": [[1], [4]],
    "budget.usd": [1e6],
    "budget.qpu_seconds": [1e7],
    "budget.shots": [10**9, 3000],
    "mismatch.noise_scale": [0, 2],
    "mismatch.angle_error": [0.05, 0.4],
    "mismatch.drift": [1],
    "cloud.twirls": [1, 3],
    "cloud.prefix": ["drawn"],
    "cloud.queue_minutes": [0, 600],
    "cloud.attempts": [1],
    "prices.date": ["2026-01-01"],
    "prices.usd_per_second": [0, 0.8],
    "prices.usd_per_submission": [0, 0.3],
    "prices.usd_per_shot": [0, 0.001],
    "timing.submission_seconds": [0, 5],
    "timing.row_seconds": [0, 0.01],
    "timing.rep_delay_us": [0, 500],
    "timing.reset_us": [0, 20],
    "timing.margin": [0, 0.5],
    "timing.queued_seconds": [0],
    "timing.gate_ns": [40],
    "timing.coupler_ns": [200],
    "timing.readout_ns": [900],
    "limits.min_shots": [10],
    "limits.max_shots": [64],
    "limits.max_rows": [20],
    "limits.max_executions": [20_000],
    "limits.max_gates": [2000],
    "limits.max_gate_shots": [10**7],
    "limits.max_angles": [2000],
    "limits.longest_submission_seconds": [600],
    "limits.max_open": [2],
    "limits.submissions_per_minute": [4],
    "limits.cancellations_per_second": [1],
    "limits.searches_per_second": [1],
}
# These depend on the table or the device, or pick the kind of model.
SET_FIRST = {"device", "data.source", "data.label", "data.ignore", "model.circuit"}
# These name an account, or files that must be fetched.
NOT_DRAWN = {"cloud.account", "cloud.instance", "cloud.region", "cloud.bucket", "data.folder"}
# How often a field is drawn, by its name or else its section's.
CHANCES = {"training": 0.3, "execution": 0.3, "model": 0.3, "data": 0.15, "mismatch": 0.15, "forecast": 0.2}
CHANCES |= {"prices": 0.05, "timing": 0.04, "limits": 0.04, "cloud": 0.15, "budget": 0.1}
CHANCES |= {"simulator": 0.7, "noise": 0.3, "seed": 0.5, "training.start": 0.6, "model.encoding": 0.7}
CHANCES |= {"model.observables": 0.12, "model.weights": 0.06, "execution.qubits": 0.06}
OWN_CIRCUIT = {"model.inputs", "model.readout"}
BUILT_IN = {"model.qubits", "model.layers", "model.input_scaling", "model.encoding", "model.ansatz"}
MOST_REPAIRS = 6


class Outcome(NamedTuple):
    fields: dict
    refusals: list[str]  # of the job as it was drawn, and then with each refused field left out
    state: str  # finished, refused or paused


def schema_fields():
    """The type of each field of a job, by its dotted name."""
    fields = {}
    for name, field in hwqnn.Job.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Spec):
            fields |= {
                f"{name}.{key}": part.annotation for key, part in field.annotation.model_fields.items()
            }
        else:
            fields[name] = field.annotation
    return fields


def listed_values(annotation):
    if annotation is bool:
        return [True, False]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) in (tuple, dict):
        return []
    return [value for part in get_args(annotation) for value in listed_values(part)]


def draw(seed):
    """A job's fields by their dotted names. Each has its own generator, so a new field moves no other."""
    first = random.Random(f"{seed} first")
    label = first.choice(list(LABELS))
    wanted = [label] if isinstance(label, str) else list(label)
    fields = {
        "device": first.choice(first.choices([OFFLINE, CHIPLESS, CLOUD], [7, 1, 2])[0]),
        "data.source": "table.csv",
        "data.label": label if isinstance(label, str) else wanted,
    }
    if first.random() < 0.2:
        fields |= {"model.circuit": "circuit.qasm", "data.features": 2}
    classes = LABELS[label]
    values = VALUES | {
        "data.classes": [classes[:2]] if classes else [],
        "training.class_weight": [{classes[0]: 3}] if classes else [],
    }
    unsuited = BUILT_IN if "model.circuit" in fields else OWN_CIRCUIT
    for name, annotation in schema_fields().items():
        chance = random.Random(f"{seed} {name}")
        choices = SIZES.get(name) or [*listed_values(annotation), *values.get(name, [])]
        often = 1 if name in SIZES else CHANCES.get(name, CHANCES.get(name.partition(".")[0], 0.2))
        if choices and name not in {*fields, *unsuited} and chance.random() < often:
            fields[name] = chance.choice(choices)
    if fields.get("data.header") is False:  # the table has one, and the other fields name its columns
        del fields["data.header"]
    unused = ["two", "rare", "three", "five", "size", "mass", "age", "site"]
    unused += first.choice([[], ["colour"], ["colour"], ["colour", "c"]])
    fields["data.ignore"] = [name for name in unused if name not in (*wanted, fields.get("data.group"))]
    if is_cloud(fields["device"]):
        # A server keeps its own time, and a run that was quoted at another rightly stops at its ceiling.
        fields = {name: value for name, value in fields.items() if not name.startswith("timing.")}
        fields["budget.usd"] = 1e6
    return fields


def write_files(folder, seed, fields):
    generator = np.random.default_rng(seed)
    for name, rows in (("table.csv", ROWS), ("test.csv", 10)):
        a, b, noise = generator.normal(size=(3, rows)).round(3)
        rank = (a + b + 0.3 * noise).argsort().argsort() / rows
        columns = {"a": a, "b": b, "c": generator.integers(3, size=rows)}
        columns["colour"] = generator.choice(["red", "blue"], rows)
        columns["site"] = generator.integers(12, size=rows) + (100 if name == "test.csv" else 0)
        for label in ("two", "three", "five"):
            columns[label] = np.array(LABELS[label])[(rank * len(LABELS[label])).astype(int)]
        columns["rare"] = (rank > 0.85).astype(int)
        columns |= {"size": a + b + 0.5 * noise, "mass": 1000 + 50 * (a - b + noise), "age": a * b + noise}
        table = pandas.DataFrame(columns)
        if fields.get("data.missing", "error") != "error":
            table.loc[3, "b"] = np.nan
        dialect = {"sep": ";", "decimal": ","} if fields.get("data.decimal") == "," else {}
        table.to_csv(folder / name, index=False, **dialect)
    (folder / "circuit.qasm").write_text(CIRCUIT)


def try_job(seed, folder):
    """Take a drawn job through the commands. Anything but a refusal before the run begins is raised.

    A refusal tests little, so the job is tried again without the drawn field that the refusal names.
    """
    fields, refusals = draw(seed), []
    device = fields["device"]
    with serving(server_for(device)) if is_cloud(device) else nullcontext(), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # NumPy's, of a result that is not a number
        while len(refusals) <= MOST_REPAIRS:
            write_files(folder, seed, fields)
            try:
                predict_and_run(fields, folder)
            except hwqnn.InputError as error:
                if (folder / "run" / "job.json").exists():
                    raise
                refusals.append(str(error))
                if not (refused := named_field(fields, str(error))):
                    break
                del fields[refused]
            except hwqnn.RunStopped as stop:
                if "the signal is gone" not in str(stop) or not is_broken(fields, folder):
                    raise
                report_and_apply(folder)
                return Outcome(fields, refusals, "paused")
            else:
                report_and_apply(folder)
                return Outcome(fields, refusals, "finished")
    return Outcome(fields, refusals, "refused")


def is_broken(fields, folder):
    """Whether the probe is meant to stop the run: the job broke its device, or drew one with no signal."""
    if "mismatch.angle_error" in fields:
        return True
    truth = Experiment(hwqnn.Job.load(folder / "job.yaml")).hidden.best
    return not truth.device.is_cloud and hwqnn.estimate_rate(truth).total > 0.9


def named_field(fields, message):
    """The drawn field that a message names first, in full if it can."""
    optional = [name for name in fields if name not in SET_FIRST]
    in_full = {name: name for name in optional}
    by_key = {name.rpartition(".")[2]: name for name in optional}
    by_section = {name.partition(".")[0]: name for name in optional}
    words = re.findall(r"\w+(?:\.\w+)?", message)
    for spellings in (in_full, by_key, by_section):
        for word in words:
            if word in spellings:
                return spellings[word]
    return None


def predict_and_run(fields, folder):
    sections = {}
    for name, value in fields.items():
        section, _, key = name.rpartition(".")
        (sections.setdefault(section, {}) if section else sections)[key] = value
    job = folder / "job.yaml"
    job.write_text(yaml.safe_dump(sections, default_flow_style=None))
    prediction = hwqnn.predict(job)
    assert str(prediction)
    json.dumps(prediction.document(), allow_nan=False)
    with patch("hwqnn.report.page.run_page", return_value=""):  # it is slow, and `report` makes it again
        run = hwqnn.run(job, folder / "run")
    assert run.state == "finished" and np.isfinite(run.weights).all()
    assert run.prediction.cost.shots == prediction.cost.shots


def report_and_apply(folder):
    run = hwqnn.open_run(folder / "run")
    report = run.report()
    assert str(report) and "</html>" in report.html
    json.dumps(run.result.document(), allow_nan=False)
    assert hwqnn.compare(run).methods.paragraph()

    run.model.save(folder / "model.json")
    model = hwqnn.load_model(folder / "model.json").on(budget=1e6, folder=folder / "applied")
    # Rows that it trained on, since others may lie outside their range and be refused.
    header, *lines = (folder / "table.csv").read_text().splitlines()
    rows = [lines[number - 2] for number in run.source_rows["train"][:4]]
    (folder / "rows.csv").write_text("\n".join([header, *rows]))
    applied = pandas.DataFrame(model.apply(folder / "rows.csv", shots=100))
    assert len(applied) == len(rows) and np.isfinite(applied.select_dtypes("number")).all(axis=None)
    assert str(model.score(folder / "rows.csv", shots=100))
