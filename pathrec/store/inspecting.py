"""Reading a loaded data set, or a part of it, without trusting that it is as pathrec left it."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from pathrec._progress import Advance
from pathrec._types import Array
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.schema import NodeType, Relation, Schema
from pathrec.store.binding import Binding, NodeBinding, is_key
from pathrec.store.checksum import Checksum, checksum
from pathrec.store.edge_reading import read_edges
from pathrec.store.quoting import quote
from pathrec.store.reading import Reader, as_nodes

_TYPES = {"int": "INTEGER", "float": "INTEGER | FLOAT", "bool": "BOOLEAN", "str": "STRING"}


@dataclass(frozen=True)
class Inspection:
    graph: MemoryGraph  # in id order, and without its features
    keys: dict[str, Array]
    numbers: dict[str, Array]
    binding: Binding  # says where queries must allow for edits
    checksum: Checksum
    next_keys: dict[str, int]


def inspect(
    reader: Reader, name: str, schema: Schema, advance: Advance = lambda _: None, *, tidy_nodes: bool = False
) -> Inspection:
    """`tidy_nodes` says that the nodes are known to be in pathrec's layout."""
    nodes, properties, keys, numbers, crcs, next_keys = {}, {}, {}, {}, {}, {}
    for node_type, kind in schema.node_types.items():
        if not tidy_nodes:
            reader, next_keys[node_type] = _allowing_for_edits(reader, kind)
        table = reader.nodes(node_type)
        nodes[node_type] = as_nodes(node_type, table)
        keys[node_type], numbers[node_type] = table["key"].to_numpy(), table["number"].to_numpy("int64")
        properties[node_type] = reader.properties(node_type, kind.properties, keys[node_type])
        for label, feature in kind.features.items():
            crcs[node_type, label] = reader.feature_crcs(node_type, label, feature, keys[node_type])
        advance(1)

    def rows_of(node_type: str, wanted: Any) -> Array:
        return pd.Index(keys[node_type]).get_indexer(wanted)

    edges, relations = {}, dict(reader.binding.relations)
    for label, relation in schema.relations.items():
        edges[label], tidy = read_edges(reader, relation, rows_of, nodes[relation.source])
        if not tidy or (reader.pairs is None and _has_strays(reader, relation, len(edges[label]))):
            relations[label] = replace(relations[label], foreign=True, parallel=True)
        advance(1)
    graph = MemoryGraph(name, schema, nodes, edges, properties, {})
    binding = replace(reader.binding, relations=relations)
    return Inspection(graph, keys, numbers, binding, checksum(graph, keys, crcs), next_keys)


def _allowing_for_edits(reader: Reader, kind: NodeType) -> tuple[Reader, int]:
    """A reader that copes with this type's nodes as they are, and a key above all of theirs."""
    nodes = reader.binding.nodes[kind.name]
    rows = list(reader.node_rows(kind.name, [replace(nodes, edited=True).id_of("n"), _tidy_test(nodes, kind)]))
    keys = {key for key, _, _ in rows if is_key(key)}
    ids = [id for _, id, _ in rows if id is not None]
    twins = len(set(ids)) < len(ids)
    if twins or len(keys) < len(rows) or not all(tidy for _, _, tidy in rows):
        edited = {**reader.binding.nodes, kind.name: replace(nodes, key=nodes.id, edited=True)}
        reader = replace(reader, binding=replace(reader.binding, nodes=edited, twins=reader.binding.twins or twins))
    return reader, max(keys, default=-1) + 1


def _tidy_test(nodes: NodeBinding, kind: NodeType) -> str:
    tests = ["n.id IS :: STRING NOT NULL", "n.name IS :: STRING"]
    for name, held in kind.properties.items():
        value = f"n.{quote(nodes.properties[name])}"
        tests.append(f"({value} IS NULL OR {value} IS :: {_TYPES[held]} AND {value} = {value})")  # NaN is unequal
    return " AND ".join(tests)


def _has_strays(reader: Reader, relation: Relation, count: int) -> bool:
    """Whether edges of this type also join the nodes to others. Neo4j keeps these two numbers ready."""
    start, end = (reader.binding.nodes[end].pattern("n") for end in (relation.source, relation.target))
    edge = f"-[r:{quote(relation.name)}]->"
    return any(
        reader.run(f"MATCH {half} RETURN count(r)") != [(count,)] for half in (f"{start}{edge}()", f"(){edge}{end}")
    )
