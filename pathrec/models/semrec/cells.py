"""Cells of like users. The neighbours over whom a user's path weights are smoothed are sought in one cell."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from pathrec._types import Array
from pathrec.algorithms.similarity import Similarity

CELL_USERS = 2048
_DIMENSIONS, _POWER_ITERATIONS = 16, 3


def cells(similarities: Sequence[Similarity], users: int, seed: int) -> list[Array]:
    """Sets of users of about equal size: the leaves of a PCA tree on a sketch of all paths."""
    if users <= CELL_USERS:
        return [np.arange(users)]
    random, sketch = np.random.default_rng(seed), np.zeros((users, _DIMENSIONS), np.float32)
    for similarity in similarities:
        sketch += _sketch(similarity, random)

    def leaves(rows: Array, count: int) -> list[Array]:
        if count == 1:
            return [np.sort(rows)]
        points = sketch[rows] - sketch[rows].mean(axis=0)
        order = rows[np.argsort(points @ np.linalg.eigh(points.T @ points)[1][:, -1], kind="stable")]
        cut = len(rows) * (count // 2) // count
        return leaves(order[:cut], count // 2) + leaves(order[cut:], count - count // 2)

    return leaves(np.arange(users), ceil(users / CELL_USERS))


def _sketch(similarity: Similarity, random: np.random.Generator) -> Array:
    """Random vectors, averaged over similar users a few times, so that a community comes to share one direction."""
    half, scales = similarity.left.astype(np.float32), 1 / np.sqrt(np.maximum(similarity.own_counts, 1))
    degrees = np.maximum(half @ (scales @ half), 1e-9)[:, None].astype(np.float32)
    vectors = random.standard_normal((half.shape[0], _DIMENSIONS), np.float32)
    for _ in range(_POWER_ITERATIONS):
        vectors = half @ (half.T @ (scales[:, None].astype(np.float32) * vectors)) / degrees
        vectors -= vectors.mean(axis=0)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
