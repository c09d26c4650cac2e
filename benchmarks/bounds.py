"""Tests the tightened bounds on random jobs that meet their assumptions, and R₁ on Du's experiment."""

import argparse
import tempfile
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np

from hwqnn.data.dataset import load_samples
from hwqnn.execution.journal.journal import Step
from hwqnn.experiments.cell import simulate_cell
from hwqnn.job.job import Job
from hwqnn.prediction.bounds import certified_bounds, job_bounds, measure_stability
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.training.meter import Meter
from tests.jobs import load_job

DEVICES = [
    "ideal",
    "depolarizing:0.003",
    "depolarizing:0.05",
    "depolarizing:0.01/gate",
    "fake_manila",
    "fake_ibex",
]
REPEATS = 8  # draws of the rows, the start, the batches and the shots, for each job
POOL = 2000


def write_pool(folder, features, rng):
    """Rows that need no fitted preprocessing, with noisy labels."""
    rows = rng.uniform(-np.pi / 2, np.pi / 2, (POOL, features))
    labels = rows @ rng.normal(size=features) + 0.5 * rng.normal(size=POOL) > 0
    path = Path(folder) / f"pool{features}.csv"
    header = ",".join([*(f"x{i}" for i in range(features)), "label"])
    np.savetxt(path, np.column_stack([rows, labels]), "%.6g", ",", header=header, comments="")
    return str(path)


def random_job(pools, rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    exact = rng.random() < 0.5
    data = {"label": "label", "features": "all", "scaling": "none", "train": pick(10, 30, 100), "test": 100}
    training = {
        "steps": pick(1, 2, 4, 8) if exact else pick(5, 15, 40),
        "batch": pick(1, 2, 8, "full"),
        "shots": "exact" if exact else pick(2, 5, 20, 200),
        "optimizer": "sgd",
        "l2": pick(0, 0, 0.01, 0.5),
        "evaluations": 1,
    }
    model = {
        "layers": pick(1, 2, 3),
        "encoding": pick("reuploading", "reuploading", "angle", "amplitude", "basis", "projection"),
        "ansatz": pick("hardware-efficient", "mps", "tree", "mera", "hamiltonian"),
    }
    fields = {"device": pick(*DEVICES), "data": data | {"source": pick(*pools)}, "model": model}
    return Job.parse(fields | {"training": training, "execution": {"copies": 1, "probe": False}})


def observe(experiment, pool):
    """The measured quantity behind each bound, from one training."""
    history, train, twin = simulate(experiment), experiment.data.train, experiment.placement.twin()
    weights, last = history.weights[0], {name: history.final(name)[0] for name in history.figures}
    on_pool = twin.outputs(weights, pool.rows)
    risk, loss = (
        np.mean((on_pool - pool.targets) ** 2),
        np.mean((twin.outputs(weights, train.rows) - train.targets) ** 2),
    )
    seen = {"utility_r1": history.curve("gradient_norm").mean(), "loss_floor": loss, "held_out_loss": risk}
    exact, ideal = (gradient(each, experiment) for each in (twin, experiment.placement.ideal))
    seen["gradient_bias"] = np.abs(exact - (1 - experiment.placement.rate.total) ** 2 * ideal).max()
    state = experiment.trainer.start(experiment.start.weights[None])
    meter = Meter.on_twin(experiment.placement, experiment.job.seed, "variance")
    _, first = islice(experiment.trainer.advances(state, lambda: meter), 2)
    moved = first.state.weights[0]
    estimate = (experiment.start.weights - moved) / experiment.schedule.learning_rates[
        0
    ] - experiment.schedule.l2 * experiment.start.weights
    seen["gradient_variance"] = np.sum((estimate - exact) ** 2)
    if experiment.schedule.shots is None:
        seen["generalization"], seen["stability"] = risk - loss, measure_stability(experiment, 1).mean
        seen["held_out_error"] = 1 - experiment.data.labels.score(on_pool, pool.targets)
    return seen, job_bounds(experiment) | certified_bounds(experiment, [Step(0, last)])


def gradient(twin, experiment):
    outputs, jacobian = twin.outputs_and_jacobian(experiment.start.weights, experiment.data.train.rows)
    return 2 * np.tensordot(outputs - experiment.data.train.targets, jacobian, 2) / outputs.size


def random_jobs(count):
    rng, by_bound = np.random.default_rng(0), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        pools = [write_pool(folder, features, rng) for features in (1, 2, 3)]
        for index in range(count):
            job, pairs = random_job(pools, rng), defaultdict(list)
            samples, chip = load_samples(job.data), Experiment(job).placement
            pool = samples.dataset((np.arange(POOL), np.arange(0), np.arange(0))).train
            for seed in range(REPEATS * index, REPEATS * (index + 1)):
                experiment = Experiment(job.with_(seed=seed), samples=samples, placement=chip)
                seen, bounds = observe(experiment, pool)
                for name, value in seen.items():
                    if (bound := bounds[name].tightened).applies and not bound.vacuous and np.isfinite(value):
                        pairs[name].append(
                            (bound.value, value) if name == "loss_floor" else (value, bound.value)
                        )
            for name, found in pairs.items():
                by_bound[name].append(np.array(found))
    print(f"{count} random jobs, {REPEATS} runs each. A ratio above 1 would break the bound.")
    for name, jobs in sorted(by_bound.items()):
        excess = [found[:, 0] - found[:, 1] for found in jobs]
        if name.startswith("held_out"):
            failed = np.concatenate(excess) > 0
            print(f"{name:18} failed in {failed.mean():.1%} of {len(failed)} runs; 5% allowed")
            continue
        violated = sum(each.mean() > 3 * each.std() / np.sqrt(len(each)) + 1e-9 for each in excess)
        ratios = [found[:, 0].mean() / found[:, 1].mean() for found in jobs if found[:, 1].mean() > 1e-12]
        spread = f"median {np.median(ratios):.3f}, most {max(ratios):.3f}"
        print(f"{name:18} {len(jobs):3} jobs, {violated} violated; ratio: {spread}")


def dus_experiment(seeds):
    print(f"Du's experiment at η = 1/S̃, means over {seeds} seeds")
    for layers in (5, 20):
        options = [f"model.layers={layers}", "training.learning_rate=auto", "training.evaluations=1"]
        cells = [simulate_cell(load_job("du", [*options, f"seed={seed}"])) for seed in range(seeds)]
        observed = np.array([cell.figures["gradient_norm"] for cell in cells])
        tightened = np.array([cell.bounds["utility_r1"].tightened.value for cell in cells])
        published, loose = cells[0].bounds["utility_r1"].published.value, tightened / observed
        print(
            f"{layers} layers: published {published:.3g}, tightened {tightened.mean():.3g}, observed "
            f"{observed.mean():.3g}; tightened/observed {tightened.mean() / observed.mean():.2f} "
            f"({loose.min():.2f} to {loose.max():.2f}), "
            f"published/tightened {published / tightened.mean():.0f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    if arguments.jobs:
        random_jobs(arguments.jobs)
    if arguments.seeds:
        dus_experiment(arguments.seeds)
