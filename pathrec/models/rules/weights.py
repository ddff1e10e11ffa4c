"""Learning the weights: each answer in a softmax against a weighted sample of its question's rivals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import Bounds, minimize

from pathrec._types import Array, Sparse
from pathrec.models.rules.score import Terms

_DENSE = 0.2  # a matrix with a greater share of non-zeros multiplies faster as a dense one
_MOST_STEPS = 60
# Of the priors: on the logarithm of an alternative's weight, which may span many powers of ten; on that of a degree.
_LOG_PRECISION, _DEGREE_PRECISION = 0.3, 3.0
_LARGEST_LOG = 20.0


class Lists(NamedTuple):
    """For each question a list of entries, which are its answers and some of its rivals."""

    starts: Array
    chances: Array  # of each rival to be drawn; 0 for an answer
    values: Sparse  # entries by terms
    degrees: Sparse  # entries by degree features


class Loss:
    """A point holds the curves' plain weights, the logarithms of their weights as alternatives, and the degrees'."""

    def __init__(self, lists: Lists, knees: Array) -> None:
        values, curves = lists.values, knees.shape[1]
        heights = values.data[:, None] / (values.data[:, None] + knees[values.indices])
        columns = values.indices[:, None] * curves + np.arange(curves, dtype=np.int32)
        design = sp.csr_array((heights.ravel(), columns.ravel(), values.indptr * curves), (values.shape[0], knees.size))
        self._lists, self._answers = lists, np.flatnonzero(lists.chances == 0)
        self.of_answers = design[self._answers]
        self._design = design.toarray() if design.nnz > _DENSE * np.prod(design.shape) else design
        self._owners = np.repeat(np.arange(len(lists.starts) - 1), np.diff(lists.starts))
        self._tilts = -np.log(np.where(lists.chances > 0, lists.chances, np.inf)).astype(np.float32)

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The negative log likelihood, and its gradient."""
        lists, design, owners, answers = self._lists, self._design, self._owners, self._answers
        plain, logs, by_degree = np.split(point.astype(np.float32), np.array([1, 2]) * design.shape[1])
        inside = 1 + design @ np.exp(logs)
        scores = design @ plain + np.log(inside) + lists.degrees @ by_degree
        tilted = scores + self._tilts
        top = np.maximum.reduceat(tilted, lists.starts[:-1])
        shares = np.exp((tilted - top[owners]).clip(-50))  # smaller ones would be subnormal, and slow
        totals = np.add.reduceat(shares, lists.starts[:-1])
        gaps = ((np.log(totals) + top)[owners[answers]] - scores[answers]).astype(float)
        losses = np.logaddexp(0, gaps)
        misses = np.exp(gaps - losses)
        slopes = shares * (np.bincount(owners[answers], misses, len(totals)) / totals).astype(np.float32)[owners]
        slopes[answers] = -misses
        return losses.sum(), np.r_[slopes @ design, np.exp(logs) * ((slopes / inside) @ design), slopes @ lists.degrees]


def fitted(lists: Lists, terms: Terms, by_degree: Array, penalty: float) -> tuple[Terms, Array, float, Array]:
    """From their present weights on: the terms, the degrees' weights, the mean loss, and each term's worth.

    That is what it adds to an answer's score, on average.
    """
    loss, size = Loss(lists, terms.knees), terms.knees.size
    answers, (plain, alternative) = loss.of_answers, terms.weights.transpose(1, 0, 2).reshape(2, size)
    start = np.r_[plain, np.log(np.where(alternative > 0, alternative, 1)), by_degree]
    precisions = np.repeat([penalty, _LOG_PRECISION, _DEGREE_PRECISION], [size, size, len(by_degree)])
    # A rough diagonal of the Hessian, without which rare features would hardly move.
    squares = [matrix.power(2).sum(axis=0) for matrix in (answers, lists.degrees[lists.chances == 0])]
    scale = (precisions + 0.1 * np.r_[squares[0], 0.1 * answers.sum(axis=0), squares[1]]) ** -0.5

    def objective(scaled: Array) -> tuple[float, Array]:
        value, gradient = loss(point := scaled * scale)
        return value + point @ (precisions * point) / 2, (gradient + precisions * point) * scale

    low, high = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    low[:size], high[size : 2 * size] = 0, _LARGEST_LOG
    bounds, options = Bounds(low, high / scale), {"maxiter": _MOST_STEPS, "ftol": 2e-5}
    result = minimize(objective, start / scale, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    plain, logs, by_degree = np.split(result.x * scale, [size, 2 * size])
    together = answers @ (alternative := np.exp(logs))
    worth = plain * answers.sum(axis=0) + alternative * ((np.log1p(together) / together.clip(1e-9)) @ answers)
    weights = np.stack([one.reshape(terms.knees.shape) for one in (plain, alternative)], axis=1).astype(np.float32)
    worth = worth.reshape(terms.knees.shape).sum(axis=1) / answers.shape[0]
    return replace(terms, weights=weights), by_degree, float(result.fun) / answers.shape[0], worth
