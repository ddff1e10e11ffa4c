"""One node's scores along a path: from its kept halves where they are small, else by walking from the node."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.dwpc import dwpc_rows
from pathrec.algorithms.frontiers import MAX_EDGES, Follower, spans
from pathrec.algorithms.hops import hop_matrix, leaving_share
from pathrec.algorithms.measures import allowed_pairs, check_measure, halves, middle_size
from pathrec.algorithms.path_costs import MAX_COUNTS, check_counts, check_edges
from pathrec.algorithms.path_counts import PathCounts
from pathrec.algorithms.sparse import row_totals, squared
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain, MetaPath

_WORTH_KEEPING = 20_000_000  # edges to follow, or entries of the middle factor
# The edges that HeteSim may follow along a half whose counts would not fit: a few seconds' worth.
_MOST_UNFIT = 2_000_000_000

# Gives a number for each row of walks, from the rows' start nodes and the levels that matter across the cut.
_Own = Callable[[Array, Array, Sparse], Array]


def node_scores(counts: PathCounts, path: MetaPath, measure: str, row: int) -> Array:
    """The node's score with every node at the path's end."""
    check_measure(path, measure, counts.graph.schema)
    graph, chain, rows = counts.graph, path.chain, np.array([row])
    if measure == "dwpc":
        check_edges(graph, chain, counts.estimate(chain, rows)[0], MAX_EDGES, "path")
        return dwpc_rows(graph, counts.count, chain, rows).toarray()[0]
    if counts.remembered(chain, ("small", measure), lambda: _is_small(counts, chain, measure)):
        return counts.similarity(path, measure).rows(rows)[0]
    if measure == "pathsim":
        half = halves(chain, measure)[0]
        check_counts(graph, half, counts.estimate(half)[1], "half path")
    check_edges(graph, chain, counts.estimate(chain, rows)[0], MAX_EDGES, "path")
    if measure in ("count", "pcrw"):
        return _walked(counts, chain, measure, rows)
    theirs = counts.kept(chain, measure, lambda: sp.csr_array(_own(counts, chain.reversed(), measure)[None]))
    theirs = theirs.toarray()[0]
    ours = theirs[row] if chain.symmetric else _own(counts, chain, measure, rows)[0]
    divisor = (ours + theirs) / 2 if measure == "pathsim" else np.sqrt(ours) * np.sqrt(theirs)
    return np.divide(_walked(counts, chain, measure, rows), divisor, out=np.zeros_like(divisor), where=divisor > 0)


def _is_small(counts: PathCounts, chain: Chain, measure: str) -> bool:
    return middle_size(counts.graph, chain, measure) <= _WORTH_KEEPING and all(
        len(half.steps) < 2
        or counts.has(half, measure in ("pcrw", "hetesim"))
        or counts.bounds(half).edges.sum() <= _WORTH_KEEPING
        for half in halves(chain, measure)
    )


def _follower(counts: PathCounts, chain: Chain, leaving: range, arriving: range = range(0)) -> Follower:
    return counts.remembered(
        chain, (leaving, arriving), lambda: Follower(counts.graph, chain, leaving, arriving), lambda made: made.bytes
    )


def _walked(counts: PathCounts, chain: Chain, measure: str, rows: Array) -> Array:
    """The scores before they are normalised."""
    length = len(chain.steps)
    # HeteSim's two walkers meet in the middle. On an odd path, both take the middle edge.
    leaving = range({"pcrw": length, "hetesim": (length + 1) // 2}.get(measure, 0))
    arriving = range(length // 2, length) if measure == "hetesim" else range(0)
    scores = np.zeros(counts.graph.size(chain.target))
    for end in _follower(counts, chain, leaving, arriving).ends(rows):
        scores += end.walks.sum(axis=0)
    return scores


def _own(counts: PathCounts, chain: Chain, measure: str, rows: Array | None = None) -> Array:
    """PathSim's count from each node back to itself, or HeteSim's squared norm. The half's counts are never kept."""
    graph, cut = counts.graph, len(chain.steps) // 2
    half = chain.part(0, cut)
    follower = _follower(counts, half, range(cut if measure == "hetesim" else 0))
    # Nodes that begin alike, such as the items of one genre, are followed once.
    rows = np.arange(graph.size(half.source)) if rows is None else rows
    first, copy_of = follower.alike(rows)
    rows = rows[first]
    edges, held = counts.estimate(half, rows)
    check_edges(graph, half, edges, MAX_EDGES if held <= MAX_COUNTS else _MOST_UNFIT, "half path")
    keys = allowed_pairs(half, half.tied, chain.crossing(0, cut))
    of_rows = _meetings(chain) if measure == "pathsim" else _squares(graph, chain)
    own = np.zeros(len(rows))
    with track("Normalising", len(rows)) as advance:
        for origin, choice, walks in follower.ends(rows):
            codes, merged = np.unique(origin * keys.shape[1] + keys.indices[choice], return_inverse=True)
            if half.tied:
                walks = sp.csr_array((np.ones(len(merged)), (merged, np.arange(len(merged))))) @ walks
            start, key = np.divmod(codes, keys.shape[1])
            np.add.at(own, start, of_rows(start, key, walks))
            advance(origin[-1] - origin[0] + 1)
    return own[copy_of]


def _meetings(chain: Chain) -> _Own:
    length = len(chain.steps)
    pairs = allowed_pairs(chain, chain.crossing(0, length // 2), chain.crossing(length // 2, length)[::-1])
    width = pairs.shape[1]

    def of_rows(start: Array, key: Array, walks: Sparse) -> Array:
        if pairs.nnz == pairs.diagonal().sum() == width:
            return squared(walks).sum(axis=1)
        codes, found = start * width + key, np.zeros(len(key))
        for span in spans(np.diff(pairs.indptr)[key]):
            # For each row, the same node's rows whose levels may go with its own.
            row, other = pairs[key[span]].tocoo().coords
            wanted = start[span][row] * width + other
            place = np.searchsorted(codes, wanted).clip(max=len(codes) - 1)
            held = codes[place] == wanted
            partners = sp.csr_array((np.ones(held.sum()), (row[held], place[held])), (len(key[span]), len(key)))
            for part in spans(row_totals(partners, np.diff(walks.indptr))):
                rows = slice(span.start + part.start, span.start + part.stop)
                found[rows] = (partners[part] @ walks).multiply(walks[rows]).sum(axis=1)
        return found

    return of_rows


def _squares(graph: Graph, chain: Chain) -> _Own:
    cut, odd = divmod(len(chain.steps), 2)
    if not odd:
        return lambda start, key, walks: squared(walks).sum(axis=1)
    # The norm is over the middle edges: each of a node's edges, at a level that may follow, gets its share.
    own, share = [cut] if cut in chain.tied else [], leaving_share(graph, chain.whole(cut))
    weights = [hop_matrix(graph, chain, cut, levels or None).sum(axis=1) * share**2 for levels in chain.together(own)]
    may_follow = allowed_pairs(chain, chain.crossing(0, cut), own).toarray().T

    def of_rows(start: Array, key: Array, walks: Sparse) -> Array:
        squares = squared(walks)
        return sum((may[key] * (squares @ one) for may, one in zip(may_follow, weights, strict=True)), np.zeros(1))

    return of_rows
