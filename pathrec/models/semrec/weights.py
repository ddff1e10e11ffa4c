"""SemRec's path weights: non-negative least squares, for everyone together or for each user."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import nnls

from pathrec._types import Array, Sparse

log = logging.getLogger(__name__)

_MAX_ROUNDS = 100
_STEPS_A_ROUND = 400
_MAX_HALVINGS = 40


def unified_weights(features: Array, targets: Array, penalty: float) -> Array:
    """`features` has a row for each path and a column for each rating."""
    return weights_from_gram(features @ features.T, features @ targets, penalty)


def weights_from_gram(gram: Array, moments: Array, penalty: float) -> Array:
    values, vectors = np.linalg.eigh(gram + penalty * np.eye(len(gram)))
    roots = np.sqrt(np.maximum(values, 1e-12 * values.max(initial=0) + 1e-100))
    return nnls(roots[:, None] * vectors.T, vectors.T @ moments / roots)[0]


class Smoothing:
    """The differences between each user's weights and the mean of the user's neighbours', path by path."""

    def __init__(self, neighbours: Sequence[Sparse]) -> None:
        self._near = neighbours
        totals = np.array([near.sum(axis=1) for near in neighbours])
        self.alone = totals == 0
        self._shares = 1 / np.where(self.alone, 1, totals)
        pulls = [shares**2 @ near.power(2) for shares, near in zip(self._shares, neighbours, strict=True)]
        self.diagonal = 1 + np.array(pulls)

    def differences(self, weights: Array) -> Array:
        return weights - self._shares * np.array([near @ row for near, row in zip(self._near, weights, strict=True)])

    def transposed(self, differences: Array) -> Array:
        scaled = self._shares * differences
        return differences - np.array([row @ near for near, row in zip(self._near, scaled, strict=True)])


class PersonalProblem:
    """Minimises, over W >= 0 with a row for each path and a column for each user:

    1/2 |targets - predictions|^2 + penalty/2 |W - centre|^2 + smoothing/2 |W - N W|^2,

    where a user without neighbours along a path has `centre` in place of their mean. As published, `centre` is zero.
    """

    def __init__(self, features: Array, targets: Array, users: Array, count: int, near: Smoothing | None) -> None:
        self._gram = np.empty((len(features), len(features), count))
        for one, other in zip(*np.triu_indices(len(features)), strict=True):
            products = np.bincount(users, features[one] * features[other], count)
            self._gram[one, other] = self._gram[other, one] = products
        self._moments = np.array([np.bincount(users, feature * targets, count) for feature in features])
        self._near = near

    def solve(self, start: Array, centre: Array, penalty: float, smoothing: float, tolerance: float) -> Array:
        """Stops when the projected gradient's norm is `tolerance` times that of the gradient at zero."""
        near = self._near if smoothing else None
        pull, diagonal = self._moments + penalty * centre[:, None], np.full(start.shape, penalty, float)
        if near is not None:
            pull = pull + smoothing * near.transposed(near.alone * centre[:, None])
            diagonal += smoothing * near.diagonal

        def curvature(weights: Array) -> Array:
            product = np.einsum("lmu,mu->lu", self._gram, weights) + penalty * weights
            if near is not None:
                product += smoothing * near.transposed(near.differences(weights))
            return product

        blocks = self._gram.transpose(2, 0, 1) + diagonal.T[:, :, None] * np.eye(len(start))
        return _minimise(curvature, pull, blocks, start, tolerance * float(np.linalg.norm(pull)))


def _minimise(curvature: Callable[[Array], Array], pull: Array, blocks: Array, start: Array, goal: float) -> Array:
    """Projected Newton steps on 1/2 w'Hw - pull'w, by conjugate gradients with each user's own block of H inverted."""
    weights, gradient = start, curvature(start) - pull
    for _ in range(_MAX_ROUNDS):
        free = (weights > 0) | (gradient < 0)
        left = float(np.linalg.norm(gradient * free))
        if left <= goal:
            return weights
        both = free.T[:, :, None] & free.T[:, None, :]
        inverse = np.linalg.inv(np.where(both, blocks, np.eye(len(free)))).transpose(1, 2, 0).copy()
        step = _newton_step(curvature, inverse, free, -gradient * free, max(goal / 2, left / 30))
        weights, gradient = _descend(curvature, pull, weights, gradient, step)
    log.warning("The path weights stopped short of their tolerance. Raise the setting penalty, or tolerance.")
    return weights


def _newton_step(
    curvature: Callable[[Array], Array], inverse: Array, free: Array, residual: Array, goal: float
) -> Array:
    step, direction, before = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(_STEPS_A_ROUND):
        scaled = np.einsum("lmu,mu->lu", inverse, residual)
        now = np.vdot(residual, scaled)
        direction = scaled + now / before * direction
        bent = curvature(direction) * free
        length = now / np.vdot(direction, bent)
        step += length * direction
        residual, before = residual - length * bent, now
        if np.linalg.norm(residual) <= goal:
            break
    return step


def _descend(
    curvature: Callable[[Array], Array], pull: Array, weights: Array, gradient: Array, step: Array
) -> tuple[Array, Array]:
    """The longest halving of the step that still lowers the objective once negative weights are cut to zero."""
    for halvings in range(_MAX_HALVINGS):
        moved = np.maximum(weights + step / 2**halvings, 0)
        moved_gradient = curvature(moved) - pull
        # On a quadratic, the mean of the gradients at both ends gives the exact change.
        if np.vdot(moved - weights, gradient + moved_gradient) < 0:
            return moved, moved_gradient
    return weights, gradient
