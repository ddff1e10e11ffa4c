"""One step of a path as a sparse matrix."""

import numpy as np
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.path import Chain, Levels, Step, Stop


def passing(graph: Graph, stop: Stop) -> Array:
    """1 for each node that meets the stop's condition, else 0."""
    if stop.where is None:
        return np.ones(graph.size(stop.type))
    return stop.where.mask(graph.properties(stop.type)).astype(np.float64)


def hop_matrix(graph: Graph, chain: Chain, at: int, levels: Levels | None = None) -> Sparse:
    """A 1 for each edge that step `at` may take. `levels` narrows the step's own."""
    step, before, after = chain.steps[at], chain.stops[at], chain.stops[at + 1]
    levels = step.levels if levels is None else levels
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


def whole_degrees(graph: Graph, step: Step) -> Array:
    """The edges by which the step's relation leaves each node, at any level."""
    return graph.adjacency(step.relation).sum(axis=0 if step.direction < 0 else 1)


def leaving_share(graph: Graph, step: Step) -> Array:
    """The chance that a walker takes any one edge of the step."""
    return 1 / np.maximum(whole_degrees(graph, step), 1)
