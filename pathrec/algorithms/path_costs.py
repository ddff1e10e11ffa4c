"""What counting a path would cost, found before any counting and at a small share of that cost."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pathrec._deadline import checkpoint
from pathrec._types import Array
from pathrec.algorithms.events import side_events, stop_nodes, stop_size
from pathrec.algorithms.frontiers import MAX_EDGES, Follower, PathLimitError, Tally, too_large
from pathrec.algorithms.hops import hop_matrix, whole_degrees
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain
from pathrec.graph_schema.timing import Side, Window

# A half path with more counts than this (12 bytes each, and a few copies in use) is refused.
MAX_COUNTS = 150_000_000
_SAMPLE = 32
_SAMPLE_EDGES = 30_000_000


class Bounds(NamedTuple):
    """For each start node, upper bounds on the edges that counting looks at, and on the counts that it gives."""

    edges: Array
    counts: Array


def upper_bounds(graph: Graph, chain: Chain) -> Bounds:
    """A node reaches no more than its neighbours do together, nor more than there is: a few products with vectors."""
    reached = _reacher(graph, chain)
    edges = np.zeros(stop_size(graph, chain.stops[0]))
    for at in range(len(chain.steps)):
        whole = chain.whole(at)
        degrees = np.diff(hop_matrix(graph, whole, 0).indptr) if whole.timed else whole_degrees(graph, whole)
        edges += reached(at, degrees.astype(np.float64))
    return Bounds(edges, reached(len(chain.steps), np.ones(stop_size(graph, chain.stops[-1]))))


def events_read(graph: Graph, chain: Chain) -> Array:
    """For each start row, about how many events a database reads: it lists a node's events anew at every visit."""

    def degrees(node_type: str, *sides: Side) -> Array:
        return np.sum([np.bincount(side_events(graph, side).source, None, graph.size(node_type)) for side in sides], 0)

    def passes(events: Array, window: Window | None) -> Array:
        """Over a node's events: one, and one more for each moment in a window."""
        return events * (1.0 + (0 if window is None else np.minimum(events, window.moments or np.inf)))

    reached, read = _reacher(graph, chain), np.zeros(stop_size(graph, chain.stops[0]))
    for at, step in enumerate(chain.steps):
        before, after = chain.stops[at : at + 2]
        counted = step.recent if step.recent and step.recent.counts_moments else None
        moving = before.order.window if before.order and before.order.direction else counted
        here = passes(degrees(before.type, *(before.order.sides if before.order else [step.side])), moving)
        there = np.zeros(graph.size(after.type))
        if after.order and after.order.direction < 0:
            there += degrees(after.type, *after.order.sides)
        if counted and step.direction < 0:
            there += degrees(after.type, step.reversed().side)
        events = side_events(graph, step.side)
        here += np.bincount(events.source, there[events.target], len(here))
        read += reached(at, here[stop_nodes(graph, before)])
    return read


def _reacher(graph: Graph, chain: Chain) -> Callable[[int, Array], Array]:
    hops = [hop_matrix(graph, chain, at) for at in range(len(chain.steps))]
    for hop in hops:
        hop.data[:] = 1

    def reached(stop: int, values: Array) -> Array:
        """The sum of `values` over the nodes reached at a stop, once for each choice of the levels before it."""
        checkpoint()
        most = values.sum() * len(chain.together([at for at in chain.tied if at < stop]))
        for hop in reversed(hops[:stop]):
            values = np.minimum(hop @ values, most)
        return values

    return reached


def sampled_totals(bounds: Array, measure: Callable[[int], Array], enough: Callable[[], bool] = lambda: False) -> Array:
    """Estimates the sums of `measure(row)` over all rows. `bounds` has a column of upper bounds for each sum.

    Rows are drawn in proportion to their bounds (importance sampling), so a few heavy ones are not missed.
    """
    totals = bounds.sum(axis=0)
    if not totals.any():
        return totals
    chances = bounds @ (1 / np.maximum(totals, 1))
    chances /= chances.sum()
    places = (np.random.default_rng(0).permutation(_SAMPLE) + 0.5) / _SAMPLE
    measured: dict[int, Array] = {}
    draws = []
    for row in np.searchsorted(np.cumsum(chances), places).tolist():
        checkpoint()
        if row not in measured:
            measured[row] = measure(row)
        draws.append(measured[row] / chances[row])
        if enough():
            break
    return np.minimum(np.mean(draws, axis=0), totals)


def estimated(graph: Graph, chain: Chain, bounds: Bounds, rows: Array) -> tuple[float, float]:
    """The edges and counts of these start nodes together: their bounds, or where those pass a limit, a sample."""
    most = np.column_stack(bounds)[rows]
    if (most.sum(axis=0) <= (MAX_EDGES, MAX_COUNTS)).all():
        return tuple(most.sum(axis=0))
    follower = Follower(graph, chain)
    spent: list[Tally] = []
    # Without tied levels, one node follows each step's edges once at most, so it is always measured.
    budget = _SAMPLE_EDGES + 2 * sum(graph.edge_count(step.relation) for step in chain.steps)

    def measure(place: int) -> Array:
        spent.append(tally := Tally(budget))
        try:
            counts = sum(end.walks.nnz for end in follower.ends(rows[place : place + 1], tally))
        except PathLimitError:
            return most[place]
        return np.array([tally.edges, counts])

    return tuple(sampled_totals(most, measure, lambda: sum(tally.edges for tally in spent) > budget))


def check_edges(graph: Graph, chain: Chain, edges: float, most: float, what: str) -> None:
    if edges > most:
        raise too_large(graph, chain, f"follow about {edges:,.0f} edges; the limit is {most:,.0f}", what)


def check_counts(graph: Graph, chain: Chain, counts: float, what: str, about: str = "about") -> None:
    if counts > MAX_COUNTS:
        problem = f"hold {about} {counts:,.0f} counts ({counts * 12 / 2**30:.1f} GB); the limit is {MAX_COUNTS:,}"
        raise too_large(graph, chain, problem, what)
