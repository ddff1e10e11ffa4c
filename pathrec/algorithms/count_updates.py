"""A path's counts from earlier ones: after writes, and without the edges that a split hides."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Changed, Graph, View
from pathrec.graph_schema.path import Chain, Stop

_NONE = np.empty(0, np.intp)


def updated(earlier: Sparse, graph: Graph, chain: Chain, changed: Changed, count: Callable[[Array], Sparse]) -> Sparse:
    """From the `earlier` counts. `count` gives rows of the present ones, for the nodes that can reach a change."""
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


def without_hidden(
    whole: Sparse, view: View, chain: Chain, walk: bool, count: Callable[[Graph, Array | None], Sparse]
) -> Sparse:
    """The counts on a view, from those on its base. `count` gives some rows, or all, on any graph."""
    names = [step.relation for step in chain.steps if step.relation in view.visible]
    differing = {name: _differing(view.base.edges(name), view.edges(name)) for name in set(names)}
    if walk or len(names) > 1:
        pairs = {name: (gone.source, gone.target) for name, (gone, _) in differing.items()}
        return updated(whole, view, chain, Changed(pairs, {}), lambda rows: count(view, rows))

    # Counts are linear in a relation that the path takes once.
    def along(edges: Edges) -> Sparse:
        part = View(view, {names[0]: edges})
        part.schema = view.schema  # its levels and bins
        return count(part, None)

    gone, came = differing[names[0]]
    return whole - along(gone) + along(came) if len(came) else whole - along(gone)


def _differing(stored: Edges, visible: Edges) -> tuple[Edges, Edges]:
    """The stored edges that are hidden or show another weight, and what is shown of the latter."""
    place, same = np.searchsorted(stored.keys, visible.keys), np.zeros(len(stored), bool)
    same[place] = True
    if stored.weight is not None and visible.weight is not None:
        same[place] = np.isclose(stored.weight[place], visible.weight, rtol=0, atol=0, equal_nan=True)
    return stored.take(~same), visible.take(~same[place])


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
