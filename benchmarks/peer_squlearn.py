"""The jobs, circuits and shots that sQUlearn asks for on the quickstart's problem, beside hwqnn's.

Needs the packages in requirements.txt. sQUlearn trains the same circuit on the same rows with Adam and
its own shot control, against an estimator that counts what it is sent. The first steps are counted and
scaled to 60, then priced by hwqnn's tariff. Its packing runs one circuit on every copy and divides the
shots, and is priced here with as many copies as hwqnn fits. Its figures leave out scoring the model.
"""

import math
from itertools import groupby

import numpy as np
from qiskit.circuit import ParameterVector
from qiskit.primitives import BackendEstimatorV2
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit_aer import AerSimulator
from squlearn import Executor
from squlearn.encoding_circuit import QiskitEncodingCircuit
from squlearn.observables import SinglePauli
from squlearn.optimizers import Adam
from squlearn.qnn import QNNRegressor, SquaredLoss
from squlearn.qnn.util import ShotsFromRSTD

from benchmarks.offline_runs import set_up
from hwqnn.backends.protocol import Cost
from hwqnn.training.pricing import Pricing

STEPS, COUNTED_STEPS, BATCH = 60, 7, 16


class CountingEstimator(BackendEstimatorV2):
    def __init__(self):
        super().__init__(backend=AerSimulator(seed_simulator=0))
        self.jobs = []  # (circuits, shots of each)

    def run(self, pubs, *, precision=None):
        pubs = [EstimatorPub.coerce(pub, precision or self.options.default_precision) for pub in pubs]
        circuits = sum(pub.parameter_values.size for pub in pubs)
        self.jobs.append((circuits, round(pubs[0].precision ** -2)))
        return super().run(pubs)


def counted_jobs(experiment):
    model, train = experiment.model, experiment.data.train.take(np.arange(COUNTED_STEPS * BATCH))
    names = dict(zip(model.input_parameters, ParameterVector("x", model.features), strict=True))
    names |= zip(model.weight_parameters, ParameterVector("p", model.weights), strict=True)
    circuit = model.circuit.assign_parameters(names)
    estimator = CountingEstimator()
    QNNRegressor(
        QiskitEncodingCircuit(circuit, feature_label="x", parameter_label="p"),
        SinglePauli(circuit.num_qubits, model.readout[0]),
        Executor(estimator, shots=1024, caching=False),
        SquaredLoss(),
        Adam({"lr": 0.1}),
        param_ini=experiment.start.weights,
        batch_size=BATCH,
        epochs=1,
        opt_param_op=False,
        shot_control=ShotsFromRSTD(),
        callback=None,
    ).fit(train.rows, 1 - 2 * train.targets[:, 0])
    return estimator.jobs


def joined(jobs):
    """With a gradient's jobs, of which it sends one for each weight, made into one."""
    result = []
    for (circuits, shots), alike in groupby(jobs):
        count = len(list(alike))
        result += [(circuits * count, shots)] if circuits > BATCH else [(circuits, shots)] * count
    return result


def show(name, cost, scale=1.0):
    counts = (cost.submissions, cost.circuits, cost.shots, cost.qpu_seconds)
    print(f"{name:34}" + "".join(f"{scale * count:13,.0f}" for count in counts))


def main():
    experiment = set_up("device=fake_fez")
    placement, jobs = experiment.placement, counted_jobs(experiment)
    print(f"{'fake_fez':34}{'jobs':>13}{'circuits':>13}{'shots':>13}{'QPU s':>13}")
    cases = {
        "sQUlearn, as sent": (jobs, 1),
        "one job a gradient": (joined(jobs), 1),
        "and packed": (joined(jobs), len(placement.copies)),
    }
    for name, (sent, copies) in cases.items():
        costs = [
            Pricing(placement, (1,)).measurement(rows, math.ceil(shots / copies)) for rows, shots in sent
        ]
        show(name, sum(costs, Cost()), STEPS / COUNTED_STEPS)
    show("hwqnn, with probe and scores", experiment.price)


if __name__ == "__main__":
    main()
