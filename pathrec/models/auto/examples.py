"""Validation rows with the members' scores of them, in batches of users: what the blend learns from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array
from pathrec.algorithms.blocks import Threads, row_blocks
from pathrec.evaluation.evaluator import VALIDATION_K
from pathrec.evaluation.top_k import ScoreFunction, spread
from pathrec.graph_schema.edges import Edges
from pathrec.models.auto.blend import Activity, standardised
from pathrec.models.auto.members import unreached
from pathrec.models.base import Model
from pathrec.models.training import Training, Validation

# The prior's standard deviations, of a constant weight and of a slope: for the base term, and for a member's.
Priors = tuple[tuple[float, float], tuple[float, float]]

FOLDS = 5
# A list holds all of a user's best items by a rough blend, and ever fewer of those further down.
_WHOLE, _THINNING = 40, 1.5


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
class Lists(Batch):
    """A softmax over each user's items, tilted towards the top of the list.

    The tilt of an item is its chance of being in the list. Held-out items are all there, and count by that chance.
    """

    starts: Array
    chances: Array
    held: Array

    @property
    def priors(self) -> Priors:
        return (0.5, 0.2), (0.3, 0.1)

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def _each(self, values: Array) -> Array:
        return np.repeat(values, np.diff(self.starts))

    def _softmax(self, scores: Array) -> tuple[Array, Array]:
        """Each item's log probability, and how much it counts as an answer."""
        scores = scores + np.log(np.where(self.held, self.chances, 1))
        scores -= self._each(np.maximum.reduceat(scores, self.starts[:-1]))
        # Metrics count users, not rows, so a busy user's rows count for less.
        answers = self.held * self.chances / np.sqrt(self._each(self._sums(self.held.astype(np.float32))))
        return scores - self._each(np.log(self._sums(np.exp(scores)))), answers

    def losses(self, scores: Array) -> Array:
        logs, answers = self._softmax(scores)
        return -self._sums(answers * logs).astype(float)

    def derivatives(self, scores: Array, design: Array) -> tuple[Array, Array]:
        logs, answers = self._softmax(scores)
        shares, totals = np.exp(logs.clip(-30)), self._sums(answers)
        owners = sp.csr_array((shares, np.arange(len(shares)), self.starts))
        centred = design.T - np.repeat(owners @ design.T, np.diff(self.starts), axis=0)
        gradient = -answers @ centred
        centred *= np.sqrt(shares * self._each(totals))[:, None]
        return gradient, centred.T @ centred

    def results(self, scores: Array) -> Array:
        owners = self._each(np.arange(len(self.starts) - 1))
        order = np.lexsort((self.held, -scores, owners))
        stands_for = np.where(self.held, 1, 1 / self.chances.astype(float))[order]
        ahead = np.cumsum(stands_for) - stands_for
        ahead -= self._each(ahead[self.starts[:-1]])
        gains = self.held[order] * (ahead < VALIDATION_K - 0.5) / np.log2(2 + ahead)
        ideal = np.cumsum(1 / np.log2(2 + np.arange(VALIDATION_K)))
        return self._sums(gains) / ideal[np.minimum(self._sums(self.held.astype(int)), VALIDATION_K) - 1]


class Examples(NamedTuple):
    batches: Sequence[Batch]
    users: Activity
    items: Activity

    @classmethod
    def of(cls, batches: Sequence[Batch]) -> "Examples":
        counts = zip(*((batch.user_counts, batch.item_counts) for batch in batches), strict=True)
        return cls(batches, *(Activity.among(np.concatenate(side)) for side in counts))


def counts_of(data: Training) -> tuple[Array, Array]:
    """How many interactions each user and each item has."""
    seen = data.interactions
    return np.diff(seen.indptr), np.bincount(seen.indices, minlength=seen.shape[1])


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


def ranking_examples(validation: Validation, users: Array, members: Sequence[Model], trust: Array) -> Examples:
    """`trust` weighs the members in the rough blend."""
    data, evaluator = validation.training, validation.evaluator()
    users, (user_counts, item_counts), size = users[shuffled(data, len(users))], counts_of(data), data.shape[1]
    pairs = evaluator.relevant
    held = sp.csr_array((np.ones(len(pairs), bool), (pairs.source, pairs.target)), shape=data.shape)
    chances = np.minimum(1, _WHOLE / np.arange(1, size + 1)) ** _THINNING
    ladder = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    # Where members say nothing, the order of the items must not follow their ids.
    lots = 1e-4 * np.random.default_rng(data.options.seed).random(size, np.float32)

    def listed(_: None, block: Array) -> Lists:
        scores = [standardised(member.scores(block))[0] for member in members]
        rough = sum(np.float32(share) * np.arcsinh(one) for share, one in zip(trust, scores, strict=True)) + lots
        closed, wanted = evaluator.left_out[block].toarray() | ~evaluator.candidates, held[block].toarray()
        order = np.argsort(np.where(closed, np.inf, -rough), axis=1)
        open_ = np.arange(size) < size - closed.sum(axis=1, keepdims=True)
        rows, ranks = np.nonzero((ladder & open_) | np.take_along_axis(wanted, order, axis=1))
        items = order[rows, ranks]
        values = np.array([np.log1p(item_counts[items]), *(one[rows, items] for one in scores)], np.float32)
        starts = np.searchsorted(rows, np.arange(len(block) + 1))
        counts = user_counts[block[rows]], item_counts[items]
        return Lists(values, *counts, starts, chances[ranks].astype(np.float32), wanted[rows, items])

    blocks = [users[part] for part in row_blocks(len(users), 16 * size, most=min(128, len(users) // FOLDS))]
    return Examples.of(list(spread(Threads(data.options.threads), listed, None, blocks)))
