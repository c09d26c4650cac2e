"""The algebra of the noise's posterior: Gauss–Newton on a system that is one block for each group of parts.

The unknowns that all groups share are g = (the rise of ln scale, the drift). A group's own are its terms x,
in units of their prior spreads, and its angles' errors e. The belief before the counts is
x = lean·g₀ + L·z with z standard normal, and e Gaussian with one spread for all groups. Each group's z and
e are eliminated, g is solved for, and the spread is the one under which the counts are likeliest.
"""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np

from hwqnn.arrays import Floats, generator
from hwqnn.devices.belief import FACTORS, Learned, Prior, Term
from hwqnn.twin.responses import Exact, Response

SHARED = 2
# The variance of one shot never counts as less than this, since the twin may be wrong near 0 and 1.
_LEAST_VARIANCE = 0.005
_TAILS = 4.0  # ν
FIRST_WIDTH = 2.0  # from below, a far term would creep out so slowly that the fit seemed to have settled
_PAIRS = 4  # of opposite samples from the posterior
_SAMPLED_DOUBT = 0.003  # the sum of the angles' variances from which they contract the outputs visibly
_SAMPLED_ROWS = 64


def prior_width(square: Floats) -> Floats:
    """The spread of a first prior, given the posterior's mean square E x², both in units of the usual spread.

    Real devices and parts lie far out more often than a Gaussian allows. So the prior is Student's t with
    ν degrees of freedom, which is a Gaussian whose variance is refitted as (ν + E x²)/(ν + 1).
    """
    return np.sqrt((_TAILS + square) / (_TAILS + 1))


class Group:
    """Responses that share terms or angles, with all that was learned of those terms before."""

    def __init__(
        self,
        responses: list[Response],
        learned: list[Learned],
        estimates: dict[Term, float],
        prior: Prior,
        angle_units: Floats,
    ) -> None:
        self.responses = responses
        self._estimates = estimates  # of all the groups' terms, which each keeps up to date
        known = [term for part in learned for term in part.terms]
        self.terms = list(dict.fromkeys(known + [term for response in responses for term in response.terms]))
        self._means = np.array([estimates.get(term, 0.0) for term in self.terms])
        self._spreads = np.array([prior.spreads[term.kind] for term in self.terms])
        self._is_factor = np.array([term.kind in FACTORS for term in self.terms], dtype=bool)
        self._is_misread = np.array([term.kind.startswith("misread") for term in self.terms], dtype=bool)
        self._angle_units, self.z = angle_units, slice(SHARED, SHARED + len(self.terms))
        column = {term: SHARED + index for index, term in enumerate(self.terms)}
        self.angles: dict[tuple[int, ...], slice] = {}  # the columns of each copy's errors
        self._columns, size = [], self.z.stop
        for response in responses:
            columns = [0, 1, *(column[term] for term in response.terms)]
            qubits = response.measured.circuit.qubits
            if response.slots and len(angle_units):
                if qubits not in self.angles:
                    self.angles[qubits] = slice(size, size + response.slots)
                    size += response.slots
                columns += range(self.angles[qubits].start, self.angles[qubits].stop)
            self._columns.append(np.array(columns))
        self.point = np.zeros(size)  # (g, x, e)
        self._covariance = np.zeros((size, size))  # of (g, z, e), given g
        self._map = np.eye(size)  # from (g, z, e) to (g, x, e)
        start = SHARED
        for part in learned:
            own = slice(start, start + len(part.terms))
            self._map[own, 0], self._map[own, own] = part.lean, part.factor
            start = own.stop
        self._fresh = np.arange(start, self.z.stop)  # the terms that no earlier counts spoke of
        self._map[self._fresh, self._fresh] = FIRST_WIDTH
        self._had_slope = self._was_capped = np.zeros(len(self.terms), dtype=bool)

    @property
    def values(self) -> Floats:
        return self._means + self._spreads * self.point[self.z]

    @property
    def is_sampled(self) -> bool:
        return any(len(table) > 1 for table in self._tables)

    @property
    def misfit(self) -> float:
        """χ² for each output, as last linearized: about 1 where shot noise explains the residuals."""
        return float(np.mean(self.residuals**2 / self.shot_variances))

    def restarted(self, angle_spread: float, rng: np.random.Generator) -> "Group":
        """A copy with the prior's terms, and with errors in the angles that are drawn from the prior."""
        fresh = copy(self)
        fresh.point, fresh._map = self.point.copy(), self._map.copy()
        fresh._estimates = {}
        fresh._covariance = np.zeros_like(self._covariance)
        fresh.point[self.z] = 0
        fresh.point[self.z.stop :] = angle_spread * rng.standard_normal(len(self.point) - self.z.stop)
        return fresh

    def offsets(self, qubits: tuple[int, ...]) -> Floats:
        return self.point[self.angles[qubits]] * self._angle_units

    def offset_errors(self, qubits: tuple[int, ...]) -> Floats:
        return np.sqrt(self._covariance.diagonal()[self.angles[qubits]]) * self._angle_units

    def linearize(self, scale: float, middle: float) -> None:
        """Evaluate the twin at `point`, where the noise scale is `scale` at the progress `middle`.

        Angle errors that the counts have not pinned down still contract the outputs. So each row is then
        evaluated at several samples of them, and the mean of χ² over the samples is what is minimized.
        """
        if self._covariance.any():
            self._widen_prior()
        self._tables, self._by_scale, variances = [], [], [np.empty(0)]
        effects = [np.empty(0)]
        values = self.values
        for response, columns in zip(self.responses, self._columns, strict=True):
            circuit, sent, ones, shots, progress, _ = response.measured
            own = columns[SHARED : SHARED + len(response.terms)] - SHARED
            angles, turns = sent[None], len(columns) > SHARED + len(own)
            if turns:
                at = self.angles[circuit.qubits]
                angles = angles + self.offsets(circuit.qubits)
                doubt = self._covariance[at, at] * np.outer(self._angle_units, self._angle_units)
                if doubt.trace() > _SAMPLED_DOUBT:
                    angles = angles + _opposite_pairs(doubt, len(sent), str(circuit.qubits))
            expected, by_scale, by_term, by_angle = response.predict(scale, values[own], angles)
            by_drift = by_scale * (np.reshape(progress, (-1, 1, 1)) - middle)
            expected, shots = expected + self.point[1] * by_drift[..., 0], np.reshape(shots, (-1, 1))
            slopes = [by_scale, by_drift, by_term * self._spreads[own]]
            if turns:
                slopes.append(by_angle * self._angle_units)
            table = np.concatenate([*slopes, (ones / shots - expected)[..., None]], axis=-1)
            table = table.reshape(len(angles), ones.size, -1)
            self._by_scale.append(by_scale.mean(axis=0)[..., 0])
            by_readout = by_term[..., self._is_misread[own]].sum(axis=-1)
            effects.append((by_scale[..., 0] - by_readout).mean(axis=0).ravel())
            mean = expected.mean(axis=0)
            own_variances = (np.maximum(mean * (1 - mean), _LEAST_VARIANCE) / shots).ravel()
            if response.correlation is not None:  # turn to the axes along which shot noise is independent
                spreads = np.sqrt(own_variances)
                own_variances, axes = np.linalg.eigh(response.correlation * np.outer(spreads, spreads))
                table = axes.T @ table
            self._tables.append(table)
            variances.append(own_variances)
        self._designs = [table[..., :-1].mean(axis=0) for table in self._tables]
        self.residuals = np.concatenate(
            [np.empty(0), *(table[..., -1].mean(axis=0) for table in self._tables)]
        )
        self.shot_variances = np.concatenate(variances)
        self._discounts = np.ones(len(self.residuals))  # factors on each output's variance
        self.gate_effects = np.concatenate(effects)  # how far the noise before the readout moves each output

    def weigh(self, unexplained: float) -> None:
        """Let the circuits that the twin fits worst count least, as Student's t for each circuit would.

        One faulty qubit would otherwise bend the terms of its sound neighbours.
        """
        start = 0
        for response, table in zip(self.responses, self._tables, strict=True):
            own = slice(start, start + table.shape[1])
            if response.correlation is not None:
                variances = self.shot_variances[own] + unexplained**2
                misfit = np.sum(self.residuals[own] ** 2 / variances)
                least = self.shot_variances[own] / variances
                self._discounts[own] = np.maximum((_TAILS + misfit) / (_TAILS + len(variances)), least)
            start = own.stop

    def drop_tails(self) -> None:
        """They serve the search for the best point. A posterior with them could be wider than its prior."""
        self._discounts[:] = 1
        self._map[self._fresh, self._fresh] = self._map[self._fresh, self._fresh].clip(max=1)

    def _widen_prior(self) -> None:
        at = self._fresh
        square = self.point[at] ** 2 + self._map[at, at] ** 2 * self._covariance[at, at]
        self._map[at, at] = prior_width(square)

    def reduce(self, unexplained: float, angle_spreads: Floats, averaged: bool) -> tuple[Floats, Floats]:
        """For each spread, the normal equations [JᵀWJ | JᵀWr] left for g, and the log likelihood so far.

        With `averaged`, each row's samples are replaced by their mean.
        """
        size = len(self.point)
        system, start = np.zeros((size + 1, size + 1)), 0
        for table, columns in zip(self._tables, self._columns, strict=True):
            if averaged:
                table = table.mean(axis=0, keepdims=True)
            samples, count, width = table.shape
            own = slice(start, start + count)
            variances = self._discounts[own, None] * (self.shot_variances[own, None] + unexplained**2)
            both = (table / np.sqrt(samples * variances)).reshape(-1, width)
            both[:, -1] += both[:, :-1] @ self.point[columns]
            at = np.append(columns, size)
            system[at[:, None], at] += both.T @ both
            start += count
        system[:size] = self._map.T @ system[:size]
        system[:, :size] = system[:, :size] @ self._map
        self._system = system
        rest = np.r_[:SHARED, size, self.z.stop : size]  # g, the right side, e
        links = system[self.z, rest]
        left = system[rest[:, None], rest]
        left -= links.T @ np.linalg.solve(system[self.z, self.z] + np.eye(len(self.terms)), links)
        strengths, axes = np.linalg.eigh(left[SHARED + 1 :, SHARED + 1 :])
        links = axes.T @ left[SHARED + 1 :, : SHARED + 1]
        growth = 1 + np.outer(angle_spreads**2, strengths.clip(0))
        removed = links.T * (angle_spreads[:, None] ** 2 / growth)[:, None] @ links
        likelihood = (removed[:, SHARED, SHARED] - np.log(growth).sum(axis=1)) / 2
        return (left[: SHARED + 1, : SHARED + 1] - removed)[:, :SHARED], likelihood

    def solve(self, shared: Floats, angle_spread: float) -> tuple[Floats, float]:
        """The best point given g, and how many of the group's unknowns the counts determine."""
        size = len(self.point)
        units = np.full(size - SHARED, angle_spread)
        units[: len(self.terms)] = 1
        links = self._system[SHARED:size]
        covariance = np.linalg.inv(links[:, SHARED:size] * np.outer(units, units) + np.eye(len(units)))
        freedom = len(units) - float(covariance.trace())
        covariance *= np.outer(units, units)
        self._covariance[SHARED:, SHARED:] = covariance
        own = covariance @ (links[:, size] - links[:, :SHARED] @ shared)
        return self._map @ np.concatenate([shared, own]), freedom

    def changes(self, target: Floats) -> Floats:
        """How the outputs would move, to first order, on the way to `target`."""
        step = target - self.point
        parts = zip(self._designs, self._columns, strict=True)
        return np.concatenate([np.empty(0), *(design @ step[columns] for design, columns in parts)])

    def move(self, target: Floats, pace: float) -> None:
        """Outputs are nearly linear in the errors, so a step δ up in a logarithm means the factor 1 + δ."""
        step = pace * (target - self.point)
        rise, totals = _tempered(step[0]), _tempered(step[0] + self._spreads * step[self.z])
        step[self.z] = np.where(self._is_factor, (totals - rise) / self._spreads, step[self.z])
        step[0] = rise
        self._hold_at_caps(step)
        self.point += step
        self._estimates.update(zip(self.terms, self.values.tolist(), strict=True))

    def _hold_at_caps(self, step: Floats) -> None:
        """An error at its cap, such as a readout that is a coin flip, has no slope.

        The prior then pulls it all the way back. If the counts drive it to the cap again, it belongs there.
        """
        has_slope = np.zeros(len(self.point), dtype=bool)
        for design, columns in zip(self._designs, self._columns, strict=True):
            has_slope[columns] |= design.any(axis=0)
        is_capped = self._is_factor & self._had_slope & ~has_slope[self.z]
        is_held = is_capped & self._was_capped
        step[self.z][is_held] = -step[0] / self._spreads[is_held]  # against the step of the scale
        self._had_slope = self._had_slope | has_slope[self.z]
        self._was_capped = self._was_capped | is_capped

    def learned(self) -> Learned:
        """The terms' posterior given the scale, whatever the angles' errors."""
        factor = self._map[self.z, self.z]
        lean = self._map[self.z, 0] - factor @ (self._covariance[self.z] @ self._system[:-1, 0])
        return Learned.of(self.terms, lean, self._term_covariance)

    def hidden_contraction(self, scale: float) -> Floats:
        """Coherent errors that are still unknown act like more noise, on average. The best point has none.

        Returns Σ d·s and Σ s² over the outputs, for their mean effect d and the derivative s by ln scale.
        """
        moves = _opposite_pairs(self._term_covariance, 1, str(self.terms[:1]))[:, 0]
        values = self.values + np.vstack([moves * self._spreads * ~self._is_factor, 0 * self.values])
        sums = np.zeros(2)
        for response, columns, by_scale in zip(self.responses, self._columns, self._by_scale, strict=True):
            if isinstance(response, Exact):
                angles, qubits = response.measured.angles, response.measured.circuit.qubits
                every = slice(None, None, 1 + len(angles) // (1 + _SAMPLED_ROWS))
                slopes = by_scale[every]
                if response.slots and qubits in self.angles:
                    angles = angles + self.offsets(qubits)
                own = columns[SHARED : SHARED + len(response.terms)] - SHARED
                sampled = response.under(scale, values[:, own], angles[every])
                sums += np.vdot(sampled[:-1].mean(axis=0) - sampled[-1], slopes), np.vdot(slopes, slopes)
        return sums

    @property
    def _term_covariance(self) -> Floats:
        factor = self._map[self.z, self.z]
        return factor @ self._covariance[self.z, self.z] @ factor.T


def _opposite_pairs(covariance: Floats, rows: int, purpose: str) -> Floats:
    """Gaussian samples (2·pairs, rows, size) whose second half is the first's negative."""
    normals = generator(0, purpose).standard_normal((_PAIRS, rows, len(covariance)))
    normals /= np.sqrt(np.mean(normals**2, axis=0))
    samples = normals @ np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance))).T
    return np.concatenate([samples, -samples])


def _tempered(step: Floats) -> Floats:
    return np.where(step > 0, np.log1p(step.clip(0)), step.clip(-2))


def grouped(
    responses: Sequence[Response], learned: Sequence[Learned]
) -> Iterable[tuple[list[Response], list[Learned]]]:
    """Split them into the groups that share no term, and no copy's angles."""
    groups: list[tuple[set[object], list[Response], list[Learned]]] = [
        (set(p.terms), [], [p]) for p in learned
    ]
    for response in responses:
        keys: set[object] = set(response.terms)
        if response.slots or not response.terms:
            keys.add(response.measured.circuit.qubits)
        touched = [group for group in groups if not keys.isdisjoint(group[0])]
        if not touched:
            groups.append((keys, [response], []))
            continue
        for other in [*touched[1:], (keys, [response], [])]:
            touched[0][0].update(other[0])
            touched[0][1].extend(other[1])
            touched[0][2].extend(other[2])
        groups = [group for group in groups if not any(group is other for other in touched[1:])]
    return [(members, parts) for _, members, parts in groups]
