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
from pathrec.algorithms.frontiers import spans
from pathrec.algorithms.path_costs import MAX_COUNTS, sampled_totals
from pathrec.algorithms.sparse import distinct_rows, row_totals, sparse_bytes, squared
from pathrec.errors import InputError
from pathrec.graph_schema.nodes import Nodes

if TYPE_CHECKING:
    from pathrec.algorithms._block_product import BlockProduct

# For this many rows or fewer, a plain product beats loading and preparing the kernels.
_FEW_ROWS = 4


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
        return sum(sparse_bytes(factor) for factor in (self.left, self.middle, self.right) if factor is not None)

    def in_id_order(self, sources: Nodes, targets: Nodes) -> "Similarity":
        """With rows and columns in the order of their ids, so that ties among neighbours go by id."""
        if sources.in_id_order and targets.in_id_order:
            return self
        rows, columns = sources.id_order, targets.id_order
        norms = [
            norm[order] for norm, order in ((self.left_norm, rows), (self.right_norm, columns)) if norm is not None
        ]
        return Similarity(self.measure, self.left[rows], self.middle, self.right[columns], *norms)

    def across(self, left: Sparse) -> Sparse:
        """Rows of the left factor, carried over the cut into the right factor's columns."""
        return left if self.middle is None else left @ self.middle

    @cached_property
    def own_counts(self) -> Array:
        """The diagonal of a symmetric path's counts."""
        if self.middle is None:
            return squared(self.left) @ np.ones(self.left.shape[1])
        own = np.zeros(self.shape[0])
        for span in spans(row_totals(self.left, np.diff(self.middle.indptr))):
            own[span] = self.across(self.left[span]).multiply(self.right[span]).sum(axis=1)
        return own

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
        if self.measure == "pathsim" and len(rows) > _FEW_ROWS:
            from pathrec.algorithms._intensity_kernel import to_pathsim

            to_pathsim(block, self.own_counts[rows], self.own_counts)
            return block
        if self.measure == "pathsim":
            divisor = (self.own_counts[rows, None] + self.own_counts) / 2
        elif self.left_norm is not None:
            divisor = self.left_norm[rows, None] * self.right_norm
        else:
            return block
        return np.divide(block, divisor, out=np.zeros_like(block), where=divisor > 0)

    def _estimated_entries(self, k: int) -> float:
        """How many scores `neighbours` would keep: an upper bound, or where that passes the limit, a sample."""
        if self.shape[0] * k <= MAX_COUNTS:
            return self.shape[0] * k
        reached = np.bincount(self.right.indices, minlength=self.right.shape[1])
        reached = reached if self.middle is None else row_totals(self.middle, reached)
        bounds = np.minimum(row_totals(self.left, reached), k)[:, None]
        return sampled_totals(bounds, lambda row: np.minimum(np.count_nonzero(self.rows(np.array([row])), 1), k))[0]

    def neighbours(self, k: int | None, blocks: BlockMap | None = None, keep_self: bool = False) -> Sparse:
        """Each row's k highest positive scores, or all of them; on a square matrix, without the node itself."""
        blocks, k = blocks or Threads(), None if k is None or k >= self.shape[1] else k
        if (entries := self._estimated_entries(k or self.shape[1])) > MAX_COUNTS:
            raise _too_many(entries, "about")
        first, copy_of = distinct_rows(self.left)
        if k is None or 2 * len(first) >= self.shape[0]:
            return self._strongest_of(np.arange(self.shape[0]), k, keep_self, blocks)
        # Nodes that reach the middle alike, such as the items of one genre, share one row of scores.
        shared = self._strongest_of(first, k if keep_self else k + 1, True, blocks)[copy_of]
        return shared if keep_self else _others(shared, k)

    def _strongest_of(self, rows: Array, k: int | None, keep_self: bool, blocks: BlockMap) -> Sparse:
        widest = self.shape[1]
        if self.middle is not None:  # a row may widen as it crosses the cut
            crossed = row_totals(self.left, np.diff(self.middle.indptr)).max(initial=0)
            widest = max(widest, min(int(crossed), self.middle.shape[1]))
        pieces = [rows[span] for span in row_blocks(len(rows), 8 * widest, most=256)]
        parts, held = [sp.csr_array((0, self.shape[1]))], 0
        with track("Finding neighbours", len(pieces)) as advance:
            for part in blocks.map(_strongest, (self, k, keep_self), pieces):
                parts.append(part)
                held += part.nnz
                if held > MAX_COUNTS:
                    raise _too_many(held, "at least")
                advance(1)
        return sp.vstack(parts, format="csr")


def _too_many(entries: float, about: str) -> InputError:
    return InputError(
        f"The matrix would hold {about} {entries:,.0f} scores ({entries * 12 / 2**30:.1f} GB); "
        f"the limit is {MAX_COUNTS:,}. Keep only each node's best, as with -k 100."
    )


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
    from pathrec.algorithms._top_k import strongest

    return strongest(block, k)


def best(scores: Array, k: int, nodes: Nodes, fades: bool = False) -> Array:
    """The rows of the k highest positive scores, best first. Ties, rounding aside, go by id."""
    places = np.flatnonzero(scores > 0)
    if fades:  # these may be far smaller than any rounding
        scores = np.log(np.where(scores > 0, scores, 1)).round(10)
    if len(places) > k:
        places = places[scores[places] >= np.partition(scores[places], -k)[-k] - 1e-12]
    return places[np.lexsort((nodes.id_rank[places], -scores[places].round(12)))[:k]]
