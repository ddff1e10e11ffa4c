"""A data set's checksum. It is a sum over the nodes and edges, so that a change need read only what it touches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array
from pathrec.graph_schema.edges import Edges, blocks
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import Relation

Checksum = list[int]  # of the content, and of the nodes' keys


def checksum(graph: Graph, keys: Mapping[str, Array], crcs: Mapping[tuple[str, str], Any]) -> Checksum:
    """`crcs` stand for the features. A missing value adds nothing, so a new property changes only its nodes."""
    content, numbering, hashed = 0, 0, {}
    for name, kind in graph.schema.node_types.items():
        nodes = graph.nodes(name)
        ids = hashed[name] = hashed_ids(name, nodes.ids)
        columns = {str(key): held.to_numpy(object, na_value=None) for key, held in graph.properties(name).items()}
        values, numbers = node_checksum(ids, keys[name].tolist(), nodes.names, columns)
        content, numbering = content + values, numbering + numbers
        for label in kind.features:
            packed = np.array(crcs[name, label], np.uint64)
            content += _sum(_chained(ids, _text([label]), packed)[packed != 0])
    for name, relation in graph.schema.relations.items():
        content += edge_checksum(relation, graph.edges(name), hashed[relation.source], hashed[relation.target])[0]
    return [content % 2**64, numbering % 2**64]


def hashed_ids(node_type: str, ids: Iterable[str]) -> Array:
    return _chained(_text([node_type]), _text(ids))


def node_checksum(ids: Array, keys: Sequence[Any], names: Iterable[str], columns: Mapping[str, Array]) -> Checksum:
    """Of the nodes with these `hashed_ids`, without their features. None is a missing value."""
    content = _sum(_chained(ids, _text(names)))
    for label, column in columns.items():
        given = pd.notna(column)
        content += _sum(_chained(ids[given], _text([label]), _text(column[given])))
    return [content, _sum(_chained(ids, _text(keys)))]


def edge_checksum(relation: Relation, edges: Edges, sources: Array, targets: Array) -> Checksum:
    """`sources` and `targets` are the `hashed_ids` of the two ends' rows."""
    content = _edge_sum(relation.name, edges, sources, targets)
    if relation.has_events and edges.events is not None:
        content += _edge_sum(f"{relation.name}\0events", edges.events, sources, targets)
    return [content, 0]


def moved(whole: Checksum, before: Checksum, after: Checksum) -> Checksum:
    """The checksum of the whole, once a part of it has changed."""
    return [(total - old + new) % 2**64 for total, old, new in zip(whole, before, after, strict=True)]


def _edge_sum(name: str, edges: Edges, sources: Array, targets: Array) -> int:
    rows = replace(edges, events=None)
    return sum(_block_sum(name, rows.take(block), sources, targets) for block in blocks(len(rows)))


def _block_sum(name: str, edges: Edges, sources: Array, targets: Array) -> int:
    # One bit pattern for every NaN, and one for both zeros.
    numbers = [np.where(np.isnan(held), np.nan, held + 0.0) for held in (edges.weight, edges.time) if held is not None]
    # The hashes are the same either way. Finding the distinct values first pays only among many.
    texts = [
        pd.util.hash_array(edges.columns[label], categorize=len(edges) > 10_000) for label in sorted(edges.columns)
    ]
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
