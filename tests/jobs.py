"""Small jobs for the tests."""

from hwqnn.data.dataset import load_samples
from hwqnn.job.file import parse_overrides
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import Experiment
from hwqnn.training.method import Position
from tests.circuits import device

SMALL = (
    "device=fake_guadalupe",
    "simulator=twin",
    "seed=7",
    "data={source: breast_cancer, features: 2, train: 60, test: 40}",
    "model={qubits: 2, layers: 2}",
    "training={steps: 8, batch: 6, evaluations: 2}",
    "execution.copies=3",
    "forecast.members=19",
)


def load_job(source, overrides=()):
    """With changes as `--set` takes them."""
    return Job.load(source, parse_overrides(overrides))


def small_job(*overrides):
    return load_job("quickstart", [*SMALL, *overrides])


def small_setup(*overrides):
    job = small_job(*overrides)
    return Experiment(job, device=device(job.device))


def price_parts(experiment):
    return experiment.pricing.parts(experiment.rounds)


def estimated_gradient(method, meter, weights, batch, shots=None, step=1):
    """What `method` makes of one step's measurement, at (members, weights)."""
    at = Position(step, weights, None, batch, len(batch))
    return method.gradient(at, meter.read(f"step-{step}", method.request(meter, at, shots)))


def options(*overrides):
    """The same job as command-line arguments."""
    return ["quickstart", *(word for override in (*SMALL, *overrides) for word in ("--set", override))]


def load_dataset(spec, seed, inputs=None, *, linear=False):
    """A job's rows, split by `seed`. The other arguments are those of `Samples.dataset`."""
    samples = load_samples(spec)
    return samples.dataset(samples.split(seed), inputs=inputs, linear=linear)
