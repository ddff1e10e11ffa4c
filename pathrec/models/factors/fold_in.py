"""Fold-in: biases and vectors for new ratings and new nodes, without sampling. Column 0 of a vector is the bias."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.sparse import marks, pattern, scaled, unit_rows

_DAMPING = 5  # as many usual nodes are added to those that have an attribute
_SAME_COLUMN = 0.8  # a cosine


def surprises(ratings: Sparse, before: Sparse, expected: Callable[[Array, Array], Array]) -> Sparse:
    """The residuals of `ratings` less those of `before`. A rating that both hold alike has no entry."""
    gained = (pattern(ratings) - pattern(before)).tocoo()
    gained.data *= expected(*gained.coords)
    return sp.csr_array(ratings - before - gained)


def prior_of(vectors: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and covariance of known nodes' vectors."""
    weights = weights + 1e-12  # every rating may have been forgotten
    return np.average(vectors, axis=0, weights=weights), np.atleast_2d(np.cov(vectors.T, ddof=0, aweights=weights))


def shifts(surprise: Sparse, ratings: Sparse, others: Array, covariance: Array, noise: float) -> Array:
    """How far each row's posterior mean moves. The more `ratings` it has, the less a surprise moves it.

    `others` are the vectors of the columns, without their biases.
    """
    moved = np.zeros((ratings.shape[0], len(covariance)))
    design = np.column_stack([np.ones(len(others)), others])
    for row in np.flatnonzero(np.diff(surprise.indptr)):
        news, rated = (slice(*matrix.indptr[row : row + 2]) for matrix in (surprise, ratings))
        pull = surprise.data[news] @ design[surprise.indices[news]]
        moved[row] = gains(design[ratings.indices[rated]], pull, covariance, noise)
    return moved


def gains(held: Array, vectors: Array, covariance: Array, noise: float) -> Array:
    """The posterior's covariance, over the noise, times these vectors. `held` are those of the rated items."""
    system = covariance @ (held.T @ held) + (noise + 1e-6) * np.eye(len(covariance))
    return np.linalg.solve(system, covariance @ vectors)


def placed(vectors: Array, known: Array, new: Array, kinds: Sequence[Sparse]) -> Array:
    """Vectors for the `new` nodes: near those of the `known` ones that share their attributes. Both are masks."""
    centre = prior_of(vectors, known)[0]
    deviations, total, count = vectors[known] - centre, np.zeros((new.sum(), len(centre))), np.zeros((new.sum(), 1))
    for kind in kinds:
        own, used = kind[new], np.unique(kind[new].indices)
        holders = pattern(kind[known][:, used]).T
        means = holders @ deviations / (holders.sum(axis=1)[:, None] + _DAMPING)
        sizes = own.sum(axis=1)
        total += scaled(own[:, used], 1 / sizes.clip(1e-12)) @ means
        count += sizes[:, None] > 0
    # Between their mean and their sum, since kinds of attribute partly say the same.
    return centre + total / np.sqrt(count.clip(1))


def in_earlier_columns(present: Sparse, earlier: Sparse, new: Array) -> Sparse:
    """The `new` nodes' rows of `present`, with the columns of `earlier`, and nothing for the others.

    Attributes have no stable numbers, so each is known by the other nodes that have it.
    """
    rows = scaled(present, new)
    rows.eliminate_zeros()
    used = np.unique(rows.indices)
    if not len(used) or not earlier.nnz:
        return sp.csr_array(earlier.shape, dtype=np.float32)
    now = pattern(present[~new][:, used].T.tocsr())
    cosines = unit_rows(now) @ unit_rows(pattern(earlier[~new].T.tocsr())).T
    same = np.where(cosines.max(axis=1).toarray().ravel() > _SAME_COLUMN, np.ravel(cosines.argmax(axis=1)), -1)
    return rows[:, used] @ marks(same, earlier.shape[1])
