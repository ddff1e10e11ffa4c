"""Approximate neighbours from inverted lists, searched as widely as a stated recall needs.

It takes only matrix products. faiss would bring an OpenMP of its own, which aborts beside torch's on macOS.
"""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array
from pathrec.algorithms._block_product import largest
from pathrec.algorithms.blocks import BlockMap, row_blocks

RECALL = 0.95
# Gathering the rows of a list makes a pair dearer than it is in one large product.
_MOST_PROBED = 1 / 8
_TRAINING_ROWS_A_LIST = 40
_ROUNDS = 10


def search_index(
    units: Array, sample: Array, true_cosines: Array, blocks: BlockMap
) -> tuple[Array, Array, float] | None:
    """Every row's neighbours, their cosines, and the recall on the rows numbered in `sample`.

    None if an exact search is cheaper.
    """
    index, k, probes = _Index(units), true_cosines.shape[1], 1
    # Judged by cosine and not by row, so that an equally near row counts as found.
    least = true_cosines.min(axis=1, keepdims=True) - 1e-5
    while probes <= len(index.centres) * _MOST_PROBED:
        recall = float(np.mean(index.search(sample, k, probes, blocks)[1] >= least))
        if recall >= RECALL:
            return *index.search(np.arange(len(units)), k, probes, blocks), recall
        probes += probes // 2 + 1
    return None


class _Index:
    """Each row is in the list of its nearest centre, and the centres come from spherical k-means on some rows."""

    def __init__(self, units: Array) -> None:
        lists = int(len(units) ** 0.5)
        some = np.random.default_rng(0).permutation(len(units))[: lists * _TRAINING_ROWS_A_LIST]
        self._units, self.centres = units, units[some[:lists]]
        for _ in range(_ROUNDS):
            sums = self._by_list(some, 1) @ units
            lengths = np.linalg.norm(sums, axis=1, keepdims=True)
            np.divide(sums, lengths, out=self.centres, where=lengths > 0)
        self._members = self._by_list(np.arange(len(units)), 1)

    def _by_list(self, rows: Array, count: int) -> sp.csr_array:
        """Lists by rows, with a 1 for the `count` nearest centres of each of these rows."""
        parts = row_blocks(len(rows), 4 * len(self.centres))
        # Raised above zero, since `largest` passes over the rest.
        lists = np.concatenate([largest(self._units[rows[part]] @ self.centres.T + 2, count)[0] for part in parts])
        entries = np.ones(lists.size, np.float32), (lists.ravel(), rows.repeat(count))
        return sp.csr_array(entries, shape=(len(self.centres), len(self._units)))

    def search(self, rows: Array, k: int, probes: int, blocks: BlockMap) -> tuple[Array, Array]:
        """For rows in rising order, their best `k` in their `probes` nearest lists, and the cosines; then zeros."""
        asking, members = (np.split(m.indices, m.indptr[1:-1]) for m in (self._by_list(rows, probes), self._members))
        pairs = [
            (queries[part], held)
            for queries, held in zip(asking, members, strict=True)
            if len(held)
            for part in row_blocks(len(queries), 4 * len(held))
        ]
        numbers, cosines = np.zeros((len(rows), k), np.int32), np.zeros((len(rows), k), np.float32)
        for (queries, _), found in zip(pairs, blocks.map(_search_list, (self._units, k), pairs), strict=True):
            at = rows.searchsorted(queries)
            best, cosines[at] = largest(np.hstack([cosines[at], found[1]]), k)
            numbers[at] = np.take_along_axis(np.hstack([numbers[at], found[0]]), best, axis=1)
        return numbers, cosines


def _search_list(shared: tuple[Array, int], pair: tuple[Array, Array]) -> tuple[Array, Array]:
    (units, k), (queries, members) = shared, pair
    places, cosines = largest(units[queries] @ units[members].T, k)
    return members[places], cosines
