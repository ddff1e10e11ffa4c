"""The catalogue: one node for each loaded data set, which says what it holds and at which version.

Neo4j numbers a database's commits. Each of pathrec's creates a marker node, and the markers are later folded into a
counter on every entry; a record adds to the counters itself. While the last number less these counts stays the same,
nobody else has committed.
"""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from pathrec._types import Array
from pathrec.errors import check_format
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import MAX_LEVELS, Relation, Schema
from pathrec.store.checksum import Checksum
from pathrec.store.connection import Commit, Connection, Runner
from pathrec.store.layout import ENTRY, LOCK_ENTRY, RESERVED

FORMAT = 2
PROPERTIES = ("name", "description", "stamp", "moves", "commits", "wait")  # of an entry's node
_TRIES = 50
CATALOGUE, MARKER = f"{RESERVED}Dataset", f"{RESERVED}Commit"
MARK = f"CREATE (:{MARKER})"
OWN_COMMITS = f"coalesce(entry.commits, 0) + COUNT {{ (:{MARKER}) }}"
COUNT_COMMIT = f"MATCH (entry:{CATALOGUE}) {LOCK_ENTRY} SET entry.commits = coalesce(entry.commits, 0) + 1"
WRITE_ENTRY = f"MERGE {ENTRY} SET entry.description = $description, entry.stamp = $stamp"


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
    checksum: Checksum | None = None  # format 1 has none
    tidy: bool = True  # False after edits that left the layout, such as parallel edges
    verified: str | None = None  # `State.others` when the data was last known to be as described here
    # Release 0.1 kept rows in id order. The nodes that it stored, whose keys are below these, keep those rows.
    sorted_keys: Mapping[str, int] = field(default_factory=dict)
    position: int = 0  # in the change log
    origin: str = ""  # names the lineage, unless this version starts one
    features_set: int = 0  # the position of the last append that had features

    @property
    def lineage(self) -> str:
        return self.origin or self.stamp

    @property
    def recording(self) -> bool:
        """Whether events were ever recorded, so that more may come at any moment."""
        return bool(self.notes.get("recording"))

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

    def counting(self, graph: Graph) -> "Entry":
        """This entry with the counts and levels of a graph. Bins stay."""
        relations = {
            name: replace(replace(kind, quantiles=None).fitted(graph.edges(name).weight), quantiles=kind.quantiles)
            for name, kind in self.schema.relations.items()
        }
        return replace(
            self,
            schema=replace(self.schema, relations=relations),
            sizes={name: graph.size(name) for name in self.schema.node_types},
            edge_counts={name: graph.edge_count(name) for name in relations},
            level_counts={name: _level_counts(kind, graph.edges(name).weight) for name, kind in relations.items()},
        )

    def resized(self, node_type: str, change: int) -> "Entry":
        sizes = {**self.sizes, node_type: self.sizes.get(node_type, 0) + change}
        next_keys = {**self.next_keys, node_type: self.next_keys.get(node_type, 0) + max(change, 0)}
        return replace(self, sizes=sizes, next_keys=next_keys)

    def recounted(self, name: str, removed: Edges, added: Edges) -> "Entry":
        """This entry after a relation lost and gained these edges. Bins stay."""
        relation, before = self.schema.relations[name], self.edge_counts.get(name, 0)
        held = Counter(dict(zip(relation.levels, self.level_counts.get(name, ()), strict=False)))
        # Edges without levels hold continuous values, and so they remain.
        if removed.weight is not None and added.weight is not None and (relation.levels or not before):
            held.subtract(relation.level_of(removed.weight[~np.isnan(removed.weight)]).tolist())
            held.update(relation.level_of(added.weight[~np.isnan(added.weight)]).tolist())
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
        return replace(self, version=version, stamp=uuid.uuid4().hex, origin="")

    def dumps(self) -> str:
        values = {part.name: getattr(self, part.name) for part in fields(self)}
        return json.dumps({**values, "schema": self.schema.to_json(), "format": FORMAT})

    @classmethod
    def loads(cls, text: str) -> "Entry":
        stored = json.loads(text)
        check_format(stored.pop("format"), FORMAT, f"The data set {stored['name']!r}")
        return cls(**{"sorted_keys": stored["next_keys"], **stored, "schema": Schema.from_json(stored["schema"])})


@dataclass(frozen=True)
class State:
    """What the catalogue says of one data set, with the database's last commit before it said so."""

    entry: Entry | None
    moves: list[str]  # of an unfinished switch
    commit: Commit
    own: int  # pathrec's commits so far
    others: str | None  # changes with anyone else's commits. None if they came too fast to tell

    @property
    def trusted(self) -> bool:
        """Whether the entry is known to describe the data."""
        if self.entry is None or self.others is None or self.moves:
            return False
        return self.entry.tidy and self.entry.verified == self.others

    @property
    def key(self) -> str:
        """Stays the same for as long as the data surely does."""
        since = self.commit if self.moves or self.others is None else self.others
        return hashlib.sha256(f"{self.entry and self.entry.dumps()} {since}".encode()).hexdigest()


def state(connection: Connection, name: str, expected: Collection[str | None] = ()) -> State:
    """`expected` are earlier values of `State.others`, which let it be told while pathrec's commits stream in."""
    # Neo4j has no snapshots: a query sees whole commits only if none comes between the query before it and its end,
    # or if it has counted all the commits that there were at its end.
    query = f"OPTIONAL MATCH {ENTRY} RETURN entry.description, entry.moves, {OWN_COMMITS}"
    after = connection.last_commit()
    for _ in range(_TRIES):
        before = after
        [(text, moves, own)], after = connection.read_with_commit(query, name=name)
        if after == before or (text and after.number and after.others(own) in expected):
            return State(text and Entry.loads(text), moves or [], after, own, after.others(own))
    return State(text and Entry.loads(text), moves or [], before, own, None)


def names(connection: Connection) -> list[str]:
    rows = connection.read(f"MATCH (entry:{CATALOGUE}) WHERE entry.description IS NOT NULL RETURN entry.name")
    return [name for (name,) in rows]


def find(connection: Connection, name: str) -> Entry | None:
    """A data set's entry, as pathrec last recorded it."""
    rows = connection.read(f"MATCH {ENTRY} WHERE entry.description IS NOT NULL RETURN entry.description", name=name)
    return Entry.loads(rows[0][0]) if rows else None


def record(run: Runner, entry: Entry) -> None:
    run(WRITE_ENTRY, name=entry.name, description=entry.dumps(), stamp=entry.stamp)


def remove(run: Runner, name: str) -> None:
    """The node itself goes at the end of the switch that must follow."""
    run(f"MATCH {ENTRY} REMOVE entry.description, entry.stamp", name=name)


def fold_markers(run: Runner) -> None:
    # The entries are locked first, so that two writers never count the same markers.
    [(names,)] = run(f"MATCH (entry:{CATALOGUE}) {LOCK_ENTRY} RETURN collect(entry.name)")
    run(
        f"MATCH (marker:{MARKER}) DELETE marker WITH count(*) AS folded WHERE folded > 0 "
        f"MATCH (entry:{CATALOGUE}) WHERE entry.name IN $names "
        "SET entry.commits = coalesce(entry.commits, 0) + folded + 1",
        names=names,
    )


def _level_counts(relation: Relation, weights: Array | None) -> list[int]:
    if weights is None or not relation.levels:
        return []
    levels = relation.level_of(weights)
    return [int(np.count_nonzero(levels == level)) for level in relation.levels]
