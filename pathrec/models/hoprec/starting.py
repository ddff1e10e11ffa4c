"""Vectors to start from. From noise, most of a run is spent learning popularity and then breaking away from it."""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse

_ROUNDS = 3
_LENGTH = 0.7


def spectral_start(interactions: Sparse, dimensions: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Users and items along roughly the leading singular vectors of the degree-normalised interactions.

    Each row has one length, or is zero without interactions. Few items give fewer columns than `dimensions`.
    """
    by_user, by_item = (sp.diags_array(_inverse(np.sqrt(interactions.sum(axis=axis)))) for axis in (1, 0))
    matrix = by_user @ interactions @ by_item
    items = rng.standard_normal((matrix.shape[1], dimensions), np.float32)
    for _ in range(_ROUNDS):
        items = np.linalg.qr(matrix.T @ (matrix @ items)).Q
    users = matrix @ items
    return _of_one_length(users), _of_one_length(matrix.T @ users)


def _of_one_length(vectors: Array) -> Array:
    return vectors * (_LENGTH * _inverse(np.linalg.norm(vectors, axis=1, keepdims=True)))


def _inverse(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)
