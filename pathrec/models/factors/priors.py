"""The kinds of attribute from which the factor model expects a user's or an item's vector."""

import numpy as np

from pathrec._types import Sparse
from pathrec.graph_schema.schema import Schema
from pathrec.graph_schema.spelling import steps_from
from pathrec.models import graph_features
from pathrec.models.training import Training

_BANDS_PER_E = 1.5


def described(data: Training, node_type: str) -> dict[str, Sparse]:
    found = {name: kind.matrix() for name, kind in graph_features.described(data, node_type).items()}
    return {name: graph_features.unit_rows(matrix) for name, matrix in found.items() if matrix.nnz}


def described_type(schema: Schema, node_type: str, name: str) -> str | None:
    """The type of the nodes that are the columns of `described`'s matrix of this name, if they are nodes."""
    types = {graph_features.step_name(node_type, step, other): other for step, other in steps_from(schema, node_type)}
    return node_type if name.startswith("feature ") else types.get(name)


def implied(data: Training, node_type: str) -> list[Sparse]:
    """What a node chose, or who chose it, whatever the ratings; and how many edges it has in each relation."""
    graph, found = data.graph, []
    for step, _ in steps_from(graph.schema, node_type):
        edges = graph_features.along(graph, step)
        if step.relation in graph.schema.interactions:
            found.append(graph_features.unit_rows(edges))
        bands = np.round(_BANDS_PER_E * np.log1p(np.diff(edges.indptr))).astype(int)
        found.append(graph_features.marks(bands, bands.max(initial=0) + 1))
    return found
