"""Whether one term for crosstalk would help on Cepheus's pairs, on circuits that the fit did not see.

    python -m benchmarks.crosstalk

Each pair gets a small model of its own: the twin's coherent terms, one depolarizing rate, and misreadings. It
is fitted to the pair's four readout circuits and six of its eight others, and scored on the other two.
Only every second pair was looked at while the candidates were chosen. Without the public counts nothing is
measured.
"""

from collections import defaultdict

import numpy as np
from scipy import stats

from benchmarks.real_counts import FOLDER, read_set

CANDIDATES = {
    "none": "no term",
    "readout": "a neighbour's 1 makes a 0 read as 1",
    "pulse": "a pulse turns the neighbour too",
    "stark": "a pulse shifts the neighbour's phase",
}
# Each unknown's prior, as a mean and a standard deviation. Those of a qubit come twice.
PRIOR = {
    "z": [(0.0, 0.1)] * 2,
    "zz": [(0.0, 0.07)],
    "over_rotation": [(0.0, 0.03)] * 2,
    "depolarizing": [(0.02, 0.02)],
    "misread_0": [(0.03, 0.03)] * 2,
    "misread_1": [(0.05, 0.05)] * 2,
    "crosstalk": [(0.0, 0.05)] * 2,
}
MEANS, SPREADS = np.concatenate(list(PRIOR.values())).T
ERROR = 0.015  # of a frequency, as the fit takes it
FOLDS = 4
BITS = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])  # of each qubit, in each outcome
SIGNS = 1 - 2 * BITS
FLIPPED = [[1, 0, 3, 2], [2, 3, 0, 1]]


def distributions(circuits, points, candidate):
    """Of shape (points, circuits, 4), for circuits that differ only in their angles."""
    ends = np.cumsum([len(own) for own in PRIOR.values()])[:-1]
    term = dict(zip(PRIOR, np.split(points.T[..., None, None], ends), strict=True))
    state = np.zeros((len(points), len(circuits), 4), complex)
    state[..., 0] = 1
    entanglers = 0

    def pulsed(angle, qubit):
        return np.cos(angle / 2) * state - 1j * np.sin(angle / 2) * state[..., FLIPPED[qubit]]

    for index, (name, qubit, _) in enumerate(circuits[0]):
        angle = np.array([[gates[index][2]] for gates in circuits])
        if name == "rz":
            state = state * np.exp(-0.5j * angle * SIGNS[qubit])
        elif name == "cz":
            phase = term["z"][0] * SIGNS[0] + term["z"][1] * SIGNS[1] + term["zz"][0] * SIGNS[0] * SIGNS[1]
            state = state * np.exp(-0.5j * phase) * [1, 1, 1, -1]
            entanglers += 1
        else:
            state = pulsed(angle + term["over_rotation"][qubit], qubit)
            if candidate == "pulse":
                state = pulsed(angle * term["crosstalk"][qubit], 1 - qubit)
            elif candidate == "stark":
                state = state * np.exp(-1j * angle * term["crosstalk"][qubit] * SIGNS[1 - qubit])
    kept = np.exp(-entanglers * term["depolarizing"][0])
    chances = kept * np.abs(state) ** 2 + (1 - kept) / 4
    return sum(chances[..., [outcome]] * reading(BITS[:, outcome], term, candidate) for outcome in range(4))


def reading(bits, term, candidate):
    """The chance of each outcome, where the qubits hold `bits`."""
    chances = 1.0
    for qubit in (0, 1):
        one = 1 - term["misread_1"][qubit] if bits[qubit] else term["misread_0"][qubit]
        if candidate == "readout" and not bits[qubit] and bits[1 - qubit]:
            one = one + term["crosstalk"][qubit]
        chances = chances * np.where(BITS[qubit], one, 1 - one)
    return chances


def fit(batches, candidate):
    """By damped Gauss–Newton. A batch lists circuits of one shape, each with its frequencies."""
    measured = np.concatenate([shares for batch in batches for _, shares in batch])
    point = MEANS
    for _ in range(10):
        points = point + 1e-6 * np.eye(len(point) + 1, len(point), -1)
        outputs = np.hstack(
            [distributions([gates for gates, _ in each], points, candidate) for each in batches]
        )
        misses = np.hstack(
            [(outputs.reshape(len(points), -1) - measured) / ERROR, (points - MEANS) / SPREADS]
        )
        point = point - 0.7 * np.linalg.lstsq((misses[1:] - misses[0]).T / 1e-6, misses[0])[0]
    return point


def held_out_error(pair, candidate):
    misses = []
    for fold in range(FOLDS):
        fitted = [each for index, each in enumerate(pair["main"]) if index % FOLDS != fold]
        point = fit([fitted, *([each] for each in pair["readout"])], candidate)
        circuits, shares = zip(*pair["main"][fold::FOLDS], strict=True)
        misses.append((distributions(circuits, point[None], candidate)[0] - shares) @ BITS.T)
    return np.sqrt(np.mean(np.square(misses)))


def read_pairs():
    counted = read_set("cepheus_pairs_oct")
    pairs = defaultdict(lambda: defaultdict(list))
    for circuit, counts, kind in zip(counted.circuits, counted.counts, counted.kinds, strict=True):
        qubits = [step.qubits[0] for step in circuit.data[-2:]]
        gates = [(step.name, qubits.index(step.qubits[0]), sum(step.params)) for step in circuit.data[:-2]]
        shots = np.array([counts.get(f"{outcome:02b}", 0) for outcome in range(4)])
        pairs[tuple(circuit.find_bit(qubit).index for qubit in qubits)][kind].append(
            (gates, shots / shots.sum())
        )
    return list(pairs.values())


if __name__ == "__main__":
    if (FOLDER / "hardware").is_dir():
        unseen = read_pairs()[1::2]
        errors = {key: np.array([held_out_error(pair, key) for pair in unseen]) for key in CANDIDATES}
        for key, own in errors.items():
            gains = errors["none"] - own
            reach = stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
            print(
                f"{CANDIDATES[key]:38} {np.sqrt(np.mean(own**2)):.4f}, better on {np.sum(gains > 0)} of "
                f"{len(own)} pairs, by {gains.mean():.4f} ± {reach:.4f} (95%)"
            )
    else:
        print(f"{FOLDER / 'hardware'} is absent, so nothing was measured.")
