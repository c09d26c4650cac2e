"""Fits each vendor's prior to public counts, and prints it for the profiles in backends/.

    python -m benchmarks.prior [--cache FOLDER]

The score is proper. Half of it is the CRPS, and half the scaled CRPS of Bolin and Wallin, which weighs a
shallow circuit's outputs as much as a deep one's. All vendors share one set of figures, from which each may
depart at a cost, so one with few counts keeps near the others. The spreads are then widened for how few of
the vendor's chips were seen. IBM's retired CX chips are another technology, and count as a vendor apart.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import yaml
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax
from scipy.stats import multivariate_normal

from benchmarks import prior_samples as samples
from benchmarks.real_counts import FOLDER, read_set, set_names
from hwqnn.devices.calibration import main_gate
from hwqnn.devices.prior import PriorFigures, staleness

CACHE = Path(".prior_cache")
# What is fitted, as logarithms: where the search starts, and how far a figure may plausibly lie from that.
# A family's figure is a factor on its spreads. Calibrations months apart differ by about twice the
# variance of those days apart, which is an `ageing` of 1.
START = dict.fromkeys(samples.TRAITS, 1.0) | {
    "scale": 1.3,
    "scale_spread": 0.3,
    "readout_spread": 0.3,
    "size_spread": 0.6,
    "ageing": 1.0,
}
_PLAUSIBLE = 0.5
_BETWEEN_VENDORS = 0.3  # how far a vendor's own medians may plausibly lie from the shared ones
_EVIDENCE = 20.0  # a set's outputs err together, so they count for about this many independent ones
_BLUR = 0.25  # reweighing needs every trait to vary a little among devices, even where the prior's does not
_MEDIANS = len(samples.TRAITS)


class Scored:
    """One set's samples, ready to be scored under any weights of its devices."""

    def __init__(self, found, cache):
        self.name, self.chip, self.author = found.name, found.chip, found.author
        self.vendor = "ibm-cx" if main_gate(found.device.calibration.couplers) == "cx" else found.vendor
        self.staleness = staleness(found.days_old)
        drawn, measured = samples.samples_of(found, cache)
        self._order = drawn.argsort(axis=1)
        self._sorted = np.take_along_axis(drawn, self._order, axis=1)
        self._distances = np.abs(self._sorted - measured[:, None].astype(np.float32))
        *_, error, spread = self._means(np.full(samples.DEVICES, 1 / samples.DEVICES))
        self._usual = np.mean(error - spread / 2)  # the unit of this set's CRPS

    def score(self, weights):
        """The mean over outputs, and its slope by each ln weight.

        With a = E|X − y| and b = E|X − X'|, the CRPS is a − b/2 and the scaled one a/b + ln(b)/2.
        """
        own, apart, error, spread = self._means(weights)
        scores = (error - spread / 2) / self._usual + error / spread + np.log(spread) / 2
        by_error, by_spread = (
            1 / self._usual + 1 / spread,
            (1 / spread - 1 / self._usual) / 2 - error / spread**2,
        )
        slopes = own * (by_error * self._distances + 2 * by_spread * apart)
        slope = np.bincount(self._order.ravel(), slopes.ravel()) / len(own)
        return float(scores.mean()) / 2, (slope - weights * slope.sum()) / 2

    def _means(self, weights):
        """The weights in each output's order, E|x − X'| for each draw x, and then a and b."""
        own = weights.astype(np.float32)[self._order]
        below, moment = own.cumsum(axis=1), (own * self._sorted).cumsum(axis=1)
        apart = self._sorted * (2 * below - 1) - 2 * moment + moment[:, -1:]
        return own, apart, *((own * each).sum(axis=1, keepdims=True) for each in (self._distances, apart))


def _density(logarithms, stale, traits):
    """ln of the density of the devices' traits, under these figures and a calibration so stale."""
    scale_spread, readout_spread, size_spread, ageing = np.exp(logarithms[_MEDIANS:])
    wider = np.sqrt(1 + ageing * stale)
    means = logarithms[:_MEDIANS] + np.log(wider) * np.isin(samples.TRAITS, ("gates", "misreads"))
    spreads = np.array([wider * scale_spread, wider * readout_spread, *[_BLUR] * len(samples.FAMILIES)])
    shared = size_spread**2 * np.outer(samples.COHERENT, samples.COHERENT)
    return multivariate_normal.logpdf(traits, means, np.diag(spreads**2) + shared)


def fit(sets):
    """The figures for each vendor of `sets`, and under None those for any other."""
    vendors, traits = sorted({each.vendor for each in sets}), samples.traits()
    proposed, start = samples.PROPOSAL.logpdf(traits), np.log(list(START.values()))
    alike = Counter((each.chip, each.author) for each in sets)
    plausible = np.r_[[_PLAUSIBLE] * len(start), [_BETWEEN_VENDORS] * _MEDIANS * len(vendors)]

    def columns(vendor):
        return len(start) + _MEDIANS * vendors.index(vendor) + np.arange(_MEDIANS)

    def logarithms(point, vendor):
        moves = point * plausible
        own = moves[columns(vendor)] if vendor else np.zeros(_MEDIANS)
        return start + moves[: len(start)] + np.pad(own, (0, len(start) - _MEDIANS))

    def objective(point):
        total, gradient = point @ point / 2, point.copy()
        for each in sets:
            at = logarithms(point, each.vendor)
            score, slope = each.score(softmax(_density(at, each.staleness, traits) - proposed))
            by_figure = slope @ approx_fprime(at, _density, 1e-6, each.staleness, traits)
            weight = _EVIDENCE / np.sqrt(alike[each.chip, each.author])  # one author's sets are much alike
            total += weight * score
            gradient[: len(start)] += weight * by_figure * _PLAUSIBLE
            gradient[columns(each.vendor)] += weight * by_figure[:_MEDIANS] * _BETWEEN_VENDORS
        return total, gradient

    best = minimize(objective, 0 * plausible, jac=True, method="L-BFGS-B", options={"gtol": 0.05}).x
    chips = Counter(vendor for vendor, _ in {(each.vendor, each.chip) for each in sets})
    return {vendor: _figures(logarithms(best, vendor), chips[vendor]) for vendor in (*vendors, None)}


def _figures(logarithms, chips):
    """The other vendors count as one more chip. A mean of n chips leaves 1/n of their variance in doubt."""
    fitted = dict(zip(START, np.exp(logarithms), strict=True))
    wider = np.sqrt(1 + 1 / (1 + chips))
    sizes = {name: wider * fitted[name] for name in ("scale_spread", "readout_spread", "size_spread")}
    spreads = {}
    for family, kinds in samples.FAMILIES.items():
        coherent = samples.COHERENT[samples.TRAITS.index(family)]
        # The fit finds the median over devices, and a profile holds the mean. Coherent terms widen by size.
        factor = np.exp(_BLUR**2 / 2) * (np.exp(sizes["size_spread"] ** 2 / 2) if coherent else wider)
        spreads |= {kind: factor * fitted[family] * spread for kind, spread in kinds.items()}
    figures = {name: fitted[name] for name in ("scale", "readout", "ageing")} | sizes | spreads
    return PriorFigures(chips=chips, **{name: float(f"{value:.3g}") for name, value in figures.items()})


def held_out(sets, by):
    """For each set, its figures from a fit to the sets that differ from it in `by`: chip, or author."""
    figures = {}
    for left in sorted({getattr(each, by) for each in sets}):
        fitted = fit([each for each in sets if getattr(each, by) != left])
        mine = [each for each in sets if getattr(each, by) == left]
        figures |= {each.name: fitted.get(each.vendor, fitted[None]) for each in mine}
    return figures


def scored_sets(folder, cache):
    return [Scored(read_set(name, folder), cache) for name in set_names(folder)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    parser.add_argument("--cache", type=Path, default=CACHE)
    options = parser.parse_args()
    if not (options.folder / "hardware").is_dir():
        print(f"{options.folder / 'hardware'} is absent, so nothing was fitted.")
    else:
        for vendor, figures in fit(scored_sets(options.folder, options.cache)).items():
            print(f"# {vendor or 'any other vendor'}")
            print(yaml.safe_dump({"prior": figures.model_dump(exclude_unset=True)}, sort_keys=False))
