"""Rating intensity: how the users like a user, along one path, rated an item."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms import _intensity_kernel as kernel
from pathrec.algorithms._block_product import strongest
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.algorithms.similarity import Similarity

# Sums come for all these powers of the similarity at once, so that choosing one costs no second pass.
POWERS = (1, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class Raters:
    """The known ratings, by item."""

    values: Sparse  # items by users: what is averaged. A zero is an entry too
    gives: Array  # for each user: how much of a shift in an item's bias shows in the user's value


@dataclass(frozen=True, eq=False)
class Removal:
    """How to take each rating out of a path that uses ratings on its first and last edge only."""

    tail: Sparse  # each item's counts to the path's middle
    keys: Array  # for each rating, the block of the half path that it is counted in; -1 if the path skips it


class _Pairs(NamedTuple):
    items: Array
    own_counts: Array  # of each pair's user
    shifts: Array | None = None
    keys: Array | None = None
    lost: Array | None = None


@dataclass(frozen=True, eq=False)
class Panel:
    """The raters of every item, as heard along one path.

    Its answers are sums over an item's other raters: [..., 0, p] of S^p times value, and [..., 1, p] of S^p.
    """

    similarity: Similarity
    raters: Raters

    @cached_property
    def _streams(self) -> Array:
        who = self.raters.values.indices
        return np.array([self.raters.values.data, self.raters.gives[who], self.similarity.own_counts[who]])

    @cached_property
    def _nothing_lost(self) -> Array:
        return np.zeros((1, self.raters.values.nnz))

    def on_all_items(self, left: Sparse, selves: Array | None) -> Array:
        """The sums for some rows of the left factor. `selves` are their users, unless those are new."""
        products, count = self.similarity.products(left), self.raters.values.shape[0]
        if selves is not None:
            products[np.arange(len(selves)), selves] = 0
        rows = len(products)
        own_counts = self.similarity.across(left).multiply(left).sum(axis=1)
        pairs = _Pairs(np.tile(np.arange(count), rows), np.repeat(own_counts, count))
        return self._add_up(products, np.arange(rows + 1) * count, pairs).reshape(rows, count, 2, len(POWERS))

    def on_pairs(
        self,
        users: Array,
        items: Array,
        blocks: BlockMap,
        *,
        shifts: Array | None = None,
        removal: Removal | None = None,
        neighbours: int = 0,
    ) -> tuple[Array, Sparse | None]:
        """The sums for pairs in order of user and, with `neighbours`, each user's strongest others.

        With `removal` the pairs are the known ratings, and each pair's similarities are those without its rating.
        """
        count, items = self.similarity.shape[0], items.astype(np.intp)
        if removal is None:
            pairs = _Pairs(items, self.similarity.own_counts[users], shifts)
        else:
            own_counts, keys, lost = _without_own(self.similarity, removal, users, items)
            pairs = _Pairs(items, own_counts, shifts, keys, lost)
        asked = np.arange(count) if neighbours else np.unique(users)
        spans = np.r_[np.searchsorted(users, asked), len(users)]
        # Small blocks stay in the processor's cache between the product and the sums.
        parts = row_blocks(len(asked), 8 * count, most=64)
        sums, near = np.empty((len(users), 2, len(POWERS))), []
        results = blocks.map(_block, (self, pairs, asked, spans, neighbours), parts)
        for part, (block_sums, block_near) in zip(parts, results, strict=True):
            sums[spans[part.start] : spans[part.stop]] = block_sums
            near.append(block_near)
        return sums, sp.vstack(near, format="csr") if neighbours else None

    def _add_up(self, products: Array, spans: Array, pairs: _Pairs) -> Array:
        part, values, size = slice(spans[0], spans[-1]), self.raters.values, spans[-1] - spans[0]
        return kernel.add_up(
            products,
            spans - spans[0],
            pairs.items[part],
            pairs.own_counts[part],
            np.zeros(size, np.intp) if pairs.keys is None else pairs.keys[part],
            np.zeros(size) if pairs.shifts is None else pairs.shifts[part],
            values.indptr,
            values.indices.view(f"u{values.indices.itemsize}"),  # unsigned: no check for wrap-around
            self._streams,
            self._nothing_lost if pairs.lost is None else pairs.lost,
        )


def _block(shared: tuple[Panel, _Pairs, Array, Array, int], part: slice) -> tuple[Array, Sparse | None]:
    panel, pairs, asked, spans, neighbours = shared
    similarity, users = panel.similarity, asked[part]
    products = similarity.products(similarity.left[users])
    products[np.arange(len(users)), users] = 0
    sums = panel._add_up(products, spans[part.start : part.stop + 1], pairs)
    if not neighbours:
        return sums, None
    kernel.to_pathsim(products, similarity.own_counts[users], similarity.own_counts)
    return sums, strongest(products, neighbours)


def overlaps(half: Sparse, tail: Sparse, users: Array, items: Array) -> Array:
    """For each block of `half`, each pair's user's row times its item's row of `tail`; and last, a row of zeros."""
    width = tail.shape[1]
    left, right = ((matrix.indptr, matrix.indices, matrix.data) for matrix in (half, tail))
    return kernel.overlaps(left, right, users, items, half.shape[1] // max(width, 1) or 1, width)


def _without_own(similarity: Similarity, removal: Removal, users: Array, items: Array) -> tuple[Array, Array, Array]:
    """Without the rating (u, i): M[u,u], the key of the loss, and for each key the loss of M[u,v] for raters v of i."""
    half, tail = similarity.across(similarity.left), removal.tail
    width = tail.shape[1]
    blocks = half.shape[1] // width
    keys = np.where(removal.keys < 0, blocks, removal.keys)
    lost = overlaps(half, tail, users, items)
    meets_itself = np.ones(blocks) if similarity.middle is None else similarity.middle.diagonal()[::width]
    twice_removed = np.r_[meets_itself, 0][keys] * tail.power(2).sum(axis=1)[items]
    own_counts = similarity.own_counts[users] - 2 * lost[keys, np.arange(len(users))] + twice_removed
    return own_counts, keys, np.take(lost, np.lexsort((users, items)), axis=1)
