"""A path's steps as sparse matrices."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.algorithms.events import event_hop, stop_nodes, stop_size
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain, Levels, MetaPath, Stop

# A step between two tied ones is copied for each level that a walk must remember.
MAX_STEP_SIZE = 200_000_000
# Scoring holds a number for each copy of each node, for hundreds of users at a time.
MAX_POSITIONS, _FEW_COPIES = 500_000, 32


def passing(graph: Graph, stop: Stop) -> Array:
    """1 for each of the stop's rows that meets its condition, else 0."""
    nodes = stop_nodes(graph, stop)
    if stop.where is None:
        return np.ones(len(nodes))
    return stop.where.mask(graph.properties(stop.type)).astype(np.float64)[nodes]


def hop_matrix(graph: Graph, chain: Chain, at: int, levels: Levels | None = None, walk: bool = False) -> Sparse:
    """A 1 for each edge that step `at` may take, or else its `event_hop`. `levels` narrows the step's own."""
    step, before, after = chain.steps[at], chain.stops[at], chain.stops[at + 1]
    levels = step.levels if levels is None else levels
    if chain.sees_events(at):
        matrix = event_hop(graph, chain, at, levels, walk)
    else:
        keep = None
        if levels is not None:
            weights = graph.edges(step.relation).weight
            assert weights is not None
            keep = np.isin(graph.schema.relations[step.relation].level_of(weights), levels)
        matrix = graph.adjacency(step.relation, keep).astype(np.float64)
        matrix = matrix.T.tocsr() if step.direction < 0 else matrix
    if before.where or after.where:
        matrix = sp.diags_array(passing(graph, before)) @ matrix @ sp.diags_array(passing(graph, after))
    return matrix


def whole_degrees(graph: Graph, whole: Chain) -> Array:
    """The edges by which a `Chain.whole` leaves each row, or the weight of the events."""
    if whole.timed:
        return hop_matrix(graph, whole, 0, walk=True).sum(axis=1)
    return graph.adjacency(whole.steps[0].relation).sum(axis=0 if whole.steps[0].direction < 0 else 1)


def leaving_share(graph: Graph, whole: Chain) -> Array:
    """The chance that a walker takes any one of those edges."""
    degrees = whole_degrees(graph, whole)
    return 1 / np.where(degrees > 0, degrees, 1)


def path_steps(graph: Graph, path: MetaPath) -> list[Sparse]:
    """A matrix for each step, whose product counts the path's instances.

    Between tied steps a walk remembers which levels it may still take. Each such memory has its own copy of
    the nodes, so position p at a stop stands for the node `p % size`.
    """
    chain = path.chain
    plans = list(_moves(chain))
    sizes = [stop_size(graph, stop) for stop in chain.stops]
    copied = 0
    for number, (_, (memories, _)) in enumerate(plans):
        edges = hop_matrix(graph, chain, number).nnz if memories > 1 else 0
        copied += (memories - 1) * (edges + sizes[number] + sizes[number + 1])
        if copied > MAX_STEP_SIZE or memories * sizes[number] > max(MAX_POSITIONS, _FEW_COPIES * max(sizes)):
            raise InputError(
                f"Walking along {path} would copy step {number + 1} for {memories:,} combinations of "
                "levels, which is too large. Tie fewer steps, or give the relation fewer bins."
            )
    steps = []
    for number, (moves, shape) in enumerate(plans):
        parts = []
        for levels, places in moves.items():
            marks = sp.coo_array((np.ones(len(places)), tuple(zip(*places, strict=True))), shape=shape)
            parts.append(sp.kron(marks, hop_matrix(graph, chain, number, levels), format="csr"))
        steps.append(sum(parts[1:], parts[0]))
        steps[-1].eliminate_zeros()
    return steps


def _moves(chain: Chain) -> Iterator[tuple[dict[Levels | None, list[tuple[int, int]]], tuple[int, int]]]:
    """For each step: the pairs of memories that its levels join, and how many memories there are before and after."""
    memories: list[tuple[Levels, ...]] = [chain.allowed]
    for number in range(len(chain.steps)):
        if number not in chain.tied:
            yield {None: [(at, at) for at in range(len(memories))]}, (len(memories), len(memories))
            continue
        levels_of = defaultdict(list)
        for at, memory in enumerate(memories):
            for level, group in itertools.groupby(memory, key=lambda levels: levels[0]):
                levels_of[at, tuple(levels[1:] for levels in group)].append(level)
        following = {after: place for place, after in enumerate(sorted({after for _, after in levels_of}))}
        moves: dict[Levels | None, list[tuple[int, int]]] = defaultdict(list)
        for (at, after), levels in levels_of.items():
            moves[tuple(levels)].append((at, following[after]))
        yield moves, (len(memories), len(following))
        memories = list(following)
