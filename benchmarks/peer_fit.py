"""A whole `QNNClassifier().fit` against PennyLane under JAX, on breast cancer and fake_fez.

PennyLane trains the same circuit, noise, linear encoding and head by Adam, for the same starts, steps and
batches, in one jitted step for each stage. It is spared what else a fit does: choosing qubits, probing, and
measuring with shots. Its noise is a channel after each gate, or fused by hwqnn into one an entangler.
hwqnn searches its starts without noise but for the rate, so PennyLane is timed that way too.
Every step of a stage costs the same, so only the first few are run unless `--whole` is given.

Times are CPU seconds. A cold time is a new process, with its imports and with nothing compiled before.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from sklearn.datasets import load_breast_cancer

from benchmarks.peers import noiseless_circuit, noisy_circuit
from hwqnn import Job, QNNClassifier
from hwqnn.prediction import start
from hwqnn.prediction.experiment import Experiment

_FIT = (
    "from sklearn.datasets import load_breast_cancer; from hwqnn import QNNClassifier; "
    "QNNClassifier('fake_fez').fit(*load_breast_cancer(return_X_y=True))"
)
_TIMED_STEPS = 5


def child_seconds(code):
    with tempfile.TemporaryDirectory() as empty:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": empty}, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def pennylane_seconds(experiment, fused, noisy_search, whole):
    """The time of the steps, and that of compiling them."""
    model, compiled, train = experiment.model, experiment.placement.best, experiment.data.train
    device = qml.device("default.mixed", wires=model.qubits)
    noisy = qml.QNode(noisy_circuit(compiled, fused), device, interface="jax", diff_method="backprop")
    pure = qml.device("default.qubit", wires=model.qubits)
    noiseless = qml.QNode(noiseless_circuit(model), pure, interface="jax", diff_method="backprop")
    penalties = experiment.trainer.objective.penalties[0]
    turns = len(model.weight_parameters)
    to_slots = model.angle_map.circuit(np.eye(turns), np.empty((1, 0)))[:, 0]

    def objective(node, weights, terms, labels):
        angles = terms @ weights[:-2].reshape(-1, turns) @ to_slots
        scores = weights[-2] - 4 * weights[-1] * jax.vmap(node)(angles)
        return jnp.mean(jnp.logaddexp(0, scores) - labels * scores) + penalties @ weights**2 / 2

    def adam(node, weights, momentum, velocity, step, terms, labels):
        gradient = jax.vmap(jax.grad(partial(objective, node)), (0, None, None))(weights, terms, labels)
        momentum = 0.9 * momentum + 0.1 * gradient
        velocity = 0.999 * velocity + 0.001 * gradient**2
        size = jnp.sqrt(velocity / (1 - 0.999**step)) + 1e-8
        return weights - 0.03 * momentum / (1 - 0.9**step) / size, momentum, velocity

    rng = np.random.default_rng(0)
    angles = rng.uniform(-3, 3, (8, model.angle_map.slots))
    ours = experiment.placement.twin().at(angles)[:, 0]
    if (
        np.corrcoef(jax.vmap(noisy)(angles), ours)[0, 1] > -1 + 1e-9
    ):  # the readout's line is the head's to learn
        raise SystemExit("PennyLane's noise is not the twin's")
    terms = model.angle_map.terms(train.rows)
    training = compiling = 0.0
    for node, members, steps, batch in (
        (
            noisy if noisy_search else noiseless,
            experiment.job.training.starts,
            start.NARROW.steps,
            start.BATCH,
        ),
        (noisy, 1, start.NARROW.refit_steps, start.BATCH),
    ):
        weights = jnp.asarray(model.random_weights(rng, members))
        state = weights, jnp.zeros_like(weights), jnp.zeros_like(weights)
        times, jitted = [], jax.jit(partial(adam, node))
        for step in range(1, 1 + (steps if whole else _TIMED_STEPS)):
            rows = rng.choice(len(train), batch, replace=False)
            began = time.process_time()
            state = jax.block_until_ready(jitted(*state, step, terms[rows], train.targets[rows, 0]))
            times.append(time.process_time() - began)
        each = np.mean(times[1:]) if whole else min(times[1:])
        training += steps * each
        compiling += times[0] - each
    return training, compiling


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--whole", action="store_true")
    whole = parser.parse_args().whole
    rows, labels = load_breast_cancer(return_X_y=True)
    times = []
    for _ in range(4):
        began = time.process_time()
        QNNClassifier("fake_fez").fit(rows, labels)
        times.append(time.process_time() - began)
    warm, cold = min(times[1:]), child_seconds(_FIT)
    job = {"device": "fake_fez", "data": "breast_cancer", "model": {"encoding": "linear"}}
    experiment = Experiment(Job.load(job | {"training": {"start": "twin"}}))
    placement = experiment.placement
    began = time.process_time()
    start.find_start(experiment.job, placement, experiment.data)
    steps = time.process_time() - began
    print(
        f"hwqnn: a fit takes {warm:.2f} s warm and {cold:.1f} s cold; those steps alone {steps:.2f} s",
        flush=True,
    )
    importing = child_seconds("import jax, pennylane, sklearn.datasets")
    for name, fused, noisy_search in (
        ("fused", True, True),
        ("gate by gate", False, True),
        ("gate by gate, after a noiseless search", False, False),
    ):
        training, compiling = pennylane_seconds(experiment, fused, noisy_search, whole)
        theirs = importing + compiling + training
        print(
            f"PennyLane, {name}: {training:.0f} s warm "
            f"({training / warm:.0f}× a fit, {training / steps:.0f}× the steps), "
            f"{theirs:.0f} s cold ({theirs / cold:.1f}×)",
            flush=True,
        )


if __name__ == "__main__":
    main()
