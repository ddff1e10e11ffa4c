"""A checksum of a data set that is a sum over its nodes and edges, so that a change need read only what it touches."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph

Checksum = list[int]  # of the content, and of the nodes' keys


def checksum(graph: Graph, keys: Mapping[str, Array], crcs: Mapping[tuple[str, str], list[int]]) -> Checksum:
    """`crcs` stand for the features. A missing value adds nothing, so a new property changes only its nodes."""
    content, numbering, hashed = 0, 0, {}
    for name, kind in graph.schema.node_types.items():
        nodes = graph.nodes(name)
        ids = hashed[name] = _chained(_text([name]), _text(nodes.ids))
        content += _sum(_chained(ids, _text(nodes.names)))
        numbering += _sum(_chained(ids, _text(keys[name].tolist())))
        for label, column in graph.properties(name).items():
            given = column.notna().to_numpy()
            content += _sum(_chained(ids[given], _text([label]), _text(column[given].tolist())))
        for label in kind.features:
            packed = np.array(crcs[name, label], np.uint64)
            content += _sum(_chained(ids, _text([label]), packed)[packed != 0])
    for name, relation in graph.schema.relations.items():
        edges, ends = graph.edges(name), (hashed[relation.source], hashed[relation.target])
        content += _edge_sum(name, edges, *ends)
        if relation.has_events and edges.events is not None:
            content += _edge_sum(f"{name}\0events", edges.events, *ends)
    return [content % 2**64, numbering % 2**64]


def moved(whole: Checksum, before: Checksum, after: Checksum) -> Checksum:
    """The checksum of the whole, once a part of it has changed."""
    return [(total - old + new) % 2**64 for total, old, new in zip(whole, before, after, strict=True)]


def _edge_sum(name: str, edges: Edges, sources: Array, targets: Array) -> int:
    # One bit pattern for every NaN, and one for both zeros.
    numbers = [np.where(np.isnan(held), np.nan, held + 0.0) for held in (edges.weight, edges.time) if held is not None]
    texts = [pd.util.hash_array(edges.columns[label]) for label in sorted(edges.columns)]
    values = [*(held.view(np.uint64) for held in numbers), *texts]
    return _sum(_chained(_text([name]), sources[edges.source], targets[edges.target], *values))


def _text(values: Iterable[Any]) -> Array:
    return pd.util.hash_array(np.fromiter(map(str, values), object), categorize=False)


def _chained(first: Array, *rest: Array) -> Array:
    for hashes in rest:
        first = pd.util.hash_array(pd.util.hash_array(first) + hashes)
    return first


def _sum(hashes: Array) -> int:
    return int(hashes.sum(dtype=np.uint64))
