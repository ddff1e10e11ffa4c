"""Learning the blend's weights, and which members earn a place in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import nnls

from pathrec._types import Array
from pathrec.models.auto.blend import design, member_slopes, popularity_slopes
from pathrec.models.auto.examples import FOLDS, Batch, Examples, Lists

_MOST_STEPS = 30
_CLOSE_ENOUGH = 0.05  # the loss that Newton's method still expects to gain
_LEAST_SLOPE = 1e-5  # so that rounding cannot make one negative


class Fit(NamedTuple):
    """The losses and results are cross-validated: each comes from weights learned on the other folds."""

    terms: list[int]  # rows of the examples' values; 0 is the base term
    weights: list[Array]
    losses: Array
    results: Array

    def beats(self, other: "Fit") -> bool:
        """By more than a standard error."""
        gains = other.losses - self.losses
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


class _Point(NamedTuple):
    weights: Array
    loss: float
    # Each has an entry for each fold, then one for the prior.
    gradients: Array
    hessians: Array


class _Problem:
    def __init__(self, examples: Examples, terms: list[int], curves: list[int], centre: Array) -> None:
        self._examples, self._terms, self._curves, self._centre = examples, terms, curves, centre
        priors = [examples.batches[0].priors[term > 0] for term in terms]
        rows = np.repeat([[constant, slope, slope] for constant, slope in priors], curves, axis=0)
        self._precisions = rows.ravel() ** -2.0
        batches, users, items = examples
        # The base term of ratings has no score to rise with.
        base = popularity_slopes(users, items) if isinstance(batches[0], Lists) else np.zeros((1, 3))
        self._slopes = block_diag(base, *(member_slopes(count, users, items) for count in curves[1:]))
        self._flattest = _LEAST_SLOPE * np.concatenate([np.eye(1, 3 * count)[0] for count in curves])

    def design(self, batch: Batch) -> Array:
        users, items = self._examples.users.of(batch.user_counts), self._examples.items.of(batch.item_counts)
        return design(list(batch.values[self._terms]), self._curves, users, items)

    def at(self, weights: Array) -> _Point:
        gradients, hessians = np.zeros((FOLDS + 1, len(weights))), np.zeros((FOLDS + 1, len(weights), len(weights)))
        gradients[-1], hessians[-1] = self._precisions * (weights - self._centre), np.diag(self._precisions)
        loss = gradients[-1] @ (weights - self._centre) / 2
        for number, batch in enumerate(self._examples.batches):
            rows = self.design(batch)
            scores = weights.astype(np.float32) @ rows
            gradient, hessian = batch.derivatives(scores, rows)
            gradients[number % FOLDS] += gradient
            hessians[number % FOLDS] += hessian
            loss += batch.losses(scores).sum()
        return _Point(weights, float(loss), gradients, hessians)

    def step(self, point: _Point, without: int | None = None) -> Array:
        """Newton's, to the best weights with which no term falls. The dual of that is non-negative least squares."""
        folds, start = np.arange(FOLDS + 1) != without, point.weights - self._flattest
        hessian, gradient = point.hessians[folds].sum(axis=0), point.gradients[folds].sum(axis=0)
        root = np.linalg.cholesky(hessian)
        slopes = solve_triangular(root, self._slopes.T, lower=True)
        pull = solve_triangular(root, gradient - hessian @ start, lower=True)
        multipliers = nnls(slopes, pull, maxiter=100 * len(self._slopes))[0]
        return solve_triangular(root.T, slopes @ multipliers - pull) - start

    def solved(self, start: Array) -> _Point:
        point, length = self.at(start), 1.0
        for _ in range(_MOST_STEPS):
            step = length * self.step(point)
            if -step @ point.gradients.sum(axis=0) < 2 * _CLOSE_ENOUGH:
                break
            tried = self.at(point.weights + step)
            point, length = (tried, 1.0) if tried.loss < point.loss else (point, length / 3)
        return point


def fit_weights(examples: Examples, terms: list[int], start: Sequence[Array], first: Array) -> Fit:
    """The prior is about the first member alone, with the weights `first`. No term may fall with those of `start`."""
    curves = [len(weights) for weights in start]
    centre = np.zeros((sum(curves), 3))
    centre[1 : 1 + len(first)] = first
    problem = _Problem(examples, terms, curves, centre.ravel())
    point = problem.solved(np.concatenate(start).ravel())
    # So near the optimum, one Newton step without a fold comes close to learning without it.
    unseen = [(point.weights + problem.step(point, without=fold)).astype(np.float32) for fold in range(FOLDS)]
    scored = [(batch, unseen[at % FOLDS] @ problem.design(batch)) for at, batch in enumerate(examples.batches)]
    return Fit(
        terms,
        np.split(point.weights.reshape(-1, 3), np.cumsum(curves)[:-1]),
        np.concatenate([batch.losses(scores) for batch, scores in scored]),
        np.concatenate([batch.results(scores) for batch, scores in scored]),
    )
