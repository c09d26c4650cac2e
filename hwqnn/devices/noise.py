"""Noise as a value: what a device does beyond its calibration.

See docs/reference/noise.md.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import exp, inf, isfinite, log, sqrt

import numpy as np
from numpy.typing import ArrayLike

from hwqnn.arrays import Floats
from hwqnn.devices.belief import FACTORS, Belief, Learned, Prior, Term
from hwqnn.devices.calibration import Calibration, Coupler, Qubit
from hwqnn.devices.prior import kept_briefly
from hwqnn.errors import InputError

# Static ZZ counts where two neighbours wait together for longer than this many of their entanglers.
SHORTEST_SHARED_WAIT = 1.5
# In a model of more qubits it counts only between those that an entangler joins. A chain that is folded
# on a square lattice would otherwise be simulated as a sheet, hundreds of times more slowly.
MOST_QUBITS_FOR_ALL_ZZ = 6
_LEAST_MISREAD = 0.002
_FORGOTTEN = 0.1  # a fit's Gaussian then narrows the prior by under 1%, and would only hide its heavy tails


@dataclass(frozen=True)
class Noise:
    """What a device does beyond its calibration. The default is the calibration alone.

    | Kind | Of | Meaning |
    |---|---|---|
    | `relaxation`, `dephasing` | qubit | ln of a factor on 1/T1, and on 1/T2 − 1/(2·T1) |
    | `pulse`, `misread_0`, `misread_1` | qubit | ln of a factor on that error |
    | `entangler` | coupler | ln of a factor on its error |
    | `over_rotation` | qubit | RX(ε) after each `sx` or `rx`, and RX(2ε) after each `x` |
    | `z` | qubit, partner | RZ(ε) on the qubit after each entangler with the partner |
    | `zz` | coupler | RZZ(ε) after each entangler |
    | `detuning` | qubit | In kHz: RZ(2π·f·t) for each wait or delay of length t |
    | `static_zz` | coupler | In kHz: the phase 2π·f·t on |11⟩, while both qubits wait |

    Attributes:
        scale: Multiplies gate errors, readout errors, 1/T1 and 1/T2.
        terms: Each part's own terms. One that is absent is 0.
        belief: How uncertain all of these are; None for one definite device.
    """

    scale: float = 1.0
    terms: Mapping[Term, float] = field(default_factory=dict, hash=False, repr=False)
    belief: Belief | None = None

    def __post_init__(self) -> None:
        if not (isfinite(self.scale) and self.scale >= 0):
            raise InputError(f"The noise's scale is {self.scale}; expected a number of at least 0.")

    @classmethod
    def typical(cls, prior: Prior) -> "Noise":
        """The median real device, with the prior as its belief."""
        terms = {term: prior.means[term.kind] for term in prior.terms if prior.means[term.kind]}
        return cls(prior.figures.scale, terms, Belief(prior.figures.scale_spread, prior=prior.figures))

    @property
    def is_learned(self) -> bool:
        return self.belief is not None and self.belief.outputs > 0

    @property
    def counted(self) -> tuple[str, ...]:
        """The marks of the jobs and measurements that it was learned from."""
        return self.belief.counted if self.belief else ()

    def counting(self, marks: Collection[str]) -> "Noise":
        """With these marks too."""
        if self.belief is None:
            return self
        return replace(self, belief=replace(self.belief, counted=tuple(sorted({*self.counted, *marks}))))

    def term(self, kind: str, *qubits: int) -> float:
        """One term. A coupler's qubits may come in either order, except for `z`."""
        return self.terms.get(Term(kind, qubits if kind == "z" else tuple(sorted(qubits))), 0.0)

    def scaled(self, factor: float) -> "Noise":
        """With the scale multiplied. A factor of 0 removes the coherent terms too."""
        if not (isfinite(factor) and factor >= 0):
            raise InputError(f"noise_scale is {factor}; expected a number of at least 0.")
        return Noise(self.scale * factor, self.terms, self.belief) if factor else Noise(0.0)

    def figures(self, calibration: Calibration, qubits: Collection[int]) -> Calibration:
        """The part of `calibration` on `qubits`, with the errors, T1 and T2 that the device really has."""
        kept = set(qubits)
        return replace(
            calibration,
            qubits=tuple(self._qubit(qubit) for qubit in calibration.qubits if qubit.id in kept),
            couplers=tuple(self._coupler(c) for c in calibration.couplers if kept.issuperset(c.qubits)),
        )

    def _qubit(self, qubit: Qubit) -> Qubit:
        own = {kind: exp(self.term(kind, qubit.id)) for kind in FACTORS}
        rates = decay_rates(qubit.t1_us, qubit.t2_us, self.scale, own["relaxation"], own["dephasing"])
        t1_us, t2_us = (float(1 / rate) if rate else inf for rate in rates)
        return replace(
            qubit,
            t1_us=t1_us,
            t2_us=min(t2_us, 2 * t1_us),
            gate_error=float(gate_error(qubit.gate_error, self.scale * own["pulse"], 0.5)),
            misread_0=float(misread(qubit.misread_0, self.scale, own["misread_0"])),
            misread_1=float(misread(qubit.misread_1, self.scale, own["misread_1"])),
        )

    def _coupler(self, coupler: Coupler) -> Coupler:
        factor = self.scale * exp(self.term("entangler", *coupler.qubits))
        return replace(coupler, error=float(gate_error(coupler.error, factor, 0.75)))

    def draws(
        self, calibration: Calibration, streams: list[str], later: Sequence[float] = ()
    ) -> list["Noise"]:
        """One definite device from the belief for each stream. Its errors have their estimates as means.

        With `later`, rising numbers of days, it is that device once it has drifted through each in turn.
        """
        if self.belief is None:
            return [self] * len(streams)
        prior = Prior(calibration, self.belief.prior)
        column = {term: index for index, term in enumerate(prior.terms)}
        normals = prior.normals(streams)
        rise = self.belief.scale_spread * normals[:, -1:]
        spreads = np.array([prior.spreads[term.kind] for term in prior.terms])
        is_factor = np.array([term.kind in FACTORS for term in prior.terms], dtype=bool)
        moves = prior.moves(normals, streams)
        for group in self.belief.learned:
            at = [column[term] for term in group.terms]
            move = spreads[at] * (rise * group.lean + normals[:, at] @ group.factor.T)
            # Counts fix sums of errors and not of their logarithms, so these errors move in a line.
            moves[:, at] = np.where(is_factor[at], np.log((1 + move + rise).clip(0.05)) - rise, move)
        values = moves + [self.terms.get(term, 0.0) for term in prior.terms]
        scales = self.scale * (1 - self.belief.hidden) * np.exp(rise[:, 0])
        if len(later):
            scales, values = _drifted(prior, streams, later, scales, values)
        return [
            Noise(scale, dict(zip(prior.terms, row, strict=True)))
            for scale, row in zip(scales.tolist(), values.tolist(), strict=True)
        ]

    def aged(self, calibration: Calibration, days: float) -> "Noise":
        """Relaxed towards the prior of `calibration`, whose parts are the only ones kept.

        With ρ = `PriorFigures.kept(days)`, each estimate keeps ρ of its distance from the prior's mean, and
        the covariance becomes ρ²·itself + (1 − ρ²)·the prior's. Stand-ins are gone within hours.
        """
        if self.belief is None:
            return self
        figures, days = self.belief.prior, max(0.0, days)
        prior, kept = Prior(calibration, figures), float(figures.kept(days))
        stand_ins, gone = self._stand_ins(self.belief.learned, prior), 1 - float(kept_briefly(days))
        present = set(prior.terms)
        terms = dict(Noise.typical(prior).terms)
        for term, value in self.terms.items():
            if term in present:
                lasting = value - gone * stand_ins.get(term, 0.0)
                terms[term] = kept * lasting + (1 - kept) * prior.means[term.kind]
        before = self.belief.scale_spread**2
        after = kept**2 * before + (1 - kept**2) * figures.scale_spread**2
        groups = []
        for group in self.belief.learned if kept > _FORGOTTEN else ():
            at = [index for index, term in enumerate(group.terms) if term in present]
            if not at:
                continue
            lean, factor = np.array(group.lean)[at], group.factor[at]
            share = kept**2 * before / after  # of the scale's variance, what the terms still follow
            covariance = kept**2 * (factor @ factor.T + (1 - share) * before * np.outer(lean, lean))
            covariance += (1 - kept**2) * np.eye(len(at))
            groups.append(Learned.of([group.terms[index] for index in at], share * lean, covariance))
        belief = replace(
            self.belief, scale_spread=sqrt(after), learned=tuple(groups), hidden=kept * self.belief.hidden
        )
        return Noise(self.scale**kept * figures.scale ** (1 - kept), terms, belief)

    def _stand_ins(self, learned: Sequence[Learned], prior: Prior) -> dict[Term, float]:
        """The part of each estimate that lies far out although the posterior leaves it open.

        A fit explains what the twin lacks, such as a qubit's passing fault, by phases many spreads large.
        They serve the circuits that it saw, and ruin others.
        """
        most = prior.figures.lasting_spreads
        stand_ins: dict[Term, float] = {}
        for group in learned:
            spreads = np.array([prior.spreads[term.kind] for term in group.terms])
            distances = [self.terms.get(term, 0.0) - prior.means[term.kind] for term in group.terms]
            in_spreads = np.divide(distances, spreads)
            left_open = group.factor @ (group.factor.T @ (in_spreads - in_spreads.clip(-most, most)))
            stand_ins.update(zip(group.terms, (spreads * left_open).tolist(), strict=True))
        return stand_ins


CALIBRATED = Noise()


def _drifted(
    prior: Prior, streams: list[str], later: Sequence[float], scales: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """The scales and the terms of devices after the last of `later` days, given those of today.

    If y is a device of the prior that drifts, then y(t) + ρ(t)·(x − y(0)) drifts likewise and starts at x.
    """
    figures, days = prior.figures, np.array([0.0, *later])
    correlations = figures.kept(np.abs(days[:, None] - days))
    shares = np.linalg.cholesky(correlations + 1e-12 * np.eye(len(days)))[-1]
    first = prior.normals(streams)
    last = shares[0] * first
    for index, share in enumerate(shares[1:]):
        last += share * prior.normals([f"{stream}, drift {index}" for stream in streams])
    kept, means = correlations[0, -1], np.array([prior.means[term.kind] for term in prior.terms])
    rise = (1 - kept) * log(figures.scale) + figures.scale_spread * (last[:, -1] - kept * first[:, -1])
    moves = prior.moves(last, streams) - kept * prior.moves(first, streams)
    return scales**kept * np.exp(rise), kept * values + (1 - kept) * means + moves


def decay_rates(
    t1_us: ArrayLike, t2_us: ArrayLike, scale: ArrayLike, relaxation: ArrayLike, dephasing: ArrayLike
) -> tuple[Floats, Floats]:
    """1/T1 and 1/T2, under the scale and a qubit's own two factors."""
    loss, decoherence = np.divide(scale, t1_us), np.divide(scale, t2_us)
    return loss * relaxation, loss * relaxation / 2 + (decoherence - loss / 2) * dephasing


def gate_error(calibrated: ArrayLike, factor: ArrayLike, useless: float) -> Floats:
    """Past the error of a coin toss, `useless`, more error would bring the signal back, inverted."""
    return np.minimum(np.multiply(calibrated, factor), np.maximum(calibrated, useless))


def misread(calibrated: ArrayLike, scale: ArrayLike, factor: ArrayLike) -> Floats:
    """A figure near 0 is the calibration's good luck, so a qubit's own factor raises it from a floor."""
    luck = np.subtract(_LEAST_MISREAD, calibrated).clip(0) * np.subtract(factor, 1).clip(0)
    return np.minimum((np.multiply(calibrated, factor) + luck) * scale, np.maximum(calibrated, 0.5))
