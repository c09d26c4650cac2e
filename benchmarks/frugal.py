"""What the default training costs and scores beside the textbook's, with probes and evaluations counted.

Every figure is simulated, and is a mean over the seeds. Each seed has a split, a start and a hidden
device of its own. The textbook's runs use the twin sampler, which the tests hold equal to Aer.
"""

import argparse

import numpy as np

from benchmarks.offline_runs import over_seeds, set_up, train_in_memory

# One evaluation at each end and no probe, so that nothing but training inflates the baseline.
TEXTBOOK = (
    "training={steps: 100, batch: 16, shots: 1024, optimizer: adam, learning_rate: 0.1, evaluations: 1}",
    "execution={copies: 1, probe: false}",
    "simulator=twin",
)
METHODS = {"textbook": TEXTBOOK, "defaults": (), "twin": ("training.start=twin",)}
TECHNIQUES = {
    "textbook": TEXTBOOK,
    "textbook + packing": (*TEXTBOOK, "execution.copies=auto"),
    "textbook + shots: auto": (*TEXTBOOK, "training.shots=auto"),
    "optimizer: adam": ("training.optimizer=adam",),
    "defaults": (),
}
# The last two had no say in the defaults.
PROBLEMS = {
    "breast cancer": (),
    "wine 0 and 1": ("data={source: wine, classes: [0, 1], features: 4, train: 60, test: 70}",),
    "digits 4 and 9": ("data={source: digits, classes: [4, 9], features: 4, train: 120, test: 240}",),
    "digits 7 and 9": ("data={source: digits, classes: [7, 9], features: 4, train: 120, test: 235}",),
}
TEN_DIGITS = ("device=fake_fez", "data={source: digits}", "model={encoding: linear}")
IBM = ("fake_fez", "fake_kingston", "fake_torino")
PARTS = ("ibm", "braket", "digits", "techniques", "recovery")


def measure(*overrides):
    journal = train_in_memory(set_up(*overrides))
    scores = [step.figures["test_accuracy"] for step in journal.steps() if "test_accuracy" in step.figures]
    spent = journal.spent()
    return scores[0], scores[-1], spent.submissions, spent.qpu_seconds, spent.usd


def table(title, options, shared, cases):
    print(
        f"\n{title:32}{'start':>7}{'end':>7}{'worst':>7}{'jobs':>6}{'QPU s':>8}{'dollars':>10}{'cheaper':>9}"
    )
    baseline = None
    for name, overrides in cases.items():
        runs = np.array(
            over_seeds(measure, options.seeds, f"simulator={options.simulator}", *shared, *overrides)
        )
        start, end, submissions, seconds, usd = runs.mean(axis=0)
        baseline = baseline or usd
        scores = f"{start:7.1%}{end:7.1%}{runs[:, 1].min():7.1%}"
        print(
            f"  {name:30}{scores}{submissions:6.0f}{seconds:8,.0f}{usd:10,.2f}{baseline / usd:8,.0f}×",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--simulator", default="aer")
    options = parser.parse_args()
    methods = {name: METHODS[name] for name in options.methods}
    if "ibm" in options.parts:
        for problem, data in PROBLEMS.items():
            for device in IBM:
                table(f"{problem}, {device}", options, (f"device={device}", *data), methods)
    if "braket" in options.parts:
        for device in ("fake_emerald", "fake_cepheus"):
            table(f"breast cancer, {device}", options, (f"device={device}",), methods)
    if "digits" in options.parts:
        frugal = {name: method for name, method in methods.items() if name != "textbook"}
        table("ten digits, linear, fake_fez", options, TEN_DIGITS, frugal)
    if "techniques" in options.parts:
        table("breast cancer, fake_kingston", options, ("device=fake_kingston",), TECHNIQUES)
    if "recovery" in options.parts:
        cases = {f"angle error {error}": (f"mismatch.angle_error={error}",) for error in (0, 0.15, 0.3)}
        for device in IBM:
            table(f"start: twin, {device}", options, (f"device={device}", *METHODS["twin"]), cases)


if __name__ == "__main__":
    main()
