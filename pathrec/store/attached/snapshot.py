"""Reading the whole of an attached graph as it is now."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import InputError
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import MemoryGraph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Relation
from pathrec.store import reading
from pathrec.store.attached.attachment import Attachment
from pathrec.store.binding import Binding
from pathrec.store.connection import Connection
from pathrec.store.quoting import quote
from pathrec.store.values import edges_of

# As seconds this is the year 5138, so larger times are milliseconds, which Cypher's timestamp() gives.
_MILLISECONDS_FROM = 1e11


@dataclass(frozen=True)
class Snapshot:
    graph: MemoryGraph
    keys: dict[str, Array]
    parallel: list[str]  # the relations in which some pair is joined twice


def read_snapshot(connection: Connection, attachment: Attachment) -> Snapshot:
    schema, binding = attachment.schema, attachment.binding
    nodes, properties, edges, parallel = {}, {}, {}, []
    keys: dict[str, Array] = {}

    def rows_of(node_type: str, wanted: Any) -> Array:
        return pd.Index(keys[node_type]).get_indexer(wanted)

    with track("Reading the attached graph", len(binding.nodes) + len(binding.relations)) as advance:
        for name, bound in binding.nodes.items():
            table = reading.read_nodes(connection, bound)
            if (twice := table["id"][table["id"].duplicated()]).size:
                raise InputError(
                    f"Several {name} nodes have the {bound.key} {twice.iloc[0]!r}. Attach with another --key."
                )
            nodes[name] = Nodes(name, table["id"].to_numpy(object), table["name"].to_numpy(object))
            keys[name] = table["key"].to_numpy()
            properties[name] = reading.read_properties(
                connection, bound, schema.node_types[name].properties, keys[name]
            )
            advance(1)
        for name, relation in schema.relations.items():
            edges[name], repeated = read_merged(connection, binding, relation, rows_of)
            parallel += [name] * repeated
            advance(1)
    fitted = {name: relation.fitted(edges[name].weight) for name, relation in schema.relations.items()}
    graph = MemoryGraph(attachment.name, replace(schema, relations=fitted), nodes, edges, properties, {})
    return Snapshot(graph, keys, parallel)


def read_merged(
    connection: Connection, binding: Binding, relation: Relation, rows_of: reading.RowsOf
) -> tuple[Edges, bool]:
    """One edge for each pair, with the mean of the weights that are there; and whether any pair had several."""
    bound = binding.relations[relation.name]
    values = [f"toFloatOrNull(r.{quote(bound.weight)})"] if bound.weight else []
    if bound.time:
        time = f"r.{quote(bound.time)}"
        values.append(
            f"CASE WHEN {time} IS :: INTEGER | FLOAT THEN {time} "
            f"WHEN {time} IS :: DATE | LOCAL DATETIME | ZONED DATETIME "
            f"THEN datetime(toString({time})).epochMillis / 1000.0 END"
        )
    source, target, columns = reading.edge_lists(
        connection, binding, relation, rows_of, [f"coalesce({value}, $nan)" for value in values]
    )
    if relation.symmetric:
        source, target = np.minimum(source, target), np.maximum(source, target)
    rows = edges_of(source, target, columns, relation)
    if rows.time is not None:
        seconds = np.where(np.abs(rows.time) >= _MILLISECONDS_FROM, rows.time / 1000, rows.time)
        # An edge without a time counts as old as the oldest.
        rows = replace(rows, time=np.nan_to_num(seconds, nan=np.fmin.reduce(seconds, initial=_MILLISECONDS_FROM)))
    if rows.weight is not None:
        weighted = ~np.isnan(rows.weight)
        kept = weighted | ~np.isin(rows.keys, rows.keys[weighted]) if not weighted.all() else weighted
        # In order of weight, since the order in which Neo4j lists edges must not change the version.
        rows = rows.take(np.flatnonzero(kept)[np.argsort(rows.weight[kept])])
    edges = rows.merged("mean")
    return edges, len(edges) < len(source)
