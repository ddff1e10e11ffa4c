"""A data set's schema with its counts, as plain data."""

from typing import Any

from pathrec.graph_schema.graph import Graph
from pathrec.store.attached.graph import AttachedGraph
from pathrec.store.graph import StoredGraph


def describe(graph: Graph) -> dict[str, Any]:
    """For a data set in Neo4j, this also says under which labels and properties it is there."""
    schema = graph.schema.to_json()
    for kind in schema["node_types"]:
        kind["count"] = graph.size(kind["name"])
        if isinstance(graph, StoredGraph):
            nodes = graph.binding.nodes[kind["name"]]
            kind |= {"label": nodes.label, "id_property": nodes.id, "name_property": nodes.name}
    for relation in schema["relations"]:
        relation["count"] = graph.edge_count(relation["name"])
        if isinstance(graph, StoredGraph):
            edges = graph.binding.relations[relation["name"]]
            relation |= {"type": edges.type, "weight_property": edges.weight, "time_property": edges.time}
    return {
        "dataset": graph.name,
        "version": graph.version,
        "attached": isinstance(graph, AttachedGraph),
        **schema,
        "interactions": dict(graph.schema.interactions),
    }
