"""Compiled loops for dense blocks of a similarity matrix."""

import numpy as np

from pathrec._compiled import compiled
from pathrec._types import Array, Sparse

# A column filled beyond this share is cheaper in a BLAS product than entry by entry.
_DENSE_SHARE = 0.15
_DENSE_BYTES = 128 * 2**20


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
