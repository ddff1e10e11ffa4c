"""Replacing a data set in one step: write a draft that no reader sees, then swap the labels."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.nodes import UNKNOWN
from pathrec.graph_schema.schema import Schema
from pathrec.loaders.declared import choose_letters
from pathrec.store import catalogue, publishing, revision
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Connection, Runner
from pathrec.store.erasure import Tombstones
from pathrec.store.graph import StoredGraph
from pathrec.store.holdings import Ledger
from pathrec.store.layout import (
    Binding,
    bind,
    change_log,
    check_names,
    draft_label,
    incoming_label,
    indexed,
    record_labels,
)
from pathrec.store.lease import Lease, delete_nodes, leased, sweep, switch
from pathrec.store.loaded import LoadedGraph, Snapshot
from pathrec.store.values import node_values
from pathrec.store.writer import add_indexes, create_all_edges, create_draft_nodes, drop_indexes, node_batches

log = logging.getLogger(__name__)
MAX_ID_LENGTH = 2_000  # an index key holds about 8,000 bytes


def check_storable(graph: Graph) -> None:
    """Refuse what Neo4j cannot hold. Needs no server."""
    check_names(graph.name, graph.schema)
    for node_type in graph.schema.node_types:
        longest = max(graph.nodes(node_type).ids, key=len, default="")
        if len(longest) > MAX_ID_LENGTH:
            raise InputError(
                f"The {node_type} id that starts {longest[:40]!r} has {len(longest):,} characters, and the "
                f"limit is {MAX_ID_LENGTH:,}. Check that the manifest names the right column."
            )


def store(
    lease: Lease,
    held: StoredGraph | None,
    graph: MemoryGraph,
    given_letters: Collection[str],
    ledger: Ledger,
    tombstones: Tombstones,
    keep_rows: bool = False,
    banded: Mapping[str, int] | None = None,
) -> Entry:
    """Make the graph the data set of its name, unless `held` is that already.

    With `keep_rows`, the nodes that `held` has come first, as they were. `banded` has each relation's end with bands.
    """
    connection, old = lease.connection, held.entry if held else None
    if old:
        graph = replace(graph, schema=_keeping_letters(graph.schema, old.schema, given_letters))
    binding, keys = bind(graph.name, graph.schema), _keys(graph, held if keep_rows else None, banded or {})
    # Also where nothing else is to do: an import may have been cut short.
    add_indexes(connection, indexed(graph.name, graph.schema))
    if held and revision.holds(held, graph, keys):
        log.info("%r already holds exactly this data.", graph.name)
        before = Ledger.of(held.entry)
        if ledger.digests and (ledger := ledger.covering(before)) != before:
            catalogue.record(lease.write, ledger.noted(held.entry))
        held.keep(graph, keys, keys)
        return held.entry
    sweep(lease)
    for label in () if old else record_labels(graph.name):  # a drop may have been cut short
        delete_nodes(lease, label)
    revision.register_names(connection, graph)
    others = catalogue.state(connection, graph.name).others  # before any node is written
    entry = ledger.noted(revision.verified(revision.described(graph, keys, old), others))
    element_ids = _write_draft(lease, graph, binding, keys)
    published = old and publishing.carry_over(lease, bind(old.name, old.schema), graph, element_ids)

    def change(run: Runner) -> None:
        catalogue.record(run, entry)
        tombstones.lift(run, graph)

    switch(lease, old.schema.node_types if old else (), element_ids, change)
    keep_copies(connection, entry, graph, keys)
    delete_nodes(lease, change_log(graph.name).label)
    if published:
        publishing.await_readers(connection)
    sweep(lease)
    return entry


def row_count(graph: Graph) -> int:
    return sum(map(graph.size, graph.schema.node_types)) + sum(map(graph.edge_count, graph.schema.relations))


def keep_copies(connection: Connection, entry: Entry, graph: Graph, keys: Mapping[str, Array]) -> None:
    """So that nobody need read back what was just loaded."""
    snapshot = Snapshot(entry, bind(entry.name, entry.schema), entry.stamp, "", entry.verified, {})
    stored = LoadedGraph(connection, snapshot, connection.identity())
    stored.keep(graph, keys, keys)
    snapshot.save(stored.folder)


def drop(connection: Connection, name: str) -> None:
    """The data set vanishes in one step, and is then deleted in batches."""

    def change(run: Runner) -> None:
        publishing.retire(run, name)
        catalogue.remove(run, name)

    with leased(connection, name) as lease:
        if entry := catalogue.find(connection, name):
            switch(lease, entry.schema.node_types, (), change)
        for label in record_labels(name):
            delete_nodes(lease, label)
        sweep(lease)
        drop_indexes(connection, name)


def _keeping_letters(schema: Schema, old: Schema, given: Collection[str]) -> Schema:
    """Letters that the user did not give stay as they were, so that saved paths survive a growing schema."""
    kinds = schema.node_types
    earlier = {name: kind.letter for name, kind in old.node_types.items()}
    letters = choose_letters(list(kinds), {name: kinds[name].letter for name in kinds if name in given}, earlier)
    return replace(schema, node_types={name: replace(kind, letter=letters[name]) for name, kind in kinds.items()})


def _keys(graph: Graph, held: Graph | None, banded: Mapping[str, int]) -> dict[str, Array]:
    """Each node's key: first those that are held, in their order, and then the others by id."""
    relations = graph.schema.relations
    # Bands are cut anew by each load, and an append finds the cuts by their order.
    bands = {(relations[name].source, relations[name].target)[end] for name, end in banded.items()}
    keys = {}
    for name in graph.schema.node_types:
        nodes = graph.nodes(name)
        keys[name] = nodes.id_rank
        if held and name in held.schema.node_types and name not in bands:
            rows = held.nodes(name).rows(nodes.ids)
            keys[name] = np.argsort(np.argsort(np.where(rows == UNKNOWN, held.size(name) + nodes.id_rank, rows)))
    return keys


def _write_draft(lease: Lease, graph: Graph, binding: Binding, keys: Mapping[str, Array]) -> dict[str, Array]:
    element_ids = {}
    with track("Writing to Neo4j", row_count(graph)) as advance:
        for name, nodes in binding.nodes.items():
            created = []
            labels = [draft_label(graph.name), incoming_label(graph.name, name)]
            for rows in node_batches(graph, name):
                values = node_values(graph, name, nodes, keys[name], rows)
                created += create_draft_nodes(lease.write, labels, values)
                advance(len(keys[name][rows]))
            element_ids[name] = np.array(created, object)
        create_all_edges(lease.write, graph, element_ids, advance)
    return element_ids
