"""Rating intensity: an item's ratings, weighted by their raters' similarity to a user along one meta path.

M is the path's matrix of counts, and S its PathSim: S[u,v] = 2 M[u,v] / (M[u,u] + M[v,v]). The same sums can be
found user by user, from whole rows of M, or item by item through the path's middle, at a cost that is linear in users.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms import _intensity_kernel as kernel
from pathrec.algorithms._ranking_kernel import LINE
from pathrec.algorithms._ranking_kernel import rows as as_rows
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.algorithms.intensity_fit import EXACT, POWERS, LinearFit
from pathrec.algorithms.shards import Pieces, ShardedMatrix, Sharder
from pathrec.algorithms.similarity import Similarity
from pathrec.algorithms.sparse import row_totals

_BLOCK_RATINGS = 2**16
# Rough costs, in steps of a row of M: comparing with a rater, and putting one count into an index or looking it up.
_COMPARING, _INDEXING, _LOOKING_UP = 3, 20, 40


@dataclass(frozen=True, eq=False)
class ItemRatings:
    """The known ratings, by item. Each item's raters are in the order of `ranks`."""

    values: Sparse  # items by users: what is averaged. A zero is an entry too
    sensitivity: Array  # for each user: how much of a shift in an item's bias shows in the user's value
    ranks: Array

    @classmethod
    def most_active_first(cls, values: Sparse, sensitivity: Array, ties: Array) -> "ItemRatings":
        """`values` is users by items."""
        order = np.lexsort((ties, -np.diff(values.indptr)))
        by_item = values[order].T.tocsr()
        entries = by_item.data, order.astype(by_item.indices.dtype)[by_item.indices], by_item.indptr
        return cls(sp.csr_array(entries, by_item.shape), sensitivity, np.argsort(order))


_NO_RATINGS = ItemRatings(sp.csr_array((0, 0)), np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Downdate:
    """How to subtract each rating from the counts of a path that uses ratings on its first and last edge only."""

    tail: Sparse  # each item's counts to the path's middle
    keys: Array  # for each rating, the block of the half path that it is counted in; -1 if the path skips it

    def rows(self, ratings: Array, items: Array, width: int) -> Sparse:
        """Each of these ratings' part of its user's counts."""
        keys, tail = self.keys[ratings], self.tail[items]
        keys = np.repeat(keys, np.diff(tail.indptr))
        columns = (tail.indices + keys.clip(0) * tail.shape[1]).astype(tail.indices.dtype)
        return sp.csr_array((tail.data * (keys >= 0), columns, tail.indptr), (len(items), width))


class _ItemBlock(NamedTuple):
    """All that the sums of some items need. Users are numbered among those who occur."""

    half: Sparse
    sensitivity: Array
    ratings: Sparse
    spans: Array  # of each item's pairs
    users: Array
    shifts: Array
    removed: Sparse


@dataclass(frozen=True, eq=False)
class RatingIntensity:
    """The numerators and denominators of user-based predictions along one path.

    They are sums over an item's other raters: [..., 0, p] of S^p times value, and [..., 1, p] of S^p.
    """

    similarity: Similarity
    ratings: ItemRatings
    fit: LinearFit | None = None

    @cached_property
    def _by_item(self) -> kernel.Matrix:
        return _with_raters(self.ratings.values, self.ratings.sensitivity, self.similarity.own_counts)

    @cached_property
    def _fitted(self) -> tuple[kernel.Fit, Array, Array]:
        return _fitted(self.fit or EXACT, self.similarity.own_counts)

    @cached_property
    def _no_downdates(self) -> Array:
        return np.zeros((1, self.ratings.values.nnz))

    @cached_property
    def _columns(self) -> kernel.Matrix:
        return _parts(self.similarity.left.astype(np.float32).T.tocsr())

    @cached_property
    def _costs(self) -> tuple[Array, Array]:
        """The steps of each user's row of M, and the counts of each item's raters."""
        half, values = self.similarity.left, self.ratings.values
        reached = row_totals(half, np.bincount(half.indices, minlength=half.shape[1]))
        return reached + half.shape[0], row_totals(values, np.diff(half.indptr))

    def among(self, users: slice) -> "RatingIntensity":
        """With no more than `rater_weights` needs, of these users."""
        half, middle = self.similarity.left[users], self.similarity.middle
        whole, nothing = RatingIntensity(Similarity("pathsim", half, middle, half), self.ratings, self.fit), half[:0]
        part = RatingIntensity(Similarity("pathsim", nothing, middle, nothing), _NO_RATINGS, self.fit)
        part.similarity.own_counts = whole.similarity.own_counts
        vars(part).update(_columns=whole._columns, _fitted=whole._fitted)
        return part

    def rater_weights(self, row: Sparse, user: int | None, power: int, out: Array) -> None:
        """`kernel.rater_weights` for one row of the half path. `user` is whose it is, if a known user's."""
        crossed = self.similarity.across(row)
        own = row.data @ row.data if crossed is row else crossed.multiply(row).sum()
        given = (crossed.indices.astype(np.intp), crossed.data), self._columns, float(own), self.similarity.own_counts
        kernel.rater_weights(out, *given, POWERS.index(power), *self._fitted)
        if user is not None:
            out[:, user] = 0

    def on_pairs(
        self,
        users: Array,
        items: Array,
        blocks: BlockMap,
        shifts: Array | None = None,
        downdate: Downdate | None = None,
    ) -> Array:
        """The sums for pairs in order of user, by the cheaper way.

        With `downdate` the pairs are the known ratings, and each pair's similarities are those without its rating.
        """
        sharded = isinstance(self.similarity.left, ShardedMatrix) or isinstance(self.ratings.values, ShardedMatrix)
        cheaper = sharded or (self.fit and self._cheaper_by_item(users, items, self.fit.raters))
        way = self.by_item if cheaper else self.by_user
        return way(users, items, blocks, np.zeros(len(users)) if shifts is None else shifts, downdate)

    def _cheaper_by_item(self, users: Array, items: Array, leading: int) -> bool:
        (rows, indexed), (by_user, by_item) = self._costs, (np.bincount(one) for one in (users, items))
        others = (np.diff(self.ratings.values.indptr)[: len(by_item)] - leading).clip(0)
        looked_up = by_user @ np.diff(self.similarity.left.indptr)[: len(by_user)]
        through_middle = _INDEXING * indexed[np.flatnonzero(by_item)].sum() + _LOOKING_UP * looked_up
        return bool(through_middle < rows[np.flatnonzero(by_user)].sum() + _COMPARING * (by_item @ others))

    def by_user(self, users: Array, items: Array, blocks: BlockMap, shifts: Array, downdate: Downdate | None) -> Array:
        """All blocks share the whole half path."""
        items = items.astype(np.intp)
        if downdate is None:
            own_counts, keys, downdates = self.similarity.own_counts[users], np.zeros(len(users), np.intp), None
        else:
            own_counts, keys, downdates = _downdated(self.similarity, downdate, users, items)
            downdates = np.take(downdates, np.lexsort((self.ratings.ranks[users], items)), axis=1)
        distinct = np.unique(users).astype(np.intp)
        spans = np.r_[np.searchsorted(users, distinct), len(users)]
        # Small blocks stay in the processor's cache between the product and the sums.
        parts = row_blocks(len(distinct), 8 * self.similarity.shape[0], most=64)
        shared = self, (items, own_counts, keys, shifts), downdates, distinct, spans
        sums = np.empty((len(users), 2, len(POWERS)))
        for part, block_sums in zip(parts, blocks.map(_user_block, shared, parts), strict=True):
            sums[spans[part.start] : spans[part.stop]] = block_sums
        return sums

    def by_item(self, users: Array, items: Array, blocks: BlockMap, shifts: Array, downdate: Downdate | None) -> Array:
        """A block brings along the counts of its own users, and all blocks share only the fit."""
        half, values, order = self.similarity.left, self.ratings.values, np.argsort(items, kind="stable")
        distinct, sizes = np.unique(items, return_counts=True)
        spans, work = np.r_[0, sizes.cumsum()], np.maximum(sizes, np.diff(values.indptr)[distinct]).cumsum()
        cuts = list(pairwise([*np.flatnonzero(np.diff(work // _BLOCK_RATINGS, prepend=-1)), len(distinct)]))

        def block(start: int, stop: int) -> _ItemBlock:
            pairs, rated = order[spans[start] : spans[stop]], values[distinct[start:stop]]
            present, places = np.unique(np.r_[rated.indices, users[pairs]], return_inverse=True)
            rated = sp.csr_array((rated.data, places[: rated.nnz], rated.indptr), (stop - start, len(present)))
            width = half.shape[1]
            removed = downdate.rows(pairs, items[pairs], width) if downdate else sp.csr_array((len(pairs), width))
            asked = spans[start : stop + 1] - spans[start], places[rated.nnz :], shifts[pairs], removed
            return _ItemBlock(half[present], self.ratings.sensitivity[present], rated, *asked)

        sums = np.empty((len(users), 2, len(POWERS)))
        results = blocks.map(_item_block, (self.fit or EXACT, self.similarity.middle), (block(*cut) for cut in cuts))
        for (start, stop), block_sums in zip(cuts, results, strict=True):
            sums[order[spans[start] : spans[stop]]] = block_sums
        return sums


def _parts(matrix: Sparse) -> kernel.Matrix:
    """Each mix of types would be compiled anew, and an unsigned index needs no check for wrap-around."""
    return matrix.indptr.astype(np.intp), matrix.indices.astype(np.int32, copy=False).view(np.uint32), matrix.data


def _with_raters(values: Sparse, sensitivity: Array, own_counts: Array) -> kernel.Matrix:
    return *_parts(values)[:2], np.array([values.data, sensitivity[values.indices], own_counts[values.indices]])


def _fitted(fit: LinearFit, own_counts: Array) -> tuple[kernel.Fit, Array, Array]:
    """The fit, each user's band, and one over the root of each one's own count."""
    scales = (own_counts > 0) / np.sqrt(np.where(own_counts > 0, own_counts, 1))
    return (fit.raters, fit.edges, fit.table), np.searchsorted(fit.edges, own_counts), scales


def _user_block(shared: tuple[RatingIntensity, tuple[Array, ...], Array | None, Array, Array], part: slice) -> Array:
    intensity, pairs, downdates, distinct, spans = shared
    users, spans = distinct[part], spans[part.start : part.stop + 1]
    items, own_counts, keys, shifts = (one[spans[0] : spans[-1]] for one in pairs)
    return kernel.sums_by_user(
        intensity.similarity.products(intensity.similarity.left[users]),
        users,
        spans - spans[0],
        (items, own_counts, keys, shifts),
        intensity._by_item,
        intensity._no_downdates if downdates is None else downdates,
        *intensity._fitted,
    )


def _item_block(shared: tuple[LinearFit, Sparse | None], block: _ItemBlock) -> Array:
    fit, middle = shared
    half = block.half if block.half.has_sorted_indices else block.half.sorted_indices()
    similarity = Similarity("pathsim", half, middle, half)
    own_counts, removed = similarity.own_counts, similarity.across(block.removed)
    return kernel.sums_by_item(
        _parts(half),
        _parts(half if middle is None else similarity.across(half).sorted_indices()),
        own_counts,
        _with_raters(block.ratings, block.sensitivity, own_counts),
        block.spans,
        (block.users, block.shifts, removed.multiply(block.removed).sum(axis=1)),
        _parts(removed),
        *_fitted(fit, own_counts),
        half.shape[1],
    )


class AllItems:
    """One user's sums for every item along several paths, in one pass over the ratings for each eight of them."""

    _shards: tuple[list[slice], Pieces] | None = None

    def __init__(self, intensities: Sequence[RatingIntensity], powers: Sequence[int]) -> None:
        self._paths = list(zip(intensities, powers, strict=True))
        values, raters = intensities[0].ratings.values, (intensities[0].fit or EXACT).raters
        self._users = values.shape[1]
        places = np.arange(values.nnz) - np.repeat(values.indptr[:-1], np.diff(values.indptr))
        rows = (values.indices + self._users * (places >= raters)).astype(np.uint32)
        self._by_item = values.indptr.astype(np.intp), rows, values.data.astype(np.float32)

    def sums(self, rows: Sequence[Sparse | None], user: int | None) -> Iterator[Array]:
        """`kernel.finished` sums, given the user's row of each half path. None counts as an empty row."""
        return map(kernel.finished, self._raw_sums(rows, user))

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        """The sums are over raters, so each shard adds those of its own users."""
        spans = sharder.spans(np.bincount(self._by_item[1] % self._users, minlength=self._users))
        return {"_shards": (spans, sharder.pieces([self._among(span) for span in spans])), "_paths": [], "_by_item": ()}

    def _among(self, users: slice) -> "AllItems":
        part, (starts, rows, values) = copy(self), self._by_item
        fitted, raters = np.divmod(rows, np.uint32(self._users))
        own, part._users = (raters >= users.start) & (raters < users.stop), users.stop - users.start
        rows = raters[own] - np.uint32(users.start) + fitted[own] * np.uint32(part._users)
        part._by_item = np.r_[0, own.cumsum()][starts], rows, values[own]
        part._paths = [(intensity.among(users), power) for intensity, power in self._paths]
        return part

    def _raw_sums(self, rows: Sequence[Sparse | None], user: int | None) -> Iterator[Array]:
        if self._shards:
            spans, pieces = self._shards
            places = [user - one.start if user is not None and one.start <= user < one.stop else None for one in spans]
            asked = {at: (rows, place) for at, place in enumerate(places)}
            yield from np.sum(pieces.each(_sums_of_shard, asked), axis=0)
            return
        at_once, size = kernel.LANES // 4, 2 * self._users * kernel.LANES
        for start in range(0, len(rows), at_once):
            space, some = np.zeros(size + LINE, np.float32), rows[start : start + at_once]
            weights = space[-space.ctypes.data // 4 % LINE :][:size].reshape(2, -1, at_once, 4)  # on whole cache lines
            for at, (row, (intensity, power)) in enumerate(zip(some, self._paths[start:], strict=False)):
                if row is not None and row.nnz:
                    intensity.rater_weights(row, user, power, weights[:, :, at])
            yield from kernel.sums_of_all_items(as_rows(weights.reshape(-1, kernel.LANES)), self._by_item, len(some))


def _sums_of_shard(part: AllItems, asked: tuple[Sequence[Sparse | None], int | None]) -> Array:
    return np.array(list(part._raw_sums(*asked)))


def overlaps(half: Sparse, tail: Sparse, users: Array, items: Array) -> Array:
    """For each block of `half`, each pair's user's row times its item's row of `tail`; and last, a row of zeros."""
    width = tail.shape[1]
    users, items = np.asarray(users, np.intp), np.asarray(items, np.intp)
    return kernel.overlaps(_parts(half), _parts(tail), users, items, half.shape[1] // max(width, 1) or 1, width)


def _downdated(similarity: Similarity, downdate: Downdate, users: Array, items: Array) -> tuple[Array, Array, Array]:
    """Without the rating (u, i): M[u,u], the rating's key, and by key what M[u,v] loses for the user v of each pair."""
    half, tail = similarity.across(similarity.left), downdate.tail
    width = tail.shape[1]
    blocks = half.shape[1] // width
    keys = np.where(downdate.keys < 0, blocks, downdate.keys)
    downdates = overlaps(half, tail, users, items)
    self_matches = np.ones(blocks) if similarity.middle is None else similarity.middle.diagonal()[::width]
    subtracted_twice = np.r_[self_matches, 0][keys] * tail.power(2).sum(axis=1)[items]
    own_counts = similarity.own_counts[users] - 2 * downdates[keys, np.arange(len(users))] + subtracted_twice
    return own_counts, keys, downdates
