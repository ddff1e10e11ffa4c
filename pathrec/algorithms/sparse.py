"""Operations on CSR matrices that scipy lacks, or does slowly."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse


def sparse_bytes(matrix: Sparse) -> int:
    return int(matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes)


def with_values(matrix: Sparse, values: Array) -> Sparse:
    """Other values at the same entries. The index arrays are shared."""
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def pattern(matrix: Sparse) -> Sparse:
    """A 1 for each entry. Among ratings a zero is one too."""
    return with_values(matrix, np.ones(matrix.nnz))


def squared(matrix: Sparse) -> Sparse:
    """`power` would sort the indices first, which can take longer than making the matrix did."""
    return with_values(matrix, matrix.data**2)


def marks(codes: Array, width: int) -> Sparse:
    """A 1 in each row's column; a negative code has none."""
    rows = np.flatnonzero(codes >= 0)
    return sp.csr_array((np.ones(len(rows), np.float32), (rows, codes[rows])), shape=(len(codes), width))


def scaled(
    matrix: Sparse, rows: Array | float = 1.0, columns: Array | float = 1.0, *, dtype: type = np.float32
) -> Sparse:
    matrix = matrix.astype(dtype, copy=True)
    matrix.data *= np.repeat(np.broadcast_to(rows, matrix.shape[0]), np.diff(matrix.indptr))
    matrix.data *= np.broadcast_to(columns, matrix.shape[1])[matrix.indices]
    return matrix


def row_shares(matrix: Sparse) -> Sparse:
    """Rows that add up to 1."""
    return scaled(matrix, 1 / matrix.sum(axis=1).clip(1e-12))


def unit_rows(matrix: Sparse, dtype: type = np.float32) -> Sparse:
    lengths = np.sqrt(matrix.astype(dtype, copy=False).power(2).sum(axis=1))
    return scaled(matrix, 1 / lengths.clip(1e-12), dtype=dtype)


def row_totals(matrix: Sparse, values: Array) -> Array:
    """For each row, the sum of `values` at the columns that it fills."""
    totals = np.r_[0, np.cumsum(values[matrix.indices], dtype=np.int64)]
    return np.diff(totals[matrix.indptr])


def distinct_rows(*matrices: Sparse) -> tuple[Array, Array]:
    """The first of each set of rows that are equal in all the matrices, and each row's set."""
    random = np.random.default_rng(0)  # two random projections tell rows apart
    projected = sum(matrix @ random.random((matrix.shape[1], 2)) for matrix in matrices)
    return np.unique(projected, axis=0, return_index=True, return_inverse=True)[1:]


def product_at(factors: Sequence[Sparse], rows: Array, columns: Array) -> Array:
    """Some rows and a few columns of the factors' product, which is never formed."""
    first, *others = factors
    if not others:
        return first[rows][:, columns].toarray()
    right = others.pop()[:, columns].toarray()
    for factor in reversed(others):
        right = factor @ right
    return first[rows] @ right
