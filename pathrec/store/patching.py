"""Applying a change to a graph in memory. Tables that it does not touch are shared with the old graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges, pair_keys
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.nodes import UNKNOWN, Nodes
from pathrec.graph_schema.schema import NodeType, Relation, Schema
from pathrec.store.changes import Change, NodeValues
from pathrec.store.reader import DTYPES
from pathrec.store.values import Pair, edge_arrays, edges_from, edges_of, merged


def patched(
    graph: MemoryGraph, numbers: Mapping[str, Array], change: Change, schema: Schema
) -> tuple[MemoryGraph, dict[str, Array]]:
    """The graph after the change, and its nodes' numbers. New nodes come last, by number, and have no features."""
    nodes, properties, after, kept = {}, {}, {}, {}
    for name, kind in schema.node_types.items():
        old = graph.node_tables.get(name) or Nodes(name, np.empty(0, object), np.empty(0, object))
        table = graph.property_tables.get(name, pd.DataFrame(index=range(len(old))))
        held = numbers.get(name, np.empty(0, np.int64))
        if name in change.erased:
            stay = kept[name] = ~np.isin(held, change.erased[name])
            old, held = Nodes(name, old.ids[stay], old.names[stay]), held[stay]
            table = table[stay].reset_index(drop=True)
        nodes[name], properties[name], after[name] = _with_nodes(kind, old, table, held, change.nodes.get(name, {}))
    result = MemoryGraph(graph.name, schema, nodes, edges := {}, properties, features := {})
    for name, relation in schema.relations.items():
        held_edges = graph.edge_tables.get(name, edges_from([], relation))
        held_edges = _without_nodes(held_edges, kept.get(relation.source), kept.get(relation.target))
        if pairs := change.pairs.get(name):
            source, target, known = pair_rows(result, relation, list(pairs))
            events = [held for held, has_ends in zip(pairs.values(), known, strict=True) if has_ends]
            new = merged(edges_from(events, relation, (source, target)), relation)
            held_edges = _with_pairs(held_edges, new, pair_keys(source, target), relation)
        edges[name] = held_edges
    for (name, label), feature in graph.feature_tables.items():
        if name not in kept:
            features[name, label] = _padded(feature, len(nodes[name]))
    return result, after


def pair_rows(graph: Graph, relation: Relation, pairs: list[Pair]) -> tuple[Array, Array, Array]:
    """The rows of the pairs whose ends the graph has, and which pairs those are."""
    source = graph.nodes(relation.source).rows(pair[0] for pair in pairs)
    target = graph.nodes(relation.target).rows(pair[1] for pair in pairs)
    known = (source != UNKNOWN) & (target != UNKNOWN)
    return source[known].astype(np.int32), target[known].astype(np.int32), known


def node_values_of(graph: Graph, node_type: str, ids: Any, numbers: Array | None = None) -> dict[str, NodeValues]:
    """Of those nodes that the graph has. Without `numbers`, a node's is its row."""
    nodes = graph.nodes(node_type)
    rows = nodes.rows(ids)
    rows = rows[rows != UNKNOWN]
    columns = {
        str(name): column.iloc[rows].to_numpy(object, na_value=None).tolist()
        for name, column in graph.properties(node_type).items()
    }
    lists = (held.tolist() for held in (nodes.ids[rows], rows if numbers is None else numbers[rows], nodes.names[rows]))
    return {
        id: NodeValues(number, name, dict(zip(columns, values, strict=True)))
        for id, number, name, *values in zip(*lists, *columns.values(), strict=True)
    }


def _with_nodes(
    kind: NodeType, nodes: Nodes, table: pd.DataFrame, numbers: Array, given: Mapping[str, NodeValues]
) -> tuple[Nodes, pd.DataFrame, Array]:
    if not given and list(table) == list(kind.properties):
        return nodes, table, numbers
    ids = np.array(sorted(given, key=lambda id: given[id].number), object)
    values, rows = [given[id] for id in ids], nodes.rows(ids)
    new = rows == UNKNOWN
    rows[new] = len(nodes) + np.arange(new.sum())
    names = np.r_[nodes.names, ids[new]]
    names[rows] = [node.name for node in values]
    if new.any() or (names[rows] != nodes.names[rows]).any():  # else its indexes are kept
        nodes = Nodes(kind.name, np.r_[nodes.ids, ids[new]], names)
    # Where each row's value is, among the old values and then the given ones.
    places = np.arange(len(nodes))
    places[rows] = len(table) + np.arange(len(rows))
    columns = {}
    for label, held in kind.properties.items():
        old = table[label] if label in table else pd.Series(None, table.index, DTYPES[held])
        fresh = pd.Series(pd.array([node.properties.get(label) for node in values], DTYPES[held]))
        columns[label] = pd.concat([old, fresh]).array.take(places)
    added = np.array([node.number for node in values], np.int64)[new]
    return nodes, pd.DataFrame(columns, index=range(len(nodes))), np.r_[numbers, added]


def _without_nodes(edges: Edges, sources: Array | None, targets: Array | None) -> Edges:
    """`sources` and `targets` mark the nodes that stay, unless all do."""
    if sources is None and targets is None:
        return edges
    source, target = (
        end if stay is None else np.where(stay, np.cumsum(stay) - 1, UNKNOWN).astype(np.int32)[end]
        for end, stay in ((edges.source, sources), (edges.target, targets))
    )
    rows = replace(edges, source=source, target=target, events=None).take((source != UNKNOWN) & (target != UNKNOWN))
    events = None if edges.events is None else _without_nodes(edges.events, sources, targets)
    return replace(rows, events=events or None)


def _with_pairs(old: Edges, new: Edges, touched: Array, relation: Relation) -> Edges:
    """Both are in order of their pairs. All of `old`'s rows for the `touched` pairs go."""
    keys = old.keys
    starts, stops = (np.searchsorted(keys, touched, side) for side in ("left", "right"))
    sizes = stops - starts
    going = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
    order = np.insert(np.arange(len(old)), np.searchsorted(keys, new.keys), len(old) + np.arange(len(new)))
    order = order[~np.isin(order, going, kind="table")]
    sides = ([side.source, side.target, *edge_arrays(side, relation).values()] for side in (old, new))
    source, target, *values = (np.concatenate(both)[order] for both in zip(*sides, strict=True))
    rows, nothing = edges_of(source, target, values, relation), edges_from([], relation)
    if not relation.has_events or not (old.events or new.events):
        return rows
    return replace(rows, events=_with_pairs(old.events or nothing, new.events or nothing, touched, relation) or None)


def _padded(feature: Array | Sparse, size: int) -> Array | Sparse:
    added = size - feature.shape[0]
    if not added:
        return feature
    if isinstance(feature, np.ndarray):
        return np.pad(feature, ((0, added), (0, 0)))
    return sp.csr_array((feature.data, feature.indices, np.pad(feature.indptr, (0, added), "edge")), (size, size))
