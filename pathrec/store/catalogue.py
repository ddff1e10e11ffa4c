"""The catalogue: one node for each loaded data set, which says what it holds and at which version."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.errors import InputError, NotFoundError
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import MAX_LEVELS, Relation, Schema
from pathrec.store import switching
from pathrec.store.connection import Connection, Run
from pathrec.store.layout import ENTRY, RESERVED
from pathrec.store.lease import Lease

FORMAT = 2


@dataclass(frozen=True)
class Entry:
    name: str
    version: str  # of the content
    schema: Schema
    sizes: Mapping[str, int]
    edge_counts: Mapping[str, int]
    # These two let a change be recorded without reading the rest of the data.
    next_keys: Mapping[str, int]
    level_counts: Mapping[str, list[int]]  # the edges at each of a relation's levels
    # Of this one write. The same content, stored again, may number its nodes differently.
    stamp: str = field(default_factory=lambda: uuid.uuid4().hex)
    notes: Mapping[str, Any] = field(default_factory=dict)  # what loads and appends must remember, as JSON

    @classmethod
    def of(cls, graph: Graph) -> "Entry":
        sizes = {name: graph.size(name) for name in graph.schema.node_types}
        relations = graph.schema.relations
        return cls(
            graph.name,
            graph.version,
            graph.schema,
            sizes,
            {name: graph.edge_count(name) for name in relations},
            sizes,
            {name: _level_counts(kind, graph.edges(name).weight) for name, kind in relations.items()},
        )

    def resized(self, node_type: str, change: int) -> "Entry":
        sizes = {**self.sizes, node_type: self.sizes.get(node_type, 0) + change}
        next_keys = {**self.next_keys, node_type: self.next_keys.get(node_type, 0) + max(change, 0)}
        return replace(self, sizes=sizes, next_keys=next_keys)

    def recounted(self, name: str, removed: Array, added: Array) -> "Entry":
        """This entry after a relation lost and gained edges with these weights (NaN for none). Bins stay."""
        relation, before = self.schema.relations[name], self.edge_counts.get(name, 0)
        held = Counter(dict(zip(relation.levels, self.level_counts.get(name, ()), strict=False)))
        # Edges without levels hold continuous values, and so they remain.
        if relation.weight and (relation.levels or not before):
            held.subtract(relation.level_of(removed[~np.isnan(removed)]).tolist())
            held.update(relation.level_of(added[~np.isnan(added)]).tolist())
        levels = tuple(sorted(map(float, +held))) if len(+held) <= MAX_LEVELS else ()
        return replace(
            self,
            schema=replace(self.schema, relations={**self.schema.relations, name: replace(relation, levels=levels)}),
            edge_counts={**self.edge_counts, name: before - len(removed) + len(added)},
            level_counts={**self.level_counts, name: [held[level] for level in levels]},
        )

    def after(self, change: str) -> "Entry":
        """This entry with the version that follows from a change."""
        version = hashlib.sha256(f"{self.version} {change}".encode()).hexdigest()[:32]
        return replace(self, version=version, stamp=uuid.uuid4().hex)

    def dumps(self) -> str:
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        return json.dumps({**values, "schema": self.schema.to_json(), "format": FORMAT})

    @classmethod
    def loads(cls, text: str) -> "Entry":
        stored = json.loads(text)
        if stored.pop("format") > FORMAT:
            raise InputError(f"The data set {stored['name']!r} was stored by a newer pathrec. Upgrade pathrec.")
        return cls(**{**stored, "schema": Schema.from_json(stored["schema"])})


def names(connection: Connection) -> list[str]:
    rows = connection.read(f"MATCH (entry:{RESERVED}Dataset) WHERE entry.description IS NOT NULL RETURN entry.name")
    return [name for (name,) in rows]


def find(connection: Connection, name: str, known: Entry | None = None) -> Entry | None:
    """A data set's entry. While `known` is still current, that is returned and little is sent."""
    ending = "RETURN entry.changing, CASE WHEN entry.stamp <> $stamp THEN entry.description END, entry.moves"
    parameters: dict[str, Any] = {"name": name, "stamp": known.stamp if known else ""}
    rows = connection.read(f"MATCH {ENTRY} {ending}", **parameters)
    if rows and rows[0][0]:
        # Readers can see part of a commit while Neo4j applies it. Taking the entry's lock waits that out.
        rows = connection.write(f"MATCH {ENTRY} SET entry.wait = 1 REMOVE entry.wait {ending}", **parameters)
    if not rows:
        return None
    if rows[0][2]:
        switching.finish(connection, name)
        return find(connection, name, known)
    return known if rows[0][1] is None else Entry.loads(rows[0][1])


def leased_entry(lease: Lease) -> Entry:
    entry = find(lease.connection, lease.name)
    if entry is None:
        raise NotFoundError(f"The data set {lease.name!r} has just been dropped. Load it again.")
    return entry


@contextmanager
def changing(lease: Lease) -> Iterator[Run]:
    """The transaction that changes readers' view of a data set. They also wait for any switch that it begins."""
    mark = f"MATCH {ENTRY} SET entry.changing = $changing"
    lease.write(mark, name=lease.name, changing=True)
    with lease.connection.transaction() as run:
        run(mark, name=lease.name, changing=True)
        yield run
        lease.check()
    switching.finish(lease.connection, lease.name)
    lease.write(mark, name=lease.name, changing=None)


def record(run: Run, entry: Entry) -> None:
    run(
        f"MERGE {ENTRY} SET entry.description = $description, entry.stamp = $stamp, entry.changing = true",
        name=entry.name,
        description=entry.dumps(),
        stamp=entry.stamp,
    )


def remove(run: Run, name: str) -> None:
    """The node itself goes at the end of the switch that must follow."""
    run(f"MATCH {ENTRY} REMOVE entry.description, entry.stamp", name=name)


def _level_counts(relation: Relation, weights: Array | None) -> list[int]:
    if weights is None or not relation.levels:
        return []
    levels = relation.level_of(weights)
    return [int(np.count_nonzero(levels == level)) for level in relation.levels]
