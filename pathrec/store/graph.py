"""One version of a data set in Neo4j. Its tables are read when first needed, and cached on disk for other processes."""

import hashlib
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pathrec._files import home, replacing
from pathrec._types import Array, Sparse
from pathrec.errors import ServerError
from pathrec.graph_schema.edges import Edges, concatenate
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.nodes import Nodes
from pathrec.graph_schema.schema import Relation
from pathrec.store.catalogue import Entry
from pathrec.store.connection import Commit, Connection
from pathrec.store.layout import Binding
from pathrec.store.reader import Reader, as_nodes, read_edges
from pathrec.store.values import edge_arrays, edges_of

CACHE_FORMAT = 1  # part of the folder's name: copies in another format are never opened, only made again
_DIGITS = 20
READINGS = 4  # tries at reading a graph that others are changing


def file_name(text: str) -> str:
    """Users' names may hold any character, and some disks ignore letter case."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGITS]


def dataset_folder(server: str, name: str) -> Path:
    return home() / "copies" / server / file_name(name)


def folders_by_address(name: str) -> list[Path]:
    """Where release 0.1 kept a data set's copies: under a server's address, which is shorter than its identity."""
    return [folder for folder in home().glob(f"copies/*/{file_name(name)}") if len(folder.parent.name) <= _DIGITS]


def agree(name: str, stamp: str, tables: Iterable[tuple[str, pd.DataFrame]]) -> bool:
    """Whether these tables equal whatever copies of them release 0.1 kept."""
    for key, table in tables:
        for root in folders_by_address(name):
            with suppress(OSError, ValueError):  # missing or damaged
                kept = pd.read_feather(root / f"1-{file_name(stamp)}" / f"{file_name(key)}.arrow")
                if not kept.astype(table.dtypes).equals(table):
                    return False
    return True


def version_folder(root: Path, stamp: str) -> Path:
    """The folder for one stored version of the data set at `root`. The other versions' folders go."""
    folder = root / f"{CACHE_FORMAT}-{file_name(stamp)}"
    for other in root.glob("*-*/"):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    return folder


def kept_table(folder: Path, name: str, read: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    path = folder / f"{file_name(name)}.arrow"
    with suppress(OSError, ValueError):  # missing or damaged
        return pd.read_feather(path)
    table = read()
    with suppress(OSError):  # a full disk costs only the copy
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as draft:
            table.to_feather(draft)
    return table


class ChangedError(ServerError):
    """The data set changed while it was being read."""


class StoredGraph(Graph):
    server: str
    commit: Commit | None = None  # the last at which this was known to be current

    def __init__(self, connection: Connection, entry: Entry, binding: Binding, server: str) -> None:
        self.connection = connection
        self.entry = entry
        self.binding = binding
        self.server = server
        self.name = entry.name
        self.schema = entry.schema
        self.folder = version_folder(dataset_folder(server, entry.name), entry.stamp)
        self.reader = Reader(connection.read, binding)
        self._held: dict[tuple[str, ...], Any] = {}

    @property
    def version(self) -> str:
        return self.entry.version

    @abstractmethod
    def refreshed(self) -> "StoredGraph | None":
        """This object while it is current, and else the data set as it is now, if there still is one."""

    def is_current(self) -> bool:
        """Whether nothing was committed since this was last found current. Then Cypher sees just this version."""
        return self.connection.last_commit() == self.commit

    def check_unchanged(self) -> None:
        """Call after reading and before using what was read: then no answer mixes two versions."""
        if self.refreshed() is not self:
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
        return self._table(
            ("properties", node_type),
            lambda: self.reader.properties(node_type, kinds, self.keys(node_type)),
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
            kind = self.schema.node_types[node_type].features[name]
            found = self.reader.feature(node_type, name, kind, self.keys(node_type))
            self.check_unchanged()
            self._held["feature", node_type, name] = found
        return self._held["feature", node_type, name]

    def keep(self, graph: Graph, keys: Mapping[str, Array], numbers: Mapping[str, Array]) -> None:
        """Make the copies on disk from this version in id order, with the keys and numbers that `Reader` gives."""
        orders = {name: self._row_order(name, held) for name, held in numbers.items()}
        for key, table in tables_of(graph.reordered(orders), {name: keys[name][orders[name]] for name in orders}):
            kept_table(self.folder, key, partial(table.copy, deep=False))

    def _row_order(self, node_type: str, numbers: Array) -> Array:
        """From the nodes' numbers in id order, which node takes each row."""
        return np.argsort(np.maximum(numbers, self.entry.sorted_keys.get(node_type, 0) - 1), kind="stable")

    def _read_edges(self, relation: Relation) -> Edges:
        return read_edges(self.reader, relation, self.rows_of, self.nodes(relation.source))[0]

    def _node_table(self, node_type: str) -> tuple[Nodes, "pd.Index[Any]"]:
        def read() -> pd.DataFrame:
            table = self.reader.nodes(node_type)
            order = self._row_order(node_type, table.pop("number").to_numpy("int64"))
            return table.iloc[order].reset_index(drop=True)

        return self._table(
            ("nodes", node_type),
            read,
            lambda table: (
                as_nodes(node_type, table),
                pd.Index(table["key"].to_numpy(), dtype=None if table["key"].dtype.kind in "if" else object),
            ),
        )

    def _table(
        self, key: tuple[str, ...], read: Callable[[], pd.DataFrame], shape: Callable[[pd.DataFrame], Any]
    ) -> Any:
        def checked() -> pd.DataFrame:
            try:
                table = read()
            except (TypeError, ValueError, pd.errors.InvalidIndexError):
                self.check_unchanged()  # an edit since the last check may have left keys or values of any kind
                raise
            self.check_unchanged()
            return table

        if key not in self._held:
            self._held[key] = shape(kept_table(self.folder, repr(key), checked))
        return self._held[key]


def tables_of(graph: Graph, keys: Mapping[str, Array]) -> Iterator[tuple[str, pd.DataFrame]]:
    """A graph's tables as they are kept, each with its name."""
    for name, kind in graph.schema.node_types.items():
        nodes = graph.nodes(name)
        yield repr(("nodes", name)), pd.DataFrame({"key": keys[name], "id": nodes.ids, "name": nodes.names})
        if kind.properties:
            yield repr(("properties", name)), graph.properties(name)
    for name, relation in graph.schema.relations.items():
        yield repr(("edges", name)), _edge_table(graph.edges(name), relation)


def _edge_table(edges: Edges, relation: Relation) -> pd.DataFrame:
    """The edges, then their events."""
    rows = edges if edges.events is None else concatenate([edges, edges.events])
    arrays = [np.arange(len(rows)) >= len(edges), rows.source, rows.target, *edge_arrays(rows, relation).values()]
    return pd.DataFrame({str(at): values for at, values in enumerate(arrays)}, copy=False)


def _table_edges(table: pd.DataFrame, relation: Relation) -> Edges:
    is_event, source, target, *values = (table[column].to_numpy(copy=True) for column in table)
    rows = edges_of(source, target, values, relation)
    return replace(rows.take(~is_event), events=rows.take(is_event)) if is_event.any() else rows
