"""Erasing one node and its edges, and the tombstones that keep an old export from bringing it back.

Tombstones are salted hashes of ids. They are on a node of their own, which outlives its data set: a restore often
starts with a drop.
"""

import secrets
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError, ServerError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.nodes import salted_hash
from pathrec.graph_schema.schema import PROVENANCE, Relation, Schema
from pathrec.store import catalogue, changes, posted, revision
from pathrec.store.connection import Connection, Runner
from pathrec.store.cypher import quote
from pathrec.store.graph import StoredGraph
from pathrec.store.layout import FORGOTTEN, events_property, own_label
from pathrec.store.lease import Lease, sweep

TOMBSTONES = f"(kept:{FORGOTTEN} {{dataset: $name}})"


def tombstone(salt: str, node_type: str, id: str) -> str:
    return salted_hash(f"{salt}:{node_type}:", id)[:32]


class Tombstones:
    """Those of one data set, as they were when first needed. Ids in `readmit` may come back."""

    def __init__(self, connection: Connection, name: str, readmit: Collection[str] = ()) -> None:
        self._connection = connection
        self._name = name
        self._readmit = set(readmit)

    @property
    def count(self) -> int:
        return len(self._stored[1])

    def marks(self, node_type: str, ids: Collection[str]) -> Array:
        """Which of these ids stay out."""
        if not self.count:
            return np.zeros(len(ids), bool)
        return np.array([self._has(node_type, id) and id not in self._readmit for id in ids], bool)

    def readmits(self, node_type: str, ids: Collection[str]) -> Array:
        """Which of these ids were forgotten, and may come back."""
        if not self._readmit:
            return np.zeros(len(ids), bool)
        return np.array([id in self._readmit and self._has(node_type, id) for id in ids], bool)

    def check_unchanged(self) -> None:
        """Call under the lease, if rows were left out before it was taken."""
        if Tombstones(self._connection, self._name)._stored[1] - self._stored[1]:
            raise ServerError(f"A node of {self._name!r} was forgotten while the files were being read. Load again.")

    def add(self, run: Runner, node_type: str, id: str) -> None:
        run(
            f"MERGE {TOMBSTONES} SET kept.salt = $salt, "
            "kept.hashes = [other IN coalesce(kept.hashes, []) WHERE other <> $hash] + $hash",
            name=self._name,
            salt=self._stored[0],
            hash=self._hash(node_type, id),
        )

    def lift(self, run: Runner, graph: Graph) -> None:
        """Remove the tombstones of the graph's nodes that are readmitted."""
        back = [
            self._hash(name, id)
            for name in graph.schema.node_types
            for id in graph.nodes(name).ids[self.readmits(name, graph.nodes(name).ids)]
        ]
        if back:
            run(
                f"MATCH {TOMBSTONES} SET kept.hashes = [hash IN kept.hashes WHERE NOT hash IN $back] "
                "WITH kept WHERE kept.hashes = [] DELETE kept",
                name=self._name,
                back=back,
            )

    @cached_property
    def _stored(self) -> tuple[str, set[str]]:
        rows = self._connection.read(f"MATCH {TOMBSTONES} RETURN kept.salt, kept.hashes", name=self._name)
        return (rows[0][0], set(rows[0][1])) if rows else (secrets.token_hex(16), set())

    def _has(self, node_type: str, id: str) -> bool:
        return self._hash(node_type, id) in self._stored[1]

    def _hash(self, node_type: str, id: str) -> str:
        return tombstone(self._stored[0], node_type, id)


@dataclass(frozen=True)
class Found:
    type: str
    id: str
    name: str | None = None
    stored: bool = False  # whether the database still has the node
    in_provenance: bool = False  # it has only side edges that the node's rows made


def find(graph: StoredGraph, node_type: str, wanted: str, by: Literal["id", "name"]) -> Found | None:
    """Erasing cannot be undone, so nothing but one exact match will do."""
    nodes = graph.nodes(node_type)
    rows = np.flatnonzero((nodes.ids if by == "id" else nodes.names) == wanted)
    if len(rows) > 1:
        listed = ", ".join(f"{node_type} {id!r}" for id in nodes.ids[rows[:5]])
        raise InputError(f"{wanted!r} fits several nodes: {listed}. Give an id.")
    if len(rows):
        return Found(node_type, nodes.ids[rows[0]], nodes.names[rows[0]], stored=True)
    for relation, column in _provenance(graph.schema, node_type) if wanted and by == "id" else ():
        if (graph.edges(relation.name).unmerged().columns[column] == wanted).any():
            return Found(node_type, wanted, in_provenance=True)
    return None


def other_types(graph: StoredGraph | None, wanted: str, but: str | None) -> str:
    """A sentence for each other node type that has this id or name."""
    types = [graph.nodes(name) for name in graph.schema.node_types if name != but] if graph else []
    return "".join(
        f" To erase {nodes.type} {id!r}, add --type {nodes.type} (node_type={nodes.type!r})."
        for nodes in types
        for id in nodes.ids[(nodes.ids == wanted) | (nodes.names == wanted)][:1]
    )


def forget(lease: Lease, node: Found, tombstones: Tombstones) -> int:
    """Erase what the database has of a node, and leave a tombstone. Returns its number of edges."""
    sweep(lease)  # a killed load's draft may hold the node too
    if not (node.stored or node.in_provenance) and tombstones.marks(node.type, [node.id])[0]:
        return 0
    if catalogue.find(lease.connection, lease.name) is None:
        tombstones.add(lease.write, node.type, node.id)
        return 0
    entry = old = revision.leased_entry(lease)
    made: dict[str, str] = {}
    for relation, column in _provenance(entry.schema, node.type):
        test = f"r.{quote(column)} = $id OR $id IN r.{quote(events_property(column))}"
        made[relation.name] = f"{made.get(relation.name, 'false')} OR {test}"
    with lease.transaction() as run:
        touched = revision.Touched.around(run, entry, node.type, node.id, made)
        tombstones.add(run, node.type, node.id)
        run(f"MATCH (n:{quote(own_label(lease.name, node.type))} {{id: $id}}) DETACH DELETE n", id=node.id)
        if _blank_provenance(run, lease.name, entry.schema, node) or node.stored:
            # A version made from the id would let anyone confirm who was erased.
            entry = touched.logged(entry.resized(node.type, -node.stored).after(uuid.uuid4().hex), erasing=True)
            catalogue.record(run, entry)
        changes.scrub(run, entry, node.type, node.id)
        posted.erase(run, lease.name, node.type, node.id)
    return sum(old.edge_counts.values()) - sum(entry.edge_counts.values())


def _provenance(schema: Schema, node_type: str) -> list[tuple[Relation, str]]:
    """The side relations' columns that hold ids of a node type."""
    ends = zip(PROVENANCE, (schema.main.source, schema.main.target), strict=False)
    sides = [relation for relation in schema.relations.values() if relation.has_provenance]
    return [(relation, column) for column, end in ends if end == node_type for relation in sides]


def _blank_provenance(run: Runner, dataset: str, schema: Schema, node: Found) -> int:
    """Side edges that the node's rows made stay, but no longer tell whose rows those were. Returns their number."""
    last = {column: f"r.{quote(column)}" for column in PROVENANCE}
    events = {column: f"r.{quote(events_property(column))}" for column in PROVENANCE}
    blanks = ", ".join(
        f"{last[column]} = CASE WHEN last = $id THEN '' ELSE {last[column]} END, {events[column]} = "
        f"[i IN places | CASE WHEN ids[i] = $id THEN '' ELSE {events[column]}[i] END]"
        for column in PROVENANCE
    )
    return sum(
        run(
            f"MATCH (:{quote(own_label(dataset, relation.source))})-[r:{quote(relation.name)}]->() "
            f"WITH r, {last[column]} AS last, {events[column]} AS ids WHERE last = $id OR $id IN ids "
            "WITH *, CASE WHEN ids IS NOT NULL THEN range(0, size(ids) - 1) END AS places "
            f"SET {blanks} RETURN count(r)",
            id=node.id,
        )[0][0]
        for relation, column in _provenance(schema, node.type)
    )
