"""Whether the answers about the device and the circuit hold. Everything is simulated.

gain        the forecast of what the device's steps add, against the interval of a run on a hidden device
entanglers  what entanglers are credited with, on data that one qubit can learn and on other data
"""

import argparse
import tempfile
import time
from itertools import cycle, product
from pathlib import Path

import numpy as np
from sklearn import datasets

from benchmarks.estimators import SETS
from hwqnn.job.job import Job
from hwqnn.prediction.baselines import baselines
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.runs.running import train_under

GAIN_DATA = {
    "breast cancer": {"source": "breast_cancer", "features": 4, "train": 114, "test": 455},
    "circle": {"source": "circle", "train": 200, "test": 500},
    "wine": {"source": "wine"},
    "diabetes (R²)": {"source": "diabetes"},
    "digits 7, 9": {"source": "digits", "classes": [7, 9]},
}
TRAININGS = {
    "twin start": {"training.start": "twin"},
    "twin start, linear": {"training.start": "twin", "model.encoding": "linear"},
    "twin start, shifts": {"training.start": "twin", "training.gradient": "parameter-shift"},
    "random start": {},
}
DEVICES = ("fake_fez", "fake_garnet", "fake_kingston")


def gain():
    inside = []
    cases = zip(product(GAIN_DATA, TRAININGS), cycle(DEVICES))
    for seed, ((data, training), device) in enumerate(cases, 101):
        fields = {"device": device, "data": GAIN_DATA[data], "seed": seed, "forecast": {"members": 19}}
        result = train_under(Experiment(Job.load(fields, TRAININGS[training])), None).result
        found = result.comparison.device_gain
        inside.append(found.low <= result.device_gain <= found.high)
        scoring = f", only scoring ${result.cost_of_scoring.usd:.0f}" if result.cost_of_scoring else ""
        print(
            f"{data}, {training}, {device}: forecast {result.device_gain:+.3f}, run {found.value:+.3f} "
            f"({found.low:+.3f} to {found.high:+.3f}){'' if inside[-1] else ' OUTSIDE'}; "
            f"${result.cost.usd:.0f}{scoring}",
            flush=True,
        )
    print(f"The forecast is within the run's interval on {sum(inside)} of {len(inside)} jobs.")


def checkerboard(rng):
    rows = rng.uniform(-1, 1, (800, 2))
    return rows, rows.prod(axis=1) > 0


def waves(rng):
    rows = rng.uniform(-1, 1, (800, 2))
    return rows, rows[:, 1] > 0.6 * np.sin(4 * rows[:, 0])


def ball(rng):
    rows = rng.uniform(-1, 1, (900, 3))
    return rows, (rows**2).sum(axis=1) < 0.97


# The first four had a say in the product states' constants.
ENTANGLER_DATA = {
    "circle": None,
    "annulus": None,
    "moons": SETS["chosen"]["moons"],
    "two curves": SETS["unseen"]["two curves"],
    "checkerboard": checkerboard,
    "waves": waves,
    "ball": ball,
    "two rings": lambda _: datasets.make_circles(800, noise=0.1, factor=0.5, random_state=0),
    **{
        name: SETS["unseen"][name]
        for name in ("hyperplanes parity", "bars and stripes", "hidden manifold", "gaussian quantiles")
    },
}


def entanglers(seeds=(1, 2, 3)):
    """The circuit has 4 qubits. It and the lone qubit have the linear encoding, and start on the twin."""
    for name, make in ENTANGLER_DATA.items():
        with tempfile.TemporaryDirectory() as folder:
            data = {"source": name, "train": 300, "test": 1000}
            if make:
                rows, labels = make(np.random.default_rng(0))
                data = {
                    "source": str(Path(folder) / "rows.npz"),
                    "label": "y",
                    "train": len(rows) // 2,
                    "test": len(rows) // 2,
                }
                np.savez(data["source"], X=rows, y=labels.astype(int))
            figures = np.array([credited(data, seed) for seed in seeds])
        circuit, apart, lone, seconds = figures.mean(axis=0)
        most = (figures[:, 0] - figures[:, 1]).max()
        print(
            f"{name}: one qubit {lone:.1%}, circuit {circuit:.1%}, product states {apart:.1%}; "
            f"credit {100 * (circuit - apart):+.1f}, at most {100 * most:+.1f} points; "
            f"all baselines take {seconds:.2f} s of CPU",
            flush=True,
        )


def credited(data, seed):
    """The circuit's score, the product states', one qubit's, and the time of the baselines."""
    fields = {"device": "fake_fez", "data": data, "seed": seed, "execution": {"copies": 1}}
    whole = Experiment(Job.load(fields, {"model.encoding": "linear", "training.start": "twin"}))
    states = {"model.qubits": 1, "model.head": "label-states" if whole.data.readouts > 1 else "auto"}
    circuit, lone = (simulate(each).final("test_accuracy")[0] for each in (whole, whole.with_(states)))
    began = time.process_time()
    return circuit, baselines(whole).no_entanglers, lone, time.process_time() - began


if __name__ == "__main__":
    parts = {"gain": gain, "entanglers": entanglers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        parts[part]()
