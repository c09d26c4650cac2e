"""What a step of a PyTorch hybrid costs on fake_fez, and how well each kind of gradient trains it.

    python -m benchmarks.hybrid [--seeds 10] [--steps 100] [--angle-error 0.2] [--ways twin ...] [DATA ...]

The circuit is PennyLane's usual head: an angle embedding and three strongly entangling layers on 4 qubits,
between two linear layers. Each seed has its own split, start and hidden device, which Aer's channels
simulate. Every way trains with Adam on the same batches, and is scored by measuring the test rows.
"""

import argparse

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from hwqnn import Model
from hwqnn.estimators.torch_layer import QNNLayer
from hwqnn.runs import station

QUBITS, LAYERS, ROWS, SHOTS = 4, 3, 16, 256
LEARNING_RATE = 0.05
WAYS = {
    "parameter-shift": {"gradient": "parameter-shift"},
    "twin": {},
    "spsa": {"gradient": "spsa"},
    "parameter-shift-copies": {"gradient": "parameter-shift", "copies": "auto"},
    "twin-copies": {"copies": "auto"},
    "spsa-copies": {"gradient": "spsa", "copies": "auto"},
}
DATA = {
    # No line parts the rings, so the circuit has to.
    "circles": lambda: datasets.make_circles(1200, noise=0.12, factor=0.5, random_state=0),
    "digits": lambda: datasets.load_digits(n_class=4, return_X_y=True),
}


def head():
    inputs, weights = ParameterVector("x", QUBITS), ParameterVector("w", 3 * QUBITS * LAYERS)
    circuit, turns = QuantumCircuit(QUBITS), iter(weights)
    for qubit in range(QUBITS):
        circuit.rx(inputs[qubit], qubit)
    for layer in range(LAYERS):
        for qubit in range(QUBITS):
            for gate in (circuit.rz, circuit.ry, circuit.rz):
                gate(next(turns), qubit)
        for qubit in range(QUBITS):
            circuit.cx(qubit, (qubit + layer + 1) % QUBITS)
    return Model.from_circuit(circuit, inputs=inputs, weights=weights, readout=range(QUBITS))


class Expectations(torch.nn.Module):
    def forward(self, ones):
        return 1 - 2 * ones


def place_once():
    """Placing takes a third of a training's time here, and no seed has a say in it."""
    place, found = station.place, {}

    def placed(job, *rest):
        if job.execution.copies not in found:
            found[job.execution.copies] = place(job, *rest)
        return found[job.execution.copies]

    station.place = placed


def trained(model, data, way, seed, options):
    """The test accuracy, the dearest step's dollars, and a step's quote."""
    parts = train_test_split(*DATA[data](), test_size=0.4, random_state=seed)
    scaler = StandardScaler().fit(parts[0])
    rows, test_rows = (torch.tensor(scaler.transform(part).clip(-4, 4)).float() for part in parts[:2])
    labels, test_labels = map(torch.tensor, parts[2:])
    torch.manual_seed(seed)
    settings = {"mismatch.angle_error": options.angle_error} if options.angle_error else {}
    layer = QNNLayer(
        model, "fake_fez", shots=SHOTS, simulator="aer", seed=seed, settings=settings, **WAYS[way]
    )
    front, back = torch.nn.Linear(rows.shape[1], QUBITS), torch.nn.Linear(QUBITS, len(labels.unique()))
    network = torch.nn.Sequential(front, layer, Expectations(), back)
    groups = [{"params": front.parameters(), "lr": options.front_rate}, {"params": network[1:].parameters()}]
    optimizer = torch.optim.Adam(groups, LEARNING_RATE)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    bills = [0.0]
    for _ in range(options.steps):
        batch = torch.randperm(len(rows))[:ROWS]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(rows[batch]), labels[batch]).backward()
        optimizer.step()
        decay.step()
        bills.append(layer.spent.usd)
    with torch.no_grad():
        right = network(test_rows).argmax(dim=1) == test_labels
    return 100 * right.float().mean().item(), np.diff(bills).max(), layer.price(ROWS).usd


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=list(DATA))
    parser.add_argument(
        "--ways", nargs="+", choices=WAYS, default=list(WAYS), help="the first is the baseline"
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--angle-error", type=float, default=0.0, help="in radians, unknown to the twin")
    parser.add_argument("--front-rate", type=float, default=LEARNING_RATE, help="of the first linear layer")
    options = parser.parse_args()
    place_once()
    model = head()
    print(model.summary())
    for data in options.data:
        baseline = None
        for way in options.ways:
            found = [trained(model, data, way, seed, options) for seed in range(options.seeds)]
            scores, dearest, quotes = np.transpose(found)
            baseline = scores if baseline is None else baseline
            gains = scores - baseline
            print(
                f"{data:8} {way:22} {scores.mean():.1f}%, {gains.mean():+.1f} ± "
                f"{gains.std(ddof=1) / np.sqrt(len(gains)):.1f} (standard error); the dearest step "
                f"${dearest.max():.2f}, quoted at ${quotes.max():.2f}; seeds over their quote: "
                f"{(dearest > quotes + 1e-6).sum()}",
                flush=True,
            )


if __name__ == "__main__":
    main()
