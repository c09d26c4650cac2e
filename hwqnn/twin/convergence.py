"""Brings a fit's groups to the likeliest point, and decides how much error is left unexplained.

A frequency f from K shots is taken as Gaussian about the twin's output y, with the variance y(1 − y)/K + u².
"""

from collections.abc import Callable
from math import exp, sqrt
from time import monotonic
from typing import NamedTuple

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.devices.belief import Belief
from hwqnn.display import duration
from hwqnn.twin.posterior import FIRST_WIDTH, SHARED, Group, prior_width

Advance = Callable[[int, int, str], None]

_LEAST_ITERATIONS = 4  # the priors' widths follow the fit, so its first steps can look settled too soon
_AT_FULL_PACE = 10  # a fit that has not settled by then may be swinging, so its steps are halved
_USUAL_ITERATIONS = 8  # of a fit to real counts, for the time to expect
_ITERATIONS = 30  # bounds the time of one that never settles
_LAST_STEP = 0.005  # a fit has settled once a step's χ² for each unknown is less
_LAST_JOINT_STEP = 0.25  # a few deep circuits leave a flat valley, along which the steps wander without gain
# Prior spreads.
_ANY_DRIFT = 1.0  # the noise may change by its own size over a run
_NO_DRIFT = 1e-9  # holds the drift at 0, with the same equations
_ANGLE_SPREADS = np.concatenate([[0.0], np.geomspace(0.01, 0.6, 100)])
_ANGLE_EVIDENCE = 6.0  # the log of a likelihood ratio that chance reaches under once in a thousand times
_CURVED = 0.12  # errors in the angles from which the fit can end in a false minimum, in radians
_STUCK_MISFIT = 1.6  # χ² for each output, which shot noise alone leaves near 1
_MOST_STUCK = 4  # only the worst groups are restarted, since each restart costs about as much as their fit
_RESTARTS = 4  # of each, since a random start may end in a false minimum too
_SLACKS = (0.3, 0.3, 0.2, 0.15, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.0, 0.0)
# These three were chosen on the four sets that benchmarks/learning.py names.
USUAL_UNEXPLAINED = 0.15  # the median of u's prior, as a share of the gates' noise in the outputs
_UNEXPLAINED_SPREAD = 0.7  # of its logarithm
SYSTEMATIC = 6.0  # what the twin lacks is no chance error, and misleads a fit as one so many times as large
_UNEXPLAINED = np.geomspace(1e-4, 0.5, 120)


class Settled(NamedTuple):
    covariance: Floats  # of g
    angle_spread: float
    unexplained: float  # the least u that the counts allow
    possible: float  # the u to reckon with, which few counts leave larger


def settle(
    groups: list[Group], scale: float, belief: Belief, middle: float, drift: bool, advance: Advance
) -> Settled:
    """Leave the groups at the best point, each with its posterior's covariance.

    Args:
        groups: At the prior's mean.
        scale: The prior's.
        belief: The prior.
        middle: The progress at which the scale is fitted.
        drift: Whether the scale may change with the progress.
        advance: Is told how far the fit has come, and how long the rest may take.
    """
    precision, found = _converge(groups, scale, belief, middle, drift, advance)
    if found.angle_spread > _CURVED and _free_stuck(groups, scale, middle, found.angle_spread):
        precision, found = _converge(groups, scale, belief, middle, drift, advance)
    if not any(group.terms for group in groups):
        return found
    for group in groups:
        group.drop_tails()
    # Only the covariance takes the larger error. In the steps it would halt them, and so feed on itself.
    doubt, spreads = SYSTEMATIC * found.possible, np.array([found.angle_spread])
    solutions, covariances, _ = _shared(groups, precision, doubt, spreads, averaged=False)
    for group in groups:
        group.solve(solutions[0], found.angle_spread)
    return found._replace(covariance=covariances[0])


def _converge(
    groups: list[Group], scale: float, belief: Belief, middle: float, drift: bool, advance: Advance
) -> tuple[Floats, Settled]:
    """Move the groups to the best point. The precision of g's prior is returned first."""
    spreads = _ANGLE_SPREADS if any(group.angles for group in groups) else _ANGLE_SPREADS[:1]
    is_joint = any(response.correlation is not None for group in groups for response in group.responses)
    last_step = _LAST_JOINT_STEP if is_joint else _LAST_STEP
    unexplained, best = 0.0, 0
    width = 1.0 if belief.outputs else FIRST_WIDTH  # of the scale's prior, in units of its usual spread
    started = monotonic()
    for iteration in range(_ITERATIONS):
        expected = min(max(_USUAL_ITERATIONS, iteration + 2), _ITERATIONS)
        seconds = (monotonic() - started) / max(iteration, 1) * (expected - iteration)
        advance(iteration, expected, f"fitting, about {duration(seconds)} more" if iteration else "fitting")
        precision = np.diag([(width * belief.scale_spread) ** -2, (_ANY_DRIFT if drift else _NO_DRIFT) ** -2])
        for group in groups:
            group.linearize(scale * exp(groups[0].point[0]), middle)
        if not iteration:
            effect = _rms([group.gate_effects for group in groups])
            if is_joint:  # a first step that believed every miss could overshoot far
                unexplained = _rms([group.residuals for group in groups])
        for group in groups:
            group.weigh(unexplained)
        # The samples' own scatter would count against every spread but the smallest, so it is left out here.
        solutions, covariances, evidence = _shared(groups, precision, unexplained, spreads, averaged=True)
        evidence[0] += _ANGLE_EVIDENCE / 2 if best else _ANGLE_EVIDENCE
        previous, best = best, int(evidence.argmax())
        if any(group.is_sampled for group in groups):
            solutions, covariances, _ = _shared(groups, precision, unexplained, spreads, averaged=False)
        targets, freedoms = zip(
            *(group.solve(solutions[best], spreads[best]) for group in groups), strict=True
        )

        changes = np.concatenate(
            [group.changes(target) for group, target in zip(groups, targets, strict=True)]
        )
        residuals = np.concatenate([group.residuals for group in groups]) - changes
        variances = np.concatenate([group.shot_variances for group in groups])
        used = variances + unexplained**2
        least, possible = _unexplained(residuals, variances, sum(freedoms), effect)
        unexplained = possible if is_joint else least  # a run's many random rows cannot be fitted too closely
        for group, target in zip(groups, targets, strict=True):
            group.move(target, 1.0 if iteration < _AT_FULL_PACE else 0.5)
        if not belief.outputs:
            width = float(
                prior_width((groups[0].point[0] ** 2 + covariances[best, 0, 0]) / belief.scale_spread**2)
            )
        steady = abs(best - previous) <= 1 and abs(np.mean((variances + unexplained**2) / used) - 1) < 0.05
        settled = steady and np.sum(changes**2 / used) < 0.1 + last_step * sum(freedoms)
        if settled and iteration + 1 >= _LEAST_ITERATIONS:
            break
    return precision, Settled(covariances[best], float(spreads[best]), least, possible)


def _free_stuck(groups: list[Group], scale: float, middle: float, angle_spread: float) -> bool:
    """Large errors in the angles leave false minima. Restart the worst groups; True if one did better."""
    rng = generator(0, "restarts")
    shared = groups[0].point[:SHARED].copy()
    scale *= exp(shared[0])
    turning = [index for index, group in enumerate(groups) if group.angles]
    freed = False
    for index in sorted(turning, key=lambda index: -groups[index].misfit)[:_MOST_STUCK]:
        for _ in range(_RESTARTS):
            if groups[index].misfit < _STUCK_MISFIT:
                break
            trial = groups[index].restarted(angle_spread / 2, rng)
            # A wide error at first keeps the steps short.
            for slack in _SLACKS:
                trial.linearize(scale, middle)
                trial.reduce(slack, np.array([angle_spread]), averaged=False)
                trial.move(trial.solve(shared, angle_spread)[0], 1.0)
            trial.linearize(scale, middle)
            if trial.misfit < 0.9 * groups[index].misfit:
                groups[index], freed = trial, True
    return freed


def _shared(
    groups: list[Group], precision: Floats, unexplained: float, spreads: Floats, *, averaged: bool
) -> tuple[Floats, Floats, Floats]:
    """For each spread of the angles' errors: the best g, its covariance, and the counts' log likelihood."""
    reduced = [group.reduce(unexplained, spreads, averaged) for group in groups]
    systems = np.sum([system for system, _ in reduced], axis=0)
    covariances = np.linalg.inv(systems[..., :SHARED] + precision)
    solutions = (covariances @ systems[..., SHARED:])[..., 0]
    evidence = np.sum([likelihood for _, likelihood in reduced], axis=0)
    evidence += ((solutions * systems[..., SHARED]).sum(axis=1) + np.linalg.slogdet(covariances)[1]) / 2
    return solutions, covariances, evidence


def _unexplained(residuals: Floats, variances: Floats, fitted: float, effect: float) -> tuple[float, float]:
    """The least u that the counts allow after `fitted` unknowns, and the RMS of its posterior.

    Few counts, or a fit with an unknown for each, cannot show that u is small. Its prior then decides, which
    grows with the `effect` of the gates' noise on the outputs. The twin lacks little of a readout.
    """
    freedom = max(0.0, len(residuals) - fitted)
    totals = variances + _UNEXPLAINED[:, None] ** 2
    misfits = (residuals**2 / totals).sum(axis=1)
    by_chance = max(freedom, 1) + 2 * sqrt(2 * max(freedom, 1))  # two standard deviations above χ²'s mean
    least = _UNEXPLAINED[misfits > by_chance].max(initial=0.0)
    usual = max(USUAL_UNEXPLAINED * effect, _UNEXPLAINED[0])
    costs = misfits + freedom * np.log(totals).mean(axis=1)
    costs += (np.log(_UNEXPLAINED / usual) / _UNEXPLAINED_SPREAD) ** 2
    return float(least), sqrt(np.average(_UNEXPLAINED**2, weights=np.exp((costs.min() - costs) / 2)))


def _rms(parts: list[Floats]) -> float:
    return float(np.sqrt(np.mean(np.concatenate([part.ravel() for part in parts]) ** 2)))
