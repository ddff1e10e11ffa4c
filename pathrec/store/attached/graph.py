"""An attached graph at one version. What the user attached is kept on this machine, and not in their database.

Neo4j says only that something, somewhere, was committed. The graph is then read again and known by its content,
so that other changes in the database leave its version, its kept counts and its runs as they were.

Neo4j has no snapshots. A reading that commits overtake is made once more, and if that is overtaken too it is used as
it is: it then has all that was committed before it began, and some of what came later.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pathrec._deadline import checkpoint
from pathrec._files import replacing
from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import InputError, PathrecError, check_format
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.schema import Relation, Schema
from pathrec.store import cypher
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Commit, Connection
from pathrec.store.cypher import quote
from pathrec.store.graph import CACHE_FORMAT, READINGS, StoredGraph, dataset_folder, file_name, write_copy
from pathrec.store.layout import Binding
from pathrec.store.reader import Keys, Reader, as_nodes
from pathrec.store.values import edges_of

ATTACHMENT_FORMAT = 1
_LOADED_ONLY = ("edited", "midway", "twins")


@dataclass(frozen=True)
class Attachment:
    name: str
    schema: Schema  # without levels, which follow the data
    binding: Binding

    def save(self, path: Path) -> None:
        binding = asdict(self.binding, dict_factory=lambda items: {k: v for k, v in items if k not in _LOADED_ONLY})
        stored = {"format": ATTACHMENT_FORMAT, "name": self.name, "schema": self.schema.to_json(), **binding}
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_text(json.dumps(stored, indent=1))

    @classmethod
    def read(cls, path: Path) -> "Attachment | None":
        try:
            stored = json.loads(path.read_text())
        except FileNotFoundError:
            return None
        check_format(stored["format"], ATTACHMENT_FORMAT, f"The attachment {stored['name']!r}")
        return cls(stored["name"], Schema.from_json(stored["schema"]), Binding.from_json(stored))


@dataclass(frozen=True)
class Snapshot:
    graph: MemoryGraph
    keys: dict[str, Array]
    parallel: list[str]  # the relations in which some pair is joined twice


def read_snapshot(connection: Connection, attachment: Attachment) -> Snapshot:
    schema, binding = attachment.schema, attachment.binding
    nodes, keys, properties, edges, parallel = {}, {}, {}, {}, []
    reader = Reader(connection.read, binding)
    with track("Reading the attached graph", len(binding.nodes) + len(binding.relations)) as advance:
        for name, bound in binding.nodes.items():
            table = reader.nodes(name)
            if (twice := table["id"][table["id"].duplicated()]).size:
                raise InputError(
                    f"Several {name} nodes have the {bound.key} {twice.iloc[0]!r}. Attach with another --key."
                )
            nodes[name] = as_nodes(name, table)
            keys[name] = table["key"].to_numpy()
            properties[name] = reader.properties(name, schema.node_types[name].properties, keys[name])
            advance(1)
        for name, relation in schema.relations.items():
            edges[name], repeated = read_merged(reader, relation, keys)
            parallel += [name] * repeated
            advance(1)
    fitted = {name: relation.fitted(edges[name].weight) for name, relation in schema.relations.items()}
    graph = MemoryGraph(attachment.name, replace(schema, relations=fitted), nodes, edges, properties, {})
    return Snapshot(graph, keys, parallel)


def read_merged(reader: Reader, relation: Relation, keys: Keys) -> tuple[Edges, bool]:
    """One edge for each pair, with the mean of the weights that are there; and whether any pair had several."""
    bound = reader.binding.relations[relation.name]
    values = [cypher.finite(f"r.{quote(bound.weight)}")] if bound.weight else []
    if bound.time:
        time = f"r.{quote(bound.time)}"
        values += [cypher.date_seconds(time), cypher.finite(time)]
    source, target, columns = reader.edge_lists(relation, keys, [f"coalesce({value}, NaN)" for value in values])
    if relation.symmetric:
        source, target = np.minimum(source, target), np.maximum(source, target)
    rows = edges_of(source, target, columns, relation)
    if rows.time is not None:
        numbers = columns[-1].astype(np.float64)
        unit = 1000 if (np.abs(numbers) >= cypher.MILLISECONDS_FROM).any() else 1
        seconds = np.fmax(rows.time, numbers / unit)
        # An edge without a time counts as old as the oldest.
        rows = replace(rows, time=np.nan_to_num(seconds, nan=np.fmin.reduce(seconds, initial=cypher.MILLISECONDS_FROM)))
    if rows.weight is not None:
        # In order of weight, since the order in which Neo4j lists edges must not change the version.
        rows = rows.take(np.argsort(rows.weight))
    edges = rows.merged("mean")
    return edges, len(edges) < len(source)


class AttachedGraph(StoredGraph):
    def __init__(self, connection: Connection, attachment: Attachment) -> None:
        """Open the graph as it is now, from its copies if nothing was committed since."""
        self.attachment = attachment
        server = connection.identity()
        self.commit = connection.last_commit()
        seen = dataset_folder(server, attachment.name) / f"seen{CACHE_FORMAT}.json"
        state = {}
        with suppress(OSError, ValueError):
            state = json.loads(seen.read_text())
        if state.get("asked") == self._asked():
            self._open(connection, state, server)
            if self.read_copies():  # at once, since the database may never again be in this state
                return
        earlier = json.loads(state["entry"])["version"] if state else None
        snapshot, self.commit, busy = _settled(connection, attachment, earlier, state.get("busy", False))
        # Keys that turn from integers to text leave the content as it was, but not the copies.
        layout = [str(keys.dtype) for keys in snapshot.keys.values()], snapshot.parallel, attachment.binding
        entry = replace(Entry.of(snapshot.graph), stamp=file_name(f"{snapshot.graph.version} {layout}"))
        state = {"asked": self._asked(), "entry": entry.dumps(), "parallel": snapshot.parallel, "busy": busy}
        self._open(connection, state, server)
        self.keep(snapshot.graph, snapshot.keys, snapshot.keys)
        write_copy(seen, lambda draft: draft.write_text(json.dumps(state)))

    def _open(self, connection: Connection, state: dict[str, Any], server: str) -> None:
        binding = self.attachment.binding
        relations = {
            name: replace(kind, parallel=name in state["parallel"]) for name, kind in binding.relations.items()
        }
        super().__init__(connection, Entry.loads(state["entry"]), replace(binding, relations=relations), server)

    def _asked(self) -> str:
        return file_name(f"{self.commit} {self.attachment}")

    def refreshed(self) -> "AttachedGraph":
        """This object while the content is the same, and else the graph as it is now."""
        if self.is_current():
            return self
        now = AttachedGraph(self.connection, self.attachment)
        if now.entry.stamp != self.entry.stamp:
            return now
        self.commit = now.commit
        return self

    def _row_order(self, node_type: str, numbers: Array) -> Array:
        return np.arange(len(numbers))  # nothing of ours is stored that rows could follow, so they follow the ids


def _settled(
    connection: Connection, attachment: Attachment, earlier: str | None, busy: bool
) -> tuple[Snapshot, Commit, bool]:
    """A reading, the last commit before it, and whether it may mix states. If the last one did, one reading must do."""
    failures = 0
    while True:
        commit = connection.last_commit()
        try:
            snapshot = read_snapshot(connection, attachment)
        except PathrecError:
            # A node that is deleted or replaced under a query can make it fail, or be met twice.
            failures += 1
            checkpoint()
            if failures == READINGS or connection.last_commit() == commit:
                raise
            continue
        exact = connection.last_commit() == commit or snapshot.graph.version == earlier
        if exact or busy:
            return snapshot, commit, not exact
        earlier, busy = snapshot.graph.version, True
