"""The optimizers. Their memory is a plain array, so that a run can save it.

See docs/reference/training.md.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.training.gradients import Gradient
from hwqnn.training.spec import OptimizerName

_DIRECTIONS = 24  # the most that a step is sought among
_EARLY_TRIES = (4, 8, 16)  # of those directions: a short step is strongly damped, and needs few
_CLOSE_ENOUGH = 1e-5  # of the gradient, left unsolved; a batch's own noise is far larger
_LEAST_REACH = 0.01  # of the learning rate
_TINY = 1e-30


class Optimizer(Protocol):
    def move(self, gradient: Gradient, moments: Floats, step: int, rates: Floats) -> tuple[Floats, Floats]:
        """What to subtract from the weights, and the new (2, members, weights) moments.

        Steps count from 1, and `rates` has a learning rate for each weight.
        """


@dataclass(frozen=True)
class Sgd:
    """The gradient itself."""

    def move(self, gradient: Gradient, moments: Floats, step: int, rates: Floats) -> tuple[Floats, Floats]:
        return rates * gradient.total, moments


@dataclass(frozen=True)
class Adam:
    """m̂/(√v̂ + 10⁻⁸), for the unbiased running means m̂ of the gradient and v̂ of its square."""

    momentum_decay: float = 0.9
    velocity_decay: float = 0.999

    def move(self, gradient: Gradient, moments: Floats, step: int, rates: Floats) -> tuple[Floats, Floats]:
        direction, moments = self.direction(gradient.total, moments, step)
        return rates * direction, moments

    def direction(self, total: Floats, moments: Floats, step: int) -> tuple[Floats, Floats]:
        """The move at a learning rate of 1, and the new moments."""
        momentum = self.momentum_decay * moments[0] + (1 - self.momentum_decay) * total
        velocity = self.velocity_decay * moments[1] + (1 - self.velocity_decay) * total**2
        size = np.sqrt(velocity / (1 - self.velocity_decay**step)) + 1e-8
        return momentum / (1 - self.momentum_decay**step) / size, np.stack([momentum, velocity])


@dataclass(frozen=True)
class GaussNewton:
    """A damped Gauss–Newton step, no longer than the learning rate, plus a share of the last move.

    The trust region adapts with no measurement of its own. The slope along the last move was s₀ before it
    and is s₁ now, so by the secant the best length was s₀/(s₀ − s₁) times the one taken. The next radius
    is `boldness` times that. Shot noise adds its variance to the diagonal of JᵀJ. That is left in, since
    it damps just the directions that were measured too poorly to follow.

    The moments are the last move and the last gradient.
    """

    momentum: float = 0.3
    boldness: float = 1.3  # over 1, since a step that was fitted to one batch looks too long on the next

    def move(self, gradient: Gradient, moments: Floats, step: int, rates: Floats) -> tuple[Floats, Floats]:
        last_move, last_gradient = moments
        reach = np.ones(len(last_move))
        if step > 1:
            before = (last_gradient * last_move).sum(axis=1)
            after = (gradient.total * last_move).sum(axis=1)
            stretch = (self.boldness * before / np.maximum(before - after, _TINY)).clip(0.5, 2)
            reach = (stretch * np.linalg.norm(last_move / rates, axis=1)).clip(_LEAST_REACH, 1)
        move = damped_step(gradient, reach[:, None] * rates) + self.momentum * last_move
        return move, np.stack([move, gradient.total])


def damped_step(gradient: Gradient, radii: Floats | float) -> Floats:
    """The Gauss–Newton step that stays within a trust region.

    It is d = (G + λ/radii²)⁻¹·g, with the least damping λ ≥ 0 for which ‖d/radii‖ ≤ 1. Here g is the
    gradient, and G = Jᵀ·diag(c)·J + penalties. G is never formed: d is sought among g, Gg, G²g and so on
    (Gould et al., 1999), which is exact up to 24 weights and takes time in proportion to their number.

    Args:
        gradient: Of a batch, for each member.
        radii: How far each weight could move alone: a number, (weights,) or (members, weights).

    Returns:
        What to subtract from the weights: (members, weights).
    """
    jacobian, curvature = gradient.linearized()

    def curved(scaled: Floats) -> Floats:
        move = radii * scaled
        data = jacobian.transposed_times(curvature * jacobian.times(move))
        return radii * (data + gradient.objective.penalties * move)

    slope = radii * gradient.total
    tolerance = _CLOSE_ENOUGH * np.linalg.norm(slope, axis=1)
    step, solved = np.zeros_like(slope), np.zeros(len(slope), bool)
    for basis, images in _krylov(curved, slope):
        found, unsolved = _step_among(basis, images, slope)
        step[~solved] = found[~solved]  # so that no member's step depends on the others
        solved |= unsolved <= tolerance
        if solved.all():
            break
    return radii * step


def _step_among(basis: Floats, images: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """The best step within the span of the `basis`, and the length of what G takes outside that span."""
    values, vectors = np.linalg.eigh(basis @ images.swapaxes(1, 2))
    slopes = np.einsum("mjk,mj->mk", vectors, np.einsum("mjw,mw->mj", basis, slope))
    along = np.einsum("mjk,mk->mj", vectors, _within_unit_ball(values.clip(0), slopes))
    image = np.einsum("mj,mjw->mw", along, images)
    return np.einsum("mj,mjw->mw", along, basis), np.linalg.norm(_outside(basis, image), axis=1)


def _outside(basis: Floats, vector: Floats) -> Floats:
    return vector - ((basis @ vector[..., None]).swapaxes(1, 2) @ basis)[:, 0]


def _krylov(curved: Callable[[Floats], Floats], start: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Ever more orthonormal rows Q that span start, G·start and so on, with Q·G. Spent rows are 0."""
    members, weights = start.shape
    basis, images = np.zeros((2, members, min(weights, _DIRECTIONS), weights))
    vector = start
    for index in range(basis.shape[1]):
        size = np.linalg.norm(vector, axis=1, keepdims=True)
        for _ in range(2):  # once leaves rounding errors that grow
            vector = _outside(basis[:, :index], vector)
        left = np.linalg.norm(vector, axis=1, keepdims=True)
        np.divide(vector, left, out=basis[:, index], where=left > 1e-10 * size)
        vector = images[:, index] = curved(basis[:, index])
        if weights > _DIRECTIONS and index + 1 in _EARLY_TRIES:
            yield basis[:, : index + 1], images[:, : index + 1]
    yield basis, images


def _within_unit_ball(values: Floats, slopes: Floats) -> Floats:
    """slopes/(values + λ), by Newton's method on 1/length, which nears λ from below (Moré and Sorensen)."""
    damping = 1e-6 * np.linalg.norm(slopes, axis=1, keepdims=True) + _TINY
    for _ in range(12):
        step = slopes / (values + damping)
        square = (step**2).sum(axis=1, keepdims=True)
        falling = (step**2 / (values + damping)).sum(axis=1, keepdims=True)
        damping = damping + (np.sqrt(square) - 1).clip(0) * square / (falling + _TINY)
    return slopes / (values + damping)


OPTIMIZERS: dict[OptimizerName, Optimizer] = {"gauss-newton": GaussNewton(), "adam": Adam(), "sgd": Sgd()}
