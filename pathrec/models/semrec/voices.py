"""The voices in a prediction. Each is a damped, weighted mean of known ratings, and has a learned weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap
from pathrec.algorithms.intensity import POWERS, Panel, overlaps
from pathrec.algorithms.similarity import Similarity
from pathrec.models.graph_features import unit_rows
from pathrec.models.semrec.baseline import Baseline
from pathrec.models.semrec.entry import Entry

# Less than this, left when a rating's own share is subtracted, is rounding.
_ROUNDING = 1e-9
OWN_RATINGS = "own ratings by "  # and then the path between the items


class Heard(NamedTuple):
    total: Array  # of strength times value
    strength: Array
    support: Array | float = 0.0  # how many equally similar raters would say as much

    def opinion(self, damping: float, silence: Array | float) -> Array:
        """The mean value, pulled towards `silence` by the damping."""
        divisor = self.strength + damping
        return silence + (self.total - self.strength * silence) / np.where(divisor > 0, divisor, 1)


class Sources(NamedTuple):
    """The ratings behind one opinion."""

    rows: Array
    strengths: Array
    values: Array


class Asking(NamedTuple):
    """Some users, for whom every item is scored."""

    ratings: Sparse
    biases: Array
    selves: Array | None  # None for new users


@dataclass(frozen=True, eq=False)
class SimilarUsers:
    """What the users who are like this one, along a path, gave the item."""

    name: str
    baseline: Baseline
    similarity: Similarity
    entry: Entry | None
    sharpening: int
    damping: float

    @cached_property
    def _panel(self) -> Panel:
        return Panel(self.similarity, self.baseline.raters)

    def on_pairs(self, users: Array, items: Array, blocks: BlockMap) -> Heard:
        return heard_at(self._panel.on_pairs(users, items, blocks)[0], self.sharpening)

    def on_all_items(self, asking: Asking) -> Heard:
        left = self.similarity.left
        if asking.selves is not None:
            rows = left[asking.selves]
        elif self.entry is not None:
            rows = self.entry.half(asking.ratings, left.shape[1])
        else:
            return Heard(np.zeros(asking.ratings.shape), np.zeros(asking.ratings.shape))
        return heard_at(self._panel.on_all_items(rows, asking.selves), self.sharpening)

    def sources(self, user: int, item: int) -> Sources:
        rated = self.baseline.raters.values[[item]]
        alike = self.similarity.rows(np.array([user]))[0, rated.indices] * (rated.indices != user)
        return Sources(rated.indices, alike**self.sharpening, rated.data)


def heard_at(sums: Array, sharpening: int) -> Heard:
    at, squares = POWERS.index(sharpening), sums[..., 1, 1]
    support = sums[..., 1, 0] ** 2 / np.where(squares > 0, squares, 1)
    return Heard(sums[..., 0, at], sums[..., 1, at], support)


@dataclass(frozen=True, eq=False)
class OwnRatings:
    """What this user gave the items that are like this one, by the cosine of their counts to a path's middle."""

    name: str
    baseline: Baseline
    tail: Sparse
    damping: float

    @cached_property
    def _rows(self) -> Sparse:
        return unit_rows(self.tail, float)

    @cached_property
    def _filled(self) -> Array:
        return self._rows.power(2).sum(axis=1)

    def _own(self, users: Array) -> Sparse:
        return self.baseline.deviations(self.baseline.ratings[users], self.baseline.biases.users[users])

    def weighted(self, values: Sparse, rows: Array, items: Array) -> Array:
        """For each pair, the values in its row at the other items, summed by their likeness to its item."""
        return overlaps(values @ self._rows, self._rows, rows, items)[0] - values[rows, items] * self._filled[items]

    def on_pairs(self, users: Array, items: Array, blocks: BlockMap | None = None) -> Heard:
        asked, rows = np.unique(users, return_inverse=True)
        own = self._own(asked)
        return _audible(self.weighted(own, rows, items), self.weighted(_ones(own), rows, items))

    def on_all_items(self, asking: Asking) -> Heard:
        own = self.baseline.deviations(asking.ratings, asking.biases)
        sums = [
            (self._rows @ (one @ self._rows).T.toarray()).T - one.toarray() * self._filled for one in (own, _ones(own))
        ]
        return _audible(*sums)

    def sources(self, user: int, item: int) -> Sources:
        own = self._own(np.array([user]))
        alike = self._rows[own.indices] @ self._rows[[item]].toarray()[0] * (own.indices != item)
        return Sources(own.indices, alike, own.data)


Voice = SimilarUsers | OwnRatings


def _ones(matrix: Sparse) -> Sparse:
    return sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)


def _audible(total: Array, strength: Array) -> Heard:
    audible = strength > _ROUNDING
    return Heard(total * audible, strength * audible)
