"""Approximate neighbours from faiss's inverted lists, searched as widely as a stated recall needs."""

from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.errors import missing_extra

RECALL = 0.95
# An index compares a pair several times more slowly than a matrix product does.
_MOST_PROBED = 1 / 8
_TRAINING_ROWS_A_LIST = 40


def search_index(units: Array, sample: Array, true_cosines: Array) -> tuple[Array, Array, float] | None:
    """Every row's neighbours, their cosines, and the recall on the sample; None if an exact search is cheaper."""
    try:
        import faiss
    except ImportError:
        raise missing_extra(f"Finding neighbours among {len(units):,} items", "torch") from None

    lists, k = int(len(units) ** 0.5), true_cosines.shape[1]
    index: Any = faiss.index_factory(units.shape[1], f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 1, _TRAINING_ROWS_A_LIST
    index.train(units)
    index.add(units)
    # Judged by cosine and not by row, so that an equally near row counts as found.
    least = true_cosines.min(axis=1, keepdims=True) - 1e-5
    while index.nprobe <= lists * _MOST_PROBED:
        recall = float(np.mean(index.search(sample, k)[0] >= least))
        if recall >= RECALL:
            # Queries of one list go together, so that the rows which they read stay in the cache.
            order = np.argsort(index.quantizer.assign(units, 1)[:, 0], kind="stable")
            cosines, numbers = np.empty((len(units), k), np.float32), np.empty((len(units), k), np.int64)
            for part in np.array_split(order, lists // 8 + 1):
                cosines[part], numbers[part] = index.search(units[part], k)
            return numbers, cosines, recall
        index.nprobe += index.nprobe // 2 + 1
    return None
