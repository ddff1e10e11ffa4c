"""Nodes and edges as lists of Neo4j property values, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges, pair_keys
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import Relation
from pathrec.store.cypher import quote
from pathrec.store.layout import NodeBinding, edge_properties, events_property, feature_property

Columns = dict[str, list[Any]]
Pair = tuple[str, str]  # the ids of an edge's ends
Events = list[list[Any]]  # of one pair: each one's values, in the order of `edge_properties`
NEIGHBOUR = np.dtype([("key", "<i4"), ("weight", "<f4")])


def node_values(graph: Graph, node_type: str, binding: NodeBinding, keys: Array, rows: slice) -> Columns:
    """The stored properties of some rows. `keys` has the key of every row."""
    nodes = graph.nodes(node_type)
    columns = {
        binding.key: keys[rows].tolist(),
        binding.id: nodes.ids[rows].tolist(),
        "name": nodes.names[rows].tolist(),
    }
    for name in graph.schema.node_types[node_type].properties:
        columns[binding.properties[name]] = (
            graph.properties(node_type)[name].iloc[rows].to_numpy(object, na_value=None).tolist()
        )
    for name in graph.schema.node_types[node_type].features:
        columns[feature_property(name)] = _packed(graph.feature(node_type, name)[rows], keys)
    return columns


def _packed(feature: Array | Sparse, keys: Array) -> list[bytes | None]:
    # Bytes are written four times as fast as lists of floats, and take half the space.
    if not sp.issparse(feature):
        return [vector.astype("<f4").tobytes() if vector.any() else None for vector in feature]
    graph: Sparse = feature
    pairs = np.empty(graph.nnz, NEIGHBOUR)
    pairs["key"], pairs["weight"] = keys[graph.indices], graph.data
    return [row.tobytes() or None for row in np.split(pairs, graph.indptr[1:-1])]


def edge_arrays(edges: Edges, relation: Relation) -> dict[str, Array]:
    """The edges' values, by the property that stores them."""
    held = [edges.weight] if relation.weight else []
    held += [edges.time] if relation.timed else []
    held += [edges.columns[name] for name in relation.columns]
    return dict(zip(edge_properties(relation), held, strict=True))  # type: ignore[arg-type]


def edges_of(source: Array, target: Array, values: Sequence[Any], relation: Relation) -> Edges:
    """The reverse of `edge_arrays`, from the values in the same order."""
    rest = iter(values)
    return Edges(
        np.asarray(source, np.int32),
        np.asarray(target, np.int32),
        np.asarray(next(rest), np.float64) if relation.weight else None,
        np.asarray(next(rest), np.float64) if relation.timed else None,
        {name: np.asarray(next(rest), object) for name in relation.columns},
    )


def edges_from(events: Sequence[Events], relation: Relation, ends: tuple[Array, Array] | None = None) -> Edges:
    """A row for each event of some pairs, which join `ends`. Without those, both ends are the pair's place."""
    places = np.repeat(np.arange(len(events)), np.array(list(map(len, events)), np.intp))
    values = list(zip(*chain.from_iterable(events), strict=True)) or [()] * len(edge_properties(relation))
    source, target = (places, places) if ends is None else (ends[0][places], ends[1][places])
    return edges_of(source, target, values, relation)


def events_of(edges: Edges, relation: Relation, source: Array, target: Array) -> list[Events]:
    """The reverse of `edges_from`: the events of some pairs, and none for a pair that is no edge."""
    keys = pair_keys(source, target)
    rows = edges.take(np.isin(edges.keys, keys)).unmerged()
    found: dict[int, Events] = {}
    for key, *values in zip(*(a.tolist() for a in (rows.keys, *edge_arrays(rows, relation).values())), strict=True):
        found.setdefault(key, []).append(values)
    return [found.get(key, []) for key in keys.tolist()]


def merged(events: Edges, relation: Relation) -> Edges:
    """Stored events as edges. They hold counts already."""
    return events.merged("sum" if relation.repeats == "count" else relation.repeats)


def edge_values(edges: Edges, relation: Relation, which: Array) -> Columns:
    """The stored properties of the edges at some positions."""
    columns = {
        stored: np.where(pd.isna(values[which]), None, values[which]).tolist()  # type: ignore[call-overload]
        for stored, values in edge_arrays(edges, relation).items()
    }
    if edges.time is not None:  # a time that was kept empty stays NaN, since a missing one is an edit
        columns[edge_properties(relation)[bool(relation.weight)]] = edges.time[which].tolist()
    if edges.events is not None:
        keys = replace(edges, events=None).take(which).keys
        spans = [np.searchsorted(edges.events.keys, keys, side).tolist() for side in ("left", "right")]
        for stored, values in edge_arrays(edges.events, relation).items():
            columns[events_property(stored)] = [
                values[start:stop].tolist() if stop > start else None for start, stop in zip(*spans, strict=True)
            ]
    return columns


def as_parameters(columns: Mapping[str, list[Any]]) -> tuple[str, dict[str, list[Any]]]:
    """A Cypher map of row `i`'s properties, and the parameters that it reads."""
    entries = ", ".join(f"{quote(name)}: $p{at}[i]" for at, name in enumerate(columns))
    return f"{{{entries}}}", {f"p{at}": values for at, values in enumerate(columns.values())}
