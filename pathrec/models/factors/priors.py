"""The kinds of attribute from which the factor model expects a user's or an item's vector."""

import numpy as np

from pathrec._types import Sparse
from pathrec.graph_schema.spelling import spelled_step, steps_from
from pathrec.models.attributes import along, by_feature, by_value, marks, unit_rows
from pathrec.models.training import Training

_BANDS_PER_E = 1.5


def described(data: Training, node_type: str) -> dict[str, Sparse]:
    """By name: the nodes' neighbours in each relation but the interactions, their properties and their features."""
    graph, found = data.graph, {}
    for step, other in steps_from(graph.schema, node_type):
        if step.relation not in graph.schema.interactions:
            found[f"{node_type}{spelled_step(step)}{other}"] = along(graph, step)
    for name, column in graph.properties(node_type).items():
        found[f"{node_type}.{name}"] = by_value(column)
    for name in graph.schema.node_types[node_type].features:
        found[f"{node_type} {name}"] = by_feature(graph, node_type, name, data.options.blocks)
    return {name: unit_rows(matrix) for name, matrix in found.items() if matrix.nnz}


def implied(data: Training, node_type: str) -> list[Sparse]:
    """What a node chose, or who chose it, whatever the ratings; and how many edges it has in each relation."""
    graph, found = data.graph, []
    for step, _ in steps_from(graph.schema, node_type):
        edges = along(graph, step)
        if step.relation in graph.schema.interactions:
            found.append(unit_rows(edges))
        bands = np.round(_BANDS_PER_E * np.log1p(np.diff(edges.indptr))).astype(int)
        found.append(marks(bands, bands.max(initial=0) + 1))
    return found
