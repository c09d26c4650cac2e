"""The theory's estimates against simulated runs: `python -m benchmarks.theory [gap] [costs] [depth]`."""

import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np

from hwqnn.job.job import Job
from hwqnn.prediction.advice import advice_for
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.prediction.gap import expected_gap
from hwqnn.prediction.noise_costs import NoiseLaw, noise_costs
from hwqnn.records.folder import RunFolder
from hwqnn.records.prediction import Spread
from hwqnn.runs.running import run_experiment
from hwqnn.training.history import History

SEEDS = 20
DATA: dict[str, dict[str, Any]] = {
    "cancer": {"source": "breast_cancer", "features": 4},
    "digits": {"source": "digits", "classes": [1, 8], "features": 4},
    "circle": {"source": "circle"},
    "annulus": {"source": "annulus"},
    "iris": {"source": "iris"},
    "wine": {"source": "wine", "features": 4},
    "diabetes": {"source": "diabetes", "features": 4},
}
OPTIMIZERS: dict[str, dict[str, Any]] = {
    "gauss-newton": {"steps": 12, "batch": 48},
    "adam": {"steps": 60, "batch": 16},
    "sgd": {"steps": 80, "batch": 8, "learning_rate": 0.3},
}


def on_hidden(experiment: Experiment) -> History:
    """A training on the device that the prediction does not know."""
    return simulate(experiment, placement=experiment.hidden, purpose="hidden")


def small_job(
    data: str, rows: int, layers: int, optimizer: str, *, encoding: str = "reuploading", **training: Any
) -> Job:
    source = DATA[data] | {"train": rows} | ({"features": "auto"} if encoding == "linear" else {})
    qubits = 3 if data in ("annulus", "iris", "wine") else 2
    usual = {"optimizer": optimizer, "shots": 128, "evaluations": 1, "starts": 2, **OPTIMIZERS[optimizer]}
    return Job.load(
        {
            "device": "fake_lagos" if layers == 2 else "fake_manila",
            "data": source,
            "model": {"qubits": qubits, "layers": layers, "encoding": encoding},
            "training": usual | training,
            "execution": {"probe": False, "copies": 1},
        }
    )


def gap_jobs() -> list[Job]:
    """Each loss with each optimizer twice, then heads, regressions and training on the twin."""
    sizes = cycle([(36, 4), (140, 6), (26, 3), (80, 9), (56, 2)])
    sources = cycle(["cancer", "circle", "digits", "cancer"])
    grid = product(("square", "cross-entropy", "fidelity"), OPTIMIZERS, range(2))
    jobs = [small_job(next(sources), *next(sizes), optimizer, loss=loss) for loss, optimizer, _ in grid]
    first = {"start": "twin", "steps": 3}
    return [
        *jobs,
        small_job("iris", 60, 4, "gauss-newton"),
        small_job("diabetes", 60, 4, "adam", l2=0.001),
        small_job("cancer", 50, 5, "adam", gradient="spsa"),
        small_job("digits", 40, 4, "gauss-newton", gradient="twin", steps=3),
        small_job("digits", 60, 1, "gauss-newton", encoding="linear"),
        small_job("wine", 45, 1, "adam", encoding="linear"),
        small_job("diabetes", 100, 3, "adam", encoding="linear"),
        small_job("cancer", 150, 3, "sgd", encoding="linear", class_weight="balanced"),
        small_job("digits", 30, 5, "gauss-newton", **first),
        small_job("cancer", 100, 1, "gauss-newton", encoding="linear", **first),
        small_job("diabetes", 40, 1, "gauss-newton", encoding="linear", **first),
        small_job("circle", 100, 3, "adam", encoding="linear", **first),
    ]


def gap() -> None:
    print(
        "data           rows layers encoding    loss          optimizer    start  expected  observed ± s.e."
    )
    twofold = either = 0
    jobs = gap_jobs()
    for job in jobs:
        first = Experiment(job)
        expected, observed = [], []
        for seed in range(2000, 2000 + SEEDS):
            experiment = Experiment(job.with_(seed=seed), samples=first.samples, placement=first.placement)
            expected.append(expected_gap(experiment, simulate(experiment)).expected)
            history = on_hidden(experiment)
            observed.append((history.final("test_loss") - history.final("train_loss"))[0])
        estimate, mean, error = np.mean(expected), np.mean(observed), np.std(observed, ddof=1) / SEEDS**0.5
        close = mean / 2 <= estimate <= 2 * mean
        twofold += close
        either += close or abs(estimate - mean) <= 2 * error
        print(
            f"{job.data.source:14} {job.data.train:4} {job.model.layers:6} {job.model.encoding:11} "
            f"{experiment.schedule.loss:13} {job.training.optimizer:12} {job.training.start:6} "
            f"{estimate:8.4f}  {mean:8.4f} ± {error:.4f}",
            flush=True,
        )
    print(f"Of {len(jobs)}: {twofold} within a factor of 2, and {either} within that or two standard errors.")
    experiment = Experiment(Job.load("quickstart"))
    simulate(experiment)  # a prediction has made its twins by now
    start = time.process_time()
    history = simulate(experiment, 5, copies=(0,))
    expected_gap(experiment, history)
    noise_costs(experiment, history.weights, Spread(low=0.1, mid=0.15, high=0.2))
    print(f"With the costs of noise, on quickstart it takes {time.process_time() - start:.2f} s.")


def costs() -> None:
    """After each run's probe, the closed forms against the hidden device at the same weights."""
    cases = [
        ("fake_torino", "cancer", {"qubits": 4, "layers": 3}),
        ("fake_fez", "digits", {"qubits": 2, "layers": 8}),
        ("fake_manila", "circle", {"qubits": 2, "layers": 4}),
        ("fake_brisbane", "iris", {"qubits": 3, "layers": 3}),
        ("fake_kingston", "diabetes", {"qubits": 2, "layers": 4}),
        ("fake_manila", "cancer", {"qubits": 2, "layers": 2, "encoding": "linear"}),
    ]
    found: dict[str, list[tuple[float, bool]]] = {}
    for (device, data, model), seed in product(cases, range(4)):
        settings = {"device": device, "simulator": "twin", "data": DATA[data], "model": model, "seed": seed}
        experiment = Experiment(Job.load(settings | {"forecast": {"members": 0}}))
        with tempfile.TemporaryDirectory() as folder:
            result = run_experiment(experiment, RunFolder(folder), Path(folder)).result
        law = NoiseLaw(experiment, np.array(result.weights))
        truth = law.on_twins(experiment.hidden.only(result.probes[0].kept))
        line = f"{device:14} {data:9}"
        for name, check in result.comparison.noise_costs.items():
            error = np.nan if check.value is None else check.value / truth[name] - 1
            found.setdefault(name, []).append((abs(error), bool(check.reason)))
            line += f"  {name} {truth[name]:8.4g} {error:+6.1%}{'*' if check.reason else ' '}"
        print(line, flush=True)
    print("* says why it does not apply")
    for name, pairs in found.items():
        errors = np.array([error for error, excused in pairs if not excused])
        print(
            f"{name}: {len(pairs) - len(errors)} of {len(pairs)} do not apply. Of the rest, "
            f"{(errors <= 0.15).sum()} of {len(errors)} are within 15%; the worst is {errors.max():.0%}."
        )


def depth(first_seed: int = 100) -> None:
    """Advice from one seed's training rows, against test scores on hidden devices under other seeds."""
    cases = [
        ("fake_torino", "cancer", 114, {"qubits": 4}),
        ("fake_manila", "digits", 60, {"qubits": 2}),
        ("fake_fez", "circle", 200, {"qubits": 2}),
        ("fake_brisbane", "wine", 90, {"qubits": 3}),
        ("fake_manila", "cancer", 60, {"qubits": 2, "encoding": "linear"}),
    ]
    depths = (1, 2, 3, 4, 6, 8, 12)
    for device, data, rows, model in cases:
        source = DATA[data] | {"train": rows, "seed": first_seed}
        settings = {"device": device, "data": source, "model": model, "seed": first_seed}
        job = Job.load(settings | {"execution": {"probe": False, "copies": 1}})
        base = Experiment(job)
        advice = advice_for(base, layers=depths)
        scores = {}
        for layers in depths:
            first = Experiment(job.with_({"model.layers": layers}), data=base.data)
            each = []
            for seed in range(first_seed + 1, first_seed + 1 + SEEDS):
                experiment = Experiment(first.job.with_(seed=seed), data=base.data, placement=first.placement)
                last = {first.schedule.steps: first.schedule.evaluations[first.schedule.steps]}
                experiment = experiment.with_(schedule=replace(first.schedule, evaluations=last))
                each.append(on_hidden(experiment).final("test_accuracy")[0])
            scores[layers] = 100 * np.mean(each)
        swept = " ".join(f"{layers}: {score:.1f}" for layers, score in scores.items())
        behind = max(scores.values()) - scores[advice.layers or 1]
        print(
            f"{device:14} {data:7} advised {advice.layers}, {behind:.1f} points behind ({swept})", flush=True
        )


if __name__ == "__main__":
    for part in (gap, costs, depth):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
