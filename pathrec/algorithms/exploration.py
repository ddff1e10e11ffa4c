"""Following many paths from a few nodes, one step at a time, without counting any path as a whole."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pathrec._deadline import checkpoint
from pathrec._types import Array, Sparse
from pathrec.algorithms.path_counts import PathCounts
from pathrec.graph_schema.path import Chain

# Paths are listed in an order in which neighbours begin alike, so few beginnings need keeping.
_KEPT = 64
_SAMPLE = 64  # a bit of a uint64 for each

Hops = tuple[Chain, ...]  # of one step each


def _follower(start: Callable[[str], Array], advance: Callable[[Chain, Array], Array]) -> Callable[[Hops], Array]:
    @functools.lru_cache(_KEPT)
    def follow(hops: Hops) -> Array:
        checkpoint()
        return advance(hops[-1], follow(hops[:-1]) if len(hops) > 1 else start(hops[0].source))

    return follow


class Pair(NamedTuple):
    instances: float
    pcrw: float
    lift: float  # the PCRW over its mean for all nodes of the source's type


def joiner(counts: PathCounts, source: int, target: int) -> Callable[[Chain], Pair]:
    """Measures two nodes along a listed chain between their types."""

    def start(node_type: str) -> Array:
        held = np.zeros((counts.graph.size(node_type), 3))
        held[source, :2], held[:, 2] = 1, 1 / len(held)
        return held

    def advance(step: Chain, held: Array) -> Array:
        leaving = held.copy()
        leaving[:, 1:] /= np.maximum(counts.count(step.whole(0)).sum(axis=1), 1)[:, None]
        return counts.count(step).T @ leaving

    follow = _follower(start, advance)

    def measure(chain: Chain) -> Pair:
        instances, chance, usual = sum((follow(hops)[target] for hops in chain.untied()), np.zeros(3))
        return Pair(instances, chance, chance / usual if chance else 0.0)

    return measure


class Estimate(NamedTuple):
    reached: float  # the mean share of the target's nodes that a node reaches
    edges: float  # that counting the two halves for all nodes follows
    counts: float  # that the two halves hold


def estimator(counts: PathCounts) -> Callable[[Chain], Estimate]:
    """Estimates from 64 evenly spread start nodes, all followed at once: each has a bit in every node's mark."""
    graph = counts.graph

    def start(node_type: str) -> Array:
        marks = np.zeros(graph.size(node_type), np.uint64)
        sample = np.linspace(0, len(marks) - 1, min(_SAMPLE, len(marks))).round().astype(np.intp)
        marks[graph.nodes(node_type).id_order[sample]] = np.uint64(1) << np.arange(len(sample), dtype=np.uint64)
        return marks

    follow = _follower(start, lambda step, marks: _gathered(counts.count(step.reversed()), marks))

    @functools.cache
    def half_cost(half: Chain) -> tuple[float, float]:
        if not half.steps:
            return 0.0, 0.0
        edges, held, first = np.zeros(len(half.steps)), 0.0, 0.0
        for hops in half.untied():
            for at, step in enumerate(hops):
                marks = follow(hops[:at]) if at else start(half.source)
                edges[at] += np.diff(counts.count(step).indptr).astype(np.int64) @ np.bitwise_count(marks)
            held += float(np.bitwise_count(follow(hops)).sum())
            first += counts.count(hops[0]).nnz
        # Degrees are skewed, so the sample is scaled by its share of the first step's edges, not of the nodes.
        return (edges.sum() * first / edges[0], held * first / edges[0]) if edges[0] else (first, first)

    def estimate(chain: Chain) -> Estimate:
        marks = functools.reduce(np.bitwise_or, map(follow, chain.untied()))
        pairs = min(_SAMPLE, graph.size(chain.source)) * len(marks)
        length = len(chain.steps)
        halves = {chain.part(0, (length + 1) // 2), chain.reversed().part(0, length // 2)}
        edges, held = map(sum, zip(*map(half_cost, halves), strict=True))
        return Estimate(float(np.bitwise_count(marks).sum()) / max(pairs, 1), edges, held)

    return estimate


def _gathered(arriving: Sparse, marks: Array) -> Array:
    """For each row, the marks of its columns together."""
    filled = np.flatnonzero(np.diff(arriving.indptr))
    gathered = np.zeros(arriving.shape[0], np.uint64)
    gathered[filled] = np.bitwise_or.reduceat(marks[arriving.indices], arriving.indptr[filled])
    return gathered
