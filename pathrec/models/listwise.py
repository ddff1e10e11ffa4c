"""The loss by which weights for rankings are learned: a softmax over a sample of each user's items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array
from pathrec.evaluation.evaluator import VALIDATION_K

# A list holds all of a user's best items by a rough score, and ever fewer of those further down.
_HEAD = 40


@dataclass(frozen=True, eq=False)
class Softmax:
    """A softmax over each user's items, tilted towards the top of the list.

    The tilt of an item is its chance of being in the list. Held-out items are all there, and count by that chance.
    """

    starts: Array
    chances: Array
    held: Array

    @staticmethod
    def sampled(rough: Array, closed: Array, wanted: Array, tilt: float) -> tuple["Softmax", Array, Array]:
        """From users by items: the lists, and each entry's user and item. Chances fall with the rank to this power."""
        size = rough.shape[1]
        chances = np.minimum(1, _HEAD / np.arange(1, size + 1)) ** tilt
        sampled = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
        order = np.argsort(np.where(closed, np.inf, -rough), axis=1)
        open_ = np.arange(size) < size - closed.sum(axis=1, keepdims=True)
        rows, ranks = np.nonzero((sampled & open_) | np.take_along_axis(wanted, order, axis=1))
        items, starts = order[rows, ranks], np.searchsorted(rows, np.arange(len(rough) + 1))
        return Softmax(starts, chances[ranks].astype(np.float32), wanted[rows, items]), rows, items

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def _each(self, values: Array) -> Array:
        return np.repeat(values, np.diff(self.starts))

    @cached_property
    def answers(self) -> Array:
        """How much each entry counts as one. Metrics count users, not rows, so a busy user's rows count for less."""
        return self.held * self.chances / np.sqrt(self._each(self._sums(self.held.astype(np.float32))))

    def _log_shares(self, scores: Array) -> Array:
        scores = scores + np.log(np.where(self.held, self.chances, 1))
        scores -= self._each(np.maximum.reduceat(scores, self.starts[:-1]))
        return scores - self._each(np.log(self._sums(np.exp(scores))))

    def losses(self, scores: Array) -> Array:
        return -self._sums(self.answers * self._log_shares(scores)).astype(float)

    def slopes(self, scores: Array) -> Array:
        """The gradient of the total loss in the scores."""
        return np.exp(self._log_shares(scores).clip(-30)) * self._each(self._sums(self.answers)) - self.answers

    def derivatives(self, scores: Array, design: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the total loss in the weights."""
        shares, totals = np.exp(self._log_shares(scores).clip(-30)), self._sums(self.answers)
        owners = sp.csr_array((shares, np.arange(len(shares)), self.starts))
        centred = design.T - np.repeat(owners @ design.T, np.diff(self.starts), axis=0)
        gradient = -self.answers @ centred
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
