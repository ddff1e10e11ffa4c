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
from pathrec.graph_schema.schema import Relation
from pathrec.store import casts
from pathrec.store.attached.attachment import Attachment
from pathrec.store.connection import Connection
from pathrec.store.quoting import quote
from pathrec.store.reading import Reader, RowsOf, as_nodes
from pathrec.store.values import edges_of


@dataclass(frozen=True)
class Snapshot:
    graph: MemoryGraph
    keys: dict[str, Array]
    parallel: list[str]  # the relations in which some pair is joined twice


def read_snapshot(connection: Connection, attachment: Attachment) -> Snapshot:
    schema, binding = attachment.schema, attachment.binding
    nodes, properties, edges, parallel = {}, {}, {}, []
    keys: dict[str, Array] = {}
    reader = Reader(connection.read, binding)

    def rows_of(node_type: str, wanted: Any) -> Array:
        return pd.Index(keys[node_type]).get_indexer(wanted)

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
            edges[name], repeated = read_merged(reader, relation, rows_of)
            parallel += [name] * repeated
            advance(1)
    fitted = {name: relation.fitted(edges[name].weight) for name, relation in schema.relations.items()}
    graph = MemoryGraph(attachment.name, replace(schema, relations=fitted), nodes, edges, properties, {})
    return Snapshot(graph, keys, parallel)


def read_merged(reader: Reader, relation: Relation, rows_of: RowsOf) -> tuple[Edges, bool]:
    """One edge for each pair, with the mean of the weights that are there; and whether any pair had several."""
    bound = reader.binding.relations[relation.name]
    values = [casts.finite(f"r.{quote(bound.weight)}")] if bound.weight else []
    if bound.time:
        time = f"r.{quote(bound.time)}"
        values += [casts.date_seconds(time), casts.finite(time)]
    source, target, columns = reader.edge_lists(relation, rows_of, [f"coalesce({value}, NaN)" for value in values])
    if relation.symmetric:
        source, target = np.minimum(source, target), np.maximum(source, target)
    rows = edges_of(source, target, columns, relation)
    if rows.time is not None:
        numbers = columns[-1].astype(np.float64)
        unit = 1000 if (np.abs(numbers) >= casts.MILLISECONDS_FROM).any() else 1
        seconds = np.fmax(rows.time, numbers / unit)
        # An edge without a time counts as old as the oldest.
        rows = replace(rows, time=np.nan_to_num(seconds, nan=np.fmin.reduce(seconds, initial=casts.MILLISECONDS_FROM)))
    if rows.weight is not None:
        weighted = ~np.isnan(rows.weight)
        kept = weighted | ~np.isin(rows.keys, rows.keys[weighted]) if not weighted.all() else weighted
        # In order of weight, since the order in which Neo4j lists edges must not change the version.
        rows = rows.take(np.flatnonzero(kept)[np.argsort(rows.weight[kept])])
    edges = rows.merged("mean")
    return edges, len(edges) < len(source)
