"""Bringing a path's counts up to date: only the start nodes that can reach a change are counted again."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.graph import Changed, Graph
from pathrec.graph_schema.path import Chain, Stop

_NONE = np.empty(0, np.intp)


def updated(earlier: Sparse, graph: Graph, chain: Chain, changed: Changed, count: Callable[[Array], Sparse]) -> Sparse:
    """`earlier` are the counts from before the changes, and `count` gives some rows of the present ones."""
    stale = _stale(graph, chain, changed)
    stale[earlier.shape[0] :] = True
    rows = np.flatnonzero(stale)
    # New nodes come last, so each block of columns widens.
    blocks, width = len(chain.allowed), graph.size(chain.target)
    columns, before = earlier.indices, earlier.shape[1] // blocks
    if width != before and earlier.nnz:
        columns = columns + (columns // before).astype(np.int64) * (width - before)
    kept = sp.csr_array((earlier.data, columns, earlier.indptr), shape=(earlier.shape[0], blocks * width))
    if not len(rows):
        return kept
    order = np.where(stale, earlier.shape[0] + stale.cumsum() - 1, np.arange(len(stale)))
    return sp.vstack([kept, count(rows)], format="csr")[order]


def _stale(graph: Graph, chain: Chain, changed: Changed) -> Array:
    """A mask of the start nodes. A walk that came or went reaches its first change by edges that are still there."""

    def edited(stop: Stop) -> Array:
        marks = np.zeros(graph.size(stop.type), bool)
        marks[changed.nodes.get(stop.type, _NONE)] = stop.where is not None
        return marks

    stale = edited(chain.stops[-1])
    for step, stop in zip(chain.steps[::-1], chain.stops[-2::-1], strict=False):
        onward, stale = stale, edited(stop)
        for direction in [step.direction] if step.direction else [1, -1]:
            stale[changed.pairs.get(step.relation, (_NONE, _NONE))[direction < 0]] = True
            if onward.any():
                edges = graph.edges(step.relation)
                leaving, reached = (edges.source, edges.target)[::direction]
                stale[leaving[onward[reached]]] = True
    return stale
