"""Reading a graph's nodes, edges and features out of Neo4j, as lists rather than a record for each."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._types import Array, Sparse
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.nodes import UNKNOWN, as_id
from pathrec.graph_schema.schema import Feature, PropertyType, Relation
from pathrec.store.binding import Binding, NodeBinding
from pathrec.store.connection import Connection
from pathrec.store.layout import edge_properties, events_property, feature_property, node_pattern
from pathrec.store.quoting import quote
from pathrec.store.values import NEIGHBOUR, edges_of

RowsOf = Callable[[str, Any], Array]  # from a node type and keys to rows
_PROPERTY_KINDS = {
    "int": ("toIntegerOrNull", "Int64"),
    "float": ("toFloatOrNull", "Float64"),
    "bool": ("toBooleanOrNull", "boolean"),
    "str": ("toStringOrNull", "string"),
}
_NODES_IN_A_RECORD = 1_000


def read_nodes(connection: Connection, nodes: NodeBinding) -> pd.DataFrame:
    """The key, id and name of each node, in the order of rows."""
    name = f"toStringOrNull(n.{quote(nodes.name)})" if nodes.name else "null"
    found = _node_rows(connection, nodes, [f"n.{quote(nodes.id)}", name])
    rows = [(key, as_id(id), as_id(id) if name is None else name) for key, id, name in found if key is not None]
    return pd.DataFrame(sorted(rows, key=lambda row: row[1]), columns=["key", "id", "name"])


def element_ids(connection: Connection, nodes: NodeBinding) -> "pd.Series[Any]":
    """Each node's element id, by its id."""
    rows = _node_rows(connection, nodes, [f"n.{quote(nodes.id)}", "elementId(n)"])
    return pd.Series({as_id(id): element_id for key, id, element_id in rows if key is not None}, dtype=object)


def read_properties(
    connection: Connection, nodes: NodeBinding, kinds: Mapping[str, PropertyType], keys: Array
) -> pd.DataFrame:
    casts = [f"{_PROPERTY_KINDS[kind][0]}(n.{quote(nodes.properties[name])})" for name, kind in kinds.items()]
    by_key = {row[0]: row[1:] for row in _node_rows(connection, nodes, casts)} if kinds else {}
    rows = [by_key.get(key) or [None] * len(kinds) for key in keys.tolist()]
    columns = {
        name: pd.array([row[at] for row in rows], _PROPERTY_KINDS[kind][1])
        for at, (name, kind) in enumerate(kinds.items())
    }
    return pd.DataFrame(columns, index=range(len(keys)))


def read_feature(connection: Connection, nodes: NodeBinding, name: str, kind: Feature, keys: Array) -> Array | Sparse:
    packed: dict[Any, Any] = dict(
        connection.stream(
            f"MATCH (n:{quote(nodes.label)}) RETURN n.{quote(nodes.key)}, n.{quote(feature_property(name))}"
        )
    )
    rows = [packed.get(key) or bytes(4 * kind.width if kind.kind == "vectors" else 0) for key in keys.tolist()]
    if kind.kind == "vectors":
        return np.frombuffer(bytearray().join(rows), "<f4").reshape(len(keys), kind.width)
    pairs = np.frombuffer(b"".join(rows), NEIGHBOUR)
    source = np.repeat(np.arange(len(keys)), [len(row) // NEIGHBOUR.itemsize for row in rows])
    target = pd.Index(keys).get_indexer(pd.Index(pairs["key"]))
    kept = target != UNKNOWN  # a neighbour may have been forgotten since
    return sp.csr_array((pairs["weight"][kept], (source[kept], target[kept])), shape=(len(keys), len(keys)))


def read_edges(connection: Connection, binding: Binding, relation: Relation, rows_of: RowsOf) -> Edges:
    """The edges of a loaded data set, in order and with their events."""
    stored = edge_properties(relation)
    # `collect` drops nulls, which would misalign the lists.
    values = [f"coalesce(r.{quote(name)}, $nan)" for name in stored]
    source, target, columns = edge_lists(connection, binding, relation, rows_of, values)
    edges = edges_of(source, target, columns, relation)
    edges = edges.take(np.argsort(edges.keys))
    if not relation.has_events:
        return edges
    lists = [f"r.{quote(events_property(name))}" for name in stored]
    source, target, columns = edge_lists(connection, binding, relation, rows_of, lists, f"{lists[0]} IS NOT NULL")
    if not len(source):
        return edges
    sizes = [len(values) for values in columns[0]]
    flat = [list(chain.from_iterable(column)) for column in columns]
    events = edges_of(np.repeat(source, sizes), np.repeat(target, sizes), flat, relation)
    return replace(edges, events=events.take(np.argsort(events.keys, kind="stable")))


def edge_lists(
    connection: Connection,
    binding: Binding,
    relation: Relation,
    rows_of: RowsOf,
    values: list[str],
    condition: str = "true",
) -> tuple[Array, Array, list[Array]]:
    """Source rows, target rows and the values of expressions on `r`, which must not be null, for each edge."""
    start, end = binding.nodes[relation.source], binding.nodes[relation.target]
    bound = binding.relations[relation.name]
    collected = [f"b.{quote(end.key)}", *values]
    records = connection.read(
        f"MATCH {node_pattern('a', start.label, start.foreign)} CALL (a) {{ "
        f"MATCH (a)-[r:{quote(bound.type)}]->(b{':' + quote(end.label) if bound.foreign else ''}) "
        f"WHERE {condition} RETURN {', '.join(f'collect({value}) AS c{at}' for at, value in enumerate(collected))} }} "
        f"WITH * WHERE size(c0) > 0 "
        f"RETURN a.{quote(start.key)}, {', '.join(f'c{at}' for at in range(len(collected)))}",
        nan=float("nan"),
    )
    sizes = np.array([len(record[1]) for record in records], np.int64)
    keys, *columns = (
        np.fromiter(chain.from_iterable(record[at + 1] for record in records), object, sizes.sum())
        for at in range(len(collected))
    )
    source = np.repeat(rows_of(relation.source, [record[0] for record in records]), sizes)
    target = rows_of(relation.target, keys.tolist())
    known = (source != UNKNOWN) & (target != UNKNOWN)
    return source[known], target[known], [column[known] for column in columns]


def _node_rows(connection: Connection, nodes: NodeBinding, values: list[str]) -> Iterable[list[Any]]:
    row = ", ".join([f"n.{quote(nodes.key)}", *values])
    records = connection.stream(
        f"MATCH {node_pattern('n', nodes.label, nodes.foreign)} WITH collect([{row}]) AS rows "
        f"UNWIND range(0, size(rows) - 1, {_NODES_IN_A_RECORD}) AS i RETURN rows[i..i + {_NODES_IN_A_RECORD}]"
    )
    return chain.from_iterable(rows for (rows,) in records)
