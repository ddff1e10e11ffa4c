"""Each row's nearest rows by cosine, found in blocks: no rows-by-rows matrix is ever dense."""

import hashlib
import logging
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from threadpoolctl import ThreadpoolController

from pathrec._files import home
from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, row_blocks
from pathrec.algorithms.count_cache import kept_on_disk

log = logging.getLogger(__name__)

ExactSearch = Callable[[Array, int], tuple[Array, Array]]  # from unit rows and k, each one's neighbours and cosines

CACHE_FORMAT = 2
_SAMPLE = 500
_POOLS = ThreadpoolController()


def feature_neighbours(
    name: str, feature: Array | Sparse, k: int, blocks: BlockMap, exact_up_to: int, search: ExactSearch | None = None
) -> Sparse:
    """`nearest` for a feature, cached on disk by its content. A sparse feature is a ready graph."""
    if sp.issparse(feature):
        return feature
    digest = hashlib.sha256(np.ascontiguousarray(feature).data)
    digest.update(repr((CACHE_FORMAT, feature.shape, k, "device" if search else exact_up_to)).encode())

    def find() -> Sparse:
        with track(f"Finding neighbours by {name}"):
            graph, recall = nearest(feature, k, blocks, exact_up_to, search)
        if recall is not None:
            log.info(
                "The neighbours by %s are approximate: %.1f%% of a sample's true ones were found.", name, 100 * recall
            )
        return graph

    return kept_on_disk(home() / "neighbours" / f"{digest.hexdigest()[:32]}.npz", find)


def nearest(
    vectors: Array, k: int, blocks: BlockMap, exact_up_to: float = np.inf, search: ExactSearch | None = None
) -> tuple[Sparse, float | None]:
    """Each row's `k` largest positive cosines, its own among them. A zero row has none, and is in none.

    With more rows than `exact_up_to` an index may be used; its recall on a sample is then the second result.
    A given `search` takes the place of both the blocks and the index.
    """
    units, present = _unit_rows(vectors)
    found: tuple[Array, Array, float | None] | None = None
    if search is not None:
        found = *search(units, min(k, len(units))), None
    elif len(units) > max(exact_up_to, _SAMPLE):
        from pathrec.algorithms.neighbours_index import search_index

        sample = np.linspace(0, len(units) - 1, _SAMPLE).astype(int)
        with _POOLS.limit(limits=1, user_api="blas"):
            found = search_index(units, sample, _search(units[sample], units, k, blocks)[1], blocks)
    numbers, cosines, recall = found or (*_search(units, units, k, blocks), None)
    # Among more than k equal rows, a row may have lost its own place.
    lost = np.flatnonzero((numbers != np.arange(len(units))[:, None]).all(axis=1))
    if len(lost):
        weakest = cosines[lost].argmin(axis=1)
        numbers[lost, weakest], cosines[lost, weakest] = lost, 1
    rows, ranks = np.nonzero(cosines > 0)
    edges = present[rows], present[numbers[rows, ranks]]
    return sp.csr_array((cosines[rows, ranks], edges), shape=(len(vectors),) * 2), recall


def _unit_rows(vectors: Array) -> tuple[Array, Array]:
    """The rows that are not zero, as float32 of length 1, and their numbers."""
    largest = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))
    present = np.flatnonzero(largest > 0)
    units = vectors[present].astype(np.float32, copy=False)
    units /= largest[present, None]  # so that no square overflows or vanishes
    units /= np.sqrt(np.einsum("ij,ij->i", units, units))[:, None]
    return units, present


def _search(queries: Array, rows: Array, k: int, blocks: BlockMap) -> tuple[Array, Array]:
    """The numbers of the `k` rows with the largest positive product with each query, and those products; or zeros."""
    k = min(k, len(rows))
    numbers, products = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
    parts = row_blocks(len(queries), 4 * len(rows), most=256)
    # The blocks are the threads, and BLAS's own would only compete with them.
    with _POOLS.limit(limits=1, user_api="blas"):
        for part, found in zip(parts, blocks.map(_search_block, (queries, rows, k), parts), strict=True):
            numbers[part], products[part] = found
    return numbers, products


def _search_block(shared: tuple[Array, Array, int], part: slice) -> tuple[Array, Array]:
    # Imported here: numba is slow to load, and saved models import this module without searching.
    from pathrec.algorithms._block_product import largest

    queries, rows, k = shared
    return largest(queries[part] @ rows.T, k)


def normalised(graph: Sparse) -> Sparse:
    """`D^-1/2 S D^-1/2` in float32, where D holds the row sums. A node that lists no neighbour counts as 1."""
    sums = graph.sum(axis=1, dtype=np.float64)
    scale = sp.diags_array(np.where(sums > 0, sums, 1) ** -0.5)
    return (scale @ graph @ scale).astype(np.float32).tocsr().sorted_indices()
