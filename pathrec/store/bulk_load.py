"""A large first load into pathrec's own server: the importer builds a store aside, and a rename makes it the database.

The importer replaces a whole database, so that must be empty, and stay so until its server has stopped. The new store
has the data set and its catalogue entry, and lacks only indexes. Until the entry is marked as verified, a reader
checks the data as after an edit.
"""

import logging
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from pathrec._progress import track
from pathrec._types import Array
from pathrec.graph_schema.graph import Graph
from pathrec.store import catalogue, loader, revision
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Commit, Connection
from pathrec.store.holdings import Ledger
from pathrec.store.import_files import write_import_files
from pathrec.store.layout import indexed
from pathrec.store.lease import CONSTRAINT, leased
from pathrec.store.local.importer import UnfitError, build_store
from pathrec.store.local.server import LocalServer
from pathrec.store.writer import add_indexes

log = logging.getLogger(__name__)
LEAST_ROWS = 1_000_000  # fewer are written in the time that the importer's start and the server's restart take
_ROWS_A_COMMIT = 200  # that a transactional load writes in the time of one small commit
_FEATURE_FLOATS_A_ROW = 25  # vectors are quick to send as bytes, and slow to import as text
_SETTLING_SECONDS = 5
# The importer's own, then one for our indexes, and two for the lease's constraint.
_KNOWN_COMMITS = 5 + 1 + 2


def pays(connection: Connection, graph: Graph) -> bool:
    """Whether the database is empty, and importing this graph is quicker than writing it."""
    kinds = graph.schema.node_types
    rows = loader.row_count(graph)
    floats = sum(graph.size(name) * held.width for name in kinds for held in kinds[name].features.values())
    if rows < LEAST_ROWS or floats > _FEATURE_FLOATS_A_ROW * rows or os.environ.get("PATHREC_IMPORTER") == "0":
        return False
    commits = connection.last_commit().number
    return commits is not None and commits * _ROWS_A_COMMIT < max(rows, 100_000) and _is_empty(connection, graph)


def load(connection: Connection, server: LocalServer, folder: Path, graph: Graph, ledger: Ledger) -> Entry | None:
    """None if the load has to be transactional after all. `folder` is that of an `importer_turn`."""
    keys = {name: graph.nodes(name).id_rank for name in graph.schema.node_types}
    entry = ledger.noted(revision.described(graph, keys, None))
    folder.mkdir()
    try:
        with track("Writing files for Neo4j's importer", loader.row_count(graph)) as advance:
            arguments = write_import_files(folder, graph, keys, entry, advance)
        with track("Importing"):
            built = build_store(server, folder, arguments, connection.identity())
        # Every commit is in the log. So one that the checks below miss shows there once the server has stopped.
        logged = server.transaction_log()
        # The transactions that are open now may be committing, and a restart would undo the rest.
        if not connection.await_transactions("true", _SETTLING_SECONDS):
            raise UnfitError("someone has a transaction open")
        last = connection.last_commit()
        if not (_is_empty(connection, graph) and server.replace_store(built, logged)):
            raise UnfitError("someone has written to the database meanwhile")
    except UnfitError as reason:
        log.warning(f"Writing in transactions, which is slower than Neo4j's importer, since {reason}.")
        return None
    # Ours would wait for a commit that the new store has not reached yet.
    with track("Indexing"), closing(Connection(server.start)) as fresh:
        return _finish(fresh, graph, keys, entry, last)


def _is_empty(connection: Connection, graph: Graph) -> bool:
    """Of all but what the load makes again."""
    ours = [[[nodes.label], [nodes.id]] for nodes in indexed(graph.name, graph.schema)]
    return not (
        connection.read("MATCH (n) RETURN 1 LIMIT 1")
        or connection.read("SHOW CONSTRAINTS YIELD name WHERE name <> $ours RETURN name", ours=CONSTRAINT)
        or connection.read(
            "SHOW INDEXES YIELD name, type, entityType, labelsOrTypes, properties WHERE name <> $constraint AND NOT "
            "(name STARTS WITH 'index_' AND (type = 'LOOKUP' OR type = 'RANGE' AND entityType = 'NODE' "
            "AND [labelsOrTypes, properties] IN $ours)) RETURN name",
            constraint=CONSTRAINT,
            ours=ours,
        )
    )


def _finish(connection: Connection, graph: Graph, keys: Mapping[str, Array], entry: Entry, last: Commit) -> Entry:
    """Add the indexes, and mark the entry as verified if every commit since the import is known to be ours."""
    # Bookmarks and cached versions name commits by number, so the numbers must pass the old store's.
    for _ in range(last.number or 0):
        connection.write(catalogue.MARK)
    known = _KNOWN_COMMITS + revision.count_new_names(connection, graph)
    revision.register_names(connection, graph)
    add_indexes(connection, indexed(graph.name, graph.schema))
    with leased(connection, graph.name) as lease:
        state = catalogue.state(connection, graph.name)
        # Another writer may have come first. Copies would then bring back a node that it has forgotten.
        if state.entry and state.entry.stamp == entry.stamp:
            if state.others == f"{last.database}:{known}":
                entry = revision.verified(entry, state.others)
                catalogue.record(lease.write, entry)
            loader.keep_copies(connection, entry, graph, keys)
    connection.read("CALL db.awaitIndexes(3600)")
    return entry
