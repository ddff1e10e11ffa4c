"""A graph for networkx."""

import networkx as nx
import pandas as pd

from pathrec.graph_schema.graph import Graph

Node = tuple[str, str]  # type and id


def to_networkx(graph: Graph) -> "nx.MultiDiGraph[Node]":
    result: nx.MultiDiGraph[Node] = nx.MultiDiGraph(name=graph.name)
    keys = {name: [(name, id) for id in graph.nodes(name).ids] for name in graph.schema.node_types}
    for name, nodes in keys.items():
        table = graph.properties(name)
        records = table.to_dict("records") if len(table.columns) else [{}] * len(nodes)
        for node, title, record in zip(nodes, graph.nodes(name).names, records, strict=True):
            present = {key: value for key, value in record.items() if pd.notna(value)}
            result.add_nodes_from([(node, {"type": name, "name": title, **present})])
    for name, relation in graph.schema.relations.items():
        edges = graph.edges(name)
        arrays = {**edges.columns, "weight": edges.weight, "time": edges.time}
        values = {key: array.tolist() for key, array in arrays.items() if array is not None}
        for at, (source, target) in enumerate(zip(edges.source.tolist(), edges.target.tolist(), strict=True)):
            ends = keys[relation.source][source], keys[relation.target][target]
            data = {key: column[at] for key, column in values.items()}
            both = [ends, ends[::-1]] if relation.symmetric else [ends]
            result.add_edges_from((one, other, name, data) for one, other in both)
    return result
