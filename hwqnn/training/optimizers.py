"""SGD and Adam, on plain arrays so that a run can save them."""

from typing import Literal

import numpy as np

from hwqnn.arrays import Floats

OptimizerName = Literal["adam", "sgd"]
_MOMENTUM_DECAY, _VELOCITY_DECAY = 0.9, 0.999


def direction(
    optimizer: OptimizerName, gradient: Floats, moments: Floats, step: int
) -> tuple[Floats, Floats]:
    """What to subtract for each unit of learning rate, and the new (2, …) moments. Steps count from 1."""
    if optimizer == "sgd":
        return gradient, moments
    momentum = _MOMENTUM_DECAY * moments[0] + (1 - _MOMENTUM_DECAY) * gradient
    velocity = _VELOCITY_DECAY * moments[1] + (1 - _VELOCITY_DECAY) * gradient**2
    size = np.sqrt(velocity / (1 - _VELOCITY_DECAY**step)) + 1e-8
    return momentum / (1 - _MOMENTUM_DECAY**step) / size, np.stack([momentum, velocity])
