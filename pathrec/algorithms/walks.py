"""Random walks: transition matrices, and drawing from them."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms import _walk_kernel


def transitions(steps: Sequence[Sparse], exponent: float) -> list[Sparse]:
    """The probabilities of each step: in proportion to the edge's weight times its target's degree^exponent.

    Edges from which the remaining steps cannot be made are left out, so a walk that starts also ends.
    """
    found: list[Sparse] = []
    for step in reversed(steps):
        matrix = sp.csr_array(step, dtype=np.float64, copy=True)
        matrix.data *= matrix.sum(axis=0)[matrix.indices] ** exponent
        if found:
            matrix.data *= (np.diff(found[0].indptr) > 0)[matrix.indices]
        matrix.eliminate_zeros()
        matrix.data /= np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
        found.insert(0, matrix.astype(np.float32))
    return found


class Sampler:
    """Draws a column for rows of a matrix of weights, each in constant time."""

    def __init__(self, weights: Sparse) -> None:
        self._starts = weights.indptr.astype(np.int64)
        targets, data = weights.indices.astype(np.int32), weights.data.astype(np.float32)
        changes = np.flatnonzero(data[1:] != data[:-1]) + 1
        if np.isin(changes, self._starts).all():  # every row is even, and needs no alias table
            self._table = targets.reshape(-1, 1)
        else:
            self._table = _walk_kernel.alias_table(self._starts, targets, data)

    def __call__(self, rows: Array, rng: np.random.Generator) -> Array:
        """-1 for an empty row, and for the row -1."""
        return _walk_kernel.step(self._starts, self._table, rows, int(rng.integers(2**63)))


def uniform(below: int, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Like `rng.integers`, but several times as fast."""
    return _walk_kernel.uniform(int(np.prod(shape)), below, int(rng.integers(2**63))).reshape(shape)
