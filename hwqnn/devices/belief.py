"""The terms of a device's noise, their prior, and how uncertain they are."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from statistics import median
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.devices.calibration import Calibration


class Term(NamedTuple):
    """One number of a device's noise. A coupler's qubits are in ascending order; see `Noise` for `z`."""

    kind: str
    qubits: tuple[int, ...]

    def __str__(self) -> str:
        return " ".join(map(str, (self.kind, *self.qubits)))


# Public counts of six IBM devices give the scale and the coherent terms. The readout's spread gives a
# median Heron qubit the offsets that they show. The other factors' spreads are assumed.
TYPICAL_SCALE = 1.7
SCALE_SPREAD = 0.334  # of its logarithm: 90% lie between 1 and 3
QUBIT_SPREADS = {
    "relaxation": 0.3,
    "dephasing": 0.4,
    "pulse": 0.4,
    "misread_0": 0.8,
    "misread_1": 0.8,
    "over_rotation": 0.01,
    "detuning": 14.0,
}
COUPLER_SPREADS = {"entangler": 0.4, "z": 0.03, "zz": 0.02, "static_zz": 3.0}
TYPICAL_STATIC_ZZ = -5.0
# These are logarithms of a factor on a calibrated figure. The others are coherent.
FACTORS = ("relaxation", "dephasing", "pulse", "misread_0", "misread_1", "entangler")
_HERON_ENTANGLER_NS = 68.0
_SLOWEST_CIRCUIT_NS = 10_000.0  # an entangler that takes longer is an ion trap's
DECIMALS = 5


class Prior:
    """What is believed of a chip before any counts: an independent Gaussian for each term.

    An ion trap has no static ZZ, and its detuning turns a qubit as far during one of its slow entanglers
    as a Heron's does during one of its own.
    """

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self.spreads = QUBIT_SPREADS | COUPLER_SPREADS
        self.means = dict.fromkeys(self.spreads, 0.0)
        entangler_ns = median([coupler.gate_ns for coupler in calibration.couplers] or [0.0])
        if entangler_ns > _SLOWEST_CIRCUIT_NS:
            self.spreads["detuning"] *= _HERON_ENTANGLER_NS / entangler_ns
            self.spreads["static_zz"] = 0.0
        else:
            self.means["static_zz"] = TYPICAL_STATIC_ZZ

    @cached_property
    def terms(self) -> list[Term]:
        """Every term of the chip."""
        terms = [Term(kind, (qubit.id,)) for qubit in self._calibration.qubits for kind in QUBIT_SPREADS]
        for a, b in sorted({(min(c.qubits), max(c.qubits)) for c in self._calibration.couplers}):
            terms += [Term("z", (b, a)), *(Term(kind, (a, b)) for kind in COUPLER_SPREADS)]
        return [term for term in terms if self.spreads[term.kind]]


@dataclass(frozen=True)
class Learned:
    """Terms that counts have tied together. In units of their prior spreads, they lie off their estimates by

    lean·(the error of ln scale) + L·z, for standard normal z. Given the scale, groups are independent.
    """

    terms: tuple[Term, ...]
    lean: tuple[float, ...]
    triangle: tuple[float, ...] = field(repr=False)  # the lower triangle of L, row by row

    @classmethod
    def of(cls, terms: list[Term], lean: Floats, covariance: Floats) -> "Learned":
        """Rounded, so that a file holds it exactly."""
        factor = np.linalg.cholesky(covariance + 10.0 ** (-2 * DECIMALS) * np.eye(len(terms)))
        triangle = factor[np.tril_indices(len(terms))].round(DECIMALS)
        return cls(tuple(terms), tuple(lean.round(DECIMALS).tolist()), tuple(triangle.tolist()))

    @cached_property
    def factor(self) -> Floats:
        factor = np.zeros((len(self.terms), len(self.terms)))
        factor[np.tril_indices(len(self.terms))] = self.triangle
        return factor


@dataclass(frozen=True)
class Belief:
    """How far a device may lie from the estimates in its `Noise`. The default is the prior.

    Attributes:
        scale_spread: The standard deviation of ln scale.
        learned: The terms that counts have spoken of. Every other has its prior spread.
        unexplained: The RMS error of P(1), beyond shot noise, that no term explained.
        outputs: How many measured frequencies it rests on; 0 for the prior.
        date: When the latest of them was measured, if known.
        hidden: The share of the estimated scale that is really the mean effect of coherent errors too
            small to tell apart. A draw has such errors outright, and so a scale that is lower by this.
        simulated: Whether any of the counts came from a simulation, and so say nothing of a real device.
        counted: A mark for each job or measurement that it rests on, so that none is counted again.
    """

    scale_spread: float = SCALE_SPREAD
    learned: tuple[Learned, ...] = field(default=(), hash=False, repr=False)
    unexplained: float = 0.0
    outputs: int = 0
    date: datetime | None = None
    hidden: float = 0.0
    simulated: bool = False
    counted: tuple[str, ...] = field(default=(), repr=False)


def count_mark(source: str) -> str:
    """From a vendor's job id, or else a text that only those counts have. A shared file reveals neither."""
    return blake2b(source.encode(), digest_size=8).hexdigest()


def keyed_normals(names: list[str], streams: list[str]) -> Floats:
    """Standard normals (streams, names), each of which depends on its stream and its name alone."""
    from scipy.special import ndtri

    def codes(words: list[str]) -> np.ndarray:
        return np.frombuffer(
            b"".join(blake2b(word.encode(), digest_size=8).digest() for word in words), "<u8"
        )

    bits = codes(streams)[:, None] + codes(names)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's mixer
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(multiplier)
    return ndtri(((bits >> np.uint64(12)) + 0.5) / 2.0**52)
