"""Stacking: learning the ensemble's weights from the members' scores of the validation rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import nnls

from pathrec._types import Array
from pathrec.algorithms.blocks import Threads, row_blocks
from pathrec.evaluation.top_k import ScoreFunction, spread
from pathrec.graph_schema.edges import Edges
from pathrec.models.auto.ensemble import Activity, counts_of, design, member_slopes, popularity_slopes, standardised
from pathrec.models.base import Model, unreached
from pathrec.models.listwise import Softmax
from pathrec.models.training import Training, Validation

# The prior's standard deviations, of a constant weight and of a slope: for the base term, and for a member's.
Priors = tuple[tuple[float, float], tuple[float, float]]

FOLDS = 5
_TILT = 1.5


@dataclass(frozen=True, eq=False)
class Batch(ABC):
    values: Array  # a row for the base term, then one for each member
    user_counts: Array
    item_counts: Array

    @property
    @abstractmethod
    def priors(self) -> Priors: ...

    @abstractmethod
    def losses(self, scores: Array) -> Array:
        """Independent negative log likelihoods."""

    @abstractmethod
    def derivatives(self, scores: Array, design: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the total loss in the weights."""

    @abstractmethod
    def results(self, scores: Array) -> Array:
        """Each row's squared error, or each list's NDCG."""


@dataclass(frozen=True, eq=False)
class Ratings(Batch):
    targets: Array  # less the mean rating
    noise: float  # a variance

    @property
    def priors(self) -> Priors:
        return (0.02 * self.noise**0.5, 0.005 * self.noise**0.5), (0.5, 0.05)

    def losses(self, scores: Array) -> Array:
        return self.results(scores) / (2 * self.noise)

    def derivatives(self, scores: Array, design: Array) -> tuple[Array, Array]:
        design = design.astype(float)
        return design @ (scores - self.targets) / self.noise, design @ design.T / self.noise

    def results(self, scores: Array) -> Array:
        return (scores - self.targets) ** 2


@dataclass(frozen=True, eq=False)
class Lists(Softmax, Batch):
    @property
    def priors(self) -> Priors:
        return (0.5, 0.2), (0.3, 0.1)


class Examples(NamedTuple):
    batches: Sequence[Batch]
    users: Activity
    items: Activity

    @classmethod
    def of(cls, batches: Sequence[Batch]) -> "Examples":
        counts = zip(*((batch.user_counts, batch.item_counts) for batch in batches), strict=True)
        return cls(batches, *(Activity.among(np.concatenate(side)) for side in counts))


def shuffled(data: Training, size: int) -> Array:
    """The order in which examples hold the validation rows, or their users."""
    return np.random.default_rng(data.options.seed).permutation(size)


def rating_examples(data: Training, rows: Edges, predictions: Sequence[Array], mean: float) -> Examples:
    (users, items), targets = counts_of(data), np.asarray(rows.weight) - mean
    values = np.array([np.ones(len(rows)), *(one - mean for one in predictions)])
    noise = max(float(np.mean((values[1] - targets) ** 2)), 1e-12)
    parts = np.array_split(shuffled(data, len(rows)), FOLDS)
    return Examples.of(
        [Ratings(values[:, at], users[rows.source[at]], items[rows.target[at]], targets[at], noise) for at in parts]
    )


def ndcgs(validation: Validation, members: Sequence[Model], scores: ScoreFunction) -> Array:
    """Of each validation user's list, as a run would make it: by popularity, if none of `members` reaches the user."""
    data = validation.training
    counts, popularity = counts_of(data)[0], data.interactions.sum(axis=0)

    def served(users: Array) -> Array:
        block = scores(users)
        block[unreached(members, users, counts[users])] = popularity
        return block

    return validation.evaluator().ndcgs(served, Threads(data.options.threads))


def ranking_examples(validation: Validation, users: Array, members: Sequence[Model], rough_weights: Array) -> Examples:
    """`rough_weights` are the members' in the rough sum by which each user's items are sampled."""
    data, evaluator = validation.training, validation.evaluator()
    users, (user_counts, item_counts), size = users[shuffled(data, len(users))], counts_of(data), data.shape[1]
    pairs = evaluator.relevant
    held = sp.csr_array((np.ones(len(pairs), bool), (pairs.source, pairs.target)), shape=data.shape)
    # Where members say nothing, the order of the items must not follow their ids.
    jitter = 1e-4 * np.random.default_rng(data.options.seed).random(size, np.float32)

    def sample_lists(_: None, block: Array) -> Lists:
        scores = [standardised(member.scores(block))[0] for member in members]
        rough = (
            sum(np.float32(share) * np.arcsinh(one) for share, one in zip(rough_weights, scores, strict=True)) + jitter
        )
        closed, wanted = evaluator.left_out[block].toarray() | ~evaluator.candidates, held[block].toarray()
        lists, rows, items = Softmax.sampled(rough, closed, wanted, _TILT)
        values = np.array([np.log1p(item_counts[items]), *(one[rows, items] for one in scores)], np.float32)
        counts = user_counts[block[rows]], item_counts[items]
        return Lists(values, *counts, lists.starts, lists.chances, lists.held)

    blocks = [users[part] for part in row_blocks(len(users), 16 * size, most=min(128, len(users) // FOLDS))]
    return Examples.of(list(spread(Threads(data.options.threads), sample_lists, None, blocks)))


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
        rhs = solve_triangular(root, gradient - hessian @ start, lower=True)
        multipliers = nnls(slopes, rhs, maxiter=100 * len(self._slopes))[0]
        return solve_triangular(root.T, slopes @ multipliers - rhs) - start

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
    out_of_fold = [(point.weights + problem.step(point, without=fold)).astype(np.float32) for fold in range(FOLDS)]
    scored = [(batch, out_of_fold[at % FOLDS] @ problem.design(batch)) for at, batch in enumerate(examples.batches)]
    return Fit(
        terms,
        np.split(point.weights.reshape(-1, 3), np.cumsum(curves)[:-1]),
        np.concatenate([batch.losses(scores) for batch, scores in scored]),
        np.concatenate([batch.results(scores) for batch, scores in scored]),
    )
