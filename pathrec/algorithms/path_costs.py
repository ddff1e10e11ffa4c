"""What counting a path would cost, found before any counting and at a small share of that cost."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pathrec._deadline import checkpoint
from pathrec._types import Array
from pathrec.algorithms.hops import MAX_EDGES, Follower, PathLimitError, Tally, hop_matrix, too_large, whole_degrees
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain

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
    hops = [hop_matrix(graph, chain, at) for at in range(len(chain.steps))]

    def reached(stop: int, values: Array) -> Array:
        """The sum of `values` over the nodes reached at a stop, once for each choice of the levels before it."""
        checkpoint()
        most = values.sum() * len(chain.together([at for at in chain.tied if at < stop]))
        for hop in reversed(hops[:stop]):
            values = np.minimum(hop @ values, most)
        return values

    edges = np.zeros(graph.size(chain.source))
    for at, step in enumerate(chain.steps):
        edges += reached(at, whole_degrees(graph, step))
    return Bounds(edges, reached(len(hops), np.ones(graph.size(chain.target))))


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
