"""What is believed of a vendor's chips before any counts, and how fast they drift.

See docs/reference/noise.md.
"""

from math import sqrt
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeInt

from hwqnn.arrays import Floats
from hwqnn.spec import Spec

STALE_DAYS = 14.0  # half of a calibration's ageing is over by then: assumed, as few sets are older
USUAL_DAYS = 7.0  # the age taken for a calibration that is not known to be a cloud device's latest
FAST_HALF_LIFE_HOURS = 1.0  # on an Eagle, outputs moved three quarters as far in 30 minutes as in 8 hours
_AGEING = (
    *("scale_spread", "readout_spread"),
    *("relaxation", "dephasing", "pulse", "entangler", "misread_0", "misread_1"),
)

_Positive = Annotated[float, Field(gt=0, le=1000)]
_OfLogarithm = Annotated[float, Field(gt=0, le=5)]
_OrNone = Annotated[float, Field(ge=0, le=5)]


def staleness(days: float) -> float:
    """From 0 for a fresh calibration to 1 for a very old one."""
    return 1 - 0.5 ** (max(0.0, days) / STALE_DAYS)


def kept_briefly(days: ArrayLike) -> Floats:
    """What is left after `days` of whatever changes within hours."""
    return 0.5 ** (24 * np.asarray(days) / FAST_HALF_LIFE_HOURS)


class PriorFigures(Spec):
    """A vendor's figures, for a fresh calibration. Each kind of term has its standard deviation here.

    The defaults are for a vendor without public counts. benchmarks/prior.py and benchmarks/drift.py fit them.
    """

    chips: NonNegativeInt = 0
    """How many of the vendor's own chips the figures rest on."""
    scale: _Positive = 1.45
    """The median device's."""
    scale_spread: _OfLogarithm = 0.356
    """Of ln scale, among devices."""
    readout: _Positive = 0.8
    """The median device's factor on readout errors, beyond the scale."""
    readout_spread: _OrNone = 0.232
    """Of its logarithm, among devices."""
    size_spread: _OrNone = 0.736
    """Of ln size among devices, where a device's size multiplies all its coherent terms."""
    tails: _OrNone = 0.47
    """Of ln size among one device's coherent terms. Assumed: it is that of the fit's devices."""
    ageing: _OrNone = 1.01
    """The share by which the variances of the scale and the factors grow, for a very old calibration."""
    relaxation: _OfLogarithm = 0.473
    dephasing: _OfLogarithm = 0.631
    pulse: _OfLogarithm = 0.631
    entangler: _OfLogarithm = 0.631
    misread_0: _OfLogarithm = 0.915
    misread_1: _OfLogarithm = 0.915
    over_rotation: _Positive = 0.0133
    z: _Positive = 0.0348
    zz: _Positive = 0.0232
    detuning: _Positive = 24.9
    static_zz: _Positive = 5.33
    fast_drift: Annotated[float, Field(ge=0, le=1)] = 0.03
    """The share of each term's variance that changes within hours."""
    half_life_days: _Positive = 60.0
    """Of the rest."""
    lasting_spreads: _Positive = 1.0
    """How far from its mean an estimate is believed after some hours, where the counts leave it open."""

    def at_age(self, days: float) -> Self:
        """For a calibration that is `days` old. The result ages no further."""
        wider = sqrt(1 + self.ageing * staleness(days))
        widened = {name: round(wider * getattr(self, name), 4) for name in _AGEING}
        return self.model_copy(update=widened | {"ageing": 0.0})

    def kept(self, days: ArrayLike) -> Floats:
        """The correlation between a term now and `days` later."""
        slow = 0.5 ** (np.asarray(days) / self.half_life_days)
        return slow + self.fast_drift * (kept_briefly(days) - slow)
