"""The steps of a path that ask for order or time. They follow each event of a pair, where others follow its edge.

At a stop with an `Order`, a walk stands at one of the node's moments, so that stop has a row for each moment. The
walk always stands at the earlier of its two events: then the matrices of a reversed path are the transposes.
"""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._deadline import checkpoint
from pathrec._types import Array, Sparse
from pathrec.algorithms.order import Moments
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges, pair_keys
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.path import Chain, Levels, Stop
from pathrec.graph_schema.schema import BASKET
from pathrec.graph_schema.timing import Order, Side

MAX_FOLLOWING = 100_000_000

_Function = TypeVar("_Function", bound=Callable[..., Any])


def per_graph(function: _Function) -> _Function:
    """Keeps a function's results for as long as its first argument lives."""
    kept: WeakKeyDictionary[Graph, dict[Hashable, Any]] = WeakKeyDictionary()

    @functools.wraps(function)
    def cached(graph: Graph, *arguments: Hashable) -> Any:
        results = kept.setdefault(graph, {})
        if arguments not in results:
            results[arguments] = function(graph, *arguments)
        return results[arguments]

    return cast(_Function, cached)


@per_graph
def now(graph: Graph, relation: str) -> float:
    """The latest time of the interactions and of this relation. After a split, that is the latest left visible."""
    kinds = (graph.schema.relations[name] for name in {relation, *graph.schema.interactions})
    times = [graph.edges(kind.name).unmerged().time for kind in kinds if kind.timed and not kind.positions]
    known = [held[~np.isnan(held)] for held in times if held is not None]
    return max((float(held.max()) for held in known if len(held)), default=0.0)


def side_events(graph: Graph, side: Side) -> Edges:
    """Every event, from the node that it leaves. Each has its pair's weight, since a value selects edges."""
    events = _events(graph, side[0])
    return replace(events, source=events.target, target=events.source) if side[1] < 0 else events


@per_graph
def _events(graph: Graph, relation: str) -> Edges:
    edges = graph.edges(relation)
    events = edges.unmerged()
    if edges.weight is not None and events is not edges:
        events = replace(events, weight=edges.weight[np.searchsorted(edges.keys, events.keys)])
    return events.with_mirrors() if graph.schema.relations[relation].symmetric else events


def _labels(events: Edges, baskets: bool) -> Array:
    """What the events of one moment share: the time, or else the basket. NaN is none."""
    times = np.full(len(events), np.nan) if events.time is None else events.time
    return np.where(events.columns[BASKET] != "", events.columns[BASKET], times.astype(object)) if baskets else times


@dataclass(frozen=True, eq=False)
class Timeline:
    """The moments of every node of a type."""

    moments: Moments
    _labels: "pd.Index[Any]"
    _keys: "pd.Index[int]"

    def rows(self, nodes: Array, labels: Array) -> Array:
        """The moment of each node that has this time or basket, or -1."""
        return self._keys.get_indexer(pd.Index(pair_keys(nodes, self._labels.get_indexer(pd.Index(labels)))))


@per_graph
def _timeline(graph: Graph, sides: tuple[Side, ...], baskets: bool) -> Timeline:
    parts, relation = [side_events(graph, side) for side in sides], graph.schema.relations[sides[0][0]]
    nodes = np.concatenate([events.source for events in parts])
    codes, labels = pd.factorize(np.concatenate([_labels(events, baskets) for events in parts]))
    nodes, codes = nodes[codes >= 0], codes[codes >= 0]
    # Baskets have no order, so their numbers serve as times.
    events = Edges(nodes, np.zeros_like(nodes), time=codes.astype(np.float64) if baskets else labels[codes])
    size = graph.size(relation.target if sides[0][1] < 0 else relation.source)
    moments, index = Moments.of(Histories.ordered(size, events), 1), pd.Index(labels)
    numbers = moments.time.astype(np.int64) if baskets else index.get_indexer(pd.Index(moments.time))
    return Timeline(moments, index, pd.Index(pair_keys(moments.user, numbers)))


def timeline(graph: Graph, order: Order) -> Timeline:
    return _timeline(graph, order.sides, order.baskets)


def stop_size(graph: Graph, stop: Stop) -> int:
    return graph.size(stop.type) if stop.order is None else len(timeline(graph, stop.order).moments)


def stop_nodes(graph: Graph, stop: Stop) -> Array:
    """The node of each of a stop's rows."""
    return np.arange(graph.size(stop.type)) if stop.order is None else timeline(graph, stop.order).moments.user


def event_hop(graph: Graph, chain: Chain, at: int, levels: Levels | None, walk: bool) -> Sparse:
    """The events that step `at` may take, with their weights.

    A random walker chooses its next event only after arriving, so with `walk` a stop's row is the moment of arrival.
    """
    step, before, after = chain.steps[at], chain.stops[at], chain.stops[at + 1]
    events = side_events(graph, step.side)
    weights = np.ones(len(events))
    if step.recent:
        own = _timeline(graph, ((step.relation, abs(step.direction)),), False)
        moments = own.rows(events.target if step.direction < 0 else events.source, _labels(events, False))
        weights = np.r_[own.moments.recency(step.recent, now(graph, step.relation)), 0][moments]
    if levels is not None:
        assert events.weight is not None
        weights *= np.isin(graph.schema.relations[step.relation].level_of(events.weight), levels)
    kept = np.flatnonzero(weights)
    events = events.take(kept)
    rows, columns = (
        timeline(graph, stop.order).rows(nodes, _labels(events, stop.order.baskets)) if stop.order else nodes
        for stop, nodes in [(before, events.source), (after, events.target)]
    )
    placed = (rows >= 0) & (columns >= 0)
    shape = stop_size(graph, before), stop_size(graph, after)
    matrix = sp.csr_array((weights[kept][placed], (rows[placed], columns[placed])), shape=shape)
    if order := moves_on_leaving(before, walk):
        matrix = _following(graph, order, matrix)
    if order := moves_on_arriving(after, walk):
        matrix = _following(graph, order.reversed(), matrix.T.tocsr()).T.tocsr()
    return matrix


def moves_on_leaving(stop: Stop, walk: bool) -> Order | None:
    """The stop's order, if a walk goes from one moment to another in the step that leaves it."""
    return stop.order if stop.order and (stop.order.direction > 0 or (walk and stop.order.direction)) else None


def moves_on_arriving(stop: Stop, walk: bool) -> Order | None:
    return stop.order if stop.order and stop.order.direction < 0 and not walk else None


def _following(graph: Graph, order: Order, matrix: Sparse) -> Sparse:
    """For each moment, the sum of the rows of those that follow it in this order."""
    checkpoint()
    links = timeline(graph, order).moments.links(order.window)
    links = links if order.direction > 0 else links.T.tocsr()
    if (pairs := np.diff(matrix.indptr)[links.indices].sum(dtype=np.int64)) > MAX_FOLLOWING:
        raise InputError(
            f"This window holds {pairs:,} pairs of a moment and an event; the limit is {MAX_FOLLOWING:,}. Narrow it."
        )
    return links @ matrix
