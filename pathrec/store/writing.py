"""Creating nodes and edges in batches."""

from collections.abc import Iterator

import numpy as np

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import Relation
from pathrec.store.connection import Run
from pathrec.store.quoting import quote
from pathrec.store.values import Columns, as_parameters, edge_values

EDGE_BATCH = 50_000
_NODE_BATCH = 20_000
_BATCH_FLOATS = 4_000_000


def node_batches(graph: Graph, node_type: str) -> Iterator[slice]:
    width = sum(feature.width for feature in graph.schema.node_types[node_type].features.values())
    step = max(1, min(_NODE_BATCH, _BATCH_FLOATS // max(1, width)))
    return (slice(start, start + step) for start in range(0, graph.size(node_type), step))


def create_nodes(run: Run, labels: list[str], columns: Columns) -> list[str]:
    """Create a node for each row, and return their element ids."""
    properties, parameters = as_parameters(columns)
    [(created,)] = run(
        f"UNWIND range(0, size($p0) - 1) AS i CREATE (n:{':'.join(map(quote, labels))} {properties}) "
        "RETURN collect(elementId(n))",
        **parameters,
    )
    return created


def create_edges(run: Run, relation: Relation, edges: Edges, which: Array, ends: tuple[Array, Array]) -> None:
    """Create the edges at some positions. `ends` has the element id of each source row and each target row."""
    # Each node is looked up once for the batch, and the edges point into those two lists.
    sources, source_at = np.unique(edges.source[which], return_inverse=True)
    targets, target_at = np.unique(edges.target[which], return_inverse=True)
    properties, parameters = as_parameters(edge_values(edges, relation, which))
    run(
        "CALL () { UNWIND $sources AS id MATCH (n) WHERE elementId(n) = id RETURN collect(n) AS sources } "
        "CALL () { UNWIND $targets AS id MATCH (n) WHERE elementId(n) = id RETURN collect(n) AS targets } "
        "UNWIND range(0, size($source_at) - 1) AS i "
        "WITH i, sources[$source_at[i]] AS a, targets[$target_at[i]] AS b "
        f"CREATE (a)-[:{quote(relation.name)} {properties}]->(b)",
        sources=ends[0][sources].tolist(),
        targets=ends[1][targets].tolist(),
        source_at=source_at.tolist(),
        target_at=target_at.tolist(),
        **parameters,
    )


def edge_batches(positions: Array) -> list[Array]:
    return [positions[start : start + EDGE_BATCH] for start in range(0, len(positions), EDGE_BATCH)]
