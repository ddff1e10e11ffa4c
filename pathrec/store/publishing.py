"""Writing, replacing and removing publications, and taking them along when their data set is loaded again."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec._types import Array
from pathrec.graph_schema.graph import Graph
from pathrec.store.connection import Connection, Runner, halving
from pathrec.store.cypher import literal, quote
from pathrec.store.graph import ChangedError, StoredGraph
from pathrec.store.layout import Binding, draft_label
from pathrec.store.lease import Lease, leased
from pathrec.store.publications import POINTER, TYPES, Part, Publication, publications
from pathrec.store.values import as_parameters

log = logging.getLogger(__name__)
BATCH_VALUES = 100_000
_READER_SECONDS = 30
_CARRIED_NODES = 1_000
_DELETED_EDGES = 10_000
_TAG = f"(p:{POINTER} {{dataset: $dataset, tag: $tag}})"
# `unseen` lists the ids whose edges are to be deleted: those being written, and those replaced.
_HIDE = "SET p.unseen = [id IN p.unseen + [p.id] WHERE id IS NOT NULL AND id <> $id]"

Rows = Iterable[pd.DataFrame]  # the ids of a part's `source` and `target`, and its properties
Ends = Mapping[str, "pd.Series[Any]"]  # for each node type, from id to element id


def publish(graph: StoredGraph, publication: Publication, rows: Mapping[str, Rows]) -> dict[str, int]:
    """Write each part's rows, then put them in the place of what the tag held. Returns their numbers."""
    key = {"dataset": publication.dataset, "tag": publication.tag, "id": publication.id}
    with leased(graph.connection, graph.name) as lease:
        now = graph.refreshed()  # taking the lease may have finished a switch
        attached = publication.attached  # its writers may never pause, and rows whose nodes are gone are left out
        if now is None or not (attached or now.version == graph.version or now.lineage == graph.lineage):
            raise ChangedError(f"The data set {graph.name!r} has just changed. Publish again.")
        clear_unseen(lease)
        [(pointer,)] = lease.write(
            f"MERGE {_TAG} SET p.unseen = [$id], p.attached = $attached RETURN elementId(p)",
            **key,
            attached=publication.attached,
        )
        types = {end for part in publication.parts.values() for end in (part.source, part.target) if end}
        ends = {name: now.reader.element_ids(name) for name in types}
        written = {
            name: _write(lease, publication.id, pointer, part, rows[name], ends)
            for name, part in publication.parts.items()
        }
        lease.write(
            f"MATCH {_TAG} {_HIDE} SET p.id = $id, p.run = $run, p.description = $description",
            **key,
            run=publication.run,
            description=publication.dumps(),
        )
        clear_unseen(lease)
    return written


def unpublish(connection: Connection, dataset: str, tag: str) -> None:
    with leased(connection, dataset) as lease:
        lease.write(f"MATCH {_TAG} {_HIDE} REMOVE p.id", dataset=dataset, tag=tag, id="")
        clear_unseen(lease)


def clear_unseen(lease: Lease) -> None:
    """Delete what a data set's tags no longer show, and what killed writers left."""
    tags = f"MATCH (p:{POINTER} {{dataset: $dataset}})"
    unseen = [id for (id,) in lease.connection.read(f"{tags} UNWIND p.unseen AS id RETURN id", dataset=lease.name)]
    if not unseen:
        return
    await_readers(lease.connection)
    with track("Deleting what was published before"):
        for type in TYPES:
            _delete(lease, type, unseen)
    lease.write(f"{tags} SET p.unseen = [] WITH p WHERE p.id IS NULL DETACH DELETE p", dataset=lease.name)


def _delete(lease: Lease, type: str, ids: list[str]) -> None:
    # Listed once, since a search for each batch would pass over all the edges that stay, every time.
    found = lease.connection.read(f"MATCH ()-[r:{type}]->() WHERE r.publication IN $ids RETURN elementId(r)", ids=ids)
    query = "UNWIND $edges AS id MATCH ()-[r]->() WHERE elementId(r) = id AND r.publication IN $ids DELETE r"
    edges = [id for (id,) in found]
    for _ in halving(lambda some: lease.write(query, edges=some, ids=ids), edges, _DELETED_EDGES):
        pass


def await_readers(connection: Connection) -> None:
    """Neo4j has no snapshots, so a query that began before a switch needs the old edges until it ends."""
    readers = f"metaData.pathrec IS NULL AND currentQuery CONTAINS {literal(POINTER)}"
    connection.await_transactions(readers, _READER_SECONDS)


def carry_over(lease: Lease, old: Binding, graph: Graph, element_ids: Mapping[str, Array]) -> bool:
    """Copy the published edges to a load's draft, where it has both their ends. Returns whether there were any."""
    clear_unseen(lease)
    held = [publication for publication in publications(lease.connection, lease.name) if not publication.attached]
    for publication in held:
        ends = {name: pd.Series(ids, graph.nodes(name).ids) for name, ids in element_ids.items()}
        [(pointer,)] = lease.connection.read(
            f"MATCH {_TAG} RETURN elementId(p)", dataset=lease.name, tag=publication.tag
        )
        for part in publication.parts.values():
            if part.source and {part.source, part.target} <= {None, *(ends.keys() & old.nodes.keys())}:
                label, sources = old.nodes[part.source].label, graph.nodes(part.source).ids
                rows = _stored_rows(lease.connection, publication.id, label, part, sources)
                _write(lease, publication.id, pointer, part, rows, ends)
        log.info("%r stays published for the nodes that remain. Train and publish again to renew it.", publication.tag)
    return bool(held)


def retire(run: Runner, dataset: str) -> None:
    """Hide a dropped data set's publications, and have them deleted with it."""
    run(
        f"MATCH (p:{POINTER} {{dataset: $dataset, attached: false}}) "
        f"REMOVE p:{POINTER} SET p:{quote(draft_label(dataset))}",
        dataset=dataset,
    )


def _stored_rows(connection: Connection, id: str, label: str, part: Part, sources: Array) -> Iterator[pd.DataFrame]:
    values = ", ".join(["a.id", "toStringOrNull(b.id)", *(f"r.{name}" for name in part.properties)])
    query = (
        f"UNWIND $sources AS source MATCH (a:{quote(label)} {{id: source}}) "
        f"RETURN COLLECT {{ MATCH (a)-[r:{part.type} {{publication: $id}}]->(b) RETURN [{values}] }}"
    )
    for start in range(0, len(sources), _CARRIED_NODES):
        some = connection.read(query, id=id, sources=sources[start : start + _CARRIED_NODES].tolist())
        yield pd.DataFrame([row for (rows,) in some for row in rows], columns=["source", "target", *part.properties])


def _write(lease: Lease, id: str, pointer: str, part: Part, rows: Rows, ends: Ends) -> int:
    written = 0
    for table in filter(len, rows):
        located = {
            end: ends[node_type].reindex(table[end]).to_numpy() if node_type else pointer
            for end, node_type in {"source": part.source, "target": part.target}.items()
        }
        step = max(1, BATCH_VALUES // sum(map(np.size, table.iloc[0])))
        edges = table.assign(**located).dropna(subset=list(located))
        written += sum(halving(partial(_write_batch, lease, id, part), edges.reset_index(drop=True), step))
    return written


def _write_batch(lease: Lease, id: str, part: Part, edges: pd.DataFrame) -> int:
    properties, parameters = as_parameters({name: edges[name].tolist() for name in part.properties})
    return lease.write(
        "UNWIND range(0, size($source) - 1) AS i "
        "MATCH (a) WHERE elementId(a) = $source[i] MATCH (b) WHERE elementId(b) = $target[i] "
        f"CREATE (a)-[r:{part.type} {properties}]->(b) SET r.publication = $id RETURN count(r)",
        id=id,
        source=edges["source"].tolist(),
        target=edges["target"].tolist(),
        **parameters,
    )[0][0]
