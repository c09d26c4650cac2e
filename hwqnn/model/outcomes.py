"""Outputs that are the probabilities of bit strings, or of classes of them, as sums of Z strings.

See docs/reference/models.md.
"""

from collections.abc import Sequence

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp

from hwqnn.arrays import Ints
from hwqnn.errors import InputError
from hwqnn.model.readout import MAX_TERMS, Probability
from hwqnn.model.transforms import walsh

MAX_BITS = 16  # every bit string is listed
_MAX_TABLE = 1 << 22  # classes × bit strings


def probabilities(wires: Sequence[int], width: int, classes: Ints, count: int) -> list[Probability]:
    """The probability of each of `count` classes. Bit string b is of class `classes[b]`.

    Bit i of b is measured on `wires[i]`, of a circuit with `width` qubits.
    """
    check_outcomes(len(wires), count)
    factors = walsh(1.0 - 2 * (classes == np.arange(count)[:, None]))  # sums of ±1, so that 0 is exact
    if (terms := np.count_nonzero(factors)) > MAX_TERMS:
        raise _too_many(len(wires), count, f"are sums of {terms:,} parities; the limit is {MAX_TERMS:,}")
    found = []
    for row in factors:
        subsets = np.flatnonzero(row)
        z = np.zeros((len(subsets), width), bool)
        z[:, list(wires)] = subsets[:, None] >> np.arange(len(wires)) & 1
        found.append(Probability(SparsePauliOp(PauliList.from_symplectic(z, np.zeros_like(z)), row[subsets])))
    return found


def each_outcome(wires: Sequence[int], width: int) -> list[Probability]:
    """The probability of every bit string, in rising order. The first wire is the least significant."""
    check_outcomes(len(wires), 1 << len(wires))
    return probabilities(wires, width, np.arange(1 << len(wires)), 1 << len(wires))


def modulo(wires: Sequence[int], width: int, count: int) -> list[Probability]:
    """The probability of each remainder of the bit string. The first wire is the least significant."""
    if count > 1 << len(wires):
        raise InputError(
            f"model.head is modulo, but {len(wires)} qubit(s) give too few bit strings for {count} classes."
        )
    if count.bit_count() == 1:  # the higher bits do not matter
        wires = wires[: count.bit_length() - 1]
    check_outcomes(len(wires), count)
    return probabilities(wires, width, np.arange(1 << len(wires)) % count, count)


def check_outcomes(bits: int, count: int) -> None:
    if bits > MAX_BITS or count << bits > _MAX_TABLE:
        raise _too_many(bits, count, "are too many to list")


def _too_many(bits: int, count: int, cause: str) -> InputError:
    return InputError(
        f"The probabilities of {count:,} outcomes or classes on {bits} qubits {cause}. "
        "Read fewer qubits, or give observables."
    )
