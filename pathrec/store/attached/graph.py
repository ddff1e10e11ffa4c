"""An attached graph at one version.

Neo4j says only that something, somewhere, was committed. The graph is then read again and known by its content,
so that other changes in the database leave its version, its kept counts and its runs as they were.
"""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pathrec._files import replacing
from pathrec._types import Array
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.schema import Relation
from pathrec.store.attached.attachment import Attachment
from pathrec.store.attached.snapshot import Snapshot, read_merged, read_snapshot
from pathrec.store.cache import FORMAT, dataset_folder, file_name
from pathrec.store.catalogue import Entry
from pathrec.store.commits import Commit
from pathrec.store.connection import Connection
from pathrec.store.graph import READINGS, ChangedError, StoredGraph


class AttachedGraph(StoredGraph):
    def __init__(self, connection: Connection, attachment: Attachment) -> None:
        """Open the graph as it is now, from its copies if nothing was committed since."""
        self.attachment = attachment
        server = connection.identity()
        self._commit = connection.last_commit()
        seen, snapshot = dataset_folder(server, attachment.name) / f"seen{FORMAT}.json", None
        state = {}
        with suppress(OSError, ValueError):
            state = json.loads(seen.read_text())
        if state.get("asked") != self._asked():
            earlier = json.loads(state["entry"])["version"] if state else None
            snapshot, self._commit = _settled(connection, attachment, self._commit, earlier)
            # Keys that turn from integers to text leave the content as it was, but not the copies.
            layout = [str(keys.dtype) for keys in snapshot.keys.values()], snapshot.parallel, attachment.binding
            entry = replace(Entry.of(snapshot.graph), stamp=file_name(f"{snapshot.graph.version} {layout}"))
            state = {"asked": self._asked(), "entry": entry.dumps(), "parallel": snapshot.parallel}
        relations = {
            name: replace(bound, parallel=name in state["parallel"])
            for name, bound in attachment.binding.relations.items()
        }
        binding = replace(attachment.binding, relations=relations)
        super().__init__(connection, Entry.loads(state["entry"]), binding, server)
        if snapshot:
            self.keep(snapshot.graph, snapshot.keys, snapshot.keys)
            with suppress(OSError), replacing(seen) as draft:
                draft.write_text(json.dumps(state))

    def _asked(self) -> str:
        return file_name(f"{self._commit} {self.attachment}")

    def refreshed(self) -> "AttachedGraph":
        """This object while the content is the same, and else the graph as it is now."""
        if self.connection.last_commit() == self._commit:
            return self
        now = AttachedGraph(self.connection, self.attachment)
        if now.entry.stamp != self.entry.stamp:
            return now
        self._commit = now._commit
        return self

    def _row_order(self, node_type: str, numbers: Array) -> Array:
        return np.arange(len(numbers))  # nothing of ours is stored that rows could follow, so they follow the ids

    def _read_edges(self, relation: Relation) -> Edges:
        return read_merged(self.reader, relation, self.rows_of)[0]


def _settled(
    connection: Connection, attachment: Attachment, commit: Commit, earlier: str | None
) -> tuple[Snapshot, Commit]:
    """A reading that mixes no versions, and the last commit before it: none came during it, or it repeats another."""
    for _ in range(READINGS):
        snapshot = read_snapshot(connection, attachment)
        after = connection.last_commit()
        if after == commit or snapshot.graph.version == earlier:
            return snapshot, commit
        commit, earlier = after, snapshot.graph.version
    raise ChangedError(
        f"The attached graph {attachment.name!r} changed during each of {READINGS} readings. "
        "Try again while its writers pause, or attach a copy of the database."
    )
