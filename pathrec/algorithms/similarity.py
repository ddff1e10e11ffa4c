"""A similarity matrix that is never formed: its factors are kept, and rows are computed as they are needed."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, Threads, row_blocks
from pathrec.algorithms.count_cache import sparse_bytes

if TYPE_CHECKING:
    from pathrec.algorithms._block_product import BlockProduct

# For this many rows or fewer, a plain product beats loading and preparing the block kernel.
_FEW_ROWS = 4
_SAMPLE = 32


@dataclass(eq=False)
class Similarity:
    """The products are `left @ middle @ right.T`; the measure says how they are normalised."""

    measure: str
    left: Sparse
    middle: Sparse | None  # None for the identity
    right: Sparse
    left_norm: Array | None = None  # HeteSim only
    right_norm: Array | None = None
    _asked: bool = field(default=False, init=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.shape[0], self.right.shape[0]

    @property
    def bytes(self) -> int:
        return sparse_bytes(self.left) + sparse_bytes(self.right)

    def across(self, left: Sparse) -> Sparse:
        """Rows of the left factor, carried over the cut into the right factor's columns."""
        return left if self.middle is None else left @ self.middle

    @cached_property
    def own_counts(self) -> Array:
        """The diagonal of a symmetric path's counts."""
        if self.middle is None:
            squares = sp.csr_array((self.left.data**2, self.left.indices, self.left.indptr), self.left.shape)
            return squares @ np.ones(self.left.shape[1])
        return self.across(self.left).multiply(self.right).sum(axis=1)

    @cached_property
    def _columns(self) -> Sparse:
        return self.right.T.tocsr()

    @cached_property
    def _block_product(self) -> "BlockProduct":
        from pathrec.algorithms._block_product import BlockProduct

        return BlockProduct(self._columns)

    def products(self, left: Sparse) -> Array:
        """The dense products for some rows of the left factor."""
        crossed = self.across(left)
        if crossed.shape[0] > _FEW_ROWS:
            return self._block_product.times(crossed)
        if not self._asked:
            # A command asks one question, for which transposing the factor would not pay.
            self._asked = True
            return np.ascontiguousarray((self.right @ crossed.T.toarray()).T)
        block = np.empty((crossed.shape[0], self.shape[1]))
        for row, (start, stop) in enumerate(pairwise(crossed.indptr)):
            block[row] = crossed.data[start:stop] @ self._columns[crossed.indices[start:stop]]
        return block

    def rows(self, rows: Array) -> Array:
        """A dense row of scores for each node asked."""
        block = self.products(self.left[rows])
        if self.measure == "pathsim":
            divisor = (self.own_counts[rows, None] + self.own_counts) / 2
        elif self.left_norm is not None:
            divisor = self.left_norm[rows, None] * self.right_norm
        else:
            return block
        return np.divide(block, divisor, out=np.zeros_like(block), where=divisor > 0)

    def estimated_entries(self, k: int | None = None) -> float:
        """About how many scores `neighbours` would keep, from a sample of rows."""
        sample = np.unique(np.linspace(0, self.shape[0] - 1, min(_SAMPLE, self.shape[0])).astype(np.intp))
        filled = [np.count_nonzero(self.rows(sample[at : at + 1])) for at in range(len(sample))]
        return float(np.minimum(filled, k or self.shape[1]).sum() / max(len(sample), 1) * self.shape[0])

    def neighbours(self, k: int | None, blocks: BlockMap | None = None, keep_self: bool = False) -> Sparse:
        """Each row's k highest positive scores, or all of them; on a square matrix, without the node itself."""
        blocks = blocks or Threads()
        first, copy_of = self._distinct_rows()
        if k is None or 2 * len(first) >= self.shape[0]:
            return self._strongest_of(np.arange(self.shape[0]), k, keep_self, blocks)
        # Nodes that reach the middle alike, such as the items of one genre, share one row of scores.
        shared = self._strongest_of(first, k if keep_self else k + 1, True, blocks)[copy_of]
        return shared if keep_self else _others(shared, k)

    def _distinct_rows(self) -> tuple[Array, Array]:
        """The first of each set of equal left rows, and each row's set. Two random projections tell rows apart."""
        marks = self.left @ np.random.default_rng(0).random((self.left.shape[1], 2))
        return np.unique(marks, axis=0, return_index=True, return_inverse=True)[1:]

    def _strongest_of(self, rows: Array, k: int | None, keep_self: bool, blocks: BlockMap) -> Sparse:
        spans = [rows[span] for span in row_blocks(len(rows), 8 * self.shape[1])]
        parts = [sp.csr_array((0, self.shape[1]))]
        with track("Finding neighbours", len(spans)) as advance:
            for part in blocks.map(_strongest, (self, k, keep_self), spans):
                parts.append(part)
                advance(1)
        return sp.vstack(parts, format="csr")


def _others(matrix: Sparse, k: int) -> Sparse:
    """Each row's k highest entries off the diagonal; ties go to the earlier column."""
    entries = matrix.tocoo()
    row, column = entries.coords
    order = np.lexsort((column, -entries.data, row == column, row))
    kept = order[(np.arange(len(row)) - matrix.indptr[row] < k) & (row != column)[order]]
    return sp.csr_array((entries.data[kept], (row[kept], column[kept])), shape=matrix.shape)


def _strongest(shared: tuple[Similarity, int | None, bool], rows: Array) -> Sparse:
    similarity, k, keep_self = shared
    block = similarity.rows(rows)
    if not keep_self:
        block[np.arange(len(rows)), rows] = 0
    if k is None:
        return sp.csr_array(block)
    from pathrec.algorithms._block_product import strongest

    return strongest(block, k)


def best(scores: Array, k: int) -> Array:
    """The places of the k highest positive scores, best first. Ties, rounding aside, go in row order."""
    places = np.flatnonzero(scores > 0)
    if len(places) > k:
        places = places[scores[places] >= np.partition(scores[places], -k)[-k] - 1e-12]
    return places[np.argsort(-scores[places].round(12), kind="stable")[:k]]
