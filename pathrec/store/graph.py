"""One version of a data set in Neo4j. Its tables are read when first needed, and kept on disk."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._types import Array, Sparse
from pathrec.errors import ServerError
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Relation
from pathrec.store import catalogue, reading
from pathrec.store.binding import Binding
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Connection
from pathrec.store.copies import kept_table, version_folder
from pathrec.store.values import edge_arrays, edges_of


class ChangedError(ServerError):
    """The data set changed while it was being read."""


class StoredGraph(Graph):
    def __init__(self, connection: Connection, entry: Entry, binding: Binding, root: Path) -> None:
        self.connection = connection
        self.entry = entry
        self.binding = binding
        self.name = entry.name
        self.schema = entry.schema
        self.folder = version_folder(root, entry.stamp)
        self._held: dict[tuple[str, ...], Any] = {}

    @property
    def version(self) -> str:
        return self.entry.version

    def is_current(self) -> bool:
        return catalogue.find(self.connection, self.name, self.entry) is self.entry

    def check_unchanged(self) -> None:
        """Call after reading and before using what was read: then no answer mixes two versions."""
        if not self.is_current():
            raise ChangedError(f"The data set {self.name!r} changed while it was being read. Try again.")

    def size(self, node_type: str) -> int:
        return self.entry.sizes[node_type]

    def edge_count(self, relation: str) -> int:
        return self.entry.edge_counts[relation]

    def nodes(self, node_type: str) -> Nodes:
        return self._node_table(node_type)[0]

    def keys(self, node_type: str) -> Array:
        """The value of each row's `NodeBinding.key`."""
        return self._node_table(node_type)[1].to_numpy()

    def rows_of(self, node_type: str, keys: Any) -> Array:
        """The row of each key, or UNKNOWN."""
        return self._node_table(node_type)[1].get_indexer(keys).astype(np.int32)

    def properties(self, node_type: str) -> pd.DataFrame:
        kinds = self.schema.node_types[node_type].properties
        if not kinds:
            return pd.DataFrame(index=range(self.size(node_type)))
        nodes = self.binding.nodes[node_type]
        return self._table(
            ("properties", node_type),
            lambda: reading.read_properties(self.connection, nodes, kinds, self.keys(node_type)),
            lambda table: table,
        )

    def edges(self, relation: str) -> Edges:
        kind = self.schema.relations[relation]
        return self._table(
            ("edges", relation),
            lambda: _edge_table(self._read_edges(kind), kind),
            lambda table: _table_edges(table, kind),
        )

    def feature(self, node_type: str, name: str) -> Array | Sparse:
        if ("feature", node_type, name) not in self._held:
            kind, nodes = self.schema.node_types[node_type].features[name], self.binding.nodes[node_type]
            found = reading.read_feature(self.connection, nodes, name, kind, self.keys(node_type))
            self.check_unchanged()
            self._held["feature", node_type, name] = found
        return self._held["feature", node_type, name]

    def keep(self, graph: Graph, keys: Mapping[str, Array] | None = None) -> None:
        """Make the copies on disk from a graph that is this version. After a load, the keys are the rows."""
        for name, kind in self.schema.node_types.items():
            nodes = graph.nodes(name)
            key = keys[name] if keys else np.arange(len(nodes))
            self._keep(("nodes", name), pd.DataFrame({"key": key, "id": nodes.ids, "name": nodes.names}))
            if kind.properties:
                self._keep(("properties", name), graph.properties(name))
        for name, relation in self.schema.relations.items():
            self._keep(("edges", name), _edge_table(graph.edges(name), relation))

    def _read_edges(self, relation: Relation) -> Edges:
        return reading.read_edges(self.connection, self.binding, relation, self.rows_of)

    def _node_table(self, node_type: str) -> tuple[Nodes, "pd.Index[Any]"]:
        return self._table(
            ("nodes", node_type),
            lambda: reading.read_nodes(self.connection, self.binding.nodes[node_type]),
            lambda table: (
                Nodes(node_type, table["id"].to_numpy(object), table["name"].to_numpy(object)),
                pd.Index(table["key"].to_numpy(), dtype=None if table["key"].dtype.kind in "if" else object),
            ),
        )

    def _keep(self, key: tuple[str, ...], table: pd.DataFrame) -> None:
        kept_table(self.folder, repr(key), lambda: table)

    def _table(
        self, key: tuple[str, ...], read: Callable[[], pd.DataFrame], shape: Callable[[pd.DataFrame], Any]
    ) -> Any:
        def checked() -> pd.DataFrame:
            table = read()
            self.check_unchanged()
            return table

        if key not in self._held:
            self._held[key] = shape(kept_table(self.folder, repr(key), checked))
        return self._held[key]


def _edge_table(edges: Edges, relation: Relation) -> pd.DataFrame:
    """The edges, then their events."""
    rows = edges if edges.events is None else concatenate([edges, edges.events])
    arrays = [np.arange(len(rows)) >= len(edges), rows.source, rows.target, *edge_arrays(rows, relation).values()]
    return pd.DataFrame({str(at): values for at, values in enumerate(arrays)}, copy=False)


def _table_edges(table: pd.DataFrame, relation: Relation) -> Edges:
    is_event, source, target, *values = (table[column].to_numpy(copy=True) for column in table)
    rows = edges_of(source, target, values, relation)
    return replace(rows.take(~is_event), events=rows.take(is_event)) if is_event.any() else rows
