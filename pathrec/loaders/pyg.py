"""A graph as PyTorch Geometric's `HeteroData`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.evaluation.splits import part_numbers
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph


def to_pyg(graph: Graph, held_out: Mapping[str, Edges]) -> Any:
    """`held_out` has the main relation's "val" and "test" pairs, if the graph is what a split leaves for training."""
    try:
        import torch
        from torch_geometric.data import HeteroData
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"This needs PyTorch Geometric, and a torch that it supports ({error}): pip install torch_geometric"
        ) from None

    def tensor(values: Array) -> Any:
        return torch.from_numpy(np.array(values))

    def index(edges: Edges) -> Any:
        return tensor(np.stack([edges.source, edges.target]).astype(np.int64))

    data = HeteroData()
    for name, node_type in graph.schema.node_types.items():
        nodes, store = graph.nodes(name), data[name]
        store.num_nodes, store.node_id, store.node_name = len(nodes), nodes.ids.tolist(), nodes.names.tolist()
        for key, kind in node_type.properties.items():
            column = graph.properties(name)[key]
            store[key] = column.fillna("").tolist() if kind == "str" else tensor(column.astype(float).to_numpy())
        for key in node_type.features:
            if isinstance(feature := graph.feature(name, key), np.ndarray):
                store[key] = tensor(feature)
            else:
                links, neighbours = feature.tocoo(), data[name, f"similar_{key}", name]
                neighbours.edge_index, neighbours.edge_weight = index(Edges(links.row, links.col)), tensor(links.data)
        if vectors := [store[key] for key, feature in node_type.features.items() if feature.kind == "vectors"]:
            store.x = torch.cat(vectors, dim=1)
    for name, relation in graph.schema.relations.items():
        edges, store = graph.edges(name), data[relation.source, name, relation.target]
        edges = edges.with_mirrors() if relation.symmetric else edges
        store.edge_index = index(edges)
        if edges.weight is not None:
            store.edge_weight = tensor(edges.weight).float()
        if edges.time is not None:
            store.time = tensor(edges.time)
        if "split" in edges.columns and not held_out:
            parts = part_numbers(edges.columns["split"])
            store.train_mask, store.val_mask, store.test_mask = (tensor(parts == number) for number in range(3))
    main = graph.schema.main
    for part, edges in held_out.items():
        # A split's own files may name nodes that the graph lacks.
        edges = edges.take((edges.source < graph.size(main.source)) & (edges.target < graph.size(main.target)))
        store = data[main.source, main.name, main.target]
        store[f"{part}_label_index"] = index(edges)
        if edges.weight is not None:
            store[f"{part}_label"] = tensor(edges.weight).float()
    return data
