"""What counts have shown of a device, beside what its calibration says."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from hwqnn.devices.belief import FACTORS, Prior, Term
from hwqnn.devices.calibration import Calibration, part_name
from hwqnn.devices.noise import Noise
from hwqnn.display import aligned, microseconds, moment, percent, plural, significant

TITLES = {
    "relaxation": "T1",
    "dephasing": "T2",
    "pulse": "One-qubit error",
    "entangler": "Two-qubit error",
    "misread_0": "P(1|0)",
    "misread_1": "P(0|1)",
    "over_rotation": "Over-rotation",
    "detuning": "Detuning",
    "z": "Z at entangler",
    "zz": "ZZ at entangler",
    "static_zz": "Static ZZ",
}
LEADING = 12  # findings that are shown unless all are asked for
_MEASURED = 0.8  # a term is a finding once counts have cut its spread to this share of the prior's
_DRAWS = 200
Z90 = 1.645  # standard deviations on each side that hold 90% of a normal distribution


@dataclass(frozen=True)
class Finding:
    """One figure of one part, with its 90% range. No calibration reports the coherent terms."""

    qubits: tuple[int, ...]
    kind: str
    calibrated: float | None
    learned: float
    low: float
    high: float

    @property
    def cells(self) -> list[str]:
        """The part, the figure, its calibrated and learned values, and the range."""
        values = [self._shown(value) for value in (self.calibrated, self.learned, self.low, self.high)]
        part = part_name(*self.qubits)
        if self.kind == "z":
            part = "Qubit {}, with {}".format(*self.qubits)
        return [part, TITLES[self.kind], *values[:2], f"{values[2]} to {values[3]}"]

    def _shown(self, value: float | None) -> str:
        if self.kind in ("relaxation", "dephasing"):
            return microseconds(value)
        if value is None or self.kind in FACTORS:
            return percent(value, 2)
        return f"{value:+.1f} kHz" if self.kind in ("detuning", "static_zz") else f"{value:+.3f} rad"


def findings(calibration: Calibration, noise: Noise) -> list[Finding]:
    """The terms that counts have narrowed, with those furthest from the typical device's first."""
    if noise.belief is None:
        return []
    terms = [
        term
        for group in noise.belief.learned
        for term, spread in zip(group.terms, np.linalg.norm(group.factor, axis=1), strict=True)
        if spread < _MEASURED
    ]
    if not terms:
        return []
    prior = Prior(calibration, noise.belief.prior)
    terms.sort(key=lambda t: -abs(noise.terms.get(t, 0.0) - prior.means[t.kind]) / prior.spreads[t.kind])
    draws = noise.draws(calibration, [f"range {index}" for index in range(_DRAWS)])
    low, high = np.quantile([_values(calibration, draw, terms) for draw in draws], [0.05, 0.95], axis=0)
    columns = _values(calibration, Noise(), terms), _values(calibration, noise, terms), low, high
    return [
        Finding(term.qubits, term.kind, given if term.kind in FACTORS else None, *map(float, learned))
        for term, given, *learned in zip(terms, *columns, strict=True)
    ]


def _values(calibration: Calibration, noise: Noise, terms: list[Term]) -> list[float]:
    figures = noise.figures(calibration, {qubit for term in terms for qubit in term.qubits})
    known = {Term("entangler", tuple(sorted(pair))): part.error for pair, part in figures.coupler.items()}
    for qubit in figures.qubits:
        own = {
            "relaxation": qubit.t1_us,
            "dephasing": qubit.t2_us,
            "pulse": qubit.gate_error,
            "misread_0": qubit.misread_0,
            "misread_1": qubit.misread_1,
        }
        known |= {Term(kind, (qubit.id,)): value for kind, value in own.items()}
    return [known.get(term, noise.terms.get(term, 0.0)) for term in terms]


def headline(noise: Noise) -> str:
    """The learned scale, what it rests on, and what it left unexplained; empty if nothing was learned."""
    if noise.belief is None or not noise.is_learned:
        return ""
    belief = noise.belief
    low, high = noise.scale * np.exp(Z90 * belief.scale_spread * np.array([-1, 1]))
    return (
        f"Learned from {plural(belief.outputs, 'measured output')} ({moment(belief.date)}): the noise is "
        f"{noise.scale:.2f} times the calibration's (90% range {low:.2f} to {high:.2f}). Beyond shot noise, "
        f"an RMS error of {significant(belief.unexplained, 2)} in P(1) may be unexplained."
    )


def learned_text(calibration: Calibration, noise: Noise, *, parts: bool = False) -> str:
    """The headline, and the leading findings or, with `parts`, all of them."""
    found = findings(calibration, noise)
    if not found:
        return headline(noise)
    shown = found if parts else found[:LEADING]
    table = [["Part", "Figure", "Calibrated", "Learned", "90% range"], *(each.cells for each in shown)]
    lines = [headline(noise), "", aligned(table, left=2, indent=2)]
    if len(shown) < len(found):
        lines.append(
            f"  These differ most from a typical device, of {len(found):,} figures that were measured."
        )
    return "\n".join(lines)


def learned_document(calibration: Calibration, noise: Noise) -> dict[str, Any] | None:
    """The same as plain JSON data. Times are in µs, frequencies in kHz and angles in radians."""
    if noise.belief is None or not noise.is_learned:
        return None
    return {
        "scale": noise.scale,
        "scale_spread": noise.belief.scale_spread,
        "unexplained": noise.belief.unexplained,
        "outputs": noise.belief.outputs,
        "date": noise.belief.date and noise.belief.date.isoformat(),
        "findings": [asdict(finding) for finding in findings(calibration, noise)],
    }
