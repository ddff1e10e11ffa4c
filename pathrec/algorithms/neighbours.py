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
RECALL = 0.95
# Gathering the rows of a list makes a pair dearer than it is in one large product.
_MOST_PROBED = 1 / 8
_TRAINING_ROWS_A_LIST = 40
_ROUNDS = 10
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
        sample = np.linspace(0, len(units) - 1, _SAMPLE).astype(int)
        with _POOLS.limit(limits=1, user_api="blas"):
            found = _search_index(units, sample, _search(units[sample], units, k, blocks)[1], blocks)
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
    queries, rows, k = shared
    return _largest(queries[part] @ rows.T, k)


def _largest(block: Array, k: int) -> tuple[Array, Array]:
    # Imported here: numba is slow to load, and saved models import this module without searching.
    from pathrec.algorithms._top_k import largest

    return largest(block, k)


def normalised(graph: Sparse) -> Sparse:
    """`D^-1/2 S D^-1/2` in float32, where D holds the row sums. A node that lists no neighbour counts as 1."""
    sums = graph.sum(axis=1, dtype=np.float64)
    scale = sp.diags_array(np.where(sums > 0, sums, 1) ** -0.5)
    return (scale @ graph @ scale).astype(np.float32).tocsr().sorted_indices()


def _search_index(
    units: Array, sample: Array, true_cosines: Array, blocks: BlockMap
) -> tuple[Array, Array, float] | None:
    """Every row's neighbours, their cosines, and the recall on the rows numbered in `sample`.

    The inverted lists are probed as widely as RECALL needs. None if an exact search is cheaper.
    """
    index, k, probes = _Index(units), true_cosines.shape[1], 1
    # Judged by cosine and not by row, so that an equally near row counts as found.
    least = true_cosines.min(axis=1, keepdims=True) - 1e-5
    while probes <= len(index.centres) * _MOST_PROBED:
        recall = float(np.mean(index.search(sample, k, probes, blocks)[1] >= least))
        if recall >= RECALL:
            return *index.search(np.arange(len(units)), k, probes, blocks), recall
        probes += probes // 2 + 1
    return None


class _Index:
    """Each row is in the list of its nearest centre, and the centres come from spherical k-means on some rows.

    It takes only matrix products. faiss would bring an OpenMP of its own, which aborts beside torch's on macOS.
    """

    def __init__(self, units: Array) -> None:
        lists = int(len(units) ** 0.5)
        some = np.random.default_rng(0).permutation(len(units))[: lists * _TRAINING_ROWS_A_LIST]
        self._units, self.centres = units, units[some[:lists]]
        for _ in range(_ROUNDS):
            sums = self._by_list(some, 1) @ units
            lengths = np.linalg.norm(sums, axis=1, keepdims=True)
            np.divide(sums, lengths, out=self.centres, where=lengths > 0)
        self._members = self._by_list(np.arange(len(units)), 1)

    def _by_list(self, rows: Array, count: int) -> sp.csr_array:
        """Lists by rows, with a 1 for the `count` nearest centres of each of these rows."""
        parts = row_blocks(len(rows), 4 * len(self.centres))
        # Raised above zero, since `_largest` passes over the rest.
        lists = np.concatenate([_largest(self._units[rows[part]] @ self.centres.T + 2, count)[0] for part in parts])
        entries = np.ones(lists.size, np.float32), (lists.ravel(), rows.repeat(count))
        return sp.csr_array(entries, shape=(len(self.centres), len(self._units)))

    def search(self, rows: Array, k: int, probes: int, blocks: BlockMap) -> tuple[Array, Array]:
        """For rows in rising order, their best `k` in their `probes` nearest lists, and the cosines; then zeros."""
        asking, members = (np.split(m.indices, m.indptr[1:-1]) for m in (self._by_list(rows, probes), self._members))
        pairs = [
            (queries[part], held)
            for queries, held in zip(asking, members, strict=True)
            if len(held)
            for part in row_blocks(len(queries), 4 * len(held))
        ]
        numbers, cosines = np.zeros((len(rows), k), np.int32), np.zeros((len(rows), k), np.float32)
        for (queries, _), found in zip(pairs, blocks.map(_search_list, (self._units, k), pairs), strict=True):
            at = rows.searchsorted(queries)
            best, cosines[at] = _largest(np.hstack([cosines[at], found[1]]), k)
            numbers[at] = np.take_along_axis(np.hstack([numbers[at], found[0]]), best, axis=1)
        return numbers, cosines


def _search_list(shared: tuple[Array, int], pair: tuple[Array, Array]) -> tuple[Array, Array]:
    (units, k), (queries, members) = shared, pair
    places, cosines = _largest(units[queries] @ units[members].T, k)
    return members[places], cosines
