"""The posterior of a device's noise, given any counts.

See docs/reference/noise.md.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from math import exp, hypot, log, sqrt
from statistics import NormalDist

import numpy as np

from hwqnn.arrays import Floats, one_blas_thread
from hwqnn.devices.belief import FACTORS, Belief, Prior, Term
from hwqnn.devices.calibration import part_name
from hwqnn.devices.device import Device
from hwqnn.devices.noise import Noise
from hwqnn.model.model import Model
from hwqnn.twin.convergence import Advance, settle
from hwqnn.twin.outcomes import Outcomes, joint_responses
from hwqnn.twin.patches import untie
from hwqnn.twin.posterior import SHARED, Group, grouped
from hwqnn.twin.responses import Measured, responses

__all__ = ["Fit", "Measured", "fit_noise"]

_ANY_SCALE = 2.0  # the spread of the scale's logarithm: a factor of 7 either way, so the counts decide
_MOST_HIDDEN = 0.5
_MOST_ANGLES = 600  # of one copy; the fit takes time as their cube
_FALSE_ALARMS = 0.05  # the chance of naming any part of a device that is as calibrated, however large it is
_WORDS = {
    "relaxation": "its 1/T1 was {:.2g} times the calibration's",
    "dephasing": "its dephasing was {:.2g} times the calibration's",
    "pulse": "its pulses' error was {:.2g} times the calibration's",
    "misread_0": "it misread a 0 about {:.2g} times as often as calibrated",
    "misread_1": "it misread a 1 about {:.2g} times as often as calibrated",
    "entangler": "its error was {:.2g} times the calibration's",
    "over_rotation": "its pulses turned {:+.3f} rad too far",
    "detuning": "it was detuned by {:+.3g} kHz",
    "z": "its entangler turned one qubit by {:+.3f} rad about Z",
    "zz": "its entangler added {:+.3f} rad of ZZ",
    "static_zz": "its static ZZ was {:+.3g} kHz",
}


@dataclass(frozen=True, eq=False)
class Fit:
    """What counts say of a device.

    Attributes:
        device: The device with the likeliest noise, and the posterior as its belief.
        scale_error: The standard deviation of `scale`.
        unexplained: The RMS error of P(1) in these counts that neither the fit nor shot noise explains.
        drift: How much the scale rose from progress 0 to 1, if that was asked for.
        drift_error: Its standard deviation.
        offsets: By the qubits of each copy, the fixed error of each slot's angle. Subtracting it from the
            angles that are sent corrects the copy. Empty unless the counts show such errors.
        offset_errors: How far each of those estimates may be off, as a standard deviation.
        angle_error: The offsets' standard deviation for one rotation, in radians.
        outlier: A sentence on the qubit or coupler that differed most from the calibration, if any did
            by more than chance.
        left_out: How many circuits with `Outcomes` were not fitted, for each cause.
    """

    device: Device
    scale_error: float
    unexplained: float = 0.0
    drift: float = 0.0
    drift_error: float = 0.0
    offsets: dict[tuple[int, ...], Floats] = field(default_factory=dict)
    offset_errors: dict[tuple[int, ...], Floats] = field(default_factory=dict)
    angle_error: float | None = None
    outlier: str | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)

    @property
    def scale(self) -> float:
        """The noise, as a multiple of the calibration's."""
        return self.device.noise.scale

    def counting(self, marks: Collection[str]) -> "Fit":
        """With a device that remembers these marks of its counts."""
        return replace(self, device=replace(self.device, noise=self.device.noise.counting(marks)))


@one_blas_thread()
def fit_noise(
    device: Device,
    measurements: Iterable[Measured | Outcomes],
    *,
    model: Model | None = None,
    angles: bool = True,
    drift: bool = False,
    scale_only: bool = False,
    date: datetime | None = None,
    simulated: bool = False,
    advance: Advance = lambda done, total, note: None,
) -> Fit:
    """Update a device's belief with measured frequencies, by Gauss–Newton and Laplace's approximation.

    Args:
        device: Its belief is the prior, or the typical device's if it has none. So fits can be chained.
        measurements: The counts. They are thinned where they are many, or the circuit is slow.
        model: What the circuits were compiled from. Without a chip, or where the density matrix would be
            slow, it gives the ideal outputs, and the noise is a contraction of those.
        angles: Whether each copy may have fixed errors in its angles. They enter if the counts show them.
        drift: Whether the scale may change in a line with `progress`.
        scale_only: Take the device to be its calibration times one scale, of any size.
        date: When the counts were measured. An earlier fit in the belief counts for less by then.
        simulated: Whether the counts are, which the belief then remembers.
        advance: Is told how far the fit has come, and how long the rest may take.
    """
    scale_only = scale_only or not device.has_chip
    any_scale = Belief(_ANY_SCALE, prior=device.profile.prior)
    noise = Noise(device.noise.scale or 1.0, belief=any_scale) if scale_only else _before(device, date)
    belief = noise.belief or any_scale
    prior = Prior(device.calibration, belief.prior)
    free = noise if scale_only else replace(noise, terms=dict.fromkeys(prior.terms, 0.0) | dict(noise.terms))
    given = list(measurements)
    found, left_out = joint_responses(
        replace(device, noise=free),
        [each for each in given if isinstance(each, Outcomes)],
        lambda done, total: advance(done, total, "preparing the circuits"),
    )
    found += responses(replace(device, noise=free), [m for m in given if isinstance(m, Measured)], model)
    if not found:
        unchanged = device if scale_only else replace(device, noise=noise)
        return Fit(unchanged, noise.scale * belief.scale_spread, left_out=left_out)
    estimates = dict(free.terms)
    untie(found, device.calibration, estimates)
    slots = max(response.slots for response in found)
    # A slot that joins several rotations gathers the error of each.
    units = np.sqrt(model.lowered.merged) if model else np.ones(slots)
    units = units if angles and 0 < slots <= _MOST_ANGLES else np.empty(0)
    groups = [Group(own, learned, estimates, prior, units) for own, learned in grouped(found, belief.learned)]
    shots = np.concatenate([np.ravel(response.measured.shots) for response in found])
    middle = np.average(
        np.concatenate([np.ravel(response.measured.progress) for response in found]), weights=shots
    )
    covariance, angle_spread, unexplained, possible = settle(
        groups, noise.scale, belief, float(middle), drift, advance
    )

    rise, slope = groups[0].point[:SHARED].tolist()
    scale, (spread, slope_error) = noise.scale * exp(rise), np.sqrt(covariance.diagonal()).tolist()
    terms = {
        term: value
        for group in groups
        for term, value in zip(group.terms, group.values.tolist(), strict=True)
    }
    count = sum(response.outputs or response.measured.ones.size for response in found)
    outputs = belief.outputs + count
    lasting = sqrt((belief.outputs * belief.unexplained**2 + count * possible**2) / outputs)
    learned = tuple(group.learned() for group in groups if group.terms)
    effect, size = sum(
        (group.hidden_contraction(scale) for group in groups if group.terms), np.array([0, 1e-12])
    )
    hidden = float(np.clip(effect / size, 0, _MOST_HIDDEN))
    latest = max(filter(None, [date, belief.date]), default=None)
    simulated = simulated or belief.simulated
    after = Belief(
        spread, learned, lasting, outputs, latest, hidden, simulated, belief.counted, prior=belief.prior
    )
    return Fit(
        replace(device, noise=Noise(scale) if scale_only else Noise(scale, {**noise.terms, **terms}, after)),
        scale_error=scale * spread,
        unexplained=unexplained,
        drift=scale * slope if drift else 0.0,
        drift_error=scale * slope_error if drift else 0.0,
        offsets={copy: group.offsets(copy) for group in groups for copy in group.angles if angle_spread},
        offset_errors={copy: group.offset_errors(copy) for group in groups for copy in group.angles},
        angle_error=angle_spread or None,
        outlier=_outlier(terms, scale, after, prior),
        left_out=left_out,
    )


def _before(device: Device, date: datetime | None) -> Noise:
    belief = device.noise.belief
    if belief is None:
        then = device.calibration.date
        return device.typical(days_old=abs(date - then).days if date and then else None).noise
    if date and belief.date and date > belief.date:
        return device.noise.aged(device.calibration, (date - belief.date).total_seconds() / 86400)
    return device.noise


def _outlier(terms: dict[Term, float], scale: float, belief: Belief, prior: Prior) -> str | None:
    """Of the terms that differ from the calibration beyond chance, the farthest from its prior."""
    if not terms:
        return None
    sizes = {term: scale * exp(value) if term.kind in FACTORS else value for term, value in terms.items()}
    least = -NormalDist().inv_cdf(_FALSE_ALARMS / (2 * len(terms)))
    shown = []
    for part in belief.learned:
        for term, lean, own in zip(part.terms, part.lean, np.linalg.norm(part.factor, axis=1), strict=True):
            spread, size, is_factor = prior.spreads[term.kind], sizes[term], term.kind in FACTORS
            error = hypot(spread * own, (spread * lean + is_factor) * belief.scale_spread)
            if not is_factor:
                distance = abs(size - prior.means[term.kind])
            else:  # counts fix an error and not its logarithm, in which a rise would look far too sure
                distance = 1 - 1 / size if size > 1 else -log(size)
            if distance > least * error:
                shown.append(term)
    if not shown:
        return None
    term = max(shown, key=lambda t: abs(terms[t] - prior.means[t.kind]) / prior.spreads[t.kind])
    return f"{part_name(*sorted(term.qubits))} differed most: {_WORDS[term.kind].format(sizes[term])}."
