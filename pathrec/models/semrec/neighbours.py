"""The graph over which path weights are smoothed. Each user's neighbours are sought in one cell of like users."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms._intensity_kernel import to_pathsim
from pathrec.algorithms._top_k import strongest
from pathrec.algorithms.blocks import BlockMap, row_blocks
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


def nearest(similarity: Similarity, k: int, blocks: BlockMap) -> Sparse:
    """Each user's k most similar others, by PathSim."""
    users = similarity.shape[0]
    return sp.vstack(list(blocks.map(_nearest, (similarity, k), row_blocks(users, 8 * users, most=256))), format="csr")


def _nearest(shared: tuple[Similarity, int], rows: slice) -> Sparse:
    similarity, k = shared
    products = similarity.products(similarity.left[rows])
    np.fill_diagonal(products[:, rows], 0)
    to_pathsim(products, similarity.own_counts[rows], similarity.own_counts)
    return strongest(products, k)
