"""Rating intensity: an item's ratings, weighted by their raters' similarity to a user along one meta path.

M is the path's matrix of counts, and S its PathSim: S[u,v] = 2 M[u,v] / (M[u,u] + M[v,v]).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms import _intensity_kernel as kernel
from pathrec.algorithms._top_k import strongest
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.algorithms.similarity import Similarity

# Sums come for all these powers of the similarity at once, so that choosing one costs no second pass.
POWERS = (1, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class ItemRatings:
    """The known ratings, by item."""

    values: Sparse  # items by users: what is averaged. A zero is an entry too
    sensitivity: Array  # for each user: how much of a shift in an item's bias shows in the user's value


@dataclass(frozen=True, eq=False)
class Downdate:
    """How to subtract each rating from the counts of a path that uses ratings on its first and last edge only."""

    tail: Sparse  # each item's counts to the path's middle
    keys: Array  # for each rating, the block of the half path that it is counted in; -1 if the path skips it


class _Pairs(NamedTuple):
    items: Array
    own_counts: Array  # of each pair's user
    shifts: Array | None = None
    keys: Array | None = None
    downdates: Array | None = None


@dataclass(frozen=True, eq=False)
class RatingIntensity:
    """The numerators and denominators of user-based predictions along one path.

    They are sums over an item's other raters: [..., 0, p] of S^p times value, and [..., 1, p] of S^p.
    """

    similarity: Similarity
    ratings: ItemRatings

    @cached_property
    def _per_rating(self) -> Array:
        values, raters = self.ratings.values.data, self.ratings.values.indices
        return np.array([values, self.ratings.sensitivity[raters], self.similarity.own_counts[raters]])

    @cached_property
    def _no_downdates(self) -> Array:
        return np.zeros((1, self.ratings.values.nnz))

    def on_all_items(self, left: Sparse, users: Array | None) -> Array:
        """The sums for some rows of the left factor. `users` are their row numbers, or None for new users."""
        products, count = self.similarity.products(left), self.ratings.values.shape[0]
        if users is not None:
            products[np.arange(len(users)), users] = 0
        rows = len(products)
        own_counts = self.similarity.across(left).multiply(left).sum(axis=1)
        pairs = _Pairs(np.tile(np.arange(count), rows), np.repeat(own_counts, count))
        return self._sums(products, np.arange(rows + 1) * count, pairs).reshape(rows, count, 2, len(POWERS))

    def on_pairs(
        self,
        users: Array,
        items: Array,
        blocks: BlockMap,
        *,
        shifts: Array | None = None,
        downdate: Downdate | None = None,
        neighbours: int = 0,
    ) -> tuple[Array, Sparse | None]:
        """The sums for pairs in order of user and, with `neighbours`, that many nearest neighbours of each user.

        With `downdate` the pairs are the known ratings, and each pair's similarities are those without its rating.
        """
        count, items = self.similarity.shape[0], items.astype(np.intp)
        if downdate is None:
            pairs = _Pairs(items, self.similarity.own_counts[users], shifts)
        else:
            own_counts, keys, downdates = _downdated(self.similarity, downdate, users, items)
            pairs = _Pairs(items, own_counts, shifts, keys, downdates)
        distinct = np.arange(count) if neighbours else np.unique(users)
        spans = np.r_[np.searchsorted(users, distinct), len(users)]
        # Small blocks stay in the processor's cache between the product and the sums.
        parts = row_blocks(len(distinct), 8 * count, most=64)
        sums, nearest = np.empty((len(users), 2, len(POWERS))), []
        results = blocks.map(_block, (self, pairs, distinct, spans, neighbours), parts)
        for part, (block_sums, block_nearest) in zip(parts, results, strict=True):
            sums[spans[part.start] : spans[part.stop]] = block_sums
            nearest.append(block_nearest)
        return sums, sp.vstack(nearest, format="csr") if neighbours else None

    def _sums(self, products: Array, spans: Array, pairs: _Pairs) -> Array:
        part, values, size = slice(spans[0], spans[-1]), self.ratings.values, spans[-1] - spans[0]
        return kernel.weighted_sums(
            products,
            spans - spans[0],
            pairs.items[part],
            pairs.own_counts[part],
            np.zeros(size, np.intp) if pairs.keys is None else pairs.keys[part],
            np.zeros(size) if pairs.shifts is None else pairs.shifts[part],
            values.indptr,
            values.indices.view(f"u{values.indices.itemsize}"),  # unsigned: no check for wrap-around
            self._per_rating,
            self._no_downdates if pairs.downdates is None else pairs.downdates,
        )


def _block(shared: tuple[RatingIntensity, _Pairs, Array, Array, int], part: slice) -> tuple[Array, Sparse | None]:
    intensity, pairs, distinct, spans, neighbours = shared
    similarity, users = intensity.similarity, distinct[part]
    products = similarity.products(similarity.left[users])
    products[np.arange(len(users)), users] = 0
    sums = intensity._sums(products, spans[part.start : part.stop + 1], pairs)
    if not neighbours:
        return sums, None
    kernel.to_pathsim(products, similarity.own_counts[users], similarity.own_counts)
    return sums, strongest(products, neighbours)


def overlaps(half: Sparse, tail: Sparse, users: Array, items: Array) -> Array:
    """For each block of `half`, each pair's user's row times its item's row of `tail`; and last, a row of zeros."""
    width = tail.shape[1]
    left, right = ((matrix.indptr, matrix.indices, matrix.data) for matrix in (half, tail))
    users, items = np.asarray(users, np.intp), np.asarray(items, np.intp)  # each mix of types would be compiled anew
    return kernel.overlaps(left, right, users, items, half.shape[1] // max(width, 1) or 1, width)


def _downdated(similarity: Similarity, downdate: Downdate, users: Array, items: Array) -> tuple[Array, Array, Array]:
    """Without the rating (u, i): M[u,u], the rating's key, and by key what M[u,v] loses for each rater v of i."""
    half, tail = similarity.across(similarity.left), downdate.tail
    width = tail.shape[1]
    blocks = half.shape[1] // width
    keys = np.where(downdate.keys < 0, blocks, downdate.keys)
    downdates = overlaps(half, tail, users, items)
    self_matches = np.ones(blocks) if similarity.middle is None else similarity.middle.diagonal()[::width]
    subtracted_twice = np.r_[self_matches, 0][keys] * tail.power(2).sum(axis=1)[items]
    own_counts = similarity.own_counts[users] - 2 * downdates[keys, np.arange(len(users))] + subtracted_twice
    return own_counts, keys, np.take(downdates, np.lexsort((users, items)), axis=1)
