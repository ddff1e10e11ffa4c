"""Creating nodes and edges in batches, and the index on each node type's ids."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pathrec._progress import Advance
from pathrec._types import Array
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.schema import Relation
from pathrec.store.address import SettingsError
from pathrec.store.connection import Connection, Runner, halving
from pathrec.store.cypher import quote
from pathrec.store.layout import KEY, NodeBinding
from pathrec.store.values import Columns, as_parameters, edge_values

EDGE_BATCH = 20_000  # the server takes longer for each edge of a larger transaction
_EVENTS_AN_EDGE = 4  # take as much of a transaction as one more edge
_WRITERS = 2
_FILLED = 0.9  # of a batch on average, so that few overflow
_NODE_BATCH = 20_000
_BATCH_FLOATS = 4_000_000
log = logging.getLogger(__name__)


def node_batches(graph: Graph, node_type: str) -> Iterator[slice]:
    width = sum(feature.width for feature in graph.schema.node_types[node_type].features.values())
    step = max(1, min(_NODE_BATCH, _BATCH_FLOATS // max(1, width)))
    return (slice(start, start + step) for start in range(0, graph.size(node_type), step))


def create_nodes(run: Runner, labels: list[str], columns: Columns) -> list[str]:
    """Create a node for each row, and return their element ids."""
    properties, parameters = as_parameters(columns)
    [(created,)] = run(
        f"UNWIND range(0, size($p0) - 1) AS i CREATE (n:{':'.join(map(quote, labels))} {properties}) "
        "RETURN collect(elementId(n))",
        **parameters,
    )
    return created


def create_draft_nodes(run: Runner, labels: list[str], columns: Columns) -> list[str]:
    """In as many transactions as the server's limits ask for, so `run` must give each query its own."""

    def write(rows: range) -> list[str]:
        return create_nodes(run, labels, {name: values[rows.start : rows.stop] for name, values in columns.items()})

    return [id for created in halving(write, range(len(columns[KEY]))) for id in created]


def create_edges(run: Runner, relation: Relation, edges: Edges, which: Array, ends: tuple[Array, Array]) -> None:
    """Create the edges at some positions. `ends` has the element id of each source row and each target row."""
    # Each node is looked up once for the batch, and the edges point into those two lists.
    sources, source_at = np.unique(edges.source[which], return_inverse=True)
    targets, target_at = np.unique(edges.target[which], return_inverse=True)
    properties, parameters = as_parameters(edge_values(edges, relation, which))
    run(
        "CALL () { UNWIND $sources AS id MATCH (n) WHERE elementId(n) = id RETURN collect(n) AS sources } "
        "CALL () { UNWIND $targets AS id MATCH (n) WHERE elementId(n) = id RETURN collect(n) AS targets } "
        "UNWIND range(0, size($source_at) - 1) AS i "
        "WITH i, sources[$source_at[i]] AS a, targets[$target_at[i]] AS b "
        f"CREATE (a)-[:{quote(relation.name)} {properties}]->(b)",
        sources=ends[0][sources].tolist(),
        targets=ends[1][targets].tolist(),
        source_at=source_at.tolist(),
        target_at=target_at.tolist(),
        **parameters,
    )


def create_all_edges(run: Runner, graph: Graph, element_ids: Mapping[str, Array], advance: Advance) -> None:
    """Several batches at a time, so `run` must give each a transaction of its own."""

    def write(batch: tuple[Relation, Array]) -> int:
        relation, which = batch
        ends = element_ids[relation.source], element_ids[relation.target]
        list(halving(lambda some: create_edges(run, relation, graph.edges(relation.name), some, ends), which))
        return len(which)

    batches = [(kind, which) for name, kind in graph.schema.relations.items() for which in _apart(graph.edges(name))]
    with ThreadPoolExecutor(_WRITERS) as pool:
        for written in pool.map(write, batches):
            advance(written)


def _apart(edges: Edges) -> list[Array]:
    """Batches that each join a range of sources to a range of targets, and whose neighbours share neither.

    A transaction locks and rewrites each node that it touches, and writers wait for each other's locks.
    """
    if not len(edges):
        return []
    # Events travel with their edges, and a few edges can hold most of a file's rows.
    most = max(1, int(EDGE_BATCH / (1 + len(edges.events or ()) / len(edges) / _EVENTS_AN_EDGE)))
    degrees = np.bincount(edges.source), np.bincount(edges.target)
    count = len(edges) / most / _FILLED
    # A batch has the fewest nodes if it has as many sources as targets.
    shape = np.count_nonzero(degrees[0]) / np.count_nonzero(degrees[1])
    rows = math.ceil(min(max(math.sqrt(count * shape), _WRITERS), max(count / _WRITERS, 1)))
    columns = math.ceil(count / rows)
    row, column = (
        ((np.cumsum(held) - held) * parts // len(edges)).astype(np.int32)
        for held, parts in zip(degrees, (rows, columns), strict=True)
    )
    cells = (column[edges.target] - row[edges.source]) % columns * rows + row[edges.source]  # along the diagonals
    order = np.argsort(cells.astype(np.min_scalar_type(rows * columns)), kind="stable")
    filled = filter(len, np.split(order, np.cumsum(np.bincount(cells))))
    return [batch for cell in filled for batch in np.array_split(cell, math.ceil(len(cell) / most))]


def edge_batches(positions: Array) -> list[Array]:
    return [positions[start : start + EDGE_BATCH] for start in range(0, len(positions), EDGE_BATCH)]


def _indexed(connection: Connection) -> dict[tuple[str, str], str]:
    """The name of the index on each label and property that has one."""
    rows = connection.read(
        "SHOW RANGE INDEXES YIELD name, entityType, labelsOrTypes, properties "
        "WHERE entityType = 'NODE' AND size(properties) = 1 RETURN labelsOrTypes[0], properties[0], name"
    )
    return {(label, key): name for label, key, name in rows}


def _statement(nodes: NodeBinding) -> str:
    return f"CREATE INDEX IF NOT EXISTS FOR (n:{quote(nodes.label)}) ON (n.{quote(nodes.id)})"


def add_indexes(connection: Connection, wanted: Collection[NodeBinding]) -> None:
    present = _indexed(connection)
    if missing := [nodes for nodes in wanted if (nodes.label, nodes.id) not in present]:
        with connection.transaction() as run:
            for nodes in missing:
                run(_statement(nodes))


def warn_of_missing_indexes(connection: Connection, wanted: Collection[NodeBinding]) -> None:
    try:
        present = _indexed(connection)
    except SettingsError:  # a read-only account may not list them
        return
    for nodes in wanted:
        if (nodes.label, nodes.id) not in present:
            log.warning(
                "%s.%s has no index, so finding one node means reading all. To add it, run:\n  %s",
                *(nodes.label, nodes.id, _statement(nodes)),
            )


def drop_indexes(connection: Connection, dataset: str) -> None:
    for (label, _), name in _indexed(connection).items():
        if label.startswith(f"{dataset}:"):
            connection.write(f"DROP INDEX {quote(name)} IF EXISTS")
