"""Compiled loops for dense blocks of a similarity matrix."""

import numpy as np
import scipy.sparse as sp

from pathrec._compiled import compiled
from pathrec._types import Array, Sparse

# A column filled beyond this share is cheaper in a BLAS product than entry by entry.
_DENSE_SHARE = 0.15
_DENSE_BYTES = 128 * 2**20
_RUN = 64


class BlockProduct:
    """Multiplies blocks of rows by a fixed matrix. Whole numbers below 2**53 come out exact."""

    def __init__(self, columns: Sparse) -> None:
        """`columns` is the right factor, transposed."""
        nodes = columns.shape[1]
        filled = np.diff(columns.indptr)
        fullest = np.argsort(-filled, kind="stable")[: _DENSE_BYTES // max(8 * nodes, 1)]
        self._heavy = np.sort(fullest[filled[fullest] > _DENSE_SHARE * nodes])
        self._dense = columns[self._heavy].toarray()
        self._light = np.ones(len(filled), bool)
        self._light[self._heavy] = False
        self._columns = columns

    def times(self, left: Sparse) -> Array:
        columns = self._columns
        if len(self._heavy):
            block = left[:, self._heavy].toarray() @ self._dense
        else:
            block = np.zeros((left.shape[0], columns.shape[1]))
        nodes = columns.indices.astype(np.int32, copy=False).view(np.uint32)  # unsigned: no check for wrap-around
        starts = columns.indptr
        _add_products(block, left.indptr, left.indices, left.data, self._light, starts, nodes, columns.data)
        return block


@compiled()
def _add_products(
    block: Array,
    starts: Array,
    middles: Array,
    counts: Array,
    light: Array,
    spans: Array,
    nodes: Array,
    values: Array,
) -> None:
    for row in range(len(block)):
        out = block[row]
        for entry in range(starts[row], starts[row + 1]):
            middle, count = middles[entry], counts[entry]
            if light[middle]:
                reached, times = (
                    nodes[spans[middle] : spans[middle + 1]],
                    values[spans[middle] : spans[middle + 1]],
                )
                for at in range(len(reached)):
                    out[reached[at]] += count * times[at]


def largest(block: Array, k: int) -> tuple[Array, Array]:
    """The columns and values of each row's k highest positive entries, then zeros; ties go to the earlier column."""
    k = min(k, block.shape[1])
    columns, values = np.zeros((len(block), k), np.int32), np.zeros((len(block), k), block.dtype)
    if k:
        _keep_strongest(block, columns, values)
    return columns, values


def strongest(block: Array, k: int) -> Sparse:
    columns, values = largest(block, k)
    kept = values > 0
    matrix = sp.csr_array((values[kept], columns[kept], np.r_[0, np.cumsum(kept.sum(axis=1))]), shape=block.shape)
    matrix.sort_indices()
    return matrix


@compiled()
def _keep_strongest(block: Array, columns: Array, values: Array) -> None:
    last = values.shape[1] - 1
    for row in range(len(block)):
        scores, kept, places = block[row], values[row], columns[row]
        floor = kept[last]
        for start in range(0, len(scores), _RUN):
            # Most runs hold nothing above the floor, which a few vector instructions tell.
            if start + _RUN <= len(scores):
                rises = False
                for offset in range(_RUN):
                    rises |= scores[np.uintp(start + offset)] > floor
                if not rises:
                    continue
            for column in range(start, min(start + _RUN, len(scores))):
                score = scores[np.uintp(column)]
                if score > floor:
                    at = last
                    while at and kept[at - 1] < score:
                        kept[at], places[at] = kept[at - 1], places[at - 1]
                        at -= 1
                    kept[at], places[at] = score, column
                    floor = kept[last]
