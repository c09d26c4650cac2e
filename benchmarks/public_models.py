"""Whether three batches of twenty public models load as written, and match their own framework.

Each is loaded, saved and read back, compiled, and simulated without noise by the twin, on random rows.
"""

import argparse
import inspect
import json
import time
import warnings
from collections import Counter

import numpy as np
import pennylane as qml
import torch
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.primitives import QMLSampler

import hwqnn
from benchmarks import (
    more_networks,
    more_qnodes,
    public_networks,
    public_qnodes,
    third_networks,
    third_qnodes,
)
from hwqnn.model.storage import from_document, to_document

ROWS = 3
TOLERANCE = 1e-8
BATCHES = {
    "first": (public_qnodes, public_networks),
    "second": (more_qnodes, more_networks),
    "third": (third_qnodes, third_networks),
}


def ours(model, rows):
    """Expectations and probabilities, as the frameworks give them."""
    stored = from_document(json.loads(json.dumps(to_document(model))))
    outputs = hwqnn.Twin(hwqnn.compile_model(stored, "ideal")).outputs(model.start or (), rows)
    read = stored.observables
    return np.where(np.isin(range(read.outputs), read.probabilities), outputs, (1 - 2 * outputs) * read.norms)


def from_pennylane(build, rng):
    qnode, features, arguments, *shaped = build(rng)
    model = hwqnn.Model.from_qnode(qnode, features, arguments)
    rows = rng.normal(size=(ROWS, features))
    if arguments is None:
        return model, rows, [qnode(torch.tensor(row)).detach().numpy().ravel() for row in rows]
    name = next(name for name in inspect.signature(qnode.func).parameters if name not in arguments)
    exact = qml.set_shots(qnode, None)
    with torch.no_grad():
        passed = map(shaped[0], rows) if shaped else rows
        return model, rows, [np.ravel(exact(**{name: row}, **arguments)) for row in passed]


def from_qiskit(build, rng):
    held = build(rng)
    network = getattr(held, "neural_network", held)
    if held is network:
        weights = rng.normal(size=network.num_weights)
    else:
        weights = held.weight.tolist() if isinstance(held, torch.nn.Module) else held.weights
    model = hwqnn.Model.from_qiskit(held, weights if held is network else None)
    rows = rng.normal(size=(ROWS, network.num_inputs))
    if isinstance(network, EstimatorQNN):
        network._default_precision = 0
        return model, rows, network.forward(rows, weights)
    return model, rows, [exact_classes(network, [*row, *weights]) for row in rows]


def exact_classes(network, values):
    """A sampler's forward pass rounds its probabilities to counts, so they are taken before that."""
    chances = QMLSampler().run([(network._circuit, values)]).result()[0].data.meas.get_probabilities()
    classes = np.zeros(network._output_shape)
    for bits, chance in chances.items():
        classes[network.interpret(int(bits, 2))] += chance
    return classes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of models or batches")
    names = parser.parse_args().names
    warnings.simplefilter("ignore", DeprecationWarning)  # of the classes that these authors used
    torch.manual_seed(0)
    verdicts = Counter()
    for batch, (qnodes, networks) in BATCHES.items():
        loads = dict.fromkeys(qnodes.MODELS, from_pennylane) | dict.fromkeys(networks.MODELS, from_qiskit)
        for build, load in loads.items():
            if names and {batch, build.__name__}.isdisjoint(names):
                continue
            began = time.process_time()
            try:
                model, rows, theirs = load(build, np.random.default_rng(0))
            except hwqnn.InputError as error:
                verdict, detail = "refused", error
            else:
                found = ours(model, rows)
                gap = np.abs(found - np.reshape(theirs, found.shape)).max()
                verdict, detail = (
                    "match" if gap < TOLERANCE else "WRONG",
                    f"{gap:.0e}, {len(model.start or ())} weights",
                )
            verdicts[f"{batch} batch, {verdict}"] += 1
            print(
                f"{build.__name__:20} {time.process_time() - began:5.1f} s  {verdict}: {detail}", flush=True
            )
    print(dict(verdicts))


if __name__ == "__main__":
    main()
