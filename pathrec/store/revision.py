"""Keeping a catalogue entry true through pathrec's own changes, so that nobody has to read the data set again."""

import uuid
import zlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain
from operator import itemgetter

import numpy as np

from pathrec._types import Array
from pathrec.errors import NotFoundError
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import Relation
from pathrec.store import catalogue, changes, posted
from pathrec.store.catalogue import CATALOGUE, MARKER, Entry
from pathrec.store.changes import Change
from pathrec.store.checksum import Checksum, checksum
from pathrec.store.connection import Connection, Runner
from pathrec.store.cypher import quote, set_nodes
from pathrec.store.graph import StoredGraph
from pathrec.store.inspection import Inspection, inspect
from pathrec.store.layout import (
    FORGOTTEN,
    KEY,
    TOMBSTONE_PROPERTIES,
    bind,
    draft_label,
    edge_properties,
    events_property,
    feature_property,
    incoming_label,
    is_key,
    record_labels,
    stored_properties,
)
from pathrec.store.lease import LEASE, Lease
from pathrec.store.loaded import open_loaded
from pathrec.store.patching import node_values_of
from pathrec.store.reader import Reader, pair_ends
from pathrec.store.values import Events, Pair, as_parameters, edge_values, events_of, node_values
from pathrec.store.writer import node_batches

Pairs = Mapping[str, Collection[Pair]]  # by relation


def holds(stored: StoredGraph, graph: Graph, keys: Mapping[str, Array]) -> bool:
    """Whether loading the graph with these keys would leave the database as it is."""
    return stored.version == graph.version and stored.entry.tidy and stored.entry.checksum == _checksum_of(graph, keys)


def leased_entry(lease: Lease) -> Entry:
    """The true entry, for a change to start from. Every node then has a key of its own, and its id is text."""
    stored = open_loaded(lease.connection, lease.name)
    if stored and (edited := [name for name, nodes in stored.binding.nodes.items() if nodes.edited]):
        with lease.transaction() as run:
            if sum(_number_nodes(run, stored, name) for name in edited):
                catalogue.record(run, replace(stored.entry, stamp=uuid.uuid4().hex, origin=""))
        stored = open_loaded(lease.connection, lease.name)
    if stored is None:
        raise NotFoundError(f"The data set {lease.name!r} has just been dropped. Load it again.")
    return stored.entry


def described(graph: Graph, keys: Mapping[str, Array], old: Entry | None) -> Entry:
    """The entry of a graph that is about to be loaded."""
    notes = {"loaded": None, "recording": bool(old and old.recording)}
    position = old.position + 1 if old else 0
    return replace(Entry.of(graph), checksum=_checksum_of(graph, keys), notes=notes, position=position)


def verified(entry: Entry, others: str | None) -> Entry:
    """A load's entry, which holds while `State.others` stays as it is."""
    return replace(entry, verified=others, notes={**entry.notes, "loaded": others})


class Touched:
    """The nodes and pairs that one transaction may change. Make it before the first write.

    Any of these pairs that edits left untidy is stored again as the one edge that readers take it for.
    """

    def __init__(self, run: Runner, entry: Entry, ids: Mapping[str, list[str]], pairs: Pairs) -> None:
        kinds, relations = entry.schema.node_types, entry.schema.relations
        both_ways = {
            name: list({*listed, *(pair[::-1] for pair in listed if relations[name].symmetric and not entry.tidy)})
            for name, listed in pairs.items()
        }
        self._entry = entry
        self._schema = replace(
            entry.schema,
            node_types={name: kinds[name] for name in ids},
            relations={name: relations[name] for name in pairs},
        )
        self._reader = Reader(run, bind(entry.name, entry.schema), ids, both_ways)
        self._before = self._inspect()
        for name, relation in self._schema.relations.items():
            if self._before.binding.relations[name].foreign:
                self._rewrite(relation, self._before.graph.edges(name))

    @classmethod
    def by(cls, run: Runner, entry: Entry, new: Graph) -> "Touched":
        """What appending a graph may change."""
        ids = {name: new.nodes(name).ids.tolist() for name in new.schema.node_types}
        return cls(run, entry, ids, {name: _pairs(new, kind) for name, kind in new.schema.relations.items()})

    @classmethod
    def around(
        cls, run: Runner, entry: Entry, node_type: str, id: str, also: Mapping[str, str] | None = None
    ) -> "Touched":
        """A node and its edges. `also` adds, by relation, the edges that pass a condition on `r` and `$id`."""
        nodes = bind(entry.name, entry.schema).nodes
        pairs = {}
        for name, relation in entry.schema.relations.items():
            ends = {"a": relation.source, "b": relation.target}
            tests = [f"{end}.id = $id" for end, kind in ends.items() if kind == node_type]
            tests += [also[name]] if also and name in also else []
            match = (
                f"MATCH {nodes[relation.source].pattern('a')}-[r:{quote(name)}]->{nodes[relation.target].pattern('b')}"
            )
            query = "WITH a, b WHERE a.id IS :: STRING NOT NULL AND b.id IS :: STRING NOT NULL RETURN a.id, b.id"
            if found := [pair for test in tests for pair in run(f"{match} WHERE {test} {query}", id=id)]:
                pairs[name] = found
        return cls.of_pairs(run, entry, {node_type: {id}}, pairs)

    @classmethod
    def of_pairs(cls, run: Runner, entry: Entry, ids: dict[str, set[str]], pairs: Pairs) -> "Touched":
        """Some nodes, some pairs and the ends of these."""
        for name, listed in pairs.items():
            relation = entry.schema.relations[name]
            for at, end in enumerate((relation.source, relation.target)):
                ids.setdefault(end, set()).update(pair[at] for pair in listed)
        return cls(run, entry, {name: list(listed) for name, listed in ids.items()}, pairs)

    def logged(self, entry: Entry, erasing: bool = False) -> Entry:
        """Log what the transaction has written. Gives its new entry, with the edge counts, checksum and position.

        An erasure starts a lineage, so that no copy of the old one stays on disk. So does a change too large to log.
        """
        old, before, after, change = self._entry, self._before, self._inspect(), Change()
        change.count(before.checksum, after.checksum)
        for name in self._schema.relations:
            entry = entry.recounted(name, before.graph.edges(name), after.graph.edges(name))
        if sum(map(len, after.keys.values())) + sum(map(len, after.graph.edge_tables.values())) > changes.KEPT_ROWS:
            assert old.checksum is not None
            return replace(entry, position=old.position + 1, checksum=change.applied(old.checksum))
        for name in self._schema.node_types:
            was, now = (
                node_values_of(s.graph, name, s.graph.nodes(name).ids, s.numbers[name]) for s in (before, after)
            )
            change.nodes[name] = {id: node for id, node in now.items() if node != was.get(id)}
            if erased := [node.number for id, node in was.items() if id not in now]:
                change.erased[name] = erased
        for name, relation in self._schema.relations.items():
            earlier, later = (_pair_events(side.graph, relation) for side in (before, after))
            change.pairs[name] = {pair: events for pair, events in later.items() if events != earlier.get(pair)}
        entry = changes.add(self._reader.run, change, entry, old)
        return replace(entry, origin="") if erasing else entry

    def _inspect(self) -> Inspection:
        return inspect(self._reader, self._entry.name, self._schema, tidy_nodes=self._entry.tidy)

    def _rewrite(self, relation: Relation, edges: Edges) -> None:
        """The edges' other properties, which are the user's, stay."""
        names = edge_properties(relation)
        columns = {events_property(name): [None] * len(edges) for name in names}
        values, parameters = as_parameters(columns | edge_values(edges, relation, np.arange(len(edges))))
        type, arrow = quote(relation.name), "-" if relation.symmetric else "->"
        self._reader.run(
            f"{pair_ends(self._reader.binding, relation)} MATCH (a)-[r:{type}]{arrow}(b) "
            "WITH pair[2] AS i, collect([a, b])[0] AS ends, collect(DISTINCT r) AS old "
            f"WITH i, old, ends[0] AS a, ends[1] AS b CREATE (a)-[new:{type}]->(b) "
            f"FOREACH (r IN old | SET new += properties(r) DELETE r) SET new += {values}",
            pairs=[(*pair, at) for at, pair in enumerate(_pairs(self._before.graph, relation))],
            **parameters,
        )


def _pairs(graph: Graph, relation: Relation) -> list[Pair]:
    edges = graph.edges(relation.name)
    ends = graph.nodes(relation.source).ids[edges.source], graph.nodes(relation.target).ids[edges.target]
    return list(zip(*ends, strict=True))


def _pair_events(graph: Graph, relation: Relation) -> dict[Pair, Events]:
    edges = graph.edges(relation.name)
    return dict(zip(_pairs(graph, relation), events_of(edges, relation, edges.source, edges.target), strict=True))


def _checksum_of(graph: Graph, keys: Mapping[str, Array]) -> Checksum:
    """As it will be once the graph is loaded."""
    crcs: dict[tuple[str, str], list[int]] = {}
    for name, nodes in bind(graph.name, graph.schema).nodes.items():
        features = graph.schema.node_types[name].features
        crcs |= {(name, label): [] for label in features}
        for rows in node_batches(graph, name) if features else ():
            columns = node_values(graph, name, nodes, keys[name], rows)
            for label in features:
                crcs[name, label] += [zlib.crc32(packed or b"") for packed in columns[feature_property(label)]]
    return checksum(graph, keys, crcs)


def _number_nodes(run: Runner, stored: StoredGraph, node_type: str) -> int:
    """Mend the keys and ids of a type's nodes. Returns how many needed it."""
    nodes = stored.binding.nodes[node_type]
    values = [f"n.{KEY}", "n.id IS :: STRING", "elementId(n)"]
    next_key, taken, changes = stored.entry.next_keys[node_type], set(), list[list[object]]()
    # In id order, so that each node keeps the row at which readers had it.
    for id, key, is_text, element_id in sorted(
        Reader(run, stored.binding).node_rows(node_type, values), key=itemgetter(0)
    ):
        if not is_key(key) or key in taken:
            changes.append([element_id, {KEY: next_key + len(changes), nodes.id: id}])
            continue
        taken.add(key)
        if not is_text:
            changes.append([element_id, {nodes.id: id}])
    run(set_nodes("$changes"), changes=changes)
    return len(changes)


def register_names(connection: Connection, graph: Graph) -> None:
    """Neo4j registers a new label, type or property name in a commit of its own, which would pass for an edit."""
    with connection.transaction(keep=False) as run:
        for kind, names in zip(("Label", "RelationshipType", "Property"), _names(graph), strict=True):
            run(f"UNWIND $names AS name CALL db.create{kind}(name) RETURN count(*)", names=names)


def count_new_names(connection: Connection, graph: Graph) -> int:
    """The commits that `register_names` will make, in a database from which nothing was ever deleted."""
    present = (connection.read(f"CALL db.{kind}()") for kind in ("labels", "relationshipTypes", "propertyKeys"))
    return sum(len({*names} - {name for (name,) in rows}) for names, rows in zip(_names(graph), present, strict=True))


def _names(graph: Graph) -> tuple[list[str], list[str], list[str]]:
    labels = [CATALOGUE, MARKER, LEASE, draft_label(graph.name), FORGOTTEN, *record_labels(graph.name)]
    properties = [*TOMBSTONE_PROPERTIES, *catalogue.PROPERTIES, *changes.PROPERTIES, *posted.PROPERTIES]
    for name, nodes in bind(graph.name, graph.schema).nodes.items():
        labels += [name, nodes.label, incoming_label(graph.name, name)]
    properties += chain.from_iterable(stored_properties(graph.name, graph.schema).values())
    return labels, [*graph.schema.relations], properties
