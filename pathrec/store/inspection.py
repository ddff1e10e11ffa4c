"""Reading a loaded data set with no trust in its entry: its tables, its checksum, and what edits left untidy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pathrec._progress import Advance
from pathrec._types import Array
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.schema import NodeType, Relation, Schema
from pathrec.store.catalogue import Entry
from pathrec.store.changes import Change
from pathrec.store.checksum import Checksum, checksum
from pathrec.store.connection import Connection
from pathrec.store.cypher import quote
from pathrec.store.layout import ENTRY, Binding, NodeBinding, is_key
from pathrec.store.patching import patched
from pathrec.store.reader import Reader, as_nodes, read_edges

_TYPES = {"int": "INTEGER", "float": "INTEGER | FLOAT", "bool": "BOOLEAN", "str": "STRING"}
_TRIES = 20


@dataclass(frozen=True)
class Inspection:
    graph: MemoryGraph  # in id order, and without its features
    keys: dict[str, Array]
    numbers: dict[str, Array]
    binding: Binding  # says where queries must allow for edits
    checksum: Checksum
    next_keys: dict[str, int]
    crcs: dict[tuple[str, str], Array]  # stand for the features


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
            crcs[node_type, label] = np.array(reader.feature_crcs(node_type, label, feature, keys[node_type]), int)
        advance(1)

    edges, relations = {}, dict(reader.binding.relations)
    for label, relation in schema.relations.items():
        edges[label], tidy = read_edges(reader, relation, keys, nodes[relation.source])
        if not tidy:
            relations[label] = replace(relations[label], foreign=True, parallel=True)
        advance(1)
    graph = MemoryGraph(name, schema, nodes, edges, properties, {})
    binding = replace(reader.binding, relations=relations)
    return Inspection(graph, keys, numbers, binding, checksum(graph, keys, crcs), next_keys, crcs)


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


def replayed(found: Inspection, change: Change, schema: Schema) -> Inspection:
    """A reading that these writes overtook, as it would be after them. They erased no node and set no feature."""
    graph, numbers = patched(found.graph, found.numbers, change, schema)
    orders = {name: graph.nodes(name).id_order for name in schema.node_types}
    keys = {name: graph.nodes(name).ids if found.binding.nodes[name].edited else numbers[name] for name in orders}
    crcs = {key: np.pad(held, (0, graph.size(key[0]) - len(held)))[orders[key[0]]] for key, held in found.crcs.items()}
    keys, numbers = ({name: held[name][order] for name, order in orders.items()} for held in (keys, numbers))
    ordered = MemoryGraph.of(graph.in_id_order(), features=False)
    return replace(found, graph=ordered, keys=keys, numbers=numbers, crcs=crcs, checksum=checksum(ordered, keys, crcs))


def allowing_for_strays(connection: Connection, found: Inspection, entry: Entry) -> Inspection:
    """Marks the relations whose type also joins the nodes to others. `entry` was the catalogue's at the reading."""
    relations = dict(found.binding.relations)
    for name, relation in entry.schema.relations.items():
        surplus = found.graph.edge_count(name) - entry.edge_counts[name]
        if not relations[name].foreign and _has_strays(connection, entry.name, found.binding.nodes, relation, surplus):
            relations[name] = replace(relations[name], foreign=True, parallel=True)
    return replace(found, binding=replace(found.binding, relations=relations))


def _has_strays(
    connection: Connection, name: str, nodes: Mapping[str, NodeBinding], relation: Relation, surplus: int
) -> bool:
    """Neo4j keeps the two counts ready. They are compared with the entry of the moment, which follows later writes."""
    start, end = (nodes[end].pattern("n") for end in (relation.source, relation.target))
    edge = f"-[r:{quote(relation.name)}]->"
    query = (
        f"CALL () {{ MATCH {start}{edge}() RETURN count(r) AS leaving }} "
        f"CALL () {{ MATCH (){edge}{end} RETURN count(r) AS arriving }} "
        f"OPTIONAL MATCH {ENTRY} RETURN leaving, arriving, entry.description"
    )
    after = None
    for _ in range(_TRIES):
        before = after
        [(leaving, arriving, text)], after = connection.read_with_commit(query, name=name)
        if text and leaving == arriving == Entry.loads(text).edge_counts.get(relation.name, 0) + surplus:
            return False
        if after == before:
            break
    return True
