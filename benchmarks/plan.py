"""Whether `plan` beats the defaults, and how long it takes.

Each seed is a whole job, with its own split and plan. The plan's choice and the defaults then run on the same
hidden device, and are scored on test rows. The plan has seen neither that device nor those rows.
"""

import argparse
import time
from statistics import fmean

from hwqnn.experiments.search.search import SearchSpace, plan_job
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import Experiment
from hwqnn.runs.running import train_under

PROBLEMS = {
    "cancer": {"device": "fake_fez", "data": "breast_cancer"},
    "iris": {"device": "fake_torino", "data": "iris"},
    "wine": {"device": "fake_sherbrooke", "data": "wine"},
    "diabetes": {"device": "fake_garnet", "data": "diabetes"},
    "circle": {"device": "fake_marrakesh", "data": {"source": "circle", "train": 300, "test": 300}},
}


def observed(job):
    """The bill and the test score of a run on the offline device."""
    run = train_under(Experiment(job), None)
    return run.spent.usd, run.history.test_accuracy[-1]


def compared(job, devices):
    began = time.process_time()
    plan = plan_job(job, SearchSpace(devices or [job.device]))
    seconds = time.process_time() - began
    figures = (*observed(job), *observed(job.with_(plan.changes)), plan.choice.score, seconds)
    choice = plan.choice
    print(
        f"  seed {job.seed}: {line(*figures)}: {choice.device}, {choice.encoding} x {choice.layers}, ", end=""
    )
    print(f"{choice.method}, {choice.steps} steps", flush=True)
    return figures


def line(usual_usd, usual_score, usd, score, forecast, seconds):
    lost = " DEARER AND WORSE" if usd > usual_usd + 0.005 and score < usual_score else ""
    return (
        f"defaults ${usual_usd:.0f}, {usual_score:.3f}; plan ${usd:.0f}, {score:.3f}{lost} "
        f"(forecast {forecast:.3f}; planned in {seconds:.0f} s of CPU)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--devices", nargs="+", help="to search, in place of each problem's own")
    arguments = parser.parse_args()
    for name in arguments.problems:
        jobs = [Job.load(PROBLEMS[name] | {"seed": seed, "budget": {"usd": 500}}) for seed in arguments.seeds]
        rows = [compared(job, arguments.devices) for job in jobs]
        print(f"{name}, mean: {line(*map(fmean, zip(*rows, strict=True)))}", flush=True)
