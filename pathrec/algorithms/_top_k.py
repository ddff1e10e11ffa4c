"""The kernel that picks each row's best columns."""

import numpy as np
import scipy.sparse as sp

from pathrec._compiled import compiled
from pathrec._types import Array, Sparse

_STRIDE = 64


@compiled()
def _sink(scores: Array, ties: Array, items: Array, size: int, score: float, tie: int, item: int) -> None:
    """Put an entry in place of the root of a heap that has its worst entry on top."""
    at = 0
    while 2 * at + 1 < size:
        child, other = 2 * at + 1, 2 * at + 2
        if other < size and (scores[other], ties[other]) < (scores[child], ties[child]):
            child = other
        if (score, tie) <= (scores[child], ties[child]):
            break
        scores[at], ties[at], items[at] = scores[child], ties[child], items[child]
        at = child
    scores[at], ties[at], items[at] = score, tie, item


@compiled()
def _lot(salt: int, item: int) -> int:
    bits = (salt * 0x2545F4914F6CDD1D + item) * 0x5851F42D4C957F2D
    bits = (bits ^ (bits >> 29)) * 0x2545F4914F6CDD1D
    return (bits ^ (bits >> 32)) * 0x5851F42D4C957F2D


@compiled()
def best_columns(
    block: Array, indptr: Array, left_out: Array, allowed: Array, salts: Array, items: Array, scores: Array
) -> bool:
    """Fill `items` and `scores`, best first, where the latter hold the score to beat. False if a score is NaN or +inf.

    Equal scores go by a hash of the row's salt and the column, or by column where there are no salts.
    """
    k, width = items.shape[1], block.shape[1]
    ties = np.zeros(k, np.int64)
    open_, by_column, finite = allowed.copy(), len(salts) == 0, True
    for row in range(len(block)):
        values, kept, columns = block[row], scores[row], items[row]
        closed = left_out[indptr[row] : indptr[row + 1]]
        for column in closed:
            open_[column] = False
        for start in range(0, width, _STRIDE):
            # Few strides hold a contender, and this test for one has no branch, so that it is vectorised.
            stride, bar, below = values[start : start + _STRIDE], kept[0], np.int32(0)
            for at in range(len(stride)):
                below = np.int32(below + ((stride[at] < bar) | (by_column & (stride[at] == bar))))
            if below == len(stride):
                continue
            for column in range(start, start + len(stride)):
                value = values[column]
                if value < kept[0] or value == -np.inf or (by_column and value == kept[0]):
                    continue
                if not value < np.inf:
                    finite = False
                    continue
                tie = -column if by_column else _lot(salts[row], column)
                if open_[column] and (value > kept[0] or tie > ties[0]):
                    _sink(kept, ties, columns, k, value, tie, column)
        for last in range(k - 1, 0, -1):
            entry = kept[last], ties[last], columns[last]
            kept[last], ties[last], columns[last] = kept[0], ties[0], columns[0]
            _sink(kept, ties, columns, last, entry[0], entry[1], entry[2])
        for column in closed:
            open_[column] = allowed[column]
    return finite


def largest(block: Array, k: int) -> tuple[Array, Array]:
    """The columns and values of each row's k highest positive entries, then zeros; ties go to the earlier column."""
    rows, width = block.shape
    values = np.zeros((rows, min(k, width)), block.dtype)
    columns, none = np.zeros(values.shape, np.int32), np.zeros(0, np.int64)
    if values.size:
        indptr, allowed = np.zeros(rows + 1, np.int64), np.ones(width, bool)
        best_columns(np.ascontiguousarray(block), indptr, none, allowed, none, columns, values)
    return columns, values


def strongest(block: Array, k: int) -> Sparse:
    columns, values = largest(block, k)
    kept = values > 0
    matrix = sp.csr_array((values[kept], columns[kept], np.r_[0, np.cumsum(kept.sum(axis=1))]), shape=block.shape)
    matrix.sort_indices()
    return matrix
