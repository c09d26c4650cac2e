"""The terms of a device's noise, their prior, and how uncertain they are."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from math import log
from statistics import median
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.prior import PriorFigures


class Term(NamedTuple):
    """One number of a device's noise. A coupler's qubits are in ascending order; see `Noise` for `z`."""

    kind: str
    qubits: tuple[int, ...]

    def __str__(self) -> str:
        return " ".join(map(str, (self.kind, *self.qubits)))


QUBIT_KINDS = ("relaxation", "dephasing", "pulse", "misread_0", "misread_1", "over_rotation", "detuning")
COUPLER_KINDS = ("entangler", "z", "zz", "static_zz")
TYPICAL_STATIC_ZZ = -5.0
# These are logarithms of a factor on a calibrated figure. The others are coherent.
FACTORS = ("relaxation", "dephasing", "pulse", "misread_0", "misread_1", "entangler")
_MISREADS = ("misread_0", "misread_1")
_HERON_ENTANGLER_NS = 68.0
_SLOWEST_CIRCUIT_NS = 10_000.0  # an entangler that takes longer is an ion trap's
DECIMALS = 5


class Prior:
    """A vendor's figures on one chip: its terms, and the mean and the spread of each kind.

    An ion trap has no static ZZ, and its detuning turns a qubit as far during one of its slow entanglers
    as a Heron's does during one of its own.
    """

    def __init__(self, calibration: Calibration, figures: PriorFigures) -> None:
        self._calibration, self.figures = calibration, figures
        self.spreads: dict[str, float] = {
            kind: getattr(figures, kind) for kind in QUBIT_KINDS + COUPLER_KINDS
        }
        self.means = dict.fromkeys(self.spreads, 0.0) | dict.fromkeys(_MISREADS, log(figures.readout))
        entangler_ns = median([coupler.gate_ns for coupler in calibration.couplers] or [0.0])
        if entangler_ns > _SLOWEST_CIRCUIT_NS:
            self.spreads["detuning"] *= _HERON_ENTANGLER_NS / entangler_ns
            self.spreads["static_zz"] = 0.0
        else:
            self.means["static_zz"] = TYPICAL_STATIC_ZZ

    @cached_property
    def terms(self) -> list[Term]:
        """Every term of the chip."""
        terms = [Term(kind, (qubit.id,)) for qubit in self._calibration.qubits for kind in QUBIT_KINDS]
        for a, b in sorted({(min(c.qubits), max(c.qubits)) for c in self._calibration.couplers}):
            terms += [Term("z", (b, a)), *(Term(kind, (a, b)) for kind in COUPLER_KINDS)]
        return [term for term in terms if self.spreads[term.kind]]

    def normals(self, streams: list[str]) -> Floats:
        """Standard normals for each stream: one for each term, then the readout's, and last the scale's."""
        return keyed_normals([*map(str, self.terms), "readout", "scale"], streams)

    def moves(self, normals: Floats, streams: list[str]) -> Floats:
        """How far each term lies from its mean, on the device of each stream, given its `normals`.

        A factor's logarithm is lowered by half its variance, so that the factor's mean stays as it is.
        """
        figures, kinds = self.figures, [term.kind for term in self.terms]
        spreads = np.array([self.spreads[kind] for kind in kinds])
        sizes = keyed_normals([*(f"size of {term}" for term in self.terms), "size"], streams)
        own = figures.tails * sizes[:, :-1] - figures.tails**2
        shared = figures.size_spread * sizes[:, -1:] - figures.size_spread**2 / 2
        readout = figures.readout_spread * normals[:, -2:-1]
        plain = spreads * normals[:, :-2]
        factors = plain - spreads**2 / 2 + np.isin(kinds, _MISREADS) * readout
        return np.where(np.isin(kinds, FACTORS), factors, plain * np.exp(own + shared))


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
    """How far a device may lie from the estimates in its `Noise`.

    Attributes:
        scale_spread: The standard deviation of ln scale.
        learned: The terms that counts have spoken of. Every other has its prior spread.
        unexplained: The RMS error of P(1), beyond shot noise, that no term explained or few counts hid.
        outputs: How many measured frequencies it rests on; 0 for the prior.
        date: When the latest of them was measured, if known.
        hidden: The share of the estimated scale that is really the mean effect of coherent errors too
            small to tell apart. A draw has such errors outright, and so a scale that is lower by this.
        simulated: Whether any of the counts came from a simulation, and so say nothing of a real device.
        counted: A mark for each job or measurement that it rests on, so that none is counted again.
        prior: The figures that it began from. It keeps them, since `learned` is in their units.
    """

    scale_spread: float
    learned: tuple[Learned, ...] = field(default=(), hash=False, repr=False)
    unexplained: float = 0.0
    outputs: int = 0
    date: datetime | None = None
    hidden: float = 0.0
    simulated: bool = False
    counted: tuple[str, ...] = field(default=(), repr=False)
    prior: PriorFigures = field(kw_only=True, repr=False)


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
