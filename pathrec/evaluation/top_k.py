"""Each user's best items, from a scoring function, in blocks."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Block, BlockMap, Result, Shared
from pathrec.errors import TrainingError

ScoreFunction = Callable[[Array], Array]

NO_ITEM = -1


def top_k(
    block: Array, k: int, left_out: Sparse, allowed: Array, salts: Array | None = None, order: Array | None = None
) -> tuple[Array, Array]:
    """The columns and scores of each row's k best; a short list ends in NO_ITEM. A score of -inf is no candidate.

    Equal scores are drawn by `salts`, or else follow this `order` of the columns, or else their own.
    """
    # Imported here: numba is slow to load, and ratings are evaluated without it.
    from pathrec.algorithms._top_k import best_columns

    block = np.ascontiguousarray(block, np.float32 if block.dtype == np.float32 else np.float64)
    if block.shape != (left_out.shape[0], len(allowed)):
        raise TrainingError(
            f"The model gave scores of shape {block.shape} for {left_out.shape[0]} users and {len(allowed)} items."
        )
    if order is not None:
        items, scores = top_k(block[:, order], k, left_out[:, order].sorted_indices(), allowed[order], salts)
        return np.where(items == NO_ITEM, NO_ITEM, order[items]), scores
    shape = (len(block), max(1, min(k, len(allowed))))
    items, scores = np.full(shape, NO_ITEM, np.int32), np.full(shape, -np.inf, block.dtype)
    indptr, indices = (np.asarray(part, np.int64) for part in (left_out.indptr, left_out.indices))
    salts = np.zeros(0, np.int64) if salts is None else salts.astype(np.int64)
    if not best_columns(block, indptr, indices, allowed, salts, items, scores):
        raise not_finite()
    return items, scores


def not_finite() -> TrainingError:
    return TrainingError(
        "The model gave scores that are NaN or infinite. Try a lower learning rate or a stronger penalty."
    )


def spread(
    runner: BlockMap, work: Callable[[Shared, Block], Result], shared: Shared, blocks: Sequence[Block]
) -> Iterator[Result]:
    """`runner.map`, without its overhead for one block, and without BLAS threads that fight its own."""
    if len(blocks) == 1:
        yield work(shared, blocks[0])
        return
    with threadpool_limits(1, user_api="blas"):
        yield from runner.map(work, shared, blocks)
